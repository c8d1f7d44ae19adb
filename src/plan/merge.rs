//! Turns partials into a result: what the joined table would give, with every hole marked.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::Measure;
use super::engine::extreme;
use super::estimate::Estimator;
use super::moments::Regression;
use super::partial::{Guess, Output, Partial, Round, State};
use super::tally::Tally;
use crate::dataset::{Kind, Scalar};
use crate::error::{Code, Error, Result};
use crate::util::json_number;

/// A fit has converged when no coefficient would move by this share of its standard error.
const CONVERGED: f64 = 1e-9;
/// The key under which a row lists the sites whose rows it may lack.
const INCOMPLETE: &str = "_incomplete";

pub struct Finished {
    pub result: Value,
    /// In private mode: the same shape, with `[low, high]` for each number.
    pub intervals: Option<Value>,
    pub notes: Vec<String>,
}

/// A site's name, and what it said.
pub type Site<'a> = (String, &'a Partial);

/// For each key, the states of the sites that have it.
type Joined<'a> = BTreeMap<&'a [Scalar], Vec<(usize, &'a [State])>>;

pub fn finish(sites: &[Site]) -> Result<Finished> {
    let (first, joined) = join(sites)?;
    let private = first.metrics.iter().any(|output| output.tally.is_some());
    let mut notes = BTreeSet::new();
    if sites.len() > 1
        && first
            .metrics
            .iter()
            .any(|output| matches!(output.tally, Some(Tally::Blocks(_))))
    {
        notes.insert(
            "Every block of every site weighs the same, however many rows the site has.".to_owned(),
        );
    }
    let mut estimator = Estimator::default();
    let (mut rows, mut intervals) = (Vec::new(), Vec::new());
    for (key, shares) in &joined {
        let mut row: Map<_, _> = first
            .keys
            .iter()
            .cloned()
            .zip(key.iter().map(Scalar::json))
            .collect();
        let mut spans = row.clone();
        let absent = |site: &usize| {
            shares
                .binary_search_by_key(site, |(site, _)| *site)
                .is_err()
        };
        let mut holes: BTreeSet<_> = (0..sites.len())
            .filter(|&site| private || sites[site].1.suppressed > 0)
            .filter(absent)
            .collect();
        for (at, output) in first.metrics.iter().enumerate() {
            let states: Vec<_> = shares
                .iter()
                .map(|(site, states)| (*site, &states[at]))
                .collect();
            let withheld = states
                .iter()
                .filter(|(_, state)| state.withholds())
                .map(|(site, _)| *site);
            let value = if private {
                let scales: Vec<_> = states
                    .iter()
                    .map(|(site, _)| sites[*site].1.metrics[at].scale)
                    .collect();
                let (value, span) = estimator
                    .estimate(output, &states, &scales)
                    .ok_or_else(malformed)?;
                spans.insert(output.name.clone(), span);
                value
            } else {
                value(output, &states, sites, &mut notes).ok_or_else(malformed)?
            };
            for site in withheld {
                holes.insert(site);
                notes.insert(format!(
                    "`{}` leaves out values that are fewer than min_cell, or is null for want of others.",
                    output.name
                ));
            }
            row.insert(output.name.clone(), value);
        }
        if sites.len() > 1 && !holes.is_empty() {
            row.insert(
                INCOMPLETE.into(),
                holes.iter().map(|&site| sites[site].0.as_str()).collect(),
            );
            notes.insert(format!(
                "`{INCOMPLETE}` names the sites that may have rows of that group which they did not count."
            ));
        }
        rows.push(Value::Object(row));
        intervals.push(Value::Object(spans));
    }
    let shaped = |mut rows: Vec<Value>| {
        if first.keys.is_empty() {
            rows.pop().ok_or_else(malformed)
        } else {
            Ok(rows.into())
        }
    };
    Ok(Finished {
        result: shaped(rows)?,
        intervals: private.then(|| shaped(intervals)).transpose()?,
        notes: notes
            .into_iter()
            .chain(estimator.notes)
            .chain(loosely_typed(sites))
            .collect(),
    })
}

/// Where one site reads a column cell by cell and another as text, equal cells may fall in different groups.
fn loosely_typed(sites: &[Site]) -> Vec<String> {
    let columns = |kind| -> BTreeSet<_> {
        let all = sites.iter().flat_map(|(_, partial)| &partial.columns);
        all.filter(|(_, own)| *own == kind)
            .map(|(name, _)| name)
            .collect()
    };
    let note = |name| {
        format!(
            "`{name}` is text at some sites. At others it has no type, and words such as None are null, and digits are numbers."
        )
    };
    columns(Kind::Any)
        .intersection(&columns(Kind::Text))
        .map(note)
        .collect()
}

/// The coefficients for another round, unless every logistic fit has converged or cannot go on.
pub fn next_round(sites: &[Site]) -> Result<Option<Vec<Guess>>> {
    let (first, joined) = join(sites)?;
    let (mut guesses, mut moving) = (Vec::new(), false);
    for (key, shares) in &joined {
        for (metric, output) in first
            .metrics
            .iter()
            .enumerate()
            .filter(|(_, output)| matches!(output.measure, Measure::Logistic(_)))
        {
            let states = shares.iter().map(|(_, states)| &states[metric]);
            let State::Logistic(round) = merged(&output.measure, states).ok_or_else(malformed)?
            else {
                continue;
            };
            let mut coefficients = round.coefficients.clone();
            if let Some(step) = round
                .moments
                .regression()
                .filter(|step| !has_converged(&round, step))
            {
                coefficients
                    .iter_mut()
                    .zip(step.coefficients)
                    .for_each(|(x, step)| *x += step);
                moving = true;
            }
            guesses.push(Guess {
                key: key.to_vec(),
                metric,
                coefficients,
            });
        }
    }
    Ok(moving.then_some(guesses))
}

fn join<'a>(sites: &'a [Site]) -> Result<(&'a Partial, Joined<'a>)> {
    let (first_name, first) = sites.first().ok_or_else(malformed)?;
    let mut types: BTreeMap<&str, (Kind, &str)> = BTreeMap::new();
    let mut joined = Joined::new();
    for (site, (name, partial)) in sites.iter().enumerate() {
        for (column, kind) in partial
            .columns
            .iter()
            .filter(|(_, kind)| *kind != Kind::Any)
        {
            let (known, holder) = *types.entry(column).or_insert((*kind, name));
            if known != *kind {
                let (known, kind) = (known.name(), kind.name());
                return Err(Error::invalid(format!(
                    "the sites disagree on column `{column}`: it is {known} at {holder} and {kind} at {name}. Pick sites that agree with --site"
                )));
            }
        }
        let same = |(a, b): (&Output, &Output)| {
            a.name == b.name && a.measure == b.measure && a.tally == b.tally
        };
        if partial.keys != first.keys
            || partial.metrics.len() != first.metrics.len()
            || !partial.metrics.iter().zip(&first.metrics).all(same)
        {
            return Err(Error::invalid(format!(
                "{first_name} and {name} differ in mode or in a column's bounds, so their answers cannot be pooled. State the bounds in the plan, or pick sites with --site"
            )));
        }
        if !partial.is_within_limits() {
            return Err(malformed());
        }
        for group in &partial.groups {
            if group.key.len() != first.keys.len() || group.states.len() != first.metrics.len() {
                return Err(malformed());
            }
            joined
                .entry(&group.key)
                .or_default()
                .push((site, &group.states));
        }
    }
    Ok((first, joined))
}

