//! What the statistics share whose state is the means and the products of their arguments.

use serde_json::Value;

use super::additive::AsAdditive;
use super::batch::{Batch, Fault};
use super::moments::Moments;
use super::private::Estimand;
use super::statistic::{Mismatch, NoResult, RestsOn, Signature, Statistic};
use crate::query::Measure;

/// A [`Statistic`] that only has to say how its result follows from the moments.
pub trait OfMoments: 'static {
    const SIGNATURE: Signature;
    const ARGUMENTS: usize;
    const RESTS_ON: RestsOn<'static>;
    const ESTIMAND: Estimand<'static>;

    fn result(moments: &Moments) -> Result<Value, NoResult>;
}

impl<T: OfMoments> Statistic for T {
    const SIGNATURE: Signature = <T as OfMoments>::SIGNATURE;
    const STATE_NAME: &str = "moments";
    const ADDITIVE: AsAdditive<Self::State> = Some(|state| state);

    type Accumulator = Moments;
    type State = Moments;

    fn rests_on(_: &Measure) -> RestsOn<'_> {
        T::RESTS_ON
    }

    fn estimand(_: &Measure) -> Result<Estimand<'_>, &'static str> {
        Ok(T::ESTIMAND)
    }

    fn start(_: &Measure, _: Option<&[f64]>) -> Moments {
        Moments::new(T::ARGUMENTS)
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

    fn result(_: &Measure, state: &Moments) -> Result<Value, NoResult> {
        <T as OfMoments>::result(state)
    }

    fn fits(_: &Measure, state: &Moments) -> bool {
        state.has_shape(T::ARGUMENTS)
    }
}
