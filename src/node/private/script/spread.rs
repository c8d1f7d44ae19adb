//! Gives each number of a result an interval, from the results of the same logic on other figures.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value, json};

use crate::base::util::json_number;

/// An end that is this many times a number's own size away has come from an open interval.
const OPEN: f64 = 1e6;
/// Smaller changes than this, in proportion, are rounding.
const TOLERANCE: f64 = 1e-7;

static NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"-?[0-9]+(\.[0-9]+)?(e\+[0-9]+)?").expect("a fixed pattern"));

/// What the logic gave in each scenario but the estimated one, or one part of that.
pub struct Runs<T> {
    pub middle: T,
    /// Each is followed by its opposite.
    pub corners: Vec<T>,
    /// Between those, if the result has a test in it.
    pub inside: Vec<T>,
    /// With hidden groups filled, if there are groups.
    pub filled: Vec<T>,
    /// With a trace of each hidden group.
    pub traced: Vec<T>,
    /// Whether there may be rows that the logic was told nothing of. A 0 that no scenario moves
    /// may then be a count of those.
    pub doubts_zeros: bool,
}

/// A result, with null for whatever the noise leaves wholly open, and its intervals.
pub struct Spread {
    pub result: Value,
    pub intervals: Value,
}

impl<T> Runs<T> {
    pub fn map<'a, U>(&'a self, part: impl Fn(&'a T) -> U) -> Runs<U> {
        Runs {
            middle: part(&self.middle),
            corners: self.corners.iter().map(&part).collect(),
            inside: self.inside.iter().map(&part).collect(),
            filled: self.filled.iter().map(&part).collect(),
            traced: self.traced.iter().map(&part).collect(),
            doubts_zeros: self.doubts_zeros,
        }
    }

    /// The same, but it stops at the first error.
    pub fn try_map<U, E>(&self, run: impl Fn(&T) -> Result<U, E>) -> Result<Runs<U>, E> {
        Ok(Runs {
            middle: run(&self.middle)?,
            corners: self.corners.iter().map(&run).collect::<Result<_, E>>()?,
            inside: self.inside.iter().map(&run).collect::<Result<_, E>>()?,
            filled: self.filled.iter().map(&run).collect::<Result<_, E>>()?,
            traced: self.traced.iter().map(&run).collect::<Result<_, E>>()?,
            doubts_zeros: self.doubts_zeros,
        })
    }
}

impl Runs<&Value> {
    fn could_lengthen(&self, items: &[Value]) -> bool {
        let runs = self.corners.iter().chain(&self.inside);
        let mut lists = runs.filter_map(|run| run.as_array());
        lists.any(|other| other.len() > items.len())
    }
}

impl Spread {
    pub fn of(result: &Value, runs: &Runs<&Value>) -> Self {
        match result {
            Value::Object(fields) => {
                let mut values = Map::new();
                let mut intervals = Map::new();
                for (key, field) in fields {
                    let own = Self::of(field, &runs.map(|run| &run[key]));
                    values.insert(key.clone(), own.result);
                    intervals.insert(key.clone(), own.intervals);
                }
                Self::new(values, intervals)
            }
            // Where there are groups, a note says that the list may lack some.
            Value::Array(items) if runs.filled.is_empty() && runs.could_lengthen(items) => {
                Self::unknown()
            }
            Value::Array(items) => {
                let lists = runs.map(|run| OtherList::new(items, run));
                let mut values = Vec::new();
                let mut intervals = Vec::new();
                for (at, item) in items.iter().enumerate() {
                    let own = Self::of(item, &lists.map(|list| list.counterpart(item, at)));
                    values.push(own.result);
                    intervals.push(own.intervals);
                }
                Self::new(values, intervals)
            }
            Value::Number(x) => Self::of_number(x.as_f64().unwrap_or(f64::NAN), runs),
            Value::String(text) => Self::of_text(text, runs),
            Value::Null => Self::unknown(),
            Value::Bool(_)
                if runs
                    .corners
                    .iter()
                    .chain(&runs.inside)
                    .chain(&runs.filled)
                    .chain(&runs.traced)
                    .all(|&run| run == result) =>
            {
                Self::new(result.clone(), result.clone())
            }
            Value::Bool(_) => Self::unknown(),
        }
    }

    fn new(result: impl Into<Value>, intervals: impl Into<Value>) -> Self {
        Self {
            result: result.into(),
            intervals: intervals.into(),
        }
    }

    pub fn unknown() -> Self {
        Self::new(Value::Null, json!([null, null]))
    }

