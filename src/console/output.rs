//! An output as tables. Nothing is rounded or left out, since any digit could hold a row.

use std::collections::HashMap;

use maud::{Markup, html};
use serde_json::{Map, Value};

use crate::base::error::{Context, Result};
use crate::base::schema::Scalar;
use crate::base::spreadsheet::distinct;
use crate::base::util::{all_visible, json_text, printable};
use crate::node::audit::{Answer, Folder};
use crate::node::disclosure::{MOST_PEOPLE_SHOWN, PeopleInGroup};
use crate::query::Plan;
use crate::stats::{RestsOn, Share, finish, registry};

/// A longer output is only offered as a file.
const MAX_SHOWN_BYTES: usize = 256 << 10;
/// With more columns, each row is shown as a list, so that none is out of sight.
const MAX_COLUMNS: usize = 7;
const PLAIN_DECIMALS: usize = 3;

/// How many people each number of a plan's output rests on.
pub struct People<'a> {
    plan: &'a Plan,
    /// By the group's key, as JSON.
    groups: HashMap<String, PeopleInGroup>,
    /// Fewer people than this are too few.
    least: u64,
}

/// The people behind one cell.
#[derive(Clone, Copy)]
struct Behind<'a> {
    people: &'a People<'a>,
    group: &'a PeopleInGroup,
    metric: usize,
}

/// `file` is the address at which its bytes can be saved.
pub fn show(answer: &Answer, log: &Folder, people: Option<&People>, file: &str) -> Result<Markup> {
    let bytes = log.fetch(&answer.output)?;
    if bytes.len() > MAX_SHOWN_BYTES {
        return Ok(html! {
            p.warning {
                "This output has " (bytes.len()) " bytes, which is too long to show. "
                a href=(file) { "Save it" } ", and read it there."
            }
        });
    }
    let text = String::from_utf8_lossy(&bytes);
    let form = answer.journal["form"].as_str().unwrap_or_default();
    let notes = answer.journal["notes"].as_array().into_iter().flatten();
    let few = people.map_or(0, People::small_cells);
    Ok(html! {
        @if let Some(people) = people.filter(|_| few > 0) {
            p.warning {
                "The table has " (few) @if few == 1 { " cell" } @else { " cells" }
                " resting on fewer than " (people.least) " people. Such a number can give those "
                "people away."
            }
        }
        @if form == "partial" {
            p {
                "This is your site's share of an answer from several sites. It leaves as the sums "
                "and counts from which these numbers follow."
            }
        }
        @match result(&text, form) {
            Some(result) => div.result { (value(&result, people)) },
            None => pre.result { (all_visible(&text)) },
        }
        @if people.is_some() {
            p.quiet {
                "The counts are of the people who went into each number. A formula can still "
                "single out a few of them, so read the question too."
            }
        }
        @for note in notes.filter_map(Value::as_str) { p.quiet { "Note: " (printable(note)) } }
        details {
            summary { "The exact text, " (bytes.len()) " bytes" }
            pre { (all_visible(&text)) }
            a href=(file) { "Save it" }
        }
    })
}

/// What an output means, unless it is best shown as it is.
fn result(text: &str, form: &str) -> Option<Value> {
    match form {
        "json" => serde_json::from_str(text).ok(),
        "estimate" => serde_json::from_str::<Value>(text)
            .ok()?
            .get("result")
            .cloned(),
        "partial" => {
            let share = Share::only(serde_json::from_str(text).ok()?);
            Some(finish(&share).ok()?.result)
        }
        _ => None,
    }
}

fn value(own: &Value, people: Option<&People>) -> Markup {
    match own {
        Value::Object(fields) if !fields.is_empty() => list(fields, people),
        Value::Array(items) if !items.is_empty() => {
            let rows: Option<Vec<_>> = items.iter().map(Value::as_object).collect();
            match rows.filter(|rows| rows.iter().all(|row| !row.is_empty())) {
                Some(rows) => table(&rows, people),
                None => html! { ol.items { @for item in items { li { (value(item, None)) } } } },
            }
        }
        Value::Null => html! { span.quiet { "no value" } },
        Value::Number(_) => number(&json_text(own)),
        Value::String(text) if !text.is_empty() => html! { (label(text)) },
        _ => html! { (json_text(own)) },
    }
}

/// A key or a text. Spaces that would go unseen get quotes around them.
fn label(text: &str) -> String {
    if text.trim() == text {
        all_visible(text)
    } else {
        format!("\"{}\"", all_visible(text))
    }
}

/// The later decimals are there, but pale.
fn number(text: &str) -> Markup {
    let cut = match text.find('.') {
        Some(point) if !text.contains('e') => text.len().min(point + 1 + PLAIN_DECIMALS),
        _ => text.len(),
    };
    html! { (text[..cut]) @if cut < text.len() { span.quiet { (text[cut..]) } } }
}

fn list(row: &Map<String, Value>, people: Option<&People>) -> Markup {
    html! {
        table.list {
            @for name in row.keys() {
                tr { th scope="row" { (label(name)) } td { (cell(row, name, people)) } }
            }
        }
    }
}

