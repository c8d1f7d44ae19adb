// Operators. On real values they are the engine's, and on cells they make terms or tests.

const ON_REAL_VALUES = {
  '+': (a, b) => a + b,
  '-': helpers.subtract,
  '*': helpers.multiply,
  '/': helpers.divide,
  '%': helpers.remainder,
  '**': helpers.power,
  '<': helpers.less,
  '<=': helpers.atMost,
  '>': helpers.more,
  '>=': helpers.atLeast,
  '==': helpers.like,
  '===': (a, b) => a === b,
  '&': (a, b) => a & b,
  '|': (a, b) => a | b,
  '^': (a, b) => a ^ b,
  '<<': (a, b) => a << b,
  '>>': (a, b) => a >> b,
  '>>>': (a, b) => a >>> b,
};
const ARITHMETIC = {
  '+': 'Add', '-': 'Subtract', '*': 'Multiply', '/': 'Divide', '%': 'Remainder', '**': 'Power',
};
const ORDERINGS = { '<': 'Less', '<=': 'LessOrEqual', '>': 'Greater', '>=': 'GreaterOrEqual' };
const MIRRORED = { '<': '>', '<=': '>=', '>': '<', '>=': '<=' };
const MISTYPED = 'it mixes text and numbers. Convert one side, with Number(..) or String(..)';
/** Longer than any date. */
const WHOLE_TEXT = 1000;

/** The columns that the rows have, by name. */
const columns = new Map();

function columnTerm(name, place) {
  const column = columns.get(name);
  if (place === PLACE && column.term !== undefined) return column.term;
  // A private table's column may have no type. Its cell is then a number, until it is used as text.
  const isLoose = column.type === 'any';
  const term = finite(new Term(isLoose ? 'number' : column.type, { Column: name }, [], place));
  term.isLoose = isLoose;
  if (place === PLACE) column.term = term;
  return term;
}

function looseAsText(value) {
  return value instanceof Term && value.isLoose ? new Term('text', value.op, []) : value;
}

function isLooseText(term) {
  if (!term.isLoose) return false;
  const number = new Term('number', 'ToNumber', [term]);
  return passes(new Term('boolean', { Compare: 'Equal' }, [number, null]));
}

function nullTest(name) {
  const column = columns.get(name);
  column.isNull ??= new Term('boolean', { Compare: 'Equal' }, [columnTerm(name, PLACE), null]);
  column.isNull.missing = name;
  return column.isNull;
}

/** Of several tables, this must be asked. */
function hasNulls(column) {
  column.hasNulls ??= !isSurelyEmpty({ ...WHOLE_TABLE, filters: [nullTest(column.name)] });
  return column.hasNulls;
}

/** The cell `name` of the row in hand, if reading it takes no test. */
function sureCell(name) {
  const column = columns.get(name);
  return column?.hasNulls === false && column.type !== 'boolean' ? column.term : undefined;
}

function cellOf(row, name) {
  const column = columns.get(name);
  const { type } = column;
  const term = columnTerm(name, row.place);
  if (row === OTHER_ROW) return type === 'boolean' ? new Unknown(ONE_ROW) : term;
  if (hasNulls(column) && passes(nullTest(name))) {
    pass.lastMissing = name;
    return null;
  }
  return type === 'boolean' ? passes(term) : term;
}

/** Where a null comes from, if this case has a missing cell. Otherwise it is the logic's own. */
function missingCell() {
  const names = path.filter(it => it.level === true).map(it => it.variable.term?.missing);
  const column = names.includes(pass?.lastMissing) && pass.lastMissing || names.findLast(Boolean);
  return column === undefined ? null : { column, line };
}

/** `value`, or the 0 that JavaScript takes a missing cell for. */
function asOperand(value) {
  const source = value === null ? missingCell() : null;
  return source === null ? settled(value) : new Gap('total', 0, source);
}

/** A plan compares dates as moments, and JavaScript's `===` compares their letters. */
function asText(term) {
  return term.type === 'date' ? slice(term, 0, WHOLE_TEXT) : term;
}

