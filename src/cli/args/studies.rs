//! The flags of the commands that fit a model, or make curves or a Table 1.

use clap::{Args, ValueEnum};

use super::asking::{Asking, Target};

#[derive(Args)]
pub struct Fit {
    #[command(flatten)]
    pub target: Target,
    /// As in R, such as 'I(num > 0) ~ age * sex + C(cp)'. 'Surv(time, event) ~ ..' is a Cox model
    pub formula: String,
    /// The outcome's distribution
    #[arg(long, value_enum, default_value = "gaussian")]
    pub family: Family,
    /// Weigh each row by this column or expression
    #[arg(long, value_name = "WEIGHT")]
    pub weights: Option<String>,
    /// Give robust (sandwich) standard errors
    #[arg(long)]
    pub robust: bool,
    /// Fit each site by itself, and combine those fits by meta-analysis. It implies --all
    #[arg(long)]
    pub meta: bool,
    /// How a Cox model treats events at the same time
    #[arg(long, value_enum, default_value = "efron")]
    pub ties: Ties,
    #[command(flatten)]
    pub study: Study,
}

#[derive(Args)]
pub struct Survival {
    #[command(flatten)]
    pub target: Target,
    /// Such as 'Surv(time, event) ~ arm', or '~ 1' on the right for one curve
    pub formula: String,
    /// The times at which to give each curve
    #[arg(long, value_name = "T,T", value_delimiter = ',')]
    pub at: Vec<f64>,
    #[command(flatten)]
    pub study: Study,
}

#[derive(Args)]
pub struct Table1 {
    #[command(flatten)]
    pub target: Target,
    /// Compare the groups of this column, or the two sides of a condition in SQL
    #[arg(long, value_name = "COLUMN")]
    pub by: Option<String>,
    /// The columns to describe, and pay for [default: all that are not forbidden]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub columns: Option<Vec<String>>,
    /// Count these columns of numbers by level
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub categorical: Vec<String>,
    /// Average these columns of numbers, however few their levels
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub continuous: Vec<String>,
    #[command(flatten)]
    pub study: Study,
}

/// What the three have in common.
#[derive(Args)]
pub struct Study {
    /// Only the rows that pass this condition
    #[arg(long = "where", value_name = "SQL", allow_hyphen_values = true)]
    pub filter: Option<String>,
    #[command(flatten)]
    pub asking: Asking,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Family {
    #[value(alias = "linear")]
    Gaussian,
    #[value(alias = "logistic")]
    Binomial,
    Poisson,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Ties {
    Efron,
    Breslow,
}
