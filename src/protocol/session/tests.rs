//! Both ends of a session, with no network between them.

use super::*;

struct Ends {
    node: Identity,
    agent: PeerId,
    sessions: Sessions,
    start: Instant,
}

impl Ends {
    fn new() -> Self {
        Self {
            node: Identity::ephemeral(),
            agent: PeerId::random(),
            sessions: Sessions::default(),
            start: Instant::now(),
        }
    }

    fn session(&self) -> Session {
        let offer =
            self.sessions
                .offer(&self.node, self.agent, Welcome::Named, &[1; 32], self.start);
        Session::accept(&offer, self.node.peer_id(), self.agent, &[1; 32]).expect("accepted")
    }

    fn open(&self, session: &Session, sealed: &Sealed) -> Result<Vec<u8>, Rejected> {
        self.sessions
            .open(self.agent, &session.id(), sealed, self.start)
            .map(|(_, request)| request)
    }
}

#[test]
fn requests_open_once_each_in_any_order() {
    let ends = Ends::new();
    let session = ends.session();
    let sealed: Vec<_> = (0..WINDOW + 10).map(|_| session.seal(b"ask")).collect();
    for request in sealed.chunks(5).flat_map(|chunk| chunk.iter().rev()) {
        assert_eq!(ends.open(&session, request).as_deref(), Ok(&b"ask"[..]));
    }
    assert!(
        sealed
            .iter()
            .all(|request| ends.open(&session, request) == Err(Rejected::Replayed))
    );
}

fn known(name: &str) -> Vec<u8> {
    let fixture = crate::testing::wire_fixture();
    hex::decode(fixture["session"][name].as_str().expect(name)).expect("hex")
}

#[test]
fn the_keys_and_the_cipher_are_those_of_version_1() {
    let keys = Keys::derive(
        [7; 16],
        &known("secret"),
        &known("offered"),
        &known("kem_ciphertext"),
    );
    assert_eq!(keys.receipt.bytes()[..], known("receipt_key"));
    assert_eq!(
        keys.decrypt(&keys.request, 3, &known("request")).as_deref(),
        Some(&b"ask"[..])
    );
    assert_eq!(
        keys.decrypt(&keys.reply, 3, &known("reply")).as_deref(),
        Some(&b"answer"[..])
    );
}

#[test]
fn a_session_serves_its_own_agent_until_it_expires() {
    let ends = Ends::new();
    let session = ends.session();
    let open = |agent, now| {
        ends.sessions
            .open(agent, &session.id(), &session.seal(b""), now)
            .map(drop)
    };
    assert_eq!(open(PeerId::random(), ends.start), Err(Rejected::NoSession));
    assert_eq!(
        open(ends.agent, ends.start + LIFE),
        Err(Rejected::NoSession)
    );
    assert_eq!(open(ends.agent, ends.start), Ok(()));
    ends.sessions.sweep(ends.start + LIFE);
    assert!(ends.sessions.welcome(&session.id()).is_none());
}

#[test]
fn an_offer_holds_only_for_its_node_agent_and_hello() {
    let Ends {
        node,
        agent,
        sessions,
        start,
    } = Ends::new();
    let mut offer = sessions.offer(&node, agent, Welcome::Named, &[1; 32], start);
    assert_eq!(offer.kem_key.len(), 1184);
    assert!(Session::accept(&offer, PeerId::random(), agent, &[1; 32]).is_err());
    assert!(Session::accept(&offer, node.peer_id(), PeerId::random(), &[1; 32]).is_err());
    assert!(Session::accept(&offer, node.peer_id(), agent, &[2; 32]).is_err());
    offer.kem_key = sessions
        .offer(&node, agent, Welcome::Named, &[1; 32], start)
        .kem_key;
    assert!(Session::accept(&offer, node.peer_id(), agent, &[1; 32]).is_err());
}

#[test]
fn a_reply_fits_only_its_own_request_and_direction() {
    let session = Ends::new().session();
    let reply = session.keys.seal_reply(4, b"answer");
    assert!(session.open_reply(4, &reply).is_ok() && session.open_reply(5, &reply).is_err());
    assert!(
        session
            .open_reply(0, &session.seal(b"echo").message)
            .is_err()
    );
}

#[test]
fn one_agent_holds_a_bounded_number_of_sessions() {
    let ends = Ends::new();
    let other = ends
        .sessions
        .offer(
            &ends.node,
            PeerId::random(),
            Welcome::Named,
            &[0; 32],
            ends.start,
        )
        .session;
    for _ in 0..MAX_PER_AGENT + 3 {
        ends.sessions.offer(
            &ends.node,
            ends.agent,
            Welcome::Named,
            &[0; 32],
            Instant::now(),
        );
    }
    assert!(ends.sessions.welcome(&other).is_some());
    assert_eq!(lock(&ends.sessions.0).len(), MAX_PER_AGENT + 1);
}
