//! JavaScript's habits with nulls, types and times never decide a result in silence.

use liop::{Code, Site};
use serde_json::{Value, json};

use crate::harness::*;

/// Stands before each piece of logic.
const MEAN: &str = "const mean = v => v.reduce((s, x) => s + x, 0) / v.length;";
const TYPES: &str = "columns = { code = { type = 'text' }, crp = { type = 'text' } }";

/// 60 rows. In each fourth, `bp` and `stop` are missing. `bp` is otherwise 90, 120 or 150.
fn table() -> String {
    let mut table = String::from("age,sex,bp,code,crp,start,stop,ill\n");
    for i in 0..60 {
        let bp = ["", "90", "120", "150"][i % 4];
        let stop = ["", "2021-03-01", "2021-03-02", "2021-03-03"][i % 4];
        let code = ["250", "401", "73595000"][i % 3];
        let crp = ["<5", "7", "30"][i % 3];
        let start = ["2019-06-01", "2020-06-01"][i % 2];
        let age = 20 + i % 5 * 20;
        let sex = i % 2;
        let ill = i % 5 == 0;
        table += &format!("{age},{sex},{bp},{code},{crp},{start},{stop},{ill}\n");
    }
    table
}

async fn serve(world: &World, rules: &str) -> (Process, Site) {
    let node = world.serve("node", &table(), &format!("{rules}{TYPES}"), &[]);
    let site = world.site("agent", &node).await;
    (node, site)
}

/// Logic that counts the rows that pass `test`.
fn count(test: &str) -> String {
    format!("return records.filter(r => {test}).length")
}

async fn assert_refused(site: &Site, code: &str, told: &[&str]) -> String {
    let outcome = site.run(&js(&format!("{MEAN} {code}"))).await;
    let error = outcome.expect_err(code);
    let message = error.to_string();
    assert!(
        error.code() == Code::InvalidLogic && told.iter().all(|part| message.contains(part)),
        "{code}: {message}"
    );
    message
}

async fn assert_answered(site: &Site, code: &str, expected: impl Into<Value>) {
    let outcome = site.run(&js(&format!("{MEAN} {code}"))).await;
    let answer = outcome.unwrap_or_else(|error| panic!("{code}: {error}"));
    assert_eq!(answer.result(), &expected.into(), "{code}");
}

#[tokio::test]
async fn a_null_that_would_change_the_result_is_refused_with_its_column_and_the_fix() {
    let world = World::new();
    let (_node, site) = serve(&world, AMPLE).await;
    for code in [
        "return mean(records.map(r => r.bp))",
        "return mean(records.map(r => r.bp).filter(x => x !== undefined && !isNaN(x)))",
        "return mean(records.map(r => Number(r.bp)).filter(Number.isFinite))",
        "return mean(records.map(r => r.bp).map(Number))",
        "return mean(records.map(r => +r.bp))",
        "return mean(records.map(r => r.bp / r.age))",
        "let s = 0; for (const { bp } of records) s += bp; return s / records.length",
        "const g = { n: [0, 0], s: [0, 0] };
         for (const r of records) { g.n[r.sex]++; g.s[r.sex] += r.bp } return g.s[0] / g.n[0]",
        "return ['age', 'bp'].map(c => mean(records.map(r => r[c])))",
        "return Object.keys(records[0]).slice(0, 3).map(c => mean(records.map(r => r[c])))",
        "class Sum { s = 0; add(x) { this.s += x } } const t = new Sum();
         records.forEach(r => t.add(r.bp)); return t.s / 60",
        "return Math.min(...records.map(r => r.bp))",
        "return Math.min.apply(null, records.map(r => r.bp))",
        "return records.reduce((m, r) => r.bp < m ? r.bp : m, 999) ?? 0",
        "const v = records.map(r => r.bp).sort((a, b) => a - b); return v[v.length / 3]",
        "return records.toSorted((a, b) => a.bp - b.bp)[20].bp",
        "const h = {}; for (const r of records) h[Math.floor(r.bp / 50)] = 1; return h",
        "return records.map(r => r.bp >= 140 ? 'high' : 'normal').filter(k => k > 'i').length",
        "let n = 0; for (const r of records) if (r.bp >= 140) {} else n++; return n",
        "const band = x => { if (x >= 140) return 'high'; return 'normal' };
         return records.filter(r => band(r.bp) === 'normal').length",
        &count("r.bp < 140"),
        &count("r.bp >= 0"),
        &count("r.age + r.bp < 100"),
        &count("r.bp !== undefined"),
        &count("r.bp !== '?'"),
    ] {
        assert_refused(
            &site,
            code,
            &["`bp`", "null", ".filter(r => r.bp !== null)"],
        )
        .await;
    }
    assert_refused(&site, &count("r.stop === ''"), &["`stop`", "null"]).await;
}

