//! `liop init`.

use std::fmt::Write;
use std::io::ErrorKind;
use std::path::Path;

use serde::Serialize;
use serde_json::json;

use super::args::Init;
use super::hints::READING_KEYS;
use super::{Shell, render, shell_word};
use crate::base::error::{Context, Error, Result};
use crate::base::policy::{Caps, Mode, Tier};
use crate::base::schema::Kind;
use crate::base::util::{create_file, folder_of, json_text, printable, replace_file};
use crate::node::config::DatasetSettings;
use crate::node::sources::{Proposal, propose};

const MODES: &str = "\
guarded: exact answers, for agents that you know and name. It limits and records what leaves,
  but an allowed agent can still work out a number about one person.
private: noisy answers, with a proven bound on what all agents together learn about any one
  person. Choose it for agents that you do not trust. It needs bounds on the columns.";

pub fn init(shell: &Shell, init: Init) -> Result<()> {
    let Init {
        file,
        query,
        name,
        mode,
        allow,
        output,
        force,
        reading,
    } = init;
    let exists = || {
        Error::local(format!(
            "{} exists; pass --force to replace it, or --output FILE",
            output.display()
        ))
    };
    if output.exists() && !force {
        return Err(exists());
    }
    let path = file.unwrap_or_default();
    let name = name.unwrap_or_else(|| {
        path.file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into()
    });
    let mut dataset = reading.apply(DatasetSettings {
        name,
        path,
        query,
        ..DatasetSettings::default()
    });
    let (rows, columns) =
        propose(&dataset.source(), &dataset.reading()).map_err(super::hints::with_reading_flags)?;
    (dataset.mode, dataset.allow) = (mode, allow.iter().map(ToString::to_string).collect());
    let text = config_text(&dataset, &columns, folder_of(&output))?;
    match if force {
        replace_file(&output, text.as_bytes())
    } else {
        create_file(&output, text.as_bytes())
    } {
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => return Err(exists()),
        written => written.context(format_args!("cannot write {}", output.display()))?,
    }
    shell.print(&json!({ "config": output, "name": dataset.name, "mode": mode, "rows": rows, "columns": columns }), || {
        let line = |column: &Proposal| [&column.name, column.kind.name(), column.tier.name(), column.reason].map(String::from).into();
        let table = render::aligned(&["column", "type", "tier", "why"], columns.iter().map(line).collect());
        let unit = match columns.iter().find(|column| column.repeats_people) {
            Some(column) => format!("It takes all rows with one `{}` for one person.", printable(&column.name)),
            None => "It takes each row for one person; if people can have several, set `person`.".into(),
        };
        let config = shell_word(&output.display().to_string());
        format!(
            "{rows} rows\n\n{table}\nThe mode is {}.\n{MODES}\n  {unit}\n\nThe tiers are guesses: check them in {config}. Then:\n  liop serve --config {config}\n  liop allow PEERID",
            mode.name()
        )
    })
}

fn config_text(dataset: &DatasetSettings, columns: &[Proposal], folder: &Path) -> Result<String> {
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
    let mut reading = String::new();
    for key in READING_KEYS.into_iter().filter(|key| *key != "type") {
        if let Some(value) =
            Some(&json!(dataset)[key]).filter(|value| !value.is_null() && **value != json!([]))
        {
            _ = writeln!(
                reading,
                "{key} = {}",
                value
                    .as_u64()
                    .map_or_else(|| toml(value), |number| Ok(number.to_string()))?
            );
        }
    }
    let person = match columns.iter().find(|column| column.repeats_people) {
        Some(column) => format!("person = {}", toml(&column.name)?),
        None => "# person = \"patient_id\"".into(),
    };
    let (name, mode, allow) = (
        toml(&dataset.name)?,
        toml(&dataset.mode)?,
        toml(&dataset.allow)?,
    );
    let rules = columns
        .iter()
        .map(|column| column_text(column, dataset.mode))
        .collect::<Result<String>>()?;
    let modes = MODES.replace('\n', "\n# ");
    Ok(format!(
        r#"[node]
listen = ["/ip4/127.0.0.1/tcp/0"]  # a free port, for this machine alone; "/ip4/0.0.0.0/tcp/4001" opens one to the network
bootstrap = []                     # agents find the node through these, and reach it through them behind a firewall

[[dataset]]
name = {name}
{source}
{reading}description = ""                   # anyone on the mesh can read this, the column names and the rules

# {modes}
mode = {mode}
allow = {allow}  # PeerIDs; `liop allow` adds one without a restart
require_approval = false           # true: new logic waits for `liop approve`
# In private mode, if a person can have several rows, name the column that says whose each is:
{person}

[dataset.budget]
# Guarded mode: the queries that each agent gets on each column, by its tier.
forbidden = {forbidden}
sensitive = {sensitive}
public = {public}
# Private mode: the privacy loss allowed to all agents together, and to each.
epsilon = {epsilon:?}
epsilon_per_agent = {epsilon_per_agent:?}

# A forbidden column is replaced by pseudonyms, which can be counted and never leave.
# The commented bounds and categories come from your rows, and whatever you set here is published.
# Use them only if you would have chosen them without seeing the data.
[dataset.columns]
{rules}"#
    ))
}

fn column_text(column: &Proposal, mode: Mode) -> Result<String> {
    let key = toml::to_string(&toml::Table::from_iter([(column.name.clone(), 0.into())]))
        .context("cannot write the config")?;
    let key = key.trim_end().trim_end_matches('0');
    let kind = if column.kind == Kind::Any {
        String::new()
    } else {
        format!("type = \"{}\", ", column.kind.name())
    };
    let rule = format!("{key}{{ {kind}tier = \"{}\"", column.tier.name());
    let why = if column.tier == Tier::Public {
        String::new()
    } else {
        format!("  # {}", column.reason)
    };
    let proposed = match (&column.bounds, &column.categories) {
        (Some(bounds), _) => Some(format!("bounds = {}", json_text(bounds))),
        (_, Some(categories)) => Some(format!("categories = {}", json_text(categories))),
        _ => None,
    };
    let lead = if mode == Mode::Private {
        "to use it, add"
    } else {
        "for private mode"
    };
    let proposed = proposed.map_or(String::new(), |proposed| {
        format!("#   {lead}: {}\n", printable(&proposed))
    });
    Ok(format!("{rule} }}{why}\n{proposed}"))
}

fn toml(value: &impl Serialize) -> Result<String> {
    toml::Value::try_from(value)
        .map(|value| value.to_string())
        .context("cannot write the config")
}

/// A path as a config in `folder` names it.
fn seen_from(folder: &Path, path: &Path) -> Result<std::path::PathBuf> {
    let (folder, path) = std::path::absolute(folder)
        .and_then(|folder| Ok((folder, std::path::absolute(path)?)))
        .context("cannot resolve the table's path")?;
    Ok(path.strip_prefix(folder).map_or(path.clone(), Into::into))
}
