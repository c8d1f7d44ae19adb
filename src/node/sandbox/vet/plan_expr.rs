//! Reads the arrow functions of a plan into expression trees.

use std::cell::Cell;
use std::collections::HashMap;
use std::f64::consts;

use boa_engine::ast::declaration::Binding;
use boa_engine::ast::expression::access::{PropertyAccess, PropertyAccessField};
use boa_engine::ast::expression::literal::LiteralKind;
use boa_engine::ast::expression::operator::binary::{
    ArithmeticOp, BinaryOp, LogicalOp, RelationalOp,
};
use boa_engine::ast::expression::operator::unary::UnaryOp;
use boa_engine::ast::expression::{Expression, Identifier};
use boa_engine::ast::pattern::{ObjectPatternElement, Pattern};
use boa_engine::ast::property::PropertyName;
use boa_engine::ast::{Statement, StatementListItem};
use boa_engine::interner::{Interner, Sym};
use serde_json::Value;

use super::{Inputs, position};
use crate::base::error::Result;
use crate::base::schema::Scalar;
use crate::query::{Arithmetic, Comparison, Expr, MAX_DEPTH, Op, Position, TextOp, Unary};

/// Constants are read anew at each use, so a few lines could otherwise spell a huge tree.
const MAX_READS: usize = 100_000;
const ALLOWED: &str = "a plan's function is one expression over its row and the inputs, with arithmetic, comparisons, &&, ||, !, ??, ?:, Math functions, Number(..), [..].includes(..), and startsWith, endsWith, includes, slice, toLowerCase, toUpperCase, trim and length on text";

pub struct Reader<'a> {
    interner: &'a Interner,
    inputs: &'a Inputs,
    constants: HashMap<Sym, &'a Expression>,
    reads: Cell<usize>,
}

/// What a function's parameter names: the row, or some of its columns.
#[derive(Default)]
struct Parameter {
    row: Option<Sym>,
    columns: HashMap<Sym, String>,
}

impl<'a> Reader<'a> {
    pub fn new(interner: &'a Interner, inputs: &'a Inputs) -> Self {
        Self {
            interner,
            inputs,
            constants: HashMap::new(),
            reads: Cell::new(0),
        }
    }

    pub fn define(&mut self, name: Identifier, value: &'a Expression) {
        self.constants.insert(name.sym(), value);
    }

