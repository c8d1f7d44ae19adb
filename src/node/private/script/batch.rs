//! Gathers the needs that have the same keys into one private plan, and divides the epsilon.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::need::{Need, Statistic, distinct, place_of};
use crate::base::error::{Error, Result};
use crate::base::policy::{Cost, LEAST_EPSILON};
use crate::base::schema::{Scalar, Schema};
use crate::base::util::{clipped, json_text};
use crate::node::private::cost::epsilon_of;
use crate::node::private::declared;
use crate::node::private::design::Scope;
use crate::node::private::plan::PrivatePlan;
use crate::node::sandbox::Task;
use crate::query::{Comparison, Expr, Measure, Metric, Op, Parameter, Plan, Position};
use crate::stats::registry;

const MAX_PLANS: usize = 8;
const MAX_LABEL_CHARS: usize = 50;

pub struct Batch {
    pub plan: PrivatePlan,
    /// One for each of the plan's metrics.
    pub needs: Vec<Need>,
}

/// The plans that give `needs`, of the rows that have a value in each `complete` column. Together
/// they spend the query's epsilon.
pub fn gather(needs: Vec<Need>, complete: &BTreeSet<String>, task: &Task) -> Result<Vec<Batch>> {
    let mut by_keys: BTreeMap<String, BTreeMap<String, Need>> = BTreeMap::new();
    let totals: Vec<_> = needs.iter().map(Need::total).collect();
    let incomplete = incomplete_rows(complete);
    for need in needs.into_iter().chain(totals).chain(incomplete.clone()) {
        let own = by_keys.entry(json_text(&need.keys)).or_default();
        own.insert(need.name(), need);
    }
    if by_keys.len() > MAX_PLANS {
        return Err(Error::invalid(format!(
            "it groups the rows in more than {} ways. Ask for fewer numbers at once",
            MAX_PLANS - 1
        )));
    }
    let epsilon = epsilon_of(task.query.epsilon, task.policy)?;
    let mut left = Cost::new(epsilon, 0.0).micro_epsilon;
    let mut weights: u64 = by_keys
        .values()
        .flat_map(BTreeMap::values)
        .map(weight)
        .sum();
    let schema = &task.table.schema;
    let mut batches = Vec::new();
    for needs in by_keys.into_values() {
        let needs: Vec<_> = needs.into_values().collect();
        let own: u64 = needs.iter().map(weight).sum();
        let share = left * own / weights;
        left -= share;
        weights -= own;
        let share = share as f64 / Cost::EPSILON_UNITS as f64;
        if share < LEAST_EPSILON {
            return Err(Error::invalid(
                "its epsilon is too small to divide among its plans",
            ));
        }
        let plan = plan_of(&needs, incomplete.as_ref(), schema)?;
        if registry::check(&plan, schema)?
            .columns
            .iter()
            .any(|at| !task.vetted.columns().contains(at))
        {
            return Err(Error::invalid(
                "it reads a column that the query does not name",
            ));
        }
        batches.push(Batch {
            plan: PrivatePlan::new(&plan, schema, task.policy, Some(share), Scope::Alone)?,
            needs,
        });
    }
    // The first chooses the cap on rows for all, so it should have the most to choose with.
    batches.sort_by_key(|batch| Reverse(batch.plan.cost().micro_epsilon));
    Ok(batches)
}

/// The count of the rows that lack a value in one of these columns, if there are any such columns.
pub fn incomplete_rows(columns: &BTreeSet<String>) -> Option<Need> {
    let tests = columns.iter().map(|name| {
        Expr::new(
            Op::Compare(Comparison::Equal),
            vec![Expr::of_column(name), constant(Scalar::Null)],
        )
    });
    Some(Need {
        filters: vec![joined(&Op::Or, &tests.collect::<Vec<_>>())?],
        keys: Vec::new(),
        statistic: Statistic::Count,
        arguments: Vec::new(),
    })
}

/// About in proportion to what a plan gives it. Groups are smaller than the table, and get more.
fn weight(need: &Need) -> u64 {
    let own = match need.statistic {
        Statistic::Count => 1,
        Statistic::Mean | Statistic::Quantile(_) => 2,
        Statistic::Variance => 3,
        Statistic::Correlation => 4,
    };
    if need.keys.is_empty() { own } else { 3 * own }
}

/// The tests that all needs share are its filters. Each metric makes its other tests itself.
fn plan_of(needs: &[Need], incomplete: Option<&Need>, schema: &Schema) -> Result<Plan> {
    let mut tests = Vec::new();
    for need in needs {
        let is_complete = incomplete
            .filter(|incomplete| incomplete.name() != need.name())
            .map(|incomplete| Expr::new(Op::Not, incomplete.filters.clone()));
        tests.push(distinct(need.filters.iter().cloned().chain(is_complete)));
    }
    let mut plan = Plan::default();
    for test in &tests[0] {
        if tests.iter().all(|own| place_of(test, own).is_some()) {
            plan.filters.push(test.clone());
        }
    }
    for (at, key) in needs[0].keys.iter().enumerate() {
        plan.keys.push((format!("key {at}"), key.clone()));
    }
    for (at, (need, mut own)) in needs.iter().zip(tests).enumerate() {
        own.retain(|test| place_of(test, &plan.filters).is_none());
        let mut metric = metric_of(need, at);
        if let Some(test) = joined(&Op::And, &own) {
            restrict(&mut metric, &test, schema)?;
        }
        plan.metrics.push(metric);
    }
    Ok(plan)
}

/// Its name is for the notes on it.
fn metric_of(need: &Need, at: usize) -> Metric {
    let mut measure = Measure::named(need.statistic.name());
    if let Statistic::Quantile(q) = need.statistic {
        measure.parameter = Some(Parameter::Number(q));
    }
    let columns: Vec<_> = need.arguments.iter().flat_map(Expr::columns).collect();
    let label = clipped(
        &format!("{} {}", measure.name, columns.join(" ")),
        MAX_LABEL_CHARS,
    );
    Metric {
        name: format!("{} #{}", label.trim_end(), at + 1),
        measure,
        arguments: need.arguments.clone(),
        bounds: vec![None; need.arguments.len()],
        at: Position::default(),
    }
}

/// Makes each argument null where `test` fails. It keeps the bounds that the steward gave it.
fn restrict(metric: &mut Metric, test: &Expr, schema: &Schema) -> Result<()> {
    for at in 0..metric.arguments.len() {
        metric.bounds[at] =
            declared::range(metric, at, schema)?.map(|range| [range.low, range.high]);
    }
    if metric.arguments.is_empty() {
        metric.arguments.push(constant(Scalar::Number(1.0)));
        metric.bounds.push(None);
    }
    for argument in &mut metric.arguments {
        let operands = vec![test.clone(), argument.clone(), constant(Scalar::Null)];
        *argument = Expr::new(Op::Choose, operands);
    }
    Ok(())
}

/// As a balanced tree, since a plan's depth is limited.
fn joined(op: &Op, tests: &[Expr]) -> Option<Expr> {
    if tests.len() < 2 {
        return tests.first().cloned();
    }
    let (left, right) = tests.split_at(tests.len() / 2);
    Some(Expr::new(
        op.clone(),
        vec![joined(op, left)?, joined(op, right)?],
    ))
}

fn constant(value: Scalar) -> Expr {
    Expr::new(Op::Constant(value), Vec::new())
}
