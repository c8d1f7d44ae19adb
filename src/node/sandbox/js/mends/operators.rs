//! The functions that rewritten logic calls in the place of operators.
//!
//! Each takes its operands, and then the habits that vetting wants watched at that place.

use std::cmp::Ordering;

use boa_engine::ast::expression::operator::binary::{ArithmeticOp, BinaryOp, RelationalOp};
use boa_engine::object::ObjectInitializer;
use boa_engine::value::Numeric;
use boa_engine::{Context, JsArgs, JsObject, JsResult, JsString, JsValue, NativeFunction};

use super::conversions::{number_value, operand, power, text_to_number};
use super::times;
use crate::base::cells::is_missing_word;
use crate::node::sandbox::habits::{Habit, Habits};
use crate::node::sandbox::js::host::Host;

const HELPERS: [(&str, BinaryOp); 14] = [
    ("add", BinaryOp::Arithmetic(ArithmeticOp::Add)),
    ("subtract", BinaryOp::Arithmetic(ArithmeticOp::Sub)),
    ("multiply", BinaryOp::Arithmetic(ArithmeticOp::Mul)),
    ("divide", BinaryOp::Arithmetic(ArithmeticOp::Div)),
    ("remainder", BinaryOp::Arithmetic(ArithmeticOp::Mod)),
    ("power", BinaryOp::Arithmetic(ArithmeticOp::Exp)),
    ("less", BinaryOp::Relational(RelationalOp::LessThan)),
    (
        "atMost",
        BinaryOp::Relational(RelationalOp::LessThanOrEqual),
    ),
    ("more", BinaryOp::Relational(RelationalOp::GreaterThan)),
    (
        "atLeast",
        BinaryOp::Relational(RelationalOp::GreaterThanOrEqual),
    ),
    ("like", BinaryOp::Relational(RelationalOp::Equal)),
    ("unlike", BinaryOp::Relational(RelationalOp::NotEqual)),
    ("is", BinaryOp::Relational(RelationalOp::StrictEqual)),
    ("isNot", BinaryOp::Relational(RelationalOp::StrictNotEqual)),
];

/// A sum to which a watched null was added. That leaves a total right, so it can be added to and
/// returned. To any other use, such as a division by the number of rows, it is no number.
/// It is an array because Boa has no object of that type, and no derive for one of ours.
type Total = [f64; 1];

/// The operands at one place in the logic.
struct Operands<'a> {
    left: &'a JsValue,
    right: &'a JsValue,
    watched: Habits,
}

/// The name of the helper that stands in for `op`, if there is one.
pub fn helper_for(op: BinaryOp) -> Option<&'static str> {
    let found = HELPERS.iter().find(|(_, other)| *other == op);
    found.map(|(name, _)| *name)
}

pub fn helpers(context: &mut Context) -> JsObject {
    let mut object = ObjectInitializer::new(context);
    for (name, op) in HELPERS {
        let native = NativeFunction::from_copy_closure(move |_, arguments, context| {
            let operands = Operands {
                left: arguments.get_or_undefined(0),
                right: arguments.get_or_undefined(1),
                watched: watched(arguments.get_or_undefined(2)),
            };
            operands.apply(op, context)
        });
        object.function(native, JsString::from(name), 3);
    }
    let numeric = NativeFunction::from_fn_ptr(numeric);
    let undecided = NativeFunction::from_fn_ptr(undecided);
    object.function(numeric, JsString::from("numeric"), 2);
    object.function(undecided, JsString::from("undecided"), 0);
    object.build()
}

fn watched(at_this_place: &JsValue) -> Habits {
    Habits(at_this_place.as_i32().unwrap_or(0) as u8).shared_with(Host::watched())
}

/// The operand of `+x`, `-x` or `x++`, as a number or a BigInt.
fn numeric(_: &JsValue, arguments: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let watched = watched(arguments.get_or_undefined(1));
    let value = operand(arguments.get_or_undefined(0), watched);
    Ok(match value.to_numeric(context)? {
        Numeric::Number(x) => number_value(x),
        Numeric::BigInt(n) => n.into(),
    })
}

