//! The turns in which an agent relays a consortium's sum.

use std::sync::Arc;
use std::time::Instant;

use super::answer::along;
use super::origin::Origin;
use super::trail::Trail;
use crate::base::error::{Error, Result};
use crate::base::keys::Secret;
use crate::base::util::json_text;
use crate::node::admission::{Asker, Caller};
use crate::node::consortium::{Circles, Sitting, Visitor, own_table};
use crate::node::disclosure::joined::common_levels;
use crate::node::refusal::Refusal;
use crate::node::served::Served;
use crate::protocol::wire::{Reply, Run, Summed, SumsReply, SumsTurn};
use crate::query::texts_of;

/// An agent that has been admitted to a dataset, in a session with this receipt key.
pub struct Relaying<'a> {
    pub asker: Asker<'a>,
    pub caller: Caller,
    pub served: Arc<Served>,
    pub key: &'a Secret,
}

pub fn take(
    origin: &Arc<Origin>,
    circles: &Circles,
    relaying: Relaying,
    SumsTurn { circle, turn, .. }: SumsTurn,
) -> Result<Reply> {
    let served = &relaying.served;
    let consortium = served.policy().consortium.as_ref();
    let visitor = Visitor {
        node: &origin.identity,
        served,
        consortium: consortium.ok_or_else(|| Error::invalid("this dataset is in no consortium"))?,
        peer: relaying.asker.peer,
        account: relaying.caller.agent(),
        is_named: relaying.caller.is_named(),
    };
    let worker = Worker {
        origin: Arc::clone(origin),
        served: Arc::clone(served),
        peer: relaying.asker.peer,
        token: relaying.asker.token.map(String::from),
        caller: relaying.caller.clone(),
        key: relaying.key.clone(),
    };
    circles.take_turn(
        &visitor,
        (circle, turn),
        move |summed, mut sitting| match summed {
            Summed::Query(run) => worker.answer(run, sitting),
            Summed::Levels(columns) => {
                let levels = worker.describe(&columns, &mut sitting);
                sitting.finish(levels.map_err(|refusal| refusal.told(false)));
            }
        },
    )
}

/// What the thread of a sum needs of the request that began it.
struct Worker {
    origin: Arc<Origin>,
    served: Arc<Served>,
    peer: libp2p::PeerId,
    token: Option<String>,
    caller: Caller,
    key: Secret,
}

impl Worker {
    fn answer(&self, run: Run, sitting: Sitting) {
        let call = match run.into_call() {
            Ok(call) => call,
            Err(error) => return sitting.finish(Err(self.origin.turn_away(self.peer, error))),
        };
        let asker = Asker {
            peer: self.peer,
            token: self.token.as_deref(),
        };
        let mut trail = Trail::new(&self.origin, self.peer, &call, &self.key);
        trail.sitting = Some(sitting);
        let answer = along(&mut trail, asker);
        if let Some(sitting) = trail.sitting.take() {
            sitting.finish(answer.map(Box::new).map(Reply::Answer));
        }
    }

    /// It is free, as a manifest is.
    fn describe(&self, columns: &[String], sitting: &mut Sitting) -> Result<Reply, Refusal> {
        let served = &self.served;
        self.origin.admission.count(&self.caller, Instant::now())?;
        if served.policy().is_private() {
            return Err(Error::invalid("a private dataset lists no levels").into());
        }
        let key = served.secret.derive(&[b"rows"]);
        let own = own_table(served, &key);
        let mut begun = sitting.begin(served, json_text(&("levels", columns)).as_bytes())?;
        let coded = &served.unlisted.levels;
        let mut all =
            begun.confer(|room, known, _| common_levels(columns, coded, (&own, known), room))?;
        // A level leaves as a group's key would.
        for levels in all.values_mut() {
            levels.retain(|it| {
                served
                    .egress
                    .check_keys(texts_of(std::slice::from_ref(it)))
                    .is_ok()
            });
        }
        Ok(Reply::Sums(SumsReply::Levels(json_text(&all))))
    }
}
