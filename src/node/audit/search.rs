//! Finds entries for a steward, in a time and a memory that do not grow with the log.

use libp2p::PeerId;
use serde_json::Value;

use super::entry::{ANSWERED, Entry, Event, Hashed, Kept, Kind};
use super::folder::Folder;
use crate::base::error::{Error, Result};
use crate::base::util::json_text;

/// How much one page reads before it hands back what it has.
const PAGE_BYTES: u64 = 16 << 20;
const MAX_PAGE_ENTRIES: usize = 1000;
const MAX_PAGE_FAULTS: usize = 100;

/// Which entries are wanted. The default is all.
#[derive(Clone, Default)]
pub struct Filter {
    pub agent: Option<PeerId>,
    pub dataset: Option<String>,
    pub kind: Option<Kind>,
    /// An outcome, or `refused` for every refusal.
    pub outcome: Option<String>,
    /// The start of an image id.
    pub logic: Option<String>,
    /// Unix milliseconds.
    pub since: Option<u64>,
    pub until: Option<u64>,
    /// In any case of letters, in the names, the detail, the logic, the inputs or the output.
    pub text: Option<String>,
}

#[derive(Default)]
pub struct Page {
    /// Newest first.
    pub entries: Vec<Hashed>,
    /// A sentence for each damaged line that was passed over.
    pub damaged: Vec<String>,
    /// The `before` of the next page, unless the search is at its end. A page may have room left
    /// and still not be the last, since each reads only so much.
    pub older: Option<u64>,
}

/// An entry with what it keeps. A kept file that is lost spoils only its own field.
pub struct Details {
    pub hashed: Hashed,
    pub logic: Option<Result<Vec<u8>>>,
    pub inputs: Option<Result<Value>>,
    pub output: Option<Result<String>>,
}

impl Folder {
    /// Up to `limit` entries that pass `filter`, from before entry `before` or from the end.
    pub fn page(&self, filter: &Filter, before: Option<u64>, limit: usize) -> Result<Page> {
        let mut page = Page::default();
        let mut reached = before;
        let mut read = 0;
        for line in self.lines_before(before.unwrap_or(u64::MAX))? {
            let is_done =
                page.entries.len() >= limit.clamp(1, MAX_PAGE_ENTRIES) || read > PAGE_BYTES;
            if is_done && reached != before {
                page.older = reached;
                break;
            }
            let line = line?;
            read += line.end - line.start;
            let hashed = match line.parsed {
                Ok(hashed) => hashed,
                Err(fault) => {
                    page.note_damage(match reached {
                        Some(seq) => format!("A line before entry {seq} {fault}."),
                        None => format!("A line at the end {fault}."),
                    });
                    continue;
                }
            };
            let entry = &hashed.entry;
            reached = Some(entry.seq);
            // The clock may have been set back, so the search goes on to the start of a part.
            let is_past = entry.event.totals.is_some() && Some(entry.ts) < filter.since;
            if filter.passes(entry, self, &mut read) {
                if hashed.is_signed() {
                    page.entries.push(hashed);
                } else {
                    page.note_damage(format!("Entry {} was edited.", entry.seq));
                }
            }
            if is_past {
                break;
            }
        }
        Ok(page)
    }

    /// The number of the first entry that was written after `time`, found by halving. It takes
    /// the clock to have run forwards.
    pub fn first_after(&self, time: u64) -> Result<Option<u64>> {
        let all = Filter::default();
        let last = self.page(&all, None, 1)?.entries.pop();
        let Some(last) = last.filter(|last| last.entry.ts > time) else {
            return Ok(None);
        };
        let mut low = 1;
        let mut high = last.entry.seq;
        while low < high {
            let middle = low.midpoint(high);
            let found = self.page(&all, Some(middle + 1), 1)?.entries.pop();
            if found.is_some_and(|found| found.entry.ts > time) {
                high = middle;
            } else {
                low = middle + 1;
            }
        }
        Ok(Some(high))
    }

