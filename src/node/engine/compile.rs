//! Turns a typed plan into vectors over one table's rows. Its types are known to hold, so only room
//! can run out.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::{Array, LargeStringArray};
use roaring::RoaringBitmap;

use super::dates;
use super::text::Texts;
use super::vector::Vector;
use crate::base::cells::{Moment, loose_value};
use crate::base::schema::{Kind, Scalar};
use crate::node::refusal::Refusal;
use crate::node::table::{Column, Table};
use crate::query::{Comparison, Node, Plan, TextFilter, TextOp, Typed, TypedPlan, parse_number};
use crate::stats::{NULL, as_number, flag, identity, is_null};

/// The bytes of distinct texts and their look-up tables that a guarded plan may make.
const MAX_TEXT_BYTES: usize = 1 << 30;

/// A plan that is ready to run on one table.
pub struct Program {
    pub plan: Plan,
    pub rows: usize,
    pub filter: Option<Vector>,
    /// The rows to scan, in place of those that pass the filter.
    pub only: Option<Arc<RoaringBitmap>>,
    pub keys: Vec<Key>,
    /// The arguments of each metric.
    pub arguments: Vec<Vec<Vector>>,
    /// The name and the type of each column that it reads.
    pub types: Vec<(String, Kind)>,
}

/// An expression whose values can be read back as they would be shown.
pub struct Key {
    pub vector: Vector,
    kind: Kind,
    domain: Option<LargeStringArray>,
}

pub struct Compiler<'a> {
    table: &'a Table,
    text_bytes: usize,
}

impl Program {
    pub fn new(plan: &TypedPlan, table: &Table) -> Result<Self, Refusal> {
        Compiler::new(table).program(plan)
    }

    /// For private mode, where nothing may fail for what the rows hold.
    pub fn without_limit(plan: &TypedPlan, table: &Table) -> Self {
        let program = Compiler {
            table,
            text_bytes: usize::MAX,
        }
        .program(plan);
        program.unwrap_or_else(|_| unreachable!("no texts fill the address space"))
    }
}

impl Key {
    /// The key that the engine holds as `x`. NaN and infinity have none.
    pub fn decode(&self, x: f64) -> Option<Scalar> {
        Some(match (&self.domain, self.kind) {
            _ if is_null(x) => Scalar::Null,
            (Some(domain), Kind::Any) => loose_value(domain.value(x as usize)),
            (Some(domain), _) => Scalar::Text(domain.value(x as usize).into()),
            (None, Kind::Boolean) => Scalar::Boolean(x == 1.0),
            (None, _) => Scalar::Number(x.is_finite().then_some(x)?),
        })
    }
}

impl<'a> Compiler<'a> {
    pub fn new(table: &'a Table) -> Self {
        Self {
            table,
            text_bytes: MAX_TEXT_BYTES,
        }
    }

    pub fn key(&mut self, expr: &Typed) -> Result<Key, Refusal> {
        let kind = expr.kind.unwrap_or(Kind::Number);
        if expr.is_text() {
            let Texts { domain, place } = self.texts(expr)?;
            return Ok(Key {
                vector: place,
                kind,
                domain: Some(domain),
            });
        }
        Ok(Key {
            vector: self.numbers(expr)?,
            kind,
            domain: None,
        })
    }

    fn program(mut self, plan: &TypedPlan) -> Result<Program, Refusal> {
        let mut filter = None;
        for test in &plan.filters {
            let test = self.numbers(test)?;
            filter = Some(match filter {
                Some(earlier) => Vector::Both(Box::new([earlier, test])),
                None => test,
            });
        }
        let keys = plan
            .keys
            .iter()
            .map(|key| self.key(key))
            .collect::<Result<_, _>>()?;
        let mut arguments = Vec::new();
        for own in &plan.arguments {
            let own = own.iter().map(|argument| Ok(self.key(argument)?.vector));
            arguments.push(own.collect::<Result<_, Refusal>>()?);
        }
        let fields = plan.columns.iter().map(|&at| &self.table.schema.0[at]);
        let types = fields
            .map(|field| (field.name.clone(), field.kind))
            .collect();
        Ok(Program {
            plan: plan.source.clone(),
            rows: self.table.rows,
            filter,
            only: None,
            keys,
            arguments,
            types,
        })
    }

