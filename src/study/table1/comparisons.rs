//! The tests of a Table 1. Each gives nothing where it is not defined, as for one group.

use statrs::distribution::{ChiSquared, ContinuousCDF, FisherSnedecor, Normal, StudentsT};

use crate::stats::ranks::Sample;

/// Its p-value is as good as 0, and the distribution cannot take one that overflows.
const HUGE: f64 = 1e150;

/// How many times its usual error an approximate rank test is taken to be off, at most.
const ERRORS_ALLOWED_FOR: f64 = 4.0;

pub struct Comparison {
    pub test: &'static str,
    pub statistic: f64,
    /// For an analysis of variance, between the groups.
    pub df: Option<f64>,
    pub p: f64,
    /// For a rank test: how many values share a value's rank, on average.
    tied: f64,
}

impl Comparison {
    /// The p-values between which that of a rank test lies, if each rank may be off by `within`
    /// percentiles. The errors mostly cancel, so the test's z moves by about that share of 1.
    /// It moves more where values are tied, as a misplaced one then passes many others.
    pub fn likely_range(&self, within: f64) -> Option<[f64; 2]> {
        let slack = (ERRORS_ALLOWED_FOR + self.tied.sqrt()) * within / 100.0;
        let df = self.df.unwrap_or(1.0);
        let z = match self.df {
            Some(_) => self.statistic.sqrt(),
            None => -Normal::standard().inverse_cdf(finite(self.p / 2.0)?.clamp(1e-300, 0.5)),
        };
        let p_at = |z: f64| Some(chi_square(self.test, z.max(0.0).powi(2), df)?.p);
        Some([p_at(z + slack)?.min(self.p), p_at(z - slack)?.max(self.p)])
    }
}

pub struct Moments {
    pub n: f64,
    pub mean: f64,
    pub deviation: f64,
}

/// Pearson's, with no correction. `counts` has a list of the levels' counts for each group.
pub fn of_counts(counts: &[Vec<f64>]) -> Option<Comparison> {
    let groups: Vec<f64> = counts.iter().map(|group| group.iter().sum()).collect();
    let all: f64 = groups.iter().sum();
    let mut statistic = 0.0;
    let mut levels = 0.0_f64;
    for level in 0..counts.first()?.len() {
        let total: f64 = counts.iter().map(|group| group[level]).sum();
        if total == 0.0 {
            continue;
        }
        levels += 1.0;
        for (group, size) in counts.iter().zip(&groups).filter(|(_, size)| **size > 0.0) {
            let expected = total * size / all;
            statistic += (group[level] - expected).powi(2) / expected;
        }
    }
    let filled = groups.iter().filter(|size| **size > 0.0).count() as f64;
    chi_square(
        "chi_square",
        statistic,
        (levels - 1.0).max(0.0) * (filled - 1.0),
    )
}

/// Welch's t of the second group less the first, or of more the one-way analysis of variance.
pub fn of_means(groups: &[Moments]) -> Option<Comparison> {
    if let [first, second] = groups {
        let [a, b] = [first, second].map(|group| group.deviation.powi(2) / group.n);
        let statistic = finite((second.mean - first.mean) / (a + b).sqrt())?;
        let df = finite((a + b).powi(2) / (a * a / (first.n - 1.0) + b * b / (second.n - 1.0)))?;
        return Some(Comparison {
            test: "welch",
            statistic,
            df: Some(df),
            p: 2.0 * StudentsT::new(0.0, 1.0, df).ok()?.sf(statistic.abs()),
            tied: 1.0,
        });
    }
    let n: f64 = groups.iter().map(|group| group.n).sum();
    let mean = groups.iter().map(|it| it.n * it.mean).sum::<f64>() / n;
    let mut between = 0.0;
    let mut within = 0.0;
    for group in groups {
        between += group.n * (group.mean - mean).powi(2);
        within += (group.n - 1.0) * group.deviation.powi(2);
    }
    let df = groups.len() as f64 - 1.0;
    let residual = finite(n - df - 1.0)?;
    let statistic = finite(between / df / (within / residual))?;
    Some(Comparison {
        test: "anova",
        statistic,
        df: Some(df),
        p: FisherSnedecor::new(df, residual)
            .ok()?
            .sf(statistic.min(HUGE)),
        tied: 1.0,
    })
}

/// Mann and Whitney's U of the second group, or of more groups Kruskal and Wallis's H. Both allow
/// for ties, and the first for continuity.
pub fn of_ranks(groups: &[Sample]) -> Option<Comparison> {
    let all = Sample::of_points(groups.iter().flat_map(|group| group.0.clone()).collect());
    let n = all.size();
    let mut mid_ranks = Vec::new();
    let mut passed = 0.0;
    let mut ties = 0.0;
    for &(_, weight) in &all.0 {
        mid_ranks.push(passed + (weight + 1.0) / 2.0);
        passed += weight;
        ties += f64::max(weight.powi(3) - weight, 0.0);
    }
    let tied = all.0.iter().map(|(_, weight)| weight * weight).sum::<f64>() / n;
    let untied = 1.0 - ties / (n.powi(3) - n);
    let rank_sum = |group: &Sample| -> f64 {
        let ranked = group.0.iter().map(|&(value, weight)| {
            let at = all.0.partition_point(|(other, _)| *other < value);
            weight * mid_ranks.get(at).copied().unwrap_or(f64::NAN)
        });
        ranked.sum()
    };
    if let [first, second] = groups {
        let pairs = first.size() * second.size();
        let statistic = rank_sum(second) - second.size() * (second.size() + 1.0) / 2.0;
        let distance = f64::max((statistic - pairs / 2.0).abs() - 0.5, 0.0);
        let z = finite(distance / (pairs * (n + 1.0) / 12.0 * untied).sqrt())?;
        return Some(Comparison {
            test: "mann_whitney",
            statistic,
            df: None,
            p: 2.0 * Normal::standard().sf(z),
            tied,
        });
    }
    let spread = groups.iter().map(|group| {
        let mean_rank = rank_sum(group) / group.size();
        group.size() * (mean_rank - (n + 1.0) / 2.0).powi(2)
    });
    let statistic = 12.0 / (n * (n + 1.0)) * spread.sum::<f64>() / untied;
    let test = chi_square("kruskal_wallis", statistic, groups.len() as f64 - 1.0)?;
    Some(Comparison { tied, ..test })
}

fn chi_square(test: &'static str, statistic: f64, df: f64) -> Option<Comparison> {
    Some(Comparison {
        test,
        statistic,
        df: Some(df),
        p: ChiSquared::new(df).ok()?.sf(finite(statistic)?),
        tied: 1.0,
    })
}

fn finite(x: f64) -> Option<f64> {
    x.is_finite().then_some(x)
}
