//! Private mode's mechanism for plans.
//!
//! Whatever can be refused is refused in `new`, from public values. After that nothing fails.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;

use rand::CryptoRng;
use rand::seq::SliceRandom;
use rayon::prelude::*;

use crate::base::error::{Error, Result};
use crate::base::policy::{Cost, Policy};
use crate::base::schema::{Scalar, Schema};
use crate::node::engine::Program;
use crate::node::engine::groups::Groups;
use crate::node::engine::scan::{SPAN, pieces};
use crate::node::engine::vector::BATCH;
use crate::node::table::{Column, Table};
use crate::query::{Expr, Measure, Metric, Op, Plan, texts_of};
use crate::stats::private::Estimand;
use crate::stats::private::Laplace;
use crate::stats::private::tally::{Tally, most_groups, usable};
use crate::stats::{Group, Output, Partial, State, as_number, registry};

const MAX_KEY_BYTES: usize = 1024;
/// Long texts would let a plan turn one matching row into a delay that its agent can see.
const MAX_TEXT_BYTES: usize = 256;
const EPSILONS: std::ops::RangeInclusive<f64> = 0.001..=1e6;
const DROPPED: u32 = u32::MAX;

/// A plan with its bounds settled and its epsilon divided.
pub struct PrivatePlan {
    plan: Plan,
    outputs: Vec<(Output, Tally, Laplace)>,
    keys: Keys,
    cost: Cost,
    rows_per_person: usize,
    groups_per_person: usize,
}

enum Keys {
    /// Public, and all released.
    Declared(Vec<Vec<Scalar>>),
    /// Released when the noisy number of people in the group reaches the threshold.
    Found {
        noise: Laplace,
        threshold: i128,
        most: usize,
    },
}

impl PrivatePlan {
    pub fn new(
        plan: &Plan,
        schema: &Schema,
        policy: &Policy,
        epsilon: Option<f64>,
    ) -> Result<Self> {
        let tallies = plan
            .metrics
            .iter()
            .map(|metric| tally(metric, schema))
            .collect::<Result<Vec<_>>>()?;
        let most = most_groups(&tallies);
        if plan.texts().any(|text| text.len() > MAX_TEXT_BYTES) {
            return Err(Error::invalid(format!(
                "a text in a private plan has at most {MAX_TEXT_BYTES} bytes"
            )));
        }
        let declared: Option<Vec<_>> = plan
            .keys
            .iter()
            .map(|(_, key)| categories(key, schema))
            .collect();
        let cost = cost(
            epsilon,
            if declared.is_some() {
                0.0
            } else {
                policy.privacy.delta_per_query
            },
        )?;
        let shares = tallies.len() + usize::from(declared.is_none());
        let (rows, groups) = (policy.rows_per_unit(), policy.groups_per_unit());
        let keys = match declared {
            Some(lists)
                if lists
                    .iter()
                    .fold(1, |n: usize, list| n.saturating_mul(list.len()))
                    > most =>
            {
                return Err(Error::invalid(format!(
                    "these keys make more than the {most} groups that these metrics allow; use fewer"
                )));
            }
            Some(lists) => Keys::Declared(lists.iter().fold(vec![Vec::new()], |keys, list| {
                keys.iter()
                    .flat_map(|key| {
                        list.iter()
                            .map(move |last| [&key[..], std::slice::from_ref(last)].concat())
                    })
                    .collect()
            })),
            None if most == 0 => {
                return Err(Error::invalid(
                    "these metrics are too many for one private answer; use fewer",
                ));
            }
            None => {
                let noise = Laplace::new(groups.into(), cost, shares);
                Keys::Found {
                    noise,
                    threshold: noise.threshold(cost.delta() / f64::from(groups)),
                    most,
                }
            }
        };
        let output = |(metric, tally): (&Metric, Tally)| {
            output(
                &metric.name,
                metric.measure.clone(),
                tally,
                rows,
                cost,
                shares,
            )
        };
        Ok(Self {
            outputs: plan.metrics.iter().zip(tallies).map(output).collect(),
            plan: plan.clone(),
            keys,
            cost,
            rows_per_person: rows as usize,
            groups_per_person: groups as usize,
        })
    }

    pub fn cost(&self) -> Cost {
        self.cost
    }

