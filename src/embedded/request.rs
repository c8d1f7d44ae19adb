//! What the other language asks for.

use std::collections::BTreeMap;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use libp2p::{Multiaddr, PeerId};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::agent::{Route, parse_address};
use crate::base::error::{Error, Result};
use crate::base::keys::parse_peer;
use crate::base::logic::{Encoding, Logic, Query};
use crate::base::tls::TlsFiles;
use crate::study::{Fit, Survival, Table1};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub home: Option<PathBuf>,
    bootstrap: Vec<String>,
    peer: Vec<String>,
    token: BTreeMap<String, PathBuf>,
    tls: TlsFiles,
    pub remember: bool,
    /// In seconds, for one site's answer.
    pub timeout: f64,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Request {
    Discover {},
    Trust {
        dataset: String,
        add: Vec<String>,
        remove: Vec<String>,
    },
    Describe {
        target: Target,
    },
    Ask {
        target: Target,
        query: Box<Question>,
        #[serde(default)]
        wait: bool,
    },
    Call {
        target: Target,
        tool: String,
        inputs: BTreeMap<String, Value>,
        wait: bool,
    },
}

/// A dataset, and which of its sites to ask.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Target {
    pub dataset: String,
    pub sites: Vec<String>,
    all_sites: bool,
    pub allow_partial: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Question {
    logic: Written,
    #[serde(default)]
    inputs: BTreeMap<String, Value>,
    columns: Option<Vec<String>>,
    #[serde(default)]
    encoding: Encoding,
    epsilon: Option<f64>,
    #[serde(default)]
    bounds: BTreeMap<String, [f64; 2]>,
    #[serde(default)]
    review: bool,
    #[serde(default)]
    prove: bool,
    request_id: Option<String>,
}

/// Logic, as its user gave it.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Written {
    Sql(String),
    /// SQL or JavaScript, whichever it starts as.
    Text(String),
    File {
        name: PathBuf,
        base64: String,
    },
    Fit(Fit),
    Survival(Survival),
    Table1(Table1),
}

pub fn read<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|cause| {
        // The user never saw this text, so a place in it would mislead.
        let place = format!(" at line {} column {}", cause.line(), cause.column());
        let cause = cause.to_string().replace(&place, "");
        Error::usage(format!("an argument cannot be used: {cause}"))
    })
}

pub fn peers(names: &[String]) -> Result<Vec<PeerId>> {
    names.iter().map(|name| peer(name)).collect()
}

fn peer(name: &str) -> Result<PeerId> {
    parse_peer(name).map_err(|error| Error::usage(error.to_string()))
}

fn addresses(texts: &[String]) -> Result<Vec<Multiaddr>> {
    let parsed = texts.iter().map(|text| {
        parse_address(text).map_err(|form| Error::usage(format!("{text:?} is wrong: {form}")))
    });
    parsed.collect()
}

impl Settings {
    pub fn route(&self) -> Result<Route> {
        let mut token = BTreeMap::new();
        for (node, file) in &self.token {
            token.insert(peer(node)?, file.clone());
        }
        Ok(Route {
            version: None,
            bootstrap: addresses(&self.bootstrap)?,
            peer: addresses(&self.peer)?,
            token,
            tls: self.tls.clone(),
        })
    }
}

impl Target {
    pub fn is_pooled(&self) -> bool {
        self.all_sites || self.sites.len() > 1
    }
}

impl Question {
    pub fn into_query(self) -> Result<Query> {
        let mut query = Query::new(self.logic.into_logic()?).encoding(self.encoding);
        query.inputs = self.inputs;
        query.columns = self.columns;
        query.epsilon = self.epsilon;
        query.bounds = self.bounds;
        query.review = self.review;
        query.proves = self.prove;
        if let Some(name) = &self.request_id {
            query = query.request_id(name);
        }
        query.check()?;
        Ok(query)
    }
}

impl Written {
    pub fn into_logic(self) -> Result<Logic> {
        Ok(match self {
            Self::Sql(text) => Logic::sql(text),
            Self::Text(text) => Logic::from_text(text),
            Self::File { name, base64 } => {
                let bytes = BASE64_STANDARD.decode(base64);
                let bytes = bytes.map_err(|cause| Error::usage(cause.to_string()))?;
                Logic::from_file(&name, bytes)?
            }
            Self::Fit(fit) => fit.into(),
            Self::Survival(curves) => curves.into(),
            Self::Table1(table) => table.into(),
        })
    }
}
