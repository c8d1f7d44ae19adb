//! The steward's queue, and the approvals that stand.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use libp2p::PeerId;
use serde::{Deserialize, Serialize};

use super::waiting::{Asking, HeldOutcome, Stage, Waiting};
use crate::base::error::{Error, Result};
use crate::base::keys::{Home, StateFile, Stored};
use crate::base::util::{json_text, lock, sha256_hex};
use crate::node::refusal::Refusal;

pub const FILE: StateFile = StateFile {
    name: "approvals.json",
    format: "liop-approvals-2",
    remedy: "Run `liop repair`",
};
const FIRST_FILE: StateFile = StateFile {
    format: "liop-approvals-1",
    ..FILE
};
const MAX_WAITING: usize = 1024;
const MAX_PER_AGENT: usize = 64;
const MAX_FROM_STRANGERS: usize = 64;
/// Past this many, the oldest refusal is forgotten, and its query could wait again.
const MAX_REFUSED: usize = 256;
/// Past this many, the oldest approval that binds an agent and its inputs is forgotten.
const MAX_APPROVALS: usize = 10_000;

pub struct Approvals {
    /// Is notified when a query joins the queue.
    pub arrival: tokio::sync::Notify,
    home: Home,
    state: Mutex<State>,
    runs: Arc<Runs>,
}

/// How far the steward has cleared some logic.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clearance {
    None,
    /// It needs no approval, but what the rules cannot judge still waits.
    Logic,
    /// Its answers leave with nobody looking.
    Unattended,
}

/// For whom else an approval holds. With either, the logic's answers leave with nobody looking.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Widening {
    pub any_agent: bool,
    pub any_inputs: bool,
}

/// Marks a run for review as under way, until it is dropped.
pub struct Running {
    runs: Arc<Runs>,
    id: String,
}

