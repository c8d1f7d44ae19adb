//! From TOML to settings, with a suggestion for each unknown key.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use toml::Table;

use super::{Config, DatasetSettings, NodeSettings, NotifySettings, READING_KEYS, ToolSettings};
use crate::base::consortium::Consortium;
use crate::base::error::{Context, Error, Result, suggestion_or};
use crate::base::policy::Caps;
use crate::base::schema::ColumnRule;
use crate::base::tls::TlsFiles;
use crate::base::util::{folder_of, read_limited};
use crate::node::admission::IssuerSettings;
use crate::node::sources::{Reading, RelatedSettings};

const MAX_CONFIG_BYTES: usize = 4 << 20;

impl Config {
    /// Reads a config file. Paths in it are relative to the file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let read = || {
            let bytes = read_limited(path, MAX_CONFIG_BYTES).context("cannot read the config")?;
            let text = String::from_utf8(bytes).context("the config must be saved as UTF-8")?;
            let file = std::path::absolute(path).context("cannot read the config")?;
            Self::parse(&text, folder_of(&file)).map(|config| Self {
                file: Some(file),
                ..config
            })
        };
        read().map_err(|error| error.about(path.display()))
    }

    /// Reads a config from text. Paths in it are relative to `folder`.
    pub fn parse(text: &str, folder: impl AsRef<Path>) -> Result<Self> {
        config(text, folder.as_ref())
    }

    /// The same node, with its datasets as the config file has them now.
    pub(crate) fn reread(&self) -> Result<Self> {
        let Some(file) = &self.file else {
            return Ok(self.clone());
        };
        let config = Self {
            datasets: Self::load(file)?.datasets,
            ..self.clone()
        };
        if config.datasets.is_empty() {
            return Err(Error::local(
                "the config has no [[dataset]]; stop the node to serve nothing",
            ));
        }
        config.check().map(|()| config)
    }
}

impl DatasetSettings {
    /// Adds a line of TOML, such as `columns.age.missing = ["999"]`. A list is extended.
    pub fn set(&mut self, line: &str) -> Result<()> {
        // TOML cannot hold every path.
        let pathless = Self {
            path: PathBuf::new(),
            ..self.clone()
        };
        *self = Self {
            path: self.path.clone(),
            ..with_setting(&pathless, line)?
        };
        Ok(())
    }
}

fn config(text: &str, folder: &Path) -> Result<Config> {
    let mut top: Table = text.parse().context("not valid TOML")?;
    known_keys(&top, ["node", "dataset"])?;
    let mut node = table(top.remove("node"), "[node]")?;
    let shared_budget = table(node.remove("budget"), "[node.budget]")?;
    section::<Caps>(shared_budget.clone(), "[node.budget]")?;
    let issuer = |entry| {
        let mut issuer: IssuerSettings = section(entry, "[[node.issuer]]")?;
        if !issuer.is_url() && !issuer.jwks.is_empty() {
            issuer.jwks = folder.join(&issuer.jwks).display().to_string();
        }
        Ok(issuer)
    };
    let notify = table(node.remove("notify"), "[node.notify]")?;
    let mut node = NodeSettings {
        notify: section::<NotifySettings>(notify, "[node.notify]")?.under(folder),
        tls: section::<TlsFiles>(table(node.remove("tls"), "[node.tls]")?, "[node.tls]")?
            .under(folder),
        issuer: tables(node.remove("issuer"), "node.issuer")?
            .into_iter()
            .map(issuer)
            .collect::<Result<_>>()?,
        ..section(node, "[node]")?
    };
    if folder.join(&node.ner_model).is_dir() {
        node.ner_model = folder.join(&node.ner_model).display().to_string();
    }
    let datasets = tables(top.remove("dataset"), "dataset")?
        .into_iter()
        .map(|entry| dataset(entry, &shared_budget, folder));
    Ok(Config {
        node,
        datasets: datasets.collect::<Result<_>>()?,
        ..Config::default()
    })
}

