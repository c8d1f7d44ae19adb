//! Turns the expressions of a plan into gates.
//!
//! A value with few possibilities is a flag for each, and any operation works on those. A column of
//! numbers is an integer, with arithmetic and comparisons.

use std::collections::{BTreeMap, BTreeSet};

use super::gates::{Gate, Gates, Op};
use super::integer::{Integer, both};
use super::scalars;
use super::sponge;
use crate::base::commitment::{ColumnEncoding, Commitment, unprovable};
use crate::base::error::{Error, Result};
use crate::base::schema::Scalar;
use crate::query::{Arithmetic, Comparison, Node, Typed, Unary};
use crate::stats::as_number;

pub const MAX_CASES: usize = 1024;
/// Of a column of numbers whose values are tried one by one.
const MAX_TRIED_CODES: u32 = 1 << 16;
/// Operations that are tried on single values, over a whole plan.
const MAX_TRIES: usize = 1 << 22;
const MAX_GATES: usize = 200_000;

/// The values that an expression may have, each with a flag. On any row, just one flag is 1.
pub type Cases = BTreeMap<Scalar, Gate>;

#[derive(Clone)]
pub enum Value {
    Cases(Cases),
    Integer(Integer),
}

pub struct Compiler<'a> {
    pub gates: Gates,
    /// The committed columns that are read, in the order of their [`Op::Cell`]s.
    pub read: Vec<usize>,
    commitment: &'a Commitment,
    columns: BTreeMap<usize, Value>,
    tries: usize,
}

/// What may be done with a part that the gates for integers cannot express.
#[derive(Clone, Copy, PartialEq)]
enum Fallback {
    TryEachValue,
    /// A larger part has the same one column, and may have fewer outcomes.
    LeaveToWhole,
}

impl<'a> Compiler<'a> {
    /// For expressions that were checked against the commitment's own schema.
    pub fn new(commitment: &'a Commitment) -> Self {
        Self {
            gates: Gates::new(),
            read: Vec::new(),
            commitment,
            columns: BTreeMap::new(),
            tries: 0,
        }
    }

    pub fn value(&mut self, expr: &Typed) -> Result<Value> {
        self.value_or(expr, Fallback::TryEachValue)
    }

    /// 1 where a test is true, and 0 where it is false or null.
    pub fn test(&mut self, expr: &Typed) -> Result<Gate> {
        Ok(flag_of(&self.cases(expr)?, &Scalar::Boolean(true)))
    }

    pub fn cases(&mut self, expr: &Typed) -> Result<Cases> {
        match (self.value(expr)?, self.only_numbers_in(expr)?) {
            (Value::Cases(cases), _) => Ok(cases),
            (Value::Integer(_), Some(column)) => self.try_each_value(expr, column),
            (Value::Integer(_), None) => Err(too_many_cases()),
        }
    }

    pub fn integer(&mut self, value: &Value) -> Result<Integer> {
        let cases = match value {
            Value::Integer(integer) => return Ok(*integer),
            Value::Cases(cases) => cases,
        };
        let numbers = cases.iter().filter(|(value, _)| **value != Scalar::Null);
        let numbers: Vec<_> = numbers.map(|(x, flag)| (as_number(x), *flag)).collect();
        Ok(Integer {
            present: self.presence(value),
            ..Integer::of_cases(&mut self.gates, &numbers)?
        })
    }

    /// 0 where a value is null, and else 1.
    pub fn presence(&mut self, value: &Value) -> Gate {
        match value {
            Value::Integer(integer) => integer.present,
            Value::Cases(cases) => self.gates.not(flag_of(cases, &Scalar::Null)),
        }
    }

    pub fn check_size(&self) -> Result<()> {
        if self.gates.ops.len() > MAX_GATES || self.tries > MAX_TRIES {
            return Err(too_large());
        }
        Ok(())
    }

    fn value_or(&mut self, expr: &Typed, fallback: Fallback) -> Result<Value> {
        self.check_size()?;
        if let Node::Column(at) = expr.node {
            return self.column(at);
        }
        let column = self.only_numbers_in(expr)?;
        let of_parts = column.map_or(Fallback::TryEachValue, |_| Fallback::LeaveToWhole);
        match (self.operation(expr, of_parts), column) {
            (Err(_), Some(column))
                if fallback == Fallback::TryEachValue && self.can_try_each_value(column) =>
            {
                self.try_each_value(expr, column).map(Value::Cases)
            }
            (outcome, _) => outcome,
        }
    }

