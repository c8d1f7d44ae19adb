//! Plain values: a column, or smooth arithmetic on a few columns, with no constant that could be
//! tuned to pick somebody out. Each is read as a polynomial, so that every spelling of it gets the
//! same verdict.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use super::durations;
use super::obstacle::{Cause, Obstacle};
use crate::base::schema::Scalar;
use crate::base::util::json_text;
use crate::query::{Arithmetic, DateOp, Expr, Op, TextOp, Unary, Unit};

const MAX_POWER: f64 = 3.0;
const MAX_DEGREE: f64 = 4.0;
/// How far apart the weights of columns in a sum may be. Past that, each has digits of its own.
const MAX_WEIGHT_RATIO: f64 = 4.0;
/// Past these, rounding alone would make steps of a smooth value.
const MAX_COEFFICIENT: f64 = 1e9;
const MAX_SUMMAND_RATIO: f64 = 1e6;
const MAX_TERMS: usize = 32;
const ONE_DAY: &str = "1900-01-01";

#[derive(Clone)]
pub struct Plain {
    /// The coefficient of each product. The constant is that of the empty one.
    terms: BTreeMap<Product, f64>,
    /// The expression has a `+` or a `-` in it, even if that cancels.
    is_a_sum: bool,
}

/// Readings of columns, each with its power in halves.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Product(BTreeMap<Reading, i32>);

/// A number that comes from one column, or is the time between two dates, with no constant to choose.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Reading {
    /// Those of a duration are two.
    columns: BTreeSet<String>,
    source: Source,
    scale: Scale,
}

/// How the number is read: an expression with no positions, in the order of its spelling.
#[derive(Clone)]
struct Source {
    spelling: String,
    expr: Expr,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Scale {
    Linear,
    Log,
    Log1p,
}

impl Plain {
    /// `expr` has no test in it, and its constants are folded.
    pub fn of(expr: &Expr) -> Result<Self, Obstacle> {
        let plain = Self::read(expr)?;
        let quantities: BTreeSet<_> = plain.products().flat_map(Product::quantities).collect();
        if quantities.len() > 1 && plain.products().count() > 1 {
            let weights = plain
                .terms
                .iter()
                .filter(|(product, _)| !product.0.is_empty())
                .map(|(_, weight)| *weight);
            if spread(weights) > MAX_WEIGHT_RATIO
                || plain.products().any(|product| product.single().is_none())
            {
                return Err(Obstacle::new(expr, Cause::Packed));
            }
        }
        Ok(plain)
    }

    /// Its terms, but for the constant.
    pub fn products(&self) -> impl Iterator<Item = &Product> {
        self.terms.keys().filter(|product| !product.0.is_empty())
    }

    /// What it reads of each column: with its coefficient in a sum, or its power in one product.
    pub fn weighted_readings(&self) -> Vec<(Expr, f64)> {
        let is_a_product = self.products().count() == 1;
        let mut readings = Vec::new();
        for product in self.products() {
            for (reading, halves) in &product.0 {
                let power = f64::from(*halves) / 2.0;
                let weight = if is_a_product {
                    power
                } else {
                    self.terms[product]
                };
                readings.push((reading.expr(), weight));
            }
        }
        readings
    }

    /// Whether it is one term, with no sum in it.
    pub fn is_a_product(&self) -> bool {
        self.as_term().is_some()
    }

    /// Whether it has no constant, weight or day by which the agent could move it finely.
    pub fn is_fixed(&self) -> bool {
        self.terms
            .get(&Product::default())
            .is_none_or(|x| *x == 0.0)
            && spread(self.terms.values().copied()) == 1.0
            && !self.products().any(Product::has_a_chosen_day)
    }

    /// Its highest power, if each of its terms is a whole power of one column.
    pub fn degree(&self) -> Option<u8> {
        let mut degree = 1;
        for product in self.products() {
            let (reading, halves) = product.0.first_key_value()?;
            if product.0.len() > 1 || reading.scale != Scale::Linear || halves % 2 != 0 {
                return None;
            }
            degree = degree.max(u8::try_from(halves / 2).ok()?);
        }
        Some(degree)
    }

    /// Whether comparing it with `threshold` is a cut such as people choose, and no probe for one
    /// person's value.
    pub fn is_cut_roundly_at(&self, threshold: f64) -> bool {
        let weights = || self.products().map(|product| self.terms[product]);
        let unit = weights().map(f64::abs).fold(f64::INFINITY, f64::min);
        let constant = self.terms.get(&Product::default()).copied().unwrap_or(0.0);
        weights()
            .chain([threshold - constant])
            .all(|x| is_round(x / unit))
    }

