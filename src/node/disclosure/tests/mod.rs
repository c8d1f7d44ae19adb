mod analyst;
mod questions;
mod search;
mod spellings;