/// Whether the comparison just made failed for a null, which then belongs in neither branch.
fn undecided(_: &JsValue, _: &[JsValue], _: &mut Context) -> JsResult<JsValue> {
    let undecided = Host::with(|host| std::mem::take(&mut host.undecided));
    if undecided {
        Host::with(Host::skip_null);
    }
    Ok(undecided.into())
}

impl Operands<'_> {
    fn apply(&self, op: BinaryOp, context: &mut Context) -> JsResult<JsValue> {
        use RelationalOp::{Equal, NotEqual, StrictEqual, StrictNotEqual};
        Ok(match op {
            BinaryOp::Arithmetic(ArithmeticOp::Add) => self.add(context)?,
            BinaryOp::Arithmetic(op) => self.compute(op, context)?,
            BinaryOp::Relational(Equal) => self.like(context)?.into(),
            BinaryOp::Relational(NotEqual) => (!self.like(context)?).into(),
            BinaryOp::Relational(StrictEqual) => self.is().into(),
            BinaryOp::Relational(StrictNotEqual) => (!self.is()).into(),
            BinaryOp::Relational(op) => self.order(op, context)?.into(),
            _ => JsValue::undefined(),
        })
    }

    fn add(&self, context: &mut Context) -> JsResult<JsValue> {
        let both_numbers = self.left.is_number() && self.right.is_number();
        if !both_numbers
            && self.watched.has(Habit::Null)
            && let (Some(left), Some(right)) = (term(self.left), term(self.right))
        {
            Host::with(Host::skip_null);
            let prototype = context.intrinsics().constructors().object().prototype();
            let total: Total = [left + right];
            return Ok(JsObject::from_proto_and_data(prototype, total).into());
        }
        if self.watched.has(Habit::Mistyped)
            && let Some((number, spelled)) = self.number_and_text()
            && !spelled.is_nan()
        {
            return Ok(depart(Habit::Mistyped, number_value(number + spelled)));
        }
        self.left.add(self.right, context)
    }

    fn compute(&self, op: ArithmeticOp, context: &mut Context) -> JsResult<JsValue> {
        let left = operand(self.left, self.watched).to_numeric(context)?;
        let right = operand(self.right, self.watched).to_numeric(context)?;
        if let (Numeric::Number(x), Numeric::Number(y)) = (&left, &right) {
            return Ok(number_value(match op {
                ArithmeticOp::Add => x + y,
                ArithmeticOp::Sub => x - y,
                ArithmeticOp::Mul => x * y,
                ArithmeticOp::Div => x / y,
                ArithmeticOp::Mod => x % y,
                ArithmeticOp::Exp => power(*x, *y),
            }));
        }
        let apply = match op {
            ArithmeticOp::Add => JsValue::add,
            ArithmeticOp::Sub => JsValue::sub,
            ArithmeticOp::Mul => JsValue::mul,
            ArithmeticOp::Div => JsValue::div,
            ArithmeticOp::Mod => JsValue::rem,
            ArithmeticOp::Exp => JsValue::pow,
        };
        apply(&left.into(), &right.into(), context)
    }

    fn order(&self, op: RelationalOp, context: &mut Context) -> JsResult<bool> {
        let holds = self.order_in_javascript(op, context)?;
        let undecided = self.watched.has(Habit::Null) && self.has_null();
        Host::with(|host| {
            host.undecided = undecided;
            host.nulls_met += u64::from(undecided);
        });
        if undecided && holds {
            return Ok(depart(Habit::Null, false));
        }
        // Nobody can say where such text belongs. Giving the other answer shows if that matters.
        if self.watched.has(Habit::NotANumber) && self.has_non_number() {
            return Ok(depart(Habit::NotANumber, true));
        }
        Ok(holds)
    }

    /// What JavaScript says, but with times in the order of their moments.
    fn order_in_javascript(&self, op: RelationalOp, context: &mut Context) -> JsResult<bool> {
        let (left, right) = match self.order_of_times() {
            Some(order) => ((order as i32).into(), 0.into()),
            None if self.left.is_number() || self.right.is_number() => (
                operand(self.left, Habits::default()),
                operand(self.right, Habits::default()),
            ),
            None => (self.left.clone(), self.right.clone()),
        };
        match op {
            RelationalOp::LessThan => left.lt(&right, context),
            RelationalOp::LessThanOrEqual => left.le(&right, context),
            RelationalOp::GreaterThan => left.gt(&right, context),
            _ => left.ge(&right, context),
        }
    }

    /// `===`.
    fn is(&self) -> bool {
        if self.left.strict_equals(self.right) {
            return true;
        }
        if self.is_test_for_missing() {
            return depart(Habit::Null, true);
        }
        if self.watched.has(Habit::Mistyped)
            && let Some((number, spelled)) = self.number_and_text()
            && number == spelled
            && !self.has_empty_text()
        {
            return depart(Habit::Mistyped, true);
        }
        self.order_of_times() == Some(Ordering::Equal)
    }

    /// `==`.
    fn like(&self, context: &mut Context) -> JsResult<bool> {
        if let Some((number, spelled)) = self.number_and_text() {
            if self.watched.has(Habit::NotANumber) && spelled.is_nan() {
                return Ok(depart(Habit::NotANumber, true));
            }
            if self.watched.has(Habit::Mistyped) && number == 0.0 && self.has_empty_text() {
                return Ok(depart(Habit::Mistyped, false));
            }
            return Ok(number == spelled);
        }
        Ok(self.left.equals(self.right, context)? || self.is())
    }

    fn has_null(&self) -> bool {
        self.left.is_null() || self.right.is_null()
    }

    fn has_empty_text(&self) -> bool {
        let text = self.left.as_string().or_else(|| self.right.as_string());
        text.is_some_and(|text| text.is_empty())
    }

    /// Whether a number meets text that spells none, or the NaN that was made of such text.
    fn has_non_number(&self) -> bool {
        if let Some((_, spelled)) = self.number_and_text() {
            return spelled.is_nan();
        }
        let is_nan = [self.left, self.right].map(|side| side.as_number().is_some_and(f64::is_nan));
        is_nan.contains(&true) && Host::with(|host| std::mem::take(&mut host.met_non_number))
    }

    /// Whether a watched null is compared with what stands for a missing value elsewhere.
    fn is_test_for_missing(&self) -> bool {
        if !self.watched.has(Habit::Null) || !self.has_null() {
            return false;
        }
        let other = if self.left.is_null() {
            self.right
        } else {
            self.left
        };
        let text = other.as_string().map(|text| text.to_std_string_lossy());
        other.is_undefined() || text.is_some_and(|text| text.is_empty() || is_missing_word(&text))
    }

    /// If one side is a number and the other text: that number, and the one that the text spells.
    fn number_and_text(&self) -> Option<(f64, f64)> {
        let number = self.left.as_number().or_else(|| self.right.as_number())?;
        let text = self.left.as_string().or_else(|| self.right.as_string())?;
        Some((number, text_to_number(&text)))
    }

    fn order_of_times(&self) -> Option<Ordering> {
        times::order(&self.left.as_string()?, &self.right.as_string()?)
    }
}

/// What a value adds to a sum, if it is a number, a null or a [`Total`].
fn term(value: &JsValue) -> Option<f64> {
    if value.is_null() {
        return Some(0.0);
    }
    value.as_number().or_else(|| total_of(&value.as_object()?))
}

pub fn total_of(object: &JsObject) -> Option<f64> {
    object.downcast_ref::<Total>().map(|total| total[0])
}

/// Notes that `value` is not the one that JavaScript gives.
fn depart<T>(habit: Habit, value: T) -> T {
    Host::with(|host| host.departed.add(habit));
    value
}