    fn read(expr: &Expr) -> Result<Self, Obstacle> {
        let plain = match (&expr.op, &expr.operands[..]) {
            (Op::Constant(Scalar::Number(x)), []) => Some(Self::constant(*x)),
            (Op::Constant(Scalar::Boolean(truth)), []) => {
                Some(Self::constant(u8::from(*truth).into()))
            }
            (Op::Column(_) | Op::Derived(_), []) => {
                Some(Self::reading(&Expr::new(Op::ToNumber, vec![expr.clone()])))
            }
            (Op::Text(TextOp::Length | TextOp::CharCount) | Op::Date(DateOp::Part(_)), [cell]) => {
                cell.column().map(|_| Self::reading(expr))
            }
            (Op::ToNumber | Op::Text(TextOp::Number), [text]) if is_part_of_a_cell(text) => {
                Some(Self::reading(expr))
            }
            (Op::Text(TextOp::Number), [text]) => text.column().map(|_| Self::reading(expr)),
            (Op::ToNumber, [operand]) => Some(Self::read(operand)?),
            // SQL's cast to an integer, which most often changes nothing.
            (Op::Unary(Unary::RoundEven), [cell]) => cell.column().map(|_| Self::reading(expr)),
            (Op::Elapsed(_), _) => Self::duration(expr, expr),
            _ if durations::in_whole_years(expr).is_some() => {
                durations::in_whole_years(expr).and_then(|duration| Self::duration(expr, duration))
            }
            (Op::Unary(op), [operand]) => Self::read(operand)?.unary(*op),
            (Op::Arithmetic(op), [a, b]) => Self::read(a)?.arithmetic(*op, Self::read(b)?),
            _ => None,
        };
        plain
            .filter(Self::is_mild)
            .ok_or_else(|| Obstacle::new(expr, Cause::NotSmooth))
    }

    fn term(product: Product, coefficient: f64) -> Self {
        Self {
            terms: [(product, coefficient)].into(),
            is_a_sum: false,
        }
    }

    fn constant(x: f64) -> Self {
        Self::term(Product::default(), x)
    }

    fn reading(expr: &Expr) -> Self {
        let expr = expr.without_positions();
        let reading = Reading {
            columns: expr.columns().into_iter().map(String::from).collect(),
            source: Source {
                spelling: json_text(&expr),
                expr,
            },
            scale: Scale::Linear,
        };
        Self::term(Product::of(reading), 1.0)
    }

    /// `expr` is `duration`, or its whole years. From a fixed day it is 0 where the agent chooses,
    /// as a sum is.
    fn duration(expr: &Expr, duration: &Expr) -> Option<Self> {
        let ends = &duration.operands;
        let fixed = ends.iter().filter_map(durations::fixed_day).count();
        let columns = ends.iter().filter_map(Expr::column).count();
        (columns > 0 && fixed + columns == ends.len()).then(|| Self {
            is_a_sum: fixed > 0,
            ..Self::reading(expr)
        })
    }

    /// Whether it is one reading as it stands.
    pub fn is_one_reading(&self) -> bool {
        self.as_term()
            .is_some_and(|(product, weight)| weight == 1.0 && product.single().is_some())
    }

    fn as_constant(&self) -> Option<f64> {
        self.terms
            .get(&Product::default())
            .copied()
            .filter(|_| self.terms.len() == 1)
    }

    fn as_term(&self) -> Option<(&Product, f64)> {
        let (product, coefficient) = self.terms.first_key_value().filter(|_| !self.is_a_sum)?;
        Some((product, *coefficient))
    }

    fn is_mild(&self) -> bool {
        let is_in_range =
            |x: f64| x == 0.0 || (1.0 / MAX_COEFFICIENT..=MAX_COEFFICIENT).contains(&x.abs());
        self.terms.len() <= MAX_TERMS
            && self
                .terms
                .iter()
                .all(|(product, x)| product.is_mild() && is_in_range(*x))
    }

    fn unary(self, op: Unary) -> Option<Self> {
        match op {
            Unary::Negate => self.times(&Self::constant(-1.0)),
            Unary::Sqrt => self.power(0.5),
            Unary::Log => self.log(),
            Unary::Log2 => self.log()?.times(&Self::constant(std::f64::consts::LOG2_E)),
            Unary::Log10 => self
                .log()?
                .times(&Self::constant(std::f64::consts::LOG10_E)),
            Unary::Log1p => self.plus(&Self::constant(1.0))?.log(),
            // Steps, kinks, waves and steep curves.
            Unary::RoundAway | Unary::RoundEven => None,
            Unary::Abs | Unary::Floor | Unary::Ceil | Unary::Round | Unary::Trunc | Unary::Sign => {
                None
            }
            Unary::Cbrt | Unary::Exp | Unary::Sin | Unary::Cos | Unary::Tan => None,
        }
    }

