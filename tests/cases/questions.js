// Prints what Node gives for the snippets of a file, as JSON: one entry for each table.
//
//   node questions.js FILE FOLDER COPIES
//
// Each snippet starts with a line `// table: NAME.csv | QUESTION`, and FOLDER has that table.
// Each person is in it COPIES times, as different people.
'use strict';

const fs = require('node:fs');
const path = require('node:path');

const [file, folder, copies = 1] = process.argv.slice(2);

// Node 20 lacks these.
Map.groupBy ??= (items, keyOf) => items.reduce((groups, item) =>
  groups.set(keyOf(item), [...groups.get(keyOf(item)) ?? [], item]), new Map());
Object.groupBy ??= (items, keyOf) => Object.fromEntries(Map.groupBy(items, keyOf));

function multiplied(table) {
  const [header, ...lines] = table.trim().split(/\r?\n/);
  const identifier = /\b[\da-f]{4}(?=[\da-f]{4}-[\da-f]{4}-)/g;
  const copyOf = copy => lines.map(line =>
    (copy === 0 ? line : line.replace(identifier, String(copy).padStart(4, '0'))));
  const all = Array.from({ length: Number(copies) }, (_, copy) => copyOf(copy));
  return `${[header, ...all.flat()].join('\n')}\n`;
}

function rowsOf(table) {
  const cellsOf = line => [...line.matchAll(/(?:^|,)(?:"([^"]*)"|([^,]*))/g)]
    .map(([, quoted, bare]) => quoted ?? bare)
    .map(cell => (cell === '' || cell === '?' ? null : cell));
  const [names, ...lines] = table.trim().split('\n').map(cellsOf);
  const isNumber = names.map((_, at) => lines.every(cells => !Number.isNaN(Number(cells[at]))));
  const typed = (cell, at) => (cell !== null && isNumber[at] ? Number(cell) : cell);
  return lines.map(cells =>
    Object.freeze(Object.fromEntries(cells.map((cell, at) => [names[at], typed(cell, at)]))));
}

function resultOf(logic, rows) {
  const records = [...rows];
  try {
    return new Function('env', 'records', `'use strict'; ${logic}`)({ records }, records);
  } catch (error) {
    return { thrown: error.message };
  }
}

const snippets = fs.readFileSync(file, 'utf8').split(/^(?=\/\/ table: )/m)
  .filter(text => text.startsWith('// table: '));
const byTable = Map.groupBy(snippets, text => text.split(/\s/)[2]);
console.log(JSON.stringify([...byTable].map(([name, own]) => {
  const table = multiplied(fs.readFileSync(path.join(folder, name), 'utf8'));
  const rows = rowsOf(table);
  return { name, table, cases: own.map(logic => ({ logic, result: resultOf(logic, rows) })) };
})));
