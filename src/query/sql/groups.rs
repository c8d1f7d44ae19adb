//! A `SELECT` of aggregates, as one plan and the clauses that then work on its answer.

use super::build::*;
use super::compiler::Compiler;
use super::dates;
use super::per_person::{self, Aggregate, Call};
use super::relation::{Base, Mention, Named, Relation, distinct_rows, pairs_of_rows};
use super::slots::{Slot, column_name, mentions_in, replaced};
use super::statement::{Label, Question, Sort, Stage, Step, Window, WindowFunction};
use super::tidy::{finished, tidy};
use super::value::{Type, Value};
use crate::base::error::{Error, Result};
use crate::base::schema::{Scalar, Schema};
use crate::query::measure::{Measure, Parameter};
use crate::query::tree::{Arithmetic, Comparison, Expr, Metric, Op, Plan, Position, every_part};

#[derive(Default)]
pub struct Clauses {
    pub outputs: Vec<Named>,
    pub having: Option<Expr>,
    pub order: Vec<Sort>,
    pub is_distinct: bool,
    pub offset: usize,
    pub limit: Option<usize>,
}

/// The rows that a plan takes.
#[derive(Clone, Copy, PartialEq)]
enum Grain {
    People,
    /// One for each person, with what their joined rows come to.
    SummedUp,
    /// Those of this mention of a related table.
    Rows(usize),
}

/// A plan while its metrics are gathered.
struct Draft<'a> {
    schema: &'a Schema,
    relation: &'a Relation,
    grain: Grain,
    keys: usize,
    metrics: Vec<Metric>,
    labels: Vec<Label>,
}

