//! A table in memory, as Arrow columns, and the parts of it that sandboxes get.

mod columns;
mod committed;
mod frame;
mod levels;
mod mock;
mod spellings;

pub use columns::{Column, PSEUDONYM_MARK, Related, Table, dictionary};
pub use committed::Committed;
pub use frame::{Frame, FrameValues};
pub use spellings::{FEWEST_TO_TELL_OF, Spellings};
