//! The libp2p mesh. It finds peers and moves bytes, and reads none of them.

mod address;
mod codec;
mod dials;
mod door;
mod driver;
mod inbound;
mod listen;
mod lookups;
mod providers;
mod records;
mod routes;
mod saved;
mod swarm;
mod wss;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{Either, join_all, select};
use libp2p::identity::Keypair;
use libp2p::kad::RecordKey;
use libp2p::multiaddr::Protocol;
use libp2p::swarm::ConnectionId;
use libp2p::{Multiaddr, PeerId};
use sha2::{Digest, Sha256};
use tokio::sync::{mpsc, oneshot};

pub use address::{is_loopback, is_relayed, peer_of};
pub use codec::Frame;
pub use saved::SavedPeers;
pub use swarm::{MAX_SITES, Role};
pub use wss::bare as without_tls;

use crate::base::error::{Code, Error, Result};
use crate::base::tls::Tls;
use driver::{Command, Driver};
use inbound::Inbound;

const MAX_ADDRESSES: usize = 16;
/// How long a direct dial has before a relay is tried beside it.
const HEAD_START: Duration = Duration::from_millis(300);
/// A relay loses the calls to a node that come while it sets up ten others. One is made again after about this time.
const CALL_AGAIN: Duration = Duration::from_millis(500);
const PUNCH_TIME: Duration = Duration::from_secs(2);
/// Lets the last responses of a node that stops reach their agents.
const LINGER: Duration = Duration::from_millis(500);

/// Peers, with the addresses that they announced.
pub type Providers = BTreeMap<PeerId, Vec<Multiaddr>>;

type Answer<T> = oneshot::Sender<Result<T, String>>;

#[derive(Default)]
pub struct Found {
    pub providers: Providers,
    /// The peers that the look-up asked.
    pub messages: u32,
    /// More peers may have announced it.
    pub partial: bool,
}

/// A peer that is connected.
#[derive(Clone, Copy)]
pub struct Contact {
    pub peer: PeerId,
    /// It changes when the peer connects anew, as it does after a restart.
    pub latest: ConnectionId,
    pub relayed: bool,
}

/// What answers a node's requests.
pub trait Service: Send + Sync {
    /// If this is a session, whether the steward has named its agent.
    fn knows(&self, session: &[u8; 16]) -> Option<bool>;
    /// Whether the steward has named this peer.
    fn names(&self, peer: PeerId) -> bool;
    /// This may block.
    fn reply(&self, peer: PeerId, request: Frame) -> Vec<u8>;
    fn busy(&self) -> Vec<u8>;
}

/// What a node can announce.
#[derive(Clone, Copy)]
pub enum Topic<'a> {
    /// That it has datasets.
    Catalog,
    Dataset(&'a str),
}

/// A handle on a swarm, which lives as long as any handle does.
#[derive(Clone)]
pub struct Mesh(mpsc::Sender<Command>);

impl Mesh {
    pub fn dial_only(keypair: &Keypair, tls: &Tls, role: Role) -> Result<Self> {
        let (swarm, lobby) = swarm::build(keypair, tls, role, None)?;
        Ok(Self::spawn(Driver::new(swarm, lobby, role, None)))
    }

    /// A node's mesh, and the addresses at which it can be dialled. With `external`, only those are announced.
    pub async fn serve(
        keypair: &Keypair,
        [listen, external]: [&[Multiaddr]; 2],
        tls: &Tls,
        role: Role,
        service: Arc<dyn Service>,
    ) -> Result<(Self, Vec<Multiaddr>)> {
        let (mut swarm, lobby) = swarm::build(keypair, tls, role, Some(Arc::clone(&service)))?;
        let (mut addresses, peer) = (external.to_vec(), *swarm.local_peer_id());
        for wanted in listen {
            if without_tls(wanted).is_some() && tls.server.is_none() {
                return Err(Error::local(format!(
                    "{wanted} needs a certificate; pass --tls-cert and --tls-key, or set them under [node.tls]"
                )));
            }
            addresses.extend(listen::listen(&mut swarm, wanted).await?);
        }
        if external.is_empty() {
            &addresses
        } else {
            external
        }
        .iter()
        .for_each(|own| swarm.add_external_address(own.clone()));
        let own = |address: Multiaddr| {
            address
                .with_p2p(peer)
                .map_err(|other| Error::local(format!("{other} names another PeerID than {peer}")))
        };
        let addresses = addresses.into_iter().map(own).collect::<Result<_>>()?;
        Ok((
            Self::spawn(Driver::new(swarm, lobby, role, Some(Inbound::new(service)))),
            addresses,
        ))
    }

