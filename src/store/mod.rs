//! Where leases and counters are kept. Each kind of store is a file that implements `Backend`.

#[cfg(any(feature = "postgres", feature = "mysql", feature = "redis", feature = "zookeeper"))]
mod address;
pub(crate) mod backend;
pub(crate) mod counter;
mod file;
mod memory;
#[cfg(feature = "mysql")]
mod mysql;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(any(feature = "postgres", feature = "zookeeper"))]
mod reactor;
pub(crate) mod record;
#[cfg(feature = "redis")]
mod redis;
pub(crate) mod session;
mod url;
#[cfg(feature = "zookeeper")]
mod zookeeper;

use std::fmt;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use backend::Backend;
use session::Session;

use crate::error::{Error, ErrorKind, Quoted, Result};
use crate::fork::Process;

const MAX_NAME: usize = 128;

/// A place that keeps [leases](crate::Lease) and [counters](crate::Segments) durably.
///
/// A store is one connection and one thread, which its clones share. All I/O runs on that thread
/// under a deadline, so every call is safe inside an async runtime, though it blocks its caller.
#[derive(Clone)]
pub struct Store(Arc<Handle>);

type Job = Box<dyn FnOnce(&mut Session) + Send>;

struct Handle {
    /// `None` only while it drops. The thread ends when this is gone.
    jobs: Option<Sender<Job>>,
    kind: &'static str,
    timeout: Duration,
    process: Process,
}

impl Store {
    /// Connects to a store.
    ///
    /// | URL | feature |
    /// | --- | --- |
    /// | `memory:`, a new and empty store for tests | |
    /// | `file:/var/lib/ids`, for the processes of one host | |
    /// | `postgres://user:password@host/database` | `postgres` |
    /// | `mysql://user:password@host/database` | `mysql` |
    /// | `redis://:password@host` | `redis` |
    /// | `zk://host1:2181,host2:2181/path` | `zookeeper` |
    ///
    /// `docs/stores.md` has the options for TLS and time-outs.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidConfig`] if the URL is malformed, its store is not built in, or it is a
    /// Redis that does not persist. [`ErrorKind::Store`] if the store cannot be reached or refuses
    /// the login.
    pub fn open(url: &str) -> Result<Self> {
        let process = Process::current()?;
        let target = url::parse(url)?;
        let (kind, timeout) = (target.kind, target.timeout);
        let (jobs, queue) = mpsc::channel::<Job>();
        crate::threads::spawn("flakegen-store", move || {
            let mut session = Session::new(target);
            queue.into_iter().for_each(|job| job(&mut session));
        })?;
        let store = Self(Arc::new(Handle { jobs: Some(jobs), kind, timeout, process }));
        store.call(|_| Ok(()))?;
        Ok(store)
    }

    /// Runs `request` on the store's thread. It must be safe to repeat: after a broken connection
    /// it is tried once more.
    pub(crate) fn call<T: Send + 'static>(
        &self,
        request: impl Fn(&mut dyn Backend) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let Handle { jobs, kind, timeout, process } = &*self.0;
        process.check()?;
        // Time to connect and to run the request, even if a backend misses its own deadline.
        let patience = 2 * *timeout;
        let give_up = Instant::now() + patience;
        let (reply, answer) = mpsc::sync_channel(1);
        let job = move |session: &mut Session| {
            if Instant::now() < give_up {
                reply.send(session.run(request)).ok();
            }
        };
        jobs.as_ref().map(|jobs| jobs.send(Box::new(job)));
        answer.recv_timeout(patience).unwrap_or_else(|_| {
            Err(Error::new(
                ErrorKind::Store,
                format!("{kind} store: no answer within {patience:?}"),
            ))
        })
    }

    pub(crate) fn kind(&self) -> &'static str {
        self.0.kind
    }

    /// Whether the two are clones of one handle.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if self.process.is_inherited() {
            // Closing the channel takes a lock, which the parent's thread may have held.
            std::mem::forget(self.jobs.take());
        }
    }
}

/// Shows the kind of store only, since the URL may hold a password.
impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Store({})", self.0.kind)
    }
}

/// Checks the name of a namespace or a counter.
pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    let problem = if !(1..=MAX_NAME).contains(&name.len()) {
        format!("must have 1 to {MAX_NAME} bytes")
    } else if name.contains(char::is_control) || crate::pasted::trim(name) != name {
        // Taking "orders " as a second name would quietly start a second series of the same IDs.
        "has a control character, or a space or quote at one end".to_owned()
    } else {
        return Ok(());
    };
    Err(Error::config(format!("{what} {} {problem}", Quoted(name))))
}

/// For stores that make a name one segment of a path.
fn path_segment(name: &str) -> Result<&str> {
    if name.starts_with('.') || name.contains(['/', '\\']) || (cfg!(windows) && name.contains(':'))
    {
        let message =
            format!("{} cannot be a name in this store: it would read as a path", Quoted(name));
        return Err(Error::config(message));
    }
    Ok(name)
}
