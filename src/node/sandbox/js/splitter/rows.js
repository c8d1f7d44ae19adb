// Arrays and Sets that have an item for each of some rows, and their methods.

const SORT_BY_ONE = 'it sorts by something other than one number. Write ' +
  'sort((a, b) => a.x - b.x), or sort((a, b) => a - b) on values';

const TYPES = { number: 'number', boolean: 'boolean', date: 'string', text: 'string' };

/** What each such array or Set holds. The object itself holds nothing. */
const contents = new Map();

class Rows {
  /** `items` is a tree. Those with one `sequence` have their rows in one order. */
  constructor(items, sequence, sortedBy = null) {
    this.items = items;
    this.sequence = sequence;
    /** A `term`, and whether it `descends`. */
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

/** The members of a Set, where the rules let them be counted and not listed. */
class Unlisted {
  constructor(length) {
    this.length = length;
  }

  get items() {
    return stuck(SMALL_GROUPS);
  }

  get region() {
    return stuck(SMALL_GROUPS);
  }
}

function arrayOf(rows) {
  if (pass !== null) stuck('it copies the rows for each row. Do that before the loop');
  const array = [];
  fill(array, rows, false);
  return array;
}

/** Makes an empty array or Set stand for `rows`. One that `isNew` may have a first row's item. */
function fill(owner, rows, isNew) {
  const isArray = Array.isArray(owner);
  if (isNew && isArray) owner.splice(0);
  if ((isArray ? owner.length : owner.size) > 0 || contents.has(owner)) {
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

function itemAt(rows, index) {
  if (index instanceof Index) {
    const areBoth = (a, b) => (a === ABSENT) === (b === ABSENT);
    const isAligned = index.rows === rows || (index.rows.sequence === rows.sequence &&
      forAllRows(() => agree(index.rows.items, rows.items, areBoth)));
    return isAligned && pass?.rows === index.rows ? resolve(rows.items) : index.refuse();
  }
  if (!Number.isInteger(index) || index < 0 || index >= count(rows.region)) return undefined;
  const items = leavesOf(rows.items).filter(item => item !== ABSENT);
  if (items.every(item => item === ROW || isObject(item))) return new Ranked(rows, index);
  return rankedValue(rows, index, items);
}

/** The value at a rank. It is known only if all that it may be is what the rows are sorted by. */
function rankedValue(rows, rank, values) {
  const { sortedBy, region } = rows;
  if (sortedBy === null || !values.every(value => same(value, sortedBy.term))) {
    return new Unknown(ONE_ROW);
  }
  return valueAtRank(sortedBy.term, region, sortedBy.descends ? count(region) - 1 - rank : rank);
}

function fieldAtRank(ranked, key) {
  const { rows, rank } = ranked;
  const values = [];
  for (const item of leavesOf(rows.items)) {
    if (item === ROW) values.push(columns.has(key) ? columnTerm(key, PLACE) : ABSENT);
    else if (item !== ABSENT) values.push(...leavesOf(peek(item, key)));
  }
  const value = rankedValue(rows, rank, values);
  const column = columns.get(key);
  if (value instanceof Unknown && isARow(ranked) && column !== undefined && !hasNulls(column)) {
    value.type = TYPES[column.type] ?? null;
  }
  return value;
}

/** `item` as a second row would have it. */
function mirror(item) {
  if (item === ROW) return OTHER_ROW;
  if (item instanceof Term) {
    if (item.op.Column !== undefined) return columnTerm(item.op.Column, OTHER_PLACE);
    const operands = item.operands.map(it => (it instanceof Term ? mirror(it) : it));
    return Object.assign(new Term(item.type, item.op, operands), { isDigits: item.isDigits });
  }
  if (item === null) return null;
  if (!bornIn.has(item)) return new Unknown(SORT_BY_ONE);
  const copy = born(emptyLike(item));
  for (const key of possibleKeys(item)) setOwn(copy, key, over(peek(item, key), mirror));
  return copy;
}

function sorted(rows, comparator) {
  if (typeof comparator !== 'function') stuck(SORT_BY_ONE);
  const differences = loop(rows, item => {
    const difference = invoke(comparator, undefined, [item, mirror(item)]);
    return difference instanceof Gap ? difference.refuse() : difference;
  }, false);
  const found = leavesOf(differences).filter(it => it !== ABSENT);
  if (found.length === 0) return rows;
  if (found.length > 1 || found[0]?.op?.Arithmetic !== 'Subtract') stuck(SORT_BY_ONE);
  const [left, right] = found[0].operands;
  const isOwn = (own, other) =>
    own instanceof Term && !own.id.includes(OTHER_PLACE) && same(mirror(own), other);
  if (isOwn(left, right)) return new Rows(rows.items, {}, { term: left, descends: false });
  if (isOwn(right, left)) return new Rows(rows.items, {}, { term: right, descends: true });
  return stuck(SORT_BY_ONE);
}

function reversed({ items, sortedBy }) {
  return new Rows(items, {}, sortedBy && { term: sortedBy.term, descends: !sortedBy.descends });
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
  return count(regionWith(results, wanted)) > 0;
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
  filter: (rows, array, test, self) => rows.with(loop(rows, (item, index) =>
    (truthy(invoke(test, self, [item, index, array]), true) ? item : ABSENT))),
  flatMap: (rows, array, mapper, self) => rows.with(loop(rows, (item, index) => {
    const result = invoke(mapper, self, [item, index, array]);
    const items = Array.isArray(result) ? elementsOf(result) : [result];
    if (items.length > 1) stuck('it makes two items for each row');
    return items.length === 0 ? ABSENT : items[0];
  })),
  reduce: reduceRows,
  some: (rows, array, test) => anyRow(rows, array, test, true),
  every: (rows, array, test) => !anyRow(rows, array, test, false),
  includes: (rows, array, value, from) => (from === undefined ?
    anyRow(rows, array, closure(([item]) => isAmong([value], item)), true) : stuck(ONE_ROW)),
  slice: (rows, array, start = 0, end = undefined) =>
    (start === 0 && end === undefined ? rows.with(rows.items) : stuck(ONE_ROW)),
  at: (rows, array, index) =>
    itemAt(rows, Math.trunc(concrete(index)) + (index <= -1 ? count(rows.region) : 0)),
  sort: (rows, array, comparator) => replaced(array, sorted(rows, comparator)),
  toSorted: (rows, array, comparator) => arrayOf(sorted(rows, comparator)),
  reverse: (rows, array) => replaced(array, reversed(rows)),
  toReversed: rows => arrayOf(reversed(rows)),
};

/** `Object.groupBy` or `Map.groupBy`, into `groups`. */
function groupRows(rows, keyOf, groups) {
  loop(rows, (item, index) => {
    const value = invoke(keyOf, undefined, [item, index]);
    const key = groups instanceof Map ? mapKey(value) : propertyKey(value);
    if (resolve(peek(groups, key)) === ABSENT) write(slotOf(groups, key), born([]));
    push(resolve(peek(groups, key)), [item]);
  });
  return groups;
}

function sizeOfSet(set) {
  const { items } = contents.get(set);
  const values = leavesOf(items).filter(value => value !== ABSENT);
  const terms = values.filter(value => value !== null);
  if (terms.length !== 1 || !(terms[0] instanceof Term)) return listed(set).size;
  const region = regionWith(items, terms[0]);
  const others = values.includes(null) && count(regionWith(items, null)) > 0 ? 1 : 0;
  return others + (count(region) === 0 ? 0 : measured(region, 'count_distinct', terms));
}

/** `[...items]`, for whatever may be spread. */
function copied(items) {
  const rows = rowsOf(items);
  if (rows !== undefined) return arrayOf(rows);
  if (pass === null && contents.has(items) && !canList(contents.get(items).items)) {
    return arrayOf(new Unlisted(sizeOfSet(items)));
  }
  return born(elementsOf(items));
}

function canList(items) {
  return leavesOf(items).filter(value => value instanceof Term).every(term => {
    const region = regionWith(items, term);
    const answer = ask(region.filters, [...region.keys, term], 'count', []);
    return answer.groups?.length <= MAX_LEVELS && showsAll(answer, region);
  });
}

/** Puts its real members in a Set that stands for rows. */
function listed(set) {
  if (!(set instanceof Set) || !contents.has(set)) return set;
  if (pass !== null) stuck('it looks into a Set of cells for each row. Spread it before the loop');
  const values = loop(contents.get(set), mapKey);
  const members = leavesOf(values).filter(value => value !== ABSENT)
    .map(value => ({ value, region: regionWith(values, value) }))
    .filter(it => count(it.region) > 0);
  contents.delete(set);
  for (const it of ordering.arrange(members, member => member.region)) set.add(it.value);
  return set;
}
