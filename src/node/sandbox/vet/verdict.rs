//! From what the analysis found to the columns that are charged, or to a refusal.

use super::flow::{Fault, Flow};
use super::mismatch;
use super::watch::{self, Sites};
use crate::base::error::{Parameter, Result};
use crate::base::util::clipped;
use crate::node::sandbox::habits::{Habit, Watch};
use crate::node::sandbox::notes::Note;

pub struct Findings {
    pub columns: Vec<usize>,
    pub notes: Vec<Note>,
    pub sites: Sites,
    pub watches: Vec<Watch>,
}

pub fn judge(flow: &Flow) -> Result<Findings> {
    let mut notes = check_faults(flow)?;
    let columns = match &flow.named {
        Some(named) => named_columns(flow, named, &mut notes)?,
        None => found_columns(flow, &mut notes),
    };
    mismatch::check(flow)?;
    let (sites, mut watches) = watch::find(flow);
    watches.retain(|watch| columns.contains(&watch.column));
    let nulls = watches.iter().filter(|watch| watch.habit == Habit::Null);
    let names: Vec<_> = nulls
        .map(|watch| flow.schema.0[watch.column].name.clone())
        .collect();
    if !names.is_empty() {
        notes.insert(0, Note::CompleteRows { names });
    }
    Ok(Findings {
        columns,
        notes,
        sites,
        watches,
    })
}

/// Refuses the first fault, and gives notes on those that are harmless.
fn check_faults(flow: &Flow) -> Result<Vec<Note>> {
    let mut notes = Vec::new();
    for (at, fault) in &flow.faults {
        match fault {
            Fault::NoColumn(name) => _ = flow.schema.find(name).map_err(|error| at.error(error))?,
            Fault::Misuse(column, how) => {
                return Err(at.error(format!(
                    "`{}` is a forbidden column, so logic gets only pseudonyms of it. They serve \
                     for counting and grouping, not for {how}",
                    flow.schema.0[*column].name
                )));
            }
            // Logic that also tests for the input mentions it more often than it needs it.
            Fault::NeedsInput(name)
                if count(flow, &Fault::NoInput(name.clone())) > count(flow, fault) => {}
            Fault::NeedsInput(name) => {
                let name = clipped(name, 64);
                let message =
                    format!("there is no input `{name}`; pass one, or give it a default with `??`");
                let error = at.error(message);
                return Err(error.hint_value(Parameter::Input, format!("{name}=VALUE")));
            }
            Fault::NoInput(name) => notes.push(Note::AbsentInput { name: name.clone() }),
        }
    }
    notes.dedup();
    Ok(notes)
}

fn count(flow: &Flow, wanted: &Fault) -> usize {
    let faults = flow.faults.iter();
    faults.filter(|(_, fault)| fault == wanted).count()
}

/// The columns that the query names, if they hold all that the logic reads.
fn named_columns(flow: &Flow, named: &[usize], notes: &mut Vec<Note>) -> Result<Vec<usize>> {
    let fields = &flow.schema.0;
    if let Some((&column, at)) = flow.read.iter().find(|(column, _)| !named.contains(column)) {
        let message = format!(
            "this reads `{}`, which the query's list of columns leaves out; add it",
            fields[column].name
        );
        return Err(at.error(message).hint(Parameter::Columns));
    }
    if let Some(at) = flow.whole_rows
        && named.len() < fields.len()
    {
        notes.push(Note::NarrowRows { line: at.line });
    }
    Ok(named.into())
}

/// The columns that the logic may read.
fn found_columns(flow: &Flow, notes: &mut Vec<Note>) -> Vec<usize> {
    let fields = &flow.schema.0;
    let Some(at) = flow.whole_rows else {
        return flow.read.keys().copied().collect();
    };
    let (columns, left_out): (Vec<_>, Vec<_>) = (0..fields.len())
        .partition(|column| flow.read.contains_key(column) || !fields[*column].is_forbidden());
    notes.push(Note::WholeRows { line: at.line });
    if !left_out.is_empty() {
        let names = left_out.iter().map(|&column| fields[column].name.clone());
        notes.push(Note::LacksForbidden {
            names: names.collect(),
        });
    }
    columns
}
