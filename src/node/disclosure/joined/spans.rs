//! The rule on differences for the joined table: for each column, the sums that the agent has had.

use std::collections::{BTreeMap, HashMap, HashSet, hash_map};

use super::super::gaps::{self, Lacking};
use super::super::literal::{Condition, Id, Literal, id_of};
use super::super::people::People;
use super::super::sets::{Rows, Sets};
use super::super::span::joined::Pooled;
use super::super::span::{Added, Limits, Span, Vector};
use super::super::tape::Summed;
use super::super::versions::Survivors;
use super::facts::{Known, TableFacts};
use super::memory::{Entry, Fact, Note, NotedSum};
use crate::base::schema::Scalar;
use crate::node::refusal::Refusal;
use crate::protocol::sums::{Batch, CountAt, RealAt, Totals};
use crate::query::{Expr, Op};
use crate::stats::fixed::Fixed;

/// The most inner products that a circle keeps.
const MAX_PRODUCTS: usize = 2_000_000;
/// The most that one column lists. Each is held against every other.
const MAX_LISTED: usize = 4000;
/// Stands for the second of two vectors, where what is meant is the first one's number of rows.
const ROWS: Id = 0;

/// Every vector that a query could add, and those of its agent's notes on the same columns.
pub struct Listing {
    columns: BTreeMap<String, Vec<Listed>>,
    /// The place in its column's list of each of the recording's sums.
    places: Vec<usize>,
    asked: Vec<((Id, Id), Asked)>,
}

struct Listed {
    vector: Vector,
    over: Condition,
    weight: Option<Expr>,
    is_noted: bool,
    was_told: bool,
    is_of_this_query: bool,
    /// If it is of an earlier table: its rows then, and whether some site cannot match its rows.
    earlier: Option<(u64, CountAt)>,
    /// This site's rows of each set that it could set apart for lacking a value, and their people.
    gaps: Vec<(Rows, CountAt)>,
}

enum Asked {
    Count(CountAt),
    Real(RealAt),
}

/// The spans as one pass over a query's checks leaves them.
pub struct Spans<'a> {
    listing: &'a Listing,
    known: &'a Known,
    people: People,
    min_cell: u64,
    columns: BTreeMap<&'a str, Column>,
    /// The vectors that no site has vetoed, by column. Before the vetoes there is no such list.
    cleared: Option<&'a Cleared>,
    facts: Vec<Fact>,
}

pub type Cleared = HashSet<(String, Id)>;

#[derive(Default)]
struct Column {
    span: Span,
    /// Its rank before this query.
    start: usize,
    /// Each vector that this query was let to add, with the rank after it.
    taken: Vec<(Id, usize)>,
}

impl Listing {
    /// Asks for each inner product that the circle does not know yet.
    pub fn ask(
        sums: &[Summed],
        entries: &[Entry],
        sets: &Sets,
        (known, table): (&Known, TableFacts),
        batch: &mut Batch,
    ) -> Result<Self, Refusal> {
        let mut columns = BTreeMap::new();
        for sum in sums {
            columns.insert(sum.column.clone(), Vec::new());
        }
        for Entry { note, survivors } in entries {
            for sum in &note.sums {
                let Some(list) = columns.get_mut(&sum.column) else {
                    continue;
                };
                let over = note.condition(&sum.over)?;
                let at = place(list, over, &sum.weight, note.version(), survivors, sets)?;
                list[at].is_noted = true;
                list[at].was_told |= sum.is_told;
                if note.version() != table.version {
                    let is_unmatched = batch.flag(matches!(survivors, Survivors::Unknown));
                    list[at].earlier = Some((sum.rows, is_unmatched));
                }
            }
        }
        let mut places = Vec::new();
        for sum in sums {
            let list = columns.entry(sum.column.clone()).or_default();
            let over = sum.over.literals.clone();
            let at = place(
                list,
                over,
                &sum.weight,
                table.version,
                &Survivors::Same,
                sets,
            )?;
            list[at].is_of_this_query = true;
            places.push(at);
        }
        ask_for_gaps(&mut columns, sets, known, batch)?;
        let asked = ask_for_products(&columns, known, batch)?;
        Ok(Self {
            columns,
            places,
            asked,
        })
    }

