//! What a plan's numbers are made of, worked out with no row. A plan that has no outline waits for
//! the steward.

use std::collections::BTreeSet;

use super::conditions::{self, MAX_CASES, Outcome};
use super::durations::is_of_one_quantity;
use super::folding::folded;
use super::literal::{Condition, Split};
use super::obstacle::{Cause, Obstacle};
use super::plain::Plain;
use super::{birthdays, derived};
use crate::base::schema::{Scalar, Schema};
use crate::node::table::Table;
use crate::query::{Derived, Expr, Measure, Metric, Op, Plan, ages, every_part};
use crate::stats::{AnyStatistic, RestsOn, registry};

/// Every subset of one number's tests is checked, so their count has a limit.
const MAX_TESTED: usize = 7;

pub struct Outline {
    /// The related table whose rows it takes, if it takes those of one.
    pub table: Option<String>,
    pub derived: Vec<Derived>,
    /// The ages, and the tests of them, that step at fixed dates.
    pub ages: Vec<Expr>,
    /// The rows that pass the filters are those of these conditions, which do not overlap.
    pub filter: Vec<Condition>,
    pub keys: Vec<Expr>,
    pub metrics: Vec<MetricOutline>,
}

pub struct MetricOutline {
    pub statistic: &'static dyn AnyStatistic,
    pub measure: Measure,
    pub arguments: Vec<Argument>,
    /// Its plan has other metrics, and many kinds of those would show a group's size.
    pub is_beside_others: bool,
}

pub struct Argument {
    pub whole: Expr,
    /// A histogram's has none, as its bins are its cases.
    pub pieces: Vec<Piece>,
}

/// One case of an argument.
#[derive(Clone)]
pub struct Piece {
    pub when: Condition,
    pub value: Value,
}

#[derive(Clone)]
pub enum Value {
    Constant(Scalar),
    /// What a statistic of numbers takes.
    Plain(Expr, Plain),
    /// A column of any type, for a statistic that only counts.
    Counted(Expr),
}

impl Outline {
    /// The plan has passed its type check against `schema`.
    pub fn of(plan: &Plan, schema: &Schema) -> Result<Self, Obstacle> {
        let no_rows = Table::mock(schema.clone(), 0);
        let whole = Vec::from_iter(plan.expressions().map(|expr| folded(expr, &no_rows)));
        let parts = every_part(&whole);
        let most_tested = MAX_TESTED - tested_within(plan, &parts, schema)?.saturating_sub(1);
        let mut filter = vec![Vec::new()];
        for test in &plan.filters {
            let cases = conditions::of_test(&folded(test, &no_rows), Outcome::True)?;
            filter = conditions::both(test, &filter, &cases)?;
        }
        let keys: Vec<_> = plan
            .keys
            .iter()
            .map(|(_, key)| folded(key, &no_rows))
            .collect();
        for key in &keys {
            for value in [Scalar::Null, Scalar::Boolean(true), Scalar::Boolean(false)] {
                conditions::of_key(key, &value, schema)?;
            }
        }
        let mut metrics = Vec::new();
        for metric in &plan.metrics {
            let outline = MetricOutline::of(metric, plan.metrics.len() > 1, &no_rows)?;
            let by_keys: BTreeSet<_> = keys.iter().flat_map(Expr::columns).collect();
            let pieces = outline
                .arguments
                .iter()
                .flat_map(|argument| &argument.pieces);
            let longest = pieces
                .map(|piece| tested(&piece.when))
                .max_by_key(BTreeSet::len)
                .unwrap_or_default();
            let by_filter: BTreeSet<_> = filter
                .iter()
                .flat_map(|condition| tested(condition))
                .collect();
            if (&(&by_keys | &by_filter) | &longest).len() > most_tested || filter.len() > MAX_CASES
            {
                return Err(Obstacle {
                    at: metric.at,
                    cause: Cause::TooManyCases,
                });
            }
            metrics.push(outline);
        }
        Ok(Self {
            table: plan.table.clone(),
            derived: plan.derived().into_iter().cloned().collect(),
            ages: birthdays::on_fixed_days(&parts, &no_rows)?,
            filter,
            keys,
            metrics,
        })
    }

