//! Who may ask, and how often.

mod grants;
mod issuer;

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use libp2p::PeerId;

pub use grants::{Grant, Grants};
pub use issuer::{Issuer, IssuerSettings};

use crate::base::error::{Error, Result};
use crate::base::keys::parse_peer;
use crate::base::util::{lock, sha256_hex, transcript, unix_millis};
use crate::node::refusal::Refusal;
use crate::protocol::client::Client;
use crate::protocol::session::Welcome;

const WINDOW: Duration = Duration::from_secs(60);
/// Unnamed agents active in one minute. Only an open dataset can reach this.
const MAX_AGENTS: usize = 65_536;

/// Said wherever trust is granted.
pub const WHAT_TRUST_MEANS: &str =
    "A trusted agent runs any code with no review, and so can take the data.";

/// The agents that a dataset answers.
pub struct AllowList {
    named: HashSet<PeerId>,
    trusted: HashSet<PeerId>,
    anyone: bool,
}

/// Who is asking: the connection's identity, and the token that it shows, if any.
#[derive(Clone, Copy)]
pub struct Asker<'a> {
    pub peer: PeerId,
    pub token: Option<&'a str>,
}

/// Proof that an asker is allowed on a dataset.
#[derive(Clone)]
pub struct Caller {
    account: PeerId,
    client: Option<Client>,
    /// The steward named it, or its issuer.
    named: bool,
    trusted: bool,
    request: Option<String>,
}

pub struct Admission {
    per_minute: usize,
    issuers: Vec<Issuer>,
    recent: Mutex<HashMap<PeerId, VecDeque<Instant>>>,
}

impl AllowList {
    pub fn new(entries: &[String], trusted: &[String], private: bool) -> Result<Self> {
        let anyone = entries.iter().any(|entry| entry == "*");
        if anyone && !private {
            return Err(Error::local(
                "only a dataset with `mode = \"private\"` may allow \"*\", since PeerIDs cost \
                 nothing to make. List the agents' PeerIDs",
            ));
        }
        let named = entries
            .iter()
            .filter(|entry| *entry != "*")
            .map(|entry| parse_peer(entry));
        Ok(Self {
            named: named.collect::<Result<_>>()?,
            trusted: trusted
                .iter()
                .map(|entry| parse_peer(entry))
                .collect::<Result<_>>()?,
            anyone,
        })
    }

    /// Whether the steward named `agent` or opened the dataset; `None` if it may not ask.
    pub fn standing(&self, agent: &PeerId, dataset: &str, grants: &Grants) -> Option<Welcome> {
        match grants.verdict(agent, dataset, unix_millis()) {
            Some(allowed) => allowed.then_some(Welcome::Named),
            None if self.names(agent) => Some(Welcome::Named),
            None => self.anyone.then_some(Welcome::Stranger),
        }
    }

    pub fn is_open(&self) -> bool {
        self.anyone
    }

    fn trusts(&self, agent: &PeerId, dataset: &str, grants: &Grants) -> bool {
        self.trusted.contains(agent) || grants.trusts(agent, dataset, unix_millis())
    }

    pub fn names(&self, agent: &PeerId) -> bool {
        self.named.contains(agent)
    }
}

impl Caller {
    /// Whose budget, rate and share of the workers it uses: its client's if it showed a token, or
    /// else its own.
    pub fn agent(&self) -> PeerId {
        self.account
    }

    pub fn client(&self) -> Option<&Client> {
        self.client.as_ref()
    }

    pub fn is_trusted(&self) -> bool {
        self.trusted
    }

    pub fn is_named(&self) -> bool {
        self.named
    }

    /// The same caller, bringing the request with this hash.
    pub fn asking(self, request_hash: &str) -> Self {
        let name = sha256_hex(transcript(&[
            &self.account.to_bytes(),
            request_hash.as_bytes(),
        ]));
        Self {
            request: Some(name[..32].into()),
            ..self
        }
    }

