//! Finds the private answers that release 0.1 stored, whose keys hold a hash of its policies.

use serde_json::{Map, Value, json};

use crate::base::policy::{Caps, Policy, Privacy};
use crate::base::schema::Schema;
use crate::base::util::{json_text, sha256_hex};

/// Its defaults that have since changed.
const EPSILON: f64 = 10.0;
const ROWS_PER_PERSON: u32 = 4;

/// The keys of its policy, and those within each, in its order.
const SECTIONS: [(&str, &str); 8] = [
    ("mode", ""),
    ("person", ""),
    ("require_approval", ""),
    (
        "budget",
        "forbidden sensitive public epsilon epsilon_per_agent delta delta_per_agent",
    ),
    (
        "egress",
        "decimals clamp_negatives max_output_rows allow_primitive_arrays max_values \
         rows_per_value max_string_chars max_output_bytes tiny_table_rows min_cell forbidden_keys \
         safe_keys preset patterns ner",
    ),
    (
        "noise",
        "small_dataset_threshold epsilon sensitivity deterministic",
    ),
    (
        "limits",
        "time_ms heap_mb heap_bytes_per_row fuel fuel_per_row allow_env",
    ),
    (
        "privacy",
        "rows_per_person groups_per_person delta_per_query reply_ms blocks block_ms block_rows",
    ),
];

/// Each `policy_hash` that the same config may have had then. A value that is today's default may
/// have been written out, or left to the default of the time.
pub fn former_policy_hashes(columns: &Schema, policy: &Policy) -> Vec<String> {
    let mut policies = vec![policy.clone()];
    if policy.budget.epsilon == Caps::default().epsilon {
        policies.push(policy.clone());
        policies[1].budget.epsilon = EPSILON;
    }
    if policy.privacy.rows_per_person == Privacy::default().rows_per_person {
        for mut former in policies.clone() {
            former.privacy.rows_per_person = ROWS_PER_PERSON;
            policies.push(former);
        }
    }
    policies
        .iter()
        .map(|policy| sha256_hex(json_text(&(columns, as_it_was(policy)))))
        .collect()
}

fn as_it_was(policy: &Policy) -> Map<String, Value> {
    let now = json!(policy);
    let mut then = Map::new();
    for (section, keys) in SECTIONS {
        let mut value = now[section].clone();
        if !keys.is_empty() {
            value = keys
                .split(' ')
                .map(|key| (key, value[key].clone()))
                .collect();
        }
        then.insert(section.into(), value);
    }
    then
}
