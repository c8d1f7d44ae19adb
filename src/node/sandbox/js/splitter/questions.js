// Turns cases into plans, and asks them of the node.

const FEW_PEOPLE = 'the disclosure rules withhold a number that it needs, which rests on too few ' +
  'people or is too close to an earlier answer. Use larger groups, or write a plan, which shows ' +
  'all the other numbers';
const SMALL_GROUPS = 'it groups by a value that too few people share, and the disclosure rules ' +
  'leave such groups out. Use wider bands, or write a plan, which shows the other groups';
/** The most values that a result may hold by default. */
const MAX_LEVELS = 256;
const WITHHELD = 'withheld';
const WHOLE_TABLE = { filters: [], keys: [], levels: [] };

/** By plan. They last from one run of the logic to the next. */
const answers = new Map();
/** Whether they are of several tables. A group may then lack the people of one. */
let isPooled = false;

function negation(test) {
  return new Term('boolean', 'Not', [test]);
}

function oneOf(term, members) {
  return new Term('boolean', { OneOf: members }, [asText(term)]);
}

/** Tests that all hold just where `tree`, which has only true and false in it, is true. It is null
 * if that is nowhere. */
function testsOf(tree) {
  if (!(tree instanceof Cases)) return tree === true ? [] : null;
  const { kind, term } = tree.variable;
  const options = [];
  if (kind === 'test') {
    options.push({ when: term, tests: testsOf(tree.branches.get(true)) });
    options.push({ when: negation(term), tests: testsOf(tree.branches.get(false)) });
  } else {
    const levels = [...tree.branches.keys()];
    for (const value of distinct([...tree.branches.values()])) {
      const own = levels.filter(level => same(tree.branches.get(level), value));
      options.push({ when: oneOf(term, own), tests: testsOf(value) });
    }
    options.push({ when: negation(oneOf(term, levels)), tests: testsOf(tree.rest) });
  }
  const open = options.filter(option => option.tests !== null);
  if (open.length === 0) return null;
  // The rules judge `(a || b) && c` by fewer and larger sets than `a && c || !a && b && c`.
  const isCommon = test => open.every(option => option.tests.some(other => same(other, test)));
  const common = open[0].tests.filter(isCommon);
  const others = option => option.tests.filter(test => !isCommon(test));
  const free = open.filter(option => others(option).length === 0);
  if (free.length === options.length) return common;
  const isOtherwise = kind === 'test' && open.length === 2 && free.length === 1;
  const parts = [...free, ...open.filter(option => !free.includes(option))].map((option, at) =>
    joined('And', isOtherwise && at === 1 ? others(option) : [option.when, ...others(option)]));
  return [joined('Or', parts), ...common];
}

function joined(op, tests) {
  return tests.reduce((first, second) => new Term('boolean', op, [first, second]));
}

function within(region, variable, level) {
  const { kind, term } = variable;
  if (kind === 'key') {
    return { ...region, keys: [...region.keys, term], levels: [...region.levels, level] };
  }
  return { ...region, filters: [...region.filters, level ? term : negation(term)] };
}

/** The rows that the assumptions hold for: one group of a plan's filters and keys. */
function currentRegion() {
  let region = WHOLE_TABLE;
  for (const { variable, level } of path) {
    if (variable.kind !== 'state') region = within(region, variable, level);
  }
  return region;
}

/** The rows whose value in `values` is `wanted`, or null if there can be none. */
function regionOf(values, wanted) {
  let tree = forAllRows(() => over(values, wanted));
  let region = WHOLE_TABLE;
  while (tree instanceof Cases) {
    const open = [...tree.branches].filter(([, value]) => value !== false && value !== NONE);
    if (open.length !== 1 || (tree.rest !== false && tree.rest !== NONE)) break;
    region = within(region, tree.variable, open[0][0]);
    tree = open[0][1];
  }
  const tests = testsOf(tree);
  return tests === null ? null : { ...region, filters: [...region.filters, ...tests] };
}

function planOf(filters, keys, measure, terms) {
  const metric = `{"name":"value","measure":${JSON.stringify(measure)},` +
    `"arguments":[${terms.map(idOf)}],"bounds":[${terms.map(() => 'null')}],${PLACE}}`;
  const named = keys.map((key, at) => `["key${at}",${key.id}]`);
  return `{"filters":[${filters.map(idOf)}],"keys":[${named}],"metrics":[${metric}]}`;
}

/** The node's answer: `groups`, with `values` by key, or else why it `refused`. */
function ask(filters, keys, measure, terms) {
  const plan = planOf(filters, keys, measure, terms);
  if (!answers.has(plan)) {
    if (ordering.isOnTrial) ordering.refuse();
    const answer = JSON.parse(send(`{"plan":${plan}}`));
    const entries = answer.groups?.map(group => [JSON.stringify(group.key), group.values[0]]);
    answer.values = new Map(entries);
    answers.set(plan, answer);
  }
  return answers.get(plan);
}

function accepted(answer) {
  if (answer.refused !== undefined) stuck(answer.refused.replace(/^line \d+, column \d+: /, ''));
  return answer;
}

function released(value) {
  if (value === WITHHELD || value === undefined) stuck(FEW_PEOPLE);
  return value;
}

/** A statistic of `terms` over a region that has rows. */
function measured(region, measure, terms) {
  const { values } = accepted(ask(region.filters, region.keys, measure, terms));
  return released(values.get(JSON.stringify(region.levels)));
}

function countUnlessWithheld(region) {
  if (region === null) return 0;
  const answer = accepted(ask(region.filters, region.keys, 'count', []));
  const found = answer.values.get(JSON.stringify(region.levels));
  if (region.keys.length === 0 || (found !== undefined && !isPooled)) return found ?? WITHHELD;
  const wider = { ...region, keys: region.keys.slice(0, -1), levels: region.levels.slice(0, -1) };
  return showsAll(answer, wider) ? found ?? 0 : WITHHELD;
}

function count(region) {
  return released(countUnlessWithheld(region));
}

function isSurelyEmpty(region) {
  return countUnlessWithheld(region) === 0;
}

function groupsIn(answer, region) {
  return answer.groups.filter(group => region.levels.every((level, at) => level === group.key[at]));
}

/** Whether the counts by one more key account for every row of `region`. */
function showsAll(answer, region) {
  if (!answer.mayLackGroups) return true;
  const counts = groupsIn(answer, region).map(group => group.values[0]);
  if (counts.includes(WITHHELD)) return false;
  return counts.reduce((total, n) => total + n, 0) === countUnlessWithheld(region);
}

/** The levels that a key has among the rows that the assumptions hold for. */
function levelsOf(variable) {
  const region = currentRegion();
  const answer = accepted(ask(region.filters, [...region.keys, variable.term], 'count', []));
  if (!showsAll(answer, region)) stuck(SMALL_GROUPS);
  const groups = groupsIn(answer, region);
  if (groups.length > MAX_LEVELS) stuck(`it has over ${MAX_LEVELS} groups. Write a plan`);
  return groups.map(group => group.key.at(-1));
}

/** The place of each region's first row. Only logic that may have the rows is told. */
function firstRows(regions) {
  const plans = regions.map(({ filters, keys, levels }) =>
    planOf([...filters, ...keys.map((key, at) => oneOf(key, [levels[at]]))], [], 'count', []));
  const rows = JSON.parse(send(`{"first_rows":[${plans}]}`));
  return rows.length === regions.length && !rows.includes(null) ? rows : stuck(ONE_ROW);
}
