//! Names the flags that would get past an error. No other part of the crate knows them.

use crate::base::error::{Error, Hint, Parameter};

/// The config keys that have a flag of their own. The others are given with `--set`.
const FLAGGED_KEYS: [&str; 10] = [
    "missing",
    "delimiter",
    "encoding",
    "decimal",
    "date_order",
    "header_line",
    "sheet",
    "type",
    "person",
    "one_row_per_person",
];

/// `error`, with a last line that names its flags.
pub fn with_flags(error: Error) -> Error {
    with_line(error, flag)
}

/// Like [`with_flags`], for a command that takes a dataset's settings as flags.
pub fn with_reading_flags(error: Error) -> Error {
    with_line(error, |hint| {
        let key = hint
            .value
            .as_deref()
            .filter(|_| hint.parameter == Parameter::Setting)?;
        Some(if FLAGGED_KEYS.contains(&key) {
            format!("--{}", key.replace('_', "-"))
        } else {
            "--set 'SETTING'".into()
        })
    })
}

fn with_line(error: Error, flag: impl Fn(&Hint) -> Option<String>) -> Error {
    let mut flags = Vec::new();
    for flag in error.hints().iter().filter_map(flag) {
        if !flags.contains(&flag) {
            flags.push(flag);
        }
    }
    if flags.is_empty() {
        return error;
    }
    let message = format!("{error}\nOn this command, use {}", flags.join(" or "));
    error.reworded(message)
}

fn flag(hint: &Hint) -> Option<String> {
    let name = match hint.parameter {
        Parameter::Input => "--input",
        Parameter::Columns => "--columns",
        Parameter::Epsilon => "--epsilon",
        Parameter::Bounds => "--bounds",
        Parameter::DryRun => "--dry-run",
        Parameter::Review => "--review",
        Parameter::Wait => "--wait",
        Parameter::Site => "--site",
        Parameter::All => "--all",
        Parameter::AllowPartial => "--allow-partial",
        Parameter::Bootstrap => "--bootstrap",
        Parameter::Peer => "--peer",
        Parameter::Home => "--home",
        Parameter::Dataset => "--dataset",
        Parameter::Data => "--data",
        Parameter::Queries => "--queries",
        Parameter::Setting | Parameter::Unknown => return None,
    };
    Some(match &hint.value {
        Some(value) => format!("{name} {value}"),
        None => name.into(),
    })
}
