//! Hands each warning that the crate logs to the call that caused it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

/// Python takes them ten times a second. Past this, the newest are dropped.
const MAX_LINES: usize = 1024;

tokio::task_local! {
    static LINES: Lines;
}

#[derive(Clone, Default)]
pub struct Lines(Arc<Mutex<Vec<Line>>>);

pub struct Line {
    pub is_of_a_wait: bool,
    pub text: String,
}

struct ToCaller;

pub fn start() {
    let warnings = Targets::new().with_target("liop", Level::WARN);
    let log = tracing_subscriber::registry().with(warnings).with(ToCaller);
    // This library has its own copy of `tracing`, so only an earlier import can have set one.
    _ = tracing::subscriber::set_global_default(log);
}

impl Lines {
    /// `work`, with what it logs kept here.
    pub fn of<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        LINES.scope(self.clone(), work)
    }

    pub fn take(&self) -> Vec<Line> {
        std::mem::take(&mut self.lock())
    }

    fn push(&self, line: Line) {
        let mut lines = self.lock();
        if lines.len() < MAX_LINES {
            lines.push(line);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Line>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<S: Subscriber> Layer<S> for ToCaller {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn std::fmt::Debug| {
            if field.name() == "message" {
                text = format!("{value:?}");
            }
        });
        let is_of_a_wait = event.metadata().target() == liop::embedded::WAITING;
        _ = LINES.try_with(|lines| lines.push(Line { is_of_a_wait, text }));
    }
}
