//! What must be measured for a plan's metrics, and what part of the budget each step gets.
//!
//! Metrics of the same values share their bounds and their tallies. No row is read here.

use super::{bounds, declared};
use crate::base::error::Result;
use crate::base::policy::Policy;
use crate::base::schema::Schema;
use crate::query::{Expr, Metric, Plan};
use crate::stats::private::second::{Layout, Origin, Range};
use crate::stats::private::{Estimand, Step, StepKind, Weight};

/// A quantile's own draw, and that of its interval.
pub const DRAW: Weight = Weight::new(21.5, 17.0);
const REACH: Weight = Weight::new(2.2, 1.5);
/// With no other metric to share the budget with, an interval needs a smaller part of it.
const LONE_REACH: Weight = Weight::new(1.0, 1.5);
/// Each of the scores by which a logistic fit nears its solution, before the one that is released.
pub const APPROACH: Weight = Weight::new(8.0, 8.0);
pub const APPROACHES: usize = 4;
/// Stands for bounds that are not found yet, where only a layout's size matters.
const ANY_RANGE: Range = Range::new([0.0, 1.0], Origin::Found);

/// Whether an answer will be read by itself, or added to those of other sites.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Alone,
    Pooled,
}

pub struct Design {
    pub variables: Vec<Variable>,
    pub measurements: Vec<Measurement>,
    /// One for each metric.
    pub sources: Vec<Source>,
    /// The intervals of each number. Where people's rows are capped, it has one for the rows within
    /// the cap and one for all.
    intervals: usize,
}

/// An expression that needs bounds.
pub struct Variable {
    /// Where it first stands in the plan.
    pub metric: usize,
    pub argument: usize,
    /// Nothing, if it is to be found.
    pub range: Option<Range>,
}

/// One vector of tallies for each group.
pub struct Measurement {
    pub kind: Kind,
    /// The first metric that needs it. All that share it have the same arguments.
    pub metric: usize,
    variables: Vec<usize>,
    /// Whether its values are choices among constants, as those of a test are.
    is_certain: bool,
}

#[derive(Clone, PartialEq)]
pub enum Kind {
    Count,
    Bins(Vec<f64>),
    Powers(Powers),
    Ranks,
    Products,
    Score,
}

/// Each gives all that those before it do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Powers {
    Sum,
    Mean,
    Spread,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    /// The number of people in each group, which the threshold needs too.
    Sizes,
    Measurement(usize),
    /// A draw of this quantile of that variable.
    Draw {
        variable: usize,
        q: f64,
    },
}

impl Design {
    pub fn new(plan: &Plan, schema: &Schema, policy: &Policy, scope: Scope) -> Result<Self> {
        let mut design = Self {
            variables: Vec::new(),
            measurements: Vec::new(),
            sources: Vec::new(),
            intervals: if policy.people_may_repeat() { 2 } else { 1 },
        };
        for (at, metric) in plan.metrics.iter().enumerate() {
            let estimand = declared::estimand(metric)?;
            let source = match (kind_of(metric, estimand, policy)?, estimand) {
                (None, _) => Source::Sizes,
                (_, Estimand::Quantile(q)) if scope == Scope::Alone => {
                    let wanted = Variable {
                        metric: at,
                        argument: 0,
                        range: declared::range(metric, 0, schema)?,
                    };
                    let variable = design.variable(plan, wanted);
                    Source::Draw { variable, q }
                }
                (Some(kind), _) => Source::Measurement(design.measure(plan, at, kind, schema)?),
            };
            design.sources.push(source);
        }
        Ok(design)
    }

    /// The steps that read the rows within the cap.
    pub fn steps(&self) -> Vec<Step> {
        let mut steps = Vec::new();
        for variable in &self.variables {
            if variable.range.is_none() {
                steps.extend(bounds::WEIGHTS.map(Step::choice));
            }
        }
        for measurement in &self.measurements {
            let kind = StepKind::Noise(self.outline(measurement).sensitivity());
            steps.push(Step {
                weight: measurement.weight(),
                kind,
            });
            if measurement.kind == Kind::Score {
                steps.extend(
                    [Step {
                        weight: APPROACH,
                        kind,
                    }; APPROACHES],
                );
            }
        }
        for source in &self.sources {
            if matches!(source, Source::Draw { .. }) {
                steps.push(Step::choice(DRAW));
                steps.extend(std::iter::repeat_n(
                    Step::choice(self.reach()),
                    self.intervals,
                ));
            }
        }
        steps
    }

    /// The weight of the draw of one of a quantile's intervals.
    pub fn reach(&self) -> Weight {
        if self.sources.len() == 1 && self.intervals == 1 {
            LONE_REACH
        } else {
            REACH
        }
    }

    /// Whether it needs more than the number of people in each group.
    pub fn reads_rows(&self) -> bool {
        self.sources.iter().any(|source| *source != Source::Sizes)
    }

    pub fn draws_a_quantile(&self) -> bool {
        self.sources
            .iter()
            .any(|source| matches!(source, Source::Draw { .. }))
    }

    /// A layout of the size that each metric's will have.
    pub fn outlines(&self) -> impl Iterator<Item = Layout> {
        self.sources.iter().map(|source| match *source {
            Source::Sizes => Layout::Count,
            Source::Measurement(at) => self.outline(&self.measurements[at]),
            Source::Draw { .. } => Layout::Drawn(ANY_RANGE),
        })
    }

