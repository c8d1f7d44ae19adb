//! `FROM`, its joins, and the conditions that narrow it.

use sqlparser::ast::{self, BinaryOperator, JoinConstraint, JoinOperator, TableFactor};

use super::build::*;
use super::compiler::{Alias, Compiler, Context, Scope, With, is_same_name};
use super::expressions::chain;
use super::parse::{last_part, place, start_of};
use super::relation::{Base, Mention, Named, Relation};
use super::slots::Slot;
use super::value::{Type, Value};
use crate::base::error::{Error, Result};
use crate::base::schema::RelatedTable;
use crate::base::util::clipped;
use crate::query::tree::{Comparison, Expr, Op, Position};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Inner,
    Left,
    Right,
    /// Keeps those who have a match, or those who have none, and none of its columns.
    Semi,
    Anti,
}

impl Compiler<'_> {
    pub fn tables(&mut self, tables: &[ast::TableWithJoins], context: Context) -> Result<Relation> {
        let mut whole = Relation::default();
        for table in tables {
            let mut own = self.table(&table.relation, context)?;
            for join in &table.joins {
                own = self.joined(own, join, context)?;
            }
            whole = self.product(whole, own)?;
        }
        Ok(whole)
    }

    /// Narrows a relation by `WHERE` or `QUALIFY`.
    pub fn restrict(
        &mut self,
        relation: &mut Relation,
        condition: &ast::Expr,
        aliases: &[Alias],
        context: Context,
    ) -> Result<()> {
        let tests = self.tests(condition, &Scope::new(context, relation, aliases))?;
        self.apply(relation, tests)
    }

    /// Refuses a table that is joined by anything but the person.
    pub fn check_joined(&self, relation: &Relation) -> Result<()> {
        let root = |(table, _): &(usize, Position)| self.joined_to[*table];
        let mut origins = relation.origins.iter();
        match origins.find(|origin| root(origin) != root(&relation.origins[0])) {
            Some((_, at)) => Err(self.not_joined(*at)),
            None => Ok(()),
        }
    }

    /// The dataset's own table.
    pub fn people(&mut self) -> Relation {
        let origin = self.new_table();
        let columns = self.schema.0.iter().map(|field| {
            let value = if field.related.is_empty() {
                Value::new(
                    Type::of(field),
                    Expr::new(Op::Column(field.name.clone()), Vec::new()),
                )
            } else {
                Value::new(Type::Person(origin), boolean(true))
            };
            Named {
                table: Some(self.dataset.into()),
                ..Named::new(&field.name, value)
            }
        });
        Relation {
            base: Base::People,
            columns: columns.collect(),
            origins: vec![(origin, self.at)],
            ..Relation::default()
        }
    }

    fn related(&mut self, table: &RelatedTable) -> Relation {
        let id = self.new_table();
        let columns = table.columns.0.iter().map(|field| {
            let value = if field.name == table.person {
                Value::new(Type::Person(id), boolean(true))
            } else {
                let slot = Slot::Row {
                    mention: id,
                    column: field.name.clone(),
                };
                Value::new(Type::of(field), slot.expr())
            };
            Named::new(own_name(table, &field.name), value)
        });
        Relation {
            base: Base::People,
            filters: Vec::new(),
            mentions: vec![Mention {
                id,
                table: table.name.clone(),
                optional: None,
                distinct: None,
            }],
            columns: columns.collect(),
            origins: vec![(id, self.at)],
        }
    }

    fn table(&mut self, table: &TableFactor, context: Context) -> Result<Relation> {
        let apart = Context {
            with: context.with,
            ..Context::default()
        };
        let (mut relation, name, alias) = match table {
            TableFactor::Table {
                name,
                alias,
                args: None,
                version: None,
                sample: None,
                json_path: None,
                partitions,
                ..
            } if partitions.is_empty() => {
                let name = last_part(name).ok_or_else(|| self.unsupported())?;
                let relation = self.part(Some(place(name.span)), |own| {
                    own.named_table(&name.value, context.with)
                })?;
                (relation, Some(name.value.clone()), alias)
            }
            TableFactor::Derived {
                lateral: false,
                subquery,
                alias,
                sample: None,
            } => (self.query(subquery, apart)?, None, alias),
            TableFactor::NestedJoin {
                table_with_joins,
                alias: None,
            } => {
                return self.part(None, |own| {
                    own.tables(std::slice::from_ref(&**table_with_joins), apart)
                });
            }
            _ => return Err(self.error("FROM takes a table, or a subquery in brackets")),
        };
        self.spend(relation.columns.len())?;
        let name = alias
            .as_ref()
            .map(|alias| alias.name.value.clone())
            .or(name);
        for column in &mut relation.columns {
            column.table.clone_from(&name);
        }
        if let Some(alias) = alias {
            rename(&mut relation, alias);
        }
        Ok(relation)
    }

    fn named_table(&mut self, name: &str, mut with: Option<&With>) -> Result<Relation> {
        while let Some(own) = with {
            let mut names = own.tables.iter().map(|table| &table.alias.name.value);
            if let Some(at) = names.rposition(|own| is_same_name(own, name)) {
                let earlier = With {
                    tables: &own.tables[..at],
                    outer: own.outer,
                };
                let context = Context {
                    with: Some(&earlier),
                    ..Context::default()
                };
                let mut relation = self.query(&own.tables[at].query, context)?;
                rename(&mut relation, &own.tables[at].alias);
                for (_, at) in &mut relation.origins {
                    *at = self.at;
                }
                return Ok(relation);
            }
            with = own.outer;
        }
        let schema = self.schema;
        if is_same_name(name, self.dataset) {
            return Ok(self.people());
        }
        if let Some(table) = schema
            .related()
            .find(|table| is_same_name(&table.name, name))
        {
            return Ok(self.related(table));
        }
        let names = [self.dataset]
            .into_iter()
            .chain(schema.related().map(|table| table.name.as_str()));
        let names = Vec::from_iter(names.map(|name| format!("\"{name}\"")));
        Err(self.error(format!(
            "no table `{}`; this dataset has {}",
            clipped(name, 64),
            names.join(", ")
        )))
    }

    fn joined(&mut self, left: Relation, join: &ast::Join, context: Context) -> Result<Relation> {
        let right = self.table(&join.relation, context)?;
        let at = right.origins.first().map_or(self.at, |(_, at)| *at);
        let (kind, constraint) = match &join.join_operator {
            JoinOperator::Join(on) | JoinOperator::Inner(on) | JoinOperator::CrossJoin(on) => {
                (Kind::Inner, on)
            }
            JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => (Kind::Left, on),
            JoinOperator::Right(on) | JoinOperator::RightOuter(on) => (Kind::Right, on),
            JoinOperator::Semi(on) | JoinOperator::LeftSemi(on) => (Kind::Semi, on),
            JoinOperator::Anti(on) | JoinOperator::LeftAnti(on) => (Kind::Anti, on),
            _ => {
                return Err(at.error(
                    "this join is not supported; LEFT JOIN each table to the dataset's own",
                ));
            }
        };
        let (mut kept, mut matched) = if kind == Kind::Right {
            (right, left)
        } else {
            (left, right)
        };
        let tests = match constraint {
            JoinConstraint::On(condition) => {
                let both = self.product(kept.clone(), matched.clone())?;
                self.tests(condition, &Scope::new(context, &both, &[]))?
            }
            JoinConstraint::Using(names) => self.using(names, &kept, &mut matched, at)?,
            JoinConstraint::None => Vec::new(),
            _ => return Err(self.not_joined(at)),
        };
        if kind == Kind::Inner {
            let mut both = self.product(kept, matched)?;
            self.apply(&mut both, tests)?;
            return Ok(both);
        }
        if !self.are_joined(&kept, &matched) {
            return Err(self.not_joined(at));
        }
        self.apply(&mut matched, tests)?;
        match kind {
            Kind::Semi => kept.restrict(&matched.exists(self.schema)?, self.schema)?,
            Kind::Anti => kept.restrict(&not(matched.exists(self.schema)?), self.schema)?,
            _ => kept.extend(matched.into_optional(at, self.schema)?),
        }
        Ok(kept)
    }

    fn using(
        &mut self,
        names: &[ast::ObjectName],
        kept: &Relation,
        matched: &mut Relation,
        at: Position,
    ) -> Result<Vec<Expr>> {
        let [name] = names else {
            return Err(self.not_joined(at));
        };
        let name = last_part(name).ok_or_else(|| self.not_joined(at))?;
        let is_named =
            |column: &Named| !column.is_merged && is_same_name(&column.name, &name.value);
        let first = kept.columns.iter().find(|column| is_named(column));
        let second = matched.columns.iter_mut().find(|column| is_named(column));
        let (Some(first), Some(second)) = (first, second) else {
            return Err(self.not_joined(at));
        };
        second.is_merged = true;
        let link = self.link(&first.value, &second.value);
        link.map(Vec::from).ok_or_else(|| self.not_joined(at))
    }

    /// Notes that two columns are of the same person, if both name one. Each must then be there.
    fn link(&mut self, a: &Value, b: &Value) -> Option<[Expr; 2]> {
        let (Type::Person(first), Type::Person(second)) = (a.kind, b.kind) else {
            return None;
        };
        self.join(first, second);
        Some([a.expr.clone(), b.expr.clone()])
    }

    /// The tests that a condition comes to. Its joins are noted first, as its subqueries need them.
    fn tests(&mut self, condition: &ast::Expr, scope: &Scope) -> Result<Vec<Expr>> {
        let is_a_name = |side: &ast::Expr| {
            matches!(
                side,
                ast::Expr::Identifier(_) | ast::Expr::CompoundIdentifier(_)
            )
        };
        let mut tests = Vec::new();
        let mut others = Vec::new();
        for part in chain(condition, &BinaryOperator::And) {
            match part {
                ast::Expr::BinaryOp {
                    left,
                    op: BinaryOperator::Eq,
                    right,
                } if is_a_name(left) && is_a_name(right) => {
                    let left = self.value(left, scope)?;
                    let right = self.value(right, scope)?;
                    match self.link(&left, &right) {
                        Some(link) => tests.extend(link),
                        None if left.kind == Type::Forbidden || right.kind == Type::Forbidden => {
                            return Err(self.not_joined(start_of(part).unwrap_or(self.at)));
                        }
                        None => others.push(part),
                    }
                }
                _ => others.push(part),
            }
        }
        for part in others {
            tests.push(self.test(part, scope)?);
        }
        Ok(tests)
    }

    /// A test that a `row_number()` is 1 comes last, as it changes what the others read.
    fn apply(&mut self, relation: &mut Relation, tests: Vec<Expr>) -> Result<()> {
        let mut firsts = Vec::new();
        for test in tests {
            let is_first = matches!(
                test.op,
                Op::Compare(Comparison::Equal | Comparison::LessOrEqual)
            ) && test.operands.last().and_then(fixed_number) == Some(1.0);
            match test.operands.first().and_then(Slot::of) {
                Some(Slot::Ranking(at)) if is_first => firsts.push(at),
                _ => relation.restrict(&test, self.schema)?,
            }
        }
        for at in firsts {
            let (rows, order) = &self.rankings[at];
            relation.pick(rows, order)?;
        }
        let columns = relation.columns.iter().map(|column| &column.value.expr);
        for expr in columns.chain(&relation.filters) {
            self.check_size(expr)?;
        }
        Ok(())
    }

    fn product(&self, mut left: Relation, right: Relation) -> Result<Relation> {
        left.base = match (left.base, right.base) {
            (Base::OneRow, other) | (other, Base::OneRow) => other,
            (Base::People, Base::People) => Base::People,
            _ => {
                return Err(self.error(
                    "a subquery that is grouped by anything but the person cannot be joined. For a \
                     share of its group, write count(*) / sum(count(*)) OVER (PARTITION BY ..)",
                ));
            }
        };
        left.extend(right);
        Ok(left)
    }

    fn not_joined(&self, at: Position) -> Error {
        let key = self.schema.0.iter().find(|field| !field.related.is_empty());
        let Some((key, table)) = key.and_then(|key| Some((key, key.related.first()?))) else {
            return at.error("this dataset has no related tables, so nothing can be joined to it");
        };
        at.error(format!(
            "tables are joined only by person, as in JOIN {0} ON {0}.{1} = {2}.{3}",
            table.name,
            own_name(table, &table.person),
            self.dataset,
            key.name
        ))
    }
}

/// A column's name without its table's.
fn own_name<'a>(table: &RelatedTable, column: &'a str) -> &'a str {
    column.get(table.name.len() + 1..).unwrap_or(column)
}

fn rename(relation: &mut Relation, alias: &ast::TableAlias) {
    for (column, name) in relation.columns.iter_mut().zip(&alias.columns) {
        column.name.clone_from(&name.name.value);
    }
}
