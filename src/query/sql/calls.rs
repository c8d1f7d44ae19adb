//! Calls of functions: those of one row, aggregates, and windows.

use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments};

use super::build::*;
use super::compiler::{Compiler, Scope};
use super::parse::last_part;
use super::per_person::{self, Aggregate, Call};
use super::selection::Order;
use super::slots::Slot;
use super::statement::{Sort, Window, WindowFunction};
use super::value::{Type, Value};
use super::{dates, functions};
use crate::base::error::Result;
use crate::base::schema::Scalar;
use crate::base::util::clipped;
use crate::query::tree::{Arithmetic, Comparison, Direction, Expr, Unary};

/// The parser's printer recurses, so a longer expression gets a name that does not spell it.
pub const MAX_SPELLED_PARTS: usize = 40;

const AGGREGATES: &str = "count count_if countif sum avg mean min max median quantile_cont \
    percentile_cont stddev stddev_samp stdev std stddev_pop variance var_samp var_pop skewness corr \
    bool_or bool_and every arg_min arg_max min_by max_by any_value";

/// A call without what is around it.
struct Written<'e> {
    name: String,
    /// `*` is none.
    arguments: Vec<&'e ast::Expr>,
    is_distinct: bool,
}

impl Compiler<'_> {
    pub fn function(&mut self, function: &ast::Function, scope: &Scope) -> Result<Value> {
        let written = self.written(function)?;
        if let Some(over) = &function.over {
            return self.window(function, &written, over, scope);
        }
        if !is_an_aggregate(&written.name) {
            if written.is_distinct || function.filter.is_some() || !function.within_group.is_empty()
            {
                return Err(self.error(functions::misuse(&written.name)));
            }
            return self.of_one_row(&written, scope);
        }
        if !scope.takes_aggregates {
            return Err(self.error(
                "an aggregate cannot stand here. Test groups with HAVING, or put it in a subquery, \
                 as in x > (SELECT avg(x) FROM ..)",
            ));
        }
        self.aggregate(function, &written, scope, &mut |own, call| {
            Ok(own.slot_of(call))
        })
    }

    pub fn sort(&self, key: Expr, options: &ast::OrderByOptions) -> Result<Sort> {
        let direction = match options.sort {
            None | Some(ast::OrderBySort::Asc) => Direction::Ascending,
            Some(ast::OrderBySort::Desc) => Direction::Descending,
            Some(ast::OrderBySort::Using(_)) => return Err(self.unsupported()),
        };
        Ok(Sort {
            key,
            direction,
            nulls_first: options.nulls_first == Some(true),
        })
    }

    fn written<'e>(&self, function: &'e ast::Function) -> Result<Written<'e>> {
        let name = last_part(&function.name).ok_or_else(|| self.unsupported())?;
        let mut written = Written {
            name: name.value.to_lowercase(),
            arguments: Vec::new(),
            is_distinct: false,
        };
        let misused = || self.error(functions::misuse(&name.value.to_lowercase()));
        let list = match (
            &function.args,
            &function.parameters,
            function.null_treatment,
        ) {
            (FunctionArguments::None, ..) => return Ok(written),
            (FunctionArguments::List(list), FunctionArguments::None, None)
                if list.clauses.is_empty() =>
            {
                list
            }
            _ => return Err(misused()),
        };
        written.is_distinct = list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct);
        for argument in &list.args {
            match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => written.arguments.push(expr),
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard)
                    if list.args.len() == 1 && !written.is_distinct => {}
                _ => return Err(misused()),
            }
        }
        Ok(written)
    }

    fn of_one_row(&mut self, written: &Written, scope: &Scope) -> Result<Value> {
        let mut arguments = Vec::new();
        for (at, argument) in written.arguments.iter().enumerate() {
            let takes_a_unit = at == 0
                && written.arguments.len() > 1
                && (written.name.starts_with("date") || written.name == "timestampdiff");
            arguments.push(match argument {
                ast::Expr::Identifier(unit)
                    if takes_a_unit
                        && dates::field(&unit.value).is_some()
                        && (written.arguments.len() == 3
                            || scope.columns(None, &unit.value).is_empty()) =>
                {
                    Value::constant(Scalar::Text(unit.value.clone()))
                }
                _ => self.value(argument, scope)?,
            });
        }
        match (written.name.as_str(), arguments.len()) {
            ("current_date" | "current_timestamp" | "today" | "now" | "getdate" | "curdate", 0) => {
                return self.today();
            }
            ("age", 1) => arguments.insert(0, self.today()?),
            // SQLite's way to subtract two dates.
            ("julianday", 1) => return functions::cast(arguments.remove(0), "timestamp"),
            _ => {}
        }
        functions::call(&written.name, arguments, self.at)
    }

    /// `place` gives the expression that stands for each call.
    fn aggregate(
        &mut self,
        function: &ast::Function,
        written: &Written,
        scope: &Scope,
        place: &mut dyn FnMut(&mut Self, Call) -> Result<Expr>,
    ) -> Result<Value> {
        let of_rows = Scope {
            takes_aggregates: false,
            keys: None,
            ..*scope
        };
        let before = self.parts;
        let name = written.name.as_str();
        let mut values = Vec::new();
        for argument in function
            .within_group
            .iter()
            .map(|it| &it.expr)
            .chain(written.arguments.iter().copied())
        {
            values.push(self.value(argument, &of_rows)?);
        }
        let mut filter = match &function.filter {
            Some(filter) => self.test(filter, &of_rows)?,
            None => boolean(true),
        };
        let misused = self.error(functions::misuse(name));
        if written.is_distinct && !["count", "min", "max"].contains(&name) {
            return Err(self.error(
                "only count takes DISTINCT. To take each person once, test the related table with \
                 EXISTS in place of a JOIN",
            ));
        }
        if function.within_group.len() > usize::from(name == "percentile_cont") {
            return Err(misused);
        }
        let mut kind = values.first().map_or(Type::Number, |value| value.kind);
        let is_a_test =
            kind == Type::Boolean && ["min", "max", "bool_or", "bool_and", "every"].contains(&name);
        let keeps_dates = kind == Type::Date;
        let amount = |value: &Value| {
            if keeps_dates {
                value.clone().date()
            } else {
                value.clone().number()
            }
        };
        let number_of = |value: &Value| value.clone().number();
        let (aggregate, arguments) = match (name, &values[..]) {
            ("count", []) => (Aggregate::Count, vec![number(1.0)]),
            ("count", [x]) if written.is_distinct => (Aggregate::Distinct, vec![x.expr.clone()]),
            ("count", [x]) => (Aggregate::Count, vec![x.expr.clone()]),
            ("sum" | "count_if" | "countif", [x]) => (Aggregate::Sum, vec![number_of(x)?]),
            ("avg" | "mean", [x]) => (Aggregate::Mean, vec![amount(x)?]),
            ("min" | "max", [x]) if !is_a_test => {
                let extreme = if name == "min" {
                    Aggregate::Min
                } else {
                    Aggregate::Max
                };
                (extreme, vec![x.clone().plain()?])
            }
            ("min" | "bool_and" | "every", [x]) => (Aggregate::Min, vec![number_of(x)?]),
            ("max" | "bool_or", [x]) => (Aggregate::Max, vec![number_of(x)?]),
            ("median", [x]) => (Aggregate::Quantile(0.5), vec![amount(x)?]),
            ("quantile_cont" | "percentile_cont", [x, share]) => {
                let share = fixed_number(&share.expr).filter(|share| (0.0..=1.0).contains(share));
                let share = share
                    .ok_or_else(|| self.error("write one share from 0 to 1 here, such as 0.25"))?;
                let descends = function
                    .within_group
                    .iter()
                    .any(|it| it.options.sort == Some(ast::OrderBySort::Desc));
                (
                    Aggregate::Quantile(if descends { 1.0 - share } else { share }),
                    vec![amount(x)?],
                )
            }
            ("stddev" | "stddev_samp" | "stdev" | "std", [x]) => {
                (Aggregate::Other("stddev"), vec![number_of(x)?])
            }
            ("variance" | "var_samp" | "var_pop" | "stddev_pop", [x]) => {
                (Aggregate::Other("variance"), vec![number_of(x)?])
            }
            ("skewness", [x]) => (Aggregate::Other("skewness"), vec![number_of(x)?]),
            ("corr", [x, y]) => (
                Aggregate::Other("correlation"),
                vec![number_of(x)?, number_of(y)?],
            ),
            ("any_value", [x]) => (Aggregate::Min, vec![x.clone().plain()?]),
            ("arg_min" | "min_by" | "arg_max" | "max_by", [x, by]) => {
                let direction = if name.contains("min") {
                    Direction::Ascending
                } else {
                    Direction::Descending
                };
                filter = all([
                    filter,
                    is_present(x.expr.clone()),
                    is_present(by.expr.clone()),
                ]);
                (
                    Aggregate::First(vec![(by.clone().plain()?, direction)]),
                    vec![x.clone().plain()?],
                )
            }
            _ => return Err(misused),
        };
        let result = match aggregate {
            Aggregate::Count | Aggregate::Distinct => Type::Number,
            _ if kind == Type::Boolean && !matches!(aggregate, Aggregate::First(_)) => {
                kind = Type::Number;
                kind
            }
            Aggregate::Min | Aggregate::Max | Aggregate::First(_) => kind,
            _ if keeps_dates => kind,
            _ => Type::Number,
        };
        let is_short = self.parts - before <= MAX_SPELLED_PARTS;
        let call = Call {
            function: aggregate,
            arguments: arguments
                .into_iter()
                .map(|x| only_if(filter.clone(), x))
                .collect(),
            kind,
            label: if is_short {
                clipped(&function.to_string(), 64)
            } else {
                format!("{name}(..)")
            },
            at: self.at,
        };
        let value = place(self, call.clone())?;
        Ok(match name {
            _ if is_a_test => Value::new(
                Type::Boolean,
                compare(value, Comparison::Greater, number(0.0)),
            ),
            "var_pop" | "stddev_pop" => {
                let variance = of_population(value, place(self, call.with(Aggregate::Count))?);
                Value::new(
                    Type::Number,
                    if name == "var_pop" {
                        variance
                    } else {
                        unary(Unary::Sqrt, variance)
                    },
                )
            }
            _ => Value::new(result, value),
        })
    }

    fn window(
        &mut self,
        function: &ast::Function,
        written: &Written,
        over: &ast::WindowType,
        scope: &Scope,
    ) -> Result<Value> {
        let ast::WindowType::WindowSpec(
            spec @ ast::WindowSpec {
                window_name: None,
                window_frame: None,
                ..
            },
        ) = over
        else {
            return Err(self.error(
                "a window may have only PARTITION BY and ORDER BY, written out after OVER",
            ));
        };
        let partition = spec.partition_by.iter().map(|key| self.value(key, scope));
        let partition = partition.collect::<Result<Vec<_>>>()?;
        let mut order = Vec::new();
        for key in &spec.order_by {
            let value = self.value(&key.expr, scope)?.plain()?;
            order.push(self.sort(value, &key.options)?);
        }
        if matches!(&partition[..], [only] if only.is_surely_a_person()) {
            return self.window_of_person(function, written, order, scope);
        }
        let own = match (written.name.as_str(), written.arguments.len()) {
            _ if written.is_distinct || function.filter.is_some() => return Err(self.unsupported()),
            ("sum", 1) => WindowFunction::Sum,
            ("avg", 1) => WindowFunction::Mean,
            ("min", 1) => WindowFunction::Min,
            ("max", 1) => WindowFunction::Max,
            ("count", 0 | 1) => WindowFunction::Count,
            ("row_number", 0) => WindowFunction::RowNumber,
            ("rank", 0) => WindowFunction::Rank,
            ("dense_rank", 0) => WindowFunction::DenseRank,
            ("ntile", _) => return Err(self.error(functions::misuse("ntile"))),
            _ => return Err(self.error("over groups, a window may be sum, avg, min, max, count, row_number, rank or dense_rank")),
        };
        let value = match written.arguments.first() {
            Some(argument) => self.value(argument, scope)?.number()?,
            None => number(1.0),
        };
        self.windows.push(Window {
            function: own,
            value,
            partition: partition
                .into_iter()
                .map(Value::plain)
                .collect::<Result<_>>()?,
            order,
            totals: None,
        });
        Ok(Value::new(
            Type::Number,
            Slot::Window(self.windows.len() - 1).expr(),
        ))
    }

    fn window_of_person(
        &mut self,
        function: &ast::Function,
        written: &Written,
        order: Vec<Sort>,
        scope: &Scope,
    ) -> Result<Value> {
        let relation = scope.relation;
        if is_an_aggregate(&written.name) && order.is_empty() {
            let schema = self.schema;
            return self.aggregate(function, written, scope, &mut |_, call| {
                per_person::of_each(&call, relation, schema)
            });
        }
        let place = match (written.name.as_str(), &relation.mentions[..]) {
            ("row_number", []) => number(1.0),
            ("row_number", [only]) => {
                let rows = relation.selection(only.id, self.schema)?;
                self.rankings.push((rows, nulls_last(order)));
                Slot::Ranking(self.rankings.len() - 1).expr()
            }
            _ => {
                return Err(self.error(
                    "over one person's rows of one table, a window may be an aggregate with no ORDER \
                     BY, or a row_number() that is then tested for = 1",
                ));
            }
        };
        Ok(Value::new(Type::Number, place))
    }
}

/// The same order, for a derived column.
pub fn nulls_last(sorts: Vec<Sort>) -> Order {
    let mut order = Vec::new();
    for Sort {
        key,
        direction,
        nulls_first,
    } in sorts
    {
        if nulls_first {
            order.push((is_present(key.clone()), Direction::Ascending));
        }
        order.push((key, direction));
    }
    order
}

fn is_an_aggregate(name: &str) -> bool {
    AGGREGATES.split_whitespace().any(|own| own == name)
}

fn of_population(variance: Expr, count: Expr) -> Expr {
    let fewer = arithmetic(count.clone(), Arithmetic::Subtract, number(1.0));
    let share = arithmetic(fewer, Arithmetic::Divide, count.clone());
    let is_alone = compare(count, Comparison::Equal, number(1.0));
    choose(
        is_alone,
        number(0.0),
        arithmetic(variance, Arithmetic::Multiply, share),
    )
}
