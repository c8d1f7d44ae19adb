//! Finds the statistic that a plan names, and checks a plan against the statistics and a schema.

use super::erased::AnyStatistic;
use super::statistic::{Arguments, RestsOn};
use super::statistics::{ALL, UNLISTED};
use crate::base::error::{Error, Result};
use crate::base::schema::Schema;
use crate::base::util::clipped;
use crate::query::{Checker, Measure, Metric, Parameter, Plan, TypedPlan, ages};

/// Those that a plan in JavaScript may call.
pub fn all() -> impl Iterator<Item = &'static dyn AnyStatistic> {
    ALL.iter().copied()
}

/// The statistic that `measure` names, if it can be computed with that parameter.
pub fn find(measure: &Measure) -> Result<&'static dyn AnyStatistic> {
    let statistic = all()
        .chain(UNLISTED.iter().copied())
        .find(|statistic| statistic.signature().name == measure.name)
        .ok_or_else(|| {
            Error::invalid(format!(
                "there is no statistic {:?}",
                clipped(&measure.name, 64)
            ))
        })?;
    statistic.check(measure).map_err(Error::invalid)?;
    let suits = match statistic.signature().arguments {
        Arguments::NoneOrOne | Arguments::One | Arguments::Two => measure.parameter.is_none(),
        Arguments::OneAndNumber => matches!(measure.parameter, Some(Parameter::Number(_))),
        Arguments::OneAndNumbers | Arguments::Curve => {
            matches!(measure.parameter, Some(Parameter::Numbers(_)))
        }
        Arguments::Model => matches!(
            measure.parameter,
            Some(Parameter::Names(_) | Parameter::Model(_))
        ),
        Arguments::Formula => measure.model().is_some(),
    };
    if !suits {
        return Err(Error::invalid(format!(
            "write {}",
            statistic.signature().usage
        )));
    }
    Ok(statistic)
}

/// The statistic of each of a plan's metrics.
pub fn of(plan: &Plan) -> Result<Vec<&'static dyn AnyStatistic>> {
    plan.metrics.iter().map(of_metric).collect()
}

/// Whether the plan's result takes more than one pass over the rows.
pub fn has_rounds(plan: &Plan) -> bool {
    of(plan).is_ok_and(|statistics| statistics.iter().any(|statistic| statistic.iterates()))
}

/// Checks a plan's size, its statistics and its types. No row is needed.
pub fn check(plan: &Plan, schema: &Schema) -> Result<TypedPlan> {
    plan.check_size()?;
    let statistics = of(plan)?;
    let takes: Vec<_> = statistics
        .iter()
        .map(|statistic| statistic.signature().takes)
        .collect();
    let typed = Checker::new(schema).plan(plan, &takes)?;
    for (statistic, metric) in statistics.iter().zip(&plan.metrics) {
        let is_extreme = match statistic.rests_on(&metric.measure) {
            RestsOn::Presence | RestsOn::DistinctValues => continue,
            RestsOn::Powers(_) | RestsOn::Products | RestsOn::Fit => continue,
            RestsOn::Rank(q) => !(0.05..=0.95).contains(&q),
            _ => false,
        };
        for argument in &metric.arguments {
            ages::check_rank(argument, is_extreme, schema)?;
        }
    }
    Ok(typed)
}

fn of_metric(metric: &Metric) -> Result<&'static dyn AnyStatistic> {
    let statistic = find(&metric.measure).map_err(|error| metric.at.error(error))?;
    let given = metric.arguments.len();
    let wanted = match statistic.signature().arguments {
        Arguments::NoneOrOne => given.min(1),
        Arguments::One | Arguments::OneAndNumber | Arguments::OneAndNumbers => 1,
        Arguments::Two | Arguments::Curve => 2,
        Arguments::Model | Arguments::Formula => metric.measure.layout().outcome + 1,
    };
    if given != wanted || metric.bounds.len() != given {
        return Err(metric.at.error("wrong number of arguments"));
    }
    Ok(statistic)
}
