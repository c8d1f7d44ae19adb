//! Seeded scenarios of real nodes and agents on loopback. Each prints a line of report under
//! `--nocapture`.
//!
//! `cargo test` runs the quick forms. `simulations/README.md` has the commands of the long ones.

mod crowds;
mod faults;
#[path = "../tests/nodes/harness.rs"]
mod harness;
mod healing;
mod witness;
mod writes;
