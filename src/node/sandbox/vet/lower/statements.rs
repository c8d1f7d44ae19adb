//! Lowers statements, and the body that is the logic itself.

use std::ops::ControlFlow;

use boa_engine::ast::declaration::{LexicalDeclaration, VarDeclaration};
use boa_engine::ast::expression::Expression;
use boa_engine::ast::function::{
    AsyncFunctionDeclaration, AsyncGeneratorDeclaration, ClassDeclaration, FunctionBody,
    FunctionDeclaration, GeneratorDeclaration,
};
use boa_engine::ast::statement::iteration::IterableLoopInitializer;
use boa_engine::ast::statement::{
    Block, Catch, ForInLoop, ForLoop, ForOfLoop, Return, Statement, Switch, Throw,
};
use boa_engine::ast::visitor::{VisitWith, Visitor};
use boa_engine::interner::Interner;

use super::functions::Gives;
use super::state::{Lower, Mode, Open, Scope};
use crate::base::error::Result;
use crate::node::sandbox::vet::steps::{
    Callee, Equality, Function, Global, Operation, Slot, Step, Steps,
};
use crate::node::sandbox::vet::syntax::{NodeId, position};
use crate::query::Position;

/// `copies` is how many to make of each outermost function, so that its calls can be told apart.
pub fn lower(body: &FunctionBody, interner: &Interner, copies: usize) -> Result<Steps> {
    let mut lower = Lower {
        interner,
        steps: Steps::default(),
        scopes: vec![Scope::default()],
        scope: 0,
        open: vec![Open::default()],
        uses: Vec::new(),
        at: Position::default(),
        chain: None,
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
            for case in node.cases() {
                if let Some(condition) = case.condition() {
                    let right = lower.expression(condition);
                    let test = Equality {
                        against: lower.against(condition),
                        chain: Some(NodeId::of(node)),
                        ..Equality::default()
                    };
                    lower.at = position(condition);
                    lower.push(Step::Equal { left, right });
                    lower.give(|to| Step::Operate {
                        to,
                        node: None,
                        operation: Operation::Equal(test),
                        operands: [left, right],
                    });
                }
                lower.visit_statement_list(case.body())?;
            }
            ControlFlow::Continue(())
        })
    }

    fn visit_catch(&mut self, node: &'ast Catch) -> ControlFlow<()> {
        self.scoped(|lower| {
            let thrown = lower.other();
            if let Some(binding) = node.parameter() {
                lower.bind(binding, thrown, Mode::Lexical);
            }
            lower.visit_block(node.block())
        })
    }

    fn visit_throw(&mut self, node: &'ast Throw) -> ControlFlow<()> {
        let from = self.expression(node.target());
        self.push(Step::Escape { from });
        ControlFlow::Continue(())
    }

    fn visit_return(&mut self, node: &'ast Return) -> ControlFlow<()> {
        if let Some(value) = node.target()
            && let Some(&open) = self.open.last()
        {
            let from = self.expression(value);
            let to = self.steps.functions[open.function].result;
            self.at = position(value);
            self.push(Step::Copy { to, from });
        }
        ControlFlow::Continue(())
    }

    fn visit_var_declaration(&mut self, node: &'ast VarDeclaration) -> ControlFlow<()> {
        for variable in node.0.as_ref() {
            self.declare(variable, Mode::Var);
        }
        ControlFlow::Continue(())
    }

    fn visit_lexical_declaration(&mut self, node: &'ast LexicalDeclaration) -> ControlFlow<()> {
        for variable in node.variable_list().as_ref() {
            self.declare(variable, Mode::Lexical);
        }
        ControlFlow::Continue(())
    }

    fn visit_function_declaration(&mut self, node: &'ast FunctionDeclaration) -> ControlFlow<()> {
        self.declare_function(node.name(), node.parameters(), node.body(), Gives::Caller)
    }

    fn visit_async_function_declaration(
        &mut self,
        node: &'ast AsyncFunctionDeclaration,
    ) -> ControlFlow<()> {
        self.declare_function(node.name(), node.parameters(), node.body(), Gives::Caller)
    }

    fn visit_generator_declaration(&mut self, node: &'ast GeneratorDeclaration) -> ControlFlow<()> {
        self.declare_function(node.name(), node.parameters(), node.body(), Gives::Iterator)
    }

    fn visit_async_generator_declaration(
        &mut self,
        node: &'ast AsyncGeneratorDeclaration,
    ) -> ControlFlow<()> {
        self.declare_function(node.name(), node.parameters(), node.body(), Gives::Iterator)
    }

    fn visit_class_declaration(&mut self, node: &'ast ClassDeclaration) -> ControlFlow<()> {
        let class = self.class(node.super_ref(), node.constructor(), node.elements());
        self.bind_name(node.name(), class, Mode::Lexical);
        ControlFlow::Continue(())
    }
}
