//! Ordinary JavaScript on a private table, as private plans. `docs/privacy.md` has the argument.
//!
//! The logic never gets a row, or any fact about one. It runs first on made-up figures, which shows
//! the plans that it needs. Those share the query's epsilon. Then it runs on their noisy answers,
//! and again on other figures within their intervals, which shows how sure its result is.

mod batch;
mod estimates;
mod levels;
mod need;
mod spread;
mod survey;
mod teller;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use rand::rngs::ChaCha8Rng;
use rand::seq::index;
use rand::{CryptoRng, SeedableRng};
use serde_json::Value;

use super::cuts::rows_lost;
use super::keys::MayLeave;
use super::people::{Capping, SharedCap};
use super::plan::PrivatePlan;
use crate::base::error::{Code, Error};
use crate::base::policy::Cost;
use crate::base::util::{clipped, json_text, sha256_hex};
use crate::node::refusal::Refusal;
use crate::node::sandbox::{Sandbox, Task, Unsplit};
use crate::node::table::{Column, Table};
use crate::protocol::receipt::Reading;
use crate::stats::private::second::Population;
use crate::stats::{Partial, Share, attach_capped, finish};
use batch::Batch;
use estimates::{Answered, Estimates, Scenario, Supposing};
use spread::{Runs, Spread, has_a_test, keep_agreed_labels};
use survey::Survey;
use teller::Runner;

/// Up to this many figures, every corner is tried.
const FEW_FIGURES: usize = 4;
/// With more, at least this many pairs of opposite corners are chosen at random.
const RANDOM_PAIRS: u32 = 7;
/// The runs between opposite corners, for a result that has a test in it.
const POINTS_BETWEEN: usize = 40;
/// All runs on the noisy figures together may take this many times the table's `time_ms`.
const TIME_LIMITS: u32 = 8;
/// Noise alone puts a count this many of its margins above zero about 3 times in 10,000.
const MARGINS_BEYOND_DOUBT: f64 = 2.5;
const MAX_NOTE_CHARS: usize = 500;

pub struct Script {
    batches: Vec<Batch>,
    /// The plans leave out the rows that lack a value in one of these columns.
    complete: BTreeSet<String>,
}

/// What the logic makes of its plans' answers.
pub struct Concluded {
    pub reading: Reading,
    pub notes: Vec<String>,
}

impl Script {
    /// It reads no row, so whatever it refuses is free.
    pub fn new(task: &Task, sandbox: &Sandbox) -> Result<Self, Refusal> {
        let Survey { needs, complete } = Survey::of(task, sandbox)?;
        Ok(Self {
            batches: batch::gather(needs, &complete, task)?,
            complete,
        })
    }

    pub fn plans(&self) -> impl Iterator<Item = &PrivatePlan> {
        self.batches.iter().map(|batch| &batch.plan)
    }

    pub fn cost(&self) -> Cost {
        let mut all = Cost::default();
        for cost in self.plans().map(PrivatePlan::cost) {
            all.micro_epsilon += cost.micro_epsilon;
            all.pico_delta += cost.pico_delta;
        }
        all
    }

    /// The answer of each of its plans. All are of the same people, so that they can be combined.
    pub fn run(
        &self,
        table: &Table,
        people: Option<&Column>,
        may_leave: MayLeave,
        rng: &mut impl CryptoRng,
    ) -> Result<Vec<Partial>, Error> {
        let mut shared = SharedCap::default();
        let mut partials = Vec::new();
        for plan in self.plans() {
            let capping = match self.batches.len() {
                1 => Capping::Own,
                _ => Capping::Shared(&mut shared),
            };
            partials.push(plan.run_with(capping, table, people, may_leave, rng)?);
        }
        Ok(partials)
    }

    /// Names its plans. Another release may split the same logic into others.
    pub fn digest(&self) -> String {
        let needs = self.batches.iter().flat_map(|batch| &batch.needs);
        sha256_hex(json_text(&needs.map(need::Need::name).collect::<Vec<_>>()))
    }

