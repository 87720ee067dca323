//! Runs work on a thread of its own, so that Python keeps its lock and hears Ctrl-C at once.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use deepar::{Error, ErrorKind};
use pyo3::exceptions::{PyKeyboardInterrupt, PyOSError, PyRuntimeError};
use pyo3::prelude::*;
use pyo3::types::PyType;

const TICK: Duration = Duration::from_millis(50);

pub(crate) fn to_exception(error: Error) -> PyErr {
    let name = match error.kind() {
        ErrorKind::Config => "ConfigError",
        ErrorKind::Data => "DataError",
        ErrorKind::Model => "ModelError",
        ErrorKind::Device => "DeviceError",
        ErrorKind::Io => return PyOSError::new_err(format!("{error:#}")),
        ErrorKind::Cancelled => return PyKeyboardInterrupt::new_err(()),
        _ => "ComputeError",
    };
    Python::attach(|py| {
        let kind = py.import("deepar.errors")?.getattr(name)?.cast_into::<PyType>()?;
        Ok(PyErr::from_type(kind, format!("{error:#}")))
    })
    .unwrap_or_else(|failure: PyErr| failure)
}

/// Why work ended early.
pub(crate) enum Stop {
    Failed(Error),
    Interrupted,
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

enum Message {
    Progress(String, usize, usize),
    Note(String),
    Warning(String),
}

/// How work speaks to the Python side. Once that has stopped listening, nothing is heard.
pub(crate) struct Link {
    messages: Sender<Message>,
    is_cancelled: Arc<AtomicBool>,
    warnings: RefCell<Vec<String>>,
}

impl Link {
    pub(crate) fn note(&self, text: &str) {
        self.messages.send(Message::Note(text.to_owned())).ok();
    }

    pub(crate) fn warn(&self, texts: impl IntoIterator<Item = impl ToString>) {
        for text in texts {
            self.warnings.borrow_mut().push(text.to_string());
            self.messages.send(Message::Warning(text.to_string())).ok();
        }
    }

    /// All so far, which a report repeats.
    pub(crate) fn warnings(&self) -> Vec<String> {
        self.warnings.borrow().clone()
    }

    pub(crate) fn progress(&self, stage: &str, done: usize, total: usize) {
        self.messages.send(Message::Progress(stage.to_owned(), done, total)).ok();
    }

    pub(crate) fn check(&self) -> Result<(), Stop> {
        if self.is_cancelled.load(Ordering::Relaxed) { Err(Stop::Interrupted) } else { Ok(()) }
    }
}

/// `listener` has the methods `progress`, `note` and `warn`. After Ctrl-C this returns at once, and
/// the work, which owns all that it uses, ends at its next check.
pub(crate) fn run<T: Send + 'static>(
    listener: &Bound<PyAny>,
    work: impl FnOnce(&Link) -> Result<T, Stop> + Send + 'static,
) -> PyResult<T> {
    let (py, is_cancelled, (messages, mut inbox)) =
        (listener.py(), Arc::default(), mpsc::channel());
    let link =
        Link { messages, is_cancelled: Arc::clone(&is_cancelled), warnings: RefCell::default() };
    let worker = std::thread::Builder::new().stack_size(8 << 20).spawn(move || work(&link))?;
    let mut listen = || loop {
        let inbox = &mut inbox;
        match py.detach(move || inbox.recv_timeout(TICK)) {
            Ok(Message::Progress(stage, done, total)) => {
                drop(listener.call_method1("progress", (stage, done, total))?)
            }
            Ok(Message::Note(text)) => drop(listener.call_method1("note", (text,))?),
            Ok(Message::Warning(text)) => drop(listener.call_method1("warn", (text,))?),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return PyResult::Ok(()),
        }
        py.check_signals()?;
    };
    listen().inspect_err(|_| is_cancelled.store(true, Ordering::Relaxed))?;
    match py.detach(|| worker.join()) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(Stop::Failed(error))) => Err(to_exception(error)),
        Ok(Err(Stop::Interrupted)) => Err(PyKeyboardInterrupt::new_err(())),
        Err(_) => Err(PyRuntimeError::new_err("a bug in deepar; its message is on standard error")),
    }
}
