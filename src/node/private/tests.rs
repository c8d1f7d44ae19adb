//! A statistical audit of private mode on neighbouring tables, and the coverage of its intervals.
//!
//! `LIOP_AUDIT_RUNS` sets the answers drawn from each table. More of them find smaller faults.

use std::collections::{BTreeMap, HashMap};

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use serde_json::{Value, json};

use crate::base::keys::Secret;
use crate::base::logic::{Logic, Query};
use crate::base::policy::{Mode, Policy};
use crate::node::admission::Caller;
use crate::node::ledger::Ledger;
use crate::node::private::{Blocks, PrivatePlan};
use crate::node::sandbox::{Sandbox, Task, plan_of};
use crate::node::sources::Reading;
use crate::node::table::Table;
use crate::stats::{Partial, Share, finish};

const EPSILON: f64 = 1.0;
/// The width of the confidence bounds, in standard errors. It allows for the many events that are tried.
const Z: f64 = 3.8;

/// Each noisy tally, by its group and place.
type Tallies = BTreeMap<String, f64>;

fn policy(person: bool) -> Policy {
    let mut policy = Policy {
        mode: Mode::Private,
        person: person.then(|| "who".into()),
        ..Policy::default()
    };
    (
        policy.privacy.rows_per_person,
        policy.privacy.blocks,
        policy.privacy.block_ms,
    ) = (2, 2, 10_000);
    (policy.privacy.delta_per_query, policy.privacy.block_rows) = (1e-4, 1);
    policy
}

fn table(rows: &str, policy: &Policy) -> Table {
    let reading = Reading {
        private: true,
        person: policy.person.clone(),
        ..Reading::default()
    };
    Table::from_csv(&format!("who,x\n{rows}"), &reading).expect("loads")
}

fn tallies(partial: &Partial) -> Tallies {
    let mut all = Tallies::new();
    for group in json!(partial.groups).as_array().into_iter().flatten() {
        let numbers = group["states"]
            .as_array()
            .into_iter()
            .flatten()
            .flat_map(|state| state["noisy"].as_array())
            .flatten();
        all.extend(
            numbers
                .enumerate()
                .filter_map(|(at, x)| Some((format!("{} {at}", group["key"]), x.as_f64()?))),
        );
    }
    all
}

/// A lower confidence bound on the privacy loss between two tables, beyond what `delta` allows.
///
/// `answer` takes a table's number and an epsilon. Answers are scored by how much nearer they are to one table's exact
/// tallies than to the other's, which for Laplace noise is the likelihood ratio.
fn loss(
    epsilon: f64,
    delta: f64,
    mut answer: impl FnMut(usize, f64, &mut ChaCha8Rng) -> Partial,
) -> f64 {
    let runs =
        std::env::var("LIOP_AUDIT_RUNS").map_or(2500, |runs| runs.parse().expect("a number"));
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let exact = [0, 1].map(|side| tallies(&answer(side, 1e6, &mut rng)));
    let scores = [0, 1].map(|side| {
        let score = |_| {
            let nearer =
                |(name, x): (&String, &f64)| match exact.each_ref().map(|exact| exact.get(name)) {
                    [Some(a), Some(b)] => (x - a).abs() - (x - b).abs(),
                    _ => 1e9,
                };
            tallies(&answer(side, epsilon, &mut rng))
                .iter()
                .map(nearer)
                .sum()
        };
        (0..runs).map(score).collect::<Vec<f64>>()
    });
    let wilson = |hits: usize, sign: f64| {
        let (n, p) = (runs as f64, hits as f64 / runs as f64);
        (p + Z * Z / (2.0 * n) + sign * Z * (p * (1.0 - p) / n + Z * Z / (4.0 * n * n)).sqrt())
            / (1.0 + Z * Z / n)
    };
    let mut cuts = scores.concat();
    cuts.sort_by(f64::total_cmp);
    let mut worst = 0.0;
    for cut in cuts.iter().step_by(runs / 20) {
        let above = scores
            .each_ref()
            .map(|scores| scores.iter().filter(|score| *score >= cut).count());
        for [a, b] in [
            above,
            [above[1], above[0]],
            above.map(|n| runs - n),
            [runs - above[1], runs - above[0]],
        ] {
            worst = f64::max(worst, ((wilson(a, -1.0) - delta) / wilson(b, 1.0)).ln());
        }
    }
    worst
}

