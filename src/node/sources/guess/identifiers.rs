//! Columns that name a person, by their values and by their names. The steward has the last word.

use std::ops::Range;
use std::sync::LazyLock;

use arrow_array::{Array, Float64Array, UInt32Array};
use regex::{Regex, RegexSet};

use super::dates::SPREADSHEET_DAYS;
use super::names::{self, Identifier};
use super::spread::Spread;
use crate::base::cells;
use crate::base::schema::Kind;
use crate::node::table::Column;

/// The shape of a column's texts is told from this many, taken evenly from all of them.
const SAMPLE: usize = 500;
/// With fewer values than this, that each is one person's says nothing.
const FEWEST_VALUES: usize = 10;
/// Our times, in a spreadsheet's days, and in the seconds and milliseconds of Unix.
const COUNTED_TIMES: [Range<f64>; 3] = [SPREADSHEET_DAYS, 1e9..3e9, 1e12..3e12];
/// What a column called `lat` or `phone` holds, if it holds no place or number.
const PLAIN_WORDS: &str = "left right both bilateral l r b yes no y n";
pub const BIRTH_DATES: &str = "its values look like birth dates";
const OWN_CODE: &str = "nearly each person has a value of their own";

/// Each pattern, with what values of its shape are. A sequence of codes could pass for the last.
const SHAPES: [(&str, &str); 7] = [
    (
        r"(?i)[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12,44}",
        "its values look like UUIDs or hashes",
    ),
    (
        r"[^@\s]+@[^@\s]+\.[^@\s]+",
        "its values look like email addresses",
    ),
    (
        r"[0-9]{3}-[0-9]{2}-[0-9]{4}",
        "its values look like social security numbers",
    ),
    (
        r"\+[0-9 ().-]{8,20}|\(?[0-9]{3}[). -]+[0-9]{3}[. -][0-9]{4}",
        "its values look like phone numbers",
    ),
    (
        r"[A-Z]{2}[0-9]{2}( ?[A-Z0-9]){11,30}",
        "its values look like IBANs",
    ),
    (
        r"[0-9]{4}([ -][0-9]{4}){3}",
        "its values look like card numbers",
    ),
    (
        r"([0-9]{1,3}\.){3}[0-9]{1,3}",
        "its values look like IP addresses",
    ),
];

/// Why a column starts as forbidden.
#[derive(Clone, Copy)]
pub struct Finding {
    pub reason: &'static str,
    pub role: Role,
}

/// How likely it is that an identifier says whose each row is, from least to most.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Role {
    /// It does not: many people have one birthday.
    Attribute,
    /// It may, if its values come back more often than chance would have it.
    Mark,
    Key,
    LikelyPerson,
    Person,
}

pub fn by_name(name: &str) -> Option<Finding> {
    let role = match names::identifier(name)? {
        Identifier::Person | Identifier::BarePerson => Role::Person,
        Identifier::LikelyPerson => Role::LikelyPerson,
        Identifier::Key | Identifier::OtherKey => Role::Key,
        Identifier::Personal | Identifier::Contact => Role::Attribute,
    };
    Some(Finding {
        reason: "its name is that of an identifier",
        role,
    })
}

/// Judges a column by its name and its values. Without `people`, each row is a person.
pub fn find(
    name: &str,
    kind: Kind,
    column: &Column,
    people: Option<&UInt32Array>,
) -> Option<Finding> {
    let named = by_name(name).filter(|_| !belies_its_name(name, column, people));
    if named.is_some_and(|finding| finding.role > Role::Attribute) {
        return named;
    }
    let found = match column {
        Column::Numbers(numbers) => among_numbers(name, numbers, column, people),
        Column::Texts(_) if kind == Kind::Date => among_dates(name, column),
        Column::Texts(_) => among_texts(name, column, people),
        Column::Booleans(_) => None,
    };
    found.or(named)
}

/// Whether one cell has the shape of an identifier, such as an email address.
pub fn has_a_shape(cell: &str) -> bool {
    shape(cell).is_some()
}

/// Whether `text` is two to four capitalised words, as full names are.
pub fn is_full_name(text: &str) -> bool {
    (2..=4).contains(&text.split_whitespace().count())
        && text.split_whitespace().all(is_capitalised)
}

fn is_capitalised(word: &str) -> bool {
    word.starts_with(char::is_uppercase) && word.chars().all(|c| !c.is_numeric() && c != ' ')
}

fn shape(cell: &str) -> Option<usize> {
    static PATTERNS: LazyLock<RegexSet> = LazyLock::new(|| {
        RegexSet::new(SHAPES.map(|(pattern, _)| format!("^(?:{pattern})$")))
            .expect("fixed patterns")
    });
    PATTERNS.matches(cell).iter().next()
}