    /// The peer at `address`: the one that it names, or else whichever answers there.
    pub async fn identify(&self, address: &Multiaddr) -> Result<PeerId> {
        match peer_of(address) {
            Some(peer) => Ok(peer),
            None => Ok(self.dial(address).await?.peer),
        }
    }

    /// Connects to a node of the mesh, and gives its address with its PeerID.
    pub async fn join(&self, address: &Multiaddr) -> Result<(Multiaddr, Contact)> {
        let contact = self.dial(address).await?;
        let address = address
            .clone()
            .with_p2p(contact.peer)
            .unwrap_or_else(|address| address);
        _ = self
            .0
            .send(Command::AddRoute(contact.peer, address.clone()))
            .await;
        Ok((address, contact))
    }

    /// Takes calls through `relay`. Gives the address for them, and whether the reservation is new.
    pub async fn reserve(&self, relay: &Multiaddr) -> Result<(Multiaddr, bool)> {
        let asked = tokio::time::timeout(
            swarm::DIAL_TIME,
            self.ask(|answer| Command::Reserve(relay.clone(), answer)),
        )
        .await;
        let new = asked.unwrap_or_else(|_| Err("it did not answer".into()));
        let new = new.map_err(|cause| {
            unreachable(format!("{relay} does not relay for this node: {cause}"))
        })?;
        Ok((relay.clone().with(Protocol::P2pCircuit), new))
    }

    pub async fn announce(&self, topic: Topic<'_>) -> Result<()> {
        let failed = |cause| unreachable(format!("cannot announce: {cause}"));
        self.ask(|answer| Command::Provide(topic.key(), answer))
            .await
            .map(drop)
            .map_err(failed)
    }

    /// Nobody acknowledges an announcement. A search goes to the same peers after it, and is answered.
    pub async fn confirm(&self, topic: Topic<'_>) {
        _ = self
            .ask(|answer| Command::Closest(topic.key(), answer))
            .await;
    }

    pub async fn withdraw(&self, topic: Topic<'_>) {
        _ = self.0.send(Command::Withdraw(topic.key())).await;
    }

    pub async fn holders(&self, topic: Topic<'_>) -> Vec<PeerId> {
        self.ask(|answer| Command::Holders(topic.key(), answer))
            .await
            .unwrap_or_default()
    }

    pub async fn live_peers(&self) -> Vec<Multiaddr> {
        self.ask(Command::Routes).await.unwrap_or_default()
    }

    pub async fn providers(&self, topic: Topic<'_>) -> Result<Found> {
        let found = self
            .ask(|answer| Command::Providers(topic.key(), answer))
            .await;
        let mut found = found.map_err(|cause| {
            unreachable(format!("the look-up failed: {cause}. Check --bootstrap"))
        })?;
        if found.partial {
            let holders = self
                .ask(|answer| Command::Neighbours(topic.key(), answer))
                .await
                .unwrap_or_default();
            let ask = |&holder| tokio::time::timeout(swarm::DIAL_TIME, self.list(holder, topic));
            let lists: Vec<_> = join_all(holders.iter().map(ask))
                .await
                .into_iter()
                .flatten()
                .flatten()
                .collect();
            found.partial = !providers::are_whole(&lists, holders.len(), &found.providers);
            lists
                .into_iter()
                .flatten()
                .for_each(|(peer, addresses)| found.add(peer, addresses));
        }
        Ok(found)
    }

    /// Connects directly if it can, and else through a relay.
    pub async fn connect(&self, peer: PeerId, addresses: &[Multiaddr]) -> Result<Contact> {
        let (relayed, direct): (Vec<_>, Vec<_>) = addresses.iter().cloned().partition(is_relayed);
        let mut first =
            Box::pin(self.ask(|answer| Command::Connect(Some(peer), direct.clone(), answer)));
        let second = Box::pin(self.call_through_relay(peer, &relayed));
        let dialled = match tokio::time::timeout(HEAD_START, &mut first).await {
            Ok(Ok(contact)) => Ok(contact),
            Ok(Err(cause)) if relayed.is_empty() => Err(cause),
            Err(_) if relayed.is_empty() => first.await,
            Ok(Err(_)) if direct.is_empty() => second.await,
            Ok(Err(cause)) => second
                .await
                .map_err(|other| format!("{cause}; through its relay, {other}")),
            Err(_) => match select(first, second).await {
                Either::Left((Err(_), other)) => other.await,
                Either::Right((Err(_), other)) => other.await,
                done => done.factor_first().0,
            },
        };
        dialled.map_err(|cause| {
            unreachable(format!(
                "cannot reach {peer}: {cause}. Check that its node runs"
            ))
        })
    }

