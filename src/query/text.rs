//! What the operations on text mean. Those of JavaScript count in UTF-16, and those of SQL in
//! characters.

use super::dates::date_at;
use super::tree::{Spelled, TextOp};
use crate::base::logic::trim;
use crate::base::schema::{Kind, Scalar};
use crate::base::util::number_text;

/// One place in a pattern of `LIKE`.
#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    AnyText,
    AnyChar,
    Char(char),
}

impl TextOp {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Length | Self::CharCount | Self::Find(_) | Self::Number => Kind::Number,
            Self::StartsWith(_) | Self::EndsWith(_) | Self::Includes(_) | Self::Like(..) => {
                Kind::Boolean
            }
            Self::Lower | Self::Upper | Self::Trim | Self::Slice(..) | Self::Chars(..) => {
                Kind::Text
            }
            Self::Strip(..) | Self::Replace(..) | Self::Piece(..) => Kind::Text,
        }
    }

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
                Scalar::Text(String::from_utf16_lossy(slice(&units, *start, *end)))
            }
            Self::CharCount => Scalar::Number(text.chars().count() as f64),
            Self::Chars(start, end) => {
                let chars: Vec<_> = text.chars().collect();
                Scalar::Text(slice(&chars, *start, *end).iter().collect())
            }
            Self::Like(pattern, escape) => Scalar::Boolean(is_like(text, pattern, *escape)),
            Self::Strip(first, last) => {
                let rest = text.trim_start_matches(|c| first.contains(c));
                Scalar::Text(rest.trim_end_matches(|c| last.contains(c)).into())
            }
            Self::Replace(old, _) if old.is_empty() => Scalar::Text(text.into()),
            Self::Replace(old, new) => Scalar::Text(text.replace(old, new)),
            Self::Piece(separator, number) => {
                let at = (*number as usize).checked_sub(1);
                let piece = at.and_then(|at| text.split(separator.as_str()).nth(at));
                Scalar::Text(piece.unwrap_or_default().into())
            }
            Self::Find(part) => {
                let place = text.find(part).map(|at| text[..at].chars().count() + 1);
                Scalar::Number(place.unwrap_or(0) as f64)
            }
            Self::Number => {
                let number = trim(text).parse().ok().filter(|x: &f64| x.is_finite());
                number.map_or(Scalar::Null, Scalar::Number)
            }
        }
    }
}

impl Spelled {
    pub fn apply(self, x: f64) -> Option<String> {
        match self {
            Self::Number => x.is_finite().then(|| number_text(x)),
            Self::Date => date_at(x),
        }
    }
}

/// A place below 0 counts from the end.
fn slice<T>(items: &[T], start: i32, end: i32) -> &[T] {
    let place = |at: i32| match at.unsigned_abs() as usize {
        back if at < 0 => items.len().saturating_sub(back),
        forth => forth.min(items.len()),
    };
    items.get(place(start)..place(end)).unwrap_or_default()
}

fn is_like(text: &str, pattern: &str, escape: Option<char>) -> bool {
    let mut wanted = Vec::new();
    let mut written = pattern.chars();
    while let Some(c) = written.next() {
        wanted.push(match c {
            _ if Some(c) == escape => Wanted::Char(written.next().unwrap_or(c)),
            '%' => Wanted::AnyText,
            '_' => Wanted::AnyChar,
            _ => Wanted::Char(c),
        });
    }
    let text: Vec<_> = text.chars().collect();
    let mut at = 0;
    let mut next = 0;
    // On a mismatch, only the last `%` need take one character more.
    let mut retry = None;
    while at < text.len() {
        match (wanted.get(next), retry) {
            (Some(Wanted::AnyText), _) => {
                next += 1;
                retry = Some((at, next));
            }
            (Some(&one), _) if one == Wanted::AnyChar || one == Wanted::Char(text[at]) => {
                at += 1;
                next += 1;
            }
            (_, Some((start, after))) => {
                at = start + 1;
                next = after;
                retry = Some((at, next));
            }
            (_, None) => return false,
        }
    }
    wanted[next..].iter().all(|rest| *rest == Wanted::AnyText)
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
