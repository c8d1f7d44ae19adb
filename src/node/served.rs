//! A table with the rules under which it is served.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::tool::Tool;
use crate::base::error::{Error, Result};
use crate::base::keys::{Identity, Secret};
use crate::base::logic::Query;
use crate::base::manifest::{Manifest, STUDIES, SignedManifest};
use crate::base::policy::{Mode, Policy, Tier};
use crate::base::schema::{Field, Scalar, Schema};
use crate::base::shape::{SITE, Shape};
use crate::base::util::{json_text, sha256_hex, unix_millis};
use crate::node::admission::AllowList;
use crate::node::config::{DatasetSettings, ToolSettings};
use crate::node::disclosure::Sets;
use crate::node::egress::{Egress, Recognizer};
use crate::node::ledger::Lineage;
use crate::node::sandbox::{Task, Vetted};
use crate::node::sources::salt;
use crate::node::steward::{Account, Listed};
use crate::node::table::Spellings;
use crate::node::table::{Column, Committed, Table};
use crate::protocol::wire::Call;
use crate::query::texts_of;
use crate::study::Setting;

/// A rehearsal has no more rows than this. The default shape rules are the same for any larger
/// table.
const MOCK_ROWS: usize = 1000;

/// A dataset, or a dataset as one of its tools sees it.
pub struct Served {
    pub manifest: Manifest,
    pub shape: Shape,
    pub signed: SignedManifest,
    /// For an agent that is not allowed. Even a public schema comes without its levels.
    pub restricted: Option<SignedManifest>,
    /// What its manifest leaves out: most spellings, and in a consortium the levels.
    pub unlisted: Unlisted,
    pub table: Arc<Table>,
    pub sets: Arc<Sets>,
    /// Of a provable dataset.
    pub committed: Option<Committed>,
    pub egress: Egress,
    pub allow: AllowList,
    pub lineage: Lineage,
    pub dataset_hash: String,
    /// Commits to the rows in both modes. It stays in the audit log.
    pub rows_hash: String,
    /// Changes whenever the rows that a sandbox holds would.
    version: String,
    pub policy_hash: String,
    /// Keys the deterministic noise, and the seeds of runs.
    pub secret: Secret,
    /// The name under which queries on columns are counted. A tool has counts of its own.
    pub account: String,
    pub tool: Option<Tool>,
    pub tools: Vec<Arc<Served>>,
}

#[derive(Default)]
pub struct Unlisted {
    pub spellings: Spellings,
    pub levels: BTreeMap<String, Vec<Scalar>>,
}

/// What all datasets of a node share.
pub struct Host<'a> {
    pub node: &'a Identity,
    pub development: bool,
    pub recognizer: Option<Arc<Recognizer>>,
}

impl Served {
    pub fn load(settings: &DatasetSettings, host: &Host) -> Result<Self> {
        // A fault in the list is told before a long load.
        let allow = allow_list(settings)?;
        let site = settings.site_in_consortium(host.node.peer_id())?;
        let pseudonym_key = host.node.secret("pseudonym", &settings.name);
        let mut table = Table::load(
            &settings.source(),
            &settings.reading(),
            &settings.table,
            &pseudonym_key,
        )?;
        let shows_sites = settings
            .consortium
            .as_ref()
            .is_some_and(|it| it.site_figures);
        if let Some(name) = site.as_ref().filter(|_| shows_sites) {
            // Every site must run the same plan, so a site's name cannot be a constant in it.
            table.add_label(SITE, name);
        }
        let sets = Arc::new(Sets::new(table.into()));
        let mut tools = Vec::new();
        for tool in &settings.tool {
            let view = Self::of_tool(tool, settings, &sets, host);
            tools.push(Arc::new(view.map_err(|error| {
                error.about(format_args!("tool `{}`", tool.name))
            })?));
        }
        let listings = tools
            .iter()
            .filter_map(|view| Some(view.tool.as_ref()?.listing.clone()));
        let committed = settings.provable.then(|| {
            let salt = salt(host.node, &settings.name, &sets.table.content_hash);
            Committed::new(&sets.table, &settings.columns, &salt)
        });
        let committed = committed.transpose()?;
        let mut whole = Manifest {
            commitment: committed.as_ref().map(|it| it.commitment.clone()),
            tools: listings.collect(),
            ..manifest(settings, &sets.table, host)?
        };
        let mut unlisted = Unlisted::default();
        if site.is_some() {
            whole.site = site;
            whole.approximate_rows = None;
            unlisted.levels = std::mem::take(&mut whole.levels);
        } else {
            unlisted.spellings = sets.table.spellings(&whole.policy);
            whole.spellings = unlisted.spellings.listed();
        }
        let for_strangers = if settings.public_schema || allow.is_open() {
            Manifest {
                levels: BTreeMap::new(),
                commitment: None,
                ..whole.clone()
            }
        } else {
            whole.restricted()
        };
        Ok(Self {
            tools,
            committed,
            unlisted,
            restricted: Some(for_strangers.sign(host.node)?),
            ..Self::new(whole, sets, &settings.source().place()?, allow, host)?
        })
    }

