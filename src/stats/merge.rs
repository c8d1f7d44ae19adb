//! Turns shares into a result: what the joined table would give, with every hole marked.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::join::{Joined, Member, malformed, states_of};
use super::notes::{CAPPED, INCOMPLETE, Note};
use super::partial::Share;
use super::private::{Estimator, Tally, Told, estimate_uncapped, is_capped};
use super::ranks::percentiles;
use super::state::State;
use super::statistic::{Mismatch, NoResult, RestsOn};
use crate::base::error::Result;
use crate::base::schema::{Kind, Scalar};

pub struct Finished {
    pub result: Value,
    /// In private mode: the same shape, with `[low, high]` for each number.
    pub intervals: Option<Value>,
    pub notes: BTreeSet<Note>,
    /// By row and metric, how many percentiles each rank that is not exact may be off.
    pub rank_errors: BTreeMap<(usize, usize), f64>,
}

struct Merger<'a> {
    shares: &'a [Share],
    joined: &'a Joined<'a>,
    is_private: bool,
    estimator: Estimator,
    notes: BTreeSet<Note>,
}

struct Row {
    values: Map<String, Value>,
    intervals: Map<String, Value>,
}

/// A private metric in one group.
struct Estimated {
    value: Value,
    interval: Value,
    /// The interval for the whole table, if the other is for the rows within a cap.
    uncapped: Option<Value>,
}

pub fn finish(shares: &[Share]) -> Result<Finished> {
    let joined = Joined::new(shares)?;
    let metrics = &joined.shape.metrics;
    let mut merger = Merger {
        shares,
        joined: &joined,
        is_private: metrics.iter().any(|output| output.tally.is_some()),
        estimator: Estimator::default(),
        notes: loosely_typed(shares),
    };
    if shares.len() > 1
        && metrics
            .iter()
            .any(|output| output.tally.as_ref().is_some_and(Tally::is_of_blocks))
    {
        merger.notes.insert(Note::BlocksWeighAlike);
    }
    let rank_errors = rank_errors(&joined);
    for (metric, output) in metrics.iter().enumerate() {
        let own = rank_errors.iter().filter(|((_, at), _)| *at == metric);
        if let Some(most) = own.map(|(_, error)| *error).reduce(f64::max) {
            merger.notes.insert(Note::Approximate {
                metric: output.name.clone(),
                within: percentiles(most),
            });
        }
    }
    let mut values = Vec::new();
    let mut intervals = Vec::new();
    for (key, members) in &joined.groups {
        let row = merger.row(key, members)?;
        values.push(Value::Object(row.values));
        intervals.push(Value::Object(row.intervals));
    }
    Ok(Finished {
        result: merger.shaped(values)?,
        intervals: merger
            .is_private
            .then(|| merger.shaped(intervals))
            .transpose()?,
        notes: merger.notes,
        rank_errors,
    })
}

fn rank_errors(joined: &Joined) -> BTreeMap<(usize, usize), f64> {
    let mut errors = BTreeMap::new();
    for (metric, statistic) in joined.statistics.iter().enumerate() {
        let measure = &joined.shape.metrics[metric].measure;
        if !matches!(statistic.rests_on(measure), RestsOn::Knots) {
            continue;
        }
        for (row, members) in joined.groups.values().enumerate() {
            let error = statistic.rank_error(measure, &states_of(members, metric));
            errors.extend(error.map(|error| ((row, metric), error)));
        }
    }
    errors
}

/// Puts the intervals for the rows within a cap where a plan has them, if the result has a plan's
/// shape.
pub fn attach_capped(intervals: &mut Value, capped: &Value) -> bool {
    match (intervals, capped) {
        (Value::Object(fields), _) => {
            fields.insert(CAPPED.into(), capped.clone());
            true
        }
        (Value::Array(rows), Value::Array(capped)) if rows.iter().all(Value::is_object) => rows
            .iter_mut()
            .zip(capped)
            .all(|(row, own)| attach_capped(row, own)),
        _ => false,
    }
}

