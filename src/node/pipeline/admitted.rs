//! The first step: the agent may ask this dataset, is within its rate, and its request can be
//! recorded.

use std::sync::Arc;
use std::time::Instant;

use super::request::Request;
use super::trail::Trail;
use crate::base::error::{Error, Parameter};
use crate::node::admission::Asker;
use crate::node::refusal::Refusal;

/// A query whose agent may ask.
pub struct Admitted(Request);

impl Admitted {
    pub(super) fn new(asker: Asker, trail: &mut Trail) -> Result<Self, Refusal> {
        let origin = Arc::clone(&trail.origin);
        let served = origin.find(&trail.call.dataset)?;
        let caller = origin
            .admission
            .admit(asker, served.name(), &served.allow, origin.grants());
        trail.admitted(&served, caller.as_ref().ok());
        let caller = caller?.asking(&trail.call.request_hash);
        let bound = served.bind(&trail.call);
        let request = bound.map(|(served, call)| Request {
            origin: Arc::clone(&origin),
            served,
            call,
            caller: caller.clone(),
            peer: asker.peer,
        });
        // The rounds of one pooled query count as one request.
        let is_a_later_round = request.as_ref().is_ok_and(|request| {
            let has_answers = request.answers().is_some_and(|answers| !answers.is_empty());
            let ticket = has_answers
                .then(|| request.first_round())
                .or(request.ticket());
            ticket.is_some_and(|ticket| origin.ledger().has_fit(caller.agent(), &ticket))
        });
        if !is_a_later_round {
            origin.admission.count(&caller, Instant::now())?;
        }
        trail.check_log()?;
        let mut request = request?;
        let is_a_sum = trail.sitting.is_some() && request.call.pooling.is_some();
        if request.consortium().is_some() {
            if !is_a_sum {
                return Err(only_pooled(origin.serving().is_some()).into());
            }
            // A retry has fresh keys and a new id, and is known by its question.
            request.caller = caller.asking(&request.question());
        } else if trail.sitting.is_some() {
            return Err(Refusal::NoDataset);
        }
        Ok(Self(request))
    }

    pub(super) fn request(&self) -> &Request {
        &self.0
    }

    pub(super) fn into_request(self) -> Request {
        self.0
    }
}

/// What is said of a query to one site of a consortium. Only a replay is not being served.
fn only_pooled(is_serving: bool) -> Error {
    if !is_serving {
        return Error::invalid(
            "a consortium's sum cannot be run again by one site. The agent's pooled receipt shows \
             what it came to",
        );
    }
    Error::invalid(
        "this dataset is a consortium's, and answers only together with all its other sites",
    )
    .hint(Parameter::All)
}
