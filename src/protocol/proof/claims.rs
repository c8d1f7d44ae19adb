//! What a share claims of the table, as totals over its rows. A number that the share withholds has
//! no total, so a proof tells nothing of it.

use std::collections::HashMap;

use serde_json::json;

use super::expressions::{Cases, Compiler, MAX_CASES, Value, flag_of, too_large};
use super::gates::{Gate, Gates};
use super::integer::{Integer, both};
use super::measures::{Sums, Totals, exact, shown_bins};
use super::scalars::reads_a_related_table;
use crate::base::commitment::Commitment;
use crate::base::error::{Error, Result};
use crate::base::schema::Scalar;
use crate::query::{Measure, Plan, Typed};
use crate::stats::{Group, Output, Partial, State, as_number, bins, registry};

const MAX_TOTALS: usize = 8192;

pub struct Claims {
    pub gates: Gates,
    /// The committed columns that are read.
    pub read: Vec<usize>,
    pub totals: Vec<Total>,
    /// Each of these flags is 1 on some row. They are the groups that are listed.
    pub occupied: Vec<Gate>,
    metrics: Vec<Metric>,
    keys: Vec<String>,
    groups: Vec<ClaimedGroup>,
    /// The rows that are in no listed group, if the share says that there are none.
    unlisted: Option<usize>,
}

/// The sum, over the rows that a flag selects, of a product of up to two numbers.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Total {
    pub selector: Gate,
    /// The bits of each.
    pub factors: Vec<Vec<Gate>>,
}

struct Metric {
    name: String,
    measure: Measure,
    sums: Sums,
    /// No argument is null.
    is_complete: Gate,
    arguments: Vec<Integer>,
    /// A histogram's flag for each bin.
    bins: Vec<Gate>,
}

/// Each number here is the place of a total.
struct ClaimedGroup {
    key: Vec<Scalar>,
    rows: Option<usize>,
    cells: Vec<Cell>,
}

enum Cell {
    Withheld,
    Bins(Vec<Option<usize>>),
    Sums {
        count: usize,
        sums: Vec<usize>,
        products: Vec<usize>,
    },
}

struct Builder<'a> {
    compiler: Compiler<'a>,
    passes: Gate,
    keys: Vec<Cases>,
    metrics: Vec<Metric>,
    totals: Vec<Total>,
    places: HashMap<Total, usize>,
}

impl Claims {
    /// Those of a share of `plan`. Only its keys and which of its cells are shown matter here.
    pub fn new(plan: &Plan, commitment: &Commitment, share: &Partial) -> Result<Self> {
        Builder::new(plan, commitment)?.claims(plan, &share.groups, share.lacks_groups())
    }

    /// Those of a share that shows every group and every cell that it could. It needs no row.
    pub fn at_most(plan: &Plan, commitment: &Commitment) -> Result<Self> {
        let mut builder = Builder::new(plan, commitment)?;
        let states = builder.metrics.iter().map(|metric| {
            let counts = vec![0; metric.bins.len()];
            exact(&metric.measure, json!(counts))
        });
        let states = states.collect::<Result<Vec<_>>>()?;
        let keys: Vec<_> = builder.keys.iter().collect();
        let keys = builder.compiler.combinations(&keys, MAX_CASES)?;
        let groups = keys.into_iter().map(|(key, _)| Group {
            key,
            rows: Some(0),
            states: states.clone(),
        });
        builder.claims(plan, &groups.collect::<Vec<_>>(), false)
    }

    /// The share that these totals come to. It has the holes of `share`, and none of its numbers.
    pub fn restate(&self, share: &Partial, totals: &[u128]) -> Result<Partial> {
        if totals.len() != self.totals.len() || self.unlisted.is_some_and(|at| totals[at] > 0) {
            return Err(misfit());
        }
        let mut groups = Vec::new();
        for group in &self.groups {
            let cells = self.metrics.iter().zip(&group.cells);
            let states = cells.map(|(metric, cell)| metric.state(cell, totals));
            groups.push(Group {
                key: group.key.clone(),
                rows: group.rows.map(|at| totals[at] as u64),
                states: states.collect::<Result<_>>()?,
            });
        }
        let outputs = self.metrics.iter().map(|metric| Output {
            name: metric.name.clone(),
            measure: metric.measure.clone(),
            tally: None,
            scale: 0.0,
        });
        Ok(Partial {
            keys: self.keys.clone(),
            metrics: outputs.collect(),
            groups,
            ..share.clone()
        })
    }
}

