//! The templates of a node: started when needed, replaced when dead, retired when idle.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use super::protocol::{Allowance, Engine, Setup};
use super::template::{Child, Template};
use crate::base::error::{Context, Error, Result};
use crate::base::logic::Encoding;
use crate::base::util::lock;
use crate::node::table::Frame;

/// Templates that hold rows. The least recently used gives way.
const MAX_LOADED: usize = 8;
const MAX_LOADED_CELLS: usize = 64_000_000;
/// Few rows get a template of their own once half of this many runs have wanted them.
const RECENT_RUNS: usize = 16;
const IDLE: Duration = Duration::from_secs(5);
const LONGEST_IDLE: Duration = Duration::from_secs(600);

/// Templates with the same key can stand in for each other.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    pub engine: Engine,
    pub allowance: Allowance,
    pub rows: Option<Loaded>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Loaded {
    pub dataset: String,
    pub columns: Vec<usize>,
    pub cells: usize,
    pub encoding: Encoding,
}

pub struct Pool {
    program: PathBuf,
    require_landlock: bool,
    slots: Mutex<HashMap<Key, Entry>>,
    recent: Mutex<VecDeque<(Key, Instant)>>,
}

struct Entry {
    /// Locked while the template starts, so that parallel queries share one.
    slot: Arc<Mutex<Option<Arc<Template>>>>,
    used: Instant,
    keep: Duration,
}

impl Pool {
    pub fn start(program: Option<PathBuf>, require_landlock: bool) -> Result<Arc<Self>> {
        if super::worker::is_worker() {
            return Err(Error::local("call `liop::run_if_worker()` first in `main`"));
        }
        // This path names the running program even after its file is replaced.
        let program = program
            .map_or(Ok("/proc/self/exe".into()), std::path::absolute)
            .context("cannot find the sandbox program")?;
        let pool = Arc::new(Self {
            program,
            require_landlock,
            slots: Mutex::default(),
            recent: Mutex::default(),
        });
        let weak = Arc::downgrade(&pool);
        std::thread::Builder::new()
            .name("liop-retire".into())
            .spawn(move || retire(&weak))
            .context("cannot start a thread")?;
        Ok(pool)
    }

    /// A fresh child of the template for `key`. `rows` is called if that must load them.
    pub fn child(&self, key: &Key, rows: impl Fn() -> Frame) -> Result<Child> {
        let slot = self.slot(key);
        let mut slot = lock(&slot);
        match slot.as_ref().map(Template::child) {
            Some(Ok(child)) => return Ok(child),
            Some(Err(cause)) => tracing::warn!("replacing a sandbox template: {cause}"),
            None => {}
        }
        let began = Instant::now();
        let setup = Setup {
            engine: key.engine,
            allowance: key.allowance,
            require_landlock: self.require_landlock,
            rows: key.rows.as_ref().map(|_| rows()),
            encoding: key
                .rows
                .as_ref()
                .map(|loaded| loaded.encoding)
                .unwrap_or_default(),
        };
        let template = slot.insert(Template::start(&self.program, &setup)?);
        if let Some(entry) = lock(&self.slots)
            .get_mut(key)
            .filter(|_| key.rows.is_some())
        {
            // Rows that were slow to load are worth keeping for longer.
            entry.used = Instant::now();
            entry.keep = (began.elapsed() * 50).clamp(IDLE, LONGEST_IDLE);
        }
        template.child().context("the sandbox does not work")
    }

    /// Notes that a run wants `key`, and says whether a template for it would pay.
    pub fn is_in_demand(&self, key: &Key) -> bool {
        let mut recent = lock(&self.recent);
        recent.push_front((key.clone(), Instant::now()));
        recent.truncate(RECENT_RUNS);
        let wanted = recent
            .iter()
            .filter(|(other, when)| other == key && when.elapsed() < IDLE);
        wanted.count() * 2 >= RECENT_RUNS
    }

    /// Lets the templates of the tables served so far retire when idle.
    pub fn outdate(&self) {
        for (key, entry) in lock(&self.slots).iter_mut() {
            if !key.engine.serves_every_table() {
                entry.keep = IDLE;
            }
        }
    }

    /// Keeps a template however long it is idle.
    pub fn keep(&self, key: &Key) {
        if let Some(entry) = lock(&self.slots).get_mut(key) {
            entry.keep = Duration::MAX;
        }
    }

    fn slot(&self, key: &Key) -> Arc<Mutex<Option<Arc<Template>>>> {
        // Declared first, so that templates are waited for after the lock is released.
        let mut evicted = Vec::new();
        let mut slots = lock(&self.slots);
        let keep = if key.engine.serves_every_table() {
            Duration::MAX
        } else {
            IDLE
        };
        let entry = slots.entry(key.clone()).or_insert_with(|| Entry {
            slot: Arc::default(),
            used: Instant::now(),
            keep,
        });
        entry.used = Instant::now();
        let slot = Arc::clone(&entry.slot);
        loop {
            let loaded = slots
                .iter()
                .filter_map(|(other, entry)| Some((other, other.rows.as_ref()?.cells, entry.used)));
            let over = loaded.clone().count() > MAX_LOADED
                || loaded.clone().map(|(_, cells, _)| cells).sum::<usize>() > MAX_LOADED_CELLS;
            let oldest = loaded
                .filter(|(other, ..)| over && *other != key)
                .min_by_key(|(.., used)| *used);
            let Some(oldest) = oldest.map(|(other, ..)| other.clone()) else {
                return slot;
            };
            evicted.push(slots.remove(&oldest));
        }
    }
}

fn retire(pool: &Weak<Pool>) {
    loop {
        std::thread::sleep(Duration::from_millis(500));
        let Some(pool) = pool.upgrade() else { return };
        // They are waited for after the lock is released.
        let retired: Vec<_> = lock(&pool.slots)
            .extract_if(|_, entry| {
                entry.used.elapsed() > entry.keep && Arc::strong_count(&entry.slot) == 1
            })
            .collect();
        drop(retired);
    }
}
