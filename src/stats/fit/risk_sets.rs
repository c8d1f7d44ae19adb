//! Cox's partial likelihood: each event is set against those who were still at risk at its time.
//!
//! The rows are sorted by time and swept twice. Going back in time, the risk sets grow, and give
//! the hazard at each event. Going forward, those add up to what each row is expected to have. The
//! information is then one product of columns, as in any other fit, less a term for each event.

use super::glm::{are_within_reach, count_weighted, predictors};
use super::round::Round;
use crate::query::Layout;
use crate::stats::batch::{Batch, Fault, identity};
use crate::stats::moments::{Moments, add_times, long_dot, multiply, shift, triangle};
use crate::stats::statistic::Fitted;

/// A step that goes too far then has a large deviance, and no risk set of no weight.
const LEAST_LOG_RISK: f64 = -200.0;
/// A term with so small a share of its spread inside the risk sets has none but rounding.
const CONSTANT: f64 = 1e-10;

/// The rows of one group, which a round must hold in order to sort them.
pub struct Followed {
    /// With the guess, and no sums yet.
    start: Round,
    /// One for each argument.
    columns: Vec<Vec<f64>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ties {
    Efron,
    Breslow,
    /// Breslow's score, with the variance of drawing without replacement, as in a log-rank test.
    Hypergeometric,
}

/// One row, as it is sorted. The bits of numbers that are not negative sort as they do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    stratum: u64,
    time: u64,
    row: u32,
}

/// The weighted sum of some rows' risks, and of their terms.
#[derive(Clone)]
struct RiskSet {
    risk: f64,
    terms: Vec<f64>,
}

/// What the events at one time add to a row's cumulative hazard.
#[derive(Default)]
struct Jump {
    hazard: f64,
    /// How much less that is for those very events, which leave the risk set by turns.
    spared: f64,
    /// For robust errors.
    centres: Option<Box<Centres>>,
}

/// A jump's parts, each multiplied by the terms' means in its risk set.
struct Centres {
    hazard: Vec<f64>,
    spared: Vec<f64>,
    /// Those means by themselves, averaged over the tied events.
    plain: Vec<f64>,
}

struct Sweep<'a> {
    layout: Layout,
    ties: Ties,
    /// The terms are centred.
    columns: &'a [Vec<f64>],
    /// Each row's weight, times its relative hazard.
    risks: Vec<f64>,
    /// Each row's weight, if it has the event.
    events: Vec<f64>,
    /// Each row's risk, times its cumulative hazard.
    expected: Vec<f64>,
    log_likelihood: f64,
    /// Over the events: the sums of the terms' means in their risk sets, and of those means'
    /// products.
    means: Moments,
    /// For robust errors: the sum of the products of each row's score.
    scores: Option<Moments>,
}

impl Followed {
    pub fn new(layout: Layout, guess: Option<&[f64]>) -> Self {
        Self {
            start: Round::new(layout, guess),
            columns: vec![Vec::new(); layout.outcome + 1],
        }
    }

    pub fn add_batch(groups: &mut [Self], batch: Batch) {
        batch.blocks(|group, columns| {
            groups[group].extend(columns);
            Ok(())
        });
    }

    fn extend(&mut self, columns: &[Vec<f64>]) {
        for (own, more) in self.columns.iter_mut().zip(columns) {
            own.extend_from_slice(more);
        }
    }

    pub fn append(&mut self, later: &Self) {
        self.extend(&later.columns);
    }

    pub fn values(&self) -> usize {
        self.columns.iter().map(Vec::len).sum()
    }

    /// The sums of these rows at the guess. It uses the rows up.
    pub fn round(&mut self, layout: Layout, ties: Ties) -> Result<Round, Fault> {
        let mut columns = std::mem::take(&mut self.columns);
        let mut round = self.start.clone();
        check_follow_up(times(layout, &columns), &columns[layout.outcome])?;
        let weights = layout.weights.map(|at| &columns[at][..]);
        round.n = count_weighted(weights, columns[layout.outcome].len())?;
        centre(&mut columns[..layout.terms]);
        let logs = predictors(layout, &round.coefficients, &columns).ok_or(Fault::Overflow)?;
        let sweep = Sweep::over(layout, ties, &columns, logs, round.scores.take());
        round.moments = sweep.moments();
        round.deviance.add(-2.0 * sweep.log_likelihood);
        round.scores = sweep.scores;
        round.checked()
    }

