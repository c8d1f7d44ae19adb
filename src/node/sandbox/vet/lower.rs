//! Turns a script's syntax tree into [`Steps`].

mod expressions;

use std::collections::HashMap;
use std::ops::ControlFlow;

use boa_engine::ast::declaration::{Binding, LexicalDeclaration, VarDeclaration, Variable};
use boa_engine::ast::expression::{Expression, Identifier};
use boa_engine::ast::function::{
    AsyncFunctionDeclaration, AsyncGeneratorDeclaration, ClassDeclaration, ClassElement,
    FormalParameterList, FunctionBody, FunctionDeclaration, GeneratorDeclaration,
};
use boa_engine::ast::pattern::{ArrayPatternElement, ObjectPatternElement, Pattern};
use boa_engine::ast::statement::iteration::IterableLoopInitializer;
use boa_engine::ast::statement::{
    Block, Catch, ForInLoop, ForLoop, ForOfLoop, Return, Statement, Switch, Throw,
};
use boa_engine::ast::visitor::{VisitWith, Visitor};
use boa_engine::interner::{Interner, Sym};

use super::position;
use super::steps::{Callee, Function, Global, Key, Shape, Slot, Step, Steps};
use crate::base::error::{Error, Result};
use crate::query::Position;

struct Lower<'a> {
    interner: &'a Interner,
    steps: Steps,
    scopes: Vec<Scope>,
    scope: usize,
    /// The functions being lowered, innermost last, each with its scope.
    open: Vec<(usize, usize)>,
    /// Names are resolved at the end, since a use may come before its declaration.
    uses: Vec<Use>,
    at: Position,
    refusal: Option<Error>,
    /// How many copies to make of each outermost function.
    copies: usize,
    /// `liop_main`, whose own functions count as outermost.
    main: Option<usize>,
}

struct Scope {
    parent: Option<usize>,
    names: HashMap<String, Slot>,
}

struct Use {
    global: Global,
    scope: usize,
    writes: bool,
    /// How many functions stand around it.
    depth: usize,
}

/// What binding a name does.
#[derive(Clone, Copy)]
enum Mode {
    Lexical,
    Var,
    Assign,
}

pub fn lower(body: &FunctionBody, interner: &Interner, copies: usize) -> Result<Steps> {
    let scopes = vec![Scope {
        parent: None,
        names: HashMap::new(),
    }];
    let mut lower = Lower {
        interner,
        steps: Steps::default(),
        scopes,
        scope: 0,
        open: vec![(0, 0)],
        uses: Vec::new(),
        at: Position::default(),
        refusal: None,
        copies,
        main: None,
    };
    let result = lower.slot();
    lower.steps.functions.push(Function {
        result,
        ..Function::default()
    });
    let _ = body.visit_with(&mut lower);
    if let Some(&main) = lower.scopes[0].names.get("liop_main") {
        let env = lower.slot();
        lower.steps.globals.push(Global {
            name: "env".into(),
            slot: env,
            at: lower.at,
            only_typed: false,
        });
        lower.push(Step::Call {
            to: result,
            callee: Callee::Value(main),
            arguments: vec![env],
            spread: false,
        });
    }
    let mut returns = lower
        .steps
        .list
        .iter()
        .rev()
        .filter(|(step, _)| matches!(step, Step::Copy { to, .. } if *to == result));
    lower.at = returns.next().map_or(lower.at, |(_, at)| *at);
    lower.push(Step::Output { from: result });
    lower.resolve();
    lower.refusal.map_or(Ok(lower.steps), Err)
}

