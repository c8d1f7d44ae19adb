//! The regions into which tests have cut the joined table's sets, as in
//! [`cuts`](super::super::cuts).
//!
//! An atom is the rows that fare alike in every test that was ever made of some columns. The sites
//! agree on which atoms have rows, and then count each set's people by atom. A region is some
//! atoms.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use roaring::RoaringBitmap;

use super::super::history::FEWEST_IN_A_REGION;
use super::super::literal::{Condition, Id, Literal, id_of};
use super::super::sets::Rows;
use super::super::tape::{Among, Cutting};
use super::super::versions::Survivors;
use super::atoms::most_atoms;
use super::facts::{Own, TableFacts};
use super::memory::{Entry, Note, NotedCut};
use super::room::Room;
use super::spans::{name_of, recalled};
use crate::base::util::json_text;
use crate::node::refusal::Refusal;
use crate::protocol::sums::{Batch, CountsAt, Element, Sketch, Totals, WordsAt};
use crate::query::Expr;

const MAX_ATOMS: usize = 20_000;
/// The counts of people by set and atom that one query may pool.
const MAX_COUNTS: usize = 3_000_000;

/// A query's cuts, with those of its agent's notes on the same columns.
pub struct Survey {
    families: Vec<Family>,
    /// For each of the recording's cuts.
    places: Vec<Place>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Place {
    family: usize,
    whole: usize,
    test: usize,
}

/// All that concerns the tests of one choice of columns.
#[derive(Default)]
struct Family {
    tests: Vec<Test>,
    /// The most atoms that those can make.
    capacity: usize,
    wholes: Vec<Whole>,
    /// The whole and the test of each cut in the notes, with whether it was told.
    noted: BTreeMap<(usize, usize), bool>,
    /// This site's atoms, each by the tests that it passes.
    own: BTreeMap<Vec<u8>, RoaringBitmap>,
    asked: Option<(Sketch, WordsAt)>,
    /// The joined table's, unless they are too many.
    atoms: Option<Vec<Vec<u8>>>,
}

struct Test {
    id: Id,
    literals: Condition,
    rows: Rows,
    /// The sites that have rows on both sides of it, on the inside, and on the outside, and those
    /// that have enough people to tell by.
    sides: Option<CountsAt>,
    sorts_sites: bool,
}

struct Whole {
    id: Id,
    rows: Rows,
    is_of_this_query: bool,
    asked: WordsAt,
    /// The same for the same rows, however they are spelled.
    fingerprint: Element,
    asked_people: Option<CountsAt>,
    /// By atom.
    people: Vec<u64>,
}

/// The regions as one pass over a query's checks leaves them.
pub struct Lines<'a> {
    survey: &'a Survey,
    table: TableFacts,
    min_cell: u64,
    site_figures: bool,
    /// By family and fingerprint, and by whether they are this answer's own: each atom's region.
    regions: HashMap<(usize, Element, bool), Vec<usize>>,
    told: Vec<Place>,
}

impl Survey {
    pub fn ask(
        cuts: &[Cutting],
        entries: &[Entry],
        (own, table): (&Own, TableFacts),
        room: &Room,
        batch: &mut Batch,
    ) -> Result<Self, Refusal> {
        let columns: BTreeSet<_> = cuts.iter().map(|cut| &cut.columns).collect();
        let columns = Vec::from_iter(columns);
        let mut families: Vec<_> = columns.iter().map(|_| Family::default()).collect();
        let mut places = Vec::new();
        for cut in cuts {
            let family = columns.partition_point(|other| **other < cut.columns);
            let own_family = &mut families[family];
            let id = id_of(&(table.version, cut.whole.id));
            let whole = own_family.whole(id, || Ok(cut.whole.rows.clone()), own, batch)?;
            own_family.wholes[whole].is_of_this_query = true;
            let test = own_family.test(cut.inside.id, &cut.inside.literals, || {
                Ok(cut.inside.rows.clone())
            })?;
            own_family.tests[test].ask_for_sides(&cut.columns, own, batch)?;
            places.push(Place {
                family,
                whole,
                test,
            });
        }
        for Entry { note, survivors } in entries {
            for cut in &note.cuts {
                if let Ok(family) = columns.binary_search(&&cut.columns) {
                    families[family].recall(cut, note, survivors, own, batch)?;
                }
            }
        }
        let mut counts = 0;
        for (family, columns) in families.iter_mut().zip(columns) {
            family.capacity = most_atoms(family.tests.iter().map(|test| &test.literals[..]));
            counts += family.capacity.min(MAX_ATOMS) * family.wholes.len();
            if family.capacity > MAX_ATOMS || counts > MAX_COUNTS {
                return Err(Refusal::HistoryFull);
            }
            family.ask_for_atoms(id_of(columns), own, room, batch);
        }
        Ok(Self { families, places })
    }