    pub fn entry(&self, seq: u64) -> Result<Hashed> {
        if let Some(found) = self.find(seq)?.filter(Hashed::is_signed) {
            return Ok(found);
        }
        let all = Filter::default();
        let last = self.page(&all, None, 1)?.entries.pop();
        let last = last
            .map_or(0, |last| last.entry.seq)
            .max(self.synced()?.unwrap_or(0));
        if seq == 0 || seq > last {
            return Err(Error::usage(format!(
                "there is no entry {seq}; `liop audit list` shows them"
            )));
        }
        if self.lines_before(seq + 1)?.next().is_none() {
            return Err(Error::usage(format!(
                "entry {seq} is in a part that was moved away; put that back in {}",
                self.old().display()
            )));
        }
        Err(self.broken(format_args!("entry {seq} was edited or removed")))
    }

    pub fn details(&self, seq: u64) -> Result<Details> {
        let hashed = self.entry(seq)?;
        let event = &hashed.entry.event;
        let inputs = event.terms.as_ref().map(|terms| {
            let mut terms: Value = serde_json::from_slice(&self.fetch(terms)?)
                .map_err(|_| self.broken("the kept terms are unreadable"))?;
            Ok(terms.get_mut("inputs").map(Value::take).unwrap_or_default())
        });
        let output = event
            .answer
            .as_ref()
            .map(|answer| Ok(String::from_utf8_lossy(&self.fetch(&answer.output)?).into_owned()));
        let logic = event.logic.as_ref().map(|logic| self.fetch(logic));
        Ok(Details {
            hashed,
            logic,
            inputs,
            output,
        })
    }
}

impl Page {
    fn note_damage(&mut self, sentence: String) {
        if self.damaged.len() < MAX_PAGE_FAULTS {
            self.damaged.push(sentence);
        }
    }
}

impl Filter {
    /// Adds to `read` the bytes of the kept files that it had to look in.
    pub fn passes(&self, entry: &Entry, folder: &Folder, read: &mut u64) -> bool {
        let event = &entry.event;
        let image_id = event.image_id.as_deref();
        (self.since.unwrap_or(0)..self.until.unwrap_or(u64::MAX)).contains(&entry.ts)
            && self.kind.is_none_or(|kind| kind == event.kind)
            && self
                .agent
                .is_none_or(|agent| [event.agent, event.account()].contains(&Some(agent)))
            && self.dataset.as_ref().is_none_or(|name| is_on(event, name))
            && self
                .outcome
                .as_ref()
                .is_none_or(|outcome| has_outcome(event, outcome))
            && self
                .logic
                .as_ref()
                .is_none_or(|start| image_id.is_some_and(|id| id.starts_with(start)))
            && self
                .text
                .as_ref()
                .is_none_or(|text| mentions(event, text, folder, read))
    }
}

/// An agent that is allowed, revoked or turned away on no dataset in particular is so on all.
fn is_on(event: &Event, dataset: &str) -> bool {
    match &event.dataset {
        Some(own) => own == dataset,
        None => event.agent.is_some(),
    }
}

fn has_outcome(event: &Event, outcome: &str) -> bool {
    let is_refusal =
        event.kind == Kind::Request && ![ANSWERED, "retried"].contains(&event.outcome.as_str());
    outcome == event.outcome || (outcome == "refused" && is_refusal)
}

fn mentions(event: &Event, text: &str, folder: &Folder, read: &mut u64) -> bool {
    let text = text.to_lowercase();
    let names = [
        Some(event.outcome.clone()),
        event.agent.map(|agent| agent.to_string()),
        event.client.as_ref().map(|client| client.client_id.clone()),
        event.dataset.clone(),
        event.tool.clone(),
        event.image_id.clone(),
        Some(event.columns.join(" ")),
        event.detail.as_ref().map(json_text),
    ];
    if names
        .iter()
        .flatten()
        .any(|name| name.to_lowercase().contains(&text))
    {
        return true;
    }
    if event.kind != Kind::Request {
        return false;
    }
    for kept in event.kept() {
        let bytes = folder.fetch(kept).unwrap_or_default();
        if matches!(kept, Kept::File(_)) {
            *read += bytes.len() as u64;
        }
        if String::from_utf8_lossy(&bytes)
            .to_lowercase()
            .contains(&text)
        {
            return true;
        }
    }
    false
}
