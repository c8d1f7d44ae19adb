// Arrays and Sets that have an item for each of some rows, and their methods.

/** What each such array or Set holds. The object itself holds nothing. */
const contents = new Map();

class Rows {
  /** `items` is a tree. Those with one `sequence` have their rows in one order. It is null for the
   * table's, and otherwise says whether the order `isChosen` by the logic. */
  constructor(items, sequence, sortedBy = null) {
    this.items = items;
    this.sequence = sequence;
    /** A `term`, whether it `descends`, and if it is text its `levels` in order. */
    this.sortedBy = sortedBy;
  }

  get region() {
    this.cachedRegion ??= { is: regionOf(this.items, item => item !== ABSENT) };
    return this.cachedRegion.is;
  }

  get length() {
    return count(this.region);
  }

  with(items) {
    return arrayOf(new Rows(items, this.sequence, this.sortedBy));
  }
}

/** What `entries()`, `keys()` or `values()` gives. One loop may use it. */
class RowIterator extends StandIn {
  constructor(rows, make) {
    super();
    this.rows = rows;
    this.make = make;
    this.isUsed = false;
  }
}

function arrayOf(rows) {
  if (pass !== null) stuck('it copies the rows for each row. Do that before the loop');
  const array = [];
  fill(array, rows);
  return array;
}

/** Adds `rows` to an array or a Set that holds nothing real. */
function fill(owner, rows) {
  if (contents.has(owner)) {
    contents.set(owner, united(contents.get(owner), rows));
    return;
  }
  const isArray = Array.isArray(owner);
  if ((isArray ? owner.length : owner.size) > 0) {
    stuck('it adds rows to a list that has items already. Start with an empty one');
  }
  contents.set(owner, rows);
  // A built-in that reaches it inside another array must not take it for empty.
  if (isArray) Object.defineProperty(owner, 0, { enumerable: true, get: () => stuck(ONE_ROW) });
}

/** The rows that `value` stands for, if it is such an array. */
function rowsOf(value) {
  return Array.isArray(value) ? contents.get(value) : undefined;
}

/** Whether both have the same rows, in the same order. */
function areAligned(first, second) {
  const areBoth = (a, b) => (a === ABSENT) === (b === ABSENT);
  return first === second || (first.sequence === second.sequence &&
    forAllRows(() => agree(first.items, second.items, areBoth)));
}

function itemFromEitherEnd(rows, array, index) {
  const at = Math.trunc(concrete(index)) || 0;
  return itemAt(rows, at < 0 ? rows.length + at : at);
}

function itemAt(rows, index) {
  if (index instanceof Index) {
    const isThisRow = pass?.rows === index.walked && areAligned(index.rows, rows);
    return isThisRow ? resolve(rows.items) : index.refuse();
  }
  if (!Number.isInteger(index) || index < 0 || index >= rows.length) return undefined;
  if (rows instanceof Slice) return itemAt(rows.rows, rows.from + index);
  const items = leavesOf(rows.items).filter(item => item !== ABSENT);
  if (items.every(item => item === ROW || isObject(item))) return new Ranked(rows, index);
  return rankedValue(rows, index, items);
}

function replaced(array, rows) {
  if (pass !== null) stuck(NO_TOTAL);
  contents.set(array, rows);
  return array;
}

/** Whether `test` is `wanted` for some row. */
function anyRow(rows, array, test, wanted) {
  const results = loop(rows, (item, index) =>
    truthy(invoke(test, undefined, [item, index, array]), wanted), false);
  return hasRows(regionWith(results, wanted));
}

/** The rows that pass a test which changes nothing, and so may as well be put to them all. */
function passing(rows, array, test, self) {
  const items = loop(rows, (item, index) =>
    (truthy(invoke(test, self, [item, index, array]), true) ? item : ABSENT), false);
  return new Rows(items, rows.sequence, rows.sortedBy);
}

/** Where the test is a threshold on what the rows are sorted by, this counts the others. */
function findIndex(rows, array, test, self) {
  const found = passing(rows, array, test, self);
  if (!hasRows(found.region)) return -1;
  return comeLast(found, rows) ? rows.length - found.length : new Unknown(ONE_ROW);
}

