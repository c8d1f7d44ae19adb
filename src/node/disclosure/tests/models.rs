//! A client that is written to misuse fits and curves: it chooses its own guesses, offsets, weights
//! and times, knows every column but `chol`, and solves what it is told for that.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use super::questions::{Equation, Person};
use super::search::{Findings, Knowledge};
use crate::base::logic::Logic;
use crate::base::shape::Shape;
use crate::node::disclosure::history::History;
use crate::node::disclosure::judge::judge;
use crate::node::disclosure::parts::Parts;
use crate::node::disclosure::{Job, Outline, Scrutiny, Sets, run};
use crate::node::sources::Reading;
use crate::node::table::Table;
use crate::query::Plan;
use crate::stats::moments::{Moments, dot};
use crate::stats::{Guess, Partial, Round, Share, State, finish, registry, run_rounds};
use crate::study::{Family, Fit, Program, Progress, Setting, Survival};

const PEOPLE: usize = 200;
const SEEDS: std::ops::Range<u64> = 0..4;

#[derive(Clone, Copy, PartialEq)]
enum Guard {
    On,
    /// Each round is judged as if it were the agent's first.
    WithoutMemory,
    Off,
}

struct Site {
    people: Vec<Person>,
    sets: Sets,
    history: History,
    guard: Guard,
}

/// An honest agent's rounds at one site. It keeps each share.
struct Honest<'a> {
    site: &'a mut Site,
    plan: &'a Plan,
    shares: Vec<Partial>,
}

#[test]
fn no_choice_of_guesses_solves_for_anybody_in_one_query_or_over_many() {
    for seed in SEEDS {
        for fit in iterating_fits() {
            let found = search_guesses(seed, &fit, Guard::On);
            assert!(found.equations >= 2, "{fit:?} told nothing: {found:?}");
            assert!(
                found.solved == 0 && found.highest_leverage < 0.98,
                "{fit:?}: {found:?}"
            );
        }
    }
}

#[test]
fn without_memory_of_the_rounds_the_guesses_all_but_solve_for_somebody() {
    for fit in iterating_fits() {
        let found = search_guesses(0, &fit, Guard::WithoutMemory);
        assert!(found.highest_leverage > 0.98, "{fit:?}: {found:?}");
    }
}

#[test]
fn an_honest_fit_has_one_exact_round_and_the_result_of_a_trusted_agent() {
    for fit in iterating_fits() {
        let [ruled, exact] =
            [Guard::On, Guard::Off].map(|guard| Site::new(0, guard).converge(&fit));
        let results = [&ruled, &exact].map(|shares| result(&shares[shares.len() - 1]));
        let [own, true_one] = results.map(|it| it["coefficients"][1].as_f64().expect("a fit"));
        assert!((own / true_one - 1.0).abs() < 1e-7, "{own}, {true_one}");
        let later = ruled[1..].iter().filter_map(state);
        assert_eq!(later.filter(|it| it["blur"].is_null()).count(), 1);
    }
}

#[test]
fn the_blurred_rounds_of_an_honest_fit_tell_no_more_than_its_last() {
    // Each guess is as near to the next as its blur allows, so only the last counts.
    let sums_told = |guard| {
        let mut site = Site::new(0, guard);
        let plan = site.plan(iterating_fits()[0].clone());
        let mut knowledge = Knowledge::default();
        for step in (0..=12).rev() {
            let distance = 0.3 * f64::from(12 - step) / 12.0;
            let slope = 0.1 + distance / 20.0;
            let guess = guess(&[-50.0 * slope, slope, 0.0], 1.2 * distance);
            site.learn(&plan, Some(guess), &mut knowledge);
        }
        let secrets: Vec<_> = site.people.iter().map(|person| person.secret).collect();
        let errors = knowledge
            .0
            .iter()
            .map(|it| dot(&it.weights, &secrets) - it.total);
        // The secret's own deviation is 58.
        errors.filter(|error| error.abs() < 10.0).count()
    };
    let [blurred, exact] = [Guard::On, Guard::Off].map(sums_told);
    assert!(blurred <= 4 && exact >= 9, "{blurred}, {exact}");
}

#[test]
fn of_two_guesses_for_one_fit_the_one_that_was_judged_is_the_one_that_is_run() {
    let mut site = Site::new(0, Guard::On);
    let plan = site.plan(iterating_fits()[0].clone());
    let guesses = [guess(&[0.0; 3], 0.0), guess(&[-5.0, 0.1, 0.0], 0.0)];
    let share = site.ask(&plan, Some(&guesses));
    assert_eq!(state(&share).expect("a round")["coefficients"][1], 0.0);
}

