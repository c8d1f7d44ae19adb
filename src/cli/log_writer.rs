//! Where a server's log goes. A reader of stderr that stalls costs lines of the log, and never
//! holds up a query.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;

use tracing_subscriber::fmt::writer::BoxMakeWriter;

const MAX_WAITING_LINES: usize = 1024;
const MAX_LINE_BYTES: usize = 16 << 10;
/// How long the program waits for the last lines to be read before it ends.
const LAST_WAIT: Duration = Duration::from_secs(1);

/// Dropping it waits a moment for the lines that are not yet written.
pub struct Flush(Option<Arc<Queue>>);

struct Queue {
    lines: SyncSender<Message>,
    dropped: Arc<AtomicU64>,
}

enum Message {
    Line(Vec<u8>),
    /// Answered once every line before it is written.
    Flush(SyncSender<()>),
}

/// A writer to stderr that never blocks. Keep the [`Flush`] until the program ends.
pub fn stderr() -> (BoxMakeWriter, Flush) {
    match queue_for_stderr() {
        Some(queue) => (BoxMakeWriter::new(Arc::clone(&queue)), Flush(Some(queue))),
        None => (BoxMakeWriter::new(io::stderr), Flush(None)),
    }
}

/// A regular file has no reader to wait for, so it needs no queue, and a crash loses no line.
fn queue_for_stderr() -> Option<Arc<Queue>> {
    let stderr = stderr_as_file().ok()?;
    if stderr.metadata().ok()?.is_file() {
        return None;
    }
    let (lines, waiting) = sync_channel(MAX_WAITING_LINES);
    let dropped = Arc::new(AtomicU64::new(0));
    let count = Arc::clone(&dropped);
    std::thread::Builder::new()
        .name("log".into())
        .spawn(move || write_all(waiting, stderr, &count))
        .ok()?;
    Some(Arc::new(Queue { lines, dropped }))
}

#[cfg(unix)]
fn stderr_as_file() -> io::Result<File> {
    use std::os::fd::AsFd;

    Ok(io::stderr().as_fd().try_clone_to_owned()?.into())
}

#[cfg(not(unix))]
fn stderr_as_file() -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

fn write_all(waiting: Receiver<Message>, mut stderr: File, dropped: &AtomicU64) {
    while let Ok(first) = waiting.recv() {
        for message in std::iter::once(first).chain(waiting.try_iter()) {
            match message {
                Message::Line(line) => _ = stderr.write_all(&line),
                Message::Flush(done) => _ = done.try_send(()),
            }
        }
        let count = dropped.swap(0, Ordering::Relaxed);
        if count > 0 {
            tracing::warn!("{count} lines of this log were dropped, as nothing was reading it");
        }
    }
}

/// The subscriber writes each line with one call.
impl Write for &Queue {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut line = bytes[..bytes.len().min(MAX_LINE_BYTES)].to_vec();
        if line.len() < bytes.len() {
            line.push(b'\n');
        }
        if self.lines.try_send(Message::Line(line)).is_err() {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Flush {
    fn drop(&mut self) {
        let Some(queue) = &self.0 else { return };
        let (done, written) = sync_channel(1);
        if queue.lines.try_send(Message::Flush(done)).is_ok() {
            _ = written.recv_timeout(LAST_WAIT);
        }
    }
}
