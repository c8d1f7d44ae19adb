//! The statistics, one to a file. To add one, write its file and give it a line here.

use super::erased::{AnyStatistic, Erased};

macro_rules! statistics {
    ($($file:ident::$statistic:ident,)*) => {
        $(mod $file;)*

        /// In the order in which lists of them are shown.
        pub static ALL: &[&dyn AnyStatistic] = &[$(&Erased::<$file::$statistic>::INSTANCE),*];
    };
}

statistics! {
    count::Count,
    count_distinct::CountDistinct,
    sum::Sum,
    mean::Mean,
    variance::Variance,
    stddev::Stddev,
    skewness::Skewness,
    min::Min,
    max::Max,
    quantile::Quantile,
    histogram::Histogram,
    correlation::Correlation,
    linear::Linear,
    logistic::Logistic,
}

mod cox;
mod gaussian;
mod kaplan_meier;
mod log_rank;
mod poisson;
mod pooled_quantile;
mod ranks;

/// Only a study or a pooled query asks for these. A plan's text cannot name them.
pub static UNLISTED: &[&dyn AnyStatistic] = &[
    &Erased::<pooled_quantile::PooledQuantile>::INSTANCE,
    &Erased::<ranks::Ranks>::INSTANCE,
    &Erased::<gaussian::Gaussian>::INSTANCE,
    &Erased::<poisson::Poisson>::INSTANCE,
    &Erased::<cox::Cox>::INSTANCE,
    &Erased::<log_rank::LogRank>::INSTANCE,
    &Erased::<kaplan_meier::KaplanMeier>::INSTANCE,
];
