//! What a term is a product of: a number, or a factor.

use serde::{Deserialize, Serialize};

use super::syntax::{Call, Syntax};
use super::values::{self, constant};
use crate::base::error::Result;
use crate::base::schema::{Kind, Scalar, Schema};
use crate::base::util::number_text;
use crate::query::check::Checker;
use crate::query::tree::{Comparison, Expr, Op};

/// Each band is one level deeper in its expression.
const MAX_BANDS: usize = 12;
/// The functions that make a factor, and last the one that reorders one.
const DECLARATIONS: [&str; 4] = ["C", "factor", "as.factor", "relevel"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Variable {
    /// As it was written.
    pub name: String,
    pub value: Expr,
    pub factor: Option<Factor>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Factor {
    /// In order, if the formula says what they are.
    pub levels: Option<Vec<Scalar>>,
    /// The level that the others are set against, if it is not the first.
    pub reference: Option<Scalar>,
}

impl Variable {
    /// Text and tests are factors unasked.
    pub(super) fn read(syntax: &Syntax, schema: &Schema) -> Result<Self> {
        let mut variable = if let Some(call) = syntax.call_of(&DECLARATIONS[..3]) {
            Self::declared(call, syntax, schema)?
        } else if let Some(call) = syntax.call_of(&["relevel"]) {
            let [Some(inner), Some(reference)] = call.matched(["x", "ref"])? else {
                return Err(syntax.error("write relevel(factor(x), ref = level)"));
            };
            let mut variable = Self::read(inner, schema)?;
            variable.factor.get_or_insert_default().reference = Some(reference.constant()?);
            variable
        } else if let Some(call) = syntax.call_of(&["cut"]) {
            Self::banded(call, syntax, schema)?
        } else {
            let (value, kind) = values::value(syntax, schema)?;
            let levels = (kind == Kind::Boolean).then(|| [false, true].map(Scalar::Boolean).into());
            let factor = matches!(kind, Kind::Boolean | Kind::Text).then_some(Factor {
                levels,
                reference: None,
            });
            Self {
                name: String::new(),
                value,
                factor,
            }
        };
        if variable.value.columns().is_empty() {
            return Err(syntax.error("this term reads no column; a name needs no quotes"));
        }
        let column = variable
            .value
            .column()
            .filter(|_| syntax.text.starts_with('`'));
        variable.name = column.unwrap_or(syntax.text).into();
        Ok(variable)
    }

    /// Its levels, with the reference first. `found` are those that the rows have.
    pub fn levels(&self, found: Vec<Scalar>) -> Result<Vec<Scalar>> {
        let factor = self.factor.clone().unwrap_or_default();
        let mut levels = factor.levels.unwrap_or(found);
        let Some(reference) = factor.reference else {
            return Ok(levels);
        };
        // R writes a reference in quotes even where the levels are numbers.
        let text = reference.text();
        let at = levels.iter().position(|level| level.text() == text);
        let at = at.ok_or_else(|| {
            let known: Vec<_> = levels.iter().filter_map(Scalar::text).take(20).collect();
            self.value.at.error(format!(
                "this factor has no level {}, or too few people have it. It has {}",
                text.unwrap_or_default(),
                known.join(", ")
            ))
        })?;
        levels[..=at].rotate_right(1);
        Ok(levels)
    }

    /// Makes its value missing where it is at none of `levels`. Such a row would otherwise pass for
    /// one at the reference.
    pub fn keep_to(&mut self, levels: &[Scalar]) {
        let at = self.value.at;
        let is_listed = Expr {
            op: Op::OneOf(levels.to_vec()),
            operands: vec![self.value.clone()],
            at,
        };
        self.value = Expr {
            op: Op::Choose,
            operands: vec![is_listed, self.value.clone(), constant(Scalar::Null)],
            at,
        };
    }

    /// `C(x)`, with a reference as patsy writes it, or `factor(x)`, with levels as R does.
    fn declared(call: &Call, syntax: &Syntax, schema: &Schema) -> Result<Self> {
        let [inner, contrast, levels, reference] = if call.function == "C" {
            call.matched(["data", "contrast", "levels", "ref"])?
        } else {
            let [inner, levels, reference] = call.matched(["x", "levels", "ref"])?;
            [inner, None, levels, reference]
        };
        let inner = inner.ok_or_else(|| syntax.error("name a column between the brackets"))?;
        if inner.call_of(&DECLARATIONS).is_some() {
            return Err(inner.error("this is a factor already"));
        }
        let mut variable = Self::read(inner, schema)?;
        let levels = levels.map(listed).transpose()?;
        if let Some(levels) = &levels {
            variable.keep_to(levels);
            Checker::new(schema).value(&variable.value)?;
        }
        let factor = variable.factor.get_or_insert_default();
        factor.levels = levels.or(factor.levels.take());
        if let Some(reference) = contrast.map(treatment).transpose()?.flatten().or(reference) {
            factor.reference = Some(reference.constant()?);
        }
        Ok(variable)
    }

    /// `cut(x, c(0, 40, 60, Inf))`. A value outside the edges is missing.
    fn banded(call: &Call, syntax: &Syntax, schema: &Schema) -> Result<Self> {
        let usage = || {
            syntax.error(format!(
                "write cut(x, c(0, 40, 60, Inf)), with rising edges of 2 to {MAX_BANDS} bands"
            ))
        };
        let [Some(inner), Some(breaks), right] = call.matched(["x", "breaks", "right"])? else {
            return Err(usage());
        };
        let mut edges = Vec::new();
        for edge in breaks.constants()? {
            let Scalar::Number(edge) = edge else {
                return Err(usage());
            };
            edges.push(edge);
        }
        if !(3..=MAX_BANDS + 1).contains(&edges.len()) || !edges.is_sorted_by(|a, b| a < b) {
            return Err(usage());
        }
        let holds_its_end =
            right.map(Syntax::constant).transpose()? != Some(Scalar::Boolean(false));
        let (op, [open, close]) = if holds_its_end {
            (Comparison::LessOrEqual, ['(', ']'])
        } else {
            (Comparison::Less, ['[', ')'])
        };
        let mut levels = vec![Scalar::Null];
        for ends in edges.windows(2) {
            let [low, high] = [ends[0], ends[1]].map(|x| number_text(x).replace("Infinity", "Inf"));
            levels.push(Scalar::Text(format!("{open}{low},{high}{close}")));
        }
        let number = values::number(inner, schema)?;
        let mut value = constant(Scalar::Null);
        for (edge, level) in edges.into_iter().zip(&levels).rev() {
            if edge == f64::INFINITY {
                value = constant(level.clone());
            } else if edge.is_finite() {
                let sides = vec![number.clone(), constant(Scalar::Number(edge))];
                let test = Expr::new(Op::Compare(op), sides);
                value = Expr::new(Op::Choose, vec![test, constant(level.clone()), value]);
            }
        }
        value.at = syntax.at;
        Ok(Self {
            name: String::new(),
            value,
            factor: Some(Factor {
                levels: Some(levels.split_off(1)),
                reference: None,
            }),
        })
    }
}

/// The reference that `Treatment(..)` names, if any.
fn treatment<'s, 'a>(contrast: &'s Syntax<'a>) -> Result<Option<&'s Syntax<'a>>> {
    match contrast.call_of(&["Treatment"]) {
        Some(call) => Ok(call.matched(["reference"])?[0]),
        None if contrast.text == "Treatment" => Ok(None),
        None => Err(contrast.error("the only contrast is Treatment(level)")),
    }
}

fn listed(levels: &Syntax) -> Result<Vec<Scalar>> {
    let listed = levels.constants()?;
    let is_a_level = |(at, level): (usize, &Scalar)| {
        level.json() != serde_json::Value::Null && !listed[..at].contains(level)
    };
    if listed.is_empty() || !listed.iter().enumerate().all(is_a_level) {
        return Err(levels.error("list each level once, as in c(\"never\", \"former\", \"now\")"));
    }
    Ok(listed)
}