fn dataset(mut entry: Table, shared_budget: &Table, folder: &Path) -> Result<DatasetSettings> {
    if entry.contains_key("path") == entry.contains_key("query") {
        known_keys(
            &entry,
            keys_of::<DatasetSettings>().iter().map(String::as_str),
        )?;
        return Err(Error::local(
            "each [[dataset]] needs either a `path` to its file or a `query` to PostgreSQL",
        ));
    }
    let tools = tables(entry.remove("tool"), "dataset.tool")?;
    let related = tables(entry.remove("table"), "dataset.table")?;
    let consortium = entry.remove("consortium").map(|given| {
        const PLACE: &str = "[dataset.consortium]";
        let given = table(Some(given), PLACE)?;
        known_keys(&given, ["sites", "site_figures"]).map_err(|error| error.about(PLACE))?;
        given.try_into::<Consortium>().context(PLACE)
    });
    let mut part = |key: &str| table(entry.remove(key), key);
    let columns = column_rules(part("columns")?)?;
    let rules = [
        over(shared_budget, part("budget")?),
        part("egress")?,
        part("limits")?,
    ];
    let [budget, egress, limits] = rules.clone();
    let dataset = DatasetSettings {
        columns,
        table: related
            .into_iter()
            .map(|entry| related_table(entry, folder))
            .collect::<Result<_>>()?,
        budget: section(budget, "[dataset.budget]")?,
        egress: section(egress, "[dataset.egress]")?,
        noise: section(part("noise")?, "[dataset.noise]")?,
        limits: section(limits, "[dataset.limits]")?,
        privacy: section(part("privacy")?, "[dataset.privacy]")?,
        consortium: consortium.transpose()?,
        tool: tools
            .into_iter()
            .map(|entry| tool(entry, &rules, folder))
            .collect::<Result<_>>()?,
        ..section(entry, "[[dataset]]")?
    };
    Ok(DatasetSettings {
        path: folder.join(&dataset.path),
        ..dataset
    })
}

fn column_rules(columns: Table) -> Result<BTreeMap<String, ColumnRule>> {
    let rules = columns.into_iter().map(|(name, rule)| {
        let place = format!("column `{name}`");
        Ok((name, section(table(Some(rule), &place)?, &place)?))
    });
    rules.collect()
}

fn related_table(mut entry: Table, folder: &Path) -> Result<RelatedSettings> {
    const PLACE: &str = "[[dataset.table]]";
    let own_keys = [
        "name",
        "path",
        "query",
        "url_env",
        "skip_unmatched",
        "columns",
    ];
    known_keys(&entry, own_keys.into_iter().chain(READING_KEYS))
        .map_err(|error| error.about(PLACE))?;
    if entry.contains_key("path") == entry.contains_key("query") {
        return Err(Error::local(format!(
            "each {PLACE} needs either a `path` to its file or a `query` to PostgreSQL"
        )));
    }
    let columns = column_rules(table(entry.remove("columns"), "columns")?)?;
    let (own, reading): (Table, Table) = entry
        .into_iter()
        .partition(|(key, _)| own_keys.contains(&key.as_str()));
    let own: RelatedSettings = section(own, PLACE)?;
    Ok(RelatedSettings {
        path: folder.join(&own.path),
        reading: Reading {
            columns,
            ..section(reading, PLACE)?
        },
        ..own
    })
}

fn tool(
    mut entry: Table,
    [budget, egress, limits]: &[Table; 3],
    folder: &Path,
) -> Result<ToolSettings> {
    let mut part =
        |key: &str, base: &Table| table(entry.remove(key), key).map(|own| over(base, own));
    let mut tool = ToolSettings {
        budget: section(part("budget", budget)?, "[dataset.tool.budget]")?,
        egress: section(part("egress", egress)?, "[dataset.tool.egress]")?,
        limits: section(part("limits", limits)?, "[dataset.tool.limits]")?,
        ..section(entry, "[[dataset.tool]]")?
    };
    // A schema is a TOML table, or JSON in a string.
    for schema in [&mut tool.input, &mut tool.output].into_iter().flatten() {
        if let Some(text) = schema.as_str() {
            *schema = serde_json::from_str(text)
                .context(format_args!("a schema of tool `{}` is not JSON", tool.name))?;
        }
    }
    Ok(ToolSettings {
        path: tool.path.as_ref().map(|path| folder.join(path)),
        ..tool
    })
}

