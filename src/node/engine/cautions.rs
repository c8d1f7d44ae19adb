//! Notes on tests that follow the rules, and may not mean what was meant.

use std::collections::BTreeSet;

use crate::base::schema::{Kind, Scalar};
use crate::node::table::{Column, Table};
use crate::query::{Expr, Op, Plan, lints};

impl Plan {
    /// On a `private` table they follow from the plan and the schema alone.
    pub fn cautions(&self, table: &Table, private: bool) -> BTreeSet<String> {
        let may = |name, holds: fn(&Column) -> bool| {
            table
                .schema
                .position(name)
                .is_some_and(|at| private || holds(&table.columns[at]))
        };
        let is_dated = |name: &&str| {
            table
                .schema
                .field(name)
                .is_some_and(|field| matches!(field.kind, Kind::Date | Kind::Any))
        };
        let mut notes = BTreeSet::new();
        self.expressions().for_each(|expr| {
            expr.walk(&mut |test| {
                if let Some(name) = held_against_a_day(test).filter(is_dated).filter(|name| may(name, has_times)) {
                    notes.insert(format!(
                        "A time in `{name}` is later than its day, and never equal to it. To compare days, test its slice(0, 10)."
                    ));
                }
            })
        });
        notes
    }
}

/// The column that `test` compares with a day, in a way that a time on that day would miss.
fn held_against_a_day(test: &Expr) -> Option<&str> {
    let is_a_day = |value: &Scalar| matches!(value, Scalar::Text(text) if lints::is_day(text));
    let misses = |op, other: &Expr| {
        !lints::suits_a_start(op) && matches!(&other.op, Op::Constant(value) if is_a_day(value))
    };
    match (&test.op, &test.operands[..]) {
        (Op::Compare(op), [a, b]) if misses(*op, b) => a.column(),
        (Op::Compare(op), [a, b]) if misses(op.mirrored(), a) => b.column(),
        (Op::OneOf(members), [a]) if members.iter().any(is_a_day) => a.column(),
        _ => None,
    }
}

fn has_times(column: &Column) -> bool {
    let Column::Texts(texts) = column else {
        return false;
    };
    Column::dictionary(texts)
        .iter()
        .flatten()
        .any(|text| text.as_bytes().get("2024-01-15".len()) == Some(&b'T'))
}
