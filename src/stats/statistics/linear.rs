//! A linear model, by least squares.

use serde_json::Value;

use crate::query::{Measure, Takes};
use crate::stats::additive::AsAdditive;
use crate::stats::batch::{Batch, Fault};
use crate::stats::model;
use crate::stats::moments::Moments;
use crate::stats::private::Estimand;
use crate::stats::statistic::{Arguments, Mismatch, NoResult, RestsOn, Signature, Statistic};

pub struct Linear;

impl Statistic for Linear {
    const SIGNATURE: Signature = Signature {
        name: "linear",
        usage: "linear(r => outcome, { name: r => term })",
        words: "a linear regression of",
        arguments: Arguments::Model,
        takes: Takes::Numbers,
    };
    const STATE_NAME: &str = "moments";
    const ADDITIVE: AsAdditive<Self::State> = Some(|state| state);

    type Accumulator = Moments;
    type State = Moments;

    fn rests_on(_: &Measure) -> RestsOn<'_> {
        RestsOn::Fit
    }

    fn estimand(measure: &Measure) -> Result<Estimand<'_>, &'static str> {
        Ok(Estimand::Line(measure.terms()))
    }

    fn check(measure: &Measure) -> Result<(), String> {
        if measure.model().is_some() {
            return Err("a linear model by formula is called `gaussian`".into());
        }
        model::check(measure)
    }

    fn start(measure: &Measure, _: Option<&[f64]>) -> Moments {
        Moments::new(model::variables(measure))
    }

    fn update(_: &Measure, groups: &mut [Moments], batch: Batch) {
        Moments::add_batch(groups, batch);
    }

    fn combine(own: &mut Moments, later: Moments) {
        own.merge(&later);
    }

    fn state(_: &Measure, own: &mut Moments, _: u64) -> Result<Moments, Fault> {
        own.checked()
    }

    fn merge(own: &mut Moments, other: Moments) -> Result<(), Mismatch> {
        own.merge(&other);
        Ok(())
    }

    fn result(measure: &Measure, state: &Moments) -> Result<Value, NoResult> {
        let mut line = state
            .regression()
            .ok_or(NoResult("a term is constant, or follows from the others"))?;
        let spread = line.residual / (state.weight - line.coefficients.len() as f64);
        for variance in &mut line.variances {
            *variance *= spread;
        }
        Ok(model::result(
            measure,
            state.weight,
            &line.coefficients,
            &line.variances,
            line.residual,
        ))
    }

    fn fits(measure: &Measure, state: &Moments) -> bool {
        state.has_shape(model::variables(measure))
    }
}
