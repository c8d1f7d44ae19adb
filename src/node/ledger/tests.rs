use libp2p::PeerId;

use super::*;
use crate::base::keys::Home;
use crate::base::policy::{Caps, Cost, Tier};
use crate::base::schema::{Field, Kind, Schema};
use crate::base::util::lock;
use crate::node::admission::Caller;
use crate::stats::FIT_ROUNDS;

fn field(name: &str, tier: Tier) -> Field {
    Field::new(name, Kind::Number, tier)
}

fn home() -> (tempfile::TempDir, Home) {
    let folder = tempfile::tempdir().expect("a folder");
    let home = Home::open(folder.path()).expect("a home");
    (folder, home)
}

#[test]
fn a_refused_query_charges_none_of_its_columns() {
    let ledger = Ledger::scratch();
    let caller = Caller::assumed(PeerId::random());
    let limits = Caps::default();
    let age = field("age", Tier::Public);
    let id = field("id", Tier::Forbidden);
    let paid = (0..5).filter(|_| {
        ledger
            .charge_columns(&caller, "d", &limits, &[&age, &id])
            .is_ok()
    });
    assert_eq!(paid.count(), 3);
    assert_eq!(
        ledger
            .columns_left(caller.agent(), "d", &limits, &Schema(vec![age]))
            .columns["age"],
        22
    );
}

#[test]
fn a_failed_write_refuses_unless_the_steward_chose_memory() {
    for (carry_on, answered) in [(false, 0), (true, 2)] {
        let (_folder, home) = home();
        let found = Found::in_home(&home).expect("read");
        let ledger = Ledger::open(&home, found, carry_on).expect("opens");
        let caller = Caller::assumed(PeerId::random());
        let id = field("id", Tier::Forbidden);
        let charge = || {
            ledger
                .charge_columns(&caller, "d", &Caps::default(), &[&id])
                .is_ok()
        };
        assert!(charge());
        lock(&ledger.books).store.break_disk();
        assert_eq!((0..5).filter(|_| charge()).count(), answered);
    }
}

#[test]
fn charges_that_share_a_write_are_all_on_disk_and_none_is_past_the_cap() {
    let (_folder, home) = home();
    let open = || Ledger::open(&home, Found::in_home(&home).expect("read"), false).expect("opens");
    let ledger = open();
    let caller = Caller::assumed(PeerId::random());
    let age = field("age", Tier::Public);
    let limits = Caps::default();
    let spend = || {
        let charges = (0..5).map(|_| ledger.charge_columns(&caller, "d", &limits, &[&age]));
        charges.filter(Result::is_ok).count()
    };
    let paid: usize = std::thread::scope(|threads| {
        let all: Vec<_> = (0..8).map(|_| threads.spawn(spend)).collect();
        all.into_iter().map(|it| it.join().expect("ends")).sum()
    });
    assert_eq!(paid, 25);
    drop(ledger);
    assert_eq!(Found::in_home(&home).expect("read").mark, Some(25));
    let left = open().columns_left(caller.agent(), "d", &limits, &Schema(vec![age]));
    assert_eq!(left.columns["age"], 0);
}

#[test]
fn a_table_keeps_its_spending_through_a_chain_of_renames_moves_and_edits() {
    let ledger = Ledger::scratch();
    let limits = Caps::default();
    let lineage = |parts: [&str; 3]| Lineage(parts.map(String::from));
    let versions = [
        ["a", "/a", "1"],
        ["a", "/a", "2"],
        ["b", "/b", "2"],
        ["c", "/b", "3"],
    ]
    .map(lineage);
    let stranger = lineage(["z", "/z", "9"]);
    for version in versions.iter().chain([&stranger]) {
        ledger.register(version).expect("registered");
        let caller = Caller::assumed(PeerId::random());
        assert!(
            ledger
                .charge_privacy(&caller, version, &limits, Cost::new(0.1, 0.0))
                .is_ok()
        );
    }
    let left = |lineage| {
        ledger
            .privacy_left(PeerId::random(), lineage, &limits)
            .dataset_epsilon
    };
    assert_eq!(
        (left(&versions[3]), left(&stranger)),
        (Some(2.6), Some(2.9))
    );
}

#[test]
fn a_fit_has_a_fixed_number_of_rounds_for_the_agent_that_paid() {
    let ledger = Ledger::scratch();
    let caller = Caller::assumed(PeerId::random());
    let paid = ledger.charge_columns(&caller, "d", &Caps::default(), &[]);
    ledger.open_fit(&caller, &paid.expect("paid"), "t".into());
    assert!(
        ledger
            .resume_fit(&Caller::assumed(PeerId::random()), "t")
            .is_err()
    );
    assert!(ledger.resume_fit(&caller, "other").is_err());
    assert_eq!(
        (0..99)
            .filter(|_| ledger.resume_fit(&caller, "t").is_ok())
            .count() as u32,
        FIT_ROUNDS - 1
    );
}
