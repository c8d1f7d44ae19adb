//! Opens the log and all that follows from it, and refuses what has fallen behind it.

use super::approvals::ApprovalsState;
use super::counters::LedgerState;
use super::derived::{Depth, Derived};
use super::grants::GrantsState;
use super::summaries::SummariesState;
use crate::base::error::{Code, Error, Result};
use crate::base::keys::Home;
use crate::node::admission::Grants;
use crate::node::audit::{Audit, Folder, Survey, Totals};
use crate::node::ledger::Ledger;
use crate::node::steward::register::Register;

/// Every kind of state that follows from the log, as it was found.
pub struct Books {
    ledger: LedgerState,
    grants: GrantsState,
    approvals: ApprovalsState,
    summaries: SummariesState,
}

pub struct Opened {
    pub audit: Audit,
    pub ledger: Ledger,
    pub grants: Grants,
}

impl Books {
    /// Afterwards `totals` has all that the log and the files know between them.
    pub fn examine(home: &Home, totals: &mut Totals, depth: Depth) -> Result<Self> {
        Ok(Self {
            ledger: LedgerState::examine(home, totals)?,
            grants: GrantsState::examine(home, totals)?,
            approvals: ApprovalsState::examine(home, totals)?,
            summaries: SummariesState::examine(home, totals, depth)?,
        })
    }

    pub fn each(&mut self) -> [&mut dyn Derived; 4] {
        [
            &mut self.ledger,
            &mut self.grants,
            &mut self.approvals,
            &mut self.summaries,
        ]
    }

    fn check(&mut self) -> Result<()> {
        let each = self.each();
        let faults: Vec<_> = each.iter().filter_map(|state| state.fault()).collect();
        if faults.is_empty() {
            return Ok(());
        }
        Err(needs_repair(&faults.join(", and ")))
    }
}

/// The caller holds the home's lock.
pub fn open(home: &Home, carry_on_in_memory: bool) -> Result<Opened> {
    let archived = continue_archived_log(home)?;
    let audit = Audit::open(home).map_err(|error| match error.code() {
        Code::BadReceipt => needs_repair(&error.to_string()),
        _ => error,
    })?;
    let mut totals = audit.with_totals(Totals::clone);
    let mut books = match archived {
        Some(books) => books,
        None => Books::examine(home, &mut totals, Depth::Lengths)?,
    };
    // The steward chose to go on when the ledger fails, so it may well be behind.
    if carry_on_in_memory && books.ledger.is_whole() {
        for done in books.ledger.mend(home, &totals)? {
            tracing::warn!("{done}");
        }
    }
    books.check()?;
    let ledger = Ledger::open(home, books.ledger.found, carry_on_in_memory)?;
    ledger.settle_where(|request| !matches!(audit.earlier(request), Ok(None)));
    if !home.path(Grants::FILE.name).exists() {
        home.save(&Grants::FILE, &totals.grants)?;
    }
    let grants = Grants::new(totals.grants.clone());
    // A run that a crash cut off has its charge and no entry. From here on the log has it too.
    if std::mem::take(&mut totals.from_version_1) {
        audit.checkpoint("upgraded", None, totals)?;
    } else if audit.with_totals(|logged| *logged != totals) {
        audit.checkpoint("caught_up", None, totals)?;
    }
    Ok(Opened {
        audit,
        ledger,
        grants,
    })
}

/// Whether a node has run here, so that missing state is a loss.
pub fn has_run(home: &Home) -> bool {
    Audit::has_marked(home)
        || [Register::FILE.name, "ledger"]
            .iter()
            .any(|name| home.path(name).exists())
}

/// If the log's whole folder was moved away, the chain goes on from the other files.
fn continue_archived_log(home: &Home) -> Result<Option<Books>> {
    let folder = Folder::of(&home.path(""));
    if folder.path().exists() || !has_run(home) {
        return Ok(None);
    }
    let mut totals = Totals::default();
    let mut books = Books::examine(home, &mut totals, Depth::Lengths)?;
    if let Some(loss) = books.each().iter().find_map(|state| state.loss(false)) {
        return Err(Error::local(format!(
            "{} is missing, and {loss}. Put it back, and run `liop repair`",
            folder.path().display()
        )));
    }
    for done in Survey::of(home)?.mend(home, &totals)? {
        tracing::warn!("{done}");
    }
    Ok(Some(books))
}

fn needs_repair(fault: &str) -> Error {
    Error::local(format!(
        "{fault}. Run `liop repair`, which mends the home from its audit log and deletes nothing"
    ))
}
