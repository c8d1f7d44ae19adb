//! Whether digits are numbers or codes, and which mark is their decimal one.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value, json};

use super::names;
use super::subject::{Subject, or_text};
use crate::base::cells;
use crate::base::util::number_text;
use crate::node::sources::convert::{Converted, Recipe};
use crate::node::sources::marks::Fractions;
use crate::node::table::Column;

/// No scale of bands or stages has more steps than this.
const MAX_BANDS: u8 = 20;

/// Whether a cell is a number or a limit such as `<5`, with either decimal mark.
pub fn is_figure(cell: &str) -> bool {
    let cell = limit(cell).unwrap_or(cell);
    cells::amount(cell, '.').is_some() || cells::amount(cell, ',').is_some()
}

/// Whether a column of figures holds the labels of bands, such as `<25` and `25-29`, or of stages,
/// such as `2` and `3a`.
pub fn are_bands(subject: &Subject) -> bool {
    static BAND: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[0-9]{1,3}([A-Ca-c]| ?(-|–|to) ?[0-9]{1,3})$").expect("a fixed pattern")
    });
    let is_number = |cell: &str| limit(cell).is_none() && is_figure(cell);
    if subject.find(is_number).is_none() {
        return true;
    }
    let is_a_step = |cell: &str| cell.parse().is_ok_and(|step: u8| step <= MAX_BANDS);
    subject.values().count() <= usize::from(MAX_BANDS)
        && subject.find(|cell| BAND.is_match(cell)).is_some()
        && subject
            .find(|cell| is_number(cell) && !is_a_step(cell))
            .is_none()
}

/// Whether a column of figures surely holds codes. Where it may, that raises a doubt.
pub fn are_codes(subject: &mut Subject) -> bool {
    let name = subject.name();
    let has_leading_zero = |cell: &str| cells::is_code(cell) && cell.starts_with('0');
    let is_too_long = |cell: &str| cells::is_code(cell) && cell.len() > 7 && !cell.contains('.');
    if subject.find(is_too_long).is_some() {
        return true;
    }
    if names::is_measure(name) {
        return false;
    }
    let is_named = names::is_code(name) || names::is_place(name);
    // As a number, the code 1E10 would be ten billion.
    let is_lettered = |cell: &str| !is_figure(cell) || cell.contains('E') && !cell.contains('+');
    if is_named && subject.find(is_lettered).is_some() {
        return true;
    }
    let (key, what) = if let Some(key) = subject.find(has_leading_zero) {
        let is_wide = |cell: &str| has_leading_zero(cell) && whole_part(cell).len() > 3;
        if names::is_shared(name) || subject.find(is_wide).is_some() {
            return true;
        }
        (key, "may be a code, or a number with a leading zero")
    } else if let Some(key) = telling_zero(subject, is_named) {
        if is_named {
            return true;
        }
        (key, "may be a code whose last zero counts, or a number")
    } else if let Some(key) = list_of_choices(subject) {
        (
            key,
            "may be a list of choices, or a number with a decimal comma",
        )
    } else {
        return false;
    };
    let doubt = or_text(subject.doubt(key, what));
    subject
        .doubts
        .push(doubt.or_rule("If it holds numbers", "type", "number"));
    false
}

/// Reads the column as numbers, and raises each doubt about that.
pub fn read(subject: &mut Subject) -> Converted {
    let converted = with_decimal_mark(subject);
    doubt_units(subject);
    doubt_none(subject);
    let Recipe::Numbers { decimal } = converted.recipe else {
        return converted;
    };
    let (limits, words): (Vec<_>, Vec<_>) = converted.misfits.iter().partition(|&&key| {
        let cell = subject.cells.distinct.value(key);
        limit(cell).is_some_and(|limit| cells::number(limit, decimal).is_some())
    });
    doubt_limits(subject, &limits, decimal);
    let converted = Converted {
        misfits: words,
        ..converted
    };
    subject.doubt_misfits(&converted, "number");
    converted
}

fn with_decimal_mark(subject: &mut Subject) -> Converted {
    let decimal = subject.reading.decimal;
    let given = subject.cells.convert(Recipe::Numbers {
        decimal: decimal.unwrap_or('.'),
    });
    let has_commas = subject.cells.distinct.value_data().contains(&b',');
    let is_open = decimal.is_none() && !subject.column.stored_fractions;
    if !is_open || !(has_commas || subject.column.doubtful_points) {
        return given;
    }
    let commas = subject.cells.convert(Recipe::Numbers { decimal: ',' });
    if commas.misfits.len() > given.misfits.len() {
        return given;
    }
    let mut keys = 0..subject.cells.each().count();
    let Some(key) = keys.find(|&key| commas.values.number(key) != given.values.number(key)) else {
        return given;
    };
    let is_sure = commas.misfits.len() < given.misfits.len();
    let is_declared = subject
        .column
        .rule
        .declared_kind()
        .is_ok_and(|kind| kind.is_some());
    // In private mode, one person's row may not decide how all the others are read.
    if is_sure && !(subject.reading.private && is_declared) {
        return commas;
    }
    let what = "has a mark that may be a decimal one, or may group thousands";
    let doubt = subject
        .doubt(key, what)
        .or_set("If the decimal mark is a point", "decimal", ".")
        .or_set("If it is a comma", "decimal", ",");
    subject.doubts.push(doubt);
    if is_sure { commas } else { given }
}

