//! A compiled study of any kind, and how it is taken forward one step at a time.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::answer::MAX_NAME_BYTES;
use super::data::{Data, Reply, Report, Setting, Source, Step};
use super::fit::Regression;
use super::request::read;
use super::sql::Sql;
use super::survival::Curves;
use super::table1::Summary;
use crate::base::error::{Context, Error, Parameter, Result};
use crate::base::logic::StudyText;
use crate::base::shape::Shape;
use crate::base::util::{clipped, json_text, sha256_hex};
use crate::stats::attach_capped;

const MAX_SITES: usize = 128;

const COMPILER_STACK_BYTES: usize = 32 << 20;

/// On a node it comes from the jail, so each of its plans is checked again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Program {
    Sql(Sql),
    Fit(Box<Regression>),
    Survival(Box<Curves>),
    Table1(Summary),
}

/// What a site needs to find the next step of a pooled study. All of it is the agent's word.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Given {
    pub shape: Shape,
    /// The names of the sites that take part, in order.
    pub sites: Vec<String>,
    /// One for each step so far.
    pub replies: Vec<Reply>,
}

pub enum Progress {
    Ask(Step),
    Done(Report),
}

/// Gives the replies so far, and stops the study at the first step that has none.
struct Recorded<'a> {
    replies: std::slice::Iter<'a, Reply>,
    next: Option<Step>,
}

impl Program {
    pub fn compile(
        study: StudyText,
        shape: &Shape,
        inputs: &BTreeMap<String, Value>,
    ) -> Result<Self> {
        let StudyText { kind, text } = study;
        match kind {
            "sql" => Sql::compile(text, shape, inputs).map(Self::Sql),
            "fit" => Ok(Self::Fit(Regression::compile(&read(text)?, shape)?.into())),
            "survival" => Ok(Self::Survival(Curves::compile(&read(text)?, shape)?.into())),
            "table1" => Summary::compile(&read(text)?, shape).map(Self::Table1),
            _ => Err(Error::invalid(format!(
                "this release knows no study of the kind {:?}; upgrade it",
                clipped(kind, 40)
            ))),
        }
    }

    /// [`compile`](Self::compile), outside the jail. The parser of SQL needs more stack than the
    /// caller's thread may have.
    pub fn compile_apart(
        study: StudyText,
        shape: &Shape,
        inputs: &BTreeMap<String, Value>,
    ) -> Result<Self> {
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(COMPILER_STACK_BYTES);
            let thread = thread.spawn_scoped(scope, || Self::compile(study, shape, inputs));
            let outcome = thread.context("cannot start a thread")?.join();
            outcome.unwrap_or_else(|_| Err(Error::invalid("the query could not be compiled")))
        })
    }

    /// Every column that its plans may read.
    pub fn columns(&self) -> BTreeSet<String> {
        match self {
            Self::Sql(sql) => sql.columns(),
            Self::Fit(regression) => regression.columns(),
            Self::Survival(curves) => curves.columns(),
            Self::Table1(summary) => summary.columns(),
        }
    }

    pub fn run(&self, setting: &Setting, source: &mut dyn Source) -> Result<Report> {
        let data = &mut Data::new(setting, source);
        match self {
            Self::Sql(sql) => sql.run(data),
            Self::Fit(regression) => regression.run(data),
            Self::Survival(curves) => curves.run(data),
            Self::Table1(summary) => summary.run(data),
        }
    }

    /// Runs it on `replies`, to its end or to the first step after them.
    pub fn advance(&self, setting: &Setting, replies: &[Reply]) -> Result<Progress> {
        let mut recorded = Recorded {
            replies: replies.iter(),
            next: None,
        };
        let outcome = self.run(setting, &mut recorded);
        if let Some(step) = recorded.next {
            return Ok(Progress::Ask(step));
        }
        let mut report = outcome?;
        if recorded.replies.next().is_some() {
            return Err(Error::invalid("the study ends before that step"));
        }
        // A private study has one reply. Its intervals of both kinds go the same way.
        if let ([Reply::Pooled(answer)], Some(intervals)) = (replies, &mut report.intervals)
            && let Some(capped) = answer.within_cap()
            && let Progress::Done(other) = self.advance(setting, &[Reply::Pooled(capped)])?
        {
            attach_capped(intervals, &other.intervals.unwrap_or_default());
        }
        Ok(Progress::Done(report))
    }
}

impl Given {
    pub fn new(shape: Shape, sites: impl IntoIterator<Item = String>) -> Self {
        let sites: BTreeSet<_> = sites.into_iter().collect();
        Self {
            shape,
            sites: sites.into_iter().collect(),
            replies: Vec::new(),
        }
    }

    pub fn progress(&self, program: &Program) -> Result<Progress> {
        let are_short = self.sites.iter().all(|name| name.len() <= MAX_NAME_BYTES);
        if !are_short || !(1..=MAX_SITES).contains(&self.sites.len()) {
            let message = format!("a study pools 1 to {MAX_SITES} sites; choose some of them");
            return Err(Error::invalid(message).hint(Parameter::Site));
        }
        let setting = Setting {
            sites: self.sites.clone(),
            is_private: self.shape.is_private,
            is_joined: self.shape.is_joined,
            is_on_node: false,
        };
        program.advance(&setting, &self.replies)
    }

    /// Each site signs this of the step that it answered, so that a checker knows which that was.
    pub fn hash_with(&self, step: &Step) -> String {
        sha256_hex(json_text(&(&self.shape, self.replies.len(), step)))
    }
}

impl Source for Recorded<'_> {
    fn reply(&mut self, step: &Step) -> Result<Reply> {
        if let Some(reply) = self.replies.next() {
            return Ok(reply.clone());
        }
        self.next.get_or_insert_with(|| step.clone());
        Err(Error::local("this step has no answer yet"))
    }
}
