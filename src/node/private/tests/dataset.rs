//! What the tests share: a table under a policy, and ways to ask it.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use crate::base::policy::{Mode, Policy};
use crate::node::private::{PrivatePlan, Scope};
use crate::node::sandbox::plan_of;
use crate::node::sources::Reading;
use crate::node::table::Table;
use crate::stats::{Finished, Partial, Share, finish};

pub struct Dataset {
    pub table: Table,
    pub policy: Policy,
    pub scope: Scope,
}

impl Dataset {
    /// The first column is `who`, and names the person if `has_person`.
    pub fn new(csv: &str, has_person: bool) -> Self {
        let person = has_person.then(|| "who".to_owned());
        let reading = Reading {
            private: true,
            person: person.clone(),
            one_row_per_person: !has_person,
            ..Reading::default()
        };
        let mut policy = Policy {
            mode: Mode::Private,
            person,
            ..Policy::default()
        };
        policy.budget.epsilon_per_query = Some(1e6);
        Self {
            table: Table::from_csv(csv, &reading).expect("loads"),
            policy,
            scope: Scope::Alone,
        }
    }

    /// `chain` is what follows `table.`.
    pub fn plan(&self, chain: &str, epsilon: f64) -> PrivatePlan {
        let schema = &self.table.schema;
        let plan = plan_of(&format!("return table.{chain}"), schema).expect(chain);
        PrivatePlan::new(&plan, schema, &self.policy, Some(epsilon), self.scope).expect(chain)
    }

    pub fn run(&self, plan: &PrivatePlan, rng: &mut ChaCha8Rng) -> Partial {
        plan.run(&self.table, Some(&self.table.columns[0]), &|_| true, rng)
            .expect("ran")
    }

    pub fn answer(&self, plan: &PrivatePlan, rng: &mut ChaCha8Rng) -> Finished {
        finish(&Share::only(self.run(plan, rng))).expect("merged")
    }
}

pub fn seeded(seed: u64) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(seed)
}

pub fn normal(rng: &mut ChaCha8Rng) -> f64 {
    (0..12).map(|_| rng.random::<f64>()).sum::<f64>() - 6.0
}

pub fn number(value: &Value, pointer: &str) -> Option<f64> {
    value.pointer(pointer).expect(pointer).as_f64()
}