#[test]
fn no_plan_loses_more_than_its_epsilon_and_half_the_noise_is_caught() {
    // The last flag says whether the neighbours are as far apart as the bound, so that half the noise must show.
    for (plan, added, person, tight) in [
        ("aggregate({ n: count() })", "z,1\n", false, true),
        ("aggregate({ n: count() })", &"z,1\n".repeat(50), true, true),
        (
            "aggregate({ a: count(), b: count() })",
            "z,1\n",
            false,
            true,
        ),
        (
            "aggregate({ s: sum(r => r.x === 99 ? 1e12 : 0, { bounds: [-3, 10] }) })",
            "z,99\n",
            false,
            true,
        ),
        (
            "aggregate({ s: sum(r => 1 / (r.x - 99), { bounds: [0, 1] }) })",
            "z,99\n",
            false,
            true,
        ),
        (
            "aggregate({ m: mean(r => r.x, { bounds: [0, 10] }) })",
            "z,99\n",
            false,
            true,
        ),
        (
            "aggregate({ v: variance(r => r.x, { bounds: [0, 10] }) })",
            "z,99\n",
            false,
            true,
        ),
        (
            "aggregate({ h: histogram(r => r.x, [0, 2, 9]) })",
            "z,1\nz,5\nz,99\n",
            true,
            false,
        ),
        (
            "aggregate({ f: linear(r => r.x, { t: r => r.x }, { bounds: [0, 10] }) })",
            "z,99\n",
            false,
            false,
        ),
        (
            "groupBy({ big: r => r.x > 50 }).aggregate({ n: count() })",
            "z,99\nz,1\n",
            true,
            true,
        ),
        (
            "groupBy({ secret: r => r.x }).aggregate({ n: count() })",
            &"z,99\n".repeat(50),
            true,
            false,
        ),
    ] {
        let policy = policy(person);
        let tables = ["", added].map(|added| table(&format!("a,1\nb,2\nc,3\n{added}"), &policy));
        let parsed = plan_of(&format!("return table.{plan}"), &tables[0].schema).expect(plan);
        let answer = |side: usize, epsilon, rng: &mut ChaCha8Rng| {
            let mechanism = PrivatePlan::new(&parsed, &tables[side].schema, &policy, Some(epsilon))
                .expect(plan);
            mechanism
                .run(
                    &tables[side],
                    person.then(|| &tables[side].columns[0]),
                    &|_| true,
                    rng,
                )
                .expect("ran")
        };
        let (honest, halved) = (
            loss(EPSILON, 1e-4, answer),
            tight.then(|| loss(2.0 * EPSILON, 1e-4, answer)),
        );
        println!("{honest:.2}, with half the noise {halved:.2?}: {plan}");
        assert!(
            honest <= EPSILON && halved.is_none_or(|loss| loss > EPSILON),
            "{plan}: {honest}, {halved:?}"
        );
    }
}

#[test]
fn no_logic_in_blocks_loses_more_than_its_epsilon_and_half_the_noise_is_caught() {
    let (policy, sandbox) = (
        policy(true),
        Sandbox::start(Some(crate::testing::worker()), true).expect("a sandbox"),
    );
    let tables =
        ["", "z,99\nz,99\nz,99\n"].map(|added| table(&format!("a,1\nb,2\n{added}"), &policy));
    let paid = Ledger::scratch()
        .charge_columns(
            &Caller::assumed(libp2p::PeerId::random()),
            "",
            &policy.budget,
            &[],
        )
        .expect("free");
    for (then, tight) in [
        ("return { v: 1e300 }", true),
        ("return { [r.x]: 1 }", false),
        ("throw r.x", false),
        ("for (;;) {}", false),
    ] {
        let code =
            format!("for (const r of records) if (r.x === 99) {{ {then} }} return {{ v: 0 }}");
        let query = Query::new(Logic::javascript(code)).bounds("v", 0.0, 1.0);
        let vetted = sandbox.vet(&query, &tables[0].schema).expect("vetted");
        // The logic is deterministic, so each set of rows needs one real run.
        let mut ran = HashMap::new();
        let mut answer = |side: usize, epsilon, rng: &mut ChaCha8Rng| {
            let (blocks, table) = (
                Blocks::new(&query.bounds, &policy, Some(epsilon)).expect("valid"),
                &tables[side],
            );
            let task = Task {
                dataset: "",
                table,
                policy: &policy,
                query: &query,
                vetted: &vetted,
            };
            let run = |rows: &Vec<usize>| {
                sandbox
                    .run_block(&task, &paid, &Secret::new([0; 32]), rows)
                    .map(|output| output.declared_numbers(&query.bounds))
            };
            let split = blocks.split(table.rows, Some(&table.columns[0]), rng);
            let results: Vec<_> = split
                .into_iter()
                .map(|rows| {
                    ran.entry(rows)
                        .or_insert_with_key(run)
                        .clone()
                        .unwrap_or_default()
                })
                .collect();
            blocks.aggregate(&results, rng)
        };
        let (honest, halved) = (
            loss(EPSILON, 0.0, &mut answer),
            tight.then(|| loss(2.0 * EPSILON, 0.0, &mut answer)),
        );
        println!("{honest:.2}, with half the noise {halved:.2?}: {then}");
        assert!(
            honest <= EPSILON && halved.is_none_or(|loss| loss > EPSILON),
            "{then}: {honest}, {halved:?}"
        );
    }
}

