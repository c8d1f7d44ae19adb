//! What is proposed for a new config. It comes from real values, so none is published unasked.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use arrow_array::{Array, UInt32Array};
use serde::Serialize;

use super::doubt::Doubt;
use super::guess::names;
use super::reading::Reading;
use super::source::Source;
use super::survey::{Survey, Surveyed};
use crate::base::commitment::{ColumnEncoding, decimals_of};
use crate::base::error::Result;
use crate::base::policy::Tier;
use crate::base::schema::{Kind, Scalar};
use crate::node::table::Column;

const MAX_CATEGORIES: usize = 12;
/// No bound or category follows from the values of fewer people than this.
const FEWEST_PEOPLE: usize = 5;

pub struct Proposal {
    pub rows: usize,
    pub columns: Vec<ColumnProposal>,
    /// The column that says whose each row is. Without one, each row is a person.
    pub person: Option<String>,
    /// The rest holds only once there are none.
    pub doubts: Vec<Doubt>,
}

#[derive(Serialize)]
pub struct ColumnProposal {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Kind,
    pub tier: Tier,
    pub reason: &'static str,
    /// It says whose each row is, and some people have several.
    pub repeats_people: bool,
    pub bounds: Option<[f64; 2]>,
    pub categories: Option<Vec<Scalar>>,
    /// For proofs, where a column of numbers has no categories.
    pub encoding: Option<NumberEncoding>,
}

/// It holds every value, as a proof needs.
#[derive(Serialize)]
pub struct NumberEncoding {
    pub bounds: [f64; 2],
    pub decimals: u8,
}

/// Types, tiers and the person are taken from the values in both modes, since the steward reads
/// them before anything is published.
pub fn propose(source: &Source, reading: &Reading) -> Result<Proposal> {
    let open = Reading {
        private: false,
        ..reading.clone()
    };
    let survey = Survey::new(source, &open).map_err(|error| error.about(source))?;
    let people = survey.person.map(|at| survey.columns[at].values.keys());
    let mut columns = Vec::new();
    for (at, column) in survey.columns.iter().enumerate() {
        let mut proposal = ColumnProposal::new(column, people.as_ref());
        if let Some(people) = people.as_ref().filter(|_| survey.person == Some(at)) {
            let distinct = people
                .iter()
                .flatten()
                .max()
                .map_or(0, |last| last as usize + 1);
            proposal.repeats_people = distinct < people.len() - people.null_count();
        }
        columns.push(proposal);
    }
    Ok(Proposal {
        rows: survey.rows,
        person: survey.person.map(|at| columns[at].name.clone()),
        columns,
        doubts: survey.doubts,
    })
}

impl Proposal {
    /// The doubts that are left when the table is read by `reading`, as a node will read it.
    pub fn doubts_of(source: &Source, reading: &Reading) -> Result<Vec<Doubt>> {
        let survey = Survey::new(source, reading).map_err(|error| error.about(source))?;
        Ok(survey.doubts)
    }
}

impl ColumnProposal {
    fn new(column: &Surveyed, people: Option<&UInt32Array>) -> Self {
        let Surveyed { name, kind, .. } = column;
        let (tier, reason) = match (column.rule.tier, column.finding) {
            (Some(tier), _) => (tier, "it is set so"),
            (None, Some(finding)) => (Tier::Forbidden, finding.reason),
            (None, None) => match names::sensitive(name, *kind) {
                Some(reason) => (Tier::Sensitive, reason),
                None => (Tier::Public, "nothing marks it as personal"),
            },
        };
        let mut proposal = Self {
            name: name.clone(),
            kind: *kind,
            tier,
            reason,
            repeats_people: false,
            bounds: None,
            categories: None,
            encoding: None,
        };
        if tier != Tier::Forbidden && matches!(kind, Kind::Number | Kind::Text) {
            proposal.categories = categories(&column.values, people);
            if proposal.categories.is_none() {
                proposal.bounds = bounds(&column.values, people);
                proposal.encoding = encoding(&column.values);
            }
        }
        proposal
    }
}

/// Whose row this is. Rows that name nobody are taken for one person's.
fn person(people: Option<&UInt32Array>, row: usize) -> usize {
    match people {
        Some(people) if people.is_null(row) => usize::MAX,
        Some(people) => people.value(row) as usize,
        None => row,
    }
}

/// The column's few values, if each is shared by enough people.
fn categories(column: &Column, people: Option<&UInt32Array>) -> Option<Vec<Scalar>> {
    let mut holders: BTreeMap<Scalar, BTreeSet<usize>> = BTreeMap::new();
    for row in (0..column.array().len()).filter(|&row| column.array().is_valid(row)) {
        let own = holders.entry(column.scalar(row)).or_default();
        if own.len() < FEWEST_PEOPLE {
            own.insert(person(people, row));
        }
        if holders.len() > MAX_CATEGORIES {
            return None;
        }
    }
    let are_shared = holders.values().all(|own| own.len() == FEWEST_PEOPLE);
    (are_shared && !holders.is_empty()).then(|| holders.into_keys().collect())
}

/// A range of round numbers, which is the same wherever the four most extreme people lie.
fn bounds(column: &Column, people: Option<&UInt32Array>) -> Option<[f64; 2]> {
    let high = shared_extreme(column, people, 1.0)?;
    let low = shared_extreme(column, people, -1.0)?;
    let margin = (high - low) / 10.0;
    let unit = 10f64.powf((high - low).log10().floor()).max(1.0);
    let floor = if low >= 0.0 { 0.0 } else { f64::NEG_INFINITY };
    let bounds = [
        (((low - margin) / unit).floor() * unit).max(floor),
        ((high + margin) / unit).floor() * unit + unit,
    ];
    (low <= high && bounds.iter().all(|x| x.is_finite())).then_some(bounds)
}

/// Its ends are 0 or powers of ten, so they tell only how many digits the extremes have.
fn encoding(column: &Column) -> Option<NumberEncoding> {
    let mut decimals = None;
    let mut reach = [0.0, 1.0];
    for x in (0..column.array().len()).filter_map(|row| column.number(row)) {
        decimals = decimals.max(Some(decimals_of(x)?));
        let end = &mut reach[usize::from(x >= 0.0)];
        while *end < x.abs() {
            *end = (*end * 10.0).max(1.0);
        }
    }
    let proposed = NumberEncoding {
        bounds: [0.0 - reach[0], reach[1]],
        decimals: decimals?,
    };
    let encoding = ColumnEncoding::numbers(proposed.bounds, proposed.decimals);
    encoding.is_well_formed().then_some(proposed)
}

/// The greatest value that enough people reach, or with a `sign` of -1 the least.
fn shared_extreme(column: &Column, people: Option<&UInt32Array>, sign: f64) -> Option<f64> {
    let mut leaders: HashMap<usize, f64> = HashMap::new();
    let mut bar = f64::NEG_INFINITY;
    for row in 0..column.array().len() {
        let Some(x) = column.number(row).map(|x| x * sign).filter(|&x| x > bar) else {
            continue;
        };
        let best = leaders.entry(person(people, row)).or_insert(x);
        *best = best.max(x);
        if leaders.len() > FEWEST_PEOPLE {
            let last = leaders.iter().min_by(|a, b| a.1.total_cmp(b.1))?;
            leaders.remove(&last.0.clone());
        }
        if leaders.len() == FEWEST_PEOPLE {
            bar = leaders.values().copied().fold(f64::INFINITY, f64::min);
        }
    }
    bar.is_finite().then_some(bar * sign)
}
