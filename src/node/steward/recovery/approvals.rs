//! The steward's decisions on logic, held against the log. A rejection is brought back. An approval
//! or a held answer that was lost is not, so its query waits again.

use super::derived::Derived;
use crate::base::error::Result;
use crate::base::keys::{Home, Stored};
use crate::node::audit::Totals;
use crate::node::steward::approvals::{Approvals, FILE};

pub struct ApprovalsState {
    fault: Option<String>,
    is_whole: bool,
}

impl ApprovalsState {
    pub fn examine(home: &Home, totals: &mut Totals) -> Result<Self> {
        let found = Approvals::inspect(home)?;
        let fault = match &found {
            Stored::Damaged => Some("is damaged"),
            Stored::Missing => totals.has_approvals.then_some("is missing"),
            Stored::Whole(approvals) => {
                let own = approvals.rejected();
                let is_behind = !own.is_superset(&totals.rejected);
                totals.rejected.extend(own);
                is_behind.then_some("is behind the audit log")
            }
        };
        Ok(Self {
            fault: fault.map(|fault| format!("{} {fault}", home.path(FILE.name).display())),
            is_whole: matches!(found, Stored::Whole(_)),
        })
    }
}

impl Derived for ApprovalsState {
    fn fault(&self) -> Option<&str> {
        self.fault.as_deref()
    }

    fn loss(&self, _: bool) -> Option<&'static str> {
        None
    }

    fn mend(&mut self, home: &Home, totals: &Totals) -> Result<Vec<String>> {
        let Some(fault) = self.fault.take() else {
            return Ok(Vec::new());
        };
        if !self.is_whole {
            home.set_aside(FILE.name)?;
        }
        let approvals = Approvals::open(home)?;
        approvals.save()?;
        for (dataset, image_id) in &totals.rejected {
            approvals.reject_logic(dataset, image_id)?;
        }
        let mut done = format!(
            "Found that {fault}. It now has all {} rejections.",
            totals.rejected.len()
        );
        if !self.is_whole {
            done += " What was approved, or was waiting, will wait again when it is next asked.";
        }
        Ok(vec![done])
    }
}
