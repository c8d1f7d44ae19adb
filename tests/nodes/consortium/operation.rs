//! Setting a consortium up, losing a site, and checking a receipt afterwards.

use std::process::Command;

use serde_json::{Value, json};

use super::{NAMES, Rig, clinics};
use crate::harness::*;

const MEAN: &str = "aggregate({ age: mean(r => r.age) })";

#[test]
fn a_site_that_is_down_is_named_and_the_query_is_charged_once() {
    let mut rig = Rig::new(&clinics(), "", "");
    let full = rig.left(0, "age").as_u64().expect("a count");
    assert_eq!(rig.plan("aggregate({ n: count() })").result()["n"], 120);
    rig.stop(2);
    for flags in [&[][..], &["--allow-partial"]] {
        let script = format!("return table.{MEAN}");
        let failed = rig.ask("run", &[&["-e", &script], flags].concat()).json();
        let message = failed["error"]["message"].as_str().expect("a message");
        assert!(
            message.contains("switzerland") && !message.contains("cleveland"),
            "{failed}"
        );
    }
    rig.restart(2);
    let answer = rig.plan(MEAN).result();
    rig.restart(0);
    assert_eq!(rig.plan(MEAN).result(), answer);
    for site in 0..3 {
        assert_eq!(rig.left(site, "age"), full - 1);
    }
}

#[test]
fn a_site_that_has_lost_its_notes_stops_the_agent_and_does_not_start_it_afresh() {
    let mut rig = Rig::new(&clinics(), "", "");
    rig.plan(MEAN).answer();
    rig.plan("groupBy({ dx: r => r.dx }).aggregate({ n: count() })")
        .answer();
    rig.stop(1);
    for entry in std::fs::read_dir(rig.world.path(NAMES[1]))
        .expect("a home")
        .flatten()
    {
        if !entry.file_name().to_string_lossy().starts_with("identity") {
            _ = std::fs::remove_dir_all(entry.path())
                .or_else(|_| std::fs::remove_file(entry.path()));
        }
    }
    rig.restart(1);
    assert!(rig.plan(MEAN).refusal(3, "not_allowed").contains("notes"));
}

#[test]
fn a_backup_from_just_before_the_last_answer_does_not_make_the_sites_forget_it() {
    let mut rig = Rig::new(&clinics(), "", "");
    let over = |age| format!("where(r => r.age > {age}).{MEAN}");
    rig.plan("aggregate({ n: count() })").answer();
    rig.stop(1);
    let (home, backup) = (rig.world.path(NAMES[1]), rig.world.path("backup"));
    let copied = Command::new("cp").arg("-a").args([&home, &backup]).status();
    assert!(copied.expect("cp runs").success());
    rig.restart(1);
    assert!(rig.plan(&over(40)).result()["age"].is_number());
    rig.stop(1);
    std::fs::remove_dir_all(&home).expect("removed");
    std::fs::rename(&backup, &home).expect("restored");
    rig.restart(1);
    let refusal = rig.plan(&over(41)).refusal(3, "not_allowed");
    assert!(refusal.contains("notes"), "{refusal}");
}

#[test]
fn stewards_set_a_consortium_up_and_are_shown_where_they_differ() {
    let mut rig = Rig::new(&clinics(), "", "");
    let check = |rig: &Rig| {
        let arguments = [
            "consortium",
            "check",
            "d",
            "--json",
            "--bootstrap",
            rig.bootstrap.address(),
        ];
        rig.world.liop(NAMES[0], &arguments)
    };
    assert_eq!(check(&rig).answer()["faults"], json!([]));
    let config = std::fs::read_to_string(rig.world.path("switzerland.toml")).expect("a config");
    let stricter = config.replace(
        "[dataset.consortium]",
        "egress.min_cell = 7\n[dataset.consortium]",
    );
    rig.world.write("switzerland.toml", stricter);
    rig.restart(2);
    let fault = check(&rig).refusal(1, "local");
    assert!(
        fault.contains("switzerland has `egress.min_cell` 7, and cleveland has 5"),
        "{fault}"
    );
    assert!(
        rig.plan(MEAN)
            .refusal(3, "invalid_logic")
            .contains("disagree")
    );

    let two = rig.sites[..2]
        .iter()
        .map(|site| format!("{0}={0}", site.peer));
    let two: Vec<_> = two.collect();
    let refused = rig
        .world
        .liop("agent", &["consortium", "new", "--json", &two[0], &two[1]]);
    assert!(refused.refusal(2, "usage").contains("3 to 100"));
}

#[test]
fn a_receipt_is_checked_offline_and_holds_only_with_every_site_s_share() {
    let rig = Rig::new(&clinics(), "", "");
    let script = format!("return table.{MEAN}");
    let answer = rig
        .ask("run", &["-e", &script, "--receipt", "r.json"])
        .answer();
    let Rig { world, .. } = rig;
    let verify = |file: &str| world.liop("reader", &["verify", file, "--json"]);
    let checked = verify("r.json").answer();
    assert_eq!(checked["result"], answer["result"]);
    let sites = checked["sites"].as_array().expect("sites");
    assert!(sites.len() == 3 && sites.iter().all(|site| site["result"].is_null()));

    let saved = std::fs::read_to_string(world.path("r.json")).expect("saved");
    let mut saved: Value = serde_json::from_str(&saved).expect("JSON");
    saved["sites"].as_array_mut().expect("sites").pop();
    verify(&world.write("short.json", saved.to_string())).refusal(5, "bad_receipt");
}

#[test]
fn a_saved_receipt_of_a_consortium_still_holds() {
    let fixture = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/fixtures/v2/consortium.json"
    );
    let checked = World::new().liop("reader", &["verify", fixture, "--json"]);
    assert_eq!(checked.result()[1]["n"], 5);
}

#[test]
fn sites_that_only_a_relay_reaches_answer_as_one_table() {
    let rig = Rig::new(&clinics(), "", "");
    let addresses = rig.sites.iter().flat_map(|site| &site.addresses);
    let relayed = addresses.filter(|address| address.contains("/p2p-circuit/"));
    let count = "return table.aggregate({ n: count() })";
    let mut arguments = vec!["run", "d", "--all", "--json", "-e", count];
    arguments.extend(relayed.flat_map(|address| ["--peer", address]));
    assert_eq!(rig.world.liop("agent", &arguments).result()["n"], 120);
}

#[test]
fn each_site_of_a_private_consortium_adds_its_own_noise_and_spends_its_own_epsilon() {
    let rules = "mode = 'private'\none_row_per_person = true\nprivacy.reply_ms = 20\n\
                 budget = { epsilon = 100, epsilon_per_agent = 100 }\n\
                 columns.dx.categories = ['cold', 'flu', 'zero']";
    let rig = Rig::new(&clinics(), rules, "");
    let script = "return table.groupBy({ dx: r => r.dx }).aggregate({ n: count() })";
    let answer = rig.ask("run", &["-e", script, "--epsilon", "1"]).answer();
    let flu = answer["result"][1]["n"].as_f64().expect("a count");
    assert!((flu - 56.0).abs() < 25.0, "{answer}");
    for site in answer["sites"].as_array().expect("sites") {
        assert!(
            site["result"].is_null() && site["receipt"]["journal"]["privacy"]["epsilon"] == 1.0,
            "{site}"
        );
    }
    let again = rig.ask("run", &["-e", script, "--epsilon", "1"]);
    assert_eq!(again.result(), answer["result"]);
    assert!(
        rig.plan(MEAN)
            .refusal(3, "invalid_logic")
            .contains("bounds")
    );
}
