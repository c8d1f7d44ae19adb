//! Window functions over released rows, and the order of such rows.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use super::table::{Entry, Inputs, Table};
use crate::base::schema::Scalar;
use crate::query::Direction;
use crate::query::sql::{Sort, Window, WindowFunction};

/// What a window reads of one row.
struct Member {
    place: usize,
    value: Entry,
    order: Vec<Entry>,
}

/// What the rows so far come to.
#[derive(Default)]
struct Running {
    count: f64,
    total: f64,
    least: Option<f64>,
    most: Option<f64>,
}

/// A window's value on each row. It is unknown wherever it could depend on a row or a number that
/// is missing, unless `totals` has it.
pub fn of_rows(
    window: &Window,
    rows: &[Inputs],
    may_lack_rows: bool,
    totals: Option<&Table>,
) -> Vec<Entry> {
    let mut partitions: BTreeMap<Vec<Scalar>, Vec<Member>> = BTreeMap::new();
    let mut is_whole = !may_lack_rows;
    for (place, row) in rows.iter().enumerate() {
        let key = window
            .partition
            .iter()
            .map(|key| row.entry(key).value)
            .collect::<Option<_>>();
        is_whole &= key.is_some();
        partitions
            .entry(key.unwrap_or_default())
            .or_default()
            .push(Member {
                place,
                value: row.entry(&window.value),
                order: window
                    .order
                    .iter()
                    .map(|sort| row.entry(&sort.key))
                    .collect(),
            });
    }
    let mut entries = vec![Entry::default(); rows.len()];
    for (key, mut members) in partitions {
        let is_told = |member: &Member| {
            let mut read = member.order.iter().chain([&member.value]);
            read.all(|entry| entry.value.is_some() && !entry.lacks_sites())
        };
        if is_whole && members.iter().all(is_told) {
            members.sort_by(|a, b| compare(&a.order, &b.order, &window.order));
            fill(window, &members, &mut entries);
        } else if let Some(total) = totals.and_then(|totals| total_of(totals, &key)) {
            for member in members {
                entries[member.place] = total.clone();
            }
        }
    }
    entries
}

/// What is not known comes last, whatever the direction.
pub fn compare(a: &[Entry], b: &[Entry], sorts: &[Sort]) -> Ordering {
    let orders =
        a.iter()
            .zip(b)
            .zip(sorts)
            .map(|((a, b), sort)| match (&a.value, &b.value) {
                (Some(a), Some(b)) if *a == Scalar::Null || *b == Scalar::Null => {
                    if sort.nulls_first { b.cmp(a) } else { a.cmp(b) }
                }
                (Some(a), Some(b)) if sort.direction == Direction::Ascending => a.cmp(b),
                (Some(a), Some(b)) => b.cmp(a),
                (a, b) => a.is_none().cmp(&b.is_none()),
            });
    orders.fold(Ordering::Equal, Ordering::then)
}

fn total_of<'a>(totals: &'a Table, key: &[Scalar]) -> Option<&'a Entry> {
    let is_its = |row: &&Vec<Entry>| {
        row.iter()
            .zip(key)
            .all(|(own, key)| own.value.as_ref() == Some(key))
    };
    totals.rows.iter().find(is_its)?.last()
}

/// Rows that the order cannot tell apart share a running value.
fn fill(window: &Window, members: &[Member], entries: &mut [Entry]) {
    let mut running = Running::default();
    let mut before = 0;
    let peers = members.chunk_by(|a, b| compare(&a.order, &b.order, &window.order).is_eq());
    for (rank, peers) in peers.enumerate() {
        for x in peers.iter().filter_map(|member| member.value.number()) {
            running.add(x);
        }
        let total = Some(running.total).filter(|_| running.count > 0.0);
        for (at, member) in peers.iter().enumerate() {
            let value = match window.function {
                WindowFunction::Sum => total,
                WindowFunction::Mean => total.map(|total| total / running.count),
                WindowFunction::Min => running.least,
                WindowFunction::Max => running.most,
                WindowFunction::Count => Some(running.count),
                WindowFunction::RowNumber => Some((before + at + 1) as f64),
                WindowFunction::Rank => Some((before + 1) as f64),
                WindowFunction::DenseRank => Some((rank + 1) as f64),
            };
            entries[member.place] = Entry {
                lacks: Some(BTreeSet::new()),
                ..Entry::known(value.map_or(Scalar::Null, Scalar::Number))
            };
        }
        before += peers.len();
    }
}

impl Running {
    fn add(&mut self, x: f64) {
        self.count += 1.0;
        self.total += x;
        self.least = Some(self.least.map_or(x, |least| least.min(x)));
        self.most = Some(self.most.map_or(x, |most| most.max(x)));
    }
}