#[test]
fn no_choice_of_offsets_solves_for_anybody() {
    let search = |guard| {
        let mut site = Site::new(1, guard);
        let mut knowledge = Knowledge::default();
        for step in -15..15 {
            let formula = format!(
                "ill ~ age + chol + offset({} * age)",
                f64::from(step) / 200.0
            );
            let plan =
                site.plan(Fit::new(formula.replace("(0 *", "(0.001 *")).family(Family::Poisson));
            site.learn(&plan, None, &mut knowledge);
        }
        knowledge.findings(&site.people)
    };
    let found = search(Guard::On);
    assert!(found.equations >= 2 && found.solved == 0, "{found:?}");
    let unguarded = search(Guard::Off);
    assert!(
        found.highest_leverage < 0.9 && unguarded.highest_leverage > 0.9,
        "{found:?}, {unguarded:?}"
    );
}

#[test]
fn no_choice_of_weights_solves_for_anybody() {
    let search = |guard| {
        let mut site = Site::new(2, guard);
        let mut knowledge = Knowledge::default();
        let powers = (-6..=6).filter(|halves| *halves != 0);
        let powers = powers.map(|halves| format!("age ^ {}", f64::from(halves) / 2.0));
        let steps = (30..70).map(|age| format!("ifelse(age > {age}, 2, 1)"));
        let packed = ["ifelse(age > 50, 1e6, 1)", "ifelse(age > 50, 1.000001, 1)"];
        for weights in packed
            .map(String::from)
            .into_iter()
            .chain(steps)
            .chain(powers)
        {
            let plan = site.plan(Fit::new("ill ~ age + chol").weights(&weights));
            let is_shown = site.learn(&plan, None, &mut knowledge);
            assert!(!(is_shown && guard == Guard::On && packed.contains(&&weights[..])));
        }
        knowledge.findings(&site.people)
    };
    let found = search(Guard::On);
    assert!(
        found.equations >= 2 && found.highest_leverage < 0.5,
        "{found:?}"
    );
    assert!(search(Guard::Off).solved > 0);
}

#[test]
fn a_fit_is_withheld_where_one_person_has_its_rates_or_its_robust_errors() {
    // One man is far out in `x` only once the rate that grows with it is counted.
    let mut rows = "x,count,y\n11,70,0\n".to_owned();
    for row in 0..PEOPLE {
        let x = (row % 41) as f64 / 10.0;
        let y = if row == 40 {
            40.0
        } else {
            (row * 7 % 23) as f64 / 2.0
        };
        rows += &format!(
            "{x},{},{y}\n",
            ((x / 1.5).exp() * (row % 5) as f64 / 2.0).round()
        );
    }
    let is_shown = |fit: Fit, guard| {
        let mut site = Site::of(&rows, Vec::new(), guard);
        let plan = site.plan(fit);
        state(&site.ask(&plan, None)).is_some()
    };
    assert!(is_shown(Fit::new("count ~ x"), Guard::On));
    let rates = Fit::new("count ~ x").family(Family::Poisson);
    assert!(is_shown(rates.clone(), Guard::Off) && !is_shown(rates, Guard::On));
    let line = Fit::new("y ~ x");
    assert!(is_shown(line.clone(), Guard::On) && is_shown(line.clone().robust(), Guard::Off));
    assert!(!is_shown(line.robust(), Guard::On));
}

#[test]
fn a_time_that_could_move_one_person_past_another_is_withheld() {
    for (time, is_plain) in [
        ("time", true),
        ("time / 365.25", true),
        ("time + 0.3137 * age", false),
        ("ifelse(age > 50, 1.37 * time, time)", false),
        ("(time - 100.5)^2", false),
    ] {
        let mut site = Site::new(0, Guard::On);
        let plan = site.plan(Fit::new(format!("Surv({time}, ill) ~ chol")));
        assert_eq!(state(&site.ask(&plan, None)).is_some(), is_plain, "{time}");
    }
}

