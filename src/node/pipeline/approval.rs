//! The step at which logic waits for the steward.

use super::Origin;
use super::trail::Trail;
use crate::base::util::{clipped, unix_millis};
use crate::node::admission::Caller;
use crate::node::refusal::Refusal;
use crate::node::served::Served;
use crate::node::steward::{Standing, Waiting};

const SHOWN_INPUT_CHARS: usize = 2000;

impl Origin {
    pub(super) fn approve(
        &self,
        caller: &Caller,
        served: &Served,
        trail: &Trail,
    ) -> Result<(), Refusal> {
        let Some(records) = self.records.as_ref().filter(|_| served.tool.is_none()) else {
            return Ok(());
        };
        let (query, agent, named) = (&trail.call.query, caller.agent(), caller.is_named());
        let image_id = query.logic.image_id();
        let enqueue = || {
            records.approvals.enqueue(Waiting {
                image_id: image_id.clone(),
                dataset: served.name().into(),
                agent,
                named,
                since: unix_millis(),
                columns: trail.event.columns.clone(),
                inputs: clipped(&query.inputs_json(), SHOWN_INPUT_CHARS),
                logic: records
                    .audit
                    .keep(query.logic.source().bytes(), trail.quota())?,
            })
        };
        let standing = match records.approvals.standing(
            served.name(),
            &image_id,
            &trail.event.columns,
            agent,
            named,
        ) {
            Standing::Rejected => Standing::Rejected,
            _ if !served.policy().require_approval => Standing::Accepted,
            Standing::Unseen => enqueue().map_err(Refusal::fault)?,
            standing => standing,
        };
        match standing {
            Standing::Accepted => Ok(()),
            Standing::Rejected => Err(Refusal::Rejected),
            standing => Err(Refusal::AwaitsApproval {
                image_id,
                queued: matches!(standing, Standing::Waiting),
            }),
        }
    }
}
