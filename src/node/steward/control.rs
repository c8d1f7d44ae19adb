//! How an action reaches the records: through a running node's control socket, or else directly.
//!
//! A connection carries one line of JSON each way.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;

use super::actions::Action;
use super::granting::revoke_in_file;
use super::records::{Keeper, Records};
use super::register::{Register, never_served};
use super::status::Status;
use crate::base::error::{Code, Context, Error, Result};
use crate::base::keys::{Home, OnDisk};
use crate::base::util::json_text;

const SOCKET: &str = "control.sock";
const MAX_ACTION_BYTES: u64 = 1 << 20;
const MAX_CALLERS: usize = 64;
const PATIENCE: Duration = Duration::from_secs(10);
const OTHER_RELEASE: &str = "the node runs another release of liop; restart it";

type Handler = Arc<dyn Fn(Action) -> Result<Value> + Send + Sync>;

/// Does `action` for the node whose home is `folder`. This blocks.
pub fn act<T: DeserializeOwned>(folder: &Path, action: Action) -> Result<T> {
    // An agent may be allowed before the node first runs.
    let home = if matches!(action, Action::Grant(_)) {
        Home::open(folder)?
    } else {
        Home::at(folder)
    };
    let start = Instant::now();
    loop {
        let reply = match at_socket(&home, std::os::unix::net::UnixStream::connect) {
            Ok(socket) => Some(
                ask(socket, &action)
                    .context("the node broke off; `liop status` shows what holds")??,
            ),
            Err(cause) if is_stopped(&cause) => act_alone(&home, &action)?,
            Err(cause) => return Err(cause).on_disk("reach the node in", folder),
        };
        if let Some(reply) = reply {
            return serde_json::from_value(reply).context(OTHER_RELEASE);
        }
        if start.elapsed() > PATIENCE {
            return Err(Error::local(format!(
                "another process has {} open, and takes no commands; try again shortly",
                folder.display()
            )));
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// Gives nothing while the records are locked, by a node that starts or by another command.
fn act_alone(home: &Home, action: &Action) -> Result<Option<Value>> {
    home.check_owner()?;
    let register = Register::load(home)?;
    if register.is_none() && !matches!(action, Action::Grant(_)) {
        return Err(never_served());
    }
    match (Records::open(home, Keeper::Command), action, register) {
        (Ok(records), ..) => records.act(action.clone()).map(Some),
        (Err(error), ..) if error.code() == Code::Busy => Ok(None),
        (Err(error), Action::Status, Some(register)) => {
            Ok(Some(json!(Status::despite(&error, home, register))))
        }
        (Err(error), Action::Grant(revoke), Some(register)) if !revoke.allowed => {
            revoke_in_file(home, &register, revoke)
                .map_err(|cause| cause.about(format_args!("{} is NOT revoked", revoke.agent)))?;
            tracing::warn!("the revoke is saved, but the node's records do not open: {error}");
            Ok(Some(json!(revoke)))
        }
        (Err(error), ..) => Err(Error::local(format!("nothing was changed: {error}"))),
    }
}

fn is_stopped(cause: &io::Error) -> bool {
    matches!(
        cause.kind(),
        ErrorKind::NotFound | ErrorKind::ConnectionRefused
    )
}

/// Opens the control socket, and gives the task that answers on it. The caller has the records
/// open.
pub fn listen(home: &Home, handler: Handler) -> Result<impl Future<Output = ()> + use<>> {
    let listener = at_socket(home, bind).on_disk("open", &home.path(SOCKET))?;
    Ok(async move {
        let mut callers = JoinSet::new();
        loop {
            tokio::select! {
                accepted = listener.accept(), if callers.len() < MAX_CALLERS => match accepted {
                    Ok((socket, _)) => _ = callers.spawn(answer(socket, Arc::clone(&handler))),
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                },
                Some(_) = callers.join_next() => {}
            }
        }
    })
}

fn bind(path: PathBuf) -> io::Result<UnixListener> {
    _ = fs::remove_file(&path);
    let listener = UnixListener::bind(&path)?;
    fs::set_permissions(&path, Permissions::from_mode(0o600))?;
    Ok(listener)
}

async fn answer(mut socket: UnixStream, handler: Handler) -> io::Result<()> {
    // The file's mode is set a moment after it is made, and may be changed. The kernel's word on
    // the caller is sure.
    if ![nix::unistd::geteuid().as_raw(), 0].contains(&socket.peer_cred()?.uid()) {
        return Ok(());
    }
    let mut line = String::new();
    tokio::time::timeout(
        PATIENCE,
        BufReader::new((&mut socket).take(MAX_ACTION_BYTES)).read_line(&mut line),
    )
    .await??;
    let action = serde_json::from_str(&line).context(OTHER_RELEASE);
    let reply = tokio::task::spawn_blocking(move || handler(action?)).await?;
    tokio::time::timeout(PATIENCE, socket.write_all(json_text(&reply).as_bytes())).await?
}

fn ask(mut socket: std::os::unix::net::UnixStream, action: &Action) -> io::Result<Result<Value>> {
    socket.set_read_timeout((!matches!(action, Action::Reload)).then_some(PATIENCE * 6))?;
    writeln!(socket, "{}", json_text(action))?;
    let mut reply = Vec::new();
    socket.read_to_end(&mut reply)?;
    Ok(serde_json::from_slice(&reply)?)
}

/// A socket's path has at most 107 bytes, so it is named through a descriptor of its folder.
fn at_socket<T>(home: &Home, open: impl FnOnce(PathBuf) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(home.path(""))?;
    open(format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd()).into())
}
