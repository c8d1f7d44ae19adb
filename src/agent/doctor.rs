//! Tries each step between this machine and an answer by itself, and says which fails. Nothing is
//! charged.

use std::time::{Duration, Instant};

use futures::future::join_all;
use libp2p::{Multiaddr, PeerId};

use super::handle::Agent;
use super::site::Site;
use crate::base::error::{Code, Error, Result};
use crate::mesh::{Mesh, Providers, Role, SavedPeers, Topic, is_loopback, is_relayed};

const MAX_SITES: usize = 32;

/// One thing that was tried.
pub struct Step {
    pub name: &'static str,
    pub subject: String,
    /// What was found, or what failed and what to do about it.
    pub outcome: Result<String>,
    pub time: Duration,
    /// The peers that a look-up asked.
    pub messages: Option<u32>,
    /// Whether an answer depends on it. None does on a way that another makes up for.
    needed: bool,
}

/// How a node is called.
#[derive(Clone, Copy)]
enum Way {
    Direct,
    Relayed,
}

impl Step {
    pub fn new(
        name: &'static str,
        subject: impl ToString,
        start: Instant,
        outcome: Result<String>,
    ) -> Self {
        Self {
            name,
            subject: subject.to_string(),
            outcome,
            time: start.elapsed(),
            messages: None,
            needed: true,
        }
    }

    /// Its failure, if that stands in the way of an answer.
    pub fn fatal(&self) -> Option<&Error> {
        self.outcome.as_ref().err().filter(|_| self.needed)
    }

    /// Adds what to do, if it failed.
    pub fn or_advise(mut self, advice: &str) -> Self {
        self.outcome = self.outcome.map_err(|error| {
            let message = format!("{error}. {advice}");
            error.reworded(message)
        });
        self
    }
}

impl Agent {
    /// The steps, in order. `jail` is the check of this machine's sandbox, if the build has one.
    pub(crate) async fn doctor(
        &self,
        dataset: Option<&str>,
        jail: Option<Step>,
    ) -> Result<Vec<Step>> {
        let mut steps = Vec::from_iter(jail);
        if let Err(error) = self.check_addresses() {
            let mut step = Step::new("bootstrap", "", Instant::now(), Err(error));
            step.needed = false;
            steps.push(step);
            return Ok(steps);
        }
        // One who names an address wants to ask, and asking needs no jail.
        forgive(&mut steps);
        let mut sites = self.look_up(dataset, &mut steps).await?;
        for address in &self.peers {
            let start = Instant::now();
            match self.scout()?.identify(address).await {
                Ok(peer) => sites.entry(peer).or_default().push(address.clone()),
                Err(error) => steps.push(Step::new("dial", address, start, Err(error))),
            }
        }
        let checks = sites
            .iter()
            .take(MAX_SITES)
            .map(|(peer, addresses)| self.examine(*peer, addresses, dataset));
        for more in join_all(checks).await {
            steps.extend(more?);
        }
        Ok(steps)
    }

    async fn look_up(&self, dataset: Option<&str>, steps: &mut Vec<Step>) -> Result<Providers> {
        if self.bootstrap.is_empty() {
            return Ok(Providers::new());
        }
        let scout = self.scout()?;
        let joins = self.bootstrap.iter().map(|address| join(&scout, address));
        let mut joins = join_all(joins).await;
        let saved = SavedPeers::new(&self.home, &self.bootstrap);
        let joined = any_will_do(&mut joins) || self.enter(&scout, &saved).await.is_ok();
        steps.extend(joins);
        if !joined {
            return Ok(Providers::new());
        }
        let start = Instant::now();
        let topic = dataset.map_or(Topic::Catalog, Topic::Dataset);
        let found = scout.providers(topic).await;
        let outcome = match &found {
            Ok(found) if found.providers.is_empty() => {
                Err(Error::new(Code::NotFound, "no node announces it"))
            }
            Ok(found) => Ok(format!(
                "{} site(s), after asking {} node(s)",
                found.providers.len(),
                found.messages
            )),
            Err(error) => Err(error.clone()),
        };
        let mut step = Step::new("look-up", dataset.unwrap_or("any dataset"), start, outcome);
        step.messages = found.as_ref().ok().map(|found| found.messages);
        steps.push(step.or_advise(
            "Check the name with `liop discover`, and that the steward's node has the same \
             bootstrap node",
        ));
        Ok(found.unwrap_or_default().providers)
    }

