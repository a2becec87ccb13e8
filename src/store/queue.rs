//! The one queue through which all of a store's I/O goes.
//!
//! A *job* is a single request, or all that one counter needs of the store. The dispatcher thread hands each job
//! that is due to an I/O thread, which has one connection. No job runs twice at once. Each waits in a *lane*, which
//! may run a number of jobs at once, its *places*. So a renewal never waits behind a counter, nor a healthy counter
//! behind a failing one.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::{Duration, Instant};

use super::session::{Connector, Session};
use crate::error::{Error, Result};
use crate::sys::fork::Process;
use crate::sys::sync::{lock, thread};
use crate::sys::threads::spawn;

/// How many wake-ups can wait for the dispatcher. After more, it asks every job whether it is due.
const WAKE_UPS: usize = 1024;
/// An I/O thread that has had no job for this long ends, unless it is the last.
const IDLE_LIMIT: Duration = Duration::from_secs(10);
/// A dispatcher that notices a deadline this late has stood still with the whole process.
const FREEZE: Duration = Duration::from_millis(250);

/// Why a job is due. A job waits only behind others of its lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lane {
    /// A request for a lease.
    Renewal,
    /// Any other job that a caller waits for.
    Waiting,
    /// A counter that still has numbers in hand.
    Prefetch,
    /// A counter whose last job failed, and that a caller waits for.
    Retry,
    /// A counter whose last job failed, and that nobody waits for. Its job finds out whether the fault has passed.
    Recheck,
}

impl Lane {
    const ALL: [Self; 5] =
        [Self::Renewal, Self::Waiting, Self::Prefetch, Self::Retry, Self::Recheck];

    /// How many jobs may run at once.
    fn places(self) -> usize {
        match self {
            Self::Waiting => 6,
            Self::Renewal => 2,
            Self::Prefetch | Self::Retry | Self::Recheck => 1,
        }
    }

    /// How many threads the lane may hold, with those whose job has timed out and still hangs. That is 24 in all.
    fn threads(self) -> usize {
        match self {
            Self::Waiting => 9,
            Self::Renewal => 8,
            Self::Retry => 3,
            Self::Prefetch | Self::Recheck => 2,
        }
    }
}

/// Work for the store. Only `run` may block: the other methods are called by the dispatcher.
pub(crate) trait Job: Send + Sync {
    /// Its lane, and how long from now it should start. Asked after each wake-up and each run.
    fn due(&self) -> Option<(Lane, Duration)>;

    /// How long a run may take before it is given up.
    fn time_limit(&self) -> Duration;

    /// Does the I/O, on an I/O thread.
    fn run(self: Arc<Self>, session: &mut Session) -> Finish;

    /// Reports that the run has timed out, or that no thread could be started. Its [`Finish`] is then never called.
    fn fail(&self, error: Error);
}

/// Makes the outcome of a job's run known. The dispatcher calls it, so that a run ends either here or in
/// [`Job::fail`], and never in both.
pub(crate) type Finish = Box<dyn FnOnce() + Send>;

/// A store's queue in one process. Its threads start with the first job, and end when it is dropped.
pub(crate) struct Queue {
    shared: Arc<Shared>,
    next_id: AtomicU64,
    /// The dispatcher's thread, and the channel that brings it the ids of the jobs that were woken.
    dispatcher: OnceLock<(thread::Thread, SyncSender<u64>)>,
}

/// What the dispatcher shares with the queue's users.
///
/// Each flag is released before an `unpark` and acquired at the start of a round, so the round that the `unpark`
/// causes sees the flag and all that came before it.
struct Shared {
    connector: Arc<Connector>,
    /// Every job that has a ticket, by its id.
    jobs: Mutex<HashMap<u64, Weak<dyn Job>>>,
    /// Whether the channel was full when a job was woken.
    has_missed_wake_ups: AtomicBool,
    is_closed: AtomicBool,
}

/// A job's membership of a queue, which lasts until this is dropped.
pub(crate) struct Ticket {
    queue: Arc<Queue>,
    id: u64,
}

impl Queue {
    pub(super) fn new(connector: Arc<Connector>) -> Arc<Self> {
        let (jobs, has_missed_wake_ups, is_closed, next_id, dispatcher) = Default::default();
        let shared = Arc::new(Shared { connector, jobs, has_missed_wake_ups, is_closed });
        Arc::new(Self { shared, next_id, dispatcher })
    }

    pub(super) fn connector(&self) -> &Connector {
        &self.shared.connector
    }

