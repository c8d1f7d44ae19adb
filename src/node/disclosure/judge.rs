//! Holds a plan's groups, and each of their cells, against the rules.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use roaring::{MultiOps, RoaringBitmap};

use super::cells::Cell;
use super::factors::Factors;
use super::groups::{Candidate, Grouping, MAX_GROUPS, group};
use super::literal::Split;
use super::omissions;
use super::outline::Outline;
use super::parts::Parts;
use super::ruling::{GroupRuling, Ruling, Withheld};
use super::sets::{Rows, Subset};
use crate::node::refusal::Refusal;
use crate::query::Expr;
use crate::stats::Guess;

/// `guesses` are those at which an agent has asked for a round of a fit.
pub fn judge(outline: &Outline, guesses: &[Guess], parts: &mut Parts) -> Result<Ruling, Refusal> {
    parts.admit_birthdays(&outline.ages)?;
    if !parts.admit_derived(outline)? {
        return Ok(withholding_all(outline));
    }
    parts.on(outline.table.as_deref(), |parts| {
        judge_rows(outline, guesses, parts)
    })
}

fn withholding_all(outline: &Outline) -> Ruling {
    let has_keys = !outline.keys.is_empty();
    let whole = GroupRuling {
        key: Vec::new(),
        is_counted: false,
        withheld: (0..outline.metrics.len())
            .map(|at| (at, Withheld::Whole))
            .collect(),
    };
    Ruling {
        groups: if has_keys { Vec::new() } else { vec![whole] },
        may_lack_groups: has_keys,
        rows: Some(Rows::default()),
    }
}

fn judge_rows(outline: &Outline, guesses: &[Guess], parts: &mut Parts) -> Result<Ruling, Refusal> {
    let sets = parts.sets;
    let has_a_fine_test = parts.take_tests(outline)?;
    let splits = outline
        .keys
        .iter()
        .map(|key| sets.levels(&Split::Value(key.clone())));
    let levels = splits.collect::<Result<Vec<_>, _>>()?;
    let filter = sets.subsets(outline.filter.clone())?;
    let Grouping {
        groups: found,
        mut leaves_rows_out,
    } = group(union(&filter), &levels, parts)?;
    if found.len() > MAX_GROUPS && has_no_test(outline) {
        return Err(Refusal::TooManyGroups(MAX_GROUPS));
    }
    let mut groups = Vec::new();
    for group in found {
        let candidate = Candidate::of(group, outline, parts)?;
        leaves_rows_out |= candidate.is_none();
        groups.extend(candidate);
    }
    if groups.is_empty() {
        // The reply may tell a few rows from none, so it takes what their count would.
        for condition in &filter {
            leaves_rows_out |= !parts.admit(condition)?;
        }
    }
    // Where one group must be withheld to hide another, it is the next band, or else the smallest.
    let has_bands = outline.keys.iter().any(|key| key.column().is_none());
    groups.sort_by_key(|group| {
        let hides = has_bands && group.found.is_beside_a_small_one;
        (hides, std::cmp::Reverse(group.size))
    });
    let admitted = admit_groups(&groups, parts)?;
    let mut rulings = Vec::new();
    let mut listed = Vec::new();
    let lists_withheld = outline.keys.is_empty() || (!has_a_fine_test && tests_one_column(outline));
    for (group, is_counted) in groups.into_iter().zip(admitted) {
        if is_counted || lists_withheld {
            listed.push(Arc::clone(&group.found.rows));
            rulings.push(judge_group(outline, group, is_counted, guesses, parts)?);
        } else {
            leaves_rows_out = true;
        }
    }
    let rows = leaves_rows_out.then(|| Arc::new(listed.iter().map(Arc::as_ref).union()));
    // A group that is withheld for a side of nobody must look like one with a side of a few.
    let withholds_a_group = !outline.keys.is_empty() && rulings.iter().any(|it| !it.is_counted);
    rulings.sort_by(|a, b| a.key.cmp(&b.key));
    let may_lack_groups =
        leaves_rows_out || withholds_a_group || !omissions::are_empty(outline, &rulings, parts)?;
    Ok(Ruling {
        groups: rulings,
        may_lack_groups,
        rows,
    })
}

/// To list a group at all says that it has enough people. An agent could move a fine test until that
/// is just so. With tests of two columns, it could name one person by the first, and make that hang
/// on their value in the second.
fn tests_one_column(outline: &Outline) -> bool {
    let mut columns: BTreeSet<_> = outline.keys.iter().flat_map(Expr::columns).collect();
    for literal in outline.filter.iter().flatten() {
        columns.extend(literal.columns().iter().map(String::as_str));
    }
    // Which rows somebody has in a related table is one more thing that could be asked of them.
    let is_joined = outline.table.is_some() || !outline.derived.is_empty();
    columns.len() <= 1 && !is_joined
}

fn has_no_test(outline: &Outline) -> bool {
    outline.filter.iter().all(Vec::is_empty) && outline.keys.iter().all(|it| it.column().is_some())
}

fn judge_group(
    outline: &Outline,
    Candidate { found, subsets, .. }: Candidate,
    is_counted: bool,
    guesses: &[Guess],
    parts: &mut Parts,
) -> Result<GroupRuling, Refusal> {
    let mut withheld = BTreeMap::new();
    for (at, metric) in outline.metrics.iter().enumerate() {
        let guess = guesses
            .iter()
            .find(|guess| guess.metric == at && guess.key == found.key);
        let mut cell = Cell {
            parts,
            group: &subsets,
            rows: &found.rows,
            metric,
        };
        let verdict = match is_counted {
            true => cell.judge(guess)?,
            false => Some(Withheld::Whole),
        };
        withheld.extend(verdict.map(|verdict| (at, verdict)));
    }
    Ok(GroupRuling {
        key: found.key,
        is_counted,
        withheld,
    })
}

/// Whether each may be counted. Only those that may count against the limit, or a refusal would tell
/// of the others.
fn admit_groups(groups: &[Candidate], parts: &mut Parts) -> Result<Vec<bool>, Refusal> {
    let mut all = Vec::new();
    let mut counted = 0;
    for group in groups {
        let is_counted = admit_group(group, parts)?;
        counted += usize::from(is_counted);
        if counted > MAX_GROUPS {
            return Err(Refusal::TooManyGroups(MAX_GROUPS));
        }
        all.push(is_counted);
    }
    Ok(all)
}

/// Whether the agent may learn the size of each condition that makes up a group.
fn admit_group(group: &Candidate, parts: &mut Parts) -> Result<bool, Refusal> {
    let (sets, rows) = (parts.sets, &group.found.rows);
    let placed: u64 = group.subsets.iter().map(|it| it.rows.len()).sum();
    let mut admitted = placed == rows.len();
    for subset in &group.subsets {
        admitted &= parts.admit(subset)?;
        if Factors::of(&subset.literals).tests().next().is_none() {
            // No column's sets would show that the table has gained or lost somebody.
            admitted &= parts.history.sum(sets, "", subset, None, parts.min_cell)?;
        }
    }
    // With no keys, a set that is surely empty has a count of 0.
    Ok(admitted && (rows.is_empty() || sets.people().are_at_least(parts.min_cell, rows)))
}

fn union(subsets: &[Subset]) -> Rows {
    match subsets {
        [only] => Arc::clone(&only.rows),
        several => Arc::new(
            several
                .iter()
                .map(|subset| &*subset.rows)
                .collect::<Vec<&RoaringBitmap>>()
                .union(),
        ),
    }
}