function filterRows(rows, array, test, self) {
  const items = loop(rows, (item, index) => {
    const verdict = invoke(test, self, [item, index, array]);
    if (verdict === IS_FIRST) return verdict;
    return truthy(verdict, true) ? item : ABSENT;
  });
  if (!leavesOf(items).includes(IS_FIRST)) return rows.with(items);
  // It keeps the first of each value, and may leave out the nulls.
  for (const isDropped of [item => item === ABSENT, item => item === ABSENT || item === null]) {
    if (agree(rows.items, items, (item, kept) => kept === (isDropped(item) ? ABSENT : IS_FIRST))) {
      const values = over(rows.items, item => (isDropped(item) ? ABSENT : item));
      return differentValues(new Rows(values, rows.sequence, rows.sortedBy));
    }
  }
  return IS_FIRST.refuse();
}

/** `indexOf`, as it is used to find the different values. */
function firstPlace(rows, array, value, from) {
  const isOwn = pass?.rows === rows && from === undefined && same(value, resolve(rows.items));
  return isOwn ? FIRST_PLACE : stuck(`it calls \`indexOf\` on the rows, and so ${ONE_ROW}`);
}

function reduceRows(rows, array, reducer, ...start) {
  const holder = start.length > 0 ? { total: start[0] } : {};
  let isCopied = false;
  loop(rows, (item, index) => {
    const before = resolve(peek(holder, 'total'));
    let after = item;
    if (before !== ABSENT) after = invoke(reducer, undefined, [before, item, index, array]);
    if (!isLocal(after) || !isObject(before) || before !== holder.total) {
      write(slotOf(holder, 'total'), after);
    } else if (isCopied) {
      copyInto(before, after);
    } else {
      // The reducer leaves its first value as it was, so the totals are kept in a copy.
      holder.total = Object.assign(emptyLike(before), before);
      if (before instanceof Map || before instanceof Set) stuck(NO_TOTAL);
      isCopied = true;
      pass.isStale = true;
    }
  });
  return Object.hasOwn(holder, 'total') ? holder.total : stuck('it reduces an empty array');
}

/** Each takes the rows, the array that stands for them, and the call's arguments. */
const ROW_METHODS = {
  __proto__: null,
  forEach(rows, array, body, self) {
    loop(rows, (item, index) => void invoke(body, self, [item, index, array]));
  },
  map: (rows, array, mapper, self) =>
    rows.with(loop(rows, (item, index) => invoke(mapper, self, [item, index, array]))),
  filter: filterRows,
  flatMap: flatMapRows,
  reduce: reduceRows,
  some: (rows, array, test) => anyRow(rows, array, test, true),
  every: (rows, array, test) => !anyRow(rows, array, test, false),
  includes: (rows, array, value, from) => (from === undefined ?
    anyRow(rows, array, closure(([item]) => isAmong([value], item)), true) : stuck(ONE_ROW)),
  indexOf: firstPlace,
  find: (...given) => itemAt(passing(...given), 0),
  findLast: (...given) => itemAt(reversed(passing(...given)), 0),
  findIndex,
  entries: rows => new RowIterator(rows, (item, index) => born([index, item])),
  keys: rows => new RowIterator(rows, (_, index) => index),
  values: rows => new RowIterator(rows, item => item),
  concat: (rows, array, ...lists) => concatenated([array, ...lists]),
  push: (rows, array, ...items) => pushRows(array, items),
  slice: sliced,
  at: itemFromEitherEnd,
  sort: (rows, array, comparator) => replaced(array, sorted(rows, comparator)),
  toSorted: (rows, array, comparator) => arrayOf(sorted(rows, comparator)),
  reverse: (rows, array) => replaced(array, reversed(rows)),
  toReversed: rows => arrayOf(reversed(rows)),
};

/** `Object.groupBy` or `Map.groupBy`, into `groups`. */
function groupRows(rows, keyOf, groups) {
  loop(rows, (item, index) => {
    const key = keyIn(groups, invoke(keyOf, undefined, [item, index]));
    if (resolve(peek(groups, key)) === ABSENT) write(slotOf(groups, key), born([]));
    push(resolve(peek(groups, key)), [item]);
  });
  return groups;
}