    /// The texts of the keys that are released whatever the rows are.
    pub fn declared_texts(&self) -> BTreeSet<&str> {
        match &self.keys {
            Keys::Declared(keys) => keys.iter().flat_map(|key| texts_of(key)).collect(),
            Keys::Found { .. } => BTreeSet::new(),
        }
    }

    pub fn mechanism(&self) -> &'static str {
        match self.keys {
            Keys::Declared(_) => "discrete_laplace",
            Keys::Found { .. } => "discrete_laplace_with_threshold",
        }
    }

    /// The time to allow for a run, in units of the steward's `reply_ms`. It follows from the plan alone.
    pub fn effort(&self) -> u32 {
        let width: usize = self.outputs.iter().map(|(_, tally, _)| tally.width()).sum();
        let groups = match &self.keys {
            Keys::Declared(keys) => keys.len(),
            Keys::Found { most, .. } => *most,
        };
        let products = self
            .outputs
            .iter()
            .filter(|(_, tally, _)| matches!(tally, Tally::Products(_)));
        let per_row =
            self.plan.operations() + products.map(|(_, tally, _)| tally.width()).sum::<usize>();
        let (texts, keys) = (self.plan.texts().count(), self.plan.keys.len());
        let declared = if let Keys::Declared(declared) = &self.keys {
            declared.len() * keys
        } else {
            0
        };
        (1 + per_row / 50 + texts / 500 + declared / 2000 + groups * width / 50_000) as u32
    }

    /// What an analyst must know to read the answer. It follows from public values alone.
    pub fn notes(&self, policy: &Policy) -> Vec<String> {
        let mut notes = Vec::new();
        if policy.person.is_some() {
            notes.push(format!(
                "At most {} rows of each person count, in at most {} groups.",
                self.rows_per_person, self.groups_per_person
            ));
        }
        match self.keys {
            Keys::Found { threshold, .. } => notes.push(format!(
                "A group is shown only if about {threshold} people or more are in it."
            )),
            Keys::Declared(_) if !self.plan.keys.is_empty() => notes.push(
                "Every declared key is shown, and rows with any other key are left out.".into(),
            ),
            Keys::Declared(_) => {}
        }
        notes
    }

    /// Runs the plan. `may_leave` vets the texts of a key that has passed the threshold.
    pub fn run(
        &self,
        table: &Table,
        people: Option<&Column>,
        may_leave: &dyn Fn(Vec<&str>) -> bool,
        rng: &mut impl CryptoRng,
    ) -> Result<Partial> {
        let program = Program::without_limit(&registry::check(&self.plan, &table.schema)?, table);
        let (released, exact) = match (&self.keys, people) {
            // No row's fate hangs on another's, so one pass will do.
            (Keys::Declared(declared), None) => (
                declared.clone(),
                self.tallies(&program, declared.len(), || {
                    declared_slots(&program, declared)
                }),
            ),
            _ => {
                let (keys, mut group_of) = self.assign(&program);
                let sizes = self.bound(&mut group_of, keys.len(), people, rng);
                let (released, mut slot_of) = (
                    self.choose(keys, &sizes, may_leave, rng),
                    vec![DROPPED; sizes.len() + 1],
                );
                for (slot, groups) in released.values().enumerate() {
                    groups
                        .iter()
                        .for_each(|&group| slot_of[group] = slot as u32);
                }
                let slots = |rows: Range<usize>| {
                    kept(
                        group_of[rows]
                            .iter()
                            .map(|&group| entry(&slot_of, group))
                            .enumerate(),
                    )
                };
                let exact = self.tallies(&program, released.len(), || slots);
                (released.into_keys().collect(), exact)
            }
        };
        let mut group = |(slot, key): (usize, Vec<Scalar>)| {
            let states = self
                .outputs
                .iter()
                .zip(&exact)
                .map(|((_, tally, noise), exact)| {
                    noised(
                        tally,
                        *noise,
                        &exact[slot * tally.width()..][..tally.width()],
                        rng,
                    )
                });
            Group {
                key,
                rows: None,
                states: states.collect(),
            }
        };
        Ok(Partial {
            groups: released.into_iter().enumerate().map(&mut group).collect(),
            columns: program.types,
            keys: self
                .plan
                .keys
                .iter()
                .map(|(name, _)| name.clone())
                .collect(),
            metrics: self
                .outputs
                .iter()
                .map(|(output, ..)| output.clone())
                .collect(),
            suppressed: 0,
            may_lack_groups: false,
            under_rules: false,
        })
    }

    /// The keys that occur, and each row's place among them. A row's fate follows from that row alone.
    fn assign(&self, program: &Program) -> (Vec<Option<Vec<Scalar>>>, Vec<u32>) {
        let (mut groups, mut group_of) = (Groups::new(program), vec![0; program.rows]);
        let scan = |(span, own): (usize, &mut [u32])| {
            let (mut groups, first) = (Groups::new(program), span * SPAN);
            own.fill(DROPPED);
            for rows in pieces(0..own.len(), BATCH) {
                let selection = groups.select(program, first + rows.start..first + rows.end);
                selection
                    .offsets
                    .iter()
                    .zip(selection.groups)
                    .for_each(|(&offset, group)| own[rows.start + offset as usize] = group);
            }
            groups
        };
        let spans: Vec<_> = group_of
            .par_chunks_mut(SPAN)
            .enumerate()
            .map(scan)
            .collect();
        let mut adopt = |span: Groups| {
            (0..span.len())
                .map(|group| groups.adopt(&span, group))
                .collect()
        };
        let places: Vec<Vec<_>> = spans.into_iter().map(&mut adopt).collect();
        let eligible = |key: &Vec<Scalar>| match &self.keys {
            Keys::Declared(declared) => declared.binary_search(key).is_ok(),
            Keys::Found { .. } => texts_of(key).map(str::len).sum::<usize>() <= MAX_KEY_BYTES,
        };
        let keys: Vec<_> = (0..groups.len())
            .map(|group| groups.key(program, group).filter(eligible))
            .collect();
        group_of
            .par_chunks_mut(SPAN)
            .zip(places)
            .for_each(|(own, places)| {
                let kept = |place: usize| {
                    if keys[place].is_some() {
                        place as u32
                    } else {
                        DROPPED
                    }
                };
                let places: Vec<_> = places.into_iter().map(kept).chain([DROPPED]).collect();
                own.iter_mut()
                    .for_each(|group| *group = entry(&places, *group));
            });
        (keys, group_of)
    }

    /// The exact tallies of each output, slot by slot. They are integers, so the order of adding changes nothing.
    /// `slotter` makes, for a span, what gives the rows of a batch that count, each with its slot.
    fn tallies<F>(
        &self,
        program: &Program,
        slots: usize,
        slotter: impl Fn() -> F + Sync,
    ) -> Vec<Vec<i128>>
    where
        F: FnMut(Range<usize>) -> Vec<(usize, u32)>,
    {
        let zero = || {
            self.outputs
                .iter()
                .map(|(_, tally, _)| vec![0; tally.width() * slots])
                .collect::<Vec<_>>()
        };
        let scan = |mut exact: Vec<Vec<i128>>, span: Range<usize>| {
            let mut slots_of = slotter();
            for rows in pieces(span, BATCH) {
                let kept = slots_of(rows.clone());
                for (((_, tally, _), arguments), exact) in
                    self.outputs.iter().zip(&program.arguments).zip(&mut exact)
                {
                    let columns: Vec<_> = arguments
                        .iter()
                        .map(|argument| argument.evaluate(rows.clone()))
                        .collect();
                    tally.add_rows(&columns, &kept, exact);
                }
            }
            exact
        };
        let merge = |mut own: Vec<Vec<i128>>, other: Vec<Vec<i128>>| {
            own.iter_mut()
                .flatten()
                .zip(other.iter().flatten())
                .for_each(|(own, other)| *own += other);
            own
        };
        let spans: Vec<_> = pieces(0..program.rows, SPAN).collect();
        spans
            .into_par_iter()
            .fold(zero, scan)
            .reduce_with(merge)
            .unwrap_or_else(zero)
    }

    /// Drops rows at random until each person is within the limits, and counts the people in each group.
    fn bound(
        &self,
        group_of: &mut [u32],
        groups: usize,
        people: Option<&Column>,
        rng: &mut impl CryptoRng,
    ) -> Vec<i128> {
        let mut sizes = vec![0; groups];
        let Some(Column::Texts(people)) = people else {
            group_of
                .iter()
                .filter(|&&group| group != DROPPED)
                .for_each(|&group| sizes[group as usize] += 1);
            return sizes;
        };
        let person = |row: &usize| people.keys().value(*row);
        let mut rows: Vec<_> = (0..group_of.len())
            .filter(|&row| group_of[row] != DROPPED)
            .collect();
        rows.sort_by_key(person);
        let mut joined = HashSet::new();
        for own in rows.chunk_by_mut(|a, b| person(a) == person(b)) {
            own.shuffle(rng);
            joined.clear();
            let mut kept = 0;
            for &row in own.iter() {
                let group = group_of[row];
                if kept < self.rows_per_person
                    && (joined.len() < self.groups_per_person || joined.contains(&group))
                {
                    kept += 1;
                    sizes[group as usize] += i128::from(joined.insert(group));
                } else {
                    group_of[row] = DROPPED;
                }
            }
        }
        sizes
    }

    /// The keys to release, each with the groups that have it.
    fn choose(
        &self,
        keys: Vec<Option<Vec<Scalar>>>,
        sizes: &[i128],
        may_leave: &dyn Fn(Vec<&str>) -> bool,
        rng: &mut impl CryptoRng,
    ) -> BTreeMap<Vec<Scalar>, Vec<usize>> {
        let mut found: BTreeMap<_, Vec<_>> = BTreeMap::new();
        // A group that bounding emptied must have no chance: its key could be one person's, past their limit.
        for (group, key) in keys
            .into_iter()
            .enumerate()
            .filter(|(group, _)| sizes[*group] > 0)
        {
            key.into_iter()
                .for_each(|key| found.entry(key).or_default().push(group));
        }
        match &self.keys {
            Keys::Declared(declared) => {
                let mut all: BTreeMap<_, _> = declared
                    .iter()
                    .map(|key| (key.clone(), Vec::new()))
                    .collect();
                all.extend(found);
                all
            }
            Keys::Found {
                noise,
                threshold,
                most,
            } => {
                let mut noisy = |groups: &[usize]| {
                    noise.add_to(groups.iter().map(|&group| sizes[group]).sum(), rng)
                };
                let mut passed: Vec<_> = found
                    .into_iter()
                    .map(|(key, groups)| (noisy(&groups), key, groups))
                    .filter(|(size, ..)| size >= threshold)
                    .collect();
                passed.sort_by_key(|(size, ..)| -size);
                let largest = passed
                    .into_iter()
                    .take(*most)
                    .map(|(_, key, groups)| (key, groups));
                largest
                    .filter(|(key, _)| may_leave(texts_of(key).collect()))
                    .collect()
            }
        }
    }
}

