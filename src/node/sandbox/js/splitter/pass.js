// One loop over the rows. Its body runs on any row, with each variable or property that it changes
// standing for whatever the earlier rows left there. If each change is then the same whatever that
// was, the order of the rows has no say, and a plan can give the outcome.

/** Each run of a body may find more that it changes. Groups within groups take two runs a level. */
const MAX_RUNS = 12;
/** The key under which a row is pushed to an array, or added to a Set. */
const ITEMS = Symbol('items');
/** A change that is of no kind that a plan can give. */
const BAD = Symbol('bad');

/** The pass in which an object was made. Such an object is one row's own. */
const bornIn = new Map();
/** By object and key, what passes have written. The object itself is changed when a pass ends. */
const slots = new Map();

/** A variable, or a property of `owner`. */
class Slot {
  constructor(owner, key, value) {
    this.owner = owner;
    this.key = key;
    this.value = value;
    this.bornIn = owner === null ? pass : bornIn.get(owner) ?? null;
    this.isConstant = false;
    /** Its part in the pass that is under way, if it outlasts the row. */
    this.shared = null;
  }
}

/** What a pass knows of a slot that all its rows share. */
class Shared {
  constructor(slot) {
    this.line = line;
    this.start = slot.value;
    /** What it holds once it exists, unless it is written. */
    this.base = slot.value;
    /** What a row finds in it once it exists. */
    this.kept = slot.value;
    this.isWritten = false;
    this.isUnknown = false;
    /** The slot whose new object this one is a part of. */
    this.parent = pass.parents.get(slot.owner) ?? null;
    /** Whether the pass gives it its first value, by itself or as a field of its parent. */
    this.isNew = false;
    /** If it does so by itself: whether no row has done so yet, and the rows that would. */
    this.isAbsent = null;
    this.makers = null;
    this.isZero = stateVariable();
    /** Whether a row's value is below or above it, for each such test. */
    this.contests = [];
    /** Whether rows were told that it is a small whole number, and not below 0. */
    this.isCounter = false;
    /** Of the items of a list: whether each is added only if it is new. */
    this.areDifferent = null;
  }
}

function stateVariable() {
  pass.states += 1;
  const variable = new Variable('state', pass.states);
  variable.pass = pass;
  return variable;
}

/** Marks an object that is made in a pass as its row's own. */
function born(object) {
  if (pass !== null) bornIn.set(object, pass);
  return object;
}

function isLocal(value) {
  return pass !== null && bornIn.get(value) === pass;
}

function ownValue(owner, key) {
  if (key === ITEMS) return ABSENT;
  if (owner instanceof Map) return owner.has(key) ? owner.get(key) : ABSENT;
  return Object.hasOwn(owner, key) ? owner[key] : ABSENT;
}

function setOwn(owner, key, value) {
  if (owner instanceof Map) owner.set(key, value);
  else owner[key] = value;
}

/** The tree that a property, or an entry of a Map, holds. */
function peek(owner, key) {
  checkKey(owner, key);
  const slot = slots.get(owner)?.get(key);
  return slot === undefined ? ownValue(owner, key) : slot.value;
}

/** Every key that `owner` has for some row. */
function possibleKeys(owner) {
  checkKey(owner, null);
  const own = owner instanceof Map ? [...owner.keys()] : Object.keys(owner);
  const written = [...slots.get(owner)?.keys() ?? []];
  const isListed = key => key !== ITEMS && !(key === 'length' && Array.isArray(owner));
  return [...new Set([...own, ...written.filter(isListed)])];
}

/** Stops logic that looks at the whole of something that the rows are adding to. */
function checkComplete(owner) {
  if (pass === null || isLocal(owner)) return;
  for (const slot of slots.get(owner)?.values() ?? []) {
    if (slot.key === ITEMS || slot.shared?.isAbsent) stuck(NO_TOTAL);
  }
}

function slotOf(owner, key) {
  checkKey(owner, key);
  if (!slots.has(owner)) {
    slots.set(owner, new Map());
    if (!bornIn.has(owner)) pass.owners.push(owner);
  }
  const own = slots.get(owner);
  if (!own.has(key)) own.set(key, new Slot(owner, key, ownValue(owner, key)));
  return own.get(key);
}

function share(slot) {
  if (slot.shared === null) {
    slot.shared = new Shared(slot);
    pass.shared.push(slot);
  }
  return slot.shared;
}

function write(slot, value) {
  if (pass === null) {
    slot.value = value;
    return;
  }
  if (slot.bornIn !== pass) {
    if (slot.bornIn !== null) stuck('it changes an object that an earlier step made for each row');
    if (value instanceof Longer) {
      lengthen(slot, value);
      return;
    }
    // One unknown value may differ from another.
    if (value instanceof Unknown) share(slot).isUnknown = true;
    else if (same(narrow(slot.value), value)) return;
    const shared = share(slot);
    if (pass.parents.get(shared.base) === slot) {
      if (isLocal(value) && resolve(slot.value) === shared.base) copyInto(shared.base, value);
      else store(slot, value);
      return;
    }
    pass.isStale ||= !shared.isWritten;
    shared.isWritten = true;
  }
  store(slot, value);
}

