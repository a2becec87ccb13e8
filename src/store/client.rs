//! Hands a request to one of a store's threads, each with one connection, and waits for the answer
//! under a deadline. All I/O runs on those threads.
//!
//! Requests share one thread until two queues need one at the same time.

use std::ops::Range;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::Store;
use super::backend::{Backend, Expected, Server};
use super::connection::{Connection, Target, list_in_parts};
use super::session::{Hosts, Session};
use crate::error::{Error, Result};
use crate::sys::fork::Process;
use crate::sys::sync::lock;

/// A request waits only behind others of its queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Queue {
    Leases,
    /// Healthy counters, and whatever a user calls.
    General,
    FailingCounters,
}

/// How many requests of each queue may run at once. A renewal can pass one that hangs.
const LIMITS: [usize; 3] = [2, 1, 1];
/// A wait is cut into slices, and one that takes this much longer shows that the process was frozen.
const SLICE: Duration = Duration::from_millis(250);
const FREEZE: Duration = Duration::from_millis(500);

type Job = Box<dyn FnOnce(&mut Session) + Send>;

pub(super) struct Dispatcher {
    pub hosts: Arc<Hosts>,
    pub process: Process,
    threads: Mutex<Threads>,
    has_room: [Condvar; 3],
}

#[derive(Default)]
struct Threads {
    /// A thread ends when its sender is dropped.
    idle: Vec<Sender<Job>>,
    running: [usize; 3],
}

pub(crate) struct Client {
    pub store: Store,
    pub queue: Queue,
    timeout: Duration,
}

impl Store {
    pub(crate) fn client(&self, queue: Queue) -> Client {
        Client { store: self.clone(), queue, timeout: self.target().timeout }
    }
}

impl Client {
    /// `request` must be safe to repeat: after a broken connection it is tried once more.
    pub(crate) fn call<T: Send + 'static>(
        &self,
        request: impl Fn(&mut dyn Connection) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let Self { store: Store(ref dispatcher), queue, timeout } = *self;
        dispatcher.process.check()?;
        let named = |error: Error| error.within(format_args!("{} store", self.store.target().name));
        let (request, patience) = (Arc::new(request), dispatcher.hosts.patience(timeout));
        loop {
            let thread = dispatcher.take_thread(queue).map_err(named)?;
            let (reply, answer) = mpsc::sync_channel(1);
            let (dispatcher, request, own) =
                (Arc::downgrade(dispatcher), Arc::clone(&request), thread.clone());
            let job = move |session: &mut Session| {
                let outcome = session.run(timeout, &*request);
                // Before the reply, so that the caller's next request finds this thread idle.
                dispatcher.upgrade().inspect(|dispatcher| dispatcher.give_back(queue, Some(own)));
                reply.send(outcome).ok();
            };
            thread.send(Box::new(job)).ok();

            let (mut waited, mut was_frozen) = (Duration::ZERO, false);
            let outcome = loop {
                let (started, slice) = (Instant::now(), SLICE.min(patience - waited));
                let outcome = answer.recv_timeout(slice);
                was_frozen |= started.elapsed() > slice + FREEZE;
                waited += slice;
                match outcome {
                    Ok(outcome) => break outcome,
                    Err(RecvTimeoutError::Timeout) if waited < patience => {}
                    Err(_) => break Err(Error::store(format!("no answer within {patience:?}"))),
                }
            };
            // A deadline that passed while the process stood still says nothing about the store.
            if !(was_frozen && outcome.as_ref().is_err_and(Error::is_transient)) {
                return outcome.map_err(named);
            }
        }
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

    /// The store's own applies if it is shorter.
    fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout.min(self.store.target().timeout);
    }
}

impl Dispatcher {
    pub(super) fn new(target: Target) -> Result<Self> {
        let (threads, has_room) = Default::default();
        Ok(Self { hosts: Hosts::new(target), process: Process::current()?, threads, has_room })
    }

    fn take_thread(&self, queue: Queue) -> Result<Sender<Job>> {
        let (index, patience) = (queue as usize, self.hosts.patience(self.hosts.target.timeout));
        let is_full = |threads: &mut Threads| threads.running[index] == LIMITS[index];
        let mut threads = lock(&self.threads);
        while is_full(&mut threads) {
            let started = Instant::now();
            (threads, _) = self.has_room[index]
                .wait_timeout_while(threads, patience, is_full)
                .unwrap_or_else(PoisonError::into_inner);
            let was_frozen = started.elapsed() > patience + FREEZE;
            if is_full(&mut threads) && !was_frozen {
                let message = format!("earlier requests have no answer after {patience:?}");
                return Err(Error::store(message));
            }
        }
        threads.running[index] += 1;
        if let Some(idle) = threads.idle.pop() {
            return Ok(idle);
        }
        drop(threads);
        let ((thread, jobs), hosts) = (mpsc::channel::<Job>(), Arc::clone(&self.hosts));
        let serve = move || {
            let mut session = Session::new(hosts);
            jobs.into_iter().for_each(|job| job(&mut session));
        };
        let started = crate::sys::threads::spawn("flakegen-store", serve);
        started.map(|_| thread).inspect_err(|_| self.give_back(queue, None))
    }

    fn give_back(&self, queue: Queue, thread: Option<Sender<Job>>) {
        let mut threads = lock(&self.threads);
        threads.idle.extend(thread);
        threads.running[queue as usize] -= 1;
        self.has_room[queue as usize].notify_one();
    }
}

impl Drop for Dispatcher {
    fn drop(&mut self) {
        if self.process.is_inherited() {
            // Closing a channel takes a lock, which the parent's thread may have held.
            std::mem::forget(std::mem::take(&mut self.threads));
        }
    }
}

#[cfg(not(flakegen_loom))]
#[test]
fn a_request_that_is_frozen_in_its_queue_waits_anew() {
    let timeout = Duration::from_millis(300);
    let target = Target { timeout, ..super::backends::memory::target() };
    let dispatcher = Dispatcher::new(target).unwrap();
    dispatcher.take_thread(Queue::General).unwrap();
    std::thread::scope(|scope| {
        let queued = scope.spawn(|| dispatcher.take_thread(Queue::General));
        std::thread::sleep(timeout / 2);
        // Without the lock, its wait cannot return.
        let threads = lock(&dispatcher.threads);
        std::thread::sleep(2 * timeout + FREEZE);
        drop(threads);
        std::thread::sleep(timeout / 6);
        dispatcher.give_back(Queue::General, None);
        assert!(queued.join().unwrap().is_ok());
    });
}