    /// A layout of the size and the sensitivity that the measurement will have.
    pub fn outline(&self, measurement: &Measurement) -> Layout {
        measurement.layout(|variable| self.variables[variable].range.unwrap_or(ANY_RANGE))
    }

    /// The place of a measurement that gives `kind` for the metric, which is added if it is new.
    fn measure(
        &mut self,
        plan: &Plan,
        metric: usize,
        mut kind: Kind,
        schema: &Schema,
    ) -> Result<usize> {
        let arguments = &plan.metrics[metric].arguments;
        let bounded = match kind {
            Kind::Count | Kind::Bins(_) => 0,
            Kind::Score => arguments.len() - 1,
            _ => arguments.len(),
        };
        let mut variables = Vec::new();
        for argument in 0..bounded {
            let range = declared::range(&plan.metrics[metric], argument, schema)?;
            // Bounds that were found are believed only if they are seen to hold some rows.
            if range.is_none() && kind == Kind::Powers(Powers::Sum) {
                kind = Kind::Powers(Powers::Mean);
            }
            variables.push(self.variable(
                plan,
                Variable {
                    metric,
                    argument,
                    range,
                },
            ));
        }
        for (at, known) in self.measurements.iter_mut().enumerate() {
            if known.variables != variables
                || !are_same(&plan.metrics[known.metric].arguments, arguments)
            {
                continue;
            }
            if let (Kind::Powers(known), Kind::Powers(wanted)) = (&mut known.kind, &kind) {
                *known = (*known).max(*wanted);
                return Ok(at);
            }
            if known.kind == kind {
                return Ok(at);
            }
        }
        let mut ranges = variables.iter().map(|&at| self.variables[at].range);
        let is_certain =
            ranges.all(|range| range.is_some_and(|range| range.origin == Origin::Certain));
        self.measurements.push(Measurement {
            is_certain,
            kind,
            metric,
            variables,
        });
        Ok(self.measurements.len() - 1)
    }

    fn variable(&mut self, plan: &Plan, wanted: Variable) -> usize {
        let known = self.variables.iter().position(|known| {
            known.range == wanted.range && is_same(known.expression(plan), wanted.expression(plan))
        });
        known.unwrap_or_else(|| {
            self.variables.push(wanted);
            self.variables.len() - 1
        })
    }
}

impl Variable {
    fn expression<'a>(&self, plan: &'a Plan) -> &'a Expr {
        &plan.metrics[self.metric].arguments[self.argument]
    }
}

impl Measurement {
    /// Second moments need the most, as their noise grows with the square of the bounds.
    pub fn weight(&self) -> Weight {
        match self.kind {
            Kind::Count => Weight::new(20.0, 10.0),
            // Such values fill their range, so the noise is small beside their spread.
            Kind::Powers(Powers::Mean) if self.is_certain => Weight::new(12.0, 8.0),
            Kind::Bins(_) | Kind::Powers(Powers::Sum | Powers::Mean) => Weight::new(20.0, 15.0),
            Kind::Powers(Powers::Spread) => Weight::new(40.0, 45.0),
            Kind::Ranks => Weight::new(20.0, 10.0),
            Kind::Products | Kind::Score => Weight::new(60.0, 70.0),
        }
    }

    /// `range` gives each variable's.
    pub fn layout(&self, range: impl Fn(usize) -> Range) -> Layout {
        let ranges: Vec<_> = self.variables.iter().copied().map(range).collect();
        match &self.kind {
            Kind::Count => Layout::Count,
            Kind::Bins(edges) => Layout::Bins(edges.clone()),
            Kind::Powers(Powers::Sum) => Layout::Sum(ranges[0]),
            Kind::Powers(Powers::Mean) => Layout::Mean(ranges[0]),
            Kind::Powers(Powers::Spread) => Layout::Spread(ranges[0]),
            Kind::Ranks => Layout::Ranks(ranges[0]),
            Kind::Products => Layout::Products(ranges),
            Kind::Score => Layout::Score(ranges),
        }
    }
}

/// Nothing for a metric that counts people.
fn kind_of(metric: &Metric, estimand: Estimand, policy: &Policy) -> Result<Option<Kind>> {
    let person = policy.person.as_deref();
    Ok(Some(match estimand {
        Estimand::People if person.is_some() && metric.arguments[0].column() == person => {
            return Ok(None);
        }
        Estimand::People => {
            let instead = match person {
                Some(person) => format!(
                    "only the values of `{person}` can be counted so. For others, use count() with \
                     groupBy"
                ),
                None => "use count(), with groupBy if the values are few".into(),
            };
            return Err(declared::cannot_give(metric, &instead));
        }
        Estimand::Count if !policy.people_may_repeat() && metric.arguments.is_empty() => {
            return Ok(None);
        }
        Estimand::Count => Kind::Count,
        Estimand::Histogram(edges) => Kind::Bins(edges.to_vec()),
        Estimand::Sum => Kind::Powers(Powers::Sum),
        Estimand::Mean => Kind::Powers(Powers::Mean),
        Estimand::Variance | Estimand::Stddev => Kind::Powers(Powers::Spread),
        Estimand::Quantile(_) => Kind::Ranks,
        Estimand::Correlation | Estimand::Line(_) => Kind::Products,
        Estimand::Logistic(_) => Kind::Score,
    }))
}

/// Whether they differ only in where they stand in the text.
fn is_same(a: &Expr, b: &Expr) -> bool {
    a.op == b.op && are_same(&a.operands, &b.operands)
}

fn are_same(a: &[Expr], b: &[Expr]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b))
}
