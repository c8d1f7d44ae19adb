//! Vets one piece of JavaScript, from its text to a verdict.

use boa_engine::interner::Interner;
use serde::{Deserialize, Serialize};

use super::flow::Flow;
use super::lower::lower;
use super::rewrite::{Style, rewrite};
use super::syntax::{self, Inputs};
use super::tree::tree;
use super::verdict::judge;
use super::{globals, plan_chain};
use crate::base::error::Result;
use crate::base::schema::Schema;
use crate::node::sandbox::habits::Script;
use crate::node::sandbox::js;
use crate::node::sandbox::notes::Note;
use crate::query::Plan;

const HELPER_COPIES: usize = 8;

#[derive(Serialize, Deserialize)]
pub enum Verdict {
    Plan(Plan),
    Script {
        script: Script,
        columns: Vec<usize>,
        notes: Vec<Note>,
    },
}

/// `named` are the columns that the query names, if it does.
pub fn script(
    code: &str,
    schema: &Schema,
    inputs: &Inputs,
    named: Option<Vec<usize>>,
) -> Result<Verdict> {
    let mut interner = Interner::default();
    for name in inputs.keys() {
        globals::check_input(name, &mut interner)?;
    }
    let body = syntax::parse_body(code, inputs, &mut interner)?;
    let steps = lower(&body, &interner, 0)?;
    if steps.globals.iter().any(|global| global.name == "table") {
        return plan_chain::read(&body, &interner, inputs).map(Verdict::Plan);
    }
    globals::check_used(&steps.globals, schema, inputs)?;
    // A helper that serves a forbidden column and an ordinary one seems to mix them, until its
    // calls are told apart.
    let findings = judge(&Flow::solve(&steps, schema, inputs, named.clone())).or_else(|_| {
        let steps = lower(&body, &interner, HELPER_COPIES)?;
        judge(&Flow::solve(&steps, schema, inputs, named))
    })?;

    let mut style = Style::for_script(&steps, inputs);
    let plain = rewrite(&body, &interner, &findings.sites, style)?;
    style.strict = true;
    let strict = if findings.watches.is_empty() {
        String::new()
    } else {
        rewrite(&body, &interner, &findings.sites, style)?
    };
    // It nests more deeply than what was sent. If that is too much, it must show before the charge.
    let deepest = if strict.is_empty() { &plain } else { &strict };
    syntax::parse(&js::wrapped(deepest, inputs.keys()), &mut interner)?;
    let names_rows = |name: &str| ["records", "env"].contains(&name);
    let reads_rows =
        code.contains("liop_main") || steps.globals.iter().any(|global| names_rows(&global.name));
    Ok(Verdict::Script {
        script: Script {
            tree: if reads_rows {
                tree(&body, &interner)
            } else {
                String::new()
            },
            plain,
            strict,
            watches: findings.watches,
        },
        columns: findings.columns,
        notes: findings.notes,
    })
}

/// The plan that `code` spells, read in this process.
#[cfg(any(test, fuzzing))]
pub fn plan_of(code: &str, schema: &Schema) -> Result<Plan> {
    match script(code, schema, &Inputs::new(), None)? {
        Verdict::Plan(plan) => crate::stats::registry::check(&plan, schema).map(|_| plan),
        Verdict::Script { .. } => Err(crate::base::error::Error::invalid("it is no plan")),
    }
}
