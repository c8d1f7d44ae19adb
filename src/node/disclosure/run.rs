//! Scans the table for a guarded plan, and keeps back what may not leave. No exact number leaves by
//! another way.

use std::collections::BTreeMap;
use std::time::Instant;

use futures::FutureExt;

use super::fits::PEOPLE_PER_TERM;
use super::headcount::{self, GroupHeadcount};
use super::misspelt;
use super::people::People;
use super::ruling::{GroupRuling, Ruling, Withheld};
use super::sets::Sets;
use super::steering;
use crate::base::schema::Scalar;
use crate::node::engine::{ExactCell, ExactGroup, Program, scan};
use crate::node::refusal::Refusal;
use crate::query::{Metric, TypedPlan};
use crate::stats::{
    AnyStatistic, Fault, Group, Guess, Output, Partial, RestsOn, Round, Share, State, registry,
    run_rounds,
};

pub struct Job<'a> {
    pub plan: &'a TypedPlan,
    pub sets: &'a Sets,
    pub min_cell: u64,
    pub deadline: Instant,
    /// With these, it is one round of a pooled query. Without, it makes all the rounds that its
    /// fits need.
    pub guesses: Option<&'a [Guess]>,
}

#[derive(Clone, Copy)]
pub enum Scrutiny<'a> {
    /// All the rules, as they were applied to this query.
    Ruled(&'a Ruling),
    /// For a trusted agent: each group and each cell has `min_cell` people.
    SmallCells,
    /// For an answer that the steward will read whole.
    Nothing,
}

/// A plan's numbers, without those that are withheld.
pub struct Disclosed {
    partial: Partial,
    notes: Vec<String>,
}

struct Pass<'a> {
    job: &'a Job<'a>,
    program: Program,
    statistics: Vec<&'static dyn AnyStatistic>,
    scrutiny: Scrutiny<'a>,
    /// Where somebody has several rows, and no ruling has counted them.
    headcounts: Option<BTreeMap<Vec<Scalar>, GroupHeadcount>>,
}

pub fn run(job: &Job, scrutiny: Scrutiny) -> Result<Disclosed, Refusal> {
    let mut program = Program::new(job.plan, &job.sets.table)?;
    if let Scrutiny::Ruled(ruling) = scrutiny {
        program.only = ruling.rows.clone();
    }
    let mut pass = Pass {
        job,
        program,
        statistics: registry::of(&job.plan.source)?,
        scrutiny,
        headcounts: None,
    };
    let mut partial = match job.guesses {
        Some(guesses) => pass.once(guesses)?,
        None => {
            let shares = run_rounds(&mut pass)
                .now_or_never()
                .ok_or(Refusal::Unavailable)??;
            shares
                .into_iter()
                .next()
                .ok_or(Refusal::Unavailable)?
                .partial
        }
    };
    if matches!(scrutiny, Scrutiny::Ruled(_)) {
        steering::screen(&pass.program, job.sets.people(), job.guesses, &mut partial)?;
    }
    if matches!(scrutiny, Scrutiny::SmallCells) && job.guesses.is_some() {
        misspelt::withhold(&mut partial, &job.plan.source, job.sets, job.min_cell)?;
    }
    Ok(Disclosed {
        notes: pass.notes(&partial),
        partial,
    })
}

impl Disclosed {
    pub fn partial(&self) -> &Partial {
        &self.partial
    }

    /// For a proof, which gives the same numbers exactly, and refuses to give others.
    pub fn for_restating(&mut self) -> &mut Partial {
        &mut self.partial
    }

    /// Why something is withheld, and what to ask instead. The wording follows from the plan, never
    /// from a value.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }
}

impl Round for Pass<'_> {
    type Error = Refusal;

    async fn run(&mut self, guesses: Option<Vec<Guess>>) -> Result<Vec<Share>, Refusal> {
        Ok(Share::only(self.once(&guesses.unwrap_or_default())?).into())
    }
}

