//! Real nodes, and an agent that does not keep to its turns.

use serde_json::json;

use super::*;
use crate::agent::{Agent, Sites};
use crate::base::keys::Home;
use crate::base::logic::Logic;
use crate::node::Node;
use crate::node::config::Config;
use crate::protocol::receipt::Receipt;
use crate::protocol::sums::MaskedShare;
use crate::stats::Guess;

const NAMES: [&str; 3] = ["a", "b", "c"];

struct World {
    sites: Sites,
    nodes: Vec<Node>,
    _agent: Agent,
    _folder: tempfile::TempDir,
}

/// A sum in hand: each site's latest reply.
struct Sum<'a> {
    members: &'a Members<'a>,
    circle: KeptCircle,
    replies: Vec<Result<Ending>>,
}

impl World {
    /// Each site has 30 people, of whom so many have `dx` "x".
    async fn new(rare: [usize; 3]) -> Self {
        let folder = tempfile::tempdir().expect("a folder");
        let mut agent = Agent::open(folder.path().join("agent")).expect("a home");
        let homes = NAMES.map(|name| folder.path().join(name));
        let ids = homes
            .iter()
            .map(|home| Home::open(home).and_then(|it| it.identity()));
        let ids = ids.map(|identity| identity.expect("a key").peer_id());
        let consortium = Consortium {
            sites: NAMES.map(String::from).into_iter().zip(ids).collect(),
            site_figures: false,
        };
        let mut nodes = Vec::new();
        for (site, home) in homes.iter().enumerate() {
            let rows = (0..30).map(|i| {
                let dx = if i < rare[site] {
                    "x"
                } else {
                    ["y", "z"][i % 2]
                };
                format!("{},{dx}\n", 20 + (i * 7 + site) % 50)
            });
            let table = home.with_extension("csv");
            std::fs::write(&table, format!("age,dx\n{}", rows.collect::<String>()))
                .expect("written");
            let mut config = Config::default()
                .dataset("d", table, &[agent.peer_id()])
                .worker(crate::testing::worker());
            config.node.requests_per_minute = 10_000;
            config.datasets[0].consortium = Some(consortium.clone());
            nodes.push(Node::start(home, config).await.expect("started"));
            agent = agent.peer(nodes[site].addresses()[0].clone());
        }
        Self {
            sites: agent.find("d").await.expect("found"),
            nodes,
            _agent: agent,
            _folder: folder,
        }
    }

    async fn members(&self) -> Members<'_> {
        let members = Members::among(self.sites.reached(), &[]).await;
        members.expect("agreed").expect("a consortium")
    }

    async fn result(&self, steps: &str) -> serde_json::Value {
        let pooled = self.sites.run(&plan(steps)).await.expect("answered");
        pooled
            .merge()
            .expect("merged")
            .result()
            .expect("a result")
            .clone()
    }

    async fn left(&self) -> Vec<u64> {
        let budgets = join_all(self.sites.reached().iter().map(Site::budget)).await;
        budgets
            .into_iter()
            .map(|it| it.expect("told").columns["age"])
            .collect()
    }

    async fn stop(self) {
        join_all(self.nodes.into_iter().map(Node::stop)).await;
    }
}

fn plan(steps: &str) -> Query {
    Query::new(Logic::javascript(format!("return table.{steps}")))
}

fn run(steps: &str, guesses: Option<Vec<Guess>>) -> Run {
    let pooling = Pooling {
        guesses,
        ..Pooling::default()
    };
    Run::new("d", None, &plan(steps), Some(pooling)).expect("small")
}

impl<'a> Sum<'a> {
    /// Sends each site its own query, under fresh keys.
    async fn begin(members: &'a Members<'a>, runs: [Run; 3]) -> Self {
        let mut sum = Self {
            members,
            circle: members.form().await.expect("formed"),
            replies: Vec::new(),
        };
        sum.send(runs.map(|run| Some(begin(1, run)))).await;
        sum
    }

    async fn of(members: &'a Members<'a>, steps: &str) -> Self {
        Self::begin(members, [(); 3].map(|()| run(steps, None))).await
    }

    /// A site that gets no turn has no reply.
    async fn send(&mut self, turns: [Option<Turn>; 3]) {
        let id = self.circle.id;
        let sent = self.members.sites.iter().zip(turns);
        let sent = sent.filter_map(|(site, turn)| Some(tell(site, id, turn?, BRIEF)));
        self.replies = join_all(sent).await;
    }

