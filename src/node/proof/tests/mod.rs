mod agreement;
mod forgeries;
mod saved;

use std::time::{Duration, Instant};

use p3_matrix::dense::RowMajorMatrix;

use crate::base::keys::Secret;
use crate::node::disclosure::{self, Job, Scrutiny, Sets};
use crate::node::sandbox::plan_of;
use crate::node::sources::Reading;
use crate::node::table::{Committed, Table};
use crate::protocol::proof::Statement;
use crate::protocol::proof::stark::Val;
use crate::query::Plan;
use crate::stats::{Partial, registry};

struct Rig {
    sets: Sets,
    committed: Committed,
}

impl Rig {
    /// `rules` are those under `[dataset.columns]`.
    fn new(csv: &str, rules: &str) -> Self {
        let reading = Reading {
            columns: toml::from_str(rules).expect("rules"),
            ..Reading::default()
        };
        let table = Table::from_csv(csv, &reading).expect("loads");
        Self {
            committed: Committed::new(&table, &reading.columns, &Secret::new([7; 32]))
                .expect("fits"),
            sets: Sets::new(table.into()),
        }
    }

    fn plan(&self, steps: &str) -> crate::Result<Plan> {
        plan_of(&format!("return table.{steps}"), &self.sets.table.schema)
    }

    /// What the engine gives, without the cells of fewer than `min_cell` people.
    fn share(&self, plan: &Plan, min_cell: u64) -> Option<Partial> {
        let job = Job {
            plan: &registry::check(plan, &self.sets.table.schema).ok()?,
            sets: &self.sets,
            min_cell,
            deadline: Instant::now() + Duration::from_secs(600),
            guesses: Some(&[]),
        };
        let disclosed = disclosure::run(&job, Scrutiny::SmallCells).ok()?;
        Some(disclosed.partial().clone())
    }
}

fn meets(statement: &Statement, trace: &RowMajorMatrix<Val>) -> bool {
    p3_air::check_all_constraints(statement, trace, &[], Some(1)).is_ok()
}