    fn of_number(x: f64, runs: &Runs<&Value>) -> Self {
        let Some([low, mut high]) = interval(x, &runs.map(|run| run.as_f64())) else {
            return Self::unknown();
        };
        if runs.doubts_zeros && [low, high] == [0.0; 2] {
            high = f64::INFINITY;
        }
        Self::new(json_number(x), json!([low, high].map(json_number)))
    }

    /// A text that changes only in its numbers, as one from `toFixed` does, has two texts as its
    /// interval. A label that never changes stands for itself.
    fn of_text(text: &str, runs: &Runs<&Value>) -> Self {
        let words: Vec<_> = NUMBER.split(text).collect();
        let runs = runs.map(|run| {
            let other = run
                .as_str()
                .filter(|other| NUMBER.split(other).eq(words.iter().copied()))?;
            NUMBER
                .find_iter(other)
                .map(|number| number.as_str().parse().ok())
                .collect::<Option<Vec<f64>>>()
        });
        // A label has no interval in which to allow for a hidden group.
        let is_displaced = runs.filled.contains(&None) || runs.traced.contains(&None);
        if (words.len() == 1 && is_displaced)
            || runs.corners.contains(&None)
            || runs.inside.contains(&None)
        {
            return Self::unknown();
        }
        let mut ends = [(); 2].map(|()| Some(words[0].to_owned()));
        let mut has_moved = false;
        for (at, number) in NUMBER.find_iter(text).enumerate() {
            let x = number.as_str().parse().unwrap_or(f64::NAN);
            let Some(span) = interval(x, &runs.map(|run| run.as_ref()?.get(at).copied())) else {
                return Self::unknown();
            };
            has_moved |= span != [x; 2];
            let decimals = number
                .as_str()
                .split_once('.')
                .map_or(0, |(_, rest)| rest.len().min(20));
            for (end, own) in ends.iter_mut().zip(span) {
                let start = end.take().filter(|_| own.is_finite());
                *end = start.map(|start| format!("{start}{own:.decimals$}{}", words[at + 1]));
            }
        }
        Self::new(text, if has_moved { json!(ends) } else { json!(text) })
    }
}

/// Whether a result has a boolean in it, or with `counts_texts` a text.
pub fn has_a_test(result: &Value, counts_texts: bool) -> bool {
    match result {
        Value::Object(fields) => fields.values().any(|field| has_a_test(field, counts_texts)),
        Value::Array(items) => items.iter().any(|item| has_a_test(item, counts_texts)),
        other => other.is_boolean() || (counts_texts && other.is_string()),
    }
}

/// A test or a label that stands for itself in the `capped` intervals has no interval to warn by.
/// So it becomes null unless it does in those for the `whole` table too.
pub fn keep_agreed_labels(result: &mut Value, capped: &Value, whole: &Value) {
    match result {
        Value::Object(fields) => {
            for (key, field) in fields {
                keep_agreed_labels(field, &capped[key], &whole[key]);
            }
        }
        Value::Array(items) => {
            for (at, item) in items.iter_mut().enumerate() {
                keep_agreed_labels(item, &capped[at], &whole[at]);
            }
        }
        label if *label == *capped && *label != *whole => *label = Value::Null,
        _ => {}
    }
}

/// Nothing, if the noise could make it any number, or none.
fn interval(x: f64, runs: &Runs<Option<f64>>) -> Option<[f64; 2]> {
    let corners: Vec<_> = runs.corners.iter().copied().collect::<Option<_>>()?;
    let middle = runs.middle?;
    let least = corners.iter().copied().fold(x.min(middle), f64::min);
    let most = corners.iter().copied().fold(x.max(middle), f64::max);
    let inside = runs.inside.iter().flatten().copied();
    let mut low = inside.clone().fold(least, f64::min);
    let mut high = inside.fold(most, f64::max);
    // Where the logic bends, as `Math.abs` does, its extreme may lie between two corners. It is then
    // beyond them by no more than the bend.
    for pair in corners.chunks_exact(2) {
        let bend = pair[0].midpoint(pair[1]) - middle;
        if bend.abs() > TOLERANCE * pair[0].abs().max(pair[1].abs()) {
            low = low.min(pair[0].min(pair[1]).min(middle) - bend);
            high = high.max(pair[0].max(pair[1]).max(middle) - bend);
        }
    }
    let size = x.abs().max(1.0);
    if x - low > OPEN * size && high - x > OPEN * size {
        return None;
    }
    for &filled in &runs.filled {
        low += filled.map_or(f64::NEG_INFINITY, |filled| (filled - x).min(0.0));
        high += filled.map_or(f64::INFINITY, |filled| (filled - x).max(0.0));
    }
    // What a mere trace of a hidden group moves, the real groups could move by any amount.
    let slack = TOLERANCE * size;
    if x - low > OPEN * size
        || runs
            .traced
            .iter()
            .any(|traced| traced.is_none_or(|traced| traced < x - slack))
    {
        low = f64::NEG_INFINITY;
    }
    if high - x > OPEN * size
        || runs
            .traced
            .iter()
            .any(|traced| traced.is_none_or(|traced| traced > x + slack))
    {
        high = f64::INFINITY;
    }
    Some([low, high])
}

