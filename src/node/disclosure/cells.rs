//! Holds one metric of one group against the rules, by what its statistic rests on.

use roaring::RoaringBitmap;

use super::derived;
use super::durations::is_of_one_quantity;
use super::factors::Factors;
use super::literal::{Condition, Literal, Split, id_of};
use super::outline::{Argument, MetricOutline, Piece, Value};
use super::parts::Parts;
use super::plain::{Plain, raised};
use super::ruling::Withheld;
use super::sets::{Subset, Values};
use super::tape::{Demand, Framing};
use super::values::{Cover, Sample};
use crate::base::schema::Scalar;
use crate::node::refusal::Refusal;
use crate::query::{Comparison, Expr, Op, ages};
use crate::stats::{Guess, RestsOn};

pub struct Cell<'a, 'p> {
    pub parts: &'a mut Parts<'p>,
    /// The conditions that make up the group. Each has been admitted.
    pub group: &'a [Subset],
    pub rows: &'a RoaringBitmap,
    pub metric: &'a MetricOutline,
}

/// One case of an argument, within each condition of the group.
pub struct Admitted {
    pub value: Value,
    pub subsets: Vec<Subset>,
}

impl Cell<'_, '_> {
    /// What must be withheld of it, if anything.
    pub fn judge(&mut self, guess: Option<&Guess>) -> Result<Option<Withheld>, Refusal> {
        let metric = self.metric;
        let Some(argument) = metric.arguments.first() else {
            return Ok(None);
        };
        if self.rows.is_empty() && !self.parts.sets.is_joined() {
            return Ok(None);
        }
        if self.has_a_few_faults()? {
            return Ok(Some(Withheld::Whole));
        }
        let is_shown = match metric.rests_on() {
            RestsOn::Presence => self.admit(&presence_cases(argument))?.is_some(),
            RestsOn::DistinctValues => self.may_count_distinct(argument)?,
            RestsOn::Powers(power) => self.may_sum(argument, power)?,
            RestsOn::Rank(q) => self.may_rank(argument, q)?,
            RestsOn::Knots => return self.withheld_knots(argument),
            RestsOn::Bins(edges) => return self.withheld_bins(argument, edges),
            RestsOn::Products => self.may_multiply(&metric.arguments, None)?,
            RestsOn::Fit => {
                self.may_multiply(&metric.arguments[..metric.measure.terms().len()], guess)?
            }
            RestsOn::Curve(times) => return self.withheld_edges(times),
        };
        Ok((!is_shown).then_some(Withheld::Whole))
    }

    /// A value that is not finite makes its cell null. Where a few people have one, the cells
    /// beside that are withheld too, or the null would show which is theirs.
    pub(super) fn has_a_few_faults(&self) -> Result<bool, Refusal> {
        let sets = self.parts.sets;
        for expr in self.metric.computed_values() {
            let values = sets.values(expr)?;
            if values.faulty.is_empty() && !sets.is_joined() {
                continue;
            }
            for part in self.group {
                for wider in Factors::of(&part.literals).subsets() {
                    let faulty = &values.faulty & &*sets.subset(wider)?.rows;
                    if sets.people().are_few(self.parts.min_cell, &faulty) {
                        return Ok(true);
                    }
                }
            }
        }
        Ok(false)
    }

    fn may_count_distinct(&mut self, argument: &Argument) -> Result<bool, Refusal> {
        let Some(cases) = self.admit(&argument.pieces)? else {
            return Ok(false);
        };
        for subset in cases.iter().flat_map(|case| &case.subsets) {
            if !self.parts.count_people(subset)? {
                return Ok(false);
            }
        }
        Ok(!self.counts_a_few_rare_values(&cases)? && self.summarise(&cases, 1)?)
    }

