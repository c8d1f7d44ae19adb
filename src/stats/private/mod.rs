//! Private mode's arithmetic: integer tallies, exact noise, and the estimates made from noisy tallies.

mod estimand;
pub mod estimate;
mod laplace;
pub mod sampler;
pub mod tally;

pub use estimand::Estimand;
pub use laplace::Laplace;
