//! The handle through which the rest of the crate uses the mesh.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::{Either, join_all, select};
use libp2p::identity::Keypair;
use libp2p::multiaddr::Protocol;
use libp2p::{Multiaddr, PeerId};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::address::{is_relayed, peer_of};
use super::command::{Answer, Command, Contact, Failure, PageWanted};
use super::driver::Driver;
use super::found::{Found, MAX_SITES, Providers, Topic};
use super::inbound::Inbound;
use super::listen::listen_on_all;
use super::providers::{PAGE, are_whole};
use super::service::{Frame, Service};
use super::swarm::{self, DIAL_TIME, Role};
use super::wss::without_tls;
use crate::base::error::{Code, Error, Result};
use crate::base::tls::Tls;

const MAX_WAITING_COMMANDS: usize = 256;
/// How long a direct dial has before a relay is tried beside it.
const HEAD_START: Duration = Duration::from_millis(300);
/// A relay loses the calls to a node that come while it sets up ten others. One is made again
/// after about this time.
const CALL_AGAIN: Duration = Duration::from_millis(500);
const PUNCH_TIME: Duration = Duration::from_secs(2);
/// Lets the last responses of a node that stops reach their agents.
const LINGER: Duration = Duration::from_millis(500);

/// A handle on a swarm, which lives as long as any handle does.
#[derive(Clone)]
pub struct Mesh(mpsc::Sender<Command>);

impl Mesh {
    pub fn dial_only(keypair: &Keypair, tls: &Tls, role: Role) -> Result<Self> {
        let (swarm, lobby) = swarm::build(keypair, tls, role, None)?;
        Ok(Self::spawn(Driver::new(swarm, lobby, role, None)))
    }

    /// A node's mesh, and the addresses at which it can be dialled. With `external`, only those
    /// are announced.
    pub async fn serve(
        keypair: &Keypair,
        [listen, external]: [&[Multiaddr]; 2],
        tls: &Tls,
        role: Role,
        service: Arc<dyn Service>,
    ) -> Result<(Self, Vec<Multiaddr>)> {
        let (mut swarm, lobby) = swarm::build(keypair, tls, role, Some(Arc::clone(&service)))?;
        if tls.server.is_none()
            && let Some(wanted) = listen.iter().find(|wanted| without_tls(wanted).is_some())
        {
            return Err(Error::local(format!(
                "{wanted} needs a certificate; give the node one with its key, such as by `cert` \
                 and `key` under [node.tls]"
            )));
        }
        let listening = listen_on_all(&mut swarm, listen).await?;
        let announced = if external.is_empty() {
            &listening
        } else {
            external
        };
        for address in announced {
            swarm.add_external_address(address.clone());
        }
        let peer = *swarm.local_peer_id();
        let mut addresses = Vec::new();
        for address in external.iter().cloned().chain(listening) {
            let own = address.with_p2p(peer).map_err(|other| {
                Error::local(format!("{other} names another PeerID than {peer}"))
            })?;
            addresses.push(own);
        }
        let driver = Driver::new(swarm, lobby, role, Some(Inbound::new(service)));
        Ok((Self::spawn(driver), addresses))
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
        self.tell(Command::AddRoute(contact.peer, address.clone()))
            .await;
        Ok((address, contact))
    }

    /// Takes calls through `relay`. Gives the address for them, and whether the reservation is
    /// new.
    pub async fn reserve(&self, relay: &Multiaddr) -> Result<(Multiaddr, bool)> {
        let asked = self.ask(|answer| Command::Reserve(relay.clone(), answer));
        let new = timeout(DIAL_TIME, asked)
            .await
            .unwrap_or_else(|_| Err(Failure::other("it did not answer")))
            .map_err(|cause| {
                unreachable(format!("{relay} does not relay for this node: {cause}"))
            })?;
        Ok((relay.clone().with(Protocol::P2pCircuit), new))
    }

    pub async fn announce(&self, topic: Topic<'_>) -> Result<()> {
        self.ask(|answer| Command::Provide(topic.key(), answer))
            .await
            .map(drop)
            .map_err(|cause| unreachable(format!("cannot announce: {cause}")))
    }

    /// Nobody acknowledges an announcement. A search goes to the same peers after it, and is
    /// answered.
    pub async fn confirm(&self, topic: Topic<'_>) {
        _ = self
            .ask(|answer| Command::Closest(topic.key(), answer))
            .await;
    }

    pub async fn withdraw(&self, topic: Topic<'_>) {
        self.tell(Command::Withdraw(topic.key())).await;
    }

