//! Runs an async driver on the store's thread, under a deadline.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;

use crate::error::{Error, Result};
use crate::sys::fork::ParentOnly;
use crate::sys::threads::run_hook;

const THREAD: &str = "flakegen-driver";

/// The Tokio runtime of one connection, and the time that each of its requests may take.
pub(crate) struct Reactor {
    /// `None` only while it drops.
    runtime: Option<Arc<Runtime>>,
    pub timeout: Duration,
    sockets: Vec<ParentOnly>,
    /// The thread that keeps the runtime running between requests, if there is one, ends when this is dropped.
    _keeps_running: Option<oneshot::Sender<()>>,
}

impl Reactor {
    /// The runtime has no thread of its own, and runs only during a request.
    pub(crate) fn new(timeout: Duration) -> Result<Self> {
        let mut builder = Builder::new_current_thread();
        builder.enable_all().thread_name(THREAD).on_thread_start(|| run_hook(THREAD));
        let runtime = Some(Arc::new(builder.build().map_err(Error::store)?));
        Ok(Self { runtime, timeout, sockets: Vec::new(), _keeps_running: None })
    }

    /// Gives the runtime a thread, for a driver that has work between requests.
    #[cfg(feature = "zookeeper")]
    pub(crate) fn keep_running(&mut self) -> Result<()> {
        let ((sender, is_dropped), runtime) = (oneshot::channel(), self.runtime.clone());
        self._keeps_running = Some(sender);
        crate::spawn_thread(THREAD, move || _ = runtime.map(|runtime| runtime.block_on(is_dropped)))
    }

    pub(crate) fn run<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let time = self.timeout;
        let bounded = async { tokio::time::timeout(time, work).await.ok() };
        let outcome = self.runtime.as_ref().and_then(|runtime| runtime.block_on(bounded));
        outcome.ok_or_else(|| Error::store(format!("no answer within {time:?}")))
    }

    /// Keeps the sockets that the driver has opened on this runtime out of forked children.
    pub(crate) fn keep_sockets_from_children(&mut self) {
        #[cfg(target_os = "linux")]
        for socket in self.run(async { watched_descriptors() }).ok().flatten().unwrap_or_default() {
            self.sockets.extend(ParentOnly::open(|| Ok(socket)).map(|opened| opened.0));
        }
    }
}

impl Drop for Reactor {
    fn drop(&mut self) {
        self.sockets.clear();
        // A plain drop would wait for a hanging DNS look-up.
        if let Some(runtime) = self.runtime.take().and_then(Arc::into_inner) {
            runtime.shutdown_background();
        }
    }
}

/// The descriptors that the current runtime waits on. No driver shows its socket, but Linux lists what each epoll
/// instance watches. The runtime's instance is the one that watches a *marker*: a socket that is made here.
#[cfg(target_os = "linux")]
fn watched_descriptors() -> Option<Vec<i32>> {
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::MetadataExt;

    let marker_socket = tokio::net::UnixDatagram::unbound().ok()?;
    let marker = marker_socket.as_raw_fd();
    let inode =
        format!(" ino:{:x} ", std::fs::metadata(format!("/proc/self/fd/{marker}")).ok()?.ino());
    let watched_by = |number: i32| {
        let text = std::fs::read_to_string(format!("/proc/self/fdinfo/{number}")).ok()?;
        let watched =
            |line: &str| line.strip_prefix("tfd:")?.split_whitespace().next()?.parse().ok();
        text.lines().find(|line| watched(line) == Some(marker) && line.contains(&inode))?;
        Some(text.lines().filter_map(watched).filter(|&number| number != marker).collect())
    };
    // The instance was made just before the marker, so its number is usually a little lower.
    (0..marker).rev().take(16).find_map(watched_by).or_else(|| {
        let open = std::fs::read_dir("/proc/self/fd").ok()?.flatten();
        open.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).find_map(watched_by)
    })
}
