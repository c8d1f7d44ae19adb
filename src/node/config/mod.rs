//! `liop.toml`: what a node serves, to whom, and under which rules.

mod notify;
mod parse;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;

use libp2p::{Multiaddr, PeerId};
use serde::{Deserialize, Serialize};

pub(crate) use notify::NotifySettings;

use crate::base::consortium::Consortium;
use crate::base::error::{Context, Error, Result};
use crate::base::logic::Encoding;
use crate::base::manifest::MAX_DATASETS;
use crate::base::policy::{Caps, Egress, Limits, Mode, Noise, Policy, Privacy, Tier};
use crate::base::schema::ColumnRule;
use crate::base::tls::TlsFiles;
use crate::node::admission::IssuerSettings;
use crate::node::sources::{BlankLines, Reading, RelatedSettings, Source};

const MAX_RELATED: usize = 16;

/// The keys of a dataset that say how to read its table, beside `columns`.
pub(crate) const READING_KEYS: [&str; 12] = [
    "missing",
    "delimiter",
    "encoding",
    "decimal",
    "date_order",
    "header_line",
    "sheet",
    "skip_lines",
    "keep_lines",
    "blank_lines",
    "person",
    "one_row_per_person",
];

/// The settings of a [`Node`](crate::Node). With no dataset, it is a bootstrap node.
#[derive(Clone, Debug, Default)]
pub struct Config {
    pub(crate) node: NodeSettings,
    pub(crate) datasets: Vec<DatasetSettings>,
    pub(crate) worker: Option<PathBuf>,
    /// Where a reload reads the datasets from.
    pub(crate) file: Option<PathBuf>,
    /// Agents that the command line allows on every dataset.
    pub(crate) allow: Vec<String>,
    /// Agents that are allowed and trusted on every dataset.
    pub(crate) trusted: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct NodeSettings {
    /// Its name in results, and the value of `site` in a study.
    pub site: Option<String>,
    pub listen: Vec<Multiaddr>,
    pub bootstrap: Vec<Multiaddr>,
    /// Announced in place of the addresses listened on.
    pub external_address: Vec<Multiaddr>,
    /// A data node takes calls through its bootstrap nodes, and a bootstrap node passes them on.
    pub relay: bool,
    pub metrics: Option<SocketAddr>,
    pub require_approval: bool,
    pub requests_per_minute: usize,
    pub development: bool,
    pub on_store_error: OnStoreError,
    pub workers: usize,
    pub queue: usize,
    /// The most that making one proof may take.
    pub proof_memory_mb: usize,
    pub require_landlock: bool,
    /// A folder, or the name of a model on Hugging Face.
    pub ner_model: String,
    pub tls: TlsFiles,
    pub notify: NotifySettings,
    pub issuer: Vec<IssuerSettings>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum OnStoreError {
    Refuse,
    Memory,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct DatasetSettings {
    pub name: String,
    /// The node's. It is here so that a replay knows it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site: Option<String>,
    pub path: PathBuf,
    /// SQL for PostgreSQL, in place of a `path`.
    pub query: Option<String>,
    pub url_env: Option<String>,
    pub require_approval: bool,
    pub description: String,
    pub mode: Mode,
    pub allow: Vec<String>,
    /// Agents whose answers need no review. They are allowed too.
    pub trusted: Vec<String>,
    /// Anyone on the mesh may read its columns and its description.
    pub public_schema: bool,
    /// It commits to each column that has an encoding, and proves answers on request.
    pub provable: bool,
    pub missing: Vec<String>,
    pub delimiter: Option<char>,
    pub encoding: Option<String>,
    pub decimal: Option<char>,
    pub date_order: Option<crate::base::cells::DateOrder>,
    pub header_line: Option<u64>,
    pub sheet: Option<String>,
    pub skip_lines: Vec<u64>,
    pub keep_lines: Vec<u64>,
    pub blank_lines: Option<BlankLines>,
    pub person: Option<String>,
    pub one_row_per_person: bool,
    pub columns: BTreeMap<String, ColumnRule>,
    pub budget: Caps,
    pub egress: Egress,
    pub noise: Noise,
    pub limits: Limits,
    pub privacy: Privacy,
    pub consortium: Option<Consortium>,
    pub tool: Vec<ToolSettings>,
    /// The related tables.
    pub table: Vec<RelatedSettings>,
}

/// A tool's `budget`, `egress` and `limits` start from its dataset's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ToolSettings {
    pub name: String,
    pub description: String,
    pub logic: Option<String>,
    pub path: Option<PathBuf>,
    pub input: Option<serde_json::Value>,
    pub output: Option<serde_json::Value>,
    pub columns: Option<Vec<String>>,
    pub encoding: Encoding,
    pub epsilon: Option<f64>,
    pub bounds: BTreeMap<String, [f64; 2]>,
    pub tiers: BTreeMap<String, Tier>,
    pub budget: Caps,
    pub egress: Egress,
    pub limits: Limits,
}

impl Config {
    /// Adds a table, served in guarded mode with the default rules to the agents in `allow`.
    pub fn dataset(mut self, name: &str, path: impl Into<PathBuf>, allow: &[PeerId]) -> Self {
        self.datasets.push(DatasetSettings {
            name: name.to_owned(),
            path: path.into(),
            allow: allow.iter().map(PeerId::to_string).collect(),
            ..DatasetSettings::default()
        });
        self
    }

    /// Allows and trusts `agent` on every dataset. A trusted agent runs any code with no review,
    /// and so can take the data.
    pub fn trust(mut self, agent: PeerId) -> Self {
        self.trusted.push(agent.to_string());
        self
    }

    /// Names this site in results, in place of its PeerID.
    pub fn site(mut self, name: impl Into<String>) -> Self {
        self.node.site = Some(name.into());
        self
    }

    /// Adds an address to listen on. With none, the node takes a free port on loopback.
    pub fn listen(mut self, address: Multiaddr) -> Self {
        self.node.listen.push(address);
        self
    }

    /// Adds a bootstrap node, through which the datasets are announced.
    pub fn bootstrap(mut self, address: Multiaddr) -> Self {
        self.node.bootstrap.push(address);
        self
    }

    /// Names the program that sandboxes start from, if not this one. See
    /// [`run_if_worker`](crate::run_if_worker).
    pub fn worker(mut self, program: impl Into<PathBuf>) -> Self {
        self.worker = Some(program.into());
        self
    }

    /// The datasets with all that the node and the command line add to each.
    pub(crate) fn settled_datasets(&self) -> impl Iterator<Item = DatasetSettings> {
        self.datasets.iter().cloned().map(|mut dataset| {
            dataset.trusted.extend(self.trusted.iter().cloned());
            dataset
                .allow
                .extend(self.allow.iter().chain(&dataset.trusted).cloned());
            dataset.site.clone_from(&self.node.site);
            dataset.require_approval |= self.node.require_approval;
            dataset.path = std::path::absolute(&dataset.path).unwrap_or(dataset.path);
            for table in &mut dataset.table {
                table.path = std::path::absolute(&table.path).unwrap_or(table.path.clone());
            }
            dataset
        })
    }

    pub(crate) fn check(&self) -> Result<()> {
        let node = &self.node;
        if !(2..=256).contains(&node.workers) || node.queue > 256 || node.requests_per_minute == 0 {
            return Err(Error::local(
                "in [node], `workers` must be from 2 to 256, `queue` at most 256, and \
                 `requests_per_minute` at least 1",
            ));
        }
        node.notify.check()?;
        if self.datasets.len() > MAX_DATASETS {
            return Err(Error::local(format!(
                "a node serves at most {MAX_DATASETS} datasets; run another node"
            )));
        }
        for (index, dataset) in self.datasets.iter().enumerate() {
            let name = &dataset.name;
            if self.datasets[..index]
                .iter()
                .any(|earlier| earlier.name == *name)
            {
                return Err(Error::local(format!(
                    "two datasets are called `{name}`; rename one"
                )));
            }
            dataset
                .check_privacy()
                .and_then(|()| dataset.check_tables())
                .map_err(|error| error.about(format_args!("dataset `{name}`")))?;
        }
        Ok(())
    }
}

impl DatasetSettings {
    fn check_tables(&self) -> Result<()> {
        if self.table.len() > MAX_RELATED {
            return Err(Error::local(format!(
                "a dataset has at most {MAX_RELATED} related tables"
            )));
        }
        let mut names = vec![self.name.to_lowercase()];
        for table in &self.table {
            let name = &table.name;
            let is_plain = (1..=64).contains(&name.chars().count())
                && name.chars().all(|c| c.is_alphanumeric() || c == '_');
            if !is_plain || names.contains(&name.to_lowercase()) {
                return Err(Error::local(format!(
                    "each [[dataset.table]] needs a `name` of its own, of 1 to 64 letters, digits \
                     and `_`; {name:?} is not that"
                )));
            }
            names.push(name.to_lowercase());
            if self.mode == Mode::Private
                && (self.person.is_none() || table.reading.person.is_none())
            {
                return Err(Error::local(format!(
                    "a private dataset must say how `{name}` is joined; set `person` for both tables"
                )));
            }
        }
        Ok(())
    }

    fn check_privacy(&self) -> Result<()> {
        if self.privacy.revision != Privacy::REVISION {
            return Err(Error::local(
                "older mechanisms only replay the audit log; remove `privacy.revision`",
            ));
        }
        if self.provable && (self.mode == Mode::Private || self.consortium.is_some()) {
            return Err(Error::local(
                "no proof covers noise or a consortium's masked shares; remove `provable`",
            ));
        }
        // Noise that is sized for one row does not hide a person who has many.
        if self.mode == Mode::Private && self.person.is_none() && !self.one_row_per_person {
            return Err(Error::local(
                "a private dataset must say what one person is. Set `person` to the column that \
                 says whose each row is, or `one_row_per_person = true` if nobody has two rows",
            ));
        }
        Ok(())
    }

    /// Its name in its consortium, if it is in one, once nothing else in it could show its own
    /// figures.
    pub fn site_in_consortium(&self, node: PeerId) -> Result<Option<String>> {
        let Some(consortium) = &self.consortium else {
            return Ok(None);
        };
        let fault = match (consortium.name_of(node), &self.site) {
            (None, _) => format!("its consortium's `sites` must list this node, {node}"),
            (Some(name), Some(own)) if name != own => {
                format!("its consortium calls this site `{name}`, and [node] calls it `{own}`")
            }
            _ if !self.table.is_empty() => {
                "a consortium's dataset cannot have related tables".into()
            }
            _ if !self.tool.is_empty() => {
                "a tool answers for one site, so a consortium's dataset can have none".into()
            }
            _ if self.require_approval => {
                "no steward sees a consortium's answer, so it cannot have `require_approval`".into()
            }
            (Some(name), _) => return Ok(Some(name.into())),
        };
        Err(Error::local(fault))
    }

    pub fn policy(&self) -> Result<Policy> {
        let mut limits = self.limits.clone();
        if let Ok(megabytes) = std::env::var("LIOP_WORKER_MAX_HEAP_MB") {
            limits.heap_mb = megabytes
                .parse()
                .context("LIOP_WORKER_MAX_HEAP_MB must be a whole number")?;
        }
        let policy = Policy {
            mode: self.mode,
            person: self.person.clone(),
            one_row_per_person: self.one_row_per_person,
            require_approval: self.require_approval,
            budget: self.budget.clone(),
            egress: self.egress.clone(),
            noise: self.noise.clone(),
            limits,
            privacy: self.privacy.clone(),
            consortium: self.consortium.clone(),
        };
        policy.check()?;
        Ok(policy)
    }

    /// The dataset's settings as they hold for one of its tools.
    pub fn for_tool(&self, tool: &ToolSettings) -> Self {
        // Privacy is spent from the dataset's one ledger, whatever spends it.
        let budget = Caps {
            epsilon: self.budget.epsilon,
            epsilon_per_agent: self.budget.epsilon_per_agent,
            delta: self.budget.delta,
            delta_per_agent: self.budget.delta_per_agent,
            ..tool.budget.clone()
        };
        Self {
            budget,
            egress: tool.egress.clone(),
            limits: tool.limits.clone(),
            tool: Vec::new(),
            require_approval: false,
            ..self.clone()
        }
    }

    pub fn source(&self) -> Source {
        Source::of(&self.path, self.query.as_ref(), self.url_env.as_ref())
    }

    pub fn reading(&self) -> Reading {
        Reading {
            missing: self.missing.clone(),
            delimiter: self.delimiter,
            encoding: self.encoding.clone(),
            decimal: self.decimal,
            date_order: self.date_order,
            header_line: self.header_line,
            sheet: self.sheet.clone(),
            skip_lines: self.skip_lines.clone(),
            keep_lines: self.keep_lines.clone(),
            blank_lines: self.blank_lines,
            person: self.person.clone(),
            one_row_per_person: self.one_row_per_person,
            columns: self.columns.clone(),
            private: self.mode == Mode::Private,
        }
    }
}

impl Default for NodeSettings {
    fn default() -> Self {
        Self {
            site: None,
            listen: Vec::new(),
            bootstrap: Vec::new(),
            external_address: Vec::new(),
            relay: true,
            metrics: None,
            require_approval: false,
            requests_per_minute: 120,
            development: false,
            on_store_error: OnStoreError::Refuse,
            workers: 8,
            queue: 256,
            proof_memory_mb: 4096,
            require_landlock: true,
            ner_model: "dslim/bert-base-NER".into(),
            tls: TlsFiles::default(),
            notify: NotifySettings::default(),
            issuer: Vec::new(),
        }
    }
}
