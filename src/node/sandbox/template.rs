//! The near side: the node's handle on a template process and on its children.

use std::collections::VecDeque;
use std::io::{self, IoSlice, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};
use serde::de::DeserializeOwned;

use super::protocol::{Job, READY, SPARES, Setup, WORKER_NAME, receive, send};
use crate::base::error::{Context, Error, Result};
use crate::base::util::lock;

const PATIENCE: Duration = Duration::from_secs(10);
const LOADING_PATIENCE: Duration = Duration::from_secs(120);

pub struct Template {
    process: process::Child,
    control: UnixStream,
    spares: Mutex<VecDeque<(u64, UnixStream)>>,
    numbers: AtomicU64,
}

/// A jailed process that has seen nothing yet. Dropping it kills it.
pub struct Child {
    template: Arc<Template>,
    number: u64,
    socket: UnixStream,
}

/// A socket on which all reading and writing must be over by a deadline.
struct Timed<'a>(&'a UnixStream, Instant);

impl Template {
    pub fn start(program: &Path, setup: &Setup) -> Result<Arc<Self>> {
        let (control, theirs) = UnixStream::pair().context("cannot make a socket pair")?;
        let process = process::Command::new(program)
            .arg0(WORKER_NAME)
            .env_clear()
            .current_dir("/")
            .process_group(0)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .context(format_args!(
                "cannot start the sandbox program {}",
                program.display()
            ))?;
        let mut template = Self {
            process,
            control,
            spares: Mutex::default(),
            numbers: AtomicU64::new(0),
        };
        let mut timed = Timed(&template.control, Instant::now() + LOADING_PATIENCE);
        let greeting =
            send(&mut timed, setup).and_then(|()| receive::<Result<(), String>>(&mut timed, 4096));
        let greeting = greeting.inspect_err(|_| _ = template.process.kill());
        greeting
            .context("the sandbox did not start. A program that embeds a node must call `liop::run_if_worker()` first in `main`")?
            .map_err(|fault| Error::local(format!("the jail cannot be set up: {fault}")))?;
        template
            .control
            .set_write_timeout(Some(PATIENCE))
            .context("cannot set a timeout")?;
        template.refill().context("cannot start a sandbox")?;
        Ok(Arc::new(template))
    }

    /// A fresh child. An error means that the template is of no more use.
    pub fn child(self: &Arc<Self>) -> io::Result<Child> {
        for _ in 0..=SPARES {
            let spare = lock(&self.spares).pop_front();
            let (number, socket) = spare.map_or_else(|| self.fork(), Ok)?;
            let child = Child {
                template: Arc::clone(self),
                number,
                socket,
            };
            if child.is_ready() && is_quiet(&self.control) {
                return Ok(child);
            }
        }
        Err(io::Error::other(
            "its children die before they are jailed; is seccomp available?",
        ))
    }

    fn refill(&self) -> io::Result<()> {
        let mut spares = lock(&self.spares);
        while spares.len() < SPARES {
            spares.push_back(self.fork()?);
        }
        Ok(())
    }

    fn fork(&self) -> io::Result<(u64, UnixStream)> {
        let (ours, theirs) = UnixStream::pair()?;
        let number = self.numbers.fetch_add(1, Ordering::Relaxed);
        self.command(number, &[ControlMessage::ScmRights(&[theirs.as_raw_fd()])])?;
        Ok((number, ours))
    }

    fn command(&self, number: u64, socket: &[ControlMessage]) -> io::Result<()> {
        let bytes = number.to_le_bytes();
        sendmsg::<()>(
            self.control.as_raw_fd(),
            &[IoSlice::new(&bytes)],
            socket,
            MsgFlags::MSG_NOSIGNAL,
            None,
        )?;
        Ok(())
    }
}

/// When its socket closes, as it also does if the node is killed, a template ends its children and leaves.
impl Drop for Template {
    fn drop(&mut self) {
        let _ = self.control.shutdown(Shutdown::Both);
        let _ = self.process.wait();
    }
}

impl Child {
    /// Gives the child its one job. Its reply must come by the deadline, and have at most `limit` bytes.
    pub fn ask<T: DeserializeOwned>(
        self,
        job: &Job,
        deadline: Instant,
        limit: usize,
    ) -> io::Result<T> {
        let mut timed = Timed(&self.socket, deadline);
        send(&mut timed, job)?;
        receive(&mut timed, limit)
    }

    fn is_ready(&self) -> bool {
        let mut greeting = [0];
        Timed(&self.socket, Instant::now() + PATIENCE)
            .read_exact(&mut greeting)
            .is_ok()
            && greeting == [READY]
            && is_quiet(&self.socket)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // If these fail the template is gone, and its children with it.
        let _ = self.template.command(self.number, &[]);
        let _ = self.template.refill();
    }
}

/// Whether the other end has neither spoken nor hung up.
fn is_quiet(socket: &UnixStream) -> bool {
    poll(
        &mut [PollFd::new(socket.as_fd(), PollFlags::POLLIN)],
        PollTimeout::ZERO,
    ) == Ok(0)
}

impl Timed<'_> {
    fn left(&self) -> io::Result<Option<Duration>> {
        let left = self.1.saturating_duration_since(Instant::now());
        if left.is_zero() {
            Err(io::ErrorKind::WouldBlock.into())
        } else {
            Ok(Some(left))
        }
    }
}

impl Read for Timed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // `poll` wakes on time. A socket's own timeout may be late by an eighth.
        let wait =
            PollTimeout::try_from(self.left()?.unwrap_or_default() + Duration::from_micros(999))
                .map_err(io::Error::other)?;
        match poll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)], wait)? {
            0 => Err(io::ErrorKind::WouldBlock.into()),
            _ => self.0.read(buffer),
        }
    }
}

impl Write for Timed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.set_write_timeout(self.left()?)?;
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
