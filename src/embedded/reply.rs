//! What the other language is told.

use serde_json::{Value, json};

use crate::agent::paper::{self, Grid};
use crate::base::tidy;
use crate::base::util::json_text;

/// A report in JSON, and perhaps a receipt.
#[derive(Debug)]
pub struct Reply {
    /// What the command line would print, without receipts.
    pub report: String,
    /// The receipt of an answer.
    pub receipt: Option<Unwritten>,
}

/// A receipt that is written out only if it is read, since it is large and seldom is.
pub struct Unwritten(Box<dyn Fn() -> String + Send + Sync>);

impl Unwritten {
    /// The receipt as JSON.
    pub fn text(&self) -> String {
        self.0()
    }
}

impl std::fmt::Debug for Unwritten {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Unwritten").finish_non_exhaustive()
    }
}

impl Reply {
    pub(super) fn plain(report: &Value) -> Self {
        Self {
            report: json_text(report),
            receipt: None,
        }
    }

    /// Adds the result as tidy `rows`, and a Table 1 as `paper` too.
    pub(super) fn of_answer(
        mut report: Value,
        write: impl Fn() -> String + Send + Sync + 'static,
    ) -> Self {
        let rows = match report.get("result") {
            Some(result) => tidy::rows(result, report.get("intervals")),
            None => site_by_site(&report["sites"]),
        };
        report["rows"] = rows.into();
        if tidy::is_table1(&report["result"]) {
            let Grid { header, lines } = paper::table1(&report["result"]);
            report["paper"] = json!({ "header": header, "lines": lines });
        }
        Self {
            report: json_text(&report),
            receipt: Some(Unwritten(Box::new(write))),
        }
    }
}

/// The rows of answers that cannot be pooled, each under its site's name.
fn site_by_site(sites: &Value) -> Vec<tidy::Row> {
    let mut rows = Vec::new();
    for site in sites.as_array().into_iter().flatten() {
        let Some(result) = site.get("result") else {
            continue;
        };
        let named = tidy::Row::from_iter([("site".into(), site["site"].clone())]);
        let own = tidy::rows(result, site.get("intervals"));
        rows.extend(tidy::joined(&named, own));
    }
    rows
}
