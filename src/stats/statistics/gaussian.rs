//! A linear model by formula, which may have weights and robust errors.

use crate::query::Takes;
use crate::stats::batch::Fault;
use crate::stats::fit::{Dispersion, Family, Glm};
use crate::stats::statistic::{Arguments, Signature};

pub type Gaussian = Glm<Normal>;

pub struct Normal;

impl Family for Normal {
    const SIGNATURE: Signature = Signature {
        name: "gaussian",
        usage: "outcome ~ terms",
        words: "a linear regression of",
        arguments: Arguments::Formula,
        takes: Takes::Numbers,
    };
    const DISPERSION: Dispersion = Dispersion::Estimated;

    fn check(_: &[f64]) -> Result<(), Fault> {
        Ok(())
    }

    fn is_gentle(_: &[f64]) -> bool {
        true
    }

    /// Its deviance follows from the moments.
    fn predict(_: &mut [f64], _: &[f64], _: Option<&[f64]>) -> f64 {
        0.0
    }

    fn variance(_: f64) -> f64 {
        1.0
    }
}
