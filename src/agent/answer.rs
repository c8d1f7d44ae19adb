//! An answer once its receipt is checked, and the outcome of a dry run.

use serde_json::Value;

use crate::base::error::Result;
use crate::base::keys::Secret;
use crate::protocol::budget::Budget;
use crate::protocol::receipt::{PrivacyCost, Receipt};
use crate::protocol::wire::Answer;

/// An answer whose receipt was checked. There is no other kind.
#[derive(Clone, Debug)]
pub struct VerifiedAnswer {
    receipt: Receipt,
    budget: Budget,
    console: Vec<String>,
}

/// What a query gave on made-up rows. It says nothing about the real ones.
#[derive(Clone, Debug)]
pub struct Rehearsal {
    pub(crate) answer: VerifiedAnswer,
    pub(crate) would_wait: Option<String>,
}

impl VerifiedAnswer {
    /// The answer.
    pub fn result(&self) -> &Value {
        self.receipt.result()
    }

    /// Its receipt, which also has its notes and intervals. Save it with `serde_json`.
    pub fn receipt(&self) -> &Receipt {
        &self.receipt
    }

    /// What the agent has left after it, on the node's word.
    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    /// What the logic logged, if the node is in development mode.
    pub fn console(&self) -> &[String] {
        &self.console
    }

    pub(crate) fn new(answer: Answer, key: &Secret, image_id: &str) -> Result<Self> {
        let Answer {
            issued,
            budget,
            console,
        } = answer;
        Ok(Self {
            receipt: issued.check(key, image_id)?,
            budget,
            console,
        })
    }
}

impl Rehearsal {
    /// Why the real answer would wait for the steward, unless that has approved this logic for
    /// good.
    pub fn would_wait(&self) -> Option<&str> {
        self.would_wait.as_deref()
    }

    /// The result on the made-up rows.
    pub fn result(&self) -> &Value {
        self.answer.result()
    }

    /// The columns that the logic uses. A guarded dataset charges one query to each.
    pub fn columns(&self) -> &[String] {
        &self.answer.receipt.journal().columns
    }

    /// What a private dataset charges.
    pub fn privacy_cost(&self) -> Option<PrivacyCost> {
        self.answer.receipt.privacy_cost()
    }

    /// On a private dataset, the intervals of the result. They show the error to expect.
    pub fn intervals(&self) -> Option<&Value> {
        self.answer.receipt.intervals()
    }

    /// What a reader of the result should know.
    pub fn notes(&self) -> &[String] {
        self.answer.receipt.notes()
    }

    /// What the logic logged.
    pub fn console(&self) -> &[String] {
        self.answer.console()
    }
}
