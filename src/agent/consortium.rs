//! The agent's part in a consortium's sums. It carries the sites' messages and adds their masked
//! vectors, and can read none of them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;

use super::answer::VerifiedAnswer;
use super::link::{BRIEF, KeptCircle};
use super::site::Site;
use crate::base::consortium::Consortium;
use crate::base::error::{Code, Error, Parameter, Result};
use crate::base::logic::Query;
use crate::base::schema::Scalar;
use crate::protocol::receipt::Hole;
use crate::protocol::session::Session;
use crate::protocol::sums::{CircleId, Envelope, add_concealed};
use crate::protocol::wire::{Pooling, Question, Reply, Run, Summed, SumsReply, SumsTurn, Turn};

/// A site keeps a circle's keys three times as long.
const CIRCLE_LIFE: Duration = Duration::from_secs(600);
/// A site may have lost its keys, or another query of this agent may have come between.
const TRIES: u32 = 4;
const LONGEST_PAUSE_MS: u64 = 400;
/// Far more than any plan takes.
const MAX_TOTALS: usize = 512;

/// Each site that a turn failed at.
type Holes = Vec<Hole>;

/// All the sites of a consortium, in their order.
pub struct Members<'a> {
    consortium: &'a Consortium,
    sites: Vec<&'a Site>,
}

/// A site's last reply in a sum, with the session in which that began.
type Ending = (Reply, Arc<Session>);

impl<'a> Members<'a> {
    /// It gives nothing for sites that are no consortium. `missing` are known to be out of reach.
    pub async fn among(sites: &'a [Site], missing: &[Hole]) -> Result<Option<Self>> {
        let mut listing = sites
            .iter()
            .filter_map(|site| Some((site, terms_of(site)?)));
        let Some((first, terms)) = listing.next() else {
            return Ok(None);
        };
        let consortium = terms.0;
        let mut members = Vec::new();
        let mut holes = Vec::new();
        for &peer in consortium.sites.values() {
            let site = sites.iter().find(|site| site.peer_id() == peer);
            let error = match site {
                Some(site) => site.check_described().await.err(),
                None => Some(
                    missing
                        .iter()
                        .find(|hole| hole.peer == peer)
                        .map_or_else(|| not_found(first.dataset()), |hole| hole.error.clone()),
                ),
            };
            members.extend(site);
            holes.extend(error.map(|error| Hole { peer, error }));
        }
        if !holes.is_empty() {
            return Err(failure(consortium, &holes));
        }
        if let Some(other) = members.iter().find(|site| terms_of(site) != Some(terms)) {
            return Err(Error::invalid(format!(
                "{} and {} disagree on the consortium's sites, its `site_figures` or its \
                 `min_cell`. `liop consortium check` shows the stewards what differs",
                first.name(),
                other.name()
            )));
        }
        if let Some(other) = sites
            .iter()
            .find(|it| consortium.place_of(it.peer_id()).is_none())
        {
            return Err(Error::invalid(format!(
                "{} serves this dataset and is not in its consortium. Ask only the consortium's \
                 sites, or stop trusting that one with `liop trust`",
                other.name()
            ))
            .hint(Parameter::Site));
        }
        Ok(Some(Self {
            consortium,
            sites: members,
        }))
    }

    /// Each site's masked share of one plan.
    pub async fn ask(&self, query: &Query, pooling: &Pooling) -> Result<Vec<VerifiedAnswer>> {
        let run = Run::new(self.sites[0].dataset(), None, query, Some(pooling.clone()))?;
        let mut kept = self.sites[0].link.circle.lock().await;
        let endings = self.sum(&mut kept, &Summed::Query(run.clone())).await?;
        let mut answers = Vec::new();
        for (site, (reply, session)) in self.sites.iter().zip(endings) {
            let answer = site.verify(reply, &session, &run.hash(), &query.logic.image_id())?;
            site.check_terms(&answer, query, Some(pooling))?;
            answers.push(answer);
        }
        Ok(answers)
    }

