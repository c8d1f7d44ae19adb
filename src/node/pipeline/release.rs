//! From what a run produced, through egress, to what the journal will say of it.

use libp2p::PeerId;
use serde::{Deserialize, Serialize};

use crate::base::keys::Secret;
use crate::base::schema::Kind;
use crate::base::util::{json_text, sha256_hex, time_text, unix_millis};
use crate::node::admission::Caller;
use crate::node::egress::Released;
use crate::node::private::Mechanism;
use crate::node::refusal::Refusal;
use crate::node::sandbox::{Outcome, Task, WHOLE_ROWS, Work};
use crate::node::served::Served;
use crate::protocol::receipt::Form;
use crate::protocol::receipt::{Journal, Reading, Spent};
use crate::protocol::wire::Call;
use crate::stats::Partial;

/// The journal has 64 KiB, and the column names may take 40,000 bytes of that.
const MAX_NOTE_BYTES: usize = 16_000;

pub enum Product<'a> {
    /// With the seed for the noise on a small table.
    Guest(Outcome, Secret),
    Exact(Partial),
    Private {
        stored: Stored,
        mechanism: &'a Mechanism,
        repeated: bool,
    },
}

/// A private answer, and when it was made.
#[derive(Serialize, Deserialize)]
pub struct Stored {
    pub partial: Partial,
    pub ts: u64,
}

pub struct Release {
    pub released: Released,
    fuel: u64,
    suppressed_groups: Option<u64>,
    privacy: Option<Spent>,
    notes: Vec<String>,
    pub console: Vec<String>,
}

impl Release {
    pub fn new(
        product: Product,
        served: &Served,
        call: &Call,
        task: &Task,
        show_console: bool,
    ) -> Result<Self, Refusal> {
        let mut release = match product {
            Product::Guest(outcome, seed) => Self::of_guest(outcome, &seed, served, show_console)?,
            Product::Exact(partial) => {
                let mut release = Self::of_partial(&partial, served, call)?;
                if partial.suppressed > 0 && call.pooling.is_none() {
                    let (groups, min_cell) = (partial.suppressed, served.policy().egress.min_cell);
                    release.notes.insert(
                        0,
                        format!("{groups} group(s) of fewer than {min_cell} rows were left out."),
                    );
                }
                Self {
                    suppressed_groups: Some(partial.suppressed),
                    ..release
                }
            }
            Product::Private {
                stored: Stored { partial, ts },
                mechanism,
                repeated,
            } => {
                let mut release = Self::of_partial(&partial, served, call)?;
                release.notes.extend(repeated.then(|| {
                    format!("This is the answer that was stored at {}, whatever the table holds now. Another epsilon buys a new one.", time_text(ts))
                }));
                let loose: Vec<_> = partial
                    .columns
                    .iter()
                    .filter(|(_, kind)| *kind == Kind::Any)
                    .map(|(name, _)| name.as_str())
                    .collect();
                release.notes.extend((!loose.is_empty()).then(|| {
                    format!("No type is declared for {}. Words such as NA or None are null there, and so is other text where a number or a date is needed.", loose.join(", "))
                }));
                release.notes.extend(match mechanism {
                    Mechanism::Plan(plan) => plan.notes(served.policy()),
                    Mechanism::Blocks(blocks) => blocks.notes(),
                });
                let (epsilon, delta) = (mechanism.cost().epsilon(), mechanism.cost().delta());
                Self {
                    privacy: Some(Spent {
                        epsilon,
                        delta,
                        mechanism: mechanism.name().into(),
                        repeated,
                    }),
                    ..release
                }
            }
        };
        served
            .tool
            .iter()
            .try_for_each(|tool| tool.check_output(&release.released))?;
        if let Work::Plan(plan) = task.vetted.work() {
            release
                .notes
                .extend(plan.source.cautions(task.table, release.privacy.is_some()));
        }
        // In private mode no column is charged.
        let vetting = task
            .vetted
            .notes()
            .iter()
            .filter(|note| release.privacy.is_none() || !note.ends_with(WHOLE_ROWS));
        release.notes.extend(vetting.cloned().collect::<Vec<_>>());
        fit(&mut release.notes);
        Ok(release)
    }

