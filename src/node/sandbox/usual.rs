//! Logic of the usual kind, on a made-up table. Most of a short job goes on the first touch of each
//! page, so a child that waits reads or splits this meanwhile.

use serde_json::json;

use super::vet::{self, Verdict};
use crate::base::error::{Context, Error, Result};

const PLAN: &str = "return table.where(r => r.x >= 50).groupBy({ k: r => r.k })
    .aggregate({ n: count(), x: mean(r => r.x) })";
const SCRIPT: &str = "const sums = {};
    for (const r of records) sums[r.k] = (sums[r.k] ?? 0) + r.x;
    return { sums, n: records.length }";

pub fn vet() -> Result<()> {
    verdict_on(PLAN).and_then(|_| verdict_on(SCRIPT)).map(drop)
}

/// A script that reads the number `x` and the text `k`, as the splitter takes it.
pub fn tree() -> Result<String> {
    match verdict_on(SCRIPT)? {
        Verdict::Script { script, .. } => Ok(script.tree),
        _ => Err(Error::local("a script was read as a plan")),
    }
}

fn verdict_on(code: &str) -> Result<Verdict> {
    let columns = json!([
        { "name": "x", "type": "number", "tier": "public" },
        { "name": "k", "type": "text", "tier": "public" },
    ]);
    let schema = serde_json::from_value(columns).context("cannot make up a table")?;
    vet::script(code, &schema, &Default::default(), None)
}
