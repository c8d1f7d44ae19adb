//! Receipts: who answered what to which logic. Without a proof, they show only that it said so.

mod file;
mod joined;
mod journal;
mod pooled;
mod proved;
mod seal;
mod single;
mod steps;
mod strict;
mod study;
mod version;

pub(crate) use file::AnyReceipt;
pub use journal::{Form, PrivacyCost};
pub(crate) use journal::{Journal, Reading, Spent};
pub(crate) use pooled::Rounds;
pub use pooled::{Hole, PooledReceipt};
pub(crate) use proved::{Script, Sent};
pub(crate) use single::Issued;
pub use single::Receipt;
pub(crate) use steps::{Answers, MAX_STEPS, Progress};
#[cfg(feature = "node")]
pub(crate) use steps::{Gives, Step, answer_of};
pub(crate) use study::{Asked, reply_to};