    async fn examine(
        &self,
        peer: PeerId,
        addresses: &[Multiaddr],
        dataset: Option<&str>,
    ) -> Result<Vec<Step>> {
        let (relayed, direct): (Vec<_>, Vec<_>) = addresses.iter().cloned().partition(is_relayed);
        let (dial, relay) = futures::join!(
            self.try_way(Way::Direct, peer, &direct),
            self.try_way(Way::Relayed, peer, &relayed),
        );
        let mut steps = vec![dial?, relay?];
        if !any_will_do(&mut steps) {
            return Ok(steps);
        }
        let link = self.link(peer, addresses)?;
        let names = match dataset {
            Some(name) => vec![name.to_owned()],
            None => link.catalog().await.unwrap_or_default(),
        };
        for name in names {
            let start = Instant::now();
            let budget = match Site::describe(&link, &name, &self.settings).await {
                Ok(site) => site.budget().await,
                Err(error) => Err(error),
            };
            let outcome = budget.map(|_| "this agent may ask".into());
            let subject = format!("{name} at {peer}");
            steps.push(Step::new("admission", subject, start, outcome));
        }
        Ok(steps)
    }

    async fn try_way(&self, way: Way, peer: PeerId, addresses: &[Multiaddr]) -> Result<Step> {
        // A mesh of its own, so that one way's connection does not answer for the other.
        let key = self.identity.stand_in(way.name()).keypair();
        let mesh = Mesh::dial_only(&key, &self.tls, Role::Member)?;
        let start = Instant::now();
        let reached = if addresses.is_empty() {
            let message = "it announces no such address";
            Err(Error::new(Code::Unreachable, message))
        } else {
            mesh.connect(peer, addresses).await
        };
        let mut contact = match reached {
            Ok(contact) => contact,
            Err(error) => {
                return Ok(Step::new(way.name(), peer, start, Err(error)).or_advise(way.advice()));
            }
        };
        let time = start.elapsed();
        if !addresses.iter().all(is_loopback) {
            contact = mesh.await_direct(contact).await;
        }
        let how = match way {
            Way::Direct => "connected directly",
            Way::Relayed if contact.relayed => "connected through the relay",
            Way::Relayed => "connected through the relay, and then directly by hole punching",
        };
        Ok(Step {
            time,
            ..Step::new(way.name(), peer, start, Ok(how.into()))
        })
    }
}

impl Way {
    fn name(self) -> &'static str {
        match self {
            Self::Direct => "dial",
            Self::Relayed => "relay",
        }
    }

    fn advice(self) -> &'static str {
        match self {
            Self::Direct => {
                "If it does, it may be behind a NAT; a steward who forwards a port names it as \
                 the node's `external_address`"
            }
            Self::Relayed => {
                "A node is relayed by its first three bootstrap nodes, unless it has \
                 `relay = false`"
            }
        }
    }
}

async fn join(scout: &Mesh, address: &Multiaddr) -> Step {
    let start = Instant::now();
    let joined = scout.join(address).await;
    let outcome = joined.map(|(_, contact)| format!("{} answers", contact.peer));
    Step::new("bootstrap", address, start, outcome)
        .or_advise("A firewall must let this machine call that port")
}

/// Forgives the failures among `steps` if one of them passed.
fn any_will_do(steps: &mut [Step]) -> bool {
    let passed = steps.iter().any(|step| step.outcome.is_ok());
    if passed {
        forgive(steps);
    }
    passed
}

fn forgive(steps: &mut [Step]) {
    for step in steps {
        step.needed = false;
    }
}
