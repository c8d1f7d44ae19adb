//! What one agent has been told by a consortium. Every site keeps the same notes.
//!
//! A note lists every set that its query could have added, and marks those that it did. The sites
//! pool totals for all of them, so the length of a vector does not show which were added.
//!
//! Once a site knows that all have stored a note, it adds an empty one after it. So a last note that
//! some site lacks may be dropped, and a site that lacks an answered note lacks two, and is noticed.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::super::allowances::Allowance;
use super::super::literal::{Condition, Id, Literal, id_of};
use super::super::summaries::{AddedLine, Subject, Summaries};
use super::super::summary_file::MAX_FILE_BYTES;
use super::super::versions::Survivors;
use crate::base::consortium::Consortium;
use crate::base::error::{Code, Error};
use crate::node::refusal::Refusal;
use crate::protocol::sums::Element;
use crate::query::Expr;

/// What one query added. It stands in stored summaries, with its ids in hex.
#[derive(Default, Serialize, Deserialize)]
pub struct Note {
    #[serde(with = "hex")]
    id: [u8; 16],
    /// The id of the note before it, or zeros. It takes the place of any other that is after that.
    #[serde(with = "hex")]
    after: [u8; 16],
    /// Of the list of sites.
    #[serde(with = "hex")]
    sites: [u8; 16],
    /// Of the joined table.
    #[serde(with = "hex")]
    version: [u8; 16],
    literals: Vec<Literal>,
    pub(super) sums: Vec<NotedSum>,
    pub(super) cuts: Vec<NotedCut>,
    pub(super) facts: Vec<Fact>,
    #[serde(skip)]
    places: HashMap<Id, usize>,
}

/// Each condition is a list of places among the note's literals.
#[derive(Serialize, Deserialize)]
pub struct NotedSum {
    pub column: String,
    pub over: Vec<usize>,
    pub weight: Option<Expr>,
    /// In the joined table.
    pub rows: u64,
    pub is_told: bool,
}

#[derive(Serialize, Deserialize)]
pub struct NotedCut {
    pub columns: BTreeSet<String>,
    pub whole: Vec<usize>,
    pub inside: Vec<usize>,
    pub is_told: bool,
}

/// What takes no total to recall.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fact {
    Counted {
        column: String,
        #[serde(with = "hex")]
        sum: [u8; 16],
    },
    Took {
        column: String,
        allowance: Allowance,
        #[serde(with = "hex")]
        question: [u8; 16],
    },
    Landmark {
        column: String,
        at: f64,
    },
    /// A sum was told again after the table had lost this many of its rows.
    Lost {
        column: String,
        rows: f64,
    },
}

/// What one sum adds to the notes.
#[derive(Default)]
pub struct Notes {
    pub told: Option<Note>,
    /// It is stored only when every site has stored the note before it.
    pub confirmation: Option<Note>,
}

pub struct Entry {
    pub note: Note,
    /// Of this site's table as it was then.
    pub survivors: Survivors,
}

#[derive(Default)]
pub struct Memory {
    pub(super) entries: Vec<Entry>,
    /// The length of its file, once that has been read.
    bytes: Option<usize>,
}

impl Memory {
    /// Reads the agent's file, unless this is up to date with it.
    pub fn refresh(&mut self, summaries: &Summaries, subject: &Subject) -> Result<(), Refusal> {
        if self.bytes == Some(summaries.length_of_notes(subject)) {
            return Ok(());
        }
        let (lines, bytes) = summaries.notes(subject)?;
        if bytes > MAX_FILE_BYTES / 2 {
            return Err(Refusal::HistoryFull);
        }
        *self = Self::default();
        for (note, survivors) in lines {
            let note: Note = serde_json::from_value(note).map_err(Refusal::fault)?;
            self.go_back_to(note.after)?;
            self.entries.push(Entry { note, survivors });
        }
        self.bytes = Some(bytes);
        Ok(())
    }

    /// The note is on disk when this returns.
    pub fn store(
        &mut self,
        note: Note,
        summaries: &Summaries,
        subject: &Subject,
    ) -> Result<AddedLine, Refusal> {
        let bytes = self.bytes.take().ok_or(Refusal::Unavailable)?;
        let value = serde_json::to_value(&note).map_err(Refusal::fault)?;
        let added = summaries.add_note(subject, value, bytes)?;
        self.go_back_to(note.after)?;
        self.entries.push(Entry {
            note,
            survivors: Survivors::Same,
        });
        self.bytes = Some(added.end as usize);
        Ok(added)
    }

