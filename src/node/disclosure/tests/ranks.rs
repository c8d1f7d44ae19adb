//! Searches what pooled quantiles and rank tests tell for one person's value or rank.

use std::collections::BTreeSet;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::analyst::{Analyst, Rules};
use super::questions::{self, Equation, Person, Secret, Test};
use super::search::Knowledge;
use crate::query::{Expr, Measure, Plan};
use crate::stats::ranks::{ranks_measure, with_pooled_quantiles};
use crate::stats::{Guess, Partial, Share, finish};
use crate::study::metric;

const PEOPLE: usize = 200;
const MIN_CELL: usize = 5;

/// People whose secrets all differ, so that each value is one person's.
fn people(random: &mut ChaCha8Rng) -> Vec<Person> {
    let mut people = questions::people(random, PEOPLE, Secret::Number);
    for (at, person) in people.iter_mut().enumerate() {
        person.secret += at as f64 / 1000.0;
    }
    people
}

/// The values that a site tells for a pooled quantile of those who pass `test`.
fn told(analyst: &mut Analyst, test: &str, value: &str, window: Option<[f64; 2]>) -> Vec<f64> {
    let steps = format!("where(r => {test}).aggregate({{ x: quantile(r => {value}, 0.5) }})");
    let plan = with_pooled_quantiles(&analyst.plan(&steps));
    let guess = window.map(|window| json!({ "key": [], "metric": 0, "coefficients": window }));
    let guess = guess.map(|guess| serde_json::from_value::<Guess>(guess).expect("a guess"));
    let share = json!(analyst.share(&plan, guess.as_slice()));
    let knots = share["groups"][0]["states"][0]["sketches"]["sites"][0]["knots"].as_array();
    let values = knots.into_iter().flatten().map(|knot| knot[1].as_f64());
    values.map(|value| value.expect("a number")).collect()
}

#[test]
fn a_pooled_quantile_tells_only_values_with_people_on_each_side_whatever_window_is_asked() {
    let faults = |rules| {
        let mut random = ChaCha8Rng::seed_from_u64(0);
        let people = people(&mut random);
        let mut analyst = Analyst::new(&questions::csv(&people), rules);
        let mut values = 0;
        let mut faults = 0;
        for _ in 0..100 {
            let test = Test::random(&mut random, 1);
            let low = f64::from(random.random_range(100..350));
            let window = random.random::<bool>().then_some([low, low + 60.0]);
            let told = told(&mut analyst, &test.text(), "r.y", window);
            let own = people.iter().filter(|person| test.holds(person));
            let own: Vec<_> = own.map(|person| person.secret).collect();
            let mut ranks = vec![0];
            ranks.extend(told.iter().map(|x| own.iter().filter(|y| *y < x).count()));
            ranks.push(own.len().saturating_sub(1));
            let are_apart = ranks.windows(2).all(|pair| pair[1] >= pair[0] + MIN_CELL);
            values += told.len();
            faults += usize::from(!told.is_empty() && !are_apart);
        }
        assert!(values > 50, "only {values} values were told");
        faults
    };
    assert_eq!(faults(Rules::All), 0);
    assert!(faults(Rules::WithoutSides) > 0);
}

#[test]
fn pooled_quantiles_in_other_orders_tell_no_more_values_than_quantiles_would() {
    let found = |rules| {
        let people = people(&mut ChaCha8Rng::seed_from_u64(1));
        let mut analyst = Analyst::new(&questions::csv(&people), rules);
        let mut values = BTreeSet::new();
        for value in ["r.y", "-r.y", "Math.log(r.y)", "(r.y - 250) ** 2"] {
            let told = told(&mut analyst, "r.age > 0", value, None);
            values.extend(told.iter().map(|x| x.abs().to_bits()));
        }
        values.len()
    };
    assert!((10..=PEOPLE / 10).contains(&found(Rules::All)));
    assert!(found(Rules::WithoutMemory) > PEOPLE / 10);
}

/// A Table 1's plan for the rank test of `y` between the two sides of `test`.
fn rank_plan(analyst: &Analyst, filter: &str, test: &str) -> Plan {
    let steps = format!(
        "where(r => {filter}).groupBy({{ side: r => {test} }}).aggregate({{ n: count() }})"
    );
    let ranks = |measure: Measure| metric("ranks", measure, vec![Expr::of_column("y")]);
    Plan {
        metrics: vec![ranks(ranks_measure(true))],
        ..analyst.plan(&steps)
    }
}

/// Whether both sides' ranks are exact, so that the test gives the sum of one side's.
fn is_exact(share: Option<Partial>) -> bool {
    let Some(share) = share else {
        return false;
    };
    let finished = finish(&Share::only(share)).expect("a result");
    let rows = finished.result.as_array().expect("rows");
    let shown = rows.iter().filter(|row| row["ranks"] != Value::Null);
    shown.count() == 2 && finished.rank_errors.is_empty()
}

#[test]
fn no_sequence_of_rank_tests_solves_for_one_persons_rank() {
    let search = |seed, rules| {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut people = people(&mut random);
        let mut analyst = Analyst::new(&questions::csv(&people), rules);
        let secrets: Vec<_> = people.iter().map(|person| person.secret).collect();
        for person in &mut people {
            person.secret = secrets.iter().filter(|y| **y < person.secret).count() as f64;
        }
        let mut knowledge = Knowledge::default();
        for _ in 0..300 {
            let test = Test::random(&mut random, 1);
            let plan = rank_plan(&analyst, "r.age > 0", &test.text());
            if is_exact(analyst.share(&plan, &[])) {
                let passing = people.iter().filter(|person| test.holds(person));
                knowledge.add(Equation {
                    weights: people.iter().map(|it| test.holds(it).into()).collect(),
                    total: passing.map(|person| person.secret).sum(),
                });
            }
        }
        knowledge.findings(&people)
    };
    for seed in 0..3 {
        let found = search(seed, Rules::All);
        assert!(found.equations >= 3, "{found:?}");
        assert!(
            found.solved == 0 && found.highest_leverage < 0.5,
            "{found:?}"
        );
    }
    assert!(search(0, Rules::WithoutMemory).solved > 0);
}

#[test]
fn a_rank_test_against_a_chosen_range_of_the_same_column_is_not_exact() {
    let people = people(&mut ChaCha8Rng::seed_from_u64(2));
    let is_exact_among = |filter| {
        let mut analyst = Analyst::new(&questions::csv(&people), Rules::All);
        let plan = rank_plan(&analyst, filter, "r.sex === 1");
        is_exact(analyst.share(&plan, &[]))
    };
    assert!(is_exact_among("r.sex === 1 || r.height >= 175"));
    // It would count the men who are above that range, however few they are.
    assert!(!is_exact_among("r.sex === 1 || (r.y >= 260 && r.y < 330)"));
}