/** Takes `{ n: old.n + 1 }` in place of `old` as a change to each of its fields. */
function copyInto(old, next) {
  if (Object.getPrototypeOf(old) !== Object.getPrototypeOf(next)) stuck(NO_TOTAL);
  for (const key of new Set([...possibleKeys(old), ...possibleKeys(next)])) {
    if (peek(next, key) === peek(old, key)) continue;
    branch(() => write(slotOf(old, key), resolve(peek(next, key))));
  }
  // A later change to it would be lost.
  bornIn.set(next, NONE);
  for (const slot of slots.get(next)?.values() ?? []) slot.bornIn = NONE;
}

/** Adds this row's `item` to an array or a Set. */
function append(owner, item, onlyIfNew = false) {
  const slot = slotOf(owner, ITEMS);
  if (resolve(slot.value) !== ABSENT) stuck('it adds two items to one list for each row');
  write(slot, item);
  if (slot.shared !== null && (slot.shared.areDifferent ??= onlyIfNew) !== onlyIfNew) {
    stuck(NO_TOTAL);
  }
}

/** Runs `body` on each of `rows`, and gives the tree of what it returns. */
function loop(rows, body, mayChange = true) {
  if (pass !== null) {
    stuck('it loops over the rows inside a loop over the rows. Work that out before the loop');
  }
  const start = line;
  ordering.look();
  try {
    return runPass(rows, body, mayChange, true);
  } catch (signal) {
    if (!(pass?.keyed.size > 0)) throw signal;
  }
  endPass();
  line = start;
  return runPass(rows, body, mayChange, false);
}

function runPass(rows, body, mayChange, mayGroup) {
  const start = line;
  pass = {
    rows,
    shared: [],
    /** The objects from before the pass that have slots. */
    owners: [],
    mayGroup,
    /** By object, the term for whose levels its one entry stands. */
    keyed: new Map(),
    /** The slot of each object that the pass makes, and of each list that grows by copying. */
    parents: new Map(),
    grown: new Map(),
    states: 0,
    lastMissing: null,
    isStale: true,
  };
  let results;
  for (let run = 0; pass.isStale; run++) {
    if (run === MAX_RUNS) stuck(NO_TOTAL, start);
    pass.isStale = false;
    pass.shared.forEach(reset);
    results = branchUnlessDead(() => {
      const item = resolve(rows.items);
      return item === ABSENT ? ABSENT : body(item, new Index(rows));
    });
    trail.splice(0);
    pass.shared.slice().forEach(create);
  }
  line = start;
  if (pass.grown.size > 0 || pass.keyed.size > 0) checkUnshared(results);
  results = stateless(results);
  if (leavesOf(results).includes(BAD) || (!mayChange && pass.shared.length > 0)) stuck(NO_TOTAL);
  commit();
  line = start;
  return results;
}

/** Leaves all as the pass found it. */
function endPass() {
  pass.shared.forEach(slot => {
    slot.value = slot.shared.start;
    slot.shared = null;
  });
  pass.owners.forEach(owner => slots.delete(owner));
  pass = null;
  groupInHand = null;
  known.clear();
  path.splice(0);
  trail.splice(0);
}

/** Stops logic that keeps a list which grows by copying, or the entry that stands for all groups,
 * in a second place. That would hold another object on the rows. */
function checkUnshared(results) {
  const check = (tree, slot, depth) => leavesOf(tree).forEach(value => {
    if (typeof value === 'function' || depth === MAX_RUNS) stuck(NO_TOTAL);
    if (!isObject(value)) return;
    const parent = pass.parents.get(value) ?? null;
    const home = pass.grown.get(value) ?? (groupOf(parent) === null ? slot : parent);
    if (home !== slot) stuck(NO_TOTAL);
    if (!isLocal(value)) return;
    const keys = value instanceof Set ? [ITEMS] : possibleKeys(value);
    keys.forEach(key => check(peek(value, key), null, depth + 1));
  });
  check(results, null, 0);
  pass.shared.forEach(slot => check(slot.value, slot, 0));
}

function reset(slot) {
  const { shared } = slot;
  shared.kept = shared.base;
  if (shared.isWritten && slot.key !== ITEMS && (shared.isNew || !isVacant(slot))) {
    const isTotal = shared.base instanceof Gap && shared.base.kind === 'total';
    if (typeof shared.base === 'number' || isTotal) shared.kept = new Running(slot, 0);
    else if (!shared.isNew) shared.kept = new Unknown(NO_TOTAL, shared.line);
  }
  slot.value = shared.kept;
  if (shared.isAbsent !== null) {
    const branches = new Map().set(true, shared.start).set(false, shared.kept);
    slot.value = new Cases(shared.isAbsent, branches, NONE);
  }
}

function holds(variable) {
  return variable !== null && known.get(variable.id) === true;
}

/** Whether a row finds `slot` with no value, and may give it its first. */
function isVacant(slot) {
  const { start, isNew, isAbsent } = slot.shared;
  if (slot.key === ITEMS || (isNew && isAbsent === null)) return false;
  return start === ABSENT || start === null || (start === undefined && slot.owner !== null);
}

