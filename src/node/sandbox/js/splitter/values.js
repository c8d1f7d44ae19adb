// What stands in for a row, a cell or a running total, and how a run ends that cannot go on.

/** A property that is not there, or a row that a filter left out. */
const ABSENT = Symbol('absent');
/** A case that no row is in. */
const NONE = Symbol('none');
const MAX_TERM_CHARS = 20000;
const PLACE = '"at":{"line":0,"column":0}';
/** Marks the columns of the second row that a comparator is given. */
const OTHER_PLACE = '"at":{"line":1,"column":0}';

const ONE_ROW = 'it looks at single rows. Count, add up or group them, or sort by one column ' +
  'and read that column at a rank';
const NO_TOTAL = 'the value here depends on the order of the rows. In a loop over them, only ' +
  'count, add, push, or keep a minimum or maximum, and use the totals after the loop';

/** The line that is being run. */
let line = 1;
/** The loop over the rows that is under way, if one is. */
let pass = null;

/** Tells the node why the logic cannot be split. The node does not answer. */
function stuck(why, at = line) {
  if (pass?.keyed.size > 0) throw LEVEL_BY_LEVEL;
  send(JSON.stringify({ stuck: { line: at, why } }));
}

/** The engine's own `JSON.parse` compiles its text, so it serves only what nests too deeply. */
function parsed(text) {
  return parseQuickly(text) ?? JSON.parse(text);
}

/** A built-in that is handed one of these can make neither a number nor a text of it. */
class StandIn {
  refuse() {
    stuck(ONE_ROW);
  }

  toJSON() {
    this.refuse();
  }

  [Symbol.toPrimitive]() {
    this.refuse();
  }
}

/** An expression of a plan, on cells that are not null. Its `id` is its JSON. */
class Term extends StandIn {
  constructor(type, op, operands, place = PLACE) {
    super();
    this.type = type;
    this.op = op;
    this.operands = operands;
    this.id = `{"op":${JSON.stringify(op)},"operands":[${operands.map(idOf).join()}],${place}}`;
    this.isFinite = false;
    /** Its variables, once they are needed. */
    this.asTest = null;
    this.asKey = null;
    if (this.id.length > MAX_TERM_CHARS) stuck('this expression is too long for a plan');
  }
}

function idOf(value) {
  if (value instanceof Term) return value.id;
  if (typeof value === 'number' && !Number.isFinite(value)) {
    stuck(`it computes with ${value} on each row. Check for an empty set before dividing`);
  }
  return `{"op":{"Constant":${JSON.stringify(value)}},"operands":[],${PLACE}}`;
}

function isNumeric(value) {
  return typeof value === 'number' || (value instanceof Term && value.type === 'number');
}

/** Any row of the table. */
class Row extends StandIn {
  constructor(place) {
    super();
    this.place = place;
  }
}

const ROW = new Row(PLACE);
const OTHER_ROW = new Row(OTHER_PLACE);

/** The place of a row among `rows`, in a loop that goes through them as `walked`. */
class Index extends StandIn {
  constructor(rows, walked = rows) {
    super();
    this.rows = rows;
    this.walked = walked;
  }

  refuse() {
    stuck('it uses the place of a row. Choose rows by their values');
  }
}

/** The place of the first item that equals this row's, and whether that place is this row's own. */
const FIRST_PLACE = new StandIn();
const IS_FIRST = new StandIn();

/** The row at one place among `rows`. */
class Ranked extends StandIn {
  constructor(rows, rank) {
    super();
    this.rows = rows;
    this.rank = rank;
  }
}

/** What `slot` held after the rows before this one, plus `amount`. */
class Running extends StandIn {
  constructor(slot, amount) {
    super();
    this.slot = slot;
    this.amount = amount;
  }

  refuse() {
    stuck(NO_TOTAL);
  }
}

/** The least or the greatest of `value` and what `slot` held. `name` is 'min' or 'max'. */
class Extreme extends StandIn {
  constructor(slot, name, value) {
    super();
    this.slot = slot;
    this.name = name;
    this.value = value;
  }

  refuse() {
    stuck(NO_TOTAL);
  }
}

/** A value that no plan gives. It does no harm until it is used. */
class Unknown extends StandIn {
  constructor(why = NO_TOTAL, at = line) {
    super();
    this.why = why;
    /** What `typeof` gives, if that much is known. */
    this.type = null;
    this.line = at;
  }

  refuse() {
    stuck(this.why, this.line);
  }
}

/** `[...list, item]`. It is of use only in the place of `list`. */
class Longer extends Unknown {
  constructor(list, item) {
    super();
    this.list = list;
    this.item = item;
  }
}

/**
 * What JavaScript makes of a missing cell. Its `kind` says which uses are harmless:
 * - 'total': a sum that a null was added to. It may be added to and returned.
 * - 'test': an ordering. If it fails, it may leave the row out.
 * - 'doubt': a test that was meant to catch the null. Another test may overrule it.
 * - 'number': none. It has no `value`.
 */
class Gap extends StandIn {
  constructor(kind, value, source) {
    super();
    this.kind = kind;
    this.value = value;
    this.column = source.column;
    this.line = source.line;
  }

  refuse() {
    if (pass !== null && isSurelyEmpty(currentRegion())) throw DEAD;
    if (pass?.keyed.size > 0) throw LEVEL_BY_LEVEL;
    send(JSON.stringify({ missing: { line: this.line, column: this.column } }));
  }

  toJSON() {
    return this.kind === 'total' ? this.value : this.refuse();
  }
}

/** How a statement ended, unless it ran to its end. */
class Jump {
  constructor(kind, value) {
    this.kind = kind;
    this.value = value;
  }
}

const BREAK = new Jump('break');
const CONTINUE = new Jump('continue');

function isObject(value) {
  return typeof value === 'object' && value !== null && !(value instanceof StandIn);
}

/** Whether two values, or two trees of them, can stand for each other. */
function same(a, b) {
  if (typeof a !== 'object' || typeof b !== 'object') return Object.is(a, b);
  if (a === b || a === null || b === null) return a === b;
  if (a instanceof Term) return b instanceof Term && a.id === b.id;
  if (a instanceof Cases) return b instanceof Cases && a.isSameAs(b);
  if (a instanceof Longer || b instanceof Longer) return a.list === b.list && same(a.item, b.item);
  if (a instanceof Unknown) return b instanceof Unknown && a.type === b.type;
  if (a instanceof Jump) return b instanceof Jump && a.kind === b.kind && same(a.value, b.value);
  if (a instanceof Gap) return b instanceof Gap && a.kind === b.kind && same(a.value, b.value);
  if (a instanceof Running) {
    return b instanceof Running && a.slot === b.slot && same(a.amount, b.amount);
  }
  if (a instanceof Extreme) {
    return b instanceof Extreme && a.slot === b.slot && a.name === b.name && same(a.value, b.value);
  }
  return false;
}
