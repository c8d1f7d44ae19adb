//! Rounds the numbers that a guest returned. One that is not 0 never becomes 0.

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
        }
        Value::Array(items) => {
            for item in items {
                sanitise(item, rules)?;
            }
        }
        Value::Object(fields) => {
            for item in fields.values_mut() {
                sanitise(item, rules)?;
            }
        }
        _ => {}
    }
    Ok(())
}

/// `x` to so many decimals. Where that would make it 0, to so many significant digits.
fn rounded(x: f64, decimals: u32) -> f64 {
    let unit = 10f64.powi(decimals.min(16) as i32);
    // Past 2^52 the product has no fraction to drop, and dividing it back could change a digit.
    if decimals > 15 || (x * unit).abs() >= 2f64.powi(52) {
        return x;
    }
    let fixed = (x * unit).round() / unit + 0.0;
    if fixed != 0.0 || x == 0.0 {
        return fixed;
    }
    let after_the_first = decimals.saturating_sub(1) as usize;
    format!("{x:.after_the_first$e}").parse().unwrap_or(x)
}
