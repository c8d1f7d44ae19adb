//! The square root of the sample variance.

use serde_json::Value;

use crate::base::util::json_number;
use crate::query::Takes;
use crate::stats::moments::Moments;
use crate::stats::of_moments::OfMoments;
use crate::stats::private::Estimand;
use crate::stats::statistic::{Arguments, NoResult, RestsOn, Signature};

pub struct Stddev;

impl OfMoments for Stddev {
    const SIGNATURE: Signature = Signature {
        name: "stddev",
        usage: "stddev(r => value)",
        words: "the standard deviation of",
        arguments: Arguments::One,
        takes: Takes::Numbers,
    };
    const ARGUMENTS: usize = 1;
    const RESTS_ON: RestsOn<'static> = RestsOn::Powers(2);
    const ESTIMAND: Estimand<'static> = Estimand::Stddev;

    fn result(moments: &Moments) -> Result<Value, NoResult> {
        Ok(json_number(moments.variance(0).sqrt()))
    }
}
