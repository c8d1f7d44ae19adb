//! The forms that were sent lately. A double-click sends a form twice, and it must count once.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::fields::Fields;
use crate::base::error::Result;
use crate::base::util::{json_text, lock, sha256_hex};

const MAX_REMEMBERED: usize = 256;
/// After this long, the same form from the same page is meant again.
const SAME_PRESS: Duration = Duration::from_secs(10);

/// Oldest first.
#[derive(Default)]
pub struct Submissions(Mutex<VecDeque<Arc<Submission>>>);

struct Submission {
    key: String,
    /// Locked while the change is made, so that its twin waits for it.
    done: Mutex<Option<Done>>,
}

struct Done {
    at: Instant,
    words: String,
}

impl Submissions {
    /// Makes a change, unless these very fields have just made it. They include a number that is
    /// new on each page. Gives the key of the [`outcome`](Self::outcome).
    pub fn once(&self, fields: &Fields, change: impl FnOnce() -> Result<String>) -> Result<String> {
        let submission = self.find_or_add(&sha256_hex(json_text(fields))[..16]);
        let mut done = lock(&submission.done);
        if done
            .as_ref()
            .is_none_or(|done| done.at.elapsed() > SAME_PRESS)
        {
            *done = Some(Done {
                words: change()?,
                at: Instant::now(),
            });
        }
        Ok(submission.key.clone())
    }

    /// What was done. It is kept here, so that no address can put words on a page.
    pub fn outcome(&self, key: &str) -> Option<String> {
        let submission = lock(&self.0).iter().find(|own| own.key == key).cloned()?;
        lock(&submission.done)
            .as_ref()
            .map(|done| done.words.clone())
    }

    fn find_or_add(&self, key: &str) -> Arc<Submission> {
        let mut all = lock(&self.0);
        if let Some(found) = all.iter().find(|own| own.key == key) {
            return Arc::clone(found);
        }
        if all.len() == MAX_REMEMBERED {
            all.pop_front();
        }
        let submission = Arc::new(Submission {
            key: key.into(),
            done: Mutex::default(),
        });
        all.push_back(Arc::clone(&submission));
        submission
    }
}
