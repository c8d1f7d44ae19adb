//! A circuit gives what the engine gives, and its honest trace meets its constraints.

use p3_air::symbolic::{AirLayout, get_symbolic_constraints};
use p3_uni_stark::{ProvenSecurity, StarkSecurityParams};
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use super::{Rig, meets};
use crate::base::commitment::{MAX_PROVABLE_ROWS, Size};
use crate::node::proof::Prover;
use crate::node::proof::trace::Trace;
use crate::protocol::proof::stark::{MAX_DEGREE, RANDOM_CODEWORDS, Val, fri_parameters};
use crate::protocol::proof::{Circuit, Claims, MAX_WIDTH, Statement};
use crate::stats::{Share, finish};

const RULES: &str = "
age = { bounds = [0, 110], decimals = 0 }
dose = { bounds = [-5, 20], decimals = 1 }
cost = { bounds = [0, 5000000], decimals = 2 }
stage = { categories = [1, 2, 4] }
ward = { categories = ['east', 'north', 'west', 'nobody'] }";

fn rig() -> Rig {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let mut csv = String::from("age,dose,cost,stage,ward,smoker,free\n");
    for _ in 0..300 {
        let cells = [
            rng.random_range(0..=110).to_string(),
            (f64::from(rng.random_range(-50..=200)) / 10.0).to_string(),
            (f64::from(rng.random_range(0..=500_000_000)) / 100.0).to_string(),
            pick(&mut rng, &["1", "2", "4"]),
            pick(&mut rng, &["east", "north", "west"]),
            pick(&mut rng, &["true", "false"]),
        ];
        for cell in cells {
            csv += if rng.random_bool(0.1) { "" } else { &cell };
            csv += ",";
        }
        csv += "1\n";
    }
    Rig::new(&csv, RULES)
}

fn pick(rng: &mut ChaCha8Rng, choices: &[&str]) -> String {
    choices.choose(rng).copied().expect("a choice").into()
}

fn number(rng: &mut ChaCha8Rng, depth: u32) -> String {
    if depth == 0 || rng.random_bool(0.4) {
        return pick(
            rng,
            &["r.age", "r.age", "r.dose", "r.stage", "r.cost", "3", "0.5"],
        );
    }
    let [a, b] = [(); 2].map(|()| number(rng, depth - 1));
    match rng.random_range(0..10) {
        0 => format!("({a} + {b})"),
        1 => format!("({a} - {b})"),
        2 => format!("({a} * {b})"),
        3 => format!("({a} / {})", pick(rng, &["4", "-3", "0.2"])),
        4 => format!("({a} ?? {b})"),
        5 => format!("({a} || {b})"),
        6 => format!("({} ? {a} : {b})", test(rng, depth - 1)),
        7 => format!("({} ? {a} : null)", test(rng, depth - 1)),
        8 => format!("Math.{}({a})", pick(rng, &["floor", "abs", "round"])),
        _ => format!("((-{a}) ** 2)"),
    }
}

fn test(rng: &mut ChaCha8Rng, depth: u32) -> String {
    let op = pick(rng, &["<", "<=", ">", ">=", "===", "!=="]);
    match rng.random_range(0..if depth == 0 { 5 } else { 10 }) {
        0 | 1 => {
            let constant = pick(rng, &["0", "2", "7.3", "54.439", "-1", "110", "2000000.01"]);
            format!("({} {op} {constant})", number(rng, depth))
        }
        2 => format!("(r.ward {op} 'north')"),
        3 => pick(
            rng,
            &["r.smoker", "r.ward.endsWith('st')", "(r.dose === null)"],
        ),
        4 => pick(
            rng,
            &["[1, 4].includes(r.stage)", "[3, 50, null].includes(r.age)"],
        ),
        5 | 6 => format!(
            "({} {op} {})",
            number(rng, depth - 1),
            number(rng, depth - 1)
        ),
        7 => format!("!{}", test(rng, depth - 1)),
        _ => {
            let joint = pick(rng, &["&&", "||"]);
            format!(
                "({} {joint} {})",
                test(rng, depth - 1),
                test(rng, depth - 1)
            )
        }
    }
}

fn steps(rng: &mut ChaCha8Rng) -> String {
    let mut steps = String::new();
    if rng.random() {
        steps += &format!("where(r => {}).", test(rng, 2));
    }
    if rng.random() {
        let flag = test(rng, 1);
        let key = pick(
            rng,
            &["r.ward", "r.stage", "Math.floor(r.age / 25) * 25", &flag],
        );
        steps += &format!("groupBy({{ k: r => {key} }}).");
    }
    let [a, b] = [2, 1].map(|depth| number(rng, depth));
    let metric = match rng.random_range(0..7) {
        0 => format!("count(r => {a})"),
        1 => format!("sum(r => {a})"),
        2 => format!("mean(r => {})", test(rng, 1)),
        3 => format!("histogram(r => {b}, [-1, 2, 7.5, 60])"),
        4 => format!("stddev(r => {a})"),
        5 => format!("correlation(r => r.cost, r => {b})"),
        _ => format!("linear(r => (r.age ?? 7) * r.stage, {{ b: r => {b}, s: r => r.smoker }})"),
    };
    format!("{steps}aggregate({{ n: count(), m: {metric} }})")
}

fn are_close(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| are_close(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| are_close(a, b))
        }
        _ => match a.as_f64().zip(b.as_f64()) {
            Some((a, b)) => (a - b).abs() <= 1e-9 * a.abs().max(1.0),
            None => a == b,
        },
    }
}

