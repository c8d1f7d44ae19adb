//! A dataset's rules. All of them are public: they travel in its manifest.

use serde::{Deserialize, Serialize};

use crate::base::consortium::Consortium;
use crate::base::error::{Error, Result};

/// The least that a query may spend.
pub const LEAST_EPSILON: f64 = 0.001;
const DEFAULT_EPSILON: f64 = 0.5;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub mode: Mode,
    /// The column that says whose row it is. Without one, each row is a person.
    pub person: Option<String>,
    /// The steward says that nobody has two rows, and the node has checked that where it can.
    #[serde(default)]
    pub one_row_per_person: bool,
    pub require_approval: bool,
    pub budget: Caps,
    pub egress: Egress,
    pub noise: Noise,
    pub limits: Limits,
    pub privacy: Privacy,
    /// The sites with which alone it answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consortium: Option<Consortium>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Guarded,
    Private,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    Forbidden,
    Sensitive,
    Public,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Caps {
    pub forbidden: u64,
    pub sensitive: u64,
    pub public: u64,
    pub epsilon: f64,
    pub epsilon_per_agent: f64,
    /// See [`Self::most_epsilon`].
    pub epsilon_per_query: Option<f64>,
    pub delta: f64,
    pub delta_per_agent: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Egress {
    /// Past 15, nothing is rounded.
    pub decimals: u32,
    pub clamp_negatives: bool,
    pub max_output_rows: usize,
    pub allow_primitive_arrays: bool,
    pub max_values: usize,
    pub rows_per_value: usize,
    pub max_string_chars: usize,
    pub max_output_bytes: usize,
    pub tiny_table_rows: usize,
    pub min_cell: u64,
    pub forbidden_keys: Vec<String>,
    pub safe_keys: Vec<String>,
    pub preset: Preset,
    pub patterns: Vec<String>,
    pub ner: bool,
}

/// Which built-in PII patterns are on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Preset {
    All,
    GlobalStrict,
    EuGdpr,
    UsCompliant,
}

/// Guarded mode's noise on small tables.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Noise {
    pub small_dataset_threshold: usize,
    pub epsilon: f64,
    pub sensitivity: f64,
    pub deterministic: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    pub time_ms: u64,
    pub heap_mb: u64,
    pub heap_bytes_per_row: u64,
    pub fuel: u64,
    pub fuel_per_row: u64,
    pub allow_env: bool,
}

/// Private mode's public parameters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Privacy {
    /// At [`Self::MOST_ROWS`], each query chooses a cap of its own, privately.
    pub rows_per_person: u32,
    /// The groups that one person can help over the threshold.
    pub groups_per_person: u32,
    /// What a plan pays that has Gaussian noise, or group keys that are not declared.
    pub delta_per_query: f64,
    pub reply_ms: u64,
    pub blocks: u32,
    pub block_ms: u64,
    /// The rows that a block's fuel and heap are sized for.
    pub block_rows: u64,
    /// The steward means this table to be served in guarded mode too.
    pub also_guarded: bool,
    /// Tables with the same label hold the same people, and so share one budget.
    pub population: Option<String>,
    /// Of the mechanisms. Revision 1 is kept so that old entries of the audit log can be replayed.
    pub revision: u32,
}

/// A privacy cost in integers, so that sums of costs are exact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    pub micro_epsilon: u64,
    pub pico_delta: u64,
}

impl Cost {
    pub const EPSILON_UNITS: u64 = 1_000_000;
    const DELTA_UNITS: f64 = 1e12;

    pub fn new(epsilon: f64, delta: f64) -> Self {
        Self {
            micro_epsilon: (epsilon * Self::EPSILON_UNITS as f64).round() as u64,
            pico_delta: (delta * Self::DELTA_UNITS).round() as u64,
        }
    }

    pub fn epsilon(self) -> f64 {
        self.micro_epsilon as f64 / Self::EPSILON_UNITS as f64
    }

