//! Gives a column of cells its type.

use std::sync::Arc;

use arrow_array::types::UInt32Type;
use arrow_array::{Array, DictionaryArray, Float64Array, LargeStringArray, UInt32Array};

use super::doubts;
use super::sheet::Gathered;
use super::source::{Source, Untyped};
use super::{Column, Kind, Reading};
use crate::base::cells::{self, DateOrder, day_of, either_date};
use crate::base::error::{Error, Result, suggestion};
use crate::base::util::{clipped, number_text};
use crate::node::table::dictionary;

/// A column's cells. Each distinct one is read once.
struct Cells<'a> {
    rows: &'a DictionaryArray<UInt32Type>,
    cells: &'a LargeStringArray,
    reading: &'a Reading,
    semicolons: bool,
    stored_fractions: bool,
    doubtful_points: bool,
}

/// A column with its name, and its real values.
pub type Typed = (String, Kind, Column);

/// Reads a source, and gives its number of rows and its columns.
pub fn load(source: &Source, reading: &Reading) -> Result<(usize, Vec<Typed>)> {
    let Untyped {
        columns,
        rows,
        semicolons,
    } = source.read(reading)?;
    let names = columns.iter().map(|(name, _)| name.as_str());
    for name in reading.columns.keys().chain(&reading.person) {
        if !names.clone().any(|known| known == name) {
            let hint = suggestion(name, names);
            return Err(Error::local(format!(
                "the config names a column `{name}` that the table lacks{hint}"
            )));
        }
    }
    let each =
        |(name, gathered): (String, Gathered)| match typed(&name, gathered, reading, semicolons) {
            Ok((kind, column)) => {
                let guessed = kind == Kind::Text
                    && reading
                        .columns
                        .get(&name)
                        .is_none_or(|rule| rule.kind.is_none());
                let as_text = guessed.then(|| doubts::mostly_values(&column)).flatten();
                doubts::doubt(&name, &column)
                    .or(as_text)
                    .or_else(|| {
                        (kind == Kind::Date)
                            .then(|| doubts::mixed_zones(&column))
                            .flatten()
                    })
                    .into_iter()
                    .for_each(|doubt| tracing::warn!("column {name:?}: {doubt}"));
                Ok((name, kind, column))
            }
            Err(error) => Err(error.about(format_args!("column `{name}`"))),
        };
    let typed = columns.into_iter().map(each).collect::<Result<Vec<_>>>()?;
    doubts::last_rows(rows, &typed)?
        .into_iter()
        .for_each(|doubt| tracing::warn!("{doubt}"));
    Ok((rows, typed))
}

fn typed(
    name: &str,
    gathered: Gathered,
    reading: &Reading,
    semicolons: bool,
) -> Result<(Kind, Column)> {
    let declared = reading
        .columns
        .get(name)
        .map_or(Ok(None), |rule| rule.declared_kind())?;
    let (rows, stored_fractions, doubtful_points) = match gathered {
        Gathered::Numbers(numbers) => return Ok((Kind::Number, Column::Numbers(numbers))),
        Gathered::Texts {
            cells,
            stored_fractions,
            doubtful_points,
        } => (cells, stored_fractions, doubtful_points),
    };
    let cells = Cells {
        rows: &rows,
        cells: Column::dictionary(&rows),
        reading,
        semicolons,
        stored_fractions,
        doubtful_points,
    };
    let (kind, distinct) = match declared {
        Some(kind) => (kind, cells.as_declared(kind)?),
        None if reading.private => {
            let loose = cells.loose()?;
            if cells.inferred().is_err() {
                tracing::warn!(
                    "column {name:?} has no declared `type`, so its mixed or unclear values are read one by one"
                );
            }
            (Kind::Any, loose)
        }
        None => cells.inferred()?,
    };
    if declared.is_none() && kind == Kind::Number && doubts::spells_a_number_twice(cells.cells) {
        tracing::warn!(
            "column {name:?}: cells such as 250.1 and 250.10 are read as one number. If they are codes, set its `type` to \"text\""
        );
    }
    Ok((kind, cells.spread(&distinct)))
}

