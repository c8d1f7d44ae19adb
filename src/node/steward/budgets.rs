//! What agents have spent, and what the steward gives back.

use libp2p::PeerId;
use serde::{Deserialize, Serialize};

use super::register::{Listed, Register};
use crate::base::error::{Error, Parameter, Result};
use crate::base::policy::Cost;
use crate::node::ledger::{Credit, Ledger, Use};

/// One agent's budget on one dataset, or on one tool of it.
#[derive(Serialize, Deserialize)]
pub struct Spending {
    pub dataset: String,
    pub tool: Option<String>,
    /// Without one, it is the cap on all agents together.
    pub agent: Option<PeerId>,
    /// By column; or `epsilon` and `delta`.
    pub uses: Vec<Use>,
}

/// More budget for one agent, or with none for all together.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TopUp {
    pub agent: Option<PeerId>,
    pub dataset: Option<String>,
    pub tool: Option<String>,
    pub columns: Vec<String>,
    pub queries: Option<u64>,
    pub epsilon: Option<f64>,
    pub delta: Option<f64>,
}

impl TopUp {
    /// The outcomes of its entry in the audit log.
    pub const GRANT: &str = "budget_grant";
    pub const RESET: &str = "budget_reset";

    pub fn action(&self) -> &'static str {
        if self.queries.is_some() || self.gives_privacy() {
            Self::GRANT
        } else {
            Self::RESET
        }
    }

    fn gives_privacy(&self) -> bool {
        self.epsilon.is_some() || self.delta.is_some()
    }

    fn suits(&self, listed: &Listed) -> bool {
        if listed.is_private() {
            self.queries.is_none() && self.columns.is_empty() && self.tool.is_none()
        } else {
            !self.gives_privacy() && self.agent.is_some()
        }
    }
}

pub fn show(
    ledger: &Ledger,
    register: &Register,
    agent: Option<PeerId>,
    dataset: Option<&str>,
) -> Result<Vec<Spending>> {
    let mut all = Vec::new();
    for listed in register.chosen(dataset)? {
        let dataset = &listed.settings.name;
        if listed.is_private() {
            let agents = match agent {
                Some(agent) => [agent].into(),
                None => ledger.privacy_payers(&listed.lineage),
            };
            for payer in [None].into_iter().chain(agents.into_iter().map(Some)) {
                all.push(Spending {
                    dataset: dataset.clone(),
                    tool: None,
                    agent: payer,
                    uses: ledger.privacy_use(payer, &listed.lineage, &listed.settings.budget),
                });
            }
            continue;
        }
        for account in &listed.accounts {
            let agents = match agent {
                Some(agent) => [agent].into(),
                None => ledger.column_payers(&account.key),
            };
            for agent in agents {
                all.push(Spending {
                    dataset: dataset.clone(),
                    tool: account.tool.clone(),
                    agent: Some(agent),
                    uses: ledger.column_use(agent, &account.key, &account.limits, &account.columns),
                });
            }
        }
    }
    Ok(all)
}

/// What `top_up` adds. With no amount in it, that is whatever makes the budget full again.
pub fn credits<'a>(register: &'a Register, top_up: &TopUp) -> Result<Vec<Credit<'a>>> {
    let epsilon = top_up.epsilon.unwrap_or(0.0);
    let delta = top_up.delta.unwrap_or(0.0);
    if !(0.0..=1e6).contains(&epsilon)
        || !(0.0..=0.5).contains(&delta)
        || top_up.queries > Some(1_000_000_000)
    {
        return Err(Error::usage(
            "a grant is of up to 1e9 queries, or of epsilon up to 1e6 and delta up to 0.5",
        ));
    }
    let mut chosen = register.chosen(top_up.dataset.as_deref())?;
    chosen.retain(|listed| top_up.suits(listed));
    // Privacy that is given away cannot be taken back, so it is never given by the way.
    let needs_a_name =
        chosen.iter().any(|listed| listed.is_private()) || !top_up.columns.is_empty();
    if chosen.len() > 1 && needs_a_name {
        let error = Error::usage("several datasets could be meant; name one");
        return Err(error.hint(Parameter::Dataset));
    }
    let mut credits = Vec::new();
    for listed in chosen {
        match top_up.agent {
            Some(agent) if !listed.is_private() => {
                credits.extend(column_credits(listed, agent, top_up)?);
            }
            payer => credits.push(Credit::Privacy {
                payer,
                lineage: &listed.lineage,
                cost: top_up.gives_privacy().then(|| Cost::new(epsilon, delta)),
            }),
        }
    }
    if credits.is_empty() {
        return Err(Error::usage(
            "no dataset has such a budget. A guarded one takes a PeerID and a number of queries; \
             a private one takes a PeerID or `everyone`, and an epsilon",
        ));
    }
    Ok(credits)
}

fn column_credits<'a>(
    listed: &'a Listed,
    agent: PeerId,
    top_up: &TopUp,
) -> Result<Vec<Credit<'a>>> {
    let resets_all = top_up.tool.is_none() && top_up.queries.is_none();
    let mut credits = Vec::new();
    for account in &listed.accounts {
        if !resets_all && account.tool != top_up.tool {
            continue;
        }
        for name in &top_up.columns {
            account
                .columns
                .find(name)
                .map_err(|error| Error::usage(error.to_string()))?;
        }
        for field in &account.columns.0 {
            if top_up.columns.is_empty() || top_up.columns.contains(&field.name) {
                credits.push(Credit::Column {
                    agent,
                    account: &account.key,
                    field,
                    queries: top_up.queries,
                });
            }
        }
    }
    Ok(credits)
}
