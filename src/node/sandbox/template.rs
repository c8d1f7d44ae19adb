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
use nix::sys::signal::{Signal, killpg};
use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};
use nix::unistd::Pid;
use serde::de::DeserializeOwned;

use super::protocol::{Ending, Job, READY, SPARES, Setup, WORKER_NAME, receive, send};
use crate::base::error::{Context, Error, Result};
use crate::base::util::lock;

const PATIENCE: Duration = Duration::from_secs(10);
const LOADING_PATIENCE: Duration = Duration::from_secs(120);
const LEAVING_PATIENCE: Duration = Duration::from_secs(2);

pub struct Template {
    process: process::Child,
    control: UnixStream,
    spares: Mutex<VecDeque<Spare>>,
    numbers: AtomicU64,
}

/// A jailed process that has seen nothing yet. Dropping it kills it.
pub struct Child {
    template: Arc<Template>,
    number: u64,
    socket: UnixStream,
}

/// Why a child gave no reply.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Silence {
    Late,
    TooLong,
    /// It ran out of memory or of stack.
    Exhausted,
    Crashed,
}

/// A child that the template was told to fork.
struct Spare {
    number: u64,
    socket: UnixStream,
}

/// A socket on which all reading and writing must be over by a deadline.
struct Timed<'a> {
    socket: &'a UnixStream,
    deadline: Instant,
}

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
        let template = Self {
            process,
            control,
            spares: Mutex::default(),
            numbers: AtomicU64::new(0),
        };
        let mut timed = Timed::within(&template.control, LOADING_PATIENCE);
        send(&mut timed, setup)
            .and_then(|()| receive::<Result<(), String>>(&mut timed, 4096))
            .inspect_err(|_| template.signal(Signal::SIGKILL))
            .context(
                "the sandbox did not start. A program that embeds a node must call \
                 `liop::run_if_worker()` first in `main`",
            )?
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
        // A stopped child would use up the time of the logic that it is given.
        self.signal(Signal::SIGCONT);
        let deadline = Instant::now() + PATIENCE;
        for _ in 0..=SPARES {
            let spare = lock(&self.spares).pop_front();
            let spare = spare.map_or_else(|| self.fork(), Ok)?;
            let child = Child {
                template: Arc::clone(self),
                number: spare.number,
                socket: spare.socket,
            };
            if child.is_ready(deadline) && is_quiet(&self.control) {
                return Ok(child);
            }
        }
        Err(io::Error::other(
            "its children die or hang before they are jailed; is seccomp available?",
        ))
    }

    /// Signals the template and its children. It is reaped only on drop, so the group is its own.
    fn signal(&self, signal: Signal) {
        let _ = killpg(Pid::from_raw(self.process.id() as i32), signal);
    }

    fn refill(&self) -> io::Result<()> {
        let mut spares = lock(&self.spares);
        while spares.len() < SPARES {
            spares.push_back(self.fork()?);
        }
        Ok(())
    }

    fn fork(&self) -> io::Result<Spare> {
        let number = self.numbers.fetch_add(1, Ordering::Relaxed);
        let socket = self.command_with_socket(number)?;
        Ok(Spare { number, socket })
    }

    fn command_with_socket(&self, number: u64) -> io::Result<UnixStream> {
        let (ours, theirs) = UnixStream::pair()?;
        self.command(number, &[ControlMessage::ScmRights(&[theirs.as_raw_fd()])])?;
        Ok(ours)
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

/// When its socket closes, as it also does if the node is killed, a template reaps its children and
/// leaves. One that does not is killed.
impl Drop for Template {
    fn drop(&mut self) {
        self.signal(Signal::SIGCONT);
        let _ = self.control.shutdown(Shutdown::Write);
        let _ = Timed::within(&self.control, LEAVING_PATIENCE).read(&mut [0]);
        self.signal(Signal::SIGKILL);
        let _ = self.process.wait();
    }
}

impl Child {
    /// Gives the child its one job. Its reply must come by the deadline, in at most `limit` bytes.
    pub fn ask<T: DeserializeOwned>(
        self,
        job: &Job,
        deadline: Instant,
        limit: usize,
    ) -> Result<T, Silence> {
        self.exchange(job, deadline, limit)
    }

    /// Sends the child a message, and gives the next that it sends.
    pub fn exchange<T: DeserializeOwned>(
        &self,
        message: &impl serde::Serialize,
        deadline: Instant,
        limit: usize,
    ) -> Result<T, Silence> {
        let mut timed = self.timed(deadline);
        let reply = send(&mut timed, message).and_then(|()| receive(&mut timed, limit));
        reply.map_err(|cause| match cause.kind() {
            io::ErrorKind::WouldBlock => Silence::Late,
            io::ErrorKind::FileTooLarge => Silence::TooLong,
            _ => match self.ending(deadline) {
                Ok(Ending::Exhausted) => Silence::Exhausted,
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => Silence::Late,
                Ok(Ending::Crashed) | Err(_) => Silence::Crashed,
            },
        })
    }

    /// Only the template, as its parent, can tell how a child ended.
    fn ending(&self, deadline: Instant) -> io::Result<Ending> {
        let socket = &self.template.command_with_socket(self.number)?;
        receive(&mut Timed { socket, deadline }, 8)
    }

    fn is_ready(&self, deadline: Instant) -> bool {
        let mut greeting = [0];
        let greeted = self.timed(deadline).read_exact(&mut greeting);
        greeted.is_ok() && greeting == [READY] && is_quiet(&self.socket)
    }

    fn timed(&self, deadline: Instant) -> Timed<'_> {
        Timed {
            socket: &self.socket,
            deadline,
        }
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
    let mut watched = [PollFd::new(socket.as_fd(), PollFlags::POLLIN)];
    poll(&mut watched, PollTimeout::ZERO) == Ok(0)
}

impl<'a> Timed<'a> {
    fn within(socket: &'a UnixStream, patience: Duration) -> Self {
        Self {
            socket,
            deadline: Instant::now() + patience,
        }
    }

    fn left(&self) -> io::Result<Duration> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        Ok(left)
    }
}

impl Read for Timed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // `poll` wakes on time. A socket's own timeout may be late by an eighth.
        let wait = self.left()? + Duration::from_micros(999);
        let wait = PollTimeout::try_from(wait).map_err(io::Error::other)?;
        let mut watched = [PollFd::new(self.socket.as_fd(), PollFlags::POLLIN)];
        if poll(&mut watched, wait)? == 0 {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        self.socket.read(buffer)
    }
}

impl Write for Timed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.socket.set_write_timeout(Some(self.left()?))?;
        self.socket.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
