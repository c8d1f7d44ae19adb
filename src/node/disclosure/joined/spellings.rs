//! Finds out whether the sites write a label of one column in different case or spacing.
//!
//! They first count their labels, and then put a keyed hash of each into a sketch of that size. A
//! rare label is compared too, since rare labels are what a consortium is for.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::super::literal::{Split, id_of};
use super::super::sets::Sets;
use super::room::Room;
use crate::base::cells::folded;
use crate::base::error::Error;
use crate::base::keys::Secret;
use crate::base::manifest::Spelling;
use crate::base::schema::{Kind, Scalar};
use crate::node::refusal::Refusal;
use crate::node::table::Table;
use crate::protocol::sums::{Batch, CountAt, Sketch, Totals, WordsAt};
use crate::query::{Expr, Op, Plan, TextOp, lints};

/// The agent sees a sketch's length, so there are only a few.
const CAPACITIES: [usize; 4] = [256, 2048, 16_384, MOST_LABELS];
const MOST_LABELS: usize = 131_072;
/// An entry is a hash of the label, one of the way that it is written, and whether its site also
/// writes it otherwise.
const HASH_BYTES: usize = 7;
const ENTRY_BYTES: usize = 2 * HASH_BYTES + 1;

/// A column, as a plan reads it. An agent could aim any other function of it at one rare label.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Labels {
    column: String,
    is_in_one_case: bool,
}

pub struct Counted {
    labels: Labels,
    key: Secret,
    entries: Vec<Vec<u8>>,
    count: CountAt,
    has_too_many: CountAt,
}

pub struct Sketched {
    labels: Labels,
    sketch: Sketch,
    words: WordsAt,
}

/// The columns of text whose spelling bears on a plan's answer.
pub fn read_by(plan: &Plan, table: &Table) -> BTreeSet<Labels> {
    let mut waiting: Vec<_> = plan.filters.iter().map(|test| (test, false)).collect();
    waiting.extend(plan.keys.iter().map(|(_, key)| (key, false)));
    // Of a bare column of text, a statistic can only count the values or the people.
    let arguments = plan.metrics.iter().flat_map(|metric| &metric.arguments);
    waiting.extend(
        arguments
            .filter(|it| it.column().is_none())
            .map(|it| (it, false)),
    );
    let mut all = BTreeSet::new();
    while let Some((expr, is_in_one_case)) = waiting.pop() {
        let field = expr.column().and_then(|name| table.schema.field(name));
        if let Some(field) = field.filter(|it| it.kind == Kind::Text && !it.is_forbidden()) {
            all.insert(Labels {
                column: field.name.clone(),
                is_in_one_case,
            });
        }
        let sets_the_case = match expr.op {
            Op::Text(TextOp::Lower | TextOp::Upper) => true,
            Op::Text(TextOp::Trim | TextOp::Strip(..) | TextOp::Slice(..) | TextOp::Chars(..)) => {
                is_in_one_case
            }
            _ => false,
        };
        if !lints::tests_for_null(expr) {
            waiting.extend(expr.operands.iter().map(|it| (it, sets_the_case)));
        }
    }
    all
}

impl Counted {
    pub fn ask(
        labels: Labels,
        sets: &Sets,
        room: &Room,
        batch: &mut Batch,
    ) -> Result<Self, Refusal> {
        let id = id_of(&("spellings", &labels));
        batch.describe(id);
        let key = room.key("spellings", id);
        let mut text = Expr::of_column(&labels.column);
        if labels.is_in_one_case {
            text = Expr::new(Op::Text(TextOp::Lower), vec![text]);
        }
        let levels = match sets.levels(&Split::Value(text)) {
            Err(Refusal::TooManyGroups(_)) => None,
            levels => Some(levels?),
        };
        let values = levels.iter().flat_map(|levels| levels.keys());
        let entries = entries(values.filter_map(Scalar::text), &key);
        Ok(Self {
            labels,
            count: batch.count(entries.len() as u64),
            has_too_many: batch.flag(levels.is_none() || entries.len() > MOST_LABELS),
            key,
            entries,
        })
    }

    pub fn follow_up(self, totals: &Totals, batch: &mut Batch) -> Result<Sketched, Error> {
        if totals.any(self.has_too_many) {
            return Err(too_many(&self.labels.column));
        }
        // Most labels are at several sites, so the largest sketch may do for more than it holds.
        let count = totals.count(self.count) as usize;
        let capacity = CAPACITIES.into_iter().find(|it| *it >= count);
        let key = self.key.derive(&[b"sketch"]);
        let sketch = Sketch::new(key, capacity.unwrap_or(MOST_LABELS), ENTRY_BYTES);
        let words = sketch.write(self.entries.iter().map(|entry| (&entry[..], 1)));
        Ok(Sketched {
            labels: self.labels,
            words: batch.words(words),
            sketch,
        })
    }
}

impl Sketched {
    /// Gives the labels back, if the sites write them alike.
    pub fn check(self, totals: &Totals) -> Result<Labels, Error> {
        let entries = self.sketch.read(totals.words(self.words));
        let entries = entries.ok_or_else(|| too_many(&self.labels.column))?;
        let entries: Vec<_> = entries.into_keys().collect();
        let mut labels = entries.chunk_by(|a, b| a[..HASH_BYTES] == b[..HASH_BYTES]);
        if labels.any(is_spelled_differently) {
            let fault = Spelling::fault(&self.labels.column, self.labels.is_in_one_case);
            return Err(Error::invalid(format!(
                "the sites disagree on column `{}`: some {fault}",
                self.labels.column
            )));
        }
        Ok(self.labels)
    }
}

fn entries(labels: impl Iterator<Item = impl AsRef<str>>, key: &Secret) -> Vec<Vec<u8>> {
    let hash = |text: &str| key.derive(&[text.as_bytes()]).bytes()[..HASH_BYTES].to_vec();
    let mut ways: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for label in labels {
        let label = label.as_ref();
        let own = ways.entry(hash(&folded(label))).or_default();
        own.push(hash(label));
    }
    let mut entries = Vec::new();
    for (label, ways) in &ways {
        let has_others = [u8::from(ways.len() > 1)];
        entries.extend(
            ways.iter()
                .map(|way| [label, way, &has_others[..]].concat()),
        );
    }
    entries
}

/// `entries` are all of one label, in order. Ways that one site has side by side are meant to be
/// apart.
fn is_spelled_differently(entries: &[Vec<u8>]) -> bool {
    let end = 2 * HASH_BYTES;
    let ways: Vec<_> = entries.chunk_by(|a, b| a[..end] == b[..end]).collect();
    ways.len() > 1 && ways.iter().any(|way| way.iter().all(|it| it[end] == 0))
}

fn too_many(name: &str) -> Error {
    Error::invalid(format!(
        "`{name}` has more than about {MOST_LABELS} labels, so the sites cannot check that they \
         spell them alike. Their stewards can serve a coarser column"
    ))
}
