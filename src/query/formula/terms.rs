//! The right side of a formula: how `+`, `-`, `*`, `:`, `/` and `^` make terms of variables.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::syntax::{Form, Syntax};
use super::values;
use super::variable::Variable;
use crate::base::error::Result;
use crate::base::schema::{Scalar, Schema};
use crate::base::util::json_text;
use crate::query::tree::{Arithmetic, Expr, Op};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Formula {
    /// With `Surv(time, event)` on the left, the event.
    pub outcome: Expr,
    pub time: Option<Expr>,
    pub has_intercept: bool,
    pub variables: Vec<Variable>,
    /// Each is a product of variables, by their places. One of fewer comes before one of more.
    pub terms: Vec<Vec<usize>>,
    pub offset: Option<Expr>,
    /// The factors in `strata(..)`.
    pub strata: Vec<Variable>,
}

const MAX_TERMS: usize = 64;
const MAX_VARIABLES_IN_A_TERM: usize = 4;
const MAX_OFFSETS: usize = 4;

/// The places of the variables that are multiplied, each once, in the order that was written.
type Term = Vec<usize>;

struct Expansion<'a> {
    formula: Formula,
    schema: &'a Schema,
    offsets: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Added,
    Removed,
    /// Part of an interaction.
    Multiplied,
}

/// Fills in all of `formula` that its right side says.
pub fn expand(right: &Syntax, formula: Formula, schema: &Schema) -> Result<Formula> {
    let mut expansion = Expansion {
        formula,
        schema,
        offsets: 0,
    };
    let mut terms = expansion.terms(right, Role::Added)?;
    terms.sort_by_key(Term::len);
    let mut formula = expansion.formula;
    // A variable whose terms were all removed is neither charged for nor a cause to drop a row.
    let used: Vec<_> = BTreeSet::from_iter(terms.iter().flatten().copied())
        .into_iter()
        .collect();
    formula.variables = used
        .iter()
        .map(|at| formula.variables[*at].clone())
        .collect();
    for term in terms {
        let places = term
            .iter()
            .map(|at| used.partition_point(|other| other < at));
        formula.terms.push(places.collect());
    }
    Ok(formula)
}