    pub fn read(&mut self, totals: &Totals, own: &People, known: &mut Known) {
        for (pair, asked) in self.asked.drain(..) {
            let product = match asked {
                Asked::Count(at) => totals.count(at) as f64,
                Asked::Real(at) => totals.real(at).value(),
            };
            known.products.insert(pair, product);
        }
        for (column, list) in &mut self.columns {
            for Listed { vector, gaps, .. } in list {
                for (rows, among) in gaps.drain(..) {
                    let among = totals.count(among);
                    (vector.lacking).extend(Lacking::all_of(column, &rows, among, own));
                }
            }
        }
        for listed in self.columns.values_mut().flatten() {
            if let Some((rows, is_unmatched)) = listed.earlier {
                let lost = rows as f64 - product(known, listed.vector.id, ROWS);
                listed.vector.lost = (lost != 0.0 || totals.any(is_unmatched)).then_some(lost);
            }
        }
    }

    /// In the order in which a site gives its vetoes.
    fn of_this_query(&self) -> impl Iterator<Item = (&String, &Listed)> {
        let columns = self.columns.iter();
        let all = columns.flat_map(|(name, list)| list.iter().map(move |listed| (name, listed)));
        all.filter(|(_, listed)| listed.is_of_this_query)
    }
}

impl<'a> Spans<'a> {
    pub fn new(
        listing: &'a Listing,
        entries: &'a [Entry],
        (known, table): (&'a Known, TableFacts),
        min_cell: u64,
        cleared: Option<&'a Cleared>,
    ) -> Self {
        let people = People::elsewhere(table.people as usize, table.most_rows as usize);
        let mut columns = BTreeMap::<_, Column>::new();
        for (name, list) in &listing.columns {
            let column = columns.entry(name.as_str()).or_default();
            for Listed { vector, .. } in list.iter().filter(|listed| listed.was_told) {
                let pooled = pooled(&column.span, vector, known);
                (column.span).add_joined(vector, &pooled, &people, Limits::Off, true);
            }
            column.start = column.span.rank();
        }
        for fact in entries.iter().flat_map(|entry| &entry.note.facts) {
            match fact {
                Fact::Counted { column, sum } => {
                    let span = &mut columns.entry(column).or_default().span;
                    span.count(Id::from_be_bytes(*sum), &people, Limits::Off);
                }
                Fact::Lost { column, rows } => {
                    columns.entry(column).or_default().span.losses().push(*rows);
                }
                Fact::Took { .. } | Fact::Landmark { .. } => {}
            }
        }
        Self {
            listing,
            known,
            people,
            min_cell,
            columns,
            cleared,
            facts: Vec::new(),
        }
    }

    /// Says whether the agent may be told the recording's sum at this place.
    pub fn sum(&mut self, name: &'a str, at: usize) -> bool {
        let limits = self.limits();
        let vector = &self.listing.columns[name][self.listing.places[at]].vector;
        let Column { span, taken, .. } = self.columns.entry(name).or_default();
        let is_cleared = |cleared: &Cleared| cleared.contains(&(name.into(), vector.id));
        let may_grow = self.cleared.is_none_or(is_cleared);
        let losses = span.losses().clone();
        let pooled = pooled(span, vector, self.known);
        if span.add_joined(vector, &pooled, &self.people, limits, may_grow) == Added::Refused {
            return false;
        }
        taken.push((vector.id, span.rank()));
        if let Some(&rows) = span.losses().last().filter(|it| !losses.contains(it)) {
            let column = name.into();
            self.facts.push(Fact::Lost { column, rows });
        }
        true
    }

    /// The same, for a weighted sum that only counts against the limit on their number.
    pub fn count(&mut self, name: &'a str, id: Id) -> bool {
        let limits = self.limits();
        let listed = self.listing.columns.contains_key(name);
        let span = &mut self.columns.entry(name).or_default().span;
        // The limit is on all sums of a column together, so its others must be at hand.
        let added = if listed {
            span.count(id, &self.people, limits)
        } else {
            Added::Refused
        };
        if added == Added::New {
            self.facts.push(Fact::Counted {
                column: name.into(),
                sum: id.to_be_bytes(),
            });
        }
        added != Added::Refused
    }

    /// Gives this site's vetoes. A vector is cleared if it lies in the span as that was before any
    /// site's first breach, since nobody's leverage is higher in a part of a span than in all of
    /// it.
    pub fn ask_for_vetoes(
        &self,
        own: &People,
        batch: &mut Batch,
    ) -> impl FnOnce(&Totals) -> Cleared + use<> {
        let mut safe = HashSet::new();
        for (name, Column { span, start, taken }) in &self.columns {
            let has_grown = span.rank() > *start;
            let breach = has_grown
                .then(|| span.first_breach(*start, own, self.min_cell))
                .flatten();
            let early = taken
                .iter()
                .filter(|(_, rank)| breach.is_none_or(|at| *rank <= at));
            safe.extend(early.map(|(id, _)| (*name, *id)));
        }
        let mut vetoes = Vec::new();
        for (name, Listed { vector, .. }) in self.listing.of_this_query() {
            let veto = batch.flag(!safe.contains(&(name.as_str(), vector.id)));
            vetoes.push(((name.clone(), vector.id), veto));
        }
        move |totals| {
            let cleared = vetoes.into_iter().filter(|(_, veto)| !totals.any(*veto));
            cleared.map(|(vector, _)| vector).collect()
        }
    }

    /// Writes down each vector that is new to the notes, or is newly told.
    pub fn write(self, note: &mut Note) {
        for (name, listed) in self.listing.of_this_query() {
            let Column { span, start, .. } = &self.columns[name.as_str()];
            let is_told = span
                .basis_ids()
                .skip(*start)
                .any(|id| id == listed.vector.id);
            if is_told || !listed.is_noted {
                let over = note.places(&listed.over);
                note.sums.push(NotedSum {
                    column: name.clone(),
                    over,
                    weight: listed.weight.clone(),
                    rows: product(self.known, listed.vector.id, ROWS) as u64,
                    is_told,
                });
            }
        }
        note.facts.extend(self.facts);
    }

    fn limits(&self) -> Limits {
        let min_cell = self.min_cell;
        Limits::On { min_cell }
    }
}

/// This site's present rows of a condition that was noted. It has none if a column is gone.
pub fn recalled(condition: Condition, survivors: &Survivors, sets: &Sets) -> Result<Rows, Refusal> {
    match sets.subset(condition) {
        Err(Refusal::Public(_)) if !matches!(survivors, Survivors::Same) => Ok(Rows::default()),
        subset => Ok(survivors.among(&subset?.rows)),
    }
}

/// The same at every site, whatever its rows.
pub fn name_of(condition: &[Literal]) -> Id {
    id_of(&condition.iter().map(Literal::id).collect::<Vec<_>>())
}

/// Finds a vector in its column's list, or adds it.
fn place(
    list: &mut Vec<Listed>,
    over: Condition,
    weight: &Option<Expr>,
    version: Id,
    survivors: &Survivors,
    sets: &Sets,
) -> Result<usize, Refusal> {
    let id = id_of(&(version, name_of(&over), weight));
    if let Some(at) = list.iter().position(|listed| listed.vector.id == id) {
        return Ok(at);
    }
    if list.len() == MAX_LISTED {
        return Err(Refusal::HistoryFull);
    }
    let mut rows = recalled(over.clone(), survivors, sets)?;
    let weights = match weight
        .as_ref()
        .map(|weight| sets.values(weight))
        .transpose()
    {
        Err(Refusal::Public(_)) if !matches!(survivors, Survivors::Same) => {
            rows = Rows::default();
            Some(sets.values(&Expr::new(Op::Constant(Scalar::Number(0.0)), Vec::new()))?)
        }
        weights => weights?,
    };
    list.push(Listed {
        vector: Vector {
            id,
            rows,
            factors: None,
            weights,
            lacking: Vec::new(),
            lost: None,
        },
        over,
        weight: weight.clone(),
        is_noted: false,
        was_told: false,
        is_of_this_query: false,
        earlier: None,
        gaps: Vec::new(),
    });
    Ok(list.len() - 1)
}

/// Asks how many people each listed vector could set apart for lacking a value.
fn ask_for_gaps(
    columns: &mut BTreeMap<String, Vec<Listed>>,
    sets: &Sets,
    known: &Known,
    batch: &mut Batch,
) -> Result<(), Refusal> {
    let is_complete = |present: &Literal| Ok::<_, Refusal>(known.facts.holds_everywhere(present));
    let mut asked = HashMap::new();
    for (column, list) in columns {
        for listed in list.iter_mut() {
            for condition in gaps::conditions(column, &listed.over, is_complete)? {
                let gap = match asked.entry(name_of(&condition)) {
                    hash_map::Entry::Occupied(gap) => gap.into_mut(),
                    hash_map::Entry::Vacant(place) => {
                        let rows = recalled(condition, &Survivors::Unknown, sets)?;
                        let people = sets.people().count_up_to(gaps::TOO_MANY, rows.iter());
                        batch.describe(*place.key());
                        place.insert((rows, batch.count(people)))
                    }
                };
                listed.gaps.push(gap.clone());
            }
        }
    }
    Ok(())
}

type Pair = (Id, Id);

fn ask_for_products(
    columns: &BTreeMap<String, Vec<Listed>>,
    known: &Known,
    batch: &mut Batch,
) -> Result<Vec<(Pair, Asked)>, Refusal> {
    let mut splits = HashMap::new();
    for literal in columns.values().flatten().flat_map(|listed| &listed.over) {
        splits
            .entry(literal.id())
            .or_insert_with(|| id_of(literal.split()));
    }
    // Two levels of one split share no row, so their product takes no total.
    let exclude = |a: &Literal, b: &Literal| {
        splits[&a.id()] == splits[&b.id()] && !a.levels().iter().any(|it| b.levels().contains(it))
    };
    let mut seen = HashSet::new();
    let mut is_new = |pair| !known.products.contains_key(&pair) && seen.insert(pair);
    let mut asked = Vec::new();
    for list in columns.values() {
        for (at, first) in list.iter().enumerate() {
            let own = &first.vector;
            batch.describe(own.id);
            if is_new(pair(own.id, ROWS)) {
                asked.push((
                    pair(own.id, ROWS),
                    Asked::Count(batch.count(own.rows.len())),
                ));
            }
            for second in &list[..=at] {
                let pair = pair(own.id, second.vector.id);
                let mut tests = first.over.iter();
                if tests.any(|a| second.over.iter().any(|b| exclude(a, b))) || !is_new(pair) {
                    continue;
                }
                let product = own.dot(&second.vector);
                asked.push(match (&first.weight, &second.weight) {
                    (None, None) => (pair, Asked::Count(batch.count(product as u64))),
                    _ => (pair, Asked::Real(batch.real(Fixed::of(product)))),
                });
            }
            if known.products.len() + asked.len() > MAX_PRODUCTS {
                return Err(Refusal::HistoryFull);
            }
        }
    }
    Ok(asked)
}

fn pair(a: Id, b: Id) -> (Id, Id) {
    (a.min(b), a.max(b))
}

/// One that was not asked for is of two vectors that share no row.
fn product(known: &Known, a: Id, b: Id) -> f64 {
    known.products.get(&pair(a, b)).copied().unwrap_or(0.0)
}

fn pooled(span: &Span, vector: &Vector, known: &Known) -> Pooled {
    let products = span.basis_ids().map(|id| product(known, id, vector.id));
    Pooled {
        products: products.collect(),
        length: product(known, vector.id, vector.id),
    }
}