    fn arithmetic(self, op: Arithmetic, other: Self) -> Option<Self> {
        match op {
            Arithmetic::Add => self.plus(&other),
            Arithmetic::Subtract => self.plus(&other.unary(Unary::Negate)?),
            Arithmetic::Multiply => self.times(&other),
            Arithmetic::Divide => self.times(&other.power(-1.0)?),
            Arithmetic::Power => self.power(other.as_constant()?),
            Arithmetic::Remainder | Arithmetic::Min | Arithmetic::Max => None,
        }
    }

    fn plus(mut self, other: &Self) -> Option<Self> {
        if spread(self.terms.values().chain(other.terms.values()).copied()) > MAX_SUMMAND_RATIO {
            return None;
        }
        for (product, coefficient) in &other.terms {
            *self.terms.entry(product.clone()).or_default() += coefficient;
        }
        self.is_a_sum = true;
        // A column that cancels would still pick rows, by its nulls and by its rounding.
        let cancels = self.products().any(|product| self.terms[product] == 0.0);
        (!cancels).then_some(self)
    }

    fn times(&self, other: &Self) -> Option<Self> {
        let mut terms = BTreeMap::new();
        for (a, x) in &self.terms {
            for (b, y) in &other.terms {
                *terms.entry(a.times(b)?).or_default() += x * y;
            }
        }
        let product = Self {
            terms,
            is_a_sum: self.is_a_sum || other.is_a_sum,
        };
        // A sum can be made zero at any chosen value, and so could switch another column off.
        let mixes = product.is_a_sum
            && product
                .products()
                .any(|product| product.quantities().len() > 1);
        let erases = product.products().any(|term| product.terms[term] == 0.0) && !product.is_a_sum;
        (!mixes && !erases).then_some(product)
    }

    fn power(self, exponent: f64) -> Option<Self> {
        if let Some((product, coefficient)) = self.as_term() {
            return Some(Self::term(
                product.power(exponent)?,
                coefficient.powf(exponent),
            ));
        }
        // Any other power of a sum has a pole or a root at a place that the agent chose.
        match exponent {
            1.0 => Some(self),
            2.0 => self.times(&self),
            3.0 => self.times(&self)?.times(&self),
            _ => None,
        }
    }

    fn log(self) -> Option<Self> {
        if let Some((product, coefficient)) = self.as_term() {
            let mut sum = Self::constant(coefficient.ln());
            for (reading, halves) in &product.0 {
                sum.terms.insert(
                    Product::of(reading.on(Scale::Log)?),
                    f64::from(*halves) / 2.0,
                );
            }
            sum.terms.retain(|_, coefficient| *coefficient != 0.0);
            sum.is_a_sum = sum.terms.len() > 1;
            return Some(sum);
        }
        let reading = self.products().next()?.single()?;
        let is_one_more = self.terms.len() == 2
            && self.terms.values().all(|x| *x == 1.0)
            && self.products().count() == 1;
        Some(Self::term(
            Product::of(reading.on(Scale::Log1p).filter(|_| is_one_more)?),
            1.0,
        ))
    }
}

impl Product {
    pub fn columns(&self) -> BTreeSet<&str> {
        self.0
            .keys()
            .flat_map(|reading| &reading.columns)
            .map(String::as_str)
            .collect()
    }

    /// Its columns, with the two of a duration as one.
    fn quantities(&self) -> BTreeSet<&BTreeSet<String>> {
        self.0.keys().map(|reading| &reading.columns).collect()
    }

    /// What `column` is weighted by in it.
    pub fn without(&self, column: &str) -> Self {
        let others = self
            .0
            .iter()
            .filter(|(reading, _)| !reading.columns.contains(column));
        Self(
            others
                .map(|(reading, halves)| (reading.clone(), *halves))
                .collect(),
        )
    }

    /// The empty product, which is 1, has none.
    pub fn expr(&self) -> Option<Expr> {
        let factors = self
            .0
            .iter()
            .map(|(reading, halves)| raised(reading.expr(), f64::from(*halves) / 2.0));
        factors.reduce(|a, b| Expr::new(Op::Arithmetic(Arithmetic::Multiply), vec![a, b]))
    }

