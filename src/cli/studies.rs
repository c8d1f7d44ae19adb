//! `liop fit`, `liop survival` and `liop table1`: from their flags to the study that is sent.

use super::args;
use super::run::{ask, names};
use super::shell::{Failure, Shell};
use crate::base::logic::Query;
use crate::study::{Family, Fit, Survival, Table1, Ties};

pub async fn fit(shell: &Shell, mut flags: args::Fit) -> Result<(), Failure> {
    let fit = Fit {
        formula: flags.formula,
        family: match flags.family {
            args::Family::Gaussian => Family::Gaussian,
            args::Family::Binomial => Family::Binomial,
            args::Family::Poisson => Family::Poisson,
        },
        weights: flags.weights,
        robust: flags.robust,
        meta: flags.meta,
        ties: match flags.ties {
            args::Ties::Efron => Ties::Efron,
            args::Ties::Breslow => Ties::Breslow,
        },
        filter: flags.study.filter,
    };
    flags.study.asking.all |= flags.meta;
    let query = Query::new(fit.into());
    ask(shell, &flags.target, &flags.study.asking, query).await
}

pub async fn survival(shell: &Shell, flags: args::Survival) -> Result<(), Failure> {
    let curves = Survival {
        formula: flags.formula,
        at: flags.at,
        filter: flags.study.filter,
    };
    let query = Query::new(curves.into());
    ask(shell, &flags.target, &flags.study.asking, query).await
}

pub async fn table1(shell: &Shell, flags: args::Table1) -> Result<(), Failure> {
    let table = Table1 {
        by: flags.by,
        columns: flags.columns.as_deref().map(names),
        categorical: names(&flags.categorical),
        continuous: names(&flags.continuous),
        filter: flags.study.filter,
    };
    let query = Query::new(table.into());
    ask(shell, &flags.target, &flags.study.asking, query).await
}
