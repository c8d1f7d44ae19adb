//! From what the analysis found to the columns that are charged, or to a refusal.

use super::Verdict;
use super::flow::{Fault, Flow};
use crate::base::error::Result;
use crate::base::util::clipped;
use crate::node::sandbox::WHOLE_ROWS;

pub fn judge(flow: Flow) -> Result<Verdict> {
    let fields = &flow.schema.0;
    let mut notes = Vec::new();
    let count = |wanted: Fault| {
        flow.faults
            .iter()
            .filter(|(_, fault)| *fault == wanted)
            .count()
    };
    for (at, fault) in &flow.faults {
        match fault {
            Fault::NoColumn(name) => _ = flow.schema.find(name).map_err(|error| at.error(error))?,
            Fault::Misuse(column, how) => {
                return Err(at.error(format!(
                    "`{}` is a forbidden column, so logic gets only pseudonyms of it. They serve for counting and grouping, not for {how}",
                    fields[*column].name
                )));
            }
            // Logic that also tests for the input mentions it more often than it needs it.
            Fault::NeedsInput(name)
                if count(Fault::NoInput(name.clone())) > count(Fault::NeedsInput(name.clone())) => {
            }
            Fault::NeedsInput(name) => {
                let name = clipped(name, 64);
                return Err(at.error(format!(
                    "there is no input `{name}`; pass --input {name}=VALUE, or give it a default with `??`"
                )));
            }
            Fault::NoInput(name) => notes.push(format!(
                "`env.{}` is undefined, since no input has that name.",
                clipped(name, 64)
            )),
        }
    }
    notes.dedup();
    if let Some(named) = &flow.named {
        if let Some(at) = flow.whole_rows.filter(|_| named.len() < fields.len()) {
            notes.push(format!(
                "Line {} may use whole rows, and they hold only the columns in --columns.",
                at.line
            ));
        }
        return match flow.read.iter().find(|(column, _)| !named.contains(column)) {
            Some((column, at)) => Err(at.error(format!(
                "this reads `{}`, which --columns leaves out; add it",
                fields[*column].name
            ))),
            None => Ok(Verdict::Script {
                columns: named.clone(),
                notes,
            }),
        };
    }
    let charged = |column: &usize| {
        flow.read.contains_key(column)
            || (flow.whole_rows.is_some() && !fields[*column].is_forbidden())
    };
    let (columns, left_out): (Vec<_>, Vec<_>) = (0..fields.len()).partition(charged);
    if let Some(at) = flow.whole_rows {
        notes.push(format!(
            "Line {} may read any column, so it {WHOLE_ROWS}",
            at.line
        ));
        if !left_out.is_empty() {
            let names: Vec<_> = left_out
                .iter()
                .map(|&column| fields[column].name.as_str())
                .collect();
            notes.push(format!(
                "The rows lack the forbidden columns {}.",
                names.join(", ")
            ));
        }
    }
    Ok(Verdict::Script { columns, notes })
}
