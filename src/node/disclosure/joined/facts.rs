//! What the sites must know of the joined table and its whole columns, before they can list the
//! checks of a plan.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::super::literal::{Id, Literal, Split, id_of};
use super::super::resolution::Resolution;
use super::super::sets::{JoinedFacts, Sets, Values};
use super::room::Room;
use super::spellings::Labels;
use crate::base::consortium::Consortium;
use crate::base::error::Error;
use crate::base::keys::Secret;
use crate::base::schema::{Kind, Scalar};
use crate::base::util::json_text;
use crate::node::refusal::Refusal;
use crate::protocol::sums::{
    AddendsAt, Batch, CountAt, CountsAt, Element, Sketch, Totals, WordsAt,
};
use crate::query::Expr;
use crate::stats::additive::Addends;
use crate::stats::identity;
use crate::stats::moments::Moments;

/// A sketch of the values of what may be a flag has room for so many.
const FEW_VALUES: usize = 16;

/// What the sites of one circle have pooled so far. It is the same at each of them.
#[derive(Default)]
pub struct Known {
    pub(super) facts: JoinedFacts,
    columns: BTreeSet<String>,
    /// The columns that tell the sites apart.
    labels_of_sites: BTreeSet<String>,
    /// The columns whose labels all sites write alike.
    pub(super) spelled_alike: BTreeSet<Labels>,
    /// By key, the values that enough people have.
    pub(super) levels: HashMap<Id, Vec<Scalar>>,
    /// The inner product of each two vectors, by their ids.
    pub(super) products: HashMap<(Id, Id), f64, foldhash::fast::RandomState>,
}

#[derive(Clone, Copy)]
pub struct TableFacts {
    /// It changes whenever some site's table does.
    pub version: Id,
    pub people: u64,
    pub rows: u64,
    /// Nobody has more rows than this.
    pub most_rows: u64,
}

/// One site's own table.
pub struct Own<'a> {
    pub sets: &'a Sets,
    pub rows_hash: &'a str,
    /// Known to this site alone.
    pub key: &'a Secret,
    pub min_cell: u64,
}

pub struct TableQuestions {
    version: WordsAt,
    people: CountAt,
    rows: CountAt,
    /// The sites, by the number of bits in the most rows that one of their people has.
    most_rows: CountsAt,
}

pub struct ColumnQuestions {
    name: String,
    sites: u64,
    lacking: CountAt,
    /// The sites that have a value, those that have two, and those that have enough people.
    having: CountAt,
    varying: CountAt,
    crowded: CountAt,
    /// A hash of each site's only value, and its square.
    only_value: WordsAt,
    /// The id of its values, the sites by their decimals, and its moments.
    numbers: Option<(Id, CountsAt, AddendsAt)>,
}

/// Whether a value has no more than two levels.
pub struct FlagQuestion {
    values: Arc<Values>,
    has_more: CountAt,
}

impl Own<'_> {
    /// A word that hides `text` from the other sites.
    pub fn fingerprint(&self, text: &[u8]) -> Element {
        Element::read(self.key.derive(&[b"fingerprint", text]).bytes())[0]
    }
}

impl TableQuestions {
    pub fn ask(own: &Own, batch: &mut Batch) -> Self {
        let people = own.sets.people();
        let bits = people.most_rows.next_power_of_two().ilog2();
        Self {
            version: batch.words([own.fingerprint(own.rows_hash.as_bytes())]),
            people: batch.count(people.count as u64),
            rows: batch.count(own.sets.table.rows as u64),
            most_rows: batch.counts((0..=u32::BITS).map(|at| u64::from(at == bits))),
        }
    }

    pub fn read(&self, totals: &Totals) -> TableFacts {
        let bits = totals.counts(self.most_rows).iter().rposition(|it| *it > 0);
        TableFacts {
            version: totals.words(self.version)[0].value(),
            people: totals.count(self.people),
            rows: totals.count(self.rows),
            most_rows: 1 << bits.unwrap_or(0),
        }
    }
}

impl ColumnQuestions {
    pub fn ask(name: &str, own: &Own, room: &Room, batch: &mut Batch) -> Result<Self, Refusal> {
        let sets = own.sets;
        let field = &sets.schema().0[sets.schema().find(name)?];
        let id = id_of(&(name, field.kind, field.is_forbidden()));
        batch.describe(id);
        let column = Expr::of_column(name);
        let present = sets.rows_of(&Literal::present(&column))?;
        let mut numbers = None;
        let only_value = match field.kind {
            _ if field.is_forbidden() => None,
            Kind::Number => {
                let values = sets.values(&column)?;
                let moments = moments_of(present.iter().map(|row| values.at(row)));
                let decimals = sets.resolution(&column)?.decimals();
                let kinds = (0..=Resolution::NO_DECIMALS).map(|at| u64::from(at == decimals));
                numbers = Some((
                    values.id,
                    batch.counts(kinds),
                    batch.addends(&Addends::of(&moments)),
                ));
                let first = present.min().map(|row| Scalar::Number(values.at(row)));
                first.filter(|_| moments.products[0] == 0.0)
            }
            _ => only_level(&column, sets),
        };
        let hash = only_value.as_ref().map_or(Element::ZERO, |value| {
            let key = room.key("only value", id);
            Element::read(key.derive(&[json_text(value).as_bytes()]).bytes())[0]
        });
        Ok(Self {
            name: name.into(),
            sites: room.sum.sites() as u64,
            lacking: batch.flag(present.len() < sets.table.rows as u64),
            having: batch.flag(!present.is_empty()),
            varying: batch.flag(!present.is_empty() && only_value.is_none()),
            crowded: batch.flag(sets.people().are_at_least(own.min_cell, &present)),
            only_value: batch.words([hash, hash * hash]),
            numbers,
        })
    }