    /// Reads the atoms, and asks for the people in each.
    pub fn follow_up(&mut self, totals: &Totals, own: &Own, enough: u64, batch: &mut Batch) {
        for family in &mut self.families {
            let capacity = family.capacity;
            let read = (family.asked.take()).and_then(|(sketch, at)| sketch.read(totals.words(at)));
            let atoms = read.map(|atoms| Vec::from_iter(atoms.into_keys()));
            family.atoms = atoms.filter(|atoms| atoms.len() <= capacity);
            for test in &mut family.tests {
                test.sorts_sites = test.sides.is_some_and(|at| {
                    matches!(totals.counts(at), [0, inside, outside, crowded]
                        if *inside > 0 && *outside > 0 && *crowded > 0)
                });
            }
            for whole in &mut family.wholes {
                whole.fingerprint = totals.words(whole.asked)[0];
                if !whole.is_of_this_query {
                    continue;
                }
                let mut people = vec![0; capacity];
                for (count, atom) in people.iter_mut().zip(family.atoms.iter().flatten()) {
                    let rows = family.own.get(atom);
                    *count =
                        rows.map_or(0, |it| own.sets.people().in_both(enough, it, &whole.rows));
                }
                whole.asked_people = Some(batch.counts(people));
            }
        }
    }

    pub fn read(&mut self, totals: &Totals) {
        for whole in self.families.iter_mut().flat_map(|it| &mut it.wholes) {
            if let Some(at) = whole.asked_people {
                whole.people = totals.counts(at).into();
            }
        }
    }
}

impl Family {
    fn recall(
        &mut self,
        cut: &NotedCut,
        note: &Note,
        survivors: &Survivors,
        own: &Own,
        batch: &mut Batch,
    ) -> Result<(), Refusal> {
        let [whole, inside] = [&cut.whole, &cut.inside].map(|places| note.condition(places));
        let (whole, inside) = (whole?, inside?);
        let id = id_of(&(note.version(), name_of(&whole)));
        let whole = self.whole(id, || recalled(whole, survivors, own.sets), own, batch)?;
        // A test holds for new rows as it did for the old.
        let any_rows = match survivors {
            Survivors::Same => Survivors::Same,
            Survivors::Rows(_) | Survivors::Unknown => Survivors::Unknown,
        };
        let test = self.test(name_of(&inside), &inside, || {
            recalled(inside.clone(), &any_rows, own.sets)
        })?;
        *self.noted.entry((whole, test)).or_default() |= cut.is_told;
        Ok(())
    }

    fn whole(
        &mut self,
        id: Id,
        rows: impl FnOnce() -> Result<Rows, Refusal>,
        own: &Own,
        batch: &mut Batch,
    ) -> Result<usize, Refusal> {
        if let Some(at) = self.wholes.iter().position(|whole| whole.id == id) {
            return Ok(at);
        }
        let rows = rows()?;
        // To take two sets for one can only withhold more, so a few of their rows will do.
        let count = rows.len() as u32;
        let marks = [0, count / 3, count / 2, count.saturating_sub(1)].map(|at| rows.select(at));
        batch.describe(id);
        self.wholes.push(Whole {
            id,
            asked: batch.words([own.fingerprint(json_text(&(count, marks)).as_bytes())]),
            rows,
            is_of_this_query: false,
            fingerprint: Element::ZERO,
            asked_people: None,
            people: Vec::new(),
        });
        Ok(self.wholes.len() - 1)
    }

    fn test(
        &mut self,
        id: Id,
        literals: &[Literal],
        rows: impl FnOnce() -> Result<Rows, Refusal>,
    ) -> Result<usize, Refusal> {
        if let Some(at) = self.tests.iter().position(|test| test.id == id) {
            return Ok(at);
        }
        self.tests.push(Test {
            id,
            literals: literals.into(),
            rows: rows()?,
            sides: None,
            sorts_sites: false,
        });
        Ok(self.tests.len() - 1)
    }

    fn ask_for_atoms(&mut self, id: Id, own: &Own, room: &Room, batch: &mut Batch) {
        let bytes = self.tests.len().div_ceil(8);
        let mut all = RoaringBitmap::new();
        all.insert_range(0..own.sets.table.rows as u32);
        let mut atoms = vec![(vec![0u8; bytes], all)];
        for (at, test) in self.tests.iter().enumerate() {
            batch.describe(test.id);
            let mut passing = Vec::new();
            for (label, rows) in &mut atoms {
                if !rows.is_disjoint(&test.rows) {
                    let mut label = label.clone();
                    label[at / 8] |= 1 << (at % 8);
                    passing.push((label, &*rows & &*test.rows));
                    *rows -= &*test.rows;
                }
            }
            atoms.extend(passing);
            atoms.retain(|(_, rows)| !rows.is_empty());
        }
        self.own = atoms.into_iter().collect();
        let sketch = Sketch::new(room.key("atoms", id), self.capacity, bytes);
        let words = sketch.write(self.own.keys().map(|label| (&label[..], 1)));
        self.asked = Some((sketch, batch.words(words)));
    }

