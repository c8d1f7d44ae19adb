//! Finds a plan's groups, and holds each of their cells against the rules.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use roaring::{MultiOps, RoaringBitmap};

use super::cells::Cell;
use super::conditions::{self, MAX_CASES};
use super::durations::is_of_one_quantity;
use super::literal::Split;
use super::outline::Outline;
use super::parts::{Factors, Parts};
use super::ruling::{GroupRuling, Ruling, Withheld};
use super::sets::{Levels, Rows, Subset};
use crate::base::schema::Scalar;
use crate::node::refusal::Refusal;
use crate::query::Expr;
use crate::stats::Guess;

/// Each group is compared with every other, so there is a lower limit than for a trusted agent.
const MAX_GROUPS: usize = 2000;

struct Found {
    key: Vec<Scalar>,
    rows: Rows,
    /// It is a band of numbers, and the next band is too small to show.
    is_beside_a_small_one: bool,
}

/// The groups of a set of rows that have enough people.
struct Grouping {
    groups: Vec<Found>,
    leaves_rows_out: bool,
}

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
    let splits = outline
        .keys
        .iter()
        .map(|key| sets.levels(&Split::Value(key.clone())));
    let levels = splits.collect::<Result<Vec<_>, _>>()?;
    let filter = outline
        .filter
        .iter()
        .map(|condition| sets.subset(condition.clone()));
    let filter = filter.collect::<Result<Vec<_>, _>>()?;
    let Grouping {
        mut groups,
        mut leaves_rows_out,
    } = group(union(&filter), &levels, parts)?;
    if groups.is_empty() {
        // To say that no rows are left out would count the filter's rows as 0.
        for condition in &filter {
            leaves_rows_out |= !parts.admit(condition)?;
        }
    }
    if groups.len() > MAX_GROUPS {
        return Err(Refusal::TooManyGroups(MAX_GROUPS));
    }
    // Where one group must be withheld to hide another, it is the next band, or else the smallest.
    let has_bands = outline.keys.iter().any(|key| key.column().is_none());
    groups.sort_by_key(|group| {
        let hides = has_bands && group.is_beside_a_small_one;
        (hides, std::cmp::Reverse(group.rows.len()))
    });
    let mut rulings = Vec::new();
    let mut listed = Vec::new();
    let lists_withheld = lists_withheld_groups(outline);
    for group in groups {
        let rows = Arc::clone(&group.rows);
        let ruling = judge_group(outline, group, guesses, parts)?;
        if ruling.is_counted || lists_withheld {
            rulings.push(ruling);
            listed.push(rows);
        } else {
            leaves_rows_out = true;
        }
    }
    let rows = leaves_rows_out.then(|| Arc::new(listed.iter().map(Arc::as_ref).union()));
    // A group that is withheld for a side of nobody must look like one with a side of a few.
    let withholds_a_group = !outline.keys.is_empty() && rulings.iter().any(|it| !it.is_counted);
    let may_lack_groups = leaves_rows_out
        || withholds_a_group
        || could_leave_rows_out(outline, &filter, &levels, parts)?
        || could_leave_people_out(outline, parts)?;
    rulings.sort_by(|a, b| a.key.cmp(&b.key));
    Ok(Ruling {
        groups: rulings,
        may_lack_groups,
        rows,
    })
}

/// To list a group at all says that it has enough people. With tests of two columns, an agent could
/// name one person by the first, and make that hang on their value in the second.
fn lists_withheld_groups(outline: &Outline) -> bool {
    let mut columns: BTreeSet<_> = outline.keys.iter().flat_map(Expr::columns).collect();
    for literal in outline.filter.iter().flatten() {
        columns.extend(literal.columns().iter().map(String::as_str));
    }
    // Which rows somebody has in a related table is one more thing that could be asked of them.
    let is_joined = outline.table.is_some() || !outline.derived.is_empty();
    outline.keys.is_empty() || (columns.len() <= 1 && !is_joined)
}

fn judge_group(
    outline: &Outline,
    group: Found,
    guesses: &[Guess],
    parts: &mut Parts,
) -> Result<GroupRuling, Refusal> {
    let admitted = admit_group(outline, &group, parts)?;
    let mut withheld = BTreeMap::new();
    for (at, metric) in outline.metrics.iter().enumerate() {
        let guess = guesses
            .iter()
            .find(|guess| guess.metric == at && guess.key == group.key);
        let verdict = match &admitted {
            Some(admitted) => Cell {
                parts,
                group: admitted,
                rows: &group.rows,
                metric,
            }
            .judge(guess)?,
            None => Some(Withheld::Whole),
        };
        withheld.extend(verdict.map(|verdict| (at, verdict)));
    }
    Ok(GroupRuling {
        key: group.key,
        is_counted: admitted.is_some(),
        withheld,
    })
}

