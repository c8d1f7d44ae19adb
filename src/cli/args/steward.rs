//! The flags of the steward's commands.

use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use clap::{ArgGroup, Args, Subcommand};
use libp2p::PeerId;

use super::reading::Init;
use crate::base::keys::parse_peer;
use crate::base::util::unix_millis;
use crate::node::audit::Kind;

#[derive(Subcommand)]
pub enum Steward {
    /// Write a commented config for a table, with a proposed tier for each column
    #[command(after_help = "Examples:
  liop init patients.csv
  liop init ward.xlsx --sheet 2025 --mode private")]
    Init(Box<Init>),
    /// Show what this home's node serves, and to whom
    #[command(after_help = "Example:\n  liop status --home /var/lib/liop")]
    Status,
    /// Answer an agent from now on, whatever the config lists
    #[command(after_help = "Example:
  liop allow PEERID --dataset heart --label 'stroke study' --expires 90d")]
    Allow {
        #[command(flatten)]
        grant: Grant,
        /// Trust it too. A trusted agent runs any code with no review, and so can take the data
        #[arg(long)]
        trusted: bool,
    },
    /// Refuse an agent from now on, whatever the config lists
    #[command(after_help = "Example:\n  liop revoke PEERID")]
    Revoke(Grant),
    /// Show, add to or refill agents' budgets
    #[command(
        subcommand,
        after_help = "Examples:
  liop budget show
  liop budget grant PEERID --dataset heart --column chol --queries 5
  liop budget grant everyone --dataset census --epsilon 2
  liop budget reset PEERID --dataset heart"
    )]
    Budget(Budget),
    /// Show what waits for your review, with its output, or release or refuse it
    #[command(
        after_help = "Examples:\n  liop approve\n  liop approve ID\n  liop approve ID --reject"
    )]
    Approve(Approve),
    /// Read the tables and the config's datasets again; on an error the node serves what it had
    #[command(after_help = "Example:\n  liop reload")]
    Reload,
    /// Mend a stopped node's home from its audit log, and say what was done
    #[command(after_help = "Example:\n  liop repair --home /var/lib/liop")]
    Repair {
        /// Go on even where the log has lost entries too, so that a charge or a revoke may be lost
        #[arg(long)]
        accept_loss: bool,
    },
    /// List, check or replay the audit log
    #[command(
        subcommand,
        after_help = "Examples:
  liop audit list --dataset heart --since 7d --csv
  liop audit show 42
  liop audit verify --receipt r.json
  liop audit replay 42"
    )]
    Audit(Audit),
}

#[derive(Args)]
pub struct Grant {
    /// The agent, as its `liop id` prints it
    #[arg(value_name = "PEERID", value_parser = parse_peer)]
    pub agent: PeerId,
    /// Only on this dataset [default: all, and those added later]
    #[arg(long)]
    pub dataset: Option<String>,
    /// Who this is, or why
    #[arg(long)]
    pub label: Option<String>,
    /// Until when: a span such as 90d, or a UTC date such as 2027-06-30, which ends as that day
    /// starts
    #[arg(long, value_name = "WHEN", value_parser = future)]
    pub expires: Option<u64>,
}

#[derive(Subcommand)]
pub enum Budget {
    /// What each agent has spent, and has left
    Show {
        #[arg(value_name = "PEERID", value_parser = parse_peer)]
        agent: Option<PeerId>,
        /// Only this dataset
        #[arg(long)]
        dataset: Option<String>,
    },
    /// Add to a budget
    #[command(group(amount()))]
    Grant {
        #[command(flatten)]
        whose: Whose,
        /// More queries on each column, in guarded mode
        #[arg(long, value_name = "N", conflicts_with_all = ["epsilon", "delta"])]
        queries: Option<u64>,
        /// More epsilon, in private mode
        #[arg(long, value_name = "E")]
        epsilon: Option<f64>,
        /// More delta, in private mode
        #[arg(long, value_name = "D")]
        delta: Option<f64>,
    },
    /// Make a budget full again. What was learned with the old one stays learned
    Reset(Whose),
}

#[derive(Args)]
pub struct Whose {
    /// An agent, or `everyone` for a private dataset's cap on all agents together
    #[arg(value_name = "PEERID", value_parser = payer)]
    pub agent: Payer,
    /// Only this dataset
    #[arg(long)]
    pub dataset: Option<String>,
    /// Only these columns
    #[arg(
        long,
        value_name = "A,B",
        value_delimiter = ',',
        visible_alias = "columns"
    )]
    pub column: Vec<String>,
    /// The counts of this tool, not the dataset's own
    #[arg(long)]
    pub tool: Option<String>,
}

#[derive(Clone)]
pub struct Payer(pub Option<PeerId>);

