//! Fills the trace of a circuit from the committed cells.

use p3_field::{Field, PrimeCharacteristicRing, PrimeField32};
use p3_matrix::dense::RowMajorMatrix;
use rayon::prelude::*;

use crate::node::table::Committed;
use crate::protocol::proof::sponge::{self, STRIP};
use crate::protocol::proof::stark::Val;
use crate::protocol::proof::{Circuit, Op, Step};

pub struct Trace {
    pub matrix: RowMajorMatrix<Val>,
    /// What each of the circuit's totals comes to.
    pub totals: Vec<u128>,
}

impl Trace {
    pub fn new(circuit: &Circuit, committed: &Committed) -> Self {
        let width = circuit.width();
        let mut cells = Val::zero_vec(circuit.size.steps * width);
        for (at, &column) in circuit.read.iter().enumerate() {
            let own = &committed.cells[column];
            let states = sponge::states(committed.first_state, column, own, circuit.size);
            let strip = sponge::strip(states).values;
            let rows = cells.par_chunks_mut(width).zip(strip.par_chunks(STRIP));
            rows.for_each(|(row, own)| row[circuit.strip(at)].copy_from_slice(own));
        }
        let (first, later) = cells.split_at_mut(width);
        first[circuit.lane(circuit.size.lanes - 1)] = Val::ONE;
        first[circuit.rows_left()] = Val::from_usize(committed.rows);
        let later = later.par_chunks_mut(width).enumerate();
        later.for_each_init(Vec::new, |values, (step, row)| {
            let left = committed.rows.saturating_sub(step * circuit.size.lanes);
            fill_lanes(circuit, row, left, values);
        });
        let mut matrix = RowMajorMatrix::new(cells, width);
        let totals = add_up(circuit, &mut matrix);
        Self { matrix, totals }
    }
}

/// Works out the lanes of one row, with so many rows of the table `left`. What they add to each sum
/// is put in that sum's column.
fn fill_lanes(circuit: &Circuit, row: &mut [Val], left: usize, values: &mut Vec<Val>) {
    row[circuit.rows_left()] = Val::from_usize(left.saturating_sub(circuit.size.lanes));
    for lane in 0..circuit.size.lanes {
        values.clear();
        for &Step { op, wire } in &circuit.steps {
            let value = value_of(op, row, lane, lane < left, values);
            if let Some(wire) = wire {
                row[circuit.lane(lane) + wire] = value;
            }
            values.push(value);
        }
        for (at, term) in circuit.terms.iter().enumerate() {
            row[circuit.sum(at)] += values[term.0];
        }
    }
}

/// Of one step in a lane, after steps that had these `values`.
#[inline]
pub fn value_of(op: Op, row: &[Val], lane: usize, is_row: bool, values: &[Val]) -> Val {
    match op {
        Op::Constant(constant) => constant,
        Op::Cell(strip) => row[strip * STRIP + lane],
        Op::IsRow => Val::from_bool(is_row),
        Op::Bit(of, at) => Val::from_bool(values[of.0].as_canonical_u32() >> at & 1 == 1),
        Op::Add(a, b) => values[a.0] + values[b.0],
        Op::Subtract(a, b) => values[a.0] - values[b.0],
        Op::Multiply(a, b) => values[a.0] * values[b.0],
    }
}

/// Turns what each row adds into running sums, with their carries, and gives the totals.
pub fn add_up(circuit: &Circuit, matrix: &mut RowMajorMatrix<Val>) -> Vec<u128> {
    let sums = circuit.sum(0)..circuit.helper(0);
    let mut ends = vec![0; sums.len()];
    for row in matrix.row_slices() {
        for (end, added) in ends.iter_mut().zip(&row[sums.clone()]) {
            *end += added.as_canonical_u32();
        }
    }
    let mut totals = Vec::new();
    let mut carries = vec![0; sums.len()];
    for limbs in &circuit.totals {
        let highest_first = ends[limbs.clone()].iter().rev();
        totals.push(highest_first.fold(0, |total, &end| {
            (total << circuit.limb_bits) + u128::from(end)
        }));
        let mut carry = 0;
        for limb in limbs.start..limbs.end - 1 {
            carry = (ends[limb] + carry) >> circuit.limb_bits;
            carries[limb] = carry;
        }
    }

    let top = Val::from_u32(circuit.top_weight());
    let after_the_top = -top.inverse();
    let base = Val::from_u32(1 << circuit.limb_bits);
    let mut running = vec![Val::ZERO; sums.len()];
    let mut weight = 1;
    for row in matrix.rows_mut() {
        for (sum, own) in running.iter_mut().zip(&mut row[sums.clone()]) {
            *sum += *own;
            *own = *sum;
        }
        row[circuit.weight_inverse()] = after_the_top;
        if weight > circuit.top_weight() {
            continue;
        }
        let carried = Val::from_u32(weight);
        row[circuit.weight()] = carried;
        row[circuit.weight_inverse()] = (carried - top).try_inverse().unwrap_or_default();
        for limb in (0..carries.len()).filter(|&limb| carries[limb] & weight != 0) {
            row[circuit.helper(limb)] = Val::ONE;
            running[limb] -= carried * base;
            running[limb + 1] += carried;
        }
        weight *= 2;
    }
    let last = matrix.row_mut(circuit.size.steps - 1);
    for term in circuit.occupied() {
        last[circuit.helper(term)] = running[term].try_inverse().unwrap_or_default();
    }
    totals
}
