// Loops. One that goes through an array of rows is a pass.

/** By its step and its test, what a counter's bound must be for the loop to reach all `n` rows. */
const LAST_BOUNDS = {
  '1 <': n => n,
  '1 !=': n => n,
  '1 !==': n => n,
  '1 <=': n => n - 1,
  '-1 >=': () => 0,
  '-1 >': () => -1,
};

/** One turn of a loop. Cases that `continue` are then one with those that reach the end. */
function turn(body, scope) {
  return resolve(branch(() => {
    const jump = STATEMENTS[body[0]](body, scope);
    return jump === CONTINUE ? undefined : jump;
  }));
}

function turnOnRow(body, scope) {
  if (turn(body, scope) !== undefined) {
    stuck('it leaves a loop over the rows early, so their order has a say. Filter them first');
  }
}

function mentions(node, kinds) {
  return Array.isArray(node) && (kinds.includes(node[0]) || node.some(it => mentions(it, kinds)));
}

/** The arrays that `node` reads at the place `name`, where they are spelled with names alone. */
function indexedBy(name, node, found = []) {
  if (!Array.isArray(node)) return found;
  if (node[0] === 'member' && node[3][0] === 'name' && node[3][2] === name) found.push(node[2]);
  for (const part of node) indexedBy(name, part, found);
  return found;
}

function isSpelledWithNames(node, scope) {
  if (node[0] === 'member') {
    return isSpelledWithNames(node[2], scope) && isSpelledWithNames(node[3], scope) &&
      isObject(evaluate(node[2], scope));
  }
  if (node[0] !== 'name') return node[0] === 'value';
  const slot = scope.find(node[2]);
  return slot !== undefined && slot.value !== UNSET && !(slot.value instanceof StandIn);
}

/** What `step` adds to the variable `name`, if that is 1 or -1. */
function strideOf(step, name) {
  if (step?.[0] === 'update') return shapeOf(step[2]) === name ? step[3] : 0;
  if (step?.[0] !== 'assign' || shapeOf(step[3]) !== name) return 0;
  let { 2: op, 4: amount } = step;
  if (op === '=' && amount[0] === 'binary' && shapeOf(amount[3]) === name) {
    op = `${amount[2]}=`;
    amount = amount[4];
  }
  return shapeOf(amount) === '1' ? { '+=': 1, '-=': -1 }[op] ?? 0 : 0;
}

/** A loop's step and the rest of its body. That of a `while` is its last statement. */
function stepAndBody({ 4: step, 5: body }) {
  const last = body[0] === 'block' ? body[2].at(-1) : undefined;
  const endsInItsStep = step === null && last?.[0] === 'evaluate' && !mentions(body, ['continue']);
  return endsInItsStep ? [last[2], ['block', 0, body[2].slice(0, -1)]] : [step, body];
}

/** Runs a loop whose counter takes the place of each row as a pass. Says whether it was one. */
function countOverRows(node, scope) {
  const test = node[3];
  if (pass !== null || test?.[0] !== 'binary' || test[3][0] !== 'name') return false;
  const name = test[3][2];
  const [step, body] = stepAndBody(node);
  const stride = strideOf(step, name);
  const lastBound = LAST_BOUNDS[`${stride} ${test[2]}`];
  const counter = scope.find(name);
  if (lastBound === undefined || counter === undefined || counter.isConstant) return false;
  const arrays = indexedBy(name, body).filter(array => isSpelledWithNames(array, scope));
  const rows = arrays.map(array => rowsOf(evaluate(array, scope))).find(it => it instanceof Rows);
  if (rows === undefined || counter.value !== (stride === 1 ? 0 : rows.length - 1)) return false;
  const reachesTheEnd = () => evaluate(test[4], scope) === lastBound(rows.length);
  const index = new Index(rows, stride === 1 ? rows : reversed(rows));
  if (!reachesTheEnd()) index.refuse();
  counter.value = index;
  loop(index.walked, () => turnOnRow(body, scope));
  if (counter.value !== index || !reachesTheEnd()) index.refuse();
  counter.value = stride === 1 ? rows.length : -1;
  return true;
}

function forLoop(node, outer) {
  const { 2: start, 3: test, 4: step, 5: body } = node;
  node.first ??= start === null ? [] : [start];
  let scope = scopeFor(node.first, outer);
  executeAll(node.first, scope);
  if (countOverRows(node, scope)) return undefined;
  while (test === null || truthy(evaluate(test, scope))) {
    const jump = turn(body, scope);
    if (jump !== undefined) return jump === BREAK ? undefined : jump;
    if (scope !== outer) scope = scope.copy();
    if (step !== null) evaluate(step, scope);
  }
  return undefined;
}

function doLoop({ 2: body, 3: test }, scope) {
  do {
    const jump = turn(body, scope);
    if (jump !== undefined) return jump === BREAK ? undefined : jump;
  } while (truthy(evaluate(test, scope)));
  return undefined;
}

function scopeOfTurn(keyword, target, item, outer) {
  const scope = new Scope(outer);
  if (keyword !== 'var') {
    namesIn(target).forEach(name => scope.declare(name, UNSET, keyword === 'const'));
  }
  bind(target, item, scope, keyword !== 'var');
  return scope;
}

/** Runs the body of a `for..of` or a `for..in` on real items. Gives the jump that ended it. */
function eachOf(items, { 2: keyword, 3: target, 5: body }, scope) {
  for (const item of items) {
    const jump = turn(body, scopeOfTurn(keyword, target, item, scope));
    if (jump !== undefined) return jump;
  }
  return undefined;
}

/** The same on rows. `make` gives a turn's value, from the row's item and its place. */
function eachRow(rows, make, { 2: keyword, 3: target, 5: body }, scope) {
  loop(rows, (item, index) =>
    turnOnRow(body, scopeOfTurn(keyword, target, make(item, index), scope)));
}

function forIn(node, scope) {
  const owner = evaluate(node[4], scope);
  const rows = rowsOf(owner);
  if (rows !== undefined) return eachRow(rows, (_, index) => index, node, scope);
  const jump = isNullish(owner) ? undefined : eachOf(keysOf(owner), node, scope);
  return jump === BREAK ? undefined : jump;
}

function forOf(node, scope) {
  const source = evaluate(node[4], scope);
  if (source instanceof RowIterator) {
    if (source.isUsed) source.refuse();
    source.isUsed = true;
    return eachRow(source.rows, source.make, node, scope);
  }
  for (const part of rowsOf(source) instanceof Slice ? partsOf(rowsOf(source)) : [source]) {
    const rows = rowsOf(part);
    const jump = rows !== undefined ? eachRow(rows, item => item, node, scope) :
      eachOf(pass === null ? listed(concrete(part)) : elementsOf(part), node, scope);
    if (jump !== undefined) return jump === BREAK ? undefined : jump;
  }
  return undefined;
}
