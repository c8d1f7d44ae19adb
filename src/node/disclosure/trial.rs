//! One round of a fit, as an agent's history keeps it.

use serde::{Deserialize, Serialize};

use super::literal::{Condition, Id, id_of};
use crate::query::{Expr, Measure};

/// It stands in stored summaries.
#[derive(Clone, Serialize, Deserialize)]
pub struct Trial {
    pub measure: Measure,
    pub arguments: Vec<Expr>,
    /// Its rows are those of these conditions.
    pub over: Vec<Condition>,
    /// There are none in a first round.
    pub coefficients: Vec<f64>,
    pub blur: f64,
}

impl Trial {
    /// The same for all the rounds of one fit.
    pub fn fit(&self) -> Id {
        id_of(&(&self.measure, &self.arguments, &self.over))
    }

    /// Whether its fit weighs the rows unequally, in a way that rule 6 does not follow, even where
    /// every coefficient is 0.
    pub fn starts_unevenly(&self) -> bool {
        let layout = self.measure.layout();
        layout.offset.or(layout.time).is_some()
    }

    pub fn reads(&self, column: &str) -> bool {
        let mut arguments = self.arguments.iter();
        arguments.any(|argument| argument.columns().contains(column))
    }
}
