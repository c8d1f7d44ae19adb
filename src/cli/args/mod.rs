//! The commands and their flags.

mod asking;
mod commands;
#[cfg(feature = "node")]
mod reading;
#[cfg(feature = "node")]
mod serving;
#[cfg(feature = "node")]
mod steward;
mod values;

pub use asking::{Call, Mcp, Route, Run, Target, Trust, Verify};
pub use commands::{Cli, Command};
#[cfg(feature = "node")]
pub use {reading::Init, serving::*, steward::*};
