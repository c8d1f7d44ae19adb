//! Revision 1 of the mechanisms, by which old entries of the audit log are replayed.
//!
//! Each metric gets an equal share of epsilon and Laplace noise. A replay must draw the same random
//! numbers in the same order, so nothing here may change.

use std::collections::HashSet;

use rand::CryptoRng;

use super::cost::epsilon_of;
use super::declared;
use super::keys::{DROPPED, Grouping, Keys, MayLeave, Threshold, empty_group};
use super::people::{Capping, People};
use super::rows::{Rows, Tallier};
use crate::base::error::Result;
use crate::base::policy::{Cost, Policy};
use crate::base::schema::Schema;
use crate::node::engine::Program;
use crate::node::engine::vector::Vector;
use crate::node::table::{Column, Table};
use crate::query::{Measure, Metric, Plan};
use crate::stats::private::first::Tally;
use crate::stats::private::{self, Bounds, Estimand, Noise, most_groups};
use crate::stats::{Output, Partial, State, registry};

pub struct FirstPlan {
    plan: Plan,
    tallies: Vec<Tally>,
    pub keys: Keys,
    pub cost: Cost,
    rows_per_person: u32,
    groups_per_person: u32,
}

/// One of some equal parts of a cost.
#[derive(Clone, Copy)]
pub struct Share {
    pub cost: Cost,
    pub parts: usize,
}

struct Pass<'a> {
    tally: &'a Tally,
    arguments: &'a [Vector],
}

impl FirstPlan {
    pub fn new(
        plan: &Plan,
        schema: &Schema,
        policy: &Policy,
        epsilon: Option<f64>,
    ) -> Result<Self> {
        let tallies = plan.metrics.iter().map(|metric| tally(metric, schema));
        let tallies = tallies.collect::<Result<Vec<_>>>()?;
        declared::check_texts(plan)?;
        let outlines: Vec<_> = tallies.iter().cloned().map(private::Tally::First).collect();
        let keys = Keys::new(plan, schema, most_groups(&outlines))?;
        let privacy = &policy.privacy;
        let delta = if keys.declared().is_some() {
            0.0
        } else {
            privacy.delta_per_query
        };
        let rows_per_person = if policy.person.is_some() {
            privacy.rows_per_person
        } else {
            1
        };
        Ok(Self {
            plan: plan.clone(),
            tallies,
            keys,
            cost: Cost::new(epsilon_of(epsilon, policy)?, delta),
            rows_per_person,
            groups_per_person: privacy.groups_per_person.min(rows_per_person),
        })
    }

    pub fn name(&self) -> &'static str {
        match self.keys {
            Keys::Declared(_) => "discrete_laplace",
            Keys::Found { .. } => "discrete_laplace_with_threshold",
        }
    }

    /// The time to allow for a run, in units of the steward's `reply_ms`.
    pub fn effort(&self) -> u32 {
        let fits = self
            .tallies
            .iter()
            .filter(|tally| matches!(tally, Tally::Products(_)));
        let per_row = self.plan.operations() + fits.map(Tally::width).sum::<usize>();
        let width = self.tallies.iter().map(Tally::width).sum();
        self.keys.effort(&self.plan, per_row, width) as u32
    }

    pub fn run(
        &self,
        table: &Table,
        people: Option<&Column>,
        may_leave: MayLeave,
        rng: &mut impl CryptoRng,
    ) -> Result<Partial> {
        let program = Program::without_limit(&registry::check(&self.plan, &table.schema)?, table);
        let parts = self.tallies.len() + usize::from(self.keys.declared().is_none());
        let share = Share {
            cost: self.cost,
            parts,
        };
        let mut grouping = self.keys.group(&program);
        let sizes = match people {
            Some(people) => self.bound(
                People::new(people, &grouping, &Capping::Own),
                &mut grouping,
                rng,
            ),
            None => grouping.sizes(),
        };
        if let Keys::Found { most } = self.keys {
            let noise = share.noise(self.groups_per_person.into());
            let least = noise.threshold(self.cost.delta() / f64::from(self.groups_per_person));
            grouping.keep_large(
                &sizes,
                &Threshold {
                    noise,
                    least,
                    most,
                    may_leave,
                },
                rng,
            );
        }
        let passes = self.tallies.iter().zip(&program.arguments);
        let passes: Vec<_> = passes
            .map(|(tally, arguments)| Pass { tally, arguments })
            .collect();
        let exact = Rows::grouped(&program, &grouping).tally(&passes);
        let mut groups: Vec<_> = grouping.keys.iter().map(empty_group).collect();
        for (at, group) in groups.iter_mut().enumerate() {
            for (tally, exact) in self.tallies.iter().zip(&exact) {
                let exact = &exact[at * tally.width()..][..tally.width()];
                group
                    .states
                    .push(share.state(tally, self.rows_per_person, exact, rng));
            }
        }
        let metrics = self
            .plan
            .metrics
            .iter()
            .zip(&self.tallies)
            .map(|(metric, tally)| {
                share.output(
                    &metric.name,
                    metric.measure.clone(),
                    tally,
                    self.rows_per_person,
                )
            });
        Ok(Partial {
            keys: self
                .plan
                .keys
                .iter()
                .map(|(name, _)| name.clone())
                .collect(),
            metrics: metrics.collect(),
            groups,
            columns: program.types,
            ..Partial::default()
        })
    }

    /// Drops rows at random until each person is within the limits, and counts each group's people.
    fn bound(
        &self,
        mut people: People,
        grouping: &mut Grouping,
        rng: &mut impl CryptoRng,
    ) -> Vec<i128> {
        people.shuffle(rng);
        let mut sizes = vec![0; grouping.keys.len()];
        for own in people.each() {
            let mut joined = HashSet::new();
            let mut kept = 0;
            for &row in own {
                let group = grouping.group_of[row];
                let may_join = joined.len() < self.groups_per_person as usize;
                if kept < self.rows_per_person && (may_join || joined.contains(&group)) {
                    kept += 1;
                    sizes[group as usize] += i128::from(joined.insert(group));
                } else {
                    grouping.group_of[row] = DROPPED;
                }
            }
        }
        sizes
    }
}

