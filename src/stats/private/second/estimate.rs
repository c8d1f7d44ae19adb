//! The estimates of one metric in one group, and what a reader should know of them.
//!
//! This is post-processing: it sees no row.

use std::collections::BTreeSet;

use super::knots::KNOTS;
use super::layout::Layout;
use super::pool::Pool;
use super::tally::least_bin;
use super::{fits, powers, quantiles};
use crate::stats::notes::Note;
use crate::stats::private::estimand::{Estimand, Estimate};

/// One for each of the metric's numbers.
pub fn estimate(metric: &str, pool: &Pool, notes: &mut BTreeSet<Note>) -> Vec<Estimate> {
    if pool.sites.is_empty() {
        return vec![Estimate::UNKNOWN; pool.estimand.numbers()];
    }
    let estimates = match pool.estimand {
        Estimand::Count | Estimand::People => {
            vec![size(pool)]
        }
        Estimand::Histogram(edges) => (0..=edges.len()).map(|at| bin(pool, at)).collect(),
        Estimand::Sum => vec![powers::sum(pool)],
        Estimand::Mean => vec![powers::mean(pool)],
        Estimand::Variance => vec![powers::variance(pool)],
        Estimand::Stddev => vec![powers::variance(pool).map(f64::sqrt)],
        Estimand::Quantile(q) => vec![quantiles::quantile(pool, q)],
        Estimand::Correlation => fits::fit(pool),
        Estimand::Line(_) | Estimand::Logistic(_) => {
            [vec![count(pool, fits::rows(pool).round())], fits::fit(pool)].concat()
        }
    };
    notes.extend(why_open(metric, pool, &estimates));
    notes.extend(what_was_cut(metric, pool));
    estimates
}

fn count(pool: &Pool, noisy: f64) -> Estimate {
    let margin = pool.margin().round();
    let high = noisy + margin + pool.unseen_in_a_total();
    Estimate::new(noisy, [noisy - margin, high]).map(|x| x.max(0.0))
}

/// A group that only just passed its threshold may have been lifted there from any size. Where rows
/// are people, its count is the very draw that passed.
fn size(pool: &Pool) -> Estimate {
    let mut estimate = count(pool, pool.sites.iter().map(|site| site.noisy[0]).sum());
    for site in &pool.sites {
        let is_the_draw = site.tally.left_out.is_none() || pool.estimand == Estimand::People;
        if is_the_draw && site.noisy[0] < site.tally.hidden_rows {
            estimate.low = (estimate.low - site.noisy[0].max(0.0)).max(0.0);
        }
    }
    estimate
}

fn bin(pool: &Pool, at: usize) -> Estimate {
    let mut estimate = count(pool, pool.sites.iter().map(|site| site.noisy[at]).sum());
    for site in pool.sites.iter().filter(|site| site.noisy[at] == 0.0) {
        estimate.high += least_bin(site.noise);
    }
    estimate
}

fn why_open(metric: &str, pool: &Pool, estimates: &[Estimate]) -> Option<Note> {
    let last = estimates.last()?;
    if last.low.is_finite() && last.high.is_finite() {
        return None;
    }
    let metric = metric.into();
    if pool.sites[0].tally.layout.is_of_fit() && !fits::is_cut(pool) {
        Some(Note::Swamped { metric })
    } else if last.value.is_nan() {
        Some(Note::NoBoundsFound { metric })
    } else if matches!(pool.sites[0].tally.layout, Layout::Drawn(_)) {
        Some(Note::FewBeyond { metric })
    } else {
        // Noise alone opens an end once in a long while, and that needs no note.
        let has_knots = pool
            .sites
            .iter()
            .any(|site| !site.knots()[0].weights.is_empty());
        (!has_knots || pool.has_found_bounds() || is_clamped(pool)).then_some(Note::Open { metric })
    }
}

fn is_clamped(pool: &Pool) -> bool {
    let sides = pool.sites.iter().flat_map(|site| site.knots());
    sides
        .filter(|side| !side.weights.is_empty())
        .any(|side| (0..KNOTS).any(|knot| side.is_beyond_doubt(knot)))
}

fn what_was_cut(metric: &str, pool: &Pool) -> Vec<Note> {
    let mut notes = Vec::new();
    if is_clamped(pool) {
        notes.push(Note::Clamped {
            metric: metric.into(),
        });
    }
    if pool
        .sites
        .iter()
        .any(|site| powers::failed_blocks(site, 1e-6) > 0.0)
    {
        notes.push(Note::FailedBlocks {
            metric: metric.into(),
        });
    }
    if pool.estimand == Estimand::People && pool.sites.len() > 1 {
        notes.push(Note::PeopleAtEachSite {
            metric: metric.into(),
        });
    }
    for left_out in pool.sites.iter().filter_map(|site| site.tally.left_out) {
        notes.push(Note::Capped {
            rows_per_person: left_out.rows_per_person,
        });
        if left_out.rows > 0.0 {
            notes.push(Note::LeftOut {
                rows: left_out.rows as u64,
                rows_per_person: left_out.rows_per_person,
            });
        }
    }
    notes
}
