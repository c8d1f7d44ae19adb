//! What the node last served. The steward's commands work from it when the node is stopped too.

use libp2p::PeerId;
use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result, suggestion_or};
use crate::base::keys::{Home, StateFile};
use crate::base::policy::Caps;
use crate::base::schema::Schema;
use crate::node::config::DatasetSettings;
use crate::node::ledger::Lineage;

const FILE: StateFile = StateFile {
    name: "served.json",
    format: "liop-served-1",
    remedy: "Start the node, which writes it anew",
};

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
    pub fn load(home: &Home) -> Result<Option<Self>> {
        home.load(&FILE)
    }

    pub fn save(&self, home: &Home) -> Result<()> {
        home.save(&FILE, self)
    }

    pub fn find(&self, name: &str) -> Result<&Listed> {
        let names = || {
            self.datasets
                .iter()
                .map(|listed| listed.settings.name.as_str())
        };
        self.datasets
            .iter()
            .find(|listed| listed.settings.name == name)
            .ok_or_else(|| {
                let hint = suggestion_or(name, names(), "`liop status` lists the datasets");
                Error::new(
                    crate::Code::NotFound,
                    format!("this node serves no dataset `{name}`{hint}"),
                )
            })
    }

    /// The dataset that is named, or else all.
    pub fn chosen(&self, name: Option<&str>) -> Result<Vec<&Listed>> {
        name.map_or_else(
            || Ok(self.datasets.iter().collect()),
            |name| Ok(vec![self.find(name)?]),
        )
    }
}

pub fn never_served() -> Error {
    Error::local(
        "no node has served from this home yet; pass the --home of the node, or start it with `liop serve`",
    )
}
