//! Logic that waits for the steward, and what the steward has decided.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use libp2p::PeerId;
use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};
use crate::base::keys::{Home, StateFile};
use crate::base::util::{json_text, lock, sha256_hex};
use crate::node::audit::Kept;

const FILE: StateFile = StateFile {
    name: "approvals.json",
    format: "liop-approvals-1",
    remedy: "Restore it from a backup; after removing it, all logic needs approval again",
};
const MAX_WAITING: usize = 256;
const MAX_PER_AGENT: usize = 16;
const MAX_FROM_STRANGERS: usize = 64;
const SHORTEST_PREFIX: usize = 8;

#[derive(Clone, Serialize, Deserialize)]
pub struct Waiting {
    pub image_id: String,
    pub dataset: String,
    pub agent: PeerId,
    /// The steward named the agent, or its issuer.
    pub named: bool,
    pub since: u64,
    pub columns: Vec<String>,
    pub inputs: String,
    pub logic: Kept,
}

pub struct Approvals {
    home: Home,
    state: Mutex<State>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct State {
    waiting: Vec<Waiting>,
    /// By dataset and image id.
    decided: BTreeMap<String, BTreeMap<String, Decision>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Decision {
    Rejected,
    /// With the columns that the steward was shown, since an agent can give a module others.
    Accepted(BTreeSet<String>),
    /// While it did not wait, and so with any columns.
    Trusted,
}

pub enum Standing {
    Accepted,
    Rejected,
    Waiting,
    QueueFull,
    Unseen,
}

impl Waiting {
    /// Names what an approval of it would allow.
    pub fn view(&self) -> String {
        sha256_hex(json_text(&(&self.image_id, &self.dataset, &self.columns)))
    }
}

impl Approvals {
    pub fn open(home: &Home) -> Result<Self> {
        Ok(Self {
            state: Mutex::new(home.load(&FILE)?.unwrap_or_default()),
            home: home.clone(),
        })
    }

    pub fn standing(
        &self,
        dataset: &str,
        image_id: &str,
        columns: &[String],
        agent: PeerId,
        named: bool,
    ) -> Standing {
        lock(&self.state).standing(dataset, image_id, columns, agent, named)
    }

    pub fn enqueue(&self, logic: Waiting) -> Result<Standing> {
        let mut state = lock(&self.state);
        match state.standing(
            &logic.dataset,
            &logic.image_id,
            &logic.columns,
            logic.agent,
            logic.named,
        ) {
            Standing::Unseen => self
                .change(&mut state, |state| state.waiting.push(logic))
                .map(|()| Standing::Waiting),
            standing => Ok(standing),
        }
    }

    pub fn waiting(&self) -> Vec<Waiting> {
        lock(&self.state).waiting.clone()
    }

    /// The whole image id that `start` begins, and the datasets on which it waits or was decided.
    pub fn find(&self, start: &str) -> Result<(String, Vec<String>)> {
        let (state, start) = (lock(&self.state), start.trim().to_lowercase());
        if !(SHORTEST_PREFIX..=64).contains(&start.len())
            || !start.bytes().all(|byte| byte.is_ascii_hexdigit())
        {
            return Err(Error::usage(format!(
                "give an image id, or its first {SHORTEST_PREFIX} digits or more; `liop approve` lists them"
            )));
        }
        let waiting = state
            .waiting
            .iter()
            .map(|logic| (&logic.image_id, &logic.dataset));
        let decided = state
            .decided
            .iter()
            .flat_map(|(dataset, ids)| ids.keys().map(move |id| (id, dataset)));
        let all: Vec<_> = waiting
            .chain(decided)
            .filter(|(id, _)| id.starts_with(&start))
            .collect();
        match all.first() {
            Some((first, _)) if all.iter().all(|(id, _)| id == first) => Ok((
                first.to_string(),
                all.iter().map(|(_, dataset)| dataset.to_string()).collect(),
            )),
            Some(_) => Err(Error::usage(format!(
                "several image ids start with {start}; give the whole one"
            ))),
            None if start.len() == 64 => Ok((start, Vec::new())),
            None => Err(Error::usage(format!(
                "no logic that waits starts with {start}; `liop approve` lists them"
            ))),
        }
    }

    pub fn decide(&self, dataset: &str, image_id: &str, accepted: bool) -> Result<()> {
        self.change(&mut lock(&self.state), |state| {
            let shown = state
                .waiting
                .extract_if(.., |logic| {
                    logic.image_id == image_id && logic.dataset == dataset
                })
                .last();
            let decided = state.decided.entry(dataset.into()).or_default();
            let decision = match (decided.remove(image_id), shown.map(|logic| logic.columns)) {
                _ if !accepted => Decision::Rejected,
                (Some(Decision::Accepted(before)), more) => Decision::Accepted(
                    before
                        .into_iter()
                        .chain(more.into_iter().flatten())
                        .collect(),
                ),
                (_, Some(columns)) => Decision::Accepted(columns.into_iter().collect()),
                (_, None) => Decision::Trusted,
            };
            decided.insert(image_id.into(), decision);
        })
    }

    fn change(&self, state: &mut State, change: impl FnOnce(&mut State)) -> Result<()> {
        let mut next = state.clone();
        change(&mut next);
        self.home.save(&FILE, &next).map(|()| *state = next)
    }
}

impl State {
    fn standing(
        &self,
        dataset: &str,
        image_id: &str,
        columns: &[String],
        agent: PeerId,
        named: bool,
    ) -> Standing {
        let count = |counts: &dyn Fn(&Waiting) -> bool| {
            self.waiting.iter().filter(|logic| counts(logic)).count()
        };
        let full = self.waiting.len() >= MAX_WAITING
            || count(&|logic| logic.agent == agent) >= MAX_PER_AGENT
            || (!named && count(&|logic| !logic.named) >= MAX_FROM_STRANGERS);
        match self.decided.get(dataset).and_then(|ids| ids.get(image_id)) {
            Some(Decision::Trusted) => Standing::Accepted,
            Some(Decision::Accepted(shown)) if columns.iter().all(|name| shown.contains(name)) => {
                Standing::Accepted
            }
            Some(Decision::Rejected) => Standing::Rejected,
            _ if count(&|logic| logic.image_id == image_id && logic.dataset == dataset) > 0 => {
                Standing::Waiting
            }
            _ if full => Standing::QueueFull,
            _ => Standing::Unseen,
        }
    }
}
