// Prints a made-up table, and logic with what Node gives on that table, as JSON.
//
//   node split.js ROWS FILE             the lines of FILE
//   node split.js ROWS COUNT SEED       generated programs
'use strict';

const fs = require('node:fs');

const [size, source, seed = 1] = process.argv.slice(2);
let state = 1;

function random() {
  state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
  return state / 2 ** 32;
}

const pick = items => items[Math.floor(random() * items.length)];
const whole = (low, high) => low + Math.floor(random() * (high - low + 1));
const either = (...makers) => pick(makers)();

const rows = Array.from({ length: Number(size) }, () => {
  const age = whole(20, 79);
  return {
    age,
    sex: whole(0, 1),
    chol: age + whole(120, 240),
    height: whole(150, 195),
    weight: random() < 0.15 ? null : whole(500, 1100) / 10,
    income: whole(200, 900) * 100,
    ward: pick(['west', 'north', 'east', 'north']),
    diet: pick(['vegan', 'mixed', 'mixed', null]),
    stage: whole(1, 4),
    smoker: random() < 0.3,
    ill: Number(random() < age / 110),
    seen: `${whole(2020, 2022)}-${String(whole(1, 12)).padStart(2, '0')}-${whole(10, 28)}`,
  };
});

const test = () => either(
  () => `r.age ${pick(['<', '<=', '>', '>='])} ${pick([35, 50, 65, 200])}`,
  () => `r.${pick(['sex', 'ill', 'stage'])} ${pick(['===', '!==', '=='])} 1`,
  () => `r.ward ${pick(['===', '!=='])} '${pick(['east', 'north', 'south'])}'`,
  () => pick(['r.smoker', 'r.ill', 'r.diet', 'r.weight', 'r.weight === null', 'r.diet != null']),
  () => pick(["r.diet === 'vegan'", "r.diet !== 'mixed'", 'r.weight > 80', 'r.weight < 80']),
  () => pick(['(r.weight ?? 0) < 80', "r.seen >= '2021-07-01'", '[2, 3].includes(r.stage)']),
  () => pick(['/^(ea|NO)/i.test(r.ward)', '/st$|zz/.test(r.ward)', '/mix/i.test(r.diet)']),
  () => `!(${test()})`,
  () => `(${test()} ${pick(['&&', '||'])} ${test()})`,
);
const amount = () => either(
  () => pick(['1', '2', 'r.age', 'r.chol', 'r.ill', 'r.smoker', 'r.weight', '(r.weight ?? 0)']),
  () => pick(['r.chol / 10', '(r.age - 50) ** 2', '-r.height', '(r.weight || 70)']),
  () => pick(['Math.abs(r.age - 50)', 'Math.min(r.chol, 230)', '2 * Math.max(r.age, 40)']),
  () => `(${test()} ? ${amount()} : ${pick(['0', '1', 'r.age'])})`,
);
const key = () => either(
  () => pick(['r.ward', 'r.stage', 'r.sex', 'r.diet', 'r.smoker', 'Math.floor(r.age / 20)']),
  () => `(${test()} ? 'yes' : 'no')`,
);
const COUNTS = [
  'c[k] + 1 || 1', '++c[k] || 1', '(c[k] | 0) + 1', '~~c[k] + 2', '(c[k] | 0) + 0.5',
  'c[k] - 1 || 3',
];
const EXTREMES = [
  'top[k] = Math.max(top[k] ?? 0, r.stage);', 'top[k] = Math.min(top[k] ?? 2, r.stage);',
  'top[k] ??= 5; if (r.stage > top[k]) top[k] = r.stage;',
  'top[k] = Math.max(top[k] || 0, -r.sex);',
];
const ADDITIONS = [
  'list.push(x);', 'list = [...list, x];', 'list = list.concat(x);', 'list = list.concat([x]);',
  'lists[k] = [...(lists[k] ?? []), x];', '(lists[k] ??= []).push(x);', 'seen.push(k);',
  'if (!seen.includes(k)) seen.push(k);', 'if (r.ill && seen.indexOf(k) < 0) { seen.push(k) }',
  'lists[k] ??= []; if (lists[k].indexOf(r.sex) === -1) lists[k].push(r.sex);',
];
const statement = () => either(
  () => `${pick(['a', 'b'])} ${pick(['+=', '-='])} ${amount()};`,
  () => `${pick(['a', 'b'])}++;`,
  () => `{ const k = ${key()}; g[k] = (g[k] ${pick(['||', '??'])} 0) + ${amount()}; }`,
  () => `{ const k = ${key()}; if (!h[k]) h[k] = { n: 0, s: 0 }; ` +
    `h[k].n++; h[k].s += ${amount()}; }`,
  () => `{ const k = ${key()}; m.set(k, (m.get(k) ?? 0) + 1); }`,
  () => `{ const k = ${key()}; c[k] = ${pick(COUNTS)}; }`,
  () => `{ const k = ${key()}; ${pick(EXTREMES)} }`,
  () => `{ const k = ${key()}, x = ${pick(['r.age', 'r.stage', 'k'])}; ${pick(ADDITIONS)} }`,
  () => `if (${test()}) ${statement()}`,
  () => `if (${test()}) { ${statement()} } else { ${statement()} }`,
  () => `if (${test()}) SKIP;`,
  // The order of the rows has a say in these.
  () => (random() < 0.5 ? statement() : pick([
    'a = r.age;', 'if (a < 10) b++;', 'if (!a) b++;', 'b += a;', 'a = a * 2 + 1;',
    'if (g.yes) a++;', 'a = Math.min(a, -r.stage);', 'b = -b;', 'g.yes = !g.yes;',
    'if (a && !b) g.x = 1;', `g[${key()}] ??= r.age;`, `g[${key()}] = ${amount()};`, 'a = 1;',
    `if (!(r.ward in g)) { g[r.ward] = 0; a++; }`, 'b = Math.max(b, r.stage);', 'g.yes ||= 5;',
    'h[r.ward] ??= { n: r.sex, s: 0 };', 'if (h.yes) h.yes.n++;', 'if (r.stage > a) a = r.stage;',
  ])),
);
const chain = () => `records${either(() => '', () => `.filter(r => ${test()})`)}`;
const comparator = (x, y) => pick([
  `${x} - ${y}`, `${y} - ${x}`, `${x} > ${y} ? 1 : -1`, `${x} > ${y} ? -1 : ${x} < ${y} ? 1 : 0`,
  `${x} === ${y} ? 0 : ${x} <= ${y} ? -1 : 1`, `${x} > ${y} ? 1 : 0`,
]);
const sortedValues = () =>
  `${chain()}.map(r => r.${pick(['chol', 'age'])}).sort((x, y) => ${comparator('x', 'y')})`;
