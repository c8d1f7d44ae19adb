//! Says what bounds and caps have cut from an answer. It all follows from what was released.

use crate::base::util::number_text;
use crate::stats::private::Tally;
use crate::stats::private::second::{Layout, Origin};
use crate::stats::{Partial, State};

/// The most metrics that the note names.
const MAX_NAMED: usize = 24;

pub fn note_on_cuts(partials: &[&Partial]) -> Option<String> {
    let lost = partials
        .iter()
        .copied()
        // Beside a whole that has its numbers, groups that have none are only small.
        .filter(|partial| partial.keys.is_empty() || partials.len() == 1)
        .filter_map(rows_lost)
        .reduce(f64::max);
    let lost = lost.map(|rows| {
        format!(
            "About {rows} rows are of people above the cap on one person's rows, and too few others \
             are left for any number. Spend more epsilon, or ask the steward to set \
             `rows_per_person`."
        )
    });
    lost.or_else(|| note_on_clamping(partials))
}

/// The rows that the cap left out, if there are some and no group shows its numbers.
pub fn rows_lost(partial: &Partial) -> Option<f64> {
    let Some(Tally::Second(tally)) = &partial.metrics.first()?.tally else {
        return None;
    };
    let mut states = partial.groups.iter().flat_map(|group| &group.states);
    let rows = tally.left_out?.rows;
    (rows > 0.0 && states.all(|state| *state == State::Withheld)).then_some(rows)
}

/// Bounds define a sum, a mean or a variance, so this names them.
fn note_on_clamping(partials: &[&Partial]) -> Option<String> {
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
