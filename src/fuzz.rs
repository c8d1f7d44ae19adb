//! Fuzz targets for the parsers that are liop's own. `fuzz/run` links them with libFuzzer; a test
//! gives them a short run.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use serde_json::{Value, json};

use crate::base::keys::Secret;
use crate::base::logic::{Logic, code_in_place};
use crate::base::policy::Policy;
use crate::base::schema::Schema;
use crate::base::util::cbor::decode;
use crate::base::util::json_text;
use crate::node::disclosure::{self, Job, Outline, Scrutiny, Sets};
use crate::node::egress::{Egress, RawOutput};
use crate::node::private::{PrivatePlan, Scope};
use crate::node::sandbox::{ChildReply, plan_of};
use crate::node::table::Table;
use crate::protocol::proof::Proof;
use crate::protocol::receipt::{PooledReceipt, Receipt};
use crate::protocol::wire::{Ask, Question, Reply, Request, Response};
use crate::query::Plan;
use crate::stats::ranks::with_pooled_quantiles;
use crate::stats::{Guess, Partial, Round, Share, finish, registry, run_rounds};

struct Target {
    name: &'static str,
    /// What to do with an input.
    run: fn(&[u8]),
    /// Inputs to start from.
    seeds: fn() -> Vec<Vec<u8>>,
}

const TARGETS: [Target; 9] = [
    Target {
        name: "proof",
        run: proof,
        seeds: || vec![saved_proof().0.stark],
    },
    Target {
        name: "claims",
        run: claims,
        seeds: claims_seeds,
    },
    Target {
        name: "wire",
        run: wire,
        seeds: wire_seeds,
    },
    Target {
        name: "receipt",
        run: receipt,
        seeds: || RECEIPTS.map(Vec::from).into(),
    },
    Target {
        name: "share",
        run: share,
        seeds: share_seeds,
    },
    Target {
        name: "envelope",
        run: envelope,
        seeds: || vec![b"\n@LIOP{wasi_v1,Q}\r\nreturn 1\r\n@END".into()],
    },
    Target {
        name: "plan",
        run: plan_source,
        seeds: || PLANS.map(Vec::from).into(),
    },
    Target {
        name: "tree",
        run: plan_tree,
        seeds: || plans().map(|plan| json_text(&plan).into()).collect(),
    },
    Target {
        name: "reply",
        run: reply,
        seeds: reply_seeds,
    },
];
const RECEIPTS: [&str; 3] = [
    include_str!("../tests/fixtures/v1/receipt.json"),
    include_str!("../tests/fixtures/v1/private.json"),
    include_str!("../tests/fixtures/v1/pooled.json"),
];
const PLANS: [&str; 4] = [
    include_str!("../tests/fixtures/v1/plan.js"),
    "return table.where(r => r.ward.slice(0, -1).toUpperCase().includes('K') \
     || ['a', null].includes(r.note)).aggregate({ n: countDistinct(r => r.ward.length), \
     c: correlation(r => r.age ?? 1, r => -r.sex) })",
    "const k = 2; return table.groupBy({ w: r => r.ill ? r.ward : 'x' }).aggregate({ \
     s: sum(r => Math.max(r.age ** k, +r.note), { bounds: [0, 9] }), \
     q: quantile(r => r.age, 0.1) })",
    "return table.groupBy({ s: r => r.sex }).aggregate({ v: variance(r => r.age), \
     h: histogram(r => r.age, [1, 2]), f: linear(r => r.age, { s: r => r.age }) })",
];

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let columns = [
        ("age", "number"),
        ("sex", "number"),
        ("ward", "text"),
        ("ill", "boolean"),
        ("note", "any"),
    ];
    let mut schema =
        json!(columns.map(|(name, kind)| json!({ "name": name, "type": kind, "tier": "public" })));
    schema[0]["bounds"] = json!([0, 100]);
    schema[1]["categories"] = json!([0, 1]);
    Table::mock(
        serde_json::from_value::<Schema>(schema).expect("a schema"),
        40,
    )
});

