//! What the names in a plan stand for: its constants, its inputs, and a function's row.

use std::cell::Cell;
use std::collections::HashMap;

use boa_engine::ast::expression::access::{PropertyAccess, PropertyAccessField};
use boa_engine::ast::expression::{Expression, Identifier};
use boa_engine::interner::{Interner, Sym};
use serde_json::Value;

use super::syntax::{Inputs, position};
use crate::base::error::Result;
use crate::query::Position;

/// Constants are read anew at each use, so a few lines could otherwise spell a huge tree.
const MAX_READS: usize = 100_000;

pub struct Reader<'a> {
    interner: &'a Interner,
    inputs: &'a Inputs,
    constants: HashMap<Sym, &'a Expression>,
    reads: Cell<usize>,
}

/// What a function's parameter names: the row, or some of its columns.
#[derive(Default)]
pub struct Parameter {
    pub row: Option<Sym>,
    pub columns: HashMap<Sym, String>,
}

impl<'a> Reader<'a> {
    pub fn new(interner: &'a Interner, inputs: &'a Inputs) -> Self {
        Self {
            interner,
            inputs,
            constants: HashMap::new(),
            reads: Cell::new(0),
        }
    }

    pub fn define(&mut self, name: Identifier, value: &'a Expression) {
        self.constants.insert(name.sym(), value);
    }

    pub fn constant(&self, name: Identifier) -> Option<&'a Expression> {
        self.constants.get(&name.sym()).copied()
    }

    pub fn text(&self, symbol: Sym) -> String {
        self.interner.resolve_expect(symbol).to_string()
    }

    pub fn name(&self, node: &Expression) -> Option<String> {
        if let Expression::Identifier(name) = node.flatten() {
            Some(self.text(name.sym()))
        } else {
            None
        }
    }

    /// `node`, with parentheses and the names of constants seen through.
    pub fn resolve(&self, mut node: &'a Expression) -> Result<&'a Expression> {
        loop {
            self.count(position(node))?;
            match node.flatten() {
                Expression::Identifier(name) if let Some(value) = self.constant(*name) => {
                    node = value
                }
                other => return Ok(other),
            }
        }
    }

    /// `target.name(arguments)`.
    pub fn method_call(
        &self,
        node: &'a Expression,
    ) -> Option<(&'a Expression, String, &'a [Expression])> {
        let Expression::Call(call) = node else {
            return None;
        };
        let (target, PropertyAccessField::Const(name)) = member(call.function())? else {
            return None;
        };
        Some((target, self.text(name.sym()), call.args()))
    }

    pub fn count(&self, at: Position) -> Result<()> {
        self.reads.set(self.reads.get() + 1);
        if self.reads.get() > MAX_READS {
            Err(at.error("the plan is too large, or a constant is defined by itself"))
        } else {
            Ok(())
        }
    }

    /// The input that `name` or `env.name` stands for.
    pub fn input(&self, node: &Expression, parameter: &Parameter) -> Option<&'a Value> {
        let Some((target, PropertyAccessField::Const(name))) = member(node) else {
            return self.inputs.get(&self.free_name(node, parameter)?);
        };
        let name = self.text(name.sym());
        if self.free_name(target, parameter).as_deref() == Some("env") {
            return self.inputs.get(&name);
        }
        self.input(target, parameter)?.get(name)
    }

    /// The name that `node` is, unless the plan gives it a meaning of its own.
    fn free_name(&self, node: &Expression, parameter: &Parameter) -> Option<String> {
        let Expression::Identifier(name) = node.flatten() else {
            return None;
        };
        let is_free = !parameter.binds(*name) && self.constant(*name).is_none();
        is_free.then(|| self.text(name.sym()))
    }
}

impl Parameter {
    pub fn binds(&self, name: Identifier) -> bool {
        self.row == Some(name.sym()) || self.columns.contains_key(&name.sym())
    }

    pub fn is_row(&self, node: &Expression) -> bool {
        matches!(node.flatten(), Expression::Identifier(name) if self.row == Some(name.sym()))
    }
}

pub fn member(node: &Expression) -> Option<(&Expression, &PropertyAccessField)> {
    if let Expression::PropertyAccess(PropertyAccess::Simple(access)) = node.flatten() {
        Some((access.target(), access.field()))
    } else {
        None
    }
}