    /// An expression that gives numbers or booleans.
    fn numbers(&mut self, expr: &Typed) -> Result<Vector, Refusal> {
        Ok(match &expr.node {
            Node::Constant(value) => Vector::Constant(as_number(value)),
            Node::Column(at) => Vector::Column(self.table.columns[*at].clone()),
            Node::Unary(op, operand) => Vector::Unary(*op, Box::new(self.numbers(operand)?)),
            Node::Arithmetic(op, pair) => Vector::Arithmetic(*op, self.pair(pair)?),
            Node::Compare(op, pair) => self.compare(*op, pair)?,
            Node::Truth(operand) => self.truth(operand)?,
            Node::Not(test) => Vector::Compare(
                Comparison::Equal,
                Box::new([self.numbers(test)?, Vector::Constant(0.0)]),
            ),
            Node::IsNull(operand) => Vector::IsNull(Box::new(self.key(operand)?.vector)),
            Node::Both(pair) => Vector::Both(self.pair(pair)?),
            Node::Either(pair) => Vector::Either(self.pair(pair)?),
            Node::And(pair) => Vector::And(self.pair(pair)?),
            Node::Or(pair) => Vector::Or(self.pair(pair)?),
            Node::Coalesce(pair) => Vector::Coalesce(self.pair(pair)?),
            Node::Choose(three) => {
                let [test, yes, no] = &**three;
                Vector::Choose(Box::new([
                    self.numbers(test)?,
                    self.numbers(yes)?,
                    self.numbers(no)?,
                ]))
            }
            Node::OneOf(members, operand) => self.one_of(members, operand)?,
            Node::AsNumber(operand) if operand.is_text() => self
                .texts(operand)?
                .numbers(|text| as_number(&loose_value(text))),
            Node::AsNumber(operand) => self.numbers(operand)?,
            Node::Parse(operand) if operand.kind == Some(Kind::Any) => {
                self.texts(operand)?.numbers(parse_cell)
            }
            Node::Parse(operand) => self.texts(operand)?.numbers(parse_number),
            Node::Text(op, operand) => self
                .texts(operand)?
                .numbers(|text| as_number(&op.apply(text))),
            Node::Join { .. } | Node::Keep(..) => return Err(mistyped()),
        })
    }

    /// An expression that gives text, or only null.
    fn texts(&mut self, expr: &Typed) -> Result<Texts, Refusal> {
        let texts = match &expr.node {
            Node::Constant(Scalar::Text(text)) => return Ok(Texts::constant(text)),
            Node::Constant(Scalar::Null) => return Ok(Texts::null()),
            Node::Column(at) => {
                let column = &self.table.columns[*at];
                let Column::Texts(texts) = column else {
                    return Err(mistyped());
                };
                Texts {
                    domain: Column::dictionary(texts).clone(),
                    place: Vector::Column(column.clone()),
                }
            }
            Node::Coalesce(pair) => {
                let (domain, pair) =
                    Texts::shared([self.texts(&pair[0])?, self.texts(&pair[1])?], false);
                Texts {
                    domain,
                    place: Vector::Coalesce(Box::new(pair)),
                }
            }
            Node::Choose(three) => {
                let [test, yes, no] = &**three;
                let (domain, [yes, no]) = Texts::shared([self.texts(yes)?, self.texts(no)?], false);
                Texts {
                    domain,
                    place: Vector::Choose(Box::new([self.numbers(test)?, yes, no])),
                }
            }
            Node::Text(op, operand) => self.texts(operand)?.mapped(|text| apply(op, text)),
            Node::Join { head, text, tail } => self
                .texts(text)?
                .mapped(|text| format!("{head}{text}{tail}")),
            Node::Keep(filter, operand) => {
                return Ok(self.texts(operand)?.keeping(|text| filter.keeps(text)));
            }
            _ => return Err(mistyped()),
        };
        let bytes = texts.domain.value_data().len() + 16 * texts.domain.len();
        let left = self.text_bytes.checked_sub(bytes);
        self.text_bytes = left.ok_or_else(|| {
            Refusal::LimitExceeded("the plan works on too much distinct text".into())
        })?;
        Ok(texts)
    }

    fn pair(&mut self, [a, b]: &[Typed; 2]) -> Result<Box<[Vector; 2]>, Refusal> {
        Ok(Box::new([self.numbers(a)?, self.numbers(b)?]))
    }

