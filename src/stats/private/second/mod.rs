//! Revision 2 of the tallies and their estimates.
//!
//! Each site may have bounds of its own, and measures what those and its cap on rows cut off, so
//! that an interval can allow for it. `docs/privacy.md` has the argument for each layout.

mod estimate;
mod fits;
pub mod knots;
mod layout;
mod pool;
mod powers;
mod quantiles;
mod tally;

pub use estimate::estimate;
pub use fits::newton_step;
pub use layout::{Layout, Origin, Range};
pub use pool::{Pool, Population};
pub use quantiles::interval_around;
pub use tally::{LeftOut, Tally, least_bin};