fn malformed() -> Error {
    Error::new(
        Code::BadReceipt,
        "a site signed a partial result that does not fit the plan; ask each with --site to find which",
    )
}

impl State {
    fn withholds(&self) -> bool {
        matches!(self, Self::Withheld) || matches!(self, Self::Bins(bins) if bins.contains(&None))
    }

    fn fits(&self, measure: &Measure) -> bool {
        let variables = measure.terms().len() + 1;
        match (self, measure) {
            (Self::Count(_), Measure::Count)
            | (Self::Sum(..), Measure::Sum | Measure::Mean)
            | (Self::Extreme(_), Measure::Min | Measure::Max)
            | (Self::Final(_), Measure::Quantile(_) | Measure::CountDistinct) => true,
            (Self::Bins(bins), Measure::Histogram(edges)) => bins.len() == edges.len() + 1,
            (Self::Moments(moments), Measure::Correlation) => moments.has_shape(2),
            (Self::Moments(moments), Measure::Variance | Measure::Stddev | Measure::Linear(_)) => {
                moments.has_shape(variables)
            }
            (Self::Logistic(round), Measure::Logistic(_)) => {
                round.moments.has_shape(variables) && round.coefficients.len() == variables
            }
            _ => false,
        }
    }
}

/// The states as one, unless a site sent one that does not fit.
fn merged<'a>(measure: &Measure, states: impl Iterator<Item = &'a State>) -> Option<State> {
    let mut total = State::Empty;
    for state in states {
        match (&mut total, state) {
            (_, State::Empty) => {}
            (State::Empty, State::Withheld) => total = State::Withheld,
            (_, State::Withheld) => {}
            _ if !state.fits(measure) => return None,
            (State::Empty | State::Withheld, _) => total = state.clone(),
            (State::Count(own), State::Count(other)) => *own = own.checked_add(*other)?,
            (State::Sum(n, own), State::Sum(more, other)) => {
                *n = n.checked_add(*more)?;
                own.merge(*other);
            }
            (State::Extreme(own), State::Extreme(other)) => *own = extreme(measure, *own, *other),
            (State::Bins(own), State::Bins(other)) => own
                .iter_mut()
                .zip(other)
                .for_each(|(a, b)| *a = a.zip(*b).map(|(a, b)| a.saturating_add(b))),
            (State::Moments(own), State::Moments(other)) => own.merge(other),
            (State::Logistic(own), State::Logistic(other))
                if own.coefficients == other.coefficients =>
            {
                own.merge(other)
            }
            (State::Final(_), State::Final(_)) => {}
            _ => return None,
        }
    }
    Some(total)
}