    /// The ids of the last note and of the one before it.
    pub(super) fn ends(&self) -> [Element; 2] {
        let last = self.entries.last().map(|entry| &entry.note);
        let ids = last.map_or([[0; 16]; 2], |note| [note.id, note.after]);
        ids.map(|id| Element::new(Id::from_be_bytes(id)))
    }

    /// The notes that every site has, given each site's [`ends`](Self::ends). A last note that some
    /// site lacks is empty, or was never answered.
    pub(super) fn agreed(
        &self,
        ends: &[Element],
        consortium: &Consortium,
    ) -> Result<&[Entry], Error> {
        let is_everywhere = |id: &Element| ends.chunks(2).all(|own| own.contains(id));
        let [last, before] = self.ends();
        let kept = match self.entries.split_last() {
            _ if is_everywhere(&last) => &self.entries[..],
            Some((_, earlier)) if is_everywhere(&before) => earlier,
            _ => {
                return Err(forgotten(
                    "differ, as when a site has lost or restored its home",
                ));
            }
        };
        if kept.iter().any(|it| it.note.sites != name_of(consortium)) {
            return Err(forgotten("are of another list of sites"));
        }
        Ok(kept)
    }

    fn go_back_to(&mut self, id: [u8; 16]) -> Result<(), Refusal> {
        let last = |entries: &[Entry]| entries.last().map_or([0; 16], |entry| entry.note.id);
        if last(&self.entries) != id {
            self.entries.pop();
        }
        if last(&self.entries) != id {
            return Err(Refusal::fault("a consortium's notes are out of order"));
        }
        Ok(())
    }
}

impl Note {
    pub(super) fn new(earlier: &[Entry], consortium: &Consortium, version: Id) -> Self {
        Self {
            after: earlier.last().map_or([0; 16], |entry| entry.note.id),
            sites: name_of(consortium),
            version: version.to_be_bytes(),
            ..Self::default()
        }
    }

    pub(super) fn version(&self) -> Id {
        Id::from_be_bytes(self.version)
    }

    pub fn id(&self) -> [u8; 16] {
        self.id
    }

    /// The notes that a sum must store before it answers: this one, unless it holds nothing, and
    /// an empty one after the last that holds something.
    pub(super) fn finished(self, earlier: &[Entry], sum: &[u8]) -> Notes {
        let mut confirmation = Self {
            sites: self.sites,
            version: self.version,
            ..Self::default()
        };
        let told = (!self.is_empty()).then(|| self.named(sum));
        let last = told.as_ref().or(earlier.last().map(|entry| &entry.note));
        let unconfirmed = last.filter(|note| !note.is_empty()).map(Self::id);
        confirmation.after = unconfirmed.unwrap_or_default();
        Notes {
            confirmation: unconfirmed.map(|_| confirmation.named(sum)),
            told,
        }
    }

    /// Names it by all that it holds, and by its sum.
    fn named(mut self, sum: &[u8]) -> Self {
        self.id = Element::new(id_of(&(sum, &self))).value().to_be_bytes();
        self
    }

    fn is_empty(&self) -> bool {
        self.sums.is_empty() && self.cuts.is_empty() && self.facts.is_empty()
    }

    pub(super) fn places(&mut self, condition: &[Literal]) -> Vec<usize> {
        let mut places = Vec::new();
        for literal in condition {
            places.push(*self.places.entry(literal.id()).or_insert_with(|| {
                self.literals.push(literal.clone());
                self.literals.len() - 1
            }));
        }
        places
    }

    pub(super) fn condition(&self, places: &[usize]) -> Result<Condition, Refusal> {
        let literals = places.iter().map(|&at| self.literals.get(at).cloned());
        let literals: Option<_> = literals.collect();
        literals.ok_or_else(|| Refusal::fault("a stored summary is damaged"))
    }
}

fn name_of(consortium: &Consortium) -> [u8; 16] {
    id_of(&BTreeSet::from_iter(consortium.sites.values())).to_be_bytes()
}

fn forgotten(why: &str) -> Error {
    let message = format!(
        "the sites' notes of what this agent was told {why}. A new answer could show a person's \
         or a site's own figures beside the earlier ones, so none is given. The stewards can \
         restore the notes, or allow another agent"
    );
    Error::new(Code::NotAllowed, message)
}
