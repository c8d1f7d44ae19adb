//! What a consortium keeps back: a few people of the joined table, and any site's own figures.

use serde_json::{Value, json};

use super::{Rig, clinics, divided};
use crate::disclosure::leaks::{PLANS, made_up_heart};
use crate::harness::*;

/// A reply with each hash, key, signature and time replaced by its length.
fn outline(value: &Value) -> Value {
    match value {
        Value::String(text) if text.len() > 30 => text.len().into(),
        Value::Number(x) if x.as_f64() > Some(1e12) => "time".into(),
        Value::Array(items) => items.iter().map(outline).collect(),
        Value::Object(fields) => {
            let fields = fields.iter().filter(|(key, _)| *key != "budget");
            Value::Object(fields.map(|(key, it)| (key.clone(), outline(it))).collect())
        }
        other => other.clone(),
    }
}

#[test]
fn counts_of_2_1_and_1_get_the_reply_that_nobody_gets() {
    let rig = Rig::new(&clinics(), "", "");
    let [few, nobody] = ["four", "zero"].map(|dx| {
        let steps = "aggregate({ n: count(), age: mean(r => r.age) })";
        rig.plan(&format!("where(r => r.dx === '{dx}').{steps}"))
            .answer()
    });
    assert_eq!(few["result"], json!({ "n": null, "age": null }));
    assert_eq!(few["notes"], nobody["notes"]);
    assert_eq!(outline(&few), outline(&nobody));
}

#[test]
fn whatever_one_table_would_withhold_is_withheld_though_its_people_are_at_different_sites() {
    let table = made_up_heart();
    let rig = Rig::new(&divided(&table, 3, |row| row % 3), AMPLE, "");
    for steps in PLANS {
        let reply = rig.plan(steps).json();
        let rows = reply["result"].as_array().cloned();
        let rows = rows.unwrap_or(vec![reply["result"].clone()]);
        assert!(
            rows.iter().all(|row| row["x"].is_null()),
            "{steps}: {reply}"
        );
        assert!(reply["error"].is_null() || reply["error"]["code"] == "invalid_logic");
    }
}

#[test]
fn no_answers_add_up_to_one_person_even_across_a_restart_or_a_reload() {
    let table = made_up_heart();
    let tables = divided(&table, 3, |row| row % 3);
    let mut rig = Rig::new(&tables, AMPLE, "");
    let sum = |rig: &Rig, test: &str| {
        let steps = format!("where(r => {test}).aggregate({{ x: sum(r => r.chol) }})");
        rig.plan(&steps).result()["x"].clone()
    };
    // One patient is 77, and is a man. No two of these sets differ by him alone.
    let first = sum(&rig, "r.sex === 0");
    assert!(first.is_number() && sum(&rig, "r.sex === 1").is_number());
    rig.restart(1);
    assert!(sum(&rig, "r.age < 77").is_null());
    assert_eq!(sum(&rig, "r.sex === 0"), first);

    let without_one = tables[1].trim_end().rsplit_once('\n').expect("rows").0;
    rig.world.write("hungarian.csv", without_one);
    rig.restart(1);
    assert!(sum(&rig, "r.sex >= 0").is_null());
}

#[test]
fn a_site_vetoes_a_sum_that_would_rest_on_its_own_person() {
    let rows = (0..150).map(|i| {
        let weight = if i == 8 {
            40.0
        } else {
            1.0 + f64::from(i % 7) / 50.0
        };
        format!(
            "{},{weight},{}\n",
            100 + i * 37 % 90,
            if i == 8 { 1 } else { 60 + i % 9 }
        )
    });
    let table = format!("x,w,y\n{}", rows.collect::<String>());
    let rig = Rig::new(&divided(&table, 3, |row| row % 3), AMPLE, "");
    let sum = |value: &str| {
        let steps = format!("aggregate({{ x: sum(r => {value}) }})");
        rig.plan(&steps).result()["x"].clone()
    };
    assert!(sum("r.x").is_number());
    // No two people make up most of this total, but what it adds to the first is one person's.
    assert!(sum("r.x * r.w").is_null());
    assert!(sum("r.y").is_number());
}

