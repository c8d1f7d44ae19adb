//! Takes a query through the steps, whatever its logic and whichever front end sent it.

use std::path::PathBuf;
use std::sync::Arc;

use super::admitted::Admitted;
use super::approved::Approved;
use super::computed::{Attempt, Computed};
use super::origin::{Mode, Origin};
use super::paid::Paid;
use super::recorded::Recorded;
use super::released::{Lookup, Released};
use super::trail::Trail;
use super::vetted::Vetted;
use crate::base::error::Result;
use crate::base::keys::{Identity, Secret};
use crate::base::manifest::Manifest;
use crate::node::admission::Asker;
use crate::node::refusal::Refusal;
use crate::node::sandbox::Sandbox;
use crate::node::served::Served;
use crate::protocol::wire::{Answer, Call};

/// What a dry run gave.
pub struct Rehearsed {
    pub answer: Answer,
    /// Why the real answer would wait for the steward, if it would.
    pub would_wait: Option<String>,
}

impl Origin {
    /// `key` seals the answer's receipt.
    pub fn answer(self: &Arc<Self>, asker: Asker, call: &Call, key: &Secret) -> Result<Answer> {
        along(&mut Trail::new(self, asker.peer, call, key), asker)
    }

    /// Answers `call` on this machine, from made-up rows under the manifest's rules.
    pub fn rehearse(
        manifest: Manifest,
        is_trusted: bool,
        call: &Call,
        worker: Option<PathBuf>,
        key: &Secret,
    ) -> Result<Rehearsed> {
        let identity = Arc::new(Identity::ephemeral());
        let peer = identity.peer_id();
        let served = Served::mock(manifest, &identity, is_trusted)?;
        // There is no data to guard, and the logic is the user's own.
        let sandbox = Sandbox::start(worker, false)?;
        let origin = Arc::new(Self::new(
            vec![served.into()],
            identity,
            sandbox,
            Mode::Rehearsing,
        ));
        let mut trail = Trail::new(&origin, peer, call, key);
        let answer = along(&mut trail, Asker { peer, token: None })?;
        Ok(Rehearsed {
            answer,
            would_wait: trail.would_wait,
        })
    }
}

pub(super) fn along(trail: &mut Trail, asker: Asker) -> Result<Answer> {
    steps(trail, asker)
        .map(Recorded::into_answer)
        .map_err(|refusal| trail.refuse(refusal))
}

fn steps(trail: &mut Trail, asker: Asker) -> Result<Recorded, Refusal> {
    let origin = Arc::clone(&trail.origin);
    let admitted = match Released::look_up(Admitted::new(asker, trail)?, trail)? {
        Lookup::Found(released) => return Recorded::new(*released, trail),
        Lookup::New(admitted) => *admitted,
    };
    // Identities cost nothing, so all strangers share the turns of one agent.
    let caller = &admitted.request().caller;
    let turn = origin.gate.enter(if caller.is_named() {
        caller.agent()
    } else {
        origin.identity.peer_id()
    })?;
    let id = admitted.request().review_id();
    let vetted = Vetted::new(admitted, trail)?;
    let approved = Approved::new(vetted, trail)?;
    let paid = Paid::new(approved, trail)?;
    if paid.is_joint() {
        let computed = Computed::jointly(paid, trail, turn);
        return Recorded::new(Released::new(computed, trail)?, trail);
    }
    let computed = match Computed::attempt(paid, trail)? {
        Attempt::Ran(computed) => *computed,
        Attempt::Held(paid, notice) => {
            run_for_the_steward(*paid, id, trail.fork());
            return Err(notice);
        }
    };
    let released = Released::new(computed, trail)?;
    drop(turn);
    Recorded::new(released, trail)
}

/// The agent has its reply before the logic starts, so neither the words nor the time of that reply
/// can tell what the logic did. Such runs take their turns one by one, and no agent's own.
fn run_for_the_steward(paid: Paid, id: String, mut trail: Trail) {
    let origin = Arc::clone(&trail.origin);
    let Some(running) = origin
        .records()
        .map(|records| records.approvals.running(id))
    else {
        return;
    };
    let Some(serving) = origin.serving() else {
        return;
    };
    let spawned = serving.background.start(paid.time_to_hide(), move || {
        let _running = running;
        // It ends in the steward's queue, and so gives nothing here.
        _ = Released::new(Computed::new(paid, &mut trail), &mut trail);
    });
    if let Err(cause) = spawned {
        tracing::error!("cannot start a run for review: {cause}");
    }
}

#[cfg(test)]
mod tests {
    use libp2p::PeerId;

    use super::*;
    use crate::base::error::Code;
    use crate::base::keys::Home;
    use crate::base::logic::{Logic, Query};
    use crate::node::audit::Quota;
    use crate::node::config::{Config, OnStoreError};
    use crate::protocol::wire::Run;

    #[test]
    fn strangers_past_their_quota_are_refused_whatever_is_done_on_a_store_error() {
        for on_store_error in [OnStoreError::Refuse, OnStoreError::Memory] {
            let folder = tempfile::tempdir().expect("a folder");
            let table = folder.path().join("t.csv");
            std::fs::write(&table, "x\n1\n").expect("written");
            let mut config = Config::default()
                .dataset("d", table, &[])
                .worker(crate::testing::worker());
            config.node.on_store_error = on_store_error;
            config.datasets[0].mode = crate::base::policy::Mode::Private;
            config.datasets[0].one_row_per_person = true;
            config.datasets[0].allow = vec!["*".into()];
            let home = Home::open(folder.path()).expect("a home");
            let origin =
                Origin::for_test(&config, &home, Identity::ephemeral().into()).expect("opens");
            let query = Query::new(Logic::javascript("return table.aggregate({ n: count() })"))
                .epsilon(0.1);
            let call = Run::new("d", None, &query, None)
                .and_then(Run::into_call)
                .expect("a call");
            let ask = || {
                origin.answer(
                    Asker {
                        peer: PeerId::random(),
                        token: None,
                    },
                    &call,
                    &Secret::new([0; 32]),
                )
            };
            assert!(ask().is_ok());
            let audit = &origin.records().expect("its records").audit;
            for _ in 0..64 {
                audit
                    .keep(&[0; 1 << 20], Some(Quota::StrangerServed))
                    .expect("kept");
            }
            assert!(ask().is_err_and(|error| error.code() == Code::Busy));
        }
    }
}
