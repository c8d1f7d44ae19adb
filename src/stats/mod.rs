//! The statistics that a plan may ask for, their mergeable states, and the results made from those.
//!
//! A scan gives a [`Partial`], the state of each metric in each group. One partial, or one from
//! each site, is turned into a result by [`finish`].

pub mod additive;
mod batch;
pub mod bins;
pub mod curves;
mod erased;
pub mod fit;
pub mod fixed;
mod join;
mod merge;
mod model;
pub mod moments;
mod notes;
mod of_moments;
mod partial;
pub mod private;
pub mod ranks;
pub mod registry;
mod rounds;
mod state;
mod statistic;
mod statistics;

pub use batch::{Fault, NULL, Selection, as_number, flag, identity, is_null};
pub use erased::{Accumulators, AnyStatistic};
pub use merge::{Finished, attach_capped, finish};
pub use notes::{CAPPED, INCOMPLETE, Note};
pub use partial::{Group, Guess, Output, Partial, Share};
pub use rounds::{FIT_ROUNDS, Round, run_rounds};
pub use state::State;
pub use statistic::{Arguments, RestsOn};
