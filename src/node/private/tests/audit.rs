//! An audit of each mechanism on neighbouring tables.
//!
//! `LIOP_AUDIT_RUNS` sets the answers drawn from each table. More of them find smaller faults.

use std::collections::{BTreeMap, HashMap};

use rand::rngs::ChaCha8Rng;
use serde_json::json;

use super::dataset::{Dataset, seeded};
use crate::base::keys::Secret;
use crate::base::logic::{Logic, Query};
use crate::base::schema::Scalar;
use crate::node::admission::Caller;
use crate::node::ledger::Ledger;
use crate::node::private::Scope;
use crate::node::private::blocks::Blocks;
use crate::node::private::bounds;
use crate::node::private::grid::Grid;
use crate::node::private::reach::Drawn;
use crate::node::private::script::Script;
use crate::node::sandbox::{Sandbox, Task};
use crate::stats::private::second::{Origin, Range};
use crate::stats::private::{Accountant, Exponential, Step, StepKind, Tally};
use crate::stats::{Partial, State};

const EPSILON: f64 = 1.0;
/// The width of the confidence bounds, in standard errors. It allows for the many events tried.
const Z: f64 = 3.8;

/// Whether the neighbours are as far apart as the bound, so that half the noise must show.
#[derive(Clone, Copy, PartialEq)]
enum Gap {
    Tight,
    Loose,
}

/// A lower confidence bound on the privacy loss between two tables, beyond what `delta` allows.
/// `score` draws an answer from table 0 or 1, and gives a number that tells them apart.
fn loss(delta: f64, mut score: impl FnMut(usize, &mut ChaCha8Rng) -> f64) -> f64 {
    let runs =
        std::env::var("LIOP_AUDIT_RUNS").map_or(2500, |runs| runs.parse().expect("a number"));
    let mut rng = seeded(1);
    let scores = [0, 1].map(|side| (0..runs).map(|_| score(side, &mut rng)).collect::<Vec<_>>());
    let mut cuts = scores.concat();
    cuts.sort_by(f64::total_cmp);
    let mut worst = 0.0;
    for cut in cuts.iter().step_by(runs / 20) {
        let [a, b] = scores
            .each_ref()
            .map(|scores| scores.iter().filter(|x| *x >= cut).count());
        for [more, fewer] in [[a, b], [b, a], [runs - a, runs - b], [runs - b, runs - a]] {
            let ratio = (wilson(more, runs, -Z) - delta) / wilson(fewer, runs, Z);
            worst = f64::max(worst, ratio.ln());
        }
    }
    worst
}

fn wilson(hits: usize, runs: usize, z: f64) -> f64 {
    let n = runs as f64;
    let p = hits as f64 / n;
    (p + z * z / (2.0 * n) + z * (p * (1.0 - p) / n + z * z / (4.0 * n * n)).sqrt())
        / (1.0 + z * z / n)
}

/// `loss_at` gives the loss of a mechanism that is told an epsilon.
fn audit(name: &str, gap: Gap, mut loss_at: impl FnMut(f64) -> f64) {
    let honest = loss_at(EPSILON);
    let halved = (gap == Gap::Tight).then(|| loss_at(2.0 * EPSILON));
    println!("{honest:.2}, with half the noise {halved:.2?}: {name}");
    assert!(honest <= EPSILON, "{name}: {honest}");
    assert!(
        halved.is_none_or(|loss| loss > EPSILON),
        "{name}: {halved:?}"
    );
}

/// Each noisy number, by its group and place.
fn numbers(partial: &Partial) -> BTreeMap<(String, usize, usize), f64> {
    let mut all = BTreeMap::new();
    for group in &partial.groups {
        let key = json!(group.key).to_string();
        for (metric, state) in group.states.iter().enumerate() {
            if let State::Noisy(numbers) = state {
                all.extend(
                    numbers
                        .iter()
                        .enumerate()
                        .map(|(at, &x)| ((key.clone(), metric, at), x)),
                );
            }
        }
    }
    all
}