    /// The values that enough people share in each column of the joined table.
    pub async fn levels(&self) -> Result<BTreeMap<String, Vec<Scalar>>> {
        let mut kept = self.sites[0].link.circle.lock().await;
        self.drop_if_stale(&mut kept);
        if let Some(levels) = kept.as_ref().and_then(|circle| circle.levels.clone()) {
            return Ok(levels);
        }
        let mut columns = self.sites[0].manifest().columns.0.clone();
        columns.retain(|field| {
            let mut all = self
                .sites
                .iter()
                .map(|it| it.manifest().columns.field(&field.name));
            all.all(|own| own.is_some_and(|it| (it.kind, it.is_forbidden()) == (field.kind, false)))
        });
        let names = columns.into_iter().map(|field| field.name).collect();
        let endings = self.sum(&mut kept, &Summed::Levels(names)).await?;
        let mut agreed: Option<BTreeMap<String, Vec<Scalar>>> = None;
        for (site, (reply, _)) in self.sites.iter().zip(endings) {
            let own: BTreeMap<_, _> = match reply {
                Reply::Sums(SumsReply::Levels(text)) => serde_json::from_str(&text).ok(),
                _ => None,
            }
            .ok_or_else(|| site.link.out_of_turn())?;
            // A site leaves out a level that its own egress rules would not let through.
            for (name, levels) in agreed.get_or_insert_with(|| own.clone()) {
                levels.retain(|level| own.get(name).is_some_and(|it: &Vec<_>| it.contains(level)));
            }
        }
        if let Some(circle) = &mut *kept {
            circle.levels.clone_from(&agreed);
        }
        Ok(agreed.unwrap_or_default())
    }

    fn drop_if_stale(&self, kept: &mut Option<KeptCircle>) {
        let dataset = self.sites[0].dataset();
        kept.take_if(|circle| circle.dataset != dataset || circle.since.elapsed() > CIRCLE_LIFE);
    }

    /// A sum that fails at any site ends its circle. Another try has fresh keys.
    async fn sum(&self, kept: &mut Option<KeptCircle>, summed: &Summed) -> Result<Vec<Ending>> {
        self.drop_if_stale(kept);
        let mut tries = 1;
        loop {
            let mut circle = match kept.take() {
                Some(circle) => circle,
                None => self
                    .form()
                    .await
                    .map_err(|it| failure(self.consortium, &it))?,
            };
            circle.sums += 1;
            let holes = match self.relay(&circle, summed).await {
                Ok(endings) => {
                    *kept = Some(circle);
                    return Ok(endings);
                }
                Err(holes) => holes,
            };
            let others = self.sites.iter();
            let others = others.filter(|site| holes.iter().all(|it| it.peer != site.peer_id()));
            join_all(others.map(|site| tell(site, circle.id, Turn::Leave, BRIEF))).await;
            let codes: Vec<_> = holes.iter().map(|hole| hole.error.code()).collect();
            if tries == TRIES
                || !codes
                    .iter()
                    .all(|it| matches!(it, Code::NotFound | Code::Busy))
            {
                return Err(failure(self.consortium, &holes));
            }
            if codes.contains(&Code::Busy) {
                let pause = rand::random_range(0..LONGEST_PAUSE_MS) << tries;
                tokio::time::sleep(Duration::from_millis(pause)).await;
            }
            tries += 1;
        }
    }

    async fn form(&self) -> Result<KeptCircle, Holes> {
        let id = rand::random();
        let replies = self
            .tell_each(id, self.sites.iter().map(|_| Turn::Join))
            .await?;
        let keys = self.each(replies, |reply| match reply {
            SumsReply::Introduction(key) => Some(key),
            _ => None,
        })?;
        let turns = self.sites.iter().map(|_| Turn::Meet(keys.clone()));
        let sent = self.each(self.tell_each(id, turns).await?, |reply| match reply {
            SumsReply::Envelopes(sent) if sent.len() + 1 == keys.len() => Some(sent),
            _ => None,
        })?;
        let received = Envelope::by_receiver(sent).unwrap_or_default();
        self.tell_each(id, received.into_iter().map(Turn::Close))
            .await?;
        Ok(KeptCircle {
            dataset: self.sites[0].dataset().into(),
            id,
            since: Instant::now(),
            sums: 0,
            levels: None,
        })
    }

