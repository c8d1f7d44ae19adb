// JavaScript lists groups in the order of their first rows, and that order would tell what those
// rows hold. So groups are made in the order of their keys, and logic that lists them runs in two
// more orders. It is answered only if those change no more than the order of its lists.

const TOLERANCE = 1e-9;
const OTHER_ORDERS = [groups => groups.toReversed(), groups => [...groups.slice(1), groups[0]]];
const ORDER_HAS_A_SAY = 'the result depends on the order in which these groups first appear, ' +
  'which tells of single rows. Sort them, with ties by key, as in Object.entries(groups).sort()';

const ordering = {
  /** Whether the node tells the true order. */
  isKnown: false,
  /** One of OTHER_ORDERS, in all runs but the first. */
  trial: null,
  /** The first line that made groups, if one did. */
  line: null,
  /** Whether the logic has since done anything that could list them. */
  isLookedAt: false,
  /** Whether it had put their rows in an order of its own, which its lists must then keep. */
  isChosen: false,

  get isOnTrial() {
    return this.trial !== null;
  },

  /** `groups` of `rows`, each with a `key` and a `region`, in the order for this run. */
  arrange(groups, rows) {
    if (groups.length < 2) return groups;
    const places = placesInSorted(groups, rows.sortedBy) ??
      (this.isKnown && rows.sequence === null ? placesInTable(groups) : null);
    if (places !== null) {
      return groups.map((_, at) => at).sort((a, b) => places[a] - places[b]).map(at => groups[at]);
    }
    if (this.isKnown) stuck(ORDER_HAS_A_SAY);
    this.line ??= line;
    this.isChosen ||= rows.sequence?.isChosen === true;
    const ordered = inKeyOrder(groups);
    return this.trial === null ? ordered : this.trial(ordered);
  },

  look() {
    if (this.line !== null) this.isLookedAt = true;
  },

  /** `text` is the result of the first run, as JSON, and `run` gives that of another. */
  tryOthers(text, run) {
    const first = parsed(text ?? 'null');
    let isSame = true;
    for (const order of OTHER_ORDERS) {
      this.trial = order;
      const other = parsed(JSON.stringify(run()) ?? 'null');
      if (isSameResult(first, other, false)) continue;
      if (this.isChosen || !isSameResult(first, other, true)) this.refuse();
      isSame = false;
    }
    if (!isSame) send('"key_order"');
  },

  refuse() {
    stuck(ORDER_HAS_A_SAY, this.line);
  },
};

/** Where each group starts, if each has one value of its own of what the rows are sorted by. */
function placesInSorted(groups, sortedBy) {
  if (sortedBy === null) return null;
  const { term, levels, descends } = sortedBy;
  const places = [];
  for (const { region } of groups) {
    const at = region.keys.findIndex(key => same(key, term));
    if (at < 0) return null;
    const place = levels === null ? region.levels[at] : levels.indexOf(region.levels[at]);
    places.push(descends ? -place : place);
  }
  return new Set(places).size === places.length ? places : null;
}

/** Each group's first row, unless one row makes two groups that are not always made together. */
function placesInTable(groups) {
  const places = firstRows(groups.map(group => group.region));
  const isApart = (group, at) => {
    const first = places.indexOf(places[at]);
    return first === at || haveOneRegion(groups[first], group);
  };
  return groups.every(isApart) ? places : null;
}

/** Such groups, as those for the names of columns, are already in the logic's order. */
function haveOneRegion({ region: a }, { region: b }) {
  return a.levels.every((level, at) => level === b.levels[at]) && idOfRegion(a) === idOfRegion(b);
}

function inKeyOrder(groups) {
  if (groups.every(group => haveOneRegion(group, groups[0]))) return groups;
  const areNumbers = groups.every(group => typeof group.key === 'number');
  const keyOf = group => (areNumbers ? group.key : String(group.key));
  return groups.toSorted((a, b) => (keyOf(a) < keyOf(b) ? -1 : Number(keyOf(a) > keyOf(b))));
}

/** Whether two results differ only in the order of keys, in the last digits of sums, and with
 * `inAnyOrder` in the order of lists. */
function isSameResult(a, b, inAnyOrder) {
  if (typeof a === 'number' && typeof b === 'number') {
    return Math.abs(a - b) <= TOLERANCE * Math.max(Math.abs(a), Math.abs(b), TOLERANCE);
  }
  if (!isObject(a) || !isObject(b)) return a === b;
  const keys = Object.keys(a);
  if (keys.length !== Object.keys(b).length || Array.isArray(a) !== Array.isArray(b)) return false;
  if (!inAnyOrder || !Array.isArray(a)) {
    return keys.every(key => isSameResult(a[key], b[key], inAnyOrder));
  }
  const unmatched = [...b];
  for (const item of a) {
    const at = unmatched.findIndex(other => isSameResult(item, other, true));
    if (at < 0) return false;
    unmatched.splice(at, 1);
  }
  return true;
}