/// Finds each row's place among the declared keys. A row with any other key is dropped.
fn declared_slots<'a>(
    program: &'a Program,
    declared: &'a [Vec<Scalar>],
) -> impl FnMut(Range<usize>) -> Vec<(usize, u32)> {
    let (mut groups, mut slot_of) = (Groups::new(program), Vec::new());
    move |rows| {
        let selection = groups.select(program, rows);
        let slot = |group| {
            groups
                .key(program, group)
                .and_then(|key| declared.binary_search(&key).ok())
        };
        slot_of.extend(
            (slot_of.len()..groups.len())
                .map(|group| slot(group).map_or(DROPPED, |slot| slot as u32)),
        );
        kept(
            selection
                .offsets
                .iter()
                .zip(&selection.groups)
                .map(|(&offset, &group)| (offset as usize, slot_of[group as usize])),
        )
    }
}

/// The rows that are not dropped. It has no branch, which would be guessed wrong half the time.
fn kept(rows: impl ExactSizeIterator<Item = (usize, u32)>) -> Vec<(usize, u32)> {
    let (mut kept, mut count) = (vec![(0, 0); rows.len()], 0);
    for row in rows {
        kept[count] = row;
        count += usize::from(row.1 != DROPPED);
    }
    kept.truncate(count);
    kept
}

