// Properties, and calls of built-in functions. Outside a pass nearly all is left to the engine.
// Inside one, a built-in that is not named here gets copies that hold only real values.

/** How to call each function that the logic has defined. */
const closures = new Map();
/** Methods that change something, and whose change a pass cannot follow. */
const CHANGING = new Set(['pop', 'shift', 'unshift', 'splice', 'copyWithin', 'delete', 'clear',
  'set', 'add', 'next', 'assign', 'defineProperty', 'defineProperties', 'deleteProperty', 'apply',
  'construct', 'setPrototypeOf', 'random', 'getOrInsert', 'getOrInsertComputed', 'compile']);
const SEARCHING = new Set(['includes', 'indexOf', 'lastIndexOf']);
const TESTING = ['filter', 'some', 'every', 'find', 'findIndex', 'findLast', 'findLastIndex'];
const REORDERING = new Set(['sort', 'reverse', 'fill']);

/** All the items of an array of rows, as the arguments of a call. */
class Spread extends StandIn {
  constructor(rows) {
    super();
    this.rows = rows;
  }
}

/** A function that built-ins can call too. */
function closure(run) {
  const callable = function (...values) {
    return run(values, this);
  };
  closures.set(callable, run);
  return callable;
}

function propertyKey(value) {
  if (typeof value === 'string') return value;
  const key = value instanceof Term ? concrete(value) : plain(value);
  return typeof key === 'symbol' ? key : String(key);
}

function mapKey(value) {
  if (bornIn.has(value)) stuck(ONE_ROW);
  const key = concrete(value);
  return key === 0 ? 0 : key;
}

