//! What the reader of a merged result should know.

use std::fmt;

/// The key under which a row lists the sites whose rows it may lack.
pub const INCOMPLETE: &str = "_incomplete";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Note {
    BlocksWeighAlike,
    Incomplete,
    Withheld { metric: String },
    PerSite { metric: String },
    Null { metric: String, cause: &'static str },
    Swamped { metric: String },
    LooselyTyped { column: String },
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BlocksWeighAlike => write!(
                f,
                "Every block of every site weighs the same, however many rows the site has."
            ),
            Self::Incomplete => write!(
                f,
                "`{INCOMPLETE}` names the sites that may have rows of that group which they did not count."
            ),
            Self::Withheld { metric } => write!(
                f,
                "`{metric}` leaves out what some sites withheld, as under their min_cell, or is null for want of it."
            ),
            Self::PerSite { metric } => write!(
                f,
                "`{metric}` cannot be pooled exactly, so it is given for each site."
            ),
            Self::Null { metric, cause } => write!(f, "`{metric}` is null where {cause}."),
            Self::Swamped { metric } => write!(
                f,
                "Where `{metric}` has no interval, noise swamps the spread of a term, and its coefficients mean \
                 nothing. State tighter bounds, or spend more epsilon."
            ),
            Self::LooselyTyped { column } => write!(
                f,
                "`{column}` is text at some sites. At others it has no type, and words such as None are null, \
                 and digits are numbers."
            ),
        }
    }
}
