//! What every page has: the node's health, the tabs, a notice, and the parts that forms are made
//! of. The templates escape every value, so what an agent wrote stays text.

use std::path::Path;

use libp2p::PeerId;
use maud::{DOCTYPE, Markup, html};

use super::fields::{Fields, link};
use crate::base::error::{Error, Result};
use crate::base::logic::shown_lines;
use crate::base::util::printable;
use crate::node::audit::Folder;
use crate::node::steward::control::act;
use crate::node::steward::{Action, Status};

/// Each tab's title, its page, and the page under it.
const TABS: [(&str, &[&str]); 5] = [
    ("Review", &["", "review"]),
    ("Agents", &["agents"]),
    ("Budgets", &["budgets"]),
    ("History", &["history", "entry"]),
    ("Node", &["node"]),
];

pub struct View<'a> {
    pub home: &'a Path,
    pub status: Status,
    pub fields: &'a Fields,
    page: &'a str,
    notice: Option<Notice>,
    /// Tells this page's forms from those of every other.
    nonce: String,
}

/// What came of the form that led here.
pub enum Notice {
    Done(String),
    Failed(Error),
}

pub struct Download {
    pub name: &'static str,
    pub bytes: Vec<u8>,
}

impl<'a> View<'a> {
    pub fn new(
        home: &'a Path,
        page: &'a str,
        fields: &'a Fields,
        notice: Option<Notice>,
    ) -> Result<Self> {
        Ok(Self {
            status: act(home, Action::Status)?,
            nonce: hex::encode(rand::random::<[u8; 8]>()),
            home,
            fields,
            page,
            notice,
        })
    }

    pub fn log(&self) -> Folder {
        Folder::of(self.home)
    }

    pub fn frame(&self, body: &Markup) -> String {
        let health = &self.status.health;
        let waiting = self.status.waiting.len();
        document(&html! {
            header {
                strong { "liop" }
                nav {
                    @for (title, pages) in TABS {
                        a href=(link(pages[0], &[]))
                            aria-current=[pages.contains(&self.page).then_some("page")] {
                            (title)
                            @if pages[0].is_empty() && waiting > 0 { " " span.count { (waiting) } }
                        }
                    }
                }
                span #state .badge.good[health.answering] {
                    "The node is " (self.status.state())
                }
            }
            main {
                @for sentence in health.sentences() { p.health.warning { (lines(&sentence)) } }
                @if !self.status.opens && self.page != "node" {
                    p { a href="./node#repair" { "Repair the records" } }
                }
                @match &self.notice {
                    Some(Notice::Done(words)) => p.done role="status" { (lines(words)) },
                    Some(Notice::Failed(error)) => (alert(error)),
                    None => {},
                }
                (body)
            }
        })
    }

    /// A form that goes to this page's function for changes.
    pub fn form(&self, action: &str, content: &Markup) -> Markup {
        html! {
            form method="post" action=(link(self.page, &[])) {
                (hidden("do", action))
                (hidden("nonce", &self.nonce))
                (content)
            }
        }
    }

    /// What a field of the form `action` held when it failed, or what a link has put there.
    pub fn typed(&self, action: &str, name: &str) -> &str {
        if self.fields.action() == action {
            self.fields.text(name)
        } else {
            ""
        }
    }

    /// An agent's label, or else the end of its PeerID.
    pub fn name(&self, agent: PeerId) -> String {
        match self.status.label(agent) {
            Some(label) => printable(label),
            None => {
                let id = agent.to_string();
                format!("Agent …{}", &id[id.len().saturating_sub(8)..])
            }
        }
    }

    /// An agent's label, and its whole PeerID.
    pub fn who(&self, agent: PeerId) -> Markup {
        html! { (self.name(agent)) br; code.quiet { (agent) } }
    }

    /// The options of a list of datasets.
    pub fn datasets(&self, chosen: &str) -> Markup {
        html! {
            @for dataset in &self.status.datasets { (option(&dataset.name, &dataset.name, chosen)) }
        }
    }

    /// The options of a list of agents.
    pub fn agents(&self, chosen: &str) -> Markup {
        let mut agents: Vec<_> = self.status.agents().iter().map(|own| own.peer).collect();
        agents.extend(chosen.parse().ok().filter(|agent| !agents.contains(agent)));
        html! { @for agent in agents { (option(&agent.to_string(), &self.name(agent), chosen)) } }
    }
}

/// A page for when not even the node's status can be had.
pub fn failure(error: &Error) -> String {
    document(&html! {
        main { h1 { "That did not work" } (alert(error)) a href="./" { "Back to the console" } }
    })
}

pub fn alert(error: &Error) -> Markup {
    html! { p.failed role="alert" { (lines(&sentence(&error.to_string()))) } }
}

pub fn hidden(name: &str, value: &str) -> Markup {
    html! { input type="hidden" name=(name) value=(value); }
}

pub fn option(value: &str, words: &str, chosen: &str) -> Markup {
    html! { option value=(value) selected[value == chosen] { (printable(words)) } }
}

pub fn tick(name: &str, words: &str, is_ticked: bool) -> Markup {
    html! { label.tick { input type="checkbox" name=(name) checked[is_ticked]; span { (words) } } }
}

pub fn code(logic: &[u8]) -> Markup {
    html! { pre.logic { (shown_lines(logic).join("\n")) } }
}

pub fn lines(text: &str) -> Markup {
    html! { @for (at, line) in text.lines().enumerate() { @if at > 0 { br; } (printable(line)) } }
}

/// An error's or a reason's words, with a capital and a full stop.
pub fn sentence(words: &str) -> String {
    let mut letters = words.trim_end().trim_end_matches('.').chars();
    let first = letters.next().map(|first| first.to_ascii_uppercase());
    first.into_iter().chain(letters).chain(['.']).collect()
}

fn document(body: &Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "liop console" }
                link rel="stylesheet" href="style.css";
            }
            body { (body) }
        }
    };
    page.into_string()
}
