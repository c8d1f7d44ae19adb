//! From what a run produced, through the egress layers, to its bytes and what the journal will say
//! of them.

use super::computed::Product;
use super::order::Order;
use super::paid::Stored;
use super::request::Request;
use super::trail::Trail;
use super::vetted::Work;
use crate::base::keys::Secret;
use crate::base::schema::Kind;
use crate::base::util::{json_text, sha256_hex, time_text, unix_millis};
use crate::node::audit;
use crate::node::disclosure::Disclosed;
use crate::node::egress;
use crate::node::private::{Mechanism, note_on_cuts};
use crate::node::refusal::Refusal;
use crate::node::sandbox::{self, Charged, Outcome};
use crate::protocol::receipt::{Form, Journal, Reading, Spent};
use crate::protocol::sums::MaskedShare;
use crate::stats::ranks::ranks_measure;
use crate::stats::{Partial, Share, finish};
use crate::study::{Answer, Program, Progress, Reply, Report, Step};

/// The journal has 64 KiB, and the column names may take 40,000 bytes of that.
const MAX_NOTE_BYTES: usize = 16_000;

/// An output that has passed the egress layers.
pub struct Output {
    pub text: String,
    pub journal: Journal,
    /// As JSON.
    pub proof: Option<String>,
    /// What the logic logged, where the agent may see that.
    pub console: Vec<String>,
}

struct Passed {
    bytes: egress::Released,
    fuel: u64,
    suppressed_groups: Option<u64>,
    privacy: Option<Spent>,
    notes: Vec<String>,
    console: Vec<String>,
}

pub fn pass(work: &Work, mut product: Product) -> Result<Output, Refusal> {
    let proof = product.prove(work)?;
    let mut passed = match (product, &work.order) {
        (Product::Guest(outcome, seed), _) => of_guest(work, outcome, &seed)?,
        (Product::Step(step, _), _) => {
            // The keys of a share were checked when it was made. All else is the agent's own.
            let egress = &work.request.served.egress;
            Passed::plain(egress.release_table(&step, Form::Step, [])?)
        }
        (Product::Masked(share), _) => of_masked(work, &share)?,
        (Product::Exact(disclosed), _) => of_exact(work, &disclosed)?,
        (Product::Study(report), _) => of_report(work, report)?,
        (
            Product::Private {
                stored,
                repeated,
                masked,
            },
            Order::Private(mechanism),
        ) => of_private(work, stored, masked.as_deref(), mechanism, repeated)?,
        (Product::Private { .. }, Order::Guest | Order::Plan(_) | Order::Study(_)) => {
            return Err(Refusal::Unavailable);
        }
    };
    let served = &work.request.served;
    if let Some(tool) = &served.tool {
        tool.check_output(&passed.bytes)?;
    }
    let charged = match &work.order {
        Order::Private(Mechanism::Script(_)) => Charged::PrivatePlans,
        Order::Private(_) => Charged::Privacy,
        _ => Charged::Columns,
    };
    passed.notes.extend(work.logic.notes(charged));
    cut_to_fit(&mut passed.notes);
    Ok(Output {
        journal: journal(work, &passed),
        text: passed.bytes.text().into(),
        proof,
        console: passed.console,
    })
}

fn of_guest(work: &Work, outcome: Outcome, seed: &Secret) -> Result<Passed, Refusal> {
    let served = &work.request.served;
    let console = if work.request.origin.tells_details(served) {
        outcome.console
    } else {
        Vec::new()
    };
    let bytes = outcome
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
    let mut passed = Passed::plain(bytes);
    passed.notes = outcome.notes;
    if passed.bytes.noisy() {
        let threshold = served.policy().noise.small_dataset_threshold;
        passed.notes.push(format!(
            "The table has fewer than {threshold} rows, so every number is noisy."
        ));
    }
    // An exact count of instructions would be one more number for the logic to choose.
    passed.fuel = 10u64.saturating_pow(outcome.fuel.checked_ilog10().unwrap_or(0) + 1);
    passed.console = console;
    Ok(passed)
}

/// Its keys were checked when it was made.
fn of_masked(work: &Work, share: &MaskedShare) -> Result<Passed, Refusal> {
    let egress = &work.request.served.egress;
    egress
        .release_table(share, Form::Masked, [])
        .map(Passed::plain)
}

fn of_exact(work: &Work, disclosed: &Disclosed) -> Result<Passed, Refusal> {
    let partial = disclosed.partial();
    let mut passed = of_partial(work, partial)?;
    passed.notes.splice(..0, disclosed.notes().iter().cloned());
    passed.suppressed_groups = (!partial.may_lack_groups).then_some(partial.suppressed);
    Ok(passed)
}