    /// Whether each atom passes a test.
    fn passing(&self, test: usize) -> Option<Vec<bool>> {
        let atoms = self.atoms.as_ref()?.iter();
        Some(
            atoms
                .map(|it| it[test / 8] >> (test % 8) & 1 == 1)
                .collect(),
        )
    }
}

impl Test {
    fn ask_for_sides(
        &mut self,
        columns: &BTreeSet<String>,
        own: &Own,
        batch: &mut Batch,
    ) -> Result<(), Refusal> {
        // A row that lacks a value is on neither side.
        let present = columns
            .iter()
            .map(|it| Literal::present(&Expr::of_column(it)));
        let complete = own.sets.subset(present)?.rows;
        let inside = !complete.is_disjoint(&self.rows);
        let outside = !complete.is_subset(&self.rows);
        let crowded = own.sets.people().count as u64 >= own.min_cell;
        let flags = [inside && outside, inside, outside, crowded].map(u64::from);
        self.sides.get_or_insert_with(|| batch.counts(flags));
        Ok(())
    }
}

impl<'a> Lines<'a> {
    pub fn new(survey: &'a Survey, table: TableFacts, min_cell: u64, site_figures: bool) -> Self {
        let mut regions = HashMap::new();
        for (at, family) in survey.families.iter().enumerate() {
            for (&(whole, test), _) in family.noted.iter().filter(|(_, is_told)| **is_told) {
                let line = (at, family.wholes[whole].fingerprint, false);
                let passing = family.passing(test).unwrap_or_default();
                divide(regions.entry(line).or_default(), &passing);
            }
        }
        Self {
            survey,
            table,
            min_cell,
            site_figures,
            regions,
            told: Vec::new(),
        }
    }

    /// Makes the recording's cut at this place, unless it would leave a region of a few people, or
    /// sorts whole sites.
    pub fn cut(&mut self, at: usize, among: Among) -> bool {
        let place = self.survey.places[at];
        let family = &self.survey.families[place.family];
        let whole = &family.wholes[place.whole];
        let Some(passing) = family.passing(place.test) else {
            return false;
        };
        if family.tests[place.test].sorts_sites && !self.site_figures {
            return false;
        }
        let line = (place.family, whole.fingerprint, among == Among::ThisAnswer);
        let regions = self.regions.entry(line).or_default();
        regions.resize(passing.len(), 0);
        // For each region and side: the people of its atoms in all, and those of its largest.
        let mut sides = vec![[[0u64; 2]; 2]; passing.len()];
        for ((region, passes), people) in regions.iter().zip(&passing).zip(&whole.people) {
            let [all, largest] = &mut sides[*region][usize::from(*passes)];
            *all += people;
            *largest = (*largest).max(*people);
        }
        let least = match among {
            Among::History => FEWEST_IN_A_REGION,
            Among::ThisAnswer => self.min_cell,
        };
        sides.retain(|sides| sides.iter().all(|[all, _]| *all > 0));
        // Somebody with several rows may be in several atoms.
        let people = |[all, largest]: &[u64; 2]| all.div_ceil(self.table.most_rows).max(*largest);
        if sides.iter().flatten().any(|side| people(side) < least) {
            return false;
        }
        if !sides.is_empty() {
            divide(regions, &passing);
            self.told.extend((among == Among::History).then_some(place));
        }
        true
    }

    /// Writes down each cut that is new to the notes, or is newly told.
    pub fn write(self, cuts: &[Cutting], note: &mut Note) {
        for (cut, place) in cuts.iter().zip(&self.survey.places) {
            let noted = &self.survey.families[place.family].noted;
            let is_told = self.told.contains(place);
            if is_told || !noted.contains_key(&(place.whole, place.test)) {
                let whole = note.places(&cut.whole.literals);
                let inside = note.places(&cut.inside.literals);
                note.cuts.push(NotedCut {
                    columns: cut.columns.clone(),
                    whole,
                    inside,
                    is_told,
                });
            }
        }
    }
}

/// Gives the atoms that pass a region apart from those that do not. Regions are numbered from 0.
fn divide(regions: &mut Vec<usize>, passing: &[bool]) {
    regions.resize(passing.len(), 0);
    let mut numbers = HashMap::new();
    for (region, passes) in regions.iter_mut().zip(passing) {
        let next = numbers.len();
        *region = *numbers.entry((*region, *passes)).or_insert(next);
    }
}
