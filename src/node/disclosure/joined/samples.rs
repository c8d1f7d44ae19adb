//! The checks of [`values`](super::super::values) for the joined table: that no few people make up
//! a sum, and that nobody steers a fit. Each takes totals first, and a site's veto last.

use std::collections::HashMap;

use super::super::people::People;
use super::super::tape::{Fit, Spread};
use super::super::values::{dominance_limit, highest_leverage_in};
use super::facts::TableFacts;
use crate::protocol::sums::{
    AddendsAt, Batch, CountAt, CountsAt, Element, RealAt, Totals, WordsAt,
};
use crate::stats::additive::Addends;
use crate::stats::fixed::Fixed;
use crate::stats::identity;
use crate::stats::moments::Moments;

/// A site tells what its two largest shares are, rounded up to these steps of the limit.
const STEPS: usize = 32;

/// One sample, as far as the sites have got with it.
pub struct Sample<'a> {
    spread: &'a Spread,
    min_cell: u64,
    table: TableFacts,
    asked: First,
    people: u64,
    /// One for each power.
    shares: Vec<Shares>,
    /// This site's levels, with their people, unless it has too many.
    levels: Vec<(Element, u64)>,
    asked_levels: Option<AskedLevels>,
    vetoes: Option<CountAt>,
}

struct First {
    people: CountAt,
    rows: CountAt,
    sum: RealAt,
}

/// What the people add to the sum of one power.
struct Shares {
    largest: [f64; 2],
    total: RealAt,
    steps: Option<CountsAt>,
}

struct AskedLevels {
    /// The sums of each level's people times the powers of the level.
    powers: WordsAt,
    /// The sites with more levels than those sums can tell apart.
    overfull: CountAt,
    /// The sites whose own people are so spread that the joined ones must be.
    spread: CountAt,
}

impl<'a> Sample<'a> {
    pub fn ask(
        spread: &'a Spread,
        own: &People,
        min_cell: u64,
        table: TableFacts,
        batch: &mut Batch,
    ) -> Self {
        let sum = spread.rows.iter().map(|row| spread.values.at(row)).sum();
        Self {
            spread,
            min_cell,
            table,
            asked: First {
                people: batch.count(own.among(&spread.rows)),
                rows: batch.count(spread.rows.len()),
                sum: batch.real(Fixed::of(sum)),
            },
            people: 0,
            shares: Vec::new(),
            levels: Vec::new(),
            asked_levels: None,
            vetoes: None,
        }
    }

    /// Asks for the totals about the joined mean, and for the levels.
    pub fn follow_up(&mut self, totals: &Totals, own: &People, batch: &mut Batch) {
        self.people = totals.count(self.asked.people);
        let mean = totals.real(self.asked.sum).value() / totals.count(self.asked.rows) as f64;
        // The other sites need not see the values of a few.
        let has_enough = self.people >= self.min_cell;
        let rows: Vec<_> = self.spread.rows.iter().filter(|_| has_enough).collect();
        let values: Vec<_> = rows.iter().map(|row| self.spread.values.at(*row)).collect();
        for power in 1..=self.spread.power {
            let centre = if power == 1 { 0.0 } else { mean };
            let shares = values.iter().map(|x| (x - centre).abs().powi(power.into()));
            let mut largest = [0.0; 2];
            let mut total = 0.0;
            for (_, share) in own.totals(&rows, &Vec::from_iter(shares)) {
                total += share;
                if share > largest[1] {
                    largest = [share.max(largest[0]), share.min(largest[0])];
                }
            }
            self.shares.push(Shares {
                largest,
                total: batch.real(Fixed::of(total)),
                steps: None,
            });
        }
        self.ask_for_levels(&rows, &values, own, batch);
    }

    pub fn ask_for_vetoes(&mut self, totals: &Totals, batch: &mut Batch) {
        let mut veto = self.counts_a_few(totals);
        for (power, shares) in (1..).zip(&mut self.shares) {
            let limit = dominance_limit(power, self.people) * totals.real(shares.total).value();
            veto |= self.people > 0 && !limit.is_finite();
            let mut steps = [0; STEPS + 2];
            for share in shares.largest.iter().filter(|share| **share > 0.0) {
                steps[((share / limit * STEPS as f64).ceil() as usize).min(STEPS + 1)] += 1;
            }
            shares.steps = Some(batch.counts(steps));
        }
        self.vetoes = Some(batch.flag(veto));
    }

    pub fn may_be_summed(&self, totals: &Totals) -> bool {
        let is_spread = |shares: &Shares| {
            let counts = shares.steps.map_or(&[][..], |at| totals.counts(at));
            let steps = counts.iter().enumerate().rev();
            let largest = steps.flat_map(|(step, count)| (0..*count).map(move |_| step));
            largest.take(2).sum::<usize>() <= STEPS
        };
        self.vetoes.is_some_and(|at| !totals.any(at)) && self.shares.iter().all(is_spread)
    }

    /// With more levels than this, the people at one of them leave enough at the others.
    fn most_levels(&self) -> usize {
        self.spread.solvable.max(self.min_cell as usize)
    }

