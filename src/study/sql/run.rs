//! Takes a statement's steps in turn, and makes its report.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::stage::Staging;
use super::table::{Entry, Table};
use crate::base::error::{Error, Result};
use crate::base::schema::Scalar;
use crate::base::shape::Shape;
use crate::query::sql::{self, Question, Slot, Stage, Statement, Step};
use crate::query::{Expr, Op, Plan, every_part};
use crate::stats::{INCOMPLETE, Note, registry};
use crate::study::data::{Data, Report};

/// Of cells that are made and operations that are worked out, over all steps.
const MAX_WORK: usize = 20_000_000;
const MAX_CELLS: usize = 2_000_000;

/// It comes from the jail, so running it must be safe whatever it holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sql(Statement);

struct Running<'a, 'd> {
    data: &'a mut Data<'d>,
    notes: Vec<String>,
    work: usize,
    cells: usize,
}

impl Sql {
    pub fn compile(text: &str, shape: &Shape, inputs: &BTreeMap<String, Value>) -> Result<Self> {
        let statement = sql::compile(text, shape, inputs)?;
        let mut plans = 0;
        for step in &statement.steps {
            if let Step::Ask(Question { plan, .. }) = step {
                plans += 1;
                // One that needs an earlier answer is checked when it has that.
                if scalars_in(plan.expressions()).is_empty() {
                    registry::check(plan, &shape.columns)?;
                }
            }
        }
        if plans == 0 {
            return Err(Error::invalid(format!(
                "this reads no table; ask as in SELECT count(*) FROM {}",
                shape.dataset
            )));
        }
        if plans > 1 && shape.is_private {
            return Err(Error::invalid(
                "a private dataset answers one SELECT of aggregates at a time, as each spends its own \
                 epsilon; ask for the subquery, or each side of the UNION, by itself",
            ));
        }
        let has_a_window = |step: &Step| matches!(step, Step::Select(it) if !it.windows.is_empty());
        if shape.is_private && statement.steps.iter().any(has_a_window) {
            return Err(Error::invalid(
                "a private dataset may leave groups out, so a window over them cannot be known; \
                 ask for the groups' own numbers, and work it out from those",
            ));
        }
        Ok(Self(statement))
    }

    pub fn columns(&self) -> BTreeSet<String> {
        self.0.columns.clone()
    }

    pub fn run(&self, data: &mut Data) -> Result<Report> {
        let mut running = Running {
            data,
            notes: Vec::new(),
            work: 0,
            cells: 0,
        };
        let mut tables = Vec::new();
        for step in &self.0.steps {
            let table = match step {
                Step::Ask(question) => running.ask(question, &tables)?,
                Step::Select(stage) => running.select(stage, &tables)?,
                Step::Union(first, second) => {
                    let [first, second] = [table_of(&tables, *first)?, table_of(&tables, *second)?];
                    Table {
                        rows: [&first.rows[..], &second.rows].concat(),
                        may_lack_rows: first.may_lack_rows || second.may_lack_rows,
                    }
                }
            };
            running.cells += table.rows.iter().map(|row| row.len() + 1).sum::<usize>();
            running.spend(0)?;
            tables.push(table);
        }
        Ok(running.report(table_of(&tables, self.0.result)?, &self.0.names))
    }
}

impl Running<'_, '_> {
    fn ask(&mut self, question: &Question, tables: &[Table]) -> Result<Table> {
        let plan = self.with_scalars(&question.plan, tables)?;
        let answer = self.data.ask(&plan)?;
        for mut note in answer.notes.iter().cloned() {
            for (metric, label) in plan.metrics.iter().zip(&question.labels) {
                let metric = metric.name.clone();
                if label.counts_people
                    && note
                        == (Note::PerSite {
                            metric: metric.clone(),
                        })
                        .to_string()
                {
                    note = Note::PeopleAtEachSite {
                        metric: metric.clone(),
                    }
                    .to_string();
                }
                note = note.replace(&format!("`{metric}`"), &format!("`{}`", label.name));
            }
            let note = note.replace("quantile(f, ", "quantile_cont(x, ").replace(
                "end a metric with { bounds: [low, high] }",
                "ask the steward to state the column's bounds",
            );
            self.notes.push(note);
        }
        Ok(Table::of(&answer, question, self.data.is_private()))
    }

    /// The plan with the values of its subqueries.
    fn with_scalars(&self, plan: &Plan, tables: &[Table]) -> Result<Plan> {
        let mut plan = plan.clone();
        if check_scalars(plan.expressions(), tables)? == 0 {
            return Ok(plan);
        }
        let is_known = Cell::new(true);
        let value = |step: usize, cell| {
            let entry = tables
                .get(step)
                .map(|table| table.scalar(cell))
                .unwrap_or_default();
            let known = entry
                .value
                .clone()
                .filter(|value| !entry.lacks_sites() && !value.json().is_null());
            is_known.set(is_known.get() && known.is_some());
            Expr::new(Op::Constant(known.unwrap_or(Scalar::Null)), Vec::new())
        };
        let keys = plan.keys.iter_mut().map(|(_, key)| key);
        let arguments = plan.metrics.iter_mut().flat_map(|it| &mut it.arguments);
        for expr in plan.filters.iter_mut().chain(keys).chain(arguments) {
            *expr = sql::filled(expr, &value);
        }
        if !is_known.get() {
            return Err(Error::invalid(
                "the value of a subquery is null, or is withheld in whole or at some site, so no row \
                 can be tested against it. Write a number in its place",
            ));
        }
        Ok(plan)
    }

