//! The one queue through which all of a store's I/O goes.
//!
//! A *job* is a single request, or all that one counter needs of the store. The dispatcher thread hands each job
//! that is due to an I/O thread, which has one connection. Each run of a job is an *attempt*, and a job has only
//! one at a time.
//!
//! A job waits in a *lane*, which may run a number of jobs at once, its *places*. So a renewal never waits behind a
//! counter, nor a healthy counter behind a failing one. An attempt that times out frees its place.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use super::connection::Target;
use super::session::{Connector, Session};
use crate::error::{Error, Result};
use crate::sys::freeze::HEARTBEAT;
use crate::sys::sync::{lock, thread};
use crate::sys::threads::spawn;

/// How many wake-ups can wait for the dispatcher. After more, it asks every job whether it is due.
const WAKE_UPS: usize = 1024;
/// An I/O thread that has had no job for this long ends, unless it is the last.
const IDLE_LIMIT: Duration = Duration::from_secs(10);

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
    /// Its lane, and how long from now it should start. Asked after each wake-up and each attempt.
    fn due(&self) -> Option<(Lane, Duration)>;

    /// How long an attempt may take before it is given up.
    fn time_limit(&self) -> Duration;

    /// Does the I/O, on an I/O thread.
    fn run(self: Arc<Self>, session: &mut Session) -> Finish;

    /// Reports that the attempt has timed out, or that no thread could be started. Its [`Finish`] is then never called.
    fn fail(&self, error: Error);
}

/// Makes the outcome of an attempt known. The dispatcher calls it, so that an attempt ends either here or in
/// [`Job::fail`], and never in both.
pub(crate) type Finish = Box<dyn FnOnce() + Send>;

/// A store's queue in one process. Its threads end when it is dropped.
pub(crate) struct Queue {
    board: Arc<Board>,
    next_id: AtomicU64,
    dispatcher: thread::Thread,
    /// Brings the dispatcher the ids of the jobs that were woken.
    wake_ups: SyncSender<u64>,
    connector: Arc<Connector>,
}

/// What the queue's users post for the dispatcher.
///
/// Each flag is released before an `unpark` and acquired at the start of a round, so the round that the `unpark`
/// causes sees the flag and all that came before it.
#[derive(Default)]
struct Board {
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
    /// Starts the dispatcher. The I/O threads start as jobs need them.
    pub(super) fn start(target: Arc<Target>) -> Result<Arc<Self>> {
        let (board, connector) = (Arc::<Board>::default(), Connector::new(target));
        let (wake_ups, woken) = mpsc::sync_channel(WAKE_UPS);
        let dispatcher = Dispatcher {
            board: Arc::clone(&board),
            connector: Arc::clone(&connector),
            lanes: Default::default(),
            waiting: HashMap::new(),
            threads: Vec::new(),
        };
        let dispatcher =
            spawn("flakegen-queue", move || dispatcher.serve(&woken))?.thread().clone();
        Ok(Arc::new(Self { board, next_id: AtomicU64::new(0), dispatcher, wake_ups, connector }))
    }

    /// Adds a job. It is first asked whether it is due when its ticket wakes it.
    pub(crate) fn add(self: &Arc<Self>, job: Weak<dyn Job>) -> Ticket {
        let id = self.next_id.fetch_add(1, Relaxed);
        lock(&self.board.jobs).insert(id, job);
        Ticket { queue: Arc::clone(self), id }
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        lock(&self.connector.warnings).clone()
    }

    /// Whether the process was frozen after `time`. An idle queue looks frozen too, so ask only while jobs run.
    pub(super) fn was_frozen_since(&self, time: Instant) -> bool {
        self.connector.freezes.thawed_at() > time
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.board.is_closed.store(true, Release);
        self.dispatcher.unpark();
    }
}

impl Ticket {
    /// Makes the dispatcher ask the job whether it is due. This takes no lock and allocates nothing, since the
    /// channel has a fixed size and the dispatcher never blocks on it.
    pub(crate) fn wake(&self) {
        if self.queue.wake_ups.try_send(self.id).is_err() {
            self.queue.board.has_missed_wake_ups.store(true, Release);
        }
        self.queue.dispatcher.unpark();
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        lock(&self.queue.board.jobs).remove(&self.id);
    }
}

/// The state of the dispatcher thread, which alone decides what runs.
struct Dispatcher {
    board: Arc<Board>,
    connector: Arc<Connector>,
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
    activity: Activity,
}

/// What an I/O thread is doing.
#[derive(Clone, Copy)]
enum Activity {
    /// It has had no job since that time.
    Idle(Instant),
    /// It runs a job.
    Running(Attempt),
    /// Its job, which came from that lane, has timed out and not returned. The outcome will be dropped.
    Hung(Lane),
}

/// One run of a job.
#[derive(Clone, Copy)]
struct Attempt {
    job: u64,
    lane: Lane,
    started: Instant,
    time_limit: Duration,
    /// Whether its time has been started anew after a freeze. That happens only once.
    was_restarted: bool,
}

