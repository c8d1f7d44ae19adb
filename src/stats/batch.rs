//! The rows that a statistic is given at a time, and how their values are held.
//!
//! Every value is a double: a boolean is 0 or 1, a text is its place in a list, and null is one
//! particular NaN.

use crate::base::schema::Scalar;

/// No arithmetic makes this NaN, and each operation tests for it, so null and NaN stay apart.
pub const NULL: f64 = f64::from_bits(0x7ff8_0000_6e75_6c6c);

#[inline(always)]
pub fn is_null(x: f64) -> bool {
    x.to_bits() == NULL.to_bits()
}

#[inline(always)]
pub fn flag(truth: bool) -> f64 {
    if truth { 1.0 } else { 0.0 }
}

/// The bits of a value, the same for values that are equal.
#[inline(always)]
pub fn identity(x: f64) -> u64 {
    if x == 0.0 { 0 } else { x.to_bits() }
}

/// A number or a boolean as the engine holds it. Anything else is null.
pub fn as_number(value: &Scalar) -> f64 {
    match value {
        Scalar::Number(x) => *x,
        Scalar::Boolean(truth) => flag(*truth),
        _ => NULL,
    }
}

/// The rows of a batch that pass the filter, as offsets into it, and the group of each.
pub struct Selection {
    pub offsets: Vec<u32>,
    pub groups: Vec<u32>,
}

/// Why a statistic has no value for a group.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    NotFinite,
    Overflow,
    /// A value that this statistic cannot take, and what it needs instead.
    Unfit(&'static str),
}

/// What is known of one group's values, whatever the statistic.
#[derive(Clone, Copy, Default)]
pub struct Seen {
    /// The rows in which no argument is null.
    pub count: u64,
    pub fault: Option<Fault>,
}

pub struct Batch<'a> {
    /// One for each argument.
    pub columns: &'a [Vec<f64>],
    pub selection: &'a Selection,
    /// One for each group.
    pub seen: &'a mut [Seen],
}

impl Batch<'_> {
    /// Visits the group and the first argument of each row in which that is not null.
    #[inline(always)]
    pub fn values(self, mut visit: impl FnMut(usize, f64)) {
        let Some(column) = self.columns.first() else {
            return;
        };
        for (&offset, &group) in self.selection.offsets.iter().zip(&self.selection.groups) {
            let x = column[offset as usize];
            let seen = &mut self.seen[group as usize];
            if x.is_finite() {
                seen.count += 1;
                visit(group as usize, x);
            } else if !is_null(x) {
                seen.fault = Some(Fault::NotFinite);
            }
        }
    }

    /// Visits the group and all arguments of each row in which none is null.
    pub fn points(self, mut visit: impl FnMut(usize, &mut [f64]) -> Result<(), Fault>) {
        let mut point = vec![0.0; self.columns.len()];
        for (&offset, &group) in self.selection.offsets.iter().zip(&self.selection.groups) {
            for (x, column) in point.iter_mut().zip(self.columns) {
                *x = column[offset as usize];
            }
            let seen = &mut self.seen[group as usize];
            if point.iter().all(|x| x.is_finite()) {
                seen.count += 1;
                seen.fault = seen.fault.or(visit(group as usize, &mut point).err());
            } else if !point.iter().any(|&x| is_null(x)) {
                seen.fault = Some(Fault::NotFinite);
            }
        }
    }

    /// Visits each group once, with a copy of each argument on the rows in which none is null.
    pub fn blocks(mut self, mut visit: impl FnMut(usize, &mut [Vec<f64>]) -> Result<(), Fault>) {
        let mut rows = self.complete_rows();
        if !rows.is_sorted() {
            rows.sort_unstable();
        }
        let mut block = vec![Vec::new(); self.columns.len()];
        for own in rows.chunk_by(|a, b| a.0 == b.0) {
            for (copy, column) in block.iter_mut().zip(self.columns) {
                copy.clear();
                if own.len() == column.len() {
                    copy.extend_from_slice(column);
                } else {
                    copy.extend(own.iter().map(|&(_, offset)| column[offset as usize]));
                }
            }
            let group = own[0].0 as usize;
            let seen = &mut self.seen[group];
            seen.count += own.len() as u64;
            seen.fault = seen.fault.or(visit(group, &mut block).err());
        }
    }

    /// The group and the offset of each row whose arguments are all finite.
    fn complete_rows(&mut self) -> Vec<(u32, u32)> {
        let Selection { offsets, groups } = self.selection;
        let mut rows: Vec<_> = groups
            .iter()
            .copied()
            .zip(offsets.iter().copied())
            .collect();
        // With no early exit, this test runs on several values at once.
        let has_gaps = |column: &&Vec<f64>| !column.iter().fold(true, |all, x| all & x.is_finite());
        let gapped: Vec<_> = self.columns.iter().filter(has_gaps).collect();
        if !gapped.is_empty() {
            rows.retain(|&(group, offset)| {
                let mut values = gapped.iter().map(|column| column[offset as usize]);
                let is_complete = values.clone().all(f64::is_finite);
                if !is_complete && !values.any(is_null) {
                    self.seen[group as usize].fault = Some(Fault::NotFinite);
                }
                is_complete
            });
        }
        rows
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::NotFinite => "a value is NaN or infinite; leave such rows out with `where`",
            Self::Overflow => "a total is too large for a number",
            Self::Unfit(needed) => needed,
        })
    }
}
