//! JavaScript's habits that give a wrong answer about a table, and what an agent is told of each.
//!
//! Vetting writes logic out twice. The plain program does what JavaScript says. The strict one
//! reads a cell as a statistician would, and notes each habit in which it departs from JavaScript.
//! If it departs, the plain one runs too, and the logic is refused only if the results differ.

use serde::{Deserialize, Serialize};

use crate::base::error::Error;
use crate::base::schema::Schema;

/// The most columns that a message names.
const MAX_NAMED: usize = 6;

/// In the order in which they are told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Habit {
    /// A null is taken for 0, or passes a test that was meant to catch it.
    Null,
    /// Text that spells no number is compared with one.
    NotANumber,
    /// The text `'1'` is taken to differ from the number 1, or is appended to it.
    Mistyped,
    /// `sort()` orders numbers as text.
    TextSort,
}

/// A set of habits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Habits(pub u8);

/// The first line at which a column's cells may meet a habit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    pub habit: Habit,
    pub column: usize,
    pub line: u32,
}

/// JavaScript as vetting wrote it out.
#[derive(Serialize, Deserialize)]
pub struct Script {
    pub plain: String,
    /// Empty if there is nothing to watch.
    pub strict: String,
    pub watches: Vec<Watch>,
    /// For the splitter. Empty if the logic never names the rows.
    pub tree: String,
}

impl Habits {
    pub fn has(self, habit: Habit) -> bool {
        self.0 & (1 << habit as u8) != 0
    }

    pub fn add(&mut self, habit: Habit) {
        self.0 |= 1 << habit as u8;
    }

    pub fn shared_with(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub fn of(watches: &[Watch]) -> Self {
        let mut habits = Self::default();
        for watch in watches {
            habits.add(watch.habit);
        }
        habits
    }

    pub fn first(self) -> Option<Habit> {
        use Habit::{Mistyped, NotANumber, Null, TextSort};
        let all = [Null, NotANumber, Mistyped, TextSort];
        all.into_iter().find(|&habit| self.has(habit))
    }
}

impl Habit {
    /// Why the logic is refused. It names every watched column, and not the one at fault, so that
    /// the logic has no say in the text.
    pub fn refusal(self, watches: &[Watch], schema: &Schema) -> Error {
        let watches: Vec<_> = watches.iter().filter(|it| it.habit == self).collect();
        let mut names = Vec::new();
        for watch in watches.iter().take(MAX_NAMED) {
            let name = &schema.0[watch.column].name;
            names.push(format!("`{name}` (line {})", watch.line));
        }
        if watches.len() > MAX_NAMED {
            names.push("another column".into());
        }
        let columns = names.join(" or ");
        let cell = watches
            .first()
            .map_or_else(String::new, |watch| access(&schema.0[watch.column].name));
        Error::invalid(match self {
            Self::Null => format!(
                "missing values in {columns} would change the result: a missing cell is null, \
                 which JavaScript adds and orders as 0, and which is neither undefined, NaN nor \
                 ''. Leave them out with .filter(r => {cell} !== null), or say what they count \
                 as, as in ({cell} ?? 0)"
            ),
            Self::NotANumber => format!(
                "text in {columns} is compared with a number, and text that spells no number \
                 would change the result. Compare it with text in quotes, or leave such cells out \
                 with .filter(r => !isNaN({cell}))"
            ),
            Self::Mistyped => format!(
                "the type of {columns} would change the result: the logic mixes text and numbers, \
                 and in JavaScript '1' === 1 is false and 1 + '1' is '11'. Convert one side, as \
                 in Number({cell}) or String({cell})"
            ),
            Self::TextSort => format!(
                "sort() would order the numbers of {columns} as text, with 100 before 99; write \
                 sort((a, b) => a - b)"
            ),
        })
    }
}

/// How logic reads the column `name` from the row `r`.
pub fn access(name: &str) -> String {
    let is_word = name.chars().all(|c| c.is_alphanumeric() || c == '_');
    if is_word && name.starts_with(|c: char| !c.is_numeric()) {
        format!("r.{name}")
    } else {
        format!("r[{name:?}]")
    }
}
