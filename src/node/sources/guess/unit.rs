//! What one person is: a row, or all rows that share the value of one column.

use std::collections::HashSet;

use super::identifiers::Role;
use super::spread::Spread;
use super::{names, numbers};
use crate::base::schema::Kind;
use crate::node::sources::doubt::{Doubt, Setting};
use crate::node::sources::gathered::Places;
use crate::node::table::Column;

/// Fewer groups of rows than this are taken for arms or sites.
const FEWEST_RUNS: usize = 20;

/// Something personal that names nobody by itself, such as a surname.
pub struct Trait<'a> {
    pub name: &'a str,
    pub kind: Kind,
    pub values: &'a Column,
}

/// A column that may say whose each row is.
pub struct Candidate<'a> {
    at: usize,
    name: &'a str,
    values: &'a Column,
    role: Role,
    spread: Spread,
}

impl<'a> Candidate<'a> {
    pub fn new(at: usize, name: &'a str, values: &'a Column, role: Role) -> Option<Self> {
        if role == Role::Attribute || name == names::ROW_NUMBER {
            return None;
        }
        let spread = Spread::of(values, None);
        (spread.filled > 0).then_some(Self {
            at,
            name,
            values,
            role,
            spread,
        })
    }

    fn repeats(&self) -> bool {
        self.spread.first_repeat.is_some()
            && (self.role > Role::Mark || self.spread.repeats_often())
    }

    /// Keys are numbered as they are first seen, so equal keys are the same groups of rows.
    fn groups_as(&self, other: &Self) -> bool {
        self.values.keys() == other.values.keys()
    }

    fn doubt(&self, places: &Places, what: &str) -> Doubt {
        let place = self.spread.first_repeat.map(|row| places.of(row));
        Doubt::new(place, what).in_column(self.name)
    }
}

/// The position of the column that is clearly the person. With none, each row is one.
pub fn infer(candidates: &[Candidate], places: &Places) -> Result<Option<usize>, Box<Doubt>> {
    let clear: Vec<_> = candidates
        .iter()
        .filter(|own| own.role == Role::Person)
        .collect();
    // Clinical trials number their subjects within each site, and across them in this column.
    if let Some(unique) = clear
        .iter()
        .find(|own| own.name.eq_ignore_ascii_case("usubjid"))
    {
        return Ok(Some(unique.at));
    }
    let mut rivals = if clear.is_empty() {
        candidates.iter().collect()
    } else {
        clear
    };
    if !rivals.iter().any(|own| own.repeats()) {
        let named = candidates
            .iter()
            .filter(|own| own.role >= Role::LikelyPerson);
        let mut complete = named.filter(|own| !own.repeats() && own.values.nulls() == 0);
        return Ok(complete.next().map(|own| own.at));
    }
    // Where one column repeats and another does not, the other may number the visits.
    rivals.retain(|own| own.repeats() || own.role == Role::Person);
    if let Some(named) = rivals.iter().find(|own| own.role >= Role::LikelyPerson)
        && rivals.iter().all(|own| own.groups_as(named))
    {
        return Ok(Some(named.at));
    }
    let repeating: Vec<_> = rivals.iter().copied().filter(|own| own.repeats()).collect();
    let what = "it looks like an identifier and its value comes again, and no one column is \
                clearly the person";
    let mut doubt = repeating[0].doubt(places, what);
    for own in &rivals {
        let condition = format!("If all rows with one `{}` are one person", own.name);
        doubt = doubt.or_set(&condition, "person", own.name);
    }
    Err(doubt
        .or("If nobody has two rows", shared(&repeating))
        .into())
}

/// A doubt about a column of an unknown name that counts off groups of adjacent rows.
pub fn doubt_runs(name: &str, column: &Column, places: &Places) -> Option<Doubt> {
    if names::is_of_things(name) || column.nulls() > 0 {
        return None;
    }
    let rows = column.array().len();
    let starts_run = |&row: &usize| {
        column.text(row) != column.text(row - 1) || column.number(row) != column.number(row - 1)
    };
    let runs = 1 + (1..rows).filter(starts_run).count();
    if runs < FEWEST_RUNS || runs * 3 > rows * 2 {
        return None;
    }
    let are_serial = match numbers::range(column) {
        Some([low, high]) => high - low + 1.0 == runs as f64 && (low <= 1.0 || low % 100.0 == 1.0),
        None => (0..rows).all(|row| column.text(row).is_some_and(is_lettered_number)),
    };
    let spread = are_serial.then(|| Spread::of(column, None))?;
    let row = spread.first_repeat.filter(|_| spread.distinct == runs)?;
    let what = "it counts off groups of rows, and each group may be one person";
    let doubt = Doubt::new(Some(places.of(row)), what).in_column(name);
    let doubt = doubt.or_set("If each is", "person", name);
    Some(doubt.or_rule("If different people share a value", "shared", true))
}

