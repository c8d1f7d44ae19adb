//! Passes over the rows that count in a private answer, on all cores.

use std::ops::Range;

use rayon::prelude::*;

use super::keys::{DROPPED, Grouping, Key, place_among};
use crate::node::engine::Program;
use crate::node::engine::groups::Groups;
use crate::node::engine::scan::{SPAN, pieces};
use crate::node::engine::vector::{BATCH, Vector};

pub struct Rows<'a> {
    pub program: &'a Program,
    pub keys: &'a [Key],
    /// Without it, each pass finds a row's place among the keys as it goes.
    group_of: Option<&'a [u32]>,
}

/// What one row adds to the tallies of its group.
pub trait Tallier: Sync {
    fn arguments(&self) -> &[Vector];
    /// The tallies of one group.
    fn width(&self) -> usize;
    fn add(&self, row: &[f64], group: usize, tallies: &mut [i128]);
}

#[derive(Clone, Copy, Default)]
struct Kept {
    /// In its batch.
    offset: u32,
    group: u32,
}

/// One value that is not null, and the group of its row.
#[derive(Clone, Copy)]
pub struct Value {
    pub group: u32,
    pub x: f64,
}

impl<'a> Rows<'a> {
    /// Every row that has one of these keys.
    pub fn with_keys(program: &'a Program, keys: &'a [Key]) -> Self {
        Self {
            program,
            keys,
            group_of: None,
        }
    }

    pub fn grouped(program: &'a Program, grouping: &'a Grouping) -> Self {
        Self {
            program,
            keys: &grouping.keys,
            group_of: Some(&grouping.group_of),
        }
    }

    /// The exact tallies of each tallier, group by group. They are integers, so the order of adding
    /// changes nothing. A row with a NaN, which null is too, is skipped.
    pub fn tally(&self, talliers: &[impl Tallier]) -> Vec<Vec<i128>> {
        let spans: Vec<_> = pieces(0..self.program.rows, SPAN).collect();
        let parts = spans.into_par_iter().fold(
            || self.zeros(talliers),
            |mut exact, span| {
                self.scan(span, |rows, kept| {
                    for (tallier, exact) in talliers.iter().zip(&mut exact) {
                        add_batch(tallier, &rows, kept, exact);
                    }
                });
                exact
            },
        );
        let total = parts.reduce_with(|mut own, other| {
            for (own, other) in own.iter_mut().flatten().zip(other.iter().flatten()) {
                *own += other;
            }
            own
        });
        total.unwrap_or_else(|| self.zeros(talliers))
    }

    pub fn values(&self, expression: &Vector) -> Vec<Value> {
        let spans: Vec<_> = pieces(0..self.program.rows, SPAN).collect();
        let values = spans.into_par_iter().flat_map_iter(|span| {
            let mut values = Vec::new();
            self.scan(span, |rows, kept| {
                let column = expression.evaluate(rows);
                let all = kept.iter().map(|row| Value {
                    group: row.group,
                    x: column[row.offset as usize],
                });
                values.extend(all.filter(|value| !value.x.is_nan()));
            });
            values
        });
        values.collect()
    }

    fn zeros(&self, talliers: &[impl Tallier]) -> Vec<Vec<i128>> {
        talliers
            .iter()
            .map(|tallier| vec![0; tallier.width() * self.keys.len()])
            .collect()
    }

    /// Visits each batch of a span, with those of its rows that count.
    fn scan(&self, span: Range<usize>, mut visit: impl FnMut(Range<usize>, &[Kept])) {
        let mut groups = Groups::new(self.program);
        let mut places = Vec::new();
        for rows in pieces(span, BATCH) {
            let kept = if let Some(group_of) = self.group_of {
                kept((0..rows.len() as u32).zip(group_of[rows.clone()].iter().copied()))
            } else {
                let selection = groups.select(self.program, rows.clone());
                for group in places.len()..groups.len() {
                    places.push(place_among(
                        self.keys,
                        groups.key(self.program, group).as_ref(),
                    ));
                }
                let groups = selection.groups.iter().map(|&group| places[group as usize]);
                kept(selection.offsets.iter().copied().zip(groups))
            };
            visit(rows, &kept);
        }
    }
}

fn add_batch(tallier: &impl Tallier, rows: &Range<usize>, kept: &[Kept], exact: &mut [i128]) {
    let arguments = tallier.arguments().iter();
    let columns: Vec<_> = arguments
        .map(|argument| argument.evaluate(rows.clone()))
        .collect();
    let width = tallier.width();
    let mut row = vec![0.0; columns.len()];
    for &Kept { offset, group } in kept {
        let mut is_whole = true;
        for (x, column) in row.iter_mut().zip(&columns) {
            *x = column[offset as usize];
            is_whole &= !x.is_nan();
        }
        if is_whole {
            let group = group as usize;
            tallier.add(&row, group, &mut exact[group * width..][..width]);
        }
    }
}

/// The rows that are not dropped. It has no branch, which would be guessed wrong half the time.
fn kept(rows: impl ExactSizeIterator<Item = (u32, u32)>) -> Vec<Kept> {
    let mut kept = vec![Kept::default(); rows.len()];
    let mut count = 0;
    for (offset, group) in rows {
        kept[count] = Kept { offset, group };
        count += usize::from(group != DROPPED);
    }
    kept.truncate(count);
    kept
}