function slice(term, start, end) {
  const part = new Term('text', { Text: { Slice: [start, end] } }, [term]);
  const isWithin = ([from, to]) => from <= start && start < end && end <= to;
  part.isDigits = term.type === 'date' && [[0, 4], [5, 7], [8, 10]].some(isWithin);
  return part;
}

function isText(value) {
  return typeof value === 'string' || (value instanceof Term && value.type !== 'number');
}

/** `Number(value)`, as a number, a term or a stand-in. */
function toNumber(operand) {
  const value = asOperand(operand);
  if (value instanceof Gap && value.kind === 'test' && value.value === false) return 0;
  if (value?.isDigits === true) return finite(new Term('number', 'ToNumber', [value]));
  if (value instanceof Unknown) return unknownOf(value);
  if (value instanceof StandIn && !isText(value)) return value;
  return Number(plain(value));
}

function finite(term, isFinite = true) {
  term.isFinite = isFinite;
  return term;
}

function isFiniteValue(value) {
  return value instanceof Term ? value.isFinite : Number.isFinite(value);
}

function operate(op, left, right) {
  if (op === '!=') return not(equals('==', left, right));
  if (op === '!==') return not(equals('===', left, right));
  if (op === '==' || op === '===') return equals(op, left, right);
  const isReal = pass === null ? !(left instanceof StandIn || right instanceof StandIn) :
    typeof left !== 'object' && typeof right !== 'object';
  if (isReal) return ON_REAL_VALUES[op](left, right);
  if (op in ORDERINGS) return order(op, asOperand(left), asOperand(right));
  if (op in ARITHMETIC && isAmount(left) && isAmount(right)) {
    return compute(op, settled(left), settled(right));
  }
  if (op === '+' && [left, right].some(it => isText(it) || isObject(it))) return join(left, right);
  const a = toNumber(left);
  const b = toNumber(right);
  if (op in ARITHMETIC) return compute(op, a, b);
  if (op === '|' && b === 0 && a instanceof Running && takeForACount(a)) return a;
  return ON_REAL_VALUES[op](concrete(onNumber('trunc', a)), concrete(onNumber('trunc', b)));
}

function isAmount(value) {
  return isNumeric(value) || value instanceof Running;
}

function join(left, right) {
  if (left instanceof Unknown || left instanceof Running) return new Unknown();
  if (right instanceof Unknown || right instanceof Running) return new Unknown();
  const isMistyped = (a, b) =>
    a instanceof Term && isText(a) && isNumeric(b) && spellsANumber(concrete(a));
  if (isMistyped(left, right) || isMistyped(right, left)) stuck(MISTYPED);
  return plain(left) + plain(right);
}

function compute(op, a, b) {
  if (!(a instanceof StandIn || b instanceof StandIn)) return ON_REAL_VALUES[op](a, b);
  if (op === '+' && a === 0 && isNumeric(b)) return b;
  if (a instanceof Gap || b instanceof Gap) {
    const gap = a instanceof Gap ? a : b;
    const isTotal = op === '+' && [a, b].every(it => !(it instanceof Gap) || it.kind === 'total');
    if (!isTotal) return new Gap('number', undefined, gap);
    const [x, y] = [a, b].map(it => (it instanceof Gap ? it.value : it));
    return new Gap('total', compute(op, x, y), gap);
  }
  if (a instanceof Running && isNumeric(b) && (op === '+' || op === '-')) {
    return new Running(a.slot, compute(op, a.amount, b));
  }
  if (b instanceof Running && isNumeric(a) && op === '+') return compute(op, b, a);
  if (!isNumeric(a) || !isNumeric(b)) return unknownOf(isNumeric(a) ? b : a);
  if ((op === '+' || op === '-') && b === 0) return a;
  const staysFinite = '+-*'.includes(op) || (op === '**' ? b === 2 : Number.isFinite(b) && b !== 0);
  const term = new Term('number', { Arithmetic: ARITHMETIC[op] }, [a, b]);
  return finite(term, staysFinite && isFiniteValue(a) && isFiniteValue(b));
}

function unknownOf(value) {
  if (value instanceof Unknown) return new Unknown(value.why, value.line);
  if (value instanceof Gap) return new Gap('number', undefined, value);
  return value instanceof Running || value instanceof Extreme ? new Unknown() : value.refuse();
}

