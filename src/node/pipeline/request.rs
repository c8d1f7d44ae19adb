//! An admitted agent's query to one dataset, and the names under which it is known again.

use std::sync::Arc;

use libp2p::PeerId;

use super::origin::Origin;
use crate::base::consortium::Consortium;
use crate::base::util::{json_text, sha256_hex};
use crate::node::admission::{Caller, still_allowed};
use crate::node::refusal::Refusal;
use crate::node::served::Served;
use crate::protocol::receipt::Answers;
use crate::protocol::wire::Call;
use crate::stats::Guess;
use crate::study::Given;

/// The digits of a name. The audit log's index holds no more.
const NAME_DIGITS: usize = 32;

pub struct Request {
    pub origin: Arc<Origin>,
    /// The dataset, or the view of it that the tool has.
    pub served: Arc<Served>,
    /// With a tool's logic in place.
    pub call: Call,
    pub caller: Caller,
    pub peer: PeerId,
}

impl Request {
    /// A revoke holds against a query that is already in hand.
    pub fn check_allowed(&self) -> Result<(), Refusal> {
        still_allowed(
            &self.caller,
            self.peer,
            self.served.name(),
            self.origin.grants(),
        )
    }

    /// The consortium that it is a query to. A dry run has none, as its rows are made up.
    pub fn consortium(&self) -> Option<&Consortium> {
        let consortium = self.served.policy().consortium.as_ref();
        consortium.filter(|_| !self.origin.is_rehearsing())
    }

    /// In a later round of a pooled fit, the coefficients to try.
    pub fn guesses(&self) -> Option<&[Guess]> {
        self.call.pooling.as_ref()?.guesses.as_deref()
    }

    /// In a round of pooled JavaScript, the pooled answers so far.
    pub fn answers(&self) -> Option<&Answers> {
        self.call.pooling.as_ref()?.answers.as_ref()
    }

    /// In a step of a pooled study, what the steps before it came to.
    pub fn given(&self) -> Option<&Given> {
        self.call.pooling.as_ref()?.study.as_ref()
    }

    /// The id of the commitment under which it asks for a proof, if it asks for one.
    pub fn proves(&self) -> Option<&str> {
        self.call.pooling.as_ref()?.prove.as_deref()
    }

    /// Names it in the steward's queue. It is the same at every site, and on any version of the
    /// table.
    pub fn review_id(&self) -> String {
        let ranks = self.call.pooling.as_ref().is_some_and(|it| it.ranks);
        match self.given() {
            None if !ranks => self.query_id(),
            given => name(&(self.query_id(), given, ranks)),
        }
    }

    /// What an earlier charge must have bought for this request to be free: a later round of its
    /// plan, or a later step of its study.
    pub fn ticket(&self) -> Option<String> {
        if self.guesses().is_some() {
            return Some(self.first_round());
        }
        let given = self.given().filter(|given| !given.replies.is_empty())?;
        Some(self.step_ticket(given, given.replies.len()))
    }

    /// In a pooled study, the ticket of the step after this one. So one charge buys each step once,
    /// whatever the agent says that the earlier ones came to.
    pub fn next_ticket(&self) -> Option<String> {
        let given = self.given().filter(|_| self.guesses().is_none())?;
        Some(self.step_ticket(given, given.replies.len() + 1))
    }

    /// The shape decides which columns a study reads, and so what was charged.
    fn step_ticket(&self, given: &Given, step: usize) -> String {
        name(&(self.query_id(), &self.served.rows_hash, &given.shape, step))
    }

    fn query_id(&self) -> String {
        let Call {
            dataset,
            tool,
            query,
            pooling,
            ..
        } = &self.call;
        let id = name(&(
            self.caller.agent(),
            dataset,
            tool,
            query.digest(),
            query.review,
            pooling.is_some(),
        ));
        match self.proves() {
            Some(commitment) => name(&(id, commitment)),
            None => id,
        }
    }

    /// Names all that decides its answer on a guarded table.
    pub fn question(&self) -> String {
        let question = name(&(self.first_question(), self.guesses()));
        match self.answers() {
            Some(answers) => name(&(question, answers)),
            None => question,
        }
    }

    /// The question that the first round of this query was. It also names the rounds that one
    /// charge buys.
    pub fn first_round(&self) -> String {
        name(&(self.first_question(), None::<Guess>))
    }

    fn first_question(&self) -> String {
        let question = name(&(
            self.review_id(),
            &self.served.rows_hash,
            &self.served.policy_hash,
            self.caller.is_trusted(),
        ));
        match &self.served.manifest.site {
            Some(site) => name(&(question, site)),
            None => question,
        }
    }
}

fn name(parts: &impl serde::Serialize) -> String {
    sha256_hex(json_text(parts))[..NAME_DIGITS].into()
}
