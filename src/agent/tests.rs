//! A real agent and a real origin on loopback, with a tap between them that sees all that Noise
//! carries.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use libp2p::PeerId;

use super::{Agent, known, link};
use crate::base::error::Code;
use crate::base::keys::{Home, Identity};
use crate::base::logic::{Logic, Query};
use crate::base::tls::Tls;
use crate::base::util::cbor::{decode, encode};
use crate::base::util::lock;
use crate::mesh::{Frame, Mesh, Role, Service};
use crate::node::admission::Asker;
use crate::node::config::Config;
use crate::node::pipeline::{Origin, Server};
use crate::protocol::receipt::PooledReceipt;
use crate::protocol::wire::{Answer, Ask, Call, Question, Reply, Request, Response};

/// A session, a request and its response.
type Exchange = ([u8; 16], Vec<u8>, Vec<u8>);

type Lie = Box<dyn FnOnce(&dyn Fn(&Call) -> Answer, Call) -> Answer + Send>;

struct Tap {
    server: Server,
    seen: Mutex<Vec<Exchange>>,
    /// A response to send in place of the true one.
    swap: Mutex<Option<Vec<u8>>>,
    /// How the node itself, with its keys, answers the next query.
    lie: Mutex<Option<Lie>>,
}

impl Service for Tap {
    fn knows(&self, _: &[u8; 16]) -> Option<bool> {
        Some(true)
    }

    fn names(&self, _: PeerId) -> bool {
        true
    }

    fn reply(&self, peer: PeerId, Frame { session, body, .. }: Frame) -> Vec<u8> {
        if let Some(Request::Sealed(sealed)) = body.as_deref().and_then(decode)
            && let Some(lie) = lock(&self.lie).take()
        {
            let (keys, ask) = self
                .server
                .sessions
                .open(peer, &session, &sealed, std::time::Instant::now())
                .expect("opened");
            let Some(Ask {
                question: Question::Run(run),
                ..
            }) = decode(&ask)
            else {
                panic!("no query")
            };
            let origin = self.server.origin.as_ref().expect("an origin");
            let answer = |call: &Call| {
                origin
                    .answer(Asker { peer, token: None }, call, &keys.receipt)
                    .expect("answered")
            };
            let reply = Reply::Answer(lie(&answer, run.into_call().expect("a query")).into());
            return encode(&Response::Sealed(
                keys.seal_reply(sealed.sequence, &encode(&reply)),
            ));
        }
        let response = self.server.reply(peer, &session, body.as_deref());
        lock(&self.seen).push((session, body.unwrap_or_default(), response.clone()));
        lock(&self.swap).take().unwrap_or(response)
    }

    fn busy(&self) -> Vec<u8> {
        self.server.busy()
    }
}

async fn tapped() -> (tempfile::TempDir, Mesh, Arc<Tap>, Agent) {
    let folder = tempfile::tempdir().expect("a folder");
    let (agent, table) = (
        Agent::open(folder.path().join("agent")).expect("a home"),
        folder.path().join("t.csv"),
    );
    std::fs::write(&table, format!("x,ward\n{}", "1,cardiology\n".repeat(60))).expect("written");
    let config = Config::default()
        .dataset("d", table, &[])
        .trust(agent.peer_id())
        .worker(crate::testing::worker());
    let node = Arc::new(Identity::ephemeral());
    let origin = Origin::for_test(
        &config,
        &Home::open(folder.path()).expect("a home"),
        Arc::clone(&node),
    )
    .expect("opens");
    let tap = Arc::new(Tap {
        server: Server::new(Some(origin), [node.peer_id(); 2]),
        seen: Mutex::default(),
        swap: Mutex::default(),
        lie: Mutex::default(),
    });
    let listen = ["/ip4/127.0.0.1/tcp/0".parse().expect("an address")];
    let (mesh, addresses) = Mesh::serve(
        &node.keypair(),
        [&listen, &[]],
        &Tls::default(),
        Role::Member,
        tap.clone(),
    )
    .await
    .expect("listens");
    (folder, mesh, tap, agent.peer(addresses[0].clone()))
}

fn query() -> Query {
    Query::new(Logic::javascript(
        "return { usual: records[0].ward.toUpperCase(), echo: word }",
    ))
    .input("word", "marmalade")
}

#[tokio::test]
async fn logic_inputs_and_answer_are_unreadable_beneath_noise() {
    let (_folder, _mesh, tap, agent) = tapped().await;
    assert_eq!(
        agent.run("d", &query()).await.expect("answered").result()["usual"],
        "CARDIOLOGY"
    );
    let bytes: Vec<_> = lock(&tap.seen)
        .iter()
        .flat_map(|(_, request, response)| [&request[..], response].concat())
        .collect();
    let text = String::from_utf8_lossy(&bytes);
    assert!(
        text.contains("min_cell"),
        "the tap sees the manifest, which is public"
    );
    assert!(
        ["records[0]", "marmalade", "CARDIOLOGY", "image_id"]
            .iter()
            .all(|secret| !text.contains(secret))
    );
}

