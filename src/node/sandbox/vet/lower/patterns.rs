//! Lowers declarations and destructuring patterns.

use boa_engine::ast::declaration::{Binding, Variable};
use boa_engine::ast::expression::Expression;
use boa_engine::ast::pattern::{ArrayPatternElement, ObjectPatternElement, Pattern};

use super::state::{Lower, Mode};
use crate::node::sandbox::vet::steps::{Key, Shape, Slot, Step};
use crate::node::sandbox::vet::syntax::position;

impl Lower<'_> {
    pub(super) fn bind(&mut self, binding: &Binding, from: Slot, mode: Mode) {
        match binding {
            Binding::Identifier(name) => self.bind_name(*name, from, mode),
            Binding::Pattern(pattern) => self.destructure(pattern, from, mode),
        }
    }

    /// `from`, or the default that stands in for it.
    pub(super) fn or_default(&mut self, from: Slot, default: Option<&Expression>) -> Slot {
        let to = self.give(|to| Step::Copy { to, from });
        if let Some(default) = default {
            let from = self.expression(default);
            self.push(Step::Copy { to, from });
        }
        to
    }

    pub(super) fn declare(&mut self, variable: &Variable, mode: Mode) {
        let nothing = self.slot();
        let value = self.or_default(nothing, variable.init());
        self.bind(variable.binding(), value, mode);
    }

    pub(super) fn destructure(&mut self, pattern: &Pattern, object: Slot, mode: Mode) {
        self.at = position(pattern);
        match pattern {
            Pattern::Object(pattern) => {
                for element in pattern.bindings() {
                    self.take_property(element, object, mode);
                }
            }
            Pattern::Array(pattern) => {
                for (at, element) in pattern.bindings().iter().enumerate() {
                    self.take_element(element, at, object, mode);
                }
            }
        }
    }

    fn take_property(&mut self, element: &ObjectPatternElement, object: Slot, mode: Mode) {
        use ObjectPatternElement as Element;
        let value = match element {
            Element::SingleName {
                name, default_init, ..
            }
            | Element::AssignmentPropertyAccess {
                name, default_init, ..
            }
            | Element::Pattern {
                name, default_init, ..
            } => {
                let key = self.property_key(name);
                let value = self.give(|to| Step::Load { to, object, key });
                self.or_default(value, default_init.as_ref())
            }
            Element::RestProperty { .. } | Element::AssignmentRestPropertyAccess { .. } => {
                let rest = self.give(|to| Step::New {
                    to,
                    shape: Shape::Record,
                });
                self.push(Step::Spread {
                    object: rest,
                    from: object,
                });
                rest
            }
        };
        match element {
            Element::SingleName { ident, .. } | Element::RestProperty { ident } => {
                self.bind_name(*ident, value, mode)
            }
            Element::AssignmentPropertyAccess { access, .. }
            | Element::AssignmentRestPropertyAccess { access } => self.store(access, value),
            Element::Pattern { pattern, .. } => self.destructure(pattern, value, mode),
        }
    }

    fn take_element(&mut self, element: &ArrayPatternElement, at: usize, from: Slot, mode: Mode) {
        use ArrayPatternElement as Element;
        let value = match element {
            Element::Elision => return,
            Element::SingleName { default_init, .. }
            | Element::PropertyAccess { default_init, .. }
            | Element::Pattern { default_init, .. } => {
                let value = self.give(|to| Step::Nth { to, from, at });
                self.or_default(value, default_init.as_ref())
            }
            _ => {
                let each = self.give(|to| Step::Iterate { to, from });
                self.array_of(each)
            }
        };
        match element {
            Element::SingleName { ident, .. } | Element::SingleNameRest { ident } => {
                self.bind_name(*ident, value, mode)
            }
            Element::PropertyAccess { access, .. } | Element::PropertyAccessRest { access } => {
                self.store(access, value)
            }
            Element::Pattern { pattern, .. } | Element::PatternRest { pattern } => {
                self.destructure(pattern, value, mode)
            }
            Element::Elision => {}
        }
    }

    pub(super) fn array_of(&mut self, from: Slot) -> Slot {
        let object = self.give(|to| Step::New {
            to,
            shape: Shape::Array,
        });
        self.push(Step::Store {
            object,
            key: Key::Element,
            from,
        });
        object
    }
}
