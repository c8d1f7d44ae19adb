//! What the mesh asks of the node above it.

use libp2p::PeerId;
use tokio::sync::OwnedSemaphorePermit;

/// What answers a node's requests.
pub trait Service: Send + Sync {
    /// If this is a session, whether the steward has named its agent.
    fn knows(&self, session: &[u8; 16]) -> Option<bool>;
    /// Whether the steward has named this peer.
    fn names(&self, peer: PeerId) -> bool;
    /// This may block.
    fn reply(&self, peer: PeerId, request: Frame) -> Vec<u8>;
    /// The response to a request for which there is no room.
    fn busy(&self) -> Vec<u8>;
}

/// One request.
#[derive(Debug)]
pub struct Frame {
    pub session: [u8; 16],
    /// `None` if it was too large for a request without a session, and was discarded.
    pub body: Option<Vec<u8>>,
    /// Its share of the memory for large requests, given back when it is dropped.
    pub(super) _room: Option<OwnedSemaphorePermit>,
}

impl Frame {
    pub fn new(session: [u8; 16], body: Vec<u8>) -> Self {
        Self {
            session,
            body: Some(body),
            _room: None,
        }
    }
}
