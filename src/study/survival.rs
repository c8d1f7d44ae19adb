//! Kaplan-Meier curves by group, and the log-rank test of whether they differ.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use statrs::distribution::{ChiSquared, ContinuousCDF};

use super::answer::{Answer, Row};
use super::data::{Data, Report, metric};
use super::finer_curves;
use super::request::Survival;
use super::round_times::round_times;
use crate::base::error::{Error, Result};
use crate::base::schema::Scalar;
use crate::base::shape::Shape;
use crate::base::util::json_number;
use crate::query::formula::{Formula, Variable, equals};
use crate::query::sql::condition;
use crate::query::{Expr, Measure, Model, Op, Parameter, Plan};
use crate::stats::fit::MAX_TERMS;
use crate::stats::registry;

const MAX_KEYS: usize = 3;
/// A curve is given at about so many times, if none are asked for.
const USUAL_TIMES: usize = 6;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Curves {
    time: Expr,
    event: Expr,
    groups: Vec<Variable>,
    /// In order. If there are none, round ones are chosen.
    times: Vec<f64>,
    filter: Option<Expr>,
}

impl Curves {
    pub fn compile(request: &Survival, shape: &Shape) -> Result<Self> {
        if shape.is_private {
            return Err(Error::invalid(
                "a private dataset gives no survival curves. Count the events in bands of time",
            ));
        }
        let formula = Formula::read(&request.formula, &shape.columns)?;
        let has_only_groups = formula.offset.is_none() && formula.strata.is_empty();
        let time = formula
            .time
            .filter(|_| has_only_groups && formula.variables.len() <= MAX_KEYS);
        let time = time.ok_or_else(|| {
            Error::invalid(format!(
                "write `Surv(time, event) ~ group`, with up to {MAX_KEYS} groups joined by `+`, or \
                 `~ 1` for one curve"
            ))
        })?;
        let mut times = request.at.clone();
        times.sort_by(f64::total_cmp);
        times.dedup();
        if !times.is_empty() {
            registry::find(&curve_at(&times))?;
        }
        let filter = request.filter.as_deref().map(|text| condition(text, shape));
        Ok(Self {
            time,
            event: formula.outcome,
            groups: formula.variables,
            times,
            filter: filter.transpose()?,
        })
    }

    pub fn columns(&self) -> BTreeSet<String> {
        let groups = self.groups.iter().map(|group| &group.value);
        let all = groups.chain([&self.time, &self.event]).chain(&self.filter);
        all.flat_map(Expr::base_columns).map(String::from).collect()
    }

    pub fn run(&self, data: &mut Data) -> Result<Report> {
        let times = match &self.times[..] {
            [] => self.usual_times(data)?,
            asked => asked.to_vec(),
        };
        let answer = self.ask(&times, data)?;
        let rows = self.rows_of(&answer);
        let mut curves: Vec<_> = rows.iter().map(|row| curve(row, &times)).collect();
        let mut notes = answer.notes.clone();
        let keys: Vec<_> = rows.iter().map(|row| &row.key[..]).collect();
        let test = self.log_rank(&keys, answer.may_lack_groups, data, &mut notes)?;
        if data.is_pooled()
            && !data.is_joined()
            && let Some(finer) = finer_curves::times(&times, &curves, data.sites().len())
        {
            let answer = self.ask(&finer, data)?;
            let rows = self.rows_of(&answer).into_iter();
            let second: Vec<_> = rows.map(|row| curve(row, &finer)).collect();
            finer_curves::fill(&mut curves, &second);
            notes.push(format!(
                "To place some points, the sites were asked at these times: {}. Take later ones \
                 from among them.",
                Vec::from_iter(finer.iter().map(f64::to_string)).join(", ")
            ));
        }
        notes.extend(notes_on(&curves, data.is_pooled()));
        Ok(Report {
            notes,
            ..Report::new(json!({ "curves": curves, "logrank": test }))
        })
    }

