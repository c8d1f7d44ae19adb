//! Says within which bounds an answer's values were held, since that defines its numbers.

use crate::base::util::number_text;
use crate::stats::Partial;
use crate::stats::private::Tally;
use crate::stats::private::second::{Layout, Origin};

/// The most metrics that the note names.
const MAX_NAMED: usize = 24;

/// Nothing, if no sum, mean or variance can have been clamped. It follows from what was released.
pub fn note_on_clamping(partials: &[&Partial]) -> Option<String> {
    let mut named = Vec::new();
    for output in partials.iter().flat_map(|partial| &partial.metrics) {
        if let Some(Tally::Second(tally)) = &output.tally
            && let Layout::Sum(range) | Layout::Mean(range) | Layout::Spread(range) = tally.layout
            && range.origin != Origin::Certain
        {
            let [low, high] = [range.low, range.high].map(rounded);
            named.push(format!("`{}` from {low} to {high}", output.name));
        }
    }
    if named.len() > MAX_NAMED {
        named.truncate(MAX_NAMED);
        named.push("and others".into());
    }
    (!named.is_empty()).then(|| {
        format!(
            "These are of values held within bounds, and a few far outside them leave no sign: {}.",
            named.join(", ")
        )
    })
}

fn rounded(x: f64) -> String {
    number_text(format!("{x:.4e}").parse().unwrap_or(x))
}