fn with_setting(dataset: &DatasetSettings, line: &str) -> Result<DatasetSettings> {
    let setting: Table = line.parse().context("not a line of TOML")?;
    let mut entry = Table::try_from(dataset).context("cannot write the settings")?;
    merge(&mut entry, setting);
    if dataset.query.is_some() {
        entry.remove("path");
    }
    self::dataset(entry, &Table::new(), Path::new(""))
}

fn merge(base: &mut Table, added: Table) {
    for (key, value) in added {
        match (base.get_mut(&key), value) {
            (Some(toml::Value::Table(own)), toml::Value::Table(more)) => merge(own, more),
            (Some(toml::Value::Array(own)), toml::Value::Array(more)) => own.extend(more),
            (_, value) => _ = base.insert(key, value),
        }
    }
}

fn over(base: &Table, own: Table) -> Table {
    base.clone().into_iter().chain(own).collect()
}

fn tables(value: Option<toml::Value>, name: &str) -> Result<Vec<Table>> {
    match value {
        None => Ok(Vec::new()),
        Some(toml::Value::Array(entries)) => entries
            .into_iter()
            .map(|entry| table(Some(entry), name))
            .collect(),
        Some(_) => Err(Error::local(format!(
            "write `[[{name}]]`, with two brackets, above each one"
        ))),
    }
}

fn table(value: Option<toml::Value>, place: &str) -> Result<Table> {
    match value {
        None => Ok(Table::new()),
        Some(toml::Value::Table(table)) => Ok(table),
        Some(_) => Err(Error::local(format!(
            "{place} must be a table, such as `{{ key = value }}`"
        ))),
    }
}

/// Unknown keys are refused here and not by serde, because the same types must ignore them in a
/// newer peer's manifest.
fn section<T: Default + Serialize + DeserializeOwned>(table: Table, place: &str) -> Result<T> {
    known_keys(&table, keys_of::<T>().iter().map(String::as_str))
        .map_err(|error| error.about(place))?;
    table.try_into().context(place)
}

fn keys_of<T: Default + Serialize>() -> Vec<String> {
    match serde_json::to_value(T::default()) {
        Ok(serde_json::Value::Object(fields)) => fields.into_iter().map(|(key, _)| key).collect(),
        _ => Vec::new(),
    }
}

fn known_keys<'a>(table: &Table, known: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let known: Vec<_> = known.into_iter().collect();
    let Some(key) = table.keys().find(|key| !known.contains(&key.as_str())) else {
        return Ok(());
    };
    let hint = suggestion_or(
        key,
        known.iter().copied(),
        &format!("the keys here are {}", known.join(", ")),
    );
    Err(Error::local(format!("unknown key `{key}`{hint}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEART: &str = "[[dataset]]\nname = 'heart'\npath = 'heart.csv'\n";

    #[test]
    fn an_unknown_key_at_any_depth_suggests_the_nearest() {
        for (text, nearest) in [
            ("[nodes]".to_owned(), "`node`"),
            ("[node]\nlistn = []".to_owned(), "`listen`"),
            (format!("{HEART}alow = []"), "`allow`"),
            (
                format!("{HEART}[dataset.egress]\nmincell = 3"),
                "`min_cell`",
            ),
            (
                format!("{HEART}[dataset.columns]\nage = {{ teir = 'public' }}"),
                "`tier`",
            ),
        ] {
            let error = Config::parse(&text, ".").expect_err("refused").to_string();
            assert!(
                error.contains(&format!("did you mean {nearest}")),
                "{error}"
            );
        }
    }

    #[test]
    fn a_dataset_inherits_the_budget_of_its_node_and_the_folder_of_its_config() {
        let text = format!(
            "[node.budget]\npublic = 7\nsensitive = 2\n{HEART}[dataset.budget]\nsensitive = \
             4\nepsilon = 2"
        );
        let dataset = &Config::parse(&text, "/etc/liop").expect("valid").datasets[0];
        assert_eq!(
            (
                dataset.budget.public,
                dataset.budget.sensitive,
                dataset.budget.forbidden
            ),
            (7, 4, 3)
        );
        assert_eq!(dataset.path, Path::new("/etc/liop/heart.csv"));
    }
}
