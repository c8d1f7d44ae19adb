//! What the reader of a merged result should know.

use std::fmt;

/// The key under which a row lists the sites whose rows it may lack.
pub const INCOMPLETE: &str = "_incomplete";
/// The key under which a row of intervals has those for the rows within the cap on one person's.
pub const CAPPED: &str = "_capped";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Note {
    BlocksWeighAlike,
    Incomplete,
    Withheld { metric: String },
    PerSite { metric: String },
    Approximate { metric: String, within: String },
    Null { metric: String, cause: &'static str },
    Swamped { metric: String },
    LooselyTyped { column: String },
    TooFewPeople,
    Capped { rows_per_person: u32 },
    LeftOut { rows: u64, rows_per_person: u32 },
    Clamped { metric: String },
    FailedBlocks { metric: String },
    NoBoundsFound { metric: String },
    Open { metric: String },
    FewBeyond { metric: String },
    PeopleAtEachSite { metric: String },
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
                "`{INCOMPLETE}` names the sites that may have rows of that group which they did \
                 not count."
            ),
            Self::Withheld { metric } => write!(
                f,
                "`{metric}` leaves out what some sites withheld, as under their min_cell, or is \
                 null for want of it."
            ),
            Self::PerSite { metric } => write!(
                f,
                "`{metric}` cannot be pooled exactly, so it is given for each site."
            ),
            Self::Approximate { metric, within } => write!(
                f,
                "`{metric}` is pooled from the sites' own percentiles, to within {within} at worst."
            ),
            Self::Null { metric, cause } => write!(f, "`{metric}` is null where {cause}."),
            Self::Swamped { metric } => write!(
                f,
                "Where `{metric}` has no interval, noise swamps the spread of a term, and its \
                 coefficients mean nothing. State tighter bounds, or spend more epsilon."
            ),
            Self::TooFewPeople => write!(
                f,
                "A group whose numbers are null has too few people to stand out from the noise. \
                 Use fewer groups, or spend more epsilon."
            ),
            Self::Capped { rows_per_person } => write!(
                f,
                "The results leave out rows of people who have more than {rows_per_person}, and \
                 the noise can hide a few such people. So for the whole table a total has no upper \
                 end, and other intervals are wide. Those under `{CAPPED}` are for the rows that \
                 were kept. If nobody has two rows, the steward can set `one_row_per_person`."
            ),
            Self::LeftOut {
                rows,
                rows_per_person,
            } => write!(
                f,
                "About {rows} rows are left out, of people who have more than {rows_per_person}. \
                 The intervals allow for them, and the results do not. Spend more epsilon, or ask \
                 the steward to set `rows_per_person` higher."
            ),
            Self::Clamped { metric } => write!(
                f,
                "Some values of `{metric}` lie outside its bounds, and its interval allows for \
                 them. State wider bounds to have them count in full."
            ),
            Self::FailedBlocks { metric } => write!(
                f,
                "Some blocks gave no number for `{metric}`, and its interval allows for any that \
                 they might have given. A plan needs no blocks."
            ),
            Self::NoBoundsFound { metric } => write!(
                f,
                "`{metric}` is null where the rows are too few, or too far apart, for the bounds \
                 that were found. State bounds, or spend more epsilon."
            ),
            Self::Open { metric } => write!(
                f,
                "Where an end of the interval of `{metric}` is null, the rows that are outside its \
                 bounds or left out could move it by any amount. State bounds that hold them all, \
                 or spend more epsilon."
            ),
            Self::FewBeyond { metric } => write!(
                f,
                "Where an end of the interval of `{metric}` is null, too few values lie on that \
                 side of it, within its bounds, to stand out from the noise. Ask for a quantile \
                 nearer the middle, state wider bounds, or spend more epsilon."
            ),
            Self::PeopleAtEachSite { metric } => {
                write!(
                    f,
                    "`{metric}` counts a person once at each site that has them."
                )
            }
            Self::LooselyTyped { column } => write!(
                f,
                "`{column}` is text at some sites. At others it has no type, and words such as \
                 None are null, and digits are numbers."
            ),
        }
    }
}
