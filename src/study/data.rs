//! All that a running study can do: ask plans, and give a report.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::answer::{Answer, Cell, Row, misfit};
use crate::base::error::{Error, Result};
use crate::base::schema::Scalar;
use crate::base::shape::SITE;
use crate::query::{Expr, Measure, Metric, Plan, Position};
use crate::stats::ranks;

/// The most plans that one study asks.
const MAX_PLANS: usize = 64;

pub struct Data<'a> {
    source: &'a mut dyn Source,
    setting: &'a Setting,
    asked: usize,
}

/// Where a study runs.
pub struct Setting {
    /// The names of its sites, in order.
    pub sites: Vec<String>,
    pub is_private: bool,
    /// Its sites are a consortium.
    pub is_joined: bool,
    /// It runs on its one site's node, which only its report leaves.
    pub is_on_node: bool,
}

/// Whatever answers a study's plans: a node's table, or the answers that were pooled so far.
pub trait Source {
    /// An error ends the run.
    fn reply(&mut self, step: &Step) -> Result<Reply>;
}

#[derive(Clone, Debug, Serialize)]
pub struct Step {
    pub plan: Plan,
    /// Each site answers by itself, and nothing is merged.
    pub each_site: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Pooled(Answer),
    /// In the order of the sites' names.
    EachSite(Vec<(String, Answer)>),
}

/// What a study comes to.
#[derive(Clone, Debug)]
pub struct Report {
    pub result: Value,
    /// On private data: the result's shape, with `[low, high]` for each number.
    pub intervals: Option<Value>,
    pub notes: Vec<String>,
}

impl<'a> Data<'a> {
    pub fn new(setting: &'a Setting, source: &'a mut dyn Source) -> Self {
        Self {
            source,
            setting,
            asked: 0,
        }
    }

    /// The plan's answer over all sites, after as many rounds as it needs.
    pub fn ask(&mut self, plan: &Plan) -> Result<Answer> {
        let plan = if self.is_pooled() && !self.is_private() && !self.is_joined() {
            ranks::with_pooled_quantiles(plan)
        } else {
            plan.clone()
        };
        let step = Step {
            plan,
            each_site: false,
        };
        match self.reply(&step)? {
            Reply::Pooled(answer) => answer.check(&step.plan, self.sites()).map(|()| answer),
            Reply::EachSite(_) => Err(misfit()),
        }
    }

    /// Each site's own answer, with its name.
    pub fn ask_each(&mut self, plan: &Plan) -> Result<Vec<(String, Answer)>> {
        if self.is_joined() {
            return self.ask_by_site(plan);
        }
        let step = Step {
            plan: plan.clone(),
            each_site: true,
        };
        let Reply::EachSite(answers) = self.reply(&step)? else {
            return Err(misfit());
        };
        for (_, answer) in &answers {
            answer.check(plan, self.sites())?;
        }
        Ok(answers)
    }

    pub fn sites(&self) -> &[String] {
        &self.setting.sites
    }

    pub fn is_pooled(&self) -> bool {
        self.setting.sites.len() > 1
    }

    /// On private data a study asks one plan, as each would spend its own epsilon.
    pub fn is_private(&self) -> bool {
        self.setting.is_private
    }

    /// Whether its sites answer as one table. Nothing is then withheld by one of them alone.
    pub fn is_joined(&self) -> bool {
        self.setting.is_joined
    }

    /// Whether the answers to its plans stay on the node.
    pub fn is_on_node(&self) -> bool {
        self.setting.is_on_node
    }

    /// A consortium gives a site's own answer as one group of the joined table.
    fn ask_by_site(&mut self, plan: &Plan) -> Result<Vec<(String, Answer)>> {
        let mut grouped = plan.clone();
        grouped.keys.insert(0, (SITE.into(), Expr::of_column(SITE)));
        let answer = self.ask(&grouped)?;
        let mut answers = Vec::new();
        for site in self.sites() {
            let mut own = answer.clone();
            own.rows
                .retain(|row| row.key[0] == Scalar::Text(site.clone()));
            for row in &mut own.rows {
                row.key.remove(0);
            }
            if own.rows.is_empty() && plan.keys.is_empty() {
                let withheld = Cell {
                    withheld_by: vec![site.clone()],
                    ..Cell::default()
                };
                own.rows.push(Row {
                    cells: vec![withheld; plan.metrics.len()],
                    ..Row::default()
                });
            }
            answers.push((site.clone(), own));
        }
        Ok(answers)
    }

    fn reply(&mut self, step: &Step) -> Result<Reply> {
        self.asked += 1;
        let most = if self.is_private() { 1 } else { MAX_PLANS };
        if self.asked > most {
            return Err(Error::invalid(format!(
                "a study may ask {most} plan(s) of this dataset, and this one needs more; ask for \
                 less at a time"
            )));
        }
        self.source.reply(step)
    }
}

impl Reply {
    /// What a site that is asked by itself replies to `step`.
    pub fn alone(step: &Step, site: String, answer: Answer) -> Self {
        if step.each_site {
            Self::EachSite(vec![(site, answer)])
        } else {
            Self::Pooled(answer)
        }
    }
}

impl Report {
    pub fn new(result: Value) -> Self {
        Self {
            result,
            intervals: None,
            notes: Vec::new(),
        }
    }
}

/// A metric that states no bounds, and stands at no place in the agent's text.
pub fn metric(name: impl Into<String>, measure: Measure, arguments: Vec<Expr>) -> Metric {
    Metric {
        name: name.into(),
        measure,
        bounds: vec![None; arguments.len()],
        arguments,
        at: Position::default(),
    }
}
