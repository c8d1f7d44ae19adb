//! Blank cells that stand for the one above, as in a report that names each group once.

use super::names;
use super::spread::Spread;
use crate::node::sources::doubt::{Doubt, Setting};
use crate::node::sources::gathered::{Gathered, Untyped};

/// With fewer rows than this, blanks show no pattern.
const FEWEST_ROWS: usize = 6;

/// A doubt about a first column that starts with a value, is mostly blank, and has no value twice.
pub fn doubt(table: &Untyped) -> Option<Doubt> {
    let first = table.columns.first()?;
    let cells = first.cells.array();
    let is_sparse = table.rows >= FEWEST_ROWS && cells.null_count() * 2 >= table.rows;
    let is_of_groups = !names::is_measure(&first.name) && !names::is_note(&first.name);
    let is_open = first.rule.blanks.is_none() && table.places.has_lines();
    if !(is_open && is_sparse && is_of_groups && cells.is_valid(0)) {
        return None;
    }
    // What holds for a whole group is written beside its name.
    let is_alike = |column: &&Gathered| column.cells.array().nulls() == cells.nulls();
    let alike: Vec<_> = table.columns.iter().take_while(is_alike).collect();
    let spread = Spread::of(&first.cells, None);
    if alike.len() == table.columns.len() || spread.distinct < 2 || spread.first_repeat.is_some() {
        return None;
    }
    let set = |meaning: &str| {
        let names = alike.iter().map(|column| &column.name);
        names
            .map(|name| Setting::of_column(name, "blanks", meaning))
            .collect()
    };
    let row = (0..table.rows).find(|&row| cells.is_null(row))?;
    let what = "its blank cells may stand for the value above them";
    let doubt = Doubt::new(Some(table.places.of(row)), what).in_column(&first.name);
    Some(
        doubt
            .or("If they do", set("above"))
            .or("If they are missing", set("missing")),
    )
}
