//! What `liop init` proposes for each column. It reads real values, so none of it is published unasked.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{Column, Kind, Reading, Scalar, Source, identifiers, typing};
use crate::base::error::Result;
use crate::base::policy::Tier;

const MAX_CATEGORIES: usize = 12;

#[derive(Serialize)]
pub struct Proposal {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Kind,
    pub tier: Tier,
    pub reason: &'static str,
    /// It seems to say whose each row is, and some people have several.
    pub repeats_people: bool,
    pub bounds: Option<[f64; 2]>,
    pub categories: Option<Vec<Scalar>>,
}

/// The number of rows, and a proposal for each column.
pub fn propose(source: &Source, reading: &Reading) -> Result<(usize, Vec<Proposal>)> {
    let (rows, columns) = typing::load(source, reading).map_err(|error| error.about(source))?;
    let proposal = |(name, kind, column): (String, Kind, Column)| {
        let identifier = identifiers::by_name(&name).or_else(|| identifiers::by_content(&column));
        let (tier, reason) = match (identifier, identifiers::sensitive(&name, kind)) {
            (Some(reason), _) => (Tier::Forbidden, reason),
            (None, Some(reason)) => (Tier::Sensitive, reason),
            (None, None) => (Tier::Public, "nothing marks it as personal"),
        };
        let open = tier != Tier::Forbidden && matches!(kind, Kind::Number | Kind::Text);
        let categories = open.then(|| categories(&column, rows)).flatten();
        let bounds = (open && categories.is_none())
            .then(|| bounds(&column))
            .flatten();
        let repeats_people =
            tier == Tier::Forbidden && identifiers::names_people(&name) && repeats(&column, rows);
        Proposal {
            name,
            kind,
            tier,
            reason,
            repeats_people,
            bounds,
            categories,
        }
    };
    Ok((rows, columns.into_iter().map(proposal).collect()))
}

fn repeats(column: &Column, rows: usize) -> bool {
    let mut seen = BTreeSet::new();
    column.array().null_count() == 0 && !(0..rows).all(|row| seen.insert(column.scalar(row)))
}

fn categories(column: &Column, rows: usize) -> Option<Vec<Scalar>> {
    let mut distinct = BTreeSet::new();
    for value in (0..rows)
        .map(|row| column.scalar(row))
        .filter(|value| *value != Scalar::Null)
    {
        distinct.insert(value);
        if distinct.len() > MAX_CATEGORIES.min(rows / 2) {
            return None;
        }
    }
    (!distinct.is_empty()).then(|| distinct.into_iter().collect())
}

/// The range, widened to round numbers, since an exact extreme is one person's value.
fn bounds(column: &Column) -> Option<[f64; 2]> {
    let Column::Numbers(numbers) = column else {
        return None;
    };
    let (low, high) = (
        numbers.iter().flatten().reduce(f64::min)?,
        numbers.iter().flatten().reduce(f64::max)?,
    );
    let unit = 10f64.powf((high - low).log10().floor()).max(1.0);
    let bounds = [
        (low / unit).floor() * unit,
        (high / unit).floor() * unit + unit,
    ];
    (bounds[0] < bounds[1] && bounds.iter().all(|x| x.is_finite())).then_some(bounds)
}
