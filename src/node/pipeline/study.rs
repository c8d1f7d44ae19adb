//! Runs a whole study on one table. Each of its plans is checked and judged as if its agent had
//! sent it alone.

use std::time::{Duration, Instant};

use super::order::Order;
use super::rules;
use super::trail::Trail;
use super::vetted::Work;
use crate::base::error::{Code, Error, Result};
use crate::base::util::json_text;
use crate::node::audit;
use crate::node::disclosure::{self, AddedLine, Job, Obstacle, Outline, Ruling, Scrutiny};
use crate::node::refusal::Refusal;
use crate::query::TypedPlan;
use crate::stats::Share;
use crate::study::{Answer, Program, Reply, Report, Source, Step};

/// A study has the time of this many plans.
const PLANS_OF_TIME: u32 = 8;

/// What each plan is held against.
#[derive(Clone, Copy)]
pub enum Judging<'a> {
    /// All the rules. A plan that they cannot judge stops the study.
    Rules,
    /// The same, but such a plan is held only against `min_cell`. The steward reads the result, or
    /// has approved the study for good.
    RulesWherePlain,
    /// What the rules decided then. A plan that they could not judge has no ruling.
    Replayed(&'a [Option<Ruling>]),
    SmallCells,
    Nothing,
}

pub enum Stop {
    NotPlain(Obstacle),
    Refused(Refusal),
}

struct Plans<'a> {
    work: &'a Work,
    judging: Judging<'a>,
    deadline: Instant,
    /// One for each plan that was put to the rules.
    rulings: Vec<Option<Ruling>>,
    /// What those added to the agent's history.
    summaries: Vec<AddedLine>,
    /// Of the first plan that the rules could not judge.
    obstacle: Option<Obstacle>,
    /// A study is told only that it must stop.
    stop: Option<Stop>,
}

pub fn run(
    work: &Work,
    program: &Program,
    judging: Judging,
    trail: &mut Trail,
) -> Result<Report, Stop> {
    let served = &work.request.served;
    let mut plans = Plans {
        work,
        judging,
        deadline: Instant::now() + PLANS_OF_TIME * time_of_a_plan(work),
        rulings: Vec::new(),
        summaries: Vec::new(),
        obstacle: None,
        stop: None,
    };
    let outcome = program.run(&served.setting(), &mut plans);
    rules::keep(&plans.summaries, trail).map_err(Stop::Refused)?;
    match judging {
        // Where the log has failed, the entry cannot be written either.
        Judging::Rules | Judging::RulesWherePlain => {
            let kept = trail.keep(json_text(&plans.rulings).as_bytes());
            trail.event.scrutiny = kept.ok().map(audit::Scrutiny::Split);
        }
        Judging::Nothing => trail.event.scrutiny = Some(audit::Scrutiny::Nothing),
        Judging::Replayed(_) | Judging::SmallCells => {}
    }
    if let Some(stop) = plans.stop {
        return Err(stop);
    }
    let mut report = outcome.map_err(|error| Stop::Refused(error.into()))?;
    match (plans.obstacle, judging) {
        (Some(obstacle), Judging::RulesWherePlain) => report.notes.push(format!(
            "Only min_cell was applied to a part of this study, because of {obstacle}."
        )),
        (Some(obstacle), _)
            if work.request.origin.is_rehearsing() && !work.request.caller.is_trusted() =>
        {
            trail.would_wait.get_or_insert(obstacle.to_string());
        }
        _ => {}
    }
    Ok(report)
}

impl Source for Plans<'_> {
    fn reply(&mut self, step: &Step) -> Result<Reply> {
        let site = self.work.request.served.manifest.site_name();
        match self.answer(step, &site) {
            Ok(answer) => Ok(Reply::alone(step, site, answer)),
            Err(stop) => {
                self.stop.get_or_insert(stop);
                Err(Error::local("the study was stopped"))
            }
        }
    }
}

impl Plans<'_> {
    fn answer(&mut self, step: &Step, site: &str) -> Result<Answer, Stop> {
        let served = &self.work.request.served;
        let plan = Order::plan_of(step, &self.work.task(), served)?;
        let ruling = self.ruling(&plan)?;
        let scrutiny = match (&ruling, self.judging) {
            (Some(ruling), _) => Scrutiny::Ruled(ruling),
            (None, Judging::Nothing) => Scrutiny::Nothing,
            (None, _) => Scrutiny::SmallCells,
        };
        let job = Job {
            plan: &plan,
            sets: &served.sets,
            min_cell: served.policy().egress.min_cell,
            deadline: Instant::now() + self.time_left()?,
            guesses: None,
        };
        let disclosed = disclosure::run(&job, scrutiny)?;
        let keys = served.egress.check_keys(disclosed.partial().texts());
        keys.map_err(|reason| Refusal::EgressViolation(reason.into()))?;
        let share = Share {
            site: site.into(),
            partial: disclosed.partial().clone(),
        };
        Ok(Answer::of(&[share], disclosed.notes().into()).map_err(Refusal::fault)?)
    }

    fn ruling(&mut self, plan: &TypedPlan) -> Result<Option<Ruling>, Stop> {
        let request = &self.work.request;
        let outline = || Outline::of(&plan.source, &request.served.table.schema);
        let ruling = match self.judging {
            Judging::SmallCells | Judging::Nothing => {
                if request.origin.is_rehearsing() {
                    self.obstacle = self.obstacle.take().or(outline().err());
                }
                return Ok(None);
            }
            Judging::Replayed(earlier) => {
                let refused = || Refusal::from(Error::invalid("the rules refused this"));
                earlier.get(self.rulings.len()).ok_or_else(refused)?.clone()
            }
            Judging::Rules => Some(self.rule(&outline().map_err(Stop::NotPlain)?)?),
            Judging::RulesWherePlain => match outline() {
                Ok(outline) => Some(self.rule(&outline)?),
                Err(obstacle) => {
                    self.obstacle.get_or_insert(obstacle);
                    None
                }
            },
        };
        self.rulings.push(ruling.clone());
        Ok(ruling)
    }

    fn rule(&mut self, outline: &Outline) -> Result<Ruling, Refusal> {
        let ruled = rules::rule(self.work, outline, self.time_left()?)?;
        self.summaries.extend(ruled.added);
        ruled.ruling
    }

    fn time_left(&self) -> Result<Duration, Refusal> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            let message = "the study has run out of time; ask for less at once";
            return Err(Error::new(Code::LimitExceeded, message).into());
        }
        Ok(left.min(time_of_a_plan(self.work)))
    }
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

