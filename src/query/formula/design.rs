//! The columns of a model: one for each coefficient, named and ordered as statsmodels has them.

use std::collections::BTreeSet;

use super::Formula;
use super::values::constant;
use super::variable::Variable;
use crate::base::error::{Error, Result};
use crate::base::schema::Scalar;
use crate::base::util::number_text;
use crate::query::tree::{Arithmetic, Comparison, Expr, Op};

pub struct Column {
    pub name: String,
    pub value: Expr,
    /// The places of the variables that it is a product of.
    pub variables: Vec<usize>,
}

/// A column while its variables are multiplied in.
#[derive(Clone, Default)]
struct Product {
    names: Vec<String>,
    tests: Vec<Expr>,
    numbers: Vec<Expr>,
}

impl Formula {
    /// `levels` has each variable's, with the reference first. There may be `most` columns.
    pub fn design(&self, levels: &[Vec<Scalar>], most: usize) -> Result<Vec<Column>> {
        let mut columns = Vec::new();
        for term in self.ordered() {
            let mut products = vec![Product::default()];
            for &at in term {
                let (variable, levels) =
                    self.variables.get(at).zip(levels.get(at)).ok_or_else(|| {
                        Error::invalid("a term of the formula has no such variable")
                    })?;
                let parts = parts(variable, levels, self.has_a_baseline(term, at));
                if columns.len() + products.len() * parts.len() > most {
                    return Err(variable.value.at.error(format!(
                        "a fit has at most {most} coefficients beside its intercept, and this \
                         makes more. Use fewer terms, or merge levels with ifelse(..)"
                    )));
                }
                let longer = parts
                    .iter()
                    .flat_map(|part| products.iter().map(|it| it.times(part)));
                products = longer.collect();
            }
            columns.extend(products.into_iter().map(|product| Column {
                name: product.names.join(":"),
                value: product.value(),
                variables: term.clone(),
            }));
        }
        Ok(columns)
    }

    /// The terms that have the same numbers in them stand together, and those with none first.
    fn ordered(&self) -> Vec<&Vec<usize>> {
        let numbers = |term: &Vec<usize>| -> BTreeSet<usize> {
            let places = term.iter().copied();
            places.filter(|at| !self.is_a_factor(*at)).collect()
        };
        let mut terms: Vec<_> = self.terms.iter().collect();
        terms.sort_by_cached_key(|term| {
            let own = numbers(term);
            let first = self.terms.iter().position(|other| numbers(other) == own);
            first.filter(|_| !own.is_empty())
        });
        terms
    }

    /// R's rule: a factor's reference needs no column if an earlier term holds the rest of this
    /// one. With no intercept, the first factor by itself has a column for every level.
    fn has_a_baseline(&self, term: &[usize], factor: usize) -> bool {
        let mut earlier = self.terms.iter().take_while(|other| *other != term);
        if term.len() == 1 {
            let is_a_factor = |other: &Vec<usize>| other.len() == 1 && self.is_a_factor(other[0]);
            return self.has_intercept || self.time.is_some() || earlier.any(is_a_factor);
        }
        let rest: Vec<_> = term.iter().filter(|at| **at != factor).collect();
        earlier.any(|other| {
            // A number times another does not span what it does alone.
            rest.iter().all(|at| other.contains(at))
                && other
                    .iter()
                    .all(|at| rest.contains(&at) || self.is_a_factor(*at))
        })
    }

    fn is_a_factor(&self, variable: usize) -> bool {
        self.variables
            .get(variable)
            .is_some_and(|it| it.factor.is_some())
    }
}

impl Product {
    fn times(&self, other: &Self) -> Self {
        Self {
            names: [&self.names[..], &other.names].concat(),
            tests: [&self.tests[..], &other.tests].concat(),
            numbers: [&self.numbers[..], &other.numbers].concat(),
        }
    }

    /// A level chooses a number, and does not multiply it, so that the disclosure rules see a set.
    fn value(mut self) -> Expr {
        let numbers = self.numbers.into_iter();
        let product =
            numbers.reduce(|a, b| Expr::new(Op::Arithmetic(Arithmetic::Multiply), vec![a, b]));
        let value = product.or_else(|| self.tests.pop());
        let mut value = value.unwrap_or_else(|| constant(Scalar::Number(1.0)));
        for test in self.tests.into_iter().rev() {
            value = Expr::new(Op::Choose, vec![test, value, constant(Scalar::Number(0.0))]);
        }
        value
    }
}

/// The test that `value` is at this level.
pub fn equals(value: &Expr, level: &Scalar) -> Expr {
    let (op, operands) = match level {
        Scalar::Boolean(true) => return value.clone(),
        Scalar::Boolean(false) => (Op::Not, vec![value.clone()]),
        _ => (
            Op::Compare(Comparison::Equal),
            vec![value.clone(), constant(level.clone())],
        ),
    };
    Expr {
        op,
        operands,
        at: value.at,
    }
}

/// What one variable puts in a term's columns.
fn parts(variable: &Variable, levels: &[Scalar], has_a_baseline: bool) -> Vec<Product> {
    let Variable { name, value, .. } = variable;
    if variable.factor.is_none() {
        return vec![Product {
            names: vec![name.clone()],
            tests: Vec::new(),
            numbers: vec![value.clone()],
        }];
    }
    let mark = if has_a_baseline { "T." } else { "" };
    let shown = levels.iter().skip(usize::from(has_a_baseline));
    let parts = shown.map(|level| Product {
        names: vec![format!("{name}[{mark}{}]", label(level))],
        tests: vec![equals(value, level)],
        numbers: Vec::new(),
    });
    parts.collect()
}

/// As Python prints it.
fn label(level: &Scalar) -> String {
    match level {
        Scalar::Boolean(true) => "True".into(),
        Scalar::Boolean(false) => "False".into(),
        Scalar::Number(x) if x.fract() == 0.0 && x.abs() < 1e16 => format!("{x:.1}"),
        Scalar::Number(x) => number_text(*x),
        Scalar::Text(text) => text.clone(),
        Scalar::Null => "NA".into(),
    }
}
