//! Lowers expressions. Each gives the slot that holds its value.

use boa_engine::ast::expression::access::{PropertyAccess, PropertyAccessField};
use boa_engine::ast::expression::literal::{
    ArrayLiteral, LiteralKind, ObjectLiteral, PropertyDefinition, TemplateElement,
};
use boa_engine::ast::expression::operator::assign::{AssignOp, AssignTarget};
use boa_engine::ast::expression::operator::binary::{ArithmeticOp, BinaryOp, RelationalOp};
use boa_engine::ast::expression::operator::unary::UnaryOp;
use boa_engine::ast::expression::operator::update::UpdateTarget;
use boa_engine::ast::expression::operator::{Assign, Binary, Unary};
use boa_engine::ast::expression::{Expression, Identifier, Optional, OptionalOperationKind};
use boa_engine::ast::property::{MethodDefinitionKind, PropertyName};

use super::{Lower, Mode, Use};
use crate::node::sandbox::vet::steps::{Callee, Key, Shape, Slot, Step};
use crate::node::sandbox::vet::{position, violation};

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
            Expression::Literal(literal) => match literal.kind() {
                LiteralKind::Null | LiteralKind::Undefined => self.slot(),
                kind => {
                    let text = if let LiteralKind::String(text) = kind {
                        Some(self.text(*text))
                    } else {
                        self.number(node)
                    };
                    self.give(|to| Step::Literal { to, text })
                }
            },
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
                false,
            ),
            Expression::AsyncFunctionExpression(f) => self.function(
                f.name().filter(|_| f.has_binding_identifier()),
                f.parameters(),
                f.body(),
                false,
            ),
            Expression::GeneratorExpression(f) => self.function(
                f.name().filter(|_| f.has_binding_identifier()),
                f.parameters(),
                f.body(),
                true,
            ),
            Expression::AsyncGeneratorExpression(f) => self.function(
                f.name().filter(|_| f.has_binding_identifier()),
                f.parameters(),
                f.body(),
                true,
            ),
            Expression::ArrowFunction(f) => self.function(None, f.parameters(), f.body(), false),
            Expression::AsyncArrowFunction(f) => {
                self.function(None, f.parameters(), f.body(), false)
            }
            Expression::ClassExpression(class) => self.scoped(|lower| {
                let value = lower.class(class.super_ref(), class.constructor(), class.elements());
                class
                    .name()
                    .into_iter()
                    .for_each(|name| lower.bind_name(name, value, Mode::Lexical));
                value
            }),
            Expression::TemplateLiteral(template) => {
                let parts = template.elements().iter().filter_map(|part| {
                    if let TemplateElement::Expr(part) = part {
                        Some(self.expression(part))
                    } else {
                        None
                    }
                });
                let parts: Vec<_> = parts.collect();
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
            Expression::Yield(yielded) => self.unfollowed(yielded.target()),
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

    fn read(&mut self, name: Identifier) -> Slot {
        if self.text(name.sym()) == "arguments" {
            self.open
                .iter()
                .for_each(|(function, _)| self.steps.functions[*function].opaque = true);
            return self.other();
        }
        let slot = self.slot();
        self.mention(name, slot, false);
        slot
    }

    fn unfollowed<'e>(&mut self, parts: impl IntoIterator<Item = &'e Expression>) -> Slot {
        for part in parts {
            let from = self.expression(part);
            self.push(Step::Escape { from });
        }
        self.other()
    }

    fn join(&mut self, parts: &[Slot]) -> Slot {
        let to = self.other();
        parts
            .iter()
            .for_each(|&from| self.push(Step::Join { to, from }));
        to
    }

    fn compute(&mut self, operands: &[Slot]) -> Slot {
        operands
            .iter()
            .for_each(|&from| self.push(Step::Compute { from }));
        self.other()
    }

    fn number(&self, node: &Expression) -> Option<String> {
        let Expression::Literal(literal) = node else {
            return None;
        };
        if let LiteralKind::Int(n) = literal.kind() {
            Some(n.to_string())
        } else {
            None
        }
    }

    fn computed_key(&mut self, node: &Expression) -> Key {
        match node {
            Expression::Literal(literal) if let LiteralKind::String(text) = literal.kind() => {
                Key::Name(self.text(*text))
            }
            _ => self
                .number(node)
                .map_or_else(|| Key::Computed(self.expression(node)), Key::Name),
        }
    }

    fn field(&mut self, field: &PropertyAccessField) -> Key {
        match field {
            PropertyAccessField::Const(name) => Key::Name(self.text(name.sym())),
            PropertyAccessField::Expr(key) => self.computed_key(key),
        }
    }

    pub(super) fn property_key(&mut self, name: &PropertyName) -> Key {
        match name {
            PropertyName::Literal(name) => Key::Name(self.text(name.sym())),
            PropertyName::Computed(key) => self.computed_key(key),
        }
    }

    fn place(&mut self, access: &PropertyAccess) -> (Slot, Key) {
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

    fn define(&mut self, object: Slot, key: Key, from: Slot) {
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
                        self.function(None, method.parameters(), method.body(), false),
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
            arguments
                .split_off(first)
                .into_iter()
                .for_each(|from| self.push(Step::Copy { to, from }));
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

    fn assign(&mut self, assign: &Assign) -> Slot {
        let given = self.expression(assign.rhs());
        let place = if let AssignTarget::Access(access) = assign.lhs() {
            Some(self.place(access))
        } else {
            None
        };
        let old = |lower: &mut Self| match (assign.lhs(), place.clone()) {
            (AssignTarget::Identifier(name), _) => lower.read(*name),
            (_, Some((object, key))) => lower.give(|to| Step::Load { to, object, key }),
            _ => lower.slot(),
        };
        let value = match assign.op() {
            AssignOp::Assign => given,
            op => {
                let old = old(self);
                match op {
                    AssignOp::Add => self.join(&[old, given]),
                    AssignOp::BoolAnd | AssignOp::BoolOr | AssignOp::Coalesce => {
                        self.push(Step::Copy {
                            to: old,
                            from: given,
                        });
                        old
                    }
                    _ => self.compute(&[old, given]),
                }
            }
        };
        match (assign.lhs(), place) {
            (AssignTarget::Identifier(name), _) => self.bind_name(*name, value, Mode::Assign),
            (AssignTarget::Pattern(pattern), _) => self.destructure(pattern, value, Mode::Assign),
            (_, Some((object, key))) => self.define(object, key, value),
            _ => {}
        }
        value
    }

    fn unary(&mut self, unary: &Unary) -> Slot {
        let (uses, operand) = (self.uses.len(), self.expression(unary.target()));
        match unary.op() {
            UnaryOp::TypeOf if matches!(unary.target().flatten(), Expression::Identifier(_)) => {
                self.uses[uses..]
                    .iter_mut()
                    .for_each(|mention| mention.global.only_typed = true);
                self.other()
            }
            UnaryOp::TypeOf | UnaryOp::Not | UnaryOp::Delete => self.other(),
            UnaryOp::Void => self.slot(),
            _ => self.compute(&[operand]),
        }
    }

    /// Boa reads a bare variable on the left only after the right side has run, and would give a wrong answer.
    fn check_order(&mut self, binary: &Binary, uses: usize) {
        let Expression::Identifier(name) = binary.lhs() else {
            return;
        };
        let name = self.text(name.sym());
        let writes = |mention: &Use| {
            mention.writes && mention.depth == self.open.len() && mention.global.name == name
        };
        if !matches!(binary.op(), BinaryOp::Logical(_) | BinaryOp::Comma)
            && self.uses[uses..].iter().any(writes)
        {
            let message = format!(
                "the right side changes `{name}`, and the engine would read the new value; write ({name}) on the left"
            );
            self.refusal.get_or_insert(self.at.error(message));
        }
    }

    fn binary(&mut self, binary: &Binary) -> Slot {
        let (left, uses, right) = (
            self.expression(binary.lhs()),
            self.uses.len(),
            self.expression(binary.rhs()),
        );
        self.check_order(binary, uses);
        match binary.op() {
            BinaryOp::Comma => return right,
            BinaryOp::Arithmetic(ArithmeticOp::Add) => return self.join(&[left, right]),
            BinaryOp::Logical(_) => {
                let to = self.give(|to| Step::Copy { to, from: left });
                self.push(Step::Copy { to, from: right });
                return to;
            }
            BinaryOp::Relational(RelationalOp::In) => self.push(Step::Has {
                object: right,
                key: left,
            }),
            BinaryOp::Relational(RelationalOp::InstanceOf) => {}
            BinaryOp::Relational(
                RelationalOp::Equal
                | RelationalOp::NotEqual
                | RelationalOp::StrictEqual
                | RelationalOp::StrictNotEqual,
            ) => {
                // A pseudonym is never empty, and neither is the value behind it.
                let empty = |side: &Expression| matches!(side, Expression::Literal(text) if text.as_string().is_some_and(|text| self.text(text).is_empty()));
                if !empty(binary.lhs()) && !empty(binary.rhs()) {
                    self.push(Step::Equal { left, right });
                }
            }
            _ => return self.compute(&[left, right]),
        }
        self.other()
    }
}