/** One of the functions of a number that plans have, by the name that both give it. */
function onNumber(name, value) {
  if (typeof value === 'number') return name === 'negate' ? -value : Math[name](value);
  if (!(value instanceof Term)) return unknownOf(value);
  const staysFinite = !/^(sqrt|exp|log)/.test(name);
  return finite(new Term('number', { Unary: name }, [value]), staysFinite && value.isFinite);
}

/** `Math.min` or `Math.max` of two numbers. */
function lesserOrGreater(name, a, b) {
  if (typeof a === 'number' && typeof b === 'number') return Math[name](a, b);
  if (b instanceof Running || (typeof b === 'number' && !(a instanceof Running))) [a, b] = [b, a];
  if (a instanceof Running && a.amount === 0 && (isNumeric(b) || b instanceof Gap)) {
    return new Extreme(a.slot, name, b);
  }
  if (!isNumeric(a) || !isNumeric(b)) return unknownOf(isNumeric(a) ? b : a);
  if (a === (name === 'min' ? Infinity : -Infinity) || same(a, b)) return b;
  const term = new Term('number', { Arithmetic: name === 'min' ? 'Min' : 'Max' }, [a, b]);
  return finite(term, isFiniteValue(a) && isFiniteValue(b));
}

function order(op, a, b) {
  const standIn = a instanceof StandIn ? a : b;
  if (!(standIn instanceof StandIn)) return ON_REAL_VALUES[op](plain(a), plain(b));
  if (b instanceof Running) return beats(op, a, b);
  if (a instanceof Running) return beats(MIRRORED[op], b, a);
  if (a instanceof Gap || b instanceof Gap) {
    const gap = a instanceof Gap ? a : b;
    if (pass === null) gap.refuse();
    const [x, y] = [a, b].map(it => (it instanceof Gap ? it.value : it));
    if ([x, y].some(it => it === undefined || it instanceof StandIn)) return unknownOf(gap);
    return new Gap('test', ON_REAL_VALUES[op](x, y), gap);
  }
  if (!(a instanceof Term)) return b instanceof Term ? order(MIRRORED[op], b, a) : standIn.refuse();
  if (!(b instanceof Term)) concrete(b);
  if (isText(b)) a = looseAsText(a);
  const test = (x, y) => passes(new Term('boolean', { Compare: ORDERINGS[op] }, [x, y]));
  if (isText(a) && isText(b)) {
    if (b instanceof Term && [a.type, b.type].includes('date')) {
      stuck('it orders two columns of dates. Write a plan, which compares them as moments');
    }
    return test(typeof b === 'string' && b.includes('T') ? a : asText(a), b);
  }
  if ([a, b].some(it => it instanceof Term && isText(it) && !it.isDigits)) stuck(MISTYPED);
  const [x, y] = [toNumber(a), toNumber(b)];
  if (Number.isNaN(y)) return typeof b === 'string' ? stuck(MISTYPED) : false;
  if (y !== Infinity && y !== -Infinity) return test(x, y);
  if (isFiniteValue(x)) return ON_REAL_VALUES[op](0, y);
  return op === (y > 0 ? '<' : '>') ? test(x, Math.sign(y) * Number.MAX_VALUE) : test(x, y);
}

/** Whether `value op running`, which logic asks to keep a minimum or a maximum. */
function beats(op, value, running) {
  if (running.amount !== 0 || !(isNumeric(value) || value instanceof Gap)) running.refuse();
  const contest = new Extreme(running.slot, op.startsWith('<') ? 'min' : 'max', value);
  const { shared } = running.slot;
  if (shared === null) running.refuse();
  let variable = shared.contests.find(it => same(it.contest, contest));
  if (variable === undefined) {
    variable = stateVariable();
    variable.contest = contest;
    shared.contests.push(variable);
  }
  return decide(variable);
}

