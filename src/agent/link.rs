//! The agent's side of the wire protocol, towards one node.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use libp2p::{Multiaddr, PeerId};
use tokio::sync::Mutex;

use crate::base::error::{Code, Context, Error, Result};
use crate::base::manifest::{MAX_DATASETS, Manifest, SignedManifest};
use crate::base::schema::Scalar;
use crate::base::util::cbor::{decode, encode};
use crate::base::util::{clipped, read_limited};
use crate::mesh::{Contact, Frame, Mesh};
use crate::protocol::session::{Session, SessionId};
use crate::protocol::sums::CircleId;
use crate::protocol::wire::{Ask, Question, Reply, Request, Response};

/// The target of the log's lines that say what a query waits for, and nothing of its answer.
pub const WAITING: &str = "liop::waiting";
/// For a request that runs nothing.
pub const BRIEF: Duration = Duration::from_secs(20);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
/// Long enough for a node to restart.
const RETRY_FOR: Duration = Duration::from_secs(15);
const MAX_MESSAGE_CHARS: usize = 20_000;
const MAX_TOKEN_BYTES: usize = 16 << 10;
/// When the user is first told that a node is slow, and how often from then on.
const FIRST_NOTICE: Duration = Duration::from_secs(5);
const NOTICE_EVERY: Duration = Duration::from_secs(15);

/// What an agent keeps of one node: where it is, its keys, and the session with it.
pub struct Link {
    pub peer: PeerId,
    pub addresses: Vec<Multiaddr>,
    pub agent: PeerId,
    /// The fingerprint of the ML-DSA key that the node first signed with. A PeerID does not name
    /// that key.
    pub lattice_key: OnceLock<String>,
    /// The file with the token that the user named for this node, and for no other.
    token: Option<PathBuf>,
    /// Of a consortium whose first site this is. It is locked for the whole of a sum.
    pub circle: Mutex<Option<KeptCircle>>,
    mesh: Mesh,
    session: Mutex<Option<Arc<Session>>>,
}

/// The keys that a consortium's sites have agreed on serve for many sums.
pub struct KeptCircle {
    pub dataset: String,
    pub id: CircleId,
    pub since: Instant,
    /// How many have been begun.
    pub sums: u64,
    /// The joined table's common levels, once they have been asked for.
    pub levels: Option<BTreeMap<String, Vec<Scalar>>>,
}

impl Link {
    pub fn new(
        mesh: Mesh,
        agent: PeerId,
        peer: PeerId,
        addresses: Vec<Multiaddr>,
        token: Option<PathBuf>,
    ) -> Self {
        Self {
            peer,
            addresses,
            agent,
            lattice_key: OnceLock::new(),
            token,
            mesh,
            circle: Mutex::default(),
            session: Mutex::default(),
        }
    }

    pub async fn catalog(&self) -> Result<Vec<String>> {
        match self.enquire(&Request::Catalog).await? {
            Response::Catalog(names) if names.len() <= MAX_DATASETS => Ok(names),
            _ => Err(self.out_of_turn()),
        }
    }

    pub async fn manifest(&self, name: &str) -> Result<Manifest> {
        let asked = clipped(name, 256);
        let Response::Manifest(signed) = self.enquire(&Request::Describe(asked.clone())).await?
        else {
            return Err(self.out_of_turn());
        };
        let manifest = self.open_manifest(&signed, name)?;
        if !manifest.restricted || self.token.is_none() {
            return Ok(manifest);
        }
        // A token is shown only inside a session. If it is refused, the query that follows says
        // why.
        match self.ask(Question::Describe(asked), BRIEF).await {
            Ok((Reply::Manifest(signed), _)) => self.open_manifest(&signed, name),
            Ok(_) => Err(self.out_of_turn()),
            Err(error) if error.code() == Code::NotAllowed => Ok(manifest),
            Err(error) => Err(error),
        }
    }

    fn open_manifest(&self, signed: &SignedManifest, name: &str) -> Result<Manifest> {
        if !self.has_key(signed.lattice_fingerprint()) {
            return Err(self.out_of_turn());
        }
        signed.open(self.peer, name)
    }

    /// Sends `question` in a session, and gives the reply with the session that it came in.
    pub async fn ask(
        &self,
        question: Question,
        patience: Duration,
    ) -> Result<(Reply, Arc<Session>)> {
        let token = self.read_token()?;
        let ask = encode(&Ask { question, token });
        let mut sent = false;
        let mut pause = FIRST_PAUSE;
        let mut lost_at = None;
        loop {
            let error = match self.ask_once(&ask, patience, &mut sent).await {
                Err(error) if sent && may_pass(&error) => error,
                outcome => return outcome,
            };
            // The node keeps a request's outcome under its id, so sending it again costs nothing.
            if lost_at.get_or_insert_with(Instant::now).elapsed() > RETRY_FOR.min(patience) {
                let message = format!(
                    "the request was sent, and may have been charged, but its answer was lost. \
                     The last try: {error}"
                );
                return Err(error.reworded(message));
            }
            if pause == FIRST_PAUSE * 4 {
                tracing::warn!(
                    target: WAITING,
                    "lost {} with a request in hand; trying again for up to {RETRY_FOR:?}",
                    self.peer
                );
            }
            tokio::time::sleep(pause.min(RETRY_FOR / 10)).await;
            pause *= 2;
        }
    }

