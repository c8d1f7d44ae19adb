//! Real proofs, and what a node that signs whatever it likes can make of one.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::Rig;
use crate::agent::ScriptChecker;
use crate::base::keys::{Identity, Secret};
use crate::base::logic::{Logic, Query};
use crate::base::shape::Shape;
use crate::base::util::{json_text, sha256_hex};
use crate::fuzz::saved_proof;
use crate::node::proof::Prover;
use crate::protocol::proof::Proof;
use crate::protocol::receipt::{Asked, Issued, Journal, PooledReceipt, Receipt, Rounds, Sent};
use crate::stats::Partial;
use crate::study::{Given, Program, Progress};
use crate::testing::worker;

const SAVED: &str = include_str!("../../../../tests/fixtures/v2/proved.json");

fn holds(proof: Value, share: Value) -> bool {
    let proof: Proof = serde_json::from_value(proof).expect("a proof");
    let share: Partial = serde_json::from_value(share).expect("a share");
    proof.check(&share).is_ok()
}

/// The pointer of the first part of `whole` that is `wanted`.
fn place_of(whole: &Value, wanted: &Value) -> Option<String> {
    let parts: Vec<(String, _)> = match whole {
        _ if whole == wanted => return Some(String::new()),
        Value::Array(items) => (0..).map(|at| at.to_string()).zip(items).collect(),
        Value::Object(fields) => fields.keys().cloned().zip(fields.values()).collect(),
        _ => Vec::new(),
    };
    let mut parts = parts.into_iter();
    parts.find_map(|(name, part)| Some(format!("/{name}{}", place_of(part, wanted)?)))
}

#[test]
fn a_proof_holds_for_no_other_result_constant_group_or_commitment() {
    let (proof, share) = saved_proof();
    let both = json!({ "proof": proof, "share": share });
    assert!(holds(both["proof"].clone(), both["share"].clone()));
    let count = both["share"]["groups"][0]["states"][0]["count"]
        .as_u64()
        .expect("a count");
    let total = place_of(&both, &json!(count.to_string())).expect("its total");
    let constant = place_of(&both, &json!({ "Constant": 50.0 })).expect("the constant");
    let shown = "/share/groups/0/states/0/count";
    let changes: [&[(&str, Value)]; 8] = [
        &[(shown, json!(count + 1))],
        &[
            (shown, json!(count + 1)),
            (&total, json!((count + 1).to_string())),
        ],
        &[(&constant, json!({ "Constant": 51 }))],
        &[("/share/groups/0/key/0", json!("day"))],
        &[("/proof/commitment/columns/0/digest/3", json!(1))],
        &[("/proof/commitment/rows/0", json!(1))],
        &[("/proof/commitment/size/steps", json!(512))],
        &[("/proof/commitment/columns/0/encoding/numbers/low", json!(1))],
    ];
    for change in changes {
        let mut changed = both.clone();
        for (place, value) in change {
            *changed.pointer_mut(place).expect(place) = value.clone();
        }
        assert!(
            !holds(changed["proof"].take(), changed["share"].take()),
            "{change:?}"
        );
    }
}

#[test]
fn an_altered_proof_is_refused_and_never_panics() {
    let (proof, share) = saved_proof();
    let mut rng = ChaCha8Rng::seed_from_u64(3);
    let length = proof.stark.len();
    for turn in 0..40 {
        let mut altered = proof.clone();
        match turn % 4 {
            0 => altered.stark.truncate(rng.random_range(0..length)),
            1 => altered.stark.push(rng.random()),
            2 => altered.stark[length - 1 - turn / 4] ^= 1,
            _ => altered.stark[rng.random_range(0..length)] ^= 1 << rng.random_range(0..8),
        }
        assert!(altered.check(&share).is_err(), "turn {turn}");
    }
}

/// Proves what `change` leaves of a plan's share.
fn prove(rig: &Rig, steps: &str, change: fn(&mut Partial)) -> crate::Result<(Proof, Partial)> {
    let plan = rig.plan(steps)?;
    let mut share = rig.share(&plan, 5).expect("a share");
    change(&mut share);
    let place = Prover::new(4096, 2).place().map_err(|it| it.told(true))?;
    let proof = place.prove(&plan, &rig.committed, &mut share);
    Ok((proof?, share))
}

fn leave_a_group_out(share: &mut Partial) {
    share.groups.pop();
    share.may_lack_groups = true;
}

/// A node's own key, and one proof that it has made.
struct Liar {
    rig: Rig,
    node: Identity,
    journal: Journal,
    proof: Proof,
    share: Partial,
}

impl Liar {
    const PROVED: &str = "where(r => r.x > 100).aggregate({ n: count() })";

    fn new() -> Self {
        let rows: String = (0..200).map(|row| format!("{row}\n")).collect();
        let rig = Rig::new(
            &format!("x\n{rows}"),
            "x = { bounds = [0, 255], decimals = 0 }",
        );
        let (proof, share) = prove(&rig, Self::PROVED, |_| ()).expect("proved");
        let saved: Value = serde_json::from_str(SAVED).expect("JSON");
        let node = Identity::ephemeral();
        let journal = Journal {
            node: node.peer_id(),
            agent: node.peer_id(),
            step_hash: None,
            commitment: Some(rig.committed.commitment.id()),
            ..serde_json::from_value(saved["sites"][0]["journal"].clone()).expect("a journal")
        };
        Self {
            rig,
            node,
            journal,
            proof,
            share,
        }
    }