/** Whether `value` is an object as a literal makes it, with nothing special to look out for. */
function isRecord(value) {
  if (typeof value !== 'object' || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  return prototype === null || prototype === Object.prototype;
}

function member(owner, name) {
  if (pass !== null && isRecord(owner)) return fieldInPass(owner, keyIn(owner, name));
  if (owner instanceof StandIn) return memberOfStandIn(owner, name);
  const rows = rowsOf(owner);
  if (rows !== undefined) {
    if (name !== 'push') checkComplete(owner);
    if (name === 'length') return rows.length;
    if (typeof name === 'number' || name instanceof Index) return itemAt(rows, name);
    return name in Array.prototype ? Array.prototype[name] : stuck(ONE_ROW);
  }
  if (name === 'size' && owner instanceof Set && contents.has(owner)) {
    checkComplete(owner);
    return sizeOfSet(owner);
  }
  if (pass === null) return owner[concrete(name)];
  if (owner === null && missingCell() !== null) asOperand(owner).refuse();
  const key = propertyKey(name);
  if (!isObject(owner)) return owner[key];
  if (owner instanceof Map || owner instanceof Set) {
    return key === 'size' ? plain(owner).size : owner[key];
  }
  if (Array.isArray(owner) && !(key in Array.prototype && key !== 'length')) {
    if (key === 'length' || slots.get(owner)?.has(ITEMS)) checkComplete(owner);
  }
  return fieldInPass(owner, key);
}

function fieldInPass(owner, key) {
  const value = resolve(peek(owner, key));
  return value === ABSENT ? Object.getPrototypeOf(owner)?.[key] : value;
}

function memberOfStandIn(owner, name) {
  if (owner instanceof Ranked) return fieldAtRank(owner, propertyKey(name));
  if (owner instanceof Row) {
    const key = propertyKey(name);
    if (pass === null) owner.refuse();
    if (columns.has(key)) return cellOf(owner, key);
    return key in Object.prototype ? Object.prototype[key] : stuck('it reads no column here');
  }
  if (!(owner instanceof Term)) owner.refuse();
  if (!(propertyKey(name) in Number.prototype)) owner = looseAsText(owner);
  if (!isText(owner)) return Number.prototype[propertyKey(name)];
  if (name === 'length') return finite(new Term('number', { Text: 'Length' }, [owner]));
  if (name === 0 && owner.op.Column !== undefined) return slice(owner, 0, 1);
  const key = propertyKey(name);
  return key in String.prototype ? String.prototype[key] : concrete(owner)[key];
}

function setMember(owner, name, value) {
  if (pass !== null && isRecord(owner) && Object.isExtensible(owner)) {
    const key = keyIn(owner, name);
    if (key !== '__proto__') {
      write(slotOf(owner, key), value);
      return;
    }
  }
  if (owner instanceof StandIn) stuck('it changes a row, and rows are read-only');
  if (contents.has(owner)) stuck(ONE_ROW);
  if (pass === null) {
    owner[concrete(name)] = value;
    return;
  }
  const key = propertyKey(name);
  const isArray = Array.isArray(owner);
  if (!isObject(owner) || owner instanceof Map || owner instanceof Set || Object.isFrozen(owner) ||
    key === '__proto__' || (isArray && key === 'length')) {
    stuck('it sets a property that cannot be set for each row');
  }
  if (isArray && isLocal(owner) && Number(key) >= member(owner, 'length')) {
    write(slotOf(owner, 'length'), Number(key) + 1);
  }
  write(slotOf(owner, key), value);
}

function isARow(value) {
  if (!(value instanceof Ranked)) return value instanceof Row;
  return leavesOf(value.rows.items).every(item => item === ROW || item === ABSENT);
}

function hasOwn(owner, name) {
  const key = isRecord(owner) ? keyIn(owner, name) : propertyKey(name);
  if (isARow(owner)) return columns.has(key) || stuck('it reads no column here');
  if (contents.has(concrete(owner))) stuck(ONE_ROW);
  if (pass === null || !isObject(owner)) return Object.hasOwn(owner, key);
  return resolve(peek(owner, key)) !== ABSENT;
}

function keysOf(owner) {
  ordering.look();
  if (isARow(owner)) return Object.keys(Object.fromEntries(columns));
  if (rowsOf(concrete(owner)) !== undefined) stuck(ONE_ROW);
  if (pass === null || !isObject(owner) || owner instanceof Map) return Object.keys(owner);
  checkComplete(owner);
  const present = possibleKeys(owner).filter(key => resolve(peek(owner, key)) !== ABSENT);
  return Object.keys(Object.fromEntries(present.map(key => [key, null])));
}

/** What iterating over `value` gives. */
function elementsOf(value) {
  if (rowsOf(value) !== undefined) stuck(ONE_ROW);
  if (pass === null) return [...listed(concrete(value))];
  if (!Array.isArray(value)) {
    if (isObject(value) && 'next' in value && !isLocal(value)) stuck(NO_TOTAL);
    return value instanceof Map ? entriesOf(value) : [...plain(value)];
  }
  return Array.from({ length: member(value, 'length') }, (_, at) => member(value, at));
}

function denseElements(array) {
  const items = elementsOf(array);
  if (keysOf(array).length !== items.length) stuck('it loops over an array with holes');
  return items;
}

function push(array, items) {
  if (!isLocal(array)) {
    for (const item of items) append(array, item);
    return new Unknown();
  }
  for (const item of items) setMember(array, member(array, 'length'), item);
  return member(array, 'length');
}

/** `value` as a built-in may have it in a pass: a copy, with real values all through. `earlier` has
 * those that were made for this call, by original. */
function plain(value, earlier) {
  if (pass === null || (!isObject(value) && !closures.has(value))) return concrete(value);
  const copies = earlier ?? new Map();
  if (!copies.has(value)) copies.set(value, copyOf(value, copies));
  return copies.get(value);
}

function copyOf(value, copies) {
  if (closures.has(value)) {
    return (...values) =>
      plain(invoke(value, undefined, values.map(it => restored(it, copies))), copies);
  }
  if (contents.has(value) || (value instanceof Set && slots.has(value))) stuck(ONE_ROW);
  checkComplete(value);
  if (value instanceof Map) {
    const entries = entriesOf(value).map(([key, item]) => [key, plain(item, copies)]);
    return new Map(entries);
  }
  if (!isData(value)) return value;
  const copy = Array.isArray(value) ? new Array(member(value, 'length')) : {};
  for (const key of keysOf(value)) copy[key] = plain(member(value, key), copies);
  return copy;
}

function isData(value) {
  return Array.isArray(value) || isRecord(value);
}

function entriesOf(map) {
  checkComplete(map);
  const entries = possibleKeys(map).map(key => born([key, resolve(peek(map, key))]));
  return entries.filter(entry => entry[1] !== ABSENT);
}

/** What a built-in gave, with the originals in place of their copies. */
function restored(value, copies) {
  for (const [original, copy] of copies) {
    if (copy === value) return original;
  }
  if (!isObject(value)) return value;
  if (isData(value) && !Object.isFrozen(value)) {
    for (const key of Object.keys(value)) value[key] = restored(value[key], copies);
    return born(value);
  }
  // An iterator or a collection would hand out the copies later.
  if ([...copies.keys()].filter(isObject).length > 1) stuck(NO_TOTAL);
  return born(value);
}

function invoke(callee, self, values) {
  const run = closures.get(callee);
  if (run !== undefined) return run(values, self);
  if (typeof concrete(callee) !== 'function') throw new TypeError('it is no function');
  const rows = rowsOf(self);
  if (rows !== undefined && !(pass !== null && callee.name === 'push')) {
    const method = methodsOf(rows)[callee.name];
    if (method === undefined) stuck(`it calls \`${callee.name}\` on the rows, and so ${ONE_ROW}`);
    return method(rows, self, ...values);
  }
  const special = ANYWHERE.get(callee) ?? (pass === null ? undefined : IN_A_PASS.get(callee));
  if (special !== undefined) return special(values, self, callee);
  return callBuiltIn(values, self, callee);
}

function methodsOf(rows) {
  if (rows instanceof Slice) return SLICE_METHODS;
  return rows instanceof Several ? SEVERAL_METHODS : ROW_METHODS;
}

function callBuiltIn(values, self, callee) {
  if (pass === null) {
    if (callee === Array.prototype.push) {
      const areRows = values.some(value => value instanceof Spread);
      return areRows ? pushRows(self, values) : Reflect.apply(callee, self, values);
    }
    if (callee === Map.prototype.set) return self.set(concrete(values[0]), values[1]);
    const given = values.map(value => listed(concrete(value)));
    if (Array.isArray(self)) guardElements(self, callee.name, given);
    return Reflect.apply(callee, listed(concrete(self)), given);
  }
  const hasState = self instanceof RegExp && (self.global || self.sticky);
  const reorders = REORDERING.has(callee.name);
  if (CHANGING.has(callee.name) || hasState || (reorders && !isLocal(self))) {
    stuck(`it calls \`${callee.name}\` for each row, so ${NO_TOTAL}`);
  }
  if (values.includes(null) && Math[callee.name] === callee) concrete(asOperand(null));
  const isNamespace = [Math, JSON, Reflect].includes(self);
  const copies = new Map();
  const receiver = isNamespace ? self : plain(self, copies);
  const result = Reflect.apply(callee, receiver, values.map(value => plain(value, copies)));
  if (!reorders) return restored(result, copies);
  result.forEach((item, at) => setMember(self, at, restored(item, copies)));
  return self;
}

/** Keeps a method of arrays from taking a stand-in for true, or for equal to nothing. */
function guardElements(array, name, given) {
  const [first, self] = given;
  if (SEARCHING.has(name)) array.forEach(concrete);
  if (typeof first !== 'function') return;
  if (TESTING.includes(name)) given[0] = (...values) => truthy(invoke(first, self, values));
  else if (name === 'map') given[0] = (...values) => invoke(first, self, values);
}

function construct(callee, values) {
  if (closures.has(callee)) stuck('it calls a function of its own with `new`');
  const rows = rowsOf(values[0]);
  if (callee === Set && rows !== undefined) {
    if (pass !== null) stuck('it makes a Set of the rows for each row. Do that before the loop');
    const set = new Set();
    fill(set, rows);
    return set;
  }
  if (callee === Set && pass === null && Array.isArray(values[0])) values[0].forEach(concrete);
  const copies = new Map();
  const given = values.map(value => plain(listed(value), copies));
  const made = Reflect.construct(concrete(callee), given);
  return pass === null ? made : restored(made, copies);
}

function minOrMax(values, _, { name }) {
  const none = name === 'min' ? Infinity : -Infinity;
  const numbers = values.map(value =>
    (value instanceof Spread ? extreme(name, loop(value.rows, toNumber), none) : toNumber(value)));
  return numbers.length === 0 ? none : numbers.reduce((a, b) => lesserOrGreater(name, a, b));
}

/** The handler for a built-in that gives something else only when its first argument is rows. */
function onRows(handle) {
  return (values, self, callee) => {
    const rows = rowsOf(values[0]);
    return rows === undefined ? callBuiltIn(values, self, callee) : handle(rows, ...values);
  };
}

/** Each field in cases of its own, so that the missing cells of a row are not crossed. */
function fieldOf(owner, key) {
  return branch(() => member(owner, key));
}

/** Each takes the arguments, the receiver and the built-in. */
const ANYWHERE = new Map([
  [Math.min, minOrMax],
  [Math.max, minOrMax],
  [Array.isArray, ([value]) => (value instanceof Unknown ? value.refuse() : Array.isArray(value))],
  [Array.from, (values, self, callee) => (contents.has(values[0]) && values.length === 1 ?
    copied(values[0]) :
    onRows(ROW_METHODS.map)(values, self, callee))],
  [Object.groupBy, onRows((rows, _, keyOf) => groupRows(rows, keyOf, Object.create(null)))],
  [Map.groupBy, onRows((rows, _, keyOf) => groupRows(rows, keyOf, new Map()))],
  [Array.prototype.concat, concat],
  [Array.prototype.flat, flat],
  [Array.prototype.flatMap, flatMap],
  [Object.keys, ([owner]) => born(keysOf(owner))],
  [Object.values, ([owner]) => born(keysOf(owner).map(key => fieldOf(owner, key)))],
  [Object.entries, ([owner]) => born(keysOf(owner).map(key => born([key, fieldOf(owner, key)])))],
  [Object.hasOwn, ([owner, key]) => hasOwn(owner, key)],
  [Object.prototype.hasOwnProperty, ([key], owner) => hasOwn(owner, key)],
  [closure.call, ([self, ...values], callee) => invoke(callee, self, values)],
  [closure.apply, ([self, list = []], callee) => invoke(callee, self, spread(list, callee))],
  [closure.bind, () => stuck('it calls `bind`. Write an arrow function')],
  ...Object.values(console).map(log => [log, logUnlessOfRows]),
]);

function logUnlessOfRows(values, _, log) {
  const isReal = value => !(value instanceof StandIn) && !contents.has(value) &&
    (!isObject(value) || Object.values(value).every(isReal));
  if (pass === null && !ordering.isOnTrial && values.every(isReal)) log(...values);
}

/** The arguments that `...list` gives `callee`. */
function spread(list, callee) {
  const rows = rowsOf(list);
  const takesRows = callee === Math.min || callee === Math.max ||
    (callee === Array.prototype.push && pass === null);
  return rows !== undefined && takesRows ? [new Spread(rows)] : elementsOf(list);
}

/** `isNaN` and its kin. Those that are not of `Number` convert their argument first. */
function numberTest([operand], _, test) {
  const converts = Number[test.name] !== test;
  const value = converts ? toNumber(operand) : settled(operand);
  if (value instanceof Gap && value.value === 0) return new Gap('doubt', test(0), value);
  if (value === null && test === Number.isNaN && missingCell() !== null) {
    return new Gap('doubt', false, missingCell());
  }
  if (!(value instanceof Term)) return test(concrete(value));
  if (isText(value)) return false;
  if (isLooseText(value)) return test('a word');
  if (test.name === 'isNaN') return !value.isFinite && !equals('===', value, value);
  const isFinite = value.isFinite || order('<=', onNumber('abs', value), Number.MAX_VALUE);
  return isFinite && (test.name === 'isFinite' || equals('===', onNumber('floor', value), value));
}

/** The handler for a method that calls back for each element, whose results may be terms. */
function onArray(run) {
  return ([callback, ...more], self, callee) => {
    if (!Array.isArray(self)) return callBuiltIn([callback, ...more], self, callee);
    const call = (...values) => invoke(callback, more[0], [...values.slice(0, 2), self]);
    return run(denseElements(self), call, callee.name, callback, more);
  };
}

const byTest = onArray((items, call, name) => {
  const result = items[name]((item, at) => truthy(call(item, at), name !== 'every'));
  return name === 'filter' ? born(result) : result;
});

function addToSet([item], set) {
  append(set, item);
  return set;
}

function entryOf(map, key) {
  return resolve(peek(map, keyIn(map, key)));
}

const IN_A_PASS = new Map([
  [Number, values => (values.length === 0 ? 0 : toNumber(values[0]))],
  [Boolean, ([value]) => (value instanceof Gap && value.kind === 'test' ? value : truthy(value))],
  [String, ([value = 'undefined']) => (isText(value) ? value : String(plain(value)))],
  [parseFloat, ([value]) =>
    (value instanceof Term && (!isText(value) || value.isDigits) ? toNumber(value) :
      parseFloat(plain(value)))],
  [parseInt, (values, self, callee) => {
    const [value, radix = 10] = values;
    const digits = value instanceof Term && value.type === 'date' ? slice(value, 0, 4) : value;
    return digits?.isDigits && radix === 10 ? toNumber(digits) : callBuiltIn(values, self, callee);
  }],
  [Math.pow, ([base, exponent]) => operate('**', base, exponent)],
  ...'abs floor ceil round trunc sign sqrt cbrt exp log log2 log10 log1p sin cos tan'.split(' ')
    .map(name => [Math[name], ([value]) => onNumber(name, toNumber(value))]),
  ...[isNaN, isFinite, Number.isNaN, Number.isFinite, Number.isInteger]
    .map(test => [test, numberTest]),

  ...ON_TEXT,

  [Array.prototype.push, (items, array) => push(array, items)],
  [Array.prototype.includes, ([value, from], array) => {
    const items = elementsOf(array).slice(concrete(from));
    if (!items.some(item => item instanceof StandIn)) return isAmong(items, value);
    return items.some(item => truthy(equals('===', item, value)));
  }],
  [Array.prototype.forEach, onArray((items, call) =>
    items.forEach((item, at) => branch(() => void call(item, at))))],
  [Array.prototype.map, onArray((items, call) =>
    born(items.map((item, at) => branch(() => call(item, at)))))],
  [Array.prototype.reduce, onArray((items, call, name, reducer, start) => items.reduce(
    (before, item, at) => invoke(reducer, undefined, [before, item, at, items]), ...start))],
  ...TESTING.map(name => [Array.prototype[name], byTest]),

  [Map.prototype.has, ([key], map) => entryOf(map, key) !== ABSENT],
  [Map.prototype.get, ([key], map) => {
    const value = entryOf(map, key);
    return value === ABSENT ? undefined : value;
  }],
  [Map.prototype.set, ([key, value], map) => {
    write(slotOf(map, keyIn(map, key)), value);
    return map;
  }],
  [Set.prototype.add, addToSet],
  [Set.prototype.has, ([value], set) => isAmong(elementsOf(set), value)],
]);
