//! What one agent has been told of one table, and the record of it that outlasts a restart.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::allowances::{Allowance, Allowances};
use super::cuts::{Cut, Cuts};
use super::gaps::{self, Lacking};
use super::literal::{Id, Literal, forget_positions, id_of};
use super::overlaps::Factor;
use super::sets::{Rows, Sets, Subset};
use super::span::{Added, Limits, Span, Vector};
use super::tape::{Among, Demand, Frame, Framing, Tape};
use super::trial::Trial;
use super::versions::Survivors;
use crate::node::refusal::Refusal;
use crate::query::Expr;

/// A region of two people would be half one person's.
pub const FEWEST_IN_A_REGION: u64 = 3;

#[derive(Default)]
pub struct History {
    /// By related table and column. Counts of rows that test no column stand under the empty name.
    spans: HashMap<(Option<String>, String), Span>,
    /// By related table.
    cuts: HashMap<Option<String>, Cuts>,
    allowances: Allowances,
    trials: Vec<Trial>,
    /// What is new since it was last taken.
    record: Record,
    /// With one, nothing is noted here. Each question goes on the tape, and passes.
    tape: Option<Tape>,
}

/// What one query added, as conditions and not as rows, so that it can be held against a later
/// table too.
#[derive(Default, Serialize, Deserialize)]
pub struct Record {
    literals: Vec<Literal>,
    facts: Vec<Fact>,
    #[serde(skip)]
    places: HashMap<Id, usize>,
}

/// Each condition is a list of places among the record's literals. It names rows of `table`, if that
/// is given, and else of the dataset's own.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Fact {
    Summed {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        table: Option<String>,
        column: String,
        over: Vec<usize>,
        weight: Option<Expr>,
        rows: u64,
    },
    Counted {
        column: String,
        sum: String,
    },
    Cut {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        table: Option<String>,
        columns: BTreeSet<String>,
        whole: Vec<usize>,
        inside: Vec<usize>,
    },
    Took {
        column: String,
        allowance: Allowance,
        question: String,
    },
    Tried(Trial),
    Landmark {
        column: String,
        at: f64,
    },
}

impl History {
    pub fn on_tape(tape: Tape) -> Self {
        Self {
            tape: Some(tape),
            ..Self::default()
        }
    }

    pub fn tape(&self) -> Option<Tape> {
        self.tape.clone()
    }

    /// On a tape, gathers the checks that are made until it is dropped.
    pub fn frame(&self, kind: Framing) -> Option<Frame> {
        Some(self.tape.as_ref()?.frame(kind))
    }

    /// Notes that `column`, times `weight`, is summed over some rows. Says whether the agent may be
    /// told that sum.
    pub fn sum(
        &mut self,
        sets: &Sets,
        column: &str,
        over: &Subset,
        weight: Option<&Expr>,
        min_cell: u64,
    ) -> Result<bool, Refusal> {
        if let Some(tape) = &self.tape {
            tape.sum(column, over, weight);
            return Ok(true);
        }
        let vector = vector(sets, column, over, weight)?;
        let added =
            self.span(&sets.name, column)
                .add(vector, sets.people(), Limits::On { min_cell });
        if added == Added::New {
            let mut weight = weight.cloned();
            if let Some(weight) = &mut weight {
                forget_positions(weight);
            }
            let fact = Fact::Summed {
                table: sets.name.clone(),
                column: column.into(),
                over: self.record.places(over),
                weight,
                rows: over.rows.len(),
            };
            self.record.facts.push(fact);
        }
        Ok(added != Added::Refused)
    }

    /// Like [`sum`](Self::sum), for a weighted sum that only counts against the limit on their
    /// number.
    pub fn count(&mut self, sets: &Sets, column: &str, id: Id, min_cell: u64) -> bool {
        if let Some(tape) = &self.tape {
            let column = column.into();
            tape.demand(Demand::Count { column, id });
            return true;
        }
        let added = self
            .span(&None, column)
            .count(id, sets.people(), Limits::On { min_cell });
        if added == Added::New {
            self.record.facts.push(Fact::Counted {
                column: column.into(),
                sum: format!("{id:032x}"),
            });
        }
        added != Added::Refused
    }

