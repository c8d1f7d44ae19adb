//! A proof as it stands in a receipt, and how it is checked.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::air::Statement;
use super::circuit::Circuit;
use super::claims::Claims;
use super::stark::{self, Config};
use crate::base::commitment::Commitment;
use crate::base::error::{Error, Result};
use crate::base::util::{base64_bytes, json_text};
use crate::query::Plan;
use crate::stats::Partial;

const FORMAT: &str = "liop-proof-1";
/// That of the widest circuit has less.
const MAX_STARK_BYTES: usize = 9 << 20;

/// That one share is the true result of a plan over a committed table.
///
/// The plan is the node's word. Whoever checks the proof must also know that it is the query's.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Proof {
    format: String,
    pub commitment: Commitment,
    pub plan: Plan,
    /// The share's numbers as exact integers. Some are too long for a number in JSON.
    totals: Vec<String>,
    #[serde(with = "base64_bytes")]
    pub stark: Vec<u8>,
}

impl Proof {
    /// All of a proof but its STARK.
    pub fn unfinished(commitment: Commitment, plan: Plan, totals: &[u128]) -> Self {
        Self {
            format: FORMAT.into(),
            commitment,
            plan,
            totals: totals.iter().map(u128::to_string).collect(),
            stark: Vec::new(),
        }
    }

    /// The proof system, bound to all from which the constraints follow.
    pub fn config(&self, share: &Partial) -> Config {
        let statement = (FORMAT, &self.commitment, &self.plan, share, &self.totals);
        stark::config(&Sha256::digest(json_text(&statement)))
    }

    pub fn check(&self, share: &Partial) -> Result<()> {
        if self.format != FORMAT {
            return Err(Error::bad_receipt(
                "its proof is from a later release of liop",
            ));
        }
        let fails = |why: &dyn std::fmt::Display| {
            Error::bad_receipt(format!("its proof does not hold: {why}"))
        };
        let totals = self.totals.iter().map(|text| {
            let total: u128 = text.parse().ok()?;
            (total.to_string() == *text).then_some(total)
        });
        let totals: Option<Vec<_>> = totals.collect();
        let is_sound = self.commitment.is_well_formed() && self.stark.len() <= MAX_STARK_BYTES;
        let totals = totals
            .filter(|_| is_sound)
            .ok_or_else(|| fails(&"it is malformed"))?;
        let size = self.commitment.size;
        let claims = Claims::new(&self.plan, &self.commitment, share);
        let mut claims = claims.map_err(|error| fails(&error))?;
        let circuit = Circuit::new(&mut claims, size).map_err(|error| fails(&error))?;
        let statement = Statement::new(&circuit, &self.commitment, &totals)
            .ok_or_else(|| fails(&"no table of this size has such totals"))?;
        let is_true = stark::holds(&self.stark, size.steps, |proof| {
            p3_uni_stark::verify(&self.config(share), &statement, proof, &[]).is_ok()
        });
        if !is_true {
            return Err(fails(&"it is not of this answer over the committed table"));
        }
        let proved = claims.restate(share, &totals);
        if json_text(&proved.map_err(|error| fails(&error))?) != json_text(share) {
            return Err(fails(&"the answer has other numbers than were proved"));
        }
        Ok(())
    }
}

impl std::fmt::Debug for Proof {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Proof")
            .field("commitment", &self.commitment.id())
            .finish_non_exhaustive()
    }
}
