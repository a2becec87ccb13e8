//! Runs one request as a job of the store's queue, and waits for the answer.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, SyncSender};
use std::time::{Duration, Instant};

use super::Store;
use super::backend::{Backend, Expected, Server};
use super::connection::Connection;
use super::queue::{Finish, Job, Lane};
use super::session::Session;
use crate::error::{Error, Result};

/// A store as a [`Backend`] that any thread can use. Each of its requests waits in one lane of the queue.
pub(crate) struct QueuedStore {
    store: Store,
    lane: Lane,
    /// How long the backend is told that a request may take.
    timeout: Duration,
    /// How long the queue lets a request run, which includes the time to connect.
    time_limit: Duration,
}

impl Store {
    pub(crate) fn in_lane(&self, lane: Lane) -> QueuedStore {
        let (timeout, time_limit) = (self.target().timeout, self.time_limit());
        QueuedStore { store: self.clone(), lane, timeout, time_limit }
    }
}

impl QueuedStore {
    /// Runs `work` on one of the store's I/O threads, and waits for its outcome. It must be safe to repeat, since
    /// it is tried again after a broken connection.
    pub(crate) fn call<T: Send + 'static>(
        &self,
        work: impl Fn(&mut dyn Connection) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let (reply, answer) = mpsc::sync_channel(1);
        let Self { lane, timeout, time_limit, .. } = *self;
        let (work, has_started) = (Box::new(work), AtomicBool::new(false));
        let request = Arc::new(Request { work, lane, timeout, time_limit, has_started, reply });
        let queue = self.store.queue()?;
        let ticket = queue.add(Arc::downgrade(&request) as _);
        ticket.wake();

        // Only the wait for a place in the lane is timed here. Once the request runs, the queue sees to an answer.
        let limit = self.store.time_limit();
        let outcome = loop {
            let since = Instant::now();
            match answer.recv_timeout(limit) {
                Ok(outcome) => break outcome,
                Err(_) if request.has_started.load(Relaxed) || queue.was_frozen_since(since) => {}
                Err(_) => {
                    break Err(Error::store(format!(
                        "earlier requests have no answer after {limit:?}"
                    )));
                }
            }
        };
        outcome.map_err(|error| self.store.named(error))
    }
}

type Work<T> = dyn Fn(&mut dyn Connection) -> Result<T> + Send + Sync;

/// One request, as a job.
struct Request<T> {
    work: Box<Work<T>>,
    lane: Lane,
    timeout: Duration,
    time_limit: Duration,
    /// Whether the queue has run or failed it. Relaxed: it publishes nothing. A request that starts just as its
    /// caller gives up is like any other whose answer is lost.
    has_started: AtomicBool,
    reply: SyncSender<Result<T>>,
}

impl<T: Send + 'static> Job for Request<T> {
    fn due(&self) -> Option<(Lane, Duration)> {
        (!self.has_started.load(Relaxed)).then_some((self.lane, Duration::ZERO))
    }

    fn time_limit(&self) -> Duration {
        self.time_limit
    }

    fn run(self: Arc<Self>, session: &mut Session) -> Finish {
        self.has_started.store(true, Relaxed);
        let outcome = session.run(self.timeout, &self.work);
        Box::new(move || _ = self.reply.try_send(outcome))
    }

    fn fail(&self, error: Error) {
        self.has_started.store(true, Relaxed);
        self.reply.try_send(Err(error)).ok();
    }
}

impl Backend for QueuedStore {
    fn read(&mut self, key: &str, slots: Range<i64>) -> Result<Vec<(i64, Vec<u8>)>> {
        let key = key.to_owned();
        self.call(move |connection| connection.read(&key, slots.clone()))
    }

    fn compare_and_swap(&mut self, key: &str, expected: &[Expected], new: &[u8]) -> Result<bool> {
        let (key, expected, new) = (key.to_owned(), expected.to_vec(), new.to_vec());
        self.call(move |connection| connection.compare_and_swap(&key, &expected, &new))
    }

    /// The keys, in order and each once. A listing can be slow, so it never takes the place of a renewal.
    fn list(&mut self) -> Result<Vec<String>> {
        let mut store = self.store.in_lane(Lane::Waiting);
        store.time_limit = store.time_limit.max(self.store.target().time_to_list);
        let mut keys = store.call(|connection| connection.list())?;
        keys.sort();
        keys.dedup();
        Ok(keys)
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
        self.time_limit = self.store.target().time_limit(self.timeout);
    }
}