    /// Starts the dispatcher, unless it runs already.
    pub(super) fn start(&self) -> Result<()> {
        let _one_starter = lock(&self.shared.jobs);
        if self.dispatcher.get().is_none() {
            let (sender, wake_ups) = mpsc::sync_channel(WAKE_UPS);
            let shared = Arc::clone(&self.shared);
            let thread = spawn("flakegen-queue", move || Dispatcher::new(shared).serve(&wake_ups))?;
            self.dispatcher.set((thread.thread().clone(), sender)).ok();
        }
        Ok(())
    }

    /// Adds a job. It is first asked whether it is due when its ticket wakes it.
    pub(crate) fn add(self: &Arc<Self>, job: Weak<dyn Job>) -> Ticket {
        let id = self.next_id.fetch_add(1, Relaxed);
        lock(&self.shared.jobs).insert(id, job);
        Ticket { queue: Arc::clone(self), id }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.shared.is_closed.store(true, Release);
        self.dispatcher.get().inspect(|(thread, _)| thread.unpark());
    }
}

impl Ticket {
    /// Makes the dispatcher ask the job whether it is due. This takes no lock and allocates nothing, since the
    /// channel has a fixed size and the dispatcher never blocks on it.
    pub(crate) fn wake(&self) {
        let Some((thread, wake_ups)) = self.queue.dispatcher.get() else { return };
        if wake_ups.try_send(self.id).is_err() {
            self.queue.shared.has_missed_wake_ups.store(true, Release);
        }
        thread.unpark();
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        lock(&self.queue.shared.jobs).remove(&self.id);
    }
}

/// The state of the dispatcher thread, which alone decides what runs.
struct Dispatcher {
    shared: Arc<Shared>,
    /// For each lane, the jobs that wait in it, by the time at which they are due.
    lanes: [BTreeSet<(Instant, u64)>; 5],
    /// Where each of those jobs stands.
    waiting: HashMap<u64, (Lane, Instant)>,
    threads: Vec<IoThread>,
}

/// The dispatcher's handle on one I/O thread, which ends when this is dropped.
struct IoThread {
    jobs: Sender<Arc<dyn Job>>,
    outcomes: Receiver<Finish>,
    state: Activity,
}

/// What an I/O thread is doing.
#[derive(Clone, Copy)]
enum Activity {
    Idle {
        since: Instant,
    },
    Running {
        job: u64,
        lane: Lane,
        deadline: Instant,
    },
    /// Its job has timed out and not returned. The outcome will be dropped.
    Hung {
        lane: Lane,
    },
}

impl Dispatcher {
    fn new(shared: Arc<Shared>) -> Self {
        Self { shared, lanes: Default::default(), waiting: HashMap::new(), threads: Vec::new() }
    }

    /// The dispatcher's life. Each round ends the runs that are over, starts those that are due, and then sleeps.
    fn serve(mut self, wake_ups: &Receiver<u64>) {
        while !self.shared.is_closed.load(Acquire) {
            let mut woken: Vec<_> = wake_ups.try_iter().take(WAKE_UPS).collect();
            if self.shared.has_missed_wake_ups.swap(false, Acquire) {
                woken.extend(lock(&self.shared.jobs).keys());
            }
            woken.extend(self.end_runs());
            woken.into_iter().for_each(|id| self.schedule(id));
            Lane::ALL.into_iter().for_each(|lane| self.start_runs(lane));
            self.end_idle_threads();
            match self.next_event() {
                Some(time) => {
                    std::thread::park_timeout(time.saturating_duration_since(Instant::now()));
                }
                None => std::thread::park(),
            }
        }
    }

    fn job(&self, id: u64) -> Option<Arc<dyn Job>> {
        lock(&self.shared.jobs).get(&id)?.upgrade()
    }

    /// Finishes the runs that have returned, fails those that are late, and returns the jobs of both.
    fn end_runs(&mut self) -> Vec<u64> {
        let (mut ended, now) = (Vec::new(), Instant::now());
        for index in 0..self.threads.len() {
            let thread = &mut self.threads[index];
            match (thread.state, thread.outcomes.try_recv()) {
                (Activity::Running { job, .. }, Ok(finish)) => {
                    thread.state = Activity::Idle { since: now };
                    finish();
                    ended.push(job);
                }
                (Activity::Running { job, lane, deadline }, Err(_)) if deadline + FREEZE < now => {
                    // Its thread was frozen too, and gets a moment to report for itself.
                    thread.state = Activity::Running { job, lane, deadline: now + FREEZE };
                }
                (Activity::Running { job: id, lane, deadline }, Err(_)) if deadline <= now => {
                    thread.state = Activity::Hung { lane };
                    self.shared.connector.count_break();
                    if let Some(job) = self.job(id) {
                        job.fail(Error::store(format!("no answer within {:?}", job.time_limit())));
                    }
                    ended.push(id);
                }
                (_, Ok(_)) => thread.state = Activity::Idle { since: now },
                (_, Err(_)) => {}
            }
        }
        ended
    }

