//! Decides which of a plan's exact numbers may leave. `docs/disclosure.md` states the rules.
//!
//! From the plan alone, [`Outline`] works out the sets of rows and the plain values behind each
//! number, or says why the plan must wait for the steward. [`Summaries::rule`] holds those against
//! the table and against all that the agent was told before, and gives a [`Ruling`]. [`run`] scans
//! the table, and is the only maker of a [`Disclosed`].

mod allowances;
mod birthdays;
mod cells;
mod conditions;
mod cuts;
mod derived;
mod durations;
mod exposure;
mod factors;
mod fine_tests;
mod fits;
mod folding;
mod gaps;
mod groups;
mod headcount;
mod history;
pub mod joined;
mod joins;
mod judge;
mod knots;
mod literal;
mod misspelt;
mod mixtures;
mod obstacle;
mod omissions;
mod outliers;
mod outline;
mod overlaps;
mod parts;
mod people;
mod plain;
mod probes;
mod resolution;
mod ruling;
mod run;
mod sets;
mod span;
mod spanning;
mod standouts;
mod steering;
mod summaries;
pub mod summary_file;
mod survival;
mod tape;
#[cfg(test)]
mod tests;
mod trial;
mod trials;
mod values;
mod versions;

pub use headcount::{MOST_PEOPLE_SHOWN, PeopleInGroup, people_by_cell};
pub use obstacle::Obstacle;
pub use outline::Outline;
pub use ruling::Ruling;
pub use run::{Disclosed, Job, Scrutiny, run};
pub use sets::Sets;
pub use summaries::{AddedLine, Ruled, Subject, Summaries};
pub use versions::Versions;
