//! A withheld number never turns into a wrong row, total or order in silence.

use serde_json::json;

use super::*;

/// One person has most of the north ward's total, though not of all. `south` people are in the south.
fn wards(south: usize) -> String {
    let mut table = String::from("ward,cost\nnorth,200\n");
    for (ward, people) in [
        ("east", 40),
        ("north", 30),
        ("west", 20),
        ("day", 10),
        ("south", south),
    ] {
        let cost = |i| {
            if ward == "north" {
                1 + i % 3
            } else {
                100 + i * 7 % 31
            }
        };
        table.extend((0..people).map(|i| format!("{ward},{}\n", cost(i))));
    }
    table
}

#[test]
fn what_is_made_of_a_withheld_number_is_withheld_and_each_clause_says_what_it_lacked() {
    let world = World::new();
    let node = world.guard("node", &wards(0), "", &[]);
    let ask = |rest: &str| world.run(&node, &format!("select ward, {rest}"), &[]);
    let filled =
        ask("coalesce(sum(cost), 0) + 1 as total from d group by ward order by total desc");
    assert_eq!(
        filled.result()[3],
        json!({ "ward": "north", "total": null })
    );
    assert!(
        notes(&filled).contains("`total` is withheld")
            && notes(&filled).contains("ORDER BY could not place")
    );
    let tested = ask("count(*) from d group by ward having sum(cost) > 3000");
    assert_eq!(tested.result(), json!([{ "ward": "east", "count(*)": 40 }]));
    assert!(notes(&tested).contains("1 group(s) could not be tested by HAVING"));
    let top = ask("count(*) from d group by ward order by sum(cost) desc limit 1");
    assert!(
        notes(&top).contains("may belong among these rows"),
        "{top:?}"
    );
    let ranked = ask("rank() over (order by sum(cost)) as place from d group by ward");
    assert!(
        ranked
            .result()
            .as_array()
            .expect("rows")
            .iter()
            .all(|row| row["place"].is_null())
    );
    let against = "select count(*) from d where cost < (select max(cost) from d)";
    assert!(
        world
            .run(&node, against, &[])
            .stdout
            .contains("is withheld in whole or at some site")
    );
}

#[test]
fn a_share_is_of_everybody_even_where_a_small_group_is_left_out() {
    let world = World::new();
    let node = world.serve("node", &wards(3), "", &[]);
    let sql = "select ward, sum(count(*)) over () as total, sum(count(*)) over (order by ward) as running from d group by ward";
    let output = world.run(&node, sql, &[]);
    assert_eq!(
        output.result()[0],
        json!({ "ward": "day", "total": 104, "running": null })
    );
    assert!(notes(&output).contains("left out"), "{output:?}");
}

#[test]
fn pooled_numbers_that_lack_different_sites_are_not_divided() {
    let world = World::new();
    let bootstrap = world.bootstrap();
    let table = |measured: usize| {
        let rows = (0..40).map(|i| {
            if i < measured {
                format!("{i},2\n")
            } else {
                format!("{i},\n")
            }
        });
        format!("age,dose\n{}", String::from_iter(rows))
    };
    let _sites = world.sites(&bootstrap, &[table(40), table(2)], "");
    let output = world.pool(
        &bootstrap,
        "select sum(dose) as total, sum(dose) / count(*) as each from d",
        &[],
    );
    let row = &output.result()[0];
    assert_eq!((&row["total"], &row["each"]), (&json!(80), &Value::Null));
    assert_eq!(row["_incomplete"].as_array().map(Vec::len), Some(1));
    assert!(notes(&output).contains("`each` is withheld"), "{output:?}");
}
