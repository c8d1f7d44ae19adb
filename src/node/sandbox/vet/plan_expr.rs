//! Reads the arrow functions of a plan into expression trees.

use std::f64::consts;

use boa_engine::ast::declaration::Binding;
use boa_engine::ast::expression::access::PropertyAccessField;
use boa_engine::ast::expression::literal::LiteralKind;
use boa_engine::ast::expression::operator::binary::{
    ArithmeticOp, BinaryOp, LogicalOp, RelationalOp,
};
use boa_engine::ast::expression::operator::unary::UnaryOp;
use boa_engine::ast::expression::{Call, Expression, Identifier};
use boa_engine::ast::function::FormalParameterList;
use boa_engine::ast::pattern::{ObjectPatternElement, Pattern};
use boa_engine::ast::property::PropertyName;
use boa_engine::ast::{Statement, StatementListItem};
use serde_json::Value;

use super::plan_reader::{Parameter, Reader, member};
use super::syntax::position;
use crate::base::error::{self, Error, Result};
use crate::base::schema::Scalar;
use crate::query::{Arithmetic, Comparison, Expr, MAX_DEPTH, Op, Position, TextOp, Unary};

const ALLOWED: &str = "a plan's function is one expression over its row and the inputs, with \
    arithmetic, comparisons, &&, ||, !, ??, ?:, Math functions, Number(..), [..].includes(..), \
    and startsWith, endsWith, includes, slice, toLowerCase, toUpperCase, trim and length on text";
const ARROW: &str = "write an arrow function of one row whose body is one expression, such as \
    r => r.age or ({ age }) => age";
const FIXED_LIST: &str = "a list in a plan holds only fixed numbers, texts, booleans and nulls";

/// Where in a function an expression stands.
#[derive(Clone, Copy)]
struct Place<'p> {
    parameter: &'p Parameter,
    depth: usize,
    at: Position,
}