    fn operation(&mut self, expr: &Typed, fallback: Fallback) -> Result<Value> {
        let mut values = Vec::new();
        for operand in scalars::operands(expr)? {
            values.push(self.value_or(operand, fallback)?);
        }
        match values
            .iter()
            .map(Value::as_cases)
            .collect::<Option<Vec<_>>>()
        {
            Some(cases) => self.combine(expr, &cases).map(Value::Cases),
            None => self.on_integers(expr, &values),
        }
    }

    /// Tries an operation on each combination of its operands' cases.
    fn combine(&mut self, expr: &Typed, operands: &[&Cases]) -> Result<Cases> {
        let mut outcomes = Cases::new();
        for (values, flag) in self.combinations(operands, 4 * MAX_CASES)? {
            self.tries += cost(expr) + values.iter().map(size).sum::<usize>();
            self.check_size()?;
            let own = outcomes.entry(scalars::apply(expr, &values)?);
            let own = own.or_insert(Gate::ZERO);
            *own = self.gates.add(*own, flag);
        }
        Ok(outcomes)
    }

    /// Each way to take one case of each, with its flag.
    pub fn combinations(
        &mut self,
        operands: &[&Cases],
        most: usize,
    ) -> Result<Vec<(Vec<Scalar>, Gate)>> {
        let mut combinations = vec![(Vec::new(), Gate::ONE)];
        for cases in operands {
            if combinations.len() * cases.len() > most {
                return Err(too_many_cases());
            }
            let mut longer = Vec::new();
            for (values, flag) in &combinations {
                for (value, own) in *cases {
                    let values = [values, std::slice::from_ref(value)].concat();
                    longer.push((values, both(&mut self.gates, *flag, *own)));
                }
            }
            combinations = longer;
        }
        self.tries += combinations.len();
        Ok(combinations)
    }

    fn on_integers(&mut self, expr: &Typed, values: &[Value]) -> Result<Value> {
        let integer = match (&expr.node, values) {
            (Node::Compare(op, _), [a, b]) => return self.compare(*op, a, b),
            (Node::IsNull(_), [a]) => {
                let present = self.presence(a);
                let is_null = self.gates.not(present);
                return Ok(self.truth(Gate::ONE, is_null));
            }
            (Node::Truth(_), [Value::Integer(a)]) => {
                let holds = a.compare(&mut self.gates, Comparison::NotEqual, 0.0)?;
                return Ok(self.truth(a.present, holds));
            }
            (Node::OneOf(members, _), [Value::Integer(a)]) => return self.one_of(members, a),
            (Node::AsNumber(_), [Value::Integer(a)]) => *a,
            (Node::Unary(Unary::Negate, _), [Value::Integer(a)]) => a.negated(&mut self.gates),
            (Node::Arithmetic(op, _), [a, b]) => self.calculate(*op, a, b)?,
            (Node::Choose(_), [Value::Cases(test), a, b]) => {
                let flags = [true, false].map(|truth| flag_of(test, &Scalar::Boolean(truth)));
                let pair = [self.integer(a)?, self.integer(b)?];
                Integer::choose(&mut self.gates, flags, pair)?
            }
            (Node::Coalesce(_) | Node::Or(_), [a, b]) => {
                let pair = [self.integer(a)?, self.integer(b)?];
                let gates = &mut self.gates;
                let mut keeps = pair[0].present;
                if matches!(expr.node, Node::Or(_)) {
                    let is_truthy = pair[0].compare(gates, Comparison::NotEqual, 0.0)?;
                    keeps = gates.multiply(keeps, is_truthy);
                }
                let flags = [keeps, gates.not(keeps)];
                Integer::choose(gates, flags, pair)?
            }
            _ => return Err(beyond_integers()),
        };
        Ok(Value::Integer(integer))
    }