/// Amounts in two currencies, or shares with and without a percent sign, are on two scales.
fn doubt_units(subject: &mut Subject) {
    let unit = |cell: &str| cells::without_unit(cell).1;
    let Some(first) = subject.values().find_map(|(_, cell)| unit(cell)) else {
        return;
    };
    let is_other = |cell: &str| match unit(cell) {
        Some(own) => own != first,
        None => first == '%' && cells::amount(cell, '.').is_some_and(|x| x != 0.0),
    };
    if let Some(key) = subject.find(is_other) {
        let what = format!("stands among amounts in {first}. Write them all in one unit");
        subject.doubts.push(or_text(subject.doubt(key, &what)));
    }
}

fn doubt_none(subject: &mut Subject) {
    let Some(key) = subject.cells.each().position(cells::may_mean_zero) else {
        return;
    };
    if !names::is_vital(subject.name()) {
        let cell = subject.cells.distinct.value(key);
        let doubt = subject
            .doubt(key, "among numbers may be 0, or may be missing")
            .or_rule("If it is 0", "recode", json!({ cell: "0" }))
            .or_rule("If it is missing", "missing", [cell]);
        subject.doubts.push(or_text(doubt));
    }
}

/// Laboratories write `<5` for what they cannot measure. It is neither 5 nor missing.
fn doubt_limits(subject: &mut Subject, keys: &[usize], decimal: char) {
    let Some(&first) = keys.first() else {
        return;
    };
    let mut stand_ins = Map::new();
    for cell in keys.iter().map(|&key| subject.cells.distinct.value(key)) {
        let bound = limit(cell).and_then(|limit| cells::number(limit, decimal));
        let share = if cell.starts_with(['<', '≤']) {
            0.5
        } else {
            1.0
        };
        let text = number_text(bound.unwrap_or_default() * share);
        stand_ins.insert(cell.into(), text.replace('.', &decimal.to_string()).into());
    }
    let condition = "If half of a lower limit, and an upper limit itself, may stand for them";
    let doubt = subject
        .doubt(first, "is a limit, and not a number")
        .or_rule(condition, "recode", Value::Object(stand_ins));
    subject.doubts.push(or_text(doubt));
}

/// The figure in a cell such as `<5`, `>= 90` or `90+`.
fn limit(cell: &str) -> Option<&str> {
    if let Some(figure) = cell.strip_suffix('+') {
        return Some(figure);
    }
    let rest = cell.strip_prefix(['<', '>', '≤', '≥'])?;
    Some(rest.trim_start_matches(['=', ' ']))
}

fn whole_part(cell: &str) -> &str {
    cell.split(['.', ',']).next().unwrap_or_default()
}

/// A cell whose trailing zero a number would lose, in a column that is shaped as ICD-9 codes are.
fn telling_zero(subject: &Subject, is_named: bool) -> Option<usize> {
    let is_shaped = |cell: &str| {
        let (whole, fraction) = cell.split_once('.').unwrap_or((cell, ""));
        (2..=3).contains(&whole.len()) && fraction.len() <= 2
    };
    let is_padded = |cell: &str| cell.contains('.') && cell.ends_with('0');
    let mut fractions = Fractions::default();
    for (_, cell) in subject.values() {
        fractions.see(cell);
    }
    // pandas writes whole numbers as 1.0 in a column that has a missing value.
    let has_fraction = subject.find(|cell| cell.contains('.') && !cell.ends_with(".0"));
    let may_count = fractions.zeros_may_count() || (is_named && has_fraction.is_some());
    if !may_count {
        return None;
    }
    if is_named || subject.values().all(|(_, cell)| is_shaped(cell)) {
        return subject.find(is_padded);
    }
    // Whatever their shape, two spellings of one fraction may be two codes.
    let mut seen = HashMap::new();
    for (key, cell) in subject.values() {
        if let Some(x) = cell.parse::<f64>().ok().filter(|x| x.fract() != 0.0)
            && seen.insert(x.to_bits(), key).is_some()
        {
            return Some(key);
        }
    }
    None
}

/// A cell such as `1,3`, in a column whose cells could all be the boxes ticked on a form.
fn list_of_choices(subject: &Subject) -> Option<usize> {
    let list = subject.find(|cell| cell.contains(','))?;
    let mut alone = HashSet::new();
    let mut lists = Vec::new();
    for (_, cell) in subject.values() {
        let mut choices = Vec::new();
        for choice in cell.split(',') {
            let number = choice
                .parse::<u8>()
                .ok()
                .filter(|_| !cells::is_code(choice));
            choices.push(number.filter(|number| *number < 100 && !choices.contains(number))?);
        }
        match choices[..] {
            [choice] => _ = alone.insert(choice),
            _ => lists.push(choices),
        }
    }
    let are_halves = lists.iter().all(|choices| choices[1..] == [5]);
    let are_ordered = !are_halves && lists.iter().all(|choices| choices.is_sorted());
    let are_known = lists.iter().flatten().all(|choice| alone.contains(choice));
    (!alone.is_empty() && (are_ordered || are_known)).then_some(list)
}

/// The least and the greatest number of a column.
pub fn range(column: &Column) -> Option<[f64; 2]> {
    let Column::Numbers(numbers) = column else {
        return None;
    };
    let mut numbers = numbers.iter().flatten();
    let first = numbers.next()?;
    Some(numbers.fold([first, first], |[low, high], x| [low.min(x), high.max(x)]))
}
