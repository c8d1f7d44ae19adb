//! What the fits that go by rounds share.
//!
//! Each pass over the rows gives a [`Round`]: the gradient and the information at one guess of the
//! coefficients, written as a least-squares problem whose solution is Newton's step. A guess always
//! starts with an intercept, which stays 0 in a model that has none.

mod blur;
mod glm;
mod newton;
mod risk_sets;
mod round;

pub use blur::MAX_BLUR;
pub(super) use glm::{Family, Glm, are_within_reach};
pub(super) use newton::Shortcut;
pub(super) use risk_sets::{Followed, Ties, check_follow_up};
pub(super) use round::Dispersion;
pub use round::Round;

pub use super::model::MAX_TERMS;

/// How many standard errors a 95% interval reaches to each side.
pub const NORMAL_REACH: f64 = 1.959_963_984_540_054;
