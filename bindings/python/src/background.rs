//! Whatever can wait for the store runs on a thread of its own, while its caller sleeps in Python.
//! So Ctrl-C, signal handlers and gevent's other greenlets go on, and no lock is held meanwhile.

use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::{Duration, Instant};

use flakegen::{Error, ErrorKind, Store};
use pyo3::prelude::*;

use crate::python::{self, exception, raise};

/// How often a caller looks whether its thread is done.
const POLL: Duration = Duration::from_millis(2);
/// The pause between two attempts to open a handle.
const RETRY: Duration = Duration::from_millis(200);

static THREADS: Mutex<Vec<Thread>> = Mutex::new(Vec::new());

/// One of the threads that `start` has made.
#[derive(Clone)]
struct Thread {
    process: u32,
    began: Instant,
    /// Live until the thread ends.
    running: Weak<()>,
}

type Outcome<T> = Receiver<Result<T, Error>>;

/// Every lock here is taken with the GIL held, and is never held while Python code runs.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn start<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Outcome<T> {
    let ((sender, outcome), running) = (mpsc::channel(), Arc::new(()));
    let (process, began) = (std::process::id(), Instant::now());
    live_threads().push(Thread { process, began, running: Arc::downgrade(&running) });
    let if_refused = sender.clone();
    let started = flakegen::spawn_thread("flakegen-python", move || {
        sender.send(work()).ok();
        drop(running);
    });
    if let Err(error) = started {
        if_refused.send(Err(error)).ok();
    }
    outcome
}

fn live_threads() -> MutexGuard<'static, Vec<Thread>> {
    let (mut threads, this) = (lock(&THREADS), std::process::id());
    threads.retain(|thread| thread.process == this && thread.running.strong_count() > 0);
    threads
}

/// Waits for each thread that runs now, until it has ended or is `limit` old.
pub fn settle_threads(py: Python<'_>, limit: Duration) -> PyResult<()> {
    let threads = live_threads().clone();
    for thread in threads {
        while thread.running.strong_count() > 0 && thread.began.elapsed() < limit {
            python::sleep(py, POLL)?;
        }
    }
    Ok(())
}

/// Waits up to `limit` for all that was started, as the process ends.
pub fn finish(limit: Duration) {
    let started = Instant::now();
    while !live_threads().is_empty() && started.elapsed() < limit {
        std::thread::sleep(POLL);
    }
}

/// Waits for what was started. After Ctrl-C that goes on, and its result is dropped.
pub fn wait<T: Send>(py: Python<'_>, mut outcome: Outcome<T>) -> PyResult<T> {
    // A store that is well answers within this first wait, and the caller wakes at once.
    let outcome = &mut outcome;
    let (outcome, early) = py.detach(move || {
        let early = outcome.recv_timeout(POLL).ok();
        (outcome, early)
    });
    let mut result = early;
    loop {
        if let Some(result) = result {
            return result.map_err(raise);
        }
        python::sleep(py, POLL)?;
        result = look(outcome)?;
    }
}

fn look<T>(outcome: &Outcome<T>) -> PyResult<Option<Result<T, Error>>> {
    match outcome.try_recv() {
        Ok(result) => Ok(Some(result)),
        Err(TryRecvError::Empty) => Ok(None),
        Err(TryRecvError::Disconnected) => {
            Err(pyo3::exceptions::PyRuntimeError::new_err("flakegen has panicked"))
        }
    }
}

/// A generator or a counter that is opened in the background. After a failure, its next use tries again.
pub struct Opening<T> {
    /// Boxed, since a generator is aligned to a cache line and a Python object is not.
    handle: OnceLock<Box<T>>,
    pub store: Option<Store>,
    open: Arc<dyn Fn() -> Result<T, Error> + Send + Sync>,
    state: Mutex<State<T>>,
}

struct State<T> {
    attempt: Option<Attempt<T>>,
    /// Why the latest attempt failed, and when that attempt began.
    failure: Option<(Error, Instant)>,
    is_closed: bool,
}

struct Attempt<T> {
    outcome: Outcome<T>,
    began: Instant,
    process: u32,
}

