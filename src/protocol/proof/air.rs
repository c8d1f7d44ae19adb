//! The constraints that a trace must meet. Each row of it is one step of the columns' hashes, with
//! a row of the table in each lane. The first holds the salt, and no row of the table.

use p3_air::{Air, AirBuilder, BaseAir, WindowAccess};
use p3_field::PrimeCharacteristicRing;
use p3_uni_stark::SubAirBuilder;

use super::circuit::{Circuit, SAFE_BITS, Step};
use super::gates::Op;
use super::sponge::{self, PERMUTATION_AIR, PermutationAir, RATE, STRIP, WIDTH};
use super::stark::{MAX_DEGREE, Val};
use crate::base::commitment::{Commitment, Digest};

/// That the committed columns have these totals.
pub struct Statement<'a> {
    circuit: &'a Circuit,
    commitment: &'a Commitment,
    /// What each limb's running sum must come to.
    limbs: Vec<Val>,
    /// So that a test can show what each rule stops.
    #[cfg(test)]
    pub without: Option<Rule>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    Permutation,
    FixedCapacity,
    RowsDigest,
    Chain,
    ColumnDigest,
    Bit,
    Wire,
    /// A number has its bits, and a cell is within its encoding.
    Zero,
    IsRowBit,
    RowsComeFirst,
    RowsStart,
    RowsStep,
    RowsEnd,
    WeightStart,
    WeightInverse,
    WeightStep,
    CarryBit,
    SumStart,
    SumStep,
    SumEnd,
    Occupied,
}

/// Two neighbouring rows of the trace.
struct Rows<'a, AB: AirBuilder> {
    local: &'a [AB::Var],
    next: &'a [AB::Var],
    is_first: AB::Expr,
    is_last: AB::Expr,
    has_next: AB::Expr,
}

impl<'a> Statement<'a> {
    /// There is none for totals that no table of this size could have. Such a total could differ
    /// from the true one by the order of the field.
    pub fn new(circuit: &'a Circuit, commitment: &'a Commitment, totals: &[u128]) -> Option<Self> {
        if totals.len() != circuit.totals.len() {
            return None;
        }
        let mut limbs = Vec::new();
        for (mut rest, places) in totals.iter().copied().zip(&circuit.totals) {
            for _ in 1..places.len() {
                limbs.push(Val::from_u128(rest % (1 << circuit.limb_bits)));
                rest >>= circuit.limb_bits;
            }
            if rest >> SAFE_BITS != 0 {
                return None;
            }
            limbs.push(Val::from_u128(rest));
        }
        Some(Self {
            circuit,
            commitment,
            limbs,
            #[cfg(test)]
            without: None,
        })
    }

    #[cfg(test)]
    fn has(&self, rule: Rule) -> bool {
        self.without != Some(rule)
    }

    #[cfg(not(test))]
    fn has(&self, _: Rule) -> bool {
        true
    }

    #[inline]
    fn require<AB: AirBuilder>(&self, builder: &mut AB, rule: Rule, zero: AB::Expr) {
        if self.has(rule) {
            builder.assert_zero(zero);
        }
    }

    /// Each strip hashes a column to its digest.
    fn hashes<AB: AirBuilder<F = Val>>(&self, builder: &mut AB, rows: &Rows<AB>) {
        for (at, &column) in self.circuit.read.iter().enumerate() {
            let strip = self.circuit.strip(at);
            if self.has(Rule::Permutation) {
                let mut own =
                    SubAirBuilder::<AB, PermutationAir, AB::Var>::new(builder, strip.clone());
                PERMUTATION_AIR.eval(&mut own);
            }
            let (local, next) = (&rows.local[strip.clone()], &rows.next[strip]);
            let output = &local[STRIP - WIDTH..];
            for place in RATE..WIDTH {
                let start = rows.is_first.clone() * local[place];
                self.require(builder, Rule::FixedCapacity, start);
                let mut change = next[place] - output[place];
                if place == RATE {
                    change -= sponge::tag(column);
                }
                self.require(builder, Rule::Chain, rows.has_next.clone() * change);
            }
            let mut is_digest = |rule, row: &AB::Expr, digest: &Digest| {
                for (&element, &word) in output.iter().zip(digest) {
                    self.require(builder, rule, row.clone() * (element - Val::from_u32(word)));
                }
            };
            let digest = &self.commitment.columns[column].digest;
            is_digest(Rule::ColumnDigest, &rows.is_last, digest);
            if at == 0 {
                is_digest(Rule::RowsDigest, &rows.is_first, &self.commitment.rows);
            }
        }
    }

    /// The lanes that hold a row are the first ones, and as many as were committed to.
    fn row_count<AB: AirBuilder<F = Val>>(&self, builder: &mut AB, rows: &Rows<AB>) {
        let circuit = self.circuit;
        let left = circuit.rows_left();
        let mut earlier = rows.local[circuit.lane(circuit.size.lanes - 1)];
        let mut rest = rows.local[left] - rows.next[left];
        for lane in 0..circuit.size.lanes {
            let is_row = rows.next[circuit.lane(lane)];
            self.require(builder, Rule::IsRowBit, is_row.into().bool_check());
            let follows_padding = is_row * (earlier - Val::ONE);
            self.require(
                builder,
                Rule::RowsComeFirst,
                rows.has_next.clone() * follows_padding,
            );
            rest -= is_row.into();
            earlier = is_row;
        }
        let start = rows.local[left] - rows.local[0];
        self.require(builder, Rule::RowsStart, rows.is_first.clone() * start);
        self.require(builder, Rule::RowsStep, rows.has_next.clone() * rest);
        self.require(
            builder,
            Rule::RowsEnd,
            rows.is_last.clone() * rows.local[left],
        );
    }

