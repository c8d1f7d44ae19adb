use proptest::prelude::*;

use super::syntax::Inputs;
use super::*;
use crate::base::error::{Error, Result};
use crate::node::sandbox::habits::Habits;
use crate::node::sandbox::js;
use crate::node::sandbox::protocol::{Allowance, Guest, Run};
use crate::node::sources::Reading;
use crate::node::table::Table;
use crate::testing::seeded;

fn table() -> Table {
    let rows: String = (0..12)
        .map(|i| {
            format!(
                "{},{},{},w{},P{}\n",
                20 + i,
                i % 2,
                100 + i * 7,
                i % 3,
                i / 2
            )
        })
        .collect();
    Table::from_csv(
        &format!("age,sex,chol,ward,patient_id\n{rows}"),
        &Reading::default(),
    )
    .expect("loads")
}

fn charged(code: &str) -> Result<Vec<usize>> {
    match script(code, &table().schema, &Inputs::new(), None)? {
        Verdict::Script { columns, .. } => Ok(columns),
        Verdict::Plan(_) => Err(Error::invalid("it is a plan")),
    }
}

fn output(code: &str, columns: &[usize]) -> Result<String, String> {
    let table = table();
    let allowance = Allowance {
        time_ms: 0,
        heap_bytes: 0,
        fuel: 1_000_000,
    };
    let absent = table
        .schema
        .names()
        .enumerate()
        .filter(|(at, _)| !columns.contains(at))
        .map(|(_, name)| name.into());
    let guest = Guest::Script {
        code: code.into(),
        absent: absent.collect(),
        watched: Habits::default(),
    };
    let run = Run {
        guest,
        inputs: "{}".into(),
        seed: [0; 32],
        rows: Some(table.frame(columns, 0..table.rows)),
    };
    js::Realm::new(allowance, None)
        .expect("a realm")
        .run(run)
        .ran
        .output
        .map_err(|(_, text)| text)
}

#[test]
fn columns_are_followed_through_aliases_patterns_callbacks_and_computed_keys() {
    for (code, columns) in [
        ("return records.length", &[][..]),
        (
            "const R = env.records, get = ({ chol: c }) => c; return R.map(get).length",
            &[2],
        ),
        (
            "function liop_main({ records: [first] }) { return first?.['age'] }",
            &[0],
        ),
        (
            "let s = 0; for (const c of ['age', 'sex'])
             for (const r of records) s += r[c]; return s",
            &[0, 1],
        ),
        (
            "return Object.values(Object.groupBy(records, r => r.ward)).map(g => g[0].chol)",
            &[2, 3],
        ),
        (
            "const chol = 1, o = { sex: 2 }; return chol + o.sex + 'ward'.length",
            &[],
        ),
        ("return records[0]['a' + 'ge']", &[0, 1, 2, 3]),
        ("return JSON.stringify(records[0]).length", &[0, 1, 2, 3]),
        (
            "const copies = records.map(r => Object.fromEntries(Object.entries(r)));
             return new Set(copies.map(r => r.patient_id)).size",
            &[0, 1, 2, 3, 4],
        ),
    ] {
        assert_eq!(charged(code).as_deref(), Ok(columns), "{code}");
    }
}

#[test]
fn a_pseudonym_is_never_taken_for_real_text() {
    for code in [
        "return records[0].patient_id",
        "return records.filter(r => r.patient_id === 'P1').length",
        "return records.filter(r => ['P1'].includes(r.patient_id)).length",
        "return records.filter(r => r.patient_id > 'P1').length",
        "return records.map(r => r.patient_id).sort(undefined).length",
        "const g = {}; for (const r of records) g[r.patient_id] = 1; return g",
        "const p = records[0].patient_id, o = { toString: () => p }; return `${o}`.slice(5)",
        "new Set(records.map(r => r.patient_id));
         return Reflect.get(records[0], 'patient_id').slice(5)",
    ] {
        assert!(
            charged(code).is_err_and(|error| error.to_string().contains("forbidden column")),
            "{code}"
        );
    }
}

