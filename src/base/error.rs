//! The one error type, and the codes that scripts rely on.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::util::clipped;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, and what to do next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    code: Code,
    message: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    hints: Vec<Hint>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    id: Option<String>,
}

/// Something that the user could set to get past an error. Each front end says it in its own
/// terms.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Hint {
    pub parameter: Parameter,
    /// What to set it to, if the error knows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Parameter {
    // Of a query.
    Input,
    Columns,
    Epsilon,
    Bounds,
    DryRun,
    Review,
    Wait,
    // Of where it goes.
    Site,
    All,
    AllowPartial,
    Bootstrap,
    Peer,
    // Of a steward's command.
    Home,
    Dataset,
    Data,
    Queries,
    /// A key of a dataset's config, which is the hint's value.
    Setting,
    /// One of a later release.
    #[serde(other)]
    Unknown,
}

/// The kind of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Code {
    /// A failure on this machine: a file, a key, a port.
    Local,
    /// The command or call was wrong.
    Usage,
    /// The steward has not allowed this agent or its token, or has rejected this logic.
    NotAllowed,
    /// The agent sent too many requests in a minute.
    RateLimited,
    /// The node's queue is full.
    Busy,
    /// The request is over a size limit.
    TooLarge,
    /// The answer waits for the steward. Send the same query again once that has released it.
    ApprovalRequired,
    /// A column's budget, or the privacy budget, is spent.
    BudgetExhausted,
    /// The logic was refused before it ran.
    InvalidLogic,
    /// The logic asks for something that the sandbox does not offer.
    SandboxViolation,
    /// The logic threw, or gave no usable result.
    LogicFailed,
    /// The logic ran out of time, fuel or memory.
    LimitExceeded,
    /// The result may not leave the node.
    EgressViolation,
    /// No such dataset, site, tool or receipt.
    NotFound,
    /// No peer could be reached.
    Unreachable,
    /// A receipt or a signature does not verify.
    BadReceipt,
    /// The node cannot answer now. Codes of later releases read as this one.
    #[serde(other)]
    Unavailable,
}

impl Error {
    pub(crate) fn new(code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            hints: Vec::new(),
            id: None,
        }
    }

    /// Of an answer that waits for the steward: the id under which it stands in the queue.
    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    pub(crate) fn with_id(self, id: Option<&str>) -> Self {
        Self {
            id: id.map(String::from),
            ..self
        }
    }

    /// The same error, as a failure on this machine.
    pub(crate) fn into_local(self) -> Self {
        Self {
            code: Code::Local,
            ..self
        }
    }

    pub(crate) fn hint(mut self, parameter: Parameter) -> Self {
        self.hints.push(Hint {
            parameter,
            value: None,
        });
        self
    }

    pub(crate) fn hint_value(mut self, parameter: Parameter, value: impl Into<String>) -> Self {
        self.hints.push(Hint {
            parameter,
            value: Some(value.into()),
        });
        self
    }

    pub(crate) fn hints(&self) -> &[Hint] {
        &self.hints
    }

    /// A peer's or a child's error, under a `code` that it may give, and no longer than `limit`
    /// characters.
    pub(crate) fn untrusted(&self, code: Code, limit: usize) -> Self {
        let hints = self.hints.iter().take(4).map(|hint| Hint {
            parameter: hint.parameter,
            value: hint.value.as_ref().map(|value| clipped(value, 100)),
        });
        Self {
            code,
            message: clipped(&self.message, limit),
            hints: hints.collect(),
            id: self.id.as_ref().map(|id| clipped(id, 64)),
        }
    }

    /// The same error in other words.
    pub(crate) fn reworded(self, message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            ..self
        }
    }

    /// The kind of error.
    pub fn code(&self) -> Code {
        self.code
    }

    pub(crate) fn local(message: impl Into<String>) -> Self {
        Self::new(Code::Local, message)
    }

    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Self::new(Code::Usage, message)
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidLogic, message)
    }

    pub(crate) fn bad_receipt(message: impl Into<String>) -> Self {
        Self::new(Code::BadReceipt, message)
    }

    /// The same error, with `subject` named in front.
    pub(crate) fn about(self, subject: impl Display) -> Self {
        let message = format!("{subject}: {}", self.message);
        self.reworded(message)
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl Code {
    pub(crate) fn exit_status(self) -> u8 {
        match self {
            Self::Local => 1,
            Self::Usage => 2,
            Self::NotFound | Self::Unreachable => 4,
            Self::BadReceipt => 5,
            _ => 3,
        }
    }
}

impl Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Turns a library's error into a local one that says what was being done.
pub(crate) trait Context<T> {
    fn context(self, doing: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for std::result::Result<T, E> {
    fn context(self, doing: impl Display) -> Result<T> {
        self.map_err(|cause| Error::local(format!("{doing}: {cause}")))
    }
}

/// "; did you mean `x`?" for the candidate nearest to `word`, or nothing.
pub(crate) fn suggestion<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let word = word.to_lowercase();
    candidates
        .into_iter()
        .map(|name| (strsim::jaro_winkler(&word, &name.to_lowercase()), name))
        .filter(|(likeness, _)| *likeness > 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map_or_else(String::new, |(_, name)| format!("; did you mean `{name}`?"))
}

/// Like [`suggestion`], with `advice` where no candidate is near.
pub(crate) fn suggestion_or<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
    advice: &str,
) -> String {
    Some(suggestion(word, candidates))
        .filter(|hint| !hint.is_empty())
        .unwrap_or_else(|| format!("; {advice}"))
}

/// Does work that blocks on a thread of its own.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .context("the work broke off")?
}
