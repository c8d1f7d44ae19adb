//! Why a plan must wait for the steward, and what its agent is told of that.

use std::fmt;

use crate::query::{Expr, Position};

/// Why the rules cannot judge a plan, which then waits for the steward.
#[derive(Clone, Debug)]
pub struct Obstacle {
    pub at: Position,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    NotSmooth,
    Packed,
    FineThreshold,
    MixedColumns,
    NotAColumn,
    Padded,
    TooManyCases,
    MixedTables,
    NotBare,
    FineAge,
    MixedAges,
}

impl Obstacle {
    pub fn new(expr: &Expr, cause: Cause) -> Self {
        Self { at: expr.at, cause }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let told = match self.cause {
            Cause::NotSmooth => {
                "this value is not plain, and could single out a few people. Plain values are \
                 columns, their logs, roots and powers up to 3, and products, ratios or sums of \
                 those. Put a test in `where` or in `groupBy`"
            }
            Cause::Packed => {
                "this sum could pack several columns into the digits of one number. Ask for each \
                 by itself"
            }
            Cause::FineThreshold => {
                "a value of several columns may only be compared, with `<` or `>`, to a round \
                 number such as 30 or 18.5"
            }
            Cause::MixedColumns => {
                "this mixes several columns in a way that the rules cannot follow. Give each \
                 column a key or a test of its own, and write bands with `CASE` or `? :`"
            }
            Cause::NotAColumn => {
                "only a column's own values can be counted as distinct. Group by this value instead"
            }
            Cause::Padded => {
                "a quantile or a distinct count may have only one value that is not null. Put the \
                 test in `where`"
            }
            Cause::MixedTables => {
                "this subquery mixes tests of a person with tests of their rows. Put the person's \
                 tests outside it"
            }
            Cause::NotBare => {
                "for each person, a related table may be summed up only by one of its columns, or \
                 by the time between two dates. Do other arithmetic outside the subquery"
            }
            Cause::FineAge => {
                "an age may only be compared, with `<` or `>`, to a whole number of years, as finer \
                 tests could find birth dates"
            }
            Cause::MixedAges => {
                "an exact age and an age in whole years could find birth dates if one statistic \
                 takes both"
            }
            Cause::TooManyCases => {
                "these tests have too many cases to check. Test fewer columns at once"
            }
        };
        write!(
            f,
            "line {}, column {}: {told}",
            self.at.line, self.at.column
        )
    }
}
