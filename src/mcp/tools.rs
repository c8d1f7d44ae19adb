//! What each tool does.

use std::collections::BTreeMap;

use libp2p::PeerId;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::bridge::{Bridge, MAX_SITES};
use super::directives;
use super::hints::in_own_terms;
use crate::agent::{Site, Sites, VerifiedAnswer, report};
use crate::base::error::{Error, Result};
use crate::base::keys::parse_peer;
use crate::base::logic::{Logic, Query};
use crate::base::util::{json_text, sha256_hex};
use crate::study::{Fit, Survival, Table1};

/// A result longer than this would crowd a model's context. Its receipt has it whole.
const MAX_REPLY_BYTES: usize = 60_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Describe {
    dataset: String,
}

/// The arguments of any query, but for those that make its logic.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Run {
    dataset: String,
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
    #[serde(default)]
    review: bool,
    #[serde(default)]
    prove: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Verify {
    #[serde(alias = "receipt", alias = "id")]
    receipt_id: String,
    logic: Option<String>,
}

/// Which sites of a dataset a query goes to.
#[derive(Clone, Serialize)]
enum Reach {
    /// Its only one.
    Only,
    Site(PeerId),
    Named(String),
    All {
        allow_partial: bool,
    },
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
            "run_sql" | "fit_model" | "survival_curves" | "table1" | "run_logic" => {
                self.run(name, arguments).await
            }
            "verify_receipt" => self.verify(arguments),
            _ => return self.call_published(name, arguments).await,
        })
    }

    async fn list(&self) -> Result<Value> {
        let sites = self.sites().await?;
        let datasets: Value = sites.iter().map(listing).collect();
        Ok(json!({ "datasets": datasets, "complete": sites.len() < MAX_SITES }))
    }

    async fn describe(&self, arguments: Map<String, Value>) -> Result<Value> {
        let Describe { dataset } = parse(arguments)?;
        let found = self.agent.find_sites(&dataset, &[], false).await?;
        let sites = found.reached();
        let mut described = directives::description(&sites[0]);
        described["budget"] = match sites[0].budget().await {
            Ok(budget) => json!(budget),
            Err(error) => json!({ "error": in_own_terms(&error) }),
        };
        if sites.len() > 1 {
            described["sites"] = sites.iter().map(|site| json!(site.name())).collect();
            described["note"] = "This describes the first site. Pass all_sites to ask them all, \
                                 or site to ask one."
                .into();
        }
        Ok(described)
    }

    async fn run(&self, tool: &str, mut arguments: Map<String, Value>) -> Result<Value> {
        let logic = take_logic(tool, &mut arguments)?;
        let run: Run = parse(arguments)?;
        let reach = run.reach()?;
        let dataset = run.dataset;
        let mut query = Query {
            inputs: run.inputs,
            columns: run.columns,
            epsilon: run.epsilon,
            bounds: run.bounds,
            review: run.review,
            proves: run.prove,
            ..Query::new(logic)
        };
        query.check()?;
        if run.dry_run {
            let sites = self.find(&dataset, &reach).await?;
            let rehearsal = sites.rehearse(&query).await?;
            return Ok(report::rehearsal(&rehearsal));
        }
        let asked = sha256_hex(json_text(&(
            &dataset,
            query.digest(),
            query.review,
            query.proves,
        )));
        let key = json_text(&(&asked, &reach));
        query.id = Some(self.recent.request_id(asked.clone()));
        let bridge = self.clone();
        let work = async move { bridge.ask(&dataset, &query, reach).await };
        self.recent.once(key, &asked, work).await
    }

    async fn find(&self, dataset: &str, reach: &Reach) -> Result<Sites> {
        let agent = &self.agent;
        match reach {
            Reach::Only => agent.find_sites(dataset, &[], false).await,
            // A model may choose among the trusted sites. Only the user can add to them.
            Reach::Site(site) => agent.find_trusted(dataset, *site).await,
            Reach::Named(name) => agent.find_sites(dataset, &[], false).await?.among(&[name]),
            Reach::All { allow_partial } => agent.find_sites(dataset, &[], !allow_partial).await,
        }
    }

    async fn ask(&self, dataset: &str, query: &Query, reach: Reach) -> Result<Value> {
        let sites = self.find(dataset, &reach).await?;
        let (sites, allow_partial) = match reach {
            Reach::All { allow_partial } => (sites, allow_partial),
            _ if query.proves => (sites.alone()?, false),
            _ => {
                let answer = sites.only()?.run_explained(query).await?;
                return Ok(self.reply_of_one(&answer, &sites));
            }
        };
        let pooled = sites.ask(query, allow_partial).await?;
        let receipt = sites.merge_explained(&pooled, query).await?;
        let mut answers = Vec::new();
        for answer in pooled.answers() {
            answers.push(match receipt.result() {
                Some(_) => json!({
                    "peer": answer.receipt().signer(),
                    "site": answer.receipt().site(),
                    "budget": answer.budget(),
                }),
                None => without_receipt(report::answer(answer)),
            });
        }
        Ok(self.reply(report::pooled(&receipt, answers), &receipt))
    }

    /// Calls a steward's tool. `None` if none is listed under `name`.
    async fn call_published(
        &self,
        name: &str,
        arguments: Map<String, Value>,
    ) -> Option<Result<Value>> {
        let sites = match self.sites().await {
            Ok(sites) => sites,
            Err(error) => return Some(Err(error)),
        };
        let listed = self.names.assign(&sites);
        let named = listed.iter().find(|named| named.name == name)?;
        let peer = named.site.peer_id();
        let dataset = named.site.dataset().to_owned();
        let tool = named.tool.name.clone();
        let inputs: BTreeMap<_, _> = arguments.into_iter().collect();
        let key = sha256_hex(json_text(&(peer, &dataset, &tool, &inputs)));
        let id = self.recent.request_id(key.clone());
        let bridge = self.clone();
        let work = async move {
            let sites = bridge.find(&dataset, &Reach::Site(peer)).await?;
            let answer = sites.only()?.call_as(Some(id), &tool, inputs).await?;
            Ok(bridge.reply_of_one(&answer, &sites))
        };
        Some(self.recent.once(key.clone(), &key, work).await)
    }

    fn reply_of_one(&self, answer: &VerifiedAnswer, sites: &Sites) -> Value {
        self.reply(report::answer_among(answer, sites), answer.receipt())
    }

    /// `shown`, with an id in place of its receipt. It was paid for, so it is given even if the
    /// receipt cannot be kept.
    fn reply(&self, shown: Value, receipt: &impl Serialize) -> Value {
        let mut shown = without_receipt(shown);
        match self.receipts.keep(receipt) {
            Ok(id) => brief(shown, id),
            Err(error) => {
                shown["receipt_error"] = error.to_string().into();
                shown
            }
        }
    }

    fn verify(&self, arguments: Map<String, Value>) -> Result<Value> {
        let Verify { receipt_id, logic } = parse(arguments)?;
        let receipt = self.receipts.load(&receipt_id)?;
        if logic.is_some_and(|logic| !receipt.sites()[0].is_for(&Logic::from_text(logic))) {
            return Err(Error::bad_receipt(
                "the receipt is sound, but it answers other logic",
            ));
        }
        Ok(brief(report::verified(&receipt), receipt_id))
    }
}

