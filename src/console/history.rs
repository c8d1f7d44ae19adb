//! The audit log, newest first, with a search.

use std::path::Path;
use std::time::{Duration, Instant};

use maud::{Markup, html};

use super::events::Told;
use super::fields::{Fields, link, minute_text};
use super::view::{Download, View, option};
use crate::base::error::{Error, Result};
use crate::base::util::{clipped, printable};
use crate::node::audit::{ANSWERED, Entry, Filter, Folder, Kind, Page, listing};

const PAGE_ENTRIES: usize = 50;
const SEARCH_TIME: Duration = Duration::from_secs(3);
const MAX_CSV_ENTRIES: usize = 20_000;
const REASON_CHARS: usize = 300;
const DAY_MILLIS: u64 = 86_400_000;
const SEARCH_FIELDS: [&str; 6] = ["text", "show", "agent", "dataset", "from", "to"];
const CHOICES: [(&str, &str); 6] = [
    ("", "Everything"),
    ("queries", "All queries"),
    ("answered", "Answers that left"),
    ("refused", "Queries with no answer"),
    ("steward", "Your decisions and changes"),
    ("loads", "Loads of tables"),
];

pub fn show(view: &View) -> Result<Markup> {
    let fields = view.fields;
    let page = search(view, &filter(fields)?, fields.number("before")?)?;
    Ok(html! {
        h1 { "History" }
        (search_form(view))
        @for damage in &page.damaged { p.warning { (damage) " It is left out here." } }
        @if !page.entries.is_empty() {
            table #history .rows {
                thead {
                    tr { th { "When" } th { "Agent" } th { "Dataset" } th { "What happened" } }
                }
                tbody { @for hashed in &page.entries { (row(view, &hashed.entry)) } }
            }
        } @else if page.older.is_some() {
            p { "Nothing matches in this stretch of the log, and there is more before it." }
        } @else {
            p { "Nothing matches." }
        }
        div.buttons {
            @if let Some(older) = page.older {
                @let address = same_search("history", fields, &older.to_string());
                a.button href=(address) { "Further back" }
            }
            a href=(same_search("history.csv", fields, "")) { "Save all that match, as CSV" }
        }
        form action=(link("entry", &[])) {
            label { "Entry number" input type="number" name="seq" min="1" required; }
            button { "Open" }
        }
    })
}

/// Reads back until a page is full, or the steward has waited long enough.
fn search(view: &View, filter: &Filter, before: Option<u64>) -> Result<Page> {
    let log = view.log();
    let start = Instant::now();
    let before = match (before, filter.until) {
        // A day's margin allows for a clock that was set back.
        (None, Some(until)) => log.first_after(until + DAY_MILLIS)?,
        _ => before,
    };
    let mut page = log.page(filter, before, PAGE_ENTRIES)?;
    while page.older.is_some()
        && page.entries.len() < PAGE_ENTRIES
        && page.damaged.is_empty()
        && start.elapsed() < SEARCH_TIME
    {
        let more = log.page(filter, page.older, PAGE_ENTRIES - page.entries.len())?;
        page.entries.extend(more.entries);
        page.damaged = more.damaged;
        page.older = more.older;
    }
    Ok(page)
}

/// Oldest first, as `liop audit list` has them.
pub fn csv_file(home: &Path, fields: &Fields) -> Result<Download> {
    let log = Folder::of(home);
    let filter = filter(fields)?;
    let mut entries = Vec::new();
    let mut before = None;
    loop {
        let page = log.page(&filter, before, MAX_CSV_ENTRIES)?;
        for hashed in &page.entries {
            let mut entry = listing::listed(hashed);
            // The file has no column for these, and they are the long ones.
            for key in ["logic", "terms", "output"] {
                entry[key].take();
            }
            entries.push(entry);
        }
        if entries.len() > MAX_CSV_ENTRIES {
            return Err(Error::usage(format!(
                "more than {MAX_CSV_ENTRIES} entries match. Save a shorter time, or use \
                 `liop audit list`"
            )));
        }
        before = page.older;
        if before.is_none() {
            break;
        }
    }
    entries.reverse();
    Ok(Download {
        name: "history.csv",
        bytes: listing::csv(&entries).into_bytes(),
    })
}

fn filter(fields: &Fields) -> Result<Filter> {
    let (kind, outcome) = match fields.text("show") {
        "queries" => (Some(Kind::Request), None),
        "answered" => (None, Some(ANSWERED.into())),
        "refused" => (None, Some("refused".into())),
        "steward" => (Some(Kind::Steward), None),
        "loads" => (Some(Kind::Load), None),
        _ => (None, None),
    };
    Ok(Filter {
        agent: fields.peer("agent")?,
        dataset: fields.given("dataset"),
        kind,
        outcome,
        logic: None,
        since: fields.day("from")?,
        until: fields.day("to")?.map(|start| start + DAY_MILLIS),
        text: fields.given("text"),
    })
}

fn same_search(page: &str, fields: &Fields, before: &str) -> String {
    let mut query = Vec::from(SEARCH_FIELDS.map(|name| (name, fields.text(name))));
    query.push(("before", before));
    link(page, &query)
}

fn search_form(view: &View) -> Markup {
    let [text, show, agent, dataset, from, to] = SEARCH_FIELDS.map(|name| view.fields.text(name));
    html! {
        form action=(link("history", &[])) {
            label.wide {
                "Text in a column's name, the logic, the inputs or the output"
                input type="search" name="text" value=(text);
            }
            label {
                "Show"
                select name="show" {
                    @for (value, words) in CHOICES { (option(value, words, show)) }
                }
            }
            label {
                "Agent"
                select name="agent" { (option("", "Any", agent)) (view.agents(agent)) }
            }
            label {
                "Dataset"
                select name="dataset" { (option("", "Any", dataset)) (view.datasets(dataset)) }
            }
            label { "From" input type="date" name="from" value=(from); }
            label { "To" input type="date" name="to" value=(to); }
            button.primary { "Search" }
        }
    }
}

fn row(view: &View, entry: &Entry) -> Markup {
    let event = &entry.event;
    let told = Told::of(event);
    let address = link("entry", &[("seq", &entry.seq.to_string())]);
    html! {
        tr {
            td.time data-label="When" { a href=(address) { (minute_text(entry.ts)) } }
            td data-label="Agent" {
                @if let Some(client) = &event.client { (printable(&client.client_id)) }
                @else if let Some(agent) = event.agent { (view.name(agent)) }
            }
            td data-label="Dataset" { (event.dataset.as_deref().unwrap_or_default()) }
            td data-label="What happened" {
                div {
                    (told.badge()) " " (printable(&clipped(&told.more, REASON_CHARS)))
                    @if !event.columns.is_empty() {
                        " " span.quiet { "Reads " (printable(&event.columns.join(", "))) "." }
                    }
                }
            }
        }
    }
}