    /// Notes that a test of `columns` cuts `whole`. Says whether the agent may be told how many
    /// pass it.
    pub fn cut(
        &mut self,
        sets: &Sets,
        columns: &BTreeSet<String>,
        whole: &Subset,
        inside: &Subset,
    ) -> bool {
        if let Some(tape) = &self.tape {
            tape.cut(columns, whole, inside, Among::History);
            return true;
        }
        let cut = Cut {
            id: id_of(&(whole.id, inside.id, columns)),
            columns,
            whole: &whole.rows,
            inside: &inside.rows,
        };
        let cuts = self.cuts.entry(sets.name.clone()).or_default();
        let added = cuts.add(&cut, sets.people(), FEWEST_IN_A_REGION);
        if added == Added::New {
            let fact = Fact::Cut {
                table: sets.name.clone(),
                columns: columns.clone(),
                whole: self.record.places(whole),
                inside: self.record.places(inside),
            };
            self.record.facts.push(fact);
        }
        added != Added::Refused
    }

    /// Counts a question against one of a column's allowances. Says whether it is among the first
    /// `most`.
    pub fn take(&mut self, column: &str, allowance: Allowance, id: Id, most: usize) -> bool {
        // An allowance goes by the rows of a set, which one site does not know.
        if self.tape.is_some() {
            return false;
        }
        let added = self.allowances.take(column, allowance, id, most);
        if added == Added::New {
            self.record.facts.push(Fact::Took {
                column: column.into(),
                allowance,
                question: format!("{id:032x}"),
            });
        }
        added != Added::Refused
    }

    /// Says whether a threshold is a landmark. It becomes one if none is within `step` of it.
    pub fn mark(&mut self, column: &str, at: f64, step: f64) -> bool {
        if !at.is_finite() || self.tape.is_some() {
            return false;
        }
        let added = self.allowances.mark(column, at, step);
        if added == Added::New {
            let column = column.into();
            self.record.facts.push(Fact::Landmark { column, at });
        }
        added != Added::Refused
    }

    /// The rounds of fits that the agent was told, the earliest first.
    pub fn trials(&self) -> &[Trial] {
        &self.trials
    }

    pub fn add_trial(&mut self, trial: Trial) {
        self.record.facts.push(Fact::Tried(trial.clone()));
        self.trials.push(trial);
    }

    /// Makes landmarks of all these, which are `step` apart or more, or else of none.
    pub fn mark_all(&mut self, column: &str, places: &[f64], step: f64) -> bool {
        let is_free = |at: &f64| self.allowances.would_mark(column, *at, step) != Added::Refused;
        places.iter().all(is_free) && places.iter().all(|at| self.mark(column, *at, step))
    }

    pub fn take_record(&mut self) -> Option<Record> {
        Some(std::mem::take(&mut self.record)).filter(|record| !record.facts.is_empty())
    }

    pub fn bytes(&self) -> usize {
        let spans: usize = self.spans.values().map(Span::bytes).sum();
        let cuts: usize = self.cuts.values().map(Cuts::bytes).sum();
        spans + cuts + self.allowances.bytes()
    }

    /// Adds what was told before, of a table of which these rows are left.
    pub fn recall(
        &mut self,
        sets: &Sets,
        record: &Record,
        survivors: &Survivors,
    ) -> Result<(), Refusal> {
        for fact in &record.facts {
            match self.recall_fact(sets, record, fact, survivors) {
                // It names a column that is gone, or has another type now. No new answer can be set
                // beside it.
                Err(Refusal::Public(_)) if !matches!(survivors, Survivors::Same) => {}
                recalled => recalled?,
            }
        }
        Ok(())
    }

