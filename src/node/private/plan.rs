//! Private mode's mechanism for plans. `docs/privacy.md` has the argument for it.
//!
//! Whatever can be refused is refused in `new`, from public values. After that nothing fails.

mod joined;

use rand::rngs::ChaCha20Rng;
use rand::{CryptoRng, RngExt, SeedableRng};

use super::cost::epsilon_of;
use super::declared;
use super::design::{Design, Scope, Source};
use super::keys::{Grouping, Keys, MayLeave, Threshold, empty_group};
use super::people::{Cap, Capping, People};
use super::rows::Rows;
use super::run::{Measured, Run};
use super::shares::Shares;
use crate::base::error::Result;
use crate::base::policy::{Cost, Policy};
use crate::base::schema::Schema;
use crate::node::engine::Program;
use crate::node::table::{Column, Table};
use crate::query::Plan;
use crate::stats::private::second::knots::UNIT;
use crate::stats::private::second::{self, Layout, LeftOut};
use crate::stats::private::{Accountant, Distribution, Noise, Sensitivity, Tally, most_groups};
use crate::stats::{Output, Partial, State, registry};

/// The chance that a declared group of fewer than `min_cell` people shows its numbers.
const SMALL_GROUP_CHANCE: f64 = 0.01;
/// An answer has no numbers if a chosen cap leaves out this many rows for each that it keeps.
const MOST_LEFT_OUT: f64 = 2.0;

/// A plan with its budget divided.
pub struct PrivatePlan {
    plan: Plan,
    policy: Policy,
    design: Design,
    keys: Keys,
    cost: Cost,
    accountant: Accountant,
    /// What the threshold on keys that are found may spend.
    threshold_delta: f64,
    shares: Shares,
    /// Its tallies go into a consortium's sum, where a group is hidden by its joined size.
    is_joined: bool,
}

/// What the steps about people and groups came to.
struct Census {
    rows_per_person: u32,
    groups_per_person: u32,
    left_out: Option<LeftOut>,
    /// The noisy people in each group, if they have been counted.
    sizes: Option<Vec<i128>>,
}

impl PrivatePlan {
    pub fn new(
        plan: &Plan,
        schema: &Schema,
        policy: &Policy,
        epsilon: Option<f64>,
        scope: Scope,
    ) -> Result<Self> {
        let design = Design::new(plan, schema, policy, scope)?;
        declared::check_texts(plan)?;
        let keys = Keys::new(plan, schema, most_groups(&outlines(&design)))?;
        let epsilon = epsilon_of(epsilon, policy)?;
        let delta = Cost::new(0.0, policy.privacy.delta_per_query).delta();
        let is_found = keys.declared().is_none();
        let gaussian_delta = if delta > policy.budget.delta.min(policy.budget.delta_per_agent) {
            0.0
        } else if is_found {
            delta / 2.0
        } else {
            delta
        };
        let mut steps = design.steps();
        let shares = Shares::new(&mut steps, plan, &design, &keys, policy);
        let accountant = Accountant::new(&steps, epsilon, gaussian_delta);
        let is_concentrated = accountant.is_concentrated();
        Ok(Self {
            plan: plan.clone(),
            policy: policy.clone(),
            design,
            keys,
            cost: Cost::new(
                epsilon,
                if is_found || is_concentrated {
                    delta
                } else {
                    0.0
                },
            ),
            accountant,
            threshold_delta: if is_concentrated {
                delta - gaussian_delta
            } else {
                delta
            },
            shares,
            is_joined: false,
        })
    }

    pub fn cost(&self) -> Cost {
        self.cost
    }

    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    /// Whether its answer could be added to those of other sites.
    pub fn pools(&self) -> bool {
        !self.design.draws_a_quantile()
    }

