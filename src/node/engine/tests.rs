use std::ops::Range;
use std::time::{Duration, Instant};

use proptest::prelude::*;
use serde_json::{Value, json};

use super::scan::SPAN;
use crate::base::schema::{ColumnRule, Kind};
use crate::node::disclosure::{self, Job, Scrutiny, Sets};
use crate::node::refusal::Refusal;
use crate::node::sandbox::plan_of;
use crate::node::sources::Reading;
use crate::node::table::{Column, Table};
use crate::query::MAX_GROUPS;
use crate::stats::{Guess, Round, Share, finish, registry, run_rounds};
use crate::testing::seeded;

fn typed(csv: &str, kinds: &[(&str, Kind)]) -> Table {
    let rule = |&(name, kind): &(&str, Kind)| {
        (
            name.to_owned(),
            ColumnRule {
                kind: Some(kind),
                ..ColumnRule::default()
            },
        )
    };
    Table::from_csv(
        csv,
        &Reading {
            columns: kinds.iter().map(rule).collect(),
            ..Reading::default()
        },
    )
    .expect("loads")
}

/// One round of a plan on one table, with no minimum cell.
fn share(code: &str, table: &Table, guesses: &[Guess]) -> Result<Share, Refusal> {
    let job = Job {
        plan: &registry::check(&plan_of(code, &table.schema)?, &table.schema)?,
        sets: &Sets::new(table.clone().into()),
        min_cell: 1,
        deadline: Instant::now() + Duration::from_secs(600),
        guesses: Some(guesses),
    };
    let partial = disclosure::run(&job, Scrutiny::Nothing)?.partial().clone();
    Ok(Share {
        site: String::new(),
        partial,
    })
}

struct Sites<'a>(&'a str, &'a [Table]);

impl Round for Sites<'_> {
    type Error = Refusal;

    async fn run(&mut self, guesses: Option<Vec<Guess>>) -> Result<Vec<Share>, Refusal> {
        let guesses = guesses.unwrap_or_default();
        self.1
            .iter()
            .map(|table| share(self.0, table, &guesses))
            .collect()
    }
}

/// What the plan gives over `tables`, each a site.
fn pooled(code: &str, tables: &[Table]) -> Result<Value, String> {
    let shares = futures::executor::block_on(run_rounds(&mut Sites(code, tables)));
    let shares = shares.map_err(|refusal| refusal.told(true).to_string())?;
    Ok(finish(&shares).expect("merged").result)
}

fn one(metrics: &str, table: Table) -> Value {
    pooled(
        &format!("return table.aggregate({{ {metrics} }})"),
        &[table],
    )
    .expect("answered")
}

fn close(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| close(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| close(a, &b[key]))
        }
        _ => a
            .as_f64()
            .zip(b.as_f64())
            .map_or(a == b, |(a, b)| (a - b).abs() <= 1e-7 * (1.0 + b.abs())),
    }
}

#[test]
fn each_metric_skips_nulls_and_gives_the_textbook_value() {
    let metrics =
        "rows: count(), n: count(r => r.x), kinds: countDistinct(r => r.x), sum: sum(r => r.x), mean: mean(r => r.x),
        variance: variance(r => r.x), low: min(r => r.x), high: max(r => r.x), q: quantile(r => r.x, 0.9),
        h: histogram(r => r.x, [2, 4, 5]), nulls: sum(r => r.x === null ? 1 : 0), below: sum(r => r.x < 99 ? 1 : 0),
        r: correlation(r => r.x, r => 1 - 2 * r.x), none: mean(r => null)";
    let expected = json!({
        "rows": 6, "n": 5, "kinds": 4, "sum": 20, "mean": 4, "variance": 11.5, "low": 1, "high": 9, "q": 7.8,
        "h": { "edges": [2, 4, 5], "counts": [2, 0], "below": 1, "above": 2 }, "nulls": 1, "below": 5, "r": -1, "none": null,
    });
    let result = one(metrics, typed("x\n1\n2\nNA\n2\n6\n9\n", &[]));
    assert!(close(&result, &expected), "{result}");
}