    pub fn fitted(
        layout: Layout,
        ties: Ties,
        guess: &[f64],
        columns: &[Vec<f64>],
    ) -> Option<Fitted> {
        let logs = predictors(layout, guess, columns).filter(|logs| are_within_reach(logs))?;
        let expected = Sweep::over(layout, ties, columns, logs, None).expected;
        Some(Fitted {
            weights: expected.clone(),
            expected,
        })
    }
}

impl<'a> Sweep<'a> {
    /// `logs` are the rows' linear predictors.
    fn over(
        layout: Layout,
        ties: Ties,
        columns: &'a [Vec<f64>],
        mut logs: Vec<f64>,
        scores: Option<Moments>,
    ) -> Self {
        let highest = logs.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        for log in &mut logs {
            *log = (*log - highest).max(LEAST_LOG_RISK);
        }
        let mut risks: Vec<_> = logs.iter().map(|log| log.exp()).collect();
        let mut events = columns[layout.outcome].clone();
        if let Some(at) = layout.weights {
            multiply(&mut risks, &columns[at]);
            multiply(&mut events, &columns[at]);
        }
        let mut sweep = Self {
            layout,
            ties,
            columns,
            log_likelihood: long_dot(&events, &logs),
            expected: vec![0.0; risks.len()],
            risks,
            events,
            means: Moments::new(layout.terms),
            scores,
        };
        for stratum in sorted(layout, columns).chunk_by(|a, b| a.stratum == b.stratum) {
            let jumps = sweep.go_back(stratum);
            sweep.go_forward(stratum, jumps);
        }
        sweep
    }

    /// The jump at each time of one stratum, the latest first.
    fn go_back(&mut self, stratum: &[Place]) -> Vec<Jump> {
        let mut at_risk = RiskSet::new(self.layout.terms);
        let mut failing = at_risk.clone();
        let mut mean = vec![0.0; self.layout.terms];
        let mut jumps = Vec::new();
        for tied in stratum.chunk_by(|a, b| a.time == b.time).rev() {
            failing.clear();
            let mut count = 0;
            let mut weight = 0.0;
            for place in tied {
                let row = place.row as usize;
                at_risk.add(self.risks[row], self.columns, row);
                if self.events[row] > 0.0 {
                    failing.add(self.risks[row], self.columns, row);
                    count += 1;
                    weight += self.events[row];
                }
            }
            jumps.push(match count {
                0 => Jump::default(),
                _ => self.jump([&at_risk, &failing], count, weight, &mut mean),
            });
        }
        jumps
    }

    /// Takes in `count` tied events of this total `weight`. `mean` is room to work in.
    fn jump(
        &mut self,
        [at_risk, failing]: [&RiskSet; 2],
        count: u32,
        weight: f64,
        mean: &mut [f64],
    ) -> Jump {
        let turns = if self.ties == Ties::Efron { count } else { 1 };
        let share = weight / f64::from(turns);
        // In a log-rank test each risk is 1, so their sum counts the rows.
        let shrunk = match self.ties {
            Ties::Hypergeometric => (at_risk.risk - weight) / (at_risk.risk - 1.0).max(1.0),
            Ties::Efron | Ties::Breslow => 1.0,
        };
        let mut jump = Jump {
            centres: self
                .scores
                .as_ref()
                .map(|_| Centres::new(mean.len()).into()),
            ..Jump::default()
        };
        for turn in 0..turns {
            let gone = f64::from(turn) / f64::from(turns);
            let risk = at_risk.risk - gone * failing.risk;
            let hazard = shrunk * share / risk;
            self.log_likelihood -= share * risk.ln();
            jump.hazard += hazard;
            jump.spared += gone * hazard;
            let mut products = self.means.products.iter_mut();
            for i in 0..mean.len() {
                mean[i] = (at_risk.terms[i] - gone * failing.terms[i]) / risk;
                self.means.means[i] += share * mean[i];
                let scaled = shrunk * share * mean[i];
                for (other, product) in mean[..=i].iter().zip(&mut products) {
                    *product += scaled * other;
                }
            }
            if let Some(centres) = &mut jump.centres {
                add_times(&mut centres.hazard, hazard, mean);
                add_times(&mut centres.spared, gone * hazard, mean);
                add_times(&mut centres.plain, 1.0 / f64::from(turns), mean);
            }
        }
        jump
    }