    /// Gives hole punching a moment to replace a relayed connection.
    pub async fn await_direct(&self, mut contact: Contact) -> Contact {
        let start = std::time::Instant::now();
        while contact.relayed && start.elapsed() < PUNCH_TIME {
            tokio::time::sleep(PUNCH_TIME / 40).await;
            contact = self.connect(contact.peer, &[]).await.unwrap_or(contact);
        }
        contact
    }

    /// Sends a request to a peer that is connected.
    pub async fn request(&self, peer: PeerId, frame: Frame) -> Result<Vec<u8>> {
        let response = self
            .ask(|answer| Command::Request(peer, frame, answer))
            .await;
        response.map_err(|cause| unreachable(format!("{peer} did not answer: {cause}")))
    }

    /// Refuses new requests, and returns when those in hand are answered.
    pub async fn drain(&self) {
        if self.ask(Command::Drain).await == Ok(true) {
            tokio::time::sleep(LINGER).await;
        }
    }

    /// Returns only if the swarm's task has panicked.
    pub async fn broken(&self) {
        self.0.closed().await;
    }

    fn spawn(driver: Driver) -> Self {
        let (commands, queue) = mpsc::channel(256);
        tokio::spawn(driver.run(queue));
        Self(commands)
    }

    async fn dial(&self, address: &Multiaddr) -> Result<Contact> {
        let dialled = self
            .ask(|answer| Command::Connect(peer_of(address), vec![address.clone()], answer))
            .await;
        dialled.map_err(|cause| {
            unreachable(format!(
                "cannot reach {address}: {cause}. Check the address, and that its node runs"
            ))
        })
    }

    async fn call_through_relay(
        &self,
        peer: PeerId,
        addresses: &[Multiaddr],
    ) -> Result<Contact, String> {
        let call = || self.ask(|answer| Command::Connect(Some(peer), addresses.to_vec(), answer));
        match call().await {
            // libp2p tells only in words that the node is not at the relay.
            Err(cause) if !cause.contains("no reservation") => {
                tokio::time::sleep(CALL_AGAIN.mul_f64(rand::random_range(0.5..1.5))).await;
                call().await
            }
            outcome => outcome,
        }
    }

    /// All the providers of `topic` that `holder` knows.
    async fn list(&self, holder: PeerId, topic: Topic<'_>) -> Result<Providers, String> {
        let mut all = Providers::new();
        for _ in 0..MAX_SITES / providers::PAGE {
            let after = all.last_key_value().map(|(peer, _)| *peer);
            let page = self
                .ask(|answer| Command::ProviderList(holder, (topic.key(), after), answer))
                .await?;
            let is_last = page.len() < providers::PAGE;
            all.extend(page);
            if is_last {
                break;
            }
        }
        Ok(all)
    }

    async fn ask<T>(&self, command: impl FnOnce(Answer<T>) -> Command) -> Result<T, String> {
        let (answer, answered) = oneshot::channel();
        _ = self.0.send(command(answer)).await;
        answered
            .await
            .unwrap_or_else(|_| Err("the mesh has stopped".into()))
    }
}

impl Found {
    fn add(&mut self, peer: PeerId, addresses: impl IntoIterator<Item = Multiaddr>) {
        let known = self.providers.entry(peer).or_default();
        for address in addresses {
            let address = address.with_p2p(peer).unwrap_or_else(|other| other);
            if !known.contains(&address) && known.len() < MAX_ADDRESSES {
                known.push(address);
            }
        }
    }
}

impl Topic<'_> {
    fn key(self) -> RecordKey {
        let name = match self {
            Self::Catalog => "liop/1 catalog".into(),
            Self::Dataset(name) => format!("liop/1 dataset {name}"),
        };
        RecordKey::new(&Sha256::digest(name))
    }
}

fn unreachable(message: String) -> Error {
    Error::new(Code::Unreachable, message)
}

#[cfg(test)]
mod tests;
