//! The ledger, held against the log. Each counter takes the higher of its two values, so nothing
//! that either has charged is given back.

use super::derived::Derived;
use super::version_1;
use crate::base::error::Result;
use crate::base::keys::Home;
use crate::node::audit::{Counters, Totals};
use crate::node::ledger::{self, Found};

pub struct LedgerState {
    pub found: Found,
    fault: Option<String>,
    /// How many counters are below the log's.
    behind: usize,
    /// The mark shows charges that neither the ledger nor the log has.
    is_short: bool,
}

impl LedgerState {
    pub fn examine(home: &Home, totals: &mut Totals) -> Result<Self> {
        let found = Found::in_home(home)?;
        let none = Counters::new();
        let own = found.counters().unwrap_or(&none);
        let mut unlogged = 0;
        if totals.from_version_1 {
            let (recount, loads) = version_1::recount(home)?;
            totals
                .counters
                .extend(recount.raise(own)?.unwrap_or_default());
            // Each load may have added one to the mark, for a version of a private table.
            unlogged = loads;
        }
        let logged = totals.counters.iter();
        let behind = logged
            .filter(|&(key, count)| own.get(key) < Some(count))
            .count();
        for (key, &count) in own {
            let total = totals.counters.entry(key.clone()).or_default();
            *total = count.max(*total);
        }
        let fault = match (&found.damage, found.counters()) {
            (Some(damage), _) => Some(format!("is damaged ({damage})")),
            _ if behind == 0 => None,
            (None, None) => Some("is missing".into()),
            (None, Some(_)) => Some("is behind the audit log".into()),
        };
        let path = home.path("ledger");
        Ok(Self {
            fault: fault.map(|fault| format!("the budget ledger {} {fault}", path.display())),
            is_short: Some(ledger::total(&totals.counters) + unlogged) < found.mark,
            behind,
            found,
        })
    }

    /// Its files are sound, whatever the log has beyond them.
    pub fn is_whole(&self) -> bool {
        self.found.damage.is_none() && self.found.counters().is_some()
    }
}

impl Derived for LedgerState {
    fn fault(&self) -> Option<&str> {
        self.fault.as_deref()
    }

    fn loss(&self, log_is_complete: bool) -> Option<&'static str> {
        let is_lost = self.is_short || (!log_is_complete && !self.is_whole());
        is_lost.then_some(
            "the ledger and the audit log both lack charges, so agents may get budget back",
        )
    }

    fn mend(&mut self, home: &Home, totals: &Totals) -> Result<Vec<String>> {
        let Some(fault) = self.fault.take() else {
            return Ok(Vec::new());
        };
        let aside = self.found.raise(home, &totals.counters)?;
        let mut done = format!(
            "Found that {fault}. Restored {} of its counters.",
            self.behind
        );
        if let Some(aside) = aside {
            done += &format!(" The old files are set aside as {}.", aside.display());
        }
        Ok(vec![done])
    }
}
