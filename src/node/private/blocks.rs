//! Private mode's mechanism for logic that is not a plan: the noisy mean of its results on blocks of the table.

use std::collections::BTreeMap;

use rand::{CryptoRng, RngExt};

use super::plan::{cost, noised, output};
use crate::base::error::{Error, Result};
use crate::base::policy::{Cost, Policy};
use crate::node::table::Column;
use crate::query::{MAX_NAME_CHARS, Measure};
use crate::stats::private::Laplace;
use crate::stats::private::tally::{Bounds, Tally, usable};
use crate::stats::{Group, Output, Partial};

/// Sample and aggregate (Nissim, Raskhodnikova and Smith, 2007).
pub struct Blocks {
    outputs: Vec<(Output, Tally, Laplace)>,
    count: usize,
    cost: Cost,
}

impl Blocks {
    pub fn new(
        bounds: &BTreeMap<String, Bounds>,
        policy: &Policy,
        epsilon: Option<f64>,
    ) -> Result<Self> {
        let cost = cost(epsilon, 0.0)?;
        if bounds
            .keys()
            .any(|name| name.starts_with('_') || name.chars().count() > MAX_NAME_CHARS)
        {
            return Err(Error::invalid(format!(
                "a name in --bounds has at most {MAX_NAME_CHARS} characters, and does not start with `_`"
            )));
        }
        if bounds.is_empty() {
            return Err(Error::invalid(
                "on a private dataset, logic that is not a plan must declare each output with --bounds KEY=LOW:HIGH. A plan needs none, and is far more accurate",
            ));
        }
        let each = |(name, &range): (&String, &Bounds)| match usable(range) {
            true => Ok(output(
                name,
                Measure::named("mean"),
                Tally::Blocks(range),
                1,
                cost,
                bounds.len(),
            )),
            false => Err(Error::invalid(format!(
                "the bounds of `{name}` must be two finite numbers, the lower first"
            ))),
        };
        Ok(Self {
            outputs: bounds.iter().map(each).collect::<Result<_>>()?,
            count: policy.privacy.blocks as usize,
            cost,
        })
    }

    pub fn cost(&self) -> Cost {
        self.cost
    }

    pub fn notes(&self) -> Vec<String> {
        vec![format!(
            "Each number is the mean of your logic's results on {} separate blocks of the table, so a count or a sum is that of one block. A block that fails counts as the middle of the bounds.",
            self.count
        )]
    }

    /// The rows of each block. Each person's block is drawn by itself, so one person changes one block.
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
        (0..rows).for_each(|row| {
            blocks[block_of[people.map_or(row, |people| people.keys().value(row) as usize)]]
                .push(row)
        });
        blocks
    }

    /// `results` has an entry for each block that gave one, with its outputs in key order.
    pub fn aggregate(&self, results: &[Vec<Option<f64>>], rng: &mut impl CryptoRng) -> Partial {
        let mut state = |(at, (_, tally, noise)): (usize, &(Output, Tally, Laplace))| {
            let mut exact = [0; 2];
            if let Tally::Blocks([low, high]) = tally {
                for block in 0..self.count {
                    let given = results
                        .get(block)
                        .and_then(|outputs| *outputs.get(at)?)
                        .filter(|x| !x.is_nan());
                    tally.add(&[given.unwrap_or(low.midpoint(*high))], &mut exact);
                }
            }
            noised(tally, *noise, &exact, rng)
        };
        Partial {
            groups: vec![Group {
                key: Vec::new(),
                rows: None,
                states: self.outputs.iter().enumerate().map(&mut state).collect(),
            }],
            columns: Vec::new(),
            keys: Vec::new(),
            metrics: self
                .outputs
                .iter()
                .map(|(output, ..)| output.clone())
                .collect(),
            suppressed: 0,
            may_lack_groups: false,
            under_rules: false,
        }
    }
}
