//! `liop init`: reads a table, settles each doubt about it, and writes a config.

mod command;
mod config_text;
mod questions;

pub use command::init;