/// A group's entry in a table whose last entry is for the rows that are dropped.
#[inline(always)]
fn entry(table: &[u32], group: u32) -> u32 {
    table[(group as usize).min(table.len() - 1)]
}

pub fn cost(epsilon: Option<f64>, delta: f64) -> Result<Cost> {
    match epsilon {
        Some(epsilon) if EPSILONS.contains(&epsilon) => Ok(Cost::new(epsilon, delta)),
        Some(_) => Err(Error::invalid(format!(
            "epsilon must be from {} to {}",
            EPSILONS.start(),
            EPSILONS.end()
        ))),
        None => Err(Error::invalid(
            "this dataset is private: say what to spend with --epsilon, such as --epsilon 0.5. --dry-run shows the error to expect",
        )),
    }
}

pub fn output(
    name: &str,
    measure: Measure,
    tally: Tally,
    rows: u32,
    cost: Cost,
    shares: usize,
) -> (Output, Tally, Laplace) {
    let noise = Laplace::new(tally.sensitivity() * u128::from(rows), cost, shares);
    (
        Output {
            name: name.into(),
            measure,
            scale: noise.scale() * tally.step(),
            tally: Some(tally.clone()),
        },
        tally,
        noise,
    )
}

/// Floating point starts only here, after the noise.
pub fn noised(tally: &Tally, noise: Laplace, exact: &[i128], rng: &mut impl CryptoRng) -> State {
    let each = |(at, &exact): (usize, &i128)| {
        if at < tally.noisy_width() {
            noise.add_to(exact, rng)
        } else {
            exact
        }
    };
    State::Noisy(
        exact
            .iter()
            .enumerate()
            .map(each)
            .map(|noisy| noisy as f64 * tally.step())
            .collect(),
    )
}

