//! Finds the tests that miss a rare label for its case or spacing.
//!
//! The agent compares the sites' common labels, but a site may not tell of a rare one. Its count of
//! `'Gout'` would be 0 where three people have `gout`, and a pooled count too low in silence. So it
//! withholds such a number, as it would if those three were spelled as the plan has it.

use std::collections::HashSet;

use super::sets::Sets;
use crate::base::cells::folded;
use crate::base::schema::{Kind, Scalar};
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

/// What a test asks of its subject.
enum Sought {
    /// As they are written, and then without case or spacing.
    Labels(HashSet<String>, HashSet<String>),
    /// As it is written, and then in lower case with single spaces.
    Pattern(TextOp, TextOp),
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

/// Whether the plan has a test of text at all, which is all that its notes may hang on.
pub fn could_have_one(plan: &Plan, sets: &Sets) -> bool {
    let mut tests = every_part(plan.expressions()).into_iter();
    tests.any(|test| {
        let field = Subject::of_test(test).and_then(|it| sets.schema().field(it.column));
        field.is_some_and(|it| it.kind == Kind::Text) && Sought::by(test).is_some()
    })
}

fn misses_a_rare_label(test: &Expr, sets: &Sets, common: u64) -> Result<bool, Refusal> {
    let Some((subject, sought)) = Subject::of_test(test).zip(Sought::by(test)) else {
        return Ok(false);
    };
    let related = sets.schema().table_of(subject.column);
    let sets = sets.of(related.map(|table| &table.name[..]))?;
    let column = sets.table.schema.position(subject.column);
    let Some(column @ Column::Texts(texts)) = column.map(|at| &sets.table.columns[at]) else {
        return Ok(false);
    };
    let mut met = HashSet::new();
    let mut missed = HashSet::new();
    for label in Column::dictionary(texts).iter().flatten() {
        if subject.read(label).is_some_and(|it| sought.is(&it)) {
            met.insert(folded(label));
        } else if subject
            .read(&spaced(label))
            .is_some_and(|it| sought.resembles(&it))
        {
            missed.insert(label);
        }
    }
    // A site that has a label in two spellings means them to be apart.
    missed.retain(|label| !met.contains(&folded(label)));
    if missed.is_empty() {
        return Ok(false);
    }
    let rare = sets.with_rare_values(subject.column, common);
    let mut held = rare.iter().filter_map(|row| column.text(row as usize));
    Ok(held.any(|label| missed.contains(label)))
}

impl<'a> Subject<'a> {
    fn of_test(test: &'a Expr) -> Option<Self> {
        test.operands.iter().find_map(Self::of)
    }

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
    fn by(test: &Expr) -> Option<Self> {
        let constants = test.operands.iter().filter_map(|side| match &side.op {
            Op::Constant(constant) => constant.text(),
            _ => None,
        });
        let labels: HashSet<_> = match &test.op {
            Op::Compare(Comparison::Equal | Comparison::NotEqual) => constants.collect(),
            Op::OneOf(list) => list.iter().filter_map(Scalar::text).collect(),
            Op::Text(pattern) => return Some(Self::Pattern(pattern.clone(), loosened(pattern)?)),
            _ => return None,
        };
        let loose = labels.iter().map(|label| folded(label)).collect();
        (!labels.is_empty()).then_some(Self::Labels(labels, loose))
    }

    fn is(&self, label: &str) -> bool {
        match self {
            Self::Labels(labels, _) => labels.contains(label),
            Self::Pattern(pattern, _) => pattern.apply(label) == Scalar::Boolean(true),
        }
    }

    fn resembles(&self, label: &str) -> bool {
        match self {
            Self::Labels(_, loose) => loose.contains(&folded(label)),
            Self::Pattern(_, loose) => loose.apply(&label.to_lowercase()) == Scalar::Boolean(true),
        }
    }
}

fn loosened(pattern: &TextOp) -> Option<TextOp> {
    let loose = |part: &str| spaced(part).to_lowercase();
    Some(match pattern {
        TextOp::StartsWith(part) => TextOp::StartsWith(loose(part)),
        TextOp::EndsWith(part) => TextOp::EndsWith(loose(part)),
        TextOp::Includes(part) => TextOp::Includes(loose(part)),
        TextOp::Like(parts, escape) => {
            TextOp::Like(loose(parts), escape.map(|it| it.to_ascii_lowercase()))
        }
        _ => return None,
    })
}

/// With one plain space for each run of white space.
fn spaced(text: &str) -> String {
    let plain = text
        .chars()
        .map(|c| if c.is_whitespace() { ' ' } else { c });
    let mut letters = Vec::from_iter(plain);
    letters.dedup_by(|a, b| *a == ' ' && *b == ' ');
    letters.into_iter().collect()
}