    fn of_tool(
        tool: &ToolSettings,
        dataset: &DatasetSettings,
        sets: &Arc<Sets>,
        host: &Host,
    ) -> Result<Self> {
        let manifest = Manifest {
            columns: tiered(&sets.table.schema, tool)?,
            ..manifest(&dataset.for_tool(tool), &sets.table, host)?
        };
        let file = dataset.source().place()?;
        let view = Self::new(
            manifest,
            Arc::clone(sets),
            &file,
            allow_list(dataset)?,
            host,
        )?;
        Ok(Self {
            // No dataset's name has a control character.
            account: format!("{}\n{}", dataset.name, tool.name),
            tool: Some(Tool::new(tool)?),
            ..view
        })
    }

    /// Made-up rows under a real dataset's rules, for `agent` alone.
    pub fn mock(mut manifest: Manifest, agent: &Identity, is_trusted: bool) -> Result<Self> {
        let rows = Manifest::approximate(
            manifest
                .approximate_rows
                .unwrap_or(MOCK_ROWS)
                .min(MOCK_ROWS),
        );
        let table = Table::mock_of(&manifest, rows);
        manifest.peer = agent.peer_id();
        let allowed = [agent.peer_id().to_string()];
        let allow = AllowList::new(&allowed, if is_trusted { &allowed } else { &[] }, false)?;
        Self::new(
            manifest,
            Arc::new(Sets::new(table.into())),
            "",
            allow,
            &Host {
                node: agent,
                development: true,
                recognizer: None,
            },
        )
    }

    fn new(
        mut manifest: Manifest,
        sets: Arc<Sets>,
        file: &str,
        allow: AllowList,
        host: &Host,
    ) -> Result<Self> {
        let egress = Egress::new(
            &manifest.policy,
            &manifest.columns,
            sets.table.rows,
            host.recognizer
                .clone()
                .filter(|_| manifest.policy.egress.ner),
        )?;
        // A level leaves as a group's key would.
        for levels in manifest.levels.values_mut() {
            levels.retain(|it| {
                egress
                    .check_keys(texts_of(std::slice::from_ref(it)))
                    .is_ok()
            });
        }
        let Manifest {
            name,
            policy,
            columns,
            ..
        } = &manifest;
        let table = Arc::clone(&sets.table);
        let rows_hash = commitment(&table, name, &table.content_hash, host);
        Ok(Self {
            signed: manifest.sign(host.node)?,
            shape: Shape::of(&manifest),
            egress,
            lineage: Lineage([name.clone(), file.into(), table.content_hash.clone()]),
            // Whether a private table has changed is a fact about its people.
            dataset_hash: if policy.is_private() {
                commitment(&table, name, "", host)
            } else {
                rows_hash.clone()
            },
            version: sha256_hex(json_text(&(&rows_hash, &table.schema))),
            rows_hash,
            policy_hash: sha256_hex(json_text(&(columns, policy))),
            secret: host.node.secret("runs", name),
            account: name.clone(),
            committed: None,
            tool: None,
            tools: Vec::new(),
            restricted: None,
            unlisted: Unlisted::default(),
            manifest,
            table,
            sets,
            allow,
        })
    }

    /// The rules and the query that `call` comes to: its own, or its tool's.
    pub fn bind(self: &Arc<Self>, call: &Call) -> Result<(Arc<Self>, Call)> {
        let Some(name) = &call.tool else {
            return Ok((Arc::clone(self), call.clone()));
        };
        let name = &self.manifest.tool(name)?.name;
        let mut views = self
            .tools
            .iter()
            .filter_map(|view| Some((view, view.tool.as_ref()?)));
        let (view, tool) = views
            .find(|(_, tool)| tool.listing.name == *name)
            .ok_or_else(|| Error::local("a listed tool is missing"))?;
        Ok((
            Arc::clone(view),
            Call {
                query: tool.query(&call.query.inputs)?,
                ..call.clone()
            },
        ))
    }

    pub fn listing(&self, settings: DatasetSettings) -> Listed {
        Listed {
            settings,
            rows: self.table.rows,
            rows_hash: self.rows_hash.clone(),
            loaded: unix_millis(),
            lineage: self.lineage.clone(),
            links: if self.policy().is_private() {
                self.lineages()
            } else {
                Vec::new()
            },
            rules: crate::agent::guide::rules(&self.manifest),
            accounts: [self]
                .into_iter()
                .chain(self.tools.iter().map(Arc::as_ref))
                .map(Self::account)
                .collect(),
        }
    }

