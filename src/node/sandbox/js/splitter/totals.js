// Counts, sums, extremes and ranks over trees of cases, from the node's answers.

function regionWith(tree, value) {
  return regionOf(tree, other => same(other, value));
}

/** The sum over all rows of `amounts`, a tree of numbers, terms and gaps. */
function total(amounts) {
  let sum = 0;
  let gap = null;
  for (const amount of leavesOf(amounts)) {
    if (amount === 0) continue;
    const region = regionWith(amounts, amount);
    let value = amount;
    if (amount instanceof Gap) {
      if (isSurelyEmpty(region)) continue;
      if (amount.kind !== 'total') return new Gap('number', undefined, amount);
      gap = amount;
      value = amount.value;
    }
    const n = value === 0 ? 0 : count(region);
    if (n > 0) sum += value instanceof Term ? sumOf(value, region, n) : value * n;
  }
  return gap === null ? sum : new Gap('total', sum, gap);
}

/** The rules take a sum of `(x - a) * (y - b)` only as its means and moments. */
function sumOf(term, region, n) {
  if (ordering.isKnown || !linear(term).parts.some(part => isOfDeviations(part.term))) {
    const { refused, values } = ask(region.filters, region.keys, 'sum', [term]);
    if (refused === undefined) return released(values.get(JSON.stringify(region.levels)));
  }
  const kink = kinkIn(term);
  if (kink !== undefined) return sumOnEachSide(term, kink, region);
  const { constant, parts } = linear(term);
  let sum = constant * n;
  for (const { weight, term: part } of parts) {
    const [left, right] = part.operands;
    const op = part.op.Arithmetic;
    if (op === 'Power' && right === 2) sum += weight * sumOfProducts(left, left, region, n);
    else if (op === 'Power' && right === 4) sum += weight * sumOfFourthPowers(left, region, n);
    else if (op === 'Multiply') sum += weight * sumOfProducts(left, right, region, n);
    else sum += weight * measured(region, 'sum', [part]);
  }
  return sum;
}

function isOfDeviations({ op, operands }) {
  const isSquare = op.Arithmetic === 'Power' && operands[1] === 2;
  return (isSquare || op.Arithmetic === 'Multiply') &&
    operands.some(it => it instanceof Term && linear(it).constant !== 0);
}

/** An innermost `abs`, `min` or `max` in `value`, of numbers that are never NaN. */
function kinkIn(value) {
  if (!(value instanceof Term)) return undefined;
  const isKink = value.op.Unary === 'abs' || ['Min', 'Max'].includes(value.op.Arithmetic);
  return value.operands.map(kinkIn).find(Boolean) ?? (isKink && value.isFinite ? value : undefined);
}

/** The rules take no such kink, but they do judge each side of a test. */
function sumOnEachSide(term, kink, region) {
  const [a, b = 0] = kink.operands;
  const test = new Term('boolean', { Compare: 'GreaterOrEqual' }, [a, b]);
  const sides = kink.op.Unary === 'abs' ? [a, onNumber('negate', a)] : [a, b];
  if (kink.op.Arithmetic === 'Min') sides.reverse();
  let sum = 0;
  sides.forEach((side, at) => {
    const part = within(region, testOn(test), at === 0);
    const value = substituted(term, kink, side);
    const n = count(part);
    if (n > 0) sum += value instanceof Term ? sumOf(value, part, n) : value * n;
  });
  return sum;
}

function substituted(value, part, other) {
  if (same(value, part)) return other;
  if (!(value instanceof Term) || !value.id.includes(part.id)) return value;
  const operands = value.operands.map(operand => substituted(operand, part, other));
  return finite(new Term(value.type, value.op, operands), value.isFinite);
}

function sumOfFourthPowers(value, region, n) {
  const square = compute('**', value, 2);
  return sumOfProducts(square, square, region, n);
}

/** `value` as a constant plus weighted terms that are no sums. */
function linear(value, weight = 1, form = { constant: 0, parts: [] }) {
  if (typeof value === 'number') {
    form.constant += weight * value;
    return form;
  }
  const [left, right] = value.operands;
  const op = value.op.Arithmetic;
  if (op === 'Add') return linear(right, weight, linear(left, weight, form));
  if (op === 'Subtract') return linear(right, -weight, linear(left, weight, form));
  if (op === 'Multiply' && typeof left === 'number') return linear(right, weight * left, form);
  if (op === 'Multiply' && typeof right === 'number') return linear(left, weight * right, form);
  if (op === 'Divide' && typeof right === 'number') return linear(left, weight / right, form);
  if (value.op.Unary === 'negate') return linear(left, -weight, form);
  form.parts.push({ weight, term: value });
  return form;
}

function sumOfProducts(left, right, region, n) {
  const [first, second] = [linear(left), linear(right)];
  const meanOf = form => form.parts.reduce(
    (mean, { weight, term }) => mean + weight * measured(region, 'sum', [term]) / n, form.constant);
  let sum = n * meanOf(first) * meanOf(second);
  for (const a of first.parts) {
    for (const b of second.parts) {
      if (n > 1) sum += a.weight * b.weight * (n - 1) * covariance(a.term, b.term, region);
    }
  }
  return sum;
}

function covariance(a, b, region) {
  const variances = [a, b].map(term => measured(region, 'variance', [term]));
  if (a.id === b.id) return variances[0];
  if (variances.includes(0)) return 0;
  const correlation = measured(region, 'correlation', a.id < b.id ? [a, b] : [b, a]);
  return correlation * Math.sqrt(variances[0]) * Math.sqrt(variances[1]);
}

/** The 'min' or 'max' of `start` and of `values`, a tree in which rows may be absent. */
function extreme(name, values, start) {
  let found = start;
  let gap = null;
  for (const value of leavesOf(values)) {
    if (value === ABSENT) continue;
    const region = regionWith(values, value);
    if (isSurelyEmpty(region)) continue;
    if (value instanceof Gap) gap = value;
    else if (!isNumeric(value)) stuck('it takes the least or greatest of what is no number');
    else if (count(region) > 0) found = Math[name](found, extremeOf(name, value, region));
  }
  const isHarmless = gap === null || (gap.value === 0 && Math[name](found, 0) === found);
  return isHarmless ? found : new Gap('number', undefined, gap);
}

function extremeOf(name, term, region) {
  if (!(term instanceof Term)) return term;
  const { values } = accepted(ask(region.filters, region.keys, name, [term]));
  const value = values.get(JSON.stringify(region.levels));
  if (typeof value === 'number') return value;
  return stuck('the disclosure rules withhold a least or greatest value that too few people ' +
    'share. Sort the values, and read the 5th or 95th percentile');
}

/** The value of `term` that has `rank` others below it. */
function valueAtRank(term, region, rank) {
  const last = count(region) - 1;
  return measured(region, { quantile: last === 0 ? 0 : rank / last }, [term]);
}
