//! Rows that are no data: labels under the header, headings, totals and footnotes.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use super::totals;
use crate::base::cells;
use crate::node::sources::doubt::Doubt;
use crate::node::sources::gathered::Untyped;
use crate::node::sources::reading::Reading;
use crate::node::table::Column;

/// Labels are looked for in this many rows at the top, and notes in this many at the bottom.
const TOP_ROWS: usize = 3;
const BOTTOM_ROWS: usize = 20;
/// What a column usually holds is told from this many rows, taken evenly from all of them.
const SAMPLE: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Oddity {
    /// It has one reading, which is as no row.
    NoData,
    Total,
    Labels,
    Note,
    Short,
}

/// Takes out the rows that are no data or may be none, and gives the doubts about the latter.
pub fn drop_odd(table: &mut Untyped, reading: &Reading) -> Vec<Doubt> {
    let mut odd = BTreeMap::new();
    for total in totals::find(table) {
        // In private mode no row may decide how another is read.
        let is_sure = total.is_sure && !reading.private;
        odd.insert(
            total.row,
            if is_sure {
                Oddity::NoData
            } else {
                Oddity::Total
            },
        );
    }
    if table.places.has_lines() {
        for (row, oddity) in out_of_place(table) {
            odd.entry(row).or_insert(oddity);
        }
    }
    let mut doubts = check_skipped(table, reading, &mut odd);
    let mut unsettled: BTreeMap<Oddity, Vec<usize>> = BTreeMap::new();
    let mut dropped = Vec::new();
    for (row, oddity) in odd {
        let line = table.places.of(row).number();
        if oddity != Oddity::Short && reading.keep_lines.contains(&line) {
            continue;
        }
        dropped.push(row);
        if oddity == Oddity::NoData {
            tracing::info!("{} is no data, and is left out", table.places.of(row));
        } else if !reading.skip_lines.contains(&line) {
            unsettled.entry(oddity).or_default().push(row);
        }
    }
    for (oddity, rows) in unsettled {
        doubts.push(doubt(oddity, &rows, table));
    }
    table.drop_rows(dropped);
    doubts
}

fn doubt(oddity: Oddity, rows: &[usize], table: &Untyped) -> Doubt {
    let place = table.places.of(rows[0]);
    let what = match oddity {
        Oddity::NoData | Oddity::Total => "it looks like a row of totals",
        Oddity::Labels => "it looks like a row of labels or units",
        Oddity::Note => "it looks like a note or a heading",
        Oddity::Short => "it has one cell, and the header has several",
    };
    let lines: Vec<_> = rows
        .iter()
        .map(|&row| table.places.of(row).number())
        .collect();
    let doubt =
        Doubt::new(Some(place), what).or_set("If it is no data", "skip_lines", lines.clone());
    match oddity {
        Oddity::Short => doubt,
        Oddity::Labels => doubt.or_set("If it is data", "keep_lines", lines).or_set(
            "If it is the header, under a title",
            "header_line",
            place.number(),
        ),
        _ => doubt.or_set("If it is data", "keep_lines", lines),
    }
}

/// The next export may have a person on the line where this one had a footnote.
fn check_skipped(
    table: &Untyped,
    reading: &Reading,
    odd: &mut BTreeMap<usize, Oddity>,
) -> Vec<Doubt> {
    let mut doubts = Vec::new();
    if reading.skip_lines.is_empty() {
        return doubts;
    }
    let mut columns = table.columns.iter();
    let people = columns.find(|column| Some(&column.name) == reading.person.as_ref());
    for row in 0..table.rows {
        let place = table.places.of(row);
        if !reading.skip_lines.contains(&place.number()) || odd.contains_key(&row) {
            continue;
        }
        let names_nobody = people.is_some_and(|people| {
            people.cells.array().is_null(row)
                || people.cells.text(row).is_some_and(cells::means_unknown)
        });
        if names_nobody {
            odd.insert(row, Oddity::Note);
        } else {
            let what = "it is in `skip_lines`, and looks like data. Take it out of that list, \
                        or out of the table";
            doubts.push(Doubt::new(Some(place), what));
        }
    }
    doubts
}

