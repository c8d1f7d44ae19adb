//! Every reason for which a node says no, and what the agent is told of each.

use std::time::Duration;

use libp2p::PeerId;

use crate::base::error::{Code, Error, Parameter};
use crate::base::policy::{Cost, Tier};

#[doc(hidden)]
#[derive(Clone)]
pub enum Refusal {
    NoDataset,
    NotAllowed(PeerId),
    BadToken(String),
    RateLimited {
        per_minute: usize,
        wait: Duration,
    },
    Busy,
    /// The answer is in the steward's queue. If the agent asks `again`, it was there already.
    Waits {
        id: String,
        why: String,
        is_charged: bool,
        again: bool,
    },
    QueueFull,
    /// The logic, whoever sends it.
    Rejected,
    AnswerRefused,
    /// The disclosure rules cannot follow any more of this agent's answers.
    HistoryFull,
    /// An age from this column steps too near another of this agent's.
    NearBirthdays(String),
    /// Found without looking at any row, so it is told in full.
    Public(Error),
    ColumnSpent {
        column: String,
        tier: Tier,
        limit: u64,
    },
    PrivacySpent {
        whose: &'static str,
        left: Cost,
        asked: Cost,
    },
    /// A fault of the node, which its log explains.
    Unavailable,
    LogicFailed(Detail),
    LimitExceeded(Detail),
    /// The most that the plan may make.
    TooManyGroups(usize),
    EgressViolation(Detail),
}

/// Why a run on real rows failed. Only development mode can read it.
#[derive(Clone)]
#[expect(missing_debug_implementations, reason = "it can show a row")]
pub struct Detail(String);

impl<T: Into<String>> From<T> for Detail {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Public(error)
    }
}

impl Refusal {
    /// Logs a fault of the node's own, and keeps it from the agent.
    pub fn fault(cause: impl std::fmt::Display) -> Self {
        tracing::error!("{}", crate::base::util::printable(&cause.to_string()));
        Self::Unavailable
    }

    /// Adds to the detail, if there is one.
    pub fn with_detail(mut self, more: &str) -> Self {
        if let Self::LogicFailed(detail)
        | Self::LimitExceeded(detail)
        | Self::EgressViolation(detail) = &mut self
        {
            detail.0.push_str(more);
        }
        self
    }

    pub fn told(self, development: bool) -> Error {
        let veiled = |code, summary: &str, Detail(detail), hint: &str| match development {
            true => Error::new(code, format!("{summary}: {detail}\nHINT: {hint}")),
            false => Error::new(code, summary),
        };
        match self {
            Self::Public(error) => error,
            Self::NoDataset => Error::new(
                Code::NotFound,
                "this node has no dataset of that name; `liop discover` lists the datasets",
            ),
            Self::NotAllowed(agent) => Error::new(
                Code::NotAllowed,
                format!(
                    "this dataset answers only agents that its steward allowed. Give the steward \
                     your PeerID: {agent}"
                ),
            ),
            Self::BadToken(why) => Error::new(
                Code::NotAllowed,
                format!("the token was refused: {why}. Get a new one, or ask the steward"),
            ),
            Self::RateLimited { per_minute, wait } => Error::new(
                Code::RateLimited,
                format!(
                    "the limit is {per_minute} requests a minute; try again in {} s",
                    wait.as_secs() + 1
                ),
            ),
            Self::Busy => Error::new(
                Code::Busy,
                "the node's queue is full, and nothing was charged; try again shortly",
            ),
            Self::Waits {
                id,
                why,
                is_charged,
                ..
            } => {
                let cost = if is_charged {
                    "It is charged once"
                } else {
                    "So far nothing was charged"
                };
                let message = format!(
                    "the answer waits for the steward: {why}.
{cost}. Send the same query again once the \
                     steward has run: liop approve {id}"
                );
                Error::new(Code::ApprovalRequired, message)
                    .with_id(Some(&id))
                    .hint(Parameter::Wait)
            }
            Self::QueueFull => Error::new(
                Code::Busy,
                "this query needs the steward's review, and the queue for that is full. Fetch the \
                 answers that are released, or ask the steward to work through it",
            ),
            Self::AnswerRefused => Error::new(
                Code::NotAllowed,
                "the steward has refused this answer; ask the steward why",
            ),
            Self::HistoryFull => Error::new(
                Code::LimitExceeded,
                "the node can follow no more of your answers on this dataset. Ask for fewer \
                 groups and tests at once or, except in a consortium, for the steward's review",
            )
            .hint(Parameter::Review),
            Self::NearBirthdays(column) => Error::new(
                Code::LimitExceeded,
                format!(
                    "two of your ages from `{column}`, in this query or an earlier one, change on \
                     birthdays less than 4 weeks apart, so together they could give exact dates. \
                     Write each age as you first did, on the same day (a year of birth counts as \
                     an age), or ask for the steward's review"
                ),
            )
            .hint(Parameter::Review),
            Self::Rejected => Error::new(
                Code::NotAllowed,
                "the steward has rejected this logic; ask the steward why",
            ),
            Self::ColumnSpent {
                column,
                tier,
                limit,
            } => Error::new(
                Code::BudgetExhausted,
                format!(
                    "you have used all {limit} queries on the {} column `{column}`. Leave it out, \
                     or ask the steward for more",
                    tier.name()
                ),
            ),
            Self::PrivacySpent { whose, left, asked } => Error::new(
                Code::BudgetExhausted,
                format!(
                    "this query costs epsilon {} and delta {}, and {whose} budget has epsilon {} \
                     and delta {} left. Ask for less, or ask the steward for more",
                    asked.epsilon(),
                    crate::base::util::number_text(asked.delta()),
                    left.epsilon(),
                    crate::base::util::number_text(left.delta())
                ),
            ),
            Self::Unavailable => Error::new(
                Code::Unavailable,
                "the node has a fault of its own; tell its steward, whose log explains it",
            ),
            Self::LogicFailed(detail) => veiled(
                Code::LogicFailed,
                "the logic failed",
                detail,
                "return finite numbers, text, arrays and plain objects, and mind that a cell may \
                 be null",
            ),
            Self::LimitExceeded(detail) => veiled(
                Code::LimitExceeded,
                "the logic went over its limit of time, fuel, memory or size; a plan does heavy \
                 work with far less",
                detail,
                "`liop describe` shows the limits",
            ),
            Self::TooManyGroups(most) => Error::new(
                Code::LimitExceeded,
                format!(
                    "the plan makes more than {most} groups; use fewer keys, wider bands or fewer \
                     metrics"
                ),
            ),
            Self::EgressViolation(detail) => veiled(
                Code::EgressViolation,
                "[LIOP] Egress Security Violation",
                detail,
                "return a few aggregates under neutral keys; a plan may return larger tables",
            ),
        }
    }
}

/// Only a test may see a detail, which can show a row.
impl std::fmt::Debug for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.clone().told(cfg!(test)).fmt(f)
    }
}
