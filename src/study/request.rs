//! What an analyst asks for, and the text as which that travels.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};
use crate::base::logic::Logic;
use crate::base::today;

/// A model by formula, as in R. With `Surv(time, event)` on the left it is a Cox model.
///
/// ```
/// # use liop::{Family, Fit, Query};
/// let fit = Fit::new("I(num > 0) ~ age * sex + C(cp)").family(Family::Binomial);
/// let query = Query::new(fit.filter("age >= 40").into());
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fit {
    pub(crate) formula: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) family: Family,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) weights: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) robust: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) meta: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) ties: Ties,
    #[serde(default, rename = "where", skip_serializing_if = "is_default")]
    pub(crate) filter: Option<String>,
}

/// The distribution of a model's outcome.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Family {
    /// A number: linear regression.
    #[default]
    Gaussian,
    /// 0 or 1: logistic regression.
    Binomial,
    /// A count, with a log link.
    Poisson,
}

/// How a Cox model treats events at the same time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Ties {
    /// As R does.
    #[default]
    Efron,
    /// As SAS and Stata do.
    Breslow,
}

/// Kaplan-Meier curves and the log-rank test.
///
/// ```
/// # use liop::{Query, Survival};
/// let curves = Survival::new("Surv(time, event) ~ arm").at([365.0, 730.0]);
/// let query = Query::new(curves.into());
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Survival {
    pub(crate) formula: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) at: Vec<f64>,
    #[serde(default, rename = "where", skip_serializing_if = "is_default")]
    pub(crate) filter: Option<String>,
}

/// The first table of a paper: each column described, by group, with the usual tests.
///
/// ```
/// # use liop::{Query, Table1};
/// let table = Table1::new().by("num > 0").columns(["age", "sex", "cp"]);
/// let query = Query::new(table.into());
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table1 {
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) by: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) columns: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) categorical: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) continuous: Vec<String>,
    #[serde(default, rename = "where", skip_serializing_if = "is_default")]
    pub(crate) filter: Option<String>,
}

impl Fit {
    /// A linear model.
    pub fn new(formula: impl Into<String>) -> Self {
        Self {
            formula: formula.into(),
            ..Self::default()
        }
    }

    /// Sets the outcome's distribution.
    pub fn family(mut self, family: Family) -> Self {
        self.family = family;
        self
    }

    /// Weighs each row by a column, or by an expression.
    pub fn weights(mut self, weights: impl Into<String>) -> Self {
        self.weights = Some(weights.into());
        self
    }

    /// Asks for robust standard errors.
    pub fn robust(mut self) -> Self {
        self.robust = true;
        self
    }

    /// Fits each site by itself, and combines those fits by meta-analysis.
    pub fn meta(mut self) -> Self {
        self.meta = true;
        self
    }

    /// Sets how a Cox model treats tied events.
    pub fn ties(mut self, ties: Ties) -> Self {
        self.ties = ties;
        self
    }

    /// Keeps the rows that pass a condition in SQL.
    pub fn filter(mut self, condition: impl Into<String>) -> Self {
        self.filter = Some(today::added_to(&condition.into()));
        self
    }
}

impl Survival {
    /// A curve for each group on the formula's right, or with `~ 1` one for all.
    pub fn new(formula: impl Into<String>) -> Self {
        Self {
            formula: formula.into(),
            ..Self::default()
        }
    }

    /// Sets the times at which each curve is given.
    pub fn at(mut self, times: impl IntoIterator<Item = f64>) -> Self {
        self.at = times.into_iter().collect();
        self
    }

    /// Keeps the rows that pass a condition in SQL.
    pub fn filter(mut self, condition: impl Into<String>) -> Self {
        self.filter = Some(today::added_to(&condition.into()));
        self
    }
}

impl Table1 {
    /// Every column that can be described, in one group.
    pub fn new() -> Self {
        Self::default()
    }

    /// Groups by a column, or by a condition in SQL.
    pub fn by(mut self, group: impl Into<String>) -> Self {
        self.by = Some(group.into());
        self
    }

    /// Names the columns to describe, which are charged.
    pub fn columns(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.columns = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Has these columns of numbers counted by level.
    pub fn categorical(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.categorical = names.into_iter().map(Into::into).collect();
        self
    }

    /// Has these columns of numbers averaged, however few their levels.
    pub fn continuous(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.continuous = names.into_iter().map(Into::into).collect();
        self
    }

    /// Keeps the rows that pass a condition in SQL.
    pub fn filter(mut self, condition: impl Into<String>) -> Self {
        self.filter = Some(today::added_to(&condition.into()));
        self
    }
}

impl From<Fit> for Logic {
    fn from(fit: Fit) -> Self {
        written("fit", &fit)
    }
}

impl From<Survival> for Logic {
    fn from(survival: Survival) -> Self {
        written("survival", &survival)
    }
}

impl From<Table1> for Logic {
    fn from(table: Table1) -> Self {
        written("table1", &table)
    }
}

/// A request, from the text that it travelled as.
pub(super) fn read<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text)
        .map_err(|cause| Error::invalid(format!("the study's settings cannot be read: {cause}")))
}

/// One setting to a line, as a steward will read it.
fn written(kind: &str, request: &impl Serialize) -> Logic {
    let text = serde_json::to_string_pretty(request).unwrap_or_default();
    Logic::of_study(kind, &text)
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
