//! Makes a Table 1 from the answers to its plans, and says what is missing from it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};

use super::cells::{Cells, Group, Wanted};
use super::comparisons::{self, Comparison, Moments};
use super::summary::Summary;
use super::variable::{Part, QUARTILES, Test};
use crate::base::error::Result;
use crate::base::schema::Scalar;
use crate::base::util::json_number;
use crate::stats::INCOMPLETE;
use crate::stats::ranks::{Sample, percentiles};
use crate::study::answer::Cell;
use crate::study::data::{Data, Report};

/// Tests are asked again without the sites that withheld a part of them, for so many sets of sites.
const MAX_SECOND_TRIES: usize = 16;

/// A rank test is not given if its ranks could be off by more percentiles than this.
const MAX_RANK_ERROR: f64 = 10.0;

/// The result as it grows, and what its notes will say.
struct Table<'a> {
    summary: &'a Summary,
    is_pooled: bool,
    /// A consortium has no steward's review.
    is_joined: bool,
    rows: Vec<Value>,
    /// By variable, and by the test's place among that variable's.
    tests: BTreeMap<(usize, usize), Value>,
    /// The columns of which something is withheld, by their place.
    withheld: BTreeSet<usize>,
    has_partial_test: bool,
    has_rough_test: bool,
    quartile_error: Option<f64>,
    rank_error: Option<f64>,
}

/// One test of one variable.
struct Planned {
    variable: usize,
    place: usize,
    test: Test,
    needs: Vec<Wanted>,
}

impl Summary {
    pub fn run(&self, data: &mut Data) -> Result<Report> {
        let mut planned = self.planned_tests();
        let tests = planned.len();
        planned.retain(|it| it.test != Test::Ranks || !data.is_joined());
        let mut wanted = Vec::new();
        for (at, variable) in self.variables.iter().enumerate() {
            wanted.extend(variable.shown().into_iter().map(|part| (at, part)));
        }
        let ranked = planned.iter().filter(|it| it.test == Test::Ranks);
        wanted.extend(ranked.flat_map(|it| &it.needs));
        let cells = Cells::ask(self, &wanted, &BTreeSet::new(), data)?;
        let mut table = Table {
            summary: self,
            is_pooled: data.is_pooled() && !data.is_joined(),
            is_joined: data.is_joined(),
            rows: Vec::new(),
            tests: BTreeMap::new(),
            withheld: BTreeSet::new(),
            has_partial_test: false,
            has_rough_test: false,
            quartile_error: None,
            rank_error: None,
        };
        for variable in 0..self.variables.len() {
            table.describe(variable, &cells);
        }
        let mut by_withholders: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for test in &planned {
            let sites = cells.withholders(&test.needs);
            by_withholders.entry(sites).or_default().push(test);
        }
        for (at, (sites, tests)) in by_withholders.into_iter().enumerate() {
            let has_others =
                table.is_pooled && !sites.is_empty() && sites.len() < data.sites().len();
            let again = if has_others && self.knows_sites && at <= MAX_SECOND_TRIES {
                let wanted: Vec<_> = tests.iter().flat_map(|it| it.needs.clone()).collect();
                Some(Cells::ask(self, &wanted, &sites, data)?)
            } else {
                None
            };
            for test in tests {
                table.compare(test, again.as_ref().unwrap_or(&cells), &sites);
            }
        }
        let mut report = table.report(&cells);
        if planned.len() < tests {
            let note = "A consortium pools no ranks, so there are no rank tests.";
            report.notes.push(note.into());
        }
        Ok(report)
    }

    fn planned_tests(&self) -> Vec<Planned> {
        let mut planned = Vec::new();
        if self.by.is_none() {
            return planned;
        }
        for (at, variable) in self.variables.iter().enumerate() {
            for (place, &test) in variable.tests().iter().enumerate() {
                let parts = variable.needed_by(test).into_iter();
                planned.push(Planned {
                    variable: at,
                    place,
                    test,
                    needs: parts.map(|part| (at, part)).collect(),
                });
            }
        }
        planned
    }
}