    /// Holds each lane of the next row to the gates, and gives what the lanes add to each sum.
    fn lanes<AB: AirBuilder<F = Val>>(&self, builder: &mut AB, rows: &Rows<AB>) -> Vec<AB::Expr> {
        let circuit = self.circuit;
        let mut added = vec![AB::Expr::ZERO; circuit.terms.len()];
        let mut values: Vec<AB::Expr> = Vec::with_capacity(circuit.steps.len());
        for lane in 0..circuit.size.lanes {
            let wires = &rows.next[circuit.lane(lane)..];
            values.clear();
            for &Step { op, wire } in &circuit.steps {
                let mut value = match op {
                    Op::Constant(constant) => constant.into(),
                    Op::Cell(strip) => rows.next[strip * STRIP + lane].into(),
                    Op::Add(a, b) => values[a.0].clone() + values[b.0].clone(),
                    Op::Subtract(a, b) => values[a.0].clone() - values[b.0].clone(),
                    Op::Multiply(a, b) => values[a.0].clone() * values[b.0].clone(),
                    Op::IsRow | Op::Bit(..) => AB::Expr::ZERO,
                };
                if let Some(wire) = wire {
                    let held: AB::Expr = wires[wire].into();
                    match op {
                        Op::IsRow => {}
                        Op::Bit(..) => self.require(builder, Rule::Bit, held.bool_check()),
                        _ => {
                            let difference = rows.has_next.clone() * (value - held.clone());
                            self.require(builder, Rule::Wire, difference);
                        }
                    }
                    value = held;
                }
                values.push(value);
            }
            for zero in &circuit.zeros {
                self.require(
                    builder,
                    Rule::Zero,
                    rows.has_next.clone() * values[zero.0].clone(),
                );
            }
            for (sum, term) in added.iter_mut().zip(&circuit.terms) {
                *sum += values[term.0].clone();
            }
        }
        added
    }

    fn weights<AB: AirBuilder<F = Val>>(&self, builder: &mut AB, rows: &Rows<AB>) {
        let circuit = self.circuit;
        let weight = rows.local[circuit.weight()];
        let distance = weight - Val::from_u32(circuit.top_weight());
        let goes_on = distance.clone() * rows.local[circuit.weight_inverse()];
        let step = rows.next[circuit.weight()] - goes_on.double() * weight;
        self.require(
            builder,
            Rule::WeightStart,
            rows.is_first.clone() * (weight - Val::ONE),
        );
        self.require(
            builder,
            Rule::WeightInverse,
            distance * (goes_on - Val::ONE),
        );
        self.require(builder, Rule::WeightStep, rows.has_next.clone() * step);
    }

    fn sums<AB: AirBuilder<F = Val>>(
        &self,
        builder: &mut AB,
        rows: &Rows<AB>,
        mut added: Vec<AB::Expr>,
    ) {
        let circuit = self.circuit;
        let base = Val::from_u32(1 << circuit.limb_bits);
        for limbs in &circuit.totals {
            for limb in limbs.start..limbs.end - 1 {
                let bit = rows.local[circuit.helper(limb)];
                self.require(builder, Rule::CarryBit, bit.into().bool_check());
                let carried = bit * rows.local[circuit.weight()];
                added[limb] -= carried.clone() * base;
                added[limb + 1] += carried;
            }
        }
        for (term, added) in added.into_iter().enumerate() {
            let sum = rows.local[circuit.sum(term)];
            let step = rows.next[circuit.sum(term)] - sum - added;
            self.require(builder, Rule::SumStart, rows.is_first.clone() * sum);
            self.require(builder, Rule::SumStep, rows.has_next.clone() * step);
            let (rule, end) = match self.limbs.get(term) {
                Some(&limb) => (Rule::SumEnd, sum - limb),
                None => (
                    Rule::Occupied,
                    sum * rows.local[circuit.helper(term)] - Val::ONE,
                ),
            };
            self.require(builder, rule, rows.is_last.clone() * end);
        }
    }
}

impl BaseAir<Val> for Statement<'_> {
    fn width(&self) -> usize {
        self.circuit.width()
    }

    fn max_constraint_degree(&self) -> Option<usize> {
        Some(MAX_DEGREE)
    }
}

impl<AB: AirBuilder<F = Val>> Air<AB> for Statement<'_> {
    fn eval(&self, builder: &mut AB) {
        let main = builder.main();
        let rows = Rows {
            local: main.current_slice(),
            next: main.next_slice(),
            is_first: builder.is_first_row(),
            is_last: builder.is_last_row(),
            has_next: builder.is_transition(),
        };
        self.hashes(builder, &rows);
        self.row_count(builder, &rows);
        self.weights(builder, &rows);
        let added = self.lanes(builder, &rows);
        self.sums(builder, &rows, added);
    }
}
