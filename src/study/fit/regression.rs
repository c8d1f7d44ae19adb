//! A model as it is compiled, and the plan that fits it once its factors' levels are known.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::levels::{Levels, stratum};
use crate::base::error::{Error, Result};
use crate::base::schema::Scalar;
use crate::base::shape::{SITE, Shape};
use crate::base::util::clipped;
use crate::query::formula::{self, Column, Formula};
use crate::query::sql::condition;
use crate::query::{Expr, MAX_NAME_CHARS, Measure, Model, Parameter, Plan};
use crate::stats::fit::MAX_TERMS;
use crate::study::data::metric;
use crate::study::request::{Family, Fit, Ties};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Regression {
    pub(super) formula: Formula,
    pub(super) family: Family,
    pub(super) weights: Option<Expr>,
    pub(super) is_robust: bool,
    pub(super) is_meta: bool,
    /// A consortium gives each site's own fit as a group of the joined table.
    groups_by_site: bool,
    pub(super) ties: Ties,
    pub(super) filter: Option<Expr>,
    /// On private data no plan can be spent on levels, so these are its factors' declared ones.
    pub(super) declared: BTreeMap<String, Vec<Scalar>>,
}

/// A fit's plan, with the columns that are its terms.
pub struct Design {
    pub plan: Plan,
    pub columns: Vec<Column>,
}

impl Regression {
    pub fn compile(request: &Fit, shape: &Shape) -> Result<Self> {
        let weights = request.weights.as_deref().map(|text| weights(text, shape));
        let filter = request.filter.as_deref().map(|text| condition(text, shape));
        let mut regression = Self {
            formula: Formula::read(&request.formula, &shape.columns)?,
            family: request.family,
            weights: weights.transpose()?,
            is_robust: request.robust,
            is_meta: request.meta,
            groups_by_site: request.meta && shape.is_joined,
            ties: request.ties,
            filter: filter.transpose()?,
            declared: BTreeMap::new(),
        };
        regression.check().map_err(Error::invalid)?;
        regression.check_outcome(shape)?;
        if shape.is_private {
            regression.prepare_private(shape)?;
        }
        Ok(regression)
    }

    pub fn columns(&self) -> BTreeSet<String> {
        let others = self.weights.iter().chain(&self.filter);
        let all = self.formula.expressions().chain(others);
        let site = self.groups_by_site.then_some(SITE);
        let names = all.flat_map(Expr::base_columns).chain(site);
        names.map(String::from).collect()
    }

    pub(super) fn is_cox(&self) -> bool {
        self.formula.time.is_some()
    }

    pub(super) fn has_intercept(&self) -> bool {
        self.formula.has_intercept && !self.is_cox()
    }

    pub(super) fn design(&self, levels: &Levels) -> Result<Design> {
        let formula = levels.applied_to(&self.formula);
        let columns = formula.design(&levels.of_variables, MAX_TERMS)?;
        if columns.is_empty() && !self.has_intercept() {
            return Err(Error::invalid(
                "this model has no coefficient, as each of its factors has one level; add a term",
            ));
        }
        let strata = stratum(&formula.strata, &levels.of_strata);
        let model = Model {
            terms: columns.iter().enumerate().map(plan_name).collect(),
            intercept: self.has_intercept(),
            offset: formula.offset.is_some(),
            weights: self.weights.is_some(),
            strata: strata.is_some(),
            time: self.is_cox(),
            robust: self.is_robust,
            breslow: self.ties == Ties::Breslow,
        };
        let mut arguments: Vec<_> = columns.iter().map(|it| it.value.clone()).collect();
        let others = [formula.offset, self.weights.clone(), strata, formula.time];
        arguments.extend(others.into_iter().flatten().chain([formula.outcome]));
        let name = match self.family {
            _ if self.is_cox() => "cox",
            Family::Gaussian => "gaussian",
            Family::Binomial => "logistic",
            Family::Poisson => "poisson",
        };
        let measure = Measure {
            name: name.into(),
            parameter: Some(Parameter::Model(model)),
        };
        let plan = Plan {
            filters: self.filter.iter().cloned().collect(),
            metrics: vec![metric("fit", measure, arguments)],
            ..Plan::default()
        };
        Ok(Design { plan, columns })
    }

    /// The name of each coefficient.
    pub(super) fn names(&self, design: &Design) -> Vec<String> {
        let intercept = self.has_intercept().then(|| "Intercept".to_owned());
        let terms = design.columns.iter().map(|column| column.name.clone());
        intercept.into_iter().chain(terms).collect()
    }

    /// A site would charge for such a fit, and could not say why it withheld it.
    fn check_outcome(&self, shape: &Shape) -> Result<()> {
        let Some(name) = self.formula.outcome.column() else {
            return Ok(());
        };
        let mut levels = shape.levels.get(name).into_iter().flatten();
        let is_no_flag = levels.any(|it| matches!(*it, Scalar::Number(x) if x != 0.0 && x != 1.0));
        if self.family == Family::Binomial && self.filter.is_none() && is_no_flag {
            return Err(Error::invalid(format!(
                "a logistic model's outcome is 0 or 1, and `{name}` has other values; write a \
                 test, such as I({name} > 0)"
            )));
        }
        Ok(())
    }

    fn check(&self) -> Result<(), &'static str> {
        if self.is_cox() && self.family != Family::Gaussian {
            return Err("a model of Surv(time, event) is a Cox model, and takes no family");
        }
        if !self.is_cox() && (!self.formula.strata.is_empty() || self.ties != Ties::Efron) {
            return Err("only a model of Surv(time, event) has strata or ties");
        }
        if self.formula.terms.is_empty() && !self.has_intercept() {
            return Err("this model has no coefficient; put a term on the right of the `~`");
        }
        Ok(())
    }
}

fn weights(text: &str, shape: &Shape) -> Result<Expr> {
    let expr = match shape.columns.field(text) {
        Some(_) if !text.contains('`') => formula::number(&format!("`{text}`"), &shape.columns),
        _ => formula::number(text, &shape.columns),
    };
    expr.map_err(|error| error.about("the weights"))
}

/// A term's name as a plan may have it: short, and like no other.
fn plan_name((at, column): (usize, &Column)) -> String {
    clipped(&format!("{}. {}", at + 1, column.name), MAX_NAME_CHARS)
}