    pub fn delta(self) -> f64 {
        self.pico_delta as f64 / Self::DELTA_UNITS
    }
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Guarded => "guarded",
            Self::Private => "private",
        }
    }
}

impl Tier {
    pub fn name(self) -> &'static str {
        match self {
            Self::Forbidden => "forbidden",
            Self::Sensitive => "sensitive",
            Self::Public => "public",
        }
    }
}

impl Caps {
    /// The most that one query may spend. Unless it is set, a third of the total, and at least 1.
    pub fn most_epsilon(&self) -> f64 {
        let third = (self.epsilon * 100.0 / 3.0).floor() / 100.0;
        self.epsilon_per_query.unwrap_or(third.max(1.0))
    }

    /// What a query spends that does not say.
    pub fn default_epsilon(&self) -> f64 {
        let caps = [self.most_epsilon(), self.epsilon_per_agent, self.epsilon];
        caps.into_iter()
            .fold(DEFAULT_EPSILON, f64::min)
            .max(LEAST_EPSILON)
    }

    pub fn queries(&self, tier: Tier) -> u64 {
        match tier {
            Tier::Forbidden => self.forbidden,
            Tier::Sensitive => self.sensitive,
            Tier::Public => self.public,
        }
    }
}

impl Egress {
    /// Every table may give this many values, and a tiny one no more.
    pub const FEWEST_VALUES: usize = 3;

    /// The most values that logic other than a plan may return from a table of this size.
    pub fn value_limit(&self, rows: usize) -> usize {
        self.max_values
            .min(rows / self.rows_per_value)
            .max(Self::FEWEST_VALUES)
    }
}

impl Privacy {
    pub const MOST_ROWS: u32 = 1000;
    /// The only revision that a node serves.
    pub const REVISION: u32 = 2;
}

impl Policy {
    pub fn is_private(&self) -> bool {
        self.mode == Mode::Private
    }

    pub fn people_may_repeat(&self) -> bool {
        self.person.is_some() && !self.one_row_per_person
    }

    /// Checks every number, since policies come from config files and from peers.
    pub fn check(&self) -> Result<()> {
        if let Some(consortium) = &self.consortium {
            consortium.check(self.egress.min_cell)?;
        }
        let Self {
            budget,
            egress,
            noise,
            limits,
            privacy,
            ..
        } = self;
        let ranges = [
            ("budget.epsilon", budget.epsilon, 0.0, 1e9),
            (
                "budget.epsilon_per_agent",
                budget.epsilon_per_agent,
                0.0,
                1e9,
            ),
            (
                "budget.epsilon_per_query",
                budget.most_epsilon(),
                LEAST_EPSILON,
                1e9,
            ),
            ("budget.delta", budget.delta, 0.0, 0.5),
            ("budget.delta_per_agent", budget.delta_per_agent, 0.0, 0.5),
            (
                "egress.rows_per_value",
                egress.rows_per_value as f64,
                1.0,
                1e9,
            ),
            (
                "egress.max_output_bytes",
                egress.max_output_bytes as f64,
                1.0,
                1048576.0,
            ),
            ("egress.min_cell", egress.min_cell as f64, 1.0, 1e9),
            ("noise.epsilon", noise.epsilon, 1e-6, 1e6),
            ("noise.sensitivity", noise.sensitivity, 1e-9, 1e18),
            ("limits.time_ms", limits.time_ms as f64, 1.0, 120_000.0),
            ("limits.heap_mb", limits.heap_mb as f64, 1.0, 65_536.0),
            (
                "limits.heap_bytes_per_row",
                limits.heap_bytes_per_row as f64,
                0.0,
                1e6,
            ),
            ("limits.fuel", limits.fuel as f64, 1.0, 1e15),
            ("limits.fuel_per_row", limits.fuel_per_row as f64, 0.0, 1e7),
            (
                "privacy.rows_per_person",
                privacy.rows_per_person.into(),
                1.0,
                1000.0,
            ),
            (
                "privacy.groups_per_person",
                privacy.groups_per_person.into(),
                1.0,
                1000.0,
            ),
            (
                "privacy.delta_per_query",
                privacy.delta_per_query,
                1e-12,
                0.1,
            ),
            ("privacy.reply_ms", privacy.reply_ms as f64, 1.0, 60_000.0),
            ("privacy.revision", privacy.revision.into(), 1.0, 2.0),
            ("privacy.blocks", privacy.blocks.into(), 2.0, 1000.0),
            ("privacy.block_ms", privacy.block_ms as f64, 1.0, 10_000.0),
            ("privacy.block_rows", privacy.block_rows as f64, 1.0, 1e6),
            (
                "privacy.blocks times block_ms",
                f64::from(privacy.blocks) * privacy.block_ms as f64,
                0.0,
                120_000.0,
            ),
        ];
        for (key, value, least, most) in ranges {
            if !(least..=most).contains(&value) {
                return Err(Error::local(format!(
                    "`{key}` is {value}; it must be from {least} to {most}"
                )));
            }
        }
        Ok(())
    }
}