/// A label such as `P017`.
fn is_lettered_number(label: &str) -> bool {
    let digits = label.trim_start_matches(|c: char| c.is_alphabetic() || "-_".contains(c));
    digits.len() < label.len() && digits.parse::<u32>().is_ok()
}

/// A doubt about rows that agree in a birth date and in all else that is personal.
pub fn doubt_traits(traits: &[Trait], places: &Places) -> Option<Doubt> {
    let is_birth = |own: &&Trait| own.kind == Kind::Date || names::is_of_birth(own.name);
    let birth = traits.iter().find(is_birth)?;
    let lasting = traits.iter().filter(|own| names::is_of_a_person(own.name));
    let mut keys: Vec<_> = lasting.map(|own| own.values.keys()).collect();
    if keys.is_empty() {
        return None;
    }
    keys.push(birth.values.keys());
    let mut seen = HashSet::new();
    let mut repeats = Vec::new();
    for row in (0..birth.values.array().len()).filter(|&row| birth.values.array().is_valid(row)) {
        if !seen.insert(Vec::from_iter(keys.iter().map(|own| own.value(row)))) {
            repeats.push(row);
        }
    }
    let row = repeats
        .first()
        .filter(|_| repeats.len() * 20 >= seen.len())?;
    let what = "its name and birth date are those of an earlier row, and no column says whose \
                each row is. Add one";
    let doubt = Doubt::new(Some(places.of(*row)), what);
    let condition = "If all who were born on one day may count as one person";
    let doubt = doubt.or_set(condition, "person", birth.name);
    Some(doubt.or_set("If nobody has two rows", "one_row_per_person", true))
}

/// A doubt about the steward's word that each row is a person, if an identifier says otherwise.
pub fn check_one_row_each(candidates: &[Candidate], places: &Places) -> Option<Doubt> {
    let has_person = candidates.iter().any(|own| own.role == Role::Person);
    let repeating: Vec<_> = candidates
        .iter()
        .filter(|own| own.repeats() && (own.role == Role::Person || !has_person))
        .collect();
    let first = repeating.first()?;
    let what = "it looks like an identifier and its value comes again, but `one_row_per_person` \
                is set";
    let person = vec![
        Setting::of_dataset("person", first.name),
        Setting::of_dataset("one_row_per_person", false),
    ];
    let doubt = first
        .doubt(places, what)
        .or("If those rows are one person's", person);
    Some(doubt.or("If different people share a value", shared(&repeating)))
}

/// The same, where the steward has named the person too.
pub fn check_unique(name: &str, people: &Column, places: &Places) -> Option<Doubt> {
    let row = Spread::of(people, None).first_repeat?;
    let what = "this person has an earlier row, but `one_row_per_person` is set";
    let doubt = Doubt::new(Some(places.of(row)), what).in_column(name);
    Some(doubt.or_set(
        "If people may have several rows",
        "one_row_per_person",
        false,
    ))
}

/// A private dataset limits what each person's rows can show, so each row needs its person.
pub fn check_named(name: &str, people: &Column, places: &Places) -> Option<Doubt> {
    let array = people.array();
    let rows = (0..array.len()).filter(|&row| array.is_null(row));
    let lines: Vec<_> = rows
        .clone()
        .take(100)
        .map(|row| places.of(row).number())
        .collect();
    let what = "it is the `person` column, and some rows name nobody. Fill or remove them";
    let doubt = Doubt::new(Some(places.of(rows.min()?)), what).in_column(name);
    let settings = vec![
        Setting::of_dataset("person", name),
        Setting::of_dataset("skip_lines", lines),
    ];
    Some(doubt.or("If such rows may be left out", settings))
}

fn shared(candidates: &[&Candidate]) -> Vec<Setting> {
    let shared = candidates
        .iter()
        .map(|own| Setting::of_column(own.name, "shared", true));
    shared.collect()
}
