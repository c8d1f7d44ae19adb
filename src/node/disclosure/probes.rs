//! Takes a test apart into the questions that it asks of a column's values.
//!
//! A count of nobody is shown, and a count of a few is withheld. An agent that could move a test
//! freely would find the one value at which the first turns into the second: the highest in a
//! group, or the next letter of a rare word. `Parts` therefore limits tests by their kind.

use super::folding::folded;
use super::literal::{Id, Literal, Split, id_of};
use super::mixtures::mixed_value;
use super::plain::Plain;
use super::resolution::Resolution;
use super::sets::{Rows, Sets};
use super::{derived, durations};
use crate::base::schema::{Kind, Scalar};
use crate::node::refusal::Refusal;
use crate::query::{
    Arithmetic, Comparison, DateOp, Derived, Expr, Op, Part, Period, Summary, TextOp, Unary, Unit,
    ages, lints,
};

pub struct Probe {
    pub column: String,
    pub aim: Aim,
    /// The same for the same question.
    pub id: Id,
    /// The rows on one side of it.
    pub side: Literal,
}

pub enum Aim {
    /// It divides a column of numbers just below this value.
    Threshold { at: f64, step: f64 },
    /// It asks for one number.
    Number { at: f64, step: f64 },
    /// It asks for certain texts. If they are rewritten first, a rare one may pass for a common one.
    Words { are_rewritten: bool },
    /// It divides the values at one place that is not read off the test, as `log(x) > 6` does.
    Order,
    /// It divides the values in some other way, which may have an edge that is hidden by another.
    Other,
}

struct Finder<'a> {
    sets: &'a Sets,
    literal: &'a Literal,
    column: &'a str,
    min_cell: u64,
    kind: Kind,
    resolution: Resolution,
    found: Vec<Probe>,
}

pub fn of(literal: &Literal, sets: &Sets, min_cell: u64) -> Result<Vec<Probe>, Refusal> {
    let mut all = of_values(literal, sets, min_cell)?;
    all.extend(of_subqueries(literal, sets, min_cell)?);
    Ok(all)
}

/// A threshold in a derived column's filter moves the test of that column too. Many rows may lie on
/// each side of it, and yet only a few people have no row on one.
fn of_subqueries(literal: &Literal, sets: &Sets, min_cell: u64) -> Result<Vec<Probe>, Refusal> {
    let mut all = Vec::new();
    if sets.name.is_some() || !literal.is_a_test() {
        return Ok(all);
    }
    for column in literal.columns().iter().filter_map(|it| Derived::named(it)) {
        let cases = derived::cases(&column, sets.schema()).map_err(Refusal::fault)?;
        for test in cases.iter().flatten() {
            let probes = of_values(test, sets.of(Some(&column.table))?, min_cell)?.into_iter();
            let moved =
                probes.filter(|it| !matches!(it.aim, Aim::Number { .. } | Aim::Words { .. }));
            all.extend(moved.map(|probe| Probe {
                side: literal.clone(),
                ..probe
            }));
        }
    }
    Ok(all)
}

fn of_values(literal: &Literal, sets: &Sets, min_cell: u64) -> Result<Vec<Probe>, Refusal> {
    if let Some(probes) = of_duration(literal, sets)? {
        return Ok(probes);
    }
    let columns = literal.columns();
    let (Some(column), 1) = (columns.first(), columns.len()) else {
        return Ok(of_several_columns(literal));
    };
    let kind = kind_of(&Expr::of_column(column), sets);
    let resolution = match kind {
        Some(Kind::Number) => sets.resolution(&derived::unfiltered(&Expr::of_column(column)))?,
        _ => Resolution::NONE,
    };
    if kind == Some(Kind::Boolean) || resolution.is_coarse() {
        return Ok(Vec::new());
    }
    let mut finder = Finder {
        sets,
        literal,
        column,
        min_cell,
        kind: kind.unwrap_or(Kind::Any),
        resolution,
        found: Vec::new(),
    };
    let is_explained = match literal.split() {
        Split::Presence(_) => true,
        // A group is listed only if enough people have its value.
        Split::Value(key) if key.column().is_some() => true,
        Split::Value(expr) | Split::Truth(expr) => expr.column().is_some() || finder.explain(expr),
        Split::Bins(value, edges) => finder.explain_bins(value, edges, literal.levels()),
    };
    if !is_explained {
        finder.add(Aim::Other, question_of(literal.split()), literal.clone());
    }
    Ok(finder.found)
}

