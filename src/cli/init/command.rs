//! The steps of `liop init`, and what it prints.

use std::io::ErrorKind;
use std::path::Path;

use serde_json::json;

use super::config_text::{MODES, config_text};
use super::questions;
use crate::base::error::{Context, Error, Result};
use crate::base::policy::{Mode, meaning_of};
use crate::base::schema::Kind;
use crate::base::util::{create_file, folder_of, printable, replace_file};
use crate::cli::args::Init;
use crate::cli::hints::with_reading_flags;
use crate::cli::{Shell, render, shell_word};
use crate::node::config::DatasetSettings;
use crate::node::sources::{Proposal, propose};

pub fn init(shell: &Shell, init: Init) -> Result<()> {
    let output = &init.output;
    if output.exists() && !init.force {
        return Err(exists(output));
    }
    if init.provable && init.mode == Mode::Private {
        return Err(Error::usage(
            "no proof covers noise; pass --provable or --mode private, and not both",
        ));
    }
    let path = init.file.unwrap_or_default();
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    // `visits.csv.gz` has two extensions.
    let stem = match path.extension() {
        Some(last) if last == "gz" => stem.rsplit_once('.').map_or(&*stem, |(stem, _)| stem),
        _ => &stem,
    };
    let dataset = init.reading.apply(DatasetSettings {
        name: init.name.unwrap_or_else(|| stem.into()),
        path: path.clone(),
        query: init.query,
        mode: init.mode,
        provable: init.provable,
        allow: init.allow.iter().map(ToString::to_string).collect(),
        ..DatasetSettings::default()
    });
    let (dataset, proposal) = settle(dataset).map_err(with_reading_flags)?;
    let text = config_text(&dataset, &proposal.columns, folder_of(output))?;
    let write = if init.force {
        replace_file
    } else {
        create_file
    };
    match write(output, text.as_bytes()) {
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => return Err(exists(output)),
        written => written.context(format_args!("cannot write {}", output.display()))?,
    }
    let report = json!({
        "config": output,
        "name": dataset.name,
        "mode": dataset.mode,
        "rows": proposal.rows,
        "person": dataset.person,
        "columns": proposal.columns,
    });
    shell.print(&report, || summary(&dataset, &proposal, output))
}

/// Reads the table until no doubt is left, and gives the settings with all that was found.
fn settle(mut dataset: DatasetSettings) -> Result<(DatasetSettings, Proposal)> {
    loop {
        let source = dataset.source();
        let mut proposal = propose(&source, &dataset.reading())?;
        let mut doubts = std::mem::take(&mut proposal.doubts);
        let settled = with_proposal(dataset.clone(), &proposal);
        if doubts.is_empty() && dataset.mode == Mode::Private {
            // A private node takes less from the values, and so may need to be told more.
            doubts = Proposal::doubts_of(&source, &settled.reading())?;
        }
        if doubts.is_empty() {
            return Ok((settled, proposal));
        }
        questions::ask(&doubts, &mut dataset).map_err(|error| error.about(&source))?;
    }
}

fn with_proposal(mut dataset: DatasetSettings, proposal: &Proposal) -> DatasetSettings {
    for column in &proposal.columns {
        let rule = dataset.columns.entry(column.name.clone()).or_default();
        rule.tier = Some(column.tier);
        rule.kind = rule
            .kind
            .or(Some(column.kind).filter(|kind| *kind != Kind::Any));
        if dataset.provable && rule.bounds.is_none() && rule.categories.is_none() {
            rule.categories.clone_from(&column.categories);
            rule.bounds = column.encoding.as_ref().map(|it| it.bounds);
            rule.decimals = column.encoding.as_ref().map(|it| it.decimals);
        }
    }
    dataset.person.clone_from(&proposal.person);
    let has_repeats = proposal.columns.iter().any(|column| column.repeats_people);
    dataset.one_row_per_person |= dataset.mode == Mode::Private && !has_repeats;
    dataset
}

fn summary(dataset: &DatasetSettings, proposal: &Proposal, output: &Path) -> String {
    let lines = proposal.columns.iter().map(|column| {
        let cells = [
            &column.name,
            column.kind.name(),
            column.tier.name(),
            column.reason,
        ];
        cells.map(String::from).into()
    });
    let table = render::aligned(&["column", "type", "tier", "why"], lines.collect());
    let unit = match &dataset.person {
        Some(name) => format!(
            "All rows with one `{}` count as one person.",
            printable(name)
        ),
        None if dataset.mode == Mode::Private => {
            "The config says that nobody has two rows. Whoever \
            has is not protected, unless you set `person` in its place."
                .into()
        }
        None => "Each row counts as one person. If people can have several, set `person`.".into(),
    };
    let config = shell_word(&output.display().to_string());
    let meaning = match dataset.mode {
        Mode::Private => meaning_of(dataset.budget.epsilon).join("\n") + "\n\n",
        Mode::Guarded => String::new(),
    };
    format!(
        "{} rows\n\n{table}\n{unit}\n\nThe mode is {}.\n{MODES}\n\n{meaning}\
         The tiers are guesses: check them in {config}. Then:\n  \
         liop serve --config {config}\n  liop allow PEERID",
        proposal.rows,
        dataset.mode.name()
    )
}

fn exists(output: &Path) -> Error {
    Error::local(format!(
        "{} exists; pass --force to replace it, or --output FILE",
        output.display()
    ))
}
