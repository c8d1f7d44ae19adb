//! Compiles a module, and runs it as a WASI command.

use std::time::Duration;

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use serde_bytes::ByteBuf;
use wasmtime::{Config, Engine, Linker, Module, Store, StoreLimits, StoreLimitsBuilder, Trap};
use wasmtime_wasi::p1::{self, WasiP1Ctx};
use wasmtime_wasi::p2::pipe::{MemoryInputPipe, MemoryOutputPipe};
use wasmtime_wasi::{HostMonotonicClock, HostWallClock, I32Exit, WasiCtxBuilder};

use super::imports;
use super::stdin::Input;
use crate::base::error::{Context, Error, Result};
use crate::base::logic::Encoding;
use crate::node::sandbox::js::MAX_CONSOLE_LINES;
use crate::node::sandbox::protocol::{Allowance, Fault, Guest, Ran, Run};
use crate::node::table::Frame;

/// A WebAssembly instruction does far less than a JavaScript one, so a module gets this many for
/// each.
pub const FUEL_FACTOR: u64 = 20;
const MAX_STDOUT_BYTES: usize = 1 << 20;
const MAX_STDERR_BYTES: usize = 1 << 20;
const MAX_TABLE_ELEMENTS: usize = 1 << 20;

pub struct Runtime {
    linker: Linker<State>,
    /// WASI's blocking calls need an executor. This one starts no thread and opens no descriptor.
    executor: tokio::runtime::Runtime,
    allowance: Allowance,
    input: Option<Input>,
}

struct State {
    wasi: WasiP1Ctx,
    limits: StoreLimits,
}

struct StoppedClock;

/// Checks a module's imports, and then compiles it.
pub fn compile(module: &[u8]) -> Result<ByteBuf> {
    imports::check(module)?;
    let compiled = engine()?.precompile_module(module);
    compiled
        .map(ByteBuf::from)
        .map_err(|cause| Error::invalid(format!("the module does not compile: {cause:#}")))
}

fn engine() -> Result<Engine> {
    // Copy-on-write memory images need a file.
    Engine::new(
        Config::new()
            .consume_fuel(true)
            .memory_init_cow(false)
            .wasm_backtrace_max_frames(None),
    )
    .context("cannot set up WebAssembly")
}

impl Runtime {
    pub fn new(allowance: Allowance, rows: Option<Frame>, encoding: Encoding) -> Result<Self> {
        let mut linker = Linker::new(&engine()?);
        p1::add_to_linker_sync(&mut linker, |state: &mut State| &mut state.wasi)
            .context("cannot set up WASI")?;
        let executor = tokio::runtime::Builder::new_current_thread()
            .build()
            .context("cannot set up WASI")?;
        Ok(Self {
            linker,
            executor,
            allowance,
            input: rows.map(|rows| Input::new(rows, encoding)),
        })
    }

    pub fn run(&mut self, run: Run) -> Ran {
        let Guest::Module {
            compiled,
            encoding,
            environment,
        } = run.guest
        else {
            return not_started("it is not WebAssembly");
        };
        let input = self
            .input
            .take()
            .unwrap_or_else(|| Input::new(run.rows.unwrap_or_default(), encoding));
        let Some(input) = input.with_inputs(&run.inputs) else {
            return not_started("its inputs are too large");
        };
        // A copy outlives the run, since freeing the rows would only cost time.
        std::mem::forget(input.clone());
        let stdout = MemoryOutputPipe::new(MAX_STDOUT_BYTES);
        let stderr = MemoryOutputPipe::new(MAX_STDERR_BYTES);
        let wasi = WasiCtxBuilder::new()
            .stdin(MemoryInputPipe::new(input))
            .stdout(stdout.clone())
            .stderr(stderr.clone())
            .arg("liop")
            .envs(&environment)
            .secure_random(ChaCha8Rng::from_seed(run.seed))
            .wall_clock(StoppedClock)
            .monotonic_clock(StoppedClock)
            .build_p1();
        let limits = StoreLimitsBuilder::new()
            .memory_size(self.allowance.heap_bytes as usize)
            .memories(1)
            .tables(4)
            .table_elements(MAX_TABLE_ELEMENTS)
            .trap_on_grow_failure(true);
        let mut store = Store::new(
            self.linker.engine(),
            State {
                wasi,
                limits: limits.build(),
            },
        );
        store.limiter(|state| &mut state.limits);
        let ended = self.start(&compiled, &mut store);
        let printed = stdout.contents();
        let output = match ended {
            _ if printed.len() >= MAX_STDOUT_BYTES => {
                Err((Fault::Limit, "it wrote too much to stdout".into()))
            }
            Err(error)
                if error
                    .downcast_ref::<I32Exit>()
                    .is_none_or(|exit| exit.0 != 0) =>
            {
                Err(fault(&error))
            }
            _ => String::from_utf8(printed.into())
                .map_err(|_| (Fault::Failed, "what it printed is not UTF-8".into())),
        };
        let console = String::from_utf8_lossy(&stderr.contents())
            .lines()
            .take(MAX_CONSOLE_LINES)
            .map(String::from)
            .collect();
        Ran {
            output,
            fuel: self.allowance.fuel - store.get_fuel().unwrap_or(0),
            console,
        }
    }

    fn start(&self, compiled: &[u8], store: &mut Store<State>) -> wasmtime::Result<()> {
        let _inside = self.executor.enter();
        store.set_fuel(self.allowance.fuel)?;
        // SAFETY: this maps `compile`'s output as executable. If a module subverted that step, its
        // code is cached under its own image id and runs only here, in a child that is distrusted.
        let module = unsafe { Module::deserialize(self.linker.engine(), compiled) }?;
        let instance = self.linker.instantiate(&mut *store, &module)?;
        instance
            .get_typed_func::<(), ()>(&mut *store, "_start")?
            .call(store, ())
    }
}

fn not_started(why: &str) -> Ran {
    Ran {
        output: Err((Fault::Failed, why.into())),
        fuel: 0,
        console: Vec::new(),
    }
}

fn fault(error: &wasmtime::Error) -> (Fault, String) {
    let text = error.root_cause().to_string();
    // The store's limiter has no error type of its own.
    let over = ["growing", "limit", "capacity"]
        .iter()
        .any(|word| text.contains(word));
    match error.downcast_ref::<Trap>() {
        Some(Trap::OutOfFuel | Trap::StackOverflow) => (Fault::Limit, text),
        None if over => (Fault::Limit, text),
        _ => (Fault::Failed, text),
    }
}

impl HostWallClock for StoppedClock {
    fn resolution(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn now(&self) -> Duration {
        Duration::ZERO
    }
}

impl HostMonotonicClock for StoppedClock {
    fn resolution(&self) -> u64 {
        1_000_000_000
    }

    fn now(&self) -> u64 {
        0
    }
}
