//! What a statistic must say of itself. Each file in `statistics/` implements this, and `registry`
//! lists them.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::additive::AsAdditive;
use super::batch::{Batch, Fault};
use super::moments::{add_times, multiply};
use super::private::Estimand;
use crate::query::{Layout, Measure, Takes};

pub trait Statistic: 'static {
    const SIGNATURE: Signature;
    /// The key under which its state travels. It stands in saved receipts, so it never changes.
    const STATE_NAME: &str;
    /// Whether states merge exactly. If not, each site's own result is given.
    const POOLS: bool = true;
    /// Whether its result takes several passes over the rows. See [`next_guess`](Self::next_guess).
    const ITERATES: bool = false;

    /// What a scan keeps of one group's rows.
    type Accumulator: Send;
    /// One site's share of one group's result.
    type State: Serialize + DeserializeOwned;

    /// Why it cannot be computed with this parameter, if it cannot.
    fn check(_measure: &Measure) -> Result<(), String> {
        Ok(())
    }

    /// The people that its numbers rest on, for the disclosure rules.
    fn rests_on(measure: &Measure) -> RestsOn<'_>;

    /// What private mode estimates for it, or else what to ask instead.
    fn estimand(measure: &Measure) -> Result<Estimand<'_>, &'static str>;

    fn start(measure: &Measure, guess: Option<&[f64]>) -> Self::Accumulator;

    fn update(measure: &Measure, groups: &mut [Self::Accumulator], batch: Batch);

    /// Adds what a later span of rows came to.
    fn combine(own: &mut Self::Accumulator, later: Self::Accumulator);

    /// How many of the rows' values it holds, if it must hold them.
    fn held(_own: &Self::Accumulator) -> usize {
        0
    }

    /// `count` is at least 1.
    fn state(
        measure: &Measure,
        own: &mut Self::Accumulator,
        count: u64,
    ) -> Result<Self::State, Fault>;

    /// The state without the parts that are withheld, by their number and their count of rows.
    /// A state that has no parts is withheld whole.
    fn without(
        _state: Self::State,
        _is_withheld: &dyn Fn(usize, u64) -> bool,
    ) -> Option<Self::State> {
        None
    }

    /// Blanks what no result needs of a state, for an agent that is under the disclosure rules.
    fn trim(_state: &mut Self::State) {}

    /// Whether some part of the state was withheld.
    fn has_gaps(_state: &Self::State) -> bool {
        false
    }

    /// Whether a state that a peer sent has the shape that this measure gives.
    fn fits(_measure: &Measure, _state: &Self::State) -> bool {
        true
    }

    /// The state as numbers that add up, if it is that. A consortium needs it, and then calls
    /// [`state`](Self::state) with a count of 0 too.
    const ADDITIVE: AsAdditive<Self::State> = None;

    /// Adds another site's share.
    fn merge(own: &mut Self::State, other: Self::State) -> Result<(), Mismatch>;

    fn result(measure: &Measure, state: &Self::State) -> Result<Value, NoResult>;

    /// By how many percentiles the result may be off, if it is a rank that is not exact.
    fn rank_error(_state: &Self::State) -> Option<f64> {
        None
    }

    /// The result where no row has a value.
    fn empty() -> Value {
        Value::Null
    }

    /// For a curve: the state with its intervals merged until each has this many rows, or none.
    fn coarsened(_measure: &Measure, state: Self::State, _least_rows: u64) -> Self::State {
        state
    }

    /// The state with noise on its sums, for a round whose guess is within `blur` of the last one.
    fn blurred(_measure: &Measure, state: Self::State, _blur: f64) -> Self::State {
        state
    }

    /// The coefficients at which a round of a fit was made.
    fn guess_of(_state: &Self::State) -> Option<&[f64]> {
        None
    }

    /// What a fit makes of each row at `guess`, given a column for each argument. There is nothing
    /// for a guess that is so far out that a round would sort the rows by a threshold.
    fn fitted(_measure: &Measure, _guess: &[f64], _columns: &[Vec<f64>]) -> Option<Fitted> {
        None
    }

    /// Where to evaluate the next round, given all sites' shares of this one, and what this gave
    /// for the round before.
    fn next_guess(
        _measure: &Measure,
        _state: &Self::State,
        _earlier: Option<&NextGuess>,
    ) -> Option<NextGuess> {
        None
    }
}

/// How a plan calls a statistic.
pub struct Signature {
    /// Its name on the wire.
    pub name: &'static str,
    /// A call with every argument, such as `quantile(r => value, 0.5)`.
    pub usage: &'static str,
    /// What a steward reads before its arguments, such as `the average of`.
    pub words: &'static str,
    pub arguments: Arguments,
    pub takes: Takes,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Arguments {
    NoneOrOne,
    One,
    Two,
    OneAndNumber,
    OneAndNumbers,
    /// An outcome, and terms with names. The plan holds the terms first.
    Model,
    /// Those that a [`Model`](crate::query::Model) lists. Only a study asks for it.
    Formula,
    /// A time and an event, and the times to give a curve at. Only a study asks for it.
    Curve,
}

/// What a statistic's numbers are made of, and so whom they could give away.
#[derive(Clone, Copy)]
pub enum RestsOn<'a> {
    /// How many rows have a value.
    Presence,
    /// How many different values there are.
    DistinctValues,
    /// The sums of the value's powers, up to this one.
    Powers(u8),
    /// The value with this share of the others below it.
    Rank(f64),
    /// The values at some of the ranks that `ranks::coarse_ranks` lists.
    Knots,
    /// How many values lie below the first of these edges, between each two, and above the last.
    Bins(&'a [f64]),
    /// The sums of the products of each two arguments.
    Products,
    /// Those sums, solved for a coefficient of each term.
    Fit,
    /// Those with an event, and those without, between each two of these times.
    Curve(&'a [f64]),
}

/// Some states cannot be shares of one result.
pub struct Mismatch;

/// Why a state gives no result, as the end of "it is null where ...".
pub struct NoResult(pub &'static str);

pub struct NextGuess {
    pub coefficients: Vec<f64>,
    /// How far the final guess may still be from this one, in the linear predictor.
    pub blur: f64,
    /// Another round would change nothing, or nothing for the better.
    pub is_final: bool,
    /// Where to go back to, if this guess turns out worse.
    pub foothold: Option<Foothold>,
}

/// The best round of a fit so far.
#[derive(Clone)]
pub struct Foothold {
    pub coefficients: Vec<f64>,
    pub rows: u64,
    /// Its deviance is at most this.
    pub deviance: f64,
}

/// Two numbers for each row of a fit. Both are multiplied by the row's own weight, if it has one.
pub struct Fitted {
    /// What its outcome is expected to be.
    pub expected: Vec<f64>,
    /// What it weighs in the round's products.
    pub weights: Vec<f64>,
}

impl Fitted {
    /// Each row's outcome, times its own weight, less what was expected.
    pub fn residuals(&self, layout: Layout, columns: &[Vec<f64>]) -> Vec<f64> {
        let mut residuals = columns[layout.outcome].clone();
        if let Some(at) = layout.weights {
            multiply(&mut residuals, &columns[at]);
        }
        add_times(&mut residuals, -1.0, &self.expected);
        residuals
    }
}

impl Signature {
    /// The name by which a plan calls it.
    pub fn function(&self) -> &'static str {
        self.usage.split('(').next().unwrap_or(self.name)
    }
}