/// Whether a column holds labels or codes, so that no test of it finds how high a value is.
pub fn has_categories(column: &str, sets: &Sets) -> Result<bool, Refusal> {
    let column = Expr::of_column(column);
    Ok(match kind_of(&column, sets) {
        Some(Kind::Number) => sets.resolution(&column)?.is_coarse(),
        kind => matches!(kind, Some(Kind::Boolean | Kind::Text)),
    })
}

/// The same for a test and for a key that are written alike.
fn question_of(split: &Split) -> Id {
    match split {
        Split::Value(expr) | Split::Truth(expr) => id_of(expr),
        Split::Presence(_) | Split::Bins(..) => id_of(split),
    }
}

fn of_several_columns(literal: &Literal) -> Vec<Probe> {
    let tests = match literal.split() {
        _ if mixed_value(literal).is_none() => Vec::new(),
        Split::Bins(value, edges) => edges_of_bins(edges, literal.levels())
            .filter(|(_, edge)| *edge != 0.0 || !Plain::of(value).is_ok_and(|it| it.is_fixed()))
            .map(|(op, edge)| compared(value.clone(), op, edge))
            .collect(),
        split => vec![split.expr().clone()],
    };
    let probes = tests.into_iter().map(passing).map(|side| Probe {
        column: derived::family(literal.columns().first().map_or("", String::as_str)),
        aim: Aim::Order,
        id: side.id(),
        side,
    });
    probes.collect()
}

/// The edges of some bins, each with the test that the values above it pass.
fn edges_of_bins(edges: &[f64], bins: &[Scalar]) -> impl Iterator<Item = (Comparison, f64)> {
    edges.iter().enumerate().filter_map(move |(at, edge)| {
        // The last bin holds its upper edge too.
        let op = if at + 1 == edges.len() {
            Comparison::Greater
        } else {
            Comparison::GreaterOrEqual
        };
        let beside = [at, at + 1].map(|bin| Scalar::Number(bin as f64));
        beside
            .iter()
            .any(|bin| bins.contains(bin))
            .then_some((op, *edge))
    })
}

fn kind_of(column: &Expr, sets: &Sets) -> Option<Kind> {
    match &column.op {
        Op::Column(name) => sets.schema().field(name).map(|field| field.kind),
        Op::Derived(derived) if derived.summary == Summary::First => {
            kind_of(derived.value.as_ref()?, sets)
        }
        _ => Some(Kind::Number),
    }
}

/// The probes of a test or a key that reads only the time between two dates. They are measured in
/// days: from 1970 if one of the dates is fixed, and else from the first.
fn of_duration(literal: &Literal, sets: &Sets) -> Result<Option<Vec<Probe>>, Refusal> {
    let whole = literal.split().expr();
    let mut durations = Vec::new();
    whole.walk(&mut |expr| durations.extend(durations::is_duration(expr).then_some(expr)));
    let Some(duration) = durations.first().filter(|_| literal.is_a_test()) else {
        return Ok(None);
    };
    if !durations::is_of_one_quantity(whole) {
        return Ok(None);
    }
    let columns = literal
        .columns()
        .iter()
        .map(|column| derived::family(column));
    let column = format!("days of {}", Vec::from_iter(columns).join(" and "));
    let step = sets
        .resolution(&derived::unfiltered(&durations::in_days(duration)))?
        .step;
    let is_an_age = ages::other_end(duration, sets.schema()).is_some();
    let mut probes = Vec::new();
    let mut waiting = vec![whole];
    while let Some(expr) = waiting.pop() {
        let (aim, id, side) = match (&expr.op, &expr.operands[..], durations::scaled(expr)) {
            (Op::Compare(_), [_, other], _) if lints::is_null(other) => continue,
            (Op::Compare(op), [value, limit], _) if op.orders() => {
                match threshold(*op, value, limit) {
                    Some(0.0) => continue,
                    Some(at) => (
                        Aim::Threshold { at, step },
                        id_of(&at),
                        passing(expr.clone()),
                    ),
                    None => (Aim::Other, id_of(expr), passing(expr.clone())),
                }
            }
            // The edges of a band move with a fixed day, which for an age may move only so often.
            (.., Some(band))
                if band.is_a_round_band()
                    && band.days >= step
                    && (is_an_age || literal.columns().len() == 2) =>
            {
                continue;
            }
            _ if expr.column().is_some() => {
                (Aim::Other, question_of(literal.split()), literal.clone())
            }
            _ => {
                waiting.extend(&expr.operands);
                continue;
            }
        };
        let column = column.clone();
        probes.push(Probe {
            column,
            aim,
            id,
            side,
        });
    }
    Ok(Some(probes))
}

