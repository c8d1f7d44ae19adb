//! Reads a column's cells strictly, by a recipe that the steward or `guess` chose.

use std::sync::Arc;

use arrow_array::types::UInt32Type;
use arrow_array::{Array, DictionaryArray, LargeStringArray, UInt32Array};
use chrono::NaiveDate;

use crate::base::cells::{self, DateOrder, day_of};
use crate::base::schema::{ColumnRule, Kind, LetterCase};
use crate::base::util::number_text;
use crate::node::table::{Column, dictionary};

#[derive(Clone, Copy, PartialEq)]
pub enum Recipe {
    Numbers {
        decimal: char,
    },
    Booleans,
    /// With `days`, a midnight that has no zone, or is in UTC, is read as its day.
    Dates {
        order: DateOrder,
        days: bool,
    },
    DayCounts {
        epoch: NaiveDate,
    },
    /// Times of day, padded so that they sort as text.
    ClockTimes,
    /// With `markers`, cells such as `NA` are null. A source with types has nulls of its own.
    Text {
        markers: bool,
    },
    /// Each cell by itself, so that no row changes how another is read.
    Loose {
        order: Option<DateOrder>,
        decimal: char,
    },
}

/// A column of text. Each distinct cell is read once, and is known by its key.
pub struct Cells<'a> {
    pub rows: &'a DictionaryArray<UInt32Type>,
    pub distinct: &'a LargeStringArray,
    pub rule: &'a ColumnRule,
}

/// A value for each distinct cell.
pub struct Converted {
    pub recipe: Recipe,
    pub values: Column,
    /// The keys of the cells that the recipe cannot read. Their values are null.
    pub misfits: Vec<usize>,
}

impl Recipe {
    pub fn kind(self) -> Kind {
        match self {
            Self::Numbers { .. } => Kind::Number,
            Self::Booleans => Kind::Boolean,
            Self::Dates { .. } | Self::DayCounts { .. } => Kind::Date,
            Self::ClockTimes | Self::Text { .. } => Kind::Text,
            Self::Loose { .. } => Kind::Any,
        }
    }

    fn is_null(self, cell: &str) -> bool {
        match self {
            Self::Text { markers } => markers && cells::is_null_marker(cell),
            Self::Loose { .. } => cells::is_missing_word(cell),
            _ => cells::means_unknown(cell),
        }
    }
}

impl<'a> Cells<'a> {
    pub fn new(rows: &'a DictionaryArray<UInt32Type>, rule: &'a ColumnRule) -> Self {
        Self {
            rows,
            distinct: Column::dictionary(rows),
            rule,
        }
    }

    /// Each distinct cell, in the order of the keys.
    pub fn each(&self) -> impl Iterator<Item = &'a str> + Clone + use<'a> {
        let distinct = self.distinct;
        (0..distinct.len()).map(|key| distinct.value(key))
    }

    pub fn first_row(&self, key: usize) -> usize {
        let row = self.rows.keys_iter().position(|own| own == Some(key));
        row.unwrap_or_default()
    }

    pub fn convert(&self, recipe: Recipe) -> Converted {
        let mut misfits = Vec::new();
        let values = match recipe {
            Recipe::Numbers { decimal } => {
                let read = self.read(recipe, &mut misfits, |cell| cells::amount(cell, decimal));
                Column::Numbers(read.collect())
            }
            Recipe::Booleans => {
                Column::Booleans(self.read(recipe, &mut misfits, cells::boolean).collect())
            }
            Recipe::Text { .. } if self.is_kept_whole(recipe) => {
                let keys = UInt32Array::from_iter_values(0..self.distinct.len() as u32);
                Column::Texts(DictionaryArray::new(keys, Arc::clone(self.rows.values())))
            }
            _ => {
                let read = self.read(recipe, &mut misfits, |cell| self.spell(recipe, cell));
                Column::Texts(dictionary(read))
            }
        };
        Converted {
            recipe,
            values,
            misfits,
        }
    }

    /// From a value for each distinct cell, the value of each row.
    pub fn spread(&self, values: &Column) -> Column {
        let array = values.array();
        let keys = self.rows.keys_iter();
        let keys = keys.map(|key| key.filter(|&key| array.is_valid(key)));
        match values {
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

    fn is_null(&self, recipe: Recipe, cell: &str) -> bool {
        recipe.is_null(cell) && !self.rule.vouches_for(cell)
    }

    fn is_kept_whole(&self, recipe: Recipe) -> bool {
        matches!(self.rule.case, None | Some(LetterCase::Keep))
            && !self.each().any(|cell| self.is_null(recipe, cell))
    }

    fn read<T>(
        &self,
        recipe: Recipe,
        misfits: &mut Vec<usize>,
        parse: impl Fn(&str) -> Option<T>,
    ) -> impl Iterator<Item = Option<T>> {
        self.each().enumerate().map(move |(key, cell)| {
            if self.is_null(recipe, cell) {
                return None;
            }
            let value = parse(cell);
            if value.is_none() {
                misfits.push(key);
            }
            value
        })
    }

    /// The value of a cell, for the recipes whose values are held as text.
    fn spell(&self, recipe: Recipe, cell: &str) -> Option<String> {
        match recipe {
            Recipe::Dates { order, days: true } => Some(day_of(&cells::date(cell, order)?).into()),
            Recipe::Dates { order, days: false } => cells::date(cell, order),
            Recipe::DayCounts { epoch } => cells::counted_date(cell, epoch),
            Recipe::ClockTimes => cells::clock_time(cell),
            Recipe::Loose { order, decimal } => {
                Some(loose(cell, order, decimal).unwrap_or_else(|| self.label(cell)))
            }
            _ => Some(self.label(cell)),
        }
    }

    fn label(&self, cell: &str) -> String {
        match self.rule.case {
            Some(LetterCase::Lower) => cell.to_lowercase(),
            Some(LetterCase::Upper) => cell.to_uppercase(),
            Some(LetterCase::Keep) | None => cell.into(),
        }
    }
}

/// The one spelling of a number, a boolean or a date. With a comma for `decimal`, a cell that has
/// no comma may still have a decimal point.
fn loose(cell: &str, order: Option<DateOrder>, decimal: char) -> Option<String> {
    let number = cells::number(cell, decimal).or_else(|| cell.parse().ok());
    if let Some(x) = number.filter(|x| x.is_finite() && !cells::is_code(cell)) {
        return Some(number_text(x));
    }
    if let Some(truth) = cells::boolean(cell) {
        return Some(truth.to_string());
    }
    let date = match order {
        Some(order) => cells::date(cell, order),
        None => cells::either_date(cell),
    };
    Some(day_of(&date?).into())
}
