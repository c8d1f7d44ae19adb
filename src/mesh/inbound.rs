//! The requests in hand, from their arrival until their responses have left.

use std::collections::HashMap;
use std::sync::Arc;

use libp2p::PeerId;
use libp2p::request_response::{InboundRequestId, ResponseChannel};
use tokio::task::JoinSet;

use super::{Frame, Service};

/// Each holds a thread, of which the runtime has 512. Strangers have their own limits, so they crowd out nobody.
const MAX_NAMED: usize = 288;
const MAX_PER_NAMED: usize = 224;
const MAX_STRANGERS: usize = 192;
const MAX_PER_STRANGER: usize = 128;

pub type Reply = (ResponseChannel<Vec<u8>>, Vec<u8>);

pub struct Inbound {
    pub service: Arc<dyn Service>,
    pub working: JoinSet<Reply>,
    /// It takes no more requests.
    pub closing: bool,
    /// The sender of each, and whether the steward named it.
    in_hand: HashMap<InboundRequestId, (PeerId, bool)>,
}

impl Inbound {
    pub fn new(service: Arc<dyn Service>) -> Self {
        Self {
            service,
            working: JoinSet::new(),
            closing: false,
            in_hand: HashMap::new(),
        }
    }

    /// Starts on a request, or gives its refusal.
    pub fn take(
        &mut self,
        id: InboundRequestId,
        peer: PeerId,
        request: Frame,
        channel: ResponseChannel<Vec<u8>>,
    ) -> Option<Reply> {
        let named = self.service.names(peer);
        let (most, most_own) = if named {
            (MAX_NAMED, MAX_PER_NAMED)
        } else {
            (MAX_STRANGERS, MAX_PER_STRANGER)
        };
        let alike = self.in_hand.values().filter(|(_, other)| *other == named);
        // A request whose sender has gone may still hold its thread.
        let threads = self.working.len()
            >= if named {
                MAX_NAMED + MAX_STRANGERS
            } else {
                MAX_STRANGERS * 2
            };
        if self.closing
            || threads
            || alike.clone().count() >= most
            || alike.filter(|(other, _)| *other == peer).count() >= most_own
        {
            return Some((channel, self.service.busy()));
        }
        self.in_hand.insert(id, (peer, named));
        let service = Arc::clone(&self.service);
        self.working
            .spawn_blocking(move || (channel, service.reply(peer, request)));
        None
    }

    pub fn done(&mut self, id: InboundRequestId) {
        self.in_hand.remove(&id);
    }

    pub fn is_idle(&self) -> bool {
        self.in_hand.is_empty() && self.working.is_empty()
    }
}
