//! Checks a plan's types against a table, and turns its expressions into vectors.

use std::collections::BTreeSet;

use arrow_array::{Array, LargeStringArray};

use super::text::{Texts, as_number, parse_number};
use super::vector::{NULL, Vector, flag, identity, is_null};
use super::{Arithmetic, Comparison, Expr, Measure, Metric, Op, Plan, TextOp, slips};
use crate::dataset::{Column, Kind, Scalar, Table, loose_value};
use crate::error::{Error, Result};
use crate::refusal::Refusal;

/// Bounds the work on distinct texts, which is done before any row is read.
const MAX_TEXT_OPERATIONS: usize = 256;
const MAX_JOINED_BYTES: usize = 64;
/// How cells of no declared type spell what is falsy.
const FALSY: [&str; 3] = ["", "0", "false"];
/// The bytes of distinct texts and their look-up tables that a guarded plan may make.
const MAX_TEXT_BYTES: usize = 1 << 30;

/// A plan that is ready to run on one table.
pub struct Program {
    pub(super) plan: Plan,
    pub(super) rows: usize,
    pub(super) filter: Option<Vector>,
    pub(super) keys: Vec<Key>,
    /// The arguments of each metric.
    pub(super) arguments: Vec<Vec<Vector>>,
    pub(super) types: Vec<(String, Kind)>,
}

pub(super) struct Key {
    pub vector: Vector,
    pub kind: Kind,
    domain: Option<LargeStringArray>,
}

enum Typed {
    Null,
    Number(Vector),
    Boolean(Vector),
    Text(Texts),
    /// Cells typed one by one, held as their text.
    Any(Texts),
}

impl Plan {
    /// Checks the plan against a schema alone, and gives the columns that it reads.
    pub fn check(&self, schema: &crate::dataset::Schema) -> Result<Vec<usize>> {
        let program = Program::compile(self, &Table::mock(schema.clone(), 0), usize::MAX)?;
        program
            .types
            .iter()
            .map(|(name, _)| schema.find(name))
            .collect()
    }
}

impl Program {
    pub fn new(plan: &Plan, table: &Table) -> Result<Self, Refusal> {
        Self::compile(plan, table, MAX_TEXT_BYTES)
            .map_err(|error| Refusal::LimitExceeded(error.to_string().into()))
    }

    /// Once [`Plan::check`] has passed, this fails only for want of `text_bytes`.
    pub(super) fn compile(plan: &Plan, table: &Table, text_bytes: usize) -> Result<Self> {
        plan.check_size()?;
        let mut compiler = Compiler {
            table,
            used: BTreeSet::new(),
            text_operations: 0,
            text_bytes,
        };
        let filters = plan
            .filters
            .iter()
            .map(|filter| compiler.test(filter))
            .collect::<Result<Vec<_>>>()?;
        let keys = plan
            .keys
            .iter()
            .map(|(_, key)| compiler.value(key).map(Typed::into_key))
            .collect::<Result<_>>()?;
        let arguments = plan
            .metrics
            .iter()
            .map(|metric| compiler.arguments(metric))
            .collect::<Result<_>>()?;
        let field = |at: &usize| (table.schema.0[*at].name.clone(), table.schema.0[*at].kind);
        Ok(Self {
            plan: plan.clone(),
            rows: table.rows,
            filter: filters
                .into_iter()
                .reduce(|a, b| Vector::Shortcut(false, Box::new([a, b]))),
            keys,
            arguments,
            types: compiler.used.iter().map(field).collect(),
        })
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

struct Compiler<'a> {
    table: &'a Table,
    used: BTreeSet<usize>,
    text_operations: usize,
    text_bytes: usize,
}

impl Compiler<'_> {
    fn arguments(&mut self, metric: &Metric) -> Result<Vec<Vector>> {
        let each = |argument: &Expr| match (&metric.measure, &argument.op) {
            (Measure::CountDistinct, Op::Column(name)) => {
                Ok(self.column(name, argument, true)?.into_key().vector)
            }
            (Measure::CountDistinct, _) => Ok(self.value(argument)?.into_key().vector),
            (Measure::Count, _) => self.counted(argument),
            _ => self.number(argument),
        };
        metric.arguments.iter().map(each).collect()
    }