#[derive(Args)]
pub struct Approve {
    /// What to release: its id, or the image id of its logic. The first 8 digits will do
    pub id: Option<String>,
    /// Refuse it. By its image id, that refuses the logic for good and withdraws its approvals
    #[arg(long, requires = "id", conflicts_with_all = ["any_agent", "any_inputs"])]
    pub reject: bool,
    /// Take a decision back, unless its agent has fetched the answer
    #[arg(long, requires = "id", conflicts_with_all = ["reject", "any_agent", "any_inputs"])]
    pub undo: bool,
    /// Let every allowed agent run this logic from now on, with nobody reading its answers
    #[arg(long, requires = "id")]
    pub any_agent: bool,
    /// Let it run with any inputs from now on, with nobody reading its answers. Inputs can pick out
    /// one person
    #[arg(long, requires = "id")]
    pub any_inputs: bool,
    /// Decide nothing, and write the logic to this file
    #[arg(long, value_name = "FILE", requires = "id", conflicts_with_all = ["reject", "undo"])]
    pub save: Option<PathBuf>,
    /// Only on this dataset
    #[arg(long)]
    pub dataset: Option<String>,
}

#[derive(Subcommand)]
pub enum Audit {
    /// The entries, oldest first
    List(Filter),
    /// One entry, with its logic, inputs and output
    Show {
        /// The entry's number, as `liop audit list` shows it
        seq: u64,
    },
    /// Check every hash and signature
    Verify {
        /// Also check that the log holds this answer, and so was not cut short before it
        #[arg(long, value_name = "FILE")]
        receipt: Vec<PathBuf>,
        /// Who must have signed [default: this home's key, if it has one]
        #[arg(long, value_name = "PEERID", value_parser = parse_peer)]
        signer: Option<PeerId>,
    },
    /// Run an entry's logic on the data again, and compare the output
    Replay {
        /// The entry's number, as `liop audit list` shows it
        seq: u64,
        /// A copy of the table as it was then
        #[arg(long, value_name = "FILE")]
        data: Option<PathBuf>,
    },
    /// Print what an auditor needs to check a dataset's hash against the table
    Open {
        dataset: String,
        /// An earlier version of the table
        #[arg(long, value_name = "FILE")]
        data: Option<PathBuf>,
    },
    /// As the auditor, check an opening against the table
    Check {
        /// What `liop audit open` printed
        opening: PathBuf,
        table: PathBuf,
        /// Also check that this answer came from that table
        #[arg(long, value_name = "FILE")]
        receipt: Option<PathBuf>,
    },
}

#[derive(Args)]
pub struct Filter {
    /// Only this agent's
    #[arg(long, value_name = "PEERID", value_parser = parse_peer)]
    pub agent: Option<PeerId>,
    /// Only those on this dataset
    #[arg(long)]
    pub dataset: Option<String>,
    #[arg(long, value_enum)]
    pub kind: Option<Kind>,
    /// `answered`, `refused`, a refusal's code, or an action such as `revoke`
    #[arg(long)]
    pub outcome: Option<String>,
    /// Only logic whose image id starts so
    #[arg(long, value_name = "IMAGE_ID")]
    pub logic: Option<String>,
    /// From then on: a span ago such as 7d, or a UTC date or time
    #[arg(long, value_name = "WHEN", value_parser = past)]
    pub since: Option<u64>,
    /// Before then
    #[arg(long, value_name = "WHEN", value_parser = past)]
    pub until: Option<u64>,
    /// Only those with this text in a name, the logic, the inputs or the output
    #[arg(long, value_name = "TEXT")]
    pub search: Option<String>,
    /// Only the last N
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
    /// Print CSV
    #[arg(long)]
    pub csv: bool,
}

fn amount() -> ArgGroup {
    ArgGroup::new("amount")
        .required(true)
        .multiple(true)
        .args(["queries", "epsilon", "delta"])
}

fn payer(text: &str) -> crate::Result<Payer> {
    (!matches!(text, "everyone" | "*"))
        .then(|| parse_peer(text))
        .transpose()
        .map(Payer)
}

fn future(text: &str) -> Result<u64, &'static str> {
    // Read first, so that a short span from now cannot have passed by the time it is checked.
    let now = unix_millis();
    let moment = moment(text, u64::saturating_add)?;
    if moment > now {
        Ok(moment)
    } else {
        Err("that time has passed")
    }
}

fn millis(span: Duration) -> u64 {
    span.as_millis().try_into().unwrap_or(u64::MAX)
}

fn past(text: &str) -> Result<u64, &'static str> {
    moment(text, u64::saturating_sub)
}

fn moment(text: &str, from_now: fn(u64, u64) -> u64) -> Result<u64, &'static str> {
    let zoned = chrono::DateTime::parse_from_rfc3339(text)
        .ok()
        .and_then(|time| time.timestamp_millis().try_into().ok());
    let utc = ["", ":00", " 00:00:00"]
        .iter()
        .find_map(|rest| humantime::parse_rfc3339_weak(&format!("{text}{rest}")).ok());
    let span = humantime::parse_duration(text)
        .ok()
        .map(|span| from_now(unix_millis(), millis(span)));
    let moment = zoned
        .or(utc
            .and_then(|time| time.duration_since(UNIX_EPOCH).ok())
            .map(millis))
        .or(span);
    moment.ok_or(
        "write a span such as 12h or 90d, or a time in UTC such as 2027-06-30 or 2027-06-30T17:00",
    )
}