    fn recall_fact(
        &mut self,
        sets: &Sets,
        record: &Record,
        fact: &Fact,
        survivors: &Survivors,
    ) -> Result<(), Refusal> {
        let sets = match fact {
            Fact::Summed { table, .. } | Fact::Cut { table, .. } => sets.of(table.as_deref())?,
            _ => sets,
        };
        let of_rows = sets.owners().map(|owners| survivors.of_rows(owners));
        let survivors = of_rows.as_ref().unwrap_or(survivors);
        let people = sets.people();
        match fact {
            Fact::Summed {
                table,
                column,
                over,
                weight,
                rows,
            } => {
                let over = record.subset(sets, over)?;
                let mut vector = vector(sets, column, &over, weight.as_ref())?;
                if !matches!(survivors, Survivors::Same) {
                    vector.rows = survivors.among(&vector.rows);
                    vector.factors = None;
                    // The same condition on the present rows is another vector.
                    vector.id = rand::random();
                    let lost = *rows as f64 - vector.rows.len() as f64;
                    vector.lost =
                        (lost != 0.0 || matches!(survivors, Survivors::Unknown)).then_some(lost);
                }
                self.span(table, column).add(vector, people, Limits::Off);
            }
            Fact::Counted { column, sum } => {
                let id = Id::from_str_radix(sum, 16).map_err(Refusal::fault)?;
                self.span(&None, column).count(id, people, Limits::Off);
            }
            Fact::Cut {
                table,
                columns,
                whole,
                inside,
            } => {
                let whole: Rows = survivors.among(&record.subset(sets, whole)?.rows);
                let inside = record.subset(sets, inside)?.rows;
                self.cuts.entry(table.clone()).or_default().add(
                    &Cut {
                        id: rand::random(),
                        columns,
                        whole: &whole,
                        inside: &inside,
                    },
                    people,
                    0,
                );
            }
            Fact::Took {
                column,
                allowance,
                question,
            } => {
                let id = Id::from_str_radix(question, 16).map_err(Refusal::fault)?;
                self.allowances.take(column, *allowance, id, usize::MAX);
            }
            Fact::Tried(trial) => self.trials.push(trial.clone()),
            Fact::Landmark { column, at } => _ = self.allowances.mark(column, *at, 0.0),
        }
        Ok(())
    }

    fn span(&mut self, table: &Option<String>, column: &str) -> &mut Span {
        self.spans
            .entry((table.clone(), column.into()))
            .or_default()
    }
}

impl Record {
    fn places(&mut self, subset: &Subset) -> Vec<usize> {
        let mut places = Vec::new();
        for literal in &subset.literals {
            places.push(*self.places.entry(literal.id()).or_insert_with(|| {
                self.literals.push(literal.clone());
                self.literals.len() - 1
            }));
        }
        places
    }

    fn subset(&self, sets: &Sets, places: &[usize]) -> Result<Subset, Refusal> {
        let literals: Option<Vec<_>> = places
            .iter()
            .map(|&at| self.literals.get(at).cloned())
            .collect();
        sets.subset(literals.ok_or_else(|| Refusal::fault("a stored summary is damaged"))?)
    }
}

fn vector(
    sets: &Sets,
    column: &str,
    over: &Subset,
    weight: Option<&Expr>,
) -> Result<Vector, Refusal> {
    let weights = weight.map(|weight| sets.values(weight)).transpose()?;
    let id = id_of(&(over.id, weights.as_ref().map(|weights| weights.id)));
    let mut factors = Vec::new();
    for literal in &over.literals {
        factors.push(Factor {
            rows: sets.rows_of(literal)?,
            literal: literal.clone(),
        });
    }
    let mut lacking = Vec::new();
    for gap in gaps::conditions(column, &over.literals, |it| sets.holds_everywhere(it))? {
        let rows = sets.subset(gap)?.rows;
        let among = sets.people().count_up_to(gaps::TOO_MANY, rows.iter());
        lacking.extend(Lacking::all_of(column, &rows, among, sets.people()));
    }
    Ok(Vector {
        id,
        factors: Some(factors),
        rows: Arc::clone(&over.rows),
        weights,
        lacking,
        lost: None,
    })
}