#[tokio::test]
async fn logic_whose_nulls_are_handled_or_harmless_is_answered() {
    let world = World::new();
    let (_node, site) = serve(&world, AMPLE).await;
    let bp = "records.map(r => r.bp)";
    for (code, expected) in [
        (format!("return mean({bp}.filter(x => x !== null))"), 120),
        (format!("return mean({bp}.filter(x => x != null))"), 120),
        (format!("return mean({bp}.filter(Number.isFinite))"), 120),
        (format!("return mean({bp}.filter(Boolean))"), 120),
        (format!("return mean({bp}.filter(x => x > 0))"), 120),
        (format!("return mean({bp}.map(x => x ?? 0))"), 90),
        (format!("return mean({bp}.map(x => Number(x) || 0))"), 90),
        (format!("return {bp}.reduce((s, x) => s + x, 0)"), 5400),
        (format!("return Math.max(...{bp})"), 150),
        (format!("return {bp}.sort((a, b) => b - a)[0]"), 150),
        (format!("return new Set({bp}.map(x => 'k' + x)).size"), 4),
        (
            format!("return {bp}.reduce((n, x) => n + (x > 100 ? 1 : 0), 0)"),
            30,
        ),
        ("return mean(records.map(r => r.age))".into(), 60),
        (count("r.bp > 100"), 30),
        (count("r.bp / 10 > 10"), 30),
        (count("r.bp < 140 && r.bp !== null"), 30),
        (count("typeof r.bp === 'number' && r.bp < 140"), 30),
        (
            count("r.bp !== undefined && r.bp !== '' && r.bp !== null"),
            45,
        ),
        (count("r.bp === null || r.bp === 'unknown'"), 15),
        (count("r.age !== '' && r.age !== undefined"), 60),
        (count("r.stop < '2021-03-03'"), 30),
    ] {
        assert_answered(&site, &code, expected).await;
    }
}

#[tokio::test]
async fn a_refusal_reads_the_same_whichever_null_the_logic_meets() {
    let world = World::new();
    let (_node, site) = serve(&world, AMPLE).await;
    let mut told = Vec::new();
    for age in [20, 21] {
        let test = format!("records[0].age === {age} ? r.bp < 100 : r.stop === ''");
        told.push(assert_refused(&site, &count(&test), &["`bp`", "`stop`"]).await);
    }
    assert_eq!(told[0], told[1]);
}

#[tokio::test]
async fn a_comparison_that_the_types_rule_out_is_refused_free() {
    let world = World::new();
    let (_node, site) = serve(&world, "").await;
    let before = site.budget().await.expect("a budget").columns;
    for (test, column, kind) in [
        ("r.code === 73595000", "`code`", "text"),
        ("r.code !== null && r.code !== 250", "`code`", "text"),
        ("[250, 401].includes(r.code)", "`code`", "text"),
        ("new Set([250]).has(r.code)", "`code`", "text"),
        ("r.code.slice(0, 1) === 2", "`code`", "text"),
        ("r.code === r.age", "`code`", "text"),
        ("r.sex === '1'", "`sex`", "number"),
        ("r.sex == 'M'", "`sex`", "number"),
        ("r.sex === true", "`sex`", "number"),
        (
            "{ switch (r.sex) { case '1': return true } }",
            "`sex`",
            "number",
        ),
        ("r.age >= '2020-01-01'", "`age`", "number"),
        ("r.ill === 'true'", "`ill`", "boolean"),
        ("r.start > 2019", "`start`", "dates"),
        ("r.start >= '01/02/2020'", "`start`", "dates"),
        ("r.start.split('-')[0] === 2020", "`start`", "text"),
        ("r.stop - r.start > 30", "`stop`", "dates"),
    ] {
        assert_refused(&site, &count(test), &[column, kind]).await;
    }
    let query = js(&count("r.code === wanted")).input("wanted", 250);
    let error = site.run(&query).await.expect_err("refused");
    assert!(error.to_string().contains("`code` is a text column"));
    assert_eq!(site.budget().await.expect("a budget").columns, before);
}

