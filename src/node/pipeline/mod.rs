//! The one way from a request to an answer. It knows no socket.
//!
//! Each state consumes the one before, and only its own step can make it:
//!
//! ```no_run
//! # use liop::pipeline_states::*;
//! fn steps(admitted: Admitted, trail: &mut Trail) -> Result<Answer, Refusal> {
//!     let vetted = Vetted::new(admitted, trail)?;
//!     let approved = Approved::new(vetted, trail)?;
//!     let paid = Paid::new(approved, trail)?;
//!     let computed = Computed::new(paid, trail);
//!     let released = Released::new(computed, trail)?;
//!     Recorded::new(released, trail).map(Recorded::into_answer)
//! }
//! ```
//!
//! A query cannot be paid for, and so cannot run, before it is approved:
//!
//! ```compile_fail,E0308
//! # use liop::pipeline_states::*;
//! fn steps(vetted: Vetted, trail: &mut Trail) {
//!     let paid = Paid::new(vetted, trail);
//! }
//! ```
//!
//! It cannot run unpaid, or twice for one payment:
//!
//! ```compile_fail,E0308
//! # use liop::pipeline_states::*;
//! fn steps(approved: Approved, trail: &mut Trail) {
//!     let computed = Computed::new(approved, trail);
//! }
//! ```
//!
//! ```compile_fail,E0382
//! # use liop::pipeline_states::*;
//! fn steps(paid: Paid, trail: &mut Trail) {
//!     let first = Computed::new(paid, trail);
//!     let second = Computed::new(paid, trail);
//! }
//! ```
//!
//! What it computed cannot be recorded unless it was released, and has no signed answer unless it
//! was recorded:
//!
//! ```compile_fail,E0308
//! # use liop::pipeline_states::*;
//! fn steps(computed: Computed, trail: &mut Trail) {
//!     let recorded = Recorded::new(computed, trail);
//! }
//! ```
//!
//! ```compile_fail,E0308
//! # use liop::pipeline_states::*;
//! fn steps(released: Released) -> Answer {
//!     Recorded::into_answer(released)
//! }
//! ```

#![allow(
    missing_debug_implementations,
    reason = "the states are public only for the examples above"
)]

mod admitted;
mod answer;
mod approved;
mod background;
mod claims;
mod computed;
mod egress;
mod held;
mod joint;
mod order;
mod origin;
mod paid;
mod proving;
mod recorded;
mod released;
mod replay;
mod request;
mod rules;
mod server;
mod split;
mod study;
mod trail;
mod turns;
mod vetted;

pub use origin::Origin;
pub use replay::{Replayed, replay};
pub use server::Server;

/// What the examples above name. It is no part of the library's interface.
#[doc(hidden)]
pub mod states {
    pub use super::admitted::Admitted;
    pub use super::approved::Approved;
    pub use super::computed::Computed;
    pub use super::paid::Paid;
    pub use super::recorded::Recorded;
    pub use super::released::Released;
    pub use super::trail::Trail;
    pub use super::vetted::Vetted;
    pub use crate::node::refusal::Refusal;
    pub use crate::protocol::wire::Answer;
}