const sortedRows = () => `${chain()}.toSorted((x, y) => ${either(
  () => comparator('x.stage', 'y.stage'),
  () => pick(['x.stage - y.stage || y.age - x.age', 'x.ward.localeCompare(y.ward)']),
  () => 'x.ward.length - y.ward.length || x.stage - y.stage',
)})`;
const slice = () => `.slice(${pick(['40, -40', '0, 150', '-90', '60, 63', '70.5, 1e9', '9, 9'])})`;

/** One more result, from a chain or from what the loop left. */
const more = () => either(
  () => `${chain()}.length`,
  () => `${chain()}.map(r => ${amount()}).reduce((x, y) => x + y, 0)`,
  () => `new Set(${chain()}.map(r => ${key()})).size`,
  () => `${chain()}.map(r => ${key()}).filter((x, i, all) => all.indexOf(x) === i)`,
  () => `${sortedValues()}${pick(['', slice(), '.reverse()'])}[20] ?? 0`,
  () => `${sortedValues()}${slice()}.reduce((x, y) => x + y * y, 0)`,
  () => `${sortedValues()}.${pick(['find', 'findLast', 'findIndex'])}` +
    `(x => x ${pick(['<', '>='])} ${pick([0, 60, 200])}) ?? 0`,
  () => `${sortedRows()}.at(${pick([30, -30])})?.stage ?? 0`,
  () => `[...new Set(${sortedRows()}.map(r => r.${pick(['stage', 'ward'])}))]`,
  () => `${chain()}.map(r => r.ward).sort(${pick(['', '(x, y) => y.localeCompare(x)'])})[300] ?? 0`,
  () => `${chain()}.flatMap(r => (${test()} ? ${pick(['[]', 'r.age', '[r.age, r.chol]'])} : ` +
    '[r.height])).map(x => x - 100).filter(x => x > 70).length',
  () => `${chain()}.find(r => ${test()}) !== undefined`,
  () => `[...${chain()}, ...records.filter(r => ${test()})].reduce((s, r) => s + r.age, 0)`,
  () => `Object.values(Object.groupBy(${chain()}, r => ${key()})).flat().length`,
  () => pick(['Object.keys(g)', 'Object.keys(g).sort()', '[...m.keys()][1] ?? 0', '[...m]']),
  () => pick(['Object.keys(h).slice(1)', 'Object.values(g).map((x, i) => x + i)', '0']),
);

