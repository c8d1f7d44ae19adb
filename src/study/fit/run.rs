//! Fits a model to the rows of all sites, and says what is missing from it.

use serde_json::{Map, Value, json};

use super::estimates::{Estimates, Scale};
use super::levels::Levels;
use super::regression::{Design, Regression};
use crate::base::error::Result;
use crate::study::data::{Data, Report};
use crate::study::request::Family;

/// How often a fit is made again because no row is at a factor's reference.
const MAX_REFITS: usize = 6;

struct Attempt {
    levels: Levels,
    design: Design,
    estimates: Option<Estimates>,
    left_out: Vec<String>,
    notes: Vec<String>,
}

impl Regression {
    pub fn run(&self, data: &mut Data) -> Result<Report> {
        if data.is_private() {
            return self.run_private(data);
        }
        let levels = Levels::ask(&self.formula, self.filter.as_ref(), data)?;
        if self.is_meta {
            return self.run_meta(&levels, data);
        }
        let mut attempt = self.attempt(levels, data)?;
        for _ in 0..MAX_REFITS {
            let Some(levels) = self.without_a_reference(&attempt) else {
                break;
            };
            let next = self.attempt(levels, data)?;
            let (Some(first), Some(estimates)) = (&attempt.estimates, next.estimates) else {
                break;
            };
            if estimates.n != first.n {
                break;
            }
            // The rows are the same. Only the first attempt tells who is not among them, and why.
            attempt.estimates = Some(Estimates {
                dropped: first.dropped,
                ..estimates
            });
            attempt.design = next.design;
            attempt.levels = next.levels;
        }
        Ok(self.report(attempt, data.is_pooled()))
    }

    pub(super) fn scale(&self, freedom: Option<f64>) -> Scale {
        let is_linear = self.family == Family::Gaussian && !self.is_cox();
        Scale {
            freedom: freedom.filter(|_| is_linear && !self.is_robust),
            is_a_log: !is_linear,
        }
    }

    /// Says which factors may have lost rows to `dropped` for their rare levels.
    pub(super) fn note_on_rare_levels(
        &self,
        levels: &Levels,
        dropped: Option<u64>,
    ) -> Option<String> {
        let open = levels
            .open
            .iter()
            .map(|at| &self.formula.variables[*at].name[..]);
        let open = Vec::from_iter(open).join("`, `");
        (!open.is_empty() && dropped != Some(0)).then(|| {
            format!(
                "A level that too few people have at every site cannot be named. If `{open}` has \
                 one, its rows are dropped, as those with missing values are."
            )
        })
    }

    fn attempt(&self, levels: Levels, data: &mut Data) -> Result<Attempt> {
        let design = self.design(&levels)?;
        let answer = data.ask(&design.plan)?;
        let cell = &answer.only()?.cells[0];
        Ok(Attempt {
            estimates: Estimates::of(cell, self.names(&design).len())?,
            left_out: cell.withheld_by.clone(),
            notes: answer.notes,
            levels,
            design,
        })
    }

    /// Where no row of the fit is at a factor's first level, as when its only site is left out, the
    /// other levels add up to a constant. The next must then be the reference.
    fn without_a_reference(&self, attempt: &Attempt) -> Option<Levels> {
        let columns = &attempt.design.columns;
        let confounded = attempt.estimates.as_ref()?.confounded(columns.len());
        let variable = confounded.into_iter().find_map(|at| {
            let [variable] = columns[at].variables[..] else {
                return None;
            };
            let factor = self.formula.variables[variable].factor.as_ref()?;
            let has_others = attempt.levels.of_variables[variable].len() > 2;
            (factor.reference.is_none() && has_others).then_some(variable)
        })?;
        let mut levels = attempt.levels.clone();
        levels.of_variables[variable].remove(0);
        // Any rows at that level are then dropped, so that `n` shows them.
        if !levels.open.contains(&variable) {
            levels.open.push(variable);
        }
        Some(levels)
    }

    fn report(&self, attempt: Attempt, is_pooled: bool) -> Report {
        let mut report = Report::new(Value::Null);
        report.notes = attempt.notes;
        let Some(estimates) = attempt.estimates else {
            if report.notes.is_empty() {
                report
                    .notes
                    .push("No row has a value for every part of the model.".into());
            }
            return report;
        };
        let mut result = Map::new();
        result.insert("n".into(), json!(estimates.n));
        result.insert("dropped".into(), json!(estimates.dropped));
        result.insert("deviance".into(), json!(estimates.deviance));
        if let Some(events) = &estimates.events {
            result.insert("events".into(), events.clone());
            let log_likelihood = estimates.deviance.map(|deviance| -deviance / 2.0);
            result.insert("loglik".into(), json!(log_likelihood));
        }
        if !attempt.left_out.is_empty() {
            result.insert("left_out".into(), json!(attempt.left_out));
        }
        let scale = self.scale(Some(estimates.freedom));
        let mut terms = Vec::new();
        let mut unknown = Vec::new();
        for (at, name) in self.names(&attempt.design).into_iter().enumerate() {
            terms.push(scale.row(&name, estimates.get(at)));
            unknown.extend(estimates.get(at).is_none().then_some(name));
        }
        result.insert("terms".into(), json!(terms));
        report.result = result.into();

        let notes = &mut report.notes;
        notes.extend(self.note_on_rare_levels(&attempt.levels, estimates.dropped));
        if !unknown.is_empty() {
            notes.push(format!(
                "There is no estimate for `{}`: on the rows of the fit, each is constant or \
                 follows from the other terms. The others are as if it were 0.",
                unknown.join("`, `")
            ));
        }
        if estimates.deviance.is_none() {
            notes.push(
                "The deviance is withheld, as it would count people at rare outcomes.".into(),
            );
        }
        if self.is_cox() && is_pooled {
            notes.push(
                "The model is stratified by site: each has its own baseline hazard, and no event \
                 time leaves it. The estimates are exactly those of that model."
                    .into(),
            );
        }
        report
    }
}