    pub fn journal(
        &self,
        served: &Served,
        call: &Call,
        task: &Task,
        agent: PeerId,
        caller: &Caller,
    ) -> Journal {
        Journal {
            image_id: call.query.logic.image_id(),
            dataset_hash: served.dataset_hash.clone(),
            output_hash: sha256_hex(self.released.text()),
            fuel: self.fuel,
            ts: unix_millis(),
            node: served.manifest.peer,
            agent,
            client: caller.client().cloned(),
            tool: call.tool.clone(),
            dataset: served.name().into(),
            request_hash: call.request_hash.clone(),
            query_hash: call.query.digest(),
            inputs_hash: sha256_hex(call.query.inputs_json()),
            columns: served
                .fields(task.vetted.columns())
                .iter()
                .map(|field| field.name.clone())
                .collect(),
            policy_hash: served.policy_hash.clone(),
            form: self.released.form(),
            noisy: self.released.noisy(),
            suppressed_groups: self.suppressed_groups,
            privacy: self.privacy.clone(),
            notes: self.notes.clone(),
            audit_hash: None,
        }
    }

    fn of_guest(
        outcome: Outcome,
        seed: &Secret,
        served: &Served,
        show_console: bool,
    ) -> Result<Self, Refusal> {
        let console = if show_console {
            outcome.console
        } else {
            Vec::new()
        };
        let released = outcome
            .output
            .and_then(|raw| served.egress.release(raw, seed))
            .map_err(|refusal| {
                refusal.with_detail(
                    &console
                        .iter()
                        .map(|line| format!("\nconsole: {line}"))
                        .collect::<String>(),
                )
            })?;
        let threshold = served.policy().noise.small_dataset_threshold;
        let note = format!("The table has fewer than {threshold} rows, so every number is noisy.");
        Ok(Self {
            notes: released.noisy().then_some(note).into_iter().collect(),
            // An exact count of instructions would be one more number for the logic to choose.
            fuel: 10u64.saturating_pow(outcome.fuel.checked_ilog10().unwrap_or(0) + 1),
            console,
            ..Self::plain(released)
        })
    }

    fn of_partial(partial: &Partial, served: &Served, call: &Call) -> Result<Self, Refusal> {
        if call.pooling.is_some() {
            return served
                .egress
                .release_table(partial, Form::Partial, partial.texts())
                .map(Self::plain);
        }
        let finished = crate::stats::finish(&crate::stats::Share::only(partial.clone()))
            .map_err(Refusal::fault)?;
        let notes = finished.notes.iter().map(ToString::to_string).collect();
        let released = match finished.intervals {
            Some(_) => served.egress.release_table(
                &Reading::from(finished),
                Form::Estimate,
                partial.texts(),
            )?,
            None => served
                .egress
                .release_table(&finished.result, Form::Json, partial.texts())?,
        };
        Ok(Self {
            notes,
            ..Self::plain(released)
        })
    }

    fn plain(released: Released) -> Self {
        Self {
            released,
            fuel: 0,
            suppressed_groups: None,
            privacy: None,
            notes: Vec::new(),
            console: Vec::new(),
        }
    }
}

/// Cuts the notes to what a journal holds, and says so.
fn fit(notes: &mut Vec<String>) {
    let mut bytes = 0;
    let over = notes.iter().position(|note| {
        bytes += json_text(note).len() + 1;
        bytes > MAX_NOTE_BYTES
    });
    if let Some(kept) = over {
        let dropped = notes.drain(kept..).count();
        notes.push(format!("{dropped} more notes did not fit."));
    }
}
