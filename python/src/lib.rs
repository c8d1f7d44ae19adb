//! The native part of the Python package. JSON crosses this border, and all else is in Python or in
//! `liop::embedded`. Nothing here holds the GIL while it works or waits.

mod log;

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use liop::embedded::{self, Reply};
use pyo3::exceptions::{PyException, PyRuntimeError};
use pyo3::prelude::*;
use pyo3::types::{PyString, PyType};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::AbortHandle;

/// Studies are compiled on the runtime's thread, so it gets what a program's first thread has.
const STACK_BYTES: usize = 8 << 20;

pyo3::create_exception!(_native, Failure, PyException, "An error, as JSON.");

/// A report and perhaps a receipt.
type Told = (String, Option<Signed>);

/// A receipt. `str` gives its JSON, and that is what a pickle holds.
#[pyclass(frozen, module = "liop._native")]
struct Signed(embedded::Unwritten);

/// An agent, and the thread that keeps its connections open between calls.
#[pyclass(frozen, module = "liop._native")]
struct Session {
    session: Arc<embedded::Session>,
    handle: Handle,
    runtime: Option<Runtime>,
}

/// A request on its way. Python waits for it a moment at a time, and so hears Ctrl-C.
#[pyclass(module = "liop._native")]
struct Call {
    task: AbortHandle,
    /// Tokio's own timeout would wake the runtime's thread once more.
    outcome: Mutex<Receiver<liop::Result<Reply>>>,
    lines: log::Lines,
}

#[pymethods]
impl Session {
    #[new]
    fn new(py: Python<'_>, settings: &str) -> PyResult<Self> {
        let session = py.detach(|| embedded::Session::open(settings));
        let session = Arc::new(session.map_err(failure)?);
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("liop")
            .thread_stack_size(STACK_BYTES)
            .enable_all()
            .build()?;
        Ok(Self {
            session,
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
        })
    }

    fn peer_id(&self) -> String {
        self.session.peer_id().to_string()
    }

    fn home(&self) -> PathBuf {
        self.session.home().to_owned()
    }

    fn start(&self, request: String) -> Call {
        let session = Arc::clone(&self.session);
        let lines = log::Lines::default();
        let (sender, outcome) = sync_channel(1);
        let work = lines.of(async move { _ = sender.send(session.handle(&request).await) });
        Call {
            task: self.handle.spawn(work).abort_handle(),
            outcome: outcome.into(),
            lines,
        }
    }
}

impl Drop for Session {
    /// To wait for the thread would hang a forked process, which does not have it.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

#[pymethods]
impl Call {
    /// The reply, if it comes in that time. It must not be called again once it has.
    fn wait(&mut self, py: Python<'_>, milliseconds: u64) -> PyResult<Option<Told>> {
        let outcome = self
            .outcome
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner);
        match py.detach(move || outcome.recv_timeout(Duration::from_millis(milliseconds))) {
            Ok(outcome) => told(outcome).map(Some),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => {
                Err(PyRuntimeError::new_err("the request ended with no reply"))
            }
        }
    }

    /// What was logged since the last look, each with whether it only tells of a wait.
    fn log(&self) -> Vec<(bool, String)> {
        let lines = self.lines.take().into_iter();
        lines.map(|line| (line.is_of_a_wait, line.text)).collect()
    }

    fn cancel(&self) {
        self.task.abort();
    }
}

#[pymethods]
impl Signed {
    fn __str__(&self) -> String {
        self.0.text()
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, (String,)) {
        (py.get_type::<PyString>(), (self.0.text(),))
    }
}

#[pyfunction]
fn verify(py: Python<'_>, request: &str) -> PyResult<Told> {
    told(py.detach(|| embedded::verify(request)))
}

#[pyfunction]
fn save(py: Python<'_>, receipt: &str, path: PathBuf, home: Option<PathBuf>) -> PyResult<()> {
    let saved = py.detach(|| embedded::save(receipt, &path, home));
    saved.map_err(failure)
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    log::start();
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add("Failure", module.py().get_type::<Failure>())?;
    module.add_class::<Session>()?;
    module.add_class::<Call>()?;
    module.add_class::<Signed>()?;
    module.add_function(wrap_pyfunction!(verify, module)?)?;
    module.add_function(wrap_pyfunction!(save, module)?)
}

fn told(outcome: liop::Result<Reply>) -> PyResult<Told> {
    let Reply { report, receipt } = outcome.map_err(failure)?;
    Ok((report, receipt.map(Signed)))
}

fn failure(error: liop::Error) -> PyErr {
    Failure::new_err(serde_json::json!(error).to_string())
}
