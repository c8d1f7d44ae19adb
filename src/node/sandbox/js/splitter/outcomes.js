// What all the rows of a pass leave in one slot: a sum, a constant, an extreme or a list.

const WHOLE_NUMBER = /^(0|[1-9]\d{0,8})$/;
/** Two counts below this stay within the 32 bits that `| 0` keeps. */
const MAX_COUNT = 2 ** 30;

/** Ends the pass, and leaves in each shared slot what all the rows would have. */
function commit() {
  const outcomes = allOutcomes();
  const { rows } = pass;
  endPass();
  const added = new Map();
  outcomes.forEach(it => {
    if (it.key === ITEMS) addItems(it, rows);
    else if (it.owner === null) it.slot.value = it.value;
    else if (!it.isAdded) setOwn(it.owner, it.key, it.value);
    else if (added.has(it.owner)) added.get(it.owner).push(it);
    else added.set(it.owner, [it]);
  });
  added.forEach((entries, owner) => {
    line = entries[0].shared.line;
    const groups = entries.map(({ key, makers, value }) => ({ key, region: makers, value }));
    // An object lists whole numbers in their own order.
    const isSorted = !(owner instanceof Map) && groups.every(it => WHOLE_NUMBER.test(it.key));
    const ordered = isSorted ? groups : ordering.arrange(groups, rows);
    ordered.forEach(({ key, value }) => setOwn(owner, key, value));
  });
}

function addItems({ owner, shared, value }, { sequence, sortedBy }) {
  // A list that the pass made still has the item of its first row.
  if (shared.parent !== null && Array.isArray(owner)) owner.splice(0);
  (shared.areDifferent ? fillWithDifferent : fill)(owner, new Rows(value, sequence, sortedBy));
}

function allOutcomes() {
  const outcomes = [];
  const byGroup = new Map();
  pass.shared.forEach(slot => {
    const { owner, key, shared } = slot;
    line = shared.line;
    const isOfAList = key !== ITEMS && slots.get(owner)?.has(ITEMS);
    if (isOfAList && shared.isWritten && !shared.isNew) stuck(NO_TOTAL);
    if (isOfAList || (isVacant(slot) && !shared.isNew)) return;
    const isAdded = shared.isAbsent !== null && shared.start === ABSENT;
    const value = outcome(slot);
    const it = { slot, owner, key, shared, isAdded, makers: shared.makers, value };
    const group = groupOf(slot);
    if (group === null) outcomes.push({ ...it, value: value() });
    else byGroup.set(group, (byGroup.get(group) ?? []).concat(it));
  });
  byGroup.forEach((parts, group) => outcomes.push(...outcomesByLevel(group, parts)));
  return outcomes;
}

/** A function that gives what the rows leave in `slot`, asking what it must. So do the functions
 * for each kind of change, or else they give null. */
function outcome(slot) {
  const { isNew, isUnknown, isCounter, base, kept, start } = slot.shared;
  if (slot.key === ITEMS) {
    const items = effect(slot, item => (item instanceof Running ? BAD : item)) ?? stuck(NO_TOTAL);
    return () => items;
  }
  const isUnchanged = (value, isFirst) =>
    same(value, kept) || (isFirst && isVacant(slot) && value === start);
  if (pass.parents.get(base) === slot) {
    const fits = (value, isFirst) =>
      isUnchanged(value, isFirst) || (isFirst && hasOnlyFieldsOf(value, base)) || BAD;
    return effect(slot, fits) === null ? stuck(NO_TOTAL) : () => base;
  }
  if (isCounter) return asSum(slot, isUnchanged) ?? stuck(NO_TOTAL);
  let kinds = isUnknown ? [] : [asConstant];
  if (kept instanceof Running) kinds = [asSum, asConstant, asExtreme, asBoundedExtreme];
  for (const kind of kinds) {
    const found = kind(slot, isUnchanged);
    if (found !== null) return found;
  }
  // Rows were told that it holds a constant.
  if (isNew && !(kept instanceof StandIn)) stuck(NO_TOTAL);
  return () => new Unknown();
}

function hasOnlyFieldsOf(object, base) {
  if (!isLocal(object) || !isOfOneKind(object, base)) return false;
  const fields = slots.get(base) ?? new Map();
  if (fields.has(ITEMS)) return true;
  const isNeverThere = key => leavesOf(over(peek(object, key), it => it === ABSENT)).every(Boolean);
  return [...possibleKeys(object), ITEMS].every(key => fields.has(key) || isNeverThere(key));
}

