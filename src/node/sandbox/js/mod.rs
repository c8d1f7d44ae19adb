//! Runs JavaScript, inside the jail.

mod console;
mod harden;
mod host;
mod mends;
mod output;
mod realm;
mod room;
mod rows;
mod splitter;

pub use console::{MAX_CONSOLE_CHARS, MAX_CONSOLE_LINES};
pub use harden::GLOBALS;
pub use mends::{helper_for, is_misread_number};
pub use realm::{HELPERS, Realm, wrapped};
pub use splitter::connected;