#[derive(Default)]
struct Runs {
    ids: Mutex<HashSet<String>>,
    ended: Condvar,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct State {
    waiting: Vec<Waiting>,
    /// What holds for every agent and any inputs, by dataset and image id.
    decided: BTreeMap<String, BTreeMap<String, Decision>>,
    #[serde(default)]
    approvals: Vec<Approval>,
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

#[derive(Clone, Serialize, Deserialize)]
struct Approval {
    dataset: String,
    image_id: String,
    /// The query that was shown. An approval given beforehand takes the first that comes.
    bound_to: Option<Asking>,
    /// That query's place in the queue.
    id: Option<String>,
    #[serde(flatten)]
    widening: Widening,
}

impl Approvals {
    pub fn open(home: &Home) -> Result<Self> {
        match Self::inspect(home)? {
            Stored::Whole(approvals) => Ok(approvals),
            Stored::Missing => Ok(Self::with(State::default(), home)),
            Stored::Damaged => Err(Error::local(format!(
                "{} is damaged. {}",
                home.path(FILE.name).display(),
                FILE.remedy
            ))),
        }
    }

    pub fn inspect(home: &Home) -> Result<Stored<Self>> {
        let found = home
            .inspect(&FILE)
            .or_else(|error| home.inspect(&FIRST_FILE).map_err(|_| error))?;
        Ok(match found {
            Stored::Whole(state) => Stored::Whole(Self::with(state, home)),
            Stored::Missing => Stored::Missing,
            Stored::Damaged => Stored::Damaged,
        })
    }

    fn with(mut state: State, home: &Home) -> Self {
        for waiting in state
            .waiting
            .iter_mut()
            .filter(|waiting| waiting.id.is_empty())
        {
            // Version 1 queued logic that had not run, under `require_approval` alone.
            waiting.id = sha256_hex(json_text(&waiting.asking))[..32].into();
            waiting.asking.inputs_hash = sha256_hex(&waiting.inputs);
            waiting.why = "this dataset's steward approves all new logic".into();
        }
        Self {
            state: Mutex::new(state),
            home: home.clone(),
            runs: Arc::default(),
            arrival: tokio::sync::Notify::new(),
        }
    }

    pub fn save(&self) -> Result<()> {
        self.home.save(&FILE, &*lock(&self.state))
    }

    /// The logic that stands rejected, by dataset and image id.
    pub fn rejected(&self) -> BTreeSet<(String, String)> {
        let mut rejected = BTreeSet::new();
        for (dataset, decisions) in &lock(&self.state).decided {
            for (image_id, decision) in decisions {
                if matches!(decision, Decision::Rejected) {
                    rejected.insert((dataset.clone(), image_id.clone()));
                }
            }
        }
        rejected
    }

    pub fn is_rejected(&self, dataset: &str, image_id: &str) -> bool {
        matches!(
            lock(&self.state).decision(dataset, image_id),
            Some(Decision::Rejected)
        )
    }

    pub fn clearance(&self, asking: &Asking) -> Result<Clearance> {
        let mut state = lock(&self.state);
        let clearance = state.clearance(asking);
        let unbound = state
            .approvals
            .iter()
            .position(|approval| approval.is_of(asking) && approval.bound_to.is_none());
        let Some(at) = unbound.filter(|_| clearance == Clearance::None) else {
            return Ok(clearance);
        };
        self.change(&mut state, |state| {
            state.approvals[at].bound_to = Some(asking.clone())
        })?;
        Ok(state.clearance(asking))
    }

    pub fn get(&self, id: &str) -> Option<Waiting> {
        lock(&self.state)
            .waiting
            .iter()
            .find(|waiting| waiting.id == id)
            .cloned()
    }

    /// What waits for a decision.
    pub fn waiting(&self) -> Vec<Waiting> {
        lock(&self.state)
            .waiting
            .iter()
            .filter(|waiting| waiting.stage == Stage::Waiting)
            .cloned()
            .collect()
    }

    /// That, and what was decided and has not been fetched.
    pub fn all(&self) -> Vec<Waiting> {
        lock(&self.state).waiting.clone()
    }

    /// The image ids that stand approved or rejected, each with its dataset.
    pub fn decided(&self) -> Vec<(String, String)> {
        let state = lock(&self.state);
        let decided = state
            .decided
            .iter()
            .flat_map(|(dataset, ids)| ids.keys().map(move |id| (id.clone(), dataset.clone())));
        decided
            .chain(
                state
                    .approvals
                    .iter()
                    .map(|approval| (approval.image_id.clone(), approval.dataset.clone())),
            )
            .collect()
    }

    pub fn check_room(&self, agent: PeerId, named: bool) -> Result<(), Refusal> {
        let state = lock(&self.state);
        let open = || {
            state
                .waiting
                .iter()
                .filter(|waiting| waiting.stage != Stage::Refused)
        };
        let is_full = open().count() >= MAX_WAITING
            || open()
                .filter(|waiting| waiting.asking.agent == agent)
                .count()
                >= MAX_PER_AGENT
            || (!named && open().filter(|waiting| !waiting.named).count() >= MAX_FROM_STRANGERS);
        if is_full {
            Err(Refusal::QueueFull)
        } else {
            Ok(())
        }
    }

    /// Adds a query, in place of an earlier try of it.
    pub fn enqueue(&self, waiting: Waiting) -> Result<(), Refusal> {
        let enqueued = self.change(&mut lock(&self.state), |state| {
            state.waiting.retain(|earlier| earlier.id != waiting.id);
            state.waiting.push(waiting);
        });
        enqueued.map_err(Refusal::fault)?;
        self.arrival.notify_one();
        Ok(())
    }

    pub fn running(&self, id: String) -> Running {
        lock(&self.runs.ids).insert(id.clone());
        Running {
            runs: Arc::clone(&self.runs),
            id,
        }
    }

    /// Whether it was to run, and the node stopped first.
    pub fn was_interrupted(&self, waiting: &Waiting) -> bool {
        let running = lock(&self.runs.ids);
        let has_no_outcome =
            |waiting: Waiting| waiting.run.is_some_and(|run| run.outcome.is_none());
        !running.contains(&waiting.id) && self.get(&waiting.id).is_some_and(has_no_outcome)
    }

    /// Waits, for at most `patience`, until no run is under way.
    pub fn wait_for_runs(&self, patience: Duration) {
        drop(
            self.runs
                .ended
                .wait_timeout_while(lock(&self.runs.ids), patience, |ids| !ids.is_empty()),
        );
    }

    pub fn finish(&self, id: &str, outcome: HeldOutcome) -> Result<()> {
        self.change(&mut lock(&self.state), |state| {
            if let Some(run) = state.find(id).and_then(|waiting| waiting.run.as_mut()) {
                run.outcome = Some(outcome);
            }
        })
    }

    /// Takes a released answer out of the queue. Says no if the steward has just taken the decision
    /// back.
    pub fn fetch(&self, id: &str) -> Result<bool> {
        let mut state = lock(&self.state);
        if state
            .find(id)
            .is_none_or(|waiting| waiting.stage != Stage::Released)
        {
            return Ok(false);
        }
        self.change(&mut state, |state| {
            state.waiting.retain(|waiting| waiting.id != id)
        })?;
        Ok(true)
    }

    /// Moves a query to `stage`, if it still is as `shown`. A release leaves an approval, and any
    /// other move takes that back.
    pub fn decide(&self, shown: &Waiting, stage: Stage, widening: Widening) -> Result<()> {
        let mut state = lock(&self.state);
        if state
            .find(&shown.id)
            .is_none_or(|waiting| waiting.view() != shown.view())
        {
            return Err(Error::usage(
                "that query has changed, or its agent has fetched the answer; look again",
            ));
        }
        self.change(&mut state, |state| {
            if let Some(waiting) = state.find(&shown.id) {
                waiting.stage = stage;
            }
            state
                .approvals
                .retain(|approval| approval.id.as_ref() != Some(&shown.id));
            if stage == Stage::Released {
                let Asking {
                    dataset, image_id, ..
                } = shown.asking.clone();
                state.approve(Approval {
                    dataset,
                    image_id,
                    bound_to: Some(shown.asking.clone()),
                    id: Some(shown.id.clone()),
                    widening,
                });
            }
            let refused = state
                .waiting
                .iter()
                .filter(|waiting| waiting.stage == Stage::Refused)
                .count();
            if let Some(oldest) = state
                .waiting
                .iter()
                .position(|waiting| waiting.stage == Stage::Refused)
                .filter(|_| refused > MAX_REFUSED)
            {
                state.waiting.remove(oldest);
            }
        })
    }

    /// Approves logic that does not wait.
    pub fn approve_logic(&self, dataset: &str, image_id: &str, widening: Widening) -> Result<()> {
        self.change(&mut lock(&self.state), |state| {
            if widening.any_agent && widening.any_inputs {
                state
                    .decided
                    .entry(dataset.into())
                    .or_default()
                    .insert(image_id.into(), Decision::Trusted);
            } else {
                state.approve(Approval {
                    dataset: dataset.into(),
                    image_id: image_id.into(),
                    bound_to: None,
                    id: None,
                    widening,
                });
            }
        })
    }

    /// Refuses logic from now on, whoever sends it, and withdraws every approval of it.
    pub fn reject_logic(&self, dataset: &str, image_id: &str) -> Result<()> {
        self.change(&mut lock(&self.state), |state| {
            state.waiting.retain(|waiting| {
                waiting.asking.dataset != dataset || waiting.asking.image_id != image_id
            });
            state
                .approvals
                .retain(|approval| approval.dataset != dataset || approval.image_id != image_id);
            state
                .decided
                .entry(dataset.into())
                .or_default()
                .insert(image_id.into(), Decision::Rejected);
        })
    }

    fn change(&self, state: &mut State, change: impl FnOnce(&mut State)) -> Result<()> {
        let mut next = state.clone();
        change(&mut next);
        self.home.save(&FILE, &next)?;
        *state = next;
        Ok(())
    }
}

impl State {
    fn find(&mut self, id: &str) -> Option<&mut Waiting> {
        self.waiting.iter_mut().find(|waiting| waiting.id == id)
    }

    fn decision(&self, dataset: &str, image_id: &str) -> Option<&Decision> {
        self.decided.get(dataset)?.get(image_id)
    }

    fn clearance(&self, asking: &Asking) -> Clearance {
        match self.decision(&asking.dataset, &asking.image_id) {
            Some(Decision::Trusted) => return Clearance::Unattended,
            Some(Decision::Accepted(shown))
                if asking.columns.iter().all(|name| shown.contains(name)) =>
            {
                return Clearance::Unattended;
            }
            Some(Decision::Accepted(_) | Decision::Rejected) | None => {}
        }
        self.approvals
            .iter()
            .map(|approval| approval.clearance(asking))
            .max()
            .unwrap_or(Clearance::None)
    }

    fn approve(&mut self, approval: Approval) {
        if matches!(
            self.decision(&approval.dataset, &approval.image_id),
            Some(Decision::Rejected)
        ) {
            self.decided
                .entry(approval.dataset.clone())
                .or_default()
                .remove(&approval.image_id);
        }
        if self.approvals.len() >= MAX_APPROVALS {
            let oldest = self
                .approvals
                .iter()
                .position(|approval| !approval.widening.is_any());
            self.approvals.remove(oldest.unwrap_or(0));
        }
        self.approvals.push(approval);
    }
}

impl Approval {
    fn is_of(&self, asking: &Asking) -> bool {
        self.dataset == asking.dataset && self.image_id == asking.image_id
    }

    fn clearance(&self, asking: &Asking) -> Clearance {
        let Some(shown) = self.bound_to.as_ref().filter(|_| self.is_of(asking)) else {
            return Clearance::None;
        };
        let holds = (self.widening.any_agent || shown.agent == asking.agent)
            && (self.widening.any_inputs || shown.inputs_hash == asking.inputs_hash)
            && asking
                .columns
                .iter()
                .all(|name| shown.columns.contains(name));
        match (holds, self.widening.is_any()) {
            (false, _) => Clearance::None,
            (true, false) => Clearance::Logic,
            (true, true) => Clearance::Unattended,
        }
    }
}

impl Widening {
    pub fn is_any(self) -> bool {
        self.any_agent || self.any_inputs
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        lock(&self.runs.ids).remove(&self.id);
        self.runs.ended.notify_all();
    }
}
