//! Rows of totals, which would pass for people and double every sum.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::cells;
use crate::node::sources::gathered::{Gathered, Untyped};
use crate::node::table::Column;

/// A row that looks like a total.
pub struct Total {
    pub row: usize,
    /// It adds up, and says what it is or leaves out what all other rows have.
    pub is_sure: bool,
}

pub fn find(table: &Untyped) -> Vec<Total> {
    let mut totals = Vec::new();
    for column in &table.columns {
        totals.extend(labelled(&column.cells, table));
    }
    if table.places.has_lines() && table.rows >= 5 {
        let mut last = summaries(table);
        last.retain(|own| totals.iter().all(|total| total.row != own.row));
        totals.extend(last);
    }
    if totals.is_empty() && table.rows >= 5 {
        totals = unlabelled(table);
    }
    totals
}

fn labelled(column: &Column, table: &Untyped) -> Vec<Total> {
    static LABEL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"(?ix)^(
                (.{1,40}\ )?(sub-?\ ?)?totals?(\ (for|of)\ .*|\ \(.*\))?
                | subtotal.* | sum | summe | gesamt | insgesamt | totaal | totale | mean | average
            )\ ?:?$",
        )
        .expect("a fixed pattern")
    });
    let Column::Texts(texts) = column else {
        return Vec::new();
    };
    let distinct = Column::dictionary(texts).iter().flatten();
    let is_label: Vec<_> = distinct.map(|cell| LABEL.is_match(cell)).collect();
    if !is_label.contains(&true) {
        return Vec::new();
    }
    let rows: Vec<_> = (0..table.rows)
        .filter(|&row| texts.key(row).is_some_and(|key| is_label[key]))
        .collect();
    let adds_up = adds_up(&rows, table);
    let has_gap = leave_a_gap(&rows, table);
    // A label that many rows have, such as a total hip replacement, is data.
    let is_rare = rows.len() == 1 && table.rows >= 3;
    let is_at_an_end = rows[0] == 0 || rows[0] + 3 >= table.rows;
    let is_bare = column
        .text(rows[0])
        .is_some_and(|label| label.len() <= "grand total:".len());
    if !(adds_up || has_gap || (is_rare && is_at_an_end && is_bare)) {
        return Vec::new();
    }
    let is_sure = adds_up && (has_gap || is_rare);
    rows.into_iter().map(|row| Total { row, is_sure }).collect()
}

/// The last rows, if each starts with a word such as `Median` that no other row has.
fn summaries(table: &Untyped) -> Vec<Total> {
    static SUMMARY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"(?ix)^(
                (grand\ )?total | all | overall | sum | count | mean | average | avg | median
                | sd | std | stdev | std\.?\ dev\.? | min(imum)? | max(imum)? | gesamtsumme
            )(\ ?\(.*\))?\ ?:?$",
        )
        .expect("a fixed pattern")
    });
    let column = &table.columns[0].cells;
    let is_summary = |&row: &usize| {
        let label = column.text(row).filter(|cell| SUMMARY.is_match(cell));
        label.is_some() && (0..row).all(|other| column.text(other) != label)
    };
    let rows: Vec<_> = (1..table.rows).rev().take_while(is_summary).collect();
    let totals = rows.into_iter().map(|row| Total {
        row,
        is_sure: false,
    });
    totals.collect()
}

fn unlabelled(table: &Untyped) -> Vec<Total> {
    let last = table.rows - 1;
    let first_column = table.columns[0].cells.array();
    let mut rows = Vec::new();
    if first_column.null_count() * 3 <= table.rows && first_column.null_count() > 0 {
        rows.extend((0..table.rows).filter(|&row| first_column.is_null(row)));
    }
    if !adds_up(&rows, table) {
        rows = vec![last];
        if !adds_up(&rows, table) {
            let means = ends_with_means(table).then_some(Total {
                row: last,
                is_sure: false,
            });
            return Vec::from_iter(means);
        }
    }
    let is_sure = table.rows >= 10 && rows == [last] && leave_a_gap(&rows, table);
    rows.into_iter().map(|row| Total { row, is_sure }).collect()
}

/// Whether each cell of the last row is empty or the mean of those above, and one has a fraction.
fn ends_with_means(table: &Untyped) -> bool {
    let last = table.rows - 1;
    let mut has_fraction = false;
    for Gathered { cells, .. } in &table.columns {
        if cells.array().is_null(last) {
            continue;
        }
        let amount = |row| {
            cells
                .number(row)
                .or_else(|| cells::amount(cells.text(row)?, '.'))
        };
        let Some(own) = amount(last) else {
            return false;
        };
        let mut terms = 0.0;
        let mut gap = 0.0;
        let mut is_repeated = false;
        for x in (0..last).filter_map(amount) {
            terms += 1.0;
            gap += x - own;
            is_repeated |= x == own;
        }
        if terms < 2.0 || (gap / terms).abs() > own.abs() * 1e-9 {
            return false;
        }
        // A mean that fills in for missing values stands in other rows too.
        has_fraction |= own.fract() != 0.0 && !is_repeated;
    }
    has_fraction
}

/// Whether some column is empty in just these rows.
fn leave_a_gap(rows: &[usize], table: &Untyped) -> bool {
    table.columns.iter().any(|column| {
        let array = column.cells.array();
        array.null_count() == rows.len() && rows.iter().all(|&row| array.is_null(row))
    })
}

/// Whether in some column each of `rows` holds the sum of its section, or of all other rows.
fn adds_up(rows: &[usize], table: &Untyped) -> bool {
    let Some(&first) = rows.first() else {
        return false;
    };
    table.columns.iter().any(|column| {
        ['.', ','].into_iter().any(|decimal| match &column.cells {
            Column::Texts(texts) => {
                let amount = |cell: &str| cells::amount(cell, decimal);
                if column.cells.text(first).and_then(amount).is_none() {
                    return false;
                }
                let distinct = Column::dictionary(texts).iter().flatten();
                let amounts: Vec<_> = distinct.map(amount).collect();
                are_sums(rows, texts.keys_iter().map(|key| amounts[key?]))
            }
            Column::Numbers(numbers) => decimal == '.' && are_sums(rows, numbers.iter()),
            Column::Booleans(_) => false,
        })
    })
}

#[derive(Clone, Copy, Default)]
struct Sum {
    total: f64,
    terms: usize,
}

fn are_sums(rows: &[usize], amounts: impl Iterator<Item = Option<f64>>) -> bool {
    let mut whole = Sum::default();
    let mut section = Sum::default();
    let mut unexplained = Vec::new();
    let mut next = rows.iter().peekable();
    for (row, amount) in amounts.enumerate() {
        if next.next_if_eq(&&row).is_none() {
            whole.add(amount);
            section.add(amount);
            continue;
        }
        let Some(amount) = amount else { return false };
        // One section may be too short to tell by, where there are others.
        if !section.is(amount, if rows.len() > 2 { 1 } else { 2 }) {
            unexplained.push(amount);
        }
        section = Sum::default();
    }
    unexplained.into_iter().all(|amount| whole.is(amount, 2)) && whole.terms > rows.len()
}

impl Sum {
    fn add(&mut self, amount: Option<f64>) {
        if let Some(amount) = amount.filter(|&amount| amount != 0.0) {
            self.total += amount;
            self.terms += 1;
        }
    }

    fn is(self, amount: f64, fewest_terms: usize) -> bool {
        self.terms >= fewest_terms
            && amount.abs() > 2.0
            && (self.total - amount).abs() <= amount.abs() * 1e-9
    }
}
