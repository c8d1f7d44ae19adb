//! What the rules ask of a table, written down and not yet answered.
//!
//! No site of a consortium can say whether a set has enough people. So each runs the rules once
//! with every check passing, and records the checks. The list follows from the plan and not from
//! any row, so it is the same at every site, and its length tells the agent nothing. The sites then
//! pool what the checks need, and [`joined`](super::joined) goes through them with the totals.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};

use roaring::RoaringBitmap;

use super::literal::{Id, Split, forget_positions, id_of};
use super::people::Witness;
use super::probes::{Aim, Probe};
use super::sets::{Rows, Sets, Subset, Values};
use super::values::Cover;
use crate::base::util::lock;
use crate::node::refusal::Refusal;
use crate::protocol::sums::{Batch, CountAt};
use crate::query::{Expr, Op};

/// One check. A number is shown only if all of its checks pass.
pub enum Demand {
    /// These in turn, up to the first that fails.
    Chain(Vec<Demand>),
    /// All of these, with what they add to the agent's history, whatever becomes of the others.
    Each(Vec<Demand>),
    OneOf(Vec<Demand>),
    /// Those of the set with this id, which are made once in a query.
    Part(Id),
    Never,
    /// A flag that no site may raise.
    Nowhere(CountAt),
    People {
        total: CountAt,
        least: u64,
        or_nobody: bool,
    },
    /// A place among the recording's sums.
    Sum(usize),
    Count {
        column: String,
        id: Id,
    },
    /// A place among the recording's cuts.
    Cut {
        at: usize,
        among: Among,
    },
    Fine(Box<Fine>),
    /// A place among the recording's samples.
    Spread(usize),
    /// A place among the recording's fits.
    Unsteered(usize),
    /// The value that the cell's search finds is no one person's, and is within the allowance.
    Rank {
        cover: Cover,
        columns: Vec<String>,
        id: Id,
    },
    /// An edge of the cell's curve. If its checks fail, only that edge is withheld.
    Edge {
        at: usize,
        beside: Vec<usize>,
        checks: Box<Demand>,
    },
}

/// The cuts beside which one must leave no few people.
#[derive(Clone, Copy, PartialEq)]
pub enum Among {
    History,
    ThisAnswer,
}

pub struct Summed {
    pub column: String,
    pub over: Subset,
    /// With no positions in it.
    pub weight: Option<Expr>,
}

pub struct Cutting {
    pub columns: BTreeSet<String>,
    pub whole: Subset,
    pub inside: Subset,
}

/// A test that may be too fine, with each set that it would divide.
pub struct Fine {
    pub probe: Probe,
    pub sides: Vec<Sides>,
    /// If it is a list of words, the people who have each.
    pub words: Vec<CountAt>,
}

pub struct Sides {
    pub rows: CountAt,
    pub people_inside: CountAt,
    pub people_outside: CountAt,
}

/// Values whose powers are to be summed.
pub struct Spread {
    pub values: Arc<Values>,
    pub rows: Rows,
    pub power: u8,
    /// Those sums would give the size of each level, if the levels were no more than this.
    pub solvable: usize,
}

/// A fit of which nobody may have as much as `limit`. Each list has an entry for each of `rows`.
pub struct Fit {
    pub terms: Vec<Vec<f64>>,
    pub weights: Vec<f64>,
    pub rows: Vec<u32>,
    pub limit: f64,
}

#[derive(Default)]
pub struct Recording {
    /// This site's numbers for the checks.
    pub batch: Batch,
    /// The checks that come before those of any group.
    pub opening: Vec<Demand>,
    pub parts: HashMap<Id, Demand>,
    pub sums: Vec<Summed>,
    pub cuts: Vec<Cutting>,
    pub samples: Vec<Spread>,
    pub fits: Vec<Fit>,
    /// For the cell in hand, the wider sets in which no few people may lie beyond its extreme.
    pub wider: Vec<(Arc<Values>, Rows)>,
    /// The places of the sums, the cuts and some samples, by their ids.
    places: HashMap<Id, usize>,
    /// The checks of each frame that is open, the innermost last.
    frames: Vec<Vec<Demand>>,
}

#[derive(Clone, Default)]
pub struct Tape(Arc<Mutex<Recording>>);

/// Gathers the checks that are made until it is dropped.
pub struct Frame {
    tape: Tape,
    kind: Framing,
}

#[derive(Clone, Copy)]
pub enum Framing {
    Chain,
    Each,
    Part(Id),
}