impl Compiler<'_> {
    pub fn grouped(
        &mut self,
        relation: Relation,
        keys: Vec<Value>,
        mut clauses: Clauses,
    ) -> Result<Relation> {
        let written = keys
            .into_iter()
            .map(Value::plain)
            .collect::<Result<Vec<_>>>()?;
        let mut keys = Vec::new();
        for key in &written {
            add_parts(key, &mut keys);
        }
        let places = self.calls_in(&clauses);
        let mut calls = Vec::new();
        for &at in &places {
            let call = labelled(&self.calls[at], at, &clauses);
            calls.push(of_distinct_rows(call, &relation, &written)?);
        }
        let mut draft = Draft {
            schema: self.schema,
            relation: &relation,
            grain: grain(&relation, &keys, &calls)?,
            keys: keys.len(),
            metrics: Vec::new(),
            labels: Vec::new(),
        };
        let mut cells: Vec<_> = keys
            .iter()
            .cloned()
            .zip((0..).map(|at| Slot::Cell(at).expr()))
            .collect();
        for (&at, call) in places.iter().zip(&calls) {
            cells.push((Slot::Call(at).expr(), draft.add(call)?));
        }
        if keys.is_empty() && !written.is_empty() {
            // Keys that are all constants make one group, unless there are no rows.
            let count = draft.add(&self.count_of_rows())?;
            let has_rows = compare(count, Comparison::Greater, number(0.0));
            clauses.having = Some(all(clauses.having.take().into_iter().chain([has_rows])));
        } else if draft.metrics.is_empty() {
            draft.metric(&self.count_of_rows(), Measure::named("count"), Vec::new());
        }
        let question = self.question(draft, &keys)?;
        let is_one_row = keys.is_empty();
        let mut over_groups = |expr: &Expr| {
            replaced(expr, &mut |part| {
                Some(cells.iter().find(|(own, _)| are_same(own, part))?.1.clone())
            })
        };
        let kinds = Vec::from_iter(clauses.outputs.iter().map(|output| output.value.kind));
        let mut stage = self.stage(clauses, &mut over_groups)?;
        if written
            .iter()
            .any(|key| !keys.iter().any(|part| are_same(part, key)))
        {
            stage.labels = written.iter().map(over_groups).collect();
        }
        if stage.filter.is_none() && !self.is_private {
            for window in &mut stage.windows {
                window.totals = totals(window, &question);
            }
        }
        stage.input = Some(self.step(Step::Ask(question))?);
        self.relation_of(stage, &kinds, is_one_row)
    }

    /// A `SELECT` with no aggregates, from released numbers or from none.
    pub fn released(&mut self, relation: Relation, mut clauses: Clauses) -> Result<Relation> {
        clauses.having = (!relation.filters.is_empty()).then(|| all(relation.filters));
        let kinds = Vec::from_iter(clauses.outputs.iter().map(|output| output.value.kind));
        let mut stage = self.stage(clauses, &mut Expr::clone)?;
        if let Base::Released(step) = relation.base {
            stage.input = Some(step);
        }
        self.relation_of(stage, &kinds, relation.base == Base::OneRow)
    }

    /// The step whose table a relation of released numbers is.
    pub fn step_of(&mut self, relation: Relation) -> Result<usize> {
        match (
            relation.base,
            relation
                .columns
                .first()
                .and_then(|it| Slot::of(&it.value.expr)),
        ) {
            (Base::Released(step), _) | (_, Some(Slot::Scalar { step, .. })) => Ok(step),
            _ => Err(self.unsupported()),
        }
    }

    /// The places of the aggregates that some clauses use.
    pub fn calls_in(&self, clauses: &Clauses) -> Vec<usize> {
        let outputs = clauses.outputs.iter().map(|output| &output.value.expr);
        let order = clauses.order.iter().map(|sort| &sort.key);
        let mut waiting: Vec<_> = outputs.chain(&clauses.having).chain(order).rev().collect();
        let mut places = Vec::new();
        while let Some(expr) = waiting.pop() {
            for slot in Slot::all_in(expr) {
                match slot {
                    Slot::Call(at) if !places.contains(&at) => places.push(at),
                    Slot::Window(at) => waiting.extend(self.windows[at].expressions()),
                    _ => {}
                }
            }
        }
        places
    }

    /// An expression as a plan holds it.
    pub fn for_a_plan(&mut self, expr: &Expr) -> Result<Expr> {
        let tidied = tidy(expr, self.schema);
        self.check_size(&tidied)?;
        let own = finished(&tidied);
        for part in every_part([&own]) {
            let at = if part.at.line == 0 { self.at } else { part.at };
            match Slot::of(part) {
                None | Some(Slot::Scalar { .. }) => {}
                Some(Slot::Ranking(_)) => {
                    return Err(
                        at.error("a row_number() of one person's rows may only be tested for = 1")
                    );
                }
                Some(_) => {
                    return Err(at.error(
                        "a window works on groups, as in sum(count(*)) OVER (), or on one person's \
                         rows. For a value of the whole table, write a subquery",
                    ));
                }
            }
        }
        Ok(placed(own, self.at))
    }

    fn question(&mut self, draft: Draft, keys: &[Expr]) -> Result<Question> {
        let mut relation = draft.relation.clone();
        let mut plan = Plan {
            metrics: draft.metrics,
            ..Plan::default()
        };
        if let Grain::Rows(id) = draft.grain {
            plan.table = Some(relation.mention(id)?.table.clone());
            relation.reduce(Some(id), self.schema)?;
        } else {
            relation.reduce(None, self.schema)?;
        }
        for filter in &relation.filters {
            plan.filters.push(self.for_a_plan(filter)?);
        }
        for (at, key) in keys.iter().enumerate() {
            plan.keys
                .push((Question::name_of(at), self.for_a_plan(key)?));
        }
        for argument in plan
            .metrics
            .iter_mut()
            .flat_map(|metric| &mut metric.arguments)
        {
            *argument = self.for_a_plan(argument)?;
        }
        Ok(Question {
            plan,
            labels: draft.labels,
        })
    }

    /// `convert` turns an expression into one of the cells of the stage's input.
    fn stage(&self, clauses: Clauses, convert: &mut dyn FnMut(&Expr) -> Expr) -> Result<Stage> {
        let mut used = Vec::new();
        let mut with_windows = |expr: &Expr| {
            replaced(&convert(expr), &mut |part| {
                let Some(Slot::Window(at)) = Slot::of(part) else {
                    return None;
                };
                let place = used
                    .iter()
                    .position(|known| *known == at)
                    .unwrap_or_else(|| {
                        used.push(at);
                        used.len() - 1
                    });
                Some(Slot::Window(place).expr())
            })
        };
        let mut stage = Stage {
            is_distinct: clauses.is_distinct,
            offset: clauses.offset,
            limit: clauses.limit,
            ..Stage::default()
        };
        for Named { name, value, .. } in clauses.outputs {
            stage.outputs.push((name, with_windows(&value.plain()?)));
        }
        for sort in clauses.order {
            stage.order.push(Sort {
                key: with_windows(&sort.key),
                ..sort
            });
        }
        stage.filter = clauses.having.as_ref().map(&mut *convert);
        for at in used {
            let mut window = self.windows[at].clone();
            let order = window.order.iter_mut().map(|sort| &mut sort.key);
            for expr in order
                .chain(&mut window.partition)
                .chain([&mut window.value])
            {
                *expr = convert(expr);
            }
            stage.windows.push(window);
        }
        let before_windows = stage
            .windows
            .iter()
            .flat_map(Window::expressions)
            .chain(&stage.filter);
        if let Some(expr) = before_windows
            .into_iter()
            .find(|expr| Slot::all_in(expr).any(|it| matches!(it, Slot::Window(_))))
        {
            return Err(expr.at.error(
                "a window cannot stand here; select it in a subquery, and test it outside",
            ));
        }
        stage.expressions().try_for_each(check_released)?;
        Ok(stage)
    }

    fn relation_of(
        &mut self,
        stage: Stage,
        kinds: &[Type],
        has_one_input: bool,
    ) -> Result<Relation> {
        let is_one_row =
            has_one_input && stage.filter.is_none() && stage.offset == 0 && stage.limit != Some(0);
        let names = Vec::from_iter(stage.outputs.iter().map(|(name, _)| name.clone()));
        let step = self.step(Step::Select(stage.into()))?;
        let columns = names
            .iter()
            .zip(kinds)
            .enumerate()
            .map(|(cell, (name, kind))| {
                let slot = if is_one_row {
                    Slot::Scalar { step, cell }
                } else {
                    Slot::Cell(cell)
                };
                Named::new(name, Value::new(*kind, slot.expr()))
            });
        Ok(Relation {
            base: if is_one_row {
                Base::OneRow
            } else {
                Base::Released(step)
            },
            columns: columns.collect(),
            ..Relation::default()
        })
    }

    fn count_of_rows(&self) -> Call {
        Call {
            function: Aggregate::Count,
            arguments: vec![number(1.0)],
            kind: Type::Number,
            label: "count(*)".into(),
            at: self.at,
        }
    }
}

