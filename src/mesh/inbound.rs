//! The requests in hand, from their arrival until their responses have left.

use std::collections::HashMap;
use std::sync::Arc;

use libp2p::PeerId;
use libp2p::request_response::{InboundRequestId, ResponseChannel};
use tokio::task::JoinSet;

use super::service::{Frame, Service};

/// Each request holds a thread, of which the runtime has 512. Strangers have their own limits, so
/// they crowd out nobody.
const NAMED: Limits = Limits {
    together: 288,
    each: 224,
    threads: 480,
};
const STRANGERS: Limits = Limits {
    together: 192,
    each: 128,
    threads: 384,
};

/// The requests that one kind of sender may have in hand.
struct Limits {
    together: usize,
    each: usize,
    /// Of every kind. A request whose sender has gone may still hold its thread.
    threads: usize,
}

pub struct Reply {
    pub channel: ResponseChannel<Vec<u8>>,
    pub body: Vec<u8>,
}

struct Sender {
    peer: PeerId,
    /// The steward has named it.
    named: bool,
}

pub struct Inbound {
    pub service: Arc<dyn Service>,
    pub working: JoinSet<Reply>,
    /// It takes no more requests.
    pub closing: bool,
    in_hand: HashMap<InboundRequestId, Sender>,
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
        let sender = Sender { peer, named };
        if self.closing || !self.has_room_for(&sender) {
            let body = self.service.busy();
            return Some(Reply { channel, body });
        }
        self.in_hand.insert(id, sender);
        let service = Arc::clone(&self.service);
        self.working.spawn_blocking(move || {
            let body = service.reply(peer, request);
            Reply { channel, body }
        });
        None
    }

    fn has_room_for(&self, sender: &Sender) -> bool {
        let limits = if sender.named { NAMED } else { STRANGERS };
        let senders = self.in_hand.values();
        let alike = senders.filter(|other| other.named == sender.named);
        let own = alike.clone().filter(|other| other.peer == sender.peer);
        self.working.len() < limits.threads
            && alike.count() < limits.together
            && own.count() < limits.each
    }

    pub fn done(&mut self, id: InboundRequestId) {
        self.in_hand.remove(&id);
    }

    pub fn is_idle(&self) -> bool {
        self.in_hand.is_empty() && self.working.is_empty()
    }
}