    /// What an analyst must know to read the answer. It follows from public values alone.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = vec![
            "The logic ran on the noisy answers of private plans. What the noise could change \
             entirely is null. The same question as a plan has narrower intervals."
                .into(),
        ];
        if self
            .batches
            .iter()
            .any(|batch| !batch.needs[0].keys.is_empty())
        {
            notes.push(
                "Groups of few people are left out, and the rest are in the order of their keys. A list that a \
                 test of noisy numbers chose may lack some more."
                    .into(),
            );
        }
        if !self.complete.is_empty() {
            notes.push(format!(
                "The logic does not allow for missing values in {}. Any rows with one are too few \
                 to show through the noise, and are left out.",
                self.complete_columns()
            ));
        }
        notes
    }

    /// `partials` are its plans' answers. This is post-processing: it reads no row.
    pub fn conclude(
        &self,
        partials: &[&Partial],
        task: &Task,
        sandbox: &Sandbox,
    ) -> Result<Concluded, Refusal> {
        let mut wholes = partials.iter().filter(|partial| partial.keys.is_empty());
        if wholes.any(|partial| rows_lost(partial).is_some()) {
            let Spread { result, intervals } = Spread::unknown();
            return Ok(Concluded {
                reading: Reading {
                    result,
                    intervals: Some(intervals),
                },
                notes: Vec::new(),
            });
        }
        let mut answers = Vec::new();
        let mut notes = BTreeSet::new();
        for (batch, &partial) in self.batches.iter().zip(partials) {
            let finished = finish(&Share::only(partial.clone())).map_err(Refusal::fault)?;
            notes.extend(finished.notes.iter().map(ToString::to_string));
            answers.push(Answered {
                batch,
                partial,
                finished,
            });
        }
        let time = Duration::from_millis(task.policy.limits.time_ms) * TIME_LIMITS;
        let runner = Runner {
            task,
            sandbox,
            complete: &self.complete,
            deadline: Instant::now() + time,
        };
        let Spread {
            mut result,
            mut intervals,
        } = self.spread(&answers, Population::Capped, runner)?;
        if task.policy.people_may_repeat() {
            let capped = intervals;
            intervals = self.spread(&answers, Population::Table, runner)?.intervals;
            keep_agreed_labels(&mut result, &capped, &intervals);
            if !attach_capped(&mut intervals, &capped) {
                let text = clipped(&json_text(&capped), MAX_NOTE_CHARS);
                notes.insert(format!(
                    "For the rows that were kept, the intervals are {text}."
                ));
            }
        }
        Ok(Concluded {
            reading: Reading {
                result,
                intervals: Some(intervals),
            },
            notes: notes.into_iter().collect(),
        })
    }

    fn spread(
        &self,
        answers: &[Answered],
        population: Population,
        runner: Runner,
    ) -> Result<Spread, Refusal> {
        let mut estimates = Estimates::new(answers, population, &runner.task.table.schema)?;
        let incomplete = batch::incomplete_rows(&self.complete);
        if let Some(rows) = incomplete.and_then(|need| estimates.first(&need)) {
            if rows.stands_out(MARGINS_BEYOND_DOUBT) {
                return Err(self.lacks_values(rows.value).into());
            }
            // An even number keeps the middle of each count whole.
            estimates.allow_for(2.0 * (rows.high / 2.0).ceil());
        }
        let result = run(runner, &estimates, Scenario::Estimated)?.map_err(|why| {
            Error::new(
                Code::LogicFailed,
                format!("the epsilon is spent, and the logic failed on the noisy numbers: {why}"),
            )
        })?;
        let mut scenarios = Runs {
            middle: Scenario::Middle,
            corners: corners(estimates.figures()),
            inside: Vec::new(),
            filled: Vec::new(),
            traced: Vec::new(),
            doubts_zeros: estimates.has_groups() || !self.complete.is_empty(),
        };
        // A test can fail at both ends and hold between them. Most labels of groups are only keys.
        if has_a_test(&result, !estimates.has_groups()) {
            scenarios.inside = between(&scenarios.corners);
        }
        if estimates.has_groups() {
            scenarios.filled = vec![Scenario::Filled];
            scenarios.traced = vec![Scenario::Traced(-1.0), Scenario::Traced(1.0)];
        }
        // Where the logic fails, it has no number for any of its outputs.
        let runs = scenarios.try_map(|scenario| {
            run(runner, &estimates, scenario.clone()).map(Result::unwrap_or_default)
        })?;
        Ok(Spread::of(&result, &runs.map(|run| run)))
    }

    fn lacks_values(&self, rows: f64) -> Error {
        Error::invalid(format!(
            "about {rows} rows lack a value in {}, and the logic does not allow for that: \
             JavaScript adds and orders a missing cell as 0. The epsilon is spent. Leave such rows \
             out with .filter(r => r.x !== null), or say what they count as, as in (r.x ?? 0)",
            self.complete_columns()
        ))
    }

    fn complete_columns(&self) -> String {
        let names: Vec<_> = self
            .complete
            .iter()
            .map(|name| format!("`{name}`"))
            .collect();
        clipped(&names.join(" or "), MAX_NOTE_CHARS)
    }
}

