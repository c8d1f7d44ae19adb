//! What a site signs of one round: its masked vector, and all that is needed to read the total.
//! It stands in saved receipts.

use libp2p::PeerId;
use serde::{Deserialize, Serialize};

use super::lock::{Cell, locked_bytes, unlock};
use super::sum::Sum;
use crate::base::consortium::Consortium;
use crate::base::error::{Code, Error, Result};
use crate::base::keys::Secret;
use crate::base::schema::Scalar;
use crate::base::util::{base64_bytes, json_text};
use crate::stats::{Group, Partial, Share, State};

/// Stands in notes where a site's name would.
const JOINED: &str = "the consortium";
const VERSION: u32 = 1;
const MAX_VECTOR_BYTES: usize = 4 << 20;
const SALT_BYTES: usize = 32;
/// Of the text of a group's number of rows.
const ROWS_BYTES: usize = 16;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MaskedShare {
    /// The node whose share it is.
    pub site: PeerId,
    pub common: Common,
    #[serde(with = "base64_bytes")]
    vector: Vec<u8>,
}

/// What is the same at every site.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Common {
    version: u32,
    pub consortium: Consortium,
    pub min_cell: u64,
    /// With no groups.
    pub shape: Partial,
    /// The groups that may be in the answer, in key order.
    keys: Vec<Vec<Scalar>>,
    /// Of each cell's text: the salt's, and then for each group its own and one for each metric.
    lengths: Vec<u32>,
    /// A hash of the answer under the salt. So every site vouches for the whole answer.
    #[serde(with = "hex")]
    seal: [u8; 32],
}

/// A group that may be in the answer, as one site has it.
pub struct Candidate {
    pub key: Vec<Scalar>,
    /// This site's own, as in each of its cells.
    pub people: u64,
    /// One for each metric.
    pub cells: Vec<CandidateCell>,
}

pub struct CandidateCell {
    pub people: u64,
    /// The text of any state of this cell fits in so many bytes.
    pub room: usize,
}

/// What one site has when the verdict is in.
pub struct Release<'a> {
    pub site: PeerId,
    pub consortium: &'a Consortium,
    pub min_cell: u64,
    /// What may be shown of the joined table. Every site has worked out the same.
    pub answer: Partial,
    /// In key order.
    pub candidates: Vec<Candidate>,
    /// What else the sites must agree on, such as what they have noted of the agent.
    pub meaning: &'a [u8],
}

impl MaskedShare {
    /// A group or a cell that is not in the answer is given as one of nobody.
    pub fn new(sum: Sum, release: Release) -> Result<Self> {
        let Release {
            mut answer,
            min_cell,
            ..
        } = release;
        let salt = sum.common_key("salt");
        let seal = seal(&salt, &answer);
        let groups = std::mem::take(&mut answer.groups);
        let mut cells = vec![Cell {
            people: min_cell,
            text: salt.bytes().into(),
        }];
        for candidate in &release.candidates {
            let found = groups.binary_search_by(|group| group.key.cmp(&candidate.key));
            let group = found.ok().map(|at| &groups[at]);
            // A plan with no keys has its one group, whether or not its size is told.
            let rows = group.filter(|group| !group.key.is_empty() || group.rows.is_some());
            let rows = rows.map(|group| json_text(&group.rows));
            cells.push(cell(rows, candidate.people, ROWS_BYTES)?);
            for (metric, own) in candidate.cells.iter().enumerate() {
                let state = group.map(|group| &group.states[metric]);
                let text = state.filter(|it| **it != State::Withheld).map(json_text);
                cells.push(cell(text, own.people, own.room)?);
            }
        }
        let common = Common {
            version: VERSION,
            consortium: release.consortium.clone(),
            min_cell,
            shape: answer,
            keys: release.candidates.into_iter().map(|it| it.key).collect(),
            lengths: cells.iter().map(|cell| cell.text.len() as u32).collect(),
            seal,
        };
        let meaning = [json_text(&common).as_bytes(), release.meaning].concat();
        Ok(Self {
            site: release.site,
            vector: sum.release(&cells, min_cell, &meaning),
            common,
        })
    }

