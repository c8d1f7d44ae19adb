//! Turns a script's syntax tree into steps.

mod expressions;
mod functions;
mod operators;
mod patterns;
mod state;
mod statements;

pub use statements::lower;