/// Scores each answer by how much nearer it is to one table's exact tallies than to the other's.
/// That is the likelihood ratio, with a `power` of 1 for Laplace noise and of 2 for Gaussian.
fn loss_of_tallies(
    [epsilon, delta]: [f64; 2],
    power: i32,
    mut answer: impl FnMut(usize, f64, &mut ChaCha8Rng) -> Partial,
) -> f64 {
    let exact = [0, 1].map(|side| numbers(&answer(side, 1e6, &mut seeded(0))));
    loss(delta, |side, rng| {
        let mut score = 0.0;
        for (name, x) in numbers(&answer(side, epsilon, rng)) {
            score += match exact.each_ref().map(|exact| exact.get(&name)) {
                [Some(a), Some(b)] => (x - a).abs().powi(power) - (x - b).abs().powi(power),
                _ => 1e9,
            };
        }
        score
    })
}

/// A table of 24 people, and the same with these rows of one more.
fn neighbours(added: &str, has_person: bool) -> [Dataset; 2] {
    let rows: String = (0..24)
        .map(|who| format!("p{who},{}\n", 1 + who % 3))
        .collect();
    ["", added].map(|added| {
        let mut dataset = Dataset::new(&format!("who,x\n{rows}{added}"), has_person);
        dataset.policy.privacy.delta_per_query = 1e-4;
        dataset
    })
}

fn loss_of_plan(tables: &[Dataset; 2], chain: &str, epsilon: f64, power: i32) -> f64 {
    let plans = [1e6, epsilon].map(|epsilon| tables[0].plan(chain, epsilon));
    loss_of_tallies(
        [epsilon, plans[1].cost().delta()],
        power,
        |side, told, rng| tables[side].run(&plans[usize::from(told == epsilon)], rng),
    )
}

#[test]
fn no_plan_loses_more_than_its_epsilon_and_half_the_noise_is_caught() {
    let bounded = "{ bounds: [0, 10] }";
    for (metrics, gap) in [
        ("n: count()".into(), Gap::Tight),
        ("a: count(), b: count(r => r.x)".into(), Gap::Tight),
        (
            "s: sum(r => r.x === 99 ? 10 : 0, { bounds: [-3, 10] })".into(),
            Gap::Tight,
        ),
        (
            "s: sum(r => 1 / (r.x - 99), { bounds: [0, 1] })".into(),
            Gap::Tight,
        ),
        (
            format!("m: mean(r => r.x === 99 ? 12 : 0, {bounded})"),
            Gap::Tight,
        ),
        (
            format!("m: mean(r => r.x, {bounded}), v: variance(r => r.x, {bounded})"),
            Gap::Tight,
        ),
        ("h: histogram(r => r.x % 96, [0, 2, 9])".into(), Gap::Tight),
        (
            format!("f: linear(r => r.x, {{ t: r => r.x }}, {bounded})"),
            Gap::Loose,
        ),
    ] {
        let tables = neighbours("z,99\n", false);
        let chain = format!("aggregate({{ {metrics} }})");
        audit(&chain, gap, |epsilon| {
            loss_of_plan(&tables, &chain, epsilon, 1)
        });
    }
}

