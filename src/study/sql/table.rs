//! Released numbers as the rows of a table, each with what is known of its holes.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::base::schema::Scalar;
use crate::query::sql::{Question, Slot, evaluate, number};
use crate::query::{Arithmetic, Expr, Op, Unary};
use crate::study::answer::{Answer, Cell};

#[derive(Clone, Default)]
pub struct Table {
    pub rows: Vec<Vec<Entry>>,
    /// The same statement on the rows themselves could give more.
    pub may_lack_rows: bool,
}

#[derive(Clone, Default)]
pub struct Entry {
    /// Nothing if it is not known, as when it was withheld.
    pub value: Option<Scalar>,
    /// What is shown in place of a number that cannot be pooled.
    pub per_site: Option<Value>,
    /// On private data, `[low, high]`.
    pub interval: Option<Value>,
    /// The sites whose rows it may leave out. A key or a constant has no such list.
    pub lacks: Option<BTreeSet<String>>,
}

/// What an expression can read.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    /// Those of the earlier steps.
    pub tables: &'a [Table],
    pub cells: &'a [Entry],
    pub windows: &'a [Entry],
}

impl Table {
    pub fn of(answer: &Answer, question: &Question, is_private: bool) -> Self {
        let mut rows = Vec::new();
        for row in &answer.rows {
            let keys = row.key.iter().cloned().map(Entry::known);
            let cells = row.cells.iter().zip(&question.labels);
            let cells = cells.map(|(cell, label)| {
                let mut entry = Entry::of(cell, &row.absent, label.counts_people);
                // Noise never shows that there are no values, only that it gave no estimate.
                entry
                    .value
                    .take_if(|value| is_private && *value == Scalar::Null);
                entry
            });
            rows.push(keys.chain(cells).collect());
        }
        let has_keys = !question.plan.keys.is_empty();
        Self {
            rows,
            may_lack_rows: has_keys && (answer.may_lack_groups || is_private),
        }
    }

    /// A cell of a table that stands for one value. With no row it is null, if there surely is none.
    pub fn scalar(&self, cell: usize) -> Entry {
        match &self.rows[..] {
            [only] => only.get(cell).cloned().unwrap_or_default(),
            [] if !self.may_lack_rows => Entry::known(Scalar::Null),
            _ => Entry::default(),
        }
    }
}

impl Entry {
    pub fn known(value: Scalar) -> Self {
        Self {
            value: Some(value),
            ..Self::default()
        }
    }

    pub fn number(&self) -> Option<f64> {
        number(self.value.as_ref()?)
    }

    pub fn is_withheld(&self) -> bool {
        self.value.is_none() && self.per_site.is_none()
    }

    pub fn lacks_sites(&self) -> bool {
        self.lacks.as_ref().is_some_and(|sites| !sites.is_empty())
    }

    pub fn json(&self) -> Value {
        let value = self.value.as_ref().map(Scalar::json);
        value.or_else(|| self.per_site.clone()).unwrap_or_default()
    }

    fn of(cell: &Cell, absent: &[String], counts_people: bool) -> Self {
        let mut entry = Self {
            interval: cell.interval.clone(),
            lacks: Some(cell.withheld_by.iter().chain(absent).cloned().collect()),
            ..Self::default()
        };
        match (cell.number(), cell.value["per_site"].as_object()) {
            (Some(x), _) => entry.value = Some(Scalar::Number(x)),
            (_, Some(sites)) if counts_people => {
                let total = sites.values().filter_map(Value::as_f64).sum();
                entry.value = Some(Scalar::Number(total));
            }
            (_, Some(_)) => entry.per_site = Some(cell.value.clone()),
            // A null of the sites that told it may be a number with those that did not.
            _ if entry.lacks_sites() => {}
            _ => entry.value = Some(Scalar::Null),
        }
        entry
    }
}

impl Inputs<'_> {
    /// Numbers that leave out different sites are not set against each other.
    pub fn entry(&self, expr: &Expr) -> Entry {
        if let Some(name) = expr.column() {
            return self.read(name);
        }
        let read: Vec<_> = expr
            .columns()
            .into_iter()
            .map(|name| self.read(name))
            .collect();
        let lists: BTreeSet<_> = read
            .iter()
            .filter_map(|entry| entry.lacks.as_ref())
            .collect();
        let value = evaluate(expr, &|name| self.read(name).value);
        let lacks = lists.iter().copied().flatten().cloned();
        Entry {
            value: value.filter(|_| lists.len() <= 1),
            per_site: None,
            interval: match &read[..] {
                [only] if is_rising(expr) => only.interval.as_ref().map(|own| moved(own, expr)),
                _ => None,
            },
            lacks: (!lists.is_empty()).then(|| lacks.collect()),
        }
    }

    fn read(&self, name: &str) -> Entry {
        let entry = match Slot::named(name) {
            Some(Slot::Cell(at)) => self.cells.get(at).cloned(),
            Some(Slot::Window(at)) => self.windows.get(at).cloned(),
            Some(Slot::Scalar { step, cell }) => self.tables.get(step).map(|it| it.scalar(cell)),
            _ => None,
        };
        entry.unwrap_or_default()
    }
}

/// Whether `expr` reads one number once, and never falls as that rises.
fn is_rising(expr: &Expr) -> bool {
    let is_positive = |own: &Expr| matches!(own.op, Op::Constant(Scalar::Number(x)) if x > 0.0);
    match (&expr.op, &expr.operands[..]) {
        (Op::Column(_), _) => true,
        (Op::Unary(op), [x]) => (op.rounds() || *op == Unary::Sqrt) && is_rising(x),
        (Op::Arithmetic(Arithmetic::Multiply), [a, b]) if is_positive(a) => is_rising(b),
        (Op::Arithmetic(Arithmetic::Multiply | Arithmetic::Divide), [a, b]) => {
            is_positive(b) && is_rising(a)
        }
        _ => false,
    }
}

/// The interval of `expr`, which rises with a number that has this one.
fn moved(interval: &Value, expr: &Expr) -> Value {
    let ends = interval.as_array().into_iter().flatten().map(|end| {
        let end = evaluate(expr, &|_| end.as_f64().map(Scalar::Number));
        end.as_ref().map(Scalar::json).unwrap_or_default()
    });
    ends.collect()
}
