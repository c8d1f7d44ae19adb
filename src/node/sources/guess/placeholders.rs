//! Numbers and dates that stand for a missing value, such as an age of 999.

use arrow_array::Float64Array;

use crate::base::schema::{ColumnRule, Kind};
use crate::base::util::number_text;
use crate::node::sources::doubt::Doubt;
use crate::node::sources::gathered::Places;
use crate::node::table::Column;

/// With fewer ordinary values than this, nothing stands out among them.
const FEWEST_OTHERS: usize = 5;
/// The days that spreadsheets and databases write for an empty date.
const EMPTY_DAYS: [&str; 4] = ["1753-01-01", "1800-01-01", "1899-12-30", "1900-01-01"];

pub fn doubt(
    name: &str,
    kind: Kind,
    column: &Column,
    rule: &ColumnRule,
    places: &Places,
) -> Option<Doubt> {
    let rows = match column {
        Column::Numbers(numbers) => numbers_apart(numbers, rule),
        Column::Texts(_) if kind == Kind::Date => Vec::from_iter(empty_day(column, rule)),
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
    let doubt = doubt.or_rule("If it is missing", "missing", cells.clone());
    Some(doubt.or_rule("If it is a real value", "valid", cells))
}

/// Whether `x` is one of the codes that surveys and registries use for no answer.
fn is_usual_code(x: f64) -> bool {
    if x < 0.0 && x.fract() == 0.0 && x >= -9.0 {
        return true;
    }
    let size = x.abs();
    let nines = [
        9.0,
        99.0,
        999.0,
        9999.0,
        99_999.0,
        999_999.0,
        9_999_999.0,
        99_999_999.0,
    ];
    let Some(&nines) = nines.iter().find(|&&nines| size < nines + 1.0) else {
        return false;
    };
    // 999, 998, 997, 888, 777, 999.9 and 999.99.
    let whole = [
        nines,
        nines - 1.0,
        nines - 2.0,
        nines / 9.0 * 8.0,
        nines / 9.0 * 7.0,
    ];
    let is_fraction = nines > 9.0 && [0.9, 0.99].iter().any(|f| (nines + f - size).abs() < 1e-6);
    whole.contains(&size) || is_fraction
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
            return is_below_a_size || (code.value <= -77.0 && gap > range);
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
fn empty_day(column: &Column, rule: &ColumnRule) -> Option<usize> {
    let Column::Texts(texts) = column else {
        return None;
    };
    let is_empty = |date: &str| EMPTY_DAYS.iter().any(|day| date.starts_with(day));
    let dates = Column::dictionary(texts).iter().flatten();
    let (empty, others): (Vec<_>, Vec<_>) = dates.partition(|date| is_empty(date));
    let day = empty.into_iter().find(|date| !rule.vouches_for(date))?;
    if others.into_iter().min()? < "1905" {
        return None;
    }
    (0..texts.len()).find(|&row| column.text(row) == Some(day))
}
