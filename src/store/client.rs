//! Runs one request as a job of the store's queue, and waits for the answer.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};

use super::Store;
use super::backend::{Backend, Expected, Server};
use super::connection::{Connection, list_in_parts};
use super::queue::{Finish, Job, Lane};
use super::session::Session;
use crate::error::{Error, Result};

/// A caller waits in slices of this length, so that it can tell a slow store from a frozen process.
const SLICE: Duration = Duration::from_millis(250);
/// A slice that takes this much longer shows that the process was frozen, as by SIGSTOP or a paused VM.
const FREEZE: Duration = Duration::from_millis(500);

/// A store as a [`Backend`] for any thread, whose requests go through one lane.
pub(crate) struct Client {
    pub store: Store,
    lane: Lane,
    timeout: Duration,
}

/// One request, as a job.
struct Call<T, F> {
    request: Arc<F>,
    lane: Lane,
    timeout: Duration,
    /// How long the queue lets it run: `timeout` for the request itself, and the time to connect.
    time_limit: Duration,
    /// Whether the queue has run or failed it. Relaxed: it publishes nothing. A request that starts just as its
    /// caller gives up is like any other whose answer is lost.
    has_started: AtomicBool,
    reply: SyncSender<Result<T>>,
}

impl Store {
    pub(crate) fn client(&self, lane: Lane) -> Client {
        Client { store: self.clone(), lane, timeout: self.target().timeout }
    }
}

impl Client {
    /// Runs `request` on one of the store's threads, and waits for its outcome. It must be safe to repeat, since it
    /// is tried once more after a broken connection.
    pub(crate) fn call<T: Send + 'static>(
        &self,
        request: impl Fn(&mut dyn Connection) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let (queue, request) = (self.store.queue()?, Arc::new(request));
        loop {
            let (reply, answer) = mpsc::sync_channel(1);
            let call = Arc::new(Call {
                request: Arc::clone(&request),
                lane: self.lane,
                timeout: self.timeout,
                time_limit: self.store.target().patience(self.timeout),
                has_started: AtomicBool::new(false),
                reply,
            });
            let ticket = queue.add(Arc::downgrade(&call) as _);
            ticket.wake();
            let (outcome, was_frozen) = call.wait(&answer, self.store.patience());
            // A deadline that passed while the process stood still says nothing about the store.
            if !(was_frozen && outcome.as_ref().is_err_and(Error::is_transient)) {
                return outcome.map_err(|error| self.store.named(error));
            }
        }
    }
}

impl<T, F> Call<T, F> {
    /// Waits up to `patience` for a place in the lane. Once the request has started, the queue sees to an answer.
    /// Also says whether the process was frozen meanwhile.
    fn wait(&self, answer: &Receiver<Result<T>>, patience: Duration) -> (Result<T>, bool) {
        let (mut waited, mut was_frozen) = (Duration::ZERO, false);
        while waited < patience || self.has_started.load(Relaxed) {
            let started = Instant::now();
            let outcome = answer.recv_timeout(SLICE);
            was_frozen |= started.elapsed() > SLICE + FREEZE;
            waited += SLICE;
            if let Ok(outcome) = outcome {
                return (outcome, was_frozen);
            }
        }
        let message = format!("earlier requests have no answer after {patience:?}");
        (Err(Error::store(message)), was_frozen)
    }
}

impl<T, F> Job for Call<T, F>
where
    T: Send + 'static,
    F: Fn(&mut dyn Connection) -> Result<T> + Send + Sync + 'static,
{
    fn due(&self) -> Option<(Lane, Duration)> {
        (!self.has_started.load(Relaxed)).then_some((self.lane, Duration::ZERO))
    }

    fn time_limit(&self) -> Duration {
        self.time_limit
    }

    fn run(self: Arc<Self>, session: &mut Session) -> Finish {
        self.has_started.store(true, Relaxed);
        let outcome = session.run(self.timeout, &*self.request);
        Box::new(move || _ = self.reply.try_send(outcome))
    }

    fn fail(&self, error: Error) {
        self.has_started.store(true, Relaxed);
        self.reply.try_send(Err(error)).ok();
    }
}

impl Backend for Client {
    fn read(&mut self, key: &str, slots: Range<i64>) -> Result<Vec<(i64, Vec<u8>)>> {
        let key = key.to_owned();
        self.call(move |connection| connection.read(&key, slots.clone()))
    }

    fn compare_and_swap(&mut self, key: &str, expected: &[Expected], new: &[u8]) -> Result<bool> {
        let (key, expected, new) = (key.to_owned(), expected.to_vec(), new.to_vec());
        self.call(move |connection| connection.compare_and_swap(&key, &expected, &new))
    }

    fn list(&mut self) -> Result<Vec<String>> {
        list_in_parts(|cursor| self.call(move |connection| connection.list_from(cursor)))
    }

    fn clock_millis(&mut self) -> Result<Option<u64>> {
        self.call(|connection| connection.clock_millis())
    }

    fn server(&mut self, key: &str) -> Result<Option<Server>> {
        let key = key.to_owned();
        self.call(move |connection| connection.server(&key))
    }

    /// The store's own timeout applies if that is shorter.
    fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout.min(self.store.target().timeout);
    }
}