fn table(rows: &[&Map<String, Value>], people: Option<&People>) -> Markup {
    let names = distinct(rows.iter().flat_map(|row| row.keys()).map(String::as_str));
    let mut values = rows.iter().flat_map(|row| row.values());
    if names.len() > MAX_COLUMNS || values.any(|own| own.is_object() || own.is_array()) {
        return html! { @for row in rows { div.row { (list(row, people)) } } };
    }
    html! {
        table.rows {
            thead { tr { @for name in &names { th { (label(name)) } } } }
            tbody {
                @for row in rows {
                    tr {
                        @for name in &names {
                            td data-label=(label(name)) { div { (cell(row, name, people)) } }
                        }
                    }
                }
            }
        }
    }
}

fn cell(row: &Map<String, Value>, name: &str, people: Option<&People>) -> Markup {
    let Some(own) = row.get(name) else {
        return html! {};
    };
    let behind = people.and_then(|people| people.behind(row, name));
    html! {
        (histogram(own, behind).unwrap_or_else(|| value(own, None)))
        @if let Some(behind) = behind.filter(|_| !own.is_null()) { (behind.words()) }
    }
}

fn histogram(own: &Value, behind: Option<Behind>) -> Option<Markup> {
    let keys = own.as_object()?.keys();
    let edges: Vec<_> = own["edges"].as_array()?.iter().map(json_text).collect();
    let counts = own["counts"].as_array()?;
    if !keys.eq(["edges", "counts", "below", "above"]) || counts.len() + 1 != edges.len() {
        return None;
    }
    let mut bands = vec![(format!("below {}", edges.first()?), &own["below"])];
    for (pair, count) in edges.windows(2).zip(counts) {
        bands.push((pair.join(" to "), count));
    }
    bands.push((format!("above {}", edges.last()?), &own["above"]));
    Some(html! {
        table.list {
            @for (bin, (band, count)) in bands.iter().enumerate() {
                tr {
                    th scope="row" { (label(band)) }
                    td {
                        (value(count, None))
                        @if let Some(behind) = behind.filter(|_| !count.is_null()) {
                            (behind.in_bin(bin))
                        }
                    }
                }
            }
        }
    })
}

impl<'a> People<'a> {
    pub fn read(plan: &'a Plan, kept: &[u8], least: u64) -> Result<Self> {
        let counted: Vec<PeopleInGroup> =
            serde_json::from_slice(kept).context("a kept count is unreadable")?;
        let mut groups = HashMap::new();
        for group in counted {
            let key: Vec<_> = group.key.iter().map(Scalar::json).collect();
            groups.insert(json_text(&key), group);
        }
        Ok(Self {
            plan,
            groups,
            least,
        })
    }

    fn behind(&self, row: &Map<String, Value>, name: &str) -> Option<Behind<'_>> {
        let keys = self.plan.keys.iter();
        let key: Option<Vec<_>> = keys.map(|(name, _)| row.get(name)).collect();
        Some(Behind {
            people: self,
            group: self.groups.get(&json_text(&key?))?,
            metric: self.plan.metrics.iter().position(|own| own.name == name)?,
        })
    }

    fn small_cells(&self) -> usize {
        let mut small = 0;
        for group in self.groups.values() {
            let bins = group.bins.iter().map(|(_, people)| people);
            let cells = (0..group.cells.len()).map(|metric| fewest(group, metric));
            let counts = cells.chain(bins.copied());
            small += counts.filter(|people| self.are_few(*people)).count();
        }
        small
    }

    fn are_few(&self, people: u64) -> bool {
        (1..self.least).contains(&people)
    }

    fn count(&self, people: u64) -> Markup {
        html! {
            small.people.few[self.are_few(people)] {
                @match people {
                    1 => "1 person",
                    MOST_PEOPLE_SHOWN.. => { (MOST_PEOPLE_SHOWN) " people or more" },
                    _ => { (people) " people" },
                }
            }
        }
    }
}

/// The fewest people of whom a cell may tell.
fn fewest(group: &PeopleInGroup, metric: usize) -> u64 {
    let standouts = group.standouts.get(metric).copied().flatten();
    standouts.or(group.cells.get(metric).copied()).unwrap_or(0)
}

impl Behind<'_> {
    fn words(self) -> Markup {
        let measure = &self.people.plan.metrics[self.metric].measure;
        let rests_on = registry::find(measure).map(|statistic| statistic.rests_on(measure));
        let all = self.group.cells.get(self.metric).copied().unwrap_or(0);
        let apart = fewest(self.group, self.metric);
        html! {
            (self.people.count(all))
            @if self.people.are_few(apart) && !self.people.are_few(all) {
                small.people.few { "all but " (apart) " of them count alike" }
            }
            @if let Ok(RestsOn::Rank(_) | RestsOn::Knots) = rests_on {
                small.people.few { "may be one person's own value" }
            }
        }
    }

    fn in_bin(self, bin: usize) -> Markup {
        let mut bins = self.group.bins.iter();
        let found = bins.find(|(place, _)| *place == (self.metric, bin));
        html! { @if let Some(&(_, people)) = found { (self.people.count(people)) } }
    }
}
