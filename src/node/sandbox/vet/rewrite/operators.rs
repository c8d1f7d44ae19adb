//! Writes operators, or calls to the helpers that stand in for them.

use boa_engine::ast::expression::Expression;
use boa_engine::ast::expression::access::{PropertyAccess, PropertyAccessField};
use boa_engine::ast::expression::literal::LiteralKind;
use boa_engine::ast::expression::operator::assign::{AssignOp, AssignTarget};
use boa_engine::ast::expression::operator::binary::{ArithmeticOp, BinaryOp, RelationalOp};
use boa_engine::ast::expression::operator::unary::UnaryOp;
use boa_engine::ast::expression::operator::update::{UpdateOp, UpdateTarget};
use boa_engine::ast::expression::operator::{Assign, Binary, Conditional, Unary, Update};

use super::patterns::Role;
use super::printer::Printer;
use crate::node::sandbox::habits::{Habit, Habits};
use crate::node::sandbox::js::{HELPERS, helper_for};
use crate::node::sandbox::vet::syntax::{NodeId, position};

/// A call that stands in for an operator.
struct Helper {
    name: &'static str,
    watched: Habits,
}

impl Helper {
    fn on(&self, operands: &str) -> String {
        format!("{HELPERS}.{}({operands}, {})", self.name, self.watched.0)
    }
}

