//! Lowers expressions. Each gives the slot that holds its value.

use boa_engine::ast::expression::access::{PropertyAccess, PropertyAccessField};
use boa_engine::ast::expression::literal::{
    ArrayLiteral, LiteralKind, ObjectLiteral, PropertyDefinition, TemplateElement,
};
use boa_engine::ast::expression::operator::update::UpdateTarget;
use boa_engine::ast::expression::{Expression, Optional, OptionalOperationKind};
use boa_engine::ast::property::{MethodDefinitionKind, PropertyName};

use super::functions::Gives;
use super::state::{Lower, Mode};
use crate::node::sandbox::vet::literals::Literal;
use crate::node::sandbox::vet::steps::{Callee, Key, Shape, Slot, Step};
use crate::node::sandbox::vet::syntax::{position, violation};

impl Lower<'_> {
    pub(super) fn expression(&mut self, node: &Expression) -> Slot {
        let outer = std::mem::replace(&mut self.at, position(node));
        let value = self.value(node);
        self.at = outer;
        value
    }

    fn value(&mut self, node: &Expression) -> Slot {
        match node {
            Expression::Identifier(name) => self.read(*name),
            Expression::Literal(literal) => self.literal(literal.kind()),
            Expression::ArrayLiteral(array) => self.array(array),
            Expression::ObjectLiteral(object) => self.object(object),
            Expression::Spread(spread) => {
                let from = self.expression(spread.target());
                self.give(|to| Step::Iterate { to, from })
            }
            Expression::FunctionExpression(f) => self.function(
                f.name().filter(|_| f.has_binding_identifier()),
                f.parameters(),
                f.body(),
                Gives::Caller,
            ),
            Expression::AsyncFunctionExpression(f) => self.function(
                f.name().filter(|_| f.has_binding_identifier()),
                f.parameters(),
                f.body(),
                Gives::Caller,
            ),
            Expression::GeneratorExpression(f) => self.function(
                f.name().filter(|_| f.has_binding_identifier()),
                f.parameters(),
                f.body(),
                Gives::Iterator,
            ),
            Expression::AsyncGeneratorExpression(f) => self.function(
                f.name().filter(|_| f.has_binding_identifier()),
                f.parameters(),
                f.body(),
                Gives::Iterator,
            ),
            Expression::ArrowFunction(f) => {
                self.function(None, f.parameters(), f.body(), Gives::Caller)
            }
            Expression::AsyncArrowFunction(f) => {
                self.function(None, f.parameters(), f.body(), Gives::Caller)
            }
            Expression::ClassExpression(class) => self.scoped(|lower| {
                let value = lower.class(class.super_ref(), class.constructor(), class.elements());
                if let Some(name) = class.name() {
                    lower.bind_name(name, value, Mode::Lexical);
                }
                value
            }),
            Expression::TemplateLiteral(template) => {
                let mut parts = Vec::new();
                for element in template.elements() {
                    if let TemplateElement::Expr(part) = element {
                        parts.push(self.expression(part));
                    }
                }
                self.join(&parts)
            }
            Expression::PropertyAccess(access) => {
                let (object, key) = self.place(access);
                self.give(|to| Step::Load { to, object, key })
            }
            Expression::Call(call) => {
                let callee = match call.function().flatten() {
                    Expression::PropertyAccess(access) => {
                        let (object, key) = self.place(access);
                        Callee::Method(object, key)
                    }
                    other => Callee::Value(self.expression(other)),
                };
                self.call(callee, call.args())
            }
            Expression::New(new) => {
                let callee = self.expression(new.constructor());
                let made = self.call(Callee::Value(callee), new.arguments());
                self.push(Step::Made { to: made, callee });
                made
            }
            Expression::Optional(chain) => self.optional(chain),
            Expression::Assign(assign) => self.assign(assign),
            Expression::Unary(unary) => self.unary(unary),
            Expression::Update(update) => {
                let number = self.other();
                match update.target() {
                    UpdateTarget::Identifier(name) => self.bind_name(*name, number, Mode::Assign),
                    UpdateTarget::PropertyAccess(access) => self.store(access, number),
                }
                number
            }
            Expression::Binary(binary) => self.binary(binary),
            Expression::Conditional(choice) => {
                self.expression(choice.condition());
                let from = self.expression(choice.if_true());
                self.or_default(from, Some(choice.if_false()))
            }
            // A promise is taken for the value that it will give.
            Expression::Await(wait) => self.expression(wait.target()),
            Expression::Parenthesized(inner) => self.expression(inner.expression()),
            Expression::Yield(yielded) => {
                self.steps.yields = true;
                self.unfollowed(yielded.target())
            }
            Expression::SuperCall(call) => self.unfollowed(call.arguments()),
            Expression::BinaryInPrivate(test) => self.unfollowed([test.rhs()]),
            Expression::TaggedTemplate(template) => {
                self.unfollowed(template.exprs().iter().chain([template.tag()]))
            }
            Expression::ImportCall(_) | Expression::ImportMeta(_) => {
                self.refusal.get_or_insert(violation(
                    self.at,
                    "`import` is not available: logic is one file, and loads no module",
                ));
                self.other()
            }
            Expression::This(_) => {
                self.steps.uses_this = true;
                self.other()
            }
            _ => self.other(),
        }
    }

    fn unfollowed<'e>(&mut self, parts: impl IntoIterator<Item = &'e Expression>) -> Slot {
        for part in parts {
            let from = self.expression(part);
            self.push(Step::Escape { from });
        }
        self.other()
    }

    fn literal(&mut self, kind: &LiteralKind) -> Slot {
        let text = self.spelling(kind);
        let literal = match kind {
            LiteralKind::Null | LiteralKind::Undefined => return self.slot(),
            LiteralKind::String(_) => Literal::of_text(text.as_deref().unwrap_or_default()),
            LiteralKind::Bool(_) => Literal::Boolean,
            _ => Literal::Number,
        };
        self.give(|to| Step::Literal { to, text, literal })
    }

    /// The key that a literal spells, if it is text or a whole number.
    fn spelling(&self, kind: &LiteralKind) -> Option<String> {
        match kind {
            LiteralKind::String(text) => Some(self.text(*text)),
            LiteralKind::Int(n) => Some(n.to_string()),
            _ => None,
        }
    }

    fn computed_key(&mut self, node: &Expression) -> Key {
        if let Expression::Literal(literal) = node
            && let Some(name) = self.spelling(literal.kind())
        {
            return Key::Name(name);
        }
        Key::Computed(self.expression(node))
    }

    fn field(&mut self, field: &PropertyAccessField) -> Key {
        match field {
            PropertyAccessField::Const(name) => {
                let name = self.text(name.sym());
                self.steps.mentioned.insert(name.clone());
                Key::Name(name)
            }
            PropertyAccessField::Expr(key) => self.computed_key(key),
        }
    }

    pub(super) fn property_key(&mut self, name: &PropertyName) -> Key {
        match name {
            PropertyName::Literal(name) => Key::Name(self.text(name.sym())),
            PropertyName::Computed(key) => self.computed_key(key),
        }
    }

    pub(super) fn place(&mut self, access: &PropertyAccess) -> (Slot, Key) {
        match access {
            PropertyAccess::Simple(access) => {
                (self.expression(access.target()), self.field(access.field()))
            }
            PropertyAccess::Private(access) => (self.unfollowed([access.target()]), Key::Element),
            PropertyAccess::Super(access) => (self.other(), self.field(access.field())),
        }
    }

    pub(super) fn store(&mut self, access: &PropertyAccess, from: Slot) {
        let (object, key) = self.place(access);
        self.define(object, key, from);
    }

    pub(super) fn define(&mut self, object: Slot, key: Key, from: Slot) {
        if let Key::Name(name) = &key {
            // The language calls these by itself, at places that are not followed.
            if matches!(name.as_str(), "__proto__" | "toString" | "valueOf") {
                self.push(Step::Escape { from });
            }
            self.steps.defined.insert(name.clone());
        }
        self.push(Step::Store { object, key, from });
    }

    fn array(&mut self, array: &ArrayLiteral) -> Slot {
        let object = self.give(|to| Step::New {
            to,
            shape: Shape::Array,
        });
        // Places are told apart in short arrays, which serve as pairs and tuples.
        let mut placed = array.as_ref().len() <= 8;
        for (at, element) in array.as_ref().iter().enumerate() {
            let Some(element) = element else { continue };
            placed &= !matches!(element, Expression::Spread(_));
            let from = self.expression(element);
            self.push(Step::Store {
                object,
                key: if placed {
                    Key::Name(at.to_string())
                } else {
                    Key::Element
                },
                from,
            });
        }
        object
    }

    fn object(&mut self, literal: &ObjectLiteral) -> Slot {
        let object = self.give(|to| Step::New {
            to,
            shape: Shape::Record,
        });
        for property in literal.properties() {
            let (key, from) = match property {
                PropertyDefinition::IdentifierReference(name)
                | PropertyDefinition::CoverInitializedName(name, _) => {
                    (Key::Name(self.text(name.sym())), self.read(*name))
                }
                PropertyDefinition::Property(name, value) => {
                    (self.property_key(name), self.expression(value))
                }
                PropertyDefinition::MethodDefinition(method) => {
                    let key = self.property_key(method.name());
                    if method.kind() != MethodDefinitionKind::Ordinary
                        || matches!(key, Key::Computed(_))
                    {
                        self.push(Step::Escape { from: object });
                    }
                    (
                        key,
                        self.function(None, method.parameters(), method.body(), Gives::Caller),
                    )
                }
                PropertyDefinition::SpreadObject(source) => {
                    let from = self.expression(source);
                    self.push(Step::Spread { object, from });
                    continue;
                }
            };
            self.define(object, key, from);
        }
        object
    }

    fn call(&mut self, callee: Callee, given: &[Expression]) -> Slot {
        let mut arguments: Vec<_> = given
            .iter()
            .map(|argument| self.expression(argument))
            .collect();
        let spread = given
            .iter()
            .position(|argument| matches!(argument, Expression::Spread(_)));
        if let Some(first) = spread {
            let to = self.slot();
            for from in arguments.split_off(first) {
                self.push(Step::Copy { to, from });
            }
            arguments.push(to);
        }
        self.give(|to| Step::Call {
            to,
            callee,
            arguments,
            spread: spread.is_some(),
        })
    }

    fn optional(&mut self, chain: &Optional) -> Slot {
        let mut head = match chain.target().flatten() {
            Expression::PropertyAccess(access) => {
                let (object, key) = self.place(access);
                Callee::Method(object, key)
            }
            other => Callee::Value(self.expression(other)),
        };
        for link in chain.chain() {
            head = match link.kind() {
                OptionalOperationKind::Call { args } => Callee::Value(self.call(head, args)),
                OptionalOperationKind::SimplePropertyAccess { field } => {
                    Callee::Method(self.loaded(head), self.field(field))
                }
                OptionalOperationKind::PrivatePropertyAccess { .. } => Callee::Value(self.other()),
            };
        }
        self.loaded(head)
    }

    fn loaded(&mut self, head: Callee) -> Slot {
        match head {
            Callee::Value(value) => value,
            Callee::Method(object, key) => self.give(|to| Step::Load { to, object, key }),
        }
    }
}