    fn go_forward(&mut self, stratum: &[Place], jumps: Vec<Jump>) {
        let mut hazard = 0.0;
        let mut centred = vec![0.0; self.layout.terms];
        let times = stratum.chunk_by(|a, b| a.time == b.time);
        for (tied, jump) in times.zip(jumps.into_iter().rev()) {
            hazard += jump.hazard;
            if let Some(centres) = &jump.centres {
                add_times(&mut centred, 1.0, &centres.hazard);
            }
            for place in tied {
                let row = place.row as usize;
                let has_event = self.events[row] > 0.0;
                let spared = if has_event { jump.spared } else { 0.0 };
                self.expected[row] = self.risks[row] * (hazard - spared);
                if self.scores.is_some() {
                    let own = jump.centres.as_deref().filter(|_| has_event);
                    self.add_score(row, &centred, own);
                }
            }
        }
    }

    /// Adds a row's score residual (Lin and Wei, 1989). `own` are those of its event, if it has
    /// one.
    fn add_score(&mut self, row: usize, centred: &[f64], own: Option<&Centres>) {
        let residual = self.events[row] - self.expected[row];
        let terms = self.columns[..self.layout.terms].iter();
        let mut score: Vec<_> = terms.map(|column| residual * column[row]).collect();
        add_times(&mut score, self.risks[row], centred);
        if let Some(own) = own {
            add_times(&mut score, -self.risks[row], &own.spared);
            add_times(&mut score, -self.events[row], &own.plain);
        }
        if let Some(scores) = &mut self.scores {
            scores.weight += 1.0;
            for (i, x) in score.iter().enumerate() {
                add_times(&mut scores.products[triangle(i)..], *x, &score[..=i]);
            }
        }
    }

    /// The information and the gradient, as moments about zero. Their weight is that of the events.
    fn moments(&self) -> Moments {
        let terms = &self.columns[..self.layout.terms];
        let mut moments = Moments::new(terms.len() + 1);
        moments.weight = self.events.iter().sum();
        let mut varying = Vec::new();
        for (i, column) in terms.iter().enumerate() {
            let mut weighted = column.clone();
            multiply(&mut weighted, &self.expected);
            let squares = long_dot(&weighted, column);
            if squares - self.means.product(i, i) <= CONSTANT * squares {
                continue;
            }
            varying.push(i);
            for &j in &varying {
                moments.products[triangle(i) + j] =
                    long_dot(&weighted, &terms[j]) - self.means.product(i, j);
            }
            moments.products[triangle(terms.len()) + i] =
                long_dot(&self.events, column) - self.means.means[i];
        }
        moments
    }
}

impl RiskSet {
    fn new(terms: usize) -> Self {
        Self {
            risk: 0.0,
            terms: vec![0.0; terms],
        }
    }

    fn clear(&mut self) {
        self.risk = 0.0;
        self.terms.fill(0.0);
    }

    #[inline]
    fn add(&mut self, risk: f64, columns: &[Vec<f64>], row: usize) {
        self.risk += risk;
        for (sum, column) in self.terms.iter_mut().zip(columns) {
            *sum += risk * column[row];
        }
    }
}

impl Centres {
    fn new(terms: usize) -> Self {
        Self {
            hazard: vec![0.0; terms],
            spared: vec![0.0; terms],
            plain: vec![0.0; terms],
        }
    }
}

pub fn check_follow_up(times: &[f64], events: &[f64]) -> Result<(), Fault> {
    if times.iter().any(|time| *time < 0.0) {
        return Err(Fault::Unfit("a time must not be negative"));
    }
    if events.iter().any(|event| *event != 0.0 && *event != 1.0) {
        return Err(Fault::Unfit(
            "an event must be 0 or 1; for other codes write a test, as in Surv(time, status == 2)",
        ));
    }
    Ok(())
}

fn times(layout: Layout, columns: &[Vec<f64>]) -> &[f64] {
    layout.time.map_or(&[], |at| &columns[at])
}

fn sorted(layout: Layout, columns: &[Vec<f64>]) -> Vec<Place> {
    let mut places = Vec::new();
    for (row, time) in (0..).zip(times(layout, columns)) {
        let stratum = layout.strata.map_or(0.0, |at| columns[at][row as usize]);
        places.push(Place {
            stratum: identity(stratum),
            time: identity(*time),
            row,
        });
    }
    places.sort_unstable();
    places
}

/// The partial likelihood is the same about any centre, and loses the fewest digits about the mean.
fn centre(terms: &mut [Vec<f64>]) {
    for column in terms {
        let mean = column.iter().sum::<f64>() / column.len() as f64;
        shift(column, mean);
    }
}