impl Metric {
    fn state(&self, cell: &Cell, totals: &[u128]) -> Result<State> {
        let values = |places: &[usize]| places.iter().map(|&at| totals[at]).collect();
        match cell {
            Cell::Withheld => Ok(State::Withheld),
            Cell::Bins(places) => {
                let counts = places.iter().map(|at| at.map(|at| totals[at] as u64));
                exact(&self.measure, json!(counts.collect::<Vec<_>>()))
            }
            Cell::Sums { count, .. } if totals[*count] == 0 => Ok(State::Empty),
            Cell::Sums { sums, .. } if sums.len() != self.arguments.len() => Err(misfit()),
            Cell::Sums {
                count,
                sums,
                products,
            } => {
                let totals = Totals {
                    count: totals[*count],
                    sums: values(sums),
                    products: values(products),
                };
                self.sums.state(&self.measure, &self.arguments, &totals)
            }
        }
    }
}

impl<'a> Builder<'a> {
    fn new(plan: &Plan, commitment: &'a Commitment) -> Result<Self> {
        if plan.table.is_some() || !plan.derived().is_empty() {
            return Err(reads_a_related_table());
        }
        for column in plan.columns() {
            commitment.check_has(column)?;
        }
        let typed = registry::check(plan, &commitment.schema())?;
        let mut builder = Self {
            compiler: Compiler::new(commitment),
            passes: Gate::IS_ROW,
            keys: Vec::new(),
            metrics: Vec::new(),
            totals: Vec::new(),
            places: HashMap::new(),
        };
        for (metric, arguments) in plan.metrics.iter().zip(&typed.arguments) {
            let metric = builder.metric(&metric.name, &metric.measure, arguments)?;
            builder.metrics.push(metric);
        }
        for filter in &typed.filters {
            let holds = builder.compiler.test(filter)?;
            builder.passes = builder.compiler.gates.multiply(builder.passes, holds);
        }
        for key in &typed.keys {
            builder.keys.push(builder.compiler.cases(key)?);
        }
        Ok(builder)
    }

    fn metric(&mut self, name: &str, measure: &Measure, arguments: &[Typed]) -> Result<Metric> {
        let mut metric = Metric {
            name: name.into(),
            measure: measure.clone(),
            sums: Sums::of(measure)?,
            is_complete: Gate::ONE,
            arguments: Vec::new(),
            bins: Vec::new(),
        };
        for argument in arguments {
            let value = self.compiler.value(argument)?;
            let present = self.compiler.presence(&value);
            metric.is_complete = both(&mut self.compiler.gates, metric.is_complete, present);
            match metric.sums {
                Sums::Count => {}
                Sums::Bins => metric.bins = self.bins(&value, measure.numbers())?,
                _ => metric.arguments.push(self.compiler.integer(&value)?),
            }
        }
        Ok(metric)
    }

    fn bins(&mut self, value: &Value, edges: &[f64]) -> Result<Vec<Gate>> {
        let gates = &mut self.compiler.gates;
        let mut flags = vec![Gate::ZERO; edges.len() + 1];
        match value {
            Value::Cases(cases) => {
                for (value, flag) in cases.iter().filter(|(value, _)| **value != Scalar::Null) {
                    let own = &mut flags[bins::find(edges, as_number(value))];
                    *own = gates.add(*own, *flag);
                }
            }
            Value::Integer(integer) => {
                let mut is_earlier = Gate::ZERO;
                for (bin, flag) in flags.iter_mut().enumerate() {
                    let so_far = integer.is_among_lowest(gates, |x| bins::find(edges, x) <= bin)?;
                    *flag = gates.subtract(so_far, is_earlier);
                    is_earlier = so_far;
                }
            }
        }
        Ok(flags)
    }

