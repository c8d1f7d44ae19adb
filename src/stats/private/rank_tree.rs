//! Counts in coarse cells and in fine ones, from which any quantile can be read.

/// A range is cut into this many coarse cells, and each of those into as many fine ones.
pub const FAN: usize = 32;

/// Counts a value at this place in the range, from 0 to 1. The coarse cells come first.
pub fn add(place: f64, tallies: &mut [i128]) {
    let cell = ((place * (FAN * FAN) as f64) as usize).min(FAN * FAN - 1);
    tallies[cell / FAN] += 1;
    tallies[FAN + cell] += 1;
}

/// The fine cells' counts, made to agree with the coarse ones by least squares (Hay, Rastogi,
/// Miklau and Suciu, 2010).
pub fn cells(noisy: &[f64]) -> Vec<f64> {
    let (coarse, fine) = noisy.split_at(FAN);
    let mut cells = Vec::with_capacity(fine.len());
    for (coarse, fine) in coarse.iter().zip(fine.chunks(FAN)) {
        let gap = (coarse - fine.iter().sum::<f64>()) / (FAN + 1) as f64;
        cells.extend(fine.iter().map(|count| count + gap));
    }
    cells
}

/// The cell in which the running count passes `target`. A noisy one may cross it often, so the
/// crossing with the least error on both sides is taken. It may be one past the last cell.
pub fn crossing(counts: impl Iterator<Item = f64>, target: f64) -> usize {
    let mut below = 0.0;
    let mut error = 0.0;
    let mut least_error = 0.0;
    let mut best = 0;
    for (cell, count) in counts.enumerate() {
        below += count;
        error += below - target;
        if error < least_error {
            least_error = error;
            best = cell + 1;
        }
    }
    best
}