impl Draft<'_> {
    /// Adds the metrics that a call needs, and gives its value from their cells.
    fn add(&mut self, call: &Call) -> Result<Expr> {
        let is_own_value = !call.counts_repeats() && mentions_in(call.inputs()).is_empty();
        if self.grain != Grain::SummedUp || is_own_value {
            return self.of_rows(call);
        }
        let each = per_person::of_each(call, self.relation, self.schema);
        let of_people = |function, value| Call {
            function,
            arguments: vec![value],
            ..call.clone()
        };
        match &call.function {
            _ if call.counts_people() => {
                let is_counted = compare(each?, Comparison::Greater, number(0.0));
                self.of_rows(&of_people(
                    Aggregate::Distinct,
                    only_if(is_counted, boolean(true)),
                ))
            }
            Aggregate::Count => {
                let total = Call {
                    kind: Type::Number,
                    ..of_people(Aggregate::Sum, each?)
                };
                Ok(coalesce(self.of_rows(&total)?, number(0.0)))
            }
            own @ (Aggregate::Sum | Aggregate::Min | Aggregate::Max) => {
                self.of_rows(&of_people(own.clone(), each?))
            }
            Aggregate::Mean if call.kind != Type::Date => {
                let total = self.add(&call.with(Aggregate::Sum))?;
                Ok(arithmetic(
                    total,
                    Arithmetic::Divide,
                    self.add(&call.with(Aggregate::Count))?,
                ))
            }
            _ => Err(left_join(call.at)),
        }
    }

    fn of_rows(&mut self, call: &Call) -> Result<Expr> {
        let value = call.arguments[0].clone();
        let (name, arguments) = match (&call.function, self.grain) {
            (Aggregate::Distinct, Grain::Rows(id)) if call.kind.is_person() => {
                let table = &self.relation.mention(id)?.table;
                let mut tables = self.schema.related().filter(|own| own.name == *table);
                let person = tables
                    .next()
                    .map_or(null(), |own| Expr::of_column(&own.person));
                ("count_distinct", vec![only_if(value, person)])
            }
            (Aggregate::Distinct, _) if !call.kind.is_person() => ("count_distinct", vec![value]),
            (Aggregate::Count | Aggregate::Distinct, _) => {
                let counted = match tidy(&value, self.schema) {
                    own if is_never_null(&own) => None,
                    own if own.column().is_some() => Some(own),
                    own => Some(only_if(is_present(own), number(1.0))),
                };
                ("count", counted.into_iter().collect())
            }
            (Aggregate::Min | Aggregate::Max, _) if call.kind == Type::Text => {
                return Err(call.at.error(
                    "the first or last text would be somebody's own; GROUP BY it, and count(*)",
                ));
            }
            (Aggregate::First(_), _) => {
                return Err(call.at.error("this would show one row. It may stand only in a subquery that is grouped by person"));
            }
            (Aggregate::Sum, _) => ("sum", vec![value]),
            (Aggregate::Mean, _) => ("mean", vec![value]),
            (Aggregate::Min, _) => ("min", vec![value]),
            (Aggregate::Max, _) => ("max", vec![value]),
            (Aggregate::Quantile(_), _) => ("quantile", vec![value]),
            (Aggregate::Other(name), _) => (*name, call.arguments.clone()),
        };
        let mut measure = Measure::named(name);
        if let Aggregate::Quantile(share) = call.function {
            measure.parameter = Some(Parameter::Number(share));
        }
        if call.kind != Type::Date || name.starts_with("count") {
            return Ok(self.metric(call, measure, arguments));
        }
        let seconds = arguments.into_iter().map(dates::clock).collect();
        Ok(dates::from_clock(self.metric(call, measure, seconds)).expr)
    }

    fn metric(&mut self, call: &Call, measure: Measure, arguments: Vec<Expr>) -> Expr {
        let is_same = |known: &Metric| {
            known.measure == measure
                && known.arguments.len() == arguments.len()
                && known
                    .arguments
                    .iter()
                    .zip(&arguments)
                    .all(|(a, b)| are_same(a, b))
        };
        let at = self
            .metrics
            .iter()
            .position(is_same)
            .unwrap_or(self.metrics.len());
        if at == self.metrics.len() {
            self.labels.push(Label {
                name: call.label.clone(),
                counts_people: call.counts_people(),
            });
            self.metrics.push(Metric {
                name: Question::name_of(self.keys + at),
                measure,
                bounds: vec![None; arguments.len()],
                arguments: arguments
                    .into_iter()
                    .map(|own| placed(own, call.at))
                    .collect(),
                at: call.at,
            });
        }
        Slot::Cell(self.keys + at).expr()
    }
}

