//! Formulas, as in R: `I(num > 0) ~ age * sex + C(cp)`.
//!
//! [`Formula::read`] needs a schema and no row. It gives the model's variables as expressions, and
//! its terms as products of those. Once each factor's levels are known, [`Formula::design`] gives a
//! column for each coefficient.

mod design;
mod syntax;
mod terms;
#[cfg(test)]
mod tests;
mod tokens;
mod values;
mod variable;

pub use design::{Column, equals};
pub use terms::Formula;
pub use values::constant;
pub use variable::Variable;

use self::syntax::{Form, Syntax};
use super::tree::Expr;
use crate::base::error::Result;
use crate::base::schema::Schema;

impl Formula {
    pub fn read(text: &str, schema: &Schema) -> Result<Self> {
        let whole = syntax::parse(text)?;
        let Form::Binary("~", sides) = &whole.form else {
            return Err(whole.error("a formula is `outcome ~ terms`, as in `chol ~ age + sex`"));
        };
        let [left, right] = &**sides;
        let (time, outcome) = left_side(left, schema)?;
        let formula = Self {
            outcome,
            time,
            has_intercept: true,
            variables: Vec::new(),
            terms: Vec::new(),
            offset: None,
            strata: Vec::new(),
        };
        terms::expand(right, formula, schema)
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let variables = self.variables.iter().chain(&self.strata);
        let others = self.time.iter().chain(&self.offset).chain([&self.outcome]);
        variables.map(|variable| &variable.value).chain(others)
    }
}

/// A number for each row, written as inside `I(..)`.
pub fn number(text: &str, schema: &Schema) -> Result<Expr> {
    values::number(&syntax::parse(text)?, schema)
}

/// The time, if there is one, and the outcome.
fn left_side(left: &Syntax, schema: &Schema) -> Result<(Option<Expr>, Expr)> {
    let Some(call) = left.call_of(&["Surv"]) else {
        return Ok((None, values::number(left, schema)?));
    };
    let [Some(time), Some(event)] = call.matched(["time", "event"])? else {
        return Err(left.error("write Surv(time, event), where the event is 1 or 0"));
    };
    let time = values::number(time, schema)?;
    Ok((Some(time), values::number(event, schema)?))
}
