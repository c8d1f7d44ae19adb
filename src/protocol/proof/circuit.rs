//! Lays claims out as a trace: which gates get a column, and how totals are cut into limbs.
//!
//! The field has 31 bits, so a total is summed limb by limb, and no limb's sum can wrap around.
//! Those sums would tell more than the total does, so their carries are passed on in secret.

use std::ops::Range;

use super::claims::{Claims, Total};
use super::expressions::too_large;
use super::gates::{Gate, Gates, Op};
use super::sponge::STRIP;
use super::stark::MAX_DEGREE;
use crate::base::commitment::Size;
use crate::base::error::Result;

/// A carry, shifted by one limb, has this many bits. With a limb's sum it stays below the order of
/// the field.
pub const SAFE_BITS: u32 = 30;
const MOST_LIMB_SUM: u128 = 1 << (SAFE_BITS - 1);
/// A proof takes about 450 bytes for each column.
pub const MAX_WIDTH: usize = 16_384;
const MAX_STEPS: usize = 100_000;

pub struct Circuit {
    pub size: Size,
    /// The committed columns that are read. Each has a strip at the start of the trace.
    pub read: Vec<usize>,
    /// What is computed for each lane. Gates are named by their places here.
    pub steps: Vec<Step>,
    pub zeros: Vec<Gate>,
    /// What each row adds to each running sum: first the limbs of all totals, and then the counts
    /// of the groups that must not be empty.
    pub terms: Vec<Gate>,
    /// The limbs of each total, lowest first.
    pub totals: Vec<Range<usize>>,
    pub limb_bits: u32,
    /// The columns of one lane. The first says whether it holds a row.
    pub wires: usize,
}

#[derive(Clone, Copy)]
pub struct Step {
    pub op: Op,
    /// The column of the lane that holds its value, if one does.
    pub wire: Option<usize>,
}

impl Circuit {
    pub fn new(claims: &mut Claims, size: Size) -> Result<Self> {
        let fits = |bits| claims.totals.iter().all(|it| has_room(it, bits, size));
        let limb_bits = (1..SAFE_BITS - 1).rev().find(|&bits| fits(bits));
        let limb_bits = limb_bits.ok_or_else(too_large)?;
        let gates = &mut claims.gates;
        let mut terms = Vec::new();
        let mut totals = Vec::new();
        for total in &claims.totals {
            let start = terms.len();
            for limb in limbs(gates, total, limb_bits) {
                terms.push(gates.multiply(total.selector, limb));
            }
            totals.push(start..terms.len());
            if terms.len() > MAX_WIDTH {
                return Err(too_large());
            }
        }
        terms.extend(&claims.occupied);

        let uses = uses(gates, &terms);
        let is_wire = wires(gates, &uses);
        let mut places = vec![Gate::ZERO; gates.ops.len()];
        let mut steps = Vec::new();
        let mut wires = 0;
        for (at, op) in gates.ops.iter().enumerate().filter(|(at, _)| uses[*at] > 0) {
            places[at] = Gate(steps.len());
            steps.push(Step {
                op: op.with_operands(|operand| places[operand.0]),
                wire: is_wire[at].then_some(wires),
            });
            wires += usize::from(is_wire[at]);
        }
        let circuit = Self {
            size,
            read: claims.read.clone(),
            steps,
            zeros: gates.zeros.iter().map(|gate| places[gate.0]).collect(),
            terms: terms.iter().map(|gate| places[gate.0]).collect(),
            totals,
            limb_bits,
            wires,
        };
        if circuit.width() > MAX_WIDTH || circuit.steps.len() > MAX_STEPS {
            return Err(too_large());
        }
        Ok(circuit)
    }

    /// Refuses a circuit that is near the limit. One with fewer claims may have a few more columns.
    pub fn check_has_margin(&self) -> Result<()> {
        if self.width() > MAX_WIDTH / 2 {
            return Err(too_large());
        }
        Ok(())
    }

    pub fn width(&self) -> usize {
        self.helper(self.terms.len())
    }

    pub fn strip(&self, at: usize) -> Range<usize> {
        at * STRIP..(at + 1) * STRIP
    }

    /// The first of a lane's columns.
    pub fn lane(&self, lane: usize) -> usize {
        self.read.len() * STRIP + lane * self.wires
    }