    /// Those of its filter and its keys.
    pub fn tests_of_groups(&self) -> Condition {
        let mut tests = self.filter.concat();
        let mut waiting = Vec::from_iter(self.keys.iter().rev());
        while let Some(part) = waiting.pop() {
            if is_of_one_quantity(part) || matches!(part.op, Op::Compare(_)) {
                tests.push(Split::Truth(part.clone()).at(vec![Scalar::Boolean(true)]));
            } else {
                waiting.extend(part.operands.iter().rev());
            }
        }
        tests
    }

    /// Those inside its metrics' arguments.
    pub fn tests_of_cells(&self) -> Condition {
        let arguments = self.metrics.iter().flat_map(|metric| &metric.arguments);
        let pieces = arguments.flat_map(|argument| &argument.pieces);
        pieces.flat_map(|piece| piece.when.clone()).collect()
    }

    /// The conditions that make up the group of this key, unless they are too many.
    pub fn group(&self, key: &[Scalar], schema: &Schema) -> Option<Vec<Condition>> {
        let mut all = self.filter.clone();
        for (expr, value) in self.keys.iter().zip(key) {
            let own = conditions::of_key(expr, value, schema).ok()?;
            if own.len() * all.len() > MAX_CASES {
                return None;
            }
            all = conditions::crossed(&all, &own);
        }
        Some(all)
    }
}

impl Piece {
    /// Whether its rows each add the same to a number, which so tells how many they are.
    pub fn is_tallied(&self) -> bool {
        let nothing = [Scalar::Null, Scalar::Boolean(false), Scalar::Number(0.0)];
        matches!(&self.value, Value::Constant(value) if !nothing.contains(value))
    }
}

impl Value {
    pub fn has_a_tunable_order(&self) -> bool {
        matches!(self, Self::Plain(_, plain) if plain.products().count() > 1 && !plain.is_fixed())
    }
}

impl MetricOutline {
    pub fn rests_on(&self) -> RestsOn<'_> {
        self.statistic.rests_on(&self.measure)
    }

    /// Its plain values that are more than a column.
    pub fn computed_values(&self) -> Vec<&Expr> {
        let mut values = Vec::new();
        for argument in &self.arguments {
            if matches!(self.rests_on(), RestsOn::Bins(_)) {
                values.push(&argument.whole);
            }
            for piece in &argument.pieces {
                if let Value::Plain(expr, _) = &piece.value {
                    values.push(expr);
                }
            }
        }
        values.retain(|value| !value.operands.is_empty());
        values
    }

    fn of(metric: &Metric, is_beside_others: bool, no_rows: &Table) -> Result<Self, Obstacle> {
        let unknown = Obstacle {
            at: metric.at,
            cause: Cause::NotSmooth,
        };
        let statistic = registry::find(&metric.measure).map_err(|_| unknown)?;
        let mut arguments = Vec::new();
        for argument in &metric.arguments {
            let whole = folded(argument, no_rows);
            let pieces = pieces(&whole, statistic.rests_on(&metric.measure), no_rows)?;
            arguments.push(Argument { whole, pieces });
        }
        if mixes_ages(&arguments, &no_rows.schema) {
            return Err(Obstacle {
                at: metric.at,
                cause: Cause::MixedAges,
            });
        }
        Ok(Self {
            statistic,
            measure: metric.measure.clone(),
            arguments,
            is_beside_others,
        })
    }
}

/// Whether an exact age could be weighted by a whole one. Two such sums would differ by the exact
/// ages of those with a birthday between them, who may be one person.
fn mixes_ages(arguments: &[Argument], schema: &Schema) -> bool {
    let pieces = arguments.iter().flat_map(|argument| &argument.pieces);
    let values = Vec::from_iter(pieces.filter_map(|piece| match &piece.value {
        Value::Plain(expr, _) => Some(expr),
        Value::Constant(_) | Value::Counted(_) => None,
    }));
    let mut parts = Vec::new();
    for value in &values {
        value.walk(&mut |part| parts.push(part));
    }
    values.iter().any(|value| ages::is_exact(value, schema))
        && parts.iter().any(|part| ages::makes_coarse(part, schema))
}

