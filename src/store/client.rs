//! A store's threads, each with one connection. All I/O runs on them, under a deadline.
//!
//! Requests share one thread until two queues need one at the same time.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::connection::Connection;
use super::session::{Hosts, Session};
use crate::error::{Error, Result};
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
    threads: Mutex<Threads>,
    has_room: [Condvar; 3],
}

#[derive(Default)]
struct Threads {
    /// A thread ends when its sender is dropped.
    idle: Vec<Sender<Job>>,
    running: [usize; 3],
}

impl Dispatcher {
    pub(super) fn new(hosts: Arc<Hosts>) -> Arc<Self> {
        Arc::new(Self { hosts, threads: Mutex::default(), has_room: Default::default() })
    }

    /// `request` must be safe to repeat.
    pub(super) fn call<T: Send + 'static>(
        self: &Arc<Self>,
        queue: Queue,
        timeout: Duration,
        request: impl Fn(&mut dyn Connection) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let (request, patience) = (Arc::new(request), self.hosts.patience(timeout));
        loop {
            let thread = self.take_thread(queue)?;
            let (reply, answer) = mpsc::sync_channel(1);
            let (dispatcher, request, own) =
                (Arc::downgrade(self), Arc::clone(&request), thread.clone());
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
                return outcome;
            }
        }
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

#[cfg(not(flakegen_loom))]
#[test]
fn a_request_that_is_frozen_in_its_queue_waits_anew() {
    use super::connection::Target;
    let timeout = Duration::from_millis(300);
    let target = Target { timeout, ..super::backends::memory::target() };
    let dispatcher = Dispatcher::new(Hosts::new(target));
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