    pub fn constant(&self, name: Identifier) -> Option<&'a Expression> {
        self.constants.get(&name.sym()).copied()
    }

    pub fn text(&self, symbol: Sym) -> String {
        self.interner.resolve_expect(symbol).to_string()
    }

    pub fn name(&self, node: &Expression) -> Option<String> {
        if let Expression::Identifier(name) = node.flatten() {
            Some(self.text(name.sym()))
        } else {
            None
        }
    }

    /// `node`, with parentheses and the names of constants seen through.
    pub fn resolve(&self, mut node: &'a Expression) -> Result<&'a Expression> {
        loop {
            self.count(position(node))?;
            match node.flatten() {
                Expression::Identifier(name) if let Some(value) = self.constant(*name) => {
                    node = value
                }
                other => return Ok(other),
            }
        }
    }

    /// `target.name(arguments)`.
    pub fn method_call(
        &self,
        node: &'a Expression,
    ) -> Option<(&'a Expression, String, &'a [Expression])> {
        let Expression::Call(call) = node else {
            return None;
        };
        let (target, PropertyAccessField::Const(name)) = member(call.function())? else {
            return None;
        };
        Some((target, self.text(name.sym()), call.args()))
    }

    pub fn function(&self, node: &'a Expression) -> Result<Expr> {
        let node = self.resolve(node)?;
        let misshapen = || {
            position(node).error("write an arrow function of one row whose body is one expression, such as r => r.age or ({ age }) => age")
        };
        let Expression::ArrowFunction(arrow) = node else {
            return Err(misshapen());
        };
        let mut parameter = Parameter::default();
        match arrow.parameters().as_ref() {
            [] => {}
            [only] if only.init().is_none() && !only.is_rest_param() => {
                match only.variable().binding() {
                    Binding::Identifier(name) => parameter.row = Some(name.sym()),
                    Binding::Pattern(Pattern::Object(pattern)) => {
                        for element in pattern.bindings() {
                            let ObjectPatternElement::SingleName {
                                name: PropertyName::Literal(name),
                                ident,
                                default_init: None,
                            } = element
                            else {
                                return Err(misshapen());
                            };
                            parameter.columns.insert(ident.sym(), self.text(name.sym()));
                        }
                    }
                    Binding::Pattern(_) => return Err(misshapen()),
                }
            }
            _ => return Err(misshapen()),
        }
        match arrow.body().statements() {
            [StatementListItem::Statement(only)]
                if let Statement::Return(result) = &**only
                    && let Some(body) = result.target() =>
            {
                self.expr(body, &parameter, 0)
            }
            _ => Err(misshapen()),
        }
    }

    pub fn number(&self, node: &'a Expression) -> Result<f64> {
        let value = self.expr(node, &Parameter::default(), 0)?;
        folded(&value)
            .filter(|x| x.is_finite())
            .ok_or_else(|| value.at.error("write a fixed, finite number here"))
    }

    pub fn numbers(&self, node: &'a Expression) -> Result<Vec<f64>> {
        let list = self
            .list(node, &Parameter::default())?
            .into_iter()
            .flatten();
        let numbers: Option<Vec<_>> = list
            .map(|item| {
                if let Scalar::Number(x) = item {
                    Some(x)
                } else {
                    None
                }
            })
            .collect();
        numbers
            .filter(|numbers| !numbers.is_empty())
            .ok_or_else(|| position(node).error("write a list of fixed numbers here"))
    }

    fn count(&self, at: Position) -> Result<()> {
        self.reads.set(self.reads.get() + 1);
        if self.reads.get() > MAX_READS {
            Err(at.error("the plan is too large, or a constant is defined by itself"))
        } else {
            Ok(())
        }
    }

    /// The input that `name` or `env.name` stands for.
    fn input(&self, node: &Expression, parameter: &Parameter) -> Option<&'a Value> {
        let free = |node: &Expression| match node.flatten() {
            Expression::Identifier(name)
                if !parameter.binds(*name) && self.constant(*name).is_none() =>
            {
                Some(self.text(name.sym()))
            }
            _ => None,
        };
        match member(node) {
            Some((target, PropertyAccessField::Const(name)))
                if free(target).is_some_and(|target| target == "env") =>
            {
                self.inputs.get(&self.text(name.sym()))
            }
            Some((target, PropertyAccessField::Const(name))) => {
                self.input(target, parameter)?.get(self.text(name.sym()))
            }
            _ => self.inputs.get(&free(node)?),
        }
    }

    /// The members of a fixed list, or `None` if `node` is no list.
    fn list(&self, node: &'a Expression, parameter: &Parameter) -> Result<Option<Vec<Scalar>>> {
        let fixed = || {
            position(node)
                .error("a list in a plan holds only fixed numbers, texts, booleans and nulls")
        };
        let (node, parameter) = match node.flatten() {
            Expression::Identifier(name) if !parameter.binds(*name) => {
                (self.resolve(node)?, &Parameter::default())
            }
            other => (other, parameter),
        };
        if let Some(list @ Value::Array(_)) = self.input(node, parameter) {
            return serde_json::from_value(list.clone())
                .map(Some)
                .map_err(|_| fixed());
        }
        let Expression::ArrayLiteral(array) = node else {
            return Ok(None);
        };
        let member = |item: &'a Option<Expression>| match self.expr(
            item.as_ref().ok_or_else(fixed)?,
            parameter,
            0,
        )? {
            Expr {
                op: Op::Constant(value),
                ..
            } => Ok(value),
            other => folded(&other)
                .filter(|x| x.is_finite())
                .map(Scalar::Number)
                .ok_or_else(fixed),
        };
        array
            .as_ref()
            .iter()
            .map(member)
            .collect::<Result<_>>()
            .map(Some)
    }

    fn expr(&self, node: &'a Expression, parameter: &Parameter, depth: usize) -> Result<Expr> {
        let (node, at) = (node.flatten(), position(node));
        self.count(at)?;
        if depth > MAX_DEPTH {
            return Err(at.error(format!(
                "an expression of a plan nests at most {MAX_DEPTH} deep; for many alternatives use [..].includes(..)"
            )));
        }
        let made = |op, parts: &[&'a Expression]| {
            Ok(Expr {
                op,
                operands: parts
                    .iter()
                    .map(|part| self.expr(part, parameter, depth + 1))
                    .collect::<Result<_>>()?,
                at,
            })
        };
        let constant = |value| made(Op::Constant(value), &[]);
        let refused = || Err(at.error(ALLOWED));
        if let Some(input) = self.input(node, parameter) {
            return constant(serde_json::from_value(input.clone()).map_err(|_| {
                at.error("this input is a list or an object, and one value is needed here")
            })?);
        }
        match node {
            Expression::Literal(literal) => match literal.kind() {
                LiteralKind::String(text) => constant(Scalar::Text(self.text(*text))),
                LiteralKind::Int(n) => constant(Scalar::Number((*n).into())),
                LiteralKind::Num(x) if x.is_finite() => constant(Scalar::Number(*x)),
                LiteralKind::Bool(truth) => constant(Scalar::Boolean(*truth)),
                LiteralKind::Null => constant(Scalar::Null),
                _ => refused(),
            },
            Expression::Identifier(name) => {
                match (
                    parameter.columns.get(&name.sym()),
                    self.constant(*name),
                    self.text(name.sym()).as_str(),
                ) {
                    (Some(column), ..) => made(Op::Column(column.clone()), &[]),
                    _ if parameter.binds(*name) => {
                        Err(at.error("a plan reads single columns of its row, such as r.age"))
                    }
                    (_, Some(value), _) => self.expr(value, &Parameter::default(), depth + 1),
                    (.., "undefined") => Err(at.error("a missing value is `null` in a plan")),
                    (.., word @ ("NaN" | "Infinity")) => {
                        let number = |x| Expr {
                            op: Op::Constant(Scalar::Number(x)),
                            operands: Vec::new(),
                            at,
                        };
                        Ok(Expr {
                            op: Op::Arithmetic(Arithmetic::Divide),
                            operands: vec![number(f64::from(word != "NaN")), number(0.0)],
                            at,
                        })
                    }
                    (.., word) => Err(at
                        .error(format!(
                            "`{word}` is neither an input nor a constant; pass it as an input"
                        ))
                        .hint_value(
                            crate::base::error::Parameter::Input,
                            format!("{word}=VALUE"),
                        )),
                }
            }
            Expression::PropertyAccess(_) => {
                let Some((target, field)) = member(node) else {
                    return refused();
                };
                let name = match field {
                    PropertyAccessField::Const(name) => self.text(name.sym()),
                    PropertyAccessField::Expr(key) => self.fixed_text(key, parameter)?,
                };
                let is_the_row = |node: &Expression| matches!(node.flatten(), Expression::Identifier(row) if parameter.row == Some(row.sym()));
                match (self.name(target).as_deref(), name.as_str()) {
                    _ if is_the_row(target) => made(Op::Column(name), &[]),
                    (Some("Math"), "PI") => constant(Scalar::Number(consts::PI)),
                    (Some("Math"), "E") => constant(Scalar::Number(consts::E)),
                    (Some("env"), _) => {
                        Err(at.error(format!("there is no input `{name}`; pass it with --input {name}=VALUE")))
                    }
                    (.., "length") => made(Op::Text(TextOp::Length), &[target]),
                    _ if member(target).is_some_and(|(of, _)| is_the_row(of)) => {
                        Err(at.error("a cell has no members. A nested value is a column of its own, as in r[\"a.b\"]"))
                    }
                    _ => refused(),
                }
            }
            Expression::Unary(unary) => match unary.op() {
                UnaryOp::Minus => {
                    made(Op::Unary(Unary::Negate), &[unary.target()]).map(|negated| {
                        match negated.operands[0].op {
                            Op::Constant(Scalar::Number(x)) if x != 0.0 => Expr {
                                op: Op::Constant(Scalar::Number(-x)),
                                operands: Vec::new(),
                                at,
                            },
                            _ => negated,
                        }
                    })
                }
                UnaryOp::Plus => made(Op::ToNumber, &[unary.target()]),
                UnaryOp::Not => made(Op::Not, &[unary.target()]),
                _ => refused(),
            },
            Expression::Binary(binary) => operator(binary.op())
                .map_or_else(refused, |op| made(op, &[binary.lhs(), binary.rhs()])),
            Expression::Conditional(choice) => made(
                Op::Choose,
                &[choice.condition(), choice.if_true(), choice.if_false()],
            ),
            Expression::Call(call)
                if let ([value], Some("Number")) =
                    (call.args(), self.name(call.function()).as_deref()) =>
            {
                made(Op::ToNumber, &[value])
            }
            Expression::Call(_) => {
                let Some((target, name, given)) = self.method_call(node) else {
                    return refused();
                };
                let of_math = self.name(target).is_some_and(|target| target == "Math");
                match (name.as_str(), given) {
                    ("pow", [base, exponent]) if of_math => {
                        made(Op::Arithmetic(Arithmetic::Power), &[base, exponent])
                    }
                    ("min" | "max", [_, _, ..]) if of_math && given.len() + depth <= MAX_DEPTH => {
                        let op = Op::Arithmetic(if name == "min" {
                            Arithmetic::Min
                        } else {
                            Arithmetic::Max
                        });
                        let mut parts =
                            made(op.clone(), &given.iter().collect::<Vec<_>>())?.operands;
                        let first = parts.remove(0);
                        Ok(parts.into_iter().fold(first, |a, b| Expr {
                            op: op.clone(),
                            operands: vec![a, b],
                            at,
                        }))
                    }
                    (_, [value]) if of_math && name != "negate" => {
                        serde_json::from_value(name.into())
                            .map_or_else(|_| refused(), |op| made(Op::Unary(op), &[value]))
                    }
                    ("includes", [value])
                        if let Some(members) = self.list(target, parameter)? =>
                    {
                        made(Op::OneOf(members), &[value])
                    }
                    _ => self
                        .text_op(&name, given, parameter)?
                        .map_or_else(refused, |op| made(Op::Text(op), &[target])),
                }
            }
            _ => refused(),
        }
    }

    fn fixed_text(&self, node: &'a Expression, parameter: &Parameter) -> Result<String> {
        match self.expr(node, parameter, MAX_DEPTH - 4)?.op {
            Op::Constant(Scalar::Text(text)) => Ok(text),
            _ => Err(position(node).error("write a fixed text or an input here")),
        }
    }

    fn text_op(
        &self,
        name: &str,
        given: &'a [Expression],
        parameter: &Parameter,
    ) -> Result<Option<TextOp>> {
        let index = |node: &'a Expression| {
            let value = self.expr(node, parameter, MAX_DEPTH - 4)?;
            folded(&value)
                .map(|x| x as i32)
                .ok_or_else(|| value.at.error("write a fixed number here"))
        };
        Ok(Some(match (name, given) {
            ("toLowerCase", []) => TextOp::Lower,
            ("toUpperCase", []) => TextOp::Upper,
            ("trim", []) => TextOp::Trim,
            ("startsWith", [part]) => TextOp::StartsWith(self.fixed_text(part, parameter)?),
            ("endsWith", [part]) => TextOp::EndsWith(self.fixed_text(part, parameter)?),
            ("includes", [part]) => TextOp::Includes(self.fixed_text(part, parameter)?),
            ("slice", [start]) => TextOp::Slice(index(start)?, i32::MAX),
            ("slice", [start, end]) => TextOp::Slice(index(start)?, index(end)?),
            ("substring", [start]) => TextOp::Slice(index(start)?.max(0), i32::MAX),
            ("substring", [start, end]) => {
                let (start, end) = (index(start)?.max(0), index(end)?.max(0));
                TextOp::Slice(start.min(end), start.max(end))
            }
            ("charAt", [at]) => {
                TextOp::Slice(index(at)?.max(0), index(at)?.saturating_add(1).max(0))
            }
            _ => return Ok(None),
        }))
    }
}

