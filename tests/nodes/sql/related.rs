//! Related tables load, hash, reload and are charged for as a dataset's own table is.

use super::*;
use crate::recovery::refused_start;

const BY_CODE: &str = "select code, count(*) as n from visits group by code";

#[test]
fn a_row_of_nobody_stops_the_load_until_the_steward_says_to_skip_it() {
    let world = World::new();
    let mut clinic = Clinic::of(0..100);
    clinic.visits += "P77777,2020-01-15,I10,50,dr1@example.org\n";
    let config = clinic.config(&world, "node", "trusted", "");
    let told = refused_start(&world, "node.toml");
    assert!(
        told.contains("table `visits`") && told.contains("skip_unmatched = true"),
        "{told}"
    );
    let text = std::fs::read_to_string(&config).expect("a config");
    world.write("node.toml", text + "skip_unmatched = true\n");
    let node = world.start("node", &["serve", "--config", &config]);
    assert_eq!(
        first(&world.run(&node, "select count(*) from visits", &[])),
        150
    );
}

#[test]
fn a_doubt_a_misspelled_person_or_a_repeated_one_stops_the_load() {
    let whole = Clinic::of(0..100);
    let faults = [
        (
            "visits",
            "P00001,2020-01-15,I10,pending,dr1@example.org\n",
            "columns.cost.missing",
        ),
        (
            "visits",
            "p00001,2020-01-15,I10,50,dr1@example.org\n",
            "does not spell people",
        ),
        (
            "people",
            "P00001,1950-01-01,F,50,200,east\n",
            "one row for each person",
        ),
    ];
    for (table, row, advice) in faults {
        let world = World::new();
        let mut clinic = whole.clone();
        *if table == "visits" {
            &mut clinic.visits
        } else {
            &mut clinic.people
        } += row;
        clinic.config(&world, "node", "allow", "");
        let told = refused_start(&world, "node.toml");
        assert!(told.contains(advice), "{told}");
    }
}

#[test]
fn each_column_that_is_read_costs_one_query_and_the_join_costs_none() {
    let world = World::new();
    let node = Clinic::of(0..400).serve(&world, "node", "allow", "");
    let sql = "select count(distinct v.patient), avg(date_diff('day', dob, day)) from d join visits v \
               on v.patient = id where code = 'I10'";
    let left = world.run(&node, sql, &[]).answer()["budget"]["columns"].take();
    let names = [
        "id",
        "visits.patient",
        "dob",
        "visits.day",
        "visits.code",
        "visits.cost",
        "visits.doctor_email",
    ];
    assert_eq!(
        names.map(|name| left[name].as_u64()),
        [3, 3, 7, 24, 24, 25, 3].map(Some)
    );
    let described = world
        .liop("agent", &["describe", "d", "--peer", node.address()])
        .stdout;
    assert!(
        described.contains("visits.patient = d.id") && described.contains("E11, I10, J45"),
        "{described}"
    );
    let dry = world.run(&node, BY_CODE, &["--dry-run"]);
    assert_eq!(first(&dry), "E11");
    let script = "return table.aggregate({ x: mean(r => r['visits.cost']) })";
    assert_ne!(world.run(&node, script, &[]).status, 0);
}

#[test]
fn thresholds_count_people_and_not_their_rows_for_a_trusted_agent_too() {
    let world = World::new();
    let clinic = Clinic::of(0..400).with("1950-01-01,F,50,200,east", &["2020-01-15,RARE,50"; 30]);
    for list in ["allow", "trusted"] {
        let node = clinic.serve(&world, list, list, "");
        let groups = world.run(&node, BY_CODE, &[]).result().to_string();
        assert!(
            groups.contains("E11") && !groups.contains("RARE"),
            "{groups}"
        );
        let output = world.run(
            &node,
            "select sum(cost) from visits where code = 'RARE'",
            &[],
        );
        assert_eq!(first(&output), Value::Null);
    }
}

#[test]
fn a_change_in_a_related_table_changes_the_hash_and_the_old_answer_no_longer_replays() {
    let world = World::new();
    let node = Clinic::of(0..400).serve(&world, "node", "trusted", "");
    let count = || world.run(&node, "select count(*) from visits", &[]);
    assert_eq!(first(&count()), 600);
    let seq = world.audit(&[]).last().expect("an entry")["seq"].to_string();
    world.steward(&["audit", "replay", &seq]).answer();
    let opening = world.steward(&["audit", "open", "d"]).answer();
    let more = Clinic::of(0..400).visits + "P00000,2020-01-15,I10,50,dr1@example.org\n";
    world.write("node-visits.csv", more);
    world.steward(&["reload"]).answer();
    assert_eq!(first(&count()), 601);
    assert_ne!(
        world.steward(&["audit", "open", "d"]).answer()["dataset_hash"],
        opening["dataset_hash"]
    );
    assert_ne!(world.steward(&["audit", "replay", &seq]).status, 0);
}
