//! The receipt of a query to many sites: each site's own, and the agent's word on which are
//! missing.

use std::collections::HashSet;

use libp2p::PeerId;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::joined::{self, Joined};
use super::journal::Reading;
use super::proved::{Script, Sent, are_proved, note_on_holes};
use super::single::Receipt;
use super::steps::{Answers, MAX_STEPS, Progress};
use super::study::Asked;
use super::version::{VERSION, check_version, unreadable};
use crate::base::error::{Error, Result};
use crate::base::keys::{Identity, Purpose, Signed};
use crate::base::util::{json_text, sha256_hex};
use crate::stats::{Share, finish};
use crate::study::attributed;

/// Another machine's `exp` and `ln` may differ in their last bits.
const TOLERANCE: f64 = 1e-9;

/// The receipts of all sites that answered one query, and what they add up to.
///
/// Reading one from JSON checks each site's receipt and redoes the merge. Private estimates are
/// made again under the revision that the sites signed, which no later release changes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Saved", into = "Saved")]
pub struct PooledReceipt {
    saved: Saved,
    journal: Journal,
    reading: Option<Reading>,
    notes: Vec<String>,
    standing: Standing,
}

#[derive(Clone, Debug)]
enum Standing {
    /// The sites' shares are their word.
    Signed,
    /// The shares are proved, of plans that are still the sites' word.
    Unconfirmed(Box<Script>),
    Proved,
}

/// What the sites' receipts come to.
struct Merged {
    reading: Option<Reading>,
    notes: Vec<String>,
    /// Those on which JavaScript came to its result.
    answers: Answers,
}

/// A site that gave no answer, and why.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Hole {
    /// The site.
    pub peer: PeerId,
    /// Its refusal, or why it could not be asked.
    pub error: Error,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Saved {
    version: u32,
    /// The agent signs this, as compact JSON.
    journal: Value,
    /// `{"result", "intervals"}`, or `null` where the answers are given site by site.
    output: String,
    sites: Vec<Receipt>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    study: Option<Asked>,
    /// A plan or JavaScript, if it was proved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    script: Option<Sent>,
    /// For a study or for JavaScript, the sites' receipts of each step before the last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    steps: Vec<Vec<Receipt>>,
    signatures: Signed,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Journal {
    agent: PeerId,
    output_hash: String,
    /// The hash of each site's sealed journal.
    receipts: Vec<String>,
    missing: Vec<Hole>,
    /// Nodes that announced the name, and were not trusted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    newcomers: Vec<PeerId>,
    /// Why JavaScript was not pooled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    obstacle: Option<String>,
    /// The sites that had another commitment than the agent had pinned.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    changed: Vec<PeerId>,
}

/// How the steps of a study or of JavaScript went.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rounds {
    pub study: Option<Asked>,
    pub script: Option<Sent>,
    /// The sites whose commitments have changed.
    pub changed: Vec<PeerId>,
    /// The sites' receipts of each round before the last.
    pub steps: Vec<Vec<Receipt>>,
    /// Why it was not pooled.
    pub obstacle: Option<String>,
}

impl PooledReceipt {
    /// What the joined table would give. Logic that cannot be pooled has only its sites' results.
    pub fn result(&self) -> Option<&Value> {
        self.reading.as_ref().map(|reading| &reading.result)
    }

    /// From private datasets: the result's shape, with a 95% interval for each number.
    pub fn intervals(&self) -> Option<&Value> {
        self.reading.as_ref()?.intervals.as_ref()
    }

    /// The receipt of each site that answered. There is at least one.
    pub fn sites(&self) -> &[Receipt] {
        &self.saved.sites
    }

    /// The sites that did not answer, on the word of the agent that asked.
    pub fn missing(&self) -> &[Hole] {
        &self.journal.missing
    }

    /// The nodes that announced the name, and were not asked since the agent did not trust them.
    pub fn newcomers(&self) -> &[PeerId] {
        &self.journal.newcomers
    }

    /// What a reader of the result should know.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// The agent that asked, and signed.
    pub fn agent(&self) -> PeerId {
        self.journal.agent
    }

    /// Whether each number that it shows was proved true of the sites' committed tables.
    ///
    /// JavaScript counts as proved once a sandbox has read it, as in
    /// [`Pooled::merge`](crate::Pooled::merge) and `liop verify`.
    pub fn is_proved(&self) -> bool {
        matches!(self.standing, Standing::Proved)
    }

