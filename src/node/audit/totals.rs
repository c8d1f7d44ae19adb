//! What the entries add up to: the state that the rest of a home must have reached.
//!
//! To have another kind of state survive a rollover, give it a field here and a line in
//! [`Totals::add`]. `steward/recovery` holds each kind against its files.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::entry::{Counters, Entry, Event, Kept, Kind};
use super::folder::Folder;
use crate::base::error::Result;
use crate::base::util::json_text;
use crate::node::admission::Grant;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    pub counters: Counters,
    /// The latest last.
    pub grants: Vec<Grant>,
    /// The latest of each dataset, so that a replay needs no earlier part.
    pub loads: BTreeMap<String, Load>,
    /// The length that each file of `summaries/` has reached.
    pub summaries: BTreeMap<String, u64>,
    /// Something has waited for the steward, or was decided.
    pub has_approvals: bool,
    /// The logic that stands rejected, by dataset and image id.
    pub rejected: BTreeSet<(String, String)>,
    /// There are entries of version 1, which name no counters, and no checkpoint since.
    #[serde(skip)]
    pub from_version_1: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Load {
    rows_hash: String,
    settings: Kept,
}

impl Folder {
    /// The settings under which the rows of `run` were served.
    pub fn settings_of(&self, run: &Entry) -> Result<Option<Vec<u8>>> {
        let (Some(dataset), Some(rows_hash)) = (&run.event.dataset, &run.event.rows_hash) else {
            return Ok(None);
        };
        for line in self.lines_before(run.seq)? {
            let Ok(hashed) = line?.parsed else { continue };
            let mut own = Totals::default();
            own.read(&hashed.entry, self)?;
            if let Some(load) = own
                .loads
                .get(dataset)
                .filter(|load| load.rows_hash == *rows_hash)
            {
                return self.fetch(&load.settings).map(Some);
            }
        }
        Ok(None)
    }
}

impl Totals {
    /// Takes in the next entry of the log in `folder`.
    pub(super) fn read(&mut self, entry: &Entry, folder: &Folder) -> Result<()> {
        if let Some(kept) = &entry.event.totals {
            *self = serde_json::from_slice(&folder.fetch(kept)?)
                .map_err(|_| folder.broken("a checkpoint is from a later release"))?;
        }
        self.from_version_1 |= entry.version == 1;
        self.add(&entry.event);
        Ok(())
    }

    pub(super) fn add(&mut self, event: &Event) {
        for (key, &count) in &event.counters {
            let total = self.counters.entry(key.clone()).or_default();
            *total = count.max(*total);
        }
        if let Some(grant) = grant_of(event) {
            grant.add_to(&mut self.grants);
        }
        self.loads.extend(load_of(event));
        if let Some(added) = &event.summaries {
            let end = self.summaries.entry(added.file.clone()).or_default();
            *end = added.end.max(*end);
        }
        self.add_decision(event);
    }

    fn add_decision(&mut self, event: &Event) {
        let (Some(dataset), Some(image_id)) = (&event.dataset, &event.image_id) else {
            return;
        };
        let logic = (dataset.clone(), image_id.clone());
        let is_of_one_query = event
            .detail
            .as_ref()
            .is_some_and(|detail| detail["id"].is_string());
        match event.outcome.as_str() {
            "approve" => _ = self.rejected.remove(&logic),
            "reject" if !is_of_one_query => _ = self.rejected.insert(logic),
            "reject" => {}
            "approval_required" if event.ran => {}
            _ => return,
        }
        self.has_approvals = true;
    }

    /// The checkpoint that states these totals, and how many bytes they take.
    pub(super) fn checkpoint(
        &self,
        outcome: &str,
        detail: Option<Value>,
        folder: &Folder,
    ) -> Result<(Event, u64)> {
        let text = json_text(self);
        let event = Event {
            kind: Kind::Checkpoint,
            outcome: outcome.into(),
            detail,
            totals: Some(folder.keep(text.as_bytes())?),
            ..Event::default()
        };
        Ok((event, text.len() as u64))
    }
}

fn load_of(event: &Event) -> Option<(String, Load)> {
    let detail = event.detail.as_ref().filter(|_| event.kind == Kind::Load)?;
    let load = Load {
        rows_hash: event.rows_hash.clone()?,
        settings: Kept::deserialize(&detail["settings"]).ok()?,
    };
    Some((event.dataset.clone()?, load))
}

fn grant_of(event: &Event) -> Option<Grant> {
    let is_grant = [Grant::ALLOW, Grant::REVOKE].contains(&event.outcome.as_str());
    if event.kind != Kind::Steward || !is_grant {
        return None;
    }
    Grant::deserialize(event.detail.as_ref()?).ok()
}
