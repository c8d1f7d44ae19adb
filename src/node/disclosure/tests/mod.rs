mod analyst;
mod joined;
mod models;
mod probing;
mod questions;
mod ranks;
mod search;
mod spellings;
