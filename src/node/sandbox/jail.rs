//! The walls: Landlock around a template and all it forks; rlimits and seccomp around each child.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;

use landlock::{ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetStatus};
use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use nix::unistd::{ForkResult, fork};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

use super::protocol::{Allowance, Engine};
use crate::base::error::{Context, Error, Result};

/// The signal of which a child dies when it aborts.
pub const ABORTED: Signal = Signal::SIGSYS;
/// Address space that a child may use beyond its heap: its stack, or WebAssembly's guard regions.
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
        // SAFETY: nothing in this process owns a descriptor above 2 yet. Any was inherited.
        let closed = unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
        Errno::result(closed).context("close_range failed, which needs Linux 5.9")?;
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
                "this kernel has no Landlock. Use Linux 5.13 or later with it enabled, or set \
                 `require_landlock = false` under [node] to rely on seccomp alone",
            ));
        }
        Ok(Self { status })
    }

    /// The cell for children, whose heap comes on top of all that the template holds by now.
    pub fn cell(mut self, engine: Engine, allowance: Allowance) -> Result<Cell> {
        // The sizes come after the user's groups, of which there may be thousands.
        let mut status = Vec::new();
        self.status
            .read_to_end(&mut status)
            .context("cannot read /proc/self/status")?;
        let status = String::from_utf8_lossy(&status);
        let (heap, room) = match engine {
            // Wasmtime bounds the guest's own memory. This leaves room for its rows and its code.
            Engine::Module => (3 * allowance.heap_bytes + (512 << 20), GUARD_ROOM),
            _ => (allowance.heap_bytes, STACK_ROOM),
        };
        let limits = [
            (Resource::RLIMIT_DATA, size(&status, "VmData:")? + heap),
            (Resource::RLIMIT_AS, size(&status, "VmSize:")? + heap + room),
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

/// Allows memory, the descriptor that the child already has, and leaving. Only WebAssembly gets
/// executable memory.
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
        // Without this a child that crashes could not die of its signal, and would spin.
        libc::SYS_rt_sigaction,
        libc::SYS_rt_sigprocmask,
        libc::SYS_rt_sigreturn,
        libc::SYS_membarrier,
        libc::SYS_exit_group,
    ];
    let mut rules: BTreeMap<_, _> = plain.into_iter().map(|call| (call, Vec::new())).collect();
    let barred = if executable { 0 } else { libc::PROT_EXEC };
    // Shared and stack-like mappings would escape the heap limit.
    let private = lacks(3, libc::MAP_SHARED | libc::MAP_GROWSDOWN)?;
    rules.insert(
        libc::SYS_mmap,
        vec![SeccompRule::new(vec![lacks(2, barred)?, private])?],
    );
    rules.insert(
        libc::SYS_mprotect,
        vec![SeccompRule::new(vec![lacks(2, barred)?])?],
    );
    let denied = SeccompAction::Errno(libc::EPERM as u32);
    let arch = std::env::consts::ARCH.try_into()?;
    let walls = SeccompFilter::new(rules, denied, SeccompAction::Allow, arch)?;
    Ok([on_abort(), walls.try_into()?].concat())
}

/// That an argument of a call has none of `bits`.
fn lacks(argument: u8, bits: i32) -> Result<SeccompCondition, seccompiler::BackendError> {
    let test = SeccompCmpOp::MaskedEq(bits as u64);
    SeccompCondition::new(argument, SeccompCmpArgLen::Dword, test, 0)
}

/// Ends a child that calls `abort` with [`ABORTED`]. If its `tgkill` were only denied, `abort`
/// would fault instead, and look like a crash. A `SeccompFilter` cannot have this third action.
fn on_abort() -> BpfProgram {
    let load_call = (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0);
    let skip_unless_tgkill = (libc::BPF_JMP | libc::BPF_JEQ, libc::SYS_tgkill as u32, 1);
    let kill = (libc::BPF_RET, libc::SECCOMP_RET_KILL_PROCESS, 0);
    let program = [load_call, skip_unless_tgkill, kill].map(|(code, k, jf)| sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    });
    program.into()
}

/// The bytes under `key` in the text of `/proc/self/status`.
fn size(status: &str, key: &str) -> Result<u64> {
    let value = status.lines().find_map(|line| line.strip_prefix(key));
    let kilobytes: Option<u64> =
        value.and_then(|value| value.trim_end_matches("kB").trim().parse().ok());
    kilobytes
        .map(|size| size << 10)
        .ok_or_else(|| Error::local(format!("/proc/self/status has no {key}")))
}

/// Tries what a child must not be able to do, and names whatever the seccomp filter did not deny.
pub fn probe() -> Vec<String> {
    // SAFETY: this process has one thread, and a new process would leave at once.
    let forked = unsafe { fork() };
    if let Ok(ForkResult::Child) = forked {
        leave();
    }
    let network = socket(
        AddressFamily::Inet,
        SockType::Stream,
        SockFlag::empty(),
        None,
    );
    let opened = File::open("/").map_err(|error| error.raw_os_error());
    let walls = [
        ("open a file", matches!(opened, Err(Some(libc::EPERM)))),
        ("open a socket", matches!(network, Err(Errno::EPERM))),
        ("start a process", matches!(forked, Err(Errno::EPERM))),
        ("see the environment", std::env::vars_os().next().is_none()),
    ];
    let broken = walls.into_iter().filter(|(_, holds)| !holds);
    broken.map(|(what, _)| what.into()).collect()
}

/// Ends this process without running any destructor, which would only cost time.
pub fn leave() -> ! {
    // SAFETY: `_exit` takes no pointer and does not return.
    unsafe { libc::_exit(0) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sizes_are_found_after_a_thousand_groups() {
        let file = tempfile::NamedTempFile::new().expect("a file");
        let groups = "1000000000 ".repeat(1000);
        let status = format!("Groups:\t{groups}\nVmSize:\t  20 kB\nVmData:\t  10 kB\n");
        std::fs::write(&file, status).expect("written");
        let enclosure = Enclosure {
            status: file.reopen().expect("opened"),
        };
        let allowance = Allowance {
            time_ms: 0,
            heap_bytes: 1,
            fuel: 0,
        };
        let cell = enclosure.cell(Engine::Script, allowance).expect("a cell");
        assert_eq!(cell.limits[0], (Resource::RLIMIT_DATA, 10_241));
    }
}
