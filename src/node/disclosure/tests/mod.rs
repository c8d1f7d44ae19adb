mod analyst;
mod probing;
mod questions;
mod search;
mod spellings;
