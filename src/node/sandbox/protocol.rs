//! What the node, a template and a child say to each other.

use std::io::{self, Read, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::habits::Habits;
use crate::base::logic::Encoding;
use crate::node::table::Frame;

/// The name under which a template is started.
pub const WORKER_NAME: &str = "liop-worker";
/// Children that wait, already forked and jailed.
pub const SPARES: usize = 2;
/// A child sends this once it is jailed.
pub const READY: u8 = b'!';
/// A command to a template is a child's number. A new number, with a socket, starts that child.
/// A known number ends it, and if a socket comes too, the child's [`Ending`] is sent on that.
pub type Command = [u8; 8];

/// What a template holds for its children.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub engine: Engine,
    pub allowance: Allowance,
    pub require_landlock: bool,
    pub rows: Option<Frame>,
    /// How a module reads those rows.
    pub encoding: Encoding,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Engine {
    /// Parses and compiles. It never holds a row.
    Vet,
    Script,
    Module,
    /// Runs JavaScript on the answers to plans. It never holds a row either.
    Split,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Allowance {
    pub time_ms: u64,
    pub heap_bytes: u64,
    pub fuel: u64,
}

#[derive(Serialize, Deserialize)]
pub enum Job {
    /// Try what the jail must deny, and list whatever worked.
    Probe,
    /// The schema and the inputs are JSON.
    VetScript {
        code: String,
        schema: String,
        inputs: String,
        columns: Option<Vec<usize>>,
    },
    VetModule(ByteBuf),
    /// The shape and the inputs are JSON.
    CompileStudy {
        kind: String,
        text: String,
        shape: String,
        inputs: String,
    },
    Run(Run),
}

#[derive(Serialize, Deserialize)]
pub struct Run {
    pub guest: Guest,
    pub inputs: String,
    pub seed: [u8; 32],
    /// Unless the template has them.
    pub rows: Option<Frame>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Guest {
    Script {
        /// As vetting wrote it out.
        code: String,
        /// The table's columns that the rows lack.
        absent: Vec<String>,
        /// The habits that this run does without.
        watched: Habits,
    },
    /// Both are JSON.
    Split {
        tree: String,
        /// The names and types of the charged columns.
        table: String,
    },
    Module {
        compiled: ByteBuf,
        encoding: Encoding,
        environment: Vec<(String, String)>,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Reply {
    pub ran: Ran,
    /// The watched habits in which the run departed from JavaScript.
    pub departed: Habits,
}

/// What a child of [`Engine::Split`] says. The node answers a question with JSON.
#[derive(Serialize, Deserialize)]
pub enum Said {
    Question(String),
    End(Ran),
}

#[derive(Serialize, Deserialize)]
pub struct Ran {
    /// JSON text, or a fault and its description.
    pub output: Result<String, (Fault, String)>,
    pub fuel: u64,
    pub console: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fault {
    Failed,
    Limit,
    Egress,
    /// The engine broke, whatever the logic did.
    Crashed,
    /// The logic needs locale data that the node lacks.
    Locale,
}

/// How a child that gave no reply came to its end.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Ending {
    /// It aborted, as it does when it is denied memory or stack.
    Exhausted,
    Crashed,
}

impl Engine {
    pub fn serves_every_table(self) -> bool {
        matches!(self, Self::Vet | Self::Split)
    }
}

pub fn send(stream: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut bytes = postcard::to_extend(message, vec![0; 8]).map_err(io::Error::other)?;
    let length = bytes.len() as u64 - 8;
    bytes[..8].copy_from_slice(&length.to_le_bytes());
    stream.write_all(&bytes)
}

pub fn receive<T: DeserializeOwned>(stream: &mut impl Read, limit: usize) -> io::Result<T> {
    let mut length = [0; 8];
    stream.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    if length > limit as u64 {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let mut bytes = vec![0; length as usize];
    stream.read_exact(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}