impl Table<'_> {
    /// Adds a row for each group of a continuous variable, or for each group and level.
    fn describe(&mut self, at: usize, cells: &Cells) {
        let variable = &self.summary.variables[at];
        let Some(levels) = &variable.levels else {
            let mut parts = vec![("mean", Part::Mean), ("sd", Part::Deviation)];
            let quartiles = QUARTILES.iter().enumerate();
            parts.extend(quartiles.map(|(place, (name, _))| (*name, Part::Quartile(place))));
            for (key, group) in &cells.groups {
                self.add_row(at, Value::Null, key, group, &parts);
            }
            return;
        };
        for place in 0..=levels.len() {
            let mut groups = cells.groups.values();
            let level = match levels.get(place) {
                Some(level) => level.json(),
                None if groups.any(|it| it.get((at, Part::Count(place))).number() != Some(0.0)) => {
                    "(other)".into()
                }
                None => continue,
            };
            let parts = [("count", Part::Count(place))];
            for (key, group) in &cells.groups {
                self.add_row(at, level.clone(), key, group, &parts);
            }
        }
    }

    fn add_row(
        &mut self,
        variable: usize,
        level: Value,
        key: &[Scalar],
        group: &Group,
        parts: &[(&str, Part)],
    ) {
        let present = group.get((variable, Part::Present));
        let missing = together(&group.size, present).map(|[all, n]| json_number(all - n));
        let mut row = json!({
            "column": self.summary.variables[variable].column,
            "level": level,
            "group": key.first().map(Scalar::json),
            "n": present.value,
            "missing": missing,
        });
        let mut cells = vec![("n", present)];
        for &(name, part) in parts {
            let cell = group.get((variable, part));
            row[name] = cell.value.clone();
            if let Part::Count(_) = part {
                let share = together(cell, present).filter(|[_, n]| *n > 0.0);
                row["share"] = json!(share.map(|[count, n]| json_number(count / n)));
            }
            self.quartile_error = larger(self.quartile_error, cell.within);
            cells.push((name, cell));
        }
        cells.retain(|(_, cell)| cell.is_withheld());
        if !cells.is_empty() {
            self.withheld.insert(variable);
            row["withheld"] = cells.iter().map(|(name, _)| *name).collect();
            self.name_sites(&mut row, cells.iter().flat_map(|(_, it)| &it.withheld_by));
            if self.is_pooled {
                for (name, cell) in cells {
                    row["_without"][name] = json!(cell.withheld_by);
                }
            }
        }
        self.rows.push(row);
    }

    /// `left_out` are the sites that withheld some of what the test needs.
    fn compare(&mut self, planned: &Planned, cells: &Cells, left_out: &BTreeSet<String>) {
        let groups: Vec<_> = cells.compared().map(|it| it.all(&planned.needs)).collect();
        let is_whole = cells.withholders(&planned.needs).is_empty();
        let errors = groups.iter().flatten().filter_map(|cell| cell.within);
        let within = errors.reduce(f64::max);
        let is_too_rough = within > Some(MAX_RANK_ERROR);
        let found = comparison(planned.test, &groups).filter(|_| is_whole && !is_too_rough);
        let is_of_two = groups.len() <= 2;
        let name = match planned.test {
            Test::Counts => "chi_square",
            Test::Means if is_of_two => "welch",
            Test::Means => "anova",
            Test::Ranks if is_of_two => "mann_whitney",
            Test::Ranks => "kruskal_wallis",
        };
        let mut row = json!({
            "column": self.summary.variables[planned.variable].column,
            "test": found.as_ref().map_or(name, |it| it.test),
            "statistic": found.as_ref().map(|it| json_number(it.statistic)),
            "df": found.as_ref().and_then(|it| it.df).map(json_number),
            "p": found.as_ref().map(|it| it.p),
        });
        if !left_out.is_empty() {
            self.withheld.insert(planned.variable);
            self.has_partial_test |= found.is_some();
            row["withheld"] = json!(["p"]);
            self.name_sites(&mut row, left_out.iter());
        }
        if is_too_rough {
            self.has_rough_test = true;
            row["withheld"] = json!(["p"]);
        } else if let Some([low, high]) = found.zip(within).and_then(|(it, x)| it.likely_range(x)) {
            self.rank_error = larger(self.rank_error, within);
            row["p_low"] = low.into();
            row["p_high"] = high.into();
        }
        self.tests.insert((planned.variable, planned.place), row);
    }

    fn name_sites<'s>(&self, row: &mut Value, sites: impl Iterator<Item = &'s String>) {
        let sites: BTreeSet<_> = sites.collect();
        if self.is_pooled && !sites.is_empty() {
            row[INCOMPLETE] = json!(sites);
        }
    }

    fn report(self, cells: &Cells) -> Report {
        let mut groups = Vec::new();
        for (key, group) in &cells.groups {
            let mut row = json!({ "group": key.first().map(Scalar::json), "n": group.size.value });
            if group.size.is_withheld() {
                row["withheld"] = json!(["n"]);
                self.name_sites(&mut row, group.size.withheld_by.iter());
            }
            groups.push(row);
        }
        let notes = self.notes(cells);
        let result = json!({
            "by": self.summary.by.as_ref().map(|(text, _)| text),
            "groups": groups,
            "rows": self.rows,
            "tests": Vec::from_iter(self.tests.into_values()),
        });
        Report {
            notes,
            ..Report::new(result)
        }
    }

    fn notes(&self, cells: &Cells) -> Vec<String> {
        let mut notes = Vec::new();
        if !self.summary.skipped.is_empty() {
            notes.push(format!(
                "These columns are left out, as dates or for having no few common levels: {}.",
                self.summary.skipped.join(", ")
            ));
        }
        if cells.may_lack_groups {
            notes.push(
                "A group of very few people may be left out, of the table and of its tests.".into(),
            );
        }
        if !self.withheld.is_empty() {
            let places = self.withheld.iter();
            let names = places.map(|&at| self.summary.variables[at].column.as_str());
            notes.push(format!(
                "Some numbers of {} are withheld, as they would rest on very few people, or could \
                 single somebody out with other answers. Ask for fewer columns or wider groups{}.",
                Vec::from_iter(names).join(", "),
                if self.is_joined {
                    ""
                } else {
                    ", or for the steward's review"
                }
            ));
        }
        if !self.withheld.is_empty() && self.is_pooled {
            notes.push(
                "A number that some sites withheld is of the other sites alone, so such a count is \
                 too low, and may have no share."
                    .into(),
            );
        }
        if self.has_partial_test {
            notes
                .push("A test leaves out each site that withheld any number that it needs.".into());
        }
        if self.has_rough_test {
            notes.push(
                "A rank test is withheld where groups are too small for their ranks to be pooled. \
                 Use the test of means, or ask each site by itself."
                    .into(),
            );
        }
        if cells.groups.is_empty() {
            notes
                .push("No group could be shown. Group by something that more people share.".into());
        }
        if let Some(error) = self.quartile_error {
            let error = percentiles(error);
            notes.push(format!(
                "Medians and quartiles are pooled to within {error}, at worst."
            ));
        }
        if let Some(error) = self.rank_error {
            let error = percentiles(error);
            notes.push(format!(
                "Some rank tests are approximate, as each value is placed only to within {error} \
                 of its group. Report the range that is given for such a p-value."
            ));
        }
        notes
    }
}

