//! Keeps an agent from finding a value by moving a test until "nobody" turns into "withheld".
//!
//! A test may have an empty side if its threshold is a landmark: one that is a step or more from the
//! agent's other landmarks. Any other test is fine. It needs enough people on both sides, so nobody
//! and a few get the same reply. What it can still find is a value in the middle, as a quantile
//! does, and so a set allows about as many fine tests as quantiles.

use std::collections::HashSet;

use roaring::RoaringBitmap;

use super::allowances::Allowance;
use super::derived;
use super::factors::Factors;
use super::literal::{Literal, Split, id_of};
use super::outline::Outline;
use super::parts::Parts;
use super::probes::{self, Aim, Probe};
use super::sets::{Rows, Subset};
use super::tape::Framing;
use crate::node::refusal::Refusal;
use crate::query::{Expr, Op};

/// A set has one quantile, and one fine test, for this many people.
const PEOPLE_PER_VALUE: u64 = 10;
/// The quartiles.
const FEWEST_VALUES: usize = 3;
pub const LENIENT_OTHER_TESTS: usize = 2;
/// Past the lenient ones.
pub const HIDDEN_EDGES: usize = 2;
/// As many answers of yes or no spell about three letters.
pub const RARE_WORDS: usize = 16;

impl Parts<'_> {
    /// Whether each of a condition's fine tests may be asked, with each choice of the others.
    pub(super) fn admit_fine_tests(&mut self, factors: &Factors) -> Result<bool, Refusal> {
        let _checks = self.history.frame(Framing::Each);
        let mut admitted = true;
        for (at, (columns, literals)) in factors.tests() {
            for probe in self.fine_probes(literals)? {
                // A word that enough people have is a category, and a group may lack it.
                let others = match probe.aim {
                    Aim::Words { .. } => Vec::new(),
                    Aim::Threshold { .. } | Aim::Number { .. } | Aim::Order | Aim::Other => {
                        factors.but(at)
                    }
                };
                let others = Factors::of(&others);
                let wholes = others.subsets().map(|it| self.with_values(it, columns));
                let wholes = wholes.collect::<Result<Vec<_>, _>>()?;
                admitted = admitted && self.admit_probe(probe, &wholes)?;
            }
        }
        Ok(admitted)
    }

    /// Takes each of a plan's tests from the agent's allowances, before any set is looked at. A check
    /// that stops at a few people would else let it move a threshold for nothing, until they are
    /// none. Says whether some test that picks or groups the rows is fine.
    pub(super) fn take_tests(&mut self, outline: &Outline) -> Result<bool, Refusal> {
        let of_groups = outline.tests_of_groups();
        let has_a_fine_one = !self.fine_probes(&of_groups)?.is_empty();
        let mut taken = HashSet::new();
        for test in of_groups.into_iter().chain(outline.tests_of_cells()) {
            if taken.insert(test.id()) {
                self.admit_fine_tests(&Factors::of(&[test]))?;
            }
        }
        Ok(has_a_fine_one)
    }

    /// Counts a quantile of `column` over `rows` rows, and says whether it may be shown.
    pub(super) fn admit_rank(&mut self, column: &str, value: &Expr, q: f64, rows: u64) -> bool {
        let id = id_of(&(Split::Value(value.clone()).without_positions(), q));
        self.history.take(
            &derived::family(column),
            Allowance::Ranks(rows),
            id,
            self.most_values(rows),
        )
    }

    /// On a tape, which of them are fine is not known yet.
    fn fine_probes(&mut self, tests: &[Literal]) -> Result<Vec<Probe>, Refusal> {
        let mut all = Vec::new();
        for literal in tests {
            all.extend(probes::of(literal, self.sets, self.min_cell)?);
        }
        all.retain(|probe| self.history.tape().is_some() || self.is_fine(probe));
        Ok(all)
    }

    fn admit_probe(&mut self, probe: Probe, wholes: &[Subset]) -> Result<bool, Refusal> {
        if let Some(tape) = self.history.tape() {
            tape.fine(probe, wholes, self.sets, self.min_cell)?;
            return Ok(true);
        }
        for whole in wholes {
            if !self.admit_fine_test(&probe, whole)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn is_fine(&mut self, probe: &Probe) -> bool {
        let Probe { column, id, .. } = probe;
        match probe.aim {
            Aim::Threshold { at, step } | Aim::Number { at, step } => {
                !self.history.mark(column, at, step)
            }
            Aim::Order | Aim::Other => {
                !self
                    .history
                    .take(column, Allowance::OtherTests, *id, LENIENT_OTHER_TESTS)
            }
            Aim::Words { .. } => !self.sets.with_rare_values(column, self.min_cell).is_empty(),
        }
    }

    fn admit_fine_test(&mut self, probe: &Probe, whole: &Subset) -> Result<bool, Refusal> {
        self.check_time()?;
        if whole.rows.is_empty() {
            return Ok(true);
        }
        let Probe { column, id, .. } = probe;
        let side = self.sets.rows_of(&probe.side)?;
        let has_two_sides = self.has_two_sides(&side, whole);
        let rows = whole.rows.len();
        Ok(match probe.aim {
            Aim::Number { .. } => {
                has_two_sides
                    || (self.sets.people()).are_at_least(self.min_cell, &(&*whole.rows & &*side))
            }
            Aim::Words { are_rewritten } => {
                (has_two_sides
                    && !are_rewritten
                    && !self.lists_a_rare_word(probe.side.split().expr())?)
                    || (self.history).take(column, Allowance::RareWords, *id, RARE_WORDS)
            }
            Aim::Other
                if !(self.history).take(column, Allowance::HiddenEdges, *id, HIDDEN_EDGES) =>
            {
                false
            }
            Aim::Threshold { .. } | Aim::Order | Aim::Other => {
                let most = self.most_values(rows);
                has_two_sides && (self.history).take(column, Allowance::FineTests(rows), *id, most)
            }
        })
    }

    /// A common word in a list would give it two sides, whatever else it asks for.
    fn lists_a_rare_word(&self, test: &Expr) -> Result<bool, Refusal> {
        let (Op::OneOf(words), [text]) = (&test.op, &test.operands[..]) else {
            return Ok(false);
        };
        let levels = self.sets.levels(&Split::Value(text.clone()))?;
        let is_common = |rows: &Rows| self.sets.people().are_at_least(self.min_cell, rows);
        Ok(!words
            .iter()
            .all(|word| levels.get(word).is_some_and(is_common)))
    }

    fn has_two_sides(&self, side: &RoaringBitmap, whole: &Subset) -> bool {
        let people = self.sets.people();
        let inside = whole.rows.intersection_len(side);
        let smaller = inside.min(whole.rows.len() - inside);
        people.surely_reach(self.min_cell, smaller)
            || (people.are_at_least(self.min_cell, &(&*whole.rows & side))
                && people.are_at_least(self.min_cell, &(&*whole.rows - side)))
    }

    pub(super) fn most_values(&self, rows: u64) -> usize {
        most_values(rows, self.sets.table.rows, self.sets.people().count)
    }
}

/// The quantiles, or the fine tests, that a set of `rows` allows in a table of so many people.
pub fn most_values(rows: u64, table_rows: usize, people: usize) -> usize {
    let per_person = table_rows.div_ceil(people.max(1)).max(1);
    ((rows / PEOPLE_PER_VALUE) as usize / per_person).max(FEWEST_VALUES)
}
