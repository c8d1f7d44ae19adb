//! Whether an answer may say that it leaves no group out. That gives a count of 0 for each group
//! that it does not list, so each of those must pass as that count would.

use super::derived;
use super::durations::is_of_one_quantity;
use super::groups::MAX_GROUPS;
use super::literal::Split;
use super::outline::Outline;
use super::parts::Parts;
use super::ruling::GroupRuling;
use crate::base::schema::Scalar;
use crate::node::refusal::Refusal;

/// `listed` are in key order, and hold every row that passes the filter.
pub fn are_empty(
    outline: &Outline,
    listed: &[GroupRuling],
    parts: &mut Parts,
) -> Result<bool, Refusal> {
    let Some(keys) = possible_keys(outline, parts)? else {
        return Ok(false);
    };
    // Each is judged, so that the history does not show which one failed.
    let mut admitted = true;
    for key in keys {
        if listed.binary_search_by(|group| group.key.cmp(&key)).is_ok() {
            continue;
        }
        let conditions = outline.group(&key, parts.sets.schema());
        admitted &= conditions.is_some();
        for subset in parts.sets.subsets(conditions.unwrap_or_default())? {
            admitted &= parts.admit(&subset)?;
        }
    }
    Ok(admitted)
}

/// Each choice of the values that the keys have in the whole table, unless they are too many. A key
/// of several columns could be made to have a value just where one person has a secret.
fn possible_keys(outline: &Outline, parts: &Parts) -> Result<Option<Vec<Vec<Scalar>>>, Refusal> {
    let mut all = vec![Vec::new()];
    for key in &outline.keys {
        if !is_of_one_quantity(key) {
            return Ok(None);
        }
        let split = Split::Value(key.clone());
        // A group of people may have no row in a related table.
        let is_of_people =
            derived::is_of_people(&split.clone().at(Vec::new()), parts.sets.schema());
        let sets = if is_of_people {
            parts.dataset
        } else {
            parts.sets
        };
        let levels = sets.levels(&split)?;
        if all.len() * levels.len() > MAX_GROUPS {
            return Ok(None);
        }
        let longer = |key: Vec<Scalar>| {
            levels
                .keys()
                .map(move |it| [&key[..], std::slice::from_ref(it)].concat())
        };
        all = all.into_iter().flat_map(longer).collect();
    }
    Ok(Some(all))
}