impl Lower<'_> {
    fn slot(&mut self) -> Slot {
        self.steps.slots += 1;
        self.steps.slots - 1
    }

    fn push(&mut self, step: Step) {
        self.steps.list.push((step, self.at));
    }

    /// Adds a step that gives a value.
    fn give(&mut self, step: impl FnOnce(Slot) -> Step) -> Slot {
        let to = self.slot();
        self.push(step(to));
        to
    }

    fn other(&mut self) -> Slot {
        self.give(|to| Step::Other { to })
    }

    fn text(&self, symbol: Sym) -> String {
        self.interner.resolve_expect(symbol).to_string()
    }

    fn scoped<T>(&mut self, inside: impl FnOnce(&mut Self) -> T) -> T {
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
            depth: self.open.len(),
        });
    }

    fn resolve(&mut self) {
        for Use {
            global,
            scope,
            writes,
            ..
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
                // `records = records.filter(..)` is legal, so what is written to a global is read from it too.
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

    fn bind_name(&mut self, name: Identifier, from: Slot, mode: Mode) {
        let scope = match mode {
            Mode::Assign => return self.mention(name, from, true),
            Mode::Lexical => self.scope,
            Mode::Var => self.open.last().map_or(0, |(_, scope)| *scope),
        };
        let (fresh, name) = (self.slot(), self.text(name.sym()));
        let to = *self.scopes[scope].names.entry(name).or_insert(fresh);
        self.push(Step::Copy { to, from });
    }

    fn bind(&mut self, binding: &Binding, from: Slot, mode: Mode) {
        match binding {
            Binding::Identifier(name) => self.bind_name(*name, from, mode),
            Binding::Pattern(pattern) => self.destructure(pattern, from, mode),
        }
    }

    /// `from`, or the default that stands in for it.
    fn or_default(&mut self, from: Slot, default: Option<&Expression>) -> Slot {
        let to = self.give(|to| Step::Copy { to, from });
        if let Some(default) = default {
            let from = self.expression(default);
            self.push(Step::Copy { to, from });
        }
        to
    }

    fn declare(&mut self, variable: &Variable, mode: Mode) {
        let nothing = self.slot();
        let value = self.or_default(nothing, variable.init());
        self.bind(variable.binding(), value, mode);
    }

    fn destructure(&mut self, pattern: &Pattern, object: Slot, mode: Mode) {
        self.at = position(pattern);
        match pattern {
            Pattern::Object(pattern) => pattern
                .bindings()
                .iter()
                .for_each(|element| self.take_property(element, object, mode)),
            Pattern::Array(pattern) => pattern
                .bindings()
                .iter()
                .enumerate()
                .for_each(|(at, element)| self.take_element(element, at, object, mode)),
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

    fn array_of(&mut self, from: Slot) -> Slot {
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

    /// Lowers a function. `own_name` is a name that only its body sees.
    fn function(
        &mut self,
        own_name: Option<Identifier>,
        parameters: &FormalParameterList,
        body: &FunctionBody,
        generator: bool,
    ) -> Slot {
        let (original, value) = (
            self.steps.functions.len(),
            self.function_once(own_name, parameters, body, generator),
        );
        let in_main = self.open.len() == 2 && self.main == Some(self.open[1].0);
        if (self.open.len() == 1 && self.main != Some(original)) || in_main {
            for _ in 0..self.copies {
                let copy = self.steps.functions.len();
                self.function_once(own_name, parameters, body, generator);
                self.steps.functions[original].copies.push(copy);
            }
        }
        value
    }

    fn function_once(
        &mut self,
        own_name: Option<Identifier>,
        parameters: &FormalParameterList,
        body: &FunctionBody,
        generator: bool,
    ) -> Slot {
        let (function, result, at) = (self.steps.functions.len(), self.slot(), self.at);
        self.steps.functions.push(Function {
            result,
            ..Function::default()
        });
        let value = self.give(|to| Step::Function { to, function });
        self.scoped(|lower| {
            lower.open.push((function, lower.scope));
            own_name
                .into_iter()
                .for_each(|name| lower.bind_name(name, value, Mode::Lexical));
            for parameter in parameters.as_ref() {
                let mut given = lower.slot();
                if parameter.is_rest_param() {
                    lower.steps.functions[function].rest = Some(given);
                    given = lower.array_of(given);
                } else {
                    lower.steps.functions[function].parameters.push(given);
                }
                let value = lower.or_default(given, parameter.variable().init());
                lower.bind(parameter.variable().binding(), value, Mode::Lexical);
            }
            let _ = body.visit_with(lower);
            lower.open.pop();
        });
        if generator {
            self.push(Step::Other { to: result });
            self.push(Step::Escape { from: result });
        }
        self.at = at;
        value
    }

    fn declare_function(
        &mut self,
        name: Identifier,
        parameters: &FormalParameterList,
        body: &FunctionBody,
        generator: bool,
    ) -> ControlFlow<()> {
        if self.open.len() == 1 && self.text(name.sym()) == "liop_main" {
            self.main = Some(self.steps.functions.len());
        }
        let value = self.function(None, parameters, body, generator);
        self.bind_name(name, value, Mode::Lexical);
        ControlFlow::Continue(())
    }

    fn each(
        &mut self,
        target: &IterableLoopInitializer,
        value: Slot,
        body: &Statement,
    ) -> ControlFlow<()> {
        self.scoped(|lower| {
            match target {
                IterableLoopInitializer::Identifier(name) => {
                    lower.bind_name(*name, value, Mode::Assign)
                }
                IterableLoopInitializer::Access(access) => lower.store(access, value),
                IterableLoopInitializer::Var(variable) => {
                    lower.bind(variable.binding(), value, Mode::Var)
                }
                IterableLoopInitializer::Let(binding) | IterableLoopInitializer::Const(binding) => {
                    lower.bind(binding, value, Mode::Lexical)
                }
                IterableLoopInitializer::Pattern(pattern) => {
                    lower.destructure(pattern, value, Mode::Assign)
                }
            }
            lower.visit_statement(body)
        })
    }

    /// A class is not followed: its methods get, and give, values that are not.
    fn class(
        &mut self,
        parent: Option<&Expression>,
        constructor: Option<&boa_engine::ast::function::FunctionExpression>,
        elements: &[ClassElement],
    ) -> Slot {
        let mut parts: Vec<_> = parent
            .map(|parent| self.expression(parent))
            .into_iter()
            .collect();
        parts.extend(constructor.map(|constructor| {
            self.function(None, constructor.parameters(), constructor.body(), false)
        }));
        for element in elements {
            match element {
                ClassElement::MethodDefinition(method) => {
                    parts.push(self.function(None, method.parameters(), method.body(), false))
                }
                field => {
                    self.push(Step::Unsure);
                    let _ = self.scoped(|lower| field.visit_with(lower));
                }
            }
        }
        parts
            .into_iter()
            .for_each(|from| self.push(Step::Escape { from }));
        self.other()
    }
}

impl<'ast> Visitor<'ast> for Lower<'_> {
    type BreakTy = ();

    fn visit_expression(&mut self, node: &'ast Expression) -> ControlFlow<()> {
        self.expression(node);
        ControlFlow::Continue(())
    }

    fn visit_block(&mut self, node: &'ast Block) -> ControlFlow<()> {
        self.scoped(|lower| node.visit_with(lower))
    }

    fn visit_for_loop(&mut self, node: &'ast ForLoop) -> ControlFlow<()> {
        self.scoped(|lower| node.visit_with(lower))
    }

    fn visit_for_of_loop(&mut self, node: &'ast ForOfLoop) -> ControlFlow<()> {
        let from = self.expression(node.iterable());
        let value = self.give(|to| Step::Iterate { to, from });
        self.each(node.initializer(), value, node.body())
    }

    fn visit_for_in_loop(&mut self, node: &'ast ForInLoop) -> ControlFlow<()> {
        let from = self.expression(node.target());
        let value = self.give(|to| Step::Keys { to, from });
        self.each(node.initializer(), value, node.body())
    }

    fn visit_switch(&mut self, node: &'ast Switch) -> ControlFlow<()> {
        let left = self.expression(node.val());
        self.scoped(|lower| {
            node.cases().iter().try_for_each(|case| {
                if let Some(condition) = case.condition() {
                    let right = lower.expression(condition);
                    lower.push(Step::Equal { left, right });
                }
                lower.visit_statement_list(case.body())
            })
        })
    }

    fn visit_catch(&mut self, node: &'ast Catch) -> ControlFlow<()> {
        self.scoped(|lower| {
            let thrown = lower.other();
            node.parameter()
                .into_iter()
                .for_each(|binding| lower.bind(binding, thrown, Mode::Lexical));
            lower.visit_block(node.block())
        })
    }

    fn visit_throw(&mut self, node: &'ast Throw) -> ControlFlow<()> {
        let from = self.expression(node.target());
        self.push(Step::Escape { from });
        ControlFlow::Continue(())
    }

    fn visit_return(&mut self, node: &'ast Return) -> ControlFlow<()> {
        if let (Some(value), Some(&(function, _))) = (node.target(), self.open.last()) {
            let (from, to) = (
                self.expression(value),
                self.steps.functions[function].result,
            );
            self.at = position(value);
            self.push(Step::Copy { to, from });
        }
        ControlFlow::Continue(())
    }

    fn visit_var_declaration(&mut self, node: &'ast VarDeclaration) -> ControlFlow<()> {
        node.0
            .as_ref()
            .iter()
            .for_each(|variable| self.declare(variable, Mode::Var));
        ControlFlow::Continue(())
    }

    fn visit_lexical_declaration(&mut self, node: &'ast LexicalDeclaration) -> ControlFlow<()> {
        node.variable_list()
            .as_ref()
            .iter()
            .for_each(|variable| self.declare(variable, Mode::Lexical));
        ControlFlow::Continue(())
    }

    fn visit_function_declaration(&mut self, node: &'ast FunctionDeclaration) -> ControlFlow<()> {
        self.declare_function(node.name(), node.parameters(), node.body(), false)
    }

    fn visit_async_function_declaration(
        &mut self,
        node: &'ast AsyncFunctionDeclaration,
    ) -> ControlFlow<()> {
        self.declare_function(node.name(), node.parameters(), node.body(), false)
    }

    fn visit_generator_declaration(&mut self, node: &'ast GeneratorDeclaration) -> ControlFlow<()> {
        self.declare_function(node.name(), node.parameters(), node.body(), true)
    }

    fn visit_async_generator_declaration(
        &mut self,
        node: &'ast AsyncGeneratorDeclaration,
    ) -> ControlFlow<()> {
        self.declare_function(node.name(), node.parameters(), node.body(), true)
    }

    fn visit_class_declaration(&mut self, node: &'ast ClassDeclaration) -> ControlFlow<()> {
        let class = self.class(node.super_ref(), node.constructor(), node.elements());
        self.bind_name(node.name(), class, Mode::Lexical);
        ControlFlow::Continue(())
    }
}