impl Run {
    fn reach(&self) -> Result<Reach> {
        match &self.site {
            Some(_) if self.all_sites => Err(Error::usage(
                "pass all_sites to ask every site, or site to ask one, but not both",
            )),
            Some(site) => Ok(parse_peer(site).map_or(Reach::Named(site.clone()), Reach::Site)),
            None if self.all_sites => Ok(Reach::All {
                allow_partial: self.allow_partial,
            }),
            None => Ok(Reach::Only),
        }
    }
}

/// Takes the arguments that make a tool's logic out of `arguments`.
fn take_logic(tool: &str, arguments: &mut Map<String, Value>) -> Result<Logic> {
    #[derive(Deserialize)]
    struct Text {
        #[serde(alias = "sql", alias = "query")]
        logic: String,
    }
    let mut take = |names: &[&str]| -> Map<String, Value> {
        let taken = names.iter().map(|name| arguments.shift_remove_entry(*name));
        taken.flatten().collect()
    };
    Ok(match tool {
        "fit_model" => {
            let own = take(&[
                "formula", "family", "weights", "robust", "meta", "ties", "where",
            ]);
            let fit: Fit = parse(own)?;
            if fit.meta {
                arguments.insert("all_sites".into(), true.into());
            }
            fit.into()
        }
        "survival_curves" => parse::<Survival>(take(&["formula", "at", "where"]))?.into(),
        "table1" => {
            let own = take(&["by", "columns", "categorical", "continuous", "where"]);
            parse::<Table1>(own)?.into()
        }
        "run_sql" => Logic::sql(parse::<Text>(take(&["sql", "query", "logic"]))?.logic),
        _ => Logic::from_text(parse::<Text>(take(&["logic"]))?.logic),
    })
}

fn listing(site: &Site) -> Value {
    let manifest = site.manifest();
    json!({
        "dataset": manifest.name,
        "peer": manifest.peer,
        "site": manifest.site_name(),
        "mode": manifest.policy.mode,
        "approximate_rows": manifest.approximate_rows,
        "columns": manifest.columns.0.len(),
        "description": directives::remote(&manifest.description),
    })
}

fn without_receipt(mut shown: Value) -> Value {
    if let Some(fields) = shown.as_object_mut() {
        fields.shift_remove("receipt");
    }
    shown
}

/// `shown` with its receipt's id, and without a result that is too long.
fn brief(mut shown: Value, receipt_id: String) -> Value {
    if json_text(&shown).len() > MAX_REPLY_BYTES {
        let advice = "The result is kept in its receipt, which the user can read with \
                      `liop verify`. Ask for fewer groups.";
        shown = json!({ "result_too_long": advice });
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
