//! The numbers of a Table 1, against SciPy's on the same made-up patients.

use serde_json::{Value, json};

use super::{Hospitals, Standing};
use crate::harness::*;

/// The one of a table's `rows` or `tests` that has these values.
#[track_caller]
pub fn find(list: &Value, wanted: Value) -> &Value {
    let wanted = wanted.as_object().expect("an object");
    let mut items = list.as_array().expect("a list").iter();
    let found = items.find(|item| wanted.iter().all(|(key, value)| item[key] == *value));
    found.unwrap_or_else(|| panic!("no {wanted:?} in {list}"))
}

#[track_caller]
pub fn assert_has(row: &Value, expected: Value) {
    for (key, value) in expected.as_object().expect("an object") {
        assert!(
            close(&row[key], value, 1e-6),
            "{key} is not {value} in {row}"
        );
    }
}

fn assert_moments_and_counts(by_illness: &Value, by_ward: &Value) {
    let age = find(&by_illness["rows"], json!({ "column": "age", "group": 0 }));
    assert_has(
        age,
        json!({ "n": 296, "missing": 0, "mean": 44.51351351, "sd": 16.66153043 }),
    );
    assert_has(age, json!({ "median": 42, "q1": 30.75, "q3": 58 }));
    let north = find(&by_illness["rows"], json!({ "level": "north", "group": 1 }));
    assert_has(north, json!({ "count": 103, "share": 103.0 / 304.0 }));
    assert_has(
        find(
            &by_illness["tests"],
            json!({ "column": "age", "test": "welch" }),
        ),
        json!({ "statistic": 7.246211016, "df": 597.4549635, "p": 1.329413596e-12 }),
    );
    assert_has(
        find(
            &by_illness["tests"],
            json!({ "column": "ward", "test": "chi_square" }),
        ),
        json!({ "statistic": 0.8934921764, "df": 2, "p": 0.6397063166 }),
    );
    assert_has(
        find(
            &by_ward["tests"],
            json!({ "column": "age", "test": "anova" }),
        ),
        json!({ "statistic": 0.6649958229, "df": 2, "p": 0.5146561943 }),
    );
}

#[test]
fn one_site_gives_an_agent_that_it_does_not_trust_every_number_exactly() {
    let sites = Hospitals::new(&[patients(0..600)], Standing::Allowed, "");
    let by_illness = sites.ask("table1", &["--by", "ill"]).answer();
    assert_eq!(by_illness["notes"], json!([]));
    let by_illness = &by_illness["result"];
    let by_ward = sites
        .ask("table1", &["--by", "ward", "--columns", "age"])
        .result();
    assert_moments_and_counts(by_illness, &by_ward);
    assert_has(
        find(
            &by_illness["tests"],
            json!({ "column": "age", "test": "mann_whitney" }),
        ),
        json!({ "statistic": 59752, "p": 3.563875811e-12 }),
    );
    assert_has(
        find(&by_ward["tests"], json!({ "test": "kruskal_wallis" })),
        json!({ "statistic": 1.331480967, "p": 0.5138928576 }),
    );
}

#[test]
fn three_sites_give_what_the_joined_table_would_and_say_that_ranks_are_approximate() {
    let tables = [patients(0..250), patients(250..420), patients(420..600)];
    let sites = Hospitals::new(&tables, Standing::Trusted, "");
    let by_illness = sites.ask("table1", &["--by", "ill", "--all"]).answer();
    assert!(
        by_illness["notes"]
            .to_string()
            .contains("rank tests are approximate")
    );
    let by_ward = sites.ask("table1", &["--by", "ward", "--all"]).result();
    assert_moments_and_counts(&by_illness["result"], &by_ward);
    let ranks = find(
        &by_illness["result"]["tests"],
        json!({ "test": "mann_whitney" }),
    );
    let error = ranks["statistic"].as_f64().expect("a number") - 59752.0;
    assert!(error.abs() / (296.0 * 304.0) < 0.01, "{ranks}");
    let [low, high] = ["p_low", "p_high"].map(|end| ranks[end].as_f64().expect(end));
    assert!((low..=high).contains(&3.563875811e-12), "{ranks}");
    // Sites that do not trust the agent tell too few of so small groups' ranks.
    let sites = Hospitals::new(&tables, Standing::Allowed, "");
    let table = sites.ask("table1", &["--by", "ward", "--all"]).result();
    let ranks = find(&table["tests"], json!({ "test": "kruskal_wallis" }));
    assert_has(ranks, json!({ "p": null, "withheld": ["p"] }));
}