/// What a total of `epsilon` means for one person, in plain sentences that each fit on a line.
///
/// A changed value is one person removed and another added, so its odds move by e^(2 epsilon).
pub fn meaning_of(epsilon: f64) -> Vec<String> {
    let worst = format!(
        "At worst, an agent knows all other rows and spends epsilon {epsilon} on one person."
    );
    let odds = (2.0 * epsilon).exp();
    if odds > 1000.0 {
        let certain = "It could then become all but certain of that person's value.";
        return vec![worst, certain.into()];
    }
    let [presence, value, sure] = [epsilon.exp(), odds, 100.0 * odds / (1.0 + odds)]
        .map(|bound| (10.0 * bound).ceil() / 10.0);
    vec![
        worst,
        format!("Its odds that the person is in the table can then grow {presence} times."),
        format!("Its odds on that person's value can grow {value} times."),
        format!("If it gave a diagnosis even odds, it could end up {sure}% sure of it."),
    ]
}

impl Default for Caps {
    fn default() -> Self {
        Self {
            forbidden: 3,
            sensitive: 8,
            public: 25,
            epsilon: 3.0,
            epsilon_per_agent: 3.0,
            epsilon_per_query: None,
            delta: 1e-6,
            delta_per_agent: 3e-7,
        }
    }
}

impl Default for Egress {
    fn default() -> Self {
        Self {
            decimals: 4,
            clamp_negatives: false,
            max_output_rows: 10,
            allow_primitive_arrays: true,
            max_values: 256,
            rows_per_value: 3,
            max_string_chars: 256,
            max_output_bytes: 8192,
            tiny_table_rows: 10,
            min_cell: 5,
            forbidden_keys: ["ssn", "email", "password", "phone", "secret"]
                .map(String::from)
                .into(),
            safe_keys: Vec::new(),
            preset: Preset::All,
            patterns: Vec::new(),
            ner: false,
        }
    }
}

impl Default for Noise {
    fn default() -> Self {
        Self {
            small_dataset_threshold: 50,
            epsilon: 1.0,
            sensitivity: 1.0,
            deterministic: false,
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            time_ms: 5000,
            heap_mb: 64,
            heap_bytes_per_row: 512,
            fuel: 1_000_000,
            fuel_per_row: 10_000,
            allow_env: false,
        }
    }
}

impl Default for Privacy {
    fn default() -> Self {
        Self {
            rows_per_person: Self::MOST_ROWS,
            groups_per_person: 4,
            delta_per_query: 1e-8,
            reply_ms: 250,
            blocks: 40,
            block_ms: 100,
            block_rows: 10_000,
            also_guarded: false,
            population: None,
            revision: Self::REVISION,
        }
    }
}
