//! Rounding.

use serde_json::Value;

use crate::base::policy::Egress;
use crate::node::refusal::Refusal;

/// Rounds every number in place.
pub fn sanitise(value: &mut Value, rules: &Egress) -> Result<(), Refusal> {
    match value {
        Value::Number(number) => {
            let x = number
                .as_f64()
                .ok_or_else(|| Refusal::LogicFailed("a number is not finite".into()))?;
            let x = if rules.clamp_negatives { x.max(0.0) } else { x };
            *value = rounded(x, rules.decimals).into();
            Ok(())
        }
        Value::Array(items) => items.iter_mut().try_for_each(|item| sanitise(item, rules)),
        Value::Object(fields) => fields
            .values_mut()
            .try_for_each(|item| sanitise(item, rules)),
        _ => Ok(()),
    }
}

fn rounded(x: f64, decimals: u32) -> f64 {
    let unit = 10f64.powi(decimals.min(16) as i32);
    // Past 2^52 the product has no fraction to drop, and dividing it back could change a digit.
    let has_more_digits = decimals <= 15 && (x * unit).abs() < 2f64.powi(52);
    if has_more_digits {
        (x * unit).round() / unit + 0.0
    } else {
        x
    }
}