/// Each group has the cells that the test needs, in order. One with no values is passed over.
fn comparison(test: Test, groups: &[Vec<&Cell>]) -> Option<Comparison> {
    let numbers = groups.iter().map(|cells| -> Vec<f64> {
        let numbers = cells.iter().map(|cell| cell.number().unwrap_or(0.0));
        numbers.collect()
    });
    match test {
        Test::Counts => comparisons::of_counts(&numbers.collect::<Vec<_>>()),
        Test::Means => {
            let moments = numbers.filter_map(|numbers| match numbers[..] {
                [n, mean, deviation] if n > 0.0 => Some(Moments { n, mean, deviation }),
                _ => None,
            });
            comparisons::of_means(&moments.collect::<Vec<_>>())
        }
        Test::Ranks => {
            let lists = groups
                .iter()
                .flatten()
                .map(|it| Vec::deserialize(&it.value));
            let samples = lists.filter_map(|points| points.ok().map(Sample::of_points));
            comparisons::of_ranks(&samples.collect::<Vec<_>>())
        }
    }
}

/// Two counts, if they are of the same sites. Otherwise their ratio or difference means nothing.
fn together(a: &Cell, b: &Cell) -> Option<[f64; 2]> {
    let counts = [a.number()?, b.number()?];
    (a.withheld_by == b.withheld_by).then_some(counts)
}

fn larger(a: Option<f64>, b: Option<f64>) -> Option<f64> {
    a.into_iter().chain(b).reduce(f64::max)
}