/// Where a comparison of a duration with a number divides it, in days.
fn threshold(op: Comparison, value: &Expr, limit: &Expr) -> Option<f64> {
    let scaled = durations::scaled(value)?;
    let Op::Constant(Scalar::Number(mut limit)) = limit.op else {
        return None;
    };
    let is_fixed = scaled.duration.columns().len() < 2;
    let is_strict = matches!(op, Comparison::Greater | Comparison::LessOrEqual);
    if scaled.is_whole && is_strict && (limit != 0.0 || is_fixed) {
        limit += 1.0;
    }
    let since_1970 = |end: &Expr| Unit::Days.between("1970-01-01", durations::fixed_day(end)?);
    let [from, to] = &scaled.duration.operands[..] else {
        return None;
    };
    let moved = |end: &Expr| match end.op {
        Op::Date(DateOp::Add { months, .. }) => f64::from(months) * Unit::WholeMonths.days(),
        _ => 0.0,
    };
    let days = limit * scaled.days + moved(from) - moved(to);
    Some(
        match (since_1970(from), since_1970(to)) {
            (Some(from), _) => from + days,
            (_, Some(to)) => to - days,
            (None, None) => days,
        }
        .round(),
    )
}

impl Finder<'_> {
    /// Whether the value of `expr` follows from the probes that this adds.
    fn explain(&mut self, expr: &Expr) -> bool {
        if expr.column().is_some() {
            return false;
        }
        if self.is_a_wide_band(expr) || is_a_month_or_more(expr) || self.explain_comparison(expr) {
            return true;
        }
        let before = self.found.len();
        if expr.operands.iter().all(|operand| self.explain(operand)) {
            return true;
        }
        self.found.truncate(before);
        let Some(aim) = self.aim_of(expr) else {
            return false;
        };
        let side = passing(expr.clone());
        self.add(aim, side.id(), side);
        true
    }

    /// What a test asks, or nothing if `expr` is no test.
    fn aim_of(&self, expr: &Expr) -> Option<Aim> {
        let matches_text = match &expr.op {
            Op::Compare(op) if op.orders() => {
                let mut sides = expr.operands.iter().filter(|it| !it.columns().is_empty());
                let is_an_order = sides.next().is_some_and(is_monotone) && sides.next().is_none();
                // Halving would spell a rare text that lies between two common ones.
                let is_limited = !is_an_order || self.kind == Kind::Text;
                return Some(if is_limited { Aim::Other } else { Aim::Order });
            }
            Op::Compare(_) => true,
            Op::OneOf(_)
            | Op::Text(TextOp::StartsWith(_) | TextOp::EndsWith(_) | TextOp::Includes(_))
            | Op::Text(TextOp::Like(..)) => true,
            _ => return None,
        };
        let is_text = self.kind == Kind::Text;
        Some(
            if (matches_text && is_text) || self.lists_common_codes(expr) {
                Aim::Words {
                    are_rewritten: !expr.operands.iter().all(keeps_its_letters),
                }
            } else {
                Aim::Other
            },
        )
    }

    /// Whether it lists numbers that are each a category, as the codes of diagnoses are.
    fn lists_common_codes(&self, test: &Expr) -> bool {
        let (Op::OneOf(codes), [subject]) = (&test.op, &test.operands[..]) else {
            return false;
        };
        let is_common = |rows: &Rows| self.sets.people().are_at_least(self.min_cell, rows);
        matches!(subject.op, Op::Column(_))
            && self.sets.schema().table_of(self.column).is_some()
            && (self.sets.levels(&Split::Value(subject.clone()))).is_ok_and(|levels| {
                codes
                    .iter()
                    .all(|code| levels.get(code).is_some_and(is_common))
            })
    }

    /// A comparison of the bare column with constants.
    fn explain_comparison(&mut self, test: &Expr) -> bool {
        let (op, constant) = match (&test.op, &test.operands[..]) {
            (Op::Compare(op), [a, b]) if a.column().is_some() => (*op, &b.op),
            (Op::Compare(op), [a, b]) if b.column().is_some() => (op.mirrored(), &a.op),
            _ => return false,
        };
        match (constant, self.kind) {
            (Op::Constant(Scalar::Null), _) => true,
            (Op::Constant(Scalar::Text(day)), Kind::Date) => op.orders() && ends_a_month(op, day),
            (Op::Constant(Scalar::Number(x)), Kind::Number) => {
                match op {
                    Comparison::Equal | Comparison::NotEqual => self.add_number(*x),
                    Comparison::Less | Comparison::GreaterOrEqual => {
                        self.add_threshold(Comparison::GreaterOrEqual, *x, test.clone());
                    }
                    Comparison::Greater | Comparison::LessOrEqual => {
                        self.add_threshold(Comparison::Greater, *x, test.clone());
                    }
                }
                true
            }
            _ => false,
        }
    }

    fn explain_bins(&mut self, value: &Expr, edges: &[f64], bins: &[Scalar]) -> bool {
        if value.column().is_none() || self.kind != Kind::Number {
            return false;
        }
        for (op, edge) in edges_of_bins(edges, bins) {
            self.add_threshold(op, edge, compared(value.clone(), op, edge));
        }
        true
    }

    /// `Math.floor(r.age / 10)` and its kin, whose edges cannot be moved finely.
    fn is_a_wide_band(&self, expr: &Expr) -> bool {
        if let (Op::Text(TextOp::Slice(0, 0..=7) | TextOp::Chars(0, 0..=7)), [date]) =
            (&expr.op, &expr.operands[..])
        {
            return self.kind == Kind::Date && date.column().is_some();
        }
        let inner = match (&expr.op, &expr.operands[..]) {
            (Op::Unary(Unary::Floor | Unary::Trunc), [inner]) => inner,
            (Op::Unary(Unary::RoundAway | Unary::RoundEven), [inner]) => inner,
            _ => return false,
        };
        let width = match (&inner.op, &inner.operands[..]) {
            (Op::Column(_) | Op::Derived(_), _) => &Op::Constant(Scalar::Number(1.0)),
            (Op::Arithmetic(Arithmetic::Divide), [a, b]) if a.column().is_some() => &b.op,
            _ => return false,
        };
        matches!(width, Op::Constant(Scalar::Number(x)) if self.resolution.is_a_wide_band(*x))
    }

    /// `test` has the same two sides as the column compared with `x`. Whether a value is negative,
    /// zero or positive is asked all the time, and is no search.
    fn add_threshold(&mut self, op: Comparison, x: f64, test: Expr) {
        let (at, step) = (self.resolution.first_value(op, x), self.resolution.step);
        if x != 0.0 && self.has_an_edge_at(x) {
            self.add(Aim::Threshold { at, step }, id_of(&at), passing(test));
        }
    }

    /// Of the thresholds in a key, only those beside a band bear on that band.
    fn has_an_edge_at(&self, x: f64) -> bool {
        let Split::Value(key) = self.literal.split() else {
            return true;
        };
        let [below, at, above] = [x.next_down(), x, x.next_up()].map(|x| {
            match folded(&with_value(key, x), &self.sets.table).op {
                Op::Constant(level) => Some(self.literal.levels().contains(&level)),
                _ => None,
            }
        });
        at.is_none() || below != at || above != at
    }

    fn add_number(&mut self, at: f64) {
        let step = self.resolution.step;
        if at != 0.0 {
            let side = passing(compared(
                Expr::of_column(self.column),
                Comparison::Equal,
                at,
            ));
            self.add(Aim::Number { at, step }, side.id(), side);
        }
    }

    fn add(&mut self, aim: Aim, id: Id, side: Literal) {
        self.found.push(Probe {
            column: derived::family(self.column),
            aim,
            id,
            side,
        });
    }
}

