mod analyst;
mod joined;
mod probing;
mod questions;
mod ranks;
mod search;
mod spellings;
