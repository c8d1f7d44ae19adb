//! The invariants that every scenario keeps: no wrong answer accepted, no answer without its charge
//! and its audit entry, no budget overspent, and no hang.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use liop::{Code, Query, Site, VerifiedAnswer};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use crate::harness::*;

pub const ROWS: usize = 120;
const SUM: &str = "return { sum: records.reduce((s, r) => s + r.age, 0) }";
/// The ages of `patients(0..ROWS)`: twice each from 20 to 79.
const TRUTH: u64 = 5940;
/// Far beyond any time limit of the product.
const HANG: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Witness {
    /// By node and agent: the hash of each answer's audit entry.
    answers: Mutex<HashMap<(String, String), Vec<String>>>,
    pub refusals: Mutex<Vec<Code>>,
}

/// Scenarios take turns, since each fills the machine. `SEED` picks other runs.
pub async fn begin() -> (
    tokio::sync::MutexGuard<'static, ()>,
    World,
    Witness,
    ChaCha8Rng,
) {
    static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    (
        TURN.lock().await,
        World::new(),
        Witness::default(),
        ChaCha8Rng::seed_from_u64(setting("SEED", 1)),
    )
}

pub fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |text| text.parse().expect("a number"))
}

pub fn sum() -> Query {
    anew(SUM)
}

/// `code` as a question that has not been asked, since a repeat is free and runs nothing.
pub fn anew(code: &str) -> Query {
    static TURN: AtomicUsize = AtomicUsize::new(0);
    nth(code, TURN.fetch_add(1, Ordering::Relaxed))
}

impl Witness {
    /// Says whether it was answered. An answer that is not the truth ends the scenario.
    pub async fn ask(&self, asking: impl Future<Output = liop::Result<VerifiedAnswer>>) -> bool {
        let answer = self.watch(asking).await;
        answer
            .inspect(|answer| {
                assert_eq!(answer.result()["sum"], TRUTH, "a wrong answer was accepted")
            })
            .is_some()
    }

    pub async fn sum_at(&self, site: &Site) -> bool {
        self.ask(site.run(&sum())).await
    }

    /// Notes an outcome whose truth the caller checks.
    pub async fn watch(
        &self,
        asking: impl Future<Output = liop::Result<VerifiedAnswer>>,
    ) -> Option<VerifiedAnswer> {
        let outcome = tokio::time::timeout(HANG, asking)
            .await
            .expect("a query hung");
        let answer = outcome
            .map_err(|error| locked(&self.refusals).push(error.code()))
            .ok()?;
        self.note(&serde_json::json!(answer.receipt()));
        Some(answer)
    }

    pub fn note(&self, receipt: &serde_json::Value) {
        let [node, agent, hash] = ["node", "agent", "audit_hash"]
            .map(|key| receipt["journal"][key].as_str().expect(key).to_owned());
        locked(&self.answers)
            .entry((node, agent))
            .or_default()
            .push(hash);
    }

    pub fn refused_only(&self, codes: &[Code]) -> usize {
        let refusals = locked(&self.refusals);
        assert!(
            refusals.iter().all(|code| codes.contains(code)),
            "{:?}",
            refusals.iter().find(|code| !codes.contains(code))
        );
        refusals.len()
    }

    /// Holds the books in `home` against what agents got from its node. `cap` is each agent's
    /// budget, in queries. Gives the answers and the charges.
    pub fn settle(&self, world: &World, home: &str, cap: f64) -> (usize, f64) {
        let command = |arguments: &[&str]| {
            world
                .liop(home, &[arguments, &["--json"]].concat())
                .answer()
        };
        let node = command(&["status"])["peer_id"].take();
        command(&["audit", "verify"]);
        let (entries, budgets) = (
            command(&["audit", "list", "--outcome", "answered"])["entries"].take(),
            command(&["budget", "show"])["budgets"].take(),
        );
        let entries: HashMap<_, _> = entries
            .as_array()
            .into_iter()
            .flatten()
            .map(|entry| (entry["hash"].as_str(), entry["epsilon"].as_f64()))
            .collect();
        let (mut answers, mut charges) = (0, 0.0);
        for ((_, agent), hashes) in locked(&self.answers)
            .iter()
            .filter(|((signer, _), _)| node == *signer)
        {
            let price = |hash: &String| {
                entries
                    .get(&Some(hash.as_str()))
                    .expect("an answer has no audit entry")
                    .unwrap_or(1.0)
            };
            let owed: f64 = hashes
                .iter()
                .collect::<std::collections::HashSet<_>>()
                .into_iter()
                .map(price)
                .sum();
            let own = budgets
                .as_array()
                .into_iter()
                .flatten()
                .find(|budget| budget["agent"] == *agent)
                .expect("an answer has no charge");
            let spent = own["uses"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(|used| used["spent"].as_f64())
                .fold(0.0, f64::max);
            assert!(
                owed <= spent + 1e-9 && spent <= cap,
                "{home}: answers worth {owed}, charges of {spent}, a budget of {cap}"
            );
            (answers, charges) = (answers + hashes.len(), charges + spent);
        }
        (answers, charges)
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder panics")
}

/// Asks until `holds`, and gives how long that took.
pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) -> Duration {
    let start = std::time::Instant::now();
    while !holds().await {
        assert!(start.elapsed() < HANG, "never happened: {what}");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    start.elapsed()
}