    fn ask_for_levels(&mut self, rows: &[u32], values: &[f64], own: &People, batch: &mut Batch) {
        let most = self.most_levels();
        let enough = self.min_cell * self.table.most_rows;
        let mut levels: HashMap<u64, Vec<u32>> = HashMap::new();
        let mut is_spread = false;
        for (row, x) in rows.iter().zip(values) {
            levels.entry(identity(*x)).or_default().push(*row);
            is_spread = levels.len() > most.max(self.min_cell as usize * own.most_rows);
            if is_spread {
                break;
            }
        }
        let is_overfull = levels.len() > most;
        let mut powers = vec![Element::ZERO; 2 * most + 1];
        for (level, rows) in levels.into_iter().filter(|_| !is_overfull) {
            let level = Element::from(level) + Element::ONE;
            let people = own.count_up_to(enough, rows.into_iter());
            let mut term = Element::from(people);
            for power in &mut powers {
                *power += term;
                term = term * level;
            }
            self.levels.push((level, people));
        }
        self.asked_levels = Some(AskedLevels {
            powers: batch.words(powers),
            overfull: batch.flag(is_overfull),
            spread: batch.flag(is_spread),
        });
    }

    /// Whether the sums would count a few people, by what this site's own levels show.
    fn counts_a_few(&self, totals: &Totals) -> bool {
        let Some(asked) = &self.asked_levels else {
            return true;
        };
        if totals.any(asked.spread) {
            return false;
        }
        let powers = totals.words(asked.powers);
        let roots = shortest_recurrence(powers);
        let levels = roots.len() - 1;
        if levels > self.most_levels() || totals.any(asked.overfull) {
            // One person with many rows could have all but one of the levels.
            return self.table.most_rows > 1;
        }
        self.levels.iter().any(|(level, _)| {
            let people = weight_at(*level, &roots, powers);
            let others = (powers[0].value() as u64).saturating_sub(people);
            if levels <= self.spread.solvable {
                people < self.min_cell
            } else {
                people >= self.min_cell && others.div_ceil(self.table.most_rows) < self.min_cell
            }
        })
    }
}

/// The check that nobody steers one fit, as far as the sites have got with it.
pub struct Steering {
    fit: Fit,
    moments: AddendsAt,
    vetoes: Option<CountAt>,
}

impl Steering {
    pub fn ask(fit: Fit, batch: &mut Batch) -> Self {
        let mut moments = Moments::new(fit.terms.len());
        if !fit.rows.is_empty() {
            moments.add_columns(&mut fit.terms.clone(), &fit.weights);
        }
        Self {
            moments: batch.addends(&Addends::of(&moments)),
            fit,
            vetoes: None,
        }
    }

    pub fn ask_for_vetoes(&mut self, totals: &Totals, own: &People, batch: &mut Batch) {
        let Fit {
            terms,
            weights,
            rows,
            limit,
        } = &self.fit;
        let mut joined = Moments::new(terms.len());
        let is_sound = totals.addends(&self.moments).read_into(&mut joined);
        let is_steered = highest_leverage_in(&joined, terms, weights, rows, own) >= *limit;
        self.vetoes = Some(batch.flag(!is_sound || is_steered));
    }

    pub fn is_unsteered(&self, totals: &Totals) -> bool {
        self.vetoes.is_some_and(|at| !totals.any(at))
    }
}

/// The polynomial whose roots are the levels, from the sums of their powers, with its highest
/// coefficient first (Berlekamp and Massey).
fn shortest_recurrence(sums: &[Element]) -> Vec<Element> {
    let mut best = vec![Element::ONE];
    let mut before = best.clone();
    let mut length = 0;
    let mut gap = 1;
    let mut last_miss = Element::ONE;
    for at in 0..sums.len() {
        let mut miss = Element::ZERO;
        for (coefficient, sum) in best.iter().zip(sums[..=at].iter().rev()) {
            miss += *coefficient * *sum;
        }
        if miss == Element::ZERO {
            gap += 1;
            continue;
        }
        // Both are scaled, which moves no root, and saves a division.
        let mut mended: Vec<_> = best.iter().map(|it| *it * last_miss).collect();
        mended.resize(mended.len().max(before.len() + gap), Element::ZERO);
        for (own, other) in mended[gap..].iter_mut().zip(&before) {
            *own -= miss * *other;
        }
        gap += 1;
        if 2 * length <= at {
            length = at + 1 - length;
            before = best;
            last_miss = miss;
            gap = 1;
        }
        best = mended;
    }
    best.resize(length + 1, Element::ZERO);
    best
}

/// The people at one level. Without its own root, the polynomial is 0 at every other level.
fn weight_at(level: Element, roots: &[Element], sums: &[Element]) -> u64 {
    let mut coefficient = Element::ZERO;
    let mut at_level = Element::ZERO;
    let mut weighted = Element::ZERO;
    for (own, sum) in roots.iter().zip(sums[..roots.len() - 1].iter().rev()) {
        coefficient = coefficient * level + *own;
        at_level = at_level * level + coefficient;
        weighted += coefficient * *sum;
    }
    u64::try_from((weighted * at_level.inverse()).value()).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sums_of_powers_give_the_number_of_levels_and_the_people_at_each() {
        let levels = [(7u64, 3u64), (1, 40), (1 << 62, 1), (90, 5)];
        for count in 0..=levels.len() {
            let mut sums = vec![Element::ZERO; 7];
            for (level, people) in &levels[..count] {
                let mut term = Element::from(*people);
                for sum in &mut sums {
                    *sum += term;
                    term = term * Element::from(*level);
                }
            }
            let roots = shortest_recurrence(&sums);
            assert_eq!(roots.len() - 1, count);
            // Seven sums tell three levels apart, and show that there are more.
            for (level, people) in levels[..count].iter().filter(|_| count <= 3) {
                assert_eq!(weight_at((*level).into(), &roots, &sums), *people);
            }
        }
    }
}
