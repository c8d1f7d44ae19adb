//! The messages between an agent and a node, in CBOR. `docs/protocol.md` describes them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::error::{Code, Error, Result};
use crate::base::logic::{Encoding, Logic, Query, Source};
use crate::base::manifest::{SignedManifest, Spelling};
use crate::base::util::{json_text, sha256_hex, transcript};
use crate::protocol::budget::Budget;
use crate::protocol::receipt::Answers;
use crate::protocol::receipt::Issued;
use crate::protocol::session::{Offer, Sealed};
use crate::protocol::sums::{CircleId, Envelope, Introduction};
use crate::stats::Guess;
use crate::study::Given;

/// Parsed JSON takes many times the room of its text, so it has a limit of its own.
const MAX_TERMS_BYTES: usize = 2 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Catalog,
    Describe(String),
    Hello(#[serde(with = "serde_bytes")] [u8; 32]),
    /// An encrypted [`Ask`].
    Sealed(Sealed),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Response {
    Catalog(Vec<String>),
    Manifest(SignedManifest),
    Offer(Offer),
    /// An encrypted [`Reply`].
    Sealed(#[serde(with = "serde_bytes")] Vec<u8>),
    /// The request was not opened. The agent may say hello and send it again.
    NoSession,
    Refused(Error),
}

#[derive(Serialize, Deserialize)]
pub struct Ask {
    pub question: Question,
    /// An OAuth access token.
    pub token: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    Budget(String),
    /// The whole manifest, for an agent that is allowed by its token.
    Describe(String),
    /// All those of one column, of which a manifest lists only some.
    Spellings {
        dataset: String,
        column: String,
    },
    Run(Run),
    Sums(SumsTurn),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Budget(Budget),
    Manifest(SignedManifest),
    Spellings(Vec<Spelling>),
    Answer(Box<Answer>),
    Sums(SumsReply),
    Refused(Error),
}

/// What the agent brings one site of a consortium.
#[derive(Serialize, Deserialize)]
pub struct SumsTurn {
    pub dataset: String,
    #[serde(with = "serde_bytes")]
    pub circle: CircleId,
    pub turn: Turn,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Turn {
    Join,
    /// Every site's, in their order.
    Meet(Vec<Introduction>),
    /// From each other site, in their order.
    Close(Vec<Envelope>),
    /// Its number is above that of each earlier sum of the circle.
    Begin {
        number: u64,
        summed: Summed,
    },
    /// Of the vectors that the sites last gave.
    Total(#[serde(with = "serde_bytes")] Vec<u8>),
    /// Ends the circle, and any sum in it.
    Leave,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Summed {
    /// It ends in an [`Answer`].
    Query(Run),
    /// The common levels of these columns.
    Levels(Vec<String>),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SumsReply {
    Introduction(Introduction),
    /// For each other site, in their order.
    Envelopes(Vec<Envelope>),
    Concealed(#[serde(with = "serde_bytes")] Vec<u8>),
    /// By column, as JSON.
    Levels(String),
    Done,
}

/// A [`Call`] as it travels.
#[derive(Clone, Serialize, Deserialize)]
pub struct Run {
    /// A call to a tool has none.
    logic: Option<Source>,
    /// [`Terms`] as JSON.
    terms: String,
}

#[derive(Serialize, Deserialize)]
#[doc(hidden)]
#[allow(missing_debug_implementations, reason = "nothing in it is checked yet")]
pub struct Answer {
    pub(crate) issued: Issued,
    pub budget: Budget,
    /// What the logic logged. Only development mode sends it.
    pub console: Vec<String>,
}

/// One query to one dataset.
#[derive(Clone)]
pub struct Call {
    pub dataset: String,
    /// With a tool, only the query's inputs count.
    pub tool: Option<String>,
    pub query: Query,
    pub pooling: Option<Pooling>,
    pub request_hash: String,
    /// As they came, for the audit log.
    pub terms: String,
}

/// Asks for a share of a pooled result.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pooling {
    /// The same in every round of one query.
    #[serde(with = "hex")]
    pub id: [u8; 16],
    /// In the later rounds of a logistic fit, the coefficients to try.
    pub guesses: Option<Vec<Guess>>,
    /// Asks for a step of pooled JavaScript, after these answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answers: Option<Answers>,
    /// Asks for the next step of a study.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub study: Option<Given>,
    /// Asks for a plan's quantiles in the form that pools.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ranks: bool,
    /// Asks for a proof of the share, under the commitment with this id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prove: Option<String>,
}

/// A node that ignored a term would answer another question, so an unknown one is refused.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Terms {
    #[serde(with = "hex")]
    id: [u8; 16],
    dataset: String,
    tool: Option<String>,
    #[serde(default)]
    inputs: BTreeMap<String, Value>,
    columns: Option<Vec<String>>,
    #[serde(default)]
    encoding: Encoding,
    epsilon: Option<f64>,
    #[serde(default)]
    bounds: BTreeMap<String, [f64; 2]>,
    pooling: Option<Pooling>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    review: bool,
}

impl Run {
    pub fn new(
        dataset: &str,
        tool: Option<&str>,
        query: &Query,
        pooling: Option<Pooling>,
    ) -> Result<Self> {
        query.check()?;
        let Query {
            logic,
            inputs,
            columns,
            encoding,
            epsilon,
            bounds,
            review,
            proves: _,
            id,
        } = query.clone();
        let id = id.unwrap_or_else(rand::random);
        let logic = tool.is_none().then(|| logic.into_source());
        let terms = Terms {
            id,
            dataset: dataset.into(),
            tool: tool.map(String::from),
            inputs,
            columns,
            encoding,
            epsilon,
            bounds,
            pooling,
            review,
        };
        let run = Self {
            logic,
            terms: json_text(&terms),
        };
        run.check_size()?;
        Ok(run)
    }

    /// Binds a receipt to this one request.
    pub fn hash(&self) -> String {
        sha256_hex(transcript(&[
            self.logic.as_ref().map_or(&[], Source::bytes),
            self.terms.as_bytes(),
        ]))
    }

    /// A request as the audit log kept it.
    pub fn kept(logic: Option<Logic>, terms: String) -> Self {
        Self {
            logic: logic.map(Logic::into_source),
            terms,
        }
    }

    pub fn into_call(self) -> Result<Call> {
        self.check_size()?;
        let request_hash = self.hash();
        let Terms {
            id: _,
            dataset,
            tool,
            inputs,
            columns,
            encoding,
            epsilon,
            bounds,
            pooling,
            review,
        } = serde_json::from_str(&self.terms).map_err(|cause| {
            Error::invalid(format!("this node cannot read the query's terms: {cause}"))
        })?;
        let bare = !review
            && columns.is_none()
            && epsilon.is_none()
            && bounds.is_empty()
            && pooling.is_none();
        let logic = match (self.logic, &tool) {
            (Some(source), None) => Logic::from_source(source),
            (None, Some(_)) if bare => Logic::javascript(""),
            _ => {
                return Err(Error::invalid(
                    "a query has either logic, or a tool and its inputs",
                ));
            }
        };
        let query = Query {
            logic,
            inputs,
            columns,
            encoding,
            epsilon,
            bounds,
            review,
            proves: false,
            id: None,
        };
        query.check()?;
        Ok(Call {
            dataset,
            tool,
            query,
            pooling,
            request_hash,
            terms: self.terms,
        })
    }

    fn check_size(&self) -> Result<()> {
        if self.terms.len() > MAX_TERMS_BYTES {
            let message = format!(
                "the query's inputs and coefficients are over {MAX_TERMS_BYTES} bytes; fit fewer \
                 groups"
            );
            return Err(Error::new(Code::TooLarge, message));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde::de::DeserializeOwned;

    use super::*;
    use crate::base::util::cbor::{decode, encode};

    fn fixtures<T: Serialize + DeserializeOwned>(kind: &str) -> Vec<T> {
        let fixture = crate::testing::wire_fixture();
        let mut messages = Vec::new();
        for text in fixture[kind].as_array().expect("a list") {
            let bytes = hex::decode(text.as_str().expect("text")).expect("hex");
            let message = decode(&bytes).expect("it decodes");
            assert_eq!(
                encode(&message),
                bytes,
                "an earlier release could not read it"
            );
            messages.push(message);
        }
        messages
    }

    #[test]
    fn version_1_messages_read_and_write_as_they_did_and_their_signatures_hold() {
        let fixture = crate::testing::wire_fixture();
        let [node, agent] = ["node", "agent"]
            .map(|who| serde_json::from_value(fixture[who].clone()).expect("a PeerID"));
        let requests = fixtures::<Request>("requests");
        let responses = fixtures::<Response>("responses");
        let [_, _, Request::Hello(nonce), _] = &requests[..] else {
            panic!("the fixture has changed");
        };
        let [_, Response::Manifest(manifest), Response::Offer(offer), ..] = &responses[..] else {
            panic!("the fixture has changed");
        };
        manifest.open(node, "d").expect("signed");
        crate::protocol::session::Session::accept(offer, node, agent, nonce).expect("signed");
        let (
            Some(Ask {
                question: Question::Run(run),
                ..
            }),
            Some(Reply::Answer(answer)),
        ) = (fixtures("asks").pop(), fixtures("replies").pop())
        else {
            panic!("the fixture has changed");
        };
        let call = run.into_call().expect("a query");
        let receipt = answer
            .issued
            .check(
                &crate::base::keys::Secret::new([1; 32]),
                &call.query.logic.image_id(),
            )
            .expect("it holds");
        assert_eq!(
            [
                &receipt.journal().request_hash,
                &receipt.journal().query_hash
            ],
            [&call.request_hash, &call.query.digest()]
        );
    }

    #[test]
    fn a_changed_or_cut_request_never_panics_and_trailing_bytes_are_refused() {
        let query = Query::new(Logic::javascript("return 1"))
            .input("x", 2)
            .bounds("n", 0.0, 1.0);
        let bytes = encode(&Question::Run(
            Run::new("heart", None, &query, None).expect("small"),
        ));
        assert!(decode::<Question>(&[&bytes[..], &[0]].concat()).is_none());
        let changes = (0..bytes.len(), any::<u8>());
        let holds = proptest::test_runner::TestRunner::new(crate::testing::seeded(2000)).run(
            &changes,
            |(at, byte)| {
                prop_assert!(decode::<Question>(&bytes[..at]).is_none());
                let mut changed = bytes.clone();
                changed[at] = byte;
                if let Some(Question::Run(run)) = decode(&changed) {
                    _ = run.into_call();
                }
                Ok(())
            },
        );
        holds.expect("holds");
    }
}
