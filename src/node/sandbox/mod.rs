//! Runs strangers' code. None of it is run, or even parsed, in the node's own process.
//!
//! In the node: `runner`, `split`, `task`, `gate`, `guardian`, `pool` and `template`.
//! In the jail: `worker`, `jail`, `usual`, `vet`, `js` and `wasm`.
//! Both sides know `protocol`, `notes` and `habits`.

mod gate;
mod guardian;
mod habits;
mod jail;
mod js;
mod notes;
mod pool;
mod protocol;
mod runner;
mod split;
mod task;
mod template;
mod usual;
mod vet;
mod wasm;
mod worker;

pub use gate::Gate;
pub use guardian::{Vetted, Work};
pub use notes::Charged;
pub use runner::{Outcome, Sandbox};
pub use split::{Oracle, Unsplit};
pub use task::Task;
pub use worker::run_if_worker;
#[cfg(any(test, fuzzing))]
pub use {protocol::Ran as ChildReply, vet::plan_of};
