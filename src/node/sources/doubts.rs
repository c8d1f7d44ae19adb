//! Columns that load, and may not mean what they seem to. A doubt names rows, and never quotes one.

use std::collections::{HashMap, HashSet};

use arrow_array::{Array, LargeStringArray};
use unicode_normalization::UnicodeNormalization;

use super::typing::Typed;
use super::{Column, Scalar, cells, words};
use crate::base::error::{Error, Result};

/// With more distinct values than this, a column holds no labels.
const MAX_LABELS: usize = 1000;
const TOTALS: [&str; 5] = ["total", "totals", "grand total", "sum", "subtotal"];
const DATE_WORDS: &str = "date day dob born birth birthdate deathdate start stop end seen admitted discharged created at on";

pub fn doubt(name: &str, column: &Column) -> Option<String> {
    let is_a_day = |x: f64| cells::SERIAL_DAYS.contains(&x);
    let named_as_dates = words(name)
        .iter()
        .any(|word| DATE_WORDS.split(' ').any(|listed| listed == word));
    let day_counts = || {
        Some("its numbers look like a spreadsheet's day counts. If they are dates, set its `type` to \"date\"".into())
    };
    match column {
        Column::Numbers(numbers) if named_as_dates && numbers.iter().flatten().all(is_a_day) => {
            day_counts()
        }
        Column::Texts(texts)
            if named_as_dates
                && !texts.values().is_empty()
                && Column::dictionary(texts)
                    .iter()
                    .flatten()
                    .all(|text| text.parse().is_ok_and(is_a_day)) =>
        {
            day_counts()
        }
        Column::Texts(texts) if texts.values().len() <= MAX_LABELS => {
            let mut seen = HashMap::new();
            let mut labels = Column::dictionary(texts).iter().flatten().enumerate();
            let twins =
                labels.find_map(|(key, text)| Some([seen.insert(folded(text), key)?, key]))?;
            let [a, b] = twins.map(|key| {
                texts
                    .keys_iter()
                    .position(|own| own == Some(key))
                    .unwrap_or(0)
                    + 1
            });
            Some(format!(
                "rows {a} and {b} differ only in letter case, spacing, width or a last full stop, and count as two values. If they are one, spell them one way"
            ))
        }
        _ => None,
    }
}

/// Text that is mostly numbers or dates. JavaScript would join the first, and a word sorts after every date.
pub fn mostly_values(column: &Column) -> Option<String> {
    let Column::Texts(texts) = column else {
        return None;
    };
    let sample: Vec<_> = texts
        .keys_iter()
        .flatten()
        .take(MAX_LABELS)
        .map(|key| Column::dictionary(texts).value(key))
        .collect();
    let is_value = |cell: &str| {
        let bare = cell.replace(['$', '€', '£', '¥', '%', '(', ')'], "");
        cells::is_a_number_with_either_mark(bare.trim()) || cells::either_date(cell).is_some()
    };
    (sample.iter().filter(|cell| is_value(cell)).count() * 2 > sample.len()).then(|| {
        "it is read as text, since some cells are words or codes, or have signs such as % or $. Add the words to `missing`, remove the signs, or set its `type`".into()
    })
}

pub fn mixed_zones(column: &Column) -> Option<String> {
    let Column::Texts(texts) = column else {
        return None;
    };
    let times = Column::dictionary(texts)
        .iter()
        .flatten()
        .filter_map(|date| date.split_once('T'));
    let mut zones = times
        .map(|(_, time)| time.trim_start_matches(|c: char| c.is_ascii_digit() || ":.".contains(c)));
    let first = zones.next()?;
    zones.any(|zone| zone != first).then(|| {
        "its times are in several zones, and compare by their clocks and not by their moments. Save them in one".into()
    })
}

/// Whether two of these distinct cells are one number, as codes may be.
pub fn spells_a_number_twice(cells: &LargeStringArray) -> bool {
    let numbers = cells
        .iter()
        .flatten()
        .take(MAX_LABELS)
        .filter_map(|cell| cell.parse::<f64>().ok());
    let mut seen = HashSet::new();
    numbers
        .filter(|x| x.is_finite())
        .any(|x| !seen.insert(x.to_bits()))
}

/// A row of totals or a footnote would pass for one more person. The first is refused where it says what it is.
pub fn last_rows(rows: usize, columns: &[Typed]) -> Result<Option<String>> {
    let filled = |row| {
        columns
            .iter()
            .map(move |(.., column)| (column, column.scalar(row)))
            .filter(|(_, cell)| *cell != Scalar::Null)
    };
    for row in rows.saturating_sub(3)..rows {
        // A label that other rows have too, such as a total hip replacement, is data.
        if let Some((Column::Texts(texts), Scalar::Text(label))) = filled(row).next()
            && TOTALS.contains(&label.trim_matches([' ', ':']).to_lowercase().as_str())
            && texts
                .keys_iter()
                .filter(|key| *key == texts.key(row))
                .count()
                == 1
        {
            return Err(Error::local(format!(
                "row {} looks like a row of totals; remove it, or move it up if it is data",
                row + 1
            )));
        }
    }
    let sums = |(.., column): &Typed| {
        let Column::Numbers(numbers) = column else {
            return false;
        };
        let (above, last) = (
            numbers.iter().take(rows - 1).flatten().sum::<f64>(),
            numbers.value(rows - 1),
        );
        numbers.is_valid(rows - 1) && last.abs() > 1.0 && (above - last).abs() <= last.abs() * 1e-9
    };
    let odd = rows >= 10
        && (columns.iter().any(sums) || (columns.len() > 2 && filled(rows - 1).count() == 1));
    Ok(odd.then(|| {
        format!("the last row, {rows}, looks like a total or a footnote, and counts as data. If it is none, remove it")
    }))
}

fn folded(text: &str) -> String {
    text.nfkc()
        .flat_map(char::to_lowercase)
        .filter(|c| !c.is_whitespace())
        .collect::<String>()
        .trim_end_matches('.')
        .into()
}
