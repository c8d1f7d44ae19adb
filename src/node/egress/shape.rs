//! Aggregation first: an output must be small beside its table.

use serde_json::Value;

use crate::base::policy::Egress;

const FEWEST_VALUES: usize = Egress::FEWEST_VALUES;
const NUMBERS_IN_PROSE: usize = 12;

pub fn check(value: &Value, bytes: usize, rows: usize, rules: &Egress) -> Result<(), String> {
    if bytes > rules.max_output_bytes {
        return Err(format!(
            "the output has {bytes} bytes, and the limit is {}",
            rules.max_output_bytes
        ));
    }
    let flat = match value {
        Value::Object(fields) => fields.len() <= FEWEST_VALUES && !fields.values().any(is_nested),
        other => !other.is_array(),
    };
    if rows < rules.tiny_table_rows && !flat {
        return Err(format!(
            "a table this small gives at most {FEWEST_VALUES} keys, with no array and no nesting"
        ));
    }
    let limit = rules.value_limit(rows);
    match count(value, rules)? {
        values if values > limit => Err(format!(
            "the output has {values} values, and this table gives at most {limit}"
        )),
        _ => Ok(()),
    }
}

pub fn check_text(text: &str, rules: &Egress) -> Result<(), String> {
    match text.chars().nth(rules.max_string_chars) {
        Some(_) => Err(format!(
            "a string or key is over {} characters",
            rules.max_string_chars
        )),
        None => Ok(()),
    }
}

/// Counts values. An empty array or object is one, since its key or its place can carry data.
fn count(value: &Value, rules: &Egress) -> Result<usize, String> {
    let inner: Result<usize, String> = match value {
        Value::String(text) => check_text(text, rules).map(|()| listed(text)),
        Value::Array(items) => {
            if objects_in(items) > rules.max_output_rows {
                return Err(format!(
                    "an array holds more than {} objects",
                    rules.max_output_rows
                ));
            }
            if !rules.allow_primitive_arrays && !items.iter().all(is_nested) {
                return Err("this dataset allows no array of plain values".into());
            }
            items.iter().map(|item| count(item, rules)).sum()
        }
        Value::Object(fields) => fields
            .iter()
            .map(|(key, item)| {
                check_text(key, rules).and_then(|()| Ok(listed(key) + count(item, rules)?))
            })
            .sum(),
        _ => Ok(1),
    };
    inner.map(|values| values.max(1))
}

/// The numbers in a text that is a list of them. A sentence or a timestamp has too few to count.
fn listed(text: &str) -> usize {
    let numbers = text
        .split(|c: char| !c.is_ascii_digit() && c != '.')
        .filter(|run| run.contains(char::is_numeric))
        .count();
    if numbers > NUMBERS_IN_PROSE {
        numbers
    } else {
        0
    }
}

/// Objects in an array, however many arrays they are wrapped in.
fn objects_in(items: &[Value]) -> usize {
    let counts = items.iter().map(|item| match item {
        Value::Array(inner) => objects_in(inner),
        other => other.is_object().into(),
    });
    counts.sum()
}

fn is_nested(value: &Value) -> bool {
    value.is_array() || value.is_object()
}