impl Expansion<'_> {
    fn terms(&mut self, syntax: &Syntax, role: Role) -> Result<Vec<Term>> {
        let terms = match &syntax.form {
            Form::Binary("+", sides) => {
                let first = self.terms(&sides[0], role)?;
                joined(first, self.terms(&sides[1], role)?)
            }
            Form::Binary("-", sides) => {
                let mut kept = self.terms(&sides[0], role)?;
                let removed = self.terms(&sides[1], role.opposite())?;
                kept.retain(|term| removed.iter().all(|other| set(other) != set(term)));
                kept
            }
            Form::Prefix("-", inner) => {
                self.terms(inner, role.opposite())?;
                Vec::new()
            }
            Form::Prefix("+", inner) => self.terms(inner, role)?,
            Form::Binary(sign @ ("*" | ":" | "/"), sides) => self.product(sign, sides)?,
            Form::Binary("^", sides) => self.power(sides)?,
            Form::Binary("|" | "~", _) => {
                return Err(syntax.error(
                    "there are no random effects. Add `site` as a term, or ask for a \
                     meta-analysis. A test goes inside I(..)",
                ));
            }
            _ => self.single(syntax, role)?.into_iter().collect(),
        };
        if terms.len() > MAX_TERMS || terms.iter().any(|it| it.len() > MAX_VARIABLES_IN_A_TERM) {
            return Err(syntax.error(format!(
                "a formula has at most {MAX_TERMS} terms, each of at most \
                 {MAX_VARIABLES_IN_A_TERM} variables"
            )));
        }
        Ok(terms)
    }

    fn product(&mut self, sign: &str, sides: &[Syntax; 2]) -> Result<Vec<Term>> {
        let firsts = self.terms(&sides[0], Role::Multiplied)?;
        let seconds = self.terms(&sides[1], Role::Multiplied)?;
        Ok(match sign {
            ":" => crossed(&firsts, &seconds),
            "*" => {
                let both = crossed(&firsts, &seconds);
                joined(joined(firsts, seconds), both)
            }
            _ => {
                let whole = firsts.iter().fold(Term::new(), |all, it| times(&all, it));
                joined(firsts, crossed(&[whole], &seconds))
            }
        })
    }

    /// `(a + b + c)^2`. R takes `x^2` for `x`, which is seldom what was meant.
    fn power(&mut self, [base, exponent]: &[Syntax; 2]) -> Result<Vec<Term>> {
        let firsts = self.terms(base, Role::Multiplied)?;
        let mut orders = 1..=MAX_VARIABLES_IN_A_TERM;
        let exponent = exponent.constant()?;
        let order = orders.find(|order| exponent == Scalar::Number(*order as f64));
        let Some(order) = order.filter(|_| firsts.len() > 1) else {
            return Err(base.error(
                "among terms, (a + b + c)^2 means their interactions. For a power, write I(x^2)",
            ));
        };
        let mut all = firsts.clone();
        for _ in 1..order {
            if all.len() <= MAX_TERMS {
                let higher = crossed(&all, &firsts);
                all = joined(all, higher);
            }
        }
        Ok(all)
    }

    /// A variable is a term. An intercept, an offset and strata are noted, and are none.
    fn single(&mut self, syntax: &Syntax, role: Role) -> Result<Option<Term>> {
        if let Form::Constant(Scalar::Number(x)) = syntax.form {
            if role == Role::Multiplied || (x != 0.0 && x != 1.0) {
                return Err(syntax.error("arithmetic goes inside I(..), as in I(age / 10)"));
            }
            self.formula.has_intercept = (x == 1.0) == (role == Role::Added);
            return Ok(None);
        }
        let Some(call) = syntax.call_of(&["offset", "strata"]) else {
            return Ok(Some(
                [self.place(Variable::read(syntax, self.schema)?)].into(),
            ));
        };
        match &call.arguments[..] {
            _ if role != Role::Added => {
                return Err(syntax.error(format!("`{}` can only be added", call.function)));
            }
            [(None, value)] if call.function == "offset" => self.add_offset(value)?,
            [_, ..] if call.function == "strata" => {
                for (_, value) in &call.arguments {
                    let mut variable = Variable::read(value, self.schema)?;
                    variable.factor.get_or_insert_default();
                    self.formula.strata.push(variable);
                }
            }
            _ => return Err(syntax.error("put one value between the brackets")),
        }
        Ok(None)
    }

    fn add_offset(&mut self, syntax: &Syntax) -> Result<()> {
        self.offsets += 1;
        if self.offsets > MAX_OFFSETS {
            return Err(syntax.error(format!("a formula has at most {MAX_OFFSETS} offsets")));
        }
        let parts = self.formula.offset.take().into_iter();
        let parts = parts.chain([values::number(syntax, self.schema)?]);
        self.formula.offset =
            parts.reduce(|a, b| Expr::new(Op::Arithmetic(Arithmetic::Add), vec![a, b]));
        Ok(())
    }

    /// Two spellings of one variable have one place.
    fn place(&mut self, variable: Variable) -> usize {
        let meaning = |it: &Variable| json_text(&(it.value.without_positions(), &it.factor));
        let own = meaning(&variable);
        let variables = &mut self.formula.variables;
        let known = variables.iter().position(|other| meaning(other) == own);
        known.unwrap_or_else(|| {
            variables.push(variable);
            variables.len() - 1
        })
    }
}

impl Role {
    fn opposite(self) -> Self {
        match self {
            Self::Added => Self::Removed,
            Self::Removed => Self::Added,
            Self::Multiplied => Self::Multiplied,
        }
    }
}

/// The terms of both lists, each once.
fn joined(mut terms: Vec<Term>, more: Vec<Term>) -> Vec<Term> {
    let mut seen: BTreeSet<_> = terms.iter().map(|term| set(term)).collect();
    terms.extend(more.into_iter().filter(|term| seen.insert(set(term))));
    terms
}

fn crossed(firsts: &[Term], seconds: &[Term]) -> Vec<Term> {
    let mut products = Vec::new();
    for first in firsts {
        products.extend(seconds.iter().map(|second| times(first, second)));
    }
    joined(Vec::new(), products)
}

fn times(first: &[usize], second: &[usize]) -> Term {
    let new = second.iter().filter(|at| !first.contains(at));
    first.iter().chain(new).copied().collect()
}

/// Two terms are the same if these are.
fn set(term: &[usize]) -> BTreeSet<usize> {
    term.iter().copied().collect()
}
