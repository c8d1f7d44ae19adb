//! Finds out whether the sites write a label of one column in different case or spacing.
//!
//! They first count their labels, and then put a keyed hash of each into a sketch of that size. A
//! rare label is compared too, since rare labels are what a consortium is for.

use std::collections::{BTreeMap, BTreeSet};

use super::super::literal::{Split, id_of};
use super::super::sets::Sets;
use super::room::Room;
use crate::base::cells::folded;
use crate::base::error::Error;
use crate::base::keys::Secret;
use crate::base::schema::{Kind, Scalar, toml_key};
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

pub struct Counted {
    column: String,
    key: Secret,
    entries: Vec<Vec<u8>>,
    count: CountAt,
    has_too_many: CountAt,
}

pub struct Sketched {
    column: String,
    sketch: Sketch,
    words: WordsAt,
}

/// The columns of text whose spelling bears on a plan's answer.
pub fn read_as_written<'a>(plan: &'a Plan, table: &Table) -> BTreeSet<&'a str> {
    let mut waiting: Vec<_> = plan.filters.iter().collect();
    waiting.extend(plan.keys.iter().map(|(_, key)| key));
    // Of a bare column of text, a statistic can only count the values or the people.
    let arguments = plan.metrics.iter().flat_map(|metric| &metric.arguments);
    waiting.extend(arguments.filter(|argument| argument.column().is_none()));
    let mut columns = BTreeSet::new();
    while let Some(expr) = waiting.pop() {
        columns.extend(expr.column());
        let is_caseless = match expr.op {
            Op::Text(TextOp::Lower | TextOp::Upper) => true,
            Op::Compare(_) => {
                let is_bare = |side: &Expr| side.operands.is_empty();
                expr.operands.iter().any(lints::is_null) && expr.operands.iter().all(is_bare)
            }
            _ => false,
        };
        if !is_caseless {
            waiting.extend(&expr.operands);
        }
    }
    columns.retain(|name| {
        let field = table.schema.field(name);
        field.is_some_and(|it| it.kind == Kind::Text && !it.is_forbidden())
    });
    columns
}

impl Counted {
    pub fn ask(column: &str, sets: &Sets, room: &Room, batch: &mut Batch) -> Result<Self, Refusal> {
        let id = id_of(&("spellings", column));
        batch.describe(id);
        let key = room.key("spellings", id);
        let levels = match sets.levels(&Split::Value(Expr::of_column(column))) {
            Err(Refusal::TooManyGroups(_)) => None,
            levels => Some(levels?),
        };
        let labels = levels.iter().flat_map(|levels| levels.keys());
        let entries = entries(labels.filter_map(Scalar::text), &key);
        Ok(Self {
            column: column.into(),
            count: batch.count(entries.len() as u64),
            has_too_many: batch.flag(levels.is_none() || entries.len() > MOST_LABELS),
            key,
            entries,
        })
    }

    pub fn follow_up(self, totals: &Totals, batch: &mut Batch) -> Result<Sketched, Error> {
        if totals.any(self.has_too_many) {
            return Err(too_many(&self.column));
        }
        // Most labels are at several sites, so the largest sketch may do for more than it holds.
        let count = totals.count(self.count) as usize;
        let capacity = CAPACITIES.into_iter().find(|it| *it >= count);
        let key = self.key.derive(&[b"sketch"]);
        let sketch = Sketch::new(key, capacity.unwrap_or(MOST_LABELS), ENTRY_BYTES);
        let words = sketch.write(self.entries.iter().map(|entry| (&entry[..], 1)));
        Ok(Sketched {
            column: self.column,
            words: batch.words(words),
            sketch,
        })
    }
}

impl Sketched {
    /// Gives the column's name, if the sites write its labels alike.
    pub fn check(self, totals: &Totals) -> Result<String, Error> {
        let entries = self.sketch.read(totals.words(self.words));
        let entries = entries.ok_or_else(|| too_many(&self.column))?;
        let entries: Vec<_> = entries.into_keys().collect();
        let mut labels = entries.chunk_by(|a, b| a[..HASH_BYTES] == b[..HASH_BYTES]);
        if labels.any(is_spelled_differently) {
            let name = &self.column;
            return Err(Error::invalid(format!(
                "the sites spell a label of `{name}` in different case or spacing, and it would \
                 count as two. Each must set `columns.{}.case = \"lower\"`, or the query can read \
                 the column in lower case",
                toml_key(name)
            )));
        }
        Ok(self.column)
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
         spell them alike. Read the column in lower case"
    ))
}
