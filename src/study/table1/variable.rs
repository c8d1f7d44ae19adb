//! One column of a Table 1: how it is described, and the metrics that this takes.

use serde::{Deserialize, Serialize};

use crate::base::schema::Scalar;
use crate::query::{Comparison, Expr, Measure, Op, Parameter};
use crate::stats::ranks::ranks_measure;

/// The quantiles of a continuous column, with their keys in the result.
pub const QUARTILES: [(&str, f64); 3] = [("median", 0.5), ("q1", 0.25), ("q3", 0.75)];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Variable {
    pub column: String,
    /// With none it is continuous.
    pub levels: Option<Vec<Scalar>>,
}

/// One thing that is asked of a variable in each group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// How many rows have a value.
    Present,
    Mean,
    Deviation,
    /// By its place in [`QUARTILES`].
    Quartile(usize),
    Ranks,
    /// By the level's place. The place after the last is for all other values.
    Count(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Test {
    /// Chi-square.
    Counts,
    /// Welch's t, or an analysis of variance.
    Means,
    /// Mann-Whitney, or Kruskal-Wallis.
    Ranks,
}

impl Variable {
    /// All that the table shows of it.
    pub fn shown(&self) -> Vec<Part> {
        let mut parts = vec![Part::Present];
        match &self.levels {
            None => {
                parts.extend([Part::Mean, Part::Deviation]);
                parts.extend((0..QUARTILES.len()).map(Part::Quartile));
            }
            Some(levels) => {
                parts.extend((0..=levels.len()).map(Part::Count));
            }
        }
        parts
    }

    pub fn tests(&self) -> &'static [Test] {
        match self.levels {
            None => &[Test::Means, Test::Ranks],
            Some(_) => &[Test::Counts],
        }
    }

    pub fn needed_by(&self, test: Test) -> Vec<Part> {
        match test {
            Test::Counts => (0..=self.listed().len()).map(Part::Count).collect(),
            Test::Means => vec![Part::Present, Part::Mean, Part::Deviation],
            Test::Ranks => vec![Part::Ranks],
        }
    }

    pub fn listed(&self) -> &[Scalar] {
        self.levels.as_deref().unwrap_or_default()
    }

    /// The statistic of `part`, and its argument. Fine ranks are only for a study that runs on its
    /// node, as they are the column's values.
    pub fn metric(&self, part: Part, is_on_node: bool) -> (Measure, Expr) {
        let column = Expr::of_column(&self.column);
        match part {
            Part::Present => (Measure::named("sum"), self.is_present()),
            Part::Mean => (Measure::named("mean"), column),
            Part::Deviation => (Measure::named("stddev"), column),
            Part::Quartile(at) => {
                let measure = Measure {
                    parameter: Some(Parameter::Number(QUARTILES[at].1)),
                    ..Measure::named("quantile")
                };
                (measure, column)
            }
            Part::Ranks => (ranks_measure(is_on_node), column),
            Part::Count(at) => (Measure::named("sum"), self.is_at(at)),
        }
    }

    /// It is false, and not null, where the column is. So its sum rests on the whole group, and
    /// can be told even if only one or two people lack a value.
    fn is_at(&self, place: usize) -> Expr {
        let is_level = match self.listed().get(place) {
            Some(level) => self.compared(Comparison::Equal, level.clone()),
            None => {
                let column = vec![Expr::of_column(&self.column)];
                let is_listed = Expr::new(Op::OneOf(self.listed().into()), column);
                Expr::new(Op::Not, vec![is_listed])
            }
        };
        Expr::new(Op::And, vec![self.is_present(), is_level])
    }

    fn is_present(&self) -> Expr {
        self.compared(Comparison::NotEqual, Scalar::Null)
    }

    fn compared(&self, comparison: Comparison, value: Scalar) -> Expr {
        let value = Expr::new(Op::Constant(value), Vec::new());
        let sides = vec![Expr::of_column(&self.column), value];
        Expr::new(Op::Compare(comparison), sides)
    }
}
