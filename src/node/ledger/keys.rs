//! The names of the ledger's counters. They are stored, and stand in the audit log.

use libp2p::PeerId;

use super::lineage::Lineage;
use crate::base::util::json_text;

const CREDIT: &str = "credit ";

/// What a privacy budget is counted in.
#[derive(Clone, Copy)]
pub enum Unit {
    MicroEpsilon,
    PicoDelta,
}

pub fn column(account: &str, agent: PeerId, column: &str) -> String {
    json_text(&("column", account, agent, column))
}

/// With no `payer`, it counts all agents together.
pub fn privacy(unit: Unit, lineage: &Lineage, payer: Option<PeerId>) -> String {
    let unit = match unit {
        Unit::MicroEpsilon => "epsilon",
        Unit::PicoDelta => "delta",
    };
    let payer = payer.map_or("*".into(), |agent| agent.to_string());
    json_text(&(unit, lineage, payer))
}

/// It is 1 once the table has been served.
pub fn lineage(lineage: &Lineage) -> String {
    json_text(&("lineage", lineage))
}

/// What the steward has added to the budget that `key` is spent from.
pub fn credit(key: &str) -> String {
    format!("{CREDIT}{key}")
}

pub fn is_credit(key: &str) -> bool {
    key.starts_with(CREDIT)
}

/// The account and the agent of a column's counter, or of its credit.
pub fn read_column(key: &str) -> Option<(String, PeerId)> {
    let (_, account, agent, _): (&str, String, PeerId, String) =
        serde_json::from_str(key.trim_start_matches(CREDIT)).ok()?;
    Some((account, agent))
}

/// The table and the agent of one agent's privacy counter, or of its credit.
pub fn read_privacy(key: &str) -> Option<(Lineage, PeerId)> {
    let (_, lineage, agent): (&str, Lineage, PeerId) =
        serde_json::from_str(key.trim_start_matches(CREDIT)).ok()?;
    Some((lineage, agent))
}

pub fn read_lineage(key: &str) -> Option<Lineage> {
    let (_, lineage): (&str, Lineage) = serde_json::from_str(key).ok()?;
    Some(lineage)
}
