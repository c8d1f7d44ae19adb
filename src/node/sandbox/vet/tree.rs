//! Writes logic as JSON, for the splitter to interpret. Each node is `[kind, line, ..parts]`.
//!
//! Syntax that the splitter does not know becomes an `unknown` node, which stops it when reached.

use boa_engine::ast::declaration::{Binding, LexicalDeclaration, VariableList};
use boa_engine::ast::expression::access::{PropertyAccess, PropertyAccessField};
use boa_engine::ast::expression::literal::{LiteralKind, PropertyDefinition, TemplateElement};
use boa_engine::ast::expression::operator::assign::AssignTarget;
use boa_engine::ast::expression::operator::update::{UpdateOp, UpdateTarget};
use boa_engine::ast::expression::{Expression, Identifier, OptionalOperationKind};
use boa_engine::ast::function::{FormalParameterList, FunctionBody};
use boa_engine::ast::operations::var_declared_names;
use boa_engine::ast::pattern::{ArrayPatternElement, ObjectPatternElement, Pattern};
use boa_engine::ast::property::{MethodDefinitionKind, PropertyName};
use boa_engine::ast::statement::Block;
use boa_engine::ast::statement::iteration::{ForLoopInitializer, IterableLoopInitializer};
use boa_engine::ast::{Declaration, Statement, StatementListItem};
use boa_engine::interner::{Interner, Sym};
use serde_json::{Value, json};

use super::syntax::position;

struct Writer<'a> {
    interner: &'a Interner,
    /// That of the last expression, since a statement has none of its own.
    line: u32,
}

/// `body` as a function without parameters.
pub fn tree(body: &FunctionBody, interner: &Interner) -> String {
    let mut writer = Writer { interner, line: 1 };
    let parameters = FormalParameterList::default();
    writer.function("function", &parameters, body).to_string()
}

