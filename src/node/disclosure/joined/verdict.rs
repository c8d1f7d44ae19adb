//! Goes through a plan's recorded checks with the pooled totals. It reads no row, so it comes out
//! the same at every site.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use super::super::allowances::{Allowance, Allowances};
use super::super::cells::order_of_bins;
use super::super::fine_tests::{HIDDEN_EDGES, LENIENT_OTHER_TESTS, RARE_WORDS, most_values};
use super::super::literal::Id;
use super::super::probes::Aim;
use super::super::ruling::Withheld;
use super::super::span::Added;
use super::super::tape::{Demand, Fine, Recording, Sides};
use super::facts::TableFacts;
use super::lines::Lines;
use super::memory::{Entry, Fact, Note};
use super::ranks::Found;
use super::samples::{Sample, Steering};
use super::spans::Spans;
use super::survey::{Group, SurveyedCell};
use crate::protocol::sums::Totals;

/// What may be shown of one group that may be listed: for each metric, what is withheld of it.
pub type GroupVerdict = Option<Vec<Option<Withheld>>>;

/// The totals that one pass has.
#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    pub recording: &'a Recording,
    pub sizes: &'a Totals,
    pub table: TableFacts,
    pub min_cell: u64,
    pub is_under_rules: bool,
    /// The first pass is made without these, to find the sums that the sites are to check.
    pub vetoes: Option<Vetoes<'a>>,
}

#[derive(Clone, Copy)]
pub struct Vetoes<'a> {
    pub totals: &'a Totals,
    pub samples: &'a [Sample<'a>],
    pub fits: &'a [Steering],
}

pub struct Pass<'a> {
    evidence: Evidence<'a>,
    pub spans: Spans<'a>,
    lines: Lines<'a>,
    allowances: Allowances,
    facts: Vec<Fact>,
    parts: HashMap<Id, bool>,
    /// Of the cell in hand: what its search found, and which edges of its curve are shown.
    found: Option<Found>,
    edges: BTreeSet<usize>,
}

impl<'a> Pass<'a> {
    pub fn new(evidence: Evidence<'a>, spans: Spans<'a>, lines: Lines<'a>, past: &[Entry]) -> Self {
        let mut allowances = Allowances::default();
        for fact in past.iter().flat_map(|entry| &entry.note.facts) {
            match fact {
                Fact::Took {
                    column,
                    allowance,
                    question,
                } => {
                    _ = allowances.take(
                        column,
                        *allowance,
                        Id::from_be_bytes(*question),
                        usize::MAX,
                    )
                }
                Fact::Landmark { column, at } => _ = allowances.mark(column, *at, 0.0),
                Fact::Counted { .. } | Fact::Lost { .. } => {}
            }
        }
        Self {
            evidence,
            spans,
            lines,
            allowances,
            facts: Vec::new(),
            parts: HashMap::new(),
            found: None,
            edges: BTreeSet::new(),
        }
    }

    /// One for each group.
    pub fn judge(&mut self, groups: &'a [Group]) -> Vec<GroupVerdict> {
        let sizes = self.evidence.sizes;
        let mut verdicts = vec![None; groups.len()];
        // Where one group must be withheld to hide another, it is the smallest.
        let mut order: Vec<_> = groups.iter().enumerate().collect();
        order.sort_by_key(|(_, group)| Reverse(sizes.count(group.size.rows)));
        for demand in &self.evidence.recording.opening {
            self.holds(demand);
        }
        // The groups come before any cell, since a veto of one sum takes all later ones with it.
        order.retain(|(_, group)| {
            // Nobody is withheld as a few are, so that the two cannot be told apart.
            let has_people = sizes.count(group.size.people) >= self.evidence.min_cell;
            // A plan with no keys always has its row, so that one is judged whatever its size.
            let is_admitted = (has_people || group.key.is_empty()) && self.holds(&group.admission);
            is_admitted && has_people
        });
        for (at, group) in order {
            verdicts[at] = Some(group.cells.iter().map(|it| self.withheld(it)).collect());
        }
        verdicts
    }

    /// Writes down what this pass has let the agent be told.
    pub fn write(self, note: &mut Note) {
        self.spans.write(note);
        self.lines.write(&self.evidence.recording.cuts, note);
        note.facts.extend(self.facts);
    }

    fn withheld(&mut self, cell: &'a SurveyedCell) -> Option<Withheld> {
        let Evidence {
            sizes,
            vetoes,
            min_cell,
            table,
            ..
        } = self.evidence;
        let search = cell.search.as_ref().zip(vetoes);
        self.found =
            search.and_then(|(it, vetoes)| it.found(vetoes.totals, min_cell, table.most_rows));
        self.edges.clear();
        if !self.holds(&cell.demand) || sizes.count(cell.size.people) < cell.least {
            return Some(Withheld::Whole);
        }
        if cell.edges > 0 {
            let withheld = (0..cell.edges).filter(|edge| !self.edges.contains(edge));
            return self
                .evidence
                .is_under_rules
                .then(|| Withheld::Bins(withheld.collect()));
        }
        self.withheld_bins(cell)
    }