fn out_of_place(table: &Untyped) -> Vec<(usize, Oddity)> {
    static RULE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^[-=_+ :]+$").expect("a fixed pattern"));
    let profiles: Vec<_> = table
        .columns
        .iter()
        .map(|own| Profile::new(&own.cells))
        .collect();
    let mut odd = Vec::new();
    for row in 0..TOP_ROWS.min(table.rows) {
        let is_rule = |own: &Profile| own.column.text(row).is_some_and(|cell| RULE.is_match(cell));
        let is_long = |own: &Profile| own.column.text(row).is_some_and(|cell| cell.len() > 2);
        // psql joins the parts of its rule with plus signs, which makes them one cell.
        let is_whole = profiles.iter().all(is_rule) || table.short_rows.contains(&row);
        if row == 0 && is_whole && is_rule(&profiles[0]) && profiles.iter().any(is_long) {
            odd.push((row, Oddity::NoData));
        } else if aliens(&profiles, row) >= 2 {
            odd.push((row, Oddity::Labels));
        } else {
            break;
        }
    }
    for row in (0..table.rows).rev().take(BOTTOM_ROWS) {
        match lone_cell(&profiles, row) {
            Some(cell) if is_signed_off(cell) => odd.push((row, Oddity::NoData)),
            Some(cell) if profiles.len() > 1 && profiles[0].is_prose(row, cell) => {
                odd.push((row, Oddity::Note));
            }
            None if aliens(&profiles, row) >= 2 => odd.push((row, Oddity::Note)),
            _ => break,
        }
    }
    odd.extend(table.short_rows.iter().map(|&row| (row, Oddity::Short)));
    if profiles.len() > 2 {
        let headings = (0..table.rows)
            .filter(|&row| lone_cell(&profiles, row).is_some() && aliens(&profiles, row) == 1);
        odd.extend(headings.map(|row| (row, Oddity::Note)));
    }
    odd
}

/// The first cell of a row that has no other.
fn lone_cell<'a>(profiles: &[Profile<'a>], row: usize) -> Option<&'a str> {
    let (first, others) = profiles.split_first()?;
    let is_alone = others.iter().all(|own| own.column.array().is_null(row));
    first.column.text(row).filter(|_| is_alone)
}

/// What programs and offices write under a table.
fn is_signed_off(cell: &str) -> bool {
    static FOOTER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"(?ix)^( \([0-9]+\ rows?(\ affected)?\)$ | (sources?|notes?):
                    | (exported|generated|printed)\ (by|on|at|from)\ )",
        )
        .expect("a fixed pattern")
    });
    FOOTER.is_match(cell)
}

/// How many cells of a row are unlike their columns, or 0 if any is like its column.
fn aliens(profiles: &[Profile], row: usize) -> usize {
    let mut count = 0;
    for profile in profiles {
        match profile.judge(row) {
            Verdict::Usual => return 0,
            Verdict::Alien => count += 1,
            Verdict::Unknown => {}
        }
    }
    count
}

enum Verdict {
    Usual,
    Alien,
    Unknown,
}

/// What a column usually holds.
struct Profile<'a> {
    column: &'a Column,
    /// For each distinct text, whether only one row has it.
    is_single: Vec<bool>,
    /// Nearly all rows have a label that others have too.
    has_labels: bool,
    has_digits: bool,
    usual_words: usize,
}

impl<'a> Profile<'a> {
    fn new(column: &'a Column) -> Self {
        let rows = column.array().len();
        let mut counts = Vec::new();
        if let Column::Texts(texts) = column {
            counts.resize(texts.values().len(), 0u8);
            for key in texts.keys_iter().flatten() {
                counts[key] = counts[key].saturating_add(1);
            }
        }
        let is_single: Vec<_> = counts.into_iter().map(|count| count == 1).collect();
        let singles = is_single.iter().filter(|&&single| single).count();
        let sample: Vec<_> = (0..rows)
            .step_by(rows.div_ceil(SAMPLE).max(1))
            .filter_map(|row| column.text(row))
            .filter(|cell| !cells::means_unknown(cell))
            .collect();
        let with_digits = sample.iter().filter(|cell| has_digit(cell)).count();
        let mut words: Vec<_> = sample.iter().map(|cell| cell.split(' ').count()).collect();
        words.sort_unstable();
        Self {
            column,
            is_single,
            has_labels: singles * 10 <= rows - column.nulls(),
            has_digits: with_digits * 2 > sample.len(),
            usual_words: words.get(words.len() / 2).copied().unwrap_or(1),
        }
    }

    fn is_single(&self, row: usize) -> bool {
        match self.column {
            Column::Texts(texts) => texts.key(row).is_some_and(|key| self.is_single[key]),
            _ => false,
        }
    }

    fn judge(&self, row: usize) -> Verdict {
        if self.column.array().is_null(row) {
            return Verdict::Unknown;
        }
        match self.column.text(row) {
            Some(cell) if cells::means_unknown(cell) => Verdict::Unknown,
            Some(cell) if self.is_single(row) && !cells::looks_like_a_value(cell) => {
                let is_word = !cell.starts_with(|c: char| c.is_numeric() || "<>".contains(c));
                if is_word && (self.has_labels || self.has_digits && !has_digit(cell))
                    || self.is_prose(row, cell)
                {
                    Verdict::Alien
                } else {
                    Verdict::Unknown
                }
            }
            _ => Verdict::Usual,
        }
    }

    fn is_prose(&self, row: usize, cell: &str) -> bool {
        self.is_single(row) && cell.split(' ').count() >= self.usual_words + 2
    }
}

fn has_digit(cell: &str) -> bool {
    cell.bytes().any(|byte| byte.is_ascii_digit())
}