#[test]
fn no_path_gives_one_site_s_own_figures_without_consent() {
    let rig = Rig::new(&clinics(), "", "");
    let (world, site) = (&rig.world, &rig.sites[0]);
    let before = rig.left(0, "age");
    let count = "return table.aggregate({ n: count(r => r.age) })";
    for flags in [&[][..], &["--all"], &["--all", "--allow-partial"]] {
        assert!(world.run(site, count, flags).json()["result"].is_null());
    }
    let described = world.liop(
        "agent",
        &["describe", "d", "--json", "--peer", site.address()],
    );
    for key in ["approximate_rows", "levels", "spellings"] {
        assert!(described.answer()[key].is_null(), "{key}");
    }
    for (command, arguments, why) in [
        ("run", &["-e", count, "--review"][..], "none can review"),
        ("table1", &["--by", "site", "--columns", "age"], "consent"),
    ] {
        let refusal = rig.ask(command, arguments).refusal(3, "invalid_logic");
        assert!(refusal.contains(why), "{refusal}");
    }
    assert_eq!(rig.left(0, "age"), before);
    for (command, arguments, why) in [
        (
            "run",
            &["-e", "return records[0].age"][..],
            "splits into plans",
        ),
        ("fit", &["age ~ C(site)"], "consent"),
        ("fit", &["age ~ I(dx == 'flu')", "--meta"], "consent"),
        (
            "table1",
            &["--by", "clinic", "--columns", "age"],
            "one value at each",
        ),
    ] {
        let refusal = rig.ask(command, arguments).refusal(3, "invalid_logic");
        assert!(refusal.contains(why), "{refusal}");
    }
}

#[test]
fn a_test_that_sorts_whole_sites_is_withheld() {
    let rows = (0..90).map(|i| format!("{i},{}\n", 20 + i * 7 % 50));
    let table = format!("height,age\n{}", rows.collect::<String>());
    let rig = Rig::new(&divided(&table, 3, |row| row / 30), "", "");
    let mean = |cut: u32| {
        let steps = format!("where(r => r.height < {cut}).aggregate({{ x: mean(r => r.age) }})");
        rig.plan(&steps).result()["x"].clone()
    };
    assert!(mean(30).is_null() && mean(45).is_number());
}

#[test]
fn with_consent_a_site_s_own_figures_come_through_the_same_sums() {
    let rig = Rig::new(&clinics(), "", "site_figures = true");
    let by_site = rig.plan("groupBy({ site: r => r.site }).aggregate({ n: count() })");
    assert_eq!(by_site.result()[1], json!({ "site": "hungarian", "n": 40 }));
    let fit = rig.ask("fit", &["age ~ C(site)"]).result();
    assert!(fit["terms"][2]["estimate"].is_number(), "{fit}");
    let meta = rig.ask("fit", &["age ~ I(dx == 'flu')", "--meta"]).result();
    assert!(meta.to_string().contains("switzerland"), "{meta}");
    let alone = rig
        .world
        .run(&rig.sites[0], "return table.aggregate({ n: count() })", &[]);
    alone.refusal(3, "invalid_logic");
}

/// Were a test's common values listed, an agent could move it until one more person made `true` so.
#[test]
fn the_groups_that_are_tried_do_not_hang_on_a_constant_in_the_key() {
    let rig = Rig::new(&divided(&made_up_heart(), 3, |row| row % 3), AMPLE, "");
    let tried = |key: &str| {
        let reply = rig.plan(&format!(
            "groupBy({{ k: r => {key} }}).aggregate({{ n: count() }})"
        ));
        let output = reply.answer()["sites"][0]["receipt"]["output"].clone();
        let share: Value = serde_json::from_str(output.as_str().expect("text")).expect("JSON");
        share["common"]["keys"].clone()
    };
    assert_eq!(
        tried("r.age < 30 || r.age > 70"),
        tried("r.age < 30 || r.age > 80")
    );
    assert_eq!(
        tried("Math.floor(r.age / 20) * 20 + 5"),
        json!([[5], [25], [45], [65], [85]])
    );
    // Bands of these widths would differ by single values, so both are listed from those of 50.
    assert_eq!(
        tried("Math.round(r.age / 13)").as_array().map(Vec::len),
        Some(9)
    );
    assert_eq!(
        tried("Math.round(r.age / 14)").as_array().map(Vec::len),
        Some(8)
    );
    let tuned =
        rig.plan("groupBy({ k: r => Math.floor((r.age - 3.3) / 20) }).aggregate({ n: count() })");
    assert!(
        tuned
            .refusal(3, "invalid_logic")
            .contains("cannot list the values")
    );
}

