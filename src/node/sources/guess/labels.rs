//! A column of text: its missing values, its times of day, and labels that are spelled two ways.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::subject::Subject;
use crate::base::cells::{self, folded};
use crate::base::schema::{Kind, LetterCase};
use crate::node::sources::convert::{Converted, Recipe};
use crate::node::sources::doubt::{Doubt, quoted};
use crate::node::table::Column;

/// The most spellings that an answer lists.
const MAX_RECODED: usize = 50;

/// Reads the column as text, and raises each doubt about that.
pub fn read(subject: &mut Subject) -> Converted {
    if let Some(times) = clock_times(subject) {
        return times;
    }
    let markers = subject.column.declared != Some(Kind::Text);
    if markers {
        doubt_markers(subject);
    }
    let converted = subject.cells.convert(Recipe::Text { markers });
    if subject.column.rule.case != Some(LetterCase::Keep) {
        doubt_twins(subject, &converted.values);
    }
    converted
}

/// As text, `9:05` would sort after `12:00`.
fn clock_times(subject: &mut Subject) -> Option<Converted> {
    // Titres such as 1:20 and 1:40 are no times.
    let is_time = |cell: &str| cells::clock_time(cell).is_some();
    let is_candidate = subject.column.rule.case != Some(LetterCase::Keep)
        && subject.values().any(|(_, cell)| !cell.starts_with("1:"))
        && subject.is_mostly(is_time);
    if !is_candidate {
        return None;
    }
    let key = subject.find(|cell| cells::clock_time(cell).is_some_and(|time| time != cell))?;
    let converted = subject.cells.convert(Recipe::ClockTimes);
    let doubt = match converted.misfits.first() {
        Some(&stray) => {
            let cell = subject.cells.distinct.value(stray);
            let doubt = subject.doubt(stray, "stands among times of day");
            doubt.or_rule("If it is a missing value", "missing", [cell])
        }
        None if subject.reading.private => subject.doubt(
            key,
            "would sort wrongly as text. Write times as 09:05 and 14:30",
        ),
        None => return Some(converted),
    };
    subject.doubts.push(or_keep(doubt));
    Some(converted)
}

/// Cells that mean nothing in most columns, and something in a few.
fn doubt_markers(subject: &mut Subject) {
    // Namibia, North America and sodium.
    let is_abbreviation =
        |cell: &str| (1..=4).contains(&cell.len()) && cell.bytes().all(|b| b.is_ascii_uppercase());
    let pairs = subject
        .values()
        .filter(|(_, cell)| cell.len() == 2 && cell != &"NO");
    let has_pairs = pairs.filter(|(_, cell)| is_abbreviation(cell)).count() >= 2;
    let are_abbreviations = has_pairs && subject.values().all(|(_, cell)| is_abbreviation(cell));
    let has_plus = subject.find(|cell| cell.contains('+')).is_some();
    for (key, cell) in subject.cells.each().enumerate() {
        let is_doubtful = match cell {
            "NA" => are_abbreviations,
            "-" | "--" | "–" | "—" => !has_plus,
            _ => false,
        };
        if is_doubtful && !subject.column.rule.vouches_for(cell) {
            let doubt = subject
                .doubt(key, "may be a missing value, or a label")
                .or_rule("If it is missing", "missing", [cell])
                .or_rule("If it is a label", "valid", [cell]);
            subject.doubts.push(doubt);
        }
    }
}

fn doubt_twins(subject: &mut Subject, values: &Column) {
    let mut first_spellings: HashMap<String, &str> = HashMap::new();
    let mut twins = Vec::new();
    for key in 0..values.array().len() {
        let Some(label) = values.text(key) else {
            continue;
        };
        let first = *first_spellings.entry(folded(label)).or_insert(label);
        if first != label {
            twins.push((key, label, first));
        }
    }
    let Some(&(key, _, first)) = twins.first() else {
        return;
    };
    let what = format!(
        "and {} differ only in case, spacing or a full stop",
        quoted(first)
    );
    let mut doubt = subject.doubt(key, &what);
    let is_case =
        |(_, label, first): &(usize, &str, &str)| label.to_lowercase() == first.to_lowercase();
    if subject.column.rule.case.is_none() && twins.iter().any(is_case) {
        doubt = doubt
            .or_rule("If they are one label, in lower case", "case", "lower")
            .or_rule("If they are one, in upper case", "case", "upper");
    } else {
        let mut spellings = Map::new();
        for &(key, _, first) in twins.iter().take(MAX_RECODED) {
            spellings.insert(subject.cells.distinct.value(key).into(), first.into());
        }
        doubt = doubt.or_rule("If they are one label", "recode", Value::Object(spellings));
    }
    subject.doubts.push(or_keep(doubt));
}

fn or_keep(doubt: Doubt) -> Doubt {
    doubt.or_rule("If each label is right as it is written", "case", "keep")
}