impl<'a> Reader<'a> {
    pub fn function(&self, node: &'a Expression) -> Result<Expr> {
        let node = self.resolve(node)?;
        if let Expression::ArrowFunction(arrow) = node
            && let Some(parameter) = self.parameter(arrow.parameters())
            && let [StatementListItem::Statement(only)] = arrow.body().statements()
            && let Statement::Return(result) = &**only
            && let Some(body) = result.target()
        {
            return self.expr(body, &parameter, 0);
        }
        Err(position(node).error(ARROW))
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

    fn parameter(&self, list: &FormalParameterList) -> Option<Parameter> {
        let mut parameter = Parameter::default();
        let binding = match list.as_ref() {
            [] => return Some(parameter),
            [only] if only.init().is_none() && !only.is_rest_param() => only.variable().binding(),
            _ => return None,
        };
        match binding {
            Binding::Identifier(name) => parameter.row = Some(name.sym()),
            Binding::Pattern(Pattern::Object(pattern)) => {
                for element in pattern.bindings() {
                    let ObjectPatternElement::SingleName {
                        name: PropertyName::Literal(name),
                        ident,
                        default_init: None,
                    } = element
                    else {
                        return None;
                    };
                    parameter.columns.insert(ident.sym(), self.text(name.sym()));
                }
            }
            Binding::Pattern(_) => return None,
        }
        Some(parameter)
    }

    /// The members of a fixed list, or `None` if `node` is no list.
    fn list(&self, node: &'a Expression, parameter: &Parameter) -> Result<Option<Vec<Scalar>>> {
        let unfixed = position(node).error(FIXED_LIST);
        let (node, parameter) = match node.flatten() {
            Expression::Identifier(name) if !parameter.binds(*name) => {
                (self.resolve(node)?, &Parameter::default())
            }
            other => (other, parameter),
        };
        if let Some(list @ Value::Array(_)) = self.input(node, parameter) {
            return serde_json::from_value(list.clone()).or(Err(unfixed));
        }
        let Expression::ArrayLiteral(array) = node else {
            return Ok(None);
        };
        let mut members = Vec::new();
        for item in array.as_ref() {
            let Some(item) = item else {
                return Err(unfixed);
            };
            let item = self.expr(item, parameter, 0)?;
            members.push(match (folded(&item), item.op) {
                (_, Op::Constant(value)) => value,
                (Some(x), _) if x.is_finite() => Scalar::Number(x),
                _ => return Err(unfixed),
            });
        }
        Ok(Some(members))
    }

    fn expr(&self, node: &'a Expression, parameter: &Parameter, depth: usize) -> Result<Expr> {
        let at = position(node);
        let node = node.flatten();
        self.count(at)?;
        if depth > MAX_DEPTH {
            return Err(at.error(format!(
                "an expression of a plan nests at most {MAX_DEPTH} deep; for many alternatives \
                 use [..].includes(..)"
            )));
        }
        if let Some(input) = self.input(node, parameter) {
            let value = serde_json::from_value(input.clone()).map_err(|_| {
                at.error("this input is a list or an object, and one value is needed here")
            })?;
            return Ok(constant(value, at));
        }
        let place = Place {
            parameter,
            depth,
            at,
        };
        match node {
            Expression::Literal(literal) => {
                let value = match literal.kind() {
                    LiteralKind::String(text) => Scalar::Text(self.text(*text)),
                    LiteralKind::Int(n) => Scalar::Number((*n).into()),
                    LiteralKind::Num(x) if x.is_finite() => Scalar::Number(*x),
                    LiteralKind::Bool(truth) => Scalar::Boolean(*truth),
                    LiteralKind::Null => Scalar::Null,
                    _ => return Err(at.error(ALLOWED)),
                };
                Ok(constant(value, at))
            }
            Expression::Identifier(name) => self.named(*name, place),
            Expression::PropertyAccess(_) => self.property(node, place),
            Expression::Unary(unary) => match unary.op() {
                UnaryOp::Minus => {
                    let negated = self.made(Op::Unary(Unary::Negate), &[unary.target()], place)?;
                    Ok(match negated.operands[0].op {
                        Op::Constant(Scalar::Number(x)) if x != 0.0 => number(-x, at),
                        _ => negated,
                    })
                }
                UnaryOp::Plus => self.made(Op::ToNumber, &[unary.target()], place),
                UnaryOp::Not => self.made(Op::Not, &[unary.target()], place),
                _ => Err(at.error(ALLOWED)),
            },
            Expression::Binary(binary) => {
                let op = operator(binary.op()).ok_or_else(|| at.error(ALLOWED))?;
                self.made(op, &[binary.lhs(), binary.rhs()], place)
            }
            Expression::Conditional(choice) => {
                let parts = [choice.condition(), choice.if_true(), choice.if_false()];
                self.made(Op::Choose, &parts, place)
            }
            Expression::Call(call) => self.call(node, call, place),
            _ => Err(at.error(ALLOWED)),
        }
    }

    fn made(&self, op: Op, parts: &[&'a Expression], place: Place) -> Result<Expr> {
        let operands = parts
            .iter()
            .map(|part| self.expr(part, place.parameter, place.depth + 1));
        Ok(Expr {
            op,
            operands: operands.collect::<Result<_>>()?,
            at: place.at,
        })
    }

    fn named(&self, name: Identifier, place: Place) -> Result<Expr> {
        let at = place.at;
        if let Some(column) = place.parameter.columns.get(&name.sym()) {
            return self.made(Op::Column(column.clone()), &[], place);
        }
        if place.parameter.binds(name) {
            return Err(at.error("a plan reads single columns of its row, such as r.age"));
        }
        if let Some(value) = self.constant(name) {
            return self.expr(value, &Parameter::default(), place.depth + 1);
        }
        match self.text(name.sym()).as_str() {
            "undefined" => Err(at.error("a missing value is `null` in a plan")),
            word @ ("NaN" | "Infinity") => Ok(Expr {
                op: Op::Arithmetic(Arithmetic::Divide),
                operands: vec![number(f64::from(word != "NaN"), at), number(0.0, at)],
                at,
            }),
            word => {
                let why = format!("`{word}` is neither an input nor a constant");
                Err(lacks_input(word, &why, at))
            }
        }
    }

    fn property(&self, node: &'a Expression, place: Place) -> Result<Expr> {
        let Place { parameter, at, .. } = place;
        let (target, field) = member(node).ok_or_else(|| at.error(ALLOWED))?;
        let name = match field {
            PropertyAccessField::Const(name) => self.text(name.sym()),
            PropertyAccessField::Expr(key) => self.fixed_text(key, parameter)?,
        };
        if parameter.is_row(target) {
            return self.made(Op::Column(name), &[], place);
        }
        match (self.name(target).as_deref(), name.as_str()) {
            (Some("Math"), "PI") => Ok(number(consts::PI, at)),
            (Some("Math"), "E") => Ok(number(consts::E, at)),
            (Some("env"), _) => Err(lacks_input(
                &name,
                &format!("there is no input `{name}`"),
                at,
            )),
            (_, "length") => self.made(Op::Text(TextOp::Length), &[target], place),
            _ if member(target).is_some_and(|(of, _)| parameter.is_row(of)) => Err(at.error(
                "a cell has no members. A nested value is a column of its own, as in r[\"a.b\"]",
            )),
            _ => Err(at.error(ALLOWED)),
        }
    }

    fn call(&self, node: &'a Expression, call: &'a Call, place: Place) -> Result<Expr> {
        let at = place.at;
        if let ([value], Some("Number")) = (call.args(), self.name(call.function()).as_deref()) {
            return self.made(Op::ToNumber, &[value], place);
        }
        let (target, name, given) = self.method_call(node).ok_or_else(|| at.error(ALLOWED))?;
        let of_math = self.name(target).is_some_and(|target| target == "Math");
        match (name.as_str(), given) {
            ("pow", [base, exponent]) if of_math => {
                self.made(Op::Arithmetic(Arithmetic::Power), &[base, exponent], place)
            }
            ("min" | "max", [first, rest @ ..])
                if of_math && !rest.is_empty() && given.len() + place.depth <= MAX_DEPTH =>
            {
                let op = if name == "min" {
                    Arithmetic::Min
                } else {
                    Arithmetic::Max
                };
                let mut so_far = self.expr(first, place.parameter, place.depth + 1)?;
                for next in rest {
                    let mut both = self.made(Op::Arithmetic(op), &[next], place)?;
                    both.operands.insert(0, so_far);
                    so_far = both;
                }
                Ok(so_far)
            }
            (_, [value]) if of_math && name != "negate" => {
                let op = serde_json::from_value(name.into()).map_err(|_| at.error(ALLOWED))?;
                self.made(Op::Unary(op), &[value], place)
            }
            ("includes", [value]) if let Some(members) = self.list(target, place.parameter)? => {
                self.made(Op::OneOf(members), &[value], place)
            }
            _ => {
                let op = self.text_op(&name, given, place.parameter)?;
                let op = op.ok_or_else(|| at.error(ALLOWED))?;
                self.made(Op::Text(op), &[target], place)
            }
        }
    }

    fn fixed_text(&self, node: &'a Expression, parameter: &Parameter) -> Result<String> {
        match self.expr(node, parameter, MAX_DEPTH - 4)?.op {
            Op::Constant(Scalar::Text(text)) => Ok(text),
            _ => Err(position(node).error("write a fixed text or an input here")),
        }
    }

    fn index(&self, node: &'a Expression, parameter: &Parameter) -> Result<i32> {
        let value = self.expr(node, parameter, MAX_DEPTH - 4)?;
        folded(&value)
            .map(|x| x as i32)
            .ok_or_else(|| value.at.error("write a fixed number here"))
    }

    fn text_op(
        &self,
        name: &str,
        given: &'a [Expression],
        parameter: &Parameter,
    ) -> Result<Option<TextOp>> {
        Ok(Some(match (name, given) {
            ("toLowerCase", []) => TextOp::Lower,
            ("toUpperCase", []) => TextOp::Upper,
            ("trim", []) => TextOp::Trim,
            ("startsWith", [part]) => TextOp::StartsWith(self.fixed_text(part, parameter)?),
            ("endsWith", [part]) => TextOp::EndsWith(self.fixed_text(part, parameter)?),
            ("includes", [part]) => TextOp::Includes(self.fixed_text(part, parameter)?),
            ("slice", [start]) => TextOp::Slice(self.index(start, parameter)?, i32::MAX),
            ("slice", [start, end]) => {
                TextOp::Slice(self.index(start, parameter)?, self.index(end, parameter)?)
            }
            ("substring", [start]) => TextOp::Slice(self.index(start, parameter)?.max(0), i32::MAX),
            ("substring", [start, end]) => {
                let start = self.index(start, parameter)?.max(0);
                let end = self.index(end, parameter)?.max(0);
                TextOp::Slice(start.min(end), start.max(end))
            }
            ("charAt", [at]) => {
                let at = self.index(at, parameter)?;
                TextOp::Slice(at.max(0), at.saturating_add(1).max(0))
            }
            _ => return Ok(None),
        }))
    }
}

fn constant(value: Scalar, at: Position) -> Expr {
    Expr {
        op: Op::Constant(value),
        operands: Vec::new(),
        at,
    }
}

fn number(x: f64, at: Position) -> Expr {
    constant(Scalar::Number(x), at)
}

fn lacks_input(name: &str, why: &str, at: Position) -> Error {
    at.error(format!("{why}; pass it as an input"))
        .hint_value(error::Parameter::Input, format!("{name}=VALUE"))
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
