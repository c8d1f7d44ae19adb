use super::*;
use crate::base::keys::Home;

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
    let (_ours, home, folder) = log_of(1);
    let (_theirs, _, other) = log_of(2);
    std::fs::copy(other.log(), folder.log()).expect("copied");
    assert!(Audit::open(&home).is_err());
    assert!(
        folder
            .verify(Some(home.identity().expect("a key").peer_id()), |_| {})
            .is_err()
    );
}

#[test]
fn strangers_get_a_quota_of_the_disk_and_the_rest_is_counted() {
    let (_temporary, home, folder) = log_of(0);
    let audit = Audit::open(&home).expect("opens");
    let refusal = Event {
        outcome: "not_allowed".into(),
        detail: Some("x".repeat(20_000).into()),
        ..Event::default()
    };
    for _ in 0..300 {
        audit.mention(refusal.clone(), Quota::StrangerRefused);
    }
    assert!(bytes_of(&folder) < 2_200_000 && audit.has_room(Quota::KnownTurnedAway));
    audit.sum_up();
    let filter = Filter {
        kind: Some(Kind::Request),
        ..Filter::default()
    };
    let requests = folder.page(&filter, None, 300).expect("read").entries.len();
    let last = folder.entry(audit.entries()).expect("read").entry;
    assert_eq!(
        last.event.detail.expect("counts")["not_allowed"],
        300 - requests
    );
}

fn bytes_of(folder: &Folder) -> u64 {
    let lines = folder
        .lines_from(0)
        .expect("read")
        .map(|line| line.expect("read"));
    lines.map(|line| line.end - line.start).sum()
}

/// Runs of seeded lengths, up to more than is read at a time, over several parts.
fn long_log() -> (tempfile::TempDir, Home, Folder) {
    use rand::{RngExt, SeedableRng};
    let (temporary, home, folder) = log_of(0);
    let audit = Audit::open(&home).expect("opens");
    let mut rng = rand::rngs::ChaCha8Rng::seed_from_u64(1);
    for at in 0..80 {
        let event = Event {
            request: Some(format!("request {at}")),
            ran: true,
            nonce: Some("00".into()),
            detail: Some("x".repeat(rng.random_range(0..70_000)).into()),
            counters: [(format!("counter {}", at % 7), at + 1)].into(),
            ..Event::default()
        };
        audit.record(event, None).expect("recorded");
    }
    (temporary, home, folder)
}

#[test]
fn pages_and_lookups_find_every_entry_of_every_part_but_the_edited_one() {
    let (_temporary, _, folder) = long_log();
    let last = folder.verify(None, |_| {}).expect("holds").link().seq;
    let parts = folder.old_parts(u64::MAX).expect("listed");
    assert!(parts.len() >= 2, "{parts:?}");
    let edited = parts[1] + 3;
    let text = std::fs::read_to_string(folder.old_part(parts[1])).expect("a part");
    let text = text.replace(&format!("\"seq\":{edited},"), "\"seq\":2,");
    std::fs::write(folder.old_part(parts[1]), text).expect("written");
    let whole: Vec<_> = (1..=last).rev().filter(|&seq| seq != edited).collect();
    for limit in [1, 7, 1000] {
        let mut seen = Vec::new();
        let mut damaged = 0;
        let mut before = None;
        loop {
            let page = folder
                .page(&Filter::default(), before, limit)
                .expect("a page");
            seen.extend(page.entries.iter().map(|hashed| hashed.entry.seq));
            damaged += page.damaged.len();
            before = page.older;
            if before.is_none() {
                break;
            }
        }
        assert_eq!((&seen, damaged), (&whole, 1), "pages of {limit}");
    }
    for seq in 0..=last + 1 {
        let found = folder.entry(seq).ok().map(|hashed| hashed.entry.seq);
        assert_eq!(found, whole.contains(&seq).then_some(seq));
    }
}

#[test]
fn runs_are_found_again_after_a_restart_and_totals_outlast_the_parts() {
    let (_temporary, home, folder) = long_log();
    let audit = Audit::open(&home).expect("opens");
    for at in 0..80 {
        let request = format!("request {at}");
        let found = audit.earlier(&request).expect("read").expect("found");
        assert_eq!(found.entry.event.request, Some(request));
    }
    assert!(audit.earlier("request 80").expect("read").is_none());
    let totals = audit.with_totals(Totals::clone);
    assert_eq!(
        totals.counters.values().sum::<u64>(),
        (74..=80).sum::<u64>()
    );
    std::fs::remove_dir_all(folder.old()).expect("moved away");
    let audit = Audit::open(&home).expect("opens");
    assert!(audit.with_totals(|now| *now == totals));
    assert!(audit.earlier("request 0").expect("read").is_none());
}

#[test]
fn a_part_that_is_missing_between_two_others_is_found() {
    let (_temporary, _, folder) = long_log();
    let parts = folder.old_parts(u64::MAX).expect("listed");
    std::fs::remove_file(folder.old_part(parts[1])).expect("removed");
    assert!(folder.verify(None, |_| {}).is_err());
}

#[test]
fn a_stranger_is_told_whether_its_quota_or_the_disk_has_no_room() {
    let (_temporary, home, folder) = log_of(0);
    let audit = Audit::open(&home).expect("opens");
    assert!(audit.no_room_for_strangers().to_string().contains("today"));
    // A disk that cannot be asked counts as full.
    std::fs::remove_dir_all(folder.path()).expect("removed");
    assert!(!audit.has_room(Quota::StrangerServed));
    assert!(audit.no_room_for_strangers().to_string().contains("disk"));
}

#[test]
fn the_first_entry_after_a_time_is_found_by_halving() {
    let (_temporary, _, folder) = log_of(20);
    let times = Vec::from_iter((1..=20).map(|seq| folder.entry(seq).expect("there").entry.ts));
    for &time in times.iter().chain([&0]) {
        let expected = times.iter().position(|&own| own > time);
        let found = folder.first_after(time).expect("searched");
        assert_eq!(found, expected.map(|at| at as u64 + 1));
    }
}
