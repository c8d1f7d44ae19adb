//! What private mode can estimate. Each statistic names one of these, or says what to ask instead.

#[derive(Clone, Copy, PartialEq)]
pub enum Estimand<'a> {
    Count,
    Sum,
    Mean,
    Variance,
    Stddev,
    Quantile(f64),
    /// With its edges.
    Histogram(&'a [f64]),
    /// A linear model, with the names of its terms.
    Line(&'a [String]),
}
