//! A script reduced to how values move, with no order and no control flow.

use std::collections::HashSet;

use super::literals::Literal;
use super::syntax::NodeId;
use crate::query::Position;

/// A variable, or the value of an expression.
pub type Slot = usize;

#[derive(Default)]
pub struct Steps {
    pub list: Vec<(Step, Position)>,
    pub slots: usize,
    pub functions: Vec<Function>,
    /// Names that the script uses and does not declare.
    pub globals: Vec<Global>,
    /// The property names that the script itself defines.
    pub defined: HashSet<String>,
    /// The property names that it reads or writes after a dot.
    pub mentioned: HashSet<String>,
    pub uses_this: bool,
    pub deletes: bool,
    pub yields: bool,
}

impl Steps {
    /// Whether the script may take a property off a prototype, or change what kind it is.
    pub fn reshapes_prototypes(&self) -> bool {
        let mut names = self
            .mentioned
            .iter()
            .chain(&self.defined)
            .map(String::as_str);
        let deletes = self.deletes || self.mentioned.contains("deleteProperty");
        names.any(|name| match name {
            "defineProperty" | "defineProperties" | "__defineGetter__" => true,
            "prototype" | "create" | "getPrototypeOf" | "setPrototypeOf" | "__proto__" => deletes,
            _ => false,
        })
    }
}

pub struct Global {
    pub name: String,
    pub slot: Slot,
    pub at: Position,
    /// It stands only after `typeof`, which does not fail on a missing name.
    pub only_typed: bool,
}

#[derive(Default)]
pub struct Function {
    pub parameters: Vec<Slot>,
    /// The values in its rest parameter.
    pub rest: Option<Slot>,
    pub result: Slot,
    /// It uses `arguments`, so where they go is not followed.
    pub opaque: bool,
    /// The same function again, each for one place that calls it.
    pub copies: Vec<usize>,
}

#[derive(Clone)]
pub enum Key {
    Name(String),
    Computed(Slot),
    /// Any element of an array.
    Element,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Record,
    Array,
    Set,
    Map,
}

pub enum Step {
    /// A literal other than null and undefined, which carry nothing.
    Literal {
        to: Slot,
        /// The key that it spells, if it is text or a whole number.
        text: Option<String>,
        literal: Literal,
    },
    /// A value that is not followed: a number, a class, `this`.
    Other {
        to: Slot,
    },
    Function {
        to: Slot,
        function: usize,
    },
    New {
        to: Slot,
        shape: Shape,
    },
    Copy {
        to: Slot,
        from: Slot,
    },
    Load {
        to: Slot,
        object: Slot,
        key: Key,
    },
    Store {
        object: Slot,
        key: Key,
        from: Slot,
    },
    /// `key in object`.
    Has {
        object: Slot,
        key: Slot,
    },
    /// What `for..of` gives.
    Iterate {
        to: Slot,
        from: Slot,
    },
    /// One place of an array pattern.
    Nth {
        to: Slot,
        from: Slot,
        at: usize,
    },
    /// `new` on a function of the script gives an object that is not followed.
    Made {
        to: Slot,
        callee: Slot,
    },
    /// What `for..in` gives.
    Keys {
        to: Slot,
        from: Slot,
    },
    /// `{ ...from }`.
    Spread {
        object: Slot,
        from: Slot,
    },
    /// A spread argument stands for all from its place on.
    Call {
        to: Slot,
        callee: Callee,
        arguments: Vec<Slot>,
        spread: bool,
    },
    /// `+` and templates, which may build one key from several.
    Join {
        to: Slot,
        from: Slot,
    },
    /// Arithmetic and ordering, which need the real value.
    Compute {
        from: Slot,
    },
    Equal {
        left: Slot,
        right: Slot,
    },
    /// An operator that JavaScript's habits bear on. `node` is absent if it can have no helper.
    Operate {
        to: Slot,
        node: Option<NodeId>,
        operation: Operation,
        operands: [Slot; 2],
    },
    /// The value goes where it cannot be followed.
    Escape {
        from: Slot,
    },
    /// A construct that could do anything with the rows.
    Unsure,
    Output {
        from: Slot,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    /// `+`, which may also join text.
    Add,
    /// The other arithmetic operators, and `Math`.
    Arithmetic,
    /// `Number`, `isNaN` and their kin.
    Conversion,
    Order,
    /// `sort()` with no comparator.
    Sort,
    Equal(Equality),
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Equality {
    /// `==` or `!=`.
    pub loose: bool,
    pub negated: bool,
    pub against: Against,
    /// The run of `&&` and `||`, or the `switch`, that the test is part of.
    pub chain: Option<NodeId>,
}

/// Null and undefined carry nothing through the slots, so a test says if it spells one.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Against {
    #[default]
    Value,
    Null,
    Undefined,
}

pub enum Callee {
    Value(Slot),
    Method(Slot, Key),
}
