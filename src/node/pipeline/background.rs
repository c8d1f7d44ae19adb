//! Runs logic for the steward to review, one run at a time, and hides how long each takes.
//!
//! Logic could spin for as long as a person's value says, while its agent times other requests to
//! see when a core comes free. So each run keeps a core busy for all the time that it may take.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::base::util::lock;

#[derive(Default)]
pub struct Background {
    turn: Mutex<()>,
    /// The runs that have been started, and have not ended.
    unfinished: AtomicUsize,
    /// When they would all have ended, had each taken its whole time.
    busy_until: Mutex<Option<Instant>>,
}

impl Background {
    /// Starts `run` in its turn. It may take up to `longest`.
    pub fn start(
        self: &Arc<Self>,
        longest: Duration,
        run: impl FnOnce() + Send + 'static,
    ) -> std::io::Result<JoinHandle<()>> {
        let mut until = lock(&self.busy_until);
        let now = Instant::now();
        *until = Some(until.map_or(now, |until| until.max(now)) + longest);
        let unfinished = Unfinished::new(self);
        let thread = std::thread::Builder::new().name("held run".into());
        thread.spawn(move || {
            let background = Arc::downgrade(&unfinished.0);
            {
                let _turn = lock(&unfinished.0.turn);
                run();
            }
            drop(unfinished);
            fill(&background);
        })
    }

    fn has_time_to_fill(&self) -> bool {
        self.unfinished.load(Ordering::SeqCst) == 0
            && lock(&self.busy_until).is_some_and(|until| Instant::now() < until)
    }
}

/// Counts a run until it is dropped, so also if its thread fails.
struct Unfinished(Arc<Background>);

impl Unfinished {
    fn new(background: &Arc<Background>) -> Self {
        background.unfinished.fetch_add(1, Ordering::SeqCst);
        Self(Arc::clone(background))
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        self.0.unfinished.fetch_sub(1, Ordering::SeqCst);
    }
}

/// Works until the time is up, another run takes the core, or the node stops.
fn fill(background: &Weak<Background>) {
    while let Some(background) = background.upgrade() {
        let _turn = lock(&background.turn);
        if !background.has_time_to_fill() {
            return;
        }
        for step in 0..100_000 {
            std::hint::black_box(step);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    #[test]
    fn runs_that_end_at_once_keep_a_thread_at_work_for_all_their_time() {
        let background = Arc::new(Background::default());
        let (began, longest) = (Instant::now(), Duration::from_millis(100));
        let threads = [(); 2].map(|()| background.start(longest, || ()).expect("starts"));
        for thread in threads {
            thread.join().expect("ends");
        }
        assert!(began.elapsed() >= 2 * longest);
    }

    #[test]
    fn a_run_does_not_wait_for_the_time_of_the_last_and_a_stopped_node_fills_none() {
        let background = Arc::new(Background::default());
        let (sender, ended) = channel();
        let mut threads = Vec::new();
        for run in 0..2 {
            let sender = sender.clone();
            let end = move || sender.send(run).expect("sent");
            threads.push(background.start(Duration::from_secs(3600), end));
            assert_eq!(ended.recv(), Ok(run));
        }
        drop(background);
        for thread in threads {
            thread.expect("started").join().expect("ends");
        }
    }
}