impl Dispatcher {
    /// The dispatcher's life. Each round ends the attempts that are over, starts those that are due, and then sleeps.
    fn serve(mut self, wake_ups: &Receiver<u64>) {
        while !self.board.is_closed.load(Acquire) {
            let mut woken: Vec<_> = wake_ups.try_iter().take(WAKE_UPS).collect();
            if self.board.has_missed_wake_ups.swap(false, Acquire) {
                woken.extend(lock(&self.board.jobs).keys());
            }
            woken.extend(self.end_attempts());
            woken.into_iter().for_each(|id| self.schedule(id));
            Lane::ALL.into_iter().for_each(|lane| self.start_attempts(lane));
            self.end_idle_threads();
            match self.next_event() {
                Some(time) => {
                    std::thread::park_timeout(time.saturating_duration_since(Instant::now()))
                }
                None => std::thread::park(),
            }
        }
    }

    fn job(&self, id: u64) -> Option<Arc<dyn Job>> {
        lock(&self.board.jobs).get(&id)?.upgrade()
    }

    /// Finishes the attempts that have returned, fails those that are late, and returns the jobs of both.
    fn end_attempts(&mut self) -> Vec<u64> {
        let thawed_at = self.connector.freezes.thawed_at();
        let now = Instant::now();
        let is_late = |attempt: Attempt| attempt.started + attempt.time_limit <= now;
        let mut ended = Vec::new();
        for index in 0..self.threads.len() {
            let thread = &mut self.threads[index];
            match (thread.activity, thread.outcomes.try_recv()) {
                (Activity::Running(attempt), Ok(finish)) => {
                    thread.activity = Activity::Idle(now);
                    finish();
                    ended.push(attempt.job);
                }
                // After a freeze the session tries again, which needs time.
                (Activity::Running(attempt), Err(_))
                    if attempt.started < thawed_at && !attempt.was_restarted =>
                {
                    thread.activity =
                        Activity::Running(Attempt { started: now, was_restarted: true, ..attempt });
                }
                (Activity::Running(attempt), Err(_)) if is_late(attempt) => {
                    thread.activity = Activity::Hung(attempt.lane);
                    self.connector.count_break();
                    if let Some(job) = self.job(attempt.job) {
                        job.fail(Error::store(format!(
                            "no answer within {:?}",
                            attempt.time_limit
                        )));
                    }
                    ended.push(attempt.job);
                }
                (_, Ok(_too_late)) => thread.activity = Activity::Idle(now),
                (_, Err(_)) => {}
            }
        }
        ended
    }

    /// Puts a job where it now belongs. One that stays in its lane keeps its turn.
    fn schedule(&mut self, id: u64) {
        let runs_it =
            |thread: &IoThread| matches!(thread.activity, Activity::Running(it) if it.job == id);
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
            match thread.activity {
                Activity::Running(attempt) if attempt.lane == wanted => running += 1,
                Activity::Hung(lane) if lane == wanted => hung += 1,
                _ => {}
            }
        }
        let has_room = running < wanted.places() && running + hung < wanted.threads();
        self.lanes[wanted as usize].first().copied().filter(|_| has_room)
    }

    /// Starts the jobs of `lane` that are due, for as long as it has places.
    fn start_attempts(&mut self, lane: Lane) {
        while let Some((_, id)) = self.next_in(lane).filter(|next| next.0 <= Instant::now()) {
            self.lanes[lane as usize].pop_first();
            self.waiting.remove(&id);
            let Some(job) = self.job(id) else { continue };
            match self.idle_thread() {
                Ok(thread) => {
                    let (started, time_limit) = (Instant::now(), job.time_limit());
                    thread.activity = Activity::Running(Attempt {
                        job: id,
                        lane,
                        started,
                        time_limit,
                        was_restarted: false,
                    });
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
        let (connector, dispatcher) = (Arc::clone(&self.connector), std::thread::current());

        spawn("flakegen-store", move || {
            let mut session = Session::new(connector);
            for job in inbox {
                outbox.send(Job::run(job, &mut session)).ok();
                dispatcher.unpark();
            }
        })?;
        self.threads.push(IoThread { jobs, outcomes, activity: Activity::Idle(Instant::now()) });
        Ok(self.threads.last_mut().expect("one was just added"))
    }

    fn end_idle_threads(&mut self) {
        let mut is_first = true;
        self.threads.retain(|thread| match thread.idle_since() {
            Some(since) => std::mem::take(&mut is_first) || since.elapsed() < IDLE_LIMIT,
            None => true,
        });
    }

    /// When the next job is due, or the next spare thread should end. While any thread is busy, there is also a
    /// round at each heartbeat, which finds late attempts and shows that the process is not frozen.
    fn next_event(&self) -> Option<Instant> {
        let due = Lane::ALL.into_iter().filter_map(|lane| Some(self.next_in(lane)?.0));
        let is_busy = self.threads.iter().any(|thread| thread.idle_since().is_none());
        let heartbeat = is_busy.then(|| Instant::now() + HEARTBEAT);
        let spare = self.threads.iter().filter_map(IoThread::idle_since).skip(1);
        due.chain(heartbeat).chain(spare.map(|since| since + IDLE_LIMIT)).min()
    }
}

impl IoThread {
    fn idle_since(&self) -> Option<Instant> {
        if let Activity::Idle(since) = self.activity { Some(since) } else { None }
    }
}