    /// A rare value adds one to the count of each set that its person is in, and so would tell
    /// which those are. The whole table's count tells nothing of that.
    fn counts_a_few_rare_values(&self, cases: &[Admitted]) -> Result<bool, Refusal> {
        let (sets, min_cell) = (self.parts.sets, self.parts.min_cell);
        for case in cases {
            let Value::Counted(expr) = &case.value else {
                continue;
            };
            let Some(column) = self.unless_the_person(expr) else {
                continue;
            };
            let rare = sets.with_rare_values(&column, min_cell);
            for subset in &case.subsets {
                let factors = Factors::of(&subset.literals);
                if factors.tests().next().is_none() {
                    continue;
                }
                for wider in factors.subsets() {
                    let holders = &*rare & &*sets.subset(wider)?.rows;
                    if sets.people().are_few(min_cell, &holders) {
                        return Ok(true);
                    }
                }
            }
        }
        Ok(false)
    }

    fn may_sum(&mut self, argument: &Argument, power: u8) -> Result<bool, Refusal> {
        let pieces = self.with_flags_as_tests(argument)?;
        let Some(cases) = self.admit(&pieces)? else {
            return Ok(false);
        };
        Ok(self.summarise(&cases, power)?
            && self.weigh_tests(&cases, power)?
            && self.are_spread(&cases, self.rows, power)?)
    }

    pub(super) fn may_rank(&mut self, argument: &Argument, q: f64) -> Result<bool, Refusal> {
        let Some(cases) = self.admit(&argument.pieces)? else {
            return Ok(false);
        };
        // A constant could be tuned until one person's value just overtakes one that many share.
        let is_extreme = q == 0.0 || q == 1.0;
        if is_extreme && cases.iter().any(|case| case.value.has_a_tunable_order()) {
            return Ok(false);
        }
        let present = self.parts.sets.rows_of(&self.present(&argument.whole))?;
        let values = self.parts.sets.values(&argument.whole)?;
        let rows = self.rows & &*present;
        let is_mixed = cases.iter().any(|case| self.is_mixed(&case.value));
        let cover = if is_mixed {
            Cover::Shared
        } else {
            Cover::SharedOrInside
        };
        let is_shown = self.summarise(&cases, 1)?
            && !(is_extreme && self.is_passed_by_a_few(&cases, q, (&values, &rows))?);
        if let Some(tape) = self.parts.history.tape() {
            tape.demand(Demand::Rank {
                cover,
                columns: argument
                    .whole
                    .columns()
                    .into_iter()
                    .map(String::from)
                    .collect(),
                id: id_of(&(values.id, q)),
            });
            return Ok(is_shown);
        }
        let is_shown = is_shown && self.sample(&values, &rows).hides_rank(q, cover);
        // Each quantile is somebody's value, but an extreme is shown only if many share it.
        let mut columns = argument.whole.columns().into_iter();
        Ok(is_shown
            && (is_extreme
                || columns.all(|column| {
                    self.parts
                        .admit_rank(column, &argument.whole, q, rows.len())
                })))
    }

    /// Whether one person's value could give several of their columns, or their birth date.
    pub(super) fn is_mixed(&self, value: &Value) -> bool {
        let Value::Plain(expr, plain) = value else {
            return false;
        };
        !is_of_one_quantity(expr)
            || plain.products().count() > 1
            || ages::is_exact(expr, self.parts.sets.schema())
    }

    /// A bin with too few people is withheld, and with it enough others that it does not follow
    /// from the rest. The empty bins are withheld then too, or their zeros would show where the few
    /// are.
    fn withheld_bins(
        &mut self,
        argument: &Argument,
        edges: &[f64],
    ) -> Result<Option<Withheld>, Refusal> {
        let split = Split::Bins(argument.whole.clone(), edges.to_vec());
        let levels = self.parts.sets.levels(&split)?;
        let size = |bin: usize| {
            levels
                .get(&Scalar::Number(bin as f64))
                .map_or(0, |rows| rows.intersection_len(self.rows))
        };
        let sizes: Vec<_> = (0..=edges.len()).map(size).collect();
        let order = order_of_bins(&sizes, self.parts.min_cell).into_iter();
        let bins: Vec<_> = order.map(|bin| (sizes[bin], bin)).collect();
        let mut withheld = Vec::new();
        for &(size, bin) in &bins {
            let piece = bin_piece(&split, bin);
            if (size == 0 && !withheld.is_empty()) || self.admit(&[piece])?.is_none() {
                withheld.push(bin);
            }
        }
        if withheld.is_empty() {
            return Ok(None);
        }
        withheld.extend(
            bins.iter()
                .filter(|(size, _)| *size == 0)
                .map(|(_, bin)| bin),
        );
        withheld.sort_unstable();
        withheld.dedup();
        Ok(Some(if withheld.len() == bins.len() {
            Withheld::Whole
        } else {
            Withheld::Bins(withheld)
        }))
    }