/// Whether a column such as `lat`, `subject` or `education_id` holds a few plain codes after all.
fn belies_its_name(name: &str, column: &Column, people: Option<&UInt32Array>) -> bool {
    let most = match names::identifier(name) {
        Some(Identifier::Contact) => 100,
        Some(Identifier::BarePerson) => 2,
        Some(Identifier::OtherKey) => return is_a_list_of_codes(column, people),
        _ => return false,
    };
    let is_plain = match column {
        Column::Booleans(_) => true,
        Column::Numbers(numbers) => {
            let is_a_count = |x: f64| (0.0..100.0).contains(&x) && x.fract() == 0.0;
            numbers.iter().flatten().all(is_a_count)
        }
        Column::Texts(_) => {
            let is_plain = |text: &&str| {
                PLAIN_WORDS
                    .split(' ')
                    .any(|word| word.eq_ignore_ascii_case(text))
            };
            sample(column).iter().all(is_plain)
        }
    };
    let spread = Spread::of(column, None);
    is_plain && spread.filled >= FEWEST_VALUES && spread.distinct <= most
}

/// Whether there are ten people or more to each value. Without `people`, there must be few values.
fn is_a_list_of_codes(column: &Column, people: Option<&UInt32Array>) -> bool {
    let spread = Spread::of(column, people);
    let people = match people {
        Some(people) => people
            .iter()
            .flatten()
            .max()
            .map_or(0, |last| last as usize + 1),
        None if spread.distinct <= FEWEST_VALUES => spread.filled,
        None => return false,
    };
    spread.distinct * 10 <= people && spread.lone_share() < 0.1
}

fn among_numbers(
    name: &str,
    numbers: &Float64Array,
    column: &Column,
    people: Option<&UInt32Array>,
) -> Option<Finding> {
    let is_reference = names::is_reference(name);
    let is_measure = names::is_measure(name) && !is_reference;
    if is_measure || names::is_date(name) || names::is_place(name) {
        return None;
    }
    // A 0 or a -1 stands where a person has no number.
    let values = numbers.iter().flatten().filter(|&x| x > 0.0);
    let least = if is_reference { 1.0 } else { 1000.0 };
    if !values.clone().all(|x| x >= least && x.fract() == 0.0) {
        return None;
    }
    let low = values.clone().reduce(f64::min)?;
    let high = values.clone().reduce(f64::max)?;
    let round = values.filter(|x| x % 100.0 == 0.0).count();
    let spread = Spread::of(column, people);
    let are_years = low >= 1800.0 && high <= 2100.0;
    let are_instants = names::is_event(name)
        && COUNTED_TIMES
            .iter()
            .any(|times| times.contains(&low) && times.contains(&high));
    if spread.distinct < FEWEST_VALUES || are_years || are_instants || round * 2 > spread.filled {
        return None;
    }
    let is_long = low >= 100_000.0;
    let is_one_width = low.log10().floor() == high.log10().floor();
    // Measurements in so narrow a range would have met by chance.
    let meetings = (spread.distinct as f64).powi(2) / 2.0 / (high - low + 1.0);
    let never_meet = spread.lone_values == spread.distinct && meetings > 5.0;
    let are_five_digits = is_one_width && low >= 10_000.0 && spread.distinct >= 5 * FEWEST_VALUES;
    let are_serials = is_long || never_meet || are_five_digits;
    let is_shared = is_shared(name, &spread);
    if spread.lone_share() >= 0.85 && (is_reference || (!is_shared && are_serials)) {
        return Some(Finding::new(OWN_CODE, Role::Mark));
    }
    (is_long && is_one_width && !is_shared && is_thin(&spread))
        .then(|| Finding::new("its values look like record numbers", Role::Mark))
}

/// Birth dates are told from other dates by lying further back, over a lifetime.
fn among_dates(name: &str, column: &Column) -> Option<Finding> {
    let mut years: Vec<u32> = sample(column)
        .iter()
        .filter_map(|date| date.get(..4)?.parse().ok())
        .collect();
    years.sort_unstable();
    let count = years.len();
    let are_old = count >= FEWEST_VALUES
        && years[count / 2] < 1995
        && years[count - 1 - count / 10] - years[count / 10] >= 20;
    (names::is_of_birth(name) || are_old).then(|| Finding::new(BIRTH_DATES, Role::Attribute))
}