    /// Under the rules, the empty bins are withheld if any other is, or their zeros would show
    /// where the few are.
    fn withheld_bins(&mut self, cell: &'a SurveyedCell) -> Option<Withheld> {
        let sizes = self.evidence.sizes;
        let rows: Vec<_> = cell
            .bins
            .iter()
            .map(|it| sizes.count(it.size.rows))
            .collect();
        let mut withheld = BTreeSet::new();
        let mut empty = Vec::new();
        for at in order_of_bins(&rows, self.evidence.min_cell) {
            let bin = &cell.bins[at];
            let people = sizes.count(bin.size.people);
            let hides_zeros = self.evidence.is_under_rules && !withheld.is_empty();
            empty.extend((people == 0).then_some(at));
            let is_few = (1..self.evidence.min_cell).contains(&people);
            if (people == 0 && hides_zeros) || !self.holds(&bin.demand) || is_few {
                withheld.insert(at);
            }
        }
        if withheld.is_empty() {
            return None;
        }
        withheld.extend(empty.into_iter().filter(|_| self.evidence.is_under_rules));
        Some(if withheld.len() == cell.bins.len() {
            Withheld::Whole
        } else {
            Withheld::Bins(withheld.into_iter().collect())
        })
    }

    fn holds(&mut self, demand: &'a Demand) -> bool {
        let Evidence {
            recording,
            sizes,
            vetoes,
            ..
        } = self.evidence;
        match demand {
            Demand::Chain(all) => all.iter().all(|it| self.holds(it)),
            Demand::Each(all) => all.iter().filter(|it| !self.holds(it)).count() == 0,
            Demand::OneOf(all) => all.iter().any(|it| self.holds(it)),
            Demand::Part(id) => self.holds_for_part(*id),
            Demand::Never => false,
            Demand::Nowhere(flag) => !sizes.any(*flag),
            Demand::People {
                total,
                least,
                or_nobody,
            } => sizes.count(*total) >= *least || (*or_nobody && !sizes.any(*total)),
            Demand::Sum(at) => self.spans.sum(&recording.sums[*at].column, *at),
            Demand::Count { column, id } => self.spans.count(column, *id),
            Demand::Cut { at, among } => self.lines.cut(*at, *among),
            Demand::Fine(fine) => self.may_probe(fine),
            Demand::Spread(at) => vetoes.is_none_or(|it| it.samples[*at].may_be_summed(it.totals)),
            Demand::Unsteered(at) => vetoes.is_none_or(|it| it.fits[*at].is_unsteered(it.totals)),
            Demand::Rank { cover, columns, id } => match self.found {
                Some(found) if found.is_hidden(*cover) => self.may_rank(found, columns, *id),
                _ => vetoes.is_none(),
            },
            Demand::Edge { at, beside, checks } => {
                // Its checks were recorded as if the edges beside it were shown.
                if beside.iter().all(|edge| self.edges.contains(edge)) && self.holds(checks) {
                    self.edges.insert(*at);
                }
                true
            }
        }
    }

    fn holds_for_part(&mut self, id: Id) -> bool {
        if let Some(&verdict) = self.parts.get(&id) {
            return verdict;
        }
        let checks = self.evidence.recording.parts.get(&id);
        let verdict = checks.is_some_and(|checks| self.holds(checks));
        self.parts.insert(id, verdict);
        verdict
    }

    /// Each quantile is somebody's value, but an extreme is shown only if many share it.
    fn may_rank(&mut self, found: Found, columns: &[String], id: Id) -> bool {
        let allowance = Allowance::Ranks(found.rows);
        let most = self.most_values(found.rows);
        found.q == 0.0
            || found.q == 1.0
            || columns.iter().all(|it| self.take(it, allowance, id, most))
    }

    /// As [`fine_tests`](super::super::fine_tests) does. Any column of text is taken to have rare
    /// values.
    fn may_probe(
        &mut self,
        Fine {
            probe,
            sides,
            words,
        }: &Fine,
    ) -> bool {
        let (column, id) = (probe.column.as_str(), probe.id);
        let is_lenient = match probe.aim {
            Aim::Threshold { at, step } | Aim::Number { at, step } => self.mark(column, at, step),
            Aim::Order | Aim::Other => {
                self.take(column, Allowance::OtherTests, id, LENIENT_OTHER_TESTS)
            }
            Aim::Words { .. } => false,
        };
        let Evidence {
            sizes, min_cell, ..
        } = self.evidence;
        let are_common = words.iter().all(|it| sizes.count(*it) >= min_cell);
        let mut may_divide = |sides: &Sides| {
            let rows = sizes.count(sides.rows);
            let has_an_inside = sizes.count(sides.people_inside) >= min_cell;
            let has_two_sides = has_an_inside && sizes.count(sides.people_outside) >= min_cell;
            let most = self.most_values(rows);
            match probe.aim {
                _ if rows == 0 => true,
                Aim::Number { .. } => has_an_inside,
                Aim::Words { are_rewritten } => {
                    (has_two_sides && are_common && !are_rewritten)
                        || self.take(column, Allowance::RareWords, id, RARE_WORDS)
                }
                Aim::Other if !self.take(column, Allowance::HiddenEdges, id, HIDDEN_EDGES) => false,
                Aim::Threshold { .. } | Aim::Order | Aim::Other => {
                    has_two_sides && self.take(column, Allowance::FineTests(rows), id, most)
                }
            }
        };
        is_lenient || sides.iter().all(&mut may_divide)
    }

    fn most_values(&self, rows: u64) -> usize {
        let table = self.evidence.table;
        most_values(rows, table.rows as usize, table.people as usize)
    }

    fn take(&mut self, column: &str, allowance: Allowance, id: Id, most: usize) -> bool {
        let added = self.allowances.take(column, allowance, id, most);
        if added == Added::New {
            self.facts.push(Fact::Took {
                column: column.into(),
                allowance,
                question: id.to_be_bytes(),
            });
        }
        added != Added::Refused
    }

    fn mark(&mut self, column: &str, at: f64, step: f64) -> bool {
        if !at.is_finite() {
            return false;
        }
        let added = self.allowances.mark(column, at, step);
        if added == Added::New {
            let column = column.into();
            self.facts.push(Fact::Landmark { column, at });
        }
        added != Added::Refused
    }
}
