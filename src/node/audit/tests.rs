use super::*;

fn log_of(entries: usize) -> (tempfile::TempDir, Home, Folder) {
    let temporary = tempfile::tempdir().expect("a folder");
    let home = Home::open(temporary.path()).expect("a home");
    let audit = Audit::open(&home).expect("opens");
    for at in 0..entries {
        audit
            .record(
                Event {
                    outcome: format!("step {at}"),
                    ..Event::default()
                },
                None,
            )
            .expect("recorded");
    }
    (temporary, home, audit.folder.clone())
}

#[test]
fn any_changed_byte_and_any_removed_line_is_found() {
    let (_temporary, _, folder) = log_of(3);
    let whole = std::fs::read(folder.log()).expect("a log");
    let holds = |bytes: &[u8]| {
        std::fs::write(folder.log(), bytes).is_ok() && folder.verify(None, |_| {}).is_ok()
    };
    assert!(holds(&whole));
    for at in (0..whole.len()).step_by(3) {
        let mut changed = whole.clone();
        changed[at] ^= 1;
        assert!(!holds(&changed), "byte {at}");
    }
    let lines: Vec<_> = whole.split_inclusive(|&byte| byte == b'\n').collect();
    assert!((0..3).all(|gone| !holds(&[&lines[..gone], &lines[gone + 1..]].concat().concat())));
}

#[test]
fn a_count_that_was_cut_short_hides_no_lost_entry() {
    let (_temporary, _, folder) = log_of(1);
    std::fs::write(folder.log(), "")
        .and_then(|()| std::fs::write(folder.head(), "liop-audit-1 000"))
        .expect("written");
    assert!(folder.verify(None, |_| {}).is_err());
}

#[test]
fn a_line_torn_by_a_crash_is_dropped_and_the_chain_goes_on() {
    let (_temporary, home, folder) = log_of(2);
    let whole = std::fs::read(folder.log()).expect("a log");
    std::fs::write(folder.log(), [&whole[..], &[b'x'; 5000]].concat()).expect("written");
    Audit::open(&home)
        .expect("opens")
        .record(Event::default(), None)
        .expect("recorded");
    assert_eq!(
        folder
            .verify(None, |_| {})
            .expect("holds")
            .last
            .map(|last| last.entry.seq),
        Some(3)
    );
}

#[test]
fn a_log_that_another_key_wrote_is_refused() {
    let ((_ours, home, folder), (_theirs, _, other)) = (log_of(1), log_of(2));
    std::fs::copy(other.log(), folder.log()).expect("copied");
    assert!(Audit::open(&home).is_err());
    assert!(
        folder
            .verify(Some(home.identity().expect("a key").peer_id()), |_| {})
            .is_err()
    );
}

#[test]
fn strangers_get_a_ration_of_the_disk_and_the_rest_is_counted() {
    let (_temporary, home, folder) = log_of(0);
    let audit = Audit::open(&home).expect("opens");
    let refusal = Event {
        outcome: "not_allowed".into(),
        detail: Some("x".repeat(20_000).into()),
        ..Event::default()
    };
    (0..300).for_each(|_| audit.mention(refusal.clone(), Quota::StrangerRefused));
    assert!(
        std::fs::metadata(folder.log()).expect("a log").len() < 2_200_000
            && audit.has_room(Quota::KnownTurnedAway)
    );
    audit.sum_up();
    let last = folder.latest().expect("read").remove(0).entry;
    assert_eq!(
        last.event.detail.expect("counts")["not_allowed"],
        300 - (last.seq - 1)
    );
}