/// A plan takes one row a person wherever it can, as that is the faster, and the rules need less.
fn grain(relation: &Relation, keys: &[Expr], calls: &[Call]) -> Result<Grain> {
    let of_values = calls
        .iter()
        .filter(|call| !call.counts_people())
        .flat_map(Call::inputs);
    let mut needed = mentions_in(keys.iter().chain(of_values));
    let repeats = calls.iter().find(|call| call.counts_repeats());
    for mention in relation.mentions.iter().filter(|_| repeats.is_some()) {
        if !needed.contains(&mention.id) {
            needed.push(mention.id);
        }
    }
    let places = calls
        .iter()
        .map(|call| call.at)
        .chain(keys.iter().map(|key| key.at));
    let at = repeats
        .map(|call| call.at)
        .or(places.min())
        .unwrap_or_default();
    let id = match needed[..] {
        _ if relation.mentions.is_empty() && needed.is_empty() => return Ok(Grain::People),
        [] => return Ok(Grain::SummedUp),
        [only] => only,
        _ => return Err(pairs_of_rows(at)),
    };
    let all_read = mentions_in(calls.iter().flat_map(Call::inputs));
    match &relation.mention(id)?.optional {
        None if all_read.iter().all(|own| *own == id) => Ok(Grain::Rows(id)),
        None => Err(pairs_of_rows(at)),
        Some(_) if mentions_in(keys).is_empty() => Ok(Grain::SummedUp),
        Some(_) => Err(left_join(at)),
    }
}

