//! What vetting tells an agent about logic that it lets through.

use serde::{Deserialize, Serialize};

use crate::base::util::clipped;

const MAX_NAME_CHARS: usize = 64;
const MAX_LIST_CHARS: usize = 500;

/// What a run is paid for with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Charged {
    /// A query on each column that it gets, as on a guarded dataset.
    Columns,
    /// Epsilon, and no column, as on a private dataset.
    Privacy,
    /// The same, for JavaScript that is split into plans and so runs on no block.
    PrivatePlans,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Note {
    /// The logic reads `env.name`, and has a default for it.
    AbsentInput {
        name: String,
    },
    /// The logic may use whole rows, and the query names only some columns.
    NarrowRows {
        line: u32,
    },
    /// The logic may use whole rows, and the query names no columns.
    WholeRows {
        line: u32,
    },
    /// A module came with no list of columns.
    WholeModule,
    /// The logic may take a null of these columns for 0.
    CompleteRows {
        names: Vec<String>,
    },
    LacksForbidden {
        names: Vec<String>,
    },
}

impl Note {
    /// The note in words, unless it does not apply. A child made it, so its texts are clipped.
    pub fn text(&self, charged: Charged) -> Option<String> {
        const CHARGE: &str = "got, and was charged for, every unforbidden one. \
            Name the columns with the query to narrow that.";
        Some(match self {
            Self::WholeRows { .. } | Self::WholeModule if charged != Charged::Columns => {
                return None;
            }
            Self::CompleteRows { .. } if charged != Charged::Privacy => return None,
            Self::CompleteRows { names } => format!(
                "A block in which the logic takes a missing value for 0 runs again, without the \
                 rows that lack `{}`.",
                clipped(&names.join("` or `"), MAX_LIST_CHARS)
            ),
            Self::WholeRows { line } => format!("Line {line} may read any column, so it {CHARGE}"),
            Self::WholeModule => format!("The module names no columns, so it {CHARGE}"),
            Self::AbsentInput { name } => format!(
                "`env.{}` is undefined, since no input has that name.",
                clipped(name, MAX_NAME_CHARS)
            ),
            Self::NarrowRows { line } => format!(
                "Line {line} may use whole rows, and they hold only the columns that the query \
                 names."
            ),
            Self::LacksForbidden { names } => format!(
                "The rows lack the forbidden columns {}.",
                clipped(&names.join(", "), MAX_LIST_CHARS)
            ),
        })
    }
}
