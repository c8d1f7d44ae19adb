//! The commands and their flags.

mod asking;
mod commands;
mod consortium;
#[cfg(feature = "node")]
mod reading;
#[cfg(feature = "node")]
mod serving;
#[cfg(feature = "node")]
mod steward;
mod studies;
mod values;

pub use asking::{Asking, Call, Delivery, Mcp, Route, Run, Target, Trust, Verify};
pub use commands::{Cli, Command};
pub use consortium::ConsortiumCommand;
pub use studies::{Family, Fit, Survival, Table1, Ties};
#[cfg(feature = "node")]
pub use {reading::Init, serving::*, steward::*};
