//! Numbers and dates that stand for a missing value, such as an age of 999.

use arrow_array::Float64Array;

use super::names;
use crate::base::schema::{ColumnRule, Kind};
use crate::base::util::number_text;
use crate::node::sources::doubt::Doubt;
use crate::node::sources::gathered::{Gathered, Places};
use crate::node::table::Column;

/// With fewer ordinary values than this, nothing stands out among them.
const FEWEST_OTHERS: usize = 5;
/// The days that spreadsheets and databases write for an empty date, and their day 0.
const EMPTY_DAYS: [&str; 8] = [
    "1753-01-01",
    "1800-01-01",
    "1899-12-30",
    "1899-12-31",
    "1900-01-01",
    "1901-01-01",
    "1960-01-01",
    "1970-01-01",
];
/// The days that stand for never.
const LAST_DAYS: [&str; 5] = [
    "2099-12-31",
    "2999-12-31",
    "4712-12-31",
    "9999-01-01",
    "9999-12-31",
];
/// Such a day is real if another lies within this many years of it.
const NEAR_YEARS: u16 = 10;
/// The ends of the integers of 16 and 32 bits.
const INTEGER_ENDS: [f64; 5] = [
    32_767.0,
    32_768.0,
    65_535.0,
    2_147_483_647.0,
    2_147_483_648.0,
];

pub fn doubt(gathered: &Gathered, kind: Kind, column: &Column, places: &Places) -> Option<Doubt> {
    let Gathered { name, rule, .. } = gathered;
    let rows = match column {
        Column::Numbers(numbers) => numbers_apart(numbers, rule),
        Column::Texts(_) if kind == Kind::Date => Vec::from_iter(day_apart(gathered, column)),
        _ => return None,
    };
    let cells: Vec<_> = rows
        .iter()
        .filter_map(|&row| column.scalar(row).text())
        .collect();
    let what = format!(
        "{} lies apart from the other values, and may stand for a missing one",
        cells.first()?
    );
    let doubt = Doubt::new(Some(places.of(rows[0])), what).in_column(name);
    // `missing` is matched before a cell is read, and so goes by its spelling.
    let written = rows.iter().zip(&cells).map(|(&row, value)| {
        let cell = gathered.cells.text(row);
        cell.filter(|cell| cell.parse::<f64>().is_err())
            .unwrap_or(value)
    });
    let doubt = doubt.or_rule("If it is missing", "missing", Vec::from_iter(written));
    Some(doubt.or_rule("If it is a real value", "valid", cells))
}

/// Whether `x` is one of the codes that surveys and registries use for no answer.
pub fn is_usual_code(x: f64) -> bool {
    if x < 0.0 && x.fract() == 0.0 && x >= -9.0 {
        return true;
    }
    let size = x.abs();
    if size >= 1e30 || INTEGER_ENDS.contains(&size) {
        return true;
    }
    let mut nines = 9.0;
    while nines + 1.0 <= size {
        nines = nines * 10.0 + 9.0;
    }
    let ones = nines / 9.0;
    if size.fract() != 0.0 {
        // 999.9, 999.99 and 999.25.
        let is_near = |fraction: &f64| (nines + fraction - size).abs() < 1e-6;
        return nines > 9.0 && [0.9, 0.99, 0.25].iter().any(is_near);
    }
    // 99, 98, 97, 88 and 77. With more digits, also 996, 995, 666 and 555.
    let choices = if nines > 99.0 { 5 } else { 3 };
    (0..choices)
        .map(f64::from)
        .any(|less| size == nines - less || size == nines - less * ones)
}

/// A code that a column holds.
struct Code {
    value: f64,
    first_row: usize,
    rows: usize,
}

/// The values of a column that are no code.
struct Others {
    low: f64,
    high: f64,
    rows: usize,
    rows_at_high: usize,
    are_whole: bool,
}