fn time_of_a_plan(work: &Work) -> Duration {
    Duration::from_millis(work.request.served.policy().limits.time_ms)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use libp2p::PeerId;
    use serde_json::json;

    use crate::base::error::Result;
    use crate::base::keys::{Home, Identity, Secret};
    use crate::base::logic::{Logic, Query};
    use crate::node::admission::Asker;
    use crate::node::config::Config;
    use crate::node::pipeline::Origin;
    use crate::protocol::wire::{Pooling, Run};
    use crate::study::{Given, Table1};

    /// A table of so many columns that its Table 1 has two steps, the first of 128 metrics.
    struct Rig {
        _folder: tempfile::TempDir,
        origin: Arc<Origin>,
        agent: PeerId,
    }

    impl Rig {
        fn new() -> Self {
            let folder = tempfile::tempdir().expect("a folder");
            let line =
                |cell: &dyn Fn(usize) -> String| Vec::from_iter((1..=24).map(cell)).join(",");
            let mut lines = vec![line(&|at| format!("x{at}"))];
            lines.extend((0..60).map(|row| line(&|at| (50 + row * at % 61).to_string())));
            let table = folder.path().join("t.csv");
            std::fs::write(&table, lines.join("\n")).expect("written");
            let agent = PeerId::random();
            let config = Config::default()
                .dataset("d", table, &[agent])
                .worker(crate::testing::worker());
            let home = Home::open(folder.path()).expect("a home");
            Self {
                origin: Origin::for_test(&config, &home, Identity::ephemeral().into())
                    .expect("opens"),
                _folder: folder,
                agent,
            }
        }

        /// What an agent sends that says so many steps came to `value` in each of so many cells.
        fn given(&self, steps: usize, cells: usize, value: u32) -> Given {
            let row = json!({ "key": [], "cells": vec![json!({ "value": value }); cells] });
            let reply = json!({ "pooled": { "rows": [row], "may_lack_groups": false } });
            Given {
                shape: self
                    .origin
                    .find("d")
                    .map_err(|it| it.told(true))
                    .expect("served")
                    .shape
                    .clone(),
                sites: vec!["a".into(), "b".into()],
                replies: serde_json::from_value(json!(vec![reply; steps])).expect("replies"),
            }
        }

        /// The queries that are left on `x1` afterwards.
        fn ask(&self, logic: Logic, given: Given) -> Result<u64> {
            let pooling = Pooling {
                study: Some(given),
                ..Pooling::default()
            };
            let call = Run::new("d", None, &Query::new(logic), Some(pooling))?.into_call()?;
            let asker = Asker {
                peer: self.agent,
                token: None,
            };
            let answer = self.origin.answer(asker, &call, &Secret::new([0; 32]))?;
            Ok(json!(answer.budget)["columns"]["x1"]
                .as_u64()
                .expect("a count"))
        }
    }

    #[test]
    fn one_charge_buys_each_step_once_whatever_the_agent_says_of_the_earlier_ones() {
        let rig = Rig::new();
        let ask = |given| rig.ask(Table1::new().into(), given).ok();
        assert_eq!(ask(rig.given(1, 128, 1)), Some(24));
        assert_eq!(ask(rig.given(0, 0, 0)), Some(23));
        assert_eq!(ask(rig.given(1, 128, 2)), Some(23));
        assert_eq!(ask(rig.given(1, 128, 3)), Some(22));
        // A first step that pays for one column buys no later step on the others.
        let mut narrow = rig.given(0, 0, 0);
        narrow.shape.columns.0.truncate(1);
        assert_eq!(ask(narrow), Some(21));
        assert_eq!(ask(rig.given(1, 128, 4)), Some(20));
    }

    #[test]
    fn a_step_that_the_study_does_not_have_is_refused_for_nothing() {
        let rig = Rig::new();
        for given in [
            rig.given(1, 5, 1),
            rig.given(2, 128, 1),
            rig.given(99, 128, 1),
        ] {
            assert!(rig.ask(Table1::new().into(), given).is_err());
        }
        let plan = Logic::javascript("return table.aggregate({ x: mean(r => r.x1) })");
        assert!(rig.ask(plan, rig.given(0, 0, 0)).is_err());
        assert_eq!(
            rig.ask(Table1::new().into(), rig.given(0, 0, 0)).ok(),
            Some(24)
        );
    }
}
