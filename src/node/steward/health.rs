//! How a node is doing. `liop status`, `/health` and the console all show this one fact.

use serde::{Deserialize, Serialize};

use super::records::{FailedReload, Keeper, Loading, Records};
use crate::base::error::{Error, Result};
use crate::base::util::{lock, time_text, unix_millis};
use crate::node::audit::RESERVE_BYTES;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Health {
    /// A query that is allowed would be answered now.
    pub answering: bool,
    /// What is wrong and what to do, in whole sentences. They name no agent, and quote no cell.
    pub problems: Vec<String>,
    pub loading: Option<Loading>,
    /// Unless one has succeeded since.
    pub failed_reload: Option<FailedReload>,
}

impl Health {
    /// That of a node with nothing that could go wrong.
    pub fn good() -> Self {
        Self {
            answering: true,
            ..Self::default()
        }
    }

    /// All of it in words that anyone may see. There are none while all is well.
    pub fn sentences(&self) -> Vec<String> {
        let mut sentences = self.problems.clone();
        if let Some(loading) = &self.loading {
            let meanwhile = if self.answering {
                ", and serves what it had meanwhile"
            } else {
                ""
            };
            let since = time_text(loading.since);
            sentences.push(format!(
                "The node has been loading its tables since {since}{meanwhile}."
            ));
        }
        if let Some(failed) = &self.failed_reload {
            let at = time_text(failed.at);
            sentences.push(format!(
                "The reload at {at} failed, and the node kept what it had."
            ));
        }
        sentences
    }
}

impl Records {
    pub fn health(&self) -> Health {
        let mut problems = Vec::new();
        let carries_on = self.keeper.carries_on_in_memory();
        let stores = [
            ("budget ledger", self.ledger.failure()),
            ("audit log", self.audit.failure()),
        ];
        for (store, failure) in stores {
            problems.extend(failure.map(|cause| store_failed(store, cause, carries_on)));
        }
        let stores_work = problems.is_empty() || carries_on;
        if !self.audit.disk_has_room() {
            problems.push(format!(
                "The disk has under {} MiB free, so only agents that are named are answered. \
                 Free some space.",
                RESERVE_BYTES >> 20
            ));
        }
        let unwritten = lock(&self.unwritten);
        if unwritten.unsaved && !unwritten.unlogged.is_empty() {
            problems.push(
                "A revoke is not saved, and a restart would forget it. Mend the disk, and revoke \
                 again."
                    .into(),
            );
        }
        drop(unwritten);
        let loads = lock(&self.loads);
        Health {
            answering: stores_work && loads.is_serving,
            problems,
            loading: loads.now.clone(),
            failed_reload: loads.last_failure.clone(),
        }
    }

    /// Runs `load`, which reads `datasets`, and has the node's health show that and its outcome.
    pub fn while_loading<T>(
        &self,
        datasets: Vec<String>,
        load: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        lock(&self.loads).now = Some(Loading {
            since: unix_millis(),
            datasets,
        });
        let outcome = load();
        let mut loads = lock(&self.loads);
        loads.now = None;
        loads.is_serving |= outcome.is_ok();
        loads.last_failure = outcome.as_ref().err().map(|error| FailedReload {
            at: unix_millis(),
            reason: error.to_string(),
        });
        outcome
    }

    pub(super) fn is_running(&self) -> bool {
        matches!(self.keeper, Keeper::Node { .. })
    }
}

fn store_failed(store: &str, cause: &Error, carries_on: bool) -> String {
    let effect = if carries_on {
        "The node answers without it, as its config says"
    } else {
        "Queries are refused"
    };
    format!(
        "The {store} failed: {cause}. {effect}, until that is mended and the node is restarted."
    )
}