    /// The same, with each time since a day of the agent's choice counted from one fixed day.
    pub fn since_one_day(&self) -> Self {
        let readings = self.0.iter();
        Self(
            readings
                .map(|(reading, halves)| (reading.since_one_day(), *halves))
                .collect(),
        )
    }

    fn of(reading: Reading) -> Self {
        Self([(reading, 2)].into())
    }

    /// Its one reading, if that is all of it.
    fn single(&self) -> Option<&Reading> {
        let (reading, halves) = self.0.first_key_value()?;
        (self.0.len() == 1 && *halves == 2).then_some(reading)
    }

    fn is_mild(&self) -> bool {
        let powers = || self.0.values().map(|halves| f64::from(halves.abs()) / 2.0);
        // The square of a time from a chosen day would be lowest wherever the agent likes.
        powers().all(|power| power <= MAX_POWER)
            && powers().sum::<f64>() <= MAX_DEGREE
            && (self.single().is_some() || !self.has_a_chosen_day())
    }

    fn has_a_chosen_day(&self) -> bool {
        self.0.keys().any(Reading::has_a_chosen_day)
    }

    fn times(&self, other: &Self) -> Option<Self> {
        let mut product = self.clone();
        for (reading, halves) in &other.0 {
            *product.0.entry(reading.clone()).or_default() += halves;
        }
        product
            .0
            .values()
            .all(|halves| *halves != 0)
            .then_some(product)
    }

    fn power(&self, exponent: f64) -> Option<Self> {
        let mut product = self.clone();
        for halves in product.0.values_mut() {
            let raised = f64::from(*halves) * exponent;
            if raised.fract() != 0.0 || raised == 0.0 || raised.abs() > 2.0 * MAX_POWER {
                return None;
            }
            *halves = raised as i32;
        }
        Some(product)
    }
}

impl Reading {
    /// Whether it is the exact time since a day, or until one, that the plan names.
    fn has_a_chosen_day(&self) -> bool {
        let Expr { op, operands, .. } = &self.source.expr;
        matches!(op, Op::Elapsed(Unit::Seconds | Unit::Days))
            && operands
                .iter()
                .any(|end| durations::fixed_day(end).is_some())
    }

    fn since_one_day(&self) -> Self {
        let mut expr = self.source.expr.clone();
        for end in &mut expr.operands {
            if self.has_a_chosen_day() && durations::fixed_day(end).is_some() {
                end.op = Op::Constant(Scalar::Text(ONE_DAY.into()));
            }
        }
        let spelling = json_text(&expr);
        Self {
            source: Source { spelling, expr },
            ..self.clone()
        }
    }

    fn on(&self, scale: Scale) -> Option<Self> {
        (self.scale == Scale::Linear).then(|| Self {
            scale,
            ..self.clone()
        })
    }

    fn expr(&self) -> Expr {
        let number = self.source.expr.clone();
        match self.scale {
            Scale::Linear => number,
            Scale::Log => Expr::new(Op::Unary(Unary::Log), vec![number]),
            Scale::Log1p => Expr::new(Op::Unary(Unary::Log1p), vec![number]),
        }
    }
}

impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        self.spelling == other.spelling
    }
}

impl Eq for Source {}

impl PartialOrd for Source {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Source {
    fn cmp(&self, other: &Self) -> Ordering {
        self.spelling.cmp(&other.spelling)
    }
}

fn is_part_of_a_cell(text: &Expr) -> bool {
    matches!(text.op, Op::Text(TextOp::Slice(..) | TextOp::Chars(..)))
        && text.operands.iter().all(|whole| whole.column().is_some())
}

pub fn raised(base: Expr, power: f64) -> Expr {
    if power == 1.0 {
        return base;
    }
    let exponent = Expr::new(Op::Constant(Scalar::Number(power)), Vec::new());
    Expr::new(Op::Arithmetic(Arithmetic::Power), vec![base, exponent])
}

/// The largest of the numbers that are not 0, over the smallest.
fn spread(numbers: impl Iterator<Item = f64> + Clone) -> f64 {
    let sizes = numbers.map(f64::abs).filter(|size| *size > 0.0);
    sizes.clone().fold(0.0, f64::max) / sizes.fold(f64::INFINITY, f64::min)
}

/// Whether `x` has at most two digits, and then perhaps a 5: 30, 0.9 or 18.5.
fn is_round(x: f64) -> bool {
    if x == 0.0 {
        return true;
    }
    let halves = x.abs() / 10f64.powf(x.abs().log10().floor()) * 20.0;
    (halves - halves.round()).abs() < 1e-9
}
