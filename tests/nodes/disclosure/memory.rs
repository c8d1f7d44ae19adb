//! What an agent was told counts against it after a restart, a reload and a repair.

use serde_json::Value;

use super::leaks::made_up_heart;
use crate::harness::*;
use crate::recovery::{refused_start, shell};

const ALL: &str = "return table.aggregate({ chol: mean(r => r.chol) })";
/// It leaves out one patient.
const NEARLY_ALL: &str =
    "return table.where(r => r.age >= 50 || r.sex === 1).aggregate({ chol: mean(r => r.chol) })";

/// The patients of `made_up_heart`, of whom only one is a woman under 50.
fn table() -> String {
    let mut is_first = true;
    let whole = made_up_heart();
    let mut text = String::new();
    for line in whole.lines() {
        let cells: Vec<_> = line.split(',').collect();
        let is_a_young_woman = cells[1] == "0" && cells[0].parse().is_ok_and(|age: u32| age < 50);
        if !is_a_young_woman || std::mem::take(&mut is_first) {
            text += &format!("{line}\n");
        }
    }
    text
}

fn chol(world: &World, node: &Process, test: &str) -> Value {
    let code = format!("return table.where(r => {test}).aggregate({{ chol: mean(r => r.chol) }})");
    world.run(node, &code, &[]).result()["chol"].take()
}

#[test]
fn a_difference_is_withheld_after_a_restart_and_after_a_repair() {
    let losses = [
        "true",
        "rm -r node/summaries",
        "truncate -s 9 node/summaries/*.jsonl",
    ];
    for loss in losses {
        let world = World::new();
        let node = world.guard("node", &table(), "", &[]);
        assert!(chol(&world, &node, "r.age < 50").is_number());
        drop(node);
        shell(&world, loss);
        if loss != "true" {
            assert!(refused_start(&world, "node.toml").contains("liop repair"));
            world.steward(&["repair"]).answer();
        }
        let node = world.guard("node", &table(), "", &[]);
        assert!(
            chol(&world, &node, "r.age < 50 && r.sex === 1").is_null(),
            "{loss}"
        );
        assert!(chol(&world, &node, "r.age >= 50").is_number(), "{loss}");
    }
}

#[test]
fn a_history_that_is_edited_or_removed_under_a_running_node_refuses_until_it_is_repaired() {
    for loss in [
        "sed -i s/summed/SUMMED/ node/summaries/*.jsonl",
        "rm node/summaries/*.jsonl",
    ] {
        let world = World::new();
        let node = world.guard("node", &table(), "", &[]);
        world.run(&node, ALL, &[]).answer();
        shell(&world, loss);
        world.steward(&["reload"]).answer();
        world.run(&node, NEARLY_ALL, &[]).refusal(3, "unavailable");
        drop(node);
        world.steward(&["repair"]).answer();
        let node = world.guard("node", &table(), "", &[]);
        assert!(world.run_anew(&node, NEARLY_ALL).result()["chol"].is_null());
    }
}

#[test]
fn a_reload_that_adds_removes_or_edits_one_person_does_not_show_them() {
    let before = made_up_heart();
    let last = before.lines().last().expect("a row");
    let newcomer = "55,1,1,120,333,0,0,150,0,1.5,1,0,3,0\n";
    let without_the_last = before.replace(&format!("{last}\n"), "");
    for after in [
        before.clone() + newcomer,
        without_the_last.clone(),
        without_the_last + newcomer,
    ] {
        let world = World::new();
        let node = world.guard("node", &before, "", &[]);
        assert!(world.run(&node, ALL, &[]).result()["chol"].is_number());
        world.write("node.csv", after);
        world.steward(&["reload"]).answer();
        assert!(world.run(&node, ALL, &[]).result()["chol"].is_null());
    }
}

#[test]
fn the_stored_summaries_and_queue_of_version_2_open_whole() {
    let world = crate::formats::copied("v2/review", &["node"]);
    let node = world.start("node", &["serve", "--config", "liop.toml"]);
    // The agent has the mean of those under 50, of whom one is a woman.
    assert!(chol(&world, &node, "r.age < 50 && r.sex === 1").is_null());
    assert!(chol(&world, &node, "r.age >= 50").is_number());
    let top = "return table.aggregate({ top: max(r => r.chol) })";
    let waiting = world.steward(&["approve"]).answer()["waiting"][0].take();
    assert_eq!(waiting["logic"], top);
    world
        .steward(&["approve", waiting["id"].as_str().expect("an id")])
        .answer();
    assert_eq!(
        world.run(&node, top, &["--review"]).result(),
        waiting["output"]
    );
    drop(node);
    world.steward(&["audit", "verify"]).answer();
}
