// Lists that are put together from others: from arrays of rows, or one item at a time.

const SEVERAL_ITEMS = 'it goes through a list with several items for each row. Take one column ' +
  'at a time';

/** A list with several items for each row: the first of each, the second, and so on. */
class Several {
  constructor(parts) {
    this.parts = parts;
  }

  get length() {
    return this.parts.reduce((n, part) => n + part.length, 0);
  }

  get items() {
    return stuck(SEVERAL_ITEMS);
  }

  get region() {
    return stuck(SEVERAL_ITEMS);
  }
}

/** Stops logic that flattens a value which may or may not be an array. */
function checkIsKnownKind(value) {
  if (value instanceof Unknown && value.type === null) value.refuse();
}

function flatMapRows(rows, array, mapper, self) {
  let most = 1;
  const lists = loop(rows, (item, index) => {
    const result = invoke(mapper, self, [item, index, array]);
    checkIsKnownKind(result);
    if (!Array.isArray(result)) return born([result]);
    const length = member(result, 'length');
    most = Math.max(most, length);
    const itemOrHole = at => (hasOwn(result, at) ? member(result, at) : ABSENT);
    return born(Array.from({ length }, (_, at) => branch(() => itemOrHole(at))));
  });
  const part = (_, at) => new Rows(
    over(lists, list => (list === ABSENT ? ABSENT : peek(list, String(at)))),
    rows.sequence, rows.sortedBy);
  const parts = Array.from({ length: most }, part);
  return arrayOf(most === 1 ? parts[0] : new Several(parts));
}

/** As ROW_METHODS. The parts are not in the list's order, so a callback may change nothing. */
const SEVERAL_METHODS = {
  __proto__: null,
  filter: ({ parts }, array, test, self) => arrayOf(new Several(
    parts.map(part => passing(part, array, withoutPlace(test, self, 0, array))))),
  map: ({ parts }, array, mapper, self) => arrayOf(new Several(
    parts.map(part => new Rows(loop(part, withoutPlace(mapper, self, 0, array), false), null)))),
};

/** One list of the items of two, if no row has an item in both. */
function united(first, second) {
  const merged = both => over(first.items, a => over(second.items, b => {
    if (a === ABSENT) return b;
    return b === ABSENT ? a : both;
  }));
  if (hasRows(regionWith(merged(BAD), BAD))) stuck('it puts two items of one row in one list');
  return new Rows(merged(ABSENT), { isChosen: true });
}

/** `[].concat(...lists)`, where some of them stand for rows. */
function concatenated(lists) {
  const isEmpty = list => Array.isArray(list) && list.length === 0;
  const parts = lists.filter(list => !isEmpty(list)).map(rowsOf);
  if (pass !== null || parts.includes(undefined)) stuck('it mixes rows and other items in a list');
  return arrayOf(parts.reduce(united));
}

function hasRowsIn(lists) {
  return lists.some(list => rowsOf(list) !== undefined);
}

/** `array.push(...rows)`, outside a pass. */
function pushRows(array, items) {
  for (const item of items) {
    if (!(item instanceof Spread)) stuck('it mixes rows and other items in a list');
    fill(array, item.rows);
  }
  return new Unknown();
}

function concat(values, self, callee) {
  if (hasRowsIn(values)) return concatenated([self, ...values]);
  if (pass === null || values.length !== 1) return callBuiltIn(values, self, callee);
  const [added] = values;
  checkIsKnownKind(added);
  const items = Array.isArray(added) ? denseElements(added) : values;
  if (items.length === 1 && mayGrow(self)) return new Longer(self, items[0]);
  return born([...denseElements(self), ...items]);
}

function flat(values, self, callee) {
  if (!Array.isArray(self)) return callBuiltIn(values, self, callee);
  self.forEach(checkIsKnownKind);
  const isOfRows = values.length === 0 && hasRowsIn(self);
  return isOfRows ? concatenated(self) : callBuiltIn(values, self, callee);
}

function flatMap(values, self, callee) {
  if (pass !== null) return callBuiltIn(values, self, callee);
  return flat([], callBuiltIn(values, self, Array.prototype.map), Array.prototype.flat);
}

