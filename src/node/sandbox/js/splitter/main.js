// The whole run. JavaScript lists groups in the order of their first rows, and that order would
// tell what those rows hold. So the logic runs with the groups in three orders, and is answered
// only if it gives the same each time.

const TOLERANCE = 1e-9;

const ordering = {
  /** Whether the node tells the true order. */
  isKnown: false,
  /** How many runs came before this one. */
  trial: 0,
  /** The first line that made groups, if one did. */
  line: null,

  get isOnTrial() {
    return this.trial > 0;
  },

  /** `groups` in the order of their first rows, or in this trial's. */
  arrange(groups, regionOfGroup) {
    if (groups.length < 2) return groups;
    if (this.isKnown) {
      const rows = firstRows(groups.map(regionOfGroup));
      const places = new Map(groups.map((group, at) => [group, rows[at]]));
      return groups.toSorted((a, b) => places.get(a) - places.get(b));
    }
    this.line ??= line;
    if (this.trial === 0) return groups;
    return this.trial === 1 ? groups.toReversed() : [...groups.slice(1), groups[0]];
  },

  refuse() {
    stuck('the result depends on the order in which these groups first appear, which tells of ' +
      'single rows. Return an object, or sort them, with ties by key, as in ' +
      'Object.entries(groups).sort()', this.line);
  },
};

/** Whether two results differ only in the order of keys, and in the last digits of sums. */
function isSameResult(a, b) {
  if (typeof a === 'number' && typeof b === 'number') {
    return Math.abs(a - b) <= TOLERANCE * Math.max(Math.abs(a), Math.abs(b), TOLERANCE);
  }
  if (!isObject(a) || !isObject(b)) return a === b;
  const keys = Object.keys(a);
  return keys.length === Object.keys(b).length && keys.every(key => isSameResult(a[key], b[key]));
}

function runOnce(program, inputs) {
  const env = { records: arrayOf(new Rows(ROW, null)), ...JSON.parse(inputs) };
  const scope = new Scope(null);
  scope.declare('env', Object.freeze(env));
  for (const [name, value] of Object.entries(env)) scope.declare(name, value);
  scope.declare('liop_main', undefined);
  return invoke(evaluate(program, scope), undefined, []);
}

/** Each argument is JSON. */
function main(tree, table, inputs) {
  const described = JSON.parse(table);
  for (const column of described.columns) columns.set(column.name, column);
  isPooled = described.isPooled;
  ordering.isKnown = described.isOrdered;
  const program = JSON.parse(tree);
  const entry = ['call', 0, ['name', 0, 'liop_main'], [['name', 0, 'env']], true];
  program[5].push(['return', 0, ['chain', 0, entry]]);
  try {
    const result = runOnce(program, inputs);
    // This also finds whatever in the result stands for rows.
    const asData = value => JSON.parse(JSON.stringify(value) ?? 'null');
    const first = asData(result);
    while (ordering.line !== null && ordering.trial < 2) {
      ordering.trial += 1;
      if (!isSameResult(first, asData(runOnce(program, inputs)))) ordering.refuse();
    }
    return result;
  } catch {
    return stuck('it throws an error here. A dry run shows which');
  }
}
