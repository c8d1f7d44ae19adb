//! JSON and JSON Lines: one object for each row. A nested object gives dotted names.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::Path;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::files;
use crate::base::error::{Context, Error, Result};
use crate::node::sources::sheet::Sheet;

/// The file is held whole while it is read.
const MAX_BYTES: u64 = 4 << 30;
const ROOM_PER_BYTE: u64 = 2;
const MAX_DEPTH: usize = 8;
const SHAPE: &str =
    "save the table as an array of objects, or as JSON Lines, with one object for each row";

/// An object's members in order, with any repeated key. Values stay as written, to the last digit.
struct Members<'a>(Vec<(String, &'a RawValue)>);

struct Filler<'a, 'b> {
    sheet: &'a mut Sheet<'b>,
    /// By the name in lower case, so that `Age` and `age` in two rows are noticed.
    places: HashMap<String, Vec<usize>>,
    /// For each column, the rows that it has.
    lengths: Vec<usize>,
    /// For each column, whether some row has a value in it.
    filled: Vec<bool>,
    /// The names under which some row has an object.
    objects: HashSet<String>,
}

/// What the file's extension promises.
#[derive(PartialEq)]
pub enum Layout {
    Array,
    Lines,
}

pub fn read(path: &Path, layout: Layout, sheet: &mut Sheet) -> Result<()> {
    let mut bytes = Vec::new();
    files::text(path, sheet.reading)?
        .take(MAX_BYTES.min(sheet.room.bytes() / ROOM_PER_BYTE + 1))
        .read_to_end(&mut bytes)
        .context("cannot read the table")?;
    sheet.room.check(bytes.len() as u64 * ROOM_PER_BYTE)?;
    if bytes.len() as u64 == MAX_BYTES {
        return Err(Error::local(
            "a JSON file has less than 4 GiB; save the table as Parquet or CSV",
        ));
    }
    let text = str::from_utf8(&bytes)
        .map_err(|error| files::not_utf8(line_after(&bytes[..error.valid_up_to()])))?;
    // Each value is held as a slice while the rows are listed, and a comma or a line ends each.
    let values = bytes.iter().filter(|byte| b",\n".contains(byte)).count();
    sheet
        .room
        .check((bytes.len() + values * size_of::<&RawValue>()) as u64)?;
    let values: Result<Vec<&RawValue>, _> = serde_json::Deserializer::from_str(text)
        .into_iter()
        .collect();
    let rows = match &values.context("not valid JSON")?[..] {
        [whole] if layout == Layout::Array || whole.get().starts_with('[') => rows_of(whole)?,
        rows => rows.to_vec(),
    };
    let mut filler = Filler {
        sheet,
        places: HashMap::new(),
        lengths: Vec::new(),
        filled: Vec::new(),
        objects: HashSet::new(),
    };
    for (index, row) in rows.into_iter().enumerate() {
        filler.row(row).map_err(|error| {
            let line = line_after(&bytes[..row.get().as_ptr().addr() - text.as_ptr().addr()]);
            error.about(format_args!("row {} on line {line}", index + 1))
        })?;
    }
    filler.drop_null_objects()
}

/// The line on which the text after `before` starts.
fn line_after(before: &[u8]) -> u64 {
    before.iter().filter(|&&byte| byte == b'\n').count() as u64 + 1
}

/// An array's items, or those of the one array of objects in a wrapper such as `{"data": [...]}`.
fn rows_of(whole: &RawValue) -> Result<Vec<&RawValue>> {
    items(whole)
        .or_else(|| wrapped_rows(whole))
        .ok_or_else(|| Error::local(format!("found no one list of rows; {SHAPE}")))
}

fn items(array: &RawValue) -> Option<Vec<&RawValue>> {
    serde_json::from_str(array.get()).ok()
}