    pub fn read(self, totals: &Totals, known: &mut Known) {
        if !totals.any(self.lacking) {
            known.facts.complete.insert(self.name.clone());
        }
        if let Some((id, decimals, moments)) = &self.numbers {
            let mut joined = Moments::new(1);
            totals.addends(moments).read_into(&mut joined);
            let decimals = totals.counts(*decimals).iter().rposition(|it| *it > 0);
            let spread = (joined.products[0] / joined.weight).sqrt();
            let resolution = Resolution::new(decimals.unwrap_or(0), joined.means[0], spread);
            known.facts.resolutions.insert(*id, resolution);
        }
        let having = totals.count(self.having);
        let hashes = totals.words(self.only_value);
        // Some numbers are all equal just if their variance is 0.
        let differ = Element::from(having) * hashes[1] != hashes[0] * hashes[0];
        // Its nulls would then be just one site's rows.
        let is_lacking_at_one = having + 1 == self.sites && totals.count(self.lacking) == 1;
        let is_a_label = having == 1 || is_lacking_at_one || (!totals.any(self.varying) && differ);
        if is_a_label && totals.any(self.crowded) {
            known.labels_of_sites.insert(self.name.clone());
        }
        known.columns.insert(self.name);
    }
}

impl FlagQuestion {
    pub fn ask(values: Arc<Values>, batch: &mut Batch) -> Self {
        batch.describe(values.id);
        Self {
            has_more: batch.flag(values.few.is_none()),
            values,
        }
    }

    /// If no site has more than two levels, the sites go on to compare theirs.
    pub fn follow_up(
        self,
        totals: &Totals,
        room: &Room,
        batch: &mut Batch,
    ) -> impl FnOnce(&Totals, &mut Known) + use<> {
        let id = self.values.id;
        let asked = (!totals.any(self.has_more)).then(|| {
            let sketch = Sketch::new(room.key("flag", id), FEW_VALUES, 8);
            let levels = self.values.few.iter().flatten();
            let labels: Vec<_> = levels.map(|x| identity(*x).to_le_bytes()).collect();
            let words = sketch.write(labels.iter().map(|label| (&label[..], 1)));
            (sketch, batch.words(words))
        });
        move |totals, known| {
            let labels = asked.and_then(|(sketch, at)| sketch.read(totals.words(at)));
            let levels = labels.filter(|labels| labels.len() <= 2).map(|labels| {
                let bytes = labels.into_keys().filter_map(|label| label.try_into().ok());
                bytes.map(f64::from_le_bytes).collect()
            });
            // A flag that nobody has must take as many checks as one that a few have.
            let padded = levels.map(|levels: Vec<f64>| {
                let is_a_flag = levels.iter().all(|it| *it == 0.0 || *it == 1.0);
                if is_a_flag { vec![0.0, 1.0] } else { levels }
            });
            known.facts.few.insert(id, padded);
        }
    }
}

impl Known {
    pub(super) fn has_column(&self, name: &str) -> bool {
        self.columns.contains(name)
    }

    /// Refuses a column that would give a site's own figures.
    pub(super) fn check_column(&self, name: &str, consortium: &Consortium) -> Result<(), Error> {
        if self.labels_of_sites.contains(name) && !consortium.site_figures {
            let what = format!(
                "`{name}` has values at only one site, lacks them at only one, or has one value at \
                 each, so it"
            );
            return Err(consortium.needs_consent(&what));
        }
        Ok(())
    }
}

/// Of one variable. The sum of squares is exactly 0 if the values are all the same.
pub fn moments_of(values: impl Iterator<Item = f64>) -> Moments {
    let mut values = values.peekable();
    let first = values.peek().copied().unwrap_or(0.0);
    let mut moments = Moments::new(1);
    let mut sum = 0.0;
    let mut squares = 0.0;
    for x in values {
        moments.weight += 1.0;
        sum += x - first;
        squares += (x - first) * (x - first);
    }
    if moments.weight > 0.0 {
        moments.means[0] = first + sum / moments.weight;
        moments.products[0] = squares - sum * sum / moments.weight;
    }
    moments
}

/// A column's one value, if it has no other.
fn only_level(column: &Expr, sets: &Sets) -> Option<Scalar> {
    let levels = sets.levels(&Split::Value(column.clone())).ok()?;
    let mut values = levels.keys().filter(|level| **level != Scalar::Null);
    values.next().filter(|_| values.next().is_none()).cloned()
}
