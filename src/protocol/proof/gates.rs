//! Arithmetic on one row of the table, in the proof's field, as a list of gates.

use std::collections::HashMap;

use p3_field::PrimeCharacteristicRing;

use super::stark::Val;

/// By its place in the list. Its operands come before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Gate(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Constant(Val),
    /// The row's cell in one of the columns that are read.
    Cell(usize),
    /// 1 for a row of the table, and 0 for the padding after it.
    IsRow,
    /// The prover supplies it. It is only known to be 0 or 1.
    Bit(Gate, u32),
    Add(Gate, Gate),
    Subtract(Gate, Gate),
    Multiply(Gate, Gate),
}

pub struct Gates {
    pub ops: Vec<Op>,
    /// These must be 0 on every row.
    pub zeros: Vec<Gate>,
    known: HashMap<Op, Gate>,
    bits: HashMap<Gate, Vec<Gate>>,
}

impl Gate {
    pub const ZERO: Self = Self(0);
    pub const ONE: Self = Self(1);
    pub const IS_ROW: Self = Self(2);
}

impl Op {
    pub fn operands(self) -> impl Iterator<Item = Gate> {
        let operands = match self {
            Self::Constant(_) | Self::Cell(_) | Self::IsRow => [None, None],
            Self::Bit(of, _) => [Some(of), None],
            Self::Add(a, b) | Self::Subtract(a, b) | Self::Multiply(a, b) => [Some(a), Some(b)],
        };
        operands.into_iter().flatten()
    }

    pub fn with_operands(self, moved: impl Fn(Gate) -> Gate) -> Self {
        match self {
            Self::Constant(_) | Self::Cell(_) | Self::IsRow => self,
            Self::Bit(of, at) => Self::Bit(moved(of), at),
            Self::Add(a, b) => Self::Add(moved(a), moved(b)),
            Self::Subtract(a, b) => Self::Subtract(moved(a), moved(b)),
            Self::Multiply(a, b) => Self::Multiply(moved(a), moved(b)),
        }
    }
}

impl Gates {
    pub fn new() -> Self {
        let mut gates = Self {
            ops: Vec::new(),
            zeros: Vec::new(),
            known: HashMap::new(),
            bits: HashMap::new(),
        };
        for op in [Op::Constant(Val::ZERO), Op::Constant(Val::ONE), Op::IsRow] {
            gates.gate(op);
        }
        gates
    }

    pub fn gate(&mut self, op: Op) -> Gate {
        *self.known.entry(op).or_insert_with(|| {
            self.ops.push(op);
            Gate(self.ops.len() - 1)
        })
    }

    pub fn constant(&mut self, value: i128) -> Gate {
        self.gate(Op::Constant(Val::from_i128(value)))
    }

    pub fn add(&mut self, a: Gate, b: Gate) -> Gate {
        match (a, b) {
            (Gate::ZERO, other) | (other, Gate::ZERO) => other,
            _ => self.gate(Op::Add(a, b)),
        }
    }

    pub fn subtract(&mut self, a: Gate, b: Gate) -> Gate {
        match self.ops[b.0] {
            _ if b == Gate::ZERO => a,
            _ if a == b => Gate::ZERO,
            Op::Subtract(whole, part) if whole == a => part,
            _ => self.gate(Op::Subtract(a, b)),
        }
    }

    pub fn multiply(&mut self, a: Gate, b: Gate) -> Gate {
        match (a, b) {
            (Gate::ZERO, _) | (_, Gate::ZERO) => Gate::ZERO,
            (Gate::ONE, other) | (other, Gate::ONE) => other,
            _ => self.gate(Op::Multiply(a, b)),
        }
    }

    pub fn times(&mut self, factor: i128, gate: Gate) -> Gate {
        let factor = self.constant(factor);
        self.multiply(factor, gate)
    }

    pub fn plus(&mut self, gate: Gate, term: i128) -> Gate {
        let term = self.constant(term);
        self.add(gate, term)
    }

    /// Of a gate that is 0 or 1.
    pub fn not(&mut self, flag: Gate) -> Gate {
        self.subtract(Gate::ONE, flag)
    }

    /// The bits of a gate, lowest first. They hold it below the power of two after `most`, which is
    /// less than 2^30, so that it has no other bits in the field.
    pub fn bits(&mut self, gate: Gate, most: u32) -> Vec<Gate> {
        if let Some(bits) = self.bits.get(&gate) {
            return bits.clone();
        }
        let count = u32::BITS - most.leading_zeros();
        let bits: Vec<_> = (0..count).map(|at| self.gate(Op::Bit(gate, at))).collect();
        let number = self.number(&bits);
        let rest = self.subtract(gate, number);
        self.zeros.push(rest);
        self.bits.insert(gate, bits.clone());
        bits
    }

    /// The number that has these bits.
    pub fn number(&mut self, bits: &[Gate]) -> Gate {
        let mut number = Gate::ZERO;
        for &bit in bits.iter().rev() {
            let doubled = self.add(number, number);
            number = self.add(doubled, bit);
        }
        self.bits.entry(number).or_insert_with(|| bits.into());
        number
    }

    /// Whether the number with these bits is less than `bound`.
    pub fn is_below(&mut self, bits: &[Gate], bound: u32) -> Gate {
        if bound >> bits.len() != 0 {
            return Gate::ONE;
        }
        let mut is_below = Gate::ZERO;
        for (at, &bit) in bits.iter().enumerate() {
            is_below = if bound >> at & 1 == 1 {
                let reaches = self.not(is_below);
                let reaches = self.multiply(bit, reaches);
                self.not(reaches)
            } else {
                let is_clear = self.not(bit);
                self.multiply(is_clear, is_below)
            };
        }
        is_below
    }

    /// Whether the number with these bits is `value`, which has no more bits.
    pub fn is_equal(&mut self, bits: &[Gate], value: u32) -> Gate {
        let mut is_equal = Gate::ONE;
        for (at, &bit) in bits.iter().enumerate().rev() {
            let agrees = if value >> at & 1 == 1 {
                bit
            } else {
                self.not(bit)
            };
            is_equal = self.multiply(is_equal, agrees);
        }
        is_equal
    }
}
