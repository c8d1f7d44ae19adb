//! Writes expressions, but for their operators.

use boa_engine::ast::expression::access::{PropertyAccess, PropertyAccessField};
use boa_engine::ast::expression::literal::{
    LiteralKind, PropertyDefinition, TemplateElement, TemplateLiteral,
};
use boa_engine::ast::expression::{
    Expression, Identifier, Optional, OptionalOperationKind, TaggedTemplate,
};
use boa_engine::ast::function::PrivateName;
use boa_engine::ast::property::PropertyName;

use super::printer::Printer;
use crate::node::sandbox::vet::syntax::position;

impl Printer<'_> {
    pub(super) fn expression(&mut self, node: &Expression) -> String {
        match node {
            Expression::This(_) => "this".into(),
            Expression::NewTarget(_) => "new.target".into(),
            Expression::Identifier(name) => self.variable(*name),
            Expression::Literal(literal) => self.literal(literal.kind()),
            Expression::RegExpLiteral(it) => {
                format!("/{}/{}", self.text(it.pattern()), self.text(it.flags()))
            }
            Expression::ArrayLiteral(array) => {
                let items = self.joined(array.as_ref(), " ", |printer, item| {
                    printer.optional("", item.as_ref()) + ","
                });
                format!("[{items}]")
            }
            Expression::ObjectLiteral(object) => {
                format!(
                    "{{{}}}",
                    self.joined(object.properties(), ", ", Self::entry)
                )
            }
            Expression::Spread(spread) => format!("...{}", self.expression(spread.target())),
            Expression::TemplateLiteral(template) => self.template(template),
            Expression::TaggedTemplate(template) => self.tagged(template),
            Expression::PropertyAccess(access) => self.owner(access) + &self.member(access),
            Expression::New(new) => {
                let constructor = self.expression(new.constructor());
                format!("new {constructor}{}", self.arguments(new.arguments()))
            }
            Expression::Call(call) => {
                self.expression(call.function()) + &self.arguments(call.args())
            }
            Expression::SuperCall(call) => format!("super{}", self.arguments(call.arguments())),
            Expression::Optional(chain) => self.chain(chain),
            Expression::Assign(assign) => self.assign(assign),
            Expression::Unary(unary) => self.unary(unary),
            Expression::Update(update) => self.update(update),
            Expression::Binary(binary) => self.binary(binary),
            Expression::BinaryInPrivate(test) => {
                let object = self.expression(test.rhs());
                format!("{} in {object}", self.private(*test.lhs()))
            }
            Expression::Conditional(choice) => self.conditional(choice),
            Expression::Await(wait) => format!("await {}", self.expression(wait.target())),
            Expression::Yield(yielded) => {
                let star = if yielded.delegate() { "*" } else { "" };
                format!("yield{star}{}", self.optional(" ", yielded.target()))
            }
            Expression::Parenthesized(inner) => {
                format!("({})", self.expression(inner.expression()))
            }
            _ => self.definition(node),
        }
    }

    /// `node` after `prefix`, if there is one.
    pub(super) fn optional(&mut self, prefix: &str, node: Option<&Expression>) -> String {
        node.map_or_else(String::new, |node| {
            format!("{prefix}{}", self.expression(node))
        })
    }

    /// A property that is written to.
    pub(super) fn place(&mut self, access: &PropertyAccess) -> String {
        self.owner(access) + &self.written_member(access)
    }

    /// What stands before the dot.
    pub(super) fn owner(&mut self, access: &PropertyAccess) -> String {
        match access {
            PropertyAccess::Simple(access) => self.expression(access.target()),
            PropertyAccess::Private(access) => self.expression(access.target()),
            PropertyAccess::Super(_) => "super".into(),
        }
    }

    pub(super) fn written_member(&mut self, access: &PropertyAccess) -> String {
        match Self::field_of(access) {
            Some(PropertyAccessField::Const(name)) if self.text(name.sym()) == "length" => {
                "[\"length\"]".into()
            }
            _ => self.member(access),
        }
    }

    pub(super) fn field_of(access: &PropertyAccess) -> Option<&PropertyAccessField> {
        match access {
            PropertyAccess::Simple(access) => Some(access.field()),
            PropertyAccess::Super(access) => Some(access.field()),
            PropertyAccess::Private(_) => None,
        }
    }

    pub(super) fn key(&mut self, name: &PropertyName) -> String {
        match name {
            PropertyName::Literal(name) => self.quoted(name.sym()),
            PropertyName::Computed(key) => format!("[{}]", self.expression(key)),
        }
    }

    pub(super) fn private(&self, name: PrivateName) -> String {
        format!("#{}", self.text(name.description()))
    }

    /// Whether `node` only reads, and so changes no variable.
    pub(super) fn is_inert(node: &Expression) -> bool {
        match node.flatten() {
            Expression::This(_) | Expression::Identifier(_) | Expression::Literal(_) => true,
            Expression::PropertyAccess(PropertyAccess::Simple(access)) => {
                Self::is_inert(access.target())
                    && match access.field() {
                        PropertyAccessField::Const(_) => true,
                        PropertyAccessField::Expr(key) => Self::is_inert(key),
                    }
            }
            Expression::Binary(it) => Self::is_inert(it.rhs()) && Self::is_inert(it.lhs()),
            _ => false,
        }
    }

    /// A function or a class.
    fn definition(&mut self, node: &Expression) -> String {
        // The parser also names a function after the variable that it is given to.
        let (keyword, name, parameters, body) = match node {
            Expression::ArrowFunction(f) => return self.function(f.parameters(), " =>", f.body()),
            Expression::AsyncArrowFunction(f) => {
                return format!("async {}", self.function(f.parameters(), " =>", f.body()));
            }
            Expression::ClassExpression(class) => {
                let name = self.own_name(class.name().filter(|_| class.name_scope().is_some()));
                return self.class(
                    &name,
                    class.super_ref(),
                    class.constructor(),
                    class.elements(),
                );
            }
            Expression::FunctionExpression(f) => {
                let name = f.name().filter(|_| f.has_binding_identifier());
                ("function", name, f.parameters(), f.body())
            }
            Expression::GeneratorExpression(f) => {
                let name = f.name().filter(|_| f.has_binding_identifier());
                ("function*", name, f.parameters(), f.body())
            }
            Expression::AsyncFunctionExpression(f) => {
                let name = f.name().filter(|_| f.has_binding_identifier());
                ("async function", name, f.parameters(), f.body())
            }
            Expression::AsyncGeneratorExpression(f) => {
                let name = f.name().filter(|_| f.has_binding_identifier());
                ("async function*", name, f.parameters(), f.body())
            }
            _ => {
                self.refuse(position(node), "the engine cannot run this expression");
                return String::new();
            }
        };
        let name = self.own_name(name);
        format!("{keyword} {name}{}", self.function(parameters, "", body))
    }

    fn own_name(&mut self, name: Option<Identifier>) -> String {
        name.map_or_else(String::new, |name| self.variable(name))
    }

    /// A space ends a number, since a dot may follow it.
    fn literal(&self, literal: &LiteralKind) -> String {
        match literal {
            LiteralKind::String(text) => self.quoted(*text),
            LiteralKind::Num(x) if x.is_infinite() => "1e999 ".into(),
            LiteralKind::Num(x) => format!("{} ", ryu_js::Buffer::new().format(*x)),
            LiteralKind::Int(n) => format!("{n} "),
            LiteralKind::BigInt(n) => format!("{n}n "),
            LiteralKind::Bool(truth) => truth.to_string(),
            LiteralKind::Null => "null".into(),
            LiteralKind::Undefined => "(void 0)".into(),
        }
    }

    fn entry(&mut self, entry: &PropertyDefinition) -> String {
        match entry {
            PropertyDefinition::IdentifierReference(name) => self.variable(*name),
            PropertyDefinition::Property(name, value) => {
                self.key(name) + ": " + &self.expression(value)
            }
            PropertyDefinition::MethodDefinition(method) => {
                let name = self.key(method.name());
                self.method(method.kind(), &name, method.parameters(), method.body())
            }
            PropertyDefinition::SpreadObject(source) => format!("...{}", self.expression(source)),
            PropertyDefinition::CoverInitializedName(name, value) => {
                self.variable(*name) + " = " + &self.expression(value)
            }
        }
    }

    fn template(&mut self, template: &TemplateLiteral) -> String {
        let elements = template.elements();
        let last_change = elements
            .iter()
            .rposition(|it| matches!(it, TemplateElement::Expr(part) if !Self::is_inert(part)));
        let mut text = String::new();
        for (at, element) in elements.iter().enumerate() {
            text += &match element {
                TemplateElement::String(fixed) => self.escaped(*fixed),
                TemplateElement::Expr(part) if Some(at) < last_change => {
                    format!("${{`${{{}}}`}}", self.expression(part))
                }
                TemplateElement::Expr(part) => format!("${{{}}}", self.expression(part)),
            };
        }
        format!("`{text}`")
    }

    fn tagged(&mut self, template: &TaggedTemplate) -> String {
        let mut text = self.expression(template.tag()) + "`";
        for (at, raw) in template.raws().iter().enumerate() {
            text += &self.text(*raw);
            if let Some(part) = template.exprs().get(at) {
                text += &format!("${{{}}}", self.expression(part));
            }
        }
        text + "`"
    }

    fn arguments(&mut self, arguments: &[Expression]) -> String {
        format!("({})", self.joined(arguments, ", ", Self::expression))
    }

    /// What stands from the dot on.
    fn member(&mut self, access: &PropertyAccess) -> String {
        match access {
            PropertyAccess::Simple(access) => self.field(access.field()),
            PropertyAccess::Super(access) => self.field(access.field()),
            PropertyAccess::Private(access) => format!(".{}", self.private(access.field())),
        }
    }

    fn field(&mut self, field: &PropertyAccessField) -> String {
        match field {
            PropertyAccessField::Const(name) if self.style.uncached => {
                format!("[{}]", self.quoted(name.sym()))
            }
            PropertyAccessField::Const(name) => format!(".{}", self.text(name.sym())),
            PropertyAccessField::Expr(key) => format!("[{}]", self.expression(key)),
        }
    }

    fn chain(&mut self, chain: &Optional) -> String {
        let mut text = self.expression(chain.target());
        for link in chain.chain() {
            let step = match link.kind() {
                OptionalOperationKind::SimplePropertyAccess { field } => self.field(field),
                OptionalOperationKind::PrivatePropertyAccess { field } => {
                    format!(".{}", self.private(*field))
                }
                OptionalOperationKind::Call { args } => self.arguments(args),
            };
            if link.shorted() {
                text += "?.";
                text += step.strip_prefix('.').unwrap_or(&step);
            } else {
                text += &step;
            }
        }
        text
    }
}