/// The logic's result, or why it has none. Lack of time is no fault of the figures, and a refusal.
fn run(
    runner: Runner,
    estimates: &Estimates,
    scenario: Scenario,
) -> Result<Result<Value, String>, Refusal> {
    let mut source = Supposing {
        estimates,
        scenario,
    };
    match runner.run(&mut source).map_err(|failure| failure.why) {
        Ok(result) => Ok(Ok(result)),
        Err(Unsplit::Failed(refusal)) => Err(refusal),
        Err(_) if Instant::now() >= runner.deadline => Err(Error::new(
            Code::LimitExceeded,
            "finding the intervals of this logic took too long. The epsilon is spent, and the same \
             query again is free. With many groups, write a plan",
        )
        .into()),
        Err(Unsplit::Stuck(why)) => Ok(Err(why)),
        Err(Unsplit::Missing(error)) => Ok(Err(error.to_string())),
    }
}

/// Pairs of opposite corners. The first has all figures at one end, as a bias in each could.
fn corners(figures: usize) -> Vec<Scenario> {
    // Each bit of a figure's pattern says at which end it is in one of the other pairs. No two have
    // the same, or their difference would never move.
    let pairs;
    let patterns;
    if figures <= FEW_FIGURES {
        // These count in binary.
        pairs = (1 << figures.saturating_sub(1)) - 1;
        patterns = [0b000_0000, 0b101_0101, 0b110_0110, 0b111_1000].to_vec();
    } else {
        pairs = RANDOM_PAIRS.max(figures.ilog2() + 2);
        patterns = index::sample(&mut ChaCha8Rng::seed_from_u64(0), 1 << pairs, figures).into_vec();
    }
    let mut corners = Vec::new();
    for pair in 0..=pairs {
        for end in [0, 1] {
            let is_high = patterns
                .iter()
                .map(|pattern| (pattern << 1 >> pair) & 1 == end);
            corners.push(Scenario::Corner(is_high.collect()));
        }
    }
    corners
}

/// Points on the lines between opposite corners, each at another distance along its line.
fn between(corners: &[Scenario]) -> Vec<Scenario> {
    let mut points = Vec::new();
    for (step, corner) in corners
        .iter()
        .step_by(2)
        .cycle()
        .take(POINTS_BETWEEN)
        .enumerate()
    {
        if let Scenario::Corner(is_high) = corner {
            let share = (step as f64 + 0.5) / POINTS_BETWEEN as f64;
            points.push(Scenario::Between(is_high.clone(), share));
        }
    }
    points
}
