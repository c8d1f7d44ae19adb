//! Which statistic a metric asks for. It is only a name here; `stats` knows what each name means.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::model::{Layout, Model};

/// As JSON it is `"mean"`, or with a parameter `{"quantile": 0.5}`. It stands in saved receipts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Saved", into = "Saved")]
pub struct Measure {
    pub name: String,
    pub parameter: Option<Parameter>,
}

/// The part of a metric that does not depend on the row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Parameter {
    Number(f64),
    /// The names of a fit's terms. An empty list reads as this.
    Names(Vec<String>),
    Numbers(Vec<f64>),
    Model(Model),
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Saved {
    Bare(String),
    WithParameter(BTreeMap<String, Parameter>),
}

impl Measure {
    pub fn named(name: &str) -> Self {
        Self {
            name: name.into(),
            parameter: None,
        }
    }

    /// Its parameter, if that is one number. Else NaN, which no check accepts.
    pub fn number(&self) -> f64 {
        match self.parameter {
            Some(Parameter::Number(x)) => x,
            _ => f64::NAN,
        }
    }

    pub fn numbers(&self) -> &[f64] {
        match &self.parameter {
            Some(Parameter::Numbers(numbers)) => numbers,
            _ => &[],
        }
    }

    pub fn terms(&self) -> &[String] {
        match &self.parameter {
            Some(Parameter::Names(terms) | Parameter::Model(Model { terms, .. })) => terms,
            _ => &[],
        }
    }

    pub fn model(&self) -> Option<&Model> {
        match &self.parameter {
            Some(Parameter::Model(model)) => Some(model),
            _ => None,
        }
    }

    /// Which argument is what, if it is a fit.
    pub fn layout(&self) -> Layout {
        let plain = Layout::plain(self.terms().len());
        self.model().map_or(plain, Model::layout)
    }

    /// About how many numbers its result has.
    pub fn size(&self) -> usize {
        self.numbers().len().max(self.terms().len() + 1)
    }
}

impl TryFrom<Saved> for Measure {
    type Error = &'static str;

    fn try_from(saved: Saved) -> Result<Self, Self::Error> {
        match saved {
            Saved::Bare(name) => Ok(Self {
                name,
                parameter: None,
            }),
            Saved::WithParameter(mut entries) => match entries.pop_first() {
                Some((name, parameter)) if entries.is_empty() => Ok(Self {
                    name,
                    parameter: Some(parameter),
                }),
                _ => Err("a measure has one name"),
            },
        }
    }
}

impl From<Measure> for Saved {
    fn from(measure: Measure) -> Self {
        match measure.parameter {
            None => Self::Bare(measure.name),
            Some(parameter) => Self::WithParameter([(measure.name, parameter)].into()),
        }
    }
}
