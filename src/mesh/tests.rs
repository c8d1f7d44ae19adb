//! More swarms than a test could afford as processes, all behind one relay.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use futures::{StreamExt, stream};
use libp2p::identity::Keypair;
use libp2p::{Multiaddr, PeerId};

use super::command::Failure;
use super::driver::Driver;
use super::*;
use crate::base::tls::Tls;

const NAME: Topic = Topic::Dataset("d");

struct Mute;

impl Service for Mute {
    fn knows(&self, _: &[u8; 16]) -> Option<bool> {
        None
    }

    fn names(&self, _: PeerId) -> bool {
        false
    }

    fn reply(&self, _: PeerId, _: Frame) -> Vec<u8> {
        Vec::new()
    }

    fn busy(&self) -> Vec<u8> {
        Vec::new()
    }
}

async fn node(listen: &[Multiaddr], role: Role) -> (Mesh, PeerId, Vec<Multiaddr>) {
    let key = Keypair::generate_ed25519();
    let (mesh, addresses) = Mesh::serve(&key, [listen, &[]], &Tls::default(), role, Arc::new(Mute))
        .await
        .expect("up");
    (mesh, key.public().to_peer_id(), addresses)
}

async fn relay() -> (Mesh, Multiaddr) {
    let (mesh, _, mut addresses) = node(
        &["/ip4/127.0.0.1/tcp/0".parse().expect("an address")],
        Role::Relay,
    )
    .await;
    (mesh, addresses.remove(0))
}

/// A site that opens no port, and its address at the relay.
async fn site(relay: &Multiaddr) -> (Mesh, PeerId, Multiaddr) {
    let (mesh, peer, _) = node(&[], Role::Member).await;
    mesh.join(relay).await.expect("joined");
    let (circuit, _) = mesh.reserve(relay).await.expect("reserved");
    mesh.announce(NAME).await.expect("announced");
    mesh.confirm(NAME).await;
    (mesh, peer, circuit)
}

async fn sites(relay: &Multiaddr, count: usize) -> Vec<(Mesh, PeerId, Multiaddr)> {
    let sites = stream::iter(0..count).map(|_| site(relay));
    sites.buffer_unordered(8).collect().await
}

fn agent() -> Mesh {
    Mesh::dial_only(&Keypair::generate_ed25519(), &Tls::default(), Role::Member).expect("up")
}

/// The look-up, once it has `sites` providers. Nobody acknowledges an announcement.
async fn look_up(relay: &Multiaddr, sites: usize) -> Found {
    let scout = agent();
    scout.join(relay).await.expect("joined");
    for _ in 0..100 {
        match scout.providers(NAME).await.expect("answered") {
            found if found.providers.len() == sites => return found,
            _ => tokio::time::sleep(Duration::from_millis(20)).await,
        }
    }
    panic!("the look-up never had {sites} sites");
}

#[tokio::test(flavor = "multi_thread")]
async fn all_500_sites_of_a_name_are_found_and_reached_and_a_full_list_says_so() {
    let (_relay, address) = relay().await;
    let _sites = sites(&address, 500).await;
    let found = look_up(&address, 500).await;
    let agent = agent();
    assert!(!found.partial);
    try_join_all(
        found
            .providers
            .iter()
            .map(|(peer, addresses)| agent.connect(*peer, addresses)),
    )
    .await
    .expect("all");
    let _more = sites(&address, MAX_SITES - 499).await;
    assert!(look_up(&address, MAX_SITES).await.partial);
}

#[tokio::test(flavor = "multi_thread")]
async fn twenty_agents_at_once_reach_one_site_through_its_relay() {
    let (_relay, address) = relay().await;
    let (_site, peer, circuit) = site(&address).await;
    let agents: Vec<_> = (0..20).map(|_| agent()).collect();
    let circuits = [circuit];
    try_join_all(agents.iter().map(|agent| agent.join(&address)))
        .await
        .expect("joined");
    let contacts = try_join_all(agents.iter().map(|agent| agent.connect(peer, &circuits)))
        .await
        .expect("all");
    assert!(contacts.iter().all(|contact| contact.relayed));
}

#[tokio::test]
async fn a_call_to_a_node_that_is_not_at_its_relay_is_known_as_such() {
    let (_relay, address) = relay().await;
    let peer = PeerId::random();
    let circuit = address.with(libp2p::multiaddr::Protocol::P2pCircuit);
    let error = agent().connect(peer, &[circuit]).await.err();
    let told = error.expect("unreachable").to_string();
    assert!(told.contains(&Failure::NotAtRelay.to_string()), "{told}");
}

#[tokio::test]
async fn a_node_without_a_relay_takes_no_call_from_a_peer_that_it_has_dialled() {
    let (mut swarm, lobby) = swarm::build(
        &Keypair::generate_ed25519(),
        &Tls::default(),
        Role::Direct,
        None,
    )
    .expect("up");
    let listening = listen::listen_on_all(
        &mut swarm,
        &["/ip4/127.0.0.1/tcp/0".parse().expect("an address")],
    )
    .await
    .expect("up");
    let far = Mesh::spawn(Driver::new(swarm, lobby, Role::Direct, None));
    for role in [Role::Member, Role::Direct] {
        let (near, peer, _) = node(&[], role).await;
        near.join(&listening[0]).await.expect("joined");
        while far.connect(peer, &[]).await.is_err() {
            tokio::task::yield_now().await;
        }
        assert_eq!(
            far.request(peer, Frame::new([0; 16], Vec::new()))
                .await
                .is_ok(),
            role == Role::Member
        );
    }
}