/// What a plan groups by for one key. A label that is made of numbers is made afterwards.
fn add_parts(key: &Expr, parts: &mut Vec<Expr>) {
    fn is_a_label(expr: &Expr) -> bool {
        match &expr.op {
            Op::ToText(_) | Op::Constant(Scalar::Text(_)) => true,
            Op::Arithmetic(Arithmetic::Add) | Op::Coalesce => expr.operands.iter().any(is_a_label),
            _ => false,
        }
    }
    let is_made = match (&key.op, &key.operands[..]) {
        (Op::ToText(_), _) => true,
        (Op::Arithmetic(Arithmetic::Add), _) => is_a_label(key),
        (Op::Coalesce, [value, rest]) => matches!(value.op, Op::ToText(_)) && fixed(rest).is_some(),
        _ => false,
    };
    let reads_rows = key
        .columns()
        .into_iter()
        .any(|name| !matches!(Slot::named(name), Some(Slot::Scalar { .. })));
    if is_made {
        for operand in &key.operands {
            add_parts(operand, parts);
        }
    } else if reads_rows && !parts.iter().any(|known| are_same(known, key)) {
        parts.push(key.clone());
    }
}

/// A call under the name of the one output that is made of it alone, if there is such an output.
fn labelled(call: &Call, at: usize, clauses: &Clauses) -> Call {
    let is_of_it = |output: &&Named| Slot::all_in(&output.value.expr).eq([Slot::Call(at)]);
    let output = clauses.outputs.iter().find(is_of_it);
    Call {
        label: output.map_or(&call.label, |output| &output.name).clone(),
        ..call.clone()
    }
}

/// Where each person has one row in each group, to count the rows is to count the people.
fn of_distinct_rows(call: Call, relation: &Relation, keys: &[Expr]) -> Result<Call> {
    if !call.counts_repeats() || relation.mentions.iter().all(|it| it.distinct.is_none()) {
        return Ok(call);
    }
    let is_a_key = |column: &Expr| keys.iter().any(|key| are_same(key, column));
    match &relation.mentions[..] {
        [
            Mention {
                id,
                optional: None,
                distinct: Some(columns),
                ..
            },
        ] if call.function == Aggregate::Count && columns.iter().all(is_a_key) => {
            let is_counted = is_present(call.arguments[0].clone());
            Ok(Call {
                function: Aggregate::Distinct,
                arguments: vec![only_if(is_counted, boolean(true))],
                kind: Type::Person(*id),
                ..call
            })
        }
        _ => Err(distinct_rows(call.at)),
    }
}

/// A sum of counts or of sums is also that count or sum by fewer keys.
fn totals(window: &Window, question: &Question) -> Option<Question> {
    let cell = |expr| match Slot::of(expr)? {
        Slot::Cell(at) => Some(at),
        _ => None,
    };
    let plan = &question.plan;
    let at = cell(&window.value)?.checked_sub(plan.keys.len())?;
    let adds_up = ["count", "sum"].contains(&plan.metrics[at].measure.name.as_str());
    if window.function != WindowFunction::Sum || !window.order.is_empty() || !adds_up {
        return None;
    }
    let keys = window
        .partition
        .iter()
        .map(|key| plan.keys.get(cell(key)?).cloned());
    let label = &question.labels[at];
    Some(Question {
        plan: Plan {
            keys: keys.collect::<Option<_>>()?,
            metrics: vec![plan.metrics[at].clone()],
            ..plan.clone()
        },
        labels: vec![Label {
            name: format!("the total of {}", label.name),
            ..label.clone()
        }],
    })
}

/// Refuses what still reads a row, where only released numbers are at hand.
fn check_released(expr: &Expr) -> Result<()> {
    let mut stray = None;
    expr.walk(&mut |part| {
        let is_released = matches!(
            Slot::of(part),
            Some(Slot::Cell(_) | Slot::Window(_) | Slot::Scalar { .. })
        );
        if part.column().is_some() && !is_released {
            stray.get_or_insert(part);
        }
    });
    let Some(stray) = stray else {
        return Ok(());
    };
    let name = column_name(stray).map_or("this".into(), |name| format!("`{name}`"));
    let at = if stray.at.line == 0 {
        expr.at
    } else {
        stray.at
    };
    Err(at.error(format!(
        "{name} is one row's value, and rows never leave the node. Put it in GROUP BY, or in an \
         aggregate such as avg(..)"
    )))
}

/// Gives each part that has no place that of the part around it.
fn placed(mut expr: Expr, around: Position) -> Expr {
    if expr.at.line == 0 {
        expr.at = around;
    }
    let at = expr.at;
    expr.operands = expr
        .operands
        .into_iter()
        .map(|operand| placed(operand, at))
        .collect();
    expr
}

fn left_join(at: Position) -> Error {
    at.error(
        "after a LEFT JOIN, group by the people's own columns, and use count, sum, avg, min or max. \
         For anything else write JOIN, or sum the table up by person in a subquery",
    )
}
