// Makes random programs that end, and that return a log of all they did.
'use strict';

let state = 1;
let names = 0;

function seed(value) {
  state = value;
}

// The "minimal standard" generator of Park and Miller.
function below(limit) {
  state = (state * 48271) % 2147483647;
  return state % limit;
}

const pick = items => items[below(items.length)];
const words = text => text.trim().split(/\s+/);
const fresh = prefix => `${prefix}${names++}`;

const NUMBERS = words(`0 1 2 3 7 10 (-1) (-0) (-3) 0.5 1.5 2.5 (-2.5) 0.1 1250 0.0625 1.005 255 1e21
  1e-7 123456.789 2147483647 (-2147483648) (-2147483647-1) 4294967296 9007199254740991 NaN Infinity`);
const TEXTS = [...words(`'' 'a' 'ab' 'B' '5' '-1' '0x1f' '1e3' '1,2' 'a-b-c' 'é' '10' '.5'`), "' 7 '"];
const VALUES = [...NUMBERS, ...TEXTS, ...words('null undefined true false [] [2] [1,2] ({})')];
const BINARY = words('+ + - * / % < <= > >= == != === !== & | ^ << >> >>> && || ??');
const ASSIGN = words('= = += -= *= /= %= |= &&= ||= ??=');
const UNARY = words('- + ! ~ typeof void');
const PLACES = words('a b c a b c o.p o.q list[0] list[1] o[key()]');
const FUNCTIONS = words(`Math.round Math.floor Math.ceil Math.trunc Math.sign Math.abs Math.sqrt
  Math.max Math.min Math.fround Math.imul Math.clz32 Number String Boolean parseInt parseFloat isNaN
  isFinite Number.isInteger JSON.stringify Object.is Array.of`);
const DIGITS = words('toFixed toPrecision toExponential');
const TEXT_METHODS = words(`slice substring substr at charAt charCodeAt indexOf lastIndexOf includes
  startsWith endsWith split replace replaceAll concat trim toUpperCase`);
const LIST_METHODS = words(`slice splice indexOf lastIndexOf includes at concat join fill copyWithin
  push pop shift unshift reverse toReversed toSpliced flat`);
const COMPARATORS = ['', '(x, y) => x - y', '(x, y) => y - x', '(x, y) => x > y ? 1 : -1'];

function expression(depth) {
  if (depth <= 0) return pick(below(2) ? VALUES : words('a b c list.length o.p'));
  const part = () => expression(depth - 1 - below(2));
  const parts = () => Array.from({ length: below(3) }, part).join(', ');
  return pick([
    () => `(${part()} ${pick(BINARY)} ${part()})`,
    () => `(${part()} ${pick(BINARY)} ${part()})`,
    () => `(${part()} ${pick(words('+ - * / %'))} ${part()} ${pick(words('+ * < =='))} ${part()})`,
    () => `(${pick(UNARY)} ${part()})`,
    () => `(${pick(words('0 1 (-1) 2 (-2)'))} ** ${pick(words('0 2 3 -1 31 NaN Infinity'))})`,
    () => `(${pick(PLACES)} ${pick(ASSIGN)} ${part()})`,
    () => `(${pick(PLACES)}${pick(['++', '--'])})`,
    () => `(${pick(['++', '--'])}${pick(PLACES)})`,
    () => `(${part()} ? ${part()} : ${part()})`,
    () => `(${part()}, ${part()})`,
    () => `\`\${${part()}}|\${${part()}}\``,
    () => `${pick(FUNCTIONS)}(${parts()})`,
    () => `Number(${part()}).${pick(DIGITS)}(${1 + below(4)})`,
    () => `Number(${part()}).${pick(['toLocaleString("en-US")', 'toString(2)', 'toString(16)'])}`,
    () => `String(${part()}).${pick(TEXT_METHODS)}(${parts()})`,
    () => `String(list.${pick(LIST_METHODS)}(${parts()}))`,
    () => `[${parts()}, ...[3, 1, 10]].sort(${pick(COMPARATORS)})`.replace('[,', '['),
    () => `map.${pick(words('get has delete'))}(${part()})`,
    () => `map.set(${part()}, ${part()}).size`,
    () => `((x = ${part()}) => [x, ${part()}])(${parts()})`,
    () => `(${part()})?.length`,
    () => `risky(${part()})`,
  ])();
}

