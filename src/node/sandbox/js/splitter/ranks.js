// Sorted rows: what they are sorted by, the value at a rank, and the values between two ranks.

const SORT_BY_ONE = 'it sorts by something other than one number. Write ' +
  'sort((a, b) => a.x - b.x), or sort((a, b) => a - b) on values';
const SIGN_TESTS = {
  Equal: sign => sign === 0,
  Less: sign => sign < 0,
  LessOrEqual: sign => sign <= 0,
  Greater: sign => sign > 0,
  GreaterOrEqual: sign => sign >= 0,
};
const TYPES = { number: 'number', boolean: 'boolean', date: 'string', text: 'string' };

/** The items of sorted `rows`, from one rank up to another. */
class Slice {
  constructor(rows, from, to) {
    this.rows = rows;
    this.from = from;
    this.length = to - from;
  }

  get items() {
    return stuck(ONE_ROW);
  }

  get region() {
    return stuck(ONE_ROW);
  }

  of(rows) {
    return new Slice(rows, this.from, this.from + this.length);
  }
}

/** The value at a rank. It is known only if all that it may be is what the rows are sorted by. */
function rankedValue(rows, rank, values) {
  const { sortedBy, region } = rows;
  if (sortedBy === null || !values.every(value => same(value, sortedBy.term))) {
    const unknown = new Unknown(ONE_ROW);
    if (values.length === 1 && values[0] instanceof Term) unknown.type = typeOf(values[0]);
    return unknown;
  }
  const { term, levels, descends } = sortedBy;
  let below = descends ? count(region) - 1 - rank : rank;
  if (levels === null) return valueAtRank(term, region, below);
  return levels.find(level => (below -= count(within(region, keyOn(term), level))) < 0);
}