/// Some of the rows that `tests/reference/metrics.py` makes.
fn reference_rows(rows: Range<usize>) -> Table {
    let x = |i: usize| (i * 7919 % 1009).pow(2) as f64 / 1e4 + i as f64 / 1e5;
    let z = |i: usize| (i * 104_729 % 613) as f64 / 10.0;
    let ill = |i: usize| ((i * 31_337 % 211) as f64) < 20.0 + x(i) + z(i) / 2.0;
    let column =
        |cell: &dyn Fn(usize) -> Option<f64>| Column::Numbers(rows.clone().map(cell).collect());
    Table {
        columns: vec![
            column(&|i| Some(f64::from(i % 3 == 0))),
            column(&|i| (i % 17 != 0).then(|| x(i))),
            column(&|i| Some(z(i))),
            column(&|i| Some(f64::from(ill(i)))),
        ],
        rows: rows.len(),
        ..typed("k,x,z,ill\n0,1,1,0\n", &[])
    }
}

#[test]
fn every_statistic_agrees_with_numpy_scipy_and_statsmodels_across_spans_and_sites() {
    let reference = include_str!("../../../tests/reference/metrics.json");
    let reference: Value = serde_json::from_str(reference).expect("JSON");
    let rows = reference["rows"].as_u64().expect("a count") as usize;
    assert!(rows > 2 * SPAN);
    let whole = [reference_rows(0..rows)];
    let sites = [0..50, 50..SPAN + 999, SPAN + 999..rows].map(reference_rows);
    let groups = reference["groups"].as_array().expect("groups");
    for statistic in registry::all() {
        let usage = statistic.signature().usage;
        let start = usage.split_inclusive('(').next().expect("a name");
        let mut metrics = groups[0].as_object().expect("metrics").keys();
        let metric = metrics.find(|metric| metric.starts_with(start));
        let metric = metric.unwrap_or_else(|| panic!("add {start}..) to metrics.py"));
        let code = format!(
            "return table.where(r => r.z > 1).groupBy({{ k: r => r.k }})
                .aggregate({{ v: {metric} }})"
        );
        let expected = json!([
            { "k": 0, "v": groups[0][metric] },
            { "k": 1, "v": groups[1][metric] },
        ]);
        let pools = statistic.pools().then_some(&sites[..]);
        for tables in pools.into_iter().chain([&whole[..]]) {
            let result = pooled(&code, tables).expect("answered");
            assert!(close(&result, &expected), "{metric}: {result}");
        }
    }
}

#[test]
fn a_test_on_a_null_is_null_but_for_a_test_of_null_itself() {
    let table = || typed("x,y,t\n1,1,a\n2,0,b\nNA,1,\nNA,0,\n", &[]);
    // How many rows give true, false and null.
    for (test, expected) in [
        ("r.x != 1", [1, 1, 2]),
        ("!(r.x < 2)", [1, 1, 2]),
        ("[2, 3].includes(r.x)", [1, 1, 2]),
        ("[2, null].includes(r.x)", [3, 1, 0]),
        ("r.x === r.x", [2, 0, 2]),
        ("r.x === null", [2, 2, 0]),
        ("null != r.x", [2, 2, 0]),
        ("r.x > 1 && r.y === 1", [0, 3, 1]),
        ("r.y === 1 && r.x > 1", [0, 3, 1]),
        ("r.x > 1 || r.y === 1", [3, 0, 1]),
        ("r.y === 1 || r.x > 1", [3, 0, 1]),
        ("r.x > 1 ? true : false", [1, 1, 2]),
        ("(r.x > 1) ?? false", [1, 3, 0]),
        ("(r.x || 0) < 2", [3, 1, 0]),
        ("r.t !== 'a'", [1, 1, 2]),
        ("r.t.startsWith('a')", [1, 1, 2]),
        ("!r.t", [2, 2, 0]),
    ] {
        let result = one(
            &format!(
                "yes: sum(r => {test}), no: sum(r => !({test})), unknown: sum(r => ({test}) === \
                 null)"
            ),
            table(),
        );
        assert_eq!(
            [&result["yes"], &result["no"], &result["unknown"]],
            expected,
            "{test}"
        );
        let kept = pooled(
            &format!("return table.where(r => {test}).aggregate({{ n: count() }})"),
            &[table()],
        );
        assert_eq!(kept, Ok(json!({ "n": expected[0] })), "{test}");
    }
}

