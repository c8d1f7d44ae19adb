//! Sites that differ in ways that could make a pooled number wrong.

use serde_json::{Value, json};

use super::sites::{Mesh, Trust, notes};

const CURVE: [&str; 4] = ["survival", "Surv(days, died) ~ 1", "--at", "100,200"];

fn points(result: &Value) -> Vec<Value> {
    let points = result["curves"][0]["points"].as_array();
    points.expect("points").clone()
}

/// The pooled points, and those of the joined table.
fn pooled_and_joined(rows: [String; 2]) -> (Vec<Value>, Vec<f64>, String) {
    let table = |rows: &str| format!("days,died\n{rows}");
    let sites = [("a", table(&rows[0])), ("b", table(&rows[1]))];
    let answer = Mesh::new(&sites, Trust::Allowed).ask(&CURVE);
    let whole = Mesh::new(&[("all", table(&rows.concat()))], Trust::Trusted);
    let exact = points(&whole.ask_one(&CURVE).result());
    let exact = exact
        .iter()
        .map(|it| it["survival"].as_f64().expect("exact"));
    (points(&answer.result()), exact.collect(), notes(&answer))
}

#[test]
fn a_point_that_the_sites_cannot_place_is_withheld_with_a_range_that_holds_it() {
    let rows = |count, row: &dyn Fn(usize) -> String| String::from_iter((0..count).map(row));
    let late = rows(50, &|at| format!("{},1\n", 10 + at)) + &rows(50, &|_| "300,0\n".into());
    let early = "1,1\n".repeat(5) + &"2,0\n".repeat(300) + &"300,0\n".repeat(20);
    let (pooled, exact, notes) = pooled_and_joined([late, early]);
    for (point, exact) in pooled.iter().zip(exact) {
        let [low, high] = [0, 1].map(|end| point["between"][end].as_f64().expect("a range"));
        assert!(
            point["survival"].is_null() && (low..=high).contains(&exact),
            "{point}"
        );
    }
    assert!(notes.contains("withheld"), "{notes}");
}

#[test]
fn large_sites_are_asked_at_more_times_until_their_curve_can_be_placed() {
    let rows = [2, 3].map(|every| {
        let rows = (0..3000).map(|at| format!("{},{}\n", 1 + at % 301, u8::from(at % every == 0)));
        rows.collect::<String>()
    });
    let (pooled, exact, notes) = pooled_and_joined(rows);
    assert!(notes.contains("these times: 10, 20, 30,"), "{notes}");
    assert_eq!(pooled.len(), 2);
    for (point, exact) in pooled.iter().zip(exact) {
        let given = point["survival"].as_f64().unwrap_or(f64::NAN);
        assert!((given - exact).abs() < 0.01, "{exact} {point}");
    }
}

#[test]
fn a_label_that_no_manifest_tells_of_is_not_pooled_in_two_spellings() {
    let table = |gout: &str, diabetes: &str| {
        let rows = (0..4000).map(|at| match at % 400 {
            0 => format!("{gout},{diabetes}\n"),
            code => format!("code {code},kind {code}\n"),
        });
        format!("dx,kind\n{}", rows.collect::<String>())
    };
    let tables = [
        ("a", table("Gout", "type 2")),
        ("b", table("gout", "type2")),
    ];
    let mesh = Mesh::new(&tables, Trust::Trusted);
    let count = |test| {
        mesh.ask(&[
            "run",
            "-e",
            &format!("select count(*) as n from d where {test}"),
        ])
    };
    for (test, remedy) in [
        ("dx = 'Gout'", "lower"),
        ("dx like 'Go%'", "lower"),
        ("lower(kind) = 'type 2'", "recode"),
    ] {
        let refusal = count(test).refusal(3, "invalid_logic");
        assert!(refusal.contains(remedy), "{refusal}");
        assert!(
            refusal.contains("No site was asked or charged"),
            "{refusal}"
        );
    }
    let result = count("lower(dx) = 'gout'").result();
    assert!(result.to_string().contains(r#""n":20"#), "{result}");
}

#[test]
fn a_site_withholds_a_count_that_misses_its_rare_spelling_of_a_label() {
    let table = |gout: &str, people: usize| {
        let rows = (0..200).map(|at| {
            let dx = if at < people {
                gout
            } else {
                ["Flu", "Gastritis"][at / 2 % 2]
            };
            format!("{dx},{}\n", at % 2)
        });
        format!("dx,sex\n{}", rows.collect::<String>())
    };
    for trust in [Trust::Trusted, Trust::Allowed] {
        let tables = [
            ("a", table("Gout flare", 40)),
            ("b", table("gout  flare", 3)),
            ("c", table("", 0)),
        ];
        let mesh = Mesh::new(&tables, trust);
        let incomplete = |sql: &str| {
            let result = mesh.ask(&["run", "-e", sql]).result();
            result[0]["_incomplete"].clone()
        };
        for rest in [
            "count(*) as n from d where dx = 'Gout flare'",
            "count(*) as n from d where dx in ('Gout flare', 'Flu')",
            "count(*) as n from d where dx like 'Go%'",
            "count(*) as n from d where dx like 'G%'",
            "count(*) as n from d where dx ilike 'gout flare%'",
            "count(*) as n from d where upper(left(dx, 6)) = 'GOUT F'",
            "count(*) filter (where dx <> 'Gout flare') as n from d",
            "sex, count(*) as n from d where dx = 'Gout flare' group by sex",
        ] {
            assert_eq!(
                incomplete(&format!("select {rest}")),
                json!(["b"]),
                "{rest}"
            );
        }
        assert!(incomplete("select count(*) as n from d where dx = 'Flu'").is_null());
    }
}
