//! The node's side of the wire protocol: bytes from a peer in, bytes for that peer out.

use std::sync::Arc;
use std::time::Instant;

use libp2p::PeerId;

use super::origin::Origin;
use super::turns::{self, Relaying};
use crate::base::error::{Error, Result};
use crate::base::keys::Secret;
use crate::base::util::cbor::{decode, encode};
use crate::node::admission::{Asker, Caller};
use crate::node::consortium::Circles;
use crate::node::refusal::Refusal;
use crate::node::served::Served;
use crate::protocol::session::Welcome;
use crate::protocol::session::{Rejected, Sealed, SessionId, Sessions};
use crate::protocol::wire::{Ask, Question, Reply, Request, Response};

pub struct Server {
    /// A bootstrap node has none.
    pub origin: Option<Arc<Origin>>,
    pub sessions: Sessions,
    pub circles: Circles,
    /// This home's own agent: the PeerID that it connects under, and the one that it stands for.
    own_agent: [PeerId; 2],
}

impl Server {
    pub fn new(origin: Option<Arc<Origin>>, own_agent: [PeerId; 2]) -> Self {
        Self {
            origin,
            sessions: Sessions::default(),
            circles: Circles::default(),
            own_agent,
        }
    }

    pub fn names(&self) -> Vec<String> {
        self.origin
            .as_deref()
            .map(Origin::names)
            .unwrap_or_default()
    }

    pub fn welcome(&self, peer: PeerId) -> Option<Welcome> {
        self.origin.as_ref()?.welcome(&self.agent_behind(peer))
    }

    /// `peer` is the connection's authenticated identity. A request too large to have been kept is
    /// `None`.
    pub fn reply(&self, peer: PeerId, session: &SessionId, request: Option<&[u8]>) -> Vec<u8> {
        let response = match request.map(decode) {
            Some(Some(request)) => self.respond(peer, session, request),
            Some(None) => Err(unreadable().into()),
            None => Ok(Response::NoSession),
        };
        encode(&response.unwrap_or_else(|refusal| Response::Refused(refusal.told(false))))
    }

    pub fn busy(&self) -> Vec<u8> {
        if let Some(origin) = &self.origin {
            origin.count_busy();
        }
        encode(&Response::Refused(Refusal::Busy.told(false)))
    }

    fn agent_behind(&self, peer: PeerId) -> PeerId {
        if peer == self.own_agent[0] {
            self.own_agent[1]
        } else {
            peer
        }
    }

    fn respond(
        &self,
        peer: PeerId,
        session: &SessionId,
        request: Request,
    ) -> Result<Response, Refusal> {
        let agent = self.agent_behind(peer);
        Ok(match (request, &self.origin) {
            (Request::Catalog, _) => Response::Catalog(self.names()),
            (_, None) => return Err(Refusal::NoDataset),
            (Request::Describe(name), Some(origin)) => {
                let served = origin.find(&name)?;
                let is_allowed = served
                    .allow
                    .standing(&agent, &name, origin.grants())
                    .is_some();
                // A consortium's stewards check one another's settings.
                let consortium = served.policy().consortium.as_ref();
                let is_a_fellow = consortium.is_some_and(|it| it.place_of(agent).is_some());
                let restricted = served
                    .restricted
                    .as_ref()
                    .filter(|_| !is_allowed && !is_a_fellow);
                Response::Manifest(restricted.unwrap_or(&served.signed).clone())
            }
            (Request::Hello(nonce), Some(origin)) => match origin.welcome(&agent) {
                Some(welcome) => Response::Offer(self.sessions.offer(
                    &origin.identity,
                    agent,
                    welcome,
                    &nonce,
                    Instant::now(),
                )),
                None => {
                    return Err(origin
                        .turn_away(agent, Refusal::NotAllowed(agent).told(false))
                        .into());
                }
            },
            (Request::Sealed(sealed), Some(origin)) => self
                .unseal(origin, agent, session, sealed)
                .map_err(|error| origin.turn_away(agent, error))?,
        })
    }

    fn unseal(
        &self,
        origin: &Arc<Origin>,
        agent: PeerId,
        session: &SessionId,
        sealed: Sealed,
    ) -> Result<Response> {
        let (keys, ask) = match self.sessions.open(agent, session, &sealed, Instant::now()) {
            Ok(opened) => opened,
            Err(Rejected::NoSession) => return Ok(Response::NoSession),
            Err(Rejected::Altered) => {
                return Err(Error::invalid(
                    "the request was altered on its way, and was not run",
                ));
            }
            Err(Rejected::Replayed) => {
                return Err(Error::invalid(
                    "the request is a replay, and was not run again",
                ));
            }
        };
        let reply =
            serve(origin, &self.circles, agent, &ask, &keys.receipt).unwrap_or_else(Reply::Refused);
        Ok(Response::Sealed(
            keys.seal_reply(sealed.sequence, &encode(&reply)),
        ))
    }
}

fn serve(
    origin: &Arc<Origin>,
    circles: &Circles,
    agent: PeerId,
    ask: &[u8],
    key: &Secret,
) -> Result<Reply> {
    let turn_away = |error| origin.turn_away(agent, error);
    let Ask { question, token } = decode(ask).ok_or_else(|| turn_away(unreadable()))?;
    let asker = Asker {
        peer: agent,
        token: token.as_deref(),
    };
    match question {
        Question::Run(run) => origin
            .answer(asker, &run.into_call().map_err(turn_away)?, key)
            .map(Box::new)
            .map(Reply::Answer),
        Question::Sums(turn) => {
            let admitted = admit(origin, asker, &turn.dataset);
            let (served, caller) = admitted.map_err(|refusal| turn_away(refusal.told(false)))?;
            let relaying = Relaying {
                asker,
                caller,
                served,
                key,
            };
            turns::take(origin, circles, relaying, turn)
        }
        Question::Budget(name) => {
            let (served, caller) =
                admit(origin, asker, &name).map_err(|refusal| turn_away(refusal.told(false)))?;
            Ok(Reply::Budget(origin.budget_of(&caller, &served)))
        }
        Question::Spellings { dataset, column } => {
            let (served, _) =
                admit(origin, asker, &dataset).map_err(|refusal| turn_away(refusal.told(false)))?;
            served.unlisted.spellings.of(&column).map(Reply::Spellings)
        }
        Question::Describe(name) => {
            let (served, _) =
                admit(origin, asker, &name).map_err(|refusal| turn_away(refusal.told(false)))?;
            Ok(Reply::Manifest(served.signed.clone()))
        }
    }
}

fn admit(origin: &Origin, asker: Asker, dataset: &str) -> Result<(Arc<Served>, Caller), Refusal> {
    let served = origin.find(dataset)?;
    let caller = origin
        .admission
        .admit(asker, dataset, &served.allow, origin.grants())?;
    Ok((served, caller))
}

fn unreadable() -> Error {
    Error::invalid("this node cannot read the request; it may run an earlier release of liop")
}
