//! What split logic needs to be told, and how each of its plans is read as such needs.
//!
//! All needs must be known before any row is read. So whatever in a plan comes from an earlier
//! answer, such as a group's key or a mean, is taken out of it here where that can be done.

use std::collections::BTreeMap;

use crate::base::error::{Error, Result};
use crate::base::schema::Scalar;
use crate::base::util::json_text;
use crate::node::private::keys::Key;
use crate::query::{Arithmetic, Comparison, Expr, Op, Plan, Unary};

/// One statistic of some rows, in each of their groups.
#[derive(Clone)]
pub struct Need {
    pub filters: Vec<Expr>,
    pub keys: Vec<Expr>,
    pub statistic: Statistic,
    pub arguments: Vec<Expr>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Statistic {
    Count,
    Mean,
    Variance,
    Correlation,
    Quantile(f64),
}

/// A need's number in each group.
pub type Figures = BTreeMap<Key, f64>;

/// The rows of a plan, with each test of a key's level turned into a choice among groups.
pub struct Region {
    filters: Vec<Expr>,
    /// The plan's own, and then those that it only tests.
    keys: Vec<Expr>,
    choices: Vec<Choice>,
}

/// Keeps the groups that have one of `levels` at one key, or those that have none.
struct Choice {
    key: usize,
    levels: Vec<Scalar>,
    is_among: bool,
}

impl Need {
    /// Equal needs have equal names.
    pub fn name(&self) -> String {
        let q = match self.statistic {
            Statistic::Quantile(q) => q,
            _ => 0.0,
        };
        let measure = self.statistic.name();
        json_text(&(&self.filters, &self.keys, measure, q, &self.arguments))
    }

    /// The count of the same rows.
    pub fn count(&self) -> Self {
        Self {
            statistic: Statistic::Count,
            arguments: Vec::new(),
            ..self.clone()
        }
    }

    /// The count of the rows in all its groups, whether those are shown or not.
    pub fn total(&self) -> Self {
        Self {
            keys: Vec::new(),
            ..self.count()
        }
    }
}

impl Statistic {
    pub fn name(self) -> &'static str {
        match self {
            Self::Count => "count",
            Self::Mean => "mean",
            Self::Variance => "variance",
            Self::Correlation => "correlation",
            Self::Quantile(_) => "quantile",
        }
    }
}

impl Region {
    /// `known_keys` are those that the logic has grouped by so far.
    pub fn of(plan: &Plan, known_keys: &[Expr]) -> Self {
        let mut region = Self {
            filters: Vec::new(),
            keys: plan.keys.iter().map(|(_, key)| key.clone()).collect(),
            choices: Vec::new(),
        };
        let mut not_null = Vec::new();
        for filter in &plan.filters {
            match level_test(filter) {
                Some((key, levels, false)) if levels == [Scalar::Null] => {
                    not_null.push((filter, key))
                }
                Some((key, levels, is_among)) if place_of(key, known_keys).is_some() => {
                    region.choose(key, levels, is_among);
                }
                _ => region.filters.push(filter.clone()),
            }
        }
        // By itself, such a test is no reason to split the rows into groups.
        for (filter, key) in not_null {
            if place_of(key, &region.keys).is_some() {
                region.choose(key, vec![Scalar::Null], false);
            } else {
                region.filters.push(filter.clone());
            }
        }
        region.filters = distinct(region.filters);
        region
    }

    pub fn need(&self, statistic: Statistic, arguments: &[Expr]) -> Need {
        Need {
            filters: self.filters.clone(),
            keys: self.keys.clone(),
            statistic,
            arguments: arguments.to_vec(),
        }
    }

    /// Whether this group of its needs is among its rows.
    pub fn has(&self, group: &[Scalar]) -> bool {
        let mut choices = self.choices.iter();
        choices.all(|choice| choice.levels.contains(&group[choice.key]) == choice.is_among)
    }

    fn choose(&mut self, key: &Expr, levels: Vec<Scalar>, is_among: bool) {
        let key = place_of(key, &self.keys).unwrap_or_else(|| {
            self.keys.push(key.clone());
            self.keys.len() - 1
        });
        self.choices.push(Choice {
            key,
            levels,
            is_among,
        });
    }
}

/// Refuses a sum that the splitter can also make from means and variances. Its constants may be
/// earlier answers, as in `(x - mean) ** 2`, and a variance has less noise than a sum of squares.
pub fn check_is_plain(term: &Expr) -> Result<()> {
    if has_constant_or_square(term) {
        return Err(Error::invalid("it adds up powers above the second"));
    }
    Ok(())
}

pub fn place_of(expr: &Expr, among: &[Expr]) -> Option<usize> {
    let text = json_text(expr);
    among.iter().position(|other| json_text(other) == text)
}

/// Each once, and always in the same order.
pub fn distinct(exprs: impl IntoIterator<Item = Expr>) -> Vec<Expr> {
    let by_text = exprs.into_iter().map(|expr| (json_text(&expr), expr));
    by_text.collect::<BTreeMap<_, _>>().into_values().collect()
}

fn has_constant_or_square(term: &Expr) -> bool {
    match (&term.op, &term.operands[..]) {
        (Op::Constant(_), _) => true,
        (Op::Arithmetic(Arithmetic::Power), [_, power]) => {
            power.op == Op::Constant(Scalar::Number(2.0))
        }
        (Op::Arithmetic(Arithmetic::Divide), [_, by]) => matches!(by.op, Op::Constant(_)),
        (Op::Arithmetic(Arithmetic::Multiply), [a, b]) if json_text(a) == json_text(b) => true,
        (
            Op::Arithmetic(Arithmetic::Add | Arithmetic::Subtract | Arithmetic::Multiply)
            | Op::Unary(Unary::Negate),
            operands,
        ) => operands.iter().any(has_constant_or_square),
        _ => false,
    }
}

/// If `test` asks whether a value is among some constants: that value, those, and whether it must
/// be among them or not.
fn level_test(test: &Expr) -> Option<(&Expr, Vec<Scalar>, bool)> {
    match (&test.op, &test.operands[..]) {
        (Op::Not, [inner]) => {
            level_test(inner).map(|(value, levels, is_among)| (value, levels, !is_among))
        }
        (Op::OneOf(levels), [value]) => Some((value, levels.clone(), true)),
        (Op::Compare(Comparison::Equal), [value, other]) => match &other.op {
            Op::Constant(level) => Some((value, vec![level.clone()], true)),
            _ => None,
        },
        _ => None,
    }
}