    /// The rows of each case, if the agent may learn how many each has.
    pub(super) fn admit(&mut self, pieces: &[Piece]) -> Result<Option<Vec<Admitted>>, Refusal> {
        let _checks = self.parts.history.frame(Framing::Each);
        let mut cases = Vec::new();
        let mut admitted = true;
        for piece in pieces {
            let mut when = piece.when.clone();
            match &piece.value {
                Value::Constant(_) => {}
                Value::Plain(expr, _) => when.push(self.present(expr)),
                Value::Counted(expr) => when.push(Literal::present(expr)),
            }
            let mut subsets = Vec::new();
            for part in self.group {
                let subset = self.parts.admit_within(part, &when)?;
                admitted &= subset.is_some();
                if admitted && self.metric.is_beside_others && piece.is_tallied() {
                    admitted = self.parts.hides_the_lacking(part, &when)?;
                }
                subsets.extend(subset);
            }
            cases.push(Admitted {
                value: piece.value.clone(),
                subsets,
            });
        }
        Ok(admitted.then_some(cases))
    }

    /// The sum of a value that has two levels counts the people at each, as the sum of a test does.
    pub(super) fn with_flags_as_tests(&self, argument: &Argument) -> Result<Vec<Piece>, Refusal> {
        let mut pieces = Vec::new();
        for piece in &argument.pieces {
            let levels = match &piece.value {
                Value::Plain(expr, _) if expr.columns().len() == 1 => {
                    self.parts.sets.few(expr)?.zip(Some(expr))
                }
                Value::Plain(..) | Value::Constant(_) | Value::Counted(_) => None,
            };
            let Some((levels, expr)) = levels else {
                pieces.push(piece.clone());
                continue;
            };
            for level in levels.into_iter().map(Scalar::Number) {
                let mut when = piece.when.clone();
                when.push(Split::Value(self.parts.sets.as_number(expr)).at(vec![level.clone()]));
                pieces.push(Piece {
                    when,
                    value: Value::Constant(level),
                });
            }
        }
        Ok(pieces)
    }

    /// Notes the sets over which each column of the value is summed, and what it is weighted by
    /// there.
    pub(super) fn summarise(&mut self, cases: &[Admitted], power: u8) -> Result<bool, Refusal> {
        for case in cases {
            let weighted = match &case.value {
                Value::Constant(_) => Vec::new(),
                Value::Counted(expr) => self
                    .unless_the_person(expr)
                    .map(|column| (column, None))
                    .into_iter()
                    .collect(),
                Value::Plain(expr, plain) => weighted_columns(expr, plain, power),
            };
            for subset in &case.subsets {
                for (column, weight) in &weighted {
                    if !self
                        .parts
                        .summarise(column, subset.literals.clone(), weight.as_ref())?
                    {
                        return Ok(false);
                    }
                }
            }
        }
        Ok(true)
    }

    /// The sum of a value over those who pass a test is also a weighted count of that test's
    /// column. A bare column as the weight is what every table of means has, and only counts
    /// against a limit.
    pub(super) fn weigh_tests(&mut self, cases: &[Admitted], power: u8) -> Result<bool, Refusal> {
        for case in cases {
            let Value::Plain(expr, _) = &case.value else {
                continue;
            };
            for subset in &case.subsets {
                let factors = Factors::of(&subset.literals);
                for (at, (columns, _)) in factors.tests() {
                    for column in columns
                        .iter()
                        .filter(|column| expr.columns() != [column.as_str()].into())
                    {
                        if !self.weigh(column, factors.but(at), expr, power)? {
                            return Ok(false);
                        }
                    }
                }
            }
        }
        Ok(true)
    }

