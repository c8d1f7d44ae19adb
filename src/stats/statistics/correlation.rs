//! Pearson's correlation.

use serde_json::Value;

use crate::base::util::json_number;
use crate::query::Takes;
use crate::stats::moments::Moments;
use crate::stats::of_moments::OfMoments;
use crate::stats::private::Estimand;
use crate::stats::statistic::{Arguments, NoResult, RestsOn, Signature};

pub struct Correlation;

impl OfMoments for Correlation {
    const SIGNATURE: Signature = Signature {
        name: "correlation",
        usage: "correlation(r => x, r => y)",
        words: "the correlation of",
        arguments: Arguments::Two,
        takes: Takes::Numbers,
    };
    const ARGUMENTS: usize = 2;
    const RESTS_ON: RestsOn<'static> = RestsOn::Products;
    const ESTIMAND: Estimand<'static> = Estimand::Correlation;

    fn result(moments: &Moments) -> Result<Value, NoResult> {
        let spread = moments.product(0, 0).sqrt() * moments.product(1, 1).sqrt();
        if spread == 0.0 {
            return Err(NoResult("one of its arguments is constant"));
        }
        Ok(json_number(
            (moments.product(0, 1) / spread).clamp(-1.0, 1.0),
        ))
    }
}