    fn counted(&mut self, expr: &Expr) -> Result<Vector> {
        let value = self.value(expr)?;
        if slips::is_a_flag(expr) || (matches!(value, Typed::Boolean(_)) && expr.column().is_none())
        {
            return Err(expr.at.error(
                "count(f) counts values that are not null, false and 0 too. To count the rows that pass a test, write sum(r => test ? 1 : 0)",
            ));
        }
        Ok(value.into_key().vector)
    }

    fn column(&mut self, name: &str, expr: &Expr, only_counted: bool) -> Result<Typed> {
        let at = self
            .table
            .schema
            .find(name)
            .map_err(|error| expr.at.error(error))?;
        let (field, column) = (&self.table.schema.0[at], &self.table.columns[at]);
        if field.is_forbidden() && !only_counted {
            return Err(expr.at.error(format!(
                "`{name}` is a forbidden column. A plan may use it only as countDistinct(r => r.{name})"
            )));
        }
        self.used.insert(at);
        let place = Vector::Column(column.clone());
        Ok(match column {
            Column::Numbers(_) => Typed::Number(place),
            Column::Booleans(_) => Typed::Boolean(place),
            Column::Texts(texts) => {
                let texts = Texts {
                    domain: Column::dictionary(texts).clone(),
                    place,
                };
                if field.kind == Kind::Any {
                    Typed::Any(texts)
                } else {
                    Typed::Text(texts)
                }
            }
        })
    }

    /// An expression of which only the truth matters, as 0 or 1.
    fn test(&mut self, expr: &Expr) -> Result<Vector> {
        Ok(match (&expr.op, &expr.operands[..]) {
            (Op::And | Op::Or, [a, b]) => {
                Vector::Shortcut(expr.op == Op::Or, Box::new([self.test(a)?, self.test(b)?]))
            }
            _ => self.value(expr)?.truth(),
        })
    }

    fn number(&mut self, expr: &Expr) -> Result<Vector> {
        let fault = match self.column_kind(expr) {
            Some(Kind::Date) => {
                "this is a date, and a number is needed here. Number(date.slice(0, 4)) gives its year; for more, use plain JavaScript"
            }
            _ => "this is text, and a number is needed here. Number(text) converts it",
        };
        self.value(expr)?
            .into_number()
            .ok_or_else(|| expr.at.error(fault))
    }

    fn value(&mut self, expr: &Expr) -> Result<Typed> {
        let value = match (&expr.op, &expr.operands[..]) {
            (Op::Constant(constant), []) => return Ok(Typed::constant(constant)),
            (Op::Column(name), []) => self.column(name, expr, false)?,
            (Op::Unary(op), [a]) => Typed::Number(Vector::Unary(*op, Box::new(self.number(a)?))),
            (Op::Arithmetic(Arithmetic::Add), [a, b]) => self.add(a, b, expr)?,
            (Op::Arithmetic(op), [a, b]) => Typed::Number(Vector::Arithmetic(
                *op,
                Box::new([self.number(a)?, self.number(b)?]),
            )),
            (Op::Compare(op), [a, b]) => compare(
                *op,
                [
                    self.side(a, *op, b, expr)?,
                    self.side(b, op.mirrored(), a, expr)?,
                ],
                expr,
            )?,
            (Op::Not, [a]) => Typed::Boolean(Vector::Compare(
                Comparison::Equal,
                Box::new([self.test(a)?, Vector::Constant(0.0)]),
            )),
            (Op::And | Op::Or, [a, b]) => self.shortcut(expr.op == Op::Or, a, b, expr)?,
            (Op::Coalesce, [a, b]) => either([self.value(a)?, self.value(b)?], expr, |pair| {
                Vector::Coalesce(Box::new(pair))
            })?,
            (Op::Choose, [test, a, b]) => {
                let test = self.test(test)?;
                either([self.value(a)?, self.value(b)?], expr, |[a, b]| {
                    Vector::Choose(Box::new([test, a, b]))
                })?
            }
            (Op::OneOf(members), [a]) => {
                let value = self.value(a)?;
                members.iter().try_for_each(|member| {
                    slips::check_test(self.kind_of(a, &value), Comparison::Equal, member, expr)
                })?;
                one_of(members, value, expr)?
            }
            (Op::ToNumber, [a]) => Typed::Number(match self.value(a)? {
                Typed::Text(texts) => texts.numbers(parse_number),
                Typed::Any(texts) => texts.numbers(|text| match loose_value(text) {
                    Scalar::Text(text) => parse_number(&text),
                    other => as_number(&other),
                }),
                other => other.into_number().unwrap_or(Vector::Constant(NULL)),
            }),
            (Op::Text(op), [a]) => text(op, self.value(a)?, expr)?,
            _ => return Err(expr.at.error("wrong number of operands")),
        };
        if let Typed::Text(texts) | Typed::Any(texts) = &value {
            self.text_operations += 1;
            let left = self
                .text_bytes
                .checked_sub(texts.domain.value_data().len() + 16 * texts.domain.len());
            self.text_bytes =
                left.ok_or_else(|| expr.at.error("the plan works on too much distinct text"))?;
        }
        if self.text_operations > MAX_TEXT_OPERATIONS {
            return Err(expr.at.error(format!(
                "a plan has at most {MAX_TEXT_OPERATIONS} operations on text; a list with `includes` counts as one"
            )));
        }
        Ok(value)
    }

