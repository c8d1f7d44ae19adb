//! The disclosure rules for a table whose rows lie at several sites.
//!
//! Every site runs this code in step. It pools totals that only the sites can read, and decides
//! from those alone, so all reach one verdict. What only a site can check, such as its own people's
//! leverage, comes back as a veto that is pooled in the same way.
//!
//! The agent carries the totals, and sees their number and their lengths. So those may follow from
//! the plan, the agent's earlier plans and the [`facts`] of whole columns, and from nothing else.
//! Where the verdict so far makes a number needless, the sites give a zero in its place.

mod atoms;
mod curves;
mod decide;
mod describe;
mod facts;
mod keys;
mod levels;
mod lines;
mod memory;
mod ranks;
mod room;
mod samples;
mod spans;
mod spellings;
mod states;
mod survey;
mod verdict;

pub use decide::{Inquiry, check_plan, decide};
pub use describe::common_levels;
pub use facts::{Known, Own};
pub use memory::{Memory, Notes};
pub use room::Room;