    /// There are none once the sites have ended.
    fn vectors(&self) -> Vec<Vec<u8>> {
        let vectors = self.replies.iter().filter_map(|reply| match reply {
            Ok((Reply::Sums(SumsReply::Concealed(vector)), _)) => Some(vector.clone()),
            _ => None,
        });
        vectors.collect()
    }

    async fn send_total(&mut self, vectors: &[Vec<u8>]) {
        let total = add_concealed(vectors).unwrap_or_default();
        self.send([(); 3].map(|()| Some(Turn::Total(total.clone()))))
            .await;
    }

    /// Relays up to so many totals, and gives the length of each.
    async fn relay(&mut self, most: usize) -> Vec<usize> {
        let mut lengths = Vec::new();
        while lengths.len() < most && !self.vectors().is_empty() {
            lengths.push(self.vectors()[0].len());
            self.send_total(&self.vectors()).await;
        }
        lengths
    }

    fn is_refused_everywhere(&self) -> bool {
        self.replies.iter().all(Result::is_err)
    }

    fn shares(self, steps: &str) -> Vec<MaskedShare> {
        let image_id = plan(steps).logic.image_id();
        let mut shares = Vec::new();
        for reply in self.replies {
            let Ok((Reply::Answer(answer), session)) = reply else {
                panic!("a site gave no answer");
            };
            let answer = VerifiedAnswer::new(*answer, &session.keys.receipt, &image_id);
            shares.extend(Receipt::masked(answer.expect("signed").receipt()));
        }
        shares
    }
}

fn begin(number: u64, run: Run) -> Turn {
    let summed = Summed::Query(run);
    Turn::Begin { number, summed }
}

const MEAN: &str = "aggregate({ age: mean(r => r.age) })";

