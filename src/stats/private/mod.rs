//! Private mode's arithmetic: integer tallies, exact noise, and the estimates made from noisy
//! tallies.
//!
//! Whoever checks a pooled receipt makes its estimates again. So each site names the revision of
//! its tallies, and what a released revision computes never changes: a better estimator is a new
//! revision, in a folder of its own. The fixtures hold each revision to its numbers.

mod accountant;
mod estimand;
mod estimator;
mod exponential;
pub mod first;
mod noise;
mod rank_tree;
pub mod sampler;
pub mod second;
mod stream;
mod tally;

pub use accountant::{Accountant, Step, StepKind, Weight};
pub use estimand::{Bounds, Estimand, usable};
pub use estimator::{Estimator, Told, estimate_uncapped, is_capped};
pub use exponential::{Candidate, Class, Exponential, Movement};
pub use noise::{Distribution, Noise, NoiseLevel, Sensitivity};
pub use tally::{Tally, most_groups};
