//! The clauses of a `SELECT` that list things: its outputs, its keys, its order and its limit.

use sqlparser::ast::{self, GroupByExpr, OrderByKind, SelectItem};

use super::calls::MAX_SPELLED_PARTS;
use super::compiler::{Compiler, Scope, is_same_name};
use super::groups::Clauses;
use super::parse::{last_part, place};
use super::relation::Named;
use super::slots::Slot;
use super::statement::Sort;
use super::value::Value;
use crate::base::error::Result;
use crate::base::util::clipped;

impl Compiler<'_> {
    pub fn outputs(&mut self, select: &ast::Select, scope: &Scope) -> Result<Vec<Named>> {
        let mut outputs = Vec::new();
        let mut named = 0;
        let is_plain = |options: &ast::WildcardAdditionalOptions| {
            *options == ast::WildcardAdditionalOptions::default()
        };
        for item in &select.projection {
            let columns = scope.relation.columns.iter();
            let earlier = Scope {
                aliases: &scope.aliases[..named],
                takes_aggregates: true,
                ..*scope
            };
            match item {
                SelectItem::ExprWithAlias { expr, alias } => {
                    outputs.push(Named::new(&alias.value, self.value(expr, &earlier)?));
                    named += 1;
                }
                SelectItem::UnnamedExpr(expr) => {
                    let before = self.parts;
                    let value = self.value(expr, &earlier)?;
                    let name = match name_of_column(expr, scope) {
                        Some(name) => name,
                        None if self.parts - before <= MAX_SPELLED_PARTS => {
                            clipped(&expr.to_string(), 200)
                        }
                        None => format!("column_{}", outputs.len() + 1),
                    };
                    outputs.push(Named::new(&name, value));
                }
                SelectItem::Wildcard(options) if is_plain(options) => {
                    outputs.extend(columns.filter(|column| !column.is_merged).cloned());
                }
                SelectItem::QualifiedWildcard(
                    ast::SelectItemQualifiedWildcardKind::ObjectName(table),
                    options,
                ) if is_plain(options) => {
                    let table = last_part(table).map_or("", |table| &table.value);
                    let own = columns.filter(|it| {
                        it.table
                            .as_ref()
                            .is_some_and(|own| is_same_name(own, table))
                    });
                    outputs
                        .extend(own.map(|column| Named::new(&column.name, column.value.clone())));
                }
                _ => return Err(self.unsupported()),
            }
            self.spend(outputs.len())?;
        }
        if outputs.is_empty() {
            return Err(self.error("say what to select, such as count(*)"));
        }
        Ok(outputs)
    }

    pub fn keys(
        &mut self,
        group_by: &GroupByExpr,
        outputs: &[Named],
        scope: &Scope,
    ) -> Result<Vec<Value>> {
        let has_aggregates = |value: &Value| {
            Slot::all_in(&value.expr).any(|slot| matches!(slot, Slot::Call(_) | Slot::Window(_)))
        };
        let written = match group_by {
            GroupByExpr::All(modifiers) if modifiers.is_empty() => {
                let values = outputs.iter().map(|output| output.value.clone());
                return Ok(values.filter(|value| !has_aggregates(value)).collect());
            }
            GroupByExpr::Expressions(keys, modifiers) if modifiers.is_empty() => keys,
            _ => return Err(self.error("for subtotals, join a SELECT for each with UNION ALL")),
        };
        let mut keys = Vec::new();
        for key in written {
            let key = match self.by_number(key, outputs)? {
                Some(output) => output,
                None => self.value(key, scope)?,
            };
            if has_aggregates(&key) {
                return Err(key.error("this is an aggregate, and cannot be a key of GROUP BY"));
            }
            keys.push(key);
        }
        Ok(keys)
    }

    /// The output that `GROUP BY 1` or `ORDER BY 1` names.
    fn by_number(&self, expr: &ast::Expr, outputs: &[Named]) -> Result<Option<Value>> {
        let ast::Expr::Value(
            written @ ast::ValueWithSpan {
                value: ast::Value::Number(digits, _),
                ..
            },
        ) = expr
        else {
            return Ok(None);
        };
        let output = digits
            .parse()
            .ok()
            .and_then(|number: usize| outputs.get(number.checked_sub(1)?));
        let at = place(written.span);
        let output = output.ok_or_else(|| {
            at.error(format!(
                "the outputs are numbered from 1 to {}",
                outputs.len()
            ))
        })?;
        Ok(Some(output.value.clone()))
    }

    /// `ORDER BY`, `LIMIT` and `OFFSET`.
    pub fn ending(
        &mut self,
        query: &ast::Query,
        clauses: &mut Clauses,
        scope: &Scope,
    ) -> Result<()> {
        if let Some(order) = &query.order_by {
            clauses.order = self.order(&order.kind, &clauses.outputs, scope)?;
        }
        let (mut limit, offset) = match &query.limit_clause {
            None => (None, None),
            Some(ast::LimitClause::OffsetCommaLimit { offset, limit }) => {
                (Some(limit), Some(offset))
            }
            Some(ast::LimitClause::LimitOffset {
                limit,
                offset,
                limit_by,
            }) if limit_by.is_empty() => {
                (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
            }
            Some(_) => return Err(self.unsupported()),
        };
        match &query.fetch {
            Some(ast::Fetch {
                with_ties: false,
                percent: false,
                quantity,
            }) => {
                clauses.limit = Some(1);
                limit = quantity.as_ref();
            }
            Some(_) => return Err(self.unsupported()),
            None => {}
        }
        if let Some(limit) = limit {
            clauses.limit = Some(self.count(limit, scope)?);
        }
        if let Some(offset) = offset {
            clauses.offset = self.count(offset, scope)?;
        }
        Ok(())
    }

    fn order(
        &mut self,
        order: &OrderByKind,
        outputs: &[Named],
        scope: &Scope,
    ) -> Result<Vec<Sort>> {
        let mut sorts = Vec::new();
        let keys = match order {
            OrderByKind::Expressions(keys) => keys,
            OrderByKind::All(options) => return self.by_all(outputs, options),
        };
        for key in keys {
            let named = match &key.expr {
                ast::Expr::Identifier(name)
                    if name.value.eq_ignore_ascii_case("all") && name.quote_style.is_none() =>
                {
                    return self.by_all(outputs, &key.options);
                }
                ast::Expr::Identifier(name) => outputs
                    .iter()
                    .find(|it| is_same_name(&it.name, &name.value)),
                _ => None,
            };
            let value = match (named, self.by_number(&key.expr, outputs)?) {
                (Some(output), _) => output.value.clone(),
                (_, Some(output)) => output,
                _ => self.value(&key.expr, scope)?,
            };
            sorts.push(self.sort(value.expr, &key.options)?);
        }
        Ok(sorts)
    }

    fn by_all(&self, outputs: &[Named], options: &ast::OrderByOptions) -> Result<Vec<Sort>> {
        outputs
            .iter()
            .map(|output| self.sort(output.value.expr.clone(), options))
            .collect()
    }

    pub fn top(&mut self, top: &ast::Top, scope: &Scope) -> Result<usize> {
        match (&top.quantity, top.with_ties || top.percent) {
            (Some(ast::TopQuantity::Constant(count)), false) => Ok(*count as usize),
            (Some(ast::TopQuantity::Expr(count)), false) => self.count(count, scope),
            _ => Err(self.unsupported()),
        }
    }

    fn count(&mut self, expr: &ast::Expr, scope: &Scope) -> Result<usize> {
        let count = self.value(expr, scope)?;
        let refused = count.error("write a whole number of rows here");
        usize::try_from(count.whole()?).map_err(|_| refused)
    }
}

/// A bare column keeps the name that its table gives it.
fn name_of_column(expr: &ast::Expr, scope: &Scope) -> Option<String> {
    let (table, name) = match expr {
        ast::Expr::Identifier(name) => (None, name),
        ast::Expr::CompoundIdentifier(names) => (
            Some(names.iter().nth_back(1)?.value.as_str()),
            names.last()?,
        ),
        _ => return None,
    };
    let columns = scope.columns(table, &name.value);
    Some(
        columns
            .first()
            .map_or(&name.value, |column| &column.name)
            .clone(),
    )
}
