//! A column of text: its missing values, its times of day, and labels that are spelled two ways.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::placeholders;
use super::subject::Subject;
use crate::base::cells::{self, folded};
use crate::base::schema::{Kind, LetterCase};
use crate::node::sources::convert::{Converted, Recipe};
use crate::node::sources::doubt::{Doubt, quoted};
use crate::node::table::Column;

/// The most spellings that an answer lists.
const MAX_RECODED: usize = 50;
/// Beside one of these, `NA` may be Namibia, North America or sodium.
const NEIGHBOURS_OF_NA: &str = "US GB FR NL CN BR ZA BW AO ZM KE NG EU AF OC EMEA APAC LATAM K CL";
/// Questions with two answers, and the ways in which each answer is written.
const SYNONYMS: [[&str; 2]; 2] = [
    ["yes y true t 1", "no n false f 0"],
    ["female f woman", "male m man"],
];

/// Reads the column as text, and raises each doubt about that.
pub fn read(subject: &mut Subject) -> Converted {
    if let Some(times) = clock_times(subject) {
        return times;
    }
    let markers = subject.column.declared != Some(Kind::Text);
    if markers {
        doubt_markers(subject);
    }
    doubt_codes(subject);
    let converted = subject.cells.convert(Recipe::Text { markers });
    if subject.column.rule.case != Some(LetterCase::Keep) {
        doubt_twins(subject, &converted.values);
        doubt_synonyms(subject);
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
        Some(&stray) => subject.or_missing(
            subject.doubt(stray, "stands among times of day"),
            &converted,
        ),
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
    let is_neighbour = |cell: &str| NEIGHBOURS_OF_NA.split(' ').any(|code| code == cell);
    let has_neighbour = subject.find(is_neighbour).is_some();
    let has_plus = subject.find(|cell| cell.contains('+')).is_some();
    for (key, cell) in subject.cells.each().enumerate() {
        let is_doubtful = match cell {
            "NA" => has_neighbour,
            "-" | "--" | "–" | "—" => !has_plus,
            _ => false,
        };
        if is_doubtful && !subject.column.rule.vouches_for(cell) {
            doubt_missing(subject, key);
        }
    }
}

/// A number such as -99, in a column whose other labels are words.
fn doubt_codes(subject: &mut Subject) {
    let is_code = |cell: &str| {
        let number = cell.parse::<f64>();
        number.is_ok_and(|x| !(0.0..9.0).contains(&x) && placeholders::is_usual_code(x))
    };
    let is_word = |cell: &str| !cell.contains(|c: char| c.is_ascii_digit());
    if subject.find(is_word).is_none()
        || !subject
            .values()
            .all(|(_, cell)| is_word(cell) || is_code(cell))
    {
        return;
    }
    for (key, cell) in subject.values() {
        if !is_word(cell) && !subject.column.rule.vouches_for(cell) {
            doubt_missing(subject, key);
        }
    }
}

fn doubt_missing(subject: &mut Subject, key: usize) {
    let cell = subject.cells.distinct.value(key);
    let doubt = subject
        .doubt(key, "may be a missing value, or a label")
        .or_rule("If it is missing", "missing", [cell])
        .or_rule("If it is a label", "valid", [cell]);
    subject.doubts.push(doubt);
}

/// Labels such as `yes` and `Y`, in a column that has no others than the two answers.
fn doubt_synonyms(subject: &mut Subject) {
    for answers in SYNONYMS {
        let answer = |cell: &str| {
            let spells =
                |words: &&str| words.split(' ').any(|word| word.eq_ignore_ascii_case(cell));
            answers.iter().position(spells)
        };
        if !subject.values().all(|(_, cell)| answer(cell).is_some()) {
            continue;
        }
        let mut first_spellings = HashMap::new();
        let mut spellings = Map::new();
        let mut example = None;
        for (key, cell) in subject.values() {
            let first = *first_spellings.entry(answer(cell)).or_insert(cell);
            if !first.eq_ignore_ascii_case(cell) {
                spellings.insert(cell.into(), first.into());
                example.get_or_insert((key, first));
            }
        }
        if let Some((key, first)) = example {
            let what = format!("and {} may mean the same", quoted(first));
            let doubt = subject.doubt(key, &what);
            let doubt = doubt.or_rule("If they are one label", "recode", Value::Object(spellings));
            subject.doubts.push(or_keep(doubt));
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
