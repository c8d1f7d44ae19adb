//! The checks of a cell's values: that no few people make up its sum, or stand at its extreme.
//!
//! Such a person makes just their own group's cell null, which would tell the group that they are
//! in. So each check is also made of the sets that are left when tests of other columns are dropped.

use std::collections::BTreeMap;
use std::sync::Arc;

use roaring::{MultiOps, RoaringBitmap};

use super::cells::{Admitted, Cell};
use super::factors::Factors;
use super::literal::{Condition, Id, id_of};
use super::outline::Value;
use super::plain::Plain;
use super::sets::{Rows, Values};
use super::tape::Spread;
use super::values::solvable_levels;
use crate::node::refusal::Refusal;
use crate::query::Expr;

impl Cell<'_, '_> {
    /// Whether, among `rows`, each case has enough people, and no few make up its value or a term
    /// of that.
    pub(super) fn are_spread(
        &mut self,
        cases: &[Admitted],
        rows: &RoaringBitmap,
        power: u8,
    ) -> Result<bool, Refusal> {
        let (sets, min_cell) = (self.parts.sets, self.parts.min_cell);
        for case in cases {
            let own = match &case.subsets[..] {
                [only] if only.rows.is_subset(rows) => Arc::clone(&only.rows),
                subsets => Arc::new(subsets.iter().map(|subset| rows & &*subset.rows).union()),
            };
            if sets.people().are_few(min_cell, &own) {
                return Ok(false);
            }
            let Value::Plain(expr, plain) = &case.value else {
                continue;
            };
            let solvable = solvable_levels(power, plain.degree());
            let wider = self.wider_sets(case, expr)?;
            for part in untunable_parts(expr, plain) {
                let values = sets.values(&part)?;
                let spread = |rows, power| Spread {
                    values: Arc::clone(&values),
                    rows,
                    power,
                    solvable,
                };
                if self
                    .sample(&values, &own)
                    .are_too_few_for(power, plain.degree())
                    || !self.may_be_summed(spread(Arc::clone(&own), power), None)
                {
                    return Ok(false);
                }
                // Somebody who makes up most of a wider set's spread would show in their group's mean.
                for (set, rows) in &wider {
                    let id = id_of(&("spread", values.id, set, solvable));
                    if !self.may_be_summed(spread(finite(rows, &values), 2), Some(id)) {
                        return Ok(false);
                    }
                }
            }
        }
        Ok(true)
    }

    /// Whether a few people of some wider set lie beyond the extreme of `rows`, which `q` names.
    pub(super) fn is_passed_by_a_few(
        &self,
        cases: &[Admitted],
        q: f64,
        (values, rows): (&Values, &RoaringBitmap),
    ) -> Result<bool, Refusal> {
        let (sets, min_cell) = (self.parts.sets, self.parts.min_cell);
        let sign = if q == 0.0 { -1.0 } else { 1.0 };
        let own = rows.iter().map(|row| sign * values.at(row));
        let extreme = own.fold(f64::NEG_INFINITY, f64::max);
        for case in cases {
            let Value::Plain(expr, _) = &case.value else {
                continue;
            };
            let values = sets.values(expr)?;
            for rows in self.wider_sets(case, expr)?.values() {
                let rows = finite(rows, &values);
                if let Some(tape) = self.parts.history.tape() {
                    tape.recording().wider.push((Arc::clone(&values), rows));
                    continue;
                }
                let beyond = rows.iter().filter(|row| sign * values.at(*row) > extreme);
                if (1..min_cell).contains(&sets.people().count_up_to(min_cell, beyond)) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// With an `id`, it is judged once in a query.
    fn may_be_summed(&mut self, spread: Spread, id: Option<Id>) -> bool {
        if let Some(tape) = self.parts.history.tape() {
            tape.spread(spread, id);
            return true;
        }
        if let Some(&verdict) = id.and_then(|id| self.parts.verdicts.get(&id)) {
            return verdict;
        }
        let sample = self.sample(&spread.values, &spread.rows);
        let verdict = sample.may_be_summed(spread.power, spread.solvable);
        self.parts.verdicts.extend(id.map(|id| (id, verdict)));
        verdict
    }

    /// The rows of a case, with each choice of its tests left out that do not read `value`.
    fn wider_sets(&self, case: &Admitted, value: &Expr) -> Result<BTreeMap<Id, Rows>, Refusal> {
        let columns = value.columns();
        let mut all = BTreeMap::new();
        for subset in &case.subsets {
            let (others, kept): (Condition, Condition) =
                subset.literals.iter().cloned().partition(|it| {
                    it.is_a_test() && !columns.iter().any(|name| it.columns().contains(*name))
                });
            for fewer in Factors::of(&others).subsets().skip(1) {
                let wider = self.parts.sets.subset([&kept[..], &fewer].concat())?;
                all.insert(wider.id, wider.rows);
            }
        }
        Ok(all)
    }
}

fn finite(rows: &Rows, values: &Values) -> Rows {
    if values.faulty.is_empty() {
        return Arc::clone(rows);
    }
    Arc::new(&**rows - &values.faulty)
}

/// The terms of a value, from whose sums its own follow. A constant could be tuned until two people
/// just make up most of the whole, which would tell their values, so the whole is judged only if it
/// has none.
fn untunable_parts(expr: &Expr, plain: &Plain) -> Vec<Expr> {
    let mut parts = Vec::new();
    if expr.column().is_none() {
        parts.extend(plain.products().filter_map(|it| it.since_one_day().expr()));
    }
    if plain.is_fixed() {
        parts.push(expr.clone());
    }
    parts
}
