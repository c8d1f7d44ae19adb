// The different values among rows, in a Set or in a list.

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

function sizeOfSet(set) {
  const { items } = contents.get(set);
  const values = leavesOf(items).filter(value => value !== ABSENT);
  const terms = values.filter(value => value !== null);
  if (terms.length !== 1 || !(terms[0] instanceof Term)) return listed(set).size;
  const region = regionWith(items, terms[0]);
  const others = values.includes(null) && hasRows(regionWith(items, null)) ? 1 : 0;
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

/** `[...new Set(rows)]` */
function differentValues(rows) {
  // A Set finds a NaN again, and `indexOf` does not.
  if (leavesOf(rows.items).some(item => isNumeric(item) && !isFiniteValue(item))) stuck(ONE_ROW);
  const set = new Set();
  fill(set, rows);
  return copied(set);
}

/** Fills an array to which each row added its item unless that was there. */
function fillWithDifferent(array, rows) {
  const values = differentValues(rows);
  if (array.length > 0) stuck('it adds rows to a list that has items already');
  if (contents.has(values)) fill(array, contents.get(values));
  else array.push(...values);
}

/** Readies a value for code that may list what is in it. A Set of rows gets its real members. */
function listed(set) {
  if (set instanceof Set && contents.has(set)) {
    if (pass !== null) stuck('it looks into a Set of cells for each row. Spread it first');
    const rows = contents.get(set);
    const values = loop(rows, mapKey);
    const members = leavesOf(values).filter(key => key !== ABSENT)
      .map(key => ({ key, region: regionWith(values, key) }))
      .filter(member => hasRows(member.region));
    contents.delete(set);
    for (const member of ordering.arrange(members, rows)) set.add(member.key);
  }
  if (typeof set === 'object' && set !== Math) ordering.look();
  return set;
}