    fn weigh(
        &mut self,
        column: &str,
        over: Condition,
        weight: &Expr,
        power: u8,
    ) -> Result<bool, Refusal> {
        let sets = self.parts.sets;
        for power in 1..=power {
            // An agent can shape a derived column, as it cannot a bare one.
            let admitted = match &weight.op {
                Op::Column(name) => {
                    let id = id_of(&(sets.subset(over.clone())?.id, name, power));
                    self.parts.history.count(
                        sets,
                        &derived::family(column),
                        id,
                        self.parts.min_cell,
                    )
                }
                _ => self.parts.summarise(
                    column,
                    over.clone(),
                    Some(&raised(weight.clone(), power.into())),
                )?,
            };
            if !admitted {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(super) fn sample<'s>(&'s self, values: &'s Values, rows: &'s RoaringBitmap) -> Sample<'s> {
        Sample {
            values,
            rows,
            people: self.parts.sets.people(),
            min_cell: self.parts.min_cell,
        }
    }

    /// The rows on which `expr` gives a number.
    pub(super) fn present(&self, expr: &Expr) -> Literal {
        Literal::present(&self.parts.sets.as_number(expr))
    }

    /// Counting people tells of no column but those that are tested.
    fn unless_the_person(&self, expr: &Expr) -> Option<String> {
        let table = &self.parts.sets.table;
        let column = expr.columns().pop_first()?;
        (table.person.is_none() || table.schema.position(column) != table.person)
            .then(|| column.into())
    }
}

/// The order in which bins of these sizes are judged. The bin that is withheld to hide a small one
/// is the last. If that is a neighbour, the two make one band, and later thresholds do not cut them
/// apart.
pub(super) fn order_of_bins(sizes: &[u64], min_cell: u64) -> Vec<usize> {
    let is_small = |bin: usize| sizes.get(bin).is_some_and(|it| (1..min_cell).contains(it));
    let mut bins: Vec<_> = (0..sizes.len()).collect();
    bins.sort_by_key(|&bin| {
        let hides = is_small(bin + 1) || bin.checked_sub(1).is_some_and(is_small);
        (sizes[bin] < min_cell, hides, std::cmp::Reverse(sizes[bin]))
    });
    bins
}

/// The rows of one bin.
pub(super) fn bin_piece(split: &Split, bin: usize) -> Piece {
    Piece {
        when: vec![split.clone().at(vec![Scalar::Number(bin as f64)])],
        value: Value::Constant(Scalar::Number(1.0)),
    }
}

/// Each column of a value, with what the other columns multiply it by in the sums of the value's
/// powers.
fn weighted_columns(expr: &Expr, plain: &Plain, power: u8) -> Vec<(String, Option<Expr>)> {
    let mut weighted = Vec::new();
    for column in expr.columns() {
        for product in plain.products() {
            let is_own = product.columns().contains(column);
            match product.without(column).expr() {
                None => weighted.push((column.into(), None)),
                // In the square of a sum, each term multiplies the others.
                Some(weight) => {
                    let powers = 1..=if is_own { power } else { power - 1 };
                    weighted.extend(
                        powers.map(|power| {
                            (column.into(), Some(raised(weight.clone(), power.into())))
                        }),
                    );
                }
            }
        }
    }
    weighted
}

/// Counting the values that are there is a test, and both of its sides are cases.
fn presence_cases(argument: &Argument) -> Vec<Piece> {
    let mut pieces = Vec::new();
    for piece in &argument.pieces {
        let (Value::Counted(expr) | Value::Plain(expr, _)) = &piece.value else {
            pieces.push(piece.clone());
            continue;
        };
        let null = Expr::new(Op::Constant(Scalar::Null), Vec::new());
        let is_null = Split::Truth(Expr::new(
            Op::Compare(Comparison::Equal),
            vec![expr.clone(), null],
        ));
        for side in [false, true] {
            let mut when = piece.when.clone();
            when.push(is_null.clone().at(vec![Scalar::Boolean(side)]));
            pieces.push(Piece {
                when,
                value: Value::Constant(Scalar::Boolean(!side)),
            });
        }
    }
    pieces
}