#[tokio::test]
async fn a_replayed_or_altered_request_never_runs() {
    let (_folder, _mesh, tap, agent) = tapped().await;
    let site = agent.find("d").await.expect("found").sites.remove(0);
    site.run(&query()).await.expect("answered");
    let (session, request, _) = lock(&tap.seen).pop().expect("a request");
    let Some(Request::Sealed(sealed)) = decode(&request) else {
        panic!("not sealed")
    };
    let (mut renumbered, mut flipped) = (sealed.clone(), sealed.clone());
    (renumbered.sequence, flipped.sequence, flipped.message[40]) = (7, 8, !sealed.message[40]);
    for (sealed, told) in [
        (sealed, "replay"),
        (renumbered, "altered"),
        (flipped, "altered"),
    ] {
        let outcome = site
            .link
            .exchange(session, &Request::Sealed(sealed), link::BRIEF)
            .await;
        assert!(
            outcome.is_err_and(|error| error.to_string().contains(told)),
            "{told}"
        );
    }
    assert_eq!(site.budget().await.expect("a budget").columns["ward"], 24);
}

#[tokio::test]
async fn an_old_or_altered_answer_is_never_accepted_and_a_lost_session_is_renewed() {
    let (_folder, _mesh, tap, agent) = tapped().await;
    let site = agent.find("d").await.expect("found").sites.remove(0);
    site.run(&query()).await.expect("answered");
    let (.., old) = lock(&tap.seen).pop().expect("a response");
    for response in [old, encode(&Response::Sealed(vec![0; 64]))] {
        *lock(&tap.swap) = Some(response);
        assert_eq!(
            site.run(&query()).await.expect_err("refused").code(),
            Code::BadReceipt
        );
    }
    tap.server
        .sessions
        .sweep(std::time::Instant::now() + Duration::from_secs(3600));
    let large = query().input("padding", "x".repeat(100_000));
    assert_eq!(
        site.run(&large).await.expect("answered").budget().columns["ward"],
        23
    );
}

#[tokio::test]
async fn an_agent_cannot_sign_a_pooled_result_that_the_sites_did_not_give() {
    let (_folder, _mesh, _tap, agent) = tapped().await;
    let plan = Query::new(Logic::javascript("return table.aggregate({ n: count() })"));
    let receipt = agent
        .find("d")
        .await
        .expect("found")
        .run(&plan)
        .await
        .expect("asked")
        .merge()
        .expect("merged");
    let holds = |n| {
        let output = format!(r#"{{"result":{{"n":{n}}},"intervals":null}}"#);
        serde_json::from_str::<PooledReceipt>(&receipt.forged(&output, &agent.identity)).is_ok()
    };
    assert!(holds(60) && !holds(61));
}

#[tokio::test]
async fn a_site_that_has_forgotten_a_fit_goes_on_with_it_for_another_charge() {
    let (_folder, _mesh, _tap, agent) = tapped().await;
    let site = agent.find("d").await.expect("found").sites.remove(0);
    let fit = "return table.aggregate({ f: logistic(r => r.x > 0, { x: r => r.x }) })";
    let later_round = crate::protocol::wire::Pooling {
        id: [1; 16],
        guesses: Some(Vec::new()),
        ..Default::default()
    };
    let query = Query::new(Logic::javascript(fit));
    let answer = site
        .send(&query, Some(later_round))
        .await
        .expect("answered");
    assert_eq!(answer.budget().columns["x"], 24);
}

#[tokio::test]
async fn a_node_whose_ml_dsa_key_has_changed_is_refused() {
    let (_folder, _mesh, _tap, agent) = tapped().await;
    agent.find("d").await.expect("found");
    known::update(&agent.home, |known| {
        known.keys.values_mut().for_each(|key| key.push('0'))
    })
    .expect("changed");
    assert!(
        agent
            .find("d")
            .await
            .is_err_and(|error| error.code() == Code::BadReceipt)
    );
}

#[tokio::test]
async fn a_node_that_forges_swaps_or_replays_an_answer_is_caught() {
    let (_folder, _mesh, tap, agent) = tapped().await;
    let site = agent.find("d").await.expect("found").sites.remove(0);
    let earlier = site
        .run(&query())
        .await
        .expect("answered")
        .receipt()
        .journal()
        .request_hash
        .clone();
    let changed = |change: fn(&mut Answer)| -> Lie {
        Box::new(move |answer, call| {
            let mut answer = answer(&call);
            change(&mut answer);
            answer
        })
    };
    let lies: [(Lie, &str); 6] = [
        (changed(|_| {}), ""),
        (
            changed(|answer| answer.issued.output = "1".into()),
            "another output",
        ),
        (
            changed(|answer| {
                answer.issued.signatures = Identity::ephemeral()
                    .sign(crate::base::keys::Purpose::Receipt, &answer.issued.sealed)
            }),
            "the key is not",
        ),
        (
            Box::new(|answer, call| {
                answer(&Call {
                    query: Query::new(Logic::javascript("return 1")),
                    ..call
                })
            }),
            "other logic",
        ),
        (
            Box::new(|answer, call| {
                answer(&Call {
                    query: query().input("word", "jam"),
                    ..call
                })
            }),
            "another query",
        ),
        (
            Box::new(|answer, call| {
                answer(&Call {
                    request_hash: earlier,
                    ..call
                })
            }),
            "another request",
        ),
    ];
    for (lie, told) in lies {
        *lock(&tap.lie) = Some(lie);
        match site.run(&query()).await {
            Ok(_) => assert_eq!(told, "", "a wrong answer was accepted"),
            Err(error) => assert!(
                error.code() == Code::BadReceipt
                    && error.to_string().contains(told)
                    && !told.is_empty(),
                "{error}"
            ),
        }
    }
}
