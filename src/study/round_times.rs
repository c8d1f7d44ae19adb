//! The times at which a study asks for a curve, where the analyst has not chosen them.

/// The multiples of a round number up to `last`. There are no more than `most`.
pub fn round_times(last: f64, most: usize) -> Vec<f64> {
    let decimal =
        |digits: i32, power: i32| -> f64 { format!("{digits}e{power}").parse().unwrap_or(0.0) };
    let mut steps = (-10..15).flat_map(|power| [1, 2, 5].map(|digit| (digit, power)));
    let step = steps.find(|&(digit, power)| decimal(digit, power) * (most + 1) as f64 > last);
    let Some((digit, power)) = step else {
        return Vec::new();
    };
    let all = (1..).map(|count| decimal(count * digit, power));
    all.take_while(|time| *time <= last).collect()
}
