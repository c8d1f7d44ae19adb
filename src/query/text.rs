//! What the operations on text mean. They follow JavaScript, which counts in UTF-16.

use super::tree::TextOp;
use crate::base::logic::trim;
use crate::base::schema::Scalar;

impl TextOp {
    pub fn apply(&self, text: &str) -> Scalar {
        match self {
            Self::Length => Scalar::Number(text.encode_utf16().count() as f64),
            Self::Lower => Scalar::Text(text.to_lowercase()),
            Self::Upper => Scalar::Text(text.to_uppercase()),
            Self::Trim => Scalar::Text(trim(text).into()),
            Self::StartsWith(part) => Scalar::Boolean(text.starts_with(part)),
            Self::EndsWith(part) => Scalar::Boolean(text.ends_with(part)),
            Self::Includes(part) => Scalar::Boolean(text.contains(part)),
            Self::Slice(start, end) => {
                let units: Vec<_> = text.encode_utf16().collect();
                let place = |at: i32| match at.unsigned_abs() as usize {
                    back if at < 0 => units.len().saturating_sub(back),
                    forth => forth.min(units.len()),
                };
                Scalar::Text(String::from_utf16_lossy(
                    units.get(place(*start)..place(*end)).unwrap_or_default(),
                ))
            }
        }
    }
}

/// JavaScript's `Number(text)`, for decimal text.
pub fn parse_number(text: &str) -> f64 {
    match trim(text) {
        "" => 0.0,
        digits => digits
            .parse()
            .ok()
            .filter(|x: &f64| x.is_finite())
            .unwrap_or(f64::NAN),
    }
}
