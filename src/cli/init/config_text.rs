//! The text of a new config, with a comment on each setting that a steward should know of.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Value, json};

use crate::base::error::{Context, Result};
use crate::base::policy::{Caps, Mode, Tier, meaning_of};
use crate::base::schema::{toml_key, toml_value};
use crate::base::util::printable;
use crate::node::config::{DatasetSettings, READING_KEYS};
use crate::node::sources::ColumnProposal;

pub const MODES: &str = "\
guarded: exact answers, for agents that you know and name. A number that rests on too few
  people is withheld, and other logic than a plan waits for your review.
private: noisy answers, with a proven bound on what all agents together learn about any one
  person. Choose it for agents that you do not know.";

/// The config of `dataset`, as a file in `folder` would hold it.
pub fn config_text(
    dataset: &DatasetSettings,
    columns: &[ColumnProposal],
    folder: &Path,
) -> Result<String> {
    let Caps {
        forbidden,
        sensitive,
        public,
        epsilon,
        epsilon_per_agent,
        ..
    } = Caps::default();
    let source = match &dataset.query {
        Some(sql) => format!("query = {}  # the server is at $DATABASE_URL", toml(sql)?),
        None => format!("path = {}", toml(&seen_from(folder, &dataset.path)?)?),
    };
    let settings = serde_json::to_value(dataset).context("cannot write the config")?;
    let mut reading = String::new();
    for key in READING_KEYS
        .into_iter()
        .filter(|key| is_set(&settings[key]))
    {
        reading += &format!("{key} = {}\n", toml_value(&settings[key]));
    }
    let name = toml(&dataset.name)?;
    let mode = toml(&dataset.mode)?;
    let allow = toml(&dataset.allow)?;
    let provable = dataset.provable;
    let mut rules = String::new();
    for column in columns {
        rules += &column_text(column, &settings["columns"][&column.name], dataset);
    }
    let modes = MODES.replace('\n', "\n# ");
    let meaning = meaning_of(epsilon).join("\n# ");
    Ok(format!(
        r#"[node]
# A free port, for this machine alone. "/ip4/0.0.0.0/tcp/4001" opens one to the network.
listen = ["/ip4/127.0.0.1/tcp/0"]
# Agents find the node through these, and reach it through them behind a firewall.
bootstrap = []

[[dataset]]
name = {name}
{source}
{reading}description = ""

# {modes}
mode = {mode}
allow = {allow}  # PeerIDs; `liop allow` adds one without a restart
require_approval = false  # true: new logic waits for `liop approve`
provable = {provable}  # true: answers on columns with an encoding can be proved

[dataset.budget]
# Guarded mode: the queries that each agent gets on each column, by its tier.
forbidden = {forbidden}
sensitive = {sensitive}
public = {public}
# Private mode: the privacy loss allowed to all agents together, and to each.
# {meaning}
epsilon = {epsilon:?}
epsilon_per_agent = {epsilon_per_agent:?}

# A forbidden column is replaced by pseudonyms, which can be counted and never leave.
# Proposed bounds and categories come from your rows, and agents see whatever you set here.
# Use them only if you would have chosen them without seeing the data.
[dataset.columns]
{rules}"#
    ))
}

fn column_text(column: &ColumnProposal, rule: &Value, dataset: &DatasetSettings) -> String {
    let mut own = serde_json::Map::new();
    // The type reads best first.
    for key in ["type"].into_iter().chain(keys(rule)) {
        if is_set(&rule[key]) {
            own.insert(key.into(), rule[key].clone());
        }
    }
    let mut text = format!("{} = {}", toml_key(&column.name), toml_value(&own.into()));
    if column.tier != Tier::Public {
        text += &format!("  # {}", column.reason);
    }
    let proposed = match (&column.bounds, &column.categories) {
        _ if dataset.provable => return text + "\n",
        (Some(bounds), _) => format!("bounds = {}", toml_value(&json!(bounds))),
        (_, Some(categories)) => format!("categories = {}", toml_value(&json!(categories))),
        _ => return text + "\n",
    };
    let lead = match dataset.mode {
        Mode::Private => "to use it, add",
        Mode::Guarded if column.categories.is_some() => "for private mode or proofs",
        Mode::Guarded => "for private mode",
    };
    text += &format!("\n#   {lead}: {}\n", printable(&proposed));
    if let (Mode::Guarded, Some(encoding)) = (dataset.mode, &column.encoding) {
        let bounds = toml_value(&json!(encoding.bounds));
        text += &format!(
            "#   for proofs: bounds = {bounds}, decimals = {}\n",
            encoding.decimals
        );
    }
    text
}

fn keys(object: &Value) -> impl Iterator<Item = &str> {
    object
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, _)| key.as_str())
}

/// Whether a setting differs from its default.
fn is_set(value: &Value) -> bool {
    ![json!(null), json!(false), json!([]), json!({})].contains(value)
}

fn toml(value: &impl Serialize) -> Result<String> {
    let value = toml::Value::try_from(value).context("cannot write the config")?;
    Ok(value.to_string())
}

/// A path as a config in `folder` names it.
fn seen_from(folder: &Path, path: &Path) -> Result<PathBuf> {
    let doing = "cannot resolve the table's path";
    let folder = std::path::absolute(folder).context(doing)?;
    let path = std::path::absolute(path).context(doing)?;
    Ok(path.strip_prefix(folder).map_or(path.clone(), Into::into))
}