#[test]
fn a_small_cell_is_withheld_and_marked_and_its_site_is_left_out_of_the_test() {
    let table = |rare: usize| {
        let row = |at: usize| {
            let kind = if at < 2 * rare {
                "c"
            } else {
                ["a", "b"][at / 2 % 2]
            };
            format!("{},{kind}\n", at % 2)
        };
        format!("arm,kind\n{}", (0..200).map(row).collect::<String>())
    };
    let sites = Hospitals::new(&[table(10), table(2)], Standing::Allowed, "");
    let answer = sites.ask("table1", &["--by", "arm", "--all"]).answer();
    let rare = find(
        &answer["result"]["rows"],
        json!({ "level": "c", "group": 0 }),
    );
    assert_has(
        rare,
        json!({ "count": 10, "share": null, "_incomplete": ["hungarian"] }),
    );
    assert_eq!(rare["_without"], json!({ "count": ["hungarian"] }));
    let test = &answer["result"]["tests"][0];
    assert_has(
        test,
        json!({ "df": 2, "p": 1, "_incomplete": ["hungarian"] }),
    );
    assert_eq!(sites.left("kind"), [24, 24]);
    let text = sites.text("table1", &["--by", "arm", "--all"]).stdout;
    assert!(text.contains("10*") && text.contains("hungarian"), "{text}");
    let alone = sites.text("table1", &["--by", "arm", "--site", "hungarian"]);
    assert!(alone.stdout.contains("withheld"), "{alone:?}");
    assert!(alone.stderr.contains("Some numbers of kind are withheld"));
}

#[test]
fn a_table_is_printed_as_text_as_markdown_and_as_tidy_csv() {
    let table = patients(0..600).replace("north", "<b>|n");
    let sites = Hospitals::new(&[table], Standing::Allowed, "");
    let shown = |format: &[&str]| {
        let flags = [&["--by", "ill", "--columns", "age,ward"], format].concat();
        sites.text("table1", &flags).stdout
    };
    let words = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    assert_eq!(
        Vec::from_iter(shown(&[]).lines().take(2).map(words)),
        [
            "column ill: 0 (n = 296) ill: 1 (n = 304) p test",
            "age mean (SD) 44.5 (16.7) 54.4 (16.6) <0.001 welch"
        ]
    );
    let markdown = shown(&["--markdown"]);
    assert!(markdown.contains("| ward | \\<b\\>\\|n | 97 (32.8%) | 103 (33.9%) | 0.640 |"));
    let csv = shown(&["--csv"]);
    assert!(csv.starts_with("column,level,group,n,missing,mean,sd,median,q1,q3,p_welch,"));
    assert_eq!(csv.lines().count(), 1 + 2 + 3 * 2);
}

#[test]
fn what_cannot_be_described_is_refused_for_nothing_with_what_to_do() {
    let sites = Hospitals::new(&[patients(0..200)], Standing::Allowed, "");
    for (flags, words) in [
        (["--by", "chol"], "by a condition"),
        (["--by", "wards"], "ward"),
        (["--columns", "patient_id"], "forbidden"),
        (["--continuous", "nothing"], "no column"),
    ] {
        let message = sites.ask("table1", &flags).refusal(3, "invalid_logic");
        assert!(message.contains(words), "{message}");
    }
    assert_eq!(sites.left("chol"), [25]);
}
