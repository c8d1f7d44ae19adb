//! The walls: Landlock around a template and all it forks; rlimits and seccomp around each child.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use landlock::{ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetStatus};
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use nix::unistd::{ForkResult, fork};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::protocol::{Allowance, Engine};
use crate::base::error::{Context, Error, Result};

/// Address space that a child may use beyond its heap: its stack, and for WebAssembly the guard regions.
const STACK_ROOM: u64 = 32 << 20;
const GUARD_ROOM: u64 = 20 << 30;

/// A template that can open no file.
pub struct Enclosure {
    status: File,
}

/// What each child of a template is put under.
pub struct Cell {
    limits: [(Resource, u64); 5],
    filter: BpfProgram,
}

impl Enclosure {
    pub fn enter(require_landlock: bool) -> Result<Self> {
        // SAFETY: nothing in this process owns a descriptor above 2 yet; any that is open was inherited.
        let closed = unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
        nix::errno::Errno::result(closed).context("close_range failed, which needs Linux 5.9")?;
        let status = File::open("/proc/self/status").context("/proc is not mounted")?;
        setrlimit(Resource::RLIMIT_CORE, 0, 0).context("cannot turn off core dumps")?;
        prctl::set_dumpable(false).context("cannot turn off core dumps")?;
        let nothing = Ruleset::default()
            .handle_access(AccessFs::from_all(ABI::V5))
            .and_then(|rules| rules.handle_access(AccessNet::from_all(ABI::V5)));
        let applied = nothing
            .and_then(|rules| rules.create()?.restrict_self())
            .context("Landlock failed")?;
        if applied.ruleset == RulesetStatus::NotEnforced && require_landlock {
            return Err(Error::local(
                "this kernel has no Landlock. Use Linux 5.13 or later with it enabled, or set `require_landlock = false` under [node] to rely on seccomp alone",
            ));
        }
        Ok(Self { status })
    }

    /// The cell for children, whose heap comes on top of all that the template holds by now.
    pub fn cell(self, engine: Engine, allowance: Allowance) -> Result<Cell> {
        let mut status = [0; 4096];
        let length = self
            .status
            .read_at(&mut status, 0)
            .context("cannot read /proc/self/status")?;
        let status = String::from_utf8_lossy(&status[..length]);
        let size = |key: &str| {
            let kilobytes = status.lines().find_map(|line| {
                line.strip_prefix(key)?
                    .trim_end_matches("kB")
                    .trim()
                    .parse::<u64>()
                    .ok()
            });
            kilobytes
                .map(|size| size << 10)
                .ok_or_else(|| Error::local(format!("/proc/self/status has no {key}")))
        };
        let (heap, room) = match engine {
            // Wasmtime bounds the guest's own memory. This leaves room for its rows and its code.
            Engine::Module => (3 * allowance.heap_bytes + (512 << 20), GUARD_ROOM),
            _ => (allowance.heap_bytes, STACK_ROOM),
        };
        let limits = [
            (Resource::RLIMIT_DATA, size("VmData:")? + heap),
            (Resource::RLIMIT_AS, size("VmSize:")? + heap + room),
            (Resource::RLIMIT_CPU, allowance.time_ms / 1000 + 10),
            (Resource::RLIMIT_FSIZE, 0),
            (Resource::RLIMIT_NOFILE, 0),
        ];
        Ok(Cell {
            limits,
            filter: filter(engine == Engine::Module).context("cannot build the seccomp filter")?,
        })
    }
}

impl Cell {
    pub fn enter(&self) -> Result<()> {
        for (resource, limit) in self.limits {
            let limit = getrlimit(resource).map_or(limit, |(_, hard)| hard.min(limit));
            setrlimit(resource, limit, limit).context("cannot set an rlimit")?;
        }
        seccompiler::apply_filter(&self.filter).context("seccomp is not available")
    }
}

/// Allows memory, the descriptor that the child already has, and leaving. Only WebAssembly gets executable memory.
fn filter(executable: bool) -> Result<BpfProgram, seccompiler::BackendError> {
    let plain = [
        libc::SYS_recvfrom,
        libc::SYS_sendto,
        libc::SYS_brk,
        libc::SYS_munmap,
        libc::SYS_mremap,
        libc::SYS_madvise,
        libc::SYS_futex,
        libc::SYS_getrandom,
        libc::SYS_clock_gettime,
        libc::SYS_sigaltstack,
        // Without this a child that crashes could not die of its signal, and would spin until its deadline.
        libc::SYS_rt_sigaction,
        libc::SYS_rt_sigprocmask,
        libc::SYS_rt_sigreturn,
        libc::SYS_membarrier,
        libc::SYS_exit_group,
    ];
    let mut rules: BTreeMap<_, _> = plain.into_iter().map(|call| (call, Vec::new())).collect();
    let lacks = |argument, bits: i32| {
        SeccompCondition::new(
            argument,
            SeccompCmpArgLen::Dword,
            SeccompCmpOp::MaskedEq(bits as u64),
            0,
        )
    };
    let protection = || lacks(2, if executable { 0 } else { libc::PROT_EXEC });
    // Shared and stack-like mappings would escape the heap limit.
    let private = lacks(3, libc::MAP_SHARED | libc::MAP_GROWSDOWN)?;
    rules.insert(
        libc::SYS_mmap,
        vec![SeccompRule::new(vec![protection()?, private])?],
    );
    rules.insert(
        libc::SYS_mprotect,
        vec![SeccompRule::new(vec![protection()?])?],
    );
    let denied = SeccompAction::Errno(libc::EPERM as u32);
    SeccompFilter::new(
        rules,
        denied,
        SeccompAction::Allow,
        std::env::consts::ARCH.try_into()?,
    )?
    .try_into()
}

/// Tries what a child must not be able to do, and names whatever the seccomp filter did not deny.
pub fn probe() -> Vec<String> {
    // SAFETY: this process has one thread, and a new process would leave at once.
    let forked = unsafe { fork() };
    if let Ok(ForkResult::Child) = forked {
        leave();
    }
    let attempts = [
        ("open a file", File::open("/").err()),
        (
            "open a socket",
            socket(
                AddressFamily::Inet,
                SockType::Stream,
                SockFlag::empty(),
                None,
            )
            .err()
            .map(io::Error::from),
        ),
        ("start a process", forked.err().map(io::Error::from)),
        (
            "see the environment",
            std::env::vars_os()
                .next()
                .is_none()
                .then(|| io::Error::from_raw_os_error(libc::EPERM)),
        ),
    ];
    let denied = |error: &Option<io::Error>| {
        error.as_ref().and_then(io::Error::raw_os_error) == Some(libc::EPERM)
    };
    attempts
        .into_iter()
        .filter(|(_, error)| !denied(error))
        .map(|(what, _)| what.into())
        .collect()
}

/// Ends this process without running any destructor, which would only cost time.
pub fn leave() -> ! {
    // SAFETY: `_exit` takes no pointer and does not return.
    unsafe { libc::_exit(0) }
}