    /// The value of `own` in the test `own op other`.
    fn side(&mut self, own: &Expr, op: Comparison, other: &Expr, test: &Expr) -> Result<Typed> {
        let value = self.value(own)?;
        if let Op::Constant(constant) = &other.op {
            slips::check_test(self.kind_of(own, &value), op, constant, test)?;
        }
        // Beside a date, a word or a number is neither earlier nor later.
        let is_date = |side: &Expr| match &side.op {
            Op::Constant(Scalar::Text(text)) => slips::is_date(text),
            _ => self.column_kind(side) == Some(Kind::Date),
        };
        let starts_a_loose_date = self.column_kind(slips::uncut(own)) == Some(Kind::Any)
            && (is_date(slips::uncut(other)) || slips::compares_years(own, other));
        Ok(match value {
            Typed::Any(texts) if op.orders() && is_date(other) => {
                Typed::Any(texts.keeping(slips::is_date))
            }
            Typed::Text(texts) if op.orders() && starts_a_loose_date => {
                Typed::Text(texts.keeping(slips::starts_a_date))
            }
            other => other,
        })
    }

    /// The type of `value`, which `expr` gave. Only a bare column is known to hold dates.
    fn kind_of(&self, expr: &Expr, value: &Typed) -> Option<Kind> {
        self.column_kind(expr).or(value.kind())
    }

    fn column_kind(&self, expr: &Expr) -> Option<Kind> {
        Some(self.table.schema.field(expr.column()?)?.kind)
    }

    fn add(&mut self, a: &Expr, b: &Expr, expr: &Expr) -> Result<Typed> {
        let fixed = |side: &Expr| match &side.op {
            Op::Constant(Scalar::Text(text)) if text.len() <= MAX_JOINED_BYTES => {
                Some(text.clone())
            }
            _ => None,
        };
        match (self.value(a)?, self.value(b)?, fixed(a), fixed(b)) {
            (Typed::Text(texts) | Typed::Any(texts), _, _, Some(tail)) => {
                Ok(Typed::Text(texts.mapped(|text| format!("{text}{tail}"))))
            }
            (_, Typed::Text(texts) | Typed::Any(texts), Some(head), _) => {
                Ok(Typed::Text(texts.mapped(|text| format!("{head}{text}"))))
            }
            (a, b, ..) => match (a.into_number(), b.into_number()) {
                (Some(a), Some(b)) => Ok(Typed::Number(Vector::Arithmetic(Arithmetic::Add, Box::new([a, b])))),
                _ => Err(expr
                    .at
                    .error("`+` joins text only to a short fixed text. To group by two things, give groupBy two keys")),
            },
        }
    }

