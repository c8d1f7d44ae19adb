//! The state of one lowering: its steps, its scopes, and the names that wait to be resolved.

use std::collections::HashMap;

use boa_engine::ast::expression::Identifier;
use boa_engine::interner::{Interner, Sym};

use crate::base::error::Error;
use crate::node::sandbox::vet::steps::{Global, Slot, Step, Steps};
use crate::node::sandbox::vet::syntax::{NodeId, position};
use crate::query::Position;

pub struct Lower<'a> {
    pub interner: &'a Interner,
    pub steps: Steps,
    pub scopes: Vec<Scope>,
    pub scope: usize,
    /// The functions being lowered, innermost last.
    pub open: Vec<Open>,
    /// Names are resolved at the end, since a use may come before its declaration.
    pub uses: Vec<Use>,
    pub at: Position,
    /// The outermost `&&` or `||` around this place, within its function.
    pub chain: Option<NodeId>,
    pub refusal: Option<Error>,
    /// How many copies to make of each outermost function.
    pub copies: usize,
    /// `liop_main`, whose own functions count as outermost.
    pub main: Option<usize>,
}

#[derive(Default)]
pub struct Scope {
    parent: Option<usize>,
    pub names: HashMap<String, Slot>,
}

#[derive(Clone, Copy, Default)]
pub struct Open {
    pub function: usize,
    pub scope: usize,
}

pub struct Use {
    pub global: Global,
    scope: usize,
    writes: bool,
}

/// What binding a name does.
#[derive(Clone, Copy)]
pub enum Mode {
    Lexical,
    Var,
    Assign,
}

impl Lower<'_> {
    pub(super) fn slot(&mut self) -> Slot {
        self.steps.slots += 1;
        self.steps.slots - 1
    }

    pub(super) fn push(&mut self, step: Step) {
        self.steps.list.push((step, self.at));
    }

    /// Adds a step that gives a value.
    pub(super) fn give(&mut self, step: impl FnOnce(Slot) -> Step) -> Slot {
        let to = self.slot();
        self.push(step(to));
        to
    }

    pub(super) fn other(&mut self) -> Slot {
        self.give(|to| Step::Other { to })
    }

    pub(super) fn text(&self, symbol: Sym) -> String {
        self.interner.resolve_expect(symbol).to_string()
    }

    pub(super) fn scoped<T>(&mut self, inside: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope;
        self.scopes.push(Scope {
            parent: Some(outer),
            names: HashMap::new(),
        });
        self.scope = self.scopes.len() - 1;
        let value = inside(self);
        self.scope = outer;
        value
    }

    pub(super) fn read(&mut self, name: Identifier) -> Slot {
        if self.text(name.sym()) == "arguments" {
            for open in &self.open {
                self.steps.functions[open.function].opaque = true;
            }
            return self.other();
        }
        let slot = self.slot();
        self.mention(name, slot, false);
        slot
    }

    fn mention(&mut self, name: Identifier, slot: Slot, writes: bool) {
        let global = Global {
            name: self.text(name.sym()),
            slot,
            at: position(&name),
            only_typed: false,
        };
        self.uses.push(Use {
            global,
            scope: self.scope,
            writes,
        });
    }

    pub(super) fn resolve(&mut self) {
        for Use {
            global,
            scope,
            writes,
        } in std::mem::take(&mut self.uses)
        {
            let mut chain = std::iter::successors(Some(&self.scopes[scope]), |scope| {
                scope.parent.map(|parent| &self.scopes[parent])
            });
            match chain.find_map(|scope| scope.names.get(&global.name).copied()) {
                Some(to) if writes => self.push(Step::Copy {
                    to,
                    from: global.slot,
                }),
                Some(from) => self.push(Step::Copy {
                    to: global.slot,
                    from,
                }),
                // `records = records.filter(..)` is legal, so a global may be written to.
                None => {
                    let shared = self
                        .steps
                        .globals
                        .iter()
                        .find(|other| other.name == global.name)
                        .map(|other| other.slot);
                    if let Some(shared) = shared {
                        self.push(Step::Copy {
                            to: global.slot,
                            from: shared,
                        });
                        self.push(Step::Copy {
                            to: shared,
                            from: global.slot,
                        });
                    }
                    self.steps.globals.push(global);
                }
            }
        }
    }

    pub(super) fn bind_name(&mut self, name: Identifier, from: Slot, mode: Mode) {
        let scope = match mode {
            Mode::Assign => return self.mention(name, from, true),
            Mode::Lexical => self.scope,
            Mode::Var => self.open.last().map_or(0, |open| open.scope),
        };
        let fresh = self.slot();
        let name = self.text(name.sym());
        let to = *self.scopes[scope].names.entry(name).or_insert(fresh);
        self.push(Step::Copy { to, from });
    }
}