fn value(
    output: &Output,
    states: &[(usize, &State)],
    sites: &[Site],
    notes: &mut BTreeSet<String>,
) -> Option<Value> {
    let Output { name, measure, .. } = output;
    let mut null_because = |reason: &str| {
        notes.insert(format!("`{name}` is null where {reason}."));
        Value::Null
    };
    Some(
        match (
            merged(measure, states.iter().map(|(_, state)| *state))?,
            measure,
        ) {
            (State::Empty, Measure::Count | Measure::CountDistinct) => 0.into(),
            (State::Count(count), _) => count.into(),
            (State::Sum(_, sum), Measure::Sum) => json_number(sum.value()),
            (State::Sum(n, sum), _) => json_number(sum.value() / n as f64),
            (State::Final(_), _) if sites.len() > 1 => {
                notes.insert(format!(
                    "`{name}` cannot be pooled exactly, so it is given for each site."
                ));
                let own = |(site, state): &(usize, &State)| {
                    (
                        sites[*site].0.clone(),
                        if let State::Final(x) = state {
                            json_number(*x)
                        } else {
                            Value::Null
                        },
                    )
                };
                json!({ "per_site": states.iter().map(own).collect::<Map<_, _>>() })
            }
            (State::Extreme(x) | State::Final(x), _) => json_number(x),
            (State::Bins(bins), Measure::Histogram(edges)) => {
                histogram(edges, bins.into_iter().map(Value::from).collect())
            }
            (State::Moments(moments), Measure::Variance) => {
                json_number(moments.product(0, 0) / (moments.weight - 1.0))
            }
            (State::Moments(moments), Measure::Stddev) => {
                json_number((moments.product(0, 0) / (moments.weight - 1.0)).sqrt())
            }
            (State::Moments(moments), Measure::Correlation) => {
                match moments.product(0, 0).sqrt() * moments.product(1, 1).sqrt() {
                    0.0 => null_because("one of its arguments is constant"),
                    spread => json_number((moments.product(0, 1) / spread).clamp(-1.0, 1.0)),
                }
            }
            (State::Moments(moments), _) => match moments.regression() {
                Some(line) => {
                    let spread = line.residual / (moments.weight - line.coefficients.len() as f64);
                    fit(
                        measure,
                        moments.weight,
                        &line.coefficients,
                        line.variances.iter().map(|x| x * spread),
                        line.residual,
                    )
                }
                None => null_because("a term is constant, or follows from the others"),
            },
            (State::Logistic(round), _) => match round.moments.regression() {
                Some(step) if has_converged(&round, &step) => fit(
                    measure,
                    round.n as f64,
                    &round.coefficients,
                    step.variances.into_iter(),
                    round.deviance.value(),
                ),
                Some(_) => null_because(
                    "the fit does not converge, as when a term predicts the outcome perfectly",
                ),
                None => null_because(
                    "a term is constant, follows from the others, or predicts the outcome perfectly",
                ),
            },
            _ => Value::Null,
        },
    )
}

fn has_converged(round: &Round, step: &Regression) -> bool {
    // Under separation the standard errors grow as fast as the steps, so the steps must be small by themselves too.
    let small = |((step, variance), x): ((&f64, &f64), &f64)| {
        step.abs() <= (CONVERGED * variance.sqrt()).min(1e-6 * (1.0 + x.abs())) + 1e-12 * x.abs()
    };
    step.coefficients
        .iter()
        .zip(&step.variances)
        .zip(&round.coefficients)
        .all(small)
}

fn fit(
    measure: &Measure,
    n: f64,
    coefficients: &[f64],
    variances: impl Iterator<Item = f64>,
    deviance: f64,
) -> Value {
    json!({
        "n": json_number(n),
        "coefficients": by_term(measure, coefficients.iter().copied().map(json_number)),
        "standard_errors": by_term(measure, variances.map(f64::sqrt).map(json_number)),
        "deviance": json_number(deviance),
    })
}

pub(super) fn by_term(measure: &Measure, values: impl Iterator<Item = Value>) -> Value {
    Value::Object(
        ["intercept".to_owned()]
            .iter()
            .chain(measure.terms())
            .cloned()
            .zip(values)
            .collect(),
    )
}

/// `bins` has the count below the first edge first, and that above the last edge last.
pub(super) fn histogram(edges: &[f64], bins: Vec<Value>) -> Value {
    let edges: Vec<_> = edges.iter().copied().map(json_number).collect();
    json!({ "edges": edges, "counts": bins[1..edges.len()], "below": bins[0], "above": bins[edges.len()] })
}