fn wire(bytes: &[u8]) {
    _ = decode::<Request>(bytes);
    _ = decode::<Response>(bytes);
    if let Some(Ask {
        question: Question::Run(run),
        ..
    }) = decode(bytes)
    {
        _ = run.into_call().map(|call| call.query.digest());
    }
    if let Some(Reply::Answer(answer)) = decode(bytes) {
        _ = answer.issued.check(&Secret::new([0; 32]), "");
    }
}

fn receipt(bytes: &[u8]) {
    _ = serde_json::from_slice::<Receipt>(bytes);
    _ = serde_json::from_slice::<PooledReceipt>(bytes);
}

/// The proof in the saved receipt of a proved answer, and the share that it is of.
pub fn saved_proof() -> (Proof, Partial) {
    let receipt = include_str!("../tests/fixtures/v2/proved.json");
    let mut receipt: Value = serde_json::from_str(receipt).expect("JSON");
    let mut site = receipt["sites"][0].take();
    let share = serde_json::from_str(site["output"].as_str().expect("an output"));
    let proof = serde_json::from_value(site["proof"].take());
    (proof.expect("a proof"), share.expect("a share"))
}

fn proof(bytes: &[u8]) {
    static SAVED: LazyLock<(Proof, Partial)> = LazyLock::new(saved_proof);
    let mut proof = SAVED.0.clone();
    proof.stark = bytes.into();
    assert!(proof.check(&SAVED.1).is_err() || bytes == SAVED.0.stark);
}

/// The plan, the commitment, the totals and the share, from which a checker makes its circuit.
fn claims(bytes: &[u8]) {
    if let Ok((proof, share)) = serde_json::from_slice::<(Proof, Partial)>(bytes) {
        _ = proof.check(&share);
    }
}

fn claims_seeds() -> Vec<Vec<u8>> {
    let (mut proof, share) = saved_proof();
    proof.stark.clear();
    vec![json_text(&(proof, share)).into()]
}

/// What a lying site could sign, which no mutated receipt gets as far as.
fn share(bytes: &[u8]) {
    let Ok(shares) = serde_json::from_slice::<Vec<Partial>>(bytes) else {
        return;
    };
    let shares = shares.into_iter().enumerate().map(|(at, partial)| Share {
        site: at.to_string(),
        partial,
    });
    let mut repeated = Repeated(shares.collect());
    if let Ok(shares) = futures::executor::block_on(run_rounds(&mut repeated)) {
        _ = finish(&shares);
    }
}

/// Sites that say the same in the first two rounds, and then nothing.
struct Repeated(Vec<Share>);

impl Round for Repeated {
    type Error = crate::Error;

    async fn run(&mut self, guesses: Option<Vec<Guess>>) -> crate::Result<Vec<Share>> {
        Ok(if guesses.is_none() {
            self.0.clone()
        } else {
            std::mem::take(&mut self.0)
        })
    }
}

fn envelope(bytes: &[u8]) {
    let Ok(text) = str::from_utf8(bytes) else {
        return;
    };
    assert!(code_in_place(text).lines().count() <= text.lines().count());
    assert_eq!(
        Logic::javascript(text).image_id(),
        Logic::javascript(format!(" {text}\n")).image_id()
    );
}

fn plan_source(bytes: &[u8]) {
    // Deep nesting overflows the stack of Boa's parser, which is why a node parses in a child.
    if let Some(code) = str::from_utf8(bytes).ok().filter(|code| code.len() < 500) {
        _ = plan_of(code, &TABLE.schema).map(|plan| run(&plan));
    }
}

/// A plan as a vetting child that was taken over could send it.
fn plan_tree(bytes: &[u8]) {
    if let Some(plan) = serde_json::from_slice::<Plan>(bytes)
        .ok()
        .filter(|plan| registry::check(plan, &TABLE.schema).is_ok())
    {
        run(&plan);
    }
}

fn reply(bytes: &[u8]) {
    static EGRESS: LazyLock<Egress> =
        LazyLock::new(|| Egress::new(&Policy::default(), &TABLE.schema, 40, None).expect("rules"));
    let text = postcard::from_bytes::<ChildReply>(bytes)
        .ok()
        .and_then(|ran| ran.output.ok());
    if let Some(text) = text.or_else(|| String::from_utf8(bytes.into()).ok()) {
        _ = EGRESS.release(RawOutput::new(text), &Secret::new([0; 32]));
    }
}