/// Where a row's weight is spread over many tallies, no event tells neighbours apart as well as the
/// bound allows. So these are held to the norms and shares in the manual.
#[test]
fn wide_tallies_have_all_the_noise_that_their_norms_call_for() {
    let [mut table, _] = neighbours("", false);
    table.scope = Scope::Pooled;
    table.policy.privacy.delta_per_query = 1e-12;
    for (metric, count, scale) in [
        ("quantile(r => r.x, 0.5, B)", 0, 2.0),
        ("correlation(r => r.x, r => r.x, B)", 1, 7.0),
        ("linear(r => r.x, { t: r => r.x }, B)", 1, 7.0),
        // Its last score has 60 parts of 92.
        (
            "logistic(r => r.x > 1, { t: r => r.x }, B)",
            1,
            9.0 * 92.0 / 60.0,
        ),
    ] {
        let metric = metric.replace('B', "{ bounds: [0, 9] }");
        let plan = table.plan(&format!("aggregate({{ m: {metric} }})"), EPSILON);
        let mut rng = seeded(1);
        let mut errors = Vec::new();
        while errors.len() < 2000 {
            let partial = table.run(&plan, &mut rng);
            let State::Noisy(numbers) = &partial.groups[0].states[0] else {
                panic!("{metric} has no numbers");
            };
            match count {
                // Nearly all the cells of a tree are empty.
                0 => errors.extend(numbers.iter().map(|x| x.abs())),
                at => errors.push((numbers[at] - 24.0).abs()),
            }
        }
        let mean = errors.iter().sum::<f64>() / errors.len() as f64;
        assert!((mean / scale - 1.0).abs() < 0.1, "{metric}: {mean}");
    }
}

#[test]
fn a_key_of_one_person_shows_no_more_often_than_delta_allows() {
    let [_, mut table] = neighbours(
        "z,97
z,98
z,99
",
        true,
    );
    table.policy.egress.min_cell = 1;
    table.policy.privacy.rows_per_person = 3;
    table.policy.privacy.delta_per_query = 0.1;
    let plan = table.plan(
        "groupBy({ x: r => r.x }).aggregate({ n: count() })",
        EPSILON,
    );
    let mut rng = seeded(1);
    let mut shown = 0;
    for _ in 0..2000 {
        let groups = table.run(&plan, &mut rng).groups;
        shown += usize::from(
            groups
                .iter()
                .any(|group| group.key[0] > Scalar::Number(9.0)),
        );
    }
    // A threshold half as high would show it more than a tenth of the time.
    assert!((50..200).contains(&shown), "{shown}");
}

#[test]
fn no_plan_on_people_with_many_rows_loses_more_than_its_epsilon() {
    let many = "z,1\n".repeat(50);
    for (chain, added, gap) in [
        ("aggregate({ n: count() })", &many[..], Gap::Tight),
        (
            "aggregate({ n: countDistinct(r => r.who) })",
            &many,
            Gap::Tight,
        ),
        (
            "groupBy({ odd: r => r.x !== 2 }).aggregate({ n: countDistinct(r => r.who) })",
            "z,1\nz,2\nz,2\n",
            Gap::Loose,
        ),
        (
            "groupBy({ secret: r => r.x }).aggregate({ n: count() })",
            "z,97\nz,98\nz,99\n",
            Gap::Loose,
        ),
    ] {
        let mut tables = neighbours(added, true);
        for table in &mut tables {
            table.policy.privacy.rows_per_person = 2;
        }
        audit(chain, gap, |epsilon| {
            loss_of_plan(&tables, chain, epsilon, 1)
        });
    }
}

/// A chosen cap of 1 gives its share back to the steps on rows.
#[test]
fn a_person_of_one_row_pays_nothing_for_the_cap_and_no_more_than_the_epsilon_for_the_rest() {
    let tables = neighbours("z,99\n", true);
    let chain = "aggregate({ n: count() })";
    audit("a person of one row", Gap::Tight, |epsilon| {
        loss_of_plan(&tables, chain, epsilon, 1)
    });
    let plan = tables[0].plan(chain, EPSILON);
    for seed in 0..300 {
        let scales = tables
            .each_ref()
            .map(|table| table.run(&plan, &mut seeded(seed)).metrics[0].scale);
        // Any other cap has paid for its choice.
        assert!(
            scales
                .iter()
                .all(|scale| (1.0..1.001).contains(scale) || *scale > 2.0 / 0.9)
        );
    }
}

