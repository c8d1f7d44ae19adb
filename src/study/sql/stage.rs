//! `HAVING`, the outputs, `DISTINCT`, `ORDER BY` and `LIMIT`, on released rows.

use std::collections::BTreeSet;

use super::table::{Entry, Inputs, Table};
use super::windows;
use crate::base::error::{Error, Result};
use crate::query::sql::{Stage, Window, truth};

/// A stage while it runs.
pub struct Staging<'a> {
    pub stage: &'a Stage,
    /// Those of the earlier steps.
    pub tables: &'a [Table],
    pub notes: &'a mut Vec<String>,
    pub may_lack_rows: bool,
    pub is_private: bool,
}

struct Row {
    outputs: Vec<Entry>,
    order: Vec<Entry>,
}

impl<'a> Staging<'a> {
    /// The rows that pass its filter. One of which that is not known is left out.
    pub fn filtered(&mut self, input: &'a Table) -> Result<Vec<Inputs<'a>>> {
        let tables = self.tables;
        let all: Vec<_> = input
            .rows
            .iter()
            .map(|cells| Inputs {
                tables,
                cells,
                windows: &[],
            })
            .collect();
        self.check_labels(&all)?;
        let Some(filter) = &self.stage.filter else {
            return Ok(all);
        };
        let mut kept = Vec::new();
        let mut unknown = 0;
        let mut is_partial = false;
        let mut is_noisy = false;
        for row in all {
            let test = row.entry(filter);
            is_partial |= test.value.is_some() && test.lacks_sites();
            is_noisy |= self.is_private && test.lacks.is_some();
            match &test.value {
                None => unknown += 1,
                Some(value) if truth(value) == Some(true) => kept.push(row),
                Some(_) => {}
            }
        }
        if unknown > 0 {
            self.notes.push(format!(
                "{unknown} group(s) could not be tested by HAVING or WHERE, as a number of theirs is \
                 withheld. They are left out."
            ));
        }
        if is_partial {
            self.notes.push(
                "Some groups were tested by HAVING or WHERE on numbers that lack a site's rows. With \
                 those rows, other groups may pass."
                    .into(),
            );
        }
        if is_noisy {
            self.notes.push(
                "HAVING or WHERE tested noisy numbers. On the true ones, other groups may pass."
                    .into(),
            );
        }
        self.may_lack_rows |= unknown > 0 || is_partial || is_noisy;
        Ok(kept)
    }

    /// `totals` asks for a window's totals, where its rows do not give them.
    pub fn finished(
        self,
        rows: &[Inputs],
        totals: &mut dyn FnMut(&Window) -> Result<Option<Table>>,
    ) -> Result<Table> {
        let stage = self.stage;
        let mut of_windows = vec![Vec::new(); rows.len()];
        for window in &stage.windows {
            let mut entries = windows::of_rows(window, rows, self.may_lack_rows, None);
            if entries.iter().any(Entry::is_withheld) {
                entries =
                    windows::of_rows(window, rows, self.may_lack_rows, totals(window)?.as_ref());
            }
            if entries.iter().any(Entry::is_withheld) {
                self.notes.push(
                    "A window is withheld, and null, where it needs a group or a number that is \
                     withheld or may be left out."
                        .into(),
                );
            }
            for (own, entry) in of_windows.iter_mut().zip(entries) {
                own.push(entry);
            }
        }
        let mut made = Vec::new();
        let mut seen = BTreeSet::new();
        for (row, windows) in rows.iter().zip(&of_windows) {
            let row = Inputs { windows, ..*row };
            let outputs: Vec<_> = stage
                .outputs
                .iter()
                .map(|(_, output)| row.entry(output))
                .collect();
            let values: Option<Vec<_>> = outputs.iter().map(|entry| entry.value.clone()).collect();
            if !stage.is_distinct || values.is_none_or(|values| seen.insert(values)) {
                let order = stage
                    .order
                    .iter()
                    .map(|sort| row.entry(&sort.key))
                    .collect();
                made.push(Row { outputs, order });
            }
        }
        Ok(self.ordered(made))
    }

    fn ordered(self, mut rows: Vec<Row>) -> Table {
        let stage = self.stage;
        rows.sort_by(|a, b| windows::compare(&a.order, &b.order, &stage.order));
        let keys = || rows.iter().flat_map(|row| &row.order);
        let has_unknown = rows.len() > 1 && keys().any(|key| key.value.is_none());
        let has_partial =
            rows.len() > 1 && keys().any(|key| key.value.is_some() && key.lacks_sites());
        if has_unknown {
            self.notes.push(
                "ORDER BY could not place the rows whose number is withheld. They come after the \
                 others, and may belong anywhere."
                    .into(),
            );
        }
        if has_partial {
            self.notes.push(
                "Some rows are ordered by numbers that lack a site's rows, and may belong elsewhere.".into(),
            );
        }
        if self.is_private && rows.len() > 1 && keys().any(|key| key.lacks.is_some()) {
            self.notes
                .push("The rows are ordered by noisy numbers, and may belong elsewhere.".into());
        }
        let is_cut = stage.offset > 0 || stage.limit.is_some_and(|limit| limit <= rows.len());
        let is_unsure = is_cut && (self.may_lack_rows || has_unknown || has_partial);
        if is_unsure {
            self.notes.push(
                "LIMIT and OFFSET count only the rows that are shown, in the order shown. A group that \
                 is withheld or left out may belong among these rows."
                    .into(),
            );
        }
        let kept = rows
            .into_iter()
            .skip(stage.offset)
            .take(stage.limit.unwrap_or(usize::MAX));
        Table {
            rows: kept.map(|row| row.outputs).collect(),
            may_lack_rows: self.may_lack_rows || is_unsure,
        }
    }

    fn check_labels(&self, rows: &[Inputs]) -> Result<()> {
        let labels = &self.stage.labels;
        let label_of =
            |row: &Inputs| Vec::from_iter(labels.iter().map(|label| row.entry(label).value));
        if labels.is_empty() || BTreeSet::from_iter(rows.iter().map(label_of)).len() == rows.len() {
            return Ok(());
        }
        Err(Error::invalid(
            "different values make the same text in GROUP BY; group by those values themselves",
        ))
    }
}