function equals(op, left, right) {
  let [a, b] = [settled(left), settled(right)];
  if (b instanceof StandIn || b === null) [a, b] = [b, a];
  if (b instanceof StandIn && !(a instanceof StandIn)) [a, b] = [b, a];
  if (!(a instanceof StandIn)) {
    const result = ON_REAL_VALUES[op](a, b);
    const source = a === null && !result && (b === undefined || b === '') ? missingCell() : null;
    return source === null ? result : new Gap('doubt', false, source);
  }
  if (a instanceof Unknown || a instanceof Gap) a.refuse();
  const place = a === FIRST_PLACE ? b : b === FIRST_PLACE && a;
  if (place instanceof Index && place.rows === pass?.rows) return IS_FIRST;
  if (b === null || b === undefined) return false;
  if (a instanceof Running && b === 0) return !truthy(a);
  if (!(a instanceof Term)) a.refuse();
  if (!(b instanceof Term)) concrete(b);
  if (isText(b)) a = looseAsText(a);
  if (isText(a) && b === '' && a.op.Column !== undefined) return false;
  if (isText(a) ? isText(b) : isNumeric(b)) {
    if (typeof b === 'number' && !Number.isFinite(b) && (a.isFinite || b !== b)) return false;
    const sides = [a, b].map(it => (it instanceof Term ? asText(it) : it));
    return passes(new Term('boolean', { Compare: 'Equal' }, sides));
  }
  if (op === '==') {
    if (isNumeric(a) || a.isDigits) return equals('===', toNumber(a), toNumber(b));
    return ON_REAL_VALUES[op](concrete(a), plain(b));
  }
  return spellsANumber(b) || isNumeric(b) || b instanceof Term ? stuck(MISTYPED) : false;
}

function spellsANumber(value) {
  return typeof value === 'string' && value.trim() !== '' && !Number.isNaN(Number(value));
}

/** Whether `value` is one of `members`, which are real values. */
function isAmong(members, operand) {
  const value = members.some(isText) ? looseAsText(settled(operand)) : settled(operand);
  if (!(value instanceof Term)) return members.includes(concrete(value));
  const own = members.filter(it => (isText(value) ? isText(it) : Number.isFinite(it)));
  for (const member of members) {
    if (!own.includes(member) && equals('===', value, member)) return true;
  }
  return own.length > 0 && passes(oneOf(value, own));
}

/** With `mayDrop`, all that follows from a failure is that the row is left out. */
function truthy(operand, mayDrop = false) {
  const value = settled(operand);
  if (!(value instanceof StandIn)) return Boolean(value);
  if (value instanceof Row || value instanceof Ranked) return true;
  if (value instanceof Term) {
    if (!isText(value)) return passes(negation(negation(value)));
    return !equals('===', value, '');
  }
  if (value instanceof Running && value.amount === 0 && value.slot.shared !== null) {
    return !decide(value.slot.shared.isZero);
  }
  if (value instanceof Running && takeForACount(value)) return true;
  const fails = value instanceof Gap && value.kind !== 'doubt' && isFalsyGap(value);
  return mayDrop && fails ? false : value.refuse();
}

function isFalsyGap(gap) {
  return pass !== null && (gap.value === false || gap.value === 0);
}

function not(value) {
  if (value instanceof Gap && typeof value.value === 'boolean') {
    return new Gap(value.kind, !value.value, value);
  }
  return !truthy(value);
}

/** `&&`, `||` or `??`. The right side may overrule what a missing cell made of the left. */
function shortCircuit(op, left, right) {
  if (op === '??') return isNullish(left) ? right() : left;
  const goesOnIf = op === '&&';
  if (!(left instanceof Gap) || !(typeof left.value === 'boolean' || isFalsyGap(left))) {
    return truthy(left) === goesOnIf ? right() : left;
  }
  if (Boolean(left.value) !== goesOnIf) return left;
  const value = right();
  if (value instanceof Gap) return value;
  if (goesOnIf) return truthy(value) ? new Gap('number', undefined, left) : value;
  return value === false ? new Gap(left.kind === 'doubt' ? 'doubt' : 'test', false, left) : value;
}

function isNullish(value) {
  if (value instanceof Unknown) value.refuse();
  return value === null || value === undefined;
}

function typeOf(value) {
  if (!(value instanceof StandIn)) return typeof value;
  if (value instanceof Term) return isText(value) || isLooseText(value) ? 'string' : 'number';
  if (value instanceof Running) return 'number';
  if (value instanceof Unknown && value.type !== null) return value.type;
  return value instanceof Row || value instanceof Ranked ? 'object' : value.refuse();
}