    /// Whether it has proofs of JavaScript that no sandbox has read.
    pub(crate) fn is_unconfirmed(&self) -> bool {
        matches!(self.standing, Standing::Unconfirmed(_))
    }

    /// Counts its proofs of JavaScript, if it has any, once `check` has tied them to the text.
    pub(crate) fn confirm(&mut self, check: impl FnOnce(&Script) -> Result<()>) -> Result<()> {
        if let Standing::Unconfirmed(script) = &self.standing {
            check(script)?;
            self.standing = Standing::Proved;
        }
        Ok(())
    }

    /// The logic, if it is a study or was proved.
    pub(super) fn asked(&self) -> Option<&str> {
        let study = self.saved.study.as_ref().map(|asked| &asked.logic);
        let script = self.saved.script.as_ref().map(|sent| &sent.logic);
        study.or(script).map(String::as_str)
    }

    pub(crate) fn new(
        sites: Vec<Receipt>,
        Rounds {
            study,
            script,
            changed,
            steps,
            obstacle,
        }: Rounds,
        missing: Vec<Hole>,
        newcomers: Vec<PeerId>,
        agent: &Identity,
    ) -> Result<Self> {
        let mut journal = Journal {
            agent: agent.peer_id(),
            output_hash: String::new(),
            receipts: hashes(&sites),
            missing,
            newcomers,
            obstacle,
            changed,
        };
        let merged = merge(&sites, &steps, study.as_ref(), &journal)?;
        let output = json_text(&merged.reading);
        journal.output_hash = sha256_hex(&output);
        let signatures = agent.sign(Purpose::Pooled, json_text(&journal).as_bytes());
        let saved = Saved {
            version: VERSION,
            journal: json!(journal),
            output,
            sites,
            study,
            script,
            steps,
            signatures,
        };
        Self::of(saved, journal, merged)
    }

    fn of(saved: Saved, journal: Journal, merged: Merged) -> Result<Self> {
        let Merged {
            reading,
            mut notes,
            answers,
        } = merged;
        let rounds = rounds(&saved.steps, &saved.sites, journal.agent)?;
        notes.extend(note_on_holes(&rounds));
        let standing = match (are_proved(&rounds)?, &saved.study, &saved.script, &reading) {
            (false, _, None, _) => Standing::Signed,
            (true, Some(_), None, _) => Standing::Proved,
            (true, None, Some(sent), Some(reading)) => {
                let script = sent.script(&rounds, answers, json_text(&reading.result))?;
                Standing::Unconfirmed(script.into())
            }
            _ => return Err(Error::bad_receipt("it lacks its proofs, or their logic")),
        };
        Ok(Self {
            saved,
            journal,
            reading,
            notes,
            standing,
        })
    }
}

impl TryFrom<Saved> for PooledReceipt {
    type Error = Error;

    fn try_from(saved: Saved) -> Result<Self> {
        let Saved {
            version,
            output,
            sites,
            signatures,
            ..
        } = &saved;
        check_version(*version)?;
        let journal = Journal::deserialize(&saved.journal).map_err(unreadable)?;
        signatures.verify(
            Purpose::Pooled,
            json_text(&saved.journal).as_bytes(),
            &journal.agent,
        )?;
        if journal.receipts != hashes(sites) || journal.output_hash != sha256_hex(output) {
            return Err(Error::bad_receipt(
                "the sites or the output are not those that the agent signed",
            ));
        }
        let merged = merge(sites, &saved.steps, saved.study.as_ref(), &journal)?;
        let claimed: Value = serde_json::from_str(output).map_err(unreadable)?;
        if !agree(
            &claimed,
            &serde_json::to_value(&merged.reading).map_err(unreadable)?,
        ) {
            return Err(Error::bad_receipt(
                "the pooled result does not follow from the sites' answers",
            ));
        }
        Self::of(saved, journal, merged)
    }
}

impl Merged {
    fn new(reading: Option<Reading>, notes: Vec<String>) -> Self {
        Self {
            reading,
            notes,
            answers: Answers::new(),
        }
    }
}

impl From<PooledReceipt> for Saved {
    fn from(receipt: PooledReceipt) -> Self {
        receipt.saved
    }
}

fn hashes(sites: &[Receipt]) -> Vec<String> {
    sites.iter().map(Receipt::hash).collect()
}