impl Pass<'_> {
    fn once(&mut self, guesses: &[Guess]) -> Result<Partial, Refusal> {
        let exact = scan(&self.program, guesses, self.job.deadline)?;
        let people = self
            .job
            .sets
            .of(self.program.plan.table.as_deref())?
            .people();
        if matches!(self.scrutiny, Scrutiny::SmallCells)
            && self.headcounts.is_none()
            && people.repeat()
            && !exact
                .iter()
                .all(|group| self.is_surely_large(group, people))
        {
            let rests_on: Vec<_> = (0..self.statistics.len())
                .map(|metric| self.rests_on(metric))
                .collect();
            self.headcounts = Some(headcount::count(
                &self.program,
                &rests_on,
                people,
                self.job.min_cell,
            ));
        }
        let found = exact.len();
        let mut groups = Vec::new();
        for group in exact {
            groups.extend(match self.scrutiny {
                Scrutiny::Ruled(ruling) => self.ruled(group, ruling),
                Scrutiny::SmallCells => self.without_small_cells(group, self.job.min_cell)?,
                Scrutiny::Nothing => self.without_small_cells(group, 1)?,
            });
        }
        let ruling = if let Scrutiny::Ruled(ruling) = self.scrutiny {
            Some(ruling)
        } else {
            None
        };
        let plan = &self.program.plan;
        let outputs = plan.metrics.iter().map(|metric| Output {
            name: metric.name.clone(),
            measure: metric.measure.clone(),
            tally: None,
            scale: 0.0,
        });
        Ok(Partial {
            columns: self.program.types.clone(),
            keys: plan.keys.iter().map(|(name, _)| name.clone()).collect(),
            metrics: outputs.collect(),
            suppressed: if ruling.is_some() {
                0
            } else {
                (found - groups.len()) as u64
            },
            may_lack_groups: ruling.is_some_and(|ruling| ruling.may_lack_groups),
            under_rules: ruling.is_some(),
            groups,
        })
    }

    /// Whether each cell has so many rows that its people need not be counted.
    fn is_surely_large(&self, group: &ExactGroup, people: &People) -> bool {
        let mut cells = group.cells.iter().enumerate();
        people.surely_reach(self.job.min_cell, group.rows)
            && cells.all(|(metric, cell)| {
                let terms = self.program.arguments[metric].len() as u64;
                let enough = self.job.min_cell.max(PEOPLE_PER_TERM * terms);
                !matches!(self.rests_on(metric), RestsOn::Bins(_))
                    && (cell.values == 0 || people.surely_reach(enough, cell.values))
            })
    }

    fn ruled(&self, group: ExactGroup, ruling: &Ruling) -> Option<Group> {
        let GroupRuling {
            key,
            is_counted,
            withheld,
        } = ruling.group(group.key.as_ref()?)?;
        let mut states = Vec::new();
        for (metric, cell) in group.cells.into_iter().enumerate() {
            // A failure of the whole query could be made to hang on one row.
            states.push(match (cell.state, withheld.get(&metric)) {
                (Err(_), _) | (_, Some(Withheld::Whole)) => State::Withheld,
                (Ok(state), Some(Withheld::Bins(bins))) => {
                    let is_withheld = |bin, _| bins.binary_search(&bin).is_ok();
                    self.trimmed(metric, &self.without(metric, &state, &is_withheld))
                }
                (Ok(state), None) => self.trimmed(metric, &state),
            });
        }
        Some(Group {
            key: key.clone(),
            rows: (*is_counted && self.has_a_fit()).then_some(group.rows),
            states,
        })
    }

    fn without_small_cells(
        &self,
        group: ExactGroup,
        min_cell: u64,
    ) -> Result<Option<Group>, Refusal> {
        let key = group
            .key
            .ok_or_else(|| Refusal::LogicFailed("a group key is NaN or infinite".into()))?;
        let headcount = self
            .headcounts
            .as_ref()
            .and_then(|headcounts| headcounts.get(&key));
        let is_large = headcount.map_or(group.rows, |count| count.people.count()) >= min_cell;
        if !is_large && !key.is_empty() {
            return Ok(None);
        }
        let mut states = Vec::new();
        for (metric, ExactCell { values, state }) in group.cells.into_iter().enumerate() {
            let people = headcount.map_or(values, |count| count.cells[metric].count());
            let state =
                state.map_err(|fault| failure(&self.program.plan.metrics[metric], fault))?;
            let measure = &self.program.plan.metrics[metric].measure;
            let least_for_a_fit = PEOPLE_PER_TERM * (measure.terms().len() as u64 + 1);
            // The other sites of a pooled fit go on without this one.
            let can_go_on = self.job.guesses.is_some() || measure.model().is_some();
            states.push(match self.rests_on(metric) {
                _ if people == 0 => State::Empty,
                _ if people < min_cell => State::Withheld,
                RestsOn::Fit if people < least_for_a_fit && can_go_on => State::Withheld,
                RestsOn::Fit if people < least_for_a_fit => {
                    let detail =
                        format!("a fit needs {PEOPLE_PER_TERM} people for each coefficient");
                    return Err(Refusal::EgressViolation(detail.into()));
                }
                RestsOn::Bins(_) => self.without(metric, &state, &|bin, rows| {
                    let counted = headcount.and_then(|count| count.bins.get(&(metric, bin)));
                    (1..min_cell).contains(&counted.map_or(rows, |people| people.count()))
                }),
                RestsOn::Curve(_) => self.coarsened(metric, &state, min_cell),
                _ => state,
            });
        }
        Ok(Some(Group {
            key,
            rows: (is_large && self.has_a_fit()).then_some(group.rows),
            states,
        }))
    }

    fn notes(&self, partial: &Partial) -> Vec<String> {
        let k = self.job.min_cell;
        let mut notes = Vec::new();
        if partial.may_lack_groups {
            notes.push(format!(
                "Some groups may be left out: those of fewer than {k} people, and those from which \
                 a small one, or one person's value, would follow. Fewer keys or wider bands would \
                 bring their people in."
            ));
        }
        if partial.suppressed > 0 && self.job.guesses.is_none() {
            notes.push(format!(
                "{} group(s) of fewer than {k} people were left out.",
                partial.suppressed
            ));
        }
        let mut withholds = false;
        for (metric, output) in partial.metrics.iter().enumerate() {
            let mut states = partial.groups.iter().map(|group| &group.states[metric]);
            if states.any(|state| self.statistics[metric].withholds(&output.measure, state)) {
                withholds = true;
                let why = if partial.under_rules {
                    reason(self.rests_on(metric), k)
                } else if matches!(self.rests_on(metric), RestsOn::Fit) {
                    format!(
                        "it would rest on fewer than {k} people (min_cell), or on fewer than \
                         {PEOPLE_PER_TERM} for each coefficient"
                    )
                } else {
                    format!("it would rest on fewer than {k} people (min_cell)")
                };
                // Other sites may still give a pooled result its value.
                let fate = match self.job.guesses {
                    Some(_) => "withheld",
                    None => "withheld, and null,",
                };
                notes.push(format!("`{}` is {fate} where {why}.", output.name));
            }
        }
        if partial.under_rules && withholds {
            notes.push(format!(
                "A number is also withheld if a test in it sets a few people apart or adds a small \
                 column to a large one, or if it could \
                 be combined with this answer or your earlier ones to single somebody out. Ask \
                 about sets that have {k} people or more on each side and between any two, keep to the \
                 thresholds that you have used, leave out of every query any few who lack a value, or ask \
                 for the steward's review."
            ));
        }
        let has_holes = withholds || (partial.may_lack_groups && partial.groups.is_empty());
        if has_holes
            && self.job.guesses.is_some()
            && misspelt::could_have_one(&self.job.plan.source, self.job.sets)
        {
            notes.push(
                "A number is also withheld if its test misses a rare label only for its case or \
                 spacing. Test the column in lower case, or ask the steward to recode it."
                    .into(),
            );
        }
        notes
    }

    fn rests_on(&self, metric: usize) -> RestsOn<'_> {
        self.statistics[metric].rests_on(&self.program.plan.metrics[metric].measure)
    }

    fn has_a_fit(&self) -> bool {
        (0..self.statistics.len()).any(|metric| matches!(self.rests_on(metric), RestsOn::Fit))
    }

    fn trimmed(&self, metric: usize, state: &State) -> State {
        self.statistics[metric].trimmed(&self.program.plan.metrics[metric].measure, state)
    }

    /// A curve with enough people in each interval. A site's own median is no part of a pooled one.
    fn coarsened(&self, metric: usize, state: &State, min_cell: u64) -> State {
        let measure = &self.program.plan.metrics[metric].measure;
        let rows = min_cell.saturating_mul(self.job.sets.people().most_rows as u64);
        let state = self.statistics[metric].coarsened(measure, state, rows);
        match self.job.guesses {
            Some(_) => self.trimmed(metric, &state),
            None => state,
        }
    }

    fn without(
        &self,
        metric: usize,
        state: &State,
        is_withheld: &dyn Fn(usize, u64) -> bool,
    ) -> State {
        self.statistics[metric].without(
            &self.program.plan.metrics[metric].measure,
            state,
            is_withheld,
        )
    }
}