fn tally(metric: &Metric, schema: &Schema) -> Result<Tally> {
    let estimand = registry::find(&metric.measure)?
        .estimand(&metric.measure)
        .map_err(|instead| {
            metric.at.error(format!(
                "a private dataset cannot give this metric; {instead}"
            ))
        })?;
    let bounds = |at: usize| {
        let argument = &metric.arguments[at];
        let stewards = argument
            .column()
            .and_then(|name| schema.field(name)?.bounds);
        let listed = || {
            let values: Vec<_> = categories(argument, schema)?
                .iter()
                .map(as_number)
                .filter(|x| !x.is_nan())
                .collect();
            Some([
                values.iter().copied().reduce(f64::min)?,
                values.iter().copied().reduce(f64::max)?,
            ])
        };
        metric.bounds[at].or(stewards).or_else(listed).filter(|&bounds| usable(bounds)).ok_or_else(|| {
            argument.at.error(match estimand {
                Estimand::Line(_) => "a private fit needs finite bounds for this; end it with { bounds: { outcome: [low, high], TERM: [low, high] } }",
                _ => "a private metric needs finite bounds, the lower first; end it with { bounds: [low, high] }",
            })
        })
    };
    Ok(match estimand {
        Estimand::Count => Tally::Count,
        Estimand::Sum => Tally::Sum(bounds(0)?),
        Estimand::Mean => Tally::Mean(bounds(0)?),
        Estimand::Variance | Estimand::Stddev => Tally::Spread(bounds(0)?),
        Estimand::Histogram(edges) => Tally::Bins(edges.to_vec()),
        Estimand::Quantile(_) => Tally::Ranks(bounds(0)?),
        Estimand::Line(_) => Tally::Products(
            (0..metric.arguments.len())
                .map(bounds)
                .collect::<Result<_>>()?,
        ),
    })
}

/// The values that an expression is declared to have, in key order, if the plan and the schema say so.
fn categories(expr: &Expr, schema: &Schema) -> Option<Vec<Scalar>> {
    let mut values = match (&expr.op, &expr.operands[..]) {
        (Op::Column(name), _) => schema.field(name)?.categories.clone()?,
        (Op::Constant(value), _) => vec![value.clone()],
        (Op::Compare(_) | Op::Not | Op::OneOf(_), _) => {
            vec![Scalar::Boolean(false), Scalar::Boolean(true)]
        }
        (Op::Choose, [_, a, b]) | (Op::And | Op::Or | Op::Coalesce, [a, b]) => {
            [categories(a, schema)?, categories(b, schema)?].concat()
        }
        _ => return None,
    };
    values.sort();
    values.dedup();
    // Booleans among numbers are held as numbers, and would never match their own keys.
    let has = |wanted: fn(&Scalar) -> bool| values.iter().any(wanted);
    let mixed = has(|value| matches!(value, Scalar::Boolean(_)))
        && has(|value| matches!(value, Scalar::Number(_)));
    (!mixed).then_some(values)
}