#[tokio::test(flavor = "multi_thread")]
async fn an_agent_that_drops_repeats_or_replays_a_site_at_any_step_gets_nothing_more() {
    let world = World::new([2, 2, 1]).await;
    let members = world.members().await;
    let before = world.left().await;
    let mut honest = Sum::of(&members, MEAN).await;
    let mut earlier = Vec::new();
    while !honest.vectors().is_empty() {
        earlier.push(honest.vectors());
        honest.relay(1).await;
    }
    for (step, earlier) in earlier.iter().enumerate() {
        let mut sum = Sum::of(&members, MEAN).await;
        sum.relay(step).await;
        let [a, b, c] = <[_; 3]>::try_from(sum.vectors()).expect("three");
        assert!(!earlier.contains(&a), "a mask covered two vectors");
        let vectors = match step % 4 {
            0 => vec![a, b],
            1 => vec![a, b.clone(), b],
            2 => vec![a, b, earlier[2].clone()],
            _ => vec![a, b, c.clone(), c],
        };
        sum.send_total(&vectors).await;
        assert!(sum.is_refused_everywhere(), "step {step}");
    }

    let shares = honest.shares(MEAN);
    let mut again = Sum::of(&members, MEAN).await;
    again.relay(usize::MAX).await;
    let others = again.shares(MEAN);
    assert!(MaskedShare::open(&shares).is_ok() && MaskedShare::open(&others).is_ok());
    let [a, b, c] = <[_; 3]>::try_from(shares).ok().expect("three");
    let mut disguised = b.clone();
    disguised.site = c.site;
    for shares in [
        vec![a.clone(), b.clone()],
        vec![a.clone(), b.clone(), disguised],
        vec![a, b, others[2].clone()],
    ] {
        assert!(MaskedShare::open(&shares).is_err());
    }
    assert_eq!(
        world.left().await,
        Vec::from_iter(before.iter().map(|it| it - 1))
    );
    world.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn sites_that_are_sent_different_plans_or_any_guess_give_no_answer() {
    let world = World::new([2, 2, 1]).await;
    let members = world.members().await;
    let of = |least: u32| run(&format!("where(r => r.age > {least}).{MEAN}"), None);
    // Two sites that had nobody in their sets would leave the third's share bare.
    let mut sum = Sum::begin(&members, [of(30), of(99), of(99)]).await;
    sum.relay(1).await;
    assert!(sum.is_refused_everywhere());

    let fit = "aggregate({ f: logistic(r => r.dx === 'y', { age: r => r.age }) })";
    let runs = [0.0, 50.0, 50.0].map(|intercept| {
        let guess = json!([{ "key": [], "metric": 0, "coefficients": [intercept, 0] }]);
        run(fit, serde_json::from_value(guess).expect("guesses"))
    });
    assert!(Sum::begin(&members, runs).await.is_refused_everywhere());
    world.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_turn_sent_again_gets_the_same_bytes_and_no_sum_is_begun_twice() {
    let world = World::new([2, 2, 1]).await;
    let members = world.members().await;
    let query = run(MEAN, None);
    let mut sum = Sum::begin(&members, [(); 3].map(|()| query.clone())).await;
    let first = sum.vectors();
    sum.send([(); 3].map(|()| Some(begin(1, query.clone()))))
        .await;
    assert_eq!(sum.vectors(), first);
    sum.relay(usize::MAX).await;
    sum.send([(); 3].map(|()| Some(begin(1, run("aggregate({ n: count() })", None)))))
        .await;
    assert!(sum.is_refused_everywhere());
    world.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_invented_site_is_not_met() {
    let [world, invented] = [World::new([2, 2, 1]).await, World::new([0, 0, 0]).await];
    let id = rand::random();
    let mut keys = Vec::new();
    for (world, name) in [&world, &world, &invented].into_iter().zip(NAMES) {
        let mut sites = world.sites.reached().iter();
        let site = sites.find(|it| it.name() == name).expect("listed");
        let Ok((Reply::Sums(SumsReply::Introduction(key)), _)) =
            tell(site, id, Turn::Join, BRIEF).await
        else {
            panic!("no key");
        };
        keys.push(key);
    }
    let members = world.members().await;
    let met = tell(members.sites[0], id, Turn::Meet(keys), BRIEF).await;
    assert!(met.is_err_and(|error| error.to_string().contains("`c`")));
    join_all([world.stop(), invented.stop()]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_messages_for_four_people_have_the_number_and_the_lengths_of_those_for_nobody() {
    let mut seen = Vec::new();
    for rare in [[2, 1, 1], [0, 0, 0]] {
        let world = World::new(rare).await;
        let members = world.members().await;
        let mut lengths = Vec::new();
        for steps in [
            "where(r => r.dx === 'x').aggregate({ n: count(), q: quantile(r => r.age, 0.5) })",
            "where(r => r.dx === 'x' && r.age < 30).aggregate({ v: variance(r => r.age) })",
            "groupBy({ dx: r => r.dx }).aggregate({ age: mean(r => r.age) })",
        ] {
            let mut sum = Sum::of(&members, steps).await;
            lengths.push(sum.relay(usize::MAX).await);
            let shares = sum.shares(steps);
            lengths.push(
                shares
                    .iter()
                    .map(|it| json!(it)["vector"].to_string().len())
                    .collect(),
            );
        }
        seen.push(lengths);
        world.stop().await;
    }
    assert_eq!(seen[0], seen[1]);
}

/// The agent lets one site alone note an answer, has that note dropped, and then tries to finish.
#[tokio::test(flavor = "multi_thread")]
async fn an_answer_cannot_be_had_and_then_forgotten() {
    let world = World::new([2, 2, 1]).await;
    let members = world.members().await;
    let steps = "aggregate({ x: sum(r => r.age) })";
    let mut sum = Sum::of(&members, steps).await;
    // The last total is the one after which a site gives its answer.
    let last = loop {
        let last = add_concealed(&sum.vectors()).expect("a total");
        sum.send([Some(Turn::Total(last.clone())), None, None])
            .await;
        if sum.vectors().is_empty() {
            break last;
        }
        let first = sum.replies.remove(0);
        sum.send([
            None,
            Some(Turn::Total(last.clone())),
            Some(Turn::Total(last.clone())),
        ])
        .await;
        sum.replies.insert(0, first);
    };
    assert!(matches!(sum.replies[..], [Ok((Reply::Answer(_), _))]));
    assert_eq!(world.result("aggregate({ n: count() })").await["n"], 90);
    sum.send([
        None,
        Some(Turn::Total(last.clone())),
        Some(Turn::Total(last)),
    ])
    .await;
    assert!(sum.is_refused_everywhere());
    assert!(world.result(steps).await["x"].is_number());
    world.stop().await;
}