impl Printer<'_> {
    /// An expression whose value is thrown away, as that of `i++` mostly is.
    pub(super) fn unused(&mut self, node: &Expression) -> String {
        match node {
            Expression::Update(update) if !self.style.all_helpers => self.bare_update(update),
            other => self.expression(other),
        }
    }

    pub(super) fn binary(&mut self, binary: &Binary) -> String {
        let op = binary.op();
        let left = self.expression(binary.lhs());
        let right = self.expression(binary.rhs());
        if let Some(helper) = self.helper(NodeId::of(binary), op, binary.rhs()) {
            return helper.on(&format!("{left}, {right}"));
        }
        if matches!(binary.lhs(), Expression::Identifier(_)) && !Self::is_inert(binary.rhs()) {
            return format!("({left}) {op} {right}");
        }
        format!("{left} {op} {right}")
    }

    pub(super) fn unary(&mut self, unary: &Unary) -> String {
        let op = unary.op();
        let operand = self.expression(unary.target());
        // A plus is written only to convert, so it is likely to meet text.
        let converts = (op == UnaryOp::Plus).then(Habits::default);
        match self.watched_at(NodeId::of(unary)).or(converts) {
            Some(watched) if matches!(op, UnaryOp::Plus | UnaryOp::Minus) => {
                let name = "numeric";
                format!("{op} {}", Helper { name, watched }.on(&operand))
            }
            _ => format!("{op} {operand}"),
        }
    }

    pub(super) fn update(&mut self, update: &Update) -> String {
        let bare = self.bare_update(update);
        match update.target() {
            UpdateTarget::Identifier(name) => {
                let name = self.variable(*name);
                let converted = format!("{name} = {HELPERS}.numeric({name})");
                format!("(typeof {name} === \"number\" || ({converted}), {bare})")
            }
            UpdateTarget::PropertyAccess(PropertyAccess::Super(_)) => {
                let message = "the engine gives this the wrong value; write `+= 1` or `-= 1`";
                self.refuse(position(update), message);
                bare
            }
            UpdateTarget::PropertyAccess(_) => bare,
        }
    }

    pub(super) fn assign(&mut self, assign: &Assign) -> String {
        let op = arithmetic(assign.op()).map(BinaryOp::Arithmetic);
        let helper = op.and_then(|op| self.helper(NodeId::of(assign), op, assign.rhs()));
        let value = self.expression(assign.rhs());
        let mut before = String::new();
        let target = match assign.lhs() {
            AssignTarget::Identifier(name) => self.variable(*name),
            AssignTarget::Access(access) if helper.is_some() => self.settled(access, &mut before),
            AssignTarget::Access(access) => self.place(access),
            AssignTarget::Pattern(pattern) => self.pattern(pattern, Role::Assigns),
        };
        match helper {
            Some(helper) => {
                let value = helper.on(&format!("{target}, {value}"));
                format!("({before}{target} = {value})")
            }
            None => format!("{target} {} {value}", assign.op()),
        }
    }

    /// In the strict program, a null that fails an ordering does not get the other label either.
    pub(super) fn conditional(&mut self, choice: &Conditional) -> String {
        let test = self.expression(choice.condition());
        let then = self.expression(choice.if_true());
        let otherwise = self.expression(choice.if_false());
        if self.may_be_undecided(choice.condition()) && Self::is_label(choice.if_false()) {
            return format!("{test} ? {then} : {HELPERS}.undecided() ? null : {otherwise}");
        }
        format!("{test} ? {then} : {otherwise}")
    }

    /// Whether `test` is an ordering that the strict program lets a null fail.
    pub(super) fn may_be_undecided(&self, test: &Expression) -> bool {
        use RelationalOp::{GreaterThan, GreaterThanOrEqual, LessThan, LessThanOrEqual};
        let Expression::Binary(binary) = test.flatten() else {
            return false;
        };
        let orders = matches!(
            binary.op(),
            BinaryOp::Relational(GreaterThan | GreaterThanOrEqual | LessThan | LessThanOrEqual)
        );
        let watched = self.watched_at(NodeId::of(binary)).unwrap_or_default();
        self.style.strict && orders && watched.has(Habit::Null)
    }

    /// Whether `node` puts a row in a class, unlike the 0 of `x > 5 ? 1 : 0`.
    pub(super) fn is_label(node: &Expression) -> bool {
        match node.flatten() {
            Expression::Literal(literal) => literal.as_string().is_some(),
            other => matches!(other, Expression::TemplateLiteral(_)),
        }
    }

    fn bare_update(&mut self, update: &Update) -> String {
        let op = update.op();
        let target = match update.target() {
            UpdateTarget::Identifier(name) => self.variable(*name),
            UpdateTarget::PropertyAccess(access) => self.place(access),
        };
        if matches!(op, UpdateOp::IncrementPost | UpdateOp::DecrementPost) {
            format!("{target}{op}")
        } else {
            format!("{op}{target}")
        }
    }

    /// A property, in a form that may be written twice. What must run once is added to `before`.
    fn settled(&mut self, access: &PropertyAccess, before: &mut String) -> String {
        let mut owner = self.owner(access);
        if !matches!(access, PropertyAccess::Super(_)) {
            owner = self.once(&owner, before);
        }
        let Some(PropertyAccessField::Expr(key)) = Self::field_of(access) else {
            return owner + &self.written_member(access);
        };
        let key = self.expression(key);
        format!("{owner}[{}]", self.once(&key, before))
    }

    fn once(&mut self, value: &str, before: &mut String) -> String {
        let name = self.temporary();
        *before += &format!("{name} = ({value}), ");
        name
    }

    fn helper(&self, node: NodeId, op: BinaryOp, right: &Expression) -> Option<Helper> {
        let faulty = match (op, fixed_number(right)) {
            // Boa loses the sign of `0 / -1`, and panics on `-2147483648 % -1`.
            (BinaryOp::Arithmetic(ArithmeticOp::Div | ArithmeticOp::Mod), divisor) => {
                divisor.is_none()
            }
            (BinaryOp::Arithmetic(ArithmeticOp::Exp), exponent) => exponent != Some(2.0),
            _ => false,
        };
        Some(Helper {
            name: helper_for(op)?,
            watched: self.watched_at(node).or(faulty.then(Habits::default))?,
        })
    }

    /// What to watch at an operator, if it needs its helper.
    fn watched_at(&self, node: NodeId) -> Option<Habits> {
        let site = self.sites.get(&node).copied().unwrap_or_default();
        let watches = self.style.strict && site.watched.first().is_some();
        (watches || site.mended || self.style.all_helpers).then_some(site.watched)
    }
}

/// The value of a number that is written out. It has no sign, since a minus is an operator.
fn fixed_number(node: &Expression) -> Option<f64> {
    let Expression::Literal(literal) = node.flatten() else {
        return None;
    };
    match literal.kind() {
        LiteralKind::Int(n) => Some((*n).into()),
        LiteralKind::Num(x) => Some(*x),
        _ => None,
    }
}

fn arithmetic(op: AssignOp) -> Option<ArithmeticOp> {
    Some(match op {
        AssignOp::Add => ArithmeticOp::Add,
        AssignOp::Sub => ArithmeticOp::Sub,
        AssignOp::Mul => ArithmeticOp::Mul,
        AssignOp::Div => ArithmeticOp::Div,
        AssignOp::Mod => ArithmeticOp::Mod,
        AssignOp::Exp => ArithmeticOp::Exp,
        _ => return None,
    })
}