impl Parameter {
    fn binds(&self, name: Identifier) -> bool {
        self.row == Some(name.sym()) || self.columns.contains_key(&name.sym())
    }
}

fn member(node: &Expression) -> Option<(&Expression, &PropertyAccessField)> {
    if let Expression::PropertyAccess(PropertyAccess::Simple(access)) = node.flatten() {
        Some((access.target(), access.field()))
    } else {
        None
    }
}

fn operator(op: BinaryOp) -> Option<Op> {
    Some(match op {
        BinaryOp::Arithmetic(op) => Op::Arithmetic(match op {
            ArithmeticOp::Add => Arithmetic::Add,
            ArithmeticOp::Sub => Arithmetic::Subtract,
            ArithmeticOp::Mul => Arithmetic::Multiply,
            ArithmeticOp::Div => Arithmetic::Divide,
            ArithmeticOp::Mod => Arithmetic::Remainder,
            ArithmeticOp::Exp => Arithmetic::Power,
        }),
        BinaryOp::Relational(op) => Op::Compare(match op {
            RelationalOp::Equal | RelationalOp::StrictEqual => Comparison::Equal,
            RelationalOp::NotEqual | RelationalOp::StrictNotEqual => Comparison::NotEqual,
            RelationalOp::LessThan => Comparison::Less,
            RelationalOp::LessThanOrEqual => Comparison::LessOrEqual,
            RelationalOp::GreaterThan => Comparison::Greater,
            RelationalOp::GreaterThanOrEqual => Comparison::GreaterOrEqual,
            _ => return None,
        }),
        BinaryOp::Logical(LogicalOp::And) => Op::And,
        BinaryOp::Logical(LogicalOp::Or) => Op::Or,
        BinaryOp::Logical(LogicalOp::Coalesce) => Op::Coalesce,
        _ => return None,
    })
}

/// The value of simple arithmetic on fixed numbers, such as `1 / 3`.
fn folded(expr: &Expr) -> Option<f64> {
    match (&expr.op, &expr.operands[..]) {
        (Op::Constant(Scalar::Number(x)), _) => Some(*x),
        (Op::Unary(Unary::Negate), [a]) => Some(-folded(a)?),
        (Op::Arithmetic(Arithmetic::Add), [a, b]) => Some(folded(a)? + folded(b)?),
        (Op::Arithmetic(Arithmetic::Subtract), [a, b]) => Some(folded(a)? - folded(b)?),
        (Op::Arithmetic(Arithmetic::Multiply), [a, b]) => Some(folded(a)? * folded(b)?),
        (Op::Arithmetic(Arithmetic::Divide), [a, b]) => Some(folded(a)? / folded(b)?),
        (Op::Arithmetic(Arithmetic::Power), [a, b]) => Some(folded(a)?.powf(folded(b)?)),
        _ => None,
    }
}
