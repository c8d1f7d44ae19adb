//! A script reduced to how values move, with no order and no control flow.

use std::collections::HashSet;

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
    pub uses_this: bool,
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
        text: Option<String>,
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

pub enum Callee {
    Value(Slot),
    Method(Slot, Key),
}