/** The tree of what `visit` makes of the value that a row leaves in `slot`, and of whether the row
 * is the first to reach it. */
function afterRow(slot, visit) {
  const { parent, isAbsent, start } = slot.shared;
  const own = () => over(slot.value, value => visit(settled(value), holds(isAbsent)));
  if (parent === null) return own();
  return afterRow(parent, (owner, isFirst) => {
    if (owner === parent.shared.base) return own();
    if (!isFirst) return BAD;
    if (!isLocal(owner)) return visit(isVacant(slot) ? start : slot.shared.kept, true);
    const isList = slot.key === ITEMS && Array.isArray(owner);
    const tree = isList ? onlyElement(owner) : peek(owner, slot.key);
    return over(tree, value => (value === BAD ? BAD : visit(settled(value), true)));
  });
}

function onlyElement(array) {
  return over(peek(array, 'length'), length => (length > 1 ? BAD : peek(array, '0')));
}

/** `tree` without what the earlier rows left. It is BAD where that has a say. */
function stateless(tree) {
  if (!(tree instanceof Cases)) return tree;
  if (tree.variable.kind === 'state') {
    const otherwise = stateless(tree.branches.get(false));
    return agree(stateless(tree.branches.get(true)), otherwise, alike) ? otherwise : BAD;
  }
  const branches = new Map();
  tree.branches.forEach((value, level) => branches.set(level, stateless(value)));
  return casesOf(tree.variable, branches, stateless(tree.rest));
}

function alike(a, b) {
  if (same(a, b)) return true;
  if (!isLocal(a) || !isLocal(b) || Array.isArray(a) !== Array.isArray(b)) return false;
  const keys = new Set([...possibleKeys(a), ...possibleKeys(b)]);
  return [...keys].every(key => agree(peek(a, key), peek(b, key), alike));
}

/** The tree of what each row does to `slot`, or null if that is not always of one kind. */
function effect(slot, kindOf) {
  const tree = stateless(afterRow(slot, kindOf));
  return leavesOf(tree).includes(BAD) ? null : tree;
}

/** Finds the rows that give a vacant slot a value. If there are any, later runs may find it. */
function create(slot) {
  const { shared } = slot;
  if (!isVacant(slot) || (shared.isNew && pass.isStale)) return;
  line = shared.line;
  const makes = () => effect(slot, value => value !== shared.start) ?? stuck(NO_TOTAL);
  const tree = shared.isNew ? assuming(shared.isAbsent, true, makes) : makes();
  shared.makers = regionOf(tree, it => it);
  const group = groupOf(slot);
  if (group === null ? !hasRows(shared.makers) : levelsOfGroup(group, shared.makers).length === 0) {
    if (shared.isNew) stuck(NO_TOTAL);
  } else if (!shared.isNew) {
    const values = [];
    afterRow(slot, value => value !== shared.start && values.push({ value, path: [...path] }));
    begin(slot, values);
    shared.isAbsent = stateVariable();
    pass.isStale = true;
  }
}

/** Sets what a new slot holds, from the values that its first row may give it in each case. */
function begin(slot, cases) {
  const { shared } = slot;
  const values = cases.map(it => it.value);
  const first = values[0];
  shared.isNew = true;
  if (!(first instanceof StandIn) && !isLocal(first) && values.every(it => same(it, first))) {
    shared.base = first;
  } else if (values.every(it => isNumeric(it) || it instanceof Gap)) {
    shared.base = 0;
    shared.isWritten = true;
  } else if (values.every(it => isLocal(it) && isOfOneKind(it, first))) {
    shared.base = emptyLike(first);
    shared.isWritten = false;
    pass.parents.set(shared.base, slot);
    // Keys after one that some first rows lack have no fixed place, and are added like groups.
    possibleKeys(first).every(key => beginField(shared.base, key, cases));
  } else {
    shared.base = new Unknown(NO_TOTAL, shared.line);
  }
}

/** A field that every first row gives a new object is never found absent. Says if it is one. */
function beginField(owner, key, cases) {
  const fields = [];
  for (const { value: object, path: assumed } of cases) {
    const collect = () => over(peek(object, key), value =>
      fields.push({ value: settled(value), path: [...path] }));
    assumed.reduceRight((run, it) => () => assuming(it.variable, it.level, run), collect)();
  }
  if (fields.some(field => field.value === ABSENT)) return false;
  const slot = slotOf(owner, key);
  share(slot);
  begin(slot, fields);
  setOwn(owner, key, slot.shared.base);
  return true;
}

function isOfOneKind(a, b) {
  return Object.getPrototypeOf(a) === Object.getPrototypeOf(b);
}

function emptyLike(object) {
  if (Array.isArray(object)) return [];
  if (object instanceof Map) return new Map();
  if (object instanceof Set && object.size === 0) return new Set();
  return isRecord(object) ? Object.create(Object.getPrototypeOf(object)) : stuck(NO_TOTAL);
}
