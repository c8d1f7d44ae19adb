//! What a fit by formula says of its arguments.

use serde::{Deserialize, Serialize};

/// The parameter of a fit by formula. It stands in saved receipts.
///
/// The fit's arguments are its terms; then its offset, weights, strata and time, where it has
/// them; and last its outcome or event.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Model {
    pub terms: Vec<String>,
    pub intercept: bool,
    pub offset: bool,
    pub weights: bool,
    pub strata: bool,
    pub time: bool,
    pub robust: bool,
    /// Tied events are treated as by Breslow, and not as by Efron.
    pub breslow: bool,
}

/// The place of each of a fit's arguments.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// How many terms there are. They come first.
    pub terms: usize,
    pub offset: Option<usize>,
    pub weights: Option<usize>,
    pub strata: Option<usize>,
    pub time: Option<usize>,
    pub outcome: usize,
    pub has_intercept: bool,
    pub is_robust: bool,
}

impl Model {
    pub fn layout(&self) -> Layout {
        let mut next = self.terms.len();
        let [offset, weights, strata, time] = [self.offset, self.weights, self.strata, self.time]
            .map(|is_present| {
                next += usize::from(is_present);
                is_present.then(|| next - 1)
            });
        Layout {
            terms: self.terms.len(),
            offset,
            weights,
            strata,
            time,
            outcome: next,
            has_intercept: self.intercept,
            is_robust: self.robust,
        }
    }
}

impl Layout {
    /// Of a fit that has an intercept and terms, and nothing else.
    pub fn plain(terms: usize) -> Self {
        Self {
            terms,
            offset: None,
            weights: None,
            strata: None,
            time: None,
            outcome: terms,
            has_intercept: true,
            is_robust: false,
        }
    }
}
