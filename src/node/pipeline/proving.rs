//! Where a query asks for a proof: what is refused before the charge, and the proof of its share.

use super::order::Order;
use super::origin::Mode;
use super::request::Request;
use crate::base::commitment::{Commitment, unprovable};
use crate::base::error::{Code, Error};
use crate::base::util::json_text;
use crate::node::proof::{self, Place, Trial};
use crate::node::refusal::Refusal;
use crate::node::sandbox::{self, Vetted};
use crate::query::Plan;
use crate::stats::Partial;

/// Refuses what cannot be proved. It gives a place with the prover, if a proof will be made.
pub fn check(request: &Request, logic: &Vetted, order: &Order) -> Result<Option<Place>, Refusal> {
    let Request {
        origin,
        served,
        call,
        ..
    } = request;
    if request.proves().is_none() && !call.query.proves {
        return Ok(None);
    }
    let commitment = commitment_of(request)?;
    for field in served.fields(logic.columns()) {
        commitment.check_has(&field.name)?;
    }
    if let Order::Plan(plan) = order {
        origin.prover.check(&plan.source, commitment)?;
    }
    let trial = || Trial::new(&origin.prover, commitment, served.manifest.site_name());
    match logic.work() {
        sandbox::Work::Module(_) => return Err(unprovable("it is WebAssembly").into()),
        sandbox::Work::Script(_) if call.query.review || served.policy().require_approval => {
            let why = "JavaScript that waits for the steward runs on the rows. Send SQL or a plan";
            return Err(unprovable(why).into());
        }
        sandbox::Work::Script(_) if request.answers().is_none() && !origin.is_rehearsing() => {
            return Err(unprovable("JavaScript is proved by its steps").into());
        }
        sandbox::Work::Script(_) if request.answers().is_none_or(|it| it.is_empty()) => {
            trial().script(&call.query, &origin.sandbox)?;
        }
        sandbox::Work::Study(program) if request.given().is_none_or(|it| it.replies.is_empty()) => {
            trial().study(program)?;
        }
        sandbox::Work::Plan(_) | sandbox::Work::Script(_) | sandbox::Work::Study(_) => {}
    }
    origin.serving().map(|_| origin.prover.place()).transpose()
}

/// The proof of a share, as JSON, if one was asked for. The share's numbers become the exact ones.
pub fn prove(
    request: &Request,
    place: Option<&Place>,
    plan: &Plan,
    share: &mut Partial,
) -> Result<Option<String>, Refusal> {
    let committed = request.served.committed.as_ref();
    let Some(committed) = committed.filter(|_| request.proves().is_some()) else {
        return Ok(None);
    };
    let proof = match (place, &request.origin.mode) {
        (Some(place), _) => place.prove(plan, committed, share).map(Some),
        (None, Mode::Replaying(_)) => proof::restate(plan, committed, share).map(|()| None),
        (None, _) => Err(Error::local("a proof had no place with the prover")),
    };
    Ok(proof.map_err(Refusal::fault)?.as_ref().map(json_text))
}

fn commitment_of(request: &Request) -> Result<&Commitment, Error> {
    let commitment = request.served.manifest.commitment()?;
    if request.proves().is_some_and(|id| id != commitment.id()) {
        return Err(Error::new(
            Code::Unavailable,
            "the table has changed since it was looked up, and has another commitment; ask again",
        ));
    }
    Ok(commitment)
}