function program() {
  const body = Array.from({ length: whole(1, 3) }, statement).join(' ');
  const going = body.replaceAll('SKIP', 'continue');
  const inCallback = body.replaceAll('SKIP', 'return');
  const loop = pick([
    `for (const r of rows) { ${going} }`,
    `rows.forEach(r => { ${inCallback} });`,
    `for (let i = 0; i < rows.length; i++) { const r = rows[i]; ${going} }`,
    `for (let i = rows.length - 1; i >= 0; i--) { const r = rows[i]; ${going} }`,
    `let i = 0; while (i <= rows.length - 1) { (r => { ${inCallback} })(rows[i]); i = i + 1 }`,
    `for (const i in rows) { const r = rows[i]; ${going} }`,
    `for (const [i, r] of rows.entries()) { ${going} }`,
  ]);
  const rows = random() < 0.15 ? sortedRows() : chain();
  return 'let a = 0, b = 0, list = []; const g = {}, h = {}, c = {}, top = {}, lists = {}, ' +
    `seen = [], m = new Map(), rows = ${rows}; ${loop} ` +
    'const sum = items => [items.length, items.reduce((s, x) => s + (Number(x) || 0), 0)]; ' +
    'for (const k in lists) lists[k] = sum(lists[k]); ' +
    'return { a, b, g, h, c, top, lists, list: sum(list), seen: seen.length, ' +
    `m: Object.fromEntries(m), more: ${more()} }`;
}

// Node 20 lacks these.
Map.groupBy ??= (items, keyOf) => items.reduce((groups, item) =>
  groups.set(keyOf(item), [...groups.get(keyOf(item)) ?? [], item]), new Map());
Object.groupBy ??= (items, keyOf) => Object.fromEntries(Map.groupBy(items, keyOf));

function resultOf(logic) {
  const env = { records: rows.map(row => Object.freeze({ ...row })) };
  const body = `'use strict'; ${logic}\n; return liop_main(env)`;
  try {
    return new Function('env', 'records', body)(env, env.records);
  } catch (error) {
    return { thrown: error.message };
  }
}

state = Number(seed);
const programs = Number(source) ? Array.from({ length: Number(source) }, program) :
  fs.readFileSync(source, 'utf8').split('\n').filter(line => line !== '' && !line.startsWith('#'));
const lines = [Object.keys(rows[0]), ...rows.map(Object.values)].map(cells => cells.join(','));
console.log(JSON.stringify({
  table: `${lines.join('\n')}\n`,
  cases: programs.map(logic => ({ logic, result: resultOf(logic) })),
}));
