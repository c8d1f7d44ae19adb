//! Tries a study or a script on made-up rows, to find a plan in it that cannot be proved before
//! anything is charged.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::prover::Prover;
use super::scripts;
use crate::base::commitment::{Commitment, unprovable};
use crate::base::error::{Error, Result};
use crate::base::logic::Query;
use crate::base::schema::Scalar;
use crate::base::shape::SITE;
use crate::base::util::json_text;
use crate::node::disclosure::{self, Job, Scrutiny, Sets};
use crate::node::sandbox::{Sandbox, Unsplit};
use crate::node::table::Table;
use crate::protocol::receipt::answer_of;
use crate::query::Plan;
use crate::stats::{Share, registry};
use crate::study::{Answer, Program, Reply, Setting, Source, Step};

/// A prime, so that a mean of these rows is no rounder than a real one.
const ROWS: usize = 997;
const TIME_OF_A_PLAN: Duration = Duration::from_secs(10);

pub struct Trial<'a> {
    prover: &'a Prover,
    commitment: &'a Commitment,
    /// The value of `site`.
    site: String,
    sets: Sets,
    /// Of the first plan that cannot be proved.
    refusal: Option<Error>,
}

impl<'a> Trial<'a> {
    pub fn new(prover: &'a Prover, commitment: &'a Commitment, site: String) -> Self {
        Self {
            prover,
            commitment,
            site,
            sets: Sets::new(Arc::new(Table::mock(commitment.schema(), ROWS))),
            refusal: None,
        }
    }

    /// A study may fail on made-up rows and work on real ones, so only its plans count.
    pub fn study(mut self, program: &Program) -> Result<()> {
        let setting = Setting {
            sites: vec![self.site.clone()],
            is_private: false,
            is_joined: false,
            is_on_node: false,
        };
        _ = program.run(&setting, &mut self);
        self.refusal.map_or(Ok(()), Err)
    }

    pub fn script(mut self, query: &Query, sandbox: &Sandbox) -> Result<()> {
        // A checker could not follow a script that goes another way each time.
        if self.run(query, sandbox)? != self.run(query, sandbox)? {
            return Err(unprovable("it draws random numbers"));
        }
        Ok(())
    }

    /// The plans that a script asks, and its result, as JSON.
    fn run(&mut self, query: &Query, sandbox: &Sandbox) -> Result<String> {
        let commitment = self.commitment;
        let mut plans = Vec::new();
        let mut answer = |plan: &Plan| {
            plans.push(plan.clone());
            answer_of(&Share::only(self.share(plan)?.partial))
        };
        let outcome = scripts::run(query, commitment, sandbox, &mut answer);
        match (outcome, self.refusal.take()) {
            (Ok(result), _) => Ok(json_text(&(plans, result))),
            (Err(_), Some(refusal)) => Err(refusal),
            (Err(Unsplit::Stuck(why)), None) => Err(unprovable(format_args!(
                "it does not split into plans: {why}"
            ))),
            (Err(Unsplit::Missing(error)), None) => Err(error),
            (Err(Unsplit::Failed(refusal)), None) => Err(refusal.told(true)),
        }
    }

    fn share(&mut self, plan: &Plan) -> Result<Share> {
        if let Err(refusal) = self.prover.check(plan, self.commitment) {
            self.refusal.get_or_insert(refusal.clone());
            return Err(refusal);
        }
        let job = Job {
            plan: &registry::check(plan, &self.sets.table.schema)?,
            sets: &self.sets,
            min_cell: 1,
            deadline: Instant::now() + TIME_OF_A_PLAN,
            guesses: None,
        };
        let disclosed = disclosure::run(&job, Scrutiny::Nothing);
        Ok(Share {
            site: self.site.clone(),
            partial: disclosed.map_err(|it| it.told(true))?.partial().clone(),
        })
    }
}

impl Source for Trial<'_> {
    fn reply(&mut self, step: &Step) -> Result<Reply> {
        let share = match self.commitment.check_has(SITE) {
            Ok(()) => self.share(&step.plan),
            Err(_) => self.share(
                &step
                    .plan
                    .with_constant(SITE, &Scalar::Text(self.site.clone())),
            ),
        };
        let answer = Answer::of(&[share?], Vec::new())?;
        Ok(Reply::alone(step, self.site.clone(), answer))
    }
}