#[test]
fn the_measure_of_rows_left_out_loses_no_more_than_its_epsilon() {
    let [without, with] = neighbours("z,1\nz,1\n", true);
    // It shows only where it stands out, so both tables have some people above a cap of 1.
    let heavy: String = (0..9).map(|who| format!("h{who},1\nh{who},1\n")).collect();
    let crowded = [
        neighbours(&heavy, true),
        neighbours(&(heavy + "z,1\nz,1\n"), true),
    ];
    for (tables, gap) in [
        ([without, with], Gap::Loose),
        (crowded.map(|[_, with]| with), Gap::Tight),
    ] {
        audit("rows left out", gap, |epsilon| {
            let plan = tables[0].plan("aggregate({ n: count() })", epsilon);
            loss(0.0, |side, rng| {
                match tables[side].run(&plan, rng).metrics.remove(0).tally {
                    Some(Tally::Second(tally)) => {
                        tally.left_out.map_or(0.0, |left_out| left_out.rows)
                    }
                    other => panic!("{other:?}"),
                }
            })
        });
    }
}

#[test]
fn gaussian_noise_loses_no_more_than_its_epsilon_and_half_of_it_is_caught() {
    let mut tables = neighbours("z,99\n", false);
    for table in &mut tables {
        table.policy.privacy.delta_per_query = 0.1;
        table.policy.budget.delta = 0.1;
        table.policy.budget.delta_per_agent = 0.1;
    }
    let sums: String = (5..9)
        .map(|at| format!("s{at}: sum(r => r.x > {at}), "))
        .collect();
    let chain = format!("aggregate({{ {sums} }})");
    // Gaussian noise falls more slowly than epsilon grows, and is about half at 2.7.
    let [honest, halved] = [EPSILON, 2.7].map(|epsilon| {
        let plan = tables[0].plan(&chain, epsilon);
        assert_eq!(plan.name(), "discrete_gaussian");
        let scale = tables[0].run(&plan, &mut seeded(0)).metrics[0].scale;
        (scale, loss_of_plan(&tables, &chain, epsilon, 2))
    });
    println!("{honest:.2?}, with half the noise {halved:.2?}: Gaussian scale and loss");
    assert!(halved.0 >= honest.0 / 2.0 && honest.1 <= EPSILON && halved.1 > EPSILON);
}

#[test]
fn no_choice_loses_more_than_its_epsilon_and_half_the_noise_is_caught() {
    let grid = Grid::within(Range::new([0.0, 1.0], Origin::Stated));
    audit("a quantile", Gap::Tight, |epsilon| {
        loss(0.0, |side, rng| {
            grid.quantile(
                [0.95, 1.0].into_iter().take(1 + side),
                0.5,
                Exponential::new(epsilon),
                rng,
            )
        })
    });
    // One more value raises the loss of all points but the tie, and lowers that of the tie.
    for (name, flips) in [("a tie", false), ("a tie, by permute-and-flip", true)] {
        audit(name, Gap::Tight, |epsilon| {
            let plain = Exponential::new(epsilon);
            let mechanism = if flips { plain.flipping() } else { plain };
            let ties = (4.0 / epsilon) as usize;
            loss(0.0, |side, rng| {
                let values = std::iter::repeat_n(0.5, ties + side);
                f64::from(grid.quantile(values, 0.5, mechanism, rng) == 0.5)
            })
        });
    }
    audit("a reach", Gap::Tight, |epsilon| {
        let drawn = Drawn {
            range: Range::new([0.0, 1.0], Origin::Stated),
            q: 0.5,
            value: 0.5,
            unseen: 0.0,
        };
        // There is a little more slack than is wanted. A value off the middle then makes the
        // reaches that leave it out more likely, and those that take it in less so.
        let mut values = vec![0.5; (9.3 / epsilon).ceil() as usize + 3];
        values.push(0.53);
        loss(0.0, |side, rng| {
            drawn.reach(
                &values[..values.len() - side],
                Exponential::new(epsilon),
                rng,
            )
        })
    });
    audit("the centre of bounds", Gap::Tight, |epsilon| {
        loss(0.0, |side, rng| {
            let values = [1e14, 1e300].into_iter().take(1 + side);
            Grid::All.quantile(values, 0.5, Exponential::new(epsilon), rng)
        })
    });
    audit("the spread of bounds", Gap::Tight, |epsilon| {
        loss(0.0, |side, rng| {
            bounds::spread(&[4.0, 1e300][..=side], -1.0, Exponential::new(epsilon), rng)
        })
    });
    audit("the radius of bounds", Gap::Tight, |epsilon| {
        loss(0.0, |side, rng| {
            bounds::radius(&[1.9][..side], 1.0, Exponential::new(epsilon), rng)
        })
    });
    audit("bounds", Gap::Loose, |epsilon| {
        let steps = bounds::WEIGHTS.map(|weight| Step {
            weight,
            kind: StepKind::Choice,
        });
        let accountant = Accountant::new(&steps, epsilon, 0.0);
        loss(0.0, |side, rng| {
            bounds::find(&[1.0, 1e15, 1e15][..1 + 2 * side], 2, accountant, rng).high
        })
    });
}