#[tokio::test]
async fn text_and_numbers_that_meet_in_the_run_are_refused_if_that_changes_the_result() {
    let world = World::new();
    let (_node, site) = serve(&world, AMPLE).await;
    let helper = "const n = (c, v) => records.filter(r => r[c] === v).length;";
    for (code, column) in [
        (
            format!("{helper} return [n('sex', 1), n('code', 250)]"),
            "`code`",
        ),
        (
            count("Object.keys({ 1: 0 }).some(k => r.sex === k)"),
            "`sex`",
        ),
        (count("r.code === '401' || r.code === 250"), "`code`"),
        (count("r.crp < 10"), "`crp`"),
        (count("Number(r.crp) < 10"), "`crp`"),
        ("return mean(records.map(r => r.code))".into(), "`code`"),
        ("return records.map(r => r.age).sort()[0]".into(), "`age`"),
    ] {
        assert_refused(&site, &code, &[column]).await;
    }
    for (code, expected) in [
        (
            format!("{helper} return n('sex', 1) + n('code', '250')"),
            50,
        ),
        (count("r.code === '73595000'"), 20),
        (count("Number(r.code) === 250"), 20),
        (count("r.code == 250"), 20),
        (count("r.code > 300"), 40),
        (count("r.sex === 1 || r.sex === '1' || r.sex === 'M'"), 30),
        (count("!isNaN(r.crp) && Number(r.crp) < 10"), 20),
        (count("r.start.slice(0, 4) >= 2020"), 30),
        (count("r.start >= '2020'"), 30),
        ("return records.map(r => r.sex).sort().at(-1)".into(), 1),
    ] {
        assert_answered(&site, &code, expected).await;
    }
}

#[tokio::test]
async fn times_compare_as_instants_whatever_their_zones() {
    let world = World::new();
    // As text, the later of the two comes first.
    let rows = "2024-03-01T21:00:00-05:00,1\n2024-03-02T01:30:00Z,0\n".repeat(30);
    let node = world.serve("node", &format!("seen,late\n{rows}"), AMPLE, &[]);
    let site = world.site("agent", &node).await;
    for (test, expected) in [
        ("r.seen >= '2024-03-02T01:00:00Z'", 60),
        ("r.seen < '2024-03-02 03:00+01:00'", 30),
        ("r.seen === '2024-03-02T02:00Z'", 30),
        ("r.late && r.seen > records[1].seen", 30),
        ("r.late && r.seen.localeCompare(records[1].seen) > 0", 30),
        (
            "r.late && r.seen === records.map(r => r.seen).sort().at(-1)",
            30,
        ),
    ] {
        assert_answered(&site, &count(test), expected).await;
    }
}

#[test]
fn on_a_private_table_nulls_are_left_out_and_the_reply_does_not_show_whether_there_are_any() {
    let world = World::new();
    let rules = format!(
        "{AMPLE}mode = 'private'\none_row_per_person = true\n\
         privacy = {{ blocks = 4, block_ms = 1000 }}\n\
         columns = {{ bp = {{ bounds = [0, 200] }} }}"
    );
    let code = format!("{MEAN} return {{ bp: mean(records.map(r => r.bp)) }}");
    let mut notes = Vec::new();
    for (home, rows) in [("gaps", "1,160\n2,\n"), ("whole", "1,160\n2,160\n")] {
        let node = world.serve(home, &format!("k,bp\n{}", rows.repeat(100)), &rules, &[]);
        let flags = ["--epsilon", "1000", "--bounds", "bp=0:200"];
        let answer = world.run(&node, &code, &flags).answer();
        assert!(
            close(&answer["result"], &json!({ "bp": 160 }), 0.02),
            "{answer}"
        );
        notes.push(answer["notes"].to_string());
    }
    assert!(notes[0] == notes[1] && notes[0].contains("lack `bp`"));
}