fn of_private(
    work: &Work,
    stored: Stored,
    masked: Option<&MaskedShare>,
    mechanism: &Mechanism,
    repeated: bool,
) -> Result<Passed, Refusal> {
    let partials: Vec<_> = [&stored.partial]
        .into_iter()
        .chain(&stored.further)
        .collect();
    let mut passed = match (mechanism, masked) {
        (_, Some(share)) => of_masked(work, share)?,
        (Mechanism::Script(script), None) => {
            let Request { origin, served, .. } = &work.request;
            let concluded = script.conclude(&partials, &work.task(), &origin.sandbox)?;
            let keys = partials.iter().flat_map(|partial| partial.texts());
            let bytes = served
                .egress
                .release_table(&concluded.reading, Form::Estimate, keys)?;
            Passed {
                notes: concluded.notes,
                ..Passed::plain(bytes)
            }
        }
        _ => of_partial(work, &stored.partial)?,
    };
    passed.notes.extend(note_on_cuts(&partials));
    if repeated {
        passed.notes.push(format!(
            "This is the answer that was stored at {}, whatever the table holds now. Another \
             epsilon buys a new one.",
            time_text(stored.ts)
        ));
    }
    let loose = stored
        .partial
        .columns
        .iter()
        .filter(|(_, kind)| *kind == Kind::Any);
    let loose: Vec<_> = loose.map(|(name, _)| name.as_str()).collect();
    if !loose.is_empty() {
        passed.notes.push(format!(
            "No type is declared for {}. Words such as NA or None are null there, and so is other \
             text where a number or a date is needed.",
            loose.join(", ")
        ));
    }
    passed.notes.extend(mechanism.notes());
    let cost = mechanism.cost();
    passed.privacy = Some(Spent {
        epsilon: cost.epsilon(),
        delta: cost.delta(),
        mechanism: mechanism.name().into(),
        repeated,
    });
    Ok(passed)
}

fn of_partial(work: &Work, partial: &Partial) -> Result<Passed, Refusal> {
    let egress = &work.request.served.egress;
    if partial
        .metrics
        .iter()
        .any(|it| it.measure == ranks_measure(true))
    {
        return Err(Refusal::fault("a column's values were to leave the node"));
    }
    if work.request.call.pooling.is_some() {
        return egress
            .release_table(partial, Form::Partial, partial.texts())
            .map(Passed::plain);
    }
    if let (sandbox::Work::Study(program), Some(step)) = (work.logic.work(), &work.step) {
        return of_report(work, report_on(work, program, step, partial)?);
    }
    let finished = finish(&Share::only(partial.clone())).map_err(Refusal::fault)?;
    let notes = finished.notes.iter().map(ToString::to_string).collect();
    let bytes = match finished.intervals {
        Some(_) => {
            egress.release_table(&Reading::from(finished), Form::Estimate, partial.texts())?
        }
        None => egress.release_table(&finished.result, Form::Json, partial.texts())?,
    };
    Ok(Passed {
        notes,
        ..Passed::plain(bytes)
    })
}

/// What a study of one step comes to.
fn report_on(
    work: &Work,
    program: &Program,
    step: &Step,
    partial: &Partial,
) -> Result<Report, Refusal> {
    let served = &work.request.served;
    let keys = served.egress.check_keys(partial.texts());
    keys.map_err(|reason| Refusal::EgressViolation(reason.into()))?;
    let site = served.manifest.site_name();
    let share = Share {
        site: site.clone(),
        partial: partial.clone(),
    };
    let answer = Answer::of(&[share], Vec::new()).map_err(Refusal::fault)?;
    match program.advance(&served.setting(), &[Reply::alone(step, site, answer)])? {
        Progress::Done(report) => Ok(report),
        Progress::Ask(_) => Err(Refusal::fault("a private study asked a second plan")),
    }
}

/// The keys of each plan were checked when it was answered.
fn of_report(work: &Work, report: Report) -> Result<Passed, Refusal> {
    let egress = &work.request.served.egress;
    let Report {
        result,
        intervals,
        notes,
    } = report;
    let bytes = match intervals {
        Some(_) => egress.release_table(&Reading { result, intervals }, Form::Estimate, [])?,
        None => egress.release_table(&result, Form::Json, [])?,
    };
    Ok(Passed {
        notes,
        ..Passed::plain(bytes)
    })
}

fn journal(work: &Work, passed: &Passed) -> Journal {
    let request = &work.request;
    let (served, call) = (&request.served, &request.call);
    let step = request.given().zip(work.step.as_ref());
    Journal {
        image_id: call.query.logic.image_id(),
        dataset_hash: served.dataset_hash.clone(),
        output_hash: sha256_hex(passed.bytes.text()),
        fuel: passed.fuel,
        ts: unix_millis(),
        node: served.manifest.peer,
        site: served.manifest.site.clone(),
        agent: request.peer,
        client: request.caller.client().cloned(),
        tool: call.tool.clone(),
        dataset: served.name().into(),
        request_hash: call.request_hash.clone(),
        query_hash: call.query.digest(),
        inputs_hash: sha256_hex(call.query.inputs_json()),
        step_hash: step.map(|(given, step)| given.hash_with(step)),
        commitment: request.proves().map(String::from),
        columns: work.columns(),
        policy_hash: served.policy_hash.clone(),
        form: passed.bytes.form(),
        noisy: passed.bytes.noisy(),
        suppressed_groups: passed.suppressed_groups,
        privacy: passed.privacy.clone(),
        notes: passed.notes.clone(),
        audit_hash: None,
    }
}

impl Output {
    /// Puts it in the audit log's keeping.
    pub(super) fn keep(&self, trail: &Trail) -> crate::Result<audit::Answer> {
        let proof = self.proof.as_ref().map(|it| trail.keep(it.as_bytes()));
        Ok(audit::Answer {
            journal: serde_json::json!(self.journal),
            output: trail.keep(self.text.as_bytes())?,
            proof: proof.transpose()?,
        })
    }
}

impl Passed {
    fn plain(bytes: egress::Released) -> Self {
        Self {
            bytes,
            fuel: 0,
            suppressed_groups: None,
            privacy: None,
            notes: Vec::new(),
            console: Vec::new(),
        }
    }
}

/// Cuts the notes to what a journal holds, and says so.
fn cut_to_fit(notes: &mut Vec<String>) {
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
