//! JSON and JSON Lines: one object for each row. A nested object gives columns with dotted names.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::Path;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::base::error::{Context, Error, Result};
use crate::node::sources::sheet::Sheet;

/// The file is held whole while it is read.
const MAX_BYTES: u64 = 4 << 30;
const MAX_DEPTH: usize = 8;
const SHAPE: &str =
    "save the table as an array of objects, or as JSON Lines, with one object for each row";

/// An object's members in order, with any key that is repeated. Values stay as written, so no digit is lost.
struct Members<'a>(Vec<(String, &'a RawValue)>);

struct Filler<'a, 'b> {
    sheet: &'a mut Sheet<'b>,
    /// By the name in lower case, so that `Age` and `age` in two rows are not two columns in silence.
    places: HashMap<String, Vec<usize>>,
    /// For each column, the rows that it has.
    lengths: Vec<usize>,
    /// For each column, whether some row has a value in it.
    filled: Vec<bool>,
    /// The names under which some row has an object.
    objects: HashSet<String>,
}

pub fn read(path: &Path, lines: bool, sheet: &mut Sheet) -> Result<()> {
    let mut bytes = Vec::new();
    super::decoded(path, sheet.reading)?
        .take(MAX_BYTES)
        .read_to_end(&mut bytes)
        .context("cannot read the table")?;
    if bytes.len() as u64 == MAX_BYTES {
        return Err(Error::local(
            "a JSON file has less than 4 GiB; save the table as Parquet or CSV",
        ));
    }
    let line_at = |offset: usize| {
        bytes[..offset]
            .iter()
            .filter(|&&byte| byte == b'\n')
            .count() as u64
            + 1
    };
    let text =
        str::from_utf8(&bytes).map_err(|error| super::not_utf8(line_at(error.valid_up_to())))?;
    let values: Result<Vec<&RawValue>, _> = serde_json::Deserializer::from_str(text)
        .into_iter()
        .collect();
    let rows = match &values.context("not valid JSON")?[..] {
        [whole] if !lines || whole.get().starts_with('[') => rows_of(whole)?,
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
        let line = || line_at(row.get().as_ptr() as usize - text.as_ptr() as usize);
        filler
            .row(row)
            .map_err(|error| error.about(format_args!("row {} on line {}", index + 1, line())))?;
    }
    filler.drop_null_objects()
}

/// An array's items, or those of the one array of objects in a wrapper such as `{"data": [...]}`.
fn rows_of(whole: &RawValue) -> Result<Vec<&RawValue>> {
    let items = |value| serde_json::from_str::<Vec<&RawValue>>(RawValue::get(value)).ok();
    let wrapped = || {
        let Members(members) = serde_json::from_str(whole.get()).ok()?;
        let arrays = members.into_iter().filter_map(|(_, value)| items(value));
        let tables: Vec<_> = arrays
            .filter(|items| {
                items
                    .first()
                    .is_some_and(|item| item.get().starts_with('{'))
            })
            .collect();
        <[_; 1]>::try_from(tables).ok().map(|[rows]| rows)
    };
    items(whole)
        .or_else(wrapped)
        .ok_or_else(|| Error::local(format!("found no one list of rows; {SHAPE}")))
}

impl Filler<'_, '_> {
    fn row(&mut self, row: &RawValue) -> Result<()> {
        let (known, rows) = (self.lengths.len(), self.sheet.rows);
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
            let (name, value) = (format!("{prefix}{}", key.trim()), value.get());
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

    /// A null in place of an object makes a column that would pass for the object, in a query and in the config.
    fn drop_null_objects(self) -> Result<()> {
        for (at, filled) in self.filled.into_iter().enumerate().rev() {
            match &self.sheet.names[at] {
                name if !self.objects.contains(name) => {}
                name if filled => {
                    return Err(Error::local(format!(
                        "{name:?} holds an object in some rows and a value in others; make them alike"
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
                alike.push(self.sheet.add_column(name)?);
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