/** An array's literal. */
function arrayFrom(nodes, scope) {
  if (nodes[0]?.[0] !== 'spread') return born(listOf(nodes, scope));
  const list = evaluate(nodes[0][2], scope);
  const others = nodes.slice(1);
  if (others.length === 0) return copied(list);
  if (others.length === 1 && others[0][0] !== 'spread' && mayGrow(list)) {
    return new Longer(list, evaluate(others[0], scope));
  }
  if (pass !== null || others.some(node => node[0] !== 'spread')) {
    return born([...elementsOf(list), ...listOf(others, scope)]);
  }
  const lists = [copied(list), ...others.map(node => copied(evaluate(node[2], scope)))];
  return hasRowsIn(lists) ? concatenated(lists) : lists.flat();
}

/** Whether `list` may hold nothing but what the earlier rows of this pass have added. */
function mayGrow(list) {
  return pass !== null && Array.isArray(list) && !bornIn.has(list) &&
    (list.length === 0 || pass.parents.has(list));
}

/** Takes `list = [...list, item]` for a push, to a list that nothing but `slot` holds. */
function lengthen(slot, { list, item }) {
  if (resolve(slot.value) !== list) stuck(NO_TOTAL);
  const shared = share(slot);
  // Until its first copy, it is one list with whatever else holds that.
  if (slots.has(shared.start)) stuck(NO_TOTAL);
  if (pass.parents.get(list) === slot || pass.grown.get(list) === slot) {
    pass.grown.set(list, slot);
    push(list, [item]);
  } else if (shared.isNew || shared.isWritten) {
    stuck(NO_TOTAL);
  } else if (!pass.grown.has(shared.base)) {
    shared.base = [];
    pass.grown.set(shared.base, slot);
    pass.isStale = true;
  }
}

/** `node` without its lines, so that two spellings of one expression are equal. */
function shapeOf(node) {
  if (node[0] === 'member') return `${shapeOf(node[2])}[${shapeOf(node[3])}]`;
  if (node[0] === 'value') return JSON.stringify(node[2]);
  // Anything else may give another value the second time.
  return node[0] === 'name' ? node[2] : `(${++shapeOf.others})`;
}
shapeOf.others = 0;

/** The `list`, `method` and `item` of `list.method(item)`, or null. */
function callOnOne(node) {
  if (node?.[0] !== 'call' || node[2][0] !== 'member' || node[3].length !== 1) return null;
  const [, , list, [kind, , method]] = node[2];
  return kind === 'value' ? { list, method, item: node[3][0] } : null;
}

/** The call in `!list.includes(x)`, `!set.has(x)`, `list.indexOf(x) < 0` or `.. === -1`. */
function testOfAbsence([kind, , op, left, right]) {
  const call = kind === 'unary' || kind === 'binary' ? callOnOne(left) : null;
  if (op === '!') return ['includes', 'has'].includes(call?.method) ? call : null;
  if (call?.method !== 'indexOf' || kind !== 'binary') return null;
  const isMinusOne = right[0] === 'unary' && right[2] === '-' && shapeOf(right[3]) === '1';
  const isAbsent = op === '<' ? shapeOf(right) === '0' : ['==', '==='].includes(op) && isMinusOne;
  return isAbsent ? call : null;
}

/** The parts of `if (guard && !list.includes(item)) list.push(item)`, or null. */
function addingIfNew([, , test, then, otherwise]) {
  const hasGuard = test[0] === 'binary' && test[2] === '&&';
  const tested = otherwise === null ? testOfAbsence(hasGuard ? test[4] : test) : null;
  const only = then[0] === 'block' && then[2].length === 1 ? then[2][0] : then;
  const added = tested !== null && only[0] === 'evaluate' ? callOnOne(only[2]) : null;
  const isIt = added?.method === (tested?.method === 'has' ? 'add' : 'push') &&
    shapeOf(added.list) === shapeOf(tested.list) && shapeOf(added.item) === shapeOf(tested.item);
  return isIt ? { ...added, guard: hasGuard ? test[3] : null } : null;
}

/** Runs such a statement on this row, and says whether it could. */
function addIfNew({ guard, list, method, item }, scope) {
  const isSpelled = guard === null || !mentions(guard, ['assign', 'update', 'call']);
  if (!isSpelled) return false;
  if (guard !== null && !truthy(evaluate(guard, scope), true)) return true;
  const owner = evaluate(list, scope);
  const fits = method === 'add' ? owner instanceof Set : mayGrow(owner);
  if (!fits || isLocal(owner)) return false;
  append(owner, evaluate(item, scope), method === 'push');
  return true;
}