    fn shortcut(&mut self, is_or: bool, a: &Expr, b: &Expr, expr: &Expr) -> Result<Typed> {
        match [self.value(a)?, self.value(b)?] {
            pair @ ([Typed::Text(_), _]
            | [_, Typed::Text(_)]
            | [Typed::Any(_), Typed::Any(_) | Typed::Null])
                if is_or =>
            {
                // What is falsy becomes null, for `??` to replace.
                let [first, second] = pair;
                let first = match first {
                    Typed::Text(texts) => Typed::Text(texts.keeping(|text| !text.is_empty())),
                    Typed::Any(texts) => Typed::Any(texts.keeping(|text| !FALSY.contains(&text))),
                    other => other,
                };
                either([first, second], expr, |pair| {
                    Vector::Coalesce(Box::new(pair))
                })
            }
            [Typed::Text(_), _] | [_, Typed::Text(_)] => Err(expr
                .at
                .error("here `&&` would give text; write `test ? a : b`")),
            pair => {
                let pair = pair.map(|side| match side {
                    Typed::Any(_) => side.into_number().map_or(Typed::Null, Typed::Number),
                    other => other,
                });
                either(pair, expr, |pair| Vector::Shortcut(is_or, Box::new(pair)))
            }
        }
    }
}

/// An expression that gives one of two values, which must be of one type.
fn either(
    pair: [Typed; 2],
    expr: &Expr,
    choose: impl FnOnce([Vector; 2]) -> Vector,
) -> Result<Typed> {
    let kind = common_kind(&pair, true).ok_or_else(|| mismatch(&pair, expr, "may give either"))?;
    let (domain, pair) = aligned(pair, kind, false);
    let place = choose(pair);
    Ok(match (domain, kind) {
        (Some(domain), Kind::Any) => Typed::Any(Texts { domain, place }),
        (Some(domain), _) => Typed::Text(Texts { domain, place }),
        (None, Kind::Boolean) => Typed::Boolean(place),
        (None, _) => Typed::Number(place),
    })
}

fn compare(op: Comparison, pair: [Typed; 2], expr: &Expr) -> Result<Typed> {
    let ordering = op.orders();
    let kind =
        match common_kind(&pair, ordering).ok_or_else(|| mismatch(&pair, expr, "compares"))? {
            // As in JavaScript, two texts compare as text. Two undeclared cells could be either.
            Kind::Any if ordering => {
                return Err(expr.at.error(
                    "neither side has a declared type; wrap one in Number(..) to compare numbers",
                ));
            }
            kind => kind,
        };
    Ok(Typed::Boolean(Vector::Compare(
        op,
        Box::new(aligned(pair, kind, ordering).1),
    )))
}

fn one_of(members: &[Scalar], value: Typed, expr: &Expr) -> Result<Typed> {
    let strays = members
        .iter()
        .map(Typed::constant)
        .filter_map(|member| member.kind());
    if let Some(kind) = value.kind().filter(|kind| *kind != Kind::Any)
        && let Some(other) = strays.into_iter().find(|other| *other != kind)
    {
        return Err(expr.at.error(format!(
            "this looks for a {} in a list that holds a {}; make them one type",
            kind.name(),
            other.name()
        )));
    }
    let listed: BTreeSet<_> = members.iter().collect();
    let vector = match value {
        Typed::Text(texts) => {
            texts.numbers(|text| flag(listed.contains(&Scalar::Text(text.into()))))
        }
        Typed::Any(texts) => texts.numbers(|text| {
            flag(listed.contains(&Scalar::Text(text.into())) || listed.contains(&loose_value(text)))
        }),
        other => {
            let bits: BTreeSet<_> = members
                .iter()
                .map(|member| identity(as_number(member)))
                .collect();
            return Ok(Typed::Boolean(Vector::OneOf(
                bits.into_iter().collect(),
                Box::new(other.into_key().vector),
            )));
        }
    };
    let for_null = Vector::Constant(flag(listed.contains(&Scalar::Null)));
    Ok(Typed::Boolean(Vector::Coalesce(Box::new([
        vector, for_null,
    ]))))
}