#[test]
fn the_choice_of_a_cap_loses_no_more_than_its_share_and_half_the_noise_is_caught() {
    let heavy = "a,1\na,1\nb,1\nb,1\nc,1\nc,1\n";
    let tables = [heavy, &format!("{heavy}z,1\nz,1\n")]
        .map(|rows| Dataset::new(&format!("who,x\n{rows}"), true));
    audit("a cap", Gap::Tight, |epsilon| {
        // The cap has a tenth of a count's epsilon.
        let plan = tables[0].plan("aggregate({ n: count() })", 10.0 * epsilon);
        loss(0.0, |side, rng| {
            tables[side].run(&plan, rng).metrics[0].scale
        })
    });
}

#[test]
fn a_logistic_fit_loses_no_more_than_its_epsilon() {
    // No row moves all of a score's tallies at once, so this cannot come near the bound.
    let rows: String = (0..24).map(|who| format!("p{who},0\n")).collect();
    let tables = ["", "z,1\n"].map(|added| Dataset::new(&format!("who,x\n{rows}{added}"), false));
    let chain = "aggregate({ f: logistic(r => r.x, {}) })";
    audit(chain, Gap::Loose, |epsilon| {
        let plan = tables[0].plan(chain, epsilon);
        loss(0.0, |side, rng| {
            numbers(&tables[side].run(&plan, rng))
                .values()
                .skip(1)
                .sum()
        })
    });
}

#[test]
fn no_logic_in_blocks_loses_more_than_its_epsilon_and_half_the_noise_is_caught() {
    let sandbox = Sandbox::start(Some(crate::testing::worker()), true).expect("a sandbox");
    let tables = ["", "z,99\nz,99\nz,99\n"]
        .map(|added| Dataset::new(&format!("who,x\na,1\nb,2\n{added}"), true));
    let mut policy = tables[0].policy.clone();
    policy.privacy.blocks = 2;
    policy.privacy.block_ms = 10_000;
    policy.privacy.block_rows = 1;
    let caller = Caller::assumed(libp2p::PeerId::random());
    let paid = Ledger::scratch()
        .charge_columns(&caller, "", &policy.budget, &[])
        .expect("free");
    for (then, gap) in [
        ("return { v: 1e300 }", Gap::Tight),
        ("return { [r.x]: 1 }", Gap::Loose),
        ("throw r.x", Gap::Loose),
        ("for (;;) {}", Gap::Loose),
    ] {
        let code =
            format!("for (const r of records) if (r.x === 99) {{ {then} }} return {{ v: 0 }}");
        let query = Query::new(Logic::javascript(code)).bounds("v", 0.0, 1.0);
        let vetted = sandbox
            .vet(&query, &tables[0].table.schema, &Default::default())
            .expect("vetted");
        // The logic is deterministic, so each set of rows needs one real run.
        let mut ran = HashMap::new();
        audit(then, gap, |epsilon| {
            loss_of_tallies([epsilon, 0.0], 1, |side, epsilon, rng| {
                let blocks = Blocks::new(&query.bounds, &policy, Some(epsilon)).expect("valid");
                let table = &tables[side].table;
                let task = Task {
                    dataset: "",
                    table,
                    policy: &policy,
                    query: &query,
                    vetted: &vetted,
                };
                let mut results = Vec::new();
                for rows in blocks.split(table.rows, Some(&table.columns[0]), rng) {
                    let result = ran.entry(rows).or_insert_with_key(|rows: &Vec<usize>| {
                        let output = sandbox.run_block(&task, &paid, &Secret::new([0; 32]), rows);
                        output
                            .map(|output| output.declared_numbers(&query.bounds))
                            .unwrap_or_default()
                    });
                    results.push(result.clone());
                }
                blocks.aggregate(&results, rng)
            })
        });
    }
}