    /// Signs its share as the answer to `query`.
    fn answer(&self, query: &Query, proof: Option<&Proof>) -> crate::Result<Receipt> {
        let output = json_text(&self.share);
        let journal = Journal {
            image_id: query.logic.image_id(),
            query_hash: query.digest(),
            output_hash: sha256_hex(&output),
            ..self.journal.clone()
        };
        let key = Secret::new([1; 32]);
        let issued = Issued {
            proof: proof.map(json_text),
            ..Issued::new(&journal, query.inputs_json(), &output, &key, &self.node)?
        };
        issued.check(&key, &journal.image_id)
    }

    fn pooled(&self, query: &Query, rounds: Rounds) -> crate::Result<PooledReceipt> {
        let site = self.answer(query, Some(&self.proof))?;
        let mut receipt = PooledReceipt::new(vec![site], rounds, vec![], vec![], &self.node)?;
        assert!(!receipt.is_proved() || query.logic.study()?.is_some());
        ScriptChecker::confirm(&mut receipt, Some(worker()))?;
        Ok(receipt)
    }
}

#[test]
fn a_true_proof_of_another_plan_is_no_answer() {
    let mut liar = Liar::new();
    let of_script = |liar: &Liar, code: &str| {
        let query = Query::new(Logic::javascript(code));
        let rounds = Rounds {
            script: Some(Sent::of(&query)),
            ..Rounds::default()
        };
        liar.pooled(&query, rounds)
            .map(|receipt| receipt.is_proved())
    };
    let code = format!("return table.{}", Liar::PROVED);
    assert_eq!(of_script(&liar, &code), Ok(true));
    for other in [&code.replace("100", "150"), "return { n: records.length }"] {
        let told = of_script(&liar, other).expect_err(other).to_string();
        assert!(told.contains("of other plans"), "{told}");
    }
    let bare = liar.answer(&Query::new(Logic::javascript(code)), None);
    assert!(
        bare.expect_err("no proof")
            .to_string()
            .contains("lacks its proof")
    );

    // It says that this is the one step of a study, whose hash anybody can work out.
    let query = Query::new(Logic::sql("select count(*) as n from d where x > 150"));
    let shape = Shape {
        dataset: "d".into(),
        columns: liar.proof.commitment.schema(),
        ..Default::default()
    };
    let study = query.logic.study().ok().flatten().expect("a study");
    let program = Program::compile_apart(study, &shape, &query.inputs);
    let given = Given::new(shape.clone(), [liar.node.peer_id().to_string()]);
    let Ok(Progress::Ask(step)) = given.progress(&program.expect("compiled")) else {
        panic!("it asks a plan");
    };
    liar.journal.step_hash = Some(given.hash_with(&step));
    let rounds = Rounds {
        study: Some(Asked {
            logic: Sent::of(&query).logic,
            shape,
        }),
        ..Rounds::default()
    };
    let told = liar.pooled(&query, rounds).expect_err("another plan");
    assert!(told.to_string().contains("proved another plan"), "{told}");
}

#[test]
fn the_one_row_of_a_plan_with_no_keys_cannot_be_left_out() {
    let told = prove(&Liar::new().rig, Liar::PROVED, leave_a_group_out).map(drop);
    assert!(told.expect_err("no row").to_string().contains("shape"));
}

#[test]
fn a_group_cannot_be_left_out_after_an_earlier_step_has_listed_it() {
    let mut liar = Liar::new();
    let steps = "groupBy({ high: r => r.x > 100 }).aggregate({ n: count() })";
    let query = Query::new(Logic::javascript(format!("return table.{steps}")));
    let [whole, holed] = [|_: &mut Partial| (), leave_a_group_out].map(|change| {
        (liar.proof, liar.share) = prove(&liar.rig, steps, change).expect("proved");
        [liar
            .answer(&query, Some(&liar.proof))
            .expect("a true proof")]
    });
    let check = |rounds: &[&[Receipt]]| {
        let script = Sent::of(&query).script(rounds, Default::default(), String::new());
        script.map(drop).map_err(|error| error.to_string())
    };
    assert_eq!(check(&[&holed, &whole]), Ok(()));
    let told = check(&[&whole, &holed]).expect_err("a group went");
    assert!(told.contains("left out a group"), "{told}");
}

#[test]
fn the_saved_receipt_is_still_proved() {
    let receipt = PooledReceipt::from_json(SAVED.as_bytes()).expect("verifies");
    assert!(receipt.is_proved());
}

#[test]
fn proofs_take_no_more_than_their_share_of_the_workers() {
    let prover = Prover::new(4096, 4);
    let places = [prover.place().ok(), prover.place().ok()];
    assert!(places.iter().all(Option::is_some) && prover.place().is_err());
    drop(places);
    assert!(prover.place().is_ok());
}
