//! Works out what each slot may hold, by repeating the steps until nothing new appears
//! (Andersen, 1994).

mod access;
mod calls;
mod collections;
mod solve;
mod state;

pub use state::{Atom, Fault, Flow, Form, Usage, Values};