#[test]
fn the_answer_is_the_same_to_the_last_bit_on_any_number_of_threads() {
    let schema = typed("k,x\n1,1.5\n", &[]).schema;
    let code = "return table.groupBy({ k: r => r.k }).aggregate({ m: mean(r => r.x / 3), v: \
         variance(r => r.x / 7) })";
    let tables = [Table::mock(schema, 600_000)];
    let on = |threads| {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .expect("a pool")
            .install(|| pooled(code, &tables))
    };
    assert_eq!(on(1).expect("answered"), on(3).expect("answered"));
}

#[test]
fn a_plan_that_is_not_pure_or_well_typed_is_refused_with_its_position() {
    let schema = typed("x,t,d\n1,a,2024-01-15\n", &[]).schema;
    for (body, told) in [
        ("{ let y = r.x; return y }", "one expression"),
        ("Math.random()", "one expression over its row"),
        ("r.x++", "one expression over its row"),
        ("r.X", "did you mean `x`"),
        ("r.t * 2", "Number(text)"),
        ("r.x === 'a'", "number and text"),
        ("r.d >= '2024-1-15' ? 1 : 0", "a date is written as"),
        ("['2024-01'].includes(r.d) ? 1 : 0", "a date is written as"),
        ("r.d <= '2024' ? 1 : 0", "only after `>=` and `<`"),
        ("'2024-01' < r.d ? 1 : 0", "only after `>=` and `<`"),
        ("r.d === '15/01/2024' ? 1 : 0", "a date is written as"),
        ("r.t >= '2024-01-15' ? 1 : 0", "ordered by its letters"),
        ("r.d - 1", "this is a date"),
        ("r.x.y", "a column of its own"),
        ("cutoff", "pass it as an input"),
    ] {
        let error = plan_of(
            &format!("return table.aggregate({{\nv: sum(r => {body}) }})"),
            &schema,
        )
        .expect_err(body)
        .to_string();
        assert!(
            error.starts_with("line 2, column") && error.contains(told),
            "{body}: {error}"
        );
    }
    let counts = |body| {
        plan_of(
            &format!("return table.aggregate({{ v: count(r => {body}) }})"),
            &schema,
        )
        .is_ok()
    };
    assert!(counts(
        "'2024-01' <= r.d && r.d < '2024-02-01T00:30' && r.d <= '2024-01-31T23:59:59' ? 1 : null"
    ));
    assert!(counts("r.d >= '2024' ? 1 : null") && !counts("r.x > 1 ? 1 : 0") && !counts("r.x > 1"));
}

#[test]
fn too_many_groups_and_values_that_are_no_numbers_fail() {
    let rows: String = (0..=MAX_GROUPS).map(|x| format!("{x}\n")).collect();
    let tables = [typed(&format!("x\n{rows}"), &[])];
    for (steps, told) in [
        (
            "groupBy({ x: r => r.x }).aggregate({ n: count() })",
            "more than 10000 groups",
        ),
        ("aggregate({ n: sum(r => 1 / r.x) })", "NaN or infinite"),
    ] {
        let error = pooled(&format!("return table.{steps}"), &tables).expect_err(steps);
        assert!(error.contains(told), "{error}");
    }
}