#[test]
fn proved_and_plain_answers_are_equal() {
    let rig = rig();
    let commitment = &rig.committed.commitment;
    let prover = Prover::new(usize::MAX, 2);
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    let mut proved = 0;
    for turn in 0..160 {
        let steps = steps(&mut rng);
        let plan = rig.plan(&steps).ok();
        let plan = plan.filter(|plan| prover.check(plan, commitment).is_ok());
        let share = plan
            .as_ref()
            .and_then(|it| rig.share(it, [1, 12][turn % 2]));
        let Some((plan, share)) = plan.zip(share) else {
            continue;
        };
        let mut claims = Claims::new(&plan, commitment, &share).expect(&steps);
        let circuit = Circuit::new(&mut claims, commitment.size).expect(&steps);
        let trace = Trace::new(&circuit, &rig.committed);
        let statement = Statement::new(&circuit, commitment, &trace.totals).expect(&steps);
        assert!(meets(&statement, &trace.matrix), "{steps}");
        let exact = claims.restate(&share, &trace.totals).expect(&steps);
        let [exact, plain] =
            [exact, share].map(|it| finish(&Share::only(it)).expect(&steps).result);
        assert!(are_close(&exact, &plain), "{steps}\n{exact}\n{plain}");
        proved += 1;
    }
    assert!(proved > 100, "only {proved} plans could be proved");
}

#[test]
fn a_withheld_number_has_no_total() {
    let rig = rig();
    let totals = |steps: &str, min_cell| {
        let plan = rig.plan(steps).expect("a plan");
        let share = rig.share(&plan, min_cell).expect("a share");
        let claims = Claims::new(&plan, &rig.committed.commitment, &share);
        claims.expect("provable").totals.len()
    };
    // One total says that no group is left out.
    let few = "where(r => r.age < 4).aggregate({ m: mean(r => r.dose) })";
    assert_eq!([totals(few, 1), totals(few, 50)], [3, 1]);
    let bins = "aggregate({ h: histogram(r => r.age, [2, 50, 108]) })";
    assert_eq!([totals(bins, 1), totals(bins, 50)], [5, 3]);
    let wards = "groupBy({ w: r => r.ward }).aggregate({ n: count() })";
    assert_eq!([totals(wards, 1), totals(wards, 50)], [5, 3]);
}

#[test]
fn what_cannot_be_proved_is_refused_with_its_reason_and_needs_no_row() {
    let rig = rig();
    let refusal = |steps: &str, memory_mb| {
        let plan = rig.plan(steps).expect(steps);
        let checked = Prover::new(memory_mb, 2).check(&plan, &rig.committed.commitment);
        checked.expect_err(steps).to_string()
    };
    for (steps, reason) in [
        (
            "aggregate({ m: mean(r => r.free) })",
            "has not committed to `free`",
        ),
        (
            "aggregate({ m: quantile(r => r.age, 0.5) })",
            "asks for `quantile`",
        ),
        (
            "aggregate({ m: mean(r => Math.log(r.age + 1)) })",
            "logarithm",
        ),
        (
            "aggregate({ m: mean(r => r.cost * r.age) })",
            "more than 2^30 values",
        ),
        (
            "aggregate({ m: mean(r => r.dose / r.age) })",
            "divides by a column",
        ),
        (
            "aggregate({ m: mean(r => r.cost - 1 / 3) })",
            "cannot be proved",
        ),
        (
            "where(r => r.dose + r.age > 0.3).aggregate({ n: count() })",
            "decide a tie",
        ),
        (
            "groupBy({ c: r => r.cost }).aggregate({ n: count() })",
            "outcomes or more",
        ),
    ] {
        let told = refusal(steps, 4096);
        assert!(told.contains(reason), "{steps}: {told}");
    }
    assert!(refusal("aggregate({ m: mean(r => r.age) })", 1).contains("proof_memory_mb"));
}

#[test]
fn no_constraint_is_above_its_degree_and_the_largest_proof_is_sound_to_100_bits() {
    let rig = rig();
    let mut commitment = rig.committed.commitment.clone();
    commitment.size = Size::of(MAX_PROVABLE_ROWS).expect("a size");
    let steps = "where(r => r.age > 40 || !r.smoker).groupBy({ w: r => r.ward })
        .aggregate({ c: correlation(r => r.cost, r => r.dose ?? 0) })";
    let mut claims =
        Claims::at_most(&rig.plan(steps).expect("a plan"), &commitment).expect("claims");
    let circuit = Circuit::new(&mut claims, commitment.size).expect("a circuit");
    let totals = vec![0; circuit.totals.len()];
    let statement = Statement::new(&circuit, &commitment, &totals).expect("a statement");
    let layout = AirLayout {
        main_width: circuit.width(),
        ..AirLayout::default()
    };
    let constraints = get_symbolic_constraints::<Val, _>(&statement, layout);
    let degrees = constraints.iter().map(|it| it.degree_multiple());
    assert_eq!(degrees.max(), Some(MAX_DEGREE));

    let fri = fri_parameters(());
    let openings = 2 * (MAX_WIDTH + RANDOM_CODEWORDS) + 9 * (5 + RANDOM_CODEWORDS);
    // Challenges have 154 bits, and the hashes resist collisions to 123.
    let widest = StarkSecurityParams::new(
        fri.security_regime(),
        154,
        123,
        2 * MAX_WIDTH,
        MAX_DEGREE,
        2,
        openings,
        8,
    );
    let widest = widest.with_grinding(fri.grinding_sites());
    let bits =
        [9, 14, 18].map(|it| ProvenSecurity::compute_from_proof(it, &widest).security_bits());
    println!("proven bits, from the smallest trace to the largest: {bits:?}");
    assert!(bits.iter().all(|&bits| bits >= 100), "{bits:?}");
}
