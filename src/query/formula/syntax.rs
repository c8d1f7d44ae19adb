//! Parses a formula by R's order of operators. What each sign means is decided later, since `*`
//! and `^` mean one thing among terms and another inside a value.

use super::tokens::{self, Kind, Token};
use crate::base::error::{Error, Result};
use crate::base::schema::Scalar;
use crate::query::tree::Position;

const MAX_NESTING: usize = 40;
/// How tightly a leading `!` and a leading `-` or `+` bind, on the scale of [`binding`].
const NOT: u8 = 4;
const SIGN: u8 = 10;

pub struct Syntax<'a> {
    pub form: Form<'a>,
    /// As it was written, without brackets around the whole.
    pub text: &'a str,
    pub at: Position,
}

pub enum Form<'a> {
    Name(&'a str),
    Constant(Scalar),
    Prefix(&'static str, Box<Syntax<'a>>),
    Binary(&'static str, Box<[Syntax<'a>; 2]>),
    Call(Call<'a>),
}

pub struct Call<'a> {
    /// A list in square brackets is a call of `c`.
    pub function: &'a str,
    /// Each with its name, if it was given one.
    pub arguments: Vec<(Option<&'a str>, Syntax<'a>)>,
}

struct Parser<'a> {
    text: &'a str,
    tokens: Vec<Token<'a>>,
    next: usize,
    nesting: usize,
}

pub fn parse(text: &str) -> Result<Syntax<'_>> {
    let mut parser = Parser {
        text,
        tokens: tokens::cut(text)?,
        next: 0,
        nesting: 0,
    };
    let whole = parser.expression(0)?;
    match parser.peek() {
        None => Ok(whole),
        Some(Kind::Sign("=")) => Err(parser.error("write `==` to test for a value")),
        Some(_) => Err(parser.error("a sign such as `+` is missing before this, or this is spare")),
    }
}

impl<'a> Syntax<'a> {
    pub fn error(&self, message: impl std::fmt::Display) -> Error {
        self.at.error(message)
    }

    /// Its call, if it is one of any of `functions`.
    pub fn call_of(&self, functions: &[&str]) -> Option<&Call<'a>> {
        match &self.form {
            Form::Call(call) if functions.contains(&call.function) => Some(call),
            _ => None,
        }
    }

    pub fn constant(&self) -> Result<Scalar> {
        match &self.form {
            Form::Constant(value) => return Ok(value.clone()),
            Form::Prefix("-", inner) => {
                if let Scalar::Number(x) = inner.constant()? {
                    return Ok(Scalar::Number(-x));
                }
            }
            _ => {}
        }
        Err(self.error("a number, or a text in quotes, is needed here"))
    }

    /// The members of `c(..)`, or one constant by itself.
    pub fn constants(&self) -> Result<Vec<Scalar>> {
        let Some(call) = self.call_of(&["c"]) else {
            return Ok(vec![self.constant()?]);
        };
        call.arguments.iter().map(|(_, it)| it.constant()).collect()
    }
}

impl<'a> Call<'a> {
    /// Its argument for each of `names`: the one that is so named, or else the next that has none.
    pub fn matched<const N: usize>(&self, names: [&str; N]) -> Result<[Option<&Syntax<'a>>; N]> {
        let mut found = [None; N];
        let (named, unnamed): (Vec<_>, Vec<_>) =
            self.arguments.iter().partition(|(name, _)| name.is_some());
        for (name, argument) in named.into_iter().chain(unnamed) {
            let is_its_own = |at: &usize| name.is_none_or(|name| name == names[*at]);
            let place = (0..N).filter(is_its_own).find(|at| found[*at].is_none());
            let place = place.ok_or_else(|| {
                argument.error(format!(
                    "`{}` takes only {}",
                    self.function,
                    names.join(", ")
                ))
            })?;
            found[place] = Some(argument);
        }
        Ok(found)
    }
}