    fn calculate(&mut self, op: Arithmetic, a: &Value, b: &Value) -> Result<Integer> {
        let is_a_square = op == Arithmetic::Power && b.as_constant() == Some(2.0);
        let [a, b] = [self.integer(a)?, self.integer(b)?];
        let gates = &mut self.gates;
        match op {
            Arithmetic::Add => a.add(gates, b),
            Arithmetic::Subtract => {
                let b = b.negated(gates);
                a.add(gates, b)
            }
            Arithmetic::Multiply => a.multiply(gates, b),
            Arithmetic::Divide => a.divide(gates, b),
            _ if is_a_square => a.multiply(gates, a),
            _ => Err(beyond_integers()),
        }
    }

    fn compare(&mut self, op: Comparison, a: &Value, b: &Value) -> Result<Value> {
        let (subject, op, constant) = match (a.as_constant(), b.as_constant()) {
            (_, Some(constant)) => (self.integer(a)?, op, constant),
            (Some(constant), _) => (self.integer(b)?, op.mirrored(), constant),
            (None, None) => {
                let [a, b] = [self.integer(a)?, self.integer(b)?];
                (a.excess_over(&mut self.gates, b)?, op, 0.0)
            }
        };
        let holds = subject.compare(&mut self.gates, op, constant)?;
        Ok(self.truth(subject.present, holds))
    }

    fn one_of(&mut self, members: &[Scalar], subject: &Integer) -> Result<Value> {
        let members: BTreeSet<_> = members.iter().collect();
        let mut holds = Gate::ZERO;
        for member in &members {
            if let Scalar::Number(x) = member {
                let is_it = subject.compare(&mut self.gates, Comparison::Equal, *x)?;
                holds = self.gates.add(holds, is_it);
                self.check_size()?;
            }
        }
        if !members.contains(&Scalar::Null) {
            return Ok(self.truth(subject.present, holds));
        }
        let fails = self.gates.not(holds);
        let fails = self.gates.multiply(subject.present, fails);
        let holds = self.gates.not(fails);
        Ok(self.truth(Gate::ONE, holds))
    }

    /// A test that is null where its subject is not `present`.
    fn truth(&mut self, present: Gate, holds: Gate) -> Value {
        let is_true = self.gates.multiply(present, holds);
        let mut cases = Cases::from([
            (Scalar::Boolean(true), is_true),
            (
                Scalar::Boolean(false),
                self.gates.subtract(present, is_true),
            ),
        ]);
        if present != Gate::ONE {
            cases.insert(Scalar::Null, self.gates.not(present));
        }
        Value::Cases(cases)
    }

    /// A committed cell may be anything that the node chose, so each is held to its encoding here.
    fn column(&mut self, at: usize) -> Result<Value> {
        if let Some(value) = self.columns.get(&at) {
            return Ok(value.clone());
        }
        let encoding = &self.commitment.columns[at].encoding;
        let last = encoding.last_code();
        let gates = &mut self.gates;
        let cell = gates.gate(Op::Cell(self.read.len()));
        let bits = gates.bits(cell, sponge::cell(Some(last)));
        let (present, bits) = (bits[0], &bits[1..]);
        let fits = gates.is_below(bits, last + 1);
        let is_out_of_range = gates.not(fits);
        gates.zeros.push(is_out_of_range);
        self.read.push(at);
        let value = match encoding {
            &ColumnEncoding::Numbers {
                low,
                high,
                decimals,
            } => Value::Integer(Integer {
                code: gates.number(bits),
                low: low.into(),
                high: high.into(),
                per: 10i128.pow(decimals.into()),
                present,
                is_exact: true,
            }),
            ColumnEncoding::Categories(categories) if categories.len() >= MAX_CASES => {
                return Err(too_many_cases());
            }
            ColumnEncoding::Categories(categories) => {
                let mut cases = Cases::from([(Scalar::Null, gates.not(present))]);
                for (code, category) in (0..).zip(categories) {
                    let is_it = gates.is_equal(bits, code);
                    cases.insert(category.clone(), gates.multiply(present, is_it));
                }
                Value::Cases(cases)
            }
        };
        self.columns.insert(at, value.clone());
        Ok(value)
    }