/// The conditions that make up a group, if the agent may learn the size of each.
fn admit_group(
    outline: &Outline,
    group: &Found,
    parts: &mut Parts,
) -> Result<Option<Vec<Subset>>, Refusal> {
    let sets = parts.sets;
    let mut all = outline.filter.clone();
    for (key, value) in outline.keys.iter().zip(&group.key) {
        match conditions::of_key(key, value, sets.schema()) {
            Ok(own) if own.len() * all.len() <= MAX_CASES => all = conditions::crossed(&all, &own),
            _ => return Ok(None),
        }
    }
    let subsets = all
        .into_iter()
        .map(|condition| sets.subset(condition))
        .collect::<Result<Vec<_>, _>>()?;
    // A group that only just has enough people, from several small parts, must leave no more trace
    // in the history than one that has too few.
    let is_large = |subset: &Subset| sets.people().are_at_least(parts.min_cell, &subset.rows);
    if !outline.keys.is_empty() && !subsets.iter().any(is_large) {
        return Ok(None);
    }
    let mut admitted =
        subsets.iter().map(|subset| subset.rows.len()).sum::<u64>() == group.rows.len();
    for subset in &subsets {
        admitted &= parts.admit(subset)?;
        if Factors::of(&subset.literals).tests().next().is_none() {
            // No column's sets would show that the table has gained or lost somebody.
            admitted &= parts.history.sum(sets, "", subset, None, parts.min_cell)?;
        }
    }
    let has_people = sets.people().are_at_least(parts.min_cell, &group.rows);
    // With no keys, a set that is surely empty has a count of 0.
    Ok((admitted && (has_people || group.rows.is_empty())).then_some(subsets))
}

fn group(rows: Rows, levels: &[Arc<Levels>], parts: &Parts) -> Result<Grouping, Refusal> {
    let people = parts.sets.people();
    let total = rows.len();
    let mut groups = vec![Found {
        key: Vec::new(),
        rows,
        is_beside_a_small_one: false,
    }];
    for levels in levels {
        let large: Vec<_> = levels
            .iter()
            .filter(|(_, rows)| people.are_at_least(parts.min_cell, rows))
            .collect();
        let mut finer = Vec::new();
        for group in groups {
            parts.check_time()?;
            for (level, rows) in &large {
                let rows = if group.rows.len() == parts.sets.table.rows as u64 {
                    Arc::clone(rows)
                } else {
                    Arc::new(&*group.rows & &***rows)
                };
                if people.are_at_least(parts.min_cell, &rows) {
                    let key = group.key.iter().chain([*level]).cloned().collect();
                    let is_beside_a_small_one = group.is_beside_a_small_one
                        || has_a_small_neighbour(level, levels, &group.rows, parts);
                    finer.push(Found {
                        key,
                        rows,
                        is_beside_a_small_one,
                    });
                }
            }
        }
        groups = finer;
    }
    let placed: u64 = groups.iter().map(|group| group.rows.len()).sum();
    Ok(Grouping {
        groups,
        leaves_rows_out: placed < total,
    })
}

fn has_a_small_neighbour(level: &Scalar, levels: &Levels, among: &Rows, parts: &Parts) -> bool {
    let below = levels.range(..level).next_back();
    let above = levels.range(level..).nth(1);
    below.into_iter().chain(above).any(|(next, rows)| {
        let few = 1..parts.min_cell;
        matches!(next, Scalar::Number(_)) && few.contains(&rows.intersection_len(among))
    })
}

/// Whether some rows would be left out with fewer of the filter's tests. To say that none are left
/// out would then tell how those rows fare in the other tests.
fn could_leave_rows_out(
    outline: &Outline,
    filter: &[Subset],
    levels: &[Arc<Levels>],
    parts: &Parts,
) -> Result<bool, Refusal> {
    if outline.keys.is_empty() {
        return Ok(false);
    }
    if !outline.keys.iter().all(is_of_one_quantity) {
        return Ok(true);
    }
    for condition in filter {
        for wider in Factors::of(&condition.literals)
            .subsets()
            .skip(usize::from(filter.len() == 1))
        {
            if group(parts.sets.subset(wider)?.rows, levels, parts)?.leaves_rows_out {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// The same for a plan on a related table, of its tests and keys that hold for whole people. To say
/// that no rows are left out would otherwise tell that a few people have none.
fn could_leave_people_out(outline: &Outline, parts: &mut Parts) -> Result<bool, Refusal> {
    if outline.table.is_none() || outline.keys.is_empty() {
        return Ok(false);
    }
    let splits = outline
        .keys
        .iter()
        .map(|key| Split::Value(key.clone()).at(Vec::new()));
    let (keys, _) = parts.divided(&Vec::from_iter(splits));
    let filter: Vec<_> = outline
        .filter
        .iter()
        .map(|case| parts.divided(case).0)
        .collect();
    parts.on(None, |parts| {
        let sets = parts.sets;
        let levels = keys.iter().map(|key| sets.levels(key.split()));
        let levels = levels.collect::<Result<Vec<_>, _>>()?;
        for case in &filter {
            for wider in Factors::of(case).subsets() {
                let people = sets.subset(wider)?.rows;
                if sets.people().are_few(parts.min_cell, &people)
                    || group(people, &levels, parts)?.leaves_rows_out
                {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    })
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
