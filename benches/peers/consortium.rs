//! A Table 1 through secure sums, beside the same from open shares.

use std::time::Instant;

use liop::{Agent, Query, Table1};

use crate::harness::*;
use crate::rig::*;

const ROWS_AT_A_SITE: usize = 10_000;
/// The sites, and the agents that ask them in turn. Each is new to the sites, and is not trusted.
const CASES: [(usize, usize); 2] = [(10, 3), (50, 1)];

/// The medians of an agent's first table, and of its second.
struct Times {
    first: f64,
    later: f64,
}

pub async fn consortium(world: &World) {
    for (sites, agents) in CASES {
        let open = measure(world, sites, agents, false).await;
        let masked = measure(world, sites, agents, true).await;
        let work = format!("Table 1 over a consortium of {sites} sites of {ROWS_AT_A_SITE} rows");
        let first = format!("{work}, with its keys");
        row(&first, masked.first, "open shares", open.first, "ms");
        let later = format!("{work}, by another column");
        row(&later, masked.later, "open shares", open.later, "ms");
    }
}

async fn measure(world: &World, sites: usize, agents: usize, is_masked: bool) -> Times {
    let name = format!("{sites}-{is_masked}");
    let agents = (0..agents).map(|at| Agent::open(world.path(&format!("analyst{at}-{name}"))));
    let agents: Vec<_> = agents.map(|agent| agent.expect("a home")).collect();
    let allowed: Vec<_> = agents.iter().map(|it| it.peer_id().to_string()).collect();
    let homes: Vec<_> = (0..sites).map(|at| format!("site{at}-{name}")).collect();
    let mut rules = format!("allow = {allowed:?}\n");
    if is_masked {
        rules += &world.consortium(&Vec::from_iter(homes.iter().map(String::as_str)));
    }
    let table = std::fs::read_to_string(table(world, sites * ROWS_AT_A_SITE, "csv"));
    let table = table.expect("a table");
    let lines: Vec<_> = table.lines().collect();
    let mut nodes = Vec::new();
    for (home, rows) in homes.iter().zip(lines[1..].chunks(ROWS_AT_A_SITE)) {
        let path = world.write(
            &format!("{home}.csv"),
            format!("{}\n{}", lines[0], rows.join("\n")),
        );
        let config = format!("[[dataset]]\nname = 'd'\npath = '{path}'\n{rules}");
        let config = world.write(&format!("{home}.toml"), config);
        nodes.push(world.start(home, &["serve", "--config", &config]));
    }
    let mut times = [Vec::new(), Vec::new()];
    for mut agent in agents {
        for node in &nodes {
            agent = agent.peer(node.address().parse().expect("an address"));
        }
        let found = agent.find("d").await.expect("found");
        for (by, times) in ["sex", "smoker"].into_iter().zip(&mut times) {
            let query = Query::new(Table1::new().by(by).into());
            let start = Instant::now();
            let receipt = found
                .run(&query)
                .await
                .expect("asked")
                .merge()
                .expect("merged");
            times.push(ms_since(start));
            let groups = &receipt.result().expect("a table")["groups"];
            let people = [0, 1].map(|at| groups[at]["n"].as_u64().expect("a count"));
            assert_eq!(people[0] + people[1], (sites * ROWS_AT_A_SITE) as u64);
        }
    }
    let [first, later] = times.map(median);
    Times { first, later }
}
