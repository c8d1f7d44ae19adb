//! Writes statements.

use boa_engine::ast::expression::Expression;
use boa_engine::ast::statement::iteration::{ForLoopInitializer, IterableLoopInitializer};
use boa_engine::ast::statement::{Block, ForLoop, If, Switch};
use boa_engine::ast::{Declaration, Statement, StatementListItem};

use super::patterns::Role;
use super::printer::{Jump, Printer, TargetKind};
use crate::node::sandbox::js::HELPERS;

impl Printer<'_> {
    pub(super) fn statements(&mut self, items: &[StatementListItem]) -> String {
        let mut text = String::new();
        for (at, item) in items.iter().enumerate() {
            if at > 0 && self.returns_the_other_label(&items[at - 1], item) {
                text += &format!("if ({HELPERS}.undecided()) {{return null;}}\n");
            }
            text += &match item {
                StatementListItem::Statement(statement) => self.statement(statement),
                StatementListItem::Declaration(declaration) => self.declared(declaration),
            };
            text.push('\n');
        }
        text
    }

    pub(super) fn block(&mut self, block: &Block) -> String {
        format!(
            "{{{}}}",
            self.statements(block.statement_list().statements())
        )
    }

    pub(super) fn statement(&mut self, statement: &Statement) -> String {
        match statement {
            Statement::Block(block) => self.block(block),
            Statement::Var(list) => self.declaration("var", &list.0) + ";",
            // Strict mode has no `with`.
            Statement::Empty | Statement::Debugger | Statement::With(_) => ";".into(),
            Statement::Expression(expression) => self.unused(expression) + ";",
            Statement::If(choice) => self.choice(choice),
            Statement::Switch(switch) => self.target(TargetKind::Switch, |it| it.switch(switch)),
            Statement::Continue(jump) => self.continue_to(jump.label()),
            Statement::Break(jump) => self.break_to(jump.label()),
            Statement::Return(result) => {
                let value = result.target().map(|value| self.expression(value));
                self.jump(Jump::Return(value.unwrap_or_else(|| "void 0".into())))
            }
            Statement::Labelled(labelled) => self.labelled(labelled),
            Statement::Throw(throw) => format!("throw {};", self.expression(throw.target())),
            Statement::Try(attempt) => {
                let outer = self.frame.catches_in_loop;
                self.frame.catches_in_loop = self.frame.iterates;
                let text = self.attempt(attempt);
                self.frame.catches_in_loop = outer;
                text
            }
            Statement::DoWhileLoop(it) => self.target(TargetKind::Loop, |printer| {
                let body = printer.braced(it.body());
                format!("do {body} while ({});", printer.expression(it.cond()))
            }),
            Statement::WhileLoop(it) => {
                let head = format!("while ({})", self.expression(it.condition()));
                self.repeated(&head, it.body())
            }
            Statement::ForLoop(it) => {
                let head = self.counting(it);
                self.repeated(&head, it.body())
            }
            Statement::ForInLoop(it) => {
                let each = self.loop_variable(it.initializer());
                let object = self.expression(it.target());
                let head = format!("for ({each} of {HELPERS}.keys(({object})))");
                self.iterating(&head, it.body())
            }
            Statement::ForOfLoop(it) => {
                let keyword = if it.r#await() { "for await" } else { "for" };
                let each = self.loop_variable(it.initializer());
                let head = format!("{keyword} ({each} of {})", self.expression(it.iterable()));
                self.iterating(&head, it.body())
            }
        }
    }

    fn declared(&mut self, declaration: &Declaration) -> String {
        let (keyword, name, parameters, body) = match declaration {
            Declaration::Lexical(lexical) => return self.lexical(lexical) + ";",
            Declaration::ClassDeclaration(class) => {
                let name = self.variable(class.name());
                return self.class(
                    &name,
                    class.super_ref(),
                    class.constructor(),
                    class.elements(),
                );
            }
            Declaration::FunctionDeclaration(f) => ("function", f.name(), f.parameters(), f.body()),
            Declaration::GeneratorDeclaration(f) => {
                ("function*", f.name(), f.parameters(), f.body())
            }
            Declaration::AsyncFunctionDeclaration(f) => {
                ("async function", f.name(), f.parameters(), f.body())
            }
            Declaration::AsyncGeneratorDeclaration(f) => {
                ("async function*", f.name(), f.parameters(), f.body())
            }
        };
        let name = self.variable(name);
        format!("{keyword} {name}{}", self.function(parameters, "", body))
    }

    fn braced(&mut self, statement: &Statement) -> String {
        match statement {
            Statement::Block(block) => self.block(block),
            other => format!("{{{}}}", self.statement(other)),
        }
    }

    /// In the strict program, a null that fails an ordering takes the last `else` no more than the
    /// `if`: it is neither high nor low.
    fn choice(&mut self, choice: &If) -> String {
        let test = self.expression(choice.cond());
        let then = self.braced(choice.body());
        let otherwise = match choice.else_node() {
            None => String::new(),
            Some(next @ Statement::If(_)) => format!(" else {}", self.statement(next)),
            Some(last) if self.may_be_undecided(choice.cond()) => {
                format!(" else if (!{HELPERS}.undecided()) {}", self.braced(last))
            }
            Some(last) => format!(" else {}", self.braced(last)),
        };
        format!("if ({test}) {then}{otherwise}")
    }

    /// Whether the two are as `if (x > 5) return 'high'; return 'low'`, and `x` may be null.
    fn returns_the_other_label(&self, first: &StatementListItem, then: &StatementListItem) -> bool {
        let (StatementListItem::Statement(first), StatementListItem::Statement(then)) =
            (first, then)
        else {
            return false;
        };
        matches!(&**first, Statement::If(choice)
            if choice.else_node().is_none()
                && self.may_be_undecided(choice.cond())
                && returned(choice.body()).is_some()
                && returned(then).is_some_and(Self::is_label))
    }

    fn switch(&mut self, switch: &Switch) -> String {
        let value = self.expression(switch.val());
        let cases = self.joined(switch.cases(), "", |printer, case| {
            let label = match case.condition() {
                Some(condition) => format!("case {}", printer.expression(condition)),
                None => "default".into(),
            };
            format!("{label}: {}", printer.statements(case.body().statements()))
        });
        format!("switch ({value}) {{{cases}}}")
    }

    fn repeated(&mut self, head: &str, body: &Statement) -> String {
        self.target(TargetKind::Loop, |printer| {
            format!("{head} {}", printer.braced(body))
        })
    }

    fn iterating(&mut self, head: &str, body: &Statement) -> String {
        let outer = std::mem::replace(&mut self.frame.iterates, true);
        let text = self.repeated(head, body);
        self.frame.iterates = outer;
        text
    }

    /// The head of a `for (..; ..; ..)`.
    fn counting(&mut self, counting: &ForLoop) -> String {
        let start = match counting.init() {
            None => String::new(),
            Some(ForLoopInitializer::Expression(start)) => self.unused(start),
            Some(ForLoopInitializer::Var(list)) => self.declaration("var", &list.0),
            Some(ForLoopInitializer::Lexical(lexical)) => self.lexical(lexical.declaration()),
        };
        let test = self.optional("", counting.condition());
        let step = counting.final_expr().map(|step| self.unused(step));
        format!("for ({start}; {test}; {})", step.unwrap_or_default())
    }

    fn loop_variable(&mut self, variable: &IterableLoopInitializer) -> String {
        use IterableLoopInitializer as Each;
        match variable {
            Each::Identifier(name) => self.variable(*name),
            Each::Access(access) => self.place(access),
            Each::Var(variable) => format!("var {}", self.binding(variable.binding())),
            Each::Let(binding) => format!("let {}", self.binding(binding)),
            Each::Const(binding) => format!("const {}", self.binding(binding)),
            Each::Pattern(pattern) => self.pattern(pattern, Role::Assigns),
        }
    }
}

/// What `statement` returns, if that is all it does.
fn returned(statement: &Statement) -> Option<&Expression> {
    match statement {
        Statement::Return(result) => result.target(),
        Statement::Block(block) => match block.statement_list().statements() {
            [StatementListItem::Statement(only)] => returned(only),
            _ => None,
        },
        _ => None,
    }
}
