//! A [`Statistic`] without its types, so that the engine and the merge can hold any of them.

use std::any::Any;
use std::marker::PhantomData;

use serde::Deserialize;
use serde_json::{Value, json};

use super::additive::Addends;
use super::batch::{Batch, Fault, Seen, Selection};
use super::private::Estimand;
use super::state::State;
use super::statistic::{Fitted, Mismatch, NextGuess, NoResult, RestsOn, Signature, Statistic};
use crate::query::Measure;

pub trait AnyStatistic: Sync {
    fn signature(&self) -> Signature;
    fn state_name(&self) -> &'static str;
    fn fitted(&self, measure: &Measure, guess: &[f64], columns: &[Vec<f64>]) -> Option<Fitted>;
    fn guess_of(&self, measure: &Measure, state: &State) -> Option<Vec<f64>>;
    fn pools(&self) -> bool;
    fn iterates(&self) -> bool;
    fn check(&self, measure: &Measure) -> Result<(), String>;
    fn rests_on<'a>(&self, measure: &'a Measure) -> RestsOn<'a>;
    fn estimand<'a>(&self, measure: &'a Measure) -> Result<Estimand<'a>, &'static str>;
    fn accumulators(&self, measure: &Measure) -> Box<dyn Accumulators>;
    fn without(
        &self,
        measure: &Measure,
        state: &State,
        is_withheld: &dyn Fn(usize, u64) -> bool,
    ) -> State;
    fn trimmed(&self, measure: &Measure, state: &State) -> State;
    fn coarsened(&self, measure: &Measure, state: &State, least_rows: u64) -> State;
    fn blurred(&self, measure: &Measure, state: &State, blur: f64) -> State;
    /// One site's numbers for a secure sum, if the statistic's states add up. With no state, or an
    /// empty one, they are those of no rows.
    fn addends(
        &self,
        measure: &Measure,
        guess: Option<&[f64]>,
        state: Option<&State>,
    ) -> Option<Addends>;
    /// The state that has these totals, unless one of them is out of range.
    fn of_addends(
        &self,
        measure: &Measure,
        guess: Option<&[f64]>,
        totals: &Addends,
    ) -> Option<State>;
    /// The state of a statistic that has one number for its state.
    fn of_number(&self, x: f64) -> State;
    /// Whether the state, or a part of it, was withheld.
    fn withholds(&self, measure: &Measure, state: &State) -> bool;
    fn rank_error(&self, measure: &Measure, states: &[&State]) -> Option<f64>;
    /// The result of several sites' states together.
    fn result(
        &self,
        measure: &Measure,
        states: &[&State],
    ) -> Result<Result<Value, NoResult>, Mismatch>;
    fn next_guess(
        &self,
        measure: &Measure,
        states: &[&State],
        earlier: Option<&NextGuess>,
    ) -> Result<Option<NextGuess>, Mismatch>;
}

/// One metric's accumulator for each group.
pub trait Accumulators: Any + Send {
    fn add_group(&mut self, guess: Option<&[f64]>);
    fn update(&mut self, columns: &[Vec<f64>], selection: &Selection);
    /// Adds those of a later span, whose groups have these `places` here.
    fn combine(&mut self, later: Box<dyn Accumulators>, places: &[usize]);
    fn held(&self) -> usize;
    /// The number of a group's values, and their state. A metric with no argument has one in each
    /// of the `rows`.
    fn finish(&mut self, group: usize, rows: Option<u64>) -> (u64, Result<State, Fault>);
}

pub struct Erased<S>(PhantomData<fn() -> S>);

struct Groups<S: Statistic> {
    measure: Measure,
    accumulators: Vec<S::Accumulator>,
    seen: Vec<Seen>,
}

impl<S: Statistic> Erased<S> {
    pub const INSTANCE: Self = Self(PhantomData);

    fn encode(state: &S::State) -> State {
        State::Exact(json!({ S::STATE_NAME: state }))
    }

    /// Nothing for a state that holds no numbers.
    fn decode(measure: &Measure, state: &State) -> Result<Option<S::State>, Mismatch> {
        let exact = match state {
            State::Empty | State::Withheld => return Ok(None),
            State::Noisy(_) => return Err(Mismatch),
            State::Exact(exact) => exact.as_object().filter(|entries| entries.len() == 1),
        };
        let decoded =
            exact.and_then(|entries| S::State::deserialize(entries.get(S::STATE_NAME)?).ok());
        decoded
            .filter(|state| S::fits(measure, state))
            .map(Some)
            .ok_or(Mismatch)
    }

    fn changed(
        measure: &Measure,
        state: &State,
        change: impl FnOnce(S::State) -> S::State,
    ) -> State {
        match Self::decode(measure, state) {
            Ok(Some(own)) => Self::encode(&change(own)),
            Ok(None) => state.clone(),
            Err(Mismatch) => State::Withheld,
        }
    }

    fn merged(measure: &Measure, states: &[&State]) -> Result<Option<S::State>, Mismatch> {
        let mut total = None;
        for state in states {
            match (&mut total, Self::decode(measure, state)?) {
                (_, None) => {}
                (None, first) => total = first,
                (Some(total), Some(other)) => S::merge(total, other)?,
            }
        }
        Ok(total)
    }
}