/// The pooled reading, if the sites gave shares, and the notes on it.
fn merge(
    sites: &[Receipt],
    steps: &[Vec<Receipt>],
    study: Option<&Asked>,
    pooled: &Journal,
) -> Result<Merged> {
    check_sites(sites, pooled.agent)?;
    let mut notes = Vec::new();
    if !pooled.missing.is_empty() {
        let missing = pooled.missing.len();
        let all = missing + sites.len();
        notes.push(format!(
            "This is partial: {missing} of {all} sites did not answer."
        ));
    }
    if !pooled.newcomers.is_empty() {
        notes.push(format!(
            "{} more node(s) announced this name, and were left out as not trusted.",
            pooled.newcomers.len()
        ));
    }
    for site in sites
        .iter()
        .filter(|it| pooled.changed.contains(&it.signer()))
    {
        notes.push(format!(
            "{} has changed its commitment since this agent pinned it, so its table is no longer \
             the same. Its steward can say why, and an auditor can check the new one.",
            site.site()
        ));
    }
    if let Some(study) = study {
        let report = study.follow(&rounds(steps, sites, pooled.agent)?)?;
        notes.extend(report.notes);
        let reading = Reading {
            result: report.result,
            intervals: report.intervals,
        };
        return Ok(Merged::new(Some(reading), notes));
    }
    if sites.iter().any(|site| site.journal().step_hash.is_some()) {
        return Err(Error::bad_receipt(
            "it holds a step of a study, and not the study",
        ));
    }
    let said: Vec<_> = sites.iter().map(|it| (it.site(), it.notes())).collect();
    notes.extend(attributed(&said));
    if !steps.is_empty() || sites.iter().any(|site| site.step().1.is_some()) {
        let mut answers = Answers::new();
        let reading = Reading {
            result: follow(steps, sites, pooled.agent, &mut answers)?,
            intervals: None,
        };
        return Ok(Merged {
            answers,
            ..Merged::new(Some(reading), notes)
        });
    }
    if let Some(Joined { shares, notes: own }) = joined::open(sites)? {
        let finished = finish(&shares)?;
        notes.extend(own);
        notes.extend(finished.notes.iter().map(ToString::to_string));
        return Ok(Merged::new(Some(finished.into()), notes));
    }
    let shares: Vec<Share> = sites.iter().filter_map(Receipt::share).collect();
    if shares.is_empty() {
        let why = pooled.obstacle.as_ref().map(|why| format!(": {why}"));
        notes.push(format!(
            "This logic cannot be pooled, so each site's result is given by itself{}.",
            why.unwrap_or_default()
        ));
        return Ok(Merged::new(None, notes));
    }
    if shares.len() < sites.len() {
        return Err(Error::bad_receipt(
            "some sites gave a share of a pooled result, and others did not",
        ));
    }
    for Share { site, partial } in &shares {
        if partial.suppressed > 0 {
            let groups = partial.suppressed;
            notes.push(format!(
                "{site} left out {groups} group(s) smaller than its min_cell."
            ));
        }
        if partial.may_lack_groups {
            notes.push(format!(
                "{site} may have left out groups smaller than its min_cell."
            ));
        }
    }
    let finished = finish(&shares)?;
    notes.extend(finished.notes.iter().map(ToString::to_string));
    Ok(Merged::new(Some(finished.into()), notes))
}

/// The result of pooled JavaScript, if each round ran on what the earlier ones come to.
fn follow(
    steps: &[Vec<Receipt>],
    last: &[Receipt],
    agent: PeerId,
    answers: &mut Answers,
) -> Result<Value> {
    let broken = || Error::bad_receipt("the sites' steps do not lead to a result");
    for (at, round) in rounds(steps, last, agent)?.into_iter().enumerate() {
        let own: Vec<_> = round.iter().map(Receipt::step).collect();
        let mut given = own.iter().map(|(_, step)| step.as_ref());
        if at >= MAX_STEPS || !given.all(|step| step.is_some_and(|step| step.follows(answers))) {
            return Err(broken());
        }
        match Progress::of(own)? {
            Progress::Answer { plan, answer } => _ = answers.insert(plan, answer),
            Progress::Result(result) if at == steps.len() => return Ok(result),
            Progress::Result(_) | Progress::Obstacle(_) => break,
        }
    }
    Err(broken())
}