impl Writer<'_> {
    fn function(
        &mut self,
        kind: &str,
        parameters: &FormalParameterList,
        body: &FunctionBody,
    ) -> Value {
        let line = self.line;
        let mut list = Vec::new();
        let mut rest = Value::Null;
        for parameter in parameters.as_ref() {
            let target = self.binding(parameter.variable().binding());
            if parameter.is_rest_param() {
                rest = target;
            } else {
                list.push(json!([target, self.optional(parameter.variable().init())]));
            }
        }
        let declared = var_declared_names(body).into_iter();
        let variables: Vec<_> = declared.map(|name| self.text(name)).collect();
        let statements = self.statements(body.statements());
        json!([kind, line, list, rest, variables, statements])
    }

    fn statements(&mut self, items: &[StatementListItem]) -> Vec<Value> {
        let mut nodes = Vec::new();
        for item in items {
            nodes.push(match item {
                StatementListItem::Statement(statement) => self.statement(statement),
                StatementListItem::Declaration(declaration) => self.declaration(declaration),
            });
        }
        nodes
    }

    fn declaration(&mut self, declaration: &Declaration) -> Value {
        match declaration {
            Declaration::Lexical(lexical) => self.lexical(lexical),
            Declaration::FunctionDeclaration(f) => {
                let function = self.function("function", f.parameters(), f.body());
                json!(["hoisted", 0, self.text(f.name().sym()), function])
            }
            // The node waits for its promise, and an `await` in it is unknown.
            Declaration::AsyncFunctionDeclaration(f)
                if self.text(f.name().sym()) == "liop_main" =>
            {
                let function = self.function("function", f.parameters(), f.body());
                json!(["hoisted", 0, "liop_main", function])
            }
            Declaration::ClassDeclaration(class) => {
                self.line = position(&class.name()).line;
                self.unknown("a class")
            }
            _ => self.unknown("a generator or an async function"),
        }
    }

    fn lexical(&mut self, declaration: &LexicalDeclaration) -> Value {
        let keyword = match declaration {
            LexicalDeclaration::Let(_) => "let",
            _ => "const",
        };
        self.variables(keyword, declaration.variable_list())
    }

    fn variables(&mut self, keyword: &str, list: &VariableList) -> Value {
        let mut each = Vec::new();
        for variable in list.as_ref() {
            let target = self.binding(variable.binding());
            each.push(json!([target, self.optional(variable.init())]));
        }
        json!(["declare", 0, keyword, each])
    }

    fn block(&mut self, block: &Block) -> Value {
        let statements = self.statements(block.statement_list().statements());
        json!(["block", 0, statements])
    }

    fn statement(&mut self, statement: &Statement) -> Value {
        match statement {
            Statement::Block(block) => self.block(block),
            Statement::Var(list) => self.variables("var", &list.0),
            Statement::Empty | Statement::Debugger => json!(["block", 0, []]),
            Statement::Expression(value) => json!(["evaluate", 0, self.expression(value)]),
            Statement::If(it) => {
                let test = self.expression(it.cond());
                let then = self.statement(it.body());
                let otherwise = it.else_node().map(|node| self.statement(node));
                json!(["if", 0, test, then, otherwise])
            }
            Statement::Switch(it) => {
                let value = self.expression(it.val());
                let mut cases = Vec::new();
                for case in it.cases() {
                    let label = self.optional(case.condition());
                    cases.push(json!([label, self.statements(case.body().statements())]));
                }
                json!(["switch", 0, value, cases])
            }
            Statement::Continue(jump) if jump.label().is_none() => json!(["continue", 0]),
            Statement::Break(jump) if jump.label().is_none() => json!(["break", 0]),
            Statement::Return(it) => json!(["return", 0, self.optional(it.target())]),
            Statement::Throw(it) => json!(["throw", 0, self.expression(it.target())]),
            Statement::WhileLoop(it) => {
                let test = self.expression(it.condition());
                json!(["for", 0, null, test, null, self.statement(it.body())])
            }
            Statement::DoWhileLoop(it) => {
                let body = self.statement(it.body());
                json!(["do", 0, body, self.expression(it.cond())])
            }
            Statement::ForLoop(it) => {
                let start = it.init().map(|start| self.loop_start(start));
                let test = self.optional(it.condition());
                let step = self.optional(it.final_expr());
                json!(["for", 0, start, test, step, self.statement(it.body())])
            }
            Statement::ForInLoop(it) => self.each("in", it.initializer(), it.target(), it.body()),
            Statement::ForOfLoop(it) if !it.r#await() => {
                self.each("of", it.initializer(), it.iterable(), it.body())
            }
            Statement::Try(it) if it.finally().is_none() => {
                json!(["try", 0, self.block(it.block())])
            }
            _ => self.unknown("a label or `finally`"),
        }
    }

    fn loop_start(&mut self, start: &ForLoopInitializer) -> Value {
        match start {
            ForLoopInitializer::Expression(value) => json!(["evaluate", 0, self.expression(value)]),
            ForLoopInitializer::Var(list) => self.variables("var", &list.0),
            ForLoopInitializer::Lexical(lexical) => self.lexical(lexical.declaration()),
        }
    }

    fn each(
        &mut self,
        kind: &str,
        variable: &IterableLoopInitializer,
        source: &Expression,
        body: &Statement,
    ) -> Value {
        use IterableLoopInitializer as Each;
        let (keyword, target) = match variable {
            Each::Identifier(name) => ("var", self.name(*name)),
            Each::Access(access) => ("var", self.access(access)),
            Each::Pattern(pattern) => ("var", self.pattern(pattern)),
            Each::Var(variable) => ("var", self.binding(variable.binding())),
            Each::Let(binding) => ("let", self.binding(binding)),
            Each::Const(binding) => ("const", self.binding(binding)),
        };
        let source = self.expression(source);
        json!([kind, 0, keyword, target, source, self.statement(body)])
    }

    fn expression(&mut self, node: &Expression) -> Value {
        self.line = position(node).line;
        let line = self.line;
        match node {
            Expression::This(_) => json!(["name", line, "this"]),
            Expression::Identifier(name) => self.name(*name),
            Expression::Literal(literal) => self.literal(literal.kind()),
            Expression::RegExpLiteral(it) => {
                json!([
                    "regex",
                    line,
                    self.text(it.pattern()),
                    self.text(it.flags())
                ])
            }
            Expression::ArrayLiteral(array) => {
                let mut items = Vec::new();
                for item in array.as_ref() {
                    items.push(match item {
                        Some(item) => self.expression(item),
                        None => self.unknown("a hole in an array"),
                    });
                }
                json!(["array", line, items])
            }
            Expression::ObjectLiteral(object) => {
                let entries = object.properties().iter().map(|entry| self.entry(entry));
                json!(["object", line, Vec::from_iter(entries)])
            }
            Expression::Spread(spread) => json!(["spread", line, self.expression(spread.target())]),
            Expression::TemplateLiteral(template) => {
                let mut parts = Vec::new();
                for element in template.elements() {
                    parts.push(match element {
                        TemplateElement::String(fixed) => self.string(*fixed),
                        TemplateElement::Expr(part) => self.expression(part),
                    });
                }
                json!(["template", line, parts])
            }
            Expression::PropertyAccess(access) => self.access(access),
            Expression::New(new) => {
                let constructor = self.expression(new.constructor());
                json!(["new", line, constructor, self.list(new.arguments())])
            }
            Expression::Call(call) => {
                let function = self.expression(call.function());
                json!(["call", line, function, self.list(call.args())])
            }
            Expression::Optional(chain) => {
                let mut whole = self.expression(chain.target());
                for link in chain.chain() {
                    let is_optional = link.shorted();
                    whole = match link.kind() {
                        OptionalOperationKind::SimplePropertyAccess { field } => {
                            json!(["member", line, whole, self.field(field), is_optional])
                        }
                        OptionalOperationKind::Call { args } => {
                            json!(["call", line, whole, self.list(args), is_optional])
                        }
                        OptionalOperationKind::PrivatePropertyAccess { .. } => {
                            self.unknown("a class")
                        }
                    };
                }
                json!(["chain", line, whole])
            }
            Expression::Assign(assign) => {
                let target = match assign.lhs() {
                    AssignTarget::Identifier(name) => self.name(*name),
                    AssignTarget::Access(access) => self.access(access),
                    AssignTarget::Pattern(pattern) => self.pattern(pattern),
                };
                let op = assign.op().to_string();
                json!(["assign", line, op, target, self.expression(assign.rhs())])
            }
            Expression::Unary(it) => {
                json!([
                    "unary",
                    line,
                    it.op().to_string(),
                    self.expression(it.target())
                ])
            }
            Expression::Update(update) => {
                let target = match update.target() {
                    UpdateTarget::Identifier(name) => self.name(*name),
                    UpdateTarget::PropertyAccess(access) => self.access(access),
                };
                let (step, gives_the_old) = match update.op() {
                    UpdateOp::IncrementPost => (1, true),
                    UpdateOp::IncrementPre => (1, false),
                    UpdateOp::DecrementPost => (-1, true),
                    UpdateOp::DecrementPre => (-1, false),
                };
                json!(["update", line, target, step, gives_the_old])
            }
            Expression::Binary(it) => {
                let left = self.expression(it.lhs());
                let right = self.expression(it.rhs());
                json!(["binary", line, it.op().to_string(), left, right])
            }
            Expression::Conditional(it) => {
                let test = self.expression(it.condition());
                let then = self.expression(it.if_true());
                json!(["choose", line, test, then, self.expression(it.if_false())])
            }
            Expression::Parenthesized(inner) => self.expression(inner.expression()),
            Expression::ArrowFunction(f) => self.function("arrow", f.parameters(), f.body()),
            Expression::FunctionExpression(f) => {
                let function = self.function("function", f.parameters(), f.body());
                match f.name().filter(|_| f.has_binding_identifier()) {
                    Some(name) => json!(["named", line, self.text(name.sym()), function]),
                    None => function,
                }
            }
            _ => self.unknown("a class, a generator, a tagged template or async code"),
        }
    }

    fn optional(&mut self, node: Option<&Expression>) -> Value {
        node.map_or(Value::Null, |node| self.expression(node))
    }

    fn list(&mut self, nodes: &[Expression]) -> Vec<Value> {
        nodes.iter().map(|node| self.expression(node)).collect()
    }

    fn literal(&self, literal: &LiteralKind) -> Value {
        match literal {
            LiteralKind::String(text) => self.string(*text),
            LiteralKind::Num(x) if x.is_infinite() => json!(["name", 0, "Infinity"]),
            LiteralKind::Num(x) => json!(["value", 0, x]),
            LiteralKind::Int(n) => json!(["value", 0, n]),
            LiteralKind::BigInt(_) => self.unknown("a BigInt"),
            LiteralKind::Bool(truth) => json!(["value", 0, truth]),
            LiteralKind::Null => json!(["value", 0, null]),
            LiteralKind::Undefined => json!(["value", 0]),
        }
    }

    /// `[key, value]`. A spread has no key.
    fn entry(&mut self, entry: &PropertyDefinition) -> Value {
        match entry {
            PropertyDefinition::IdentifierReference(name) => {
                json!([self.string(name.sym()), self.name(*name)])
            }
            PropertyDefinition::Property(name, value) => {
                json!([self.key(name), self.expression(value)])
            }
            PropertyDefinition::MethodDefinition(it)
                if it.kind() == MethodDefinitionKind::Ordinary =>
            {
                let key = self.key(it.name());
                json!([key, self.function("function", it.parameters(), it.body())])
            }
            PropertyDefinition::SpreadObject(source) => json!([null, self.expression(source)]),
            _ => json!([null, self.unknown("a getter, a setter or a generator")]),
        }
    }

    fn key(&mut self, name: &PropertyName) -> Value {
        match name {
            PropertyName::Literal(name) => self.string(name.sym()),
            PropertyName::Computed(key) => self.expression(key),
        }
    }

    fn access(&mut self, access: &PropertyAccess) -> Value {
        let PropertyAccess::Simple(access) = access else {
            return self.unknown("a class");
        };
        let owner = self.expression(access.target());
        let key = self.field(access.field());
        json!(["member", self.line, owner, key])
    }

    fn field(&mut self, field: &PropertyAccessField) -> Value {
        match field {
            PropertyAccessField::Const(name) => {
                self.line = position(name).line;
                self.string(name.sym())
            }
            PropertyAccessField::Expr(key) => self.expression(key),
        }
    }

    fn binding(&mut self, binding: &Binding) -> Value {
        match binding {
            Binding::Identifier(name) => self.name(*name),
            Binding::Pattern(pattern) => self.pattern(pattern),
        }
    }

    fn pattern(&mut self, pattern: &Pattern) -> Value {
        match pattern {
            Pattern::Object(pattern) => self.object_pattern(pattern.bindings()),
            Pattern::Array(pattern) => self.array_pattern(pattern.bindings()),
        }
    }

    /// Its elements are `[target, default, key]`, and its rest comes last.
    fn object_pattern(&mut self, elements: &[ObjectPatternElement]) -> Value {
        use ObjectPatternElement as Element;
        let mut list = Vec::new();
        let mut rest = Value::Null;
        for element in elements {
            let (key, target, default) = match element {
                Element::RestProperty { ident } => {
                    rest = self.name(*ident);
                    continue;
                }
                Element::AssignmentRestPropertyAccess { access } => {
                    rest = self.access(access);
                    continue;
                }
                Element::SingleName {
                    name,
                    ident,
                    default_init,
                } => (name, self.name(*ident), default_init),
                Element::AssignmentPropertyAccess {
                    name,
                    access,
                    default_init,
                } => (name, self.access(access), default_init),
                Element::Pattern {
                    name,
                    pattern,
                    default_init,
                } => (name, self.pattern(pattern), default_init),
            };
            let default = self.optional(default.as_ref());
            list.push(json!([target, default, self.key(key)]));
        }
        json!(["objectPattern", 0, list, rest])
    }

    /// Its elements are `[target, default]`, and its rest comes last.
    fn array_pattern(&mut self, elements: &[ArrayPatternElement]) -> Value {
        use ArrayPatternElement as Element;
        let mut list = Vec::new();
        let mut rest = Value::Null;
        for element in elements {
            match element {
                Element::Elision => list.push(json!([null, null])),
                Element::SingleName {
                    ident,
                    default_init: default,
                } => list.push(json!([self.name(*ident), self.optional(default.as_ref())])),
                Element::PropertyAccess {
                    access,
                    default_init: default,
                } => list.push(json!([
                    self.access(access),
                    self.optional(default.as_ref())
                ])),
                Element::Pattern {
                    pattern,
                    default_init: default,
                } => list.push(json!([
                    self.pattern(pattern),
                    self.optional(default.as_ref())
                ])),
                Element::SingleNameRest { ident } => rest = self.name(*ident),
                Element::PropertyAccessRest { access } => rest = self.access(access),
                Element::PatternRest { pattern } => rest = self.pattern(pattern),
            }
        }
        json!(["arrayPattern", 0, list, rest])
    }

    fn name(&mut self, name: Identifier) -> Value {
        self.line = position(&name).line;
        json!(["name", self.line, self.text(name.sym())])
    }

    fn string(&self, symbol: Sym) -> Value {
        match String::from_utf16(self.interner.resolve_expect(symbol).utf16()) {
            Ok(text) => json!(["value", 0, text]),
            Err(_) => self.unknown("half of a surrogate pair"),
        }
    }

    fn text(&self, symbol: Sym) -> String {
        self.interner.resolve_expect(symbol).to_string()
    }

    fn unknown(&self, what: &str) -> Value {
        json!(["unknown", self.line, what])
    }
}