    fn ask(&self, times: &[f64], data: &mut Data) -> Result<Answer> {
        let keys = self.groups.iter().enumerate();
        let arguments = vec![self.time.clone(), self.event.clone()];
        data.ask(&Plan {
            keys: keys
                .map(|(at, it)| (format!("group{at}"), it.value.clone()))
                .collect(),
            metrics: vec![metric("survival", curve_at(times), arguments)],
            ..self.filtered()
        })
    }

    /// Those that have a level of each group, in the formula's order.
    fn rows_of<'a>(&self, answer: &'a Answer) -> Vec<&'a Row> {
        let mut rows: Vec<_> = answer.rows.iter().collect();
        rows.retain(|row| !row.key.contains(&Scalar::Null));
        rows.sort_by_cached_key(|row| self.places(&row.key));
        rows
    }

    fn filtered(&self) -> Plan {
        Plan {
            filters: self.filter.iter().cloned().collect(),
            ..Plan::default()
        }
    }

    /// Round times, up to where few people are still followed.
    fn usual_times(&self, data: &mut Data) -> Result<Vec<f64>> {
        let of_time = |name| metric(name, Measure::named(name), vec![self.time.clone()]);
        let answer = data.ask(&Plan {
            metrics: vec![of_time("mean"), of_time("stddev")],
            ..self.filtered()
        })?;
        let cells = &answer.only()?.cells;
        let last = cells[0].number().zip(cells[1].number());
        let last = last.map(|(mean, deviation)| mean + 1.5 * deviation);
        let last = last
            .filter(|last| (1e-9..1e15).contains(last))
            .ok_or_else(|| {
                Error::invalid(
                    "too few people have a time to choose the curve's times by; name them",
                )
            })?;
        Ok(round_times(last, USUAL_TIMES))
    }

    /// Where a group stands among the levels that the formula lists.
    fn places(&self, key: &[Scalar]) -> Vec<Option<usize>> {
        let levels = self
            .groups
            .iter()
            .map(|it| it.factor.as_ref()?.levels.as_ref());
        let pairs = levels.zip(key);
        pairs
            .map(|(levels, own)| levels?.iter().position(|it| it == own))
            .collect()
    }

    /// The test of the groups with these `keys`, if they are several.
    fn log_rank(
        &self,
        keys: &[&[Scalar]],
        may_lack_groups: bool,
        data: &mut Data,
        notes: &mut Vec<String>,
    ) -> Result<Value> {
        let mut test = json!({ "chi2": null, "df": null, "p": null });
        if keys.len() > MAX_TERMS + 1 {
            notes.push(format!(
                "A log-rank test compares at most {} groups.",
                MAX_TERMS + 1
            ));
        }
        if !(2..=MAX_TERMS + 1).contains(&keys.len()) {
            return Ok(test);
        }
        let mut plan = self.filtered();
        let mut arguments: Vec<_> = keys[1..].iter().filter_map(|it| self.is_in(it)).collect();
        if may_lack_groups || self.groups.len() > 1 {
            // The people of any other group would pass for those of the first.
            plan.filters.extend(self.are_among(keys));
        }
        let model = Model {
            terms: (1..=arguments.len())
                .map(|at| format!("group {at}"))
                .collect(),
            time: true,
            ..Model::default()
        };
        let measure = Measure {
            name: "logrank".into(),
            parameter: Some(Parameter::Model(model)),
        };
        arguments.extend([self.time.clone(), self.event.clone()]);
        plan.metrics.push(metric("logrank", measure, arguments));
        let answer = data.ask(&plan)?;
        let cell = &answer.only()?.cells[0];
        let numbers = cell.value["chi2"].as_f64().zip(cell.value["df"].as_f64());
        if let Some((chi2, freedom)) = numbers {
            let p = ChiSquared::new(freedom).ok().map(|it| it.sf(chi2.max(0.0)));
            test = json!({ "chi2": chi2, "df": json_number(freedom), "p": p });
            if cell.is_withheld() {
                test["left_out"] = json!(cell.withheld_by);
            }
        }
        for note in &answer.notes {
            if !notes.contains(note) {
                notes.push(note.clone());
            }
        }
        Ok(test)
    }

    fn is_in(&self, key: &[Scalar]) -> Option<Expr> {
        let pairs = self.groups.iter().zip(key);
        let tests = pairs.map(|(group, level)| equals(&group.value, level));
        tests.reduce(|a, b| Expr::new(Op::And, vec![a, b]))
    }

    /// The tests that keep to the groups with these keys: one for each factor's levels, and one
    /// against each combination of those that is not among them.
    fn are_among(&self, keys: &[&[Scalar]]) -> Vec<Expr> {
        let mut tests = Vec::new();
        let mut combinations: Vec<Vec<Scalar>> = vec![Vec::new()];
        for (at, group) in self.groups.iter().enumerate().take(MAX_KEYS) {
            let levels =
                Vec::from_iter(BTreeSet::from_iter(keys.iter().map(|key| key[at].clone())));
            let mut longer = Vec::new();
            for start in &combinations {
                longer.extend(levels.chunks(1).map(|level| [&start[..], level].concat()));
            }
            combinations = longer;
            tests.push(Expr::new(Op::OneOf(levels), vec![group.value.clone()]));
        }
        combinations.retain(|combination| !keys.contains(&&combination[..]));
        for test in combinations.iter().filter_map(|key| self.is_in(key)) {
            tests.push(Expr::new(Op::Not, vec![test]));
        }
        tests
    }
}