#[test]
fn cells_of_no_declared_type_act_as_in_javascript_or_are_refused() {
    let table = || {
        typed(
            "a,b\n,x\n0,y\n0870,z\n",
            &[("a", Kind::Any), ("b", Kind::Any)],
        )
    };
    let keys = pooled(
        "return table.groupBy({ k: r => r.a || r.b }).aggregate({ n: sum(r => Number(r.a)) })",
        &[table()],
    );
    assert_eq!(
        keys,
        Ok(json!([{ "k": "0870", "n": 870 }, { "k": "x", "n": null }, { "k": "y", "n": 0 }]))
    );
    let days = typed(
        "d\n2019-03-15\n2 May 2024\nunknown\n45300\n",
        &[("d", Kind::Any)],
    );
    assert_eq!(
        one("n: sum(r => r.d >= '2020-01-01' ? 1 : 0)", days),
        json!({ "n": 1 })
    );
    for test in [
        "r.d.slice(0, 10) >= '2020-01-01'",
        "r.d.slice(0, 4) >= '2020'",
        "r.d > r.e",
    ] {
        let days = "d,e\n2019-03-15,2020-01-01\n2 May \
             2024,2020-01-01\nunknown,2020-01-01\n45,2020-01-01\n";
        assert_eq!(
            one(
                &format!("n: sum(r => {test} ? 1 : 0)"),
                typed(days, &[("d", Kind::Any)])
            )["n"],
            1,
            "{test}"
        );
    }
    for (test, told) in [
        ("r.a === 'None'", "is null; test for null"),
        ("r.a > '50'", "order numbers as text"),
        ("['NA'].includes(r.a)", "is null; test for null"),
        ("r.a === '250.00'", "is read as 250;"),
        ("r.a === '03/15/2019'", "is read as 2019-03-15;"),
        ("['TRUE'].includes(r.a)", "is read as true;"),
        ("r.a.startsWith('250.0')", "is read as 250;"),
        ("r.a.startsWith('250.')", "is read as 250;"),
        ("r.a <= '2024-06'", "only after `>=` and `<`"),
    ] {
        let code = format!("return table.where(r => {test}).aggregate({{ n: count() }})");
        let error = pooled(&code, &[table()]).expect_err(test);
        assert!(error.contains(told), "{test}: {error}");
    }
}

#[test]
fn a_partial_that_no_plan_could_make_is_refused() {
    let mut share = share(
        "return table.aggregate({ n: count() })",
        &typed("x\n1\n", &[]),
        &[],
    )
    .expect("ran");
    share.partial.metrics[0].name = "n".repeat(100_000);
    assert!(finish(&[share]).is_err());
}