/// The first row of each code that stands apart from the column's other numbers.
fn numbers_apart(numbers: &Float64Array, rule: &ColumnRule) -> Vec<usize> {
    let mut codes: Vec<Code> = Vec::new();
    let mut others = Others::new();
    for (row, x) in numbers.iter().enumerate() {
        let Some(x) = x else { continue };
        if !is_usual_code(x) {
            others.add(x, 1);
        } else if let Some(code) = codes.iter_mut().find(|code| code.value == x) {
            code.rows += 1;
        } else {
            codes.push(Code {
                value: x,
                first_row: row,
                rows: 1,
            });
        }
    }
    if others.rows < FEWEST_OTHERS.min(numbers.len() / 2).max(2) {
        return Vec::new();
    }
    // From the inside out, so that 7, 8 and 9 on a scale of 0 to 10 become ordinary in turn.
    codes.sort_by(|a, b| a.value.abs().total_cmp(&b.value.abs()));
    let mut apart = Vec::new();
    for code in codes {
        if !others.leave_apart(&code) {
            others.add(code.value, code.rows);
        } else if !rule.vouches_for(&number_text(code.value)) {
            apart.push(code.first_row);
        }
    }
    apart
}

impl Others {
    fn new() -> Self {
        Self {
            low: f64::INFINITY,
            high: f64::NEG_INFINITY,
            rows: 0,
            rows_at_high: 0,
            are_whole: true,
        }
    }

    fn add(&mut self, x: f64, rows: usize) {
        if x > self.high {
            self.high = x;
            self.rows_at_high = 0;
        }
        if x == self.high {
            self.rows_at_high += rows;
        }
        self.low = self.low.min(x);
        self.rows += rows;
        self.are_whole &= x.fract() == 0.0;
    }

    fn leave_apart(&self, code: &Code) -> bool {
        let range = self.high - self.low;
        if code.value < 0.0 {
            let gap = self.low - code.value;
            // A scale may run from -1 or -2 through 0, and an age may not.
            let is_below_a_size = self.low >= 0.0 && (gap >= 3.0 || self.high >= 20.0);
            let skips_zero = self.low >= 1.0 && self.high >= 2.0;
            return is_below_a_size || skips_zero || (code.value <= -77.0 && gap > range);
        }
        let gap = code.value - self.high;
        if code.value < 10.0 {
            // The long tail of a count has a 7 or a 9 too, but has few rows just below it.
            let is_scale = self.are_whole && self.low >= 0.0 && self.rows_at_high >= 5;
            return is_scale && code.rows >= 2 && gap >= 4.0;
        }
        let is_heap = code.rows >= 5 && code.rows >= 5 * self.rows_at_high && gap > 1.0;
        gap > range / 2.0 && gap > self.high.abs() / 5.0 || is_heap
    }
}

/// The first row with a day that programs write for none, if no other is near it.
fn day_apart(gathered: &Gathered, column: &Column) -> Option<usize> {
    let Column::Texts(texts) = column else {
        return None;
    };
    // A period that has not ended compares rightly as one that ends at the last of all days.
    let may_be_open = gathered.declared == Some(Kind::Date) || names::is_an_end(&gathered.name);
    let last_days = LAST_DAYS.iter().filter(|_| !may_be_open);
    let is_listed = |date: &str| {
        let mut days = EMPTY_DAYS.iter().chain(last_days.clone());
        days.any(|day| date.starts_with(day))
    };
    let dates = Column::dictionary(texts).iter().flatten();
    let (listed, others): (Vec<_>, Vec<_>) = dates.partition(|date| is_listed(date));
    let year = |date: &str| date.get(..4)?.parse::<u16>().ok();
    let first = year(others.iter().min()?)?.saturating_sub(NEAR_YEARS);
    let last = year(others.iter().max()?)? + NEAR_YEARS;
    let day = listed.into_iter().find(|date| {
        year(date).is_some_and(|year| !(first..=last).contains(&year))
            && !gathered.rule.vouches_for(date)
    })?;
    (0..texts.len()).find(|&row| column.text(row) == Some(day))
}
