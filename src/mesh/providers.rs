//! The whole list of a name's providers. A Kademlia node tells only the first 20 that it holds.

use std::collections::HashMap;
use std::time::Instant;

use libp2p::kad::store::RecordStore;
use libp2p::kad::{K_VALUE, RecordKey};
use libp2p::request_response::{Event, Message, OutboundRequestId};
use libp2p::{Multiaddr, PeerId, Swarm};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::command::{Answer, Failure, PageWanted};
use super::found::{MAX_ADDRESSES, MAX_SITES, Providers};
use super::service::Frame;
use super::swarm::Behaviour;
use crate::base::util::cbor::{decode, encode};

/// The providers in one response. A shorter page is the last.
pub const PAGE: usize = 64;

/// The pages that are asked for, and have not come.
#[derive(Default)]
pub struct ProviderLists(HashMap<OutboundRequestId, Answer<Providers>>);

#[derive(Serialize, Deserialize)]
struct Wanted {
    key: ByteBuf,
    after: Option<PeerId>,
}

#[derive(Serialize, Deserialize)]
struct Listed {
    peer: PeerId,
    addresses: Vec<Multiaddr>,
}

impl ProviderLists {
    /// Asks `holder` for a page of providers.
    pub fn ask(
        &mut self,
        swarm: &mut Swarm<Behaviour>,
        holder: PeerId,
        wanted: PageWanted,
        answer: Answer<Providers>,
    ) {
        let wanted = Wanted {
            key: wanted.key.to_vec().into(),
            after: wanted.after,
        };
        let request = Frame::new([0; 16], encode(&wanted));
        let id = swarm.behaviour_mut().list.send_request(&holder, request);
        self.0.insert(id, answer);
    }

    pub fn on_event(&mut self, swarm: &mut Swarm<Behaviour>, event: Event<Frame, Vec<u8>>) {
        let (id, outcome) = match event {
            Event::Message {
                message:
                    Message::Request {
                        request, channel, ..
                    },
                ..
            } => {
                if let Some(wanted) = request.body.as_deref().and_then(decode) {
                    let page = encode(&page(swarm, &wanted));
                    _ = swarm.behaviour_mut().list.send_response(channel, page);
                }
                return;
            }
            Event::Message {
                message:
                    Message::Response {
                        request_id,
                        response,
                    },
                ..
            } => (
                request_id,
                read_page(&response).ok_or_else(|| Failure::other("its list is unreadable")),
            ),
            Event::OutboundFailure {
                request_id, error, ..
            } => (request_id, Err(Failure::other(error))),
            _ => return,
        };
        if let Some(answer) = self.0.remove(&id) {
            _ = answer.send(outcome);
        }
    }
}

/// Whether `lists`, from some of the `asked` holders, tell the rest of a look-up that had a full
/// reply and `found` these.
pub fn are_whole(lists: &[Providers], asked: usize, found: &Providers) -> bool {
    let long = lists
        .iter()
        .filter(|list| list.len() >= K_VALUE.get())
        .count();
    // A holder that is silent may know of more. One such among many that answer must not stop
    // every look-up.
    long > asked - lists.len()
        && lists.iter().all(|list| list.len() < MAX_SITES)
        && found
            .keys()
            .all(|peer| lists.iter().any(|list| list.contains_key(peer)))
}

fn page(swarm: &mut Swarm<Behaviour>, wanted: &Wanted) -> Vec<Listed> {
    let now = Instant::now();
    let records = swarm
        .behaviour_mut()
        .kad
        .store_mut()
        .providers(&RecordKey::new(&wanted.key));
    let live = records
        .into_iter()
        .filter(|record| !record.is_expired(now) && Some(record.provider) > wanted.after);
    let mut providers: Providers = live
        .map(|record| (record.provider, record.addresses))
        .collect();
    // A node's record of itself has no addresses.
    if let Some(own) = providers.get_mut(swarm.local_peer_id()) {
        own.extend(swarm.external_addresses().cloned());
    }
    providers
        .into_iter()
        .take(PAGE)
        .map(|(peer, addresses)| Listed { peer, addresses })
        .collect()
}

fn read_page(bytes: &[u8]) -> Option<Providers> {
    let listed = decode::<Vec<Listed>>(bytes).filter(|listed| listed.len() <= PAGE)?;
    let mut providers = Providers::new();
    for Listed {
        peer,
        mut addresses,
    } in listed
    {
        addresses.truncate(MAX_ADDRESSES);
        providers.insert(peer, addresses);
    }
    Some(providers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_whole_only_if_most_holders_told_them_and_they_list_all_that_was_found() {
        let list: Providers = (0..25).map(|_| (PeerId::random(), Vec::new())).collect();
        let lists = [list.clone(), list.clone()];
        let other = Providers::from([(PeerId::random(), Vec::new())]);
        assert!(are_whole(&lists[..1], 1, &list) && are_whole(&lists, 3, &list));
        assert!(!are_whole(&lists[..1], 2, &list) && !are_whole(&lists, 2, &other));
    }

    #[test]
    fn version_1_messages_are_read_and_written_alike() {
        let fixture = crate::testing::wire_fixture();
        let [request, page] = ["request", "response"].map(|name| {
            hex::decode(fixture["providers"][name].as_str().expect("text")).expect("hex")
        });
        let wanted = decode::<Wanted>(&request).expect("read");
        assert_eq!(encode(&wanted), request);
        assert_eq!(encode(&decode::<Vec<Listed>>(&page).expect("read")), page);
        let listed = read_page(&page).expect("read");
        assert_eq!(
            listed[&wanted.after.expect("a peer")][0].to_string(),
            "/ip4/192.0.2.1/tcp/4001"
        );
    }
}