fn among_texts(name: &str, column: &Column, people: Option<&UInt32Array>) -> Option<Finding> {
    let sample = sample(column);
    let mostly = |fits: &dyn Fn(&str) -> bool| {
        sample.iter().filter(|text| fits(text)).count() * 2 > sample.len()
    };
    let spread = Spread::of(column, people);
    // A table of countries has each once, and no serial number.
    let is_shared = is_shared(name, &spread) || (names::is_shared(name) && !mostly(&is_serial));
    if let Some(at) = sample.iter().find_map(|text| shape(text))
        && mostly(&|text| shape(text) == Some(at))
        && (at + 1 < SHAPES.len() || spread.lone_share() >= 0.5)
    {
        let role = if is_shared {
            Role::Attribute
        } else {
            Role::Mark
        };
        return Some(Finding::new(SHAPES[at].1, role));
    }
    let is_prose = names::is_note(name) || mostly(&|text| text.split_whitespace().count() >= 6);
    if is_prose && spread.lone_values >= 3 && spread.lone_values * 5 >= spread.distinct * 4 {
        return Some(Finding::new(
            "its values look like free text",
            Role::Attribute,
        ));
    }
    let are_short_codes =
        is_shared && !names::is_reference(name) && mostly(&|text| text.len() <= 9);
    if spread.distinct < FEWEST_VALUES
        || names::is_place(name)
        || (names::is_date(name) && mostly(&|text| text.contains(':')))
        || are_short_codes
        || mostly(&is_quantity)
    {
        return None;
    }
    if spread.lone_share() >= 0.7 {
        return Some(Finding::new(OWN_CODE, Role::Attribute));
    }
    if is_shared {
        return None;
    }
    if is_thin(&spread) && mostly(&is_serial) {
        return Some(Finding::new(
            "its values look like record numbers",
            Role::Mark,
        ));
    }
    if is_thin(&spread) && mostly(&is_full_name) {
        return Some(Finding::new(
            "its values look like people's names",
            Role::Mark,
        ));
    }
    // In a large table many people share a surname, and many surnames are still one person's.
    let has_long_tail = spread.lone_values >= 100 && spread.lone_values * 2 >= spread.distinct;
    (has_long_tail && mostly(&is_capitalised))
        .then(|| Finding::new("its values look like people's names", Role::Attribute))
}

/// Whether the name is that of something which people share, and the values do not say otherwise.
fn is_shared(name: &str, spread: &Spread) -> bool {
    let are_all_own = spread.distinct >= 2 * FEWEST_VALUES && spread.lone_share() >= 0.98;
    names::is_shared(name) && (names::is_vocabulary(name) || !are_all_own)
}

/// Whether there are as many values as there would be people with several rows each.
fn is_thin(spread: &Spread) -> bool {
    spread.distinct >= 2 * FEWEST_VALUES && spread.distinct * 50 >= spread.filled
}

/// A code such as `MRN480000`, with more digits than those of diagnoses have.
fn is_serial(text: &str) -> bool {
    let mut runs = text.split(|c: char| !c.is_ascii_digit());
    !text.contains(' ') && text.len() > 5 && runs.any(|digits| digits.len() >= 4)
}

/// A value that tells how much or when, such as `10.5mg/dL`, `120/80` or `09:05`.
fn is_quantity(text: &str) -> bool {
    static QUANTITY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"(?x)^ [<>≤≥]? =? \ ? -? (?:
                [0-9]{1,5} (?:[.,][0-9]+)? \ ? (?: [a-zµμ%°][^\ ]{0,7} | I?U(?:/\w+)? ) # 5 mg
              | [0-9]{1,3} [.,] [0-9]+ (?:\ ?[A-Z])?
              | [0-9]{1,3} / [0-9]{1,3} (?:\ ?mmHg)?
              | (?:0|[1-9][0-9]{0,2}) - [1-9][0-9]{0,2}                     # a band
              | [0-9]{1,3} (?: :[0-9]{2,4} ){1,2} (?:\.[0-9]+)? (?:\ ?[AaPp][Mm])?
              | (?:19|20)[0-9]{2} [-/] [QW]? [0-9]{1,2}                     # a month or a week
              | [0-9]{1,2} (?:\.[0-9]{1,2})+                                # a place in a tree
            ) $",
        )
        .expect("a fixed pattern")
    });
    QUANTITY.is_match(text) || cells::either_date(text).is_some()
}

fn sample(column: &Column) -> Vec<&str> {
    let Column::Texts(texts) = column else {
        return Vec::new();
    };
    let distinct = Column::dictionary(texts);
    let keys = (0..distinct.len()).step_by(distinct.len().div_ceil(SAMPLE).max(1));
    keys.map(|key| distinct.value(key)).collect()
}

impl Finding {
    pub fn new(reason: &'static str, role: Role) -> Self {
        Self { reason, role }
    }
}
