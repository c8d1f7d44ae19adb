// Runs snippets in Node, and prints logic that must log the same lines in a node's engine.
//
//   node oracle.js ROWS.json listed
//   node oracle.js ROWS.json generated SEED BATCHES
'use strict';
const fs = require('node:fs');
const { program, seed } = require('./generate.js');

const BATCH = 20;

// Spells a value in full, in ASCII. The two engines' maths libraries differ in the last digits.
function show(value, depth = 0) {
  const inner = item => show(item, depth + 1);
  if (typeof value === 'number') {
    if (Object.is(value, -0)) return '-0';
    return String(Number.isSafeInteger(value) ? value : Number(value.toPrecision(13)));
  }
  if (typeof value === 'string') {
    return `'${value.replace(/[^ -~]/g, unit => `<${unit.charCodeAt(0)}>`)}'`;
  }
  if (typeof value === 'function') return 'function';
  if (typeof value !== 'object' || value === null) return `${String(value)}:${typeof value}`;
  if (depth > 5) return 'deep';
  if (value instanceof Error) return value.name;
  if (value instanceof Map || value instanceof Set) return `new ${inner([...value])}`;
  const entries = Object.keys(value).map(key => `${key}=${inner(value[key])}`);
  return Array.isArray(value) ? `[${value.length}|${entries}]` : `{${entries}}`;
}

// A console line is short, so a long one ends in a hash of all of it.
function say(text) {
  let hash = 0;
  for (let at = 0; at < text.length; at += 1) hash = (hash * 31 + text.charCodeAt(at)) | 0;
  console.log(text.length > 900 ? `${text.slice(0, 900)} ${hash}` : text);
}

function logicOf(snippets) {
  const runs = snippets.map(snippet => `
    try { say(show(await (function () {\n${snippet}\n})())) } catch (e) { say('throws ' + show(e)) }`);
  return `${show}\n${say}\nasync function liop_main() { ${runs.join('')}\nreturn 1 }`;
}

async function caseOf(snippets, rows) {
  const logic = logicOf(snippets);
  const lines = [];
  const records = JSON.parse(rows).map(Object.freeze);
  const run = new Function('console', 'records', `'use strict'; ${logic}; return liop_main()`);
  await run({ log: line => lines.push(line) }, records);
  return { snippets, logic, lines };
}

function batches([kind, start, count]) {
  if (kind === 'listed') {
    // Each runs alone, since what one snippet uses can change how all the logic is rewritten.
    const lines = fs.readFileSync(`${__dirname}/snippets.txt`, 'utf8').split('\n');
    return lines.filter(line => line && !line.startsWith('#')).map(line => [line]);
  }
  seed(Number(start));
  return Array.from({ length: Number(count) }, () => Array.from({ length: BATCH }, program));
}

async function main([rowsFile, ...wanted]) {
  const rows = fs.readFileSync(rowsFile, 'utf8');
  const cases = [];
  for (const snippets of batches(wanted)) cases.push(await caseOf(snippets, rows));
  process.stdout.write(JSON.stringify(cases));
}

main(process.argv.slice(2));
