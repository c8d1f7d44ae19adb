//! What each agent has been told, held against the log. An agent whose history was forgotten could
//! subtract a new answer from an old one.

use std::collections::{BTreeMap, HashSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::derived::{Depth, Derived};
use crate::base::error::Result;
use crate::base::keys::{Home, OnDisk};
use crate::base::util::replace_file;
use crate::node::audit::{Folder, Totals};
use crate::node::disclosure::Versions;
use crate::node::disclosure::summary_file::{self, FOLDER};

#[derive(Default)]
pub struct SummariesState {
    fault: Option<String>,
    /// By file, for each that is short or damaged: all that is left of it and all that the log has.
    rebuilt: BTreeMap<String, String>,
    /// One of them comes out shorter than it was.
    is_short: bool,
    /// The log's first entries are not here.
    lacks_parts: bool,
    /// Files that match the rows of a table's versions. Without one, more is withheld, never less.
    damaged_rows: Vec<String>,
}

impl SummariesState {
    pub fn examine(home: &Home, totals: &mut Totals, depth: Depth) -> Result<Self> {
        let folder = home.path(FOLDER);
        let mut state = Self::default();
        for (file, &end) in &totals.summaries {
            if length(&folder.join(file))? < end {
                state.rebuilt.insert(file.clone(), String::new());
            }
        }
        if depth == Depth::Contents {
            state.read_every_file(&folder)?;
        }
        if state.rebuilt.is_empty() && state.damaged_rows.is_empty() {
            return Ok(state);
        }
        state.fault = Some(format!(
            "{} is damaged, or is behind the audit log",
            folder.display()
        ));
        if depth == Depth::Contents {
            state.rebuild(home)?;
            for (file, text) in &state.rebuilt {
                let earlier = totals.summaries.insert(file.clone(), text.len() as u64);
                state.is_short |= earlier > Some(text.len() as u64);
            }
        }
        Ok(state)
    }

    fn read_every_file(&mut self, folder: &Path) -> Result<()> {
        for path in files(folder)? {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if name.ends_with(".rows") && Versions::is_damaged(&path)? {
                self.damaged_rows.push(name.into());
            } else if name.ends_with(".jsonl")
                && !summary_file::read(&path)?
                    .lines()
                    .all(summary_file::is_a_line)
            {
                self.rebuilt.insert(name.into(), String::new());
            }
        }
        Ok(())
    }

    fn rebuild(&mut self, home: &Home) -> Result<()> {
        let mut known = HashSet::new();
        for (file, text) in &mut self.rebuilt {
            let left = summary_file::read(&home.path(FOLDER).join(file))?;
            for line in left.lines().filter(|line| summary_file::is_a_line(line)) {
                *text += &format!("{line}\n");
                known.insert(line.to_owned());
            }
        }
        let log = Folder::of(&home.path(""));
        self.lacks_parts = true;
        // What is wrong with the log itself is told by its own survey.
        let Ok(lines) = log.lines_from(0) else {
            return Ok(());
        };
        for line in lines {
            let Ok(hashed) = line?.parsed else { continue };
            self.lacks_parts &= hashed.entry.seq != 1;
            if let Some(added) = &hashed.entry.event.summaries
                && let Some(text) = self.rebuilt.get_mut(&added.file)
            {
                let lines = String::from_utf8_lossy(&log.fetch(&added.line)?).into_owned();
                for line in lines.lines().filter(|line| !known.contains(*line)) {
                    *text += &format!("{line}\n");
                }
            }
        }
        Ok(())
    }
}

impl Derived for SummariesState {
    fn fault(&self) -> Option<&str> {
        self.fault.as_deref()
    }

    /// A line that a whole log lacks was written just before a crash, and its answer never left.
    fn loss(&self, log_is_complete: bool) -> Option<&'static str> {
        (self.is_short && (self.lacks_parts || !log_is_complete)).then_some(
            "the summaries and parts of the audit log are missing, so an agent's new answers may \
             combine with its old ones",
        )
    }

    fn mend(&mut self, home: &Home, _: &Totals) -> Result<Vec<String>> {
        let Some(fault) = self.fault.take() else {
            return Ok(Vec::new());
        };
        let folder = Home::open(&home.path(FOLDER))?;
        for name in &self.damaged_rows {
            folder.set_aside(name)?;
        }
        for (file, text) in &self.rebuilt {
            let path = folder.path(file);
            replace_file(&path, text.as_bytes()).on_disk("write", &path)?;
        }
        Ok(vec![format!(
            "Found that {fault}. Rebuilt {} of its files, and set {} aside.",
            self.rebuilt.len(),
            self.damaged_rows.len()
        )])
    }
}

fn length(path: &Path) -> Result<u64> {
    match path.metadata() {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(0),
        found => Ok(found.on_disk("read", path)?.len()),
    }
}

fn files(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = match std::fs::read_dir(folder) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.on_disk("read", folder)?,
    };
    entries
        .map(|entry| Ok(entry.on_disk("read", folder)?.path()))
        .collect()
}