/// What another run has in the place of a list.
enum OtherList<'a> {
    InPlace(&'a Value),
    /// It has more groups or fewer.
    ByLabel(HashMap<&'a Value, &'a Value>),
}

impl<'a> OtherList<'a> {
    fn new(items: &[Value], run: &'a Value) -> Self {
        match run.as_array() {
            Some(others) if others.len() != items.len() => {
                Self::ByLabel(others.iter().rev().map(|it| (label(it), it)).collect())
            }
            _ => Self::InPlace(run),
        }
    }

    /// Its item that stands for the one at `at`.
    fn counterpart(&self, item: &Value, at: usize) -> &'a Value {
        match self {
            Self::InPlace(run) => &run[at],
            Self::ByLabel(others) => others.get(label(item)).copied().unwrap_or(&Value::Null),
        }
    }
}

/// The first thing in it.
fn label(item: &Value) -> &Value {
    let first = match item {
        Value::Array(items) => items.first(),
        Value::Object(fields) => fields.values().next(),
        _ => None,
    };
    first.map_or(item, label)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The spread of logic on one figure of 4, whose interval is from -2 to `high`.
    fn spread(high: f64, logic: impl Fn(f64) -> Value) -> [Value; 2] {
        let runs = Runs {
            middle: logic(high.midpoint(-2.0)),
            corners: vec![logic(-2.0), logic(high)],
            inside: Vec::new(),
            filled: Vec::new(),
            traced: Vec::new(),
            doubts_zeros: false,
        };
        let spread = Spread::of(&logic(4.0), &runs.map(|run| run));
        [spread.result, spread.intervals]
    }

    #[test]
    fn an_interval_reaches_an_extreme_between_the_corners() {
        assert_eq!(spread(10.0, |x| json!(x.abs()))[1], json!([0, 10]));
        assert_eq!(spread(10.0, |x| json!(-x.abs()))[1], json!([-10, 0]));
    }

    #[test]
    fn an_open_end_stays_open_and_leaves_the_other_as_it_is() {
        assert_eq!(spread(1e15, |x| json!(3.0 * x))[1], json!([-6, null]));
    }

    #[test]
    fn a_list_that_the_noise_could_lengthen_is_null() {
        let alerts = |least| move |x| json!(Vec::from_iter((x > least).then_some("high")));
        assert_eq!(spread(10.0, alerts(5.0))[0], Value::Null);
        assert_eq!(spread(10.0, alerts(50.0))[0], json!([]));
    }

    #[test]
    fn a_label_that_a_hidden_group_would_displace_is_null() {
        let shown = json!({ "rarest": "gout", "commonest": "flu" });
        let runs = Runs {
            middle: shown.clone(),
            corners: vec![shown.clone(); 2],
            inside: Vec::new(),
            filled: vec![json!({ "rarest": "hidden", "commonest": "flu" })],
            traced: Vec::new(),
            doubts_zeros: true,
        };
        let result = Spread::of(&shown, &runs.map(|run| run)).result;
        assert_eq!(result, json!({ "rarest": null, "commonest": "flu" }));
    }

    #[test]
    fn what_the_noise_could_turn_into_something_else_is_null() {
        let [result, intervals] = spread(10.0, |x| {
            let sign = if x > 0.0 { "up" } else { "down" };
            json!([
                x > 0.0,
                x > -5.0,
                sign,
                "ward 7",
                format!("{x:.1}%"),
                x.sqrt()
            ])
        });
        assert_eq!(result, json!([null, true, null, "ward 7", "4.0%", null]));
        assert_eq!(intervals[3], "ward 7");
        assert_eq!(intervals[4], json!(["-2.0%", "10.0%"]));
    }
}