    /// The file is read each time, so that another program can renew the token.
    fn read_token(&self) -> Result<Option<String>> {
        let Some(path) = &self.token else {
            return Ok(None);
        };
        let bytes = read_limited(path, MAX_TOKEN_BYTES)
            .context(format_args!("cannot read the token {}", path.display()))?;
        Ok(Some(String::from_utf8_lossy(&bytes).trim().to_owned()))
    }

    /// `sent` is set if the request may have reached the node, and its answer was lost.
    async fn ask_once(
        &self,
        ask: &[u8],
        patience: Duration,
        sent: &mut bool,
    ) -> Result<(Reply, Arc<Session>)> {
        let mut lost = None;
        for _ in 0..3 {
            let session = self.session(lost).await?;
            let sealed = session.seal(ask);
            let sequence = sealed.sequence;
            self.connect().await?;
            let start = Instant::now();
            let response = self
                .exchange(session.id(), &Request::Sealed(sealed), patience)
                .await;
            let cut_off = matches!(&response, Err(error) if error.code() == Code::Unreachable);
            *sent = (*sent || cut_off) && start.elapsed() < patience;
            match response? {
                Response::NoSession => lost = Some(session.id()),
                Response::Sealed(message) => {
                    return match decode(&session.open_reply(sequence, &message)?) {
                        Some(Reply::Refused(error)) => Err(as_remote(&error)),
                        Some(reply) => Ok((reply, session)),
                        None => Err(self.out_of_turn()),
                    };
                }
                _ => return Err(self.out_of_turn()),
            }
        }
        Err(Error::new(
            Code::Busy,
            "the node keeps dropping this agent's session; try again shortly",
        ))
    }

    pub async fn connect(&self) -> Result<Contact> {
        self.mesh.connect(self.peer, &self.addresses).await
    }

    /// A request that runs nothing. A connection that closes under it, as a relayed one does for a
    /// direct one, is made again.
    async fn enquire(&self, request: &Request) -> Result<Response> {
        let start = Instant::now();
        self.connect().await?;
        match self.exchange(SessionId::default(), request, BRIEF).await {
            Err(error) if error.code() == Code::Unreachable && start.elapsed() < BRIEF => {
                self.connect().await?;
                self.exchange(SessionId::default(), request, BRIEF).await
            }
            outcome => outcome,
        }
    }

    pub async fn session(&self, lost: Option<SessionId>) -> Result<Arc<Session>> {
        let mut current = self.session.lock().await;
        if let Some(session) = current
            .as_ref()
            .filter(|session| session.is_fresh() && Some(session.id()) != lost)
        {
            return Ok(Arc::clone(session));
        }
        let nonce = rand::random();
        let Response::Offer(offer) = self.enquire(&Request::Hello(nonce)).await? else {
            return Err(self.out_of_turn());
        };
        if !self.has_key(offer.signatures.lattice_fingerprint()) {
            return Err(Error::bad_receipt(format!(
                "{} signed its session key with another ML-DSA key",
                self.peer
            )));
        }
        let session = Session::accept(&offer, self.peer, self.agent, &nonce)?;
        Ok(Arc::clone(current.insert(Arc::new(session))))
    }

    pub async fn exchange(
        &self,
        session: SessionId,
        request: &Request,
        patience: Duration,
    ) -> Result<Response> {
        let frame = Frame::new(session, encode(request));
        let response = tokio::select! {
            biased;
            response = self.mesh.request(self.peer, frame) => response?,
            late = self.wait_aloud(patience) => return Err(late),
        };
        match decode(&response) {
            Some(Response::Refused(error)) => Err(as_remote(&error)),
            Some(response) => Ok(response),
            None => Err(self.out_of_turn()),
        }
    }

    /// Tells the user whom they are waiting for, until `patience` runs out.
    async fn wait_aloud(&self, patience: Duration) -> Error {
        let peer = self.peer;
        let mut waited = Duration::ZERO;
        let mut pause = FIRST_NOTICE;
        while waited + pause < patience {
            tokio::time::sleep(pause).await;
            waited += pause;
            pause = NOTICE_EVERY;
            tracing::warn!(
                target: WAITING,
                "still waiting for {peer}, after {waited:?} of at most {patience:?}"
            );
        }
        tokio::time::sleep(patience - waited).await;
        let message = format!("{peer} timed out after {patience:?}");
        Error::new(Code::Unreachable, message)
    }

    /// Whether `fingerprint` is that of the first key that the node showed.
    pub fn has_key(&self, fingerprint: String) -> bool {
        *self.lattice_key.get_or_init(|| fingerprint.clone()) == fingerprint
    }

    pub fn out_of_turn(&self) -> Error {
        Error::new(
            Code::Unavailable,
            format!(
                "{} sent a message that this liop cannot read; tell its steward",
                self.peer
            ),
        )
    }
}

fn may_pass(error: &Error) -> bool {
    matches!(
        error.code(),
        Code::Unreachable | Code::Busy | Code::RateLimited
    )
}

/// A node's refusal. It cannot pass for a failure on this machine.
fn as_remote(error: &Error) -> Error {
    let code = match error.code() {
        Code::Local | Code::Usage | Code::BadReceipt | Code::Unreachable => Code::Unavailable,
        code => code,
    };
    error.untrusted(code, MAX_MESSAGE_CHARS)
}
