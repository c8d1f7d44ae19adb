//! What each tool does.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::{Bridge, MAX_SITES, directives};
use crate::agent::report;
use crate::agent::{Site, Sites};
use crate::base::error::{Code, Error, Result};
use crate::base::keys::parse_peer;
use crate::base::logic::{Logic, Query};
use crate::base::util::{clipped, json_text, sha256_hex};

/// A result longer than this would crowd a model's context. Its receipt has it whole.
const MAX_REPLY_BYTES: usize = 60_000;
const MAX_MESSAGE_CHARS: usize = 2000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Describe {
    dataset: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Run {
    dataset: String,
    logic: String,
    #[serde(default)]
    inputs: BTreeMap<String, Value>,
    columns: Option<Vec<String>>,
    /// Models guess names, so the likely guesses are taken too.
    #[serde(default, alias = "all")]
    all_sites: bool,
    #[serde(default)]
    allow_partial: bool,
    site: Option<String>,
    epsilon: Option<f64>,
    #[serde(default)]
    bounds: BTreeMap<String, [f64; 2]>,
    #[serde(default)]
    dry_run: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Verify {
    #[serde(alias = "receipt", alias = "id")]
    receipt_id: String,
    logic: Option<String>,
}

impl Bridge {
    /// `None` if there is no such tool.
    pub(super) async fn call(
        &self,
        name: &str,
        arguments: Map<String, Value>,
    ) -> Option<Result<Value>> {
        Some(match name {
            "list_datasets" => self.list().await,
            "describe_dataset" => self.describe(arguments).await,
            "run_logic" => self.run(arguments).await,
            "verify_receipt" => self.verify(arguments),
            _ => match self.sites().await {
                Ok(sites) => {
                    let named = self
                        .names
                        .assign(&sites)
                        .into_iter()
                        .find(|named| named.name == name)?;
                    self.call_named(named.site.clone(), named.tool.name.clone(), arguments)
                        .await
                }
                Err(error) => Err(error),
            },
        })
    }

    async fn list(&self) -> Result<Value> {
        let sites = self.sites().await?;
        let each = |site: &Site| {
            let manifest = site.manifest();
            json!({
                "dataset": manifest.name, "peer": manifest.peer, "mode": manifest.policy.mode, "approximate_rows": manifest.approximate_rows,
                "columns": manifest.columns.0.len(), "description": directives::remote(&manifest.description),
            })
        };
        Ok(
            json!({ "datasets": sites.iter().map(each).collect::<Vec<_>>(), "complete": sites.len() < MAX_SITES }),
        )
    }

    async fn describe(&self, arguments: Map<String, Value>) -> Result<Value> {
        let sites = self
            .agent
            .find_sites(&parse::<Describe>(arguments)?.dataset, &[], false)
            .await?;
        let first = &sites.reached()[0];
        let mut described = directives::description(first);
        described["budget"] = first.budget().await.map_or_else(
            |error| json!({ "error": in_own_terms(&error) }),
            |budget| json!(budget),
        );
        if sites.reached().len() > 1 {
            described["sites"] = sites
                .reached()
                .iter()
                .map(|site| json!(site.peer_id()))
                .collect();
            described["note"] =
                "This describes the first site. Pass all_sites to ask them all, or site to ask one.".into();
        }
        Ok(described)
    }

    async fn run(&self, arguments: Map<String, Value>) -> Result<Value> {
        let Run {
            dataset,
            logic,
            inputs,
            columns,
            all_sites,
            allow_partial,
            site,
            epsilon,
            bounds,
            dry_run,
        } = parse(arguments)?;
        let mut query = Query {
            inputs,
            columns,
            epsilon,
            bounds,
            ..Query::new(Logic::javascript(logic))
        };
        query.check()?;
        let site = site.as_deref().map(parse_peer).transpose()?;
        if all_sites && site.is_some() {
            return Err(Error::usage(
                "pass all_sites to ask every site, or site to ask one, but not both",
            ));
        }
        let asked = sha256_hex(json_text(&(&dataset, query.digest())));
        let key = json_text(&(&asked, all_sites, allow_partial, site));
        query.id = (!dry_run).then(|| self.recent.request_id(asked.clone()));
        let bridge = self.clone();
        let work = async move {
            // A model may choose among the trusted sites. Only the user can add to them.
            let sites = match site {
                Some(site) => bridge.agent.find_trusted(&dataset, site).await?,
                None => {
                    bridge
                        .agent
                        .find_sites(&dataset, &[], all_sites && !allow_partial)
                        .await?
                }
            };
            match (dry_run, all_sites) {
                (true, _) => Ok(report::rehearsal(
                    &sites.reached()[0].rehearse(&query).await?,
                )),
                (_, true) => bridge.ask_all(&sites, &query, allow_partial).await,
                _ => {
                    let answer = sites.only()?.run_explained(&query).await?;
                    Ok(brief(
                        report::answer_among(&answer, &sites),
                        bridge.receipts.keep(answer.receipt())?,
                    ))
                }
            }
        };
        if dry_run {
            work.await
        } else {
            self.recent.once(key, &asked, work).await
        }
    }

    async fn ask_all(&self, sites: &Sites, query: &Query, allow_partial: bool) -> Result<Value> {
        let pooled = sites.ask(query, allow_partial).await?;
        let receipt = sites.merge_explained(&pooled, query).await?;
        let each = |answer| {
            let mut shown = report::answer(answer);
            shown.as_object_mut().into_iter().for_each(|fields| {
                fields.retain(|key, _| {
                    key != "receipt"
                        && (receipt.result().is_none() || matches!(key.as_str(), "peer" | "budget"))
                });
            });
            shown
        };
        let shown = report::pooled(&receipt, pooled.answers().iter().map(each).collect());
        Ok(brief(shown, self.receipts.keep(&receipt)?))
    }

    async fn call_named(
        &self,
        site: Site,
        tool: String,
        arguments: Map<String, Value>,
    ) -> Result<Value> {
        let inputs: BTreeMap<_, _> = arguments.into_iter().collect();
        let (key, bridge) = (
            sha256_hex(json_text(&(site.peer_id(), site.dataset(), &tool, &inputs))),
            self.clone(),
        );
        let id = self.recent.request_id(key.clone());
        let work = async move {
            let sites = bridge
                .agent
                .find_trusted(site.dataset(), site.peer_id())
                .await?;
            let answer = sites.only()?.call_as(Some(id), &tool, inputs).await?;
            Ok(brief(
                report::answer_among(&answer, &sites),
                bridge.receipts.keep(answer.receipt())?,
            ))
        };
        self.recent.once(key.clone(), &key, work).await
    }

    fn verify(&self, arguments: Map<String, Value>) -> Result<Value> {
        let Verify { receipt_id, logic } = parse(arguments)?;
        let receipt = self.receipts.load(&receipt_id)?;
        if logic.is_some_and(|logic| !receipt.sites()[0].is_for(&Logic::javascript(logic))) {
            return Err(Error::bad_receipt(
                "the receipt is sound, but it answers other logic",
            ));
        }
        Ok(brief(report::verified(&receipt), receipt_id))
    }
}

/// A refusal that names the tools' arguments where the command line has flags.
pub fn in_own_terms(error: &Error) -> Error {
    let terms = [
        ("--allow-partial", "allow_partial"),
        ("--all", "all_sites"),
        ("--site PEERID", "site"),
        ("--site", "site"),
        ("--bounds KEY=LOW:HIGH", "bounds, as { KEY: [LOW, HIGH] }"),
        ("--bounds", "bounds"),
        ("--columns", "columns"),
        ("--epsilon", "epsilon"),
        ("--dry-run", "dry_run"),
        ("--input", "inputs:"),
        ("`liop describe`", "describe_dataset"),
        ("`liop discover`", "list_datasets"),
    ];
    let message = terms
        .iter()
        .fold(error.to_string(), |message, (flag, term)| {
            message.replace(flag, term)
        });
    let code = if error.code() == Code::Usage {
        Code::InvalidLogic
    } else {
        error.code()
    };
    Error::new(code, clipped(&message, MAX_MESSAGE_CHARS))
}

/// `shown` with an id in place of its receipt, and without a result that is too long.
fn brief(mut shown: Value, receipt_id: String) -> Value {
    shown
        .as_object_mut()
        .map(|fields| fields.shift_remove("receipt"));
    if json_text(&shown).len() > MAX_REPLY_BYTES {
        shown = json!({ "result_too_long": "The result is kept in its receipt, which the user can read with `liop verify`. Ask for fewer groups." });
    }
    shown["receipt_id"] = receipt_id.into();
    shown
}

/// Models often send null for an argument that they mean to leave out.
fn parse<T: DeserializeOwned>(mut arguments: Map<String, Value>) -> Result<T> {
    arguments.retain(|_, value| !value.is_null());
    serde_json::from_value(arguments.into())
        .map_err(|cause| Error::usage(format!("wrong arguments: {cause}")))
}