    fn account(&self) -> Account {
        Account {
            key: self.account.clone(),
            tool: self.tool.as_ref().map(|tool| tool.listing.name.clone()),
            columns: self.manifest.columns.clone(),
            limits: self.policy().budget.clone(),
        }
    }

    /// All by which another table is known to hold the same people. It takes a pass over the rows.
    pub fn lineages(&self) -> Vec<Lineage> {
        self.lineage
            .with_links(&self.table, self.policy().privacy.population.as_deref())
    }

    pub fn name(&self) -> &str {
        &self.manifest.name
    }

    pub fn policy(&self) -> &Policy {
        &self.manifest.policy
    }

    pub fn task<'a>(&'a self, query: &'a Query, vetted: &'a Vetted) -> Task<'a> {
        Task {
            dataset: &self.version,
            table: &self.table,
            policy: self.policy(),
            query,
            vetted,
        }
    }

    /// Where a study runs that is asked of this site alone.
    pub fn setting(&self) -> Setting {
        Setting {
            sites: vec![self.manifest.site_name()],
            is_private: self.policy().is_private(),
            is_joined: false,
            is_on_node: true,
        }
    }

    pub fn fields(&self, positions: &[usize]) -> Vec<&Field> {
        positions
            .iter()
            .filter_map(|&at| self.manifest.columns.all().nth(at))
            .collect()
    }

    /// The column that says whose row it is.
    pub fn people(&self) -> Option<&Column> {
        Some(&self.table.columns[self.table.person?])
    }
}

/// Refuses exact answers about the people of a private dataset, unless the steward means that.
pub fn check_modes(datasets: &[Arc<Served>]) -> Result<()> {
    let (private, guarded): (Vec<_>, Vec<_>) = datasets
        .iter()
        .partition(|served| served.policy().is_private());
    let unwilling: Vec<_> = private
        .iter()
        .filter(|served| !served.policy().privacy.also_guarded)
        .collect();
    if unwilling.is_empty() || guarded.is_empty() {
        return Ok(());
    }
    let known: Vec<_> = datasets
        .iter()
        .flat_map(|served| served.lineages())
        .collect();
    for served in unwilling {
        let kin = served.lineage.kin(&known);
        if let Some(other) = guarded.iter().find(|other| kin.contains(&&other.lineage)) {
            return Err(Error::local(format!(
                "the private dataset `{}` and the guarded dataset `{}` hold the same people, and \
                 exact answers from one would undo the noise of the other. Serve only one of them. \
                 If you mean to serve both, set `also_guarded = true` under the private one's \
                 [dataset.privacy]",
                served.name(),
                other.name()
            )));
        }
    }
    Ok(())
}

fn allow_list(settings: &DatasetSettings) -> Result<AllowList> {
    AllowList::new(
        &settings.allow,
        &settings.trusted,
        settings.mode == Mode::Private,
    )
}

/// With the table's own tiers, and no tools.
fn manifest(settings: &DatasetSettings, table: &Table, host: &Host) -> Result<Manifest> {
    let mut rules = Vec::from_iter(
        settings
            .columns
            .iter()
            .map(|(name, rule)| (name.clone(), rule)),
    );
    for related in &settings.table {
        let own = related.reading.columns.iter();
        rules.extend(own.map(|(name, rule)| (format!("{}.{name}", related.name), rule)));
    }
    let rules = rules.into_iter();
    let descriptions = rules.filter_map(|(name, it)| Some((name, it.description.clone()?)));
    Ok(Manifest {
        name: settings.name.clone(),
        peer: host.node.peer_id(),
        site: settings.site.clone(),
        studies: STUDIES,
        description: settings.description.clone(),
        approximate_rows: (settings.mode != Mode::Private)
            .then(|| Manifest::approximate(table.rows)),
        development: host.development,
        columns: table.schema.clone(),
        spellings: BTreeMap::new(),
        levels: table.levels(&settings.policy()?),
        descriptions: descriptions.collect(),
        commitment: None,
        policy: settings.policy()?,
        tools: Vec::new(),
        restricted: false,
    })
}

fn commitment(table: &Table, name: &str, content_hash: &str, host: &Host) -> String {
    table.commitment(name, content_hash, &salt(host.node, name, content_hash))
}

/// The schema with a tool's own tiers.
fn tiered(schema: &Schema, tool: &ToolSettings) -> Result<Schema> {
    let mut schema = schema.clone();
    for (name, &tier) in &tool.tiers {
        let at = schema.find(name)?;
        if schema.0[at].is_forbidden() != (tier == Tier::Forbidden) {
            return Err(Error::local(format!(
                "only the dataset can say whether `{name}` is forbidden, since its values \
                 are replaced as it loads"
            )));
        }
        schema.0[at].tier = tier;
    }
    Ok(schema)
}
