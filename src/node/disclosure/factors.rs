//! A condition, taken apart by the columns that it tests.

use std::collections::{BTreeMap, BTreeSet};

use super::literal::{Condition, Literal};

/// A condition's literals, by the columns that they test. Those that test nothing stand under no
/// column.
pub struct Factors(Vec<(BTreeSet<String>, Condition)>);

impl Factors {
    pub fn of(condition: &[Literal]) -> Self {
        let mut factors: BTreeMap<_, Condition> = BTreeMap::new();
        for literal in condition {
            let columns = if literal.is_a_test() {
                literal.columns().clone()
            } else {
                BTreeSet::new()
            };
            factors.entry(columns).or_default().push(literal.clone());
        }
        Self(factors.into_iter().collect())
    }

    /// Those that test some column, each with its place.
    pub fn tests(&self) -> impl Iterator<Item = (usize, &(BTreeSet<String>, Condition))> {
        self.0
            .iter()
            .enumerate()
            .filter(|(_, (columns, _))| !columns.is_empty())
    }

    /// The condition without the factor at this place.
    pub fn but(&self, place: usize) -> Condition {
        self.chosen(|at| at != place)
    }

    /// The condition with each choice of its factors, the whole one first.
    pub fn subsets(&self) -> impl Iterator<Item = Condition> {
        let choices = (0..1u64 << self.0.len().min(63)).rev();
        choices.map(|choice| self.chosen(|at| choice >> at & 1 == 1))
    }

    fn chosen(&self, is_chosen: impl Fn(usize) -> bool) -> Condition {
        let chosen = self.0.iter().enumerate().filter(|(at, _)| is_chosen(*at));
        chosen
            .flat_map(|(_, (_, literals))| literals.iter().cloned())
            .collect()
    }
}
