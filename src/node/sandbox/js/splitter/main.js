// The whole run.

/** For `JSON.stringify`, which makes null of a NaN, as is wanted of a noisy number. */
function plainData(_, value) {
  if (!isObject(value) || isData(value)) return value;
  return stuck('its result is not plain data. For a Map write Object.fromEntries(map), and for a ' +
    'Set [...set]');
}

function runOnce(program, inputs) {
  const env = { records: arrayOf(new Rows(ROW, null)), ...parsed(inputs) };
  const scope = new Scope(null);
  scope.declare('env', Object.freeze(env));
  for (const [name, value] of Object.entries(env)) scope.declare(name, value);
  scope.declare('liop_main', undefined);
  return invoke(evaluate(program, scope), undefined, []);
}

/** Each argument is JSON. */
function main(tree, table, inputs) {
  const described = parsed(table);
  for (const column of described.columns) columns.set(column.name, column);
  isPooled = described.isPooled;
  isNoisy = described.isNoisy === true;
  ordering.isKnown = described.isOrdered;
  const program = parsed(tree);
  const entry = ['call', 0, ['name', 0, 'liop_main'], [['name', 0, 'env']], true];
  program[5].push(['return', 0, ['chain', 0, entry]]);
  try {
    const result = runOnce(program, inputs);
    // Noisy counts can tie by chance, so their groups stay in the order of their keys.
    if (isNoisy) return JSON.parse(JSON.stringify(result, plainData) ?? 'null');
    // This also finds whatever in the result stands for rows.
    const text = JSON.stringify(result);
    if (ordering.isLookedAt) ordering.tryOthers(text, () => runOnce(program, inputs));
    return result;
  } catch {
    return stuck('it throws an error here. A dry run shows which');
  }
}