fn curve_at(times: &[f64]) -> Measure {
    Measure {
        name: "kaplan_meier".into(),
        parameter: Some(Parameter::Numbers(times.to_vec())),
    }
}

fn curve(row: &Row, times: &[f64]) -> Value {
    let group = match &row.key[..] {
        [] => "all".into(),
        [only] => only.json(),
        several => Vec::from_iter(several.iter().filter_map(Scalar::text))
            .join(", ")
            .into(),
    };
    let unknown = times.iter().map(
        |time| json!({ "time": json_number(*time), "survival": null, "low": null, "high": null }),
    );
    let mut curve = json!({ "group": group, "n": null, "events": null, "median": null });
    let left_out = row.incomplete();
    let told = row.cells[0].value.as_object();
    if told.is_some() && !left_out.is_empty() {
        curve["left_out"] = json!(left_out);
    }
    match told {
        Some(told) => {
            for (key, value) in told {
                curve[key] = value.clone();
            }
        }
        None => curve["points"] = unknown.collect(),
    }
    curve
}

fn notes_on(curves: &[Value], is_pooled: bool) -> Vec<String> {
    let mut notes = Vec::new();
    if is_pooled {
        notes.push(
            "No event time leaves a site. The curves are pooled from intervals of time, and a \
             point with no range is within 0.01 of the joined table's. A median is read between \
             two intervals. The log-rank test is stratified by site, and exact.",
        );
    }
    let points = curves.iter().filter_map(|it| it["points"].as_array());
    let mut points: Vec<_> = points.flatten().collect();
    points.retain(|point| point.get("between").is_some());
    if points.iter().any(|point| !point["survival"].is_null()) {
        notes.push("A point that could be off by more than 0.01 has its range, `between`.");
    }
    if points.iter().any(|point| point["survival"].is_null()) {
        notes.push(
            "A point is withheld, and null, where too few people leave between it and the next or \
             the last, or too few have an event or are censored there. The curve lies in the range \
             `between`. Ask for fewer times, and keep to those that you have used.",
        );
    }
    if is_pooled && points.iter().any(|point| point["survival"].is_null()) {
        notes.push(
            "A pooled point is also withheld where the sites' intervals are too long to place it \
             closely. A consortium of the same sites can place it.",
        );
    }
    if curves
        .iter()
        .any(|it| it["median"].is_null() && it.get("median_between").is_some())
    {
        notes.push(
            "A median is withheld, as it is the time of somebody's event, or the curve may not \
             fall that far. It lies in the range `median_between`.",
        );
    }
    if curves.iter().any(|curve| curve.get("left_out").is_some()) {
        notes.push("`left_out` names the sites that may have people who are not in that curve.");
    }
    notes.into_iter().map(String::from).collect()
}
