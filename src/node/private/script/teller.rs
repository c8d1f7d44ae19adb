//! Answers the splitter's plans from a set of figures. It has no way to reach a row.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use serde_json::{Value, json};

use super::need::{Figures, Need, Region, Statistic, check_is_plain, place_of};
use crate::base::error::{Error, Result};
use crate::base::schema::Scalar;
use crate::base::util::json_text;
use crate::node::private::keys::Key;
use crate::node::refusal::Refusal;
use crate::node::sandbox::{Oracle, Sandbox, Task, Unsplit};
use crate::query::{Expr, Metric, Plan};

/// The result of each scenario is kept until all have run.
const MAX_RESULT_BYTES: usize = 256 << 10;

/// Numbers that are made up, or released with noise.
pub trait Source {
    /// Needs with the same keys have figures for the same groups.
    fn figures(&mut self, need: &Need) -> Result<Figures>;
}

/// Runs one piece of logic, as often as is wanted.
#[derive(Clone, Copy)]
pub struct Runner<'a> {
    pub task: &'a Task<'a>,
    pub sandbox: &'a Sandbox,
    /// The columns in which the logic is told that no value is missing.
    pub complete: &'a BTreeSet<String>,
    pub deadline: Instant,
}

/// Why a run gave no result.
pub struct Failure {
    pub why: Unsplit,
    /// The column whose missing values it would have taken for 0, if that is why.
    pub missed: Option<String>,
}

struct Teller<'a> {
    source: &'a mut dyn Source,
    complete: &'a BTreeSet<String>,
    known_keys: Vec<Expr>,
    missed: Option<String>,
}

/// One of a need's groups that has rows, as a part of one of a plan's groups.
struct Part {
    rows: f64,
    figure: f64,
}

impl Runner<'_> {
    pub fn run(self, source: &mut dyn Source) -> Result<Value, Failure> {
        let mut teller = Teller {
            source,
            complete: self.complete,
            known_keys: Vec::new(),
            missed: None,
        };
        let result = self
            .sandbox
            .split_unpaid(self.task, self.deadline, &mut teller);
        let result = result.and_then(|value| match json_text(&value).len() {
            0..=MAX_RESULT_BYTES => Ok(value),
            _ => Err(Unsplit::Stuck(format!(
                "its result is over {MAX_RESULT_BYTES} bytes. Write a plan"
            ))),
        });
        result.map_err(|why| Failure {
            why,
            missed: teller.missed,
        })
    }
}

impl Oracle for Teller<'_> {
    fn answer(&mut self, plan: &Plan) -> Result<Option<Value>, Refusal> {
        for (_, key) in &plan.keys {
            if place_of(key, &self.known_keys).is_none() {
                self.known_keys.push(key.clone());
            }
        }
        let mut groups: BTreeMap<Key, Vec<f64>> = BTreeMap::new();
        for metric in &plan.metrics {
            for (key, figure) in self.metric(plan, metric)? {
                groups.entry(key).or_default().push(figure);
            }
        }
        let groups = groups
            .iter()
            .map(|(key, values)| json!({ "key": key, "values": values }));
        // Groups that may be hidden are listed too, with no rows.
        Ok(Some(
            json!({ "groups": Value::from_iter(groups), "mayLackGroups": false }),
        ))
    }

    fn is_pooled(&self) -> bool {
        false
    }

    fn tells_order(&self) -> bool {
        false
    }

    fn first_row(&mut self, _: &Plan) -> Result<Option<usize>, Refusal> {
        Ok(None)
    }

    fn takes_for_complete(&self, column: &str) -> bool {
        self.complete.contains(column)
    }

    fn hear_of_missing(&mut self, column: &str) {
        self.missed = Some(column.into());
    }
}

impl Teller<'_> {
    fn metric(&mut self, plan: &Plan, metric: &Metric) -> Result<Figures> {
        let name = metric.measure.name.as_str();
        let statistic = match (name, &metric.arguments[..]) {
            ("count", []) => Statistic::Count,
            ("count_distinct", [term]) => return self.distinct(plan, term),
            // A sum is told as a mean times a count, so that the logic's own mean has the noise of
            // neither a sum nor a count.
            ("sum", [term]) => check_is_plain(term).map(|()| Statistic::Mean)?,
            ("mean", [_]) => Statistic::Mean,
            ("variance", [_]) => Statistic::Variance,
            ("correlation", [_, _]) => Statistic::Correlation,
            ("quantile", [_]) => Statistic::Quantile(metric.measure.number()),
            _ => {
                return Err(Error::invalid(format!(
                    "it needs `{name}`, which cannot be given with noise. For a least or greatest \
                     value, sort the values and read the 5th or 95th percentile"
                )));
            }
        };
        let mut figures = Figures::new();
        for (key, parts) in self.parts(plan, statistic, &metric.arguments)? {
            let rows: f64 = parts.iter().map(|part| part.rows).sum();
            let sum: f64 = parts.iter().map(|part| part.rows * part.figure).sum();
            let figure = match (name, &parts[..]) {
                (_, []) => 0.0,
                ("count", _) => rows,
                ("sum", _) => sum,
                ("mean", _) => sum / rows,
                (_, [only]) => only.figure,
                _ => {
                    return Err(Error::invalid(format!(
                        "it needs the {name} of several of its groups together. Write a plan"
                    )));
                }
            };
            figures.insert(key, figure);
        }
        Ok(figures)
    }

    /// By group of the plan.
    fn parts(
        &mut self,
        plan: &Plan,
        statistic: Statistic,
        arguments: &[Expr],
    ) -> Result<BTreeMap<Key, Vec<Part>>> {
        let region = Region::of(plan, &self.known_keys);
        let need = region.need(statistic, arguments);
        let figures = self.source.figures(&need)?;
        let mut parts: BTreeMap<Key, Vec<Part>> = BTreeMap::new();
        if plan.keys.is_empty() {
            parts.insert(Vec::new(), Vec::new());
        }
        for (group, rows) in self.source.figures(&need.count())? {
            let key = &group[..plan.keys.len()];
            // The splitter asks for the rows with a null by a test, and not by a key.
            if key.contains(&Scalar::Null) {
                continue;
            }
            let own = parts.entry(key.to_vec()).or_default();
            if let Some(&figure) = figures
                .get(&group)
                .filter(|_| rows > 0.0 && region.has(&group))
            {
                own.push(Part { rows, figure });
            }
        }
        Ok(parts)
    }

    /// The number of a term's values that are shown as groups.
    fn distinct(&mut self, plan: &Plan, term: &Expr) -> Result<Figures> {
        let mut finer = plan.clone();
        finer.keys.push((String::new(), term.clone()));
        let mut figures = Figures::new();
        for (mut key, parts) in self.parts(&finer, Statistic::Count, &[])? {
            key.pop();
            *figures.entry(key).or_default() += f64::from(!parts.is_empty());
        }
        Ok(figures)
    }
}
