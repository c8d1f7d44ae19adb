//! Finds the header of a table that people laid out, among its title and its rows. Column names
//! are published, so a line that may be a person is never taken for one.

use std::collections::HashSet;

use super::identifiers::{has_a_shape, is_full_name};
use super::names;
use crate::base::cells::{looks_like_a_value, means_unknown};

/// A row that is not blank, with its cells trimmed.
#[derive(Clone)]
pub struct Line {
    pub number: u64,
    pub cells: Vec<String>,
}

/// A cell of the line that may be the header, and the filled cells below it.
struct Heading<'a> {
    name: &'a str,
    below: Vec<&'a str>,
}

/// The position among `lines` of the header: the one that is `stated`, or else the first that is
/// neither a title nor a row.
pub fn find(lines: &[Line], stated: Option<u64>) -> Option<usize> {
    if let Some(number) = stated {
        let at = lines.iter().position(|line| line.number == number)?;
        let headings = headings(&lines[at..]);
        return (!headings.iter().any(Heading::is_an_identifier)).then_some(at);
    }
    let mut widths: Vec<_> = lines.iter().map(Line::filled).collect();
    widths.sort_unstable();
    let usual = *widths.get(widths.len() / 2)?;
    let at = lines.iter().position(|line| line.filled() * 2 > usual)?;
    if let [title, next, ..] = &lines[at..]
        && title.is_title_of(next)
        && is_header(&lines[at + 1..], true)
    {
        return Some(at + 1);
    }
    let skips_names = lines[..at].iter().any(|line| line.filled() > 1);
    is_header(&lines[at..], skips_names).then_some(at)
}

/// Whether the first of `lines` is a header. If it `skips_names` above it, only words that stand
/// over numbers or dates make it one.
fn is_header(lines: &[Line], skips_names: bool) -> bool {
    let headings = headings(lines);
    let count = |test: fn(&Heading) -> bool| headings.iter().filter(|own| test(own)).count();
    let years = count(|own| is_a_year(own.name));
    if years == headings.len() || count(|own| own.is_a_value() || own.is_an_identifier()) > 0 {
        return false;
    }
    let over_values = count(|own| own.mostly(looks_like_a_value));
    let words_over_values = count(|own| own.mostly(looks_like_a_value) && !means_unknown(own.name));
    let usual = count(|own| names::is_usual(own.name) && !own.below.contains(&own.name));
    if words_over_values > 2 || (words_over_values == 2 && usual > 0) {
        return true;
    }
    if words_over_values == 0 && (over_values > 0 || skips_names) {
        return false;
    }
    // A word over numbers may be a stray one, such as `refused`, in the first person's row.
    let recurring = count(|own| own.below.contains(&own.name));
    if usual > 0 {
        return words_over_values > 0 || recurring * 2 <= headings.len();
    }
    let may_be_a_row = words_over_values == 0 && count(|own| own.is_one_of_many()) > 0;
    !may_be_a_row
        && count(|own| own.is_a_full_name()) == 0
        && (recurring == 0 || words_over_values == 2)
}

fn headings(lines: &[Line]) -> Vec<Heading<'_>> {
    let header = &lines[0];
    let rows = lines.iter().filter(|row| row.cells != header.cells);
    let mut headings = Vec::new();
    for (at, name) in header.cells.iter().enumerate() {
        let below = rows.clone().filter_map(|row| row.cells.get(at));
        if !name.is_empty() {
            headings.push(Heading {
                name,
                below: below
                    .map(String::as_str)
                    .filter(|cell| !cell.is_empty())
                    .collect(),
            });
        }
    }
    headings
}

impl Line {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// A title may hold the delimiter. Any two of these signs tell it from a header.
    fn is_title_of(&self, next: &Self) -> bool {
        let signs = [
            self.cells.iter().any(|cell| cell.split(' ').count() >= 3),
            self.number + 1 < next.number,
            self.filled() < next.filled(),
        ];
        signs.into_iter().filter(|&sign| sign).count() >= 2
    }
}

impl Heading<'_> {
    fn mostly(&self, fits: impl Fn(&str) -> bool) -> bool {
        let known = self.below.iter().filter(|cell| !means_unknown(cell));
        known.clone().filter(|cell| fits(cell)).count() * 2 > known.count()
    }

    /// A year may name a column, unless years stand below it.
    fn is_a_value(&self) -> bool {
        looks_like_a_value(self.name) && (!is_a_year(self.name) || self.mostly(is_a_year))
    }

    /// An email address, or a code or a street address that is shaped as those below it are.
    fn is_an_identifier(&self) -> bool {
        let own = skeleton(self.name);
        let digits = self.name.bytes().filter(u8::is_ascii_digit).count();
        let is_numbered = digits >= 3 || own.starts_with("9 a");
        let is_sibling = |cell: &str| {
            let letters = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
            digits > 0 && letters(cell) == letters(self.name)
        };
        has_a_shape(self.name)
            || (own.contains('a')
                && self.mostly(|cell| is_sibling(cell) || (is_numbered && skeleton(cell) == own)))
    }

    /// Whether the cells below all differ, as people's names and notes do, and it is written alike.
    fn is_one_of_many(&self) -> bool {
        let style = |text: &str| (text.starts_with(char::is_uppercase), text.contains(' '));
        let distinct: HashSet<_> = self.below.iter().collect();
        distinct.len() >= 10
            && distinct.len() * 4 >= self.below.len() * 3
            && names::identifier(self.name).is_none()
            && self.mostly(|cell| style(cell) == style(self.name))
    }

    fn is_a_full_name(&self) -> bool {
        let distinct: HashSet<_> = self.below.iter().collect();
        is_full_name(self.name)
            && names::identifier(self.name).is_none()
            && self.mostly(is_full_name)
            && distinct.len() * 8 > self.below.len()
    }
}

/// A text with `a` for each run of letters and `9` for each run of digits.
fn skeleton(text: &str) -> String {
    let mut signs: Vec<_> = text
        .chars()
        .map(|c| match c {
            _ if c.is_alphabetic() => 'a',
            _ if c.is_numeric() => '9',
            _ => c,
        })
        .collect();
    signs.dedup();
    signs.into_iter().collect()
}

fn is_a_year(cell: &str) -> bool {
    matches!(cell.parse(), Ok(1900..=2100u16))
}