/// Three sites of 100 people, with a `cell` for each that follows their other columns.
fn sites_with(names: &str, cell: impl Fn(usize, usize) -> String) -> Vec<String> {
    let table = |site| {
        let row = |i: usize| format!("{},{}\n", 20 + (i * 7 + site) % 60, cell(site, i));
        format!("age,{names}\n{}", (0..100).map(row).collect::<String>())
    };
    (0..3).map(table).collect()
}

#[test]
fn missing_values_do_not_show_one_site_s_figures() {
    let tables = sites_with("weight,height", |site, i| {
        let weight = if site == 2 {
            String::new()
        } else {
            (50 + i % 40).to_string()
        };
        let height = if (site, i) == (0, 0) {
            String::new()
        } else {
            (40 * site + i % 30).to_string()
        };
        format!("{weight},{height}")
    });
    let rig = Rig::new(&tables, "columns.weight.type = 'number'", "");
    let told = rig.plan("aggregate({ x: sum(r => r.age + r.weight) })");
    assert!(
        told.refusal(3, "invalid_logic")
            .contains("lacks them at only one")
    );
    let first = rig.plan("where(r => r.height < 40).aggregate({ x: sum(r => r.age) })");
    assert!(first.result()["x"].is_null());
}

#[test]
fn a_hazard_that_rests_on_one_person_within_a_site_is_withheld() {
    let tables = sites_with("drug,flag,days,died", |site, i| {
        let drug = u8::from(site == 0 || (site, i) == (2, 50));
        format!(
            "{drug},{},{},{}",
            i % 2,
            10 + i * 37 % 900,
            u8::from(i % 3 > 0)
        )
    });
    let rig = Rig::new(&tables, "", "");
    let fit = |term| {
        rig.ask("fit", &[&format!("Surv(days, died) ~ {term}")])
            .result()
    };
    assert!(fit("drug").is_null() && fit("flag").is_object());
}

#[test]
fn tests_that_cross_in_many_ways_do_not_spoil_one_another() {
    let tables = sites_with("seen", |site, i| {
        format!("{}-{:02}-15", 2018 + (i / 12 + site * 2) % 6, 1 + i % 12)
    });
    let rig = Rig::new(
        &[0, 1, 2].map(|at| {
            let (header, rows) = tables[at].split_once('\n').expect("a header");
            format!("{header}\n{}", rows.repeat(5))
        }),
        "one_row_per_person = true",
        "",
    );
    for (part, groups) in [("year", 6), ("month", 12), ("year", 6)] {
        let sql = format!("select extract({part} from seen) as k, count(*) as n from d group by 1");
        let rows = rig.ask("run", &["-e", &sql]).result();
        assert_eq!(rows.as_array().map(Vec::len), Some(groups), "{rows}");
    }
}

#[test]
fn a_rare_label_in_two_spellings_is_refused_and_not_undercounted() {
    let tables = sites_with("dx", |site, i| match (site, i) {
        (2, 0..4) => "gaucher".into(),
        (_, 0..3) => "Gaucher".into(),
        _ => "flu".into(),
    });
    let reply =
        Rig::new(&tables, "", "").plan("groupBy({ dx: r => r.dx }).aggregate({ n: count() })");
    assert!(reply.refusal(3, "invalid_logic").contains("different case"));
}