    /// Puts a job where it now belongs. One that stays in its lane keeps its turn.
    fn schedule(&mut self, id: u64) {
        let runs_it =
            |thread: &IoThread| matches!(thread.state, Activity::Running { job, .. } if job == id);
        if self.threads.iter().any(runs_it) {
            return;
        }
        let old = self.waiting.remove(&id);
        if let Some((lane, time)) = old {
            self.lanes[lane as usize].remove(&(time, id));
        }
        let Some((lane, delay)) = self.job(id).and_then(|job| job.due()) else { return };
        let mut time = Instant::now() + delay;
        if let Some((_, earlier)) = old.filter(|old| old.0 == lane) {
            time = time.min(earlier);
        }
        self.waiting.insert(id, (lane, time));
        self.lanes[lane as usize].insert((time, id));
    }

    /// The job that is first in `lane`, if the lane has a place and a thread left for it.
    fn next_in(&self, wanted: Lane) -> Option<(Instant, u64)> {
        let (mut running, mut hung) = (0, 0);
        for thread in &self.threads {
            match thread.state {
                Activity::Running { lane, .. } if lane == wanted => running += 1,
                Activity::Hung { lane } if lane == wanted => hung += 1,
                _ => {}
            }
        }
        let has_room = running < wanted.places() && running + hung < wanted.threads();
        self.lanes[wanted as usize].first().copied().filter(|_| has_room)
    }

    /// Starts the jobs of `lane` that are due, for as long as it has places.
    fn start_runs(&mut self, lane: Lane) {
        while let Some((_, id)) = self.next_in(lane).filter(|next| next.0 <= Instant::now()) {
            self.lanes[lane as usize].pop_first();
            self.waiting.remove(&id);
            let Some(job) = self.job(id) else { continue };
            match self.idle_thread() {
                Ok(thread) => {
                    let deadline = Instant::now() + job.time_limit();
                    thread.state = Activity::Running { job: id, lane, deadline };
                    thread.jobs.send(job).ok();
                }
                Err(error) => {
                    job.fail(error);
                    self.schedule(id);
                }
            }
        }
    }

    /// The first thread that is idle, so that a quiet store uses one connection, or else a new one.
    fn idle_thread(&mut self) -> Result<&mut IoThread> {
        if let Some(index) = self.threads.iter().position(|thread| thread.idle_since().is_some()) {
            return Ok(&mut self.threads[index]);
        }
        let ((jobs, inbox), (outbox, outcomes)) = (mpsc::channel(), mpsc::channel());
        let (connector, dispatcher) = (Arc::clone(&self.shared.connector), std::thread::current());
        // A thread that is starting holds a lock of `std`, which a child would need to start its own.
        let _no_fork = Process::current()?.hold_off_forks();
        spawn("flakegen-store", move || {
            let mut session = Session::new(connector);
            for job in inbox {
                outbox.send(Job::run(job, &mut session)).ok();
                dispatcher.unpark();
            }
        })?;
        // `spawn` waits by parking, and so may have used up an `unpark` that was meant for the next round.
        std::thread::current().unpark();
        let index = self.threads.len();
        self.threads.push(IoThread {
            jobs,
            outcomes,
            state: Activity::Idle { since: Instant::now() },
        });
        Ok(&mut self.threads[index])
    }

    fn end_idle_threads(&mut self) {
        let mut is_first = true;
        self.threads.retain(|thread| match thread.idle_since() {
            Some(since) => std::mem::take(&mut is_first) || since.elapsed() < IDLE_LIMIT,
            None => true,
        });
    }

    /// When the next job is due or late, or the next spare thread should end.
    fn next_event(&self) -> Option<Instant> {
        let due = Lane::ALL.into_iter().filter_map(|lane| Some(self.next_in(lane)?.0));
        let late = self.threads.iter().filter_map(|thread| match thread.state {
            Activity::Running { deadline, .. } => Some(deadline),
            _ => None,
        });
        let spare = self.threads.iter().filter_map(IoThread::idle_since).skip(1);
        due.chain(late).chain(spare.map(|since| since + IDLE_LIMIT)).min()
    }
}

impl IoThread {
    fn idle_since(&self) -> Option<Instant> {
        if let Activity::Idle { since } = self.state { Some(since) } else { None }
    }
}