impl<S: Statistic> AnyStatistic for Erased<S> {
    fn state_name(&self) -> &'static str {
        S::STATE_NAME
    }

    fn signature(&self) -> Signature {
        S::SIGNATURE
    }

    fn fitted(&self, measure: &Measure, guess: &[f64], columns: &[Vec<f64>]) -> Option<Fitted> {
        S::fitted(measure, guess, columns)
    }

    fn guess_of(&self, measure: &Measure, state: &State) -> Option<Vec<f64>> {
        let state = Self::decode(measure, state).ok()??;
        S::guess_of(&state).map(<[f64]>::to_vec)
    }

    fn pools(&self) -> bool {
        S::POOLS
    }

    fn iterates(&self) -> bool {
        S::ITERATES
    }

    fn check(&self, measure: &Measure) -> Result<(), String> {
        S::check(measure)
    }

    fn rests_on<'a>(&self, measure: &'a Measure) -> RestsOn<'a> {
        S::rests_on(measure)
    }

    fn estimand<'a>(&self, measure: &'a Measure) -> Result<Estimand<'a>, &'static str> {
        S::estimand(measure)
    }

    fn accumulators(&self, measure: &Measure) -> Box<dyn Accumulators> {
        Box::new(Groups::<S> {
            measure: measure.clone(),
            accumulators: Vec::new(),
            seen: Vec::new(),
        })
    }

    fn without(
        &self,
        measure: &Measure,
        state: &State,
        is_withheld: &dyn Fn(usize, u64) -> bool,
    ) -> State {
        let rest = Self::decode(measure, state)
            .ok()
            .flatten()
            .and_then(|state| S::without(state, is_withheld));
        rest.as_ref().map_or(State::Withheld, Self::encode)
    }

    fn trimmed(&self, measure: &Measure, state: &State) -> State {
        Self::changed(measure, state, |mut own| {
            S::trim(&mut own);
            own
        })
    }

    fn coarsened(&self, measure: &Measure, state: &State, least_rows: u64) -> State {
        Self::changed(measure, state, |own| S::coarsened(measure, own, least_rows))
    }

    fn blurred(&self, measure: &Measure, state: &State, blur: f64) -> State {
        Self::changed(measure, state, |own| S::blurred(measure, own, blur))
    }

    fn addends(
        &self,
        measure: &Measure,
        guess: Option<&[f64]>,
        state: Option<&State>,
    ) -> Option<Addends> {
        let as_additive = S::ADDITIVE?;
        let own = state.and_then(|state| Self::decode(measure, state).ok()?);
        let mut own = own.or_else(|| S::state(measure, &mut S::start(measure, guess), 0).ok())?;
        Some(Addends::of(as_additive(&mut own)))
    }

    fn of_addends(
        &self,
        measure: &Measure,
        guess: Option<&[f64]>,
        totals: &Addends,
    ) -> Option<State> {
        let as_additive = S::ADDITIVE?;
        let mut state = S::state(measure, &mut S::start(measure, guess), 0).ok()?;
        totals
            .read_into(as_additive(&mut state))
            .then(|| Self::encode(&state))
    }

    fn of_number(&self, x: f64) -> State {
        State::Exact(json!({ S::STATE_NAME: x }))
    }

    fn withholds(&self, measure: &Measure, state: &State) -> bool {
        *state == State::Withheld
            || matches!(Self::decode(measure, state), Ok(Some(state)) if S::has_gaps(&state))
    }

    fn rank_error(&self, measure: &Measure, states: &[&State]) -> Option<f64> {
        S::rank_error(&Self::merged(measure, states).ok()??)
    }

    fn result(
        &self,
        measure: &Measure,
        states: &[&State],
    ) -> Result<Result<Value, NoResult>, Mismatch> {
        Ok(match Self::merged(measure, states)? {
            Some(state) => S::result(measure, &state),
            None if states.contains(&&State::Withheld) => Ok(Value::Null),
            None => Ok(S::empty()),
        })
    }

    fn next_guess(
        &self,
        measure: &Measure,
        states: &[&State],
        earlier: Option<&NextGuess>,
    ) -> Result<Option<NextGuess>, Mismatch> {
        let merged = Self::merged(measure, states)?;
        Ok(merged.and_then(|state| S::next_guess(measure, &state, earlier)))
    }
}

impl<S: Statistic> Accumulators for Groups<S> {
    fn add_group(&mut self, guess: Option<&[f64]>) {
        self.accumulators.push(S::start(&self.measure, guess));
        self.seen.push(Seen::default());
    }

    fn update(&mut self, columns: &[Vec<f64>], selection: &Selection) {
        let batch = Batch {
            columns,
            selection,
            seen: &mut self.seen,
        };
        S::update(&self.measure, &mut self.accumulators, batch);
    }

    fn combine(&mut self, later: Box<dyn Accumulators>, places: &[usize]) {
        let later: Box<dyn Any> = later;
        let later = later
            .downcast::<Self>()
            .expect("the spans of one scan have the same metrics");
        for ((accumulator, seen), &place) in
            later.accumulators.into_iter().zip(later.seen).zip(places)
        {
            S::combine(&mut self.accumulators[place], accumulator);
            let own = &mut self.seen[place];
            own.count += seen.count;
            own.fault = own.fault.or(seen.fault);
        }
    }

    fn held(&self) -> usize {
        self.accumulators.iter().map(S::held).sum()
    }

    fn finish(&mut self, group: usize, rows: Option<u64>) -> (u64, Result<State, Fault>) {
        let seen = self.seen[group];
        let count = rows.unwrap_or(seen.count);
        let state = match seen.fault {
            Some(fault) => Err(fault),
            None if count == 0 => Ok(State::Empty),
            None => S::state(&self.measure, &mut self.accumulators[group], count)
                .map(|state| Erased::<S>::encode(&state)),
        };
        (count, state)
    }
}