/// The plan's shares in guarded and in private mode.
fn run(plan: &Plan) -> Vec<Partial> {
    let deadline = Instant::now() + Duration::from_secs(5);
    let job = Job {
        plan: &registry::check(plan, &TABLE.schema).expect("it was checked"),
        sets: &Sets::new(TABLE.clone().into()),
        min_cell: 2,
        deadline,
        guesses: Some(&[]),
    };
    _ = Outline::of(plan, &TABLE.schema);
    let exact = disclosure::run(&job, Scrutiny::SmallCells)
        .ok()
        .map(|disclosed| disclosed.partial().clone());
    let private = PrivatePlan::new(
        plan,
        &TABLE.schema,
        &Policy::default(),
        Some(1.0),
        Scope::Alone,
    )
    .ok();
    let noisy = private.map(|plan| {
        plan.run(&TABLE, None, &|_| true, &mut ChaCha8Rng::seed_from_u64(0))
            .expect("nothing fails once it is paid for")
    });
    if let Some(partial) = &exact {
        finish(&Share::only(partial.clone())).expect("a node's own share merges");
    }
    exact.into_iter().chain(noisy).collect()
}

fn plans() -> impl Iterator<Item = Plan> {
    PLANS
        .iter()
        .map(|code| plan_of(code, &TABLE.schema).expect(code))
}

fn wire_seeds() -> Vec<Vec<u8>> {
    let all: Value =
        serde_json::from_str(include_str!("../tests/fixtures/v1/wire.json")).expect("JSON");
    let lists = all
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(_, list)| list.as_array());
    lists
        .flatten()
        .filter_map(|message| hex::decode(message.as_str()?).ok())
        .collect()
}

fn share_seeds() -> Vec<Vec<u8>> {
    let shares = plans()
        .flat_map(|plan| [with_pooled_quantiles(&plan), plan])
        .flat_map(|plan| run(&plan))
        .map(|share| json_text(&[&share, &share]).into_bytes());
    shares.filter(|share| share.len() < 8000).collect()
}

fn reply_seeds() -> Vec<Vec<u8>> {
    let output = concat!(
        r#"{"n":[1.5,-2e30],"a":"4111 1111 1111 1111, +44 20 7946 0958","#,
        r#""b":"{\"c\":\"GB82 WEST 1234 é@x.org 10.0.0.1\"}"}"#,
    );
    let ran = ChildReply {
        output: Ok(output.into()),
        fuel: 1,
        console: vec!["line".into()],
    };
    vec![postcard::to_stdvec(&ran).expect("encodes"), output.into()]
}

#[cfg(fuzzing)]
mod entry {
    use super::*;

    static CHOSEN: LazyLock<Target> = LazyLock::new(|| {
        let name = std::env::var("TARGET").expect("TARGET names a target");
        TARGETS
            .into_iter()
            .find(|target| target.name == name)
            .expect("a known target")
    });

    #[unsafe(no_mangle)]
    extern "C" fn LLVMFuzzerInitialize() -> i32 {
        let corpus = std::env::var("CORPUS").expect("CORPUS names a folder");
        for (at, seed) in (CHOSEN.seeds)().iter().enumerate() {
            std::fs::write(format!("{corpus}/seed{at}"), seed).expect("written");
        }
        0
    }

    #[unsafe(no_mangle)]
    unsafe extern "C" fn LLVMFuzzerTestOneInput(data: *const u8, size: usize) -> i32 {
        // SAFETY: libFuzzer passes that many bytes, which live for the call.
        (CHOSEN.run)(unsafe { std::slice::from_raw_parts(data, size) });
        0
    }
}

#[test]
fn no_target_panics_on_its_seeds_with_a_few_bytes_changed() {
    use rand::RngExt;
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for Target { name, run, seeds } in TARGETS {
        assert!(!seeds().is_empty(), "{name}");
        for seed in seeds().iter().flat_map(|seed| [seed; 20]) {
            let mut changed = seed.clone();
            for _ in 0..rng.random_range(0..3) {
                changed[rng.random_range(0..seed.len())] = seed[rng.random_range(0..seed.len())];
            }
            run(&changed);
        }
    }
}