/// All the rounds, if each is of the same query to the same tables.
fn rounds<'a>(
    steps: &'a [Vec<Receipt>],
    last: &'a [Receipt],
    agent: PeerId,
) -> Result<Vec<&'a [Receipt]>> {
    let source = |receipt: &Receipt| {
        let journal = receipt.journal();
        let texts = [&journal.dataset, &journal.query_hash, &journal.dataset_hash];
        (journal.node, receipt.site(), texts.map(String::clone))
    };
    let rounds: Vec<_> = steps.iter().map(Vec::as_slice).chain([last]).collect();
    for round in &rounds {
        check_sites(round, agent)?;
        if !round.iter().map(source).eq(last.iter().map(source)) {
            return Err(Error::bad_receipt(
                "its steps are of different sites, queries or tables. If a table was reloaded \
                 meanwhile, run the query again",
            ));
        }
    }
    Ok(rounds)
}

/// There is a site, and each answered the same query of this agent, once.
fn check_sites(sites: &[Receipt], agent: PeerId) -> Result<()> {
    let first = sites
        .first()
        .ok_or_else(|| Error::bad_receipt("it holds no site's answer"))?
        .journal();
    let mut signers = HashSet::new();
    let mut names = HashSet::new();
    for site in sites {
        let journal = site.journal();
        let node = journal.node;
        let same = journal.query_hash == first.query_hash && journal.image_id == first.image_id;
        if !same || journal.dataset != first.dataset || journal.agent != agent {
            return Err(Error::bad_receipt(format!(
                "{node} answered another query or agent"
            )));
        }
        if !signers.insert(node) {
            return Err(Error::bad_receipt(format!("{node} is counted twice")));
        }
        if !names.insert(site.site()) {
            return Err(Error::bad_receipt(format!(
                "{node} has another site's name"
            )));
        }
    }
    Ok(())
}

fn agree(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| agree(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len()
                && a.iter()
                    .all(|(key, a)| b.get(key).is_some_and(|b| agree(a, b)))
        }
        _ => match a.as_f64().zip(b.as_f64()) {
            Some((a, b)) => (a - b).abs() <= TOLERANCE * a.abs().max(b.abs()),
            None => a == b,
        },
    }
}

#[cfg(test)]
impl PooledReceipt {
    /// This receipt as a dishonest agent would sign it, with another output.
    pub(crate) fn forged(&self, output: &str, agent: &Identity) -> String {
        let mut saved = Saved {
            output: output.into(),
            ..self.saved.clone()
        };
        saved.journal["output_hash"] = sha256_hex(output).into();
        saved.signatures = agent.sign(Purpose::Pooled, json_text(&saved.journal).as_bytes());
        json_text(&saved)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAVED: [&str; 3] = [
        include_str!("../../../tests/fixtures/v1/pooled-private.json"),
        include_str!("../../../tests/fixtures/v1/pooled-blocks.json"),
        include_str!("../../../tests/fixtures/v2/private-pooled.json"),
    ];

    /// A copy of `value` for each of its numbers, with that one changed by a millionth.
    fn nudged(value: &Value) -> Vec<Value> {
        let mut copies = Vec::new();
        let children: Vec<_> = match value {
            Value::Number(x) => {
                return Vec::from_iter(x.as_f64().map(|x| json!(x * 1.000_001 + 1e-6)));
            }
            Value::Array(items) => (0..items.len()).map(|at| format!("/{at}")).collect(),
            Value::Object(fields) => fields.keys().map(|key| format!("/{key}")).collect(),
            _ => Vec::new(),
        };
        for child in children {
            for changed in nudged(value.pointer(&child).expect("present")) {
                let mut copy = value.clone();
                *copy.pointer_mut(&child).expect("present") = changed;
                copies.push(copy);
            }
        }
        copies
    }

    /// Today's sites use another estimator than revision 1's, and its receipts hold all the same.
    #[test]
    fn private_receipts_of_each_revision_hold_and_no_number_of_theirs_can_be_changed() {
        for saved in SAVED {
            let receipt: PooledReceipt = serde_json::from_str(saved).expect("verifies");
            let output: Value = serde_json::from_str(&receipt.saved.output).expect("JSON");
            let forgeries = nudged(&output);
            assert!(forgeries.len() >= 3);
            for forgery in forgeries {
                assert!(!agree(&forgery, &json!(receipt.reading)), "{forgery}");
            }
        }
    }
}
