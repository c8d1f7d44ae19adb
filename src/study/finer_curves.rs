//! A second try at pooled curves whose intervals were too long to pool closely.
//!
//! Under the disclosure rules a site cuts time only where it is asked to. So the study asks again,
//! at more times, and keeps just those that were wanted.

use serde_json::Value;

use super::round_times::round_times;
use crate::stats::curves::MAX_TIMES;

/// The parts into which an interval is cut, at most.
const MAX_PARTS: usize = 12;
/// Each time uses up some of what the rules let an agent ask, so a part should have about so many
/// people at each site.
const PEOPLE_PER_PART: u64 = 30;

/// The `asked` times with others between them, if some curve lacks a point and has the people. Later
/// times must keep clear of those, so they are round ones, which the analyst may ask for anyway.
pub fn times(asked: &[f64], curves: &[Value], sites: usize) -> Option<Vec<f64>> {
    let lacking = curves.iter().filter(|it| points(it).iter().any(is_rough));
    let people = lacking.filter_map(|curve| curve["n"].as_u64()).min()?;
    let parts = (people / PEOPLE_PER_PART) as usize / sites;
    let parts = parts
        .min(MAX_PARTS * asked.len())
        .min(MAX_TIMES - asked.len());
    let mut times = round_times(*asked.last()?, parts);
    let step = *times.first()?;
    times.retain(|time| asked.iter().all(|own| (own - time).abs() >= step / 2.0));
    times.extend(asked);
    times.sort_by(f64::total_cmp);
    (times.len() > asked.len()).then_some(times)
}

/// Takes each lacking point from `finer`, where that has the same people and tells more.
pub fn fill(curves: &mut [Value], finer: &[Value]) {
    for curve in curves {
        let is_the_same = |other: &&Value| {
            let keys = ["group", "n", "events", "left_out"];
            keys.iter().all(|key| other[key] == curve[key])
        };
        let Some(other) = finer.iter().find(is_the_same) else {
            continue;
        };
        for point in curve["points"].as_array_mut().into_iter().flatten() {
            let second = points(other).iter().find(|it| it["time"] == point["time"]);
            if let Some(second) = second.filter(|it| is_rough(point) && width(it) < width(point)) {
                *point = second.clone();
            }
        }
    }
}

fn points(curve: &Value) -> &[Value] {
    curve["points"].as_array().map_or(&[], Vec::as_slice)
}

fn is_rough(point: &Value) -> bool {
    point["survival"].is_null() && point["between"].is_array()
}

/// Of the range of a point that is not given.
fn width(point: &Value) -> f64 {
    let [low, high] = [0, 1].map(|end| point["between"][end].as_f64());
    match point["survival"] {
        Value::Null => high.unwrap_or(1.0) - low.unwrap_or(0.0),
        _ => 0.0,
    }
}
