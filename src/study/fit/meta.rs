//! Meta-analysis: each site fits the model by itself, and each coefficient is combined by the
//! method of DerSimonian and Laird (1986).

use serde_json::{Map, Value, json};

use super::estimates::{Estimate, Estimates};
use super::levels::Levels;
use super::regression::Regression;
use crate::base::error::Result;
use crate::study::answer::attributed;
use crate::study::data::{Data, Report};

struct Combined {
    fixed: Estimate,
    random: Estimate,
    /// The variance of the true coefficient from site to site.
    between: f64,
    /// Cochran's measure of how far the sites disagree.
    disagreement: f64,
}

impl Regression {
    pub(super) fn run_meta(&self, levels: &Levels, data: &mut Data) -> Result<Report> {
        let design = self.design(levels)?;
        let names = self.names(&design);
        let answers = data.ask_each(&design.plan)?;
        let mut fits = Vec::new();
        let mut left_out = Vec::new();
        for (site, answer) in &answers {
            // Where terms are confounded, the other coefficients mean something else.
            match Estimates::of(&answer.only()?.cells[0], names.len())? {
                Some(own) if own.confounded(design.columns.len()).is_empty() => {
                    fits.push((site, own))
                }
                _ => left_out.push(site.as_str()),
            }
        }
        let notes = answers
            .iter()
            .map(|(site, it)| (site.clone(), &it.notes[..]));
        let mut report = Report::new(Value::Null);
        report.notes = attributed(&Vec::from_iter(notes));
        if !left_out.is_empty() {
            report.notes.push(format!(
                "The meta-analysis leaves out {}, where the fit is withheld, does not converge, or \
                 has a term that follows from the others.",
                left_out.join(", ")
            ));
        }
        if fits.is_empty() {
            return Ok(report);
        }
        let mut terms = Vec::new();
        let mut sites = Vec::new();
        for (at, name) in names.iter().enumerate() {
            let own = fits.iter().filter_map(|(_, fit)| fit.get(at));
            terms.push(self.combined_row(name, &Vec::from_iter(own.filter(|it| it.error > 0.0))));
        }
        for (site, fit) in &fits {
            let scale = self.scale(Some(fit.freedom));
            let rows = names
                .iter()
                .enumerate()
                .map(|(at, it)| scale.row(it, fit.get(at)));
            sites.push(json!({ "site": site, "n": fit.n, "terms": Vec::from_iter(rows) }));
        }
        let total = |count: fn(&Estimates) -> Option<u64>| {
            (fits.iter()).try_fold(0u64, |sum, (_, fit)| sum.checked_add(count(fit)?))
        };
        let dropped = total(|fit| fit.dropped);
        report.result =
            json!({ "n": total(|fit| Some(fit.n)), "dropped": dropped, "deviance": null });
        if !left_out.is_empty() {
            report.result["left_out"] = json!(left_out);
        }
        report.result["terms"] = json!(terms);
        report.result["sites"] = sites.into();
        report
            .notes
            .extend(self.note_on_rare_levels(levels, dropped));
        report.notes.push(
            "Each estimate combines the sites' own, with random effects (DerSimonian and Laird). \
             `fixed` takes the effect to be the same at every site."
                .into(),
        );
        Ok(report)
    }

    fn combined_row(&self, term: &str, sites: &[Estimate]) -> Map<String, Value> {
        let combined = Combined::of(sites);
        let mut row = self
            .scale(None)
            .row(term, combined.as_ref().map(|it| it.random));
        let numbers = combined.map_or([f64::NAN; 4], |it| {
            [it.fixed.value, it.fixed.error, it.between, it.disagreement]
        });
        for (key, number) in ["fixed", "fixed_se", "tau2", "Q"].into_iter().zip(numbers) {
            row.insert(key.into(), json!(number));
        }
        row
    }
}

impl Combined {
    fn of(sites: &[Estimate]) -> Option<Self> {
        let freedom = sites.len().checked_sub(1)? as f64;
        let fixed = weighted_mean(sites, 0.0);
        let deviations = sites.iter().map(|it| (it.value - fixed.value) / it.error);
        let disagreement: f64 = deviations.map(|deviation| deviation * deviation).sum();
        let total = fixed.error.powi(-2);
        let squares: f64 = sites.iter().map(|it| it.error.powi(-4)).sum();
        let between = if freedom > 0.0 && disagreement > freedom {
            (disagreement - freedom) / (total - squares / total)
        } else {
            0.0
        };
        Some(Self {
            fixed,
            random: weighted_mean(sites, between),
            between,
            disagreement,
        })
    }
}

/// Each site weighs the inverse of its own variance and `between` together.
fn weighted_mean(sites: &[Estimate], between: f64) -> Estimate {
    let mut total = 0.0;
    let mut sum = 0.0;
    for site in sites {
        let weight = 1.0 / (site.error * site.error + between);
        total += weight;
        sum += weight * site.value;
    }
    Estimate {
        value: sum / total,
        error: total.sqrt().recip(),
    }
}
