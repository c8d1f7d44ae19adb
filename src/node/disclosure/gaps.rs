//! The people who lack a value. No plan need name them, and yet they are a set that an agent can
//! count: an exact mean shows its denominator, and a column's levels leave them over. An agent that
//! knows who they are could so follow them into the other columns.
//!
//! Where they are few, a span holds each of them below the leverage that they would have if they
//! were set apart. That goes by who they are, and so neither by a secret nor by a spelling.

use std::collections::BTreeSet;

use roaring::RoaringBitmap;

use super::factors::Factors;
use super::literal::{Condition, Literal, Split};
use super::people::People;
use crate::base::schema::Scalar;
use crate::query::{Comparison, Expr, Op};

/// The usual limit on leverage already guards fewer.
const FEWEST: u64 = 3;
/// So many are a group like any other, whatever `min_cell` is. Each has so little leverage that
/// honest work would reach a lower limit.
pub const ENOUGH: u64 = 5;
/// No set of gaps is followed that has so many people.
pub const TOO_MANY: u64 = 2 * ENOUGH;

const THRESHOLDS: &str = "thresholds on ";

/// One of a few people who lack a value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lacking {
    pub person: u32,
    pub among: u64,
    /// They are guarded only if `min_cell` is more than this.
    pub groups_of: u64,
}

/// The name of the span of the sets in which thresholds on `column` were counted. Thresholds would
/// bracket each value of those who are set apart, so it takes twice as many of them.
pub fn thresholds_on(column: &str) -> String {
    format!("{THRESHOLDS}{column}")
}

/// Each set of rows that a vector of `span` could set apart for lacking another column's value,
/// with each choice of its condition's tests. `is_complete` says whether nobody lacks a value.
pub fn conditions<E>(
    span: &str,
    condition: &[Literal],
    mut is_complete: impl FnMut(&Literal) -> Result<bool, E>,
) -> Result<Vec<Condition>, E> {
    let own = BTreeSet::from([span.strip_prefix(THRESHOLDS).unwrap_or(span).to_owned()]);
    let (tests, skips): (Condition, Condition) =
        condition.iter().cloned().partition(Literal::is_a_test);
    let (counted, skips): (Condition, Condition) = skips
        .into_iter()
        .partition(|it| it.columns().is_subset(&own));
    let columns = condition.iter().flat_map(|it| it.columns() - &own);
    // A value can be null where its columns are not, as a word among numbers is.
    let mut read = skips;
    read.extend(columns.map(|name| Literal::present(&Expr::of_column(&name))));
    read.sort_by_key(Literal::id);
    read.dedup_by_key(|present| present.id());
    let mut values = Vec::new();
    for present in &read {
        if !is_complete(present)? {
            values.push(present.split().expr());
        }
    }

    let mut all = Vec::new();
    let mut add = |lacks: Split, tests: &[Literal]| {
        let lacks = [lacks.at(vec![Scalar::Boolean(false)])];
        let tests = Factors::of(tests);
        all.extend((tests.subsets()).map(|tests| [&tests[..], &counted, &lacks].concat()));
    };
    for value in &values {
        let is_apart = |test: &Literal| {
            value
                .columns()
                .iter()
                .all(|it| !test.columns().contains(*it))
        };
        let others = Vec::from_iter(tests.iter().filter(|it| is_apart(it)).cloned());
        add(Split::Presence((*value).clone()), &others);
    }
    if values.len() > 1 {
        add(Split::Truth(have_all(&values)), &tests);
    }
    Ok(all)
}

impl Lacking {
    /// The people of `rows`, if they and those at other sites are `among` in all, and that is too
    /// few for `span`.
    pub fn all_of(span: &str, rows: &RoaringBitmap, among: u64, people: &People) -> Vec<Self> {
        let groups_of = if span.starts_with(THRESHOLDS) {
            among / 2
        } else {
            among
        };
        if among < FEWEST || groups_of >= ENOUGH {
            return Vec::new();
        }
        let own = BTreeSet::from_iter(rows.iter().map(|row| people.of_row(row)));
        let each = own.into_iter().map(|person| Self {
            person,
            among,
            groups_of,
        });
        each.collect()
    }
}

/// A test that a row has each of these values.
fn have_all(values: &[&Expr]) -> Expr {
    match values {
        [value] => {
            let sides = vec![
                (*value).clone(),
                Expr::new(Op::Constant(Scalar::Null), Vec::new()),
            ];
            Expr::new(Op::Compare(Comparison::NotEqual), sides)
        }
        _ => {
            let halves = values.chunks(values.len().div_ceil(2));
            Expr::new(Op::And, halves.map(have_all).collect())
        }
    }
}
