//! The steward's side of a node: its records, and the actions that change them, whether the node
//! runs or not.

mod actions;
mod approvals;
mod budgets;
pub mod control;
mod granting;
mod health;
mod question;
mod records;
mod recovery;
mod register;
mod review;
mod status;
mod waiting;

pub use actions::Action;
pub use approvals::{Clearance, Widening};
pub use budgets::{Spending, TopUp};
pub use health::Health;
pub use question::{question, read_plan};
pub use records::{Keeper, Records};
pub use recovery::{Loss, Outcome, repair};
pub use register::{Account, Listed, Register, never_served};
pub use review::{Decided, Decision, Verdict};
pub use status::{AgentStatus, DatasetStatus, Status};
pub use waiting::{Asking, HeldOutcome, HeldOutput, HeldRun, Stage, Waiting};
