//! `[node.notify]`: how the steward is told that something waits for review.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};

const LONGEST_PAUSE_SECONDS: u64 = 86_400;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct NotifySettings {
    /// A program and its arguments. No shell reads them.
    pub command: Vec<String>,
    pub webhook: Option<String>,
    /// The least time between two messages.
    pub pause_seconds: u64,
}

impl NotifySettings {
    /// A program with a `/` in its name is found from `folder`, and any other on the `PATH`.
    pub(super) fn under(mut self, folder: &Path) -> Self {
        if let Some(program) = self.command.first_mut().filter(|name| name.contains('/')) {
            *program = folder.join(&program).display().to_string();
        }
        self
    }

    pub(super) fn check(&self) -> Result<()> {
        if !(1..=LONGEST_PAUSE_SECONDS).contains(&self.pause_seconds) {
            return Err(Error::local(format!(
                "in [node.notify], `pause_seconds` must be from 1 to {LONGEST_PAUSE_SECONDS}"
            )));
        }
        if self.webhook.as_deref().is_some_and(|url| !is_safe(url)) {
            return Err(Error::local(
                "in [node.notify], `webhook` must be an https URL, or an http URL on loopback",
            ));
        }
        Ok(())
    }
}

impl Default for NotifySettings {
    fn default() -> Self {
        Self {
            command: Vec::new(),
            webhook: None,
            pause_seconds: 60,
        }
    }
}

fn is_safe(url: &str) -> bool {
    ureq::post(url).request_url().is_ok_and(|url| {
        let is_loopback = ["localhost", "127.0.0.1", "[::1]"].contains(&url.host());
        url.scheme() == "https" || (url.scheme() == "http" && is_loopback)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_webhook_is_https_or_on_loopback() {
        assert!(is_safe("https://chat.example/hook") && is_safe("http://127.0.0.1:9/hook"));
        for url in [
            "http://chat.example/",
            "ftp://localhost/",
            "chat.example",
            "",
        ] {
            assert!(!is_safe(url), "{url}");
        }
    }
}
