//! Compiles and runs WebAssembly, inside the jail.

mod imports;
mod runtime;
mod stdin;

pub use runtime::{FUEL_FACTOR, Runtime, compile};