fn failure(metric: &Metric, fault: Fault) -> Refusal {
    Refusal::LogicFailed(format!("`{}`: {fault}", metric.name).into())
}

/// It names every rule that could apply, since naming the one that did would tell something.
fn reason(rests_on: RestsOn, k: u64) -> String {
    match rests_on {
        RestsOn::Presence | RestsOn::DistinctValues => {
            format!("it would count fewer than {k} people (min_cell), or tell where they are")
        }
        RestsOn::Powers(_) => format!(
            "it, or a side of a test or of a 0/1 value in it, would rest on fewer than {k} people \
             (min_cell), where two people make up most of it, or where a value is not finite. A skewness needs 30 people. Try \
             larger groups, or a median"
        ),
        RestsOn::Rank(_) => format!(
            "fewer than {k} people (min_cell) share it or lie on one side of it, or where you have \
             had one quantile for every 10 of its people. Ask for a \
             percentile nearer the middle, such as quantile(f, 0.05) or quantile(f, 0.95), or for \
             a histogram if the value has several columns"
        ),
        RestsOn::Knots => format!(
            "fewer than {k} people (min_cell) lie on each side of the site's own median, or the \
             value has several columns. Try larger groups, or a histogram"
        ),
        RestsOn::Bins(_) => format!(
            "a bin has fewer than {k} people (min_cell), and so are the bins from which such a one \
             would follow. Try wider bins"
        ),
        RestsOn::Curve(_) => format!(
            "fewer than {k} people (min_cell) have the event or lack it, just a few lack a \
             time, or the time is more than a column or a difference of two"
        ),
        RestsOn::Products | RestsOn::Fit => format!(
            "a side of a 0/1 term has fewer than {k} people (min_cell), a coefficient fewer than \
             {PEOPLE_PER_TERM}, one person steers it, it drops just a few people for missing \
             values, a value does not suit it, or with your earlier fits it would tell of one \
             person. Try fewer terms, merged levels or a log. Filter out the rows that lack a value \
             in all your queries alike, or ask the sites as a consortium"
        ),
    }
}
