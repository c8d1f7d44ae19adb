//! Puts the doubts about a table to the steward.

use std::io::{IsTerminal, stdin};

use crate::base::error::{Context, Result};
use crate::node::config::DatasetSettings;
use crate::node::sources::{Doubt, stop_on};

/// Adds the steward's answers to `dataset`. It fails with all the doubts if nobody is there to
/// ask, or if the table must be mended first.
pub fn ask(doubts: &[Doubt], dataset: &mut DatasetSettings) -> Result<()> {
    if !stdin().is_terminal() || doubts.iter().any(|doubt| doubt.answers.is_empty()) {
        return stop_on(doubts);
    }
    for (at, doubt) in doubts.iter().enumerate() {
        eprintln!("\nQuestion {} of {}, about {doubt}", at + 1, doubts.len());
        for (number, answer) in (1..).zip(&doubt.answers) {
            eprintln!("  {number}. {answer}");
        }
        let Some(choice) = choose(doubt.answers.len())? else {
            return stop_on(&doubts[at..]);
        };
        for setting in &doubt.answers[choice].settings {
            dataset.set(&setting.to_string())?;
        }
    }
    Ok(())
}

/// The position of one of `count` answers, or none if the steward gives up.
fn choose(count: usize) -> Result<Option<usize>> {
    loop {
        eprint!("Type a number from 1 to {count}, or q to stop: ");
        let mut line = String::new();
        let read = stdin()
            .read_line(&mut line)
            .context("cannot read the answer")?;
        if read == 0 || line.trim() == "q" {
            return Ok(None);
        }
        if let Ok(number @ 1..) = line.trim().parse::<usize>()
            && number <= count
        {
            return Ok(Some(number - 1));
        }
    }
}