// `around` says which jumps are legal here.
function statement(depth, around) {
  const value = () => expression(1 + below(2));
  const jumps = ['throw 1;', `return [${value()}, log];`];
  if (around.breaks) jumps.push('break;');
  if (around.loops.length) jumps.push('continue;', `continue ${pick(around.loops)};`);
  if (around.labels.length) jumps.push(...Array(2).fill(`break ${pick(around.labels)};`));
  if (around.yields) jumps.push(...Array(3).fill(`log.push(yield ${names++});`));
  if (depth <= 0) {
    return pick([
      () => `log.push(${value()});`,
      () => `log.push(${names++});`,
      () => `if (++ticks % ${2 + below(2)}) ${pick(jumps)}`,
      () => `if (++ticks % ${2 + below(2)}) ${pick(jumps)}`,
      () => `${pick(PLACES)} ${pick(ASSIGN)} ${value()};`,
      () => pick(['list.length = 1;', 'list.length -= list.length > 0;', 'map.clear();']),
      () => `(() => { [a, b = ${value()}] = ${pick(['[b, a]', '[c]', 'steps()'])} })();`,
      () => `({ p: a, r: { s: b } = { s: ${value()} }, ...c } = { ...o, r: [] });`,
    ])();
  }
  const inner = (changes = {}) => block(depth - 1, { ...around, ...changes });
  const label = fresh('L');
  const x = fresh('x');
  const loop = head => `${label}: ${head} { log.push(${x}); ${inner({
    breaks: true,
    loops: [...around.loops, label],
    labels: [...around.labels, label],
  })} }`;
  const alone = { breaks: false, loops: [], labels: [], yields: false };
  return pick([
    () => loop(`for (let ${x} = 0; ${x} < 2; ${x}++)`),
    () => loop(`for (const ${x} of ${pick(['[1, 2]', 'steps()', 'new Set([4, 5])'])})`),
    () => loop(`for (const { 0: ${x} } of [[6], [7]])`),
    () => loop(`for (const ${x} in { u: 1, v: 2 })`),
    () => `{ let ${x} = 0; ${loop(`while (${x}++ < 2)`)} }`,
    () => `${label}: ${inner({ labels: [...around.labels, label] })}`,
    () => `if (${value()}) ${inner()} else ${inner()}`,
    () => `try ${inner()} catch (e) { log.push(e); ${inner()} }`,
    () => `try ${inner()} catch { log.push('caught') }`,
    () => `try ${inner()} finally ${inner()}`,
    () => `try ${inner()} catch ${inner()} finally ${inner()}`,
    () => `switch (ticks++ % 3) { case 0: ${inner({ breaks: true })} default: ${inner()} case 1: }`,
    () => `{ ${pick(['let', 'const'])} v = ${value()}; later.push(() => v); ${inner()} log.push(v); }`,
    () => `{ let v = ${value()}; ${inner()} log.push(v); }`,
    () => `log.push((() => ${inner(alone)})()?.[0]);`,
    () => loop(`for (const ${x} of (function* () ${inner({ ...alone, yields: true })})())`),
  ])();
}

function block(depth, around) {
  const statements = Array.from({ length: 1 + below(3) }, () => statement(depth - below(2), around));
  return `{ ${statements.join(' ')} }`;
}

function program() {
  const top = { breaks: false, loops: [], labels: [], yields: false };
  // The log is spelled at once, so that a later change to a value does not hide an earlier fault.
  return `
    const lines = [], later = [], o = { p: 1, q: '2' }, list = [3, 'x', 5], map = new Map([[1, 2]]);
    const log = { push: value => lines.push(show(value)) };
    let a = ${pick(VALUES)}, b = ${pick(NUMBERS)}, c = ${pick(TEXTS)}, ticks = 0;
    function key() { log.push('key'); return 'p'; }
    function risky(x) { if (!x) throw 2; return x; }
    function* steps() { try { yield 8; yield 9; } finally { log.push('closed'); } }
    try { ${block(below(4), top).replaceAll(', log]', ', lines]')} } catch (e) { log.push(e); }
    return [lines, a, b, c, o, list, map, later.map(f => f())];`;
}

module.exports = { program, seed };
