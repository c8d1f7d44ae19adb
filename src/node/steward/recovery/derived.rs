//! What recovery needs of each kind of state that follows from the audit log.
//!
//! A kind is a file beside this one, a field of [`Books`](super::books::Books), and a field of the
//! log's totals. It is examined against the totals, and adds to them whatever only its files know.

use crate::base::error::Result;
use crate::base::keys::Home;
use crate::node::audit::Totals;

/// How closely files are examined.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// At a start, a file that can be large is judged by its length.
    Lengths,
    Contents,
}

pub trait Derived {
    /// Why a node may not start on it.
    fn fault(&self) -> Option<&str>;

    /// What a repair could not bring back, given whether the log has all its entries.
    fn loss(&self, log_is_complete: bool) -> Option<&'static str>;

    /// Brings its files up to `totals`, and says what it did.
    fn mend(&mut self, home: &Home, totals: &Totals) -> Result<Vec<String>>;
}
