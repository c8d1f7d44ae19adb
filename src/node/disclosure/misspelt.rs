//! Finds the tests that miss a rare label for its case or spacing.
//!
//! The agent compares the sites' common labels, but a site may not tell of a rare one. Its count of
//! `'Gout'` would be 0 where three people have `gout`, and a pooled count too low in silence. So it
//! withholds such a number, as it would if those three were spelled as the plan has it.

use std::collections::HashSet;

use super::sets::Sets;
use crate::base::cells::folded;
use crate::base::schema::Scalar;
use crate::node::refusal::Refusal;
use crate::node::table::{Column, FEWEST_TO_TELL_OF};
use crate::query::{Comparison, Expr, Op, Plan, Summary, TextOp, every_part};
use crate::stats::{Partial, State};

/// A column of text, as a test reads it.
struct Subject<'a> {
    column: &'a str,
    /// The innermost first.
    steps: Vec<&'a TextOp>,
}

/// What a test asks for, in any case or spacing, that no label has as it is written.
enum Sought {
    Labels(HashSet<String>),
    Pattern(TextOp),
}

/// Whether some test in these expressions does. `sets` are those of the dataset's own table.
pub fn has_one<'a>(
    expressions: impl IntoIterator<Item = &'a Expr>,
    sets: &Sets,
    min_cell: u64,
) -> Result<bool, Refusal> {
    let common = min_cell.max(FEWEST_TO_TELL_OF as u64);
    for test in every_part(expressions) {
        if misses_a_rare_label(test, sets, common)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Takes each number that has such a test out of a trusted agent's share. For any other agent the
/// rules do so, since they limit how often it may ask after a rare label.
pub fn withhold(
    share: &mut Partial,
    plan: &Plan,
    sets: &Sets,
    min_cell: u64,
) -> Result<(), Refusal> {
    let keys = plan.keys.iter().map(|(_, key)| key);
    let chooses_rows = has_one(plan.filters.iter().chain(keys), sets, min_cell)?;
    if chooses_rows && !plan.keys.is_empty() {
        share.groups.clear();
        share.may_lack_groups = true;
    }
    for (at, metric) in plan.metrics.iter().enumerate() {
        if chooses_rows || has_one(&metric.arguments, sets, min_cell)? {
            for group in &mut share.groups {
                group.states[at] = State::Withheld;
            }
        }
    }
    Ok(())
}

fn misses_a_rare_label(test: &Expr, sets: &Sets, common: u64) -> Result<bool, Refusal> {
    let Some(subject) = test.operands.iter().find_map(Subject::of) else {
        return Ok(false);
    };
    let related = sets.schema().table_of(subject.column);
    let sets = sets.of(related.map(|table| &table.name[..]))?;
    let column = sets.table.schema.position(subject.column);
    let Some(column @ Column::Texts(texts)) = column.map(|at| &sets.table.columns[at]) else {
        return Ok(false);
    };
    let labels = || Column::dictionary(texts).iter().flatten();
    let Some(sought) = Sought::by(test, labels().filter_map(|label| subject.read(label))) else {
        return Ok(false);
    };
    let is_sought = |label: &&str| subject.read(label).is_some_and(|it| sought.matches(&it));
    let missed: HashSet<_> = labels().filter(is_sought).collect();
    if missed.is_empty() {
        return Ok(false);
    }
    let rare = sets.with_rare_values(subject.column, common);
    let mut held = rare.iter().filter_map(|row| column.text(row as usize));
    Ok(held.any(|label| missed.contains(label)))
}

impl<'a> Subject<'a> {
    fn of(expr: &'a Expr) -> Option<Self> {
        match (&expr.op, &expr.operands[..]) {
            (Op::Column(column), _) => Some(Self {
                column,
                steps: Vec::new(),
            }),
            (Op::Derived(derived), _) if derived.summary == Summary::First => {
                Self::of(derived.value.as_ref()?)
            }
            // What stands in for a missing value leaves the labels as they are.
            (Op::Coalesce, [inner, _]) => Self::of(inner),
            (Op::Text(step), [inner]) => {
                let mut subject = Self::of(inner)?;
                subject.steps.push(step);
                Some(subject)
            }
            _ => None,
        }
    }

    fn read(&self, label: &str) -> Option<String> {
        let mut steps = self.steps.iter();
        steps.try_fold(label.to_owned(), |text, step| match step.apply(&text) {
            Scalar::Text(text) => Some(text),
            _ => None,
        })
    }
}

impl Sought {
    /// A site that also has the label as it is written means the two to be apart.
    fn by(test: &Expr, mut labels: impl Iterator<Item = String>) -> Option<Self> {
        let constants = test.operands.iter().filter_map(|side| match &side.op {
            Op::Constant(constant) => constant.text(),
            _ => None,
        });
        let mut wanted: HashSet<_> = match &test.op {
            Op::Compare(Comparison::Equal | Comparison::NotEqual) => constants.collect(),
            Op::OneOf(list) => list.iter().filter_map(Scalar::text).collect(),
            Op::Text(pattern) => {
                let caseless = in_lower_case(pattern)?;
                let is_met = labels.any(|label| pattern.apply(&label) == Scalar::Boolean(true));
                return (!is_met).then_some(Self::Pattern(caseless));
            }
            _ => return None,
        };
        while !wanted.is_empty()
            && let Some(label) = labels.next()
        {
            wanted.remove(label.as_str());
        }
        (!wanted.is_empty()).then(|| Self::Labels(wanted.iter().map(|it| folded(it)).collect()))
    }

    fn matches(&self, label: &str) -> bool {
        match self {
            Self::Labels(wanted) => wanted.contains(&folded(label)),
            Self::Pattern(pattern) => pattern.apply(&label.to_lowercase()) == Scalar::Boolean(true),
        }
    }
}

fn in_lower_case(pattern: &TextOp) -> Option<TextOp> {
    Some(match pattern {
        TextOp::StartsWith(part) => TextOp::StartsWith(part.to_lowercase()),
        TextOp::EndsWith(part) => TextOp::EndsWith(part.to_lowercase()),
        TextOp::Includes(part) => TextOp::Includes(part.to_lowercase()),
        TextOp::Like(parts, escape) => TextOp::Like(
            parts.to_lowercase(),
            escape.map(|it| it.to_ascii_lowercase()),
        ),
        _ => return None,
    })
}