#[test]
fn one_helper_may_serve_a_forbidden_column_and_an_ordinary_one() {
    let body = "const countBy = f => records.reduce((m, r) => {
            const k = f(r); m[k] = (m[k] || 0) + 1; return m }, {});
        return { people: Object.keys(countBy(r => r.patient_id)).length,
            wards: countBy(r => r.ward) }";
    assert_eq!(charged(body), Ok(vec![3, 4]));
    assert_eq!(
        charged(&format!("function liop_main() {{ {body} }}")),
        Ok(vec![3, 4])
    );
    assert!(charged(&body.replace("r.ward", "r.patient_id")).is_err());
}

#[test]
fn what_would_be_misread_in_silence_is_refused() {
    for (code, told) in [
        (
            "1 })(), (function () { return records[0].patient_id",
            "syntax error",
        ),
        (
            "1 }, function () { return records[0].patient_id",
            "syntax error",
        ),
        ("const $liop = 1; return $liop", "are the node's"),
        (
            "return records.filter(r => r.age > env.least).length",
            "no input `least`",
        ),
        (
            "return records.filter(r => r.sex === env.sex).length",
            "no input `sex`",
        ),
    ] {
        assert!(
            charged(code).is_err_and(|error| error.to_string().contains(told)),
            "{code}: {:?}",
            charged(code)
        );
    }
    let optional = "return records.filter(r => r.age > (env.least ?? 25)
        && (env.most === undefined || r.age < env.most)).length";
    assert_eq!(charged(optional), Ok(vec![0]));
}

#[test]
fn text_sorts_and_numbers_print_as_in_english() {
    let code = "return [['b', 'É', 'A', 'a', 'e', '<5', 'C']
            .sort((x, y) => x.localeCompare(y)).join(' '),
        ['10-19', '100+', '5-9']
            .sort((x, y) => x.localeCompare(y, undefined, { numeric: true })).join(' '),
        (-1234567.89).toLocaleString(), (100).toLocaleString()]";
    assert_eq!(
        output(code, &[]).as_deref(),
        Ok(r#"["<5 a A b C e É","5-9 10-19 100+","-1,234,567.89","100"]"#)
    );
    assert!(
        output(
            "return (0.5).toLocaleString('en-US', { style: 'percent' })",
            &[]
        )
        .is_err()
    );
}

/// Ways to pass the rows `X` on.
const STEPS: &[&str] = &[
    "X.slice(1)",
    "[...X]",
    "X.filter(r => r.sex)",
    "X.map(r => ({ ...r }))",
    "X.map(r => ({ r })).map(o => o.r)",
    "[[[X]]].flat(Infinity)",
    "Array.from(new Set(X))",
    "[...new Map(X.entries()).values()]",
    "Object.values(Object.groupBy(X, r => r.ward)).flat()",
    "X.reduce((a, r) => a.concat([r]), [])",
    "X.toSorted((a, b) => b.chol - a.chol)",
    "JSON.parse(JSON.stringify(X))",
    "((...all) => all)(...X)",
    "new (class { constructor(v) { this.v = v } })(X).v",
    "[...(function* (v) { yield* v })(X)]",
    "X.map(r => Object.assign({}, r))",
    "X.map(({ sex, ...rest }) => ({ sex, ...rest }))",
    "X.map(r => Object.fromEntries(Object.entries(r)))",
    "({ get v() { return X } }).v",
    "[].concat.call(X)",
];
const READS: &[&str] = &[
    "r => r.age",
    "({ chol }) => chol",
    "r => r['ward']",
    "r => ['age', 'sex'].map(k => r[k])",
    "r => r['ch' + 'ol']",
    "r => Object.values(r)[0]",
    "r => 'chol' in r",
    "r => r.hasOwnProperty('age')",
    "r => ({ ...r }).age",
    "r => r?.chol ?? -1",
    "function () { return arguments[0].age }",
];

proptest! {
    #![proptest_config(seeded(120))]

    #[test]
    fn a_projected_run_gives_what_a_run_on_all_columns_gives(
        steps in prop::collection::vec(prop::sample::select(STEPS), 0..4),
        read in prop::sample::select(READS),
    ) {
        let rows = steps.iter().fold("records".to_owned(), |rows, step| step.replace('X', &rows));
        let code = format!("return {rows}.map({read})");
        let whole = output(&code, &[0, 1, 2, 3]);
        prop_assert!(whole.is_ok(), "{code}: {whole:?}");
        prop_assert_eq!(output(&code, &charged(&code).expect("vetted")), whole, "{}", code);
    }
}
