//! From the parser's expressions to typed ones.

use sqlparser::ast::{self, BinaryOperator, CeilFloorKind, DateTimeField, UnaryOperator};

use super::build::*;
use super::compiler::{Compiler, Scope, is_same_name};
use super::parse::start_of;
use super::relation::Base;
use super::slots::Slot;
use super::value::{Type, Value, compared, one_of};
use super::{dates, functions};
use crate::base::error::{Error, Result, suggestion_or};
use crate::base::schema::Scalar;
use crate::base::util::clipped;
use crate::query::tree::{Arithmetic, Comparison, Expr, Op, TextOp, Unary};

impl Compiler<'_> {
    pub fn value(&mut self, expr: &ast::Expr, scope: &Scope) -> Result<Value> {
        self.part(start_of(expr), |own| {
            let mut value = own.of_kind(expr, scope)?;
            value.expr.at = own.at;
            own.check_size(&value.expr)?;
            Ok(value)
        })
    }

    pub fn test(&mut self, expr: &ast::Expr, scope: &Scope) -> Result<Expr> {
        self.value(expr, scope)?.test()
    }

    fn of_kind(&mut self, expr: &ast::Expr, scope: &Scope) -> Result<Value> {
        match expr {
            ast::Expr::Identifier(name) => self.named(None, name, scope),
            ast::Expr::CompoundIdentifier(names) => match &names[..] {
                [.., table, name] => self.named(Some(&table.value), name, scope),
                _ => Err(self.unsupported()),
            },
            ast::Expr::Nested(inner) => self.value(inner, scope),
            ast::Expr::Value(value) => self.literal(&value.value).map(Value::constant),
            ast::Expr::BinaryOp {
                op: op @ (BinaryOperator::And | BinaryOperator::Or),
                ..
            } => {
                let tests = chain(expr, op)
                    .into_iter()
                    .map(|test| self.test(test, scope));
                let tests = tests.collect::<Result<Vec<_>>>()?;
                let joined = if *op == BinaryOperator::And {
                    all(tests)
                } else {
                    any(tests)
                };
                Ok(Value::new(Type::Boolean, joined))
            }
            ast::Expr::BinaryOp { left, op, right } => {
                let left = self.value(left, scope)?;
                let right = self.value(right, scope)?;
                self.binary(left, op, right)
            }
            ast::Expr::UnaryOp { op, expr } => self.unary(op, expr, scope),
            ast::Expr::Function(function) => self.function(function, scope),
            ast::Expr::Case {
                operand,
                conditions,
                else_result,
                ..
            } => self.case(
                operand.as_deref(),
                conditions,
                else_result.as_deref(),
                scope,
            ),
            ast::Expr::Subquery(query) => self.scalar_subquery(query, scope),
            _ => match self.predicate(expr, scope)? {
                Some(test) => Ok(Value::new(Type::Boolean, test)),
                None => self.special_form(expr, scope),
            },
        }
    }

    fn named(&mut self, table: Option<&str>, name: &ast::Ident, scope: &Scope) -> Result<Value> {
        let alias = scope
            .aliases
            .iter()
            .rposition(|alias| is_same_name(alias.name, &name.value));
        let alias = alias.filter(|_| table.is_none());
        let columns = scope.columns(table, &name.value);
        let is_hidden =
            |keys: &[Expr]| !keys.iter().any(|key| are_same(key, &columns[0].value.expr));
        if let Some(at) = alias.filter(|_| columns.is_empty() || scope.keys.is_some_and(is_hidden))
        {
            let earlier = Scope {
                aliases: &scope.aliases[..at],
                keys: None,
                ..*scope
            };
            return self.value(scope.aliases[at].expr, &earlier);
        }
        let mut reach = Some(scope);
        while let Some(own) = reach {
            let mut columns = own.columns(table, &name.value);
            // A name with a dot in it, as those of nested JSON have.
            if let (true, Some(table)) = (columns.is_empty(), table) {
                columns = own.columns(None, &format!("{table}.{}", name.value));
            }
            match &columns[..] {
                [] => reach = own.context.outer,
                [only] => {
                    self.outermost_read = self.outermost_read.min(own.depth());
                    return Ok(only.value.clone());
                }
                [first, ..] => {
                    return Err(self.error(format!(
                        "more than one column is called `{0}`; say which, as in {1}.{0}",
                        first.name,
                        first.table.as_deref().unwrap_or("table")
                    )));
                }
            }
        }
        match name.value.to_lowercase().as_str() {
            "current_date" | "current_timestamp" if table.is_none() => self.today(),
            _ => Err(self.no_column(table, name, scope)),
        }
    }

    fn no_column(&self, table: Option<&str>, name: &ast::Ident, scope: &Scope) -> Error {
        let columns = &scope.relation.columns;
        let own = clipped(&name.value, 64);
        let is_of = |table: &str, scope: &Scope| {
            let mut tables = scope
                .relation
                .columns
                .iter()
                .filter_map(|it| it.table.as_ref());
            tables.any(|known| is_same_name(known, table))
        };
        if let Some(table) = table
            && !is_of(table, scope)
            && !scope.context.outer.is_some_and(|outer| is_of(table, outer))
        {
            return self.error(format!(
                "no table in FROM is called `{}`",
                clipped(table, 64)
            ));
        }
        let mut related = self.schema.related();
        let holder = related.find(|table| {
            let full = format!("{}.{}", table.name, name.value);
            table
                .columns
                .names()
                .any(|column| is_same_name(column, &full))
        });
        let advice = match (holder, name.quote_style) {
            (Some(holder), _) => format!("the table `{}` has one, so join that", holder.name),
            (_, Some('"')) => format!("a text goes in single quotes, as in '{own}'"),
            _ => "`liop describe` lists the columns".into(),
        };
        let names = columns.iter().map(|column| column.name.as_str());
        self.error(format!(
            "no column `{own}`{}",
            suggestion_or(&name.value, names, &advice)
        ))
    }

    pub fn today(&self) -> Result<Value> {
        let refused = || self.error("write today's date, as in DATE '2025-01-01'");
        let today = Value::new(Type::Text, text(self.today.ok_or_else(refused)?));
        Ok(Value::new(Type::Date, today.date()?))
    }

    fn literal(&self, value: &ast::Value) -> Result<Scalar> {
        Ok(match value {
            ast::Value::Null => Scalar::Null,
            ast::Value::Boolean(truth) => Scalar::Boolean(*truth),
            ast::Value::SingleQuotedString(text) | ast::Value::NationalStringLiteral(text) => {
                Scalar::Text(text.clone())
            }
            ast::Value::Number(digits, _) => {
                let number = digits.parse().ok().filter(|x: &f64| x.is_finite());
                Scalar::Number(number.ok_or_else(|| self.error("this number is too large"))?)
            }
            ast::Value::Placeholder(written) => {
                let name = clipped(written.trim_start_matches(['$', ':', '@']), 64);
                let input = self.inputs.get(&name).cloned();
                let input = input.and_then(|input| serde_json::from_value(input).ok());
                input.ok_or_else(|| {
                    self.error(format!(
                        "pass an input `{name}` that is one number, text or boolean"
                    ))
                })?
            }
            _ => return Err(self.error("write a text in single quotes")),
        })
    }

    fn unary(&mut self, op: &UnaryOperator, operand: &ast::Expr, scope: &Scope) -> Result<Value> {
        let value = self.value(operand, scope)?;
        Ok(match (op, operand) {
            (UnaryOperator::Not, _) => Value::new(Type::Boolean, not(value.test()?)),
            (UnaryOperator::Plus, _) => Value::new(Type::Number, value.number()?),
            (
                UnaryOperator::Minus,
                ast::Expr::BinaryOp {
                    op: BinaryOperator::PGStartsWith,
                    ..
                },
            ) => {
                return Err(self.error("write -(x ^ y) or (-x) ^ y, as databases differ on this"));
            }
            (UnaryOperator::Minus, _) => {
                Value::new(Type::Number, unary(Unary::Negate, value.number()?))
            }
            _ => return Err(self.unsupported()),
        })
    }

    fn binary(&self, a: Value, op: &BinaryOperator, b: Value) -> Result<Value> {
        if let Some(comparison) = comparison(op) {
            return Ok(Value::new(Type::Boolean, compared(a, comparison, b)?));
        }
        let is_of_time = |value: &Value| matches!(value.kind, Type::Date | Type::Interval { .. });
        let has_time = is_of_time(&a) || is_of_time(&b);
        let own = match op {
            BinaryOperator::Plus if has_time => return dates::sum(a, 1, b),
            BinaryOperator::Minus if has_time => return dates::sum(a, -1, b),
            // `parse` gives these two the places of `||` and `^`.
            BinaryOperator::BitwiseOr => {
                let joined = arithmetic(a.text()?, Arithmetic::Add, b.text()?);
                return Ok(Value::new(Type::Text, joined));
            }
            BinaryOperator::PGStartsWith => Arithmetic::Power,
            BinaryOperator::Plus => Arithmetic::Add,
            BinaryOperator::Minus => Arithmetic::Subtract,
            BinaryOperator::Multiply => Arithmetic::Multiply,
            BinaryOperator::Divide | BinaryOperator::DuckIntegerDivide => Arithmetic::Divide,
            BinaryOperator::Modulo => Arithmetic::Remainder,
            _ => {
                return Err(self.error(format!(
                    "the operator `{op}` is not supported; for a pattern, write LIKE"
                )));
            }
        };
        let mut expr = arithmetic(a.number()?, own, b.number()?);
        if *op == BinaryOperator::DuckIntegerDivide {
            expr = unary(Unary::Trunc, expr);
        }
        Ok(Value::new(Type::Number, expr))
    }

    fn case(
        &mut self,
        subject: Option<&ast::Expr>,
        conditions: &[ast::CaseWhen],
        otherwise: Option<&ast::Expr>,
        scope: &Scope,
    ) -> Result<Value> {
        let subject = subject
            .map(|subject| self.value(subject, scope))
            .transpose()?;
        let mut branches = Vec::new();
        for ast::CaseWhen { condition, result } in conditions {
            let condition = self.value(condition, scope)?;
            let test = match &subject {
                Some(subject) => compared(subject.clone(), Comparison::Equal, condition)?,
                None => condition.test()?,
            };
            branches.push((test, self.value(result, scope)?));
        }
        let otherwise = match otherwise {
            Some(otherwise) => self.value(otherwise, scope)?,
            None => Value::constant(Scalar::Null),
        };
        functions::case(branches, otherwise)
    }

    /// The tests that have a syntax of their own.
    fn predicate(&mut self, expr: &ast::Expr, scope: &Scope) -> Result<Option<Expr>> {
        use ast::Expr::*;
        let (test, is_negated) = match expr {
            IsNull(value) | IsNotNull(value) => (
                is_null(self.value(value, scope)?.expr),
                matches!(expr, IsNotNull(_)),
            ),
            IsTrue(test) | IsNotTrue(test) => (
                is_true(self.test(test, scope)?),
                matches!(expr, IsNotTrue(_)),
            ),
            IsFalse(test) | IsNotFalse(test) => (
                is_true(not(self.test(test, scope)?)),
                matches!(expr, IsNotFalse(_)),
            ),
            IsDistinctFrom(a, b) | IsNotDistinctFrom(a, b) => (
                self.are_alike(a, b, scope)?,
                matches!(expr, IsDistinctFrom(..)),
            ),
            Between {
                expr,
                negated,
                low,
                high,
            } => {
                let value = self.value(expr, scope)?;
                let from = compared(
                    value.clone(),
                    Comparison::GreaterOrEqual,
                    self.value(low, scope)?,
                )?;
                let to = compared(value, Comparison::LessOrEqual, self.value(high, scope)?)?;
                (all([from, to]), *negated)
            }
            In {
                expr,
                target,
                negated,
                ..
            } => (self.is_in(expr, target, scope)?, *negated),
            Like {
                negated,
                any: false,
                expr: subject,
                pattern,
                escape_char,
            }
            | ILike {
                negated,
                any: false,
                expr: subject,
                pattern,
                escape_char,
            } => {
                let mut subject = self.value(subject, scope)?.text()?;
                let mut pattern = self.value(pattern, scope)?.written()?;
                if matches!(expr, ILike { .. }) {
                    subject = node(Op::Text(TextOp::Lower), [subject]);
                    pattern = pattern.to_lowercase();
                }
                let escape = escape_char
                    .as_ref()
                    .map(|it| self.value(it, scope)?.written());
                let escape = escape.transpose()?.and_then(|it| it.chars().next());
                (functions::like(subject, &pattern, escape), *negated)
            }
            Exists { subquery, negated } => {
                let rows = self.subquery(subquery, scope)?;
                if !self.are_joined(&rows, scope.relation) {
                    return Err(self.error(
                        "a subquery of EXISTS must be tied to the person, as in EXISTS (SELECT 1 FROM \
                         visits v WHERE v.person = p.id AND ..)",
                    ));
                }
                (rows.exists(self.schema)?, *negated)
            }
            _ => return Ok(None),
        };
        Ok(Some(if is_negated { not(test) } else { test }))
    }

    fn are_alike(&mut self, a: &ast::Expr, b: &ast::Expr, scope: &Scope) -> Result<Expr> {
        if matches!(
            b,
            ast::Expr::BinaryOp {
                op: BinaryOperator::And | BinaryOperator::Or,
                ..
            }
        ) {
            return Err(self.error("put this IS DISTINCT FROM in brackets"));
        }
        let a = self.value(a, scope)?;
        let b = self.value(b, scope)?;
        let are_null = all([is_null(a.expr.clone()), is_null(b.expr.clone())]);
        Ok(any([is_true(compared(a, Comparison::Equal, b)?), are_null]))
    }

    fn is_in(
        &mut self,
        subject: &ast::Expr,
        target: &ast::InTarget,
        scope: &Scope,
    ) -> Result<Expr> {
        let subject = self.value(subject, scope)?;
        let query = match target {
            ast::InTarget::List(members) => {
                let members = members.iter().map(|member| self.value(member, scope));
                return one_of(&subject, members.collect::<Result<_>>()?);
            }
            ast::InTarget::Subquery(query) => query,
            _ => return Err(self.unsupported()),
        };
        let (rows, reads_outer) = self.watching_outer(scope, |own| own.subquery(query, scope))?;
        let is_of_people = matches!(&rows.columns[..], [only] if only.value.is_surely_a_person());
        // A subquery that reads the row in hand is another for each row, unless it is that person's.
        let is_one_list = !reads_outer || self.are_joined(&rows, scope.relation);
        if !subject.kind.is_person() || !is_of_people || !is_one_list {
            return Err(self.error(
                "a subquery of IN gives people, as in id IN (SELECT person FROM visits WHERE ..). \
                 Write other values as a list",
            ));
        }
        if subject.is_surely_a_person() {
            return rows.exists(self.schema);
        }
        Ok(only_if(subject.expr, rows.exists(self.schema)?))
    }

    fn scalar_subquery(&mut self, query: &ast::Query, scope: &Scope) -> Result<Value> {
        let (rows, reads_outer) = self.watching_outer(scope, |own| own.subquery(query, scope))?;
        let [column] = &rows.columns[..] else {
            return Err(self.error("a subquery that stands for a value has one column"));
        };
        let Value { expr, kind } = column.value.clone();
        let is_one_row = rows.mentions.is_empty() && self.are_joined(&rows, scope.relation);
        let expr = match rows.base {
            Base::People if is_one_row => only_if(all(rows.filters), expr),
            Base::OneRow if !reads_outer => only_if(all(rows.filters), expr),
            Base::Released(step) if !reads_outer => Slot::Scalar { step, cell: 0 }.expr(),
            _ => {
                return Err(self.error(
                    "a subquery that stands for a value is an aggregate: of the whole table, or of \
                     one person's rows, as in (SELECT count(*) FROM visits v WHERE v.person = p.id)",
                ));
            }
        };
        Ok(Value::new(kind, expr))
    }

    /// Says too whether the work read a column of `scope`, or of one around that.
    fn watching_outer<T>(
        &mut self,
        scope: &Scope,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, bool)> {
        let before = std::mem::replace(&mut self.outermost_read, usize::MAX);
        let outcome = work(self)?;
        let reads_outer = self.outermost_read <= scope.depth();
        self.outermost_read = self.outermost_read.min(before);
        Ok((outcome, reads_outer))
    }

    /// The functions that have a syntax of their own.
    fn special_form(&mut self, expr: &ast::Expr, scope: &Scope) -> Result<Value> {
        const PLAIN: CeilFloorKind = CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
        let (name, arguments): (_, Vec<&ast::Expr>) = match expr {
            ast::Expr::Cast {
                expr,
                data_type,
                format: None,
                ..
            } => {
                return functions::cast(
                    self.value(expr, scope)?,
                    &data_type.to_string().to_lowercase(),
                );
            }
            ast::Expr::TypedString(typed) => {
                let written = Value::constant(self.literal(&typed.value.value)?);
                return functions::cast(written, &typed.data_type.to_string().to_lowercase());
            }
            ast::Expr::Interval(interval) => return self.interval(interval, scope),
            ast::Expr::Extract { field, expr, .. } => {
                return dates::part(
                    field.to_string().trim_matches('\''),
                    self.value(expr, scope)?,
                );
            }
            ast::Expr::Floor { expr, field } if *field == PLAIN => ("floor", vec![&**expr]),
            ast::Expr::Ceil { expr, field } if *field == PLAIN => ("ceil", vec![&**expr]),
            ast::Expr::Position { expr, r#in } => ("strpos", vec![&**r#in, &**expr]),
            ast::Expr::Substring {
                expr,
                substring_from: Some(from),
                substring_for,
                ..
            } => (
                "substr",
                [&**expr, &**from]
                    .into_iter()
                    .chain(substring_for.as_deref())
                    .collect(),
            ),
            ast::Expr::Trim {
                expr,
                trim_where,
                trim_what,
                trim_characters,
            } => {
                let name = match trim_where {
                    Some(ast::TrimWhereField::Leading) => "ltrim",
                    Some(ast::TrimWhereField::Trailing) => "rtrim",
                    _ => "trim",
                };
                let chars = trim_what
                    .as_deref()
                    .into_iter()
                    .chain(trim_characters.iter().flatten());
                (name, [&**expr].into_iter().chain(chars).collect())
            }
            ast::Expr::Array(_) | ast::Expr::Tuple(_) => {
                return Err(self.error(
                    "a list stands only after IN. For several quantiles, write a call for each",
                ));
            }
            ast::Expr::Rollup(_) | ast::Expr::Cube(_) | ast::Expr::GroupingSets(_) => {
                return Err(self.error("for subtotals, join a SELECT for each with UNION ALL"));
            }
            _ => return Err(self.unsupported()),
        };
        let arguments = arguments
            .into_iter()
            .map(|argument| self.value(argument, scope));
        let arguments = arguments.collect::<Result<_>>()?;
        functions::call(name, arguments, self.at)
    }

    fn interval(&mut self, interval: &ast::Interval, scope: &Scope) -> Result<Value> {
        let count = self.value(&interval.value, scope)?;
        let unit = interval
            .leading_field
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default();
        match fixed(&count.expr).and_then(Scalar::text) {
            Some(written) if interval.last_field.is_none() => {
                dates::interval(&format!("{written} {unit}"), self.at)
            }
            // A number is added to a date as days.
            None if dates::field(&unit) == Some("day") => {
                Ok(Value::new(Type::Number, count.number()?))
            }
            _ => dates::interval("", self.at),
        }
    }

    pub fn unsupported(&self) -> Error {
        self.error("this is not supported; the manual's page on SQL lists what is")
    }
}

/// The operands of a row of one operator. It may be long, so this does not recurse.
pub fn chain<'e>(expr: &'e ast::Expr, wanted: &BinaryOperator) -> Vec<&'e ast::Expr> {
    let mut operands = Vec::new();
    let mut waiting = vec![expr];
    while let Some(next) = waiting.pop() {
        match next {
            ast::Expr::BinaryOp { left, op, right } if op == wanted => {
                waiting.extend([&**right, &**left])
            }
            ast::Expr::Nested(inner) => waiting.push(inner),
            other => operands.push(other),
        }
    }
    operands
}

fn comparison(op: &BinaryOperator) -> Option<Comparison> {
    Some(match op {
        BinaryOperator::Eq => Comparison::Equal,
        BinaryOperator::NotEq => Comparison::NotEqual,
        BinaryOperator::Lt => Comparison::Less,
        BinaryOperator::LtEq => Comparison::LessOrEqual,
        BinaryOperator::Gt => Comparison::Greater,
        BinaryOperator::GtEq => Comparison::GreaterOrEqual,
        _ => return None,
    })
}
