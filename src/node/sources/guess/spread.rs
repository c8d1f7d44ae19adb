//! How a column's values are spread over rows and over people.

use arrow_array::{Array, UInt32Array};

use crate::node::table::Column;

#[derive(Default)]
pub struct Spread {
    /// The rows that have a value.
    pub filled: usize,
    pub distinct: usize,
    /// The values that only one person has, and the rows that hold those.
    pub lone_values: usize,
    pub lone_rows: usize,
    /// The first row whose value an earlier row has too.
    pub first_repeat: Option<usize>,
}

#[derive(Clone, Default)]
struct Holders {
    rows: usize,
    first: usize,
    are_several: bool,
}

impl Spread {
    /// Without `people`, each row is a person.
    pub fn of(column: &Column, people: Option<&UInt32Array>) -> Self {
        let mut spread = Self::default();
        let mut holders: Vec<Holders> = Vec::new();
        for (row, key) in column.keys().iter().enumerate() {
            let Some(key) = key.map(|key| key as usize) else {
                continue;
            };
            let person = match people {
                Some(people) if people.is_null(row) => usize::MAX,
                Some(people) => people.value(row) as usize,
                None => row,
            };
            if key >= holders.len() {
                holders.resize(key + 1, Holders::default());
            }
            let own = &mut holders[key];
            if own.rows == 0 {
                own.first = person;
            } else {
                spread.first_repeat.get_or_insert(row);
            }
            own.rows += 1;
            own.are_several |= own.first != person;
        }
        for own in holders.iter().filter(|own| own.rows > 0) {
            spread.filled += own.rows;
            spread.distinct += 1;
            if !own.are_several {
                spread.lone_values += 1;
                spread.lone_rows += own.rows;
            }
        }
        spread
    }

    /// The share of the rows whose value is one person's alone.
    pub fn lone_share(&self) -> f64 {
        self.lone_rows as f64 / self.filled.max(1) as f64
    }

    /// Whether values come back so often that chance, as with two people of one name, is no cause.
    pub fn repeats_often(&self) -> bool {
        self.filled * 4 >= self.distinct * 5
    }
}