impl Tape {
    pub fn recording(&self) -> MutexGuard<'_, Recording> {
        lock(&self.0)
    }

    /// Gives what `rules` came to, and the checks that they made.
    pub fn record<T>(&self, rules: impl FnOnce() -> T) -> (T, Vec<Demand>) {
        self.recording().frames.push(Vec::new());
        let outcome = rules();
        (outcome, self.recording().frames.pop().unwrap_or_default())
    }

    pub fn frame(&self, kind: Framing) -> Frame {
        self.recording().frames.push(Vec::new());
        Frame {
            tape: self.clone(),
            kind,
        }
    }

    pub fn demand(&self, demand: Demand) {
        self.recording().demand(demand);
    }

    /// Records each question about a number of people.
    pub fn witness(&self) -> Witness {
        let tape = self.clone();
        Arc::new(move |own, least, or_nobody| {
            let mut recording = tape.recording();
            let total = recording.batch.count(own);
            recording.demand(Demand::People {
                total,
                least,
                or_nobody,
            });
        })
    }

    pub fn sum(&self, column: &str, over: &Subset, weight: Option<&Expr>) {
        let mut weight = weight.cloned();
        if let Some(weight) = &mut weight {
            forget_positions(weight);
        }
        let recording = &mut *self.recording();
        let id = id_of(&(column, over.id, &weight));
        let at = *recording.places.entry(id).or_insert_with(|| {
            recording.sums.push(Summed {
                column: column.into(),
                over: over.clone(),
                weight,
            });
            recording.sums.len() - 1
        });
        recording.batch.describe(id);
        recording.demand(Demand::Sum(at));
    }

    pub fn cut(&self, columns: &BTreeSet<String>, whole: &Subset, inside: &Subset, among: Among) {
        let recording = &mut *self.recording();
        let id = id_of(&(columns, whole.id, inside.id));
        let at = *recording.places.entry(id).or_insert_with(|| {
            recording.cuts.push(Cutting {
                columns: columns.clone(),
                whole: whole.clone(),
                inside: inside.clone(),
            });
            recording.cuts.len() - 1
        });
        recording.batch.describe(id);
        recording.demand(Demand::Cut { at, among });
    }

    pub fn fine(
        &self,
        probe: Probe,
        wholes: &[Subset],
        sets: &Sets,
        min_cell: u64,
    ) -> Result<(), Refusal> {
        let side = sets.rows_of(&probe.side)?;
        let people = |rows: RoaringBitmap| sets.people().count_up_to(min_cell, rows.iter());
        let mut recording = self.recording();
        recording.batch.describe(probe.id);
        let mut sides = Vec::new();
        for Subset { rows, .. } in wholes {
            sides.push(Sides {
                rows: recording.batch.count(rows.len()),
                people_inside: recording.batch.count(people(&**rows & &*side)),
                people_outside: recording.batch.count(people(&**rows - &*side)),
            });
        }
        let mut words = Vec::new();
        let test = probe.side.split().expr();
        if let (Aim::Words { .. }, Op::OneOf(list), [text]) =
            (&probe.aim, &test.op, &test.operands[..])
        {
            let levels = sets.levels(&Split::Value(text.clone()))?;
            for word in list {
                let rows = levels.get(word).map(|rows| RoaringBitmap::clone(rows));
                words.push(recording.batch.count(people(rows.unwrap_or_default())));
            }
        }
        recording.demand(Demand::Fine(Box::new(Fine {
            probe,
            sides,
            words,
        })));
        Ok(())
    }

    /// One with an `id` is written down once.
    pub fn spread(&self, spread: Spread, id: Option<Id>) {
        let recording = &mut *self.recording();
        recording.batch.describe(spread.values.id);
        let next = recording.samples.len();
        let at = id.map_or(next, |id| *recording.places.entry(id).or_insert(next));
        if at == next {
            recording.samples.push(spread);
        }
        recording.demand(Demand::Spread(at));
    }

    pub fn unsteered(&self, fit: Fit) {
        let mut recording = self.recording();
        let at = recording.fits.len();
        recording.fits.push(fit);
        recording.demand(Demand::Unsteered(at));
    }
}

impl Recording {
    fn demand(&mut self, demand: Demand) {
        let frame = self.frames.last_mut();
        frame.expect("the rules run inside `record`").push(demand);
    }
}

impl Drop for Frame {
    fn drop(&mut self) {
        let mut recording = self.tape.recording();
        let demands = recording.frames.pop().unwrap_or_default();
        let demand = match self.kind {
            Framing::Chain => Demand::Chain(demands),
            Framing::Each => Demand::Each(demands),
            Framing::Part(id) => {
                // A set that is met again makes no checks.
                recording.parts.entry(id).or_insert(Demand::Chain(demands));
                Demand::Part(id)
            }
        };
        recording.demand(demand);
    }
}
