//! A model by formula on private data, which is one plan of `linear` or `logistic`.

use serde_json::{Value, json};

use super::estimates::Estimate;
use super::levels::Levels;
use super::regression::{Design, Regression};
use crate::base::error::{Error, Result};
use crate::base::shape::Shape;
use crate::query::{Measure, Parameter};
use crate::study::data::{Data, Report};
use crate::study::request::Family;

impl Regression {
    /// Refuses what private mode cannot estimate, and notes the declared levels of the factors.
    pub(super) fn prepare_private(&mut self, shape: &Shape) -> Result<()> {
        let has_more = self.weights.is_some() || self.formula.offset.is_some() || self.is_robust;
        if has_more || self.is_meta || !self.has_intercept() || self.family == Family::Poisson {
            return Err(Error::invalid(
                "a private dataset fits linear and logistic models with an intercept, and with no \
                 weights, offset, robust errors or meta-analysis",
            ));
        }
        for variable in &self.formula.variables {
            if variable
                .factor
                .as_ref()
                .is_some_and(|it| it.levels.is_none())
            {
                let levels = variable.value.column().and_then(|it| shape.levels.get(it));
                let levels = levels.ok_or_else(|| {
                    variable.value.at.error(
                        "on a private dataset a factor needs declared categories. List its levels, \
                         as in factor(x, levels = c(1, 2, 3))",
                    )
                })?;
                self.declared.insert(variable.name.clone(), levels.clone());
            }
        }
        self.private_design().map(drop)
    }

    pub(super) fn run_private(&self, data: &mut Data) -> Result<Report> {
        let design = self.private_design()?;
        let answer = data.ask(&design.plan)?;
        let cell = &answer.only()?.cells[0];
        let interval = cell.interval.clone().unwrap_or_default();
        let terms = design.plan.metrics[0].measure.terms().iter();
        let keys = ["intercept"].into_iter().chain(terms.map(String::as_str));
        let mut rows = Vec::new();
        let mut intervals = Vec::new();
        for (name, key) in self.names(&design).into_iter().zip(keys) {
            let value = cell.value["coefficients"][key].as_f64();
            let estimate = value.map(|value| Estimate {
                value,
                error: f64::NAN,
            });
            rows.push(self.scale(None).row(&name, estimate));
            intervals.push(json!({ "term": name, "estimate": interval["coefficients"][key] }));
        }
        let n: &Value = &cell.value["n"];
        let result = json!({ "n": n, "dropped": null, "deviance": null, "terms": rows });
        let mut notes = answer.notes.clone();
        notes.push(
            "A private fit has no standard errors or p-values. Its intervals say how far the noise \
             may have moved each estimate."
                .into(),
        );
        Ok(Report {
            result,
            intervals: Some(json!({ "n": interval["n"], "terms": intervals })),
            notes,
        })
    }

    fn private_design(&self) -> Result<Design> {
        let mut levels = Levels::default();
        for variable in &self.formula.variables {
            let declared = self.declared.get(&variable.name).cloned();
            let own = variable.levels(declared.unwrap_or_default())?;
            levels.of_variables.push(own);
        }
        let mut design = self.design(&levels)?;
        let measure = &mut design.plan.metrics[0].measure;
        let name = match self.family {
            Family::Binomial => "logistic",
            Family::Gaussian | Family::Poisson => "linear",
        };
        *measure = Measure {
            name: name.into(),
            parameter: Some(Parameter::Names(measure.terms().to_vec())),
        };
        Ok(design)
    }
}