fn compared(value: Expr, op: Comparison, x: f64) -> Expr {
    let constant = Expr::new(Op::Constant(Scalar::Number(x)), Vec::new());
    Expr::new(Op::Compare(op), vec![value, constant])
}

/// Whether `value` only rises, or only falls, with the column that it reads.
fn is_monotone(value: &Expr) -> bool {
    let is_constant = |expr: &Expr| expr.columns().is_empty();
    match (&value.op, &value.operands[..]) {
        (_, []) => true,
        (Op::Unary(Unary::Abs | Unary::Sin | Unary::Cos | Unary::Tan), _) => false,
        (Op::Unary(_) | Op::Text(TextOp::Slice(0, 0..) | TextOp::Chars(0, 0..)), [inner]) => {
            is_monotone(inner)
        }
        (Op::Arithmetic(Arithmetic::Divide), [a, b]) => is_constant(b) && is_monotone(a),
        (Op::Arithmetic(Arithmetic::Add | Arithmetic::Subtract | Arithmetic::Multiply), [a, b]) => {
            (is_constant(a) && is_monotone(b)) || (is_constant(b) && is_monotone(a))
        }
        _ => false,
    }
}

/// Whether `text` is a constant, or is some of a column's own letters in their order.
fn keeps_its_letters(text: &Expr) -> bool {
    let has_letters =
        |parts: [&String; 2]| parts.iter().any(|it| it.contains(char::is_alphanumeric));
    match (&text.op, &text.operands[..]) {
        (Op::Text(TextOp::Replace(a, b) | TextOp::Strip(a, b)), _) if has_letters([a, b]) => false,
        (Op::Text(_) | Op::Coalesce, operands) => operands.iter().all(keeps_its_letters),
        (_, operands) => operands.is_empty(),
    }
}

