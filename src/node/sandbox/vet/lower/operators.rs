//! Lowers operators and assignments.

use boa_engine::ast::expression::Expression;
use boa_engine::ast::expression::literal::LiteralKind;
use boa_engine::ast::expression::operator::assign::{AssignOp, AssignTarget};
use boa_engine::ast::expression::operator::binary::{ArithmeticOp, BinaryOp, RelationalOp};
use boa_engine::ast::expression::operator::unary::UnaryOp;
use boa_engine::ast::expression::operator::{Assign, Binary, Unary};

use super::state::{Lower, Mode};
use crate::node::sandbox::vet::steps::{Against, Equality, Operation, Slot, Step};
use crate::node::sandbox::vet::syntax::NodeId;

impl Lower<'_> {
    pub(super) fn assign(&mut self, assign: &Assign) -> Slot {
        let given = self.expression(assign.rhs());
        match assign.lhs() {
            AssignTarget::Pattern(pattern) => {
                self.destructure(pattern, given, Mode::Assign);
                given
            }
            AssignTarget::Identifier(name) => {
                let value = self.assigned(assign, given, |lower| lower.read(*name));
                self.bind_name(*name, value, Mode::Assign);
                value
            }
            AssignTarget::Access(access) => {
                let (object, key) = self.place(access);
                let value = self.assigned(assign, given, |lower| {
                    let key = key.clone();
                    lower.give(|to| Step::Load { to, object, key })
                });
                self.define(object, key, value);
                value
            }
        }
    }

    pub(super) fn unary(&mut self, unary: &Unary) -> Slot {
        let uses = self.uses.len();
        let operand = self.expression(unary.target());
        match unary.op() {
            UnaryOp::TypeOf if matches!(unary.target().flatten(), Expression::Identifier(_)) => {
                for mention in &mut self.uses[uses..] {
                    mention.global.only_typed = true;
                }
                self.other()
            }
            UnaryOp::Delete => {
                self.steps.deletes = true;
                self.other()
            }
            UnaryOp::TypeOf | UnaryOp::Not => self.other(),
            UnaryOp::Void => self.slot(),
            UnaryOp::Tilde => self.compute(&[operand]),
            // A negative number is as much a literal as any other.
            UnaryOp::Minus if is_number(unary.target()) => operand,
            UnaryOp::Plus | UnaryOp::Minus => {
                let operands = [operand, self.slot()];
                let to = self.compute(&[operand]);
                self.operate(to, NodeId::of(unary), Operation::Arithmetic, operands)
            }
        }
    }

    pub(super) fn binary(&mut self, binary: &Binary) -> Slot {
        use RelationalOp::{Equal, In, InstanceOf, NotEqual, StrictEqual, StrictNotEqual};
        let node = NodeId::of(binary);
        let outer = self.chain;
        if matches!(binary.op(), BinaryOp::Logical(_)) {
            self.chain.get_or_insert(node);
        }
        let left = self.expression(binary.lhs());
        let right = self.expression(binary.rhs());
        self.chain = outer;
        let operands = [left, right];
        let (to, operation) = match binary.op() {
            BinaryOp::Comma => return right,
            BinaryOp::Logical(_) => {
                let to = self.give(|to| Step::Copy { to, from: left });
                self.push(Step::Copy { to, from: right });
                return to;
            }
            BinaryOp::Relational(In) => {
                self.push(Step::Has {
                    object: right,
                    key: left,
                });
                return self.other();
            }
            BinaryOp::Relational(InstanceOf) => return self.other(),
            BinaryOp::Bitwise(_) => return self.compute(&operands),
            BinaryOp::Relational(op @ (Equal | NotEqual | StrictEqual | StrictNotEqual)) => {
                // A pseudonym is never empty, and neither is the value behind it.
                if !self.is_empty_text(binary.lhs()) && !self.is_empty_text(binary.rhs()) {
                    self.push(Step::Equal { left, right });
                }
                let test = Equality {
                    loose: matches!(op, Equal | NotEqual),
                    negated: matches!(op, NotEqual | StrictNotEqual),
                    against: self.against(binary.lhs()).max(self.against(binary.rhs())),
                    chain: self.chain,
                };
                (self.other(), Operation::Equal(test))
            }
            BinaryOp::Relational(_) => (self.compute(&operands), Operation::Order),
            BinaryOp::Arithmetic(ArithmeticOp::Add)
                if is_text(binary.rhs()) || is_text(binary.lhs()) =>
            {
                return self.join(&operands);
            }
            BinaryOp::Arithmetic(ArithmeticOp::Add) => (self.join(&operands), Operation::Add),
            BinaryOp::Arithmetic(_) => (self.compute(&operands), Operation::Arithmetic),
        };
        self.operate(to, node, operation, operands)
    }

    pub(super) fn join(&mut self, parts: &[Slot]) -> Slot {
        let to = self.other();
        for &from in parts {
            self.push(Step::Join { to, from });
        }
        to
    }

    pub(super) fn against(&self, side: &Expression) -> Against {
        match side.flatten() {
            Expression::Literal(it) if *it.kind() == LiteralKind::Null => Against::Null,
            Expression::Literal(it) if it.is_undefined() => Against::Undefined,
            Expression::Identifier(it) if self.text(it.sym()) == "undefined" => Against::Undefined,
            Expression::Unary(it) if it.op() == UnaryOp::Void => Against::Undefined,
            _ => Against::Value,
        }
    }

    /// The value that an assignment stores. `old` reads the one that it replaces.
    fn assigned(
        &mut self,
        assign: &Assign,
        given: Slot,
        old: impl FnOnce(&mut Self) -> Slot,
    ) -> Slot {
        use AssignOp::{Add, BoolAnd, BoolOr, Coalesce, Div, Exp, Mod, Mul, Sub};
        if assign.op() == AssignOp::Assign {
            return given;
        }
        let old = old(self);
        let operands = [old, given];
        let (to, operation) = match assign.op() {
            BoolAnd | BoolOr | Coalesce => {
                self.push(Step::Copy {
                    to: old,
                    from: given,
                });
                return old;
            }
            Add => (self.join(&operands), Operation::Add),
            Sub | Mul | Div | Mod | Exp => (self.compute(&operands), Operation::Arithmetic),
            _ => return self.compute(&operands),
        };
        self.operate(to, NodeId::of(assign), operation, operands)
    }

    fn operate(
        &mut self,
        to: Slot,
        node: NodeId,
        operation: Operation,
        operands: [Slot; 2],
    ) -> Slot {
        self.push(Step::Operate {
            to,
            node: Some(node),
            operation,
            operands,
        });
        to
    }

    fn compute(&mut self, operands: &[Slot]) -> Slot {
        for &from in operands {
            self.push(Step::Compute { from });
        }
        self.other()
    }

    fn is_empty_text(&self, node: &Expression) -> bool {
        matches!(node, Expression::Literal(literal)
            if literal.as_string().is_some_and(|text| self.text(text).is_empty()))
    }
}

fn is_number(node: &Expression) -> bool {
    matches!(node, Expression::Literal(literal)
        if matches!(literal.kind(), LiteralKind::Int(_) | LiteralKind::Num(_)))
}

/// Whether `node` is text by its spelling, so that a `+` beside it joins.
fn is_text(node: &Expression) -> bool {
    match node.flatten() {
        Expression::Literal(literal) => literal.as_string().is_some(),
        Expression::Binary(sum) if sum.op() == BinaryOp::Arithmetic(ArithmeticOp::Add) => {
            is_text(sum.rhs()) || is_text(sum.lhs())
        }
        other => matches!(other, Expression::TemplateLiteral(_)),
    }
}