    fn select(&mut self, stage: &Stage, tables: &[Table]) -> Result<Table> {
        let one_row = Table {
            rows: vec![Vec::new()],
            may_lack_rows: false,
        };
        let input = stage
            .input
            .map_or(Ok(&one_row), |step| table_of(tables, step))?;
        check_scalars(stage.expressions(), tables)?;
        self.cells +=
            input.rows.len() * (stage.windows.len() + stage.order.len() + stage.outputs.len());
        self.spend(input.rows.len() * every_part(stage.expressions()).len())?;
        let mut notes = Vec::new();
        let mut staging = Staging {
            stage,
            tables,
            notes: &mut notes,
            may_lack_rows: input.may_lack_rows,
            is_private: self.data.is_private(),
        };
        let rows = staging.filtered(input)?;
        let table = staging.finished(&rows, &mut |window| {
            window
                .totals
                .as_ref()
                .map(|totals| self.ask(totals, tables))
                .transpose()
        })?;
        self.notes.extend(notes);
        Ok(table)
    }

    fn spend(&mut self, work: usize) -> Result<()> {
        self.work += work;
        if self.work > MAX_WORK || self.cells > MAX_CELLS {
            return Err(Error::invalid(
                "this statement works on too many groups; ask for less at once",
            ));
        }
        Ok(())
    }

    fn report(mut self, table: &Table, names: &[String]) -> Report {
        let mut rows = Vec::new();
        let mut intervals = Vec::new();
        for entries in &table.rows {
            let named = |json: fn(&Entry) -> Value| {
                Map::from_iter(names.iter().cloned().zip(entries.iter().map(json)))
            };
            let mut row = named(Entry::json);
            let lacks = entries.iter().filter_map(|entry| entry.lacks.as_ref());
            let sites: BTreeSet<_> = lacks.flatten().map(String::as_str).collect();
            if self.data.is_pooled() && !sites.is_empty() {
                row.insert(INCOMPLETE.into(), sites.into_iter().collect());
                self.notes.push(Note::Incomplete.to_string());
            }
            rows.push(Value::Object(row));
            intervals.push(Value::Object(named(|entry| match entry.lacks {
                Some(_) => entry.interval.clone().unwrap_or_default(),
                None => entry.json(),
            })));
        }
        for (at, name) in names.iter().enumerate() {
            let entries: Vec<_> = table.rows.iter().filter_map(|row| row.get(at)).collect();
            self.note_holes(name, &entries);
        }
        let mut told = BTreeSet::new();
        self.notes.retain(|note| told.insert(note.clone()));
        Report {
            result: rows.into(),
            intervals: self.data.is_private().then(|| intervals.into()),
            notes: self.notes,
        }
    }

    /// Says why a column of the result has a null that the rows would not give.
    fn note_holes(&mut self, name: &str, entries: &[&Entry]) {
        let is_told = self
            .notes
            .iter()
            .any(|note| note.contains(&format!("`{name}` is withheld")));
        if !is_told && entries.iter().any(|entry| entry.is_withheld()) {
            let or_pooled = if self.data.is_pooled() {
                ", is given only for each site, or leaves out other sites than the rest"
            } else {
                ""
            };
            self.notes.push(format!(
                "`{name}` is withheld, and null, where a number that it is made of is withheld{or_pooled}."
            ));
        }
        if entries
            .iter()
            .filter_map(|entry| entry.number())
            .any(|x| !x.is_finite())
        {
            self.notes.push(format!(
                "`{name}` is null where it is not finite, as after a division by 0."
            ));
        }
        let lacks_an_interval = |entry: &&Entry| {
            entry.lacks.is_some() && entry.value.is_some() && entry.interval.is_none()
        };
        if self.data.is_private() && entries.iter().any(lacks_an_interval) {
            self.notes.push(format!(
                "`{name}` is worked out from noisy numbers, and has no interval."
            ));
        }
    }
}

fn table_of(tables: &[Table], step: usize) -> Result<&Table> {
    tables
        .get(step)
        .ok_or_else(|| Error::invalid("a step of the statement is missing"))
}

/// The steps that stand for one value in these expressions.
fn scalars_in<'a>(expressions: impl Iterator<Item = &'a Expr>) -> BTreeSet<usize> {
    let slots = every_part(expressions).into_iter().filter_map(Slot::of);
    let steps = slots.filter_map(|slot| match slot {
        Slot::Scalar { step, .. } => Some(step),
        _ => None,
    });
    steps.collect()
}

/// Gives their number, if none has several rows.
fn check_scalars<'a>(
    expressions: impl Iterator<Item = &'a Expr>,
    tables: &[Table],
) -> Result<usize> {
    let steps = scalars_in(expressions);
    for &step in &steps {
        if table_of(tables, step)?.rows.len() > 1 {
            return Err(Error::invalid(
                "a subquery that stands for a value gave several rows; take its GROUP BY out, or add \
                 LIMIT 1",
            ));
        }
    }
    Ok(steps.len())
}