impl Share {
    /// The noisy mean of `blocks` results, of which one that is missing counts as the middle.
    pub fn of_blocks(
        self,
        name: &str,
        [low, high]: Bounds,
        results: &[Option<f64>],
        rng: &mut impl CryptoRng,
    ) -> (Output, State) {
        let tally = Tally::Blocks([low, high]);
        let mut exact = [0; 2];
        for result in results {
            tally.add(&[result.unwrap_or(low.midpoint(high))], &mut exact);
        }
        (
            self.output(name, Measure::named("mean"), &tally, 1),
            self.state(&tally, 1, &exact, rng),
        )
    }

    fn noise(self, sensitivity: u128) -> Noise {
        let numerator = sensitivity.max(1) * self.parts as u128 * u128::from(Cost::EPSILON_UNITS);
        Noise::laplace(numerator, self.cost.micro_epsilon.into())
    }

    fn output(self, name: &str, measure: Measure, tally: &Tally, rows: u32) -> Output {
        Output {
            name: name.into(),
            measure,
            scale: self
                .noise(tally.sensitivity() * u128::from(rows))
                .level(tally.step())
                .scale,
            tally: Some(private::Tally::First(tally.clone())),
        }
    }

    fn state(self, tally: &Tally, rows: u32, exact: &[i128], rng: &mut impl CryptoRng) -> State {
        let (secret, public) = exact.split_at(tally.noisy_width());
        let noise = self.noise(tally.sensitivity() * u128::from(rows));
        let mut numbers = noise.release(secret, tally.step(), rng);
        numbers.extend(public.iter().map(|&count| count as f64 * tally.step()));
        State::Noisy(numbers)
    }
}

impl Tallier for Pass<'_> {
    fn arguments(&self) -> &[Vector] {
        self.arguments
    }

    fn width(&self) -> usize {
        self.tally.width()
    }

    fn add(&self, row: &[f64], _: usize, tallies: &mut [i128]) {
        self.tally.add(row, tallies);
    }
}

fn tally(metric: &Metric, schema: &Schema) -> Result<Tally> {
    Ok(match declared::estimand(metric)? {
        Estimand::Count => Tally::Count,
        Estimand::Histogram(edges) => Tally::Bins(edges.to_vec()),
        Estimand::Sum => Tally::Sum(bounds(metric, schema)?[0]),
        Estimand::Mean => Tally::Mean(bounds(metric, schema)?[0]),
        Estimand::Variance | Estimand::Stddev => Tally::Spread(bounds(metric, schema)?[0]),
        Estimand::Quantile(_) => Tally::Ranks(bounds(metric, schema)?[0]),
        Estimand::Line(_) => Tally::Products(bounds(metric, schema)?),
        Estimand::People | Estimand::Correlation | Estimand::Logistic(_) => {
            return Err(declared::cannot_give(
                metric,
                "its mechanisms are of revision 1",
            ));
        }
    })
}

fn bounds(metric: &Metric, schema: &Schema) -> Result<Vec<Bounds>> {
    let mut bounds = Vec::new();
    for at in 0..metric.arguments.len() {
        let range = declared::range(metric, at, schema)?
            .ok_or_else(|| declared::cannot_give(metric, "end it with { bounds: [low, high] }"))?;
        bounds.push([range.low, range.high]);
    }
    Ok(bounds)
}
