// Turns cases into plans, and asks them of the node.

const FEW_PEOPLE = 'the disclosure rules withhold a number that it needs, which rests on too few ' +
  'people or is too close to an earlier answer. Use larger groups, or write a plan, which shows ' +
  'all the other numbers';
const SMALL_GROUPS = 'it groups by a value that too few people share, and the disclosure rules ' +
  'leave such groups out. Use wider bands, or write a plan, which shows the other groups';
/** The most values that a result may hold by default. */
const MAX_LEVELS = 256;
const MAX_LIKELY_SUMS = 2;
const COUNT = `"measure":"count","arguments":[],"bounds":[],${PLACE}`;
const WITHHELD = 'withheld';
const WHOLE_TABLE = { filters: [], keys: [], levels: [] };

/** By plan. They last from one run of the logic to the next. */
const answers = new Map();
/** Whether they are of several tables. A group may then lack the people of one. */
let isPooled = false;
/** Whether they are of a private table. Any column may then have nulls, and a listed group may have
 * no rows. */
let isNoisy = false;

function negation(test) {
  return new Term('boolean', 'Not', [test]);
}

function oneOf(term, members) {
  return new Term('boolean', { OneOf: members.toSorted() }, [asText(term)]);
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

function within({ filters, keys, levels }, { kind, term }, level) {
  if (kind === 'key') return { filters, keys: keys.concat(term), levels: levels.concat(level) };
  return { filters: filters.concat(level ? term : negation(term)), keys, levels };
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
  const region = regionWhere(forAllRows(() => over(values, wanted)));
  if (region === null || groupInHand === null) return region;
  return within(region, groupInHand.variable, groupInHand.level);
}

function regionWhere(truths) {
  let tree = truths;
  let region = WHOLE_TABLE;
  while (tree instanceof Cases) {
    const open = [];
    tree.branches.forEach((value, level) => value !== false && value !== NONE && open.push(level));
    if (open.length !== 1 || (tree.rest !== false && tree.rest !== NONE)) break;
    region = within(region, tree.variable, open[0]);
    tree = tree.branches.get(open[0]);
  }
  if (tree === true) return region;
  const tests = testsOf(tree);
  return tests === null ? null : { ...region, filters: [...region.filters, ...tests] };
}

/** The filters and keys of a plan, as JSON. */
function idOfRegion({ filters, keys }) {
  let id = '"filters":[';
  for (let at = 0; at < filters.length; at++) id += (at === 0 ? '' : ',') + filters[at].id;
  id += '],"keys":[';
  for (let at = 0; at < keys.length; at++) {
    id += `${at === 0 ? '' : ','}["key${at}",${keys[at].id}]`;
  }
  return `${id}]`;
}

/** A metric as JSON, but for its name. */
function metricOf(measure, terms) {
  if (terms.length === 0) return COUNT;
  const values = terms.map(idOf).join();
  const bounds = terms.length === 1 ? 'null' : 'null,null';
  const name = JSON.stringify(measure);
  return `"measure":${name},"arguments":[${values}],"bounds":[${bounds}],${PLACE}`;
}

function planOf(region, metrics) {
  const named = metrics.map((metric, at) => `{"name":"value${at === 0 ? '' : at}",${metric}}`);
  return `{${region},"metrics":[${named}]}`;
}

/** The node's answer: `groups`, with `values` by key, or else why it `refused`. */
function ask(filters, keys, measure, terms) {
  const region = idOfRegion({ filters, keys });
  const metric = metricOf(measure, terms);
  const earlier = answers.get(region + metric);
  if (earlier !== undefined) return earlier;
  if (ordering.isOnTrial) ordering.refuse();
  // A plan would take the two rows of a comparator for one.
  if (region.includes(OTHER_PLACE)) stuck(SORT_BY_ONE);
  const sums = ordering.isKnown && metric === COUNT ? likelySums(region) : [];
  if (sums.length === 0 || !askAll(region, [metric, ...sums])) askAll(region, [metric]);
  return answers.get(region + metric);
}

/** Where no rule keeps a history, one pass over the rows gives a count and what may follow it. */
function likelySums(region) {
  const numbers = [...columns.values()].filter(column => column.type === 'number');
  const terms = numbers.map(column => columnTerm(column.name, PLACE));
  const untested = terms.filter(term => !region.includes(term.id));
  return untested.length > MAX_LIKELY_SUMS ? [] : untested.map(term => metricOf('sum', [term]));
}

/** Keeps the answer for each metric, and says whether the node gave them. */
function askAll(region, metrics) {
  const answer = parsed(send(`{"plan":${planOf(region, metrics)}}`));
  const isGiven = answer.refused === undefined;
  if (!isGiven && metrics.length > 1) return false;
  metrics.forEach((metric, at) => {
    const values = new Map();
    answer.groups?.forEach(group => values.set(JSON.stringify(group.key), group.values[at]));
    answers.set(region + metric, { ...answer, values });
  });
  return isGiven;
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
  if (found === WITHHELD && answer.hidesZero && isEmptyBySubtraction(region)) return 0;
  if (region.keys.length === 0 || (found !== undefined && !isPooled)) return found ?? WITHHELD;
  const wider = { ...region, keys: region.keys.slice(0, -1), levels: region.levels.slice(0, -1) };
  return showsAll(answer, wider) ? found ?? 0 : WITHHELD;
}

/** A consortium withholds a count of nobody. It is 0 if one of its tests fails wherever the others
 * pass. */
function isEmptyBySubtraction({ filters, keys, levels }) {
  const told = tests => accepted(ask(tests, keys, 'count', [])).values.get(JSON.stringify(levels));
  return filters.some(test => {
    const others = filters.filter(other => other !== test);
    const all = told(others);
    return typeof all === 'number' && all === told([...others, negation(test)]);
  });
}

function count(region) {
  return released(countUnlessWithheld(region));
}

function hasRows(region) {
  // The node has told which columns have a missing value, however few they are.
  const isOfNulls = !isPooled && !isNoisy && region?.keys.length === 0 &&
    region.filters.length === 1 && region.filters[0].missing !== undefined;
  return isOfNulls || count(region) > 0;
}

function isSurelyEmpty(region) {
  return isNoisy ? region === null : countUnlessWithheld(region) === 0;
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

/** The levels that `term` has in `region`. */
function levelsIn(region, term) {
  const answer = accepted(ask(region.filters, [...region.keys, term], 'count', []));
  if (!showsAll(answer, region)) stuck(SMALL_GROUPS);
  const groups = groupsIn(answer, region);
  if (groups.length > MAX_LEVELS) stuck(`it has over ${MAX_LEVELS} groups. Write a plan`);
  return groups.map(group => group.key.at(-1));
}

/** The place of each region's first row. Only logic that may have the rows is told. */
function firstRows(regions) {
  const plans = regions.map(({ filters, keys, levels }) => {
    const tests = filters.concat(keys.map((key, at) => oneOf(key, [levels[at]])));
    return planOf(idOfRegion({ filters: tests, keys: [] }), [COUNT]);
  });
  const rows = parsed(send(`{"first_rows":[${plans}]}`));
  return rows.length === regions.length && !rows.includes(null) ? rows : stuck(ONE_ROW);
}
