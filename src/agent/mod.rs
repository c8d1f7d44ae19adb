//! The asking side: finds datasets, sends logic, and checks what comes back.
//!
//! A dry run needs a sandbox, which this layer lacks. With the feature `node`, the node's layer
//! gives [`Site`] its `rehearse`; without it, `no_sandbox` does.

mod agreement;
mod answer;
mod asking;
mod consortium;
mod doctor;
pub(crate) mod guide;
mod handle;
mod known;
mod link;
mod lookup;
#[cfg(not(feature = "node"))]
mod no_sandbox;
pub(crate) mod paper;
mod pooled;
mod proofs;
mod receipts;
pub(crate) mod report;
mod roll_call;
mod route;
mod search;
mod site;
mod sites;
mod study;
#[cfg(all(test, feature = "node"))]
mod tests;

pub use answer::{Rehearsal, VerifiedAnswer};
pub(crate) use doctor::Step;
pub use handle::Agent;
pub use link::WAITING;
pub use pooled::Pooled;
pub(crate) use proofs::ScriptChecker;
pub(crate) use receipts::{Receipts, confirmed, save_receipt};
pub(crate) use route::{Route, default_home, parse_address};
pub use site::Site;
pub use sites::Sites;
