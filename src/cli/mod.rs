//! The command line: a thin front end to [`Node`](crate::Node) and [`Agent`](crate::Agent).

#[cfg(feature = "node")]
mod approve;
mod args;
#[cfg(feature = "node")]
mod audit;
#[cfg(feature = "node")]
mod audit_list;
mod browse;
mod consortium;
#[cfg(feature = "node")]
mod demo;
#[cfg(feature = "node")]
mod demo_keep;
#[cfg(feature = "node")]
mod demo_trial;
mod doctor;
mod hints;
#[cfg(feature = "node")]
mod init;
mod log_writer;
mod mcp;
mod program;
mod render;
mod route;
mod run;
#[cfg(feature = "node")]
mod serve;
mod shell;
#[cfg(feature = "node")]
mod steward;
mod studies;
mod verify;

pub use program::command_line;
use shell::*;