function fieldAtRank(ranked, key) {
  const { rows, rank } = ranked;
  const fieldIn = item => {
    if (item === ABSENT) return NONE;
    if (item !== ROW) return over(peek(item, key), field => field);
    return columns.has(key) ? columnTerm(key, PLACE) : ABSENT;
  };
  const values = leavesOf(forAllRows(() => over(rows.items, fieldIn)));
  const value = rankedValue(rows, rank, values);
  const column = columns.get(key);
  if (value instanceof Unknown && leavesOf(rows.items).includes(ROW)) {
    const isSure = isARow(ranked) && column !== undefined && !hasNulls(column);
    value.type = isSure ? TYPES[column.type] ?? null : null;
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
  // Whatever holds in this row's case, such as a null, need not in the other's.
  if (!bornIn.has(item)) return new Unknown(SORT_BY_ONE);
  const copy = born(emptyLike(item));
  for (const key of possibleKeys(item)) setOwn(copy, key, over(peek(item, key), mirror));
  return copy;
}

/** Rows in an order that no plan follows can still be counted and added up. */
function sorted(rows, comparator) {
  const items = leavesOf(rows.items).filter(item => item !== ABSENT);
  if (items.length === 0) return rows;
  const areTexts = items.some(isText) && items.every(item => item === null || isText(item));
  const sortedBy = areTexts ? textOrder(rows, items, comparator) : numberOrder(rows, comparator);
  return new Rows(rows.items, { isChosen: true }, sortedBy);
}

/** Text is sorted by sorting its levels. */
function textOrder(rows, [term, ...others], comparator) {
  if (others.length > 0 || !(term instanceof Term) || !canList(rows.items)) return null;
  const levels = levelsIn(rows.region, term).sort(comparator);
  const areInOrder = (level, at) => at === 0 ||
    (comparator(levels[at - 1], level) < 0 && comparator(level, levels[at - 1]) > 0);
  const hasTies = comparator !== undefined && !levels.every(areInOrder);
  // The engine sorts two spellings of one moment as equal.
  const mayBeTimes = levels.some(level => /^\d{4}-\d\d-\d\d./.test(level));
  return hasTies || mayBeTimes ? null : { term, levels, descends: false };
}

function numberOrder(rows, comparator) {
  if (typeof comparator !== 'function') stuck(SORT_BY_ONE);
  const outcomes = loop(rows, item => {
    const outcome = invoke(comparator, undefined, [item, mirror(item)]);
    return outcome instanceof Gap ? outcome.refuse() : outcome;
  }, false);
  for (const term of comparedIn(outcomes)) {
    const gives = (side, sign) => signsGiven(outcomes, term, side).every(it => it === sign);
    if (gives(-1, -1) && gives(1, 1)) return { term, levels: null, descends: false };
    if (gives(-1, 1) && gives(1, -1)) return { term, levels: null, descends: true };
  }
  return null;
}

/** The numbers of its own row that a comparator sets against the other row. */
function comparedIn(tree) {
  if (tree instanceof Cases) {
    return [tree.variable.term, ...tree.branches.values(), tree.rest].flatMap(comparedIn);
  }
  if (!(tree instanceof Term) || !tree.id.includes(OTHER_PLACE)) return [];
  const isOwn = it => it instanceof Term && isNumeric(it) && !it.id.includes(OTHER_PLACE);
  return tree.op === 'Not' ? comparedIn(tree.operands[0]) : tree.operands.filter(isOwn);
}

/** The signs that a comparator may give where `term`, less the other row's, has the sign `side`. */
function signsGiven(tree, term, side) {
  if (tree === ABSENT || tree === NONE) return [];
  if (!(tree instanceof Cases)) return [signGiven(tree, term, side)];
  const test = tree.variable.term;
  if (!test.id.includes(OTHER_PLACE)) {
    return [...tree.branches.values(), tree.rest].flatMap(it => signsGiven(it, term, side));
  }
  const holds = signGiven(test, term, side);
  return Number.isNaN(holds) ? [NaN] : signsGiven(tree.branches.get(holds !== 0), term, side);
}

/** A test that holds has the sign 1. It is NaN if it does not follow. */
function signGiven(value, term, side) {
  if (!(value instanceof Term)) return typeof value === 'number' ? Math.sign(value) : NaN;
  const { op, operands: [left, right] } = value;
  if (op === 'Not') return 1 - Math.abs(signGiven(left, term, side));
  const other = mirror(term);
  let sign = side;
  if (same(left, other) && same(right, term)) sign = -side;
  else if (!same(left, term) || !same(right, other)) return NaN;
  if (op.Compare !== undefined) return Number(SIGN_TESTS[op.Compare](sign));
  return op.Arithmetic === 'Subtract' ? sign : NaN;
}

/** Whether `some` of the sorted `rows` are just those past a threshold. */
function comeLast(some, rows) {
  const { term, levels, descends } = rows.sortedBy ?? {};
  const test = some.region.filters.at(-1);
  const isThreshold = levels === null && same(test?.operands[0], term) &&
    typeof test.operands[1] === 'number' &&
    test.op.Compare?.startsWith(descends ? 'Less' : 'Greater');
  if (!isThreshold) return false;
  const isIn = (tree, passed) => assuming(testOn(test), passed, () =>
    agree(rows.items, tree, (item, kept) => (kept !== ABSENT) === (passed && item !== ABSENT)));
  return isIn(some.items, true) && isIn(some.items, false);
}

function reversed({ items, sequence, sortedBy }) {
  const isChosen = sequence?.isChosen === true;
  return new Rows(items, { isChosen }, sortedBy && { ...sortedBy, descends: !sortedBy.descends });
}

function sliced(rows, array, start = 0, end = undefined) {
  if (start === 0 && end === undefined) return arrayOf(rows);
  const whole = rows instanceof Slice ? rows.rows : rows;
  if (!whole.sortedBy || ![start, end ?? 0].every(it => typeof it === 'number') || end === null) {
    stuck(ONE_ROW);
  }
  const n = rows.length;
  const [from, to] = [start, end ?? n].map(at => Math.trunc(at) || 0)
    .map(at => (at < 0 ? Math.max(n + at, 0) : Math.min(at, n)));
  if (from >= to) return born([]);
  const offset = whole === rows ? 0 : rows.from;
  return arrayOf(to - from === n ? rows : new Slice(whole, offset + from, offset + to));
}

/** Arrays, none of them empty, that hold a slice's values in order. Those that tie with its first
 * or its last are real, since a filter could not part them from the ties outside it. */
function partsOf({ rows, from, length }) {
  const { term, levels, descends } = rows.sortedBy;
  const isItsValue = item => item === ABSENT || same(item, term);
  if (levels !== null || !leavesOf(rows.items).every(isItsValue)) stuck(ONE_ROW);
  const first = from === 0 ? null : itemAt(rows, from);
  const last = from + length === rows.length ? null : itemAt(rows, from + length - 1);
  if (first === last) return [new Array(length).fill(first)];
  const beyond = (some, op, edge) => (edge === null ? some :
    new Rows(loop(some, item => (order(op, item, edge) ? item : ABSENT)), { isChosen: true }));
  const later = beyond(rows, descends ? '<' : '>', first);
  const inner = beyond(later, descends ? '>' : '<', last);
  const leading = rows.length - later.length - from;
  const trailing = length - leading - inner.length;
  const parts = [];
  if (leading > 0) parts.push(new Array(leading).fill(first));
  if (inner.length > 0) parts.push(arrayOf(inner));
  if (trailing > 0) parts.push(new Array(trailing).fill(last));
  return parts;
}

/** `callback`, told nothing of the place of its item, which comes after `before` arguments. */
function withoutPlace(callback, self, before, array) {
  return closure(values =>
    invoke(callback, self, [...values.slice(0, before + 1), new Unknown(ONE_ROW), array]));
}

function sortedAgain(slice, comparator) {
  const { term, levels, descends } = slice.rows.sortedBy;
  const again = levels === null ? numberOrder(slice.rows, comparator) : null;
  return same(again?.term, term) && again.descends === descends ? slice : stuck(SORT_BY_ONE);
}

/** As ROW_METHODS, for a slice. */
const SLICE_METHODS = {
  __proto__: null,
  forEach(slice, array, body, self) {
    const each = withoutPlace(body, self, 0, array);
    for (const part of partsOf(slice)) invoke(Array.prototype.forEach, part, [each]);
  },
  reduce(slice, array, reducer, ...start) {
    const step = withoutPlace(reducer, undefined, 1, array);
    let soFar = start;
    for (const part of partsOf(slice)) {
      soFar = [invoke(Array.prototype.reduce, part, [step, ...soFar])];
    }
    return soFar[0];
  },
  map(slice, array, mapper, self) {
    const { sequence, sortedBy } = slice.rows;
    const items = loop(slice.rows, withoutPlace(mapper, self, 0, array), false);
    return arrayOf(slice.of(new Rows(items, sequence, sortedBy)));
  },
  slice: sliced,
  at: itemFromEitherEnd,
  sort: (slice, array, comparator) => replaced(array, sortedAgain(slice, comparator)),
  toSorted: (slice, array, comparator) => arrayOf(sortedAgain(slice, comparator)),
};
