//! Models by formula. One plan finds each factor's levels at all sites, and the next is the fit.

mod estimates;
mod levels;
mod meta;
mod private;
mod regression;
mod run;

pub use regression::Regression;