fn wrapped_rows(wrapper: &RawValue) -> Option<Vec<&RawValue>> {
    let Members(members) = serde_json::from_str(wrapper.get()).ok()?;
    let arrays = members.into_iter().filter_map(|(_, value)| items(value));
    let tables: Vec<_> = arrays
        .filter(|items| {
            items
                .first()
                .is_some_and(|item| item.get().starts_with('{'))
        })
        .collect();
    <[_; 1]>::try_from(tables).ok().map(|[rows]| rows)
}

impl Filler<'_, '_> {
    fn row(&mut self, row: &RawValue) -> Result<()> {
        let known = self.lengths.len();
        let rows = self.sheet.rows;
        let Members(members) = serde_json::from_str(row.get())
            .map_err(|_| Error::local(format!("it is no object; {SHAPE}")))?;
        if members.is_empty() {
            return Ok(());
        }
        self.members("", members, 0)?;
        // A private table's column names are public, so no one row may decide them.
        if self.sheet.reading.private
            && rows > 0
            && (self.lengths.len() > known || self.lengths.contains(&rows))
        {
            return Err(Error::local(
                "in private mode every row needs the same keys; write null for a missing value",
            ));
        }
        for (at, length) in self
            .lengths
            .iter_mut()
            .enumerate()
            .filter(|(_, length)| **length == rows)
        {
            self.sheet.text(at, "");
            *length += 1;
        }
        self.sheet.end_rows(1)
    }

    fn members(
        &mut self,
        prefix: &str,
        members: Vec<(String, &RawValue)>,
        depth: usize,
    ) -> Result<()> {
        for (key, value) in members {
            let name = format!("{prefix}{}", key.trim());
            let value = value.get();
            if value.starts_with('{') && depth < MAX_DEPTH {
                let Members(inner) = serde_json::from_str(value).context("not valid JSON")?;
                self.members(&format!("{name}."), inner, depth + 1)?;
                self.objects.insert(name);
                continue;
            }
            let at = self.place(&name)?;
            self.filled[at] |= !matches!(value, "null" | "\"\"");
            match value.as_bytes() {
                [b'"', ..] => self.sheet.text(
                    at,
                    &serde_json::from_str::<String>(value).context("not valid JSON")?,
                ),
                [b'[' | b'{', ..] => {
                    return Err(Error::local(format!(
                        "{name:?} holds a list, and a cell holds one value; flatten or remove it"
                    )));
                }
                b"null" => self.sheet.text(at, ""),
                _ => self.sheet.digits(at, value),
            }
        }
        Ok(())
    }

    /// A null in place of an object makes a column that would pass for the object.
    fn drop_null_objects(self) -> Result<()> {
        for (at, filled) in self.filled.into_iter().enumerate().rev() {
            match &self.sheet.names[at] {
                name if !self.objects.contains(name) => {}
                name if filled => {
                    return Err(Error::local(format!(
                        "{name:?} holds an object in some rows and a value in others; \
                         make them alike"
                    )));
                }
                _ => self.sheet.remove_column(at),
            }
        }
        Ok(())
    }

    /// The column that takes this row's cell for `name`.
    fn place(&mut self, name: &str) -> Result<usize> {
        let alike = self.places.entry(name.to_lowercase()).or_default();
        let at = match alike
            .iter()
            .find(|&&at| self.sheet.names[at] == name || name.is_empty())
        {
            Some(&at) => at,
            None if self.sheet.rows > 0 && !alike.is_empty() => {
                let other = &self.sheet.names[alike[0]];
                return Err(Error::local(format!(
                    "the key {name:?} is {other:?} in earlier rows; spell it one way"
                )));
            }
            None => {
                alike.push(self.sheet.add_column(name, None)?);
                self.lengths.push(self.sheet.rows);
                self.filled.push(false);
                self.lengths.len() - 1
            }
        };
        if self.lengths[at] > self.sheet.rows {
            return Err(Error::local(format!(
                "it has the key {name:?} twice; remove one"
            )));
        }
        self.lengths[at] += 1;
        Ok(at)
    }
}

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