#[test]
fn intervals_cover_the_truth_about_95_times_in_100() {
    let (policy, mut rng) = (policy(false), ChaCha8Rng::seed_from_u64(2));
    let table = table(
        &(0..600)
            .map(|i| format!("p,{}\n", i % 60 + i % 7))
            .collect::<String>(),
        &policy,
    );
    for (metric, at, runs) in [
        ("count()", "", 400),
        ("sum(r => r.x, B)", "", 400),
        ("mean(r => r.x, B)", "", 300),
        ("stddev(r => r.x, B)", "", 300),
        ("histogram(r => r.x, [0, 30, 70])", "/counts/1", 400),
        (
            "linear(r => r.x * r.x / 70, { x: r => r.x }, B)",
            "/coefficients/x",
            150,
        ),
        ("quantile(r => r.x, 0.5, B)", "", 30),
    ] {
        let code =
            format!("const B = {{ bounds: [0, 70] }}; return table.aggregate({{ v: {metric} }})");
        let plan = plan_of(&code, &table.schema).expect(metric);
        let mut answer = |epsilon, sites| {
            let mechanism =
                PrivatePlan::new(&plan, &table.schema, &policy, Some(epsilon)).expect(metric);
            let partials: Vec<_> = (0..sites)
                .map(|_| {
                    mechanism
                        .run(&table, None, &|_| true, &mut rng)
                        .expect("ran")
                })
                .collect();
            finish(
                &partials
                    .into_iter()
                    .flat_map(Share::only)
                    .collect::<Vec<_>>(),
            )
            .expect("merged")
        };
        let number = |value: &Value, end: &str| {
            value
                .pointer(&format!("/v{at}{end}"))
                .and_then(Value::as_f64)
                .expect("a number")
        };
        for sites in if metric.starts_with("mean") {
            1..=2
        } else {
            1..=1
        } {
            let truth = number(&answer(1e6, sites).result, "");
            let spans = (0..runs).filter_map(|_| answer(0.8, sites).intervals);
            let share = spans
                .filter(|span| (number(span, "/0")..=number(span, "/1")).contains(&truth))
                .count() as f64
                / runs as f64;
            println!("{share:.3} of {runs}: {metric} at {sites} site(s)");
            assert!(
                share > 0.89 && (share < 0.995 || runs < 200),
                "{metric}: {share}"
            );
        }
    }
}

#[test]
fn a_slope_that_noise_swamps_gets_no_interval_rather_than_a_false_one() {
    let (policy, mut rng) = (policy(false), ChaCha8Rng::seed_from_u64(3));
    let table = table(
        &(0..100)
            .map(|i| format!("p,{}\n", 20 + i % 50))
            .collect::<String>(),
        &policy,
    );
    let code = "return table.aggregate({ v: linear(r => 2 * r.x, { x: r => r.x }, { bounds: { outcome: [0, 200], x: [0, 1000] } }) })";
    let plan = plan_of(code, &table.schema).expect("a plan");
    let mechanism = PrivatePlan::new(&plan, &table.schema, &policy, Some(1.0)).expect("valid");
    let misses = |_: &usize| {
        let partial = mechanism
            .run(&table, None, &|_| true, &mut rng)
            .expect("ran");
        let finished = finish(&Share::only(partial)).expect("merged");
        let span = &finished.intervals.expect("intervals")["v"]["coefficients"]["x"];
        assert_eq!(
            span[0].is_null(),
            finished
                .notes
                .iter()
                .any(|note| note.to_string().contains("swamps"))
        );
        span[0]
            .as_f64()
            .zip(span[1].as_f64())
            .is_some_and(|(low, high)| !(low..=high).contains(&2.0))
    };
    assert!((0..100).filter(misses).count() <= 10);
}

#[test]
fn both_ways_of_tallying_agree_over_several_spans_of_rows() {
    let rows: String = (0..270_000).map(|i| format!("{i},{}\n", i % 7)).collect();
    let code = "return table.where(r => r.x > 0).groupBy({ big: r => r.x > 3 }).aggregate({ n: count(), s: sum(r => r.x, { bounds: [0, 5] }) })";
    let table = table(&rows, &policy(false));
    let people = Table::mock(
        serde_json::from_value(json!([{ "name": "who", "type": "text", "tier": "forbidden" }]))
            .expect("a schema"),
        table.rows,
    );
    let plan = PrivatePlan::new(
        &plan_of(code, &table.schema).expect("a plan"),
        &table.schema,
        &policy(false),
        Some(1e6),
    )
    .expect("valid");
    for people in [None, Some(&people.columns[0])] {
        let partial = plan
            .run(&table, people, &|_| true, &mut ChaCha8Rng::seed_from_u64(0))
            .expect("ran");
        assert_eq!(
            tallies(&partial)
                .values()
                .map(|x| x.round())
                .collect::<Vec<_>>(),
            [115_715.0, 231_429.0, 115_713.0, 539_994.0]
        );
    }
}