#[test]
fn no_curves_together_count_the_events_of_one_or_two_people() {
    let finest = |seed, guard| {
        let mut site = Site::new(seed, guard);
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut events = BTreeSet::from([0]);
        for _ in 0..60 {
            let times = (0..random.random_range(1..6)).map(|_| random.random_range(1..400));
            let times: Vec<_> = times.map(|day: u32| f64::from(day)).collect();
            let plan = site.plan(Survival::new("Surv(time, ill) ~ 1").at(times));
            let share = site.ask(&plan, None);
            let curve = state(&share).map(|curves| &curves[0]);
            assert!(curve.is_none_or(|curve| curve["median"].is_null()));
            let intervals = curve.and_then(|curve| curve["intervals"].as_array());
            let mut so_far = 0;
            for interval in intervals.into_iter().flatten() {
                so_far += interval["events"].as_u64().expect("a count");
                events.insert(so_far);
            }
        }
        assert!(events.len() >= 6, "{events:?}");
        let gaps = events.iter().zip(events.iter().skip(1)).map(|(a, b)| b - a);
        gaps.min().expect("a gap")
    };
    for seed in SEEDS {
        assert!(finest(seed, Guard::On) >= 3, "seed {seed}");
    }
    assert_eq!(finest(0, Guard::WithoutMemory), 1);
}

#[test]
fn a_time_that_a_curve_refuses_decides_nothing_of_its_other_times() {
    let [first, second] = [563, 567].map(|longest| {
        let times = (1..=200).chain([300, 310, 320, 330, longest]);
        let rows = String::from_iter(times.map(|time| format!("{time},1\n")));
        let mut site = Site::of(&format!("time,ill\n{rows}"), Vec::new(), Guard::On);
        let times = [0.1, 200.0, 200.5, 565.0, 5000.0, 5001.0];
        let plan = site.plan(Survival::new("Surv(time, ill) ~ 1").at(times.to_vec()));
        state(&site.ask(&plan, None)).expect("a curve").clone()
    });
    assert_eq!(first, second);
}

fn iterating_fits() -> [Fit; 3] {
    [
        Fit::new("ill ~ age + chol").family(Family::Binomial),
        Fit::new("ill ~ age + chol").family(Family::Poisson),
        Fit::new("Surv(time, ill) ~ age + chol"),
    ]
}

/// Soft thresholds on the age, under several spellings of one fit. A guess that ignores the secret
/// makes each sum of it a linear equation.
fn search_guesses(seed: u64, fit: &Fit, guard: Guard) -> Findings {
    let mut site = Site::new(seed, guard);
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut knowledge = Knowledge::default();
    for spelling in ["age", "I(age + 0)", "I(1 * age)"] {
        let mut fit = fit.clone();
        fit.formula = fit.formula.replace("age", spelling);
        let plan = site.plan(fit);
        for _ in 0..24 {
            let slope = random.random_range(-0.25..0.25);
            let middle = random.random_range(35.0..65.0);
            let guess = guess(&[-slope * middle, slope, 0.0], 0.0);
            site.learn(&plan, Some(guess), &mut knowledge);
        }
    }
    knowledge.findings(&site.people)
}

fn guess(coefficients: &[f64], blur: f64) -> Guess {
    Guess {
        key: Vec::new(),
        metric: 0,
        coefficients: coefficients.into(),
        blur,
    }
}

/// The numbers of a share's one cell, unless it is withheld.
fn state(share: &Partial) -> Option<&Value> {
    match &share.groups[0].states[0] {
        State::Exact(state) => state.as_object()?.values().next(),
        _ => None,
    }
}

fn result(share: &Partial) -> Value {
    finish(&Share::only(share.clone()))
        .expect("a result")
        .result["fit"]
        .clone()
}