    fn compare(&mut self, op: Comparison, pair: &[Typed; 2]) -> Result<Vector, Refusal> {
        if !pair.iter().any(Typed::is_text) {
            return Ok(Vector::Compare(op, self.pair(pair)?));
        }
        let [a, b] = pair;
        match (fixed_date(a), fixed_date(b)) {
            (None, Some(fixed)) if self.may_be_date(a) => {
                return Ok(dates::against(self.texts(a)?, op, fixed));
            }
            (Some(fixed), None) if self.may_be_date(b) => {
                return Ok(dates::against(self.texts(b)?, op.mirrored(), fixed));
            }
            (None, None) if self.is_date(a) && self.is_date(b) => {
                return self.compare_dates(op, pair);
            }
            _ => {}
        }
        let (_, places) =
            Texts::shared([self.texts(&pair[0])?, self.texts(&pair[1])?], op.orders());
        Ok(Vector::Compare(op, Box::new(places)))
    }

    fn compare_dates(&mut self, op: Comparison, [a, b]: &[Typed; 2]) -> Result<Vector, Refusal> {
        let mut test = Vector::Constant(NULL);
        for scale in dates::SCALES.into_iter().rev() {
            let left = dates::on_scale(self.texts(a)?, scale);
            let right = dates::on_scale(self.texts(b)?, scale);
            let finer = Vector::Compare(op, Box::new([left, right]));
            test = Vector::Coalesce(Box::new([finer, test]));
        }
        Ok(test)
    }

    /// Whether `expr` gives only whole dates, or null.
    fn is_date(&self, expr: &Typed) -> bool {
        match &expr.node {
            Node::Column(at) => self.table.schema.0[*at].kind == Kind::Date,
            Node::Constant(value) => *value == Scalar::Null || fixed_date(expr).is_some(),
            Node::Keep(TextFilter::Dates, _) => true,
            Node::Keep(_, operand) => self.is_date(operand),
            Node::Coalesce(pair) => pair.iter().all(|side| self.is_date(side)),
            Node::Choose(three) => three[1..].iter().all(|side| self.is_date(side)),
            _ => false,
        }
    }

    fn may_be_date(&self, expr: &Typed) -> bool {
        expr.kind == Some(Kind::Any) || self.is_date(expr)
    }

    fn truth(&mut self, operand: &Typed) -> Result<Vector, Refusal> {
        Ok(match operand.kind {
            Some(Kind::Boolean) => self.numbers(operand)?,
            Some(Kind::Text) => {
                let filled = self
                    .texts(operand)?
                    .numbers(|text| flag(TextFilter::NotEmpty.keeps(text)));
                Vector::Coalesce(Box::new([filled, Vector::Constant(0.0)]))
            }
            Some(Kind::Any) => self
                .texts(operand)?
                .numbers(|text| flag(TextFilter::Truthy.keeps(text))),
            _ => Vector::Truthy(Box::new(self.numbers(operand)?)),
        })
    }

    fn one_of(&mut self, members: &[Scalar], operand: &Typed) -> Result<Vector, Refusal> {
        let listed: BTreeSet<_> = members.iter().collect();
        let found = if operand.is_text() {
            let is_loose = operand.kind == Some(Kind::Any);
            let mut moments = Vec::new();
            if self.may_be_date(operand) {
                moments.extend(
                    members
                        .iter()
                        .filter_map(|member| Moment::parse(&member.text()?)),
                );
            }
            self.texts(operand)?.numbers(|text| {
                flag(
                    listed.contains(&Scalar::Text(text.into()))
                        || dates::is_at(text, &moments)
                        || (is_loose && listed.contains(&loose_value(text))),
                )
            })
        } else {
            let bits: BTreeSet<_> = members
                .iter()
                .map(|member| identity(as_number(member)))
                .collect();
            Vector::OneOf(bits.into_iter().collect(), Box::new(self.numbers(operand)?))
        };
        if listed.contains(&Scalar::Null) {
            return Ok(Vector::Coalesce(Box::new([found, Vector::Constant(1.0)])));
        }
        Ok(found)
    }
}

fn fixed_date(expr: &Typed) -> Option<Moment> {
    match &expr.node {
        Node::Constant(Scalar::Text(text)) => Moment::parse(text),
        _ => None,
    }
}

fn apply(op: &TextOp, text: &str) -> String {
    op.apply(text).text().unwrap_or_default()
}

fn parse_cell(cell: &str) -> f64 {
    match loose_value(cell) {
        Scalar::Text(text) => parse_number(&text),
        other => as_number(&other),
    }
}

fn mistyped() -> Refusal {
    Refusal::fault("a plan was checked against another schema than its table's")
}
