//! The answer that the masked shares of a consortium's sites come to, and the notes on it.

use super::single::Receipt;
use crate::base::error::{Error, Result};
use crate::protocol::sums::MaskedShare;
use crate::stats::{Partial, RestsOn, Share, registry};

/// The joined table's answer to one plan.
pub struct Joined {
    pub shares: Vec<Share>,
    pub notes: Vec<String>,
}

/// It gives nothing for sites that gave no masked share.
pub fn open(sites: &[Receipt]) -> Result<Option<Joined>> {
    let masked: Vec<_> = sites.iter().filter_map(Receipt::masked).collect();
    let Some(first) = masked.first() else {
        return Ok(None);
    };
    if masked.len() < sites.len() {
        return Err(Error::bad_receipt(
            "some sites gave a masked share, and others did not",
        ));
    }
    let share = MaskedShare::open(&masked)?;
    Ok(Some(Joined {
        notes: notes(&share.partial, first.common.min_cell)?,
        shares: vec![share],
    }))
}

/// They follow from what is shown. No site's own notes may, since those are not masked.
fn notes(answer: &Partial, k: u64) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    let rules = if answer.under_rules {
        ", or where another disclosure rule holds it back, as when it could be combined with your \
         other answers to single somebody out"
    } else {
        ", or where a value does not suit it"
    };
    if answer.may_lack_groups {
        notes.push(format!(
            "A group is left out where the sites have fewer than {k} people in it together{}.",
            if answer.under_rules { rules } else { "" }
        ));
    }
    for (at, output) in answer.metrics.iter().enumerate() {
        let (name, measure) = (&output.name, &output.measure);
        let statistic = registry::find(measure)?;
        let mut states = answer.groups.iter().filter_map(|it| it.states.get(at));
        if states.any(|state| statistic.withholds(measure, state)) {
            notes.push(format!(
                "`{name}` is withheld, and null, where it would rest on fewer than \
                 {k} people (min_cell) at all the sites together, or its group has nobody{rules}. \
                 Try wider groups, and keep to the same filters and thresholds."
            ));
        }
        if matches!(statistic.rests_on(measure), RestsOn::Curve(_)) {
            notes.push(
                "The sites pool a curve from counts in short stretches of time, 128 between each \
                 two times that you ask for, so it is within 0.01 of the joined table's, and not \
                 always exact."
                    .into(),
            );
        }
    }
    Ok(notes)
}
