// Runs code on any row. Where it must know something of the row, the statement is taken back and
// run once for each answer. What it wrote is then a tree of cases, and the next statement starts
// with no assumption, so that tests which have nothing to do with each other are never crossed.
//
// This code runs many times for each group. It does without `for..of`, spreads and array patterns,
// since the engine's iterators take longer than all the rest.

/** Thrown in a case that turns out to have no rows. */
const DEAD = Symbol('dead');

/** What is assumed at this point, by variable and in order. */
let known = new Map();
const path = [];
/** Each slot that was written, followed by what it held before. */
const trail = [];

/**
 * Something that differs from row to row. Its `kind` is 'test' or 'key', with a `term`, or else
 * 'state': a fact about what the earlier rows have left in a slot.
 */
class Variable {
  constructor(kind, id, term) {
    this.kind = kind;
    this.id = kind + id;
    this.term = term;
  }
}

/** Thrown where a variable's level is needed and not assumed. */
class Fork {
  constructor(variable) {
    this.variable = variable;
  }
}

/** Any level of a key but these. No other level is an object. */
class Others {
  constructor(levels) {
    this.levels = levels;
  }
}

/** A value for each level of a variable. The other levels of a key have `rest`. */
class Cases {
  constructor(variable, branches, rest) {
    this.variable = variable;
    this.branches = branches;
    this.rest = rest;
  }

  isSameAs(other) {
    if (this.variable.id !== other.variable.id) return false;
    if (this.branches.size !== other.branches.size || !same(this.rest, other.rest)) return false;
    return [...this.branches].every(([level, value]) =>
      other.branches.has(level) && same(value, other.branches.get(level)));
  }
}

/** The simplest tree that has these branches. */
function casesOf(variable, branches, rest) {
  let only = rest;
  let differ = false;
  branches.forEach(value => {
    if (only === NONE) only = value;
    else differ ||= value !== NONE && !same(only, value);
  });
  return differ ? new Cases(variable, branches, rest) : only;
}

function decide(variable) {
  const level = known.get(variable.id);
  if (level === undefined) throw new Fork(variable);
  return level;
}

function testOn(term) {
  return term.asTest ??= new Variable('test', term.id, term);
}

function keyOn(term) {
  return term.asKey ??= new Variable('key', term.id, term);
}

function passes(test) {
  return decide(testOn(test));
}

/** `value`, or its level if it is a key whose level is assumed. */
function settled(value) {
  if (typeof value !== 'object' || !(value instanceof Term)) return value;
  const level = known.get(keyOn(value).id);
  return level === undefined || typeof level === 'object' ? value : level;
}

/** `value` as a real one. A cell is made a key for that. */
function concrete(value) {
  if (typeof value !== 'object' || !(value instanceof StandIn)) return value;
  if (!(value instanceof Term) || pass === null) value.refuse();
  return decide(keyOn(value));
}

/** The part of `tree` that the assumptions lead to. */
function narrow(tree) {
  while (typeof tree === 'object' && tree instanceof Cases) {
    const level = known.get(tree.variable.id);
    if (level === undefined || typeof level === 'object') break;
    tree = tree.branches.has(level) ? tree.branches.get(level) : tree.rest;
  }
  return tree;
}

/** The value that `tree` has for this row. */
function resolve(tree) {
  if (!(tree instanceof Cases)) return tree;
  const value = narrow(tree);
  if (value instanceof Cases) throw new Fork(value.variable);
  if (value === NONE) throw DEAD;
  return value;
}

/** Gives `run(first, second)` with one more assumption. It may throw nothing that is caught. */
function assuming(variable, level, run, first, second) {
  const before = known.get(variable.id);
  known.set(variable.id, level);
  path.push({ variable, level });
  const result = run(first, second);
  path.pop();
  if (before === undefined) known.delete(variable.id);
  else known.set(variable.id, before);
  return result;
}

/** Gives what `run` does with no assumption, whatever row is being looked at meanwhile. */
function forAllRows(run) {
  const assumed = known;
  known = new Map();
  const result = run();
  known = assumed;
  return result;
}

/** Gives the tree of what `run` returns in each case. What it writes becomes trees too. */
function branch(run) {
  if (pass === null) return run();
  const mark = trail.length;
  let variable;
  try {
    return run();
  } catch (signal) {
    if (!(signal instanceof Fork)) throw signal;
    variable = signal.variable;
  }
  undo(mark);
  return fork(variable, run);
}

function branchUnlessDead(run) {
  try {
    return branch(run);
  } catch (signal) {
    if (signal !== DEAD) throw signal;
  }
  return NONE;
}

function fork(variable, run) {
  if (variable.kind === 'state' && variable.pass !== pass) stuck(NO_TOTAL);
  const levels = variable.kind === 'key' ? levelsIn(currentRegion(), variable.term) : [true, false];
  const results = new Map();
  const writes = new Map();
  const mark = trail.length;
  levels.forEach(level => {
    assuming(variable, level, () => {
      const result = branchUnlessDead(run);
      if (result !== NONE) {
        results.set(level, result);
        for (let at = mark; at < trail.length; at += 2) {
          const slot = trail[at];
          if (!writes.has(slot)) writes.set(slot, new Map());
          writes.get(slot).set(level, narrow(slot.value));
        }
      }
      undo(mark);
    });
  });
  if (results.size === 0) throw DEAD;
  writes.forEach((written, slot) => {
    let rest = written.size < results.size ? narrow(slot.value) : NONE;
    if (rest !== NONE && variable.kind !== 'key') {
      const level = !written.has(true);
      written.set(level, assuming(variable, level, () => narrow(slot.value)));
      rest = NONE;
    }
    store(slot, casesOf(variable, written, rest));
  });
  return casesOf(variable, results, NONE);
}

function store(slot, value) {
  trail.push(slot, slot.value);
  slot.value = value;
}

function undo(mark) {
  while (trail.length > mark) {
    const before = trail.pop();
    trail.pop().value = before;
  }
}

/** `tree`, with what `visit` makes of each value while its case is assumed. */
function over(whole, visit) {
  const tree = narrow(whole);
  if (tree === NONE) return NONE;
  if (!(tree instanceof Cases)) return visit(tree);
  const { variable } = tree;
  const excluded = known.get(variable.id)?.levels ?? [];
  const levels = excluded.slice();
  const branches = new Map();
  tree.branches.forEach((value, level) => {
    if (excluded.includes(level)) return;
    levels.push(level);
    branches.set(level, assuming(variable, level, over, value, visit));
  });
  if (tree.rest === NONE) return casesOf(variable, branches, NONE);
  const rest = assuming(variable, new Others(levels), over, tree.rest, visit);
  return casesOf(variable, branches, rest);
}

/** The different values in `tree`. */
function leavesOf(tree, found = []) {
  if (tree instanceof Cases) {
    tree.branches.forEach(value => leavesOf(value, found));
    return leavesOf(tree.rest, found);
  }
  const isNew = tree !== NONE && !found.includes(tree) &&
    (typeof tree !== 'object' || !found.some(other => same(other, tree)));
  if (isNew) found.push(tree);
  return found;
}

function distinct(values) {
  const found = [];
  for (const value of new Set(values)) {
    if (typeof value !== 'object' || !found.some(other => same(other, value))) found.push(value);
  }
  return found;
}

/** Whether two trees give every row values that are `alike`. */
function agree(first, second, alike) {
  if (first === NONE || second === NONE) return true;
  if (!(first instanceof Cases || second instanceof Cases)) return alike(first, second);
  return !leavesOf(over(first, a => over(second, b => alike(a, b)))).includes(false);
}