fn with_value(expr: &Expr, x: f64) -> Expr {
    match expr.column() {
        Some(_) => Expr::new(Op::Constant(Scalar::Number(x)), Vec::new()),
        None => Expr::new(
            expr.op.clone(),
            expr.operands.iter().map(|it| with_value(it, x)).collect(),
        ),
    }
}

fn passing(test: Expr) -> Literal {
    Split::Truth(test).at(vec![Scalar::Boolean(true)])
}

/// Whether it tells no more of a column of dates than their month and year.
fn is_a_month_or_more(expr: &Expr) -> bool {
    let is_coarse = match &expr.op {
        Op::Date(DateOp::Part(part)) => matches!(part, Part::Year | Part::Quarter | Part::Month),
        Op::Date(DateOp::Start(period)) => {
            matches!(period, Period::Year | Period::Quarter | Period::Month)
        }
        Op::Date(DateOp::Format(pattern)) => {
            let mut fields = pattern.split('%').skip(1);
            fields.all(|field| field.starts_with(['Y', 'y', 'm', 'b', 'B']))
        }
        _ => false,
    };
    is_coarse && expr.operands.iter().all(|date| date.column().is_some())
}

/// Whether a comparison with this day, month or year divides dates between two months.
fn ends_a_month(op: Comparison, day: &str) -> bool {
    let day = day.strip_suffix("T00:00:00").unwrap_or(day);
    let Ok(date) = day.parse::<chrono::NaiveDate>() else {
        return day.len() <= "2000-01".len();
    };
    let first_above = match op {
        Comparison::Greater | Comparison::LessOrEqual => date.succ_opt(),
        _ => Some(date),
    };
    first_above.is_some_and(|date| chrono::Datelike::day(&date) == 1)
}