impl<T> State<T> {
    /// Takes the attempt that is under way. One that a parent process began has no thread here.
    fn take_attempt(&mut self) -> Option<Attempt<T>> {
        std::mem::forget(self.attempt.take_if(|attempt| attempt.process != std::process::id()));
        self.attempt.take()
    }
}

impl<T: Send + 'static> Opening<T> {
    pub fn new(
        store: Option<Store>,
        open: impl Fn() -> Result<T, Error> + Send + Sync + 'static,
    ) -> Self {
        let state = Mutex::new(State { attempt: None, failure: None, is_closed: false });
        let opening = Self { handle: OnceLock::new(), store, open: Arc::new(open), state };
        lock(&opening.state).attempt = Some(opening.begin());
        opening
    }

    #[inline(always)]
    pub fn get(&self) -> Option<&T> {
        self.handle.get().map(Box::as_ref)
    }

    pub fn failure(&self) -> Option<Error> {
        lock(&self.state).failure.clone().map(|(error, _)| error)
    }

    /// The handle. It waits up to `limit`, through as many attempts as fit, unless only a person can help.
    pub fn wait(&self, py: Python<'_>, limit: Duration) -> PyResult<&T> {
        let asked = Instant::now();
        loop {
            self.advance(py)?;
            if let Some(handle) = self.get() {
                return Ok(handle);
            }
            let (failure, is_closed) = {
                let state = lock(&self.state);
                (state.failure.clone(), state.is_closed)
            };
            let may_pass = |error: &Error| {
                error.retry_after().is_some() || error.kind() == ErrorKind::WorkerInUse
            };
            let (kind, message) = match failure {
                _ if is_closed => return Err(exception(ErrorKind::Closed, CLOSED, None)),
                // What failed before this call may have been mended since.
                Some((error, began))
                    if !may_pass(&error) && (began >= asked || limit.is_zero()) =>
                {
                    return Err(raise(error));
                }
                _ if asked.elapsed() < limit => {
                    python::sleep(py, POLL)?;
                    continue;
                }
                Some((error, _)) => (error.kind(), error.to_string()),
                None => (ErrorKind::Store, "the store has not answered yet".to_owned()),
            };
            return Err(exception(kind, &message, Some(RETRY)));
        }
    }

    /// Waits for one attempt, until that is `limit` old.
    pub fn settle(&self, py: Python<'_>, limit: Duration) -> PyResult<()> {
        // This takes the result of an attempt that ended long ago, which says nothing about the present.
        self.advance(py)?;
        while self.advance(py)?.is_some_and(|began| began.elapsed() < limit) {
            python::sleep(py, POLL)?;
        }
        Ok(())
    }

    /// Makes no further attempt, and gives the one that is under way.
    pub fn stop(&self) -> Option<Outcome<T>> {
        let mut state = lock(&self.state);
        state.is_closed = true;
        state.take_attempt().map(|attempt| attempt.outcome)
    }

    /// Begins an attempt if one is due, or takes its result. Gives the time at which an unfinished one began.
    fn advance(&self, py: Python<'_>) -> PyResult<Option<Instant>> {
        let mut state = lock(&self.state);
        let is_due = state.failure.as_ref().is_none_or(|(_, began)| began.elapsed() >= RETRY);
        let attempt = match state.take_attempt() {
            Some(attempt) => attempt,
            None if is_due && !state.is_closed && self.get().is_none() => self.begin(),
            None => return Ok(None),
        };
        match look(&attempt.outcome)? {
            None => return Ok(Some(state.attempt.insert(attempt).began)),
            Some(Err(error)) => state.failure = Some((error, attempt.began)),
            Some(Ok(handle)) => {
                self.handle.get_or_init(|| Box::new(handle));
                state.failure = None;
                drop(state);
                python::report(py, self.store.as_ref())?;
            }
        }
        Ok(None)
    }

    fn begin(&self) -> Attempt<T> {
        let (open, began) = (Arc::clone(&self.open), Instant::now());
        Attempt { outcome: start(move || open()), began, process: std::process::id() }
    }
}

const CLOSED: &str = "this handle was closed";

impl<T> Drop for Opening<T> {
    fn drop(&mut self) {
        lock(&self.state).take_attempt();
    }
}