    /// Refuses an answer of `groups` groups, whose cells have this room, if it would be too large.
    pub fn check_size(groups: usize, rooms: &[usize], min_cell: u64) -> Result<()> {
        let cells = rooms.iter().chain([&ROWS_BYTES]);
        let group: usize = cells.map(|room| locked_bytes(*room, min_cell)).sum();
        if groups * group <= MAX_VECTOR_BYTES {
            return Ok(());
        }
        let message = format!(
            "a consortium's answer has at most {MAX_VECTOR_BYTES} bytes; ask for fewer groups or \
             fewer numbers"
        );
        Err(Error::new(Code::TooLarge, message))
    }

    /// The answer for the joined table, from the share of every site.
    pub fn open(shares: &[Self]) -> Result<Share> {
        let broken = |why: &str| Error::bad_receipt(format!("the sites' masked shares {why}"));
        let common = &shares.first().ok_or_else(|| broken("are missing"))?.common;
        if common.version != VERSION {
            return Err(broken("are of a later release of liop"));
        }
        let checked = common.consortium.check(common.min_cell);
        checked.map_err(|_| broken("name no consortium"))?;
        if shares.iter().any(|share| share.common != *common) {
            return Err(broken("are not of one sum"));
        }
        let mut signers: Vec<_> = shares.iter().map(|share| &share.site).collect();
        let mut listed: Vec<_> = common.consortium.sites.values().collect();
        signers.sort_unstable();
        listed.sort_unstable();
        if signers != listed {
            return Err(broken("are not one from each site of the consortium"));
        }
        let vectors: Vec<_> = shares.iter().map(|share| &share.vector[..]).collect();
        unlock(&vectors, &common.lengths, common.min_cell)
            .and_then(|cells| common.read(&cells))
            .map(|partial| Share {
                site: JOINED.into(),
                partial,
            })
            .ok_or_else(|| broken("do not add up to the answer that the sites vouch for"))
    }
}

impl Common {
    fn read(&self, cells: &[Option<Vec<u8>>]) -> Option<Partial> {
        let (salt, cells) = cells.split_first()?;
        let salt: [u8; SALT_BYTES] = salt.as_deref()?.try_into().ok()?;
        let cells_of_a_group = self.shape.metrics.len() + 1;
        if cells.len() != self.keys.len() * cells_of_a_group || !self.shape.groups.is_empty() {
            return None;
        }
        let mut answer = self.shape.clone();
        for (key, cells) in self.keys.iter().zip(cells.chunks(cells_of_a_group)) {
            let rows = match &cells[0] {
                Some(text) => serde_json::from_slice(text).ok()?,
                None if key.is_empty() => None,
                None => continue,
            };
            let mut states = Vec::new();
            for cell in &cells[1..] {
                states.push(match cell {
                    Some(text) => serde_json::from_slice(text).ok()?,
                    None => State::Withheld,
                });
            }
            let key = key.clone();
            answer.groups.push(Group { key, rows, states });
        }
        (seal(&Secret::new(salt), &answer) == self.seal).then_some(answer)
    }
}

/// JSON, with spaces after it.
fn cell(text: Option<String>, people: u64, room: usize) -> Result<Cell> {
    let mut cell = Cell {
        people: if text.is_some() { people } else { 0 },
        text: text.unwrap_or_default().into_bytes(),
    };
    if cell.text.len() > room {
        return Err(Error::new(Code::TooLarge, "a state outgrew its cell"));
    }
    cell.text.resize(room.next_multiple_of(4), b' ');
    Ok(cell)
}

fn seal(salt: &Secret, answer: &Partial) -> [u8; 32] {
    *salt.derive(&[json_text(answer).as_bytes()]).bytes()
}