    /// A name that a retry shares with its first try, and with nothing else.
    pub fn request(&self) -> Option<&str> {
        self.request.as_deref()
    }
}

impl Admission {
    pub fn new(per_minute: usize, issuers: Vec<Issuer>) -> Self {
        Self {
            per_minute,
            issuers,
            recent: Mutex::default(),
        }
    }

    pub fn takes_tokens(&self) -> bool {
        !self.issuers.is_empty()
    }

    /// A token that does not hold is a refusal, even from a peer that needs none.
    pub fn admit(
        &self,
        asker: Asker,
        dataset: &str,
        list: &AllowList,
        grants: &Grants,
    ) -> Result<Caller, Refusal> {
        let Asker { peer, token } = asker;
        let Some(token) = token else {
            let welcome = list
                .standing(&peer, dataset, grants)
                .ok_or(Refusal::NotAllowed(peer))?;
            return Ok(Caller {
                account: peer,
                client: None,
                named: welcome == Welcome::Named,
                trusted: list.trusts(&peer, dataset, grants),
                request: None,
            });
        };
        let client = Issuer::check(&self.issuers, token, dataset, Instant::now())
            .map_err(Refusal::BadToken)?;
        let caller = Caller {
            trusted: list.trusts(&client.account(), dataset, grants),
            account: client.account(),
            client: Some(client),
            named: true,
            request: None,
        };
        still_allowed(&caller, peer, dataset, grants).map(|()| caller)
    }

    /// Counts one request against the caller's rate.
    pub fn count(&self, caller: &Caller, now: Instant) -> Result<(), Refusal> {
        let agent = caller.account;
        let fresh = |time: &Instant| now.saturating_duration_since(*time) < WINDOW;
        let mut recent = lock(&self.recent);
        if recent.len() >= MAX_AGENTS && !recent.contains_key(&agent) && !caller.named {
            recent.retain(|_, times| times.back().is_some_and(fresh));
            if recent.len() >= MAX_AGENTS {
                return Err(Refusal::Busy);
            }
        }
        let times = recent.entry(agent).or_default();
        while times.pop_front_if(|time| !fresh(time)).is_some() {}
        if times.len() >= self.per_minute {
            let wait = WINDOW.saturating_sub(now.saturating_duration_since(times[0]));
            return Err(Refusal::RateLimited {
                per_minute: self.per_minute,
                wait,
            });
        }
        times.push_back(now);
        Ok(())
    }
}

/// A revoke holds against a token too, and against a run that is already in hand.
pub fn still_allowed(
    caller: &Caller,
    peer: PeerId,
    dataset: &str,
    grants: &Grants,
) -> Result<(), Refusal> {
    let revoked = [peer, caller.account]
        .into_iter()
        .find(|agent| grants.verdict(agent, dataset, unix_millis()) == Some(false));
    revoked.map_or(Ok(()), |agent| Err(Refusal::NotAllowed(agent)))
}

#[cfg(test)]
impl Caller {
    pub fn assumed(agent: PeerId) -> Self {
        Self {
            account: agent,
            trusted: false,
            client: None,
            named: true,
            request: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_agent_has_its_own_sliding_minute() {
        let (admission, start) = (Admission::new(2, Vec::new()), Instant::now());
        let (ana, bo) = (PeerId::random(), PeerId::random());
        let admitted = |agent, second| {
            admission
                .count(&Caller::assumed(agent), start + Duration::from_secs(second))
                .is_ok()
        };
        assert!(admitted(ana, 0) && admitted(ana, 30));
        assert!(!admitted(ana, 59) && admitted(bo, 59));
        assert!(admitted(ana, 60) && !admitted(ana, 61));
    }

    #[test]
    fn only_a_private_dataset_is_open_to_anyone() {
        assert!(AllowList::new(&["*".into()], &[], false).is_err());
    }
}
