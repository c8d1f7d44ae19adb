//! The levels of a model's factors, which may differ from site to site.

use crate::base::error::Result;
use crate::base::schema::Scalar;
use crate::base::shape::SITE;
use crate::query::formula::{Formula, Variable, constant};
use crate::query::{Arithmetic, Expr, Measure, Op, Plan};
use crate::stats::fit::MAX_TERMS;
use crate::study::answer::Answer;
use crate::study::data::{Data, metric};

const MAX_STRATA: usize = 256;

/// Each list has the reference first. That of a number is empty.
#[derive(Clone, Default)]
pub struct Levels {
    pub of_variables: Vec<Vec<Scalar>>,
    pub of_strata: Vec<Vec<Scalar>>,
    /// The places of the variables that may have other levels too.
    pub open: Vec<usize>,
}

#[derive(Default)]
struct Found {
    levels: Vec<Scalar>,
    /// Some levels may be too rare at every site to be named.
    is_open: bool,
}

impl Levels {
    pub fn ask(formula: &Formula, filter: Option<&Expr>, data: &mut Data) -> Result<Self> {
        let mut levels = Self::default();
        for (at, variable) in formula.variables.iter().enumerate() {
            let found = Found::ask(variable, filter, MAX_TERMS + 1, data)?;
            levels.of_variables.push(found.levels);
            levels.open.extend(found.is_open.then_some(at));
        }
        for variable in &formula.strata {
            let found = Found::ask(variable, filter, MAX_STRATA, data)?;
            levels.of_strata.push(found.levels);
        }
        Ok(levels)
    }

    /// The formula, with a row's value missing where its level is not among these.
    pub fn applied_to(&self, formula: &Formula) -> Formula {
        let mut formula = formula.clone();
        for &at in &self.open {
            formula.variables[at].keep_to(&self.of_variables[at]);
        }
        formula
    }
}

impl Found {
    fn ask(
        variable: &Variable,
        filter: Option<&Expr>,
        most: usize,
        data: &mut Data,
    ) -> Result<Self> {
        let mut found = Self::default();
        let Some(factor) = &variable.factor else {
            return Ok(found);
        };
        if factor.levels.is_none() {
            let tests = filter.map_or(Vec::new(), conjuncts);
            found = Self::of(data.ask(&count_by(variable, &tests))?);
            // A level that few have among these rows may be common in the whole table.
            let columns = variable.value.columns();
            let mut own = tests.clone();
            own.retain(|test| test.columns().is_subset(&columns));
            if found.is_open && own.len() < tests.len() {
                let wider = Self::of(data.ask(&count_by(variable, &own))?);
                if wider.levels.len() <= most {
                    found = wider;
                }
            }
        }
        // A site that is too small to count is still a level, so that it is left out by name.
        let sites: Vec<_> = data.sites().iter().cloned().map(Scalar::Text).collect();
        let are_sites = found.levels.iter().all(|level| sites.contains(level));
        if found.is_open && are_sites && variable.value.column() == Some(SITE) {
            found = Self {
                levels: sites,
                is_open: false,
            };
        }
        found.levels = variable.levels(found.levels)?;
        let Variable { name, value, .. } = variable;
        match found.levels.len() {
            0 => Err(value.at.error(format!(
                "no level of `{name}` has enough people to be named. Use it as a number, or widen \
                 the condition"
            ))),
            count if count > most => Err(value.at.error(format!(
                "`{name}` has {count} levels, and may have {most}. Merge some with ifelse(..) or \
                 cut(..)"
            ))),
            _ => Ok(found),
        }
    }

    fn of(answer: Answer) -> Self {
        let keys = answer.rows.into_iter().flat_map(|row| row.key);
        Self {
            levels: keys.filter(|key| *key != Scalar::Null).collect(),
            is_open: answer.may_lack_groups,
        }
    }
}

/// A number that is the same for the rows of one stratum, and missing for a row in none.
pub fn stratum(strata: &[Variable], levels: &[Vec<Scalar>]) -> Option<Expr> {
    let mut unit = 1.0;
    let mut digits = Vec::new();
    for (variable, levels) in strata.iter().zip(levels) {
        let place = place_among(&variable.value, levels, 0.0, unit);
        digits.push(choice(
            &variable.value,
            levels,
            place,
            constant(Scalar::Null),
        ));
        unit *= levels.len() as f64;
    }
    let digits = digits.into_iter();
    digits.reduce(|a, b| Expr::new(Op::Arithmetic(Arithmetic::Add), vec![a, b]))
}

/// `first`, and a `unit` more for each later level. It halves the list, to keep the tree shallow.
fn place_among(value: &Expr, levels: &[Scalar], first: f64, unit: f64) -> Expr {
    if levels.len() < 2 {
        return constant(Scalar::Number(first));
    }
    let (lower, upper) = levels.split_at(levels.len() / 2);
    let middle = first + unit * lower.len() as f64;
    let yes = place_among(value, lower, first, unit);
    choice(value, lower, yes, place_among(value, upper, middle, unit))
}

fn choice(value: &Expr, levels: &[Scalar], yes: Expr, no: Expr) -> Expr {
    let test = Expr::new(Op::OneOf(levels.to_vec()), vec![value.clone()]);
    Expr::new(Op::Choose, vec![test, yes, no])
}

fn count_by(variable: &Variable, tests: &[&Expr]) -> Plan {
    Plan {
        filters: tests.iter().copied().cloned().collect(),
        keys: vec![("level".into(), variable.value.clone())],
        metrics: vec![metric("people", Measure::named("count"), Vec::new())],
        ..Plan::default()
    }
}

fn conjuncts(test: &Expr) -> Vec<&Expr> {
    match test.op {
        Op::And => test.operands.iter().flat_map(conjuncts).collect(),
        _ => vec![test],
    }
}