fn text(op: &TextOp, value: Typed, expr: &Expr) -> Result<Typed> {
    // A fraction has lost its last zeros.
    if let (
        Typed::Any(_),
        TextOp::StartsWith(part) | TextOp::EndsWith(part) | TextOp::Includes(part),
    ) = (&value, op)
        && part.starts_with(|c: char| c.is_ascii_digit())
        && part.contains('.')
        && part.ends_with(['0', '.'])
    {
        slips::check_spelling(part, expr)?;
    }
    let (Typed::Text(texts) | Typed::Any(texts)) = value else {
        return Err(expr.at.error(
            "this works on text, and its subject is not text. For bands of a number, write Math.floor(x / 10) * 10",
        ));
    };
    Ok(match op.apply("") {
        Scalar::Text(_) => {
            Typed::Text(texts.mapped(|text| op.apply(text).text().unwrap_or_default()))
        }
        Scalar::Boolean(_) => Typed::Boolean(texts.numbers(|text| as_number(&op.apply(text)))),
        _ => Typed::Number(texts.numbers(|text| as_number(&op.apply(text)))),
    })
}

/// The type in which two values meet. A boolean passes for a number only if `lenient`.
fn common_kind([a, b]: &[Typed; 2], lenient: bool) -> Option<Kind> {
    match (a.kind(), b.kind()) {
        (None, other) | (other, None) => Some(other.unwrap_or(Kind::Number)),
        (Some(Kind::Any), other) | (other, Some(Kind::Any)) => other,
        (a, b) if a == b => a,
        (Some(Kind::Text), _) | (_, Some(Kind::Text)) => None,
        _ => lenient.then_some(Kind::Number),
    }
}

fn aligned(pair: [Typed; 2], kind: Kind, sorted: bool) -> (Option<LargeStringArray>, [Vector; 2]) {
    if matches!(kind, Kind::Number | Kind::Boolean) {
        return (
            None,
            pair.map(|side| side.into_number().unwrap_or(Vector::Constant(NULL))),
        );
    }
    let pair = pair.map(|side| match side {
        Typed::Text(texts) | Typed::Any(texts) => texts,
        _ => Texts {
            domain: LargeStringArray::new_null(0),
            place: Vector::Constant(NULL),
        },
    });
    let (domain, pair) = Texts::shared(pair, sorted);
    (Some(domain), pair)
}

fn mismatch(pair: &[Typed; 2], expr: &Expr, verb: &str) -> Error {
    let [a, b] = pair
        .each_ref()
        .map(|side| side.kind().map_or("null", Kind::name));
    expr.at.error(format!(
        "this {verb} {a} and {b} values. Make them one type; `liop describe` shows each column's"
    ))
}

impl Typed {
    fn constant(constant: &Scalar) -> Self {
        match constant {
            Scalar::Null => Self::Null,
            Scalar::Number(x) => Self::Number(Vector::Constant(*x)),
            Scalar::Boolean(truth) => Self::Boolean(Vector::Constant(flag(*truth))),
            Scalar::Text(text) => Self::Text(Texts::constant(text)),
        }
    }

    fn kind(&self) -> Option<Kind> {
        match self {
            Self::Null => None,
            Self::Number(_) => Some(Kind::Number),
            Self::Boolean(_) => Some(Kind::Boolean),
            Self::Text(_) => Some(Kind::Text),
            Self::Any(_) => Some(Kind::Any),
        }
    }

    fn into_number(self) -> Option<Vector> {
        match self {
            Self::Null => Some(Vector::Constant(NULL)),
            Self::Number(vector) | Self::Boolean(vector) => Some(vector),
            Self::Any(texts) => Some(texts.numbers(|text| as_number(&loose_value(text)))),
            Self::Text(_) => None,
        }
    }

    fn truth(self) -> Vector {
        Vector::Truthy(Box::new(match self {
            Self::Boolean(vector @ Vector::Compare(..)) => return vector,
            Self::Text(texts) => texts.numbers(|text| flag(!text.is_empty())),
            Self::Any(texts) => texts.numbers(|text| flag(!FALSY.contains(&text))),
            other => other.into_key().vector,
        }))
    }

    fn into_key(self) -> Key {
        let kind = self.kind().unwrap_or(Kind::Number);
        match self {
            Self::Null => Key {
                vector: Vector::Constant(NULL),
                kind,
                domain: None,
            },
            Self::Number(vector) | Self::Boolean(vector) => Key {
                vector,
                kind,
                domain: None,
            },
            Self::Text(texts) | Self::Any(texts) => Key {
                vector: texts.place,
                kind,
                domain: Some(texts.domain),
            },
        }
    }
}