    /// The known nodes that should hold the records of `topic`.
    pub async fn holders(&self, topic: Topic<'_>) -> Vec<PeerId> {
        self.ask(|answer| Command::Holders(topic.key(), answer))
            .await
            .unwrap_or_default()
    }

    /// The addresses of each node that is connected.
    pub async fn live_peers(&self) -> Vec<Multiaddr> {
        self.ask(Command::Routes).await.unwrap_or_default()
    }

    pub async fn providers(&self, topic: Topic<'_>) -> Result<Found> {
        let found = self
            .ask(|answer| Command::Providers(topic.key(), answer))
            .await;
        let mut found = found.map_err(|cause| {
            unreachable(format!(
                "the look-up failed: {cause}. Check the bootstrap address"
            ))
        })?;
        if found.partial {
            self.complete(&mut found, topic).await;
        }
        Ok(found)
    }

    /// Connects directly if it can, and else through a relay.
    pub async fn connect(&self, peer: PeerId, addresses: &[Multiaddr]) -> Result<Contact> {
        let (relayed, direct): (Vec<_>, Vec<_>) = addresses.iter().cloned().partition(is_relayed);
        let mut first = Box::pin(self.call(peer, &direct));
        let second = Box::pin(self.call_through_relay(peer, &relayed));
        let dialled = match timeout(HEAD_START, &mut first).await {
            Ok(Ok(contact)) => Ok(contact),
            Ok(Err(cause)) if relayed.is_empty() => Err(cause),
            Err(_) if relayed.is_empty() => first.await,
            Ok(Err(_)) if direct.is_empty() => second.await,
            Ok(Err(cause)) => second
                .await
                .map_err(|other| Failure::Other(format!("{cause}; through its relay, {other}"))),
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
        let start = Instant::now();
        while contact.relayed && start.elapsed() < PUNCH_TIME {
            sleep(PUNCH_TIME / 40).await;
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
            sleep(LINGER).await;
        }
    }

    /// Returns only if the swarm's task has panicked.
    pub async fn broken(&self) {
        self.0.closed().await;
    }

    pub(super) fn spawn(driver: Driver) -> Self {
        let (commands, queue) = mpsc::channel(MAX_WAITING_COMMANDS);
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
    ) -> Result<Contact, Failure> {
        if let outcome @ (Ok(_) | Err(Failure::NotAtRelay)) = self.call(peer, addresses).await {
            return outcome;
        }
        sleep(CALL_AGAIN.mul_f64(rand::random_range(0.5..1.5))).await;
        self.call(peer, addresses).await
    }

    async fn call(&self, peer: PeerId, addresses: &[Multiaddr]) -> Result<Contact, Failure> {
        self.ask(|answer| Command::Connect(Some(peer), addresses.to_vec(), answer))
            .await
    }

    /// Adds the providers that Kademlia left out, by asking the holders for their whole lists.
    async fn complete(&self, found: &mut Found, topic: Topic<'_>) {
        let holders = self
            .ask(|answer| Command::Neighbours(topic.key(), answer))
            .await
            .unwrap_or_default();
        let requests = holders
            .iter()
            .map(|&holder| timeout(DIAL_TIME, self.list(holder, topic)));
        let answers = join_all(requests).await;
        let lists: Vec<_> = answers.into_iter().flatten().flatten().collect();
        found.partial = !are_whole(&lists, holders.len(), &found.providers);
        for (peer, addresses) in lists.into_iter().flatten() {
            found.add(peer, addresses);
        }
    }

    /// All the providers of `topic` that `holder` knows.
    async fn list(&self, holder: PeerId, topic: Topic<'_>) -> Result<Providers, Failure> {
        let mut all = Providers::new();
        for _ in 0..MAX_SITES / PAGE {
            let wanted = PageWanted {
                key: topic.key(),
                after: all.last_key_value().map(|(peer, _)| *peer),
            };
            let page = self
                .ask(|answer| Command::ProviderList(holder, wanted, answer))
                .await?;
            let is_last = page.len() < PAGE;
            all.extend(page);
            if is_last {
                break;
            }
        }
        Ok(all)
    }

    /// This is lost only if the mesh has stopped.
    async fn tell(&self, command: Command) {
        _ = self.0.send(command).await;
    }

    async fn ask<T>(&self, command: impl FnOnce(Answer<T>) -> Command) -> Result<T, Failure> {
        let (answer, answered) = oneshot::channel();
        self.tell(command(answer)).await;
        answered
            .await
            .unwrap_or_else(|_| Err(Failure::other("the mesh has stopped")))
    }
}

fn unreachable(message: String) -> Error {
    Error::new(Code::Unreachable, message)
}
