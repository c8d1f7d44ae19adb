//! Writes functions and classes, and the body that is the logic itself.

use boa_engine::ast::expression::Expression;
use boa_engine::ast::function::{
    ClassElement, ClassElementName, FormalParameterList, FunctionBody, FunctionExpression,
};
use boa_engine::ast::operations::{bound_names, var_declared_names};
use boa_engine::ast::property::MethodDefinitionKind;
use boa_engine::interner::Interner;

use super::printer::{Printer, Style};
use crate::base::error::Result;
use crate::node::sandbox::vet::syntax::position;
use crate::node::sandbox::vet::watch::Sites;

/// `body` as code that means in Boa what it means in JavaScript.
pub fn rewrite(
    body: &FunctionBody,
    interner: &Interner,
    sites: &Sites,
    style: Style,
) -> Result<String> {
    let mut printer = Printer::new(interner, sites, style);
    let code = printer.body(body);
    printer.refusal.map_or(Ok(code), Err)
}

impl Printer<'_> {
    /// `(parameters) {body}`, with `arrow` between the two.
    pub(super) fn function(
        &mut self,
        parameters: &FormalParameterList,
        arrow: &str,
        body: &FunctionBody,
    ) -> String {
        self.check_redeclared(parameters, body);
        let list = self.joined(parameters.as_ref(), ", ", |printer, parameter| {
            let dots = if parameter.is_rest_param() { "..." } else { "" };
            format!("{dots}{}", printer.declarator(parameter.variable()))
        });
        format!("({list}){arrow} {{{}}}", self.body(body))
    }

    /// A method, from its keyword to its body.
    pub(super) fn method(
        &mut self,
        kind: MethodDefinitionKind,
        name: &str,
        parameters: &FormalParameterList,
        body: &FunctionBody,
    ) -> String {
        let keyword = match kind {
            MethodDefinitionKind::Get => "get ",
            MethodDefinitionKind::Set => "set ",
            MethodDefinitionKind::Ordinary => "",
            MethodDefinitionKind::Generator => "*",
            MethodDefinitionKind::AsyncGenerator => "async *",
            MethodDefinitionKind::Async => "async ",
        };
        format!("{keyword}{name}{}", self.function(parameters, "", body))
    }

    pub(super) fn class(
        &mut self,
        name: &str,
        parent: Option<&Expression>,
        constructor: Option<&FunctionExpression>,
        elements: &[ClassElement],
    ) -> String {
        let parent = self.optional(" extends ", parent);
        let constructor = constructor.map_or_else(String::new, |it| {
            format!(
                "constructor{}",
                self.function(it.parameters(), "", it.body())
            )
        });
        let elements = self.joined(elements, "\n", Self::class_element);
        format!("class {name}{parent} {{{constructor}\n{elements}}}")
    }

    fn class_element(&mut self, element: &ClassElement) -> String {
        use ClassElement as Element;
        let is_static = match element {
            Element::MethodDefinition(method) => method.is_static(),
            Element::FieldDefinition(_) | Element::PrivateFieldDefinition(_) => false,
            _ => true,
        };
        let text = match element {
            Element::MethodDefinition(method) => {
                let name = match method.name() {
                    ClassElementName::PropertyName(name) => self.key(name),
                    ClassElementName::PrivateName(name) => self.private(*name),
                };
                self.method(method.kind(), &name, method.parameters(), method.body())
            }
            Element::FieldDefinition(field) | Element::StaticFieldDefinition(field) => {
                let name = self.key(field.name());
                format!("{name}{};", self.optional(" = ", field.initializer()))
            }
            Element::PrivateFieldDefinition(field)
            | Element::PrivateStaticFieldDefinition(field) => {
                let name = self.private(*field.name());
                format!("{name}{};", self.optional(" = ", field.initializer()))
            }
            Element::StaticBlock(block) => format!("{{{}}}", self.body(block.statements())),
        };
        if is_static {
            format!("static {text}")
        } else {
            text
        }
    }

    fn body(&mut self, body: &FunctionBody) -> String {
        let outer = std::mem::take(&mut self.frame);
        let statements = self.statements(body.statements());
        let inner = std::mem::replace(&mut self.frame, outer);
        if inner.temporaries.is_empty() {
            return statements;
        }
        format!("let {};\n{statements}", inner.temporaries.join(", "))
    }

    /// Where a parameter has a default, Boa starts a `var` of any parameter's name as undefined.
    fn check_redeclared(&mut self, parameters: &FormalParameterList, body: &FunctionBody) {
        if !parameters.has_expressions() {
            return;
        }
        let declared = var_declared_names(body);
        let mut names = bound_names(parameters).into_iter();
        if let Some(name) = names.find(|name| declared.contains(name)) {
            let name = self.text(name);
            let message = format!(
                "`{name}` is a parameter and is declared again, which makes the engine lose its \
                 value; drop the `var` before `{name}`, or use another name"
            );
            self.refuse(position(body), &message);
        }
    }
}
