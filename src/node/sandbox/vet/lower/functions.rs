//! Lowers functions and classes.

use std::ops::ControlFlow;

use boa_engine::ast::expression::{Expression, Identifier};
use boa_engine::ast::function::{
    ClassElement, FormalParameterList, FunctionBody, FunctionExpression,
};
use boa_engine::ast::visitor::VisitWith;

use super::state::{Lower, Mode, Open};
use crate::node::sandbox::vet::steps::{Function, Slot, Step};

/// Where a function's result goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Gives {
    Caller,
    /// To whoever steps through it, which is not followed.
    Iterator,
}

impl Lower<'_> {
    /// Lowers a function. `own_name` is a name that only its body sees.
    pub(super) fn function(
        &mut self,
        own_name: Option<Identifier>,
        parameters: &FormalParameterList,
        body: &FunctionBody,
        gives: Gives,
    ) -> Slot {
        let original = self.steps.functions.len();
        let value = self.function_once(own_name, parameters, body, gives);
        let in_main = self.open.len() == 2 && self.main == Some(self.open[1].function);
        if (self.open.len() == 1 && self.main != Some(original)) || in_main {
            for _ in 0..self.copies {
                let copy = self.steps.functions.len();
                self.function_once(own_name, parameters, body, gives);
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
        gives: Gives,
    ) -> Slot {
        let function = self.steps.functions.len();
        let result = self.slot();
        let at = self.at;
        let chain = self.chain.take();
        self.steps.functions.push(Function {
            result,
            ..Function::default()
        });
        let value = self.give(|to| Step::Function { to, function });
        self.scoped(|lower| {
            let scope = lower.scope;
            lower.open.push(Open { function, scope });
            if let Some(name) = own_name {
                lower.bind_name(name, value, Mode::Lexical);
            }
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
        if gives == Gives::Iterator {
            self.push(Step::Other { to: result });
            self.push(Step::Escape { from: result });
        }
        self.at = at;
        self.chain = chain;
        value
    }

    pub(super) fn declare_function(
        &mut self,
        name: Identifier,
        parameters: &FormalParameterList,
        body: &FunctionBody,
        gives: Gives,
    ) -> ControlFlow<()> {
        if self.open.len() == 1 && self.text(name.sym()) == "liop_main" {
            self.main = Some(self.steps.functions.len());
        }
        let value = self.function(None, parameters, body, gives);
        self.bind_name(name, value, Mode::Lexical);
        ControlFlow::Continue(())
    }

    /// A class is not followed: its methods get, and give, values that are not.
    pub(super) fn class(
        &mut self,
        parent: Option<&Expression>,
        constructor: Option<&FunctionExpression>,
        elements: &[ClassElement],
    ) -> Slot {
        let mut parts: Vec<_> = parent
            .map(|parent| self.expression(parent))
            .into_iter()
            .collect();
        parts.extend(constructor.map(|constructor| {
            self.function(
                None,
                constructor.parameters(),
                constructor.body(),
                Gives::Caller,
            )
        }));
        for element in elements {
            match element {
                ClassElement::MethodDefinition(method) => parts.push(self.function(
                    None,
                    method.parameters(),
                    method.body(),
                    Gives::Caller,
                )),
                field => {
                    self.push(Step::Unsure);
                    let _ = self.scoped(|lower| field.visit_with(lower));
                }
            }
        }
        for from in parts {
            self.push(Step::Escape { from });
        }
        self.other()
    }
}
