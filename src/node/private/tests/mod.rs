//! Statistical tests of private mode's mechanisms. All are seeded.

mod accuracy;
mod audit;
mod coverage;
mod dataset;