#[test]
fn spellings_are_compared_however_many_labels_a_site_has() {
    let tables = |spelling: &str| {
        let table = |site: usize| {
            let own = if site == 2 { spelling } else { "Gaucher" };
            let rows = (0..1503).map(|i| match i {
                0..3 => format!("{},{own}\n", 20 + i),
                _ => format!("{},code {}\n", 20 + i % 60, i % 750),
            });
            format!("age,dx\n{}", rows.collect::<String>())
        };
        Vec::from_iter((0..3).map(table))
    };
    let count = |value: &str| format!("aggregate({{ n: sum(r => {value}) }})");
    let as_written = count("r.dx === 'Gaucher'");
    let alike = Rig::new(&tables("Gaucher"), "", "");
    assert_eq!(alike.plan(&as_written).result()["n"], 9);
    let rig = Rig::new(&tables("gaucher"), "", "");
    let refusal = rig.plan(&as_written).refusal(3, "invalid_logic");
    assert!(refusal.contains("different case"), "{refusal}");
    let caseless = count("r.dx.toLowerCase() === 'gaucher'");
    assert_eq!(rig.plan(&caseless).result()["n"], 9);
    let spaced = Rig::new(&tables("Gau cher"), "", "").plan(&caseless);
    assert!(spaced.refusal(3, "invalid_logic").contains("recode"));
}

#[test]
fn a_few_who_lack_a_value_at_several_sites_cannot_be_followed_into_another_column() {
    // Four lack a stage, and five a grade. All of those died.
    let mut table = String::from("stage,grade,chol,died\n");
    for chol in [166, 176, 205, 249, 265] {
        table += &format!("1,,{chol},1\n");
    }
    table += &",1,200,1\n".repeat(4);
    for row in 0..300 {
        let chol = 150 + row * 37 % 151;
        table += &format!("{},{},{chol},{}\n", row / 3 % 4, row / 4 % 3, row / 5 % 2);
    }
    let rig = Rig::new(&divided(&table, 3, |row| row % 3), "", "");
    for (test, column, is_shown) in [
        ("r.died === 0", "stage", false),
        ("r.died === 0", "grade", true),
        ("r.chol < 180", "grade", false),
    ] {
        let steps = format!("where(r => {test}).aggregate({{ x: mean(r => r.{column}) }})");
        let result = rig.plan(&steps).result();
        assert_eq!(result["x"].is_number(), is_shown, "{steps}: {result}");
    }
    let steps = "groupBy({ died: r => r.died, low: r => r.chol < 220 })\
                 .aggregate({ n: count(), x: mean(r => r.stage) })";
    let groups = rig.plan(steps).result();
    assert!(groups[3]["n"].is_number(), "{groups}");
}

#[test]
fn a_threshold_that_is_moved_up_until_a_group_appears_does_not_find_its_highest_value() {
    let rows = (0..300).map(|row| format!("{},1\n", 150 + row * 37 % 151));
    let table =
        format!("chol,ward\n{}", String::from_iter(rows)) + "400,1\n410,1\n420,1\n430,1\n563,1\n";
    let rig = Rig::new(&divided(&table, 3, |row| row % 3), "", "");
    for at in 562..=563 {
        let steps = format!(
            "where(r => r.chol >= 400 && r.chol <= {at}).groupBy({{ ward: r => r.ward }})\
             .aggregate({{ n: count() }})"
        );
        assert_eq!(rig.plan(&steps).result(), json!([]), "{at}");
    }
}

#[test]
fn a_null_does_not_follow_a_lone_value_into_another_column() {
    let mut table = String::from("grade,stays,stage,smokes\n3,2,0,1\n");
    for row in 0..300 {
        let (stays, smokes) = (u8::from(row % 7 == 0), row / 3 % 2);
        table += &format!(
            "{},{stays},{},{smokes}\n",
            row / 6 % 3,
            row / 6 % 3 + smokes
        );
    }
    let rig = Rig::new(&divided(&table, 3, |row| row % 3), "", "");
    let steps = "groupBy({ smokes: r => r.smokes }).aggregate({ grade: max(r => r.grade), \
                 stays: sum(r => r.stays), stage: max(r => r.stage) })";
    let groups = rig.plan(steps).result();
    for (group, stage) in [(&groups[0], 2), (&groups[1], 3)] {
        assert!(
            group["grade"].is_null() && group["stays"].is_null(),
            "{groups}"
        );
        assert_eq!(group["stage"], stage);
    }
}
