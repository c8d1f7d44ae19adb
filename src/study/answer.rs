//! The answer to one plan as a study is told it: what was released, merged, with its holes marked.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::error::{Error, Result};
use crate::base::schema::Scalar;
use crate::query::Plan;
use crate::stats::{CAPPED, Note, Share, finish, registry};

/// A site's name has 40 characters at most, and a PeerID fewer bytes than those could.
pub(super) const MAX_NAME_BYTES: usize = 160;

/// It travels to the sites with the later steps of a pooled study.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Answer {
    /// In key order. A plan with no keys has one.
    pub rows: Vec<Row>,
    pub may_lack_groups: bool,
    /// What was withheld and why, by the names of the plan's metrics. They do not travel, so no
    /// plan may depend on them.
    #[serde(skip)]
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Row {
    pub key: Vec<Scalar>,
    /// One for each metric.
    pub cells: Vec<Cell>,
    /// The sites that did not show this group, and may have rows of it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub absent: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cell {
    /// The statistic's result over the sites that did not withhold it, or null.
    pub value: Value,
    /// On private data: the value's shape, with `[low, high]` for each number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interval: Option<Value>,
    /// The same for the rows within the cap on one person's, if there is a cap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub capped: Option<Value>,
    /// The sites that withheld it, or a part of it. A site that is asked by itself is named too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub withheld_by: Vec<String>,
    /// For a pooled quantile that is not exact: by how many percentiles it may be off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub within: Option<f64>,
}

impl Answer {
    /// With the intervals for the rows within a cap in place of its own, if it has such.
    pub fn within_cap(&self) -> Option<Self> {
        let mut answer = self.clone();
        let mut is_capped = false;
        for cell in answer.rows.iter_mut().flat_map(|row| &mut row.cells) {
            if let Some(capped) = cell.capped.take() {
                cell.interval = Some(capped);
                is_capped = true;
            }
        }
        is_capped.then_some(answer)
    }

    /// Merges the sites' shares of one plan. `notes` are what those sites said of them.
    pub fn of(shares: &[Share], mut notes: Vec<String>) -> Result<Self> {
        let finished = finish(shares)?;
        let metrics = shares.first().map(|share| &share.partial.metrics[..]);
        let metrics = metrics.unwrap_or_default();
        let keys: BTreeSet<_> = shares
            .iter()
            .flat_map(|share| &share.partial.groups)
            .map(|group| &group.key)
            .collect();
        let values = as_rows(&finished.result);
        let intervals = finished.intervals.as_ref().map(as_rows);
        let mut rows = Vec::new();
        for (at, (key, value)) in keys.into_iter().zip(values).enumerate() {
            let mut cells = Vec::new();
            for (metric, output) in metrics.iter().enumerate() {
                let interval = intervals.and_then(|rows| rows.get(at)?.get(&output.name));
                let capped =
                    intervals.and_then(|rows| rows.get(at)?.get(CAPPED)?.get(&output.name));
                cells.push(Cell {
                    capped: capped.cloned(),
                    value: value[&output.name].clone(),
                    interval: interval.cloned(),
                    withheld_by: Vec::new(),
                    within: finished.rank_errors.get(&(at, metric)).copied(),
                });
            }
            let mut row = Row {
                key: key.clone(),
                cells,
                absent: Vec::new(),
            };
            for share in shares {
                row.mark_holes(share, finished.intervals.is_some())?;
            }
            rows.push(row);
        }
        if shares.len() > 1 {
            for (metric, output) in metrics.iter().enumerate() {
                let cells = rows.iter().map(|row| &row.cells[metric]);
                let sites: BTreeSet<_> = cells.flat_map(|cell| cell.withheld_by.clone()).collect();
                if !sites.is_empty() {
                    notes.push(format!(
                        "`{}` leaves out what {} withheld, or is null for want of it.",
                        output.name,
                        Vec::from_iter(sites).join(", ")
                    ));
                }
            }
        }
        // A study marks its holes in its own way.
        let others = finished.notes.iter();
        let others =
            others.filter(|note| !matches!(note, Note::Incomplete | Note::Withheld { .. }));
        notes.extend(others.map(ToString::to_string));
        Ok(Self {
            rows,
            may_lack_groups: shares.iter().any(|share| share.partial.lacks_groups()),
            notes,
        })
    }

    /// The row of a plan that has no keys.
    pub fn only(&self) -> Result<&Row> {
        match &self.rows[..] {
            [row] => Ok(row),
            _ => Err(misfit()),
        }
    }

    /// An agent may send anything as an earlier answer, so a study is told only what has the
    /// plan's shape.
    pub(super) fn check(&self, plan: &Plan, sites: &[String]) -> Result<()> {
        let are_sites = |names: &[String]| {
            names.len() <= sites.len() && names.iter().all(|name| name.len() <= MAX_NAME_BYTES)
        };
        let fits = |row: &Row| {
            row.key.len() == plan.keys.len()
                && row.cells.len() == plan.metrics.len()
                && are_sites(&row.absent)
                && row.cells.iter().all(|cell| are_sites(&cell.withheld_by))
        };
        if !self.rows.iter().all(fits) || (plan.keys.is_empty() && self.rows.len() != 1) {
            return Err(misfit());
        }
        Ok(())
    }
}

impl Row {
    /// The sites of which some number in this row may lack rows, in order.
    pub fn incomplete(&self) -> Vec<String> {
        let withholding = self.cells.iter().flat_map(|cell| &cell.withheld_by);
        let sites: BTreeSet<_> = withholding.chain(&self.absent).cloned().collect();
        sites.into_iter().collect()
    }

    fn mark_holes(&mut self, share: &Share, is_private: bool) -> Result<()> {
        let Share { site, partial } = share;
        let place = partial.groups.binary_search_by(|it| it.key.cmp(&self.key));
        let Ok(at) = place else {
            if is_private || partial.lacks_groups() {
                self.absent.push(site.clone());
            }
            return Ok(());
        };
        let states = partial.metrics.iter().zip(&partial.groups[at].states);
        for (cell, (output, state)) in self.cells.iter_mut().zip(states) {
            if registry::find(&output.measure)?.withholds(&output.measure, state) {
                cell.withheld_by.push(site.clone());
            }
        }
        Ok(())
    }
}

impl Cell {
    pub fn number(&self) -> Option<f64> {
        self.value.as_f64()
    }

    /// Whether any site withheld it. Its value may still be that of the others.
    pub fn is_withheld(&self) -> bool {
        !self.withheld_by.is_empty()
    }
}

/// The notes of several sites, each once. One that only some of them gave starts with their names.
pub fn attributed(sites: &[(String, &[String])]) -> Vec<String> {
    let mut order = Vec::new();
    let mut sayers: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for (site, notes) in sites {
        for note in *notes {
            if !sayers.contains_key(note.as_str()) {
                order.push(note.as_str());
            }
            sayers.entry(note).or_default().insert(site);
        }
    }
    let mut notes = Vec::new();
    for note in order {
        let names: Vec<_> = sayers[note].iter().copied().collect();
        notes.push(if names.len() == sites.len() {
            note.into()
        } else {
            format!("At {}: {note}", names.join(", "))
        });
    }
    notes
}

pub(super) fn misfit() -> Error {
    Error::invalid("an answer does not fit the plan that the study asked; run the query again")
}

fn as_rows(result: &Value) -> &[Value] {
    match result {
        Value::Array(rows) => rows,
        only => std::slice::from_ref(only),
    }
}
