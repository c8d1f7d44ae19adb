//! The state of one rewriting, and how names and texts are spelled.

use boa_engine::ast::expression::Identifier;
use boa_engine::interner::{Interner, Sym};
use serde_json::Value;

use crate::base::error::Error;
use crate::node::sandbox::js::{HELPERS, is_misread_number};
use crate::node::sandbox::vet::steps::{Step, Steps};
use crate::node::sandbox::vet::syntax::{Inputs, position};
use crate::node::sandbox::vet::watch::Sites;
use crate::query::Position;

pub struct Printer<'a> {
    pub interner: &'a Interner,
    pub sites: &'a Sites,
    pub style: Style,
    /// The function that is being written.
    pub frame: Frame,
    pub refusal: Option<Error>,
    names: usize,
}

#[derive(Clone, Copy)]
pub struct Style {
    /// Whether this is the strict program, which has a helper wherever a habit is watched.
    pub strict: bool,
    /// Whether every operator that converts text gets its helper.
    pub all_helpers: bool,
    /// Whether every property is reached by value, which Boa does not cache.
    pub uncached: bool,
    /// Whether the logic makes iterators, which unlike those of arrays may throw.
    pub has_own_iterators: bool,
}

#[derive(Default)]
pub struct Frame {
    /// The variables that the rewriting has added.
    pub temporaries: Vec<String>,
    /// The statements around this place that a jump may leave, innermost last.
    pub targets: Vec<Target>,
    /// Whether this place is in a `for..of` or a `for..in`.
    pub iterates: bool,
    /// Whether it is in a `try` that is in one.
    pub catches_in_loop: bool,
}

/// `name` is a label of the rewriting's own.
pub struct Target {
    pub name: String,
    pub kind: TargetKind,
}

pub enum TargetKind {
    Loop,
    Switch,
    Labelled(Sym),
    /// With the jumps that wait for its `finally` block.
    Finally(Vec<Jump>),
}

#[derive(Clone)]
pub enum Jump {
    /// `statement` goes to the target at `depth`.
    To {
        depth: usize,
        statement: String,
    },
    Return(String),
}

impl Style {
    /// The slow ways are taken only by logic that could meet the faults that they avoid.
    pub fn for_script(steps: &Steps, inputs: &Inputs) -> Self {
        let mut texts = steps.list.iter().filter_map(|(step, _)| match step {
            Step::Literal { text, .. } => text.as_deref(),
            _ => None,
        });
        Self {
            strict: false,
            all_helpers: texts.any(is_misread_number) || inputs.values().any(holds_misread_number),
            uncached: steps.reshapes_prototypes(),
            has_own_iterators: steps.yields || steps.defined.contains("next"),
        }
    }
}

fn holds_misread_number(input: &Value) -> bool {
    match input {
        Value::String(text) => is_misread_number(text),
        Value::Array(items) => items.iter().any(holds_misread_number),
        Value::Object(fields) => fields.values().any(holds_misread_number),
        _ => false,
    }
}

impl<'a> Printer<'a> {
    pub fn new(interner: &'a Interner, sites: &'a Sites, style: Style) -> Self {
        Self {
            interner,
            sites,
            style,
            frame: Frame::default(),
            refusal: None,
            names: 0,
        }
    }

    pub fn refuse(&mut self, at: Position, message: &str) {
        self.refusal.get_or_insert(at.error(message));
    }

    /// A name that nothing else has.
    pub fn fresh_name(&mut self) -> String {
        self.names += 1;
        format!("{HELPERS}{}", self.names)
    }

    /// A variable of the function that is being written.
    pub fn temporary(&mut self) -> String {
        let name = self.fresh_name();
        self.frame.temporaries.push(name.clone());
        name
    }

    pub fn variable(&mut self, name: Identifier) -> String {
        let text = self.text(name.sym());
        if text.starts_with(HELPERS) {
            let message = format!("names that start with `{HELPERS}` are the node's; use another");
            self.refuse(position(&name), &message);
        }
        text
    }

    pub fn text(&self, symbol: Sym) -> String {
        self.interner.resolve_expect(symbol).to_string()
    }

    pub fn quoted(&self, symbol: Sym) -> String {
        format!("\"{}\"", self.escaped(symbol))
    }

    /// Text as it can stand in a string or in a template. It may hold half a surrogate pair.
    pub fn escaped(&self, symbol: Sym) -> String {
        let mut text = String::new();
        for &unit in self.interner.resolve_expect(symbol).utf16() {
            match u8::try_from(unit) {
                Ok(byte @ b' '..=b'~') if !b"\"\\`$".contains(&byte) => text.push(byte.into()),
                _ => text += &format!("\\u{unit:04x}"),
            }
        }
        text
    }

    /// Each item, with `separator` between them.
    pub fn joined<T>(
        &mut self,
        items: &[T],
        separator: &str,
        mut write: impl FnMut(&mut Self, &T) -> String,
    ) -> String {
        let parts: Vec<_> = items.iter().map(|item| write(self, item)).collect();
        parts.join(separator)
    }
}