    /// The column of numbers that an expression reads, if it reads no other.
    fn only_numbers_in(&mut self, expr: &Typed) -> Result<Option<usize>> {
        let columns = parts(expr)?.into_iter().filter_map(|part| match part.node {
            Node::Column(at) => Some(at),
            _ => None,
        });
        let columns: BTreeSet<_> = columns.collect();
        Ok(columns.first().copied().filter(|&at| {
            let encoding = &self.commitment.columns[at].encoding;
            columns.len() == 1 && matches!(encoding, ColumnEncoding::Numbers { .. })
        }))
    }

    fn can_try_each_value(&self, column: usize) -> bool {
        self.commitment.columns[column].encoding.last_code() < MAX_TRIED_CODES
    }

    /// Finds the stretches of a column's values over which an expression is the same.
    fn try_each_value(&mut self, expr: &Typed, column: usize) -> Result<Cases> {
        if !self.can_try_each_value(column) {
            return Err(too_many_cases());
        }
        let encoding = &self.commitment.columns[column].encoding;
        let each: usize = parts(expr)?.into_iter().map(cost).sum();
        self.tries += (encoding.last_code() as usize + 1) * each;
        self.check_size()?;
        let mut stretches: Vec<(Scalar, u32)> = Vec::new();
        for code in 0..=encoding.last_code() {
            let outcome = scalars::evaluate(expr, &encoding.value(code))?;
            match stretches.last_mut() {
                Some((last, end)) if *last == outcome => *end = code + 1,
                _ => stretches.push((outcome, code + 1)),
            }
            if stretches.len() >= MAX_CASES {
                return Err(too_many_cases());
            }
        }
        let subject = self.column(column)?;
        let subject = self.integer(&subject)?;
        let gates = &mut self.gates;
        let bits = subject.bits(gates);
        let of_null = scalars::evaluate(expr, &Scalar::Null)?;
        let mut cases = Cases::from([(of_null, gates.not(subject.present))]);
        let mut is_earlier = Gate::ZERO;
        for (outcome, end) in stretches {
            let is_below_end = gates.is_below(&bits, end);
            let is_within = gates.subtract(is_below_end, is_earlier);
            let flag = gates.multiply(subject.present, is_within);
            let own = cases.entry(outcome).or_insert(Gate::ZERO);
            *own = gates.add(*own, flag);
            is_earlier = is_below_end;
        }
        Ok(cases)
    }
}

impl Value {
    fn as_cases(&self) -> Option<&Cases> {
        match self {
            Self::Cases(cases) => Some(cases),
            Self::Integer(_) => None,
        }
    }

    fn as_constant(&self) -> Option<f64> {
        let cases = self.as_cases().filter(|cases| cases.len() == 1)?;
        let only = cases.keys().find(|value| **value != Scalar::Null)?;
        Some(as_number(only))
    }
}

pub fn flag_of(cases: &Cases, value: &Scalar) -> Gate {
    cases.get(value).copied().unwrap_or(Gate::ZERO)
}

/// An expression, and every operand within it.
fn parts(expr: &Typed) -> Result<Vec<&Typed>> {
    let mut parts = vec![expr];
    let mut next = 0;
    while let Some(part) = parts.get(next) {
        parts.extend(scalars::operands(part)?);
        next += 1;
    }
    Ok(parts)
}

/// About how many plain operations this one is worth.
fn cost(expr: &Typed) -> usize {
    match &expr.node {
        Node::OneOf(members, _) => members.iter().map(|it| 1 + size(it)).sum(),
        _ => 1,
    }
}

fn size(value: &Scalar) -> usize {
    match value {
        Scalar::Text(text) => text.len() / 16,
        _ => 0,
    }
}

pub fn too_large() -> Error {
    unprovable("its circuit would be too large. Ask for fewer groups, columns or metrics at once")
}

fn too_many_cases() -> Error {
    unprovable(format_args!(
        "its groups, or a function in it, could have {MAX_CASES} outcomes or more. Use categories, \
         or wide bands of one column"
    ))
}

fn beyond_integers() -> Error {
    unprovable(format_args!(
        "it rounds, or takes a remainder or an extreme of, several columns or one with more than \
         {MAX_TRIED_CODES} possible values. Write it with comparisons"
    ))
}