/// The most tests that one of the plan's derived columns has, if the rules can follow each of those
/// and each test of an age.
fn tested_within(plan: &Plan, parts: &[&Expr], schema: &Schema) -> Result<usize, Obstacle> {
    // What is inside a derived column has no place of its own.
    let first_place = parts
        .iter()
        .filter(|part| matches!(part.op, Op::Derived(_)));
    let first_place = first_place.map(|part| part.at).max().unwrap_or_default();
    let is_fine = |test: &Expr| ages::is_exact(test, schema);
    let fine = parts
        .iter()
        .copied()
        .find(|part| ages::cuts_finely(part, schema));
    let filters = plan.derived().into_iter().map(|derived| &derived.filter);
    if let Some(test) = fine.or(plan
        .filters
        .iter()
        .chain(filters)
        .find(|test| is_fine(test)))
    {
        let at = if test.at.line == 0 {
            first_place
        } else {
            test.at
        };
        return Err(Obstacle {
            at,
            cause: Cause::FineAge,
        });
    }
    let mut most = 0;
    for part in parts {
        let Op::Derived(derived) = &part.op else {
            continue;
        };
        let at = if part.at.line == 0 {
            first_place
        } else {
            part.at
        };
        let tested = derived::check(derived, schema).map_err(|it| Obstacle { at, ..it })?;
        if tested > MAX_TESTED {
            return Err(Obstacle {
                at,
                cause: Cause::TooManyCases,
            });
        }
        most = most.max(tested);
    }
    Ok(most)
}

fn pieces(argument: &Expr, rests_on: RestsOn, no_rows: &Table) -> Result<Vec<Piece>, Obstacle> {
    let only_counts = match rests_on {
        RestsOn::Bins(edges) => return check_bins(argument, edges).map(|()| Vec::new()),
        RestsOn::Presence | RestsOn::DistinctValues => true,
        RestsOn::Powers(_)
        | RestsOn::Rank(_)
        | RestsOn::Knots
        | RestsOn::Products
        | RestsOn::Fit
        | RestsOn::Curve(_) => false,
    };
    let mut pieces = Vec::new();
    for case in conditions::of_value(argument, &no_rows.schema)? {
        let expr = folded(&case.value, no_rows);
        let value = match &expr.op {
            Op::Constant(constant) => Value::Constant(constant.clone()),
            Op::Column(_) | Op::Derived(_) if only_counts => Value::Counted(expr),
            // The values of a step could be counted to find one person on its far side.
            _ if matches!(rests_on, RestsOn::DistinctValues) => {
                return Err(Obstacle::new(&expr, Cause::NotAColumn));
            }
            _ => Value::Plain(expr.clone(), Plain::of(&expr)?),
        };
        pieces.push(Piece {
            when: case.when,
            value,
        });
    }
    if matches!(
        rests_on,
        RestsOn::Rank(_) | RestsOn::Knots | RestsOn::DistinctValues
    ) && is_padded(&pieces)
    {
        return Err(Obstacle::new(argument, Cause::Padded));
    }
    Ok(pieces)
}

/// Whether a column's values stand beside others that the agent chose. Those would count as people
/// on one side of a rank, and so make a quantile of the column's extreme.
fn is_padded(pieces: &[Piece]) -> bool {
    let values = pieces.iter().map(|piece| &piece.value);
    let mut present = values.filter(|value| !matches!(value, Value::Constant(Scalar::Null)));
    present.clone().count() > 1 && present.any(|value| !matches!(value, Value::Constant(_)))
}

/// The bins of one column are sets of that column's values. Of several, each edge is a test.
fn check_bins(argument: &Expr, edges: &[f64]) -> Result<(), Obstacle> {
    let plain = Plain::of(argument)?;
    if argument.columns().len() > 1 && !edges.iter().all(|edge| plain.is_cut_roundly_at(*edge)) {
        return Err(Obstacle::new(argument, Cause::FineThreshold));
    }
    Ok(())
}

fn tested(condition: &Condition) -> BTreeSet<&str> {
    condition
        .iter()
        .flat_map(|literal| literal.columns())
        .map(String::as_str)
        .collect()
}
