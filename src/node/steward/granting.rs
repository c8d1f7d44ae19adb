//! Allows and revokes. A failing disk must not keep a steward from shutting an agent out, so a
//! revoke takes effect whether it can be written or not, and the steward is told which.

use serde_json::json;

use super::records::{Keeper, Records, Unwritten};
use super::register::{Register, no_dataset};
use crate::base::error::{Error, Result};
use crate::base::keys::Home;
use crate::base::util::lock;
use crate::node::admission::{Grant, Grants};
use crate::node::audit::Event;

const MAX_LABEL_CHARS: usize = 200;

impl Records {
    pub(super) fn grant(&self, grant: &Grant) -> Result<()> {
        let mut unwritten = lock(&self.unwritten);
        self.check_grant(grant)?;
        let logged = self
            .log_revokes(&mut unwritten)
            .and_then(|()| self.log_grant(grant));
        if logged.is_err() {
            if grant.allowed {
                return logged;
            }
            grant.clone().add_to(&mut unwritten.unlogged);
        }
        self.grants.apply(grant.clone());
        let agent = grant.agent;
        let message = match (logged, self.save_grants(&mut unwritten), self.keeper) {
            (Ok(()), Ok(()), _) => return Ok(()),
            (Ok(()), Err(cause), _) => format!(
                "{cause}. The change holds, as it is in the audit log. The next start may ask \
                 for `liop repair`"
            ),
            (Err(cause), Ok(()), _) => {
                format!("{cause}. {agent} is revoked, but the audit log has no entry for that")
            }
            (Err(cause), Err(_), Keeper::Command) => {
                format!("{cause}. {agent} is NOT revoked; revoke it again once that is mended")
            }
            (Err(cause), Err(_), Keeper::Node { .. }) => format!(
                "{cause}. {agent} is refused for now, but the revoke is NOT saved, and a restart \
                 would forget it. Revoke it again once that is mended"
            ),
        };
        Err(Error::local(message))
    }

    /// Tries again to write what the disk would not take.
    pub fn write_what_is_due(&self) {
        let mut unwritten = lock(&self.unwritten);
        // What still fails stays due, and shows in the node's health.
        _ = self.log_revokes(&mut unwritten);
        if unwritten.unsaved {
            _ = self.save_grants(&mut unwritten);
        }
        drop(unwritten);
        self.audit.sum_up();
    }

    fn check_grant(&self, grant: &Grant) -> Result<()> {
        check_label(grant)?;
        self.grants.check_room(grant)?;
        let loading = lock(&self.loads).now.clone();
        let loading = loading.map(|loading| loading.datasets).unwrap_or_default();
        match (&grant.dataset, self.register_if_any()?) {
            (Some(name), _) if loading.contains(name) => {}
            // A misspelt name would revoke nothing, in silence.
            (Some(name), Some(register)) => _ = register.find(name)?,
            (Some(name), None) if !loading.is_empty() => {
                return Err(no_dataset(name, loading.iter().map(String::as_str)));
            }
            (_, None) if loading.is_empty() => tracing::warn!(
                "no node has served from this home yet; this holds for the one that will"
            ),
            _ => {}
        }
        Ok(())
    }

    fn log_revokes(&self, unwritten: &mut Unwritten) -> Result<()> {
        while let Some(revoke) = unwritten.unlogged.first() {
            self.log_grant(revoke)?;
            unwritten.unlogged.remove(0);
        }
        Ok(())
    }

    fn log_grant(&self, grant: &Grant) -> Result<()> {
        let event = Event {
            agent: Some(grant.agent),
            dataset: grant.dataset.clone(),
            detail: Some(json!(grant)),
            ..Event::default()
        };
        self.note(
            if grant.allowed {
                Grant::ALLOW
            } else {
                Grant::REVOKE
            },
            event,
        )
    }

    fn save_grants(&self, unwritten: &mut Unwritten) -> Result<()> {
        let saved = self.home.save(&Grants::FILE, &self.grants.list());
        unwritten.unsaved = saved.is_err();
        saved
    }
}

/// Revokes in the file alone, in a stopped node's home whose other records do not open. A repair
/// keeps such a revoke, and logs it.
pub(super) fn revoke_in_file(home: &Home, register: &Register, revoke: &Grant) -> Result<()> {
    let _lock = home.lock()?;
    check_label(revoke)?;
    register.chosen(revoke.dataset.as_deref())?;
    let mut grants: Vec<Grant> = home
        .load(&Grants::FILE)?
        .ok_or_else(|| Error::local("the grants are missing; run `liop repair` first"))?;
    revoke.clone().add_to(&mut grants);
    home.save(&Grants::FILE, &grants)
}

fn check_label(grant: &Grant) -> Result<()> {
    let label = grant.label.as_deref().unwrap_or_default();
    if label.chars().count() > MAX_LABEL_CHARS {
        return Err(Error::usage(format!(
            "a label has at most {MAX_LABEL_CHARS} characters"
        )));
    }
    Ok(())
}
