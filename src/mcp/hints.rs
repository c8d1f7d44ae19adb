//! Words an error for a model, which has tools and arguments in place of commands and flags.

use crate::base::error::{Code, Error, Hint, Parameter};
use crate::base::util::clipped;

const MAX_MESSAGE_CHARS: usize = 2000;

/// `error`, with a last line that names the arguments that would get past it.
pub fn in_own_terms(error: &Error) -> Error {
    let mut message = clipped(&error.to_string(), MAX_MESSAGE_CHARS)
        .replace("`liop describe`", "describe_dataset")
        .replace("`liop discover`", "list_datasets");
    let arguments: Vec<_> = error.hints().iter().filter_map(argument).collect();
    if !arguments.is_empty() {
        message += &format!("\nCall it again with {}", arguments.join(" or "));
    }
    let code = match error.code() {
        Code::Usage => Code::InvalidLogic,
        code => code,
    };
    Error::new(code, message).with_id(error.id())
}

/// The argument of a query that `hint` means, unless only the user or the steward can follow
/// it.
fn argument(hint: &Hint) -> Option<String> {
    let name = match hint.parameter {
        Parameter::Input => "inputs",
        Parameter::Columns => "columns",
        Parameter::Epsilon => "epsilon",
        // The values of these two are written for a command line.
        Parameter::Bounds => return Some("bounds, as { KEY: [LOW, HIGH] }".into()),
        Parameter::Site => return Some("site".into()),
        Parameter::DryRun => "dry_run",
        Parameter::Review => "review",
        Parameter::All => "all_sites",
        Parameter::AllowPartial => "allow_partial",
        _ => return None,
    };
    Some(match &hint.value {
        Some(value) => format!("{name}: {value}"),
        None => name.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hints_become_the_names_of_arguments() {
        let error = Error::usage("choose")
            .hint(Parameter::All)
            .hint_value(Parameter::Site, "PEERID")
            .hint(Parameter::Home);
        let told = in_own_terms(&error).to_string();
        assert_eq!(told, "choose\nCall it again with all_sites or site");
    }
}