    fn claims(mut self, plan: &Plan, shown: &[Group], may_lack_groups: bool) -> Result<Claims> {
        // A plan with no keys has its one row, which could otherwise be left out and read as nobody.
        let sizes = if self.keys.is_empty() {
            1..=1
        } else {
            0..=MAX_CASES
        };
        if !sizes.contains(&shown.len()) || !shown.is_sorted_by(|a, b| a.key < b.key) {
            return Err(misfit());
        }
        let mut groups = Vec::new();
        let mut occupied = Vec::new();
        let mut rest = self.passes;
        for group in shown {
            let selector = self.selector(&group.key)?;
            rest = self.compiler.gates.subtract(rest, selector);
            occupied.extend((!self.keys.is_empty()).then_some(selector));
            groups.push(self.group(group, selector)?);
        }
        let unlisted = (!may_lack_groups).then(|| self.total(rest, Vec::new()));
        if self.compiler.read.is_empty() {
            // The number of rows is at the start of every column's hash.
            self.compiler.read.push(0);
        }
        Ok(Claims {
            unlisted: unlisted.transpose()?,
            gates: self.compiler.gates,
            read: self.compiler.read,
            totals: self.totals,
            occupied,
            metrics: self.metrics,
            keys: plan.keys.iter().map(|(name, _)| name.clone()).collect(),
            groups,
        })
    }

    fn selector(&mut self, key: &[Scalar]) -> Result<Gate> {
        if key.len() != self.keys.len() {
            return Err(misfit());
        }
        let mut selector = self.passes;
        for (cases, part) in self.keys.iter().zip(key) {
            selector = self.compiler.gates.multiply(selector, flag_of(cases, part));
        }
        Ok(selector)
    }

    fn group(&mut self, group: &Group, selector: Gate) -> Result<ClaimedGroup> {
        if group.states.len() != self.metrics.len() {
            return Err(misfit());
        }
        let rows = group.rows.map(|_| self.total(selector, Vec::new()));
        let mut cells = Vec::new();
        for (metric, state) in group.states.iter().enumerate() {
            cells.push(self.cell(metric, state, selector)?);
        }
        Ok(ClaimedGroup {
            key: group.key.clone(),
            rows: rows.transpose()?,
            cells,
        })
    }

    fn cell(&mut self, metric: usize, state: &State, group: Gate) -> Result<Cell> {
        let metric = &self.metrics[metric];
        let gates = &mut self.compiler.gates;
        let selector = gates.multiply(group, metric.is_complete);
        let arguments = match state {
            State::Withheld => return Ok(Cell::Withheld),
            State::Noisy(_) => return Err(misfit()),
            State::Exact(counts) if metric.sums == Sums::Bins => {
                let shown = metric.bins.iter().zip(shown_bins(counts));
                let flags = shown.map(|(bin, is_shown)| is_shown.then_some(*bin));
                return self.counts(selector, flags.collect());
            }
            State::Exact(_) => &metric.arguments[..],
            State::Empty => &[],
        };
        let has_products = metric.sums.has_products();
        let bits: Vec<_> = arguments.iter().map(|own| own.bits(gates)).collect();
        let mut sums = Vec::new();
        let mut products = Vec::new();
        for (at, own) in bits.iter().enumerate() {
            sums.push(self.total(selector, vec![own.clone()])?);
            for other in bits[..=at].iter().filter(|_| has_products) {
                products.push(self.total(selector, vec![own.clone(), other.clone()])?);
            }
        }
        Ok(Cell::Sums {
            count: self.total(selector, Vec::new())?,
            sums,
            products,
        })
    }

    fn counts(&mut self, selector: Gate, bins: Vec<Option<Gate>>) -> Result<Cell> {
        let mut places = Vec::new();
        for bin in bins {
            let within = bin.map(|bin| self.compiler.gates.multiply(selector, bin));
            places.push(within.map(|it| self.total(it, Vec::new())).transpose()?);
        }
        Ok(Cell::Bins(places))
    }

    fn total(&mut self, selector: Gate, factors: Vec<Vec<Gate>>) -> Result<usize> {
        self.compiler.check_size()?;
        if self.totals.len() >= MAX_TOTALS {
            return Err(too_large());
        }
        let total = Total { selector, factors };
        Ok(*self.places.entry(total).or_insert_with_key(|total| {
            self.totals.push(total.clone());
            self.totals.len() - 1
        }))
    }
}

fn misfit() -> Error {
    Error::bad_receipt("the answer does not have the shape of the plan that was proved")
}
