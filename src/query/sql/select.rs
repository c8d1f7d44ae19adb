//! A query and its clauses, and which of three things it gives: rows that a further query may sum
//! up, one row a person, or released numbers.

use sqlparser::ast::{self, SelectItem, SetExpr, SetOperator, SetQuantifier};

use super::build::*;
use super::calls::nulls_last;
use super::compiler::{Alias, Compiler, Context, Scope, With};
use super::groups::Clauses;
use super::parse::{place, start_of_query};
use super::per_person;
use super::relation::{Base, Mention, Relation, pairs_of_rows};
use super::slots::{Slot, mentions_in, replaced};
use super::statement::Step;
use super::value::{Type, Value};
use crate::base::error::{Error, Result};
use crate::query::tree::Expr;

impl Compiler<'_> {
    pub fn subquery(&mut self, query: &ast::Query, scope: &Scope) -> Result<Relation> {
        // Or a subquery, which holds only for some rows, could be what joins them.
        self.check_joined(scope.relation)?;
        self.query(query, scope.inner())
    }

    pub fn query(&mut self, query: &ast::Query, context: Context) -> Result<Relation> {
        self.part(start_of_query(query), |own| {
            let is_plain = query.for_clause.is_none()
                && query.settings.is_none()
                && query.format_clause.is_none()
                && query.pipe_operators.is_empty()
                && !query.with.as_ref().is_some_and(|with| with.recursive);
            if !is_plain {
                return Err(own.unsupported());
            }
            let with = query.with.as_ref().map(|with| With {
                tables: &with.cte_tables,
                outer: context.with,
            });
            let context = Context {
                with: with.as_ref().or(context.with),
                ..context
            };
            match &*query.body {
                SetExpr::Select(select) => own.select(select, Some(query), context),
                body => {
                    let relation = own.set(body, context)?;
                    own.ordered(relation, query, context)
                }
            }
        })
    }

    fn set(&mut self, body: &SetExpr, context: Context) -> Result<Relation> {
        // A long row of unions leans to the left, and is walked without recursion.
        let mut later = Vec::new();
        let mut first = body;
        while let SetExpr::SetOperation {
            left,
            op,
            set_quantifier,
            right,
        } = first
        {
            later.push((op, set_quantifier, right));
            first = left;
        }
        let mut whole = match first {
            SetExpr::Select(select) => {
                let at = place(select.select_token.0.span);
                self.part(Some(at), |own| own.select(select, None, context))?
            }
            SetExpr::Query(query) => self.query(query, context)?,
            _ => return Err(self.unsupported()),
        };
        for (op, quantifier, right) in later.into_iter().rev() {
            let right = self.part(None, |own| own.set(right, context))?;
            let keeps_repeats = match quantifier {
                SetQuantifier::All => true,
                SetQuantifier::Distinct | SetQuantifier::None => false,
                _ => return Err(self.unsupported()),
            };
            whole = match (whole.base, right.base, op) {
                (Base::People, Base::People, _)
                    if !keeps_repeats
                        && context.outer.is_none_or(|outer| {
                            !self.are_joined(&whole, outer.relation)
                                && !self.are_joined(&right, outer.relation)
                        }) =>
                {
                    self.of_two_lists(whole, op, &right)?
                }
                (Base::People, ..) | (_, Base::People, _) => return Err(self.not_a_set()),
                (.., SetOperator::Union) => self.union(whole, right, keeps_repeats)?,
                _ => return Err(self.not_a_set()),
            };
        }
        Ok(whole)
    }

    /// The people who are in either list, in both, or in the first alone.
    fn of_two_lists(
        &mut self,
        left: Relation,
        op: &SetOperator,
        right: &Relation,
    ) -> Result<Relation> {
        let is_a_list =
            |own: &Relation| matches!(&own.columns[..], [only] if only.value.is_surely_a_person());
        if !is_a_list(&left) || !is_a_list(right) {
            return Err(self.not_a_set());
        }
        let [first, second] = [left.exists(self.schema)?, right.exists(self.schema)?];
        let test = match op {
            SetOperator::Union => any([first, second]),
            SetOperator::Intersect => all([first, second]),
            SetOperator::Except | SetOperator::Minus => all([first, not(second)]),
        };
        self.check_size(&test)?;
        let mut people = Relation {
            filters: Vec::new(),
            mentions: Vec::new(),
            ..left
        };
        people.restrict(&test, self.schema)?;
        Ok(people)
    }

    fn union(&mut self, left: Relation, right: Relation, keeps_repeats: bool) -> Result<Relation> {
        if left.columns.len() != right.columns.len() {
            return Err(self.error("each side of a UNION needs as many columns as the other"));
        }
        let mut columns = left.columns.clone();
        for (cell, (column, other)) in columns.iter_mut().zip(&right.columns).enumerate() {
            column.value.expr = Slot::Cell(cell).expr();
            if column.value.kind == Type::Null {
                column.value.kind = other.value.kind;
            }
        }
        let both = Step::Union(self.step_of(left)?, self.step_of(right)?);
        let both = Relation {
            base: Base::Released(self.step(both)?),
            columns: columns.clone(),
            ..Relation::default()
        };
        if keeps_repeats {
            return Ok(both);
        }
        self.released(
            both,
            Clauses {
                outputs: columns,
                is_distinct: true,
                ..Clauses::default()
            },
        )
    }

    /// The `ORDER BY` and `LIMIT` after a union or a query in brackets.
    fn ordered(
        &mut self,
        relation: Relation,
        query: &ast::Query,
        context: Context,
    ) -> Result<Relation> {
        let mut clauses = Clauses {
            outputs: relation.columns.clone(),
            ..Clauses::default()
        };
        let scope = Scope::new(context, &relation, &[]);
        self.ending(query, &mut clauses, &scope)?;
        match relation.base {
            Base::People if clauses.limit.is_none() && clauses.offset == 0 => Ok(relation),
            Base::People => Err(self.rows_asked()),
            _ => self.released(relation, clauses),
        }
    }

    fn select(
        &mut self,
        select: &ast::Select,
        query: Option<&ast::Query>,
        context: Context,
    ) -> Result<Relation> {
        let has_other_clauses = select.exclude.is_some()
            || select.into.is_some()
            || select.prewhere.is_some()
            || select.value_table_mode.is_some()
            || !(select.lateral_views.is_empty() && select.connect_by.is_empty())
            || !(select.cluster_by.is_empty()
                && select.distribute_by.is_empty()
                && select.sort_by.is_empty());
        if has_other_clauses {
            return Err(self.unsupported());
        }
        let mut aliases = Vec::new();
        for item in &select.projection {
            if let SelectItem::ExprWithAlias { expr, alias } = item {
                aliases.push(Alias {
                    name: &alias.value,
                    expr,
                });
            }
        }
        let mut relation = self.tables(&select.from, context)?;
        if let Some(condition) = &select.selection {
            self.restrict(&mut relation, condition, &aliases, context)?;
        }
        self.check_joined(&relation)?;
        if let Some(condition) = &select.qualify {
            self.restrict(&mut relation, condition, &aliases, context)?;
        }
        let of_rows = Scope::new(context, &relation, &aliases);
        let mut clauses = Clauses {
            outputs: self.outputs(select, &of_rows)?,
            ..Clauses::default()
        };
        let mut keys = self.keys(&select.group_by, &clauses.outputs, &of_rows)?;
        let key_exprs = Vec::from_iter(keys.iter().map(|key| key.expr.clone()));
        let of_groups = Scope {
            keys: Some(&key_exprs),
            takes_aggregates: true,
            ..of_rows
        };
        if let Some(having) = &select.having {
            clauses.having = Some(self.test(having, &of_groups)?);
        }
        if let Some(top) = &select.top {
            clauses.limit = Some(self.top(top, &of_rows)?);
        }
        if let Some(query) = query {
            self.ending(query, &mut clauses, &of_groups)?;
        }
        let mut is_grouped =
            !keys.is_empty() || clauses.having.is_some() || !self.calls_in(&clauses).is_empty();
        let mut keeps_first = false;
        match &select.distinct {
            Some(ast::Distinct::Distinct) if !is_grouped && relation.base == Base::People => {
                keys = clauses
                    .outputs
                    .iter()
                    .map(|output| output.value.clone())
                    .collect();
                is_grouped = true;
            }
            Some(ast::Distinct::Distinct) => clauses.is_distinct = true,
            Some(ast::Distinct::On(on)) => {
                keeps_first = !is_grouped
                    && on.len() == 1
                    && self.value(&on[0], &of_rows)?.is_surely_a_person();
                if !keeps_first {
                    return Err(self
                        .error("DISTINCT ON takes only the person, to keep each one's first row"));
                }
            }
            Some(ast::Distinct::All) | None => {}
        }
        let is_tied = context
            .outer
            .is_some_and(|outer| self.are_joined(&relation, outer.relation));
        let is_by_person =
            keys.iter().any(|key| key.kind.is_person()) || (is_tied && keys.is_empty());
        match relation.base {
            Base::People if is_grouped && !is_by_person => self.grouped(relation, keys, clauses),
            Base::People if context.is_result => Err(self.rows_asked()),
            Base::People if is_grouped => self.by_person(relation, &keys, clauses),
            Base::People => {
                keeps_first |= is_tied && clauses.limit.take_if(|limit| *limit == 1).is_some();
                self.rows(relation, clauses, keeps_first)
            }
            _ if is_grouped => Err(self.error(
                "groups cannot be summed up again, as some may be withheld. Ask the table itself, \
                 as with count(DISTINCT ..), or group the subquery by person",
            )),
            _ => self.released(relation, clauses),
        }
    }

    /// A subquery that sums nothing up.
    fn rows(
        &self,
        mut relation: Relation,
        clauses: Clauses,
        keeps_first: bool,
    ) -> Result<Relation> {
        if clauses.limit.is_some() || clauses.offset > 0 {
            return Err(self.rows_asked());
        }
        relation.columns = clauses.outputs;
        match (&relation.mentions[..], keeps_first) {
            (_, false) | ([], _) => {}
            ([only], true) => {
                let rows = relation.selection(only.id, self.schema)?;
                let mut order = nulls_last(clauses.order);
                order.retain(|(key, _)| rows.varies(key));
                relation.pick(&rows, &order)?;
            }
            _ => return Err(pairs_of_rows(self.at)),
        }
        Ok(relation)
    }

    /// A subquery that gives one row a person. With no keys, it gives one for anybody.
    fn by_person(
        &mut self,
        mut relation: Relation,
        keys: &[Value],
        clauses: Clauses,
    ) -> Result<Relation> {
        let varies = |expr: &Expr| {
            let own = mentions_in([expr]);
            relation
                .mentions
                .iter()
                .any(|mention| own.contains(&mention.id))
        };
        let has_the_person = keys.iter().any(Value::is_surely_a_person);
        let varying = Vec::from_iter(keys.iter().map(|key| key.expr.clone()).filter(varies));
        let sums_nothing = clauses.having.is_none() && self.calls_in(&clauses).is_empty();
        if let [Mention { optional: None, .. }] = &relation.mentions[..]
            && has_the_person
            && sums_nothing
            && !varying.is_empty()
            && !clauses.is_distinct
        {
            let mut rows = self.rows(relation, clauses, false)?;
            rows.mentions[0].distinct = Some(varying);
            return Ok(rows);
        }
        if let Some(key) = keys.iter().find(|key| !has_the_person || varies(&key.expr)) {
            return Err(key.error(
                "a subquery that is grouped by person must give one row a person, and this key could \
                 give several. Use min(..) of it, or count(DISTINCT person) in the outer query",
            ));
        }
        if clauses.limit.is_some() || clauses.offset > 0 {
            return Err(self.rows_asked());
        }
        if clauses.is_distinct
            && !clauses
                .outputs
                .iter()
                .any(|it| it.value.is_surely_a_person())
        {
            return Err(
                self.error("select the person too, or count(DISTINCT ..) in the outer query")
            );
        }
        let mut values = Vec::new();
        for at in self.calls_in(&clauses) {
            let summarise = if keys.is_empty() {
                per_person::of_anybody
            } else {
                per_person::of_each
            };
            values.push((
                Slot::Call(at).expr(),
                summarise(&self.calls[at], &relation, self.schema)?,
            ));
        }
        let summed = |expr: &Expr| {
            if varies(expr) {
                return Err(expr.at.error(
                    "this differs among a person's rows; put it in an aggregate, such as min(..)",
                ));
            }
            let mut found = |part: &Expr| {
                Some(
                    values
                        .iter()
                        .find(|(slot, _)| slot.op == part.op)?
                        .1
                        .clone(),
                )
            };
            Ok(replaced(expr, &mut found))
        };
        let mut outputs = clauses.outputs;
        for output in &mut outputs {
            output.value.expr = summed(&output.value.expr)?;
        }
        let having = clauses.having.as_ref().map(summed).transpose()?;
        if keys.is_empty() {
            relation.filters.clear();
            relation.mentions.clear();
        }
        relation.reduce(None, self.schema)?;
        relation.restrict(&having.unwrap_or(boolean(true)), self.schema)?;
        relation.columns = outputs;
        for expr in relation
            .columns
            .iter()
            .map(|it| &it.value.expr)
            .chain(&relation.filters)
        {
            self.check_size(expr)?;
        }
        Ok(relation)
    }

    fn rows_asked(&self) -> Error {
        self.error(format!(
            "this asks for single rows or people, and those never leave the node. Ask for aggregates \
             of groups, as in SELECT count(*), avg(..) FROM {} GROUP BY ..; `liop describe` shows \
             the columns and their common values",
            self.dataset
        ))
    }

    fn not_a_set(&self) -> Error {
        self.error(
            "UNION joins the rows of two SELECTs of aggregates. Lists of people alone may be joined \
             by UNION, INTERSECT or EXCEPT, without ALL",
        )
    }
}