    pub fn name(&self) -> &'static str {
        match (self.accountant.is_concentrated(), &self.keys) {
            (false, Keys::Declared(_)) => "discrete_laplace",
            (false, Keys::Found { .. }) => "discrete_laplace_with_threshold",
            (true, Keys::Declared(_)) => "discrete_gaussian",
            (true, Keys::Found { .. }) => "discrete_gaussian_with_threshold",
        }
    }

    /// The time to allow for a run, in units of the steward's `reply_ms`. It follows from the plan.
    pub fn effort(&self) -> u32 {
        let width = self.design.outlines().map(|layout| layout.effort()).sum();
        let mut per_row = self.plan.operations();
        for measurement in &self.design.measurements {
            let layout = self.design.outline(measurement);
            if layout.is_of_fit() {
                per_row += layout.width();
            }
        }
        // Finding bounds, drawing a quantile and nearing a fit each take further passes.
        let further = self.design.steps().len() - self.design.measurements.len();
        let further = further.div_ceil(2) * (1 + per_row / 200);
        (self.keys.effort(&self.plan, per_row, width) + further) as u32
    }

    /// What an analyst must know to read the answer. It follows from public values alone.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if self
            .design
            .variables
            .iter()
            .any(|variable| variable.range.is_none())
        {
            notes.push(
                "Part of the epsilon went to finding bounds. To spare it, end a metric with \
                 { bounds: [low, high] }."
                    .into(),
            );
        }
        if self.keys.declared().is_none() {
            let least = self.threshold(1, &|_| true).least;
            let more = if self.policy.people_may_repeat() {
                " It takes more where people have several rows."
            } else {
                ""
            };
            notes.push(format!(
                "A group is shown only if about {least} people or more are in it.{more}"
            ));
        } else if !self.plan.keys.is_empty() {
            notes.push(
                "Every declared key is shown, and rows with any other key are left out.".into(),
            );
        }
        notes
    }

    pub fn run(
        &self,
        table: &Table,
        people: Option<&Column>,
        may_leave: MayLeave,
        rng: &mut impl CryptoRng,
    ) -> Result<Partial> {
        self.run_with(Capping::Own, table, people, may_leave, rng)
    }

    pub fn run_with(
        &self,
        capping: Capping,
        table: &Table,
        people: Option<&Column>,
        may_leave: MayLeave,
        rng: &mut impl CryptoRng,
    ) -> Result<Partial> {
        let program = Program::without_limit(&registry::check(&self.plan, &table.schema)?, table);
        let people = people.filter(|_| self.policy.people_may_repeat());
        if let (Some(keys), None) = (self.keys.declared(), people) {
            // No row's fate hangs on another's, so the rows need no pass of their own.
            return Ok(self.answer(&Rows::with_keys(&program, keys), self.census_of_rows(), rng));
        }
        let mut grouping = self.keys.group(&program);
        let census = match people {
            Some(people) => self.census(
                People::new(people, &grouping, &capping),
                capping,
                &mut grouping,
                may_leave,
                rng,
            ),
            None => {
                let sizes = grouping.sizes();
                let sizes = grouping.keep_large(&sizes, &self.threshold(1, may_leave), rng);
                Census {
                    sizes: Some(sizes),
                    ..self.census_of_rows()
                }
            }
        };
        Ok(self.answer(&Rows::grouped(&program, &grouping), census, rng))
    }

    /// Where each row is a person. A rehearsal's rows are, and it still shows a stated cap's noise.
    fn census_of_rows(&self) -> Census {
        let is_stated = self.shares.left_out.is_some() && self.shares.cap.is_none();
        Census {
            rows_per_person: if is_stated {
                self.policy.privacy.rows_per_person
            } else {
                1
            },
            groups_per_person: 1,
            left_out: None,
            sizes: None,
        }
    }

    /// Settles the cap, counts the people in each group, and drops the rows that may not count.
    fn census(
        &self,
        mut people: People,
        capping: Capping,
        grouping: &mut Grouping,
        may_leave: MayLeave,
        rng: &mut impl CryptoRng,
    ) -> Census {
        let privacy = &self.policy.privacy;
        let mut own = None;
        let chosen = match capping {
            Capping::Own => {
                people.shuffle(rng);
                &mut own
            }
            Capping::Shared(shared) => {
                let order = *shared.order.get_or_insert_with(|| rng.random());
                people.shuffle(&mut ChaCha20Rng::from_seed(order));
                &mut shared.rows
            }
        };
        let cap = match self.shares.cap {
            Some(weight) => Cap {
                rows: *chosen.get_or_insert_with(|| {
                    people.choose_cap(self.accountant.exponential(weight, 1), rng)
                }),
                keeps_some: !self.design.reads_rows(),
            },
            None => Cap {
                rows: privacy.rows_per_person,
                keeps_some: true,
            },
        };
        let mut groups = cap.rows;
        if let Some(keys) = self.keys.declared() {
            groups = groups.min(keys.len() as u32);
        }
        if !self.design.sources.contains(&Source::Sizes) {
            groups = groups.min(privacy.groups_per_person);
        }
        let exact = people.sizes(grouping, groups);
        let left_out = self.shares.left_out.map(|weight| {
            let noise = self
                .accountant
                .noise(weight, Sensitivity::ONE.times(UNIT as f64));
            people.enforce(cap, grouping, noise, rng)
        });
        let sizes = match self.keys {
            Keys::Declared(_) => self.noisy_sizes(&exact, groups, rng),
            Keys::Found { .. } => {
                Some(grouping.keep_large(&exact, &self.threshold(groups, may_leave), rng))
            }
        };
        Census {
            rows_per_person: cap.rows,
            groups_per_person: groups,
            left_out,
            sizes,
        }
    }

    fn answer(&self, rows: &Rows, census: Census, rng: &mut impl CryptoRng) -> Partial {
        let run = Run {
            design: &self.design,
            accountant: self.accountant_of_rows(&census),
            rows,
            rows_per_person: census.rows_per_person,
            unseen: census.left_out.map(LeftOut::allowance),
        };
        let ranges = run.ranges(rng);
        let (measured, exact_sizes) = run.measure(&ranges, rng);
        let sizes = census
            .sizes
            .clone()
            .or_else(|| self.noisy_sizes(&exact_sizes, 1, rng));
        let sizes = sizes.unwrap_or_default();
        let mut groups: Vec<_> = rows.keys.iter().map(empty_group).collect();
        let mut metrics = Vec::new();
        for (at, metric) in self.plan.metrics.iter().enumerate() {
            let released = match self.design.sources[at] {
                Source::Sizes => Measured {
                    layout: Layout::Count,
                    noise: self.noise_of_sizes(census.groups_per_person).level(1.0),
                    groups: sizes.iter().map(|&size| vec![size as f64]).collect(),
                },
                Source::Measurement(measurement) => measured[measurement].clone(),
                Source::Draw { variable, q } => run.draw(at, ranges[variable], q, rng),
            };
            let tally = self.described(&released, self.design.sources[at], &census);
            metrics.push(Output {
                name: metric.name.clone(),
                measure: metric.measure.clone(),
                tally: Some(Tally::Second(tally)),
                scale: released.noise.scale,
            });
            for (group, numbers) in groups.iter_mut().zip(released.groups) {
                group.states.push(State::Noisy(numbers));
            }
        }
        if self.is_joined {
            for (group, size) in groups.iter_mut().zip(sizes) {
                group.states.push(State::Noisy(vec![size as f64]));
            }
        } else if !self.plan.keys.is_empty() {
            let least = self.least_size(census.groups_per_person);
            for (group, _) in groups
                .iter_mut()
                .zip(sizes)
                .filter(|(_, size)| *size < least)
            {
                group.states.fill(State::Withheld);
            }
        }
        if self.has_kept_too_few(&census, &measured) {
            for group in &mut groups {
                group.states.fill(State::Withheld);
            }
        }
        Partial {
            columns: rows.program.types.clone(),
            keys: self
                .plan
                .keys
                .iter()
                .map(|(name, _)| name.clone())
                .collect(),
            metrics,
            groups,
            ..Partial::default()
        }
    }

    /// Whether the noisy numbers show that a chosen cap has left out most rows, as it does where the
    /// people are too few to raise it. The rest would then pass for the table.
    fn has_kept_too_few(&self, census: &Census, measured: &[Measured]) -> bool {
        let kept = measured.iter().filter_map(Measured::rows).reduce(f64::max);
        let left_out = census.left_out.filter(|_| self.shares.cap.is_some());
        kept.zip(left_out)
            .is_some_and(|(kept, left_out)| left_out.rows > MOST_LEFT_OUT * kept.max(0.0))
    }

    /// A chosen cap of 1 leaves only people of one row. Such a person is above no cap, so choosing
    /// it has cost them nothing.
    fn accountant_of_rows(&self, census: &Census) -> Accountant {
        match self.shares.cap {
            Some(cap) if census.rows_per_person == 1 && self.design.reads_rows() => {
                let on_rows = self.design.steps().iter().map(|step| step.weight).sum();
                self.accountant.with_spare(on_rows, cap)
            }
            _ => self.accountant,
        }
    }

    fn described(&self, released: &Measured, source: Source, census: &Census) -> second::Tally {
        let groups = census.groups_per_person;
        let mut tally = second::Tally::new(released.layout.clone(), released.noise.distribution);
        // A count of people misses nobody, if each may count in every group.
        let counts_all = self
            .keys
            .declared()
            .is_some_and(|keys| keys.len() <= groups as usize);
        tally.left_out = census
            .left_out
            .filter(|_| source != Source::Sizes || !counts_all);
        if !self.plan.keys.is_empty() {
            let margin = self.noise_of_sizes(groups).level(1.0).margin();
            let people = self.least_size(groups) as f64 + margin;
            tally.hidden_rows = people.ceil() * f64::from(census.rows_per_person);
        }
        tally
    }

    fn noisy_sizes(
        &self,
        exact: &[i128],
        groups: u32,
        rng: &mut impl CryptoRng,
    ) -> Option<Vec<i128>> {
        self.shares.sizes?;
        let noise = self.noise_of_sizes(groups);
        Some(exact.iter().map(|&size| noise.add_to(size, rng)).collect())
    }

    /// For sizes to which each person adds 1 in at most `groups` groups.
    fn noise_of_sizes(&self, groups: u32) -> Noise {
        let weight = self
            .shares
            .sizes
            .expect("sizes are counted only where they have a share");
        let l1 = f64::from(groups);
        match self.keys {
            Keys::Declared(_) => self
                .accountant
                .noise(weight, Sensitivity { l1, l2: l1.sqrt() }),
            Keys::Found { .. } => self.accountant.laplace(weight, l1),
        }
    }

    /// The noisy size from which a group shows its numbers.
    fn least_size(&self, groups: u32) -> i128 {
        let noise = self.noise_of_sizes(groups);
        let min_cell = i128::from(self.policy.egress.min_cell);
        match self.keys {
            Keys::Declared(_) => min_cell + noise.level(1.0).above(SMALL_GROUP_CHANCE) as i128,
            Keys::Found { .. } => {
                min_cell.max(noise.threshold(self.threshold_delta / f64::from(groups)))
            }
        }
    }

    fn threshold<'a>(&self, groups: u32, may_leave: MayLeave<'a>) -> Threshold<'a> {
        Threshold {
            noise: self.noise_of_sizes(groups),
            least: self.least_size(groups),
            most: self.keys.most(),
            may_leave,
        }
    }
}

/// A tally of the size that each metric's will have.
fn outlines(design: &Design) -> Vec<Tally> {
    let tallies = design
        .outlines()
        .map(|layout| second::Tally::new(layout, Distribution::Laplace));
    tallies.map(Tally::Second).collect()
}
