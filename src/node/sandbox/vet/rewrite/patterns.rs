//! Writes declarations and destructuring patterns.

use boa_engine::ast::declaration::{Binding, LexicalDeclaration, Variable, VariableList};
use boa_engine::ast::expression::Expression;
use boa_engine::ast::expression::literal::LiteralKind;
use boa_engine::ast::pattern::{ArrayPatternElement, ObjectPattern, ObjectPatternElement, Pattern};
use boa_engine::ast::property::PropertyName;

use super::printer::Printer;
use crate::node::sandbox::vet::syntax::position;
use crate::query::Position;

/// What a pattern does with its names.
#[derive(Clone, Copy)]
pub enum Role {
    Declares,
    Assigns,
}

impl Printer<'_> {
    pub(super) fn lexical(&mut self, declaration: &LexicalDeclaration) -> String {
        let keyword = match declaration {
            LexicalDeclaration::Const(_) => "const",
            LexicalDeclaration::Let(_) => "let",
            LexicalDeclaration::Using(list) | LexicalDeclaration::AwaitUsing(list) => {
                let value = list.as_ref().first().and_then(Variable::init);
                let at = value.map_or_else(Position::default, position);
                self.refuse(at, "the engine lacks `using`; write `const`");
                "const"
            }
        };
        self.declaration(keyword, declaration.variable_list())
    }

    pub(super) fn declaration(&mut self, keyword: &str, list: &VariableList) -> String {
        let declarators = self.joined(list.as_ref(), ", ", Self::declarator);
        format!("{keyword} {declarators}")
    }

    pub(super) fn declarator(&mut self, variable: &Variable) -> String {
        self.binding(variable.binding()) + &self.optional(" = ", variable.init())
    }

    pub(super) fn binding(&mut self, binding: &Binding) -> String {
        match binding {
            Binding::Identifier(name) => self.variable(*name),
            Binding::Pattern(pattern) => self.pattern(pattern, Role::Declares),
        }
    }

    pub(super) fn pattern(&mut self, pattern: &Pattern, role: Role) -> String {
        match pattern {
            Pattern::Object(pattern) => self.object_pattern(pattern, role),
            Pattern::Array(pattern) => {
                if self.style.has_own_iterators && self.frame.catches_in_loop {
                    let message = "if an iterator threw here, the engine would lose its place in \
                        the loop around the `try`; move the `try` into a function of its own";
                    self.refuse(position(pattern), message);
                }
                let elements = pattern.bindings();
                let list = self.joined(elements, ", ", |printer, it| printer.element(it, role));
                let ends_in_hole = matches!(elements.last(), Some(ArrayPatternElement::Elision));
                format!("[{list}{}]", if ends_in_hole { "," } else { "" })
            }
        }
    }

    fn object_pattern(&mut self, pattern: &ObjectPattern, role: Role) -> String {
        use ObjectPatternElement as Element;
        let has_rest = matches!(
            pattern.bindings().last(),
            Some(Element::RestProperty { .. } | Element::AssignmentRestPropertyAccess { .. })
        );
        let rest_is_a_property = matches!(
            pattern.bindings().last(),
            Some(Element::AssignmentRestPropertyAccess { .. })
        );
        let list = self.joined(pattern.bindings(), ", ", |printer, element| {
            let text = printer.property(element, role);
            match element {
                Element::SingleName { name, .. }
                | Element::Pattern { name, .. }
                | Element::AssignmentPropertyAccess { name, .. }
                    if rest_is_a_property && let PropertyName::Computed(key) = name =>
                {
                    format!("{text}, {}", printer.keep_computed_from_rest(key))
                }
                Element::Pattern { name, .. } | Element::AssignmentPropertyAccess { name, .. }
                    if has_rest =>
                {
                    format!("{text}, {}", printer.keep_from_rest(name, role))
                }
                _ => text,
            }
        });
        format!("{{{list}}}")
    }

    /// Boa keeps a key out of the rest only if it is bound to a plain name.
    fn keep_from_rest(&mut self, key: &PropertyName, role: Role) -> String {
        if let PropertyName::Computed(computed) = key
            && !Self::is_inert(computed)
        {
            let message = "the engine would leave this key in the rest; put the key in a \
                variable first";
            self.refuse(position(computed), message);
        }
        let unused = match role {
            Role::Declares => self.fresh_name(),
            Role::Assigns => self.temporary(),
        };
        format!("{}: {unused}", self.key(key))
    }

    /// Where the rest goes to a property, Boa keeps no computed key out of it, and a number is one.
    fn keep_computed_from_rest(&mut self, key: &Expression) -> String {
        let literal = match key {
            Expression::Literal(literal) => Some(literal.kind()),
            _ => None,
        };
        let name = match literal {
            Some(LiteralKind::Int(n)) => format!("\"{n}\""),
            Some(LiteralKind::String(text)) => self.quoted(*text),
            _ => {
                let message = "the engine would leave this key in the rest; give the rest to a \
                    variable, and not to a property";
                self.refuse(position(key), message);
                String::new()
            }
        };
        format!("{name}: {}", self.temporary())
    }

    fn property(&mut self, element: &ObjectPatternElement, role: Role) -> String {
        use ObjectPatternElement as Element;
        let (key, target, default) = match element {
            Element::RestProperty { ident } => return format!("...{}", self.variable(*ident)),
            Element::AssignmentRestPropertyAccess { access } => {
                return format!("...{}", self.place(access));
            }
            Element::SingleName {
                name,
                ident,
                default_init,
            } => (name, self.variable(*ident), default_init),
            Element::AssignmentPropertyAccess {
                name,
                access,
                default_init,
            } => (name, self.place(access), default_init),
            Element::Pattern {
                name,
                pattern,
                default_init,
            } => (name, self.pattern(pattern, role), default_init),
        };
        let default = self.optional(" = ", default.as_ref());
        format!("{}: {target}{default}", self.key(key))
    }

    fn element(&mut self, element: &ArrayPatternElement, role: Role) -> String {
        use ArrayPatternElement as Element;
        match element {
            Element::Elision => String::new(),
            Element::SingleName {
                ident,
                default_init,
            } => self.variable(*ident) + &self.optional(" = ", default_init.as_ref()),
            Element::PropertyAccess {
                access,
                default_init,
            } => self.place(access) + &self.optional(" = ", default_init.as_ref()),
            Element::Pattern {
                pattern,
                default_init,
            } => self.pattern(pattern, role) + &self.optional(" = ", default_init.as_ref()),
            Element::SingleNameRest { ident } => format!("...{}", self.variable(*ident)),
            Element::PropertyAccessRest { access } => format!("...{}", self.place(access)),
            Element::PatternRest { pattern } => format!("...{}", self.pattern(pattern, role)),
        }
    }
}