impl Cells<'_> {
    /// From a value for each distinct cell, the value of each row.
    fn spread(&self, distinct: &Column) -> Column {
        let keys = self
            .rows
            .keys_iter()
            .map(|key| key.filter(|&key| distinct.array().is_valid(key)));
        match distinct {
            Column::Numbers(numbers) => {
                Column::Numbers(keys.map(|key| Some(numbers.value(key?))).collect())
            }
            Column::Booleans(booleans) => {
                Column::Booleans(keys.map(|key| Some(booleans.value(key?))).collect())
            }
            Column::Texts(texts) => {
                let keys: UInt32Array = keys.map(|key| Some(texts.keys().value(key?))).collect();
                Column::Texts(DictionaryArray::new(keys, Arc::clone(texts.values())))
            }
        }
    }

    fn as_text(&self) -> Column {
        let keys = UInt32Array::from_iter_values(0..self.cells.len() as u32);
        Column::Texts(DictionaryArray::new(keys, Arc::clone(self.rows.values())))
    }

    /// Each row that has a value, and whether that fits `kind`.
    fn fitting(&self, kind: Kind) -> impl Iterator<Item = (usize, bool)> {
        let fits: Vec<_> = self
            .values()
            .map(|cell| Some(Self::fits(kind, cell?)))
            .collect();
        self.rows
            .keys_iter()
            .enumerate()
            .filter_map(move |(row, key)| Some((row, fits[key?]?)))
    }

    fn values(&self) -> impl Iterator<Item = Option<&str>> {
        self.cells
            .iter()
            .map(|cell| cell.filter(|cell| !cells::is_missing_word(cell)))
    }

    /// Every value as `parse` reads it, unless one does not parse.
    fn all<T, C: FromIterator<Option<T>>>(&self, parse: impl Fn(&str) -> Option<T>) -> Option<C> {
        self.values()
            .map(|cell| cell.map_or(Some(None), |cell| parse(cell).map(Some)))
            .collect()
    }

    fn inferred(&self) -> Result<(Kind, Column)> {
        if self.values().all(|cell| cell.is_none()) {
            return Ok((Kind::Any, self.loose()?));
        }
        let codes = self.values().flatten().any(cells::is_code);
        if !codes && let Some(numbers) = self.numbers()? {
            return Ok((Kind::Number, Column::Numbers(numbers)));
        }
        if let Some(booleans) = self.all(cells::boolean) {
            return Ok((Kind::Boolean, Column::Booleans(booleans)));
        }
        if let Some(dates) = self.dates()? {
            return Ok((Kind::Date, dates));
        }
        if self.values().flatten().all(cells::has_short_year) {
            return Err(Error::local(
                "its dates have two-digit years. Save them with four, or set its `type` to \"text\"",
            ));
        }
        if !codes {
            self.refuse_strays(Kind::Number)?;
        }
        self.refuse_strays(Kind::Date)?;
        Ok((Kind::Text, self.as_text()))
    }

    fn as_declared(&self, kind: Kind) -> Result<Column> {
        let column = match kind {
            Kind::Number => self.numbers()?.map(Column::Numbers),
            Kind::Boolean => self.all(cells::boolean).map(Column::Booleans),
            Kind::Date => self.dates()?.or_else(|| {
                Some(Column::Texts(dictionary(
                    self.all::<_, Vec<_>>(cells::serial_date)?.into_iter(),
                )))
            }),
            Kind::Text => Some(self.as_text()),
            Kind::Any => Some(self.loose()?),
        };
        column.ok_or_else(|| self.stray(kind))
    }

    fn numbers(&self) -> Result<Option<Float64Array>> {
        let with = |decimal| self.all::<_, Float64Array>(|cell| cells::number(cell, decimal));
        if let Some(decimal) = self.reading.decimal {
            return Ok(with(decimal));
        }
        let Some(point) = with('.') else {
            return match with(',').filter(|_| !self.stored_fractions) {
                // One person's row would otherwise decide how all the others are read.
                Some(_) if self.reading.private => Err(Error::local(
                    "its numbers have decimal commas; set `decimal = \",\"`",
                )),
                comma => Ok(comma),
            };
        };
        let doubtful = self.doubtful_points || self.cells.value_data().contains(&b',');
        if doubtful && with(',').is_some_and(|comma| comma != point) {
            return Err(Error::local(
                "a mark before three digits may be a decimal point or may group thousands. Set `decimal = \".\"` or `decimal = \",\"`",
            ));
        }
        Ok(Some(point))
    }

    fn dates(&self) -> Result<Option<Column>> {
        let with = |order| self.all::<_, Vec<_>>(|cell| cells::date(cell, order));
        let dates = match self.reading.date_order {
            Some(order) => with(order),
            None => match (with(DateOrder::Dmy), with(DateOrder::Mdy)) {
                (Some(day_first), Some(month_first)) if day_first != month_first => {
                    return Err(unknown_order());
                }
                (day_first, month_first) => day_first.or(month_first),
            },
        };
        let Some(dates) = dates else { return Ok(None) };
        // Many programs store a day as its midnight. In private mode no row may decide how the others are read.
        let days = self.reading.private
            || dates
                .iter()
                .flatten()
                .all(|date| day_of(date).len() == "2024-01-15".len());
        let dates = dates.iter().map(|date| {
            date.as_deref()
                .map(|date| if days { day_of(date) } else { date })
        });
        Ok(Some(Column::Texts(dictionary(dates))))
    }

    /// Each cell read by itself, so that no row changes how another is read.
    fn loose(&self) -> Result<Column> {
        if self.reading.date_order.is_none() && self.values().flatten().any(is_ambiguous) {
            return Err(unknown_order());
        }
        let decimal = self.reading.decimal.unwrap_or('.');
        let commas = self.reading.decimal.is_none() && self.semicolons;
        let spelled = |cell: &str| {
            let decimal = if commas && cell.contains(',') {
                ','
            } else {
                decimal
            };
            let number = cells::number(cell, decimal).filter(|_| !cells::is_code(cell));
            let typed = number
                .map(number_text)
                .or_else(|| cells::boolean(cell).map(|truth| truth.to_string()));
            let date = || match self.reading.date_order {
                Some(order) => cells::date(cell, order),
                None => either_date(cell),
            };
            typed
                .or_else(|| date().map(|date| day_of(&date).into()))
                .unwrap_or_else(|| cell.to_owned())
        };
        Ok(Column::Texts(dictionary(
            self.values().map(|cell| cell.map(spelled)),
        )))
    }

    fn fits(kind: Kind, cell: &str) -> bool {
        match kind {
            Kind::Number => cells::is_a_number_with_either_mark(cell),
            Kind::Date => either_date(cell).is_some(),
            _ => cells::boolean(cell).is_some(),
        }
    }

    /// One stray word would turn numbers into text, and every sum of them into nonsense.
    fn refuse_strays(&self, kind: Kind) -> Result<()> {
        // Ordinary text is told from its first cells, since a date is slow to try.
        let first: Vec<_> = self.values().flatten().take(200).collect();
        if first.len() == 200 && !first.iter().any(|cell| Self::fits(kind, cell)) {
            return Ok(());
        }
        let (values, strays) = self.fitting(kind).fold((0, 0), |(all, strays), (_, fits)| {
            (all + 1, strays + usize::from(!fits))
        });
        if strays > values / 20 {
            Ok(())
        } else {
            Err(self.stray(kind))
        }
    }

    fn stray(&self, kind: Kind) -> Error {
        let stray = self.fitting(kind).find(|(_, fits)| !fits);
        let stray = stray.and_then(|(row, _)| Some((row, self.cells.value(self.rows.key(row)?))));
        let kind = kind.name();
        Error::local(match stray {
            Some((row, cell)) => format!(
                "row {} holds {:?}, which is not a {kind}. Mend it, add it to `missing`, or set the column's `type` to \"text\"",
                row + 1,
                clipped(cell, 40)
            ),
            None => format!(
                "its {kind}s are not all spelled one way, or not as `decimal` and `date_order` say. Mend them, or set its `type` to \"text\""
            ),
        })
    }
}

fn is_ambiguous(cell: &str) -> bool {
    cells::date(cell, DateOrder::Dmy)
        .zip(cells::date(cell, DateOrder::Mdy))
        .is_some_and(|(a, b)| a != b)
}

fn unknown_order() -> Error {
    Error::local(
        "its dates may start with the day or with the month. Set `date_order = \"dmy\"` or `date_order = \"mdy\"`",
    )
}