fn expression() -> impl Strategy<Value = String> {
    let leaves = [
        "r.x",
        "r.y",
        "0",
        "2",
        "(-1.5)",
        "r.t.length",
        "(r.t.startsWith('a') ? 1 : 0)",
        "(r.t < 'b' ? 1 : 0)",
        "(['ab', 'B'].includes(r.t.slice(-2)) ? 3 : 4)",
        "(r.t.toUpperCase().includes('B') ? 5 : 0)",
        "([1, 2].includes(r.x) ? 1 : 0)",
    ];
    let forms = [
        "(A + B)",
        "(A - B)",
        "(A * B)",
        "(A / B)",
        "(A % B)",
        "(A ** B)",
        "(A < B ? 1 : 0)",
        "(A >= B ? A : B)",
        "(A === B ? 1 : 2)",
        "(A !== B ? 1 : 2)",
        "(A && B)",
        "(A || B)",
        "(A ?? B)",
        "(!A ? B : 7)",
        "(-A)",
        "Math.min(A, B)",
        "Math.max(A, B, 1)",
        "Math.round(A)",
        "Math.floor(A)",
        "Math.ceil(A)",
        "Math.trunc(A)",
        "Math.abs(A)",
        "Math.sign(A)",
        "Math.sqrt(A)",
        "Math.log(A)",
        "Math.exp(A)",
    ];
    prop::sample::select(leaves.to_vec())
        .prop_map(String::from)
        .prop_recursive(4, 24, 2, move |inner| {
            let fill = |(form, a, b): (&str, String, String)| {
                form.replace('A', "\0").replace('B', &b).replace('\0', &a)
            };
            (prop::sample::select(forms.to_vec()), inner.clone(), inner).prop_map(fill)
        })
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn expressions_on_values_agree_with_boa(body in expression(), x in -6..6, y in -6..6, t in "[abB]{1,3}") {
        let (x, y) = (f64::from(x) / 2.0, f64::from(y));
        let script = format!("const r = {{ x: {x}, y: {y}, t: '{t}' }}; {body}");
        let expected = boa_engine::Context::builder().instructions_remaining(1 << 20).build().expect("a context").eval(boa_engine::Source::from_bytes(&script)).expect("runs").as_number().expect("a number");
        let result = pooled(&format!("return table.aggregate({{ v: max(r => {body}) }})"), &[typed(&format!("x,y,t\n{x},{y},{t}\n"), &[])]);
        match result {
            Ok(result) => prop_assert!(close(&result["v"], &json!(expected)), "{script}: {result} and {expected}"),
            Err(fault) => prop_assert!(!expected.is_finite(), "{script}: {fault}"),
        }
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn any_split_of_a_table_pools_to_the_same_answer(
        rows in prop::collection::vec((0..4usize, 0..3, prop::option::weighted(0.9, -50.0..50.0), 1e6..1e6 + 9.0, 0..2), 200..300),
    ) {
        let table = |site: Option<usize>| {
            let line = |(_, k, x, y, ill): &(usize, i32, Option<f64>, f64, i32)| format!("{k},{},{y},{ill}\n", x.map_or(String::new(), |x| x.to_string()));
            let lines: String = rows.iter().filter(|row| site.is_none_or(|site| row.0 == site)).map(line).collect();
            typed(&format!("k,x,y,ill\n{lines}"), &[("x", Kind::Number)])
        };
        let sites: Vec<_> = (0..4).map(|site| table(Some(site))).collect();
        for code in [
            "return table.where(r => r.y > 1000001).groupBy({ k: r => r.k, up: r => r.x > 0 }).aggregate({ n: count(), c: count(r => r.x),
                s: sum(r => r.x), m: mean(r => r.y), sd: stddev(r => r.y), lo: min(r => r.x), hi: max(r => r.x),
                r: correlation(r => r.x, r => r.y), h: histogram(r => r.x, [-20, 0, 20]) })",
            "return table.aggregate({ line: linear(r => r.x, { y: r => r.y - 1e6, k: r => r.k }), \
             odds: logistic(r => r.ill, { x: r => r.x, k: r => r.k }) })",
        ] {
            let (split, whole) = (pooled(code, &sites).expect("pooled"), pooled(code, &[table(None)]).expect("answered"));
            prop_assert!(close(&split, &whole), "{split} and {whole}");
        }
    }
}

#[test]
fn times_compare_as_instants_and_a_day_is_the_source_s_own() {
    let text = "a,b,day\n\
        2024-03-01T23:30:00-05:00,2024-03-02T04:30:00Z,2024-03-01\n\
        2024-03-02T00:30:00+02:00,2024-03-01T23:00:00Z,2024-03-02\n\
        ,2024-03-02T12:00:00Z,2024-03-03\n";
    for (test, expected) in [
        ("r.a >= '2024-03-02T01:00:00Z'", 1),
        ("'2024-03-02T00:00:00Z' > r.a", 1),
        ("r.a === '2024-03-02T05:30:00+01:00'", 1),
        ("r.a >= '2024-03-01T23:00'", 2),
        ("r.a === '2024-03-01'", 1),
        ("r.a <= '2024-03-02'", 2),
        ("r.a > '2024-03-02'", 0),
        ("['2024-03-01', '2024-03-02'].includes(r.a)", 2),
        ("r.a === r.b", 1),
        ("r.a < r.b", 1),
        ("r.a === r.day", 2),
        ("(r.a ?? r.b) <= '2024-03-02'", 3),
        ("r.day >= '2024-03-02T00:00:00'", 2),
        ("r.day >= '2024-03-02T09:00:00'", 1),
    ] {
        let result = one(&format!("n: sum(r => {test})"), typed(text, &[]));
        assert_eq!(result["n"], expected, "{test}");
    }
}
