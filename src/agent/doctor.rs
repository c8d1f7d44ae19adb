//! Tries each step between this machine and an answer by itself, and says which fails. Nothing is charged.

use std::time::Instant;

use futures::future::join_all;
use libp2p::{Multiaddr, PeerId};
use serde::Serialize;

use super::{Agent, Site};
use crate::base::error::{Code, Error, Result};
use crate::mesh::{Mesh, Providers, Role, SavedPeers, Topic, is_loopback, is_relayed};
use crate::node::sandbox::Sandbox;

const MAX_SITES: usize = 32;

#[derive(Serialize)]
pub struct Step {
    pub step: &'static str,
    pub subject: String,
    pub ok: bool,
    /// What was found, or what failed and what to do about it.
    pub detail: String,
    pub ms: f64,
    /// The peers that a look-up asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub messages: Option<u32>,
    /// A failure that another way makes up for has none.
    #[serde(skip)]
    pub fatal: Option<Code>,
}

impl Step {
    fn new(
        step: &'static str,
        subject: impl ToString,
        start: Instant,
        outcome: Result<String>,
        advice: &str,
    ) -> Self {
        let (ok, fatal, ms) = (
            outcome.is_ok(),
            outcome.as_ref().err().map(Error::code),
            start.elapsed().as_micros() as f64 / 1e3,
        );
        let detail = outcome.unwrap_or_else(|error| {
            [error.to_string(), advice.into()].join(if advice.is_empty() { "" } else { ". " })
        });
        Self {
            step,
            subject: subject.to_string(),
            ok,
            detail,
            ms,
            messages: None,
            fatal,
        }
    }
}

/// Forgives the failures among `steps` if one of them passed.
fn any_will_do(steps: &mut [Step]) -> bool {
    let passed = steps.iter().any(|step| step.ok);
    steps
        .iter_mut()
        .filter(|_| passed)
        .for_each(|step| step.fatal = None);
    passed
}

impl Agent {
    pub(crate) async fn doctor(&self, dataset: Option<&str>) -> Result<Vec<Step>> {
        let (start, worker) = (Instant::now(), self.settings.worker.clone());
        let jail = Sandbox::start(worker, true)
            .map(|_| "a sandbox starts, and cannot open a file, a socket or a process".into());
        let mut steps = vec![Step::new(
            "jail",
            "this machine",
            start,
            jail,
            "Only serving needs this",
        )];
        if self.bootstrap.is_empty() && self.peers.is_empty() {
            let none = Err(Error::usage(
                "no address is known. Pass --bootstrap ADDR or --peer ADDR to check the network",
            ));
            steps.push(Step {
                fatal: None,
                ..Step::new("bootstrap", "", Instant::now(), none, "")
            });
            return Ok(steps);
        }
        steps[0].fatal = None;
        let mut sites = self.look_up(dataset, &mut steps).await?;
        for address in &self.peers {
            let start = Instant::now();
            match self.scout()?.identify(address).await {
                Ok(peer) => sites.entry(peer).or_default().push(address.clone()),
                Err(error) => steps.push(Step::new("dial", address, start, Err(error), "")),
            }
        }
        let each = sites
            .iter()
            .take(MAX_SITES)
            .map(|(peer, addresses)| self.examine(*peer, addresses, dataset));
        for more in join_all(each).await {
            steps.extend(more?);
        }
        Ok(steps)
    }

    async fn look_up(&self, dataset: Option<&str>, steps: &mut Vec<Step>) -> Result<Providers> {
        let (scout, start) = (self.scout()?, Instant::now());
        let join = async |address: &Multiaddr| {
            let joined = scout
                .join(address)
                .await
                .map(|(_, contact)| format!("{} answers", contact.peer));
            Step::new(
                "bootstrap",
                address,
                start,
                joined,
                "A firewall must let this machine call that port",
            )
        };
        let mut joins = join_all(self.bootstrap.iter().map(join)).await;
        let joined = any_will_do(&mut joins)
            || self
                .enter(&scout, &SavedPeers::new(&self.home, &self.bootstrap))
                .await
                .is_ok();
        steps.extend(joins);
        if !joined || self.bootstrap.is_empty() {
            return Ok(Providers::new());
        }
        let start = Instant::now();
        let found = scout
            .providers(dataset.map_or(Topic::Catalog, Topic::Dataset))
            .await;
        let outcome =
            found
                .as_ref()
                .map_err(Clone::clone)
                .and_then(|found| match found.providers.len() {
                    0 => Err(Error::new(Code::NotFound, "no node announces it")),
                    sites => Ok(format!(
                        "{sites} site(s), after asking {} node(s)",
                        found.messages
                    )),
                });
        let advice = "Check the name with `liop discover`, and that the steward's node has the same --bootstrap";
        let step = Step::new(
            "look-up",
            dataset.unwrap_or("any dataset"),
            start,
            outcome,
            advice,
        );
        steps.push(Step {
            messages: found.as_ref().ok().map(|found| found.messages),
            ..step
        });
        Ok(found.unwrap_or_default().providers)
    }

    async fn examine(
        &self,
        peer: PeerId,
        addresses: &[Multiaddr],
        dataset: Option<&str>,
    ) -> Result<Vec<Step>> {
        let (relayed, direct): (Vec<_>, Vec<_>) = addresses.iter().cloned().partition(is_relayed);
        let way = async |step, addresses: &[Multiaddr], advice| {
            // A mesh of its own, so that one way's connection does not answer for the other.
            let (mesh, start) = (
                Mesh::dial_only(
                    &self.identity.stand_in(step).keypair(),
                    &self.tls,
                    Role::Member,
                )?,
                Instant::now(),
            );
            let reached = match addresses {
                [] => Err(Error::new(
                    Code::Unreachable,
                    "it announces no such address",
                )),
                _ => mesh.connect(peer, addresses).await,
            };
            let Ok(mut contact) = reached else {
                return Ok(Step::new(
                    step,
                    peer,
                    start,
                    reached.map(|_| String::new()),
                    advice,
                ));
            };
            let step = Step::new(step, peer, start, Ok(String::new()), "");
            if !addresses.iter().all(is_loopback) {
                contact = mesh.await_direct(contact).await;
            }
            let how = match (step.step, contact.relayed) {
                ("relay", true) => "connected through the relay",
                ("relay", false) => {
                    "connected through the relay, and then directly by hole punching"
                }
                _ => "connected directly",
            };
            Ok::<_, Error>(Step {
                detail: how.into(),
                ..step
            })
        };
        let (dial, relay) = futures::join!(
            way(
                "dial",
                &direct,
                "If it does, it may be behind a NAT; a steward who forwards a port names it with --external-address"
            ),
            way(
                "relay",
                &relayed,
                "A node is relayed by its first three bootstrap nodes, unless it has `relay = false`"
            ),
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
            let admitted = async {
                Site::describe(&link, &name, &self.settings)
                    .await?
                    .budget()
                    .await
            }
            .await;
            steps.push(Step::new(
                "admission",
                format!("{name} at {peer}"),
                start,
                admitted.map(|_| "this agent may ask".into()),
                "",
            ));
        }
        Ok(steps)
    }
}