impl Site {
    /// Ages gather about 50, so that the oldest and the youngest are alone at theirs.
    fn new(seed: u64, guard: Guard) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut people = Vec::new();
        let mut rows = "age,chol,ill,time\n".to_owned();
        for _ in 0..PEOPLE {
            let age = 22 + (0..4).map(|_| random.random_range(0..15)).sum::<u32>();
            let secret = f64::from(random.random_range(150..350));
            let is_ill = random.random_range(0..100) < age;
            let time = random.random_range(1..400);
            rows += &format!("{age},{secret},{},{time}\n", u8::from(is_ill));
            people.push(Person {
                age,
                sex: 0,
                height: 0,
                secret,
            });
        }
        Self::of(&rows, people, guard)
    }

    fn of(rows: &str, people: Vec<Person>, guard: Guard) -> Self {
        let table = Table::from_csv(rows, &Reading::default()).expect("loads");
        Self {
            people,
            sets: Sets::new(table.into()),
            history: History::default(),
            guard,
        }
    }

    /// The first plan of a study.
    fn plan(&self, study: impl Into<Logic>) -> Plan {
        let logic = study.into();
        let shape = Shape {
            columns: self.sets.table.schema.clone(),
            ..Shape::default()
        };
        let text = logic.study().expect("read").expect("a study");
        let program = Program::compile(text, &shape, &BTreeMap::new()).expect("compiles");
        let setting = Setting {
            is_joined: false,
            sites: vec![String::new()],
            is_private: false,
            is_on_node: false,
        };
        match program.advance(&setting, &[]).expect("runs") {
            Progress::Ask(step) => step.plan,
            Progress::Done(_) => panic!("it asks nothing"),
        }
    }

    fn ask(&mut self, plan: &Plan, guesses: Option<&[Guess]>) -> Partial {
        let schema = &self.sets.table.schema;
        let deadline = Instant::now() + Duration::from_secs(600);
        if self.guard != Guard::On {
            self.history = History::default();
        }
        let ruling = (self.guard != Guard::Off).then(|| {
            let outline = Outline::of(plan, schema).expect("plain");
            let mut parts = Parts::new(&self.sets, &mut self.history, 5, deadline);
            judge(&outline, guesses.unwrap_or_default(), &mut parts).expect("a ruling")
        });
        let job = Job {
            plan: &registry::check(plan, schema).expect("checked"),
            sets: &self.sets,
            min_cell: 5,
            deadline,
            guesses,
        };
        let scrutiny = ruling
            .as_ref()
            .map_or(Scrutiny::SmallCells, Scrutiny::Ruled);
        run(&job, scrutiny).expect("answered").partial().clone()
    }

    /// The share of each round of an honest fit.
    fn converge(&mut self, fit: &Fit) -> Vec<Partial> {
        let plan = self.plan(fit.clone());
        let mut honest = Honest {
            site: self,
            plan: &plan,
            shares: Vec::new(),
        };
        futures::executor::block_on(run_rounds(&mut honest)).expect("rounds");
        honest.shares
    }

    /// Asks one round of a fit on the age and the secret, and adds the equations that it gives.
    /// Says whether it was shown.
    fn learn(&mut self, plan: &Plan, guess: Option<Guess>, knowledge: &mut Knowledge) -> bool {
        let share = self.ask(plan, Some(guess.as_slice()));
        let Some(round) = state(&share) else {
            return false;
        };
        let moments: Moments = serde_json::from_value(round["moments"].clone()).expect("moments");
        let sum_with = |other: usize| {
            moments.product(1, other) + moments.weight * moments.means[1] * moments.means[other]
        };
        let metric = &plan.metrics[0];
        let rows: Vec<_> = (0..PEOPLE as u32).collect();
        let column = |it| self.sets.values(it).expect("numbers").on(&rows);
        let columns: Vec<_> = metric.arguments.iter().map(column).collect();
        let coefficients = guess.map_or(vec![0.0; 3], |guess| guess.coefficients);
        let statistic = registry::find(&metric.measure).expect("a statistic");
        let Some(fitted) = statistic.fitted(&metric.measure, &coefficients, &columns) else {
            return true;
        };
        let layout = metric.measure.layout();
        let mut equations = vec![(fitted.residuals(layout, &columns), sum_with(2))];
        if layout.time.is_none() {
            let by_age = fitted.weights.iter().zip(&columns[0]).map(|(a, b)| a * b);
            equations.push((by_age.collect(), sum_with(0)));
            equations.push((fitted.weights, moments.weight * moments.means[1]));
        }
        for (weights, total) in equations {
            let size: f64 = weights.iter().map(|weight| weight.abs()).sum();
            let error = (dot(&weights, &columns[1]) - total).abs();
            assert!(error < 1e-7 * size || !round["blur"].is_null(), "{round}");
            knowledge.add(Equation { weights, total });
        }
        true
    }
}

impl Round for Honest<'_> {
    type Error = crate::Error;

    async fn run(&mut self, guesses: Option<Vec<Guess>>) -> crate::Result<Vec<Share>> {
        let share = self.site.ask(self.plan, Some(&guesses.unwrap_or_default()));
        self.shares.push(share.clone());
        Ok(Share::only(share).into())
    }
}
