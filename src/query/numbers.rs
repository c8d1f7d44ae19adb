//! What the operations on numbers mean. They follow JavaScript, but for SQL's two ways to round.

use std::cmp::Ordering;

use super::tree::{Arithmetic, Comparison, Unary};

impl Unary {
    pub fn function(self) -> fn(f64) -> f64 {
        match self {
            Self::Negate => |x| -x,
            Self::Abs => f64::abs,
            Self::Floor => f64::floor,
            Self::Ceil => f64::ceil,
            // JavaScript rounds halves up, not away from zero.
            Self::Round => |x| {
                if x - x.floor() >= 0.5 {
                    x.ceil()
                } else {
                    x.floor()
                }
            },
            Self::RoundAway => f64::round,
            Self::RoundEven => f64::round_ties_even,
            Self::Trunc => f64::trunc,
            Self::Sign => |x| if x == 0.0 { x } else { x.signum() },
            Self::Sqrt => f64::sqrt,
            Self::Cbrt => f64::cbrt,
            Self::Exp => f64::exp,
            Self::Log => f64::ln,
            Self::Log2 => f64::log2,
            Self::Log10 => f64::log10,
            Self::Log1p => f64::ln_1p,
            Self::Sin => f64::sin,
            Self::Cos => f64::cos,
            Self::Tan => f64::tan,
        }
    }

    pub fn rounds(self) -> bool {
        matches!(
            self,
            Self::Floor
                | Self::Ceil
                | Self::Round
                | Self::RoundAway
                | Self::RoundEven
                | Self::Trunc
        )
    }
}

impl Arithmetic {
    #[inline(always)]
    pub fn apply(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::Remainder => a % b,
            Self::Power if a.abs() == 1.0 && !b.is_finite() => f64::NAN,
            Self::Power => a.powf(b),
            Self::Min | Self::Max if a.is_nan() || b.is_nan() => f64::NAN,
            Self::Min => std::cmp::min_by(a, b, f64::total_cmp),
            Self::Max => std::cmp::max_by(a, b, f64::total_cmp),
        }
    }
}

impl Comparison {
    /// Whether it holds of two values that stand in this order.
    pub fn holds(self, order: Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
        }
    }
}
