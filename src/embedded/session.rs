//! An agent that lasts from one request to the next.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures::future::join_all;
use libp2p::PeerId;
use serde_json::{Value, json};

use super::reply::Reply;
use super::request::{Request, Settings, Target, peers, read};
use crate::agent::{Agent, Site, Sites, VerifiedAnswer, default_home, guide, report};
use crate::base::error::{Context, Error, Result};
use crate::base::logic::Query;
use crate::base::util::{json_text, lock};

/// Queries in a loop share a look-up, and a site that moves or changes is still seen soon.
const LOOKUP_LASTS: Duration = Duration::from_secs(5);
const MAX_TIMEOUT_SECONDS: f64 = 600.0;

/// An agent, with its connections.
pub struct Session {
    agent: Agent,
    home: PathBuf,
    last: Mutex<Option<Lookup>>,
}

/// A look-up that reached every site.
struct Lookup {
    target: Target,
    sites: Sites,
    time: Instant,
}

impl Session {
    /// Opens the home that `settings` name. Nothing is dialled yet.
    pub fn open(settings: &str) -> Result<Self> {
        let settings: Settings = read(settings)?;
        if !(1.0..=MAX_TIMEOUT_SECONDS).contains(&settings.timeout) {
            return Err(Error::usage(format!(
                "the timeout must be from 1 to {MAX_TIMEOUT_SECONDS} seconds"
            )));
        }
        let home = settings.home.clone().map_or_else(default_home, Ok)?;
        // A notebook may change its folder while the session lasts.
        let home = std::path::absolute(home).context("cannot find the home")?;
        let agent = settings.route()?.agent(&home, settings.remember)?;
        Ok(Self {
            agent: agent.timeout(Duration::from_secs_f64(settings.timeout)),
            home,
            last: Mutex::default(),
        })
    }

    /// What a steward must allow.
    pub fn peer_id(&self) -> PeerId {
        self.agent.peer_id()
    }

    /// Where its key is.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// Does what `request` asks.
    pub async fn handle(&self, request: &str) -> Result<Reply> {
        let outcome = self.dispatch(read(request)?).await;
        if outcome.is_err() {
            self.forget_lookup();
        }
        outcome
    }

    async fn dispatch(&self, request: Request) -> Result<Reply> {
        match request {
            Request::Discover {} => {
                let sites = self.agent.discover().await?;
                let listings: Value = sites.iter().map(report::listing).collect();
                Ok(Reply::plain(&json!({ "datasets": listings })))
            }
            Request::Trust {
                dataset,
                add,
                remove,
            } => self.trust(&dataset, &peers(&add)?, &peers(&remove)?),
            Request::Describe { target } => self.describe(&target).await,
            Request::Ask {
                target,
                query,
                wait,
            } => {
                let query = query.into_query()?;
                let sites = self.find(&target).await?.waiting(wait);
                if target.is_pooled() {
                    return self.ask_all(&sites, &query, target.allow_partial).await;
                }
                if query.proves {
                    return self.ask_all(&sites.alone()?, &query, false).await;
                }
                let answer = sites.only()?.run_explained(&query).await?;
                Ok(reply(answer, &sites))
            }
            Request::Call {
                target,
                tool,
                inputs,
                wait,
            } => {
                if target.is_pooled() {
                    return Err(Error::usage("a tool answers from one site; choose one"));
                }
                let sites = self.find(&target).await?.waiting(wait);
                let answer = sites.only()?.call(&tool, inputs).await?;
                Ok(reply(answer, &sites))
            }
        }
    }

    fn trust(&self, dataset: &str, add: &[PeerId], remove: &[PeerId]) -> Result<Reply> {
        self.forget_lookup();
        for &site in add {
            self.agent.trust(dataset, site)?;
        }
        for &site in remove {
            self.agent.distrust(dataset, site)?;
        }
        let trusted = self.agent.trusted(dataset)?;
        Ok(Reply::plain(&json!({ "trusted": trusted })))
    }

    async fn describe(&self, target: &Target) -> Result<Reply> {
        self.forget_lookup();
        let found = self.find(target).await?;
        let budgets = join_all(found.reached().iter().map(Site::budget)).await;
        let mut sites = Vec::new();
        for (site, budget) in found.reached().iter().zip(&budgets) {
            let mut entry = report::description(site.manifest(), budget);
            entry["site"] = site.name().into();
            entry["rules"] = guide::rules(site.manifest()).into();
            sites.push(entry);
        }
        Ok(Reply::plain(&json!({
            "sites": sites,
            "missing": found.missing(),
            "newcomers": found.newcomers(),
            "first_sight": found.first_sight_note(),
        })))
    }

    async fn ask_all(&self, sites: &Sites, query: &Query, allow_partial: bool) -> Result<Reply> {
        let pooled = sites.ask(query, allow_partial).await?;
        if !pooled.missing().is_empty() {
            self.forget_lookup();
        }
        let receipt = sites.merge_explained(&pooled, query).await?;
        let answers = pooled
            .answers()
            .iter()
            .map(report::without_receipt)
            .collect();
        let mut report = report::pooled(&receipt, answers);
        report["first_sight"] = sites.first_sight_note().into();
        Ok(Reply::of_answer(report, move || json_text(&receipt)))
    }

    async fn find(&self, target: &Target) -> Result<Sites> {
        if let Some(last) = &*lock(&self.last)
            && last.target == *target
            && last.time.elapsed() < LOOKUP_LASTS
        {
            return Ok(last.sites.clone());
        }
        let every = target.is_pooled() && !target.allow_partial;
        let found = self.agent.find_named(&target.dataset, &target.sites, every);
        let sites = found.await?;
        if sites.missing().is_empty() {
            let mut sites = sites.clone();
            sites.first_sight = false;
            *lock(&self.last) = Some(Lookup {
                target: target.clone(),
                sites,
                time: Instant::now(),
            });
        }
        Ok(sites)
    }

    fn forget_lookup(&self) {
        *lock(&self.last) = None;
    }
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Session").field(&self.agent).finish()
    }
}

fn reply(answer: VerifiedAnswer, sites: &Sites) -> Reply {
    let report = report::among(report::without_receipt(&answer), &answer, sites);
    Reply::of_answer(report, move || json_text(answer.receipt()))
}
