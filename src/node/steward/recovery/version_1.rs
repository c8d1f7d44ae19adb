//! Works out from entries of version 1 what they were charged, by the rules of their release.
//! It is done once: a checkpoint then states the counters.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

use crate::base::error::Result;
use crate::base::keys::Home;
use crate::base::policy::Cost;
use crate::node::audit::{Event, Folder, Kept, Kind};
use crate::node::ledger::{Lineage, Recount};
use crate::node::steward::budgets::{self, TopUp};
use crate::node::steward::register::Register;

/// Gives the count, and the number of loads.
pub fn recount(home: &Home) -> Result<(Recount, u128)> {
    let folder = Folder::of(&home.path(""));
    let register = Register::load(home).unwrap_or_default();
    let mut recount = Recount::new();
    let mut tables = HashMap::new();
    let mut loads = 0;
    for listed in register.iter().flat_map(|register| &register.datasets) {
        if listed.is_private() {
            recount.served(&listed.lineage)?;
        }
    }
    for line in folder.lines_from(0)? {
        let Ok(hashed) = line?.parsed else { continue };
        let event = hashed.entry.event;
        if hashed.entry.version != 1 {
            continue;
        }
        if event.kind == Kind::Load {
            loads += 1;
            tables.insert(event.dataset.clone(), lineage(&event));
        } else if event.ran {
            charge(&mut recount, &event, tables.get(&event.dataset), &folder)?;
        } else if let (Some(top_up), Some(register)) = (top_up(&event), &register) {
            // A credit on a dataset or a column that is no longer served is left out.
            recount.credit(&budgets::credits(register, &top_up).unwrap_or_default())?;
        }
    }
    Ok((recount, loads))
}

fn charge(
    recount: &mut Recount,
    event: &Event,
    table: Option<&Lineage>,
    folder: &Folder,
) -> Result<()> {
    let (Some(agent), Some(dataset)) = (event.account(), &event.dataset) else {
        return Ok(());
    };
    if let Some(epsilon) = event.epsilon {
        let journal = event.answer.as_ref().map(|answer| &answer.journal);
        let delta = journal.and_then(|journal| journal["privacy"]["delta"].as_f64());
        let table = table.cloned().unwrap_or_else(|| lineage(event));
        return recount.charge_privacy(&table, agent, Cost::new(epsilon, delta.unwrap_or(0.0)));
    }
    if event
        .terms
        .as_ref()
        .is_some_and(|terms| is_later_round(terms, event, folder))
    {
        return Ok(());
    }
    let account = match &event.tool {
        Some(tool) => format!("{dataset}\n{tool}"),
        None => dataset.clone(),
    };
    recount.charge_columns(&account, agent, &event.columns)
}

/// The first round of a pooled fit paid for the others. Only a plan has rounds, and uses no fuel.
fn is_later_round(terms: &Kept, event: &Event, folder: &Folder) -> bool {
    let terms = folder.fetch(terms).unwrap_or_default();
    let terms: Value = serde_json::from_slice(&terms).unwrap_or_default();
    let is_plan = event
        .answer
        .as_ref()
        .is_none_or(|answer| answer.journal["fuel"] == 0);
    is_plan && !terms["pooling"]["guesses"].is_null()
}

/// It is kin to the table that was loaded, by its name and its file.
fn lineage(event: &Event) -> Lineage {
    let name = event.dataset.clone().unwrap_or_default();
    let source = event
        .detail
        .as_ref()
        .and_then(|detail| detail["source"].as_str());
    let file = source.unwrap_or(&name).to_owned();
    let rows = event.rows_hash.clone().unwrap_or_else(|| name.clone());
    Lineage([name, file, rows])
}

fn top_up(event: &Event) -> Option<TopUp> {
    let is_top_up = [TopUp::GRANT, TopUp::RESET].contains(&event.outcome.as_str());
    if event.kind != Kind::Steward || !is_top_up {
        return None;
    }
    TopUp::deserialize(event.detail.as_ref()?).ok()
}
