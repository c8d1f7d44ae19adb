//! The times at which a site may cut its curve, and the order in which it tries them.

use std::collections::BTreeSet;

/// Into how many parts each interval between the asked times may be cut.
const PARTS: usize = 16;
/// After the last asked time the edges go on, to find a median, while time doubles so often.
const DOUBLINGS: usize = 6;

/// They follow from the asked times alone, and are the same at every site.
pub struct Edges {
    /// In order. An interval holds the time at its end, and not that at its start.
    pub times: Vec<f64>,
    /// The places of those that were asked for.
    pub asked: Vec<usize>,
}

/// An edge, and the nearest on each side that are shown already. Each is a place among the edges.
#[derive(Clone, Copy)]
pub struct Cut {
    pub before: Option<usize>,
    pub at: usize,
    pub after: Option<usize>,
}

/// Whatever knows the people of a curve.
pub trait Judge {
    type Error;

    /// Whether enough people leave between two edges for a cut to be looked for there.
    fn is_crowded(&mut self, from: Option<usize>, to: Option<usize>) -> Result<bool, Self::Error>;

    fn allows(&mut self, cut: Cut) -> Result<bool, Self::Error>;
}

impl Edges {
    /// `asked` are above 0, and rise.
    pub fn new(asked: &[f64]) -> Self {
        let last = asked.last().copied().unwrap_or(1.0);
        let later = (1..=DOUBLINGS).map(|times| last * f64::from(1 << times));
        let mut times = Vec::new();
        let mut start = 0.0;
        for end in asked.iter().copied().chain(later) {
            let parts = (1..PARTS).map(|part| start + (end - start) * part as f64 / PARTS as f64);
            times.extend(parts.chain([end]));
            start = end;
        }
        Self {
            times,
            asked: (1..=asked.len()).map(|count| count * PARTS - 1).collect(),
        }
    }

    /// The places of those that were not asked for.
    pub fn finer(&self) -> Vec<usize> {
        let places = 0..self.times.len();
        places
            .filter(|at| self.asked.binary_search(at).is_err())
            .collect()
    }
}

/// Adds to `shown` the `candidates` that the judge allows.
///
/// It halves the list again and again, and stops where few people leave. To take the first edge
/// that has enough people before it would instead show the time of the one who made them enough.
pub fn choose<J: Judge>(
    candidates: &[usize],
    shown: &mut BTreeSet<usize>,
    judge: &mut J,
) -> Result<(), J::Error> {
    let mut ranges = vec![(None, candidates, None)];
    while let Some((from, candidates, to)) = ranges.pop() {
        if candidates.is_empty() || !judge.is_crowded(from, to)? {
            continue;
        }
        let (earlier, later) = candidates.split_at(candidates.len() / 2);
        let at = later[0];
        let cut = Cut {
            before: shown.range(..at).next_back().copied(),
            at,
            after: shown.range(at..).next().copied(),
        };
        if judge.allows(cut)? {
            shown.insert(at);
        }
        ranges.push((Some(at), &later[1..], to));
        ranges.push((from, earlier, Some(at)));
    }
    Ok(())
}
