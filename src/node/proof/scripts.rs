//! Reads JavaScript on the checker's own machine, to find which plans its proofs must be of.
//!
//! That needs a sandbox, and so cannot live in the layer that checks the proofs themselves.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::agent::ScriptChecker;
use crate::base::commitment::Commitment;
use crate::base::error::{Error, Result};
use crate::base::logic::Query;
use crate::base::policy::Policy;
use crate::base::shape::Shape;
use crate::base::util::{json_text, sha256_hex};
use crate::node::refusal::Refusal;
use crate::node::sandbox::{Oracle, Sandbox, Task, Unsplit, Work};
use crate::node::table::Table;
use crate::protocol::receipt::{PooledReceipt, Script};
use crate::query::Plan;

const TIME: Duration = Duration::from_secs(60);

/// Tells a script what `answer` says of each plan.
struct Told<'a>(&'a mut dyn FnMut(&Plan) -> Result<Value>);

impl ScriptChecker {
    pub const IS_AVAILABLE: bool = true;

    /// Counts a receipt as proved if its script asks just the plans that were proved, and comes to
    /// its result on their answers.
    pub fn confirm(receipt: &mut PooledReceipt, worker: Option<PathBuf>) -> Result<()> {
        receipt.confirm(|script| {
            // There is no data to guard.
            let sandbox = Sandbox::start(worker, false)?;
            if !follows(script, &sandbox)? {
                return Err(Error::bad_receipt(
                    "its proofs hold, but are of other plans or another result than its logic has",
                ));
            }
            Ok(())
        })
    }
}

fn follows(script: &Script, sandbox: &Sandbox) -> Result<bool> {
    let Script {
        query, commitment, ..
    } = script;
    let vetted = sandbox.vet(query, &commitment.schema(), &Shape::default());
    if let Work::Plan(plan) = vetted.map_err(|refusal| refusal.told(true))?.work() {
        return Ok(script.whole_plan == Some(sha256_hex(json_text(&plan.source))));
    }
    let mut answer = |plan: &Plan| {
        let answer = script.answers.get(&sha256_hex(json_text(plan)));
        answer
            .cloned()
            .ok_or_else(|| Error::invalid("this was not proved"))
    };
    Ok(match run(query, commitment, sandbox, &mut answer) {
        Ok(Some(result)) => script.whole_plan.is_none() && json_text(&result) == script.result,
        Err(Unsplit::Failed(refusal)) => return Err(refusal.told(true)),
        Ok(None) | Err(Unsplit::Stuck(_) | Unsplit::Missing(_)) => false,
    })
}

/// Runs a script on a table of the committed columns, with no row. There is no result if it throws.
pub(super) fn run(
    query: &Query,
    commitment: &Commitment,
    sandbox: &Sandbox,
    answer: &mut dyn FnMut(&Plan) -> Result<Value>,
) -> Result<Option<Value>, Unsplit> {
    let table = Table::mock(commitment.schema(), 0);
    let vetted = sandbox.vet(query, &table.schema, &Shape::default());
    let task = Task {
        dataset: "",
        table: &table,
        policy: &Policy::default(),
        query,
        vetted: &*vetted.map_err(Unsplit::Failed)?,
    };
    let outcome = sandbox.split_on_no_table(&task, Instant::now() + TIME, &mut Told(answer))?;
    Ok(outcome.output.and_then(|output| output.of_no_rows()).ok())
}

impl Oracle for Told<'_> {
    fn answer(&mut self, plan: &Plan) -> Result<Option<Value>, Refusal> {
        Ok(Some(self.0(plan)?))
    }

    fn is_pooled(&self) -> bool {
        true
    }

    fn tells_order(&self) -> bool {
        false
    }

    fn first_row(&mut self, _: &Plan) -> Result<Option<usize>, Refusal> {
        Ok(None)
    }
}
