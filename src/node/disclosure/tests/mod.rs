mod analyst;
mod probing;
mod questions;
mod ranks;
mod search;
mod spellings;