    async fn relay(&self, circle: &KeptCircle, summed: &Summed) -> Result<Vec<Ending>, Holes> {
        let turns = self.sites.iter().map(|_| Turn::Begin {
            number: circle.sums,
            summed: summed.clone(),
        });
        let mut endings = self.tell_each(circle.id, turns).await?;
        for _ in 0..MAX_TOTALS {
            let mut vectors = Vec::new();
            for (reply, _) in &mut endings {
                if let Reply::Sums(SumsReply::Concealed(vector)) = reply {
                    vectors.push(std::mem::take(vector));
                }
            }
            if vectors.is_empty() {
                return Ok(endings);
            }
            let total = add_concealed(&vectors).filter(|_| vectors.len() == endings.len());
            let Some(total) = total else { break };
            let turns = self.sites.iter().map(|_| Turn::Total(total.clone()));
            let replies = self.tell_each(circle.id, turns).await?;
            for (ending, (reply, _)) in endings.iter_mut().zip(replies) {
                ending.0 = reply;
            }
        }
        join_all(
            self.sites
                .iter()
                .map(|it| tell(it, circle.id, Turn::Leave, BRIEF)),
        )
        .await;
        let error = Error::new(
            Code::Unavailable,
            "the sites do not sum the same things. They may differ in their release of liop, or \
             in a column; `liop consortium check` shows the stewards what differs",
        );
        let holes = self.sites.iter().map(|site| Hole {
            peer: site.peer_id(),
            error: error.clone(),
        });
        Err(holes.collect())
    }

    /// One turn for each site.
    async fn tell_each(
        &self,
        id: CircleId,
        turns: impl Iterator<Item = Turn>,
    ) -> Result<Vec<Ending>, Holes> {
        let sites = self.sites.iter().zip(turns);
        let told: Vec<_> = sites
            .map(|(it, turn)| tell(it, id, turn, it.settings.patience))
            .collect();
        self.all_or_holes(join_all(told).await)
    }

    /// What `read` makes of each site's reply.
    fn each<T>(
        &self,
        replies: Vec<Ending>,
        read: impl Fn(SumsReply) -> Option<T>,
    ) -> Result<Vec<T>, Holes> {
        let mut outcomes = Vec::new();
        for (site, (reply, _)) in self.sites.iter().zip(replies) {
            let own = match reply {
                Reply::Sums(reply) => read(reply),
                _ => None,
            };
            outcomes.push(own.ok_or_else(|| site.link.out_of_turn()));
        }
        self.all_or_holes(outcomes)
    }

    fn all_or_holes<T>(&self, outcomes: Vec<Result<T>>) -> Result<Vec<T>, Holes> {
        let mut all = Vec::new();
        let mut holes = Vec::new();
        for (site, outcome) in self.sites.iter().zip(outcomes) {
            let peer = site.peer_id();
            match outcome {
                Ok(own) => all.push(own),
                Err(error) => holes.push(Hole { peer, error }),
            }
        }
        if holes.is_empty() {
            Ok(all)
        } else {
            Err(holes)
        }
    }
}

async fn tell(site: &Site, circle: CircleId, turn: Turn, patience: Duration) -> Result<Ending> {
    let turn = SumsTurn {
        dataset: site.dataset().into(),
        circle,
        turn,
    };
    site.link.ask(Question::Sums(turn), patience).await
}

/// What all the sites must agree on.
fn terms_of(site: &Site) -> Option<(&Consortium, u64)> {
    let policy = &site.manifest().policy;
    Some((policy.consortium.as_ref()?, policy.egress.min_cell))
}

fn not_found(dataset: &str) -> Error {
    let message = format!(
        "it was not found, or is not among the sites that this agent asks, which `liop trust \
         {dataset}` lists"
    );
    Error::new(Code::Unreachable, message)
}

fn failure(consortium: &Consortium, holes: &[Hole]) -> Error {
    let first = &holes[0].error;
    if holes.len() == consortium.sites.len() && holes.iter().all(|hole| hole.error == *first) {
        return first.clone();
    }
    let mut message =
        "a consortium answers only if all its sites do, and these did not:".to_owned();
    for Hole { peer, error } in holes {
        let name = consortium.name_of(*peer).unwrap_or_default();
        message += &format!("\n  {name} ({peer}): {error}");
    }
    message += "\nNothing was learned. The same query will not be charged again";
    Error::new(first.code(), message)
}

#[cfg(all(test, feature = "node"))]
mod tests;
