//! The far side: a template process, which only forks, and the children, which do one job each.

use std::collections::HashMap;
use std::io::{self, IoSliceMut, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};

use nix::sys::prctl;
use nix::sys::signal::{Signal, kill};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, fork, getpid, getppid};

use super::habits::Habits;
use super::jail::{self, Cell, Enclosure};
use super::protocol::{
    Command, Ending, Engine, Job, READY, Reply, SPARES, Said, Setup, WORKER_NAME, receive, send,
};
use super::{js, usual, vet, wasm};
use crate::base::error::{Context, Result};
use crate::base::logic::StudyText;
use crate::base::util::json_text;
use crate::study::Program;

/// What a template has made ready.
enum Prepared {
    Vet,
    Script(Box<js::Realm>),
    Module(Box<wasm::Runtime>),
    Split(Box<js::Realm>),
}

/// A [`Command`] as it arrives.
struct Order {
    number: u64,
    socket: Option<UnixStream>,
}

/// Turns this process into a sandbox, never to return, if a [`Node`](crate::Node) started it so.
///
/// A node runs logic in copies of the program that it is part of. So a program that starts a node,
/// or that rehearses a query, calls this first in `main`, before it starts any thread or opens any
/// file.
pub fn run_if_worker() {
    if is_worker() {
        // SAFETY: the node passes its control socket as stdin, which nothing else here uses.
        let control = unsafe { UnixStream::from_raw_fd(0) };
        // The node sees the socket close, and there is nobody else to tell.
        let _ = serve(control);
        jail::leave();
    }
}

pub fn is_worker() -> bool {
    std::env::args_os()
        .next()
        .is_some_and(|name| name == WORKER_NAME)
}

fn serve(mut control: UnixStream) -> io::Result<()> {
    let ready = prepare(&mut control);
    send(
        &mut control,
        &ready.as_ref().map(|_| ()).map_err(ToString::to_string),
    )?;
    let (mut prepared, cell) = ready.map_err(io::Error::other)?;
    let template = getpid();
    let mut children = HashMap::new();
    while let Ok(Some(Order { number, socket })) = next_order(&control) {
        if let Some(child) = children.remove(&number) {
            let ending = end(child);
            if let Some(mut socket) = socket {
                let _ = send(&mut socket, &ending);
            }
            continue;
        }
        let Some(socket) = socket else { continue };
        // Warming up saves time and costs work, so it is left out while runs are in hand.
        let calm = children.len() < SPARES;
        // SAFETY: a template has one thread, so the child inherits no lock that is held.
        match unsafe { fork() } {
            Ok(ForkResult::Parent { child }) => _ = children.insert(number, child),
            Ok(ForkResult::Child) => {
                drop(control);
                let _ = catch_unwind(AssertUnwindSafe(|| {
                    work(socket, template, &cell, &mut prepared, calm)
                }));
                jail::leave();
            }
            Err(_) => {}
        }
    }
    for child in children.into_values() {
        end(child);
    }
    Ok(())
}

fn prepare(control: &mut UnixStream) -> Result<(Prepared, Cell)> {
    let setup: Setup = receive(control, usize::MAX).context("cannot read the setup")?;
    let enclosure = Enclosure::enter(setup.require_landlock)?;
    let prepared = match setup.engine {
        Engine::Vet => usual::vet().map(|()| Prepared::Vet)?,
        Engine::Script => Prepared::Script(Box::new(js::Realm::new(setup.allowance, setup.rows)?)),
        Engine::Split => {
            let realm = js::Realm::for_splitting(setup.allowance, &usual::tree()?)?;
            Prepared::Split(Box::new(realm))
        }
        Engine::Module => Prepared::Module(Box::new(wasm::Runtime::new(
            setup.allowance,
            setup.rows,
            setup.encoding,
        )?)),
    };
    Ok((prepared, enclosure.cell(setup.engine, setup.allowance)?))
}

fn next_order(control: &UnixStream) -> nix::Result<Option<Order>> {
    let mut command = Command::default();
    let mut space = nix::cmsg_space!(i32);
    let mut buffers = [IoSliceMut::new(&mut command)];
    let message = recvmsg::<()>(
        control.as_raw_fd(),
        &mut buffers,
        Some(&mut space),
        MsgFlags::MSG_WAITALL,
    )?;
    let socket = message.cmsgs()?.find_map(|message| match message {
        ControlMessageOwned::ScmRights(descriptors) => {
            // SAFETY: the kernel has just made this descriptor, and nothing else owns it.
            descriptors
                .first()
                .map(|&raw| unsafe { UnixStream::from_raw_fd(raw) })
        }
        _ => None,
    });
    let whole = message.bytes == size_of::<Command>();
    let number = u64::from_le_bytes(command);
    Ok(whole.then_some(Order { number, socket }))
}

/// A child is reaped only here, so its process id cannot have passed to another process.
fn end(child: Pid) -> Ending {
    let _ = kill(child, Signal::SIGKILL);
    match waitpid(child, None) {
        Ok(WaitStatus::Signaled(_, jail::ABORTED, _)) => Ending::Exhausted,
        _ => Ending::Crashed,
    }
}

fn work(
    mut socket: UnixStream,
    template: Pid,
    cell: &Cell,
    prepared: &mut Prepared,
    calm: bool,
) -> io::Result<()> {
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    if getppid() != template {
        return Ok(());
    }
    cell.enter().map_err(io::Error::other)?;
    match prepared {
        Prepared::Script(realm) | Prepared::Split(realm) if calm => realm.warm_up(),
        Prepared::Vet if calm => _ = usual::vet(),
        _ => {}
    }
    socket.write_all(&[READY])?;
    let done = match (receive(&mut socket, usize::MAX)?, prepared) {
        (Job::Probe, _) => send(&mut socket, &jail::probe()),
        (
            Job::VetScript {
                code,
                schema,
                inputs,
                columns,
            },
            Prepared::Vet,
        ) => {
            let verdict = vet::script(
                &code,
                &serde_json::from_str(&schema)?,
                &serde_json::from_str(&inputs)?,
                columns,
            );
            send(&mut socket, &serde_json::to_string(&verdict)?)
        }
        (
            Job::CompileStudy {
                kind,
                text,
                shape,
                inputs,
            },
            Prepared::Vet,
        ) => {
            let study = StudyText {
                kind: &kind,
                text: &text,
            };
            let shape = serde_json::from_str(&shape)?;
            let program = Program::compile(study, &shape, &serde_json::from_str(&inputs)?);
            send(&mut socket, &serde_json::to_string(&program)?)
        }
        (Job::VetModule(module), Prepared::Vet) => send(
            &mut socket,
            &wasm::compile(&module).map_err(|error| json_text(&error)),
        ),
        (Job::Run(run), Prepared::Script(realm)) => send(&mut socket, &realm.run(run)),
        (Job::Run(run), Prepared::Module(runtime)) => {
            let reply = Reply {
                ran: runtime.run(run),
                departed: Habits::default(),
            };
            send(&mut socket, &reply)
        }
        (Job::Run(run), Prepared::Split(realm)) => {
            let (lent, reply) = js::connected(socket, || realm.run(run));
            socket = lent.ok_or(io::ErrorKind::NotConnected)?;
            send(&mut socket, &Said::End(reply.ran))
        }
        _ => Ok(()),
    };
    // Closing is one of the calls that the cell denies.
    std::mem::forget(socket);
    done
}