fn script(table: &Dataset, code: &str, epsilon: f64, sandbox: &Sandbox) -> Script {
    let query = Query::new(Logic::javascript(code)).epsilon(epsilon);
    let vetted = sandbox
        .vet(&query, &table.table.schema, &Default::default())
        .expect("vetted");
    let task = Task {
        dataset: "",
        table: &table.table,
        policy: &table.policy,
        query: &query,
        vetted: &vetted,
    };
    Script::new(&task, sandbox).expect(code)
}

#[test]
fn the_plans_of_a_script_together_lose_no_more_than_its_epsilon_and_half_the_noise_is_caught() {
    let sandbox = Sandbox::start(Some(crate::testing::worker()), true).expect("a sandbox");
    let rows: String = (0..90).map(|who| format!("p{who},1\n")).collect();
    let tables = ["", "z,1\n"].map(|added| Dataset::new(&format!("who,x\n{rows}{added}"), false));
    for (code, plans) in [
        (
            "return [records.length, records.filter(r => r.x > 0).length]",
            1,
        ),
        (
            "const n = {}; for (const r of records) n[r.x] = (n[r.x] ?? 0) + 1; return n",
            2,
        ),
    ] {
        audit(code, Gap::Tight, |epsilon| {
            let scripts = [1e6, epsilon].map(|told| script(&tables[0], code, told, &sandbox));
            assert_eq!(scripts[1].cost().epsilon(), epsilon);
            assert_eq!(scripts[1].plans().count(), plans);
            loss_of_tallies(
                [epsilon, scripts[1].cost().delta()],
                1,
                |side, told, rng| {
                    let mut all = Partial::default();
                    for plan in scripts[usize::from(told == epsilon)].plans() {
                        all.groups.extend(tables[side].run(plan, rng).groups);
                    }
                    all
                },
            )
        });
    }
}

#[test]
fn the_plans_of_a_script_are_the_same_whatever_the_rows_hold() {
    let sandbox = Sandbox::start(Some(crate::testing::worker()), true).expect("a sandbox");
    let tables = ["", "a,1\n", "a,1\nb,\n", "a,word\n"]
        .map(|rows| Dataset::new(&format!("who,x\nz,2\n{rows}"), false));
    for code in [
        "return records.filter(r => r.x === null).length",
        "return records.reduce((s, r) => s + r.x, 0) / records.length",
        "return [...new Set(records.map(r => r.x))]",
    ] {
        let seen = tables.each_ref().map(|table| {
            let script = script(table, code, EPSILON, &sandbox);
            (script.digest(), script.cost(), script.notes())
        });
        assert!(seen.iter().all(|own| *own == seen[0]), "{code}: {seen:?}");
    }
}