impl Merger<'_> {
    fn row(&mut self, key: &[Scalar], members: &[Member]) -> Result<Row> {
        let shape = self.joined.shape;
        let keys: Map<_, _> = shape
            .keys
            .iter()
            .cloned()
            .zip(key.iter().map(Scalar::json))
            .collect();
        let mut row = Row {
            values: keys.clone(),
            intervals: keys,
        };
        let mut holes = self.absent_sites(members);
        let mut capped = Map::new();
        for (metric, output) in shape.metrics.iter().enumerate() {
            let statistic = self.joined.statistics[metric];
            let value = if self.is_private {
                let Estimated {
                    value,
                    mut interval,
                    uncapped,
                } = self.estimate(members, metric)?;
                if let Some(uncapped) = uncapped {
                    capped.insert(output.name.clone(), interval);
                    interval = uncapped;
                }
                row.intervals.insert(output.name.clone(), interval);
                value
            } else {
                self.exact(members, metric)?
            };
            row.values.insert(output.name.clone(), value);
            for member in members {
                if statistic.withholds(&output.measure, &member.states[metric]) {
                    holes.insert(member.site);
                    if self.is_private {
                        self.notes.insert(Note::TooFewPeople);
                    } else if self.shares.len() > 1 {
                        self.notes.insert(Note::Withheld {
                            metric: output.name.clone(),
                        });
                    }
                }
            }
        }
        if !capped.is_empty() {
            row.intervals.insert(CAPPED.into(), capped.into());
        }
        if self.shares.len() > 1 && !holes.is_empty() {
            let sites = holes.iter().map(|&site| self.shares[site].site.as_str());
            row.values.insert(INCOMPLETE.into(), sites.collect());
            self.notes.insert(Note::Incomplete);
        }
        Ok(row)
    }

    /// The sites that did not show a group, and may have rows of it.
    fn absent_sites(&self, members: &[Member]) -> BTreeSet<usize> {
        (0..self.shares.len())
            .filter(|&site| self.is_private || self.shares[site].partial.lacks_groups())
            .filter(|site| {
                members
                    .binary_search_by_key(site, |member| member.site)
                    .is_err()
            })
            .collect()
    }

    fn estimate(&mut self, members: &[Member], metric: usize) -> Result<Estimated> {
        let mut sites = Vec::new();
        for share in self.shares {
            let output = &share.partial.metrics[metric];
            let tally = output.tally.as_ref().ok_or_else(malformed)?;
            sites.push(Told {
                tally,
                scale: output.scale,
                state: None,
            });
        }
        for member in members {
            sites[member.site].state = Some(&member.states[metric]);
        }
        let output = &self.joined.shape.metrics[metric];
        let estimand = self.joined.statistics[metric]
            .estimand(&output.measure)
            .map_err(|_| malformed())?;
        let estimates = self
            .estimator
            .estimate(&output.name, estimand, &sites, &mut self.notes);
        let estimates = estimates.ok_or_else(malformed)?;
        let mut uncapped = None;
        if is_capped(&sites) {
            let whole = estimate_uncapped(estimand, &sites).ok_or_else(malformed)?;
            uncapped = Some(estimand.intervals(&whole));
        }
        Ok(Estimated {
            value: estimand.result(&estimates),
            interval: estimand.intervals(&estimates),
            uncapped,
        })
    }

    fn exact(&mut self, members: &[Member], metric: usize) -> Result<Value> {
        let states = states_of(members, metric);
        let has_a_value = states.iter().any(|state| matches!(state, State::Exact(_)));
        if self.joined.statistics[metric].pools() || self.shares.len() == 1 || !has_a_value {
            let mut result = self.result_of(&states, metric)?;
            let measure = &self.joined.shape.metrics[metric].measure;
            match self.joined.statistics[metric].rests_on(measure) {
                RestsOn::Fit => say_dropped(&mut result, members, metric),
                // The other sites' extreme is not near that of all, as their total is near the
                // total.
                RestsOn::Rank(_) if self.is_withheld_by_rules(members, metric) => {
                    result = Value::Null
                }
                _ => {}
            }
            return Ok(result);
        }
        let name = &self.joined.shape.metrics[metric].name;
        self.notes.insert(Note::PerSite {
            metric: name.clone(),
        });
        let mut per_site = Map::new();
        for (member, state) in members.iter().zip(states) {
            let value = if *state == State::Empty {
                Value::Null
            } else {
                self.result_of(&[state], metric)?
            };
            per_site.insert(self.shares[member.site].site.clone(), value);
        }
        Ok(json!({ "per_site": per_site }))
    }

    fn is_withheld_by_rules(&self, members: &[Member], metric: usize) -> bool {
        members.iter().any(|member| {
            member.states[metric] == State::Withheld && self.shares[member.site].partial.under_rules
        })
    }

    fn result_of(&mut self, states: &[&State], metric: usize) -> Result<Value> {
        let output = &self.joined.shape.metrics[metric];
        let result = self.joined.statistics[metric]
            .result(&output.measure, states)
            .map_err(|Mismatch| malformed())?;
        Ok(result.unwrap_or_else(|NoResult(cause)| {
            self.notes.insert(Note::Null {
                metric: output.name.clone(),
                cause,
            });
            Value::Null
        }))
    }

    /// A plan with no keys has one row, which stands by itself.
    fn shaped(&self, mut rows: Vec<Value>) -> Result<Value> {
        if self.joined.shape.keys.is_empty() {
            rows.pop().ok_or_else(malformed)
        } else {
            Ok(rows.into())
        }
    }
}

/// Adds to a fit how many rows lacked a value, at the sites that are in it. That is null if one of
/// those did not tell its rows.
fn say_dropped(fit: &mut Value, members: &[Member], metric: usize) {
    let Some(used) = fit["n"].as_u64() else {
        return;
    };
    let mut fitted = members
        .iter()
        .filter(|member| member.states[metric] != State::Withheld);
    if fitted.clone().any(|member| member.rows.is_some()) {
        let rows = fitted.try_fold(0u64, |rows, member| rows.checked_add(member.rows?));
        fit["dropped"] = json!(rows.and_then(|rows| rows.checked_sub(used)));
    }
}

/// Where one site reads a column cell by cell and another as text, equal cells may fall in
/// different groups.
fn loosely_typed(shares: &[Share]) -> BTreeSet<Note> {
    let loose = columns_of_kind(shares, Kind::Any);
    let text = columns_of_kind(shares, Kind::Text);
    loose
        .intersection(&text)
        .map(|&column| Note::LooselyTyped {
            column: column.clone(),
        })
        .collect()
}

fn columns_of_kind(shares: &[Share], kind: Kind) -> BTreeSet<&String> {
    let columns = shares.iter().flat_map(|share| &share.partial.columns);
    columns
        .filter(|(_, own)| *own == kind)
        .map(|(name, _)| name)
        .collect()
}
