//! Private mode's mechanism for logic that is not a plan: the noisy mean of its results on blocks.

use std::collections::BTreeMap;

use rand::{CryptoRng, RngExt};

use super::cost::epsilon_of;
use super::first::Share;
use super::keys::empty_group;
use crate::base::error::{Error, Parameter, Result};
use crate::base::policy::{Cost, Policy};
use crate::node::table::Column;
use crate::query::{MAX_NAME_CHARS, Measure};
use crate::stats::private::second::{self, Layout, Origin, Range};
use crate::stats::private::{Accountant, Bounds, Step, StepKind, Tally, Weight, usable};
use crate::stats::{Output, Partial, State};

/// Sample and aggregate (Nissim, Raskhodnikova and Smith, 2007).
pub struct Blocks {
    bounds: BTreeMap<String, Bounds>,
    count: usize,
    cost: Cost,
    revision: u32,
}

impl Blocks {
    pub fn new(
        bounds: &BTreeMap<String, Bounds>,
        policy: &Policy,
        epsilon: Option<f64>,
    ) -> Result<Self> {
        let cost = Cost::new(epsilon_of(epsilon, policy)?, 0.0);
        check(bounds).map_err(|error| error.hint(Parameter::Bounds))?;
        Ok(Self {
            bounds: bounds.clone(),
            count: policy.privacy.blocks as usize,
            cost,
            revision: policy.privacy.revision,
        })
    }

    pub fn cost(&self) -> Cost {
        self.cost
    }

    pub fn notes(&self) -> Vec<String> {
        vec![format!(
            "Each number is the mean of your logic's results on {} separate blocks of the table, \
             so a count or a sum is that of one block.",
            self.count
        )]
    }

    /// The rows of each block. Each person's block is drawn by itself, so one person changes one.
    pub fn split(
        &self,
        rows: usize,
        people: Option<&Column>,
        rng: &mut impl CryptoRng,
    ) -> Vec<Vec<usize>> {
        let people = match people {
            Some(Column::Texts(people)) => Some(people),
            _ => None,
        };
        let block_of: Vec<_> = (0..people.map_or(rows, |people| people.values().len()))
            .map(|_| rng.random_range(0..self.count))
            .collect();
        let mut blocks = vec![Vec::new(); self.count];
        for row in 0..rows {
            let person = people.map_or(row, |people| people.keys().value(row) as usize);
            blocks[block_of[person]].push(row);
        }
        blocks
    }

    /// `results` has an entry for each block, with its outputs in key order, or none if it failed.
    pub fn aggregate(&self, results: &[Vec<Option<f64>>], rng: &mut impl CryptoRng) -> Partial {
        let mut group = empty_group(&Vec::new());
        let mut metrics = Vec::new();
        for (at, (name, &bounds)) in self.bounds.iter().enumerate() {
            let numbers: Vec<_> = (0..self.count)
                .map(|block| results.get(block)?.get(at)?.filter(|x| !x.is_nan()))
                .collect();
            let (output, state) = if self.revision == 1 {
                Share {
                    cost: self.cost,
                    parts: self.bounds.len(),
                }
                .of_blocks(name, bounds, &numbers, rng)
            } else {
                self.mean(name, bounds, &numbers, rng)
            };
            metrics.push(output);
            group.states.push(state);
        }
        Partial {
            metrics,
            groups: vec![group],
            ..Partial::default()
        }
    }

    /// A block with no number adds nothing.
    fn mean(
        &self,
        name: &str,
        bounds: Bounds,
        numbers: &[Option<f64>],
        rng: &mut impl CryptoRng,
    ) -> (Output, State) {
        let layout = Layout::Mean(Range::new(bounds, Origin::Stated));
        let mut exact = vec![0; layout.width()];
        for &x in numbers.iter().flatten() {
            layout.add(&[x], &[], &mut exact);
        }
        let step = Step {
            weight: Weight::new(1.0, 1.0),
            kind: StepKind::Laplace,
        };
        let accountant = Accountant::new(&vec![step; self.bounds.len()], self.cost.epsilon(), 0.0);
        // One more person takes a block's result away, and puts another in its place.
        let noise = accountant.laplace(step.weight, 2.0 * layout.sensitivity().l1);
        let level = noise.level(layout.step());
        let state = State::Noisy(noise.release(&exact, layout.step(), rng));
        let mut tally = second::Tally::new(layout, level.distribution);
        tally.blocks = Some(self.count as u32);
        let output = Output {
            name: name.into(),
            measure: Measure::named("mean"),
            tally: Some(Tally::Second(tally)),
            scale: level.scale,
        };
        (output, state)
    }
}

fn check(bounds: &BTreeMap<String, Bounds>) -> Result<()> {
    if bounds.is_empty() {
        return Err(Error::invalid(
            "on a private dataset, a module must declare bounds for each output. A plan needs none, \
             and is far more accurate",
        ));
    }
    for (name, &range) in bounds {
        if name.starts_with('_') || name.chars().count() > MAX_NAME_CHARS {
            return Err(Error::invalid(format!(
                "an output's name has at most {MAX_NAME_CHARS} characters, and does not start with \
                 `_`"
            )));
        }
        if !usable(range) {
            return Err(Error::invalid(format!(
                "the bounds of `{name}` must be two finite numbers, the lower first"
            )));
        }
    }
    Ok(())
}
