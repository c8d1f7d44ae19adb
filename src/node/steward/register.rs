//! What the node last served. The steward's commands work from it while the node is stopped.

use libp2p::PeerId;
use serde::{Deserialize, Serialize};

use crate::base::error::{Code, Error, Parameter, Result, suggestion_or};
use crate::base::keys::{Home, StateFile};
use crate::base::policy::{Caps, Mode};
use crate::base::schema::Schema;
use crate::node::config::DatasetSettings;
use crate::node::ledger::Lineage;

#[derive(Clone, Serialize, Deserialize)]
pub struct Register {
    pub node: PeerId,
    pub ner_model: String,
    pub datasets: Vec<Listed>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Listed {
    pub settings: DatasetSettings,
    pub rows: usize,
    pub rows_hash: String,
    pub loaded: u64,
    pub lineage: Lineage,
    /// What ties a private table to others of the same people. The ledger keeps it, not this file.
    #[serde(skip)]
    pub links: Vec<Lineage>,
    /// The rules in words.
    pub rules: Vec<String>,
    /// The dataset's own first, and then one for each tool.
    pub accounts: Vec<Account>,
}

/// A set of counts of queries on columns.
#[derive(Clone, Serialize, Deserialize)]
pub struct Account {
    pub key: String,
    pub tool: Option<String>,
    pub columns: Schema,
    pub limits: Caps,
}

impl Register {
    pub const FILE: StateFile = StateFile {
        name: "served.json",
        format: "liop-served-1",
        remedy: "Run `liop repair`",
    };

    pub fn load(home: &Home) -> Result<Option<Self>> {
        home.load(&Self::FILE)
    }

    pub fn save(&self, home: &Home) -> Result<()> {
        home.save(&Self::FILE, self)
    }

    pub fn find(&self, name: &str) -> Result<&Listed> {
        let names = self
            .datasets
            .iter()
            .map(|listed| listed.settings.name.as_str());
        let found = self
            .datasets
            .iter()
            .find(|listed| listed.settings.name == name);
        found.ok_or_else(|| no_dataset(name, names))
    }

    /// The dataset that is named, or else all.
    pub fn chosen(&self, name: Option<&str>) -> Result<Vec<&Listed>> {
        match name {
            Some(name) => Ok(vec![self.find(name)?]),
            None => Ok(self.datasets.iter().collect()),
        }
    }
}

impl Listed {
    pub fn is_private(&self) -> bool {
        self.settings.mode == Mode::Private
    }
}

pub fn no_dataset<'a>(name: &str, names: impl Iterator<Item = &'a str>) -> Error {
    let hint = suggestion_or(name, names, "`liop status` lists the datasets");
    Error::new(
        Code::NotFound,
        format!("this node serves no dataset `{name}`{hint}"),
    )
}

pub fn never_served() -> Error {
    Error::local(
        "no node has served from this home yet; name the node's home, or start it with \
         `liop serve`",
    )
    .hint(Parameter::Home)
}
