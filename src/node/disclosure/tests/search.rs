//! Asks random plans, and solves the answers for one person's value or for a whole 0/1 column.

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use super::analyst::{Analyst, Rules};
use super::questions::{self, Equation, Person, Question, Secret};
use crate::stats::moments::dot;

const PEOPLE: usize = 200;
const SEEDS: std::ops::Range<u64> = 0..6;

/// What follows from a list of equations: an orthonormal basis of them.
#[derive(Default)]
pub struct Knowledge(pub Vec<Equation>);

#[derive(Debug, Default)]
pub struct Findings {
    pub equations: usize,
    /// People whose secret came out right.
    pub solved: usize,
    pub highest_leverage: f64,
    /// The share of a 0/1 column that was guessed right.
    guessed: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum Solving {
    EachAnswerAlone,
    AllTogether,
}

#[test]
fn no_sequence_of_plans_solves_for_one_person() {
    for seed in SEEDS {
        let found = search(seed, Secret::Number, Rules::All, Solving::AllTogether, 300);
        assert!(
            found.equations >= 10,
            "seed {seed} was told next to nothing: {found:?}"
        );
        assert!(
            found.solved == 0 && found.highest_leverage < 0.5,
            "seed {seed}: {found:?}"
        );
    }
}

#[test]
fn no_sequence_of_plans_recovers_a_column_of_zeros_and_ones() {
    for seed in SEEDS {
        let found = search(seed, Secret::Flag, Rules::All, Solving::AllTogether, 300);
        assert!(
            found.equations >= 10,
            "seed {seed} was told next to nothing: {found:?}"
        );
        assert!(
            found.solved == 0 && found.guessed < 0.75,
            "seed {seed}: {found:?}"
        );
    }
}

#[test]
fn without_memory_the_search_solves_for_people_and_most_of_a_column() {
    let found = search(
        0,
        Secret::Number,
        Rules::WithoutMemory,
        Solving::AllTogether,
        300,
    );
    assert!(found.solved > 0, "{found:?}");
    let found = search(
        0,
        Secret::Flag,
        Rules::WithoutMemory,
        Solving::AllTogether,
        900,
    );
    assert!(found.guessed > 0.85, "{found:?}");
}

#[test]
fn one_answer_gives_a_person_away_only_without_the_rule_on_sides_or_on_plain_values() {
    let solved = |rules| search(0, Secret::Number, rules, Solving::EachAnswerAlone, 600).solved;
    assert_eq!(solved(Rules::WithoutMemory), 0);
    assert!(solved(Rules::WithoutSides) > 0);
    assert!(solved(Rules::WithoutPlainValues) > 0);
}

fn search(seed: u64, secret: Secret, rules: Rules, solving: Solving, plans: usize) -> Findings {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let people = questions::people(&mut random, PEOPLE, secret);
    let mut analyst = Analyst::new(&questions::csv(&people), rules);
    let mut knowledge = Knowledge::default();
    let mut found = Findings::default();
    for _ in 0..plans {
        let question = Question::random(&mut random, secret);
        let result = analyst.result(&question.steps());
        for equation in question.equations(&result, &people) {
            let secrets: Vec<_> = people.iter().map(|person| person.secret).collect();
            let truth = dot(&equation.weights, &secrets);
            assert!(
                (truth - equation.total).abs() <= 1e-6 * truth.max(1.0),
                "{}: {result}",
                question.steps()
            );
            knowledge.add(equation);
        }
        if solving == Solving::EachAnswerAlone {
            found.solved += std::mem::take(&mut knowledge).findings(&people).solved;
        }
    }
    match solving {
        Solving::EachAnswerAlone => found,
        Solving::AllTogether => knowledge.findings(&people),
    }
}

impl Knowledge {
    pub fn add(&mut self, mut equation: Equation) {
        let length = dot(&equation.weights, &equation.weights).sqrt();
        // The second pass takes out what rounding left in the first.
        for known in self.0.iter().chain(&self.0) {
            let share = dot(&known.weights, &equation.weights);
            equation.total -= share * known.total;
            for (weight, other) in equation.weights.iter_mut().zip(&known.weights) {
                *weight -= share * other;
            }
        }
        let rest = dot(&equation.weights, &equation.weights).sqrt();
        if rest > 1e-6 * length {
            equation.total /= rest;
            for weight in &mut equation.weights {
                *weight /= rest;
            }
            self.0.push(equation);
        }
    }

    pub fn findings(&self, people: &[Person]) -> Findings {
        let mut found = Findings {
            equations: self.0.len(),
            ..Findings::default()
        };
        for (at, person) in people.iter().enumerate() {
            let mut leverage = 0.0;
            let mut estimate = 0.0;
            // What the equations leave open of a 0/1 value is guessed as a half.
            let mut guess = 0.5;
            for Equation { weights, total } in &self.0 {
                leverage += weights[at].powi(2);
                estimate += weights[at] * total;
                guess += weights[at] * (total - weights.iter().sum::<f64>() / 2.0);
            }
            found.highest_leverage = found.highest_leverage.max(leverage);
            found.solved += usize::from(leverage > 0.999 && (estimate - person.secret).abs() < 0.4);
            found.guessed +=
                f64::from((guess > 0.5) == (person.secret > 0.5)) / people.len() as f64;
        }
        found
    }
}
