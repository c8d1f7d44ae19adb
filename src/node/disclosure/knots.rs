//! The values at several ranks, from which quantiles and rank tests pool. Each is a quantile that
//! could be asked alone, and counts as one. Any two have `min_cell` people between them.

use super::cells::Cell;
use super::outline::Argument;
use super::ruling::Withheld;
use crate::node::refusal::Refusal;
use crate::stats::ranks::{coarse_ranks, ranks_measure};

/// So many of a set's quantiles are left for the agent to ask by themselves.
const QUARTILES: usize = 3;

impl Cell<'_, '_> {
    /// The ranks to withhold. Even an empty list of them keeps back all finer ones.
    pub(super) fn withheld_knots(
        &mut self,
        argument: &Argument,
    ) -> Result<Option<Withheld>, Refusal> {
        if self.metric.measure == ranks_measure(true) && self.may_sum_ranks(argument)? {
            return Ok(None);
        }
        let is_mixed = argument
            .pieces
            .iter()
            .any(|piece| self.is_mixed(&piece.value));
        if is_mixed || !self.may_rank(argument, 0.5)? {
            return Ok(Some(Withheld::Whole));
        }
        let sets = self.parts.sets;
        let present = sets.rows_of(&self.present(&argument.whole))?;
        let n = present.intersection_len(self.rows);
        if n == 0 {
            return Ok(None);
        }
        let gap = self.parts.min_cell * sets.people().most_rows as u64;
        let mut ranks = coarse_ranks(n);
        let mut inside = ranks.clone();
        inside.retain(|rank| *rank >= gap && rank + gap < n);
        let most = self.parts.most_values(n).saturating_sub(QUARTILES);
        let count = inside.len().min(most.max(QUARTILES));
        let columns = argument.whole.columns();
        let mut last_told = 0;
        for at in 0..count {
            let rank = inside[(2 * at + 1) * inside.len() / (2 * count)];
            let q = rank as f64 / (n - 1) as f64;
            let admit = |column: &&str| self.parts.admit_rank(column, &argument.whole, q, n);
            if rank >= last_told + gap && columns.iter().all(admit) {
                last_told = rank;
                ranks.retain(|other| *other != rank);
            }
        }
        let withheld = ranks.into_iter().map(|rank| rank as usize);
        Ok(Some(Withheld::Bins(withheld.collect())))
    }

    /// Fine ranks stay on the node, and a rank test tells only their sum in each group. That is the
    /// sum of a curve of the column, and is judged as one.
    fn may_sum_ranks(&mut self, argument: &Argument) -> Result<bool, Refusal> {
        let Some(column) = argument.whole.column() else {
            return Ok(false);
        };
        // Ranks against a chosen range of the column would count who is above it, however few.
        let mut literals = self.group.iter().flat_map(|part| &part.literals);
        if literals.any(|literal| literal.columns().contains(column)) {
            return Ok(false);
        }
        let Some(cases) = self.admit(&argument.pieces)? else {
            return Ok(false);
        };
        let sets = self.parts.sets;
        let rows = self.rows & &*sets.rows_of(&self.present(&argument.whole))?;
        Ok(self.summarise(&cases, 1)?
            && self.weigh_tests(&cases, 1)?
            && self
                .sample(&*sets.values(&argument.whole)?, &rows)
                .may_be_ranked())
    }
}
