//! The parts of an answer's budget that go to counting people, and to capping their rows.

use super::design::{Design, Source};
use super::keys::Keys;
use crate::base::policy::{Policy, Privacy};
use crate::query::Plan;
use crate::stats::private::{Sensitivity, Step, StepKind, Weight};

/// Of the sizes of groups: where they are released or decide the keys, and where they only hide.
const SIZES: Weight = Weight::new(20.0, 10.0);
const SIZES_TO_HIDE: Weight = Weight::new(8.0, 4.0);
/// These are in proportion to the steps before them. The first is the least that sizes get.
const LEAST_FOR_SIZES: Weight = Weight::new(1.0 / 8.0, 1.0 / 30.0);
const FOR_LEFT_OUT: Weight = Weight::new(1.0 / 4.0, 1.0 / 8.0);
const FOR_CAP: Weight = Weight::new(1.0 / 9.0, 1.0 / 16.0);

/// The weights of the steps that are about people and groups, for those that are taken.
#[derive(Default)]
pub struct Shares {
    pub sizes: Option<Weight>,
    pub cap: Option<Weight>,
    pub left_out: Option<Weight>,
}

impl Shares {
    /// Adds these steps to the design's own.
    pub fn new(
        steps: &mut Vec<Step>,
        plan: &Plan,
        design: &Design,
        keys: &Keys,
        policy: &Policy,
    ) -> Self {
        let mut shares = Self::default();
        let on_rows = total(steps);
        let is_found = keys.declared().is_none();
        let counts_people = design.sources.contains(&Source::Sizes);
        if counts_people || !plan.keys.is_empty() {
            let mut weight = if counts_people || is_found {
                SIZES
            } else {
                SIZES_TO_HIDE
            };
            if !plan.keys.is_empty() {
                weight = weight.max(on_rows.times(LEAST_FOR_SIZES));
            }
            let kind = if is_found {
                StepKind::Laplace
            } else {
                StepKind::Noise(Sensitivity::ONE)
            };
            steps.push(Step { weight, kind });
            shares.sizes = Some(weight);
        }
        let reads_rows = design.reads_rows();
        if !policy.people_may_repeat() || (!reads_rows && plan.keys.is_empty()) {
            return shares;
        }
        let chooses_cap = policy.privacy.rows_per_person == Privacy::MOST_ROWS;
        if chooses_cap && reads_rows {
            // People above a chosen cap are in none of the steps on rows. So this step, in which
            // nobody else is, can spend all of those steps' shares again.
            shares.left_out = Some(on_rows);
        } else {
            let weight = total(steps).times(FOR_LEFT_OUT);
            steps.push(Step {
                weight,
                kind: StepKind::Noise(Sensitivity::ONE),
            });
            shares.left_out = Some(weight);
        }
        if chooses_cap {
            let weight = total(steps).times(FOR_CAP);
            steps.push(Step::choice(weight));
            shares.cap = Some(weight);
        }
        shares
    }
}

fn total(steps: &[Step]) -> Weight {
    steps.iter().map(|step| step.weight).sum()
}
