//! Makes proofs, one at a time, on threads that give way to every other query.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::Value;

use super::trace::Trace;
use crate::base::commitment::{Commitment, unprovable};
use crate::base::error::{Context, Error, Result};
use crate::base::util::lock;
use crate::node::refusal::Refusal;
use crate::node::table::Committed;
use crate::protocol::proof::{Circuit, Claims, Proof, Statement};
use crate::query::Plan;
use crate::stats::Partial;

/// Each holds one of the node's workers while it waits for its turn.
const MOST_IN_HAND: usize = 3;
/// For each row of a trace: by its columns, and for the quotient and the trees of hashes.
const BYTES_PER_COLUMN: usize = 44;
const BYTES_PER_STEP: usize = 7000;
/// The engine sums doubles, and a proof sums their decimals exactly.
const TOLERANCE: f64 = 1e-6;

pub struct Prover {
    memory_mb: usize,
    free_places: AtomicUsize,
    turn: Mutex<()>,
}

/// The right to have one proof made.
pub struct Place(Arc<Prover>);

/// A share with the numbers that its trace comes to.
struct Restated {
    circuit: Circuit,
    trace: Trace,
    share: Partial,
}

impl Prover {
    /// Proofs never take more than half of the node's `workers`.
    pub fn new(memory_mb: usize, workers: usize) -> Arc<Self> {
        Arc::new(Self {
            memory_mb,
            free_places: MOST_IN_HAND.min(workers / 2).into(),
            turn: Mutex::default(),
        })
    }

    pub fn place(self: &Arc<Self>) -> Result<Place, Refusal> {
        let take = |free: usize| free.checked_sub(1);
        let taken = self
            .free_places
            .fetch_update(Ordering::SeqCst, Ordering::SeqCst, take);
        taken.map_err(|_| Refusal::Busy)?;
        Ok(Place(Arc::clone(self)))
    }

    /// Refuses a plan that could not be proved, whatever the rows hold.
    pub fn check(&self, plan: &Plan, commitment: &Commitment) -> Result<()> {
        let circuit = Circuit::new(&mut Claims::at_most(plan, commitment)?, commitment.size)?;
        circuit.check_has_margin()?;
        let bytes = circuit.size.steps * (circuit.width() * BYTES_PER_COLUMN + BYTES_PER_STEP);
        if bytes >> 20 >= self.memory_mb {
            return Err(unprovable(format_args!(
                "it would take {} MB, and this node's `proof_memory_mb` is {}. Ask for fewer \
                 columns or groups at once",
                bytes >> 20,
                self.memory_mb
            )));
        }
        Ok(())
    }
}

impl Place {
    /// Proves a share of `plan`, whose numbers become the exact ones.
    pub fn prove(&self, plan: &Plan, committed: &Committed, share: &mut Partial) -> Result<Proof> {
        let _turn = lock(&self.0.turn);
        let threads = rayon::ThreadPoolBuilder::new().start_handler(|_| give_way());
        let threads = threads.build().context("cannot start a proof's threads")?;
        threads.install(|| {
            let start = Instant::now();
            let restated = Restated::new(plan, committed, share)?;
            tracing::info!(
                "proving a plan over {} rows, in a trace of {} by {}",
                committed.rows,
                restated.circuit.size.steps,
                restated.circuit.width()
            );
            share.clone_from(&restated.share);
            let proof = restated.prove(plan, &committed.commitment)?;
            tracing::info!("proved in {:.1?}", start.elapsed());
            Ok(proof)
        })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.free_places.fetch_add(1, Ordering::SeqCst);
    }
}

/// Gives a share the numbers that it had when it was proved, and makes no proof.
pub fn restate(plan: &Plan, committed: &Committed, share: &mut Partial) -> Result<()> {
    *share = Restated::new(plan, committed, share)?.share;
    Ok(())
}

impl Restated {
    fn new(plan: &Plan, committed: &Committed, disclosed: &Partial) -> Result<Self> {
        let commitment = &committed.commitment;
        let mut claims = Claims::new(plan, commitment, disclosed)?;
        let circuit = Circuit::new(&mut claims, commitment.size)?;
        let trace = Trace::new(&circuit, committed);
        let share = claims.restate(disclosed, &trace.totals)?;
        // The rules judged the engine's numbers, so no others may leave.
        let [exact, judged] =
            [&share, disclosed].map(|it| it.groups.iter().map(|it| serde_json::json!(it)));
        if !exact.zip(judged).all(|(a, b)| agree(&a, &b, 1.0)) {
            return Err(Error::local("a circuit and the engine differ on a plan"));
        }
        Ok(Self {
            circuit,
            trace,
            share,
        })
    }

    fn prove(self, plan: &Plan, commitment: &Commitment) -> Result<Proof> {
        let Trace { matrix, totals } = self.trace;
        let statement = Statement::new(&self.circuit, commitment, &totals)
            .ok_or_else(|| Error::local("a trace has totals that no table could have"))?;
        let mut proof = Proof::unfinished(commitment.clone(), plan.clone(), &totals);
        let stark = p3_uni_stark::prove(&proof.config(&self.share), &statement, matrix, &[]);
        let stark = stark.context("cannot make a proof")?;
        proof.stark = postcard::to_stdvec(&stark).context("cannot write a proof")?;
        Ok(proof)
    }
}

/// A number may be off by a share of the largest that stands in one list with it.
fn agree(a: &Value, b: &Value, scale: f64) -> bool {
    match (a, b) {
        (Value::Array(a), Value::Array(b)) => {
            let sizes = a.iter().filter_map(Value::as_f64).map(f64::abs);
            let scale = sizes.fold(scale, f64::max);
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| agree(a, b, scale))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| agree(a, b, scale))
        }
        _ => match a.as_f64().zip(b.as_f64()).filter(|_| a.is_f64()) {
            Some((a, b)) => (a - b).abs() <= TOLERANCE * scale.max(a.abs()),
            None => a == b,
        },
    }
}

/// On Linux this lowers the priority of the calling thread alone.
fn give_way() {
    // SAFETY: the call takes no pointer. If it fails, the thread keeps its priority.
    unsafe { libc::nice(15) };
}