    /// The column of how many rows are still to come.
    pub fn rows_left(&self) -> usize {
        self.lane(self.size.lanes)
    }

    /// The column that goes 1, 2, 4 and so on up to the [top](Self::top_weight), and is then 0. A
    /// carry is written down its own column, one bit at each weight.
    pub fn weight(&self) -> usize {
        self.rows_left() + 1
    }

    /// The column of the inverse of the weight's distance from the top.
    pub fn weight_inverse(&self) -> usize {
        self.rows_left() + 2
    }

    pub fn top_weight(&self) -> u32 {
        1 << (SAFE_BITS - self.limb_bits - 1)
    }

    /// The column of a term's running sum.
    pub fn sum(&self, term: usize) -> usize {
        self.rows_left() + 3 + term
    }

    /// Beside each sum, the column of its carry's bits, or of its inverse if it must not be 0.
    pub fn helper(&self, term: usize) -> usize {
        self.sum(self.terms.len()) + term
    }

    /// The terms whose sums must not be 0.
    pub fn occupied(&self) -> Range<usize> {
        self.totals.last().map_or(0, |limbs| limbs.end)..self.terms.len()
    }
}

/// A total's product on one row, as a polynomial in the base of the limbs.
fn limbs(gates: &mut Gates, total: &Total, bits: u32) -> Vec<Gate> {
    let mut product = vec![Gate::ONE];
    for factor in &total.factors {
        let own = factor.chunks(bits as usize);
        let mut longer = vec![Gate::ZERO; product.len() + own.len().max(1) - 1];
        for (i, limb) in own.enumerate() {
            let limb = gates.number(limb);
            for (j, &earlier) in product.iter().enumerate() {
                let part = gates.multiply(earlier, limb);
                longer[i + j] = gates.add(longer[i + j], part);
            }
        }
        product = longer;
    }
    product
}

/// Whether no limb's sum can reach its limit, with limbs of so many bits.
fn has_room(total: &Total, bits: u32, size: Size) -> bool {
    let lengths = total.factors.iter().map(|factor| factor.len() as u32);
    let largest: u128 = lengths
        .clone()
        .map(|own| (1 << own.min(bits)) - 1)
        .product();
    let parts = match total.factors.len() {
        0 | 1 => 1,
        _ => lengths.map(|own| own.div_ceil(bits)).min().unwrap_or(1),
    };
    largest * u128::from(parts) * (size.capacity() as u128) < MOST_LIMB_SUM
}

/// How often each gate is used. One that is never used is left out.
fn uses(gates: &Gates, terms: &[Gate]) -> Vec<usize> {
    let mut uses = vec![0; gates.ops.len()];
    for gate in terms.iter().chain(&gates.zeros).chain([&Gate::IS_ROW]) {
        uses[gate.0] += 1;
    }
    for (at, op) in gates.ops.iter().enumerate().rev() {
        if uses[at] > 0 {
            for operand in op.operands() {
                uses[operand.0] += 1;
            }
        }
    }
    uses
}

/// Which gates get a column: those that the prover supplies, and enough others to keep every
/// constraint within its degree.
fn wires(gates: &Gates, uses: &[usize]) -> Vec<bool> {
    let mut is_wire = vec![false; gates.ops.len()];
    let mut degrees = vec![0; gates.ops.len()];
    for (at, op) in gates.ops.iter().enumerate().filter(|(at, _)| uses[*at] > 0) {
        is_wire[at] = matches!(op, Op::IsRow | Op::Bit(..));
        degrees[at] = match *op {
            Op::Constant(_) => 0,
            Op::Cell(_) | Op::IsRow | Op::Bit(..) => 1,
            Op::Add(a, b) | Op::Subtract(a, b) => degrees[a.0].max(degrees[b.0]),
            Op::Multiply(Gate(a), Gate(b)) => {
                // A column for the operand that is used more serves more products.
                let mut operands = [a, b];
                operands.sort_by_key(|&own| std::cmp::Reverse((uses[own], degrees[own])));
                for operand in operands {
                    if degrees[a] + degrees[b] > MAX_DEGREE && degrees[operand] > 1 {
                        is_wire[operand] = true;
                        degrees[operand] = 1;
                    }
                }
                degrees[a] + degrees[b]
            }
        };
    }
    is_wire
}