impl<'a> Parser<'a> {
    /// Reads for as long as the signs bind at least as tightly as `least`.
    fn expression(&mut self, least: u8) -> Result<Syntax<'a>> {
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            return Err(self.error("this is nested too deeply"));
        }
        let first = self.next;
        let mut left = self.operand()?;
        while let Some(&Kind::Sign(written)) = self.peek()
            && let Some((sign, strength)) = binding(written).filter(|(_, own)| *own >= least)
        {
            self.next += 1;
            let right = self.expression(if sign == "^" { SIGN } else { strength + 1 })?;
            left = self.since(first, Form::Binary(sign, Box::new([left, right])));
        }
        self.nesting -= 1;
        Ok(left)
    }

    fn operand(&mut self) -> Result<Syntax<'a>> {
        let first = self.next;
        let missing = self.error("a column, a number or a function is needed here");
        let kind = self.peek().cloned();
        self.next += 1;
        let form = match kind {
            Some(Kind::Number(x)) => Form::Constant(Scalar::Number(x)),
            Some(Kind::Text(text)) => Form::Constant(Scalar::Text(text.into())),
            Some(Kind::Quoted(name)) => Form::Name(name),
            Some(Kind::Name(name)) if self.take("(") => self.call(name, ")")?,
            Some(Kind::Name(name)) => word(name),
            Some(Kind::Sign("[")) => self.call("c", "]")?,
            Some(Kind::Sign("!")) => Form::Prefix("!", self.expression(NOT)?.into()),
            Some(Kind::Sign(sign @ ("-" | "+"))) => {
                Form::Prefix(sign, self.expression(SIGN)?.into())
            }
            Some(Kind::Sign("(")) => {
                let inner = self.expression(0)?;
                self.expect(")")?;
                return Ok(inner);
            }
            Some(Kind::Sign(_)) | None => return Err(missing),
        };
        Ok(self.since(first, form))
    }

    fn call(&mut self, function: &'a str, end: &'static str) -> Result<Form<'a>> {
        let mut arguments = Vec::new();
        while !self.take(end) {
            if !arguments.is_empty() && !self.take(",") {
                return Err(self.error(&format!("a `,` or a `{end}` is needed here")));
            }
            let mut name = None;
            if let [first, second, ..] = &self.tokens[self.next..]
                && let (&Kind::Name(own), Kind::Sign("=")) = (&first.kind, &second.kind)
            {
                name = Some(own);
                self.next += 2;
            }
            arguments.push((name, self.expression(0)?));
        }
        let function = function.strip_prefix("np.").unwrap_or(function);
        Ok(Form::Call(Call {
            function,
            arguments,
        }))
    }

    /// The tokens from `first` on, which have been read.
    fn since(&self, first: usize, form: Form<'a>) -> Syntax<'a> {
        let start = self.tokens[first].span.start;
        Syntax {
            form,
            text: &self.text[start..self.tokens[self.next - 1].span.end],
            at: tokens::position(self.text, start),
        }
    }

    fn peek(&self) -> Option<&Kind<'a>> {
        self.tokens.get(self.next).map(|token| &token.kind)
    }

    fn take(&mut self, sign: &'static str) -> bool {
        let is_next = self.peek() == Some(&Kind::Sign(sign));
        self.next += usize::from(is_next);
        is_next
    }

    fn expect(&mut self, sign: &'static str) -> Result<()> {
        if self.take(sign) {
            return Ok(());
        }
        Err(self.error(&format!("a `{sign}` is needed here")))
    }

    fn error(&self, message: &str) -> Error {
        let token = self.tokens.get(self.next);
        let byte = token.map_or(self.text.len(), |token| token.span.start);
        tokens::position(self.text, byte).error(message)
    }
}

/// A sign between two operands: its usual spelling, and how tightly it binds.
fn binding(sign: &'static str) -> Option<(&'static str, u8)> {
    Some(match sign {
        "~" => (sign, 1),
        "|" | "||" => ("|", 2),
        "&" | "&&" => ("&", 3),
        "==" | "!=" | "<" | "<=" | ">" | ">=" => (sign, 5),
        "+" | "-" => (sign, 6),
        "*" | "/" => (sign, 7),
        "%in%" | "%/%" => (sign, 8),
        ":" => (sign, 9),
        "^" | "**" => ("^", 11),
        _ => return None,
    })
}

fn word(name: &str) -> Form<'_> {
    Form::Constant(match name {
        "TRUE" | "True" | "true" => Scalar::Boolean(true),
        "FALSE" | "False" | "false" => Scalar::Boolean(false),
        "NA" => Scalar::Null,
        "Inf" => Scalar::Number(f64::INFINITY),
        _ => return Form::Name(name),
    })
}
