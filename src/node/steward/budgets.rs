//! What agents have spent, and what the steward gives back.

use libp2p::PeerId;
use serde::{Deserialize, Serialize};

use super::register::{Listed, Register};
use crate::base::error::{Error, Result};
use crate::base::policy::{Cost, Mode};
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

pub fn show(
    ledger: &Ledger,
    register: &Register,
    agent: Option<PeerId>,
    dataset: Option<&str>,
) -> Result<Vec<Spending>> {
    let mut all = Vec::new();
    for listed in register.chosen(dataset)? {
        let spending = |tool, agent, uses| Spending {
            dataset: listed.settings.name.clone(),
            tool,
            agent,
            uses,
        };
        if listed.settings.mode == Mode::Private {
            let agents = agent.map_or_else(
                || ledger.privacy_payers(&listed.lineage),
                |agent| [agent].into(),
            );
            for payer in [None].into_iter().chain(agents.into_iter().map(Some)) {
                all.push(spending(
                    None,
                    payer,
                    ledger.privacy_use(payer, &listed.lineage, &listed.settings.budget),
                ));
            }
            continue;
        }
        for account in &listed.accounts {
            for agent in agent.map_or_else(
                || ledger.column_payers(&account.key),
                |agent| [agent].into(),
            ) {
                let uses =
                    ledger.column_use(agent, &account.key, &account.limits, &account.columns.0);
                all.push(spending(account.tool.clone(), Some(agent), uses));
            }
        }
    }
    Ok(all)
}

/// What `top_up` adds. With no amount in it, that is whatever makes the budget full again.
pub fn credits<'a>(register: &'a Register, top_up: &TopUp) -> Result<Vec<Credit<'a>>> {
    let privacy = top_up.epsilon.is_some() || top_up.delta.is_some();
    let (epsilon, delta) = (top_up.epsilon.unwrap_or(0.0), top_up.delta.unwrap_or(0.0));
    if !(0.0..=1e6).contains(&epsilon)
        || !(0.0..=0.5).contains(&delta)
        || top_up.queries > Some(1_000_000_000)
    {
        return Err(Error::usage(
            "a grant is of up to 1e9 queries, or of epsilon up to 1e6 and delta up to 0.5",
        ));
    }
    let private = |listed: &Listed| listed.settings.mode == Mode::Private;
    let suits = |listed: &&Listed| match private(listed) {
        true => top_up.queries.is_none() && top_up.columns.is_empty() && top_up.tool.is_none(),
        false => !privacy && top_up.agent.is_some(),
    };
    let chosen: Vec<_> = register
        .chosen(top_up.dataset.as_deref())?
        .into_iter()
        .filter(suits)
        .collect();
    // Privacy that is given away cannot be taken back, so it is never given on a dataset by the way.
    if chosen.len() > 1
        && (chosen.iter().any(|listed| private(listed)) || !top_up.columns.is_empty())
    {
        return Err(Error::usage(
            "several datasets could be meant; name one with --dataset",
        ));
    }
    let mut credits = Vec::new();
    for listed in chosen {
        let Some(agent) = top_up.agent.filter(|_| !private(listed)) else {
            let cost = privacy.then(|| Cost::new(epsilon, delta));
            credits.push(Credit::Privacy {
                payer: top_up.agent,
                lineage: &listed.lineage,
                cost,
            });
            continue;
        };
        let whole = top_up.tool.is_none() && top_up.queries.is_none();
        for account in listed
            .accounts
            .iter()
            .filter(|account| whole || account.tool == top_up.tool)
        {
            top_up.columns.iter().try_for_each(|name| {
                account
                    .columns
                    .find(name)
                    .map(drop)
                    .map_err(|error| Error::usage(error.to_string()))
            })?;
            let fields =
                account.columns.0.iter().filter(|field| {
                    top_up.columns.is_empty() || top_up.columns.contains(&field.name)
                });
            credits.extend(fields.map(|field| Credit::Column {
                agent,
                account: &account.key,
                field,
                queries: top_up.queries,
            }));
        }
    }
    if credits.is_empty() {
        return Err(Error::usage(
            "no dataset has such a budget. A guarded one takes a PeerID and --queries; a private one takes a PeerID or `everyone`, and --epsilon",
        ));
    }
    Ok(credits)
}