function asSum(slot, isUnchanged) {
  const { isNew, isZero, isCounter, base } = slot.shared;
  function amountOf(value, isFirst) {
    if (isUnchanged(value, isFirst)) return 0;
    if (value instanceof Running) return value.slot === slot ? settled(value.amount) : BAD;
    if (value instanceof Gap && value.kind === 'total') {
      const amount = amountOf(value.value, isFirst);
      return amount === BAD ? BAD : new Gap('total', amount, value);
    }
    if (value instanceof Gap) return value;
    return isNumeric(value) && (isFirst || holds(isZero)) ? value : BAD;
  }
  const amounts = effect(slot, amountOf);
  if (amounts === null) return null;
  return () => {
    const value = operate('+', isNew ? 0 : base, total(amounts));
    const isSound = !isCounter || [base, value, ...leavesOf(amounts)].every(isCount);
    return isSound ? value : stuck(NO_TOTAL);
  };
}

function isCount(value) {
  return Number.isInteger(value) && value >= 0 && value < MAX_COUNT;
}

/** Whether `running` may be taken for a count. The pass then fails unless it is one. */
function takeForACount(running) {
  if (!isCount(running.amount) || running.slot.shared === null) return false;
  running.slot.shared.isCounter = true;
  return true;
}

function asConstant(slot, isUnchanged) {
  const { isNew, base } = slot.shared;
  if (isNew) {
    const fits = (value, isFirst) => isUnchanged(value, isFirst) || same(value, base) || BAD;
    return effect(slot, fits) === null ? null : () => base;
  }
  const tree = effect(slot, (value, isFirst) => {
    if (isUnchanged(value, isFirst)) return ABSENT;
    return value instanceof StandIn || typeof value === 'symbol' || isLocal(value) ? BAD : value;
  });
  const values = tree === null ? [] : leavesOf(tree).filter(value => value !== ABSENT);
  if (tree === null || values.length > 1 || typeof values[0] === 'function') return null;
  const n = values.length === 0 ? 0 : countUnlessWithheld(regionWith(tree, values[0]));
  if (n === WITHHELD) return () => new Unknown(FEW_PEOPLE);
  return () => (n > 0 ? values[0] : base);
}

function asExtreme(slot, isUnchanged) {
  const { isNew, base } = slot.shared;
  const found = contenders(slot, isUnchanged, value => {
    // An infinity is how logic spells that there is no value yet.
    if (value === Infinity || value === -Infinity) return ABSENT;
    return isNumeric(value) ? value : BAD;
  });
  if (found === null) return null;
  const none = found.name === 'min' ? Infinity : -Infinity;
  return () => extreme(found.name, found.values, isNew ? none : base);
}

/** A group's extreme that starts at a number, as in `Math.max(g[k] ?? 0, x)`. */
function asBoundedExtreme(slot, isUnchanged) {
  const bounds = new Set();
  const names = new Set();
  const found = slot.shared.isNew ? contenders(slot, isUnchanged, value => {
    const met = boundMet(value);
    if (met === null) return BAD;
    bounds.add(met.bound);
    if (met.contender !== ABSENT) names.add(met.name);
    return settled(met.contender);
  }) : null;
  if (found === null || bounds.size !== 1 || names.add(found.name).size !== 1) return null;
  return () => extreme(found.name, found.values, [...bounds][0]);
}

/** `value` as the least or greatest of a `bound` and a `contender`, if it is that in this case. */
function boundMet(value) {
  const op = value instanceof Term ? value.op.Arithmetic : undefined;
  if ((op === 'Min' || op === 'Max') && typeof value.operands[0] === 'number') {
    return { name: op.toLowerCase(), bound: value.operands[0], contender: value.operands[1] };
  }
  for (const { variable: { kind, term }, level } of path.toReversed()) {
    if (kind !== 'test' || [undefined, 'Equal'].includes(term.op.Compare)) continue;
    const [contender, bound] = term.operands;
    if (typeof bound === 'number' && same(value, level ? contender : bound)) {
      return { name: term.op.Compare.startsWith('Less') ? 'min' : 'max', bound, contender };
    }
  }
  return typeof value === 'number' ? { name: null, bound: value, contender: ABSENT } : null;
}

/** The tree of the `values` of which `slot` keeps the extreme, and its `name`; or null. `ofFirst`
 * gives a row's value from what it leaves there as the first. */
function contenders(slot, isUnchanged, ofFirst) {
  const names = new Set();
  const values = effect(slot, (value, isFirst) => {
    const contest = path.find(it => it.variable.contest?.slot === slot);
    let candidate = value;
    if (contest !== undefined) {
      candidate = contest.variable.contest;
      const winner = contest.level ? settled(candidate.value) : slot.shared.kept;
      if (!same(value, winner) && !(candidate.value instanceof Gap && value === null)) return BAD;
    }
    if (candidate instanceof Extreme && candidate.slot === slot) {
      names.add(candidate.name);
      return settled(candidate.value);
    }
    if (isUnchanged(value, isFirst)) return ABSENT;
    return isFirst ? ofFirst(value) : BAD;
  });
  return values === null || names.size !== 1 ? null : { values, name: [...names][0] };
}
