//! Cuts a formula into names, numbers, texts and signs.

use std::ops::Range;

use crate::base::error::Result;
use crate::query::tree::Position;

/// It bounds the depth of every tree that is made of them.
const MAX_TOKENS: usize = 600;

/// The longer of two that start alike comes first.
const SIGNS: [&str; 27] = [
    "%in%", "%/%", "**", "==", "!=", "<=", ">=", "&&", "||", "~", "+", "-", "*", "/", ":", "^",
    "<", ">", "!", "&", "|", "=", ",", "(", ")", "[", "]",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Kind<'a> {
    Name(&'a str),
    /// A name between backticks, which is a column's whatever it spells.
    Quoted(&'a str),
    Number(f64),
    Text(&'a str),
    Sign(&'static str),
}

pub struct Token<'a> {
    pub kind: Kind<'a>,
    /// Its bytes in the formula.
    pub span: Range<usize>,
}

pub fn cut(text: &str) -> Result<Vec<Token<'_>>> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let start = text.len() - rest.len();
        let fail = |message| position(text, start).error(message);
        if tokens.len() == MAX_TOKENS {
            return Err(fail(format!(
                "a formula has at most {MAX_TOKENS} names, numbers and signs"
            )));
        }
        let (kind, length) = first(rest).map_err(fail)?;
        tokens.push(Token {
            kind,
            span: start..start + length,
        });
        rest = rest[length..].trim_start();
    }
    Ok(tokens)
}

pub fn position(text: &str, byte: usize) -> Position {
    let before = &text[..byte];
    let line = before.rsplit('\n').next().unwrap_or_default();
    Position {
        line: before.matches('\n').count() as u32 + 1,
        column: line.chars().count() as u32 + 1,
    }
}

/// The token that `text` starts with, and its length.
fn first(text: &str) -> Result<(Kind<'_>, usize), String> {
    if let Some(sign) = SIGNS.into_iter().find(|sign| text.starts_with(sign)) {
        return Ok((Kind::Sign(sign), sign.len()));
    }
    let head = text.chars().next().unwrap_or_default();
    if matches!(head, '`' | '"' | '\'') {
        let (inner, _) = text[1..]
            .split_once(head)
            .ok_or_else(|| format!("this {head} is never closed"))?;
        let kind = match head {
            '`' => Kind::Quoted(inner),
            _ => Kind::Text(inner),
        };
        return Ok((kind, inner.len() + 2));
    }
    if text
        .trim_start_matches('.')
        .starts_with(|c: char| c.is_ascii_digit())
    {
        return number(text);
    }
    match word_length(text) {
        0 => Err(format!(
            "a formula has no {head:?}. Put a column's name between backticks if it has such a sign"
        )),
        length => Ok((Kind::Name(&text[..length]), length)),
    }
}

fn number(text: &str) -> Result<(Kind<'_>, usize), String> {
    let mut length = word_length(text);
    if text[..length].ends_with(['e', 'E']) && text[length..].starts_with(['+', '-']) {
        length += 1 + word_length(&text[length + 1..]);
    }
    match text[..length].trim_end_matches('L').parse::<f64>() {
        Ok(x) if x.is_finite() => Ok((Kind::Number(x), length)),
        _ => Err("this is no number. Put a name that starts with a digit between backticks".into()),
    }
}

fn word_length(text: &str) -> usize {
    let is_outside = |c: char| !(c.is_alphanumeric() || c == '_' || c == '.');
    text.find(is_outside).unwrap_or(text.len())
}
