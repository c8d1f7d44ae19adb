//! Tells the steward, through a command or a webhook, that something waits for review.
//!
//! A query only wakes this task, and never waits for it. The message holds a count and the node's
//! PeerID: nothing that an agent wrote, and nothing that a run gave.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::FutureExt;
use libp2p::PeerId;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde::Serialize;

use super::config::NotifySettings;
use super::steward::Records;
use crate::base::error::{Context, Error, Result, blocking};
use crate::base::util::{json_text, lock};

/// By then the agent has its reply, and queries that came together make one message.
const DELAY: Duration = Duration::from_secs(1);
const TIME_LIMIT: Duration = Duration::from_secs(10);
const POLL_EVERY: Duration = Duration::from_millis(20);

pub struct Notifier {
    settings: NotifySettings,
    node: PeerId,
    /// Why the last message was not delivered.
    failure: Mutex<Option<Error>>,
}

#[derive(Serialize)]
struct Message {
    /// The key that chat services read.
    text: String,
    waiting: usize,
    node: PeerId,
}

impl Notifier {
    pub fn new(settings: NotifySettings, node: PeerId) -> Self {
        Self {
            settings,
            node,
            failure: Mutex::default(),
        }
    }

    /// For the node's health. It does not show the webhook's URL, which may hold a secret.
    pub fn problem(&self) -> Option<String> {
        let failure = lock(&self.failure).clone()?;
        Some(format!(
            "The steward could not be told that something waits: {failure}. Check [node.notify] \
             in the config."
        ))
    }

    /// Sends a message for what waits now, and then whenever more comes. One that fails is sent
    /// again after each pause, for as long as something waits.
    pub async fn stay(self: Arc<Self>, records: Arc<Records>) {
        if self.settings.command.is_empty() && self.settings.webhook.is_none() {
            return;
        }
        loop {
            // The queue's lock is held while it is written to disk.
            let queue = Arc::clone(&records);
            let waiting = blocking(move || Ok(queue.approvals.waiting().len())).await;
            if let Ok(waiting @ 1..) = waiting {
                let notifier = Arc::clone(&self);
                let sent = blocking(move || notifier.send(waiting)).await;
                *lock(&self.failure) = sent.err();
                let problem = self.problem();
                if let Some(problem) = &problem {
                    tracing::warn!("{problem}");
                }
                tokio::time::sleep(Duration::from_secs(self.settings.pause_seconds)).await;
                if problem.is_some() {
                    continue;
                }
            }
            records.approvals.arrival.notified().await;
            tokio::time::sleep(DELAY).await;
            // What came during the delay is in the next count, and needs no message of its own.
            _ = records.approvals.arrival.notified().now_or_never();
        }
    }

    fn send(&self, waiting: usize) -> Result<()> {
        let node = self.node;
        let subject = match waiting {
            1 => "1 query waits".into(),
            many => format!("{many} queries wait"),
        };
        let message = Message {
            text: format!("{subject} for your review at the liop node {node}."),
            waiting,
            node,
        };
        let ran = match self.settings.command.split_first() {
            Some((program, arguments)) => run(program, arguments, &message),
            None => Ok(()),
        };
        if let Some(url) = &self.settings.webhook {
            post(url, &message)?;
        }
        ran
    }
}

fn run(program: &str, arguments: &[String], message: &Message) -> Result<()> {
    let mut child = Command::new(program)
        .args(arguments)
        .env("LIOP_MESSAGE", &message.text)
        .env("LIOP_WAITING", message.waiting.to_string())
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .context("the command did not start")?;
    if let Some(mut stdin) = child.stdin.take() {
        // One line fits in any pipe, and the command need not read it.
        _ = writeln!(stdin, "{}", message.text);
    }
    finish(child)
}

fn finish(mut child: Child) -> Result<()> {
    let start = Instant::now();
    while start.elapsed() < TIME_LIMIT {
        match child.try_wait().context("the command was lost")? {
            Some(status) if status.success() => return Ok(()),
            Some(status) => return Err(Error::local(format!("the command ended with {status}"))),
            None => std::thread::sleep(POLL_EVERY),
        }
    }
    _ = killpg(Pid::from_raw(child.id().cast_signed()), Signal::SIGKILL);
    _ = child.kill();
    _ = child.wait();
    Err(Error::local(format!(
        "the command was stopped after {} seconds",
        TIME_LIMIT.as_secs()
    )))
}

/// A redirect is not followed: it could lead to a host that nobody named.
fn post(url: &str, message: &Message) -> Result<()> {
    let client = ureq::builder().timeout(TIME_LIMIT).redirects(0).build();
    let request = client.post(url).set("content-type", "application/json");
    let status = match request.send_string(&json_text(message)) {
        Ok(response) => response.status(),
        Err(ureq::Error::Status(status, _)) => status,
        Err(ureq::Error::Transport(cause)) => {
            let kind = cause.kind();
            return Err(Error::local(format!(
                "the webhook was not reached ({kind})"
            )));
        }
    };
    if (200..300).contains(&status) {
        Ok(())
    } else {
        Err(Error::local(format!("the webhook answered {status}")))
    }
}
