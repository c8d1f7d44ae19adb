// A pass that fills an empty object or Map by a cell's value does the same for each level. So it
// is first tried with one entry that stands for them all, and that entry is copied for each level
// at the end. If anything stands in the way of that, the pass starts again, level by level.

/** The key of that entry. */
const GROUP = Symbol('group');
/** Thrown to start again. */
const LEVEL_BY_LEVEL = Symbol('level by level');

/** While one level's totals are worked out: its key's `variable`, and the `level`. */
let groupInHand = null;

/** Whether one entry of `owner` stands for all the levels of `name`. */
function isKeyedBy(owner, name) {
  if (!(name instanceof Term) || pass === null || !pass.mayGroup) return false;
  const term = pass.keyed.get(owner);
  if (term !== undefined) return term.id === name.id;
  if (bornIn.has(owner) || pass.parents.has(owner) || slots.has(owner)) return false;
  const isEmpty = owner instanceof Map ? owner.size === 0 :
    isRecord(owner) && Object.isExtensible(owner) && Reflect.ownKeys(owner).length === 0;
  if (!isEmpty) return false;
  pass.keyed.set(owner, name);
  // This run may already have read it under another key.
  pass.isStale = true;
  return true;
}

/** The key under which `owner` has `name`, in the case at hand. */
function keyIn(owner, name) {
  if (isKeyedBy(owner, name)) return GROUP;
  return owner instanceof Map ? mapKey(name) : propertyKey(name);
}

/** Any other key of such an object may be one of the levels. */
function checkKey(owner, key) {
  if (key !== GROUP && pass !== null && pass.keyed.has(owner)) throw LEVEL_BY_LEVEL;
}

/** The entry that stands for all levels, if `slot` is it or is a part of it. */
function groupOf(slot) {
  return slot === null || slot.key === GROUP ? slot : groupOf(slot.shared.parent);
}

function levelsOfGroup(group, region) {
  const term = pass.keyed.get(group.owner);
  const levels = region === null ? [] : levelsIn(region, term);
  return isNoisy ? levels.filter(level => hasRows(within(region, keyOn(term), level))) : levels;
}

/** The outcomes for each level of `group`, from those of its `parts`, which come parents first. */
function outcomesByLevel(group, parts) {
  const variable = keyOn(pass.keyed.get(group.owner));
  const isMap = group.owner instanceof Map;
  const outcomes = [];
  levelsOfGroup(group, group.shared.makers).forEach(level => {
    if (!isMap && level in group.owner) throw LEVEL_BY_LEVEL;
    groupInHand = { variable, level };
    const copies = new Map().set(group.owner, group.owner);
    parts.forEach(part => {
      const makers = part.makers && within(part.makers, variable, level);
      const owner = copies.get(part.owner);
      if (owner === undefined || (part.isAdded && part.key !== GROUP && !hasRows(makers))) return;
      const key = part.key !== GROUP ? part.key : isMap ? level : String(level);
      outcomes.push({ ...part, owner, key, makers, value: valueInGroup(part, copies) });
    });
  });
  groupInHand = null;
  return outcomes;
}

function valueInGroup(part, copies) {
  const value = part.value();
  // It may be the key itself, or follow from it.
  if (value instanceof Unknown) throw LEVEL_BY_LEVEL;
  if (part.key === ITEMS) {
    const { variable, level } = groupInHand;
    return over(value, item =>
      (item === ABSENT ? item : new Cases(variable, new Map().set(level, item), ABSENT)));
  }
  return pass.parents.has(value) ? copies.set(value, emptyLike(value)).get(value) : value;
}
