//! A node and an agent in one program: `cargo run --example two_peers`.

use liop::{Agent, Config, Logic, Node, Query};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // The node starts its sandboxes from this program, so this comes before anything else.
    liop::run_if_worker();
    tokio::runtime::Runtime::new()?.block_on(ask())
}

async fn ask() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let table = folder.path().join("loans.csv");
    let rows: String = (1..=200)
        .map(|n| format!("{},{}\n", n * 50, n % 8 == 0))
        .collect();
    std::fs::write(&table, format!("amount,late\n{rows}"))?;

    let agent = Agent::open(folder.path().join("analyst"))?;
    let config = Config::default().dataset("loans", table, &[agent.peer_id()]);
    let node = Node::start(folder.path().join("bank"), config).await?;

    let plan = "return table.where(r => r.amount >= least).aggregate({ n: count(), late: mean(r => \
         r.late ? 1 : 0) })";
    let query = Query::new(Logic::javascript(plan)).input("least", 2050);
    let answer = agent
        .peer(node.addresses()[0].clone())
        .run("loans", &query)
        .await?;
    println!(
        "{}, signed by {}",
        answer.result(),
        answer.receipt().signer()
    );
    println!("queries left: {:?}", answer.budget().columns);
    Ok(())
}
