//! The library's background threads.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Barrier, OnceLock};

use crate::error::{Error, ErrorKind, Result};
use crate::sys::fork::hold_off_forks;
use crate::sys::sync::thread;

type Hook = Box<dyn Fn(&str) + Send + Sync>;

static HOOK: OnceLock<Hook> = OnceLock::new();

/// Runs `hook` on each background thread as it starts, with the thread's name, so that you can pin
/// it or set its priority. Otherwise it inherits both from the thread that caused it to start.
///
/// Each starts with its signals blocked, so that your own threads get them all.
///
/// Call this before you build a generator or open a store. The names begin with `flakegen-`.
/// Whoever starts a thread waits for the hook, which must not call flakegen or `fork`.
///
/// ```
/// flakegen::on_thread_start(|name| println!("{name} could be moved to another core here"))?;
/// # Ok::<(), flakegen::Error>(())
/// ```
///
/// # Errors
///
/// [`ErrorKind::InvalidConfig`] if the process has a hook already.
pub fn on_thread_start(hook: impl Fn(&str) + Send + Sync + 'static) -> Result<()> {
    HOOK.set(Box::new(hook)).map_err(|_| Error::config("on_thread_start can be called only once"))
}

pub(crate) fn run_hook(name: &str) {
    // The panic has been reported, and a thread that is badly placed beats one that is missing.
    HOOK.get().map(|hook| catch_unwind(AssertUnwindSafe(|| hook(name))));
}

/// Starts a named background thread with its signals blocked, and waits until it runs.
///
/// The threads that a driver starts from there inherit the mask. All of a store's I/O runs on such
/// threads, so the `SIGPIPE` of a broken connection is never delivered.
pub(crate) fn spawn(
    name: &'static str,
    work: impl FnOnce() + Send + 'static,
) -> Result<thread::JoinHandle<()>> {
    // A thread that is starting holds a lock of `std`, and a child forked then could start none.
    let _no_fork = hold_off_forks();
    // Not a channel: to wait on one would use up an `unpark` that was meant for the caller.
    let has_started = Arc::new(Barrier::new(2));
    let tell_caller = Arc::clone(&has_started);
    let start = move || {
        run_hook(name);
        tell_caller.wait();
        work();
    };
    let builder = thread::Builder::new().name(name.to_owned());
    let handle = with_signals_blocked(|| builder.spawn(start)).map_err(|error| {
        Error::new(ErrorKind::System, format!("cannot start the thread {name}: {error}"))
    })?;
    // A pinned caller that never blocked would also keep the thread from reaching the hook.
    has_started.wait();
    Ok(handle)
}

/// Starts a thread as the library starts its own, for a binding to another language: with its signals blocked,
/// and so that a `fork` is safe once this has returned.
///
/// # Errors
///
/// [`ErrorKind::System`] if the operating system refuses.
pub fn spawn_thread(name: &'static str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    spawn(name, work).map(drop)
}

/// A thread that `start` makes inherits the mask, so there is no moment in which it can take a signal.
#[cfg(unix)]
fn with_signals_blocked<T>(start: impl FnOnce() -> T) -> T {
    use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
    // SAFETY: zeros are a valid `sigset_t`, and each pointer is to a local that outlives its call.
    let before = unsafe {
        let [mut blocked, mut before]: [libc::sigset_t; 2] = std::mem::zeroed();
        libc::sigfillset(&raw mut blocked);
        // These report a thread's own fault. Blocked, they would kill the process past its handler.
        for fault in [SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP] {
            libc::sigdelset(&raw mut blocked, fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const blocked, &raw mut before);
        before
    };
    let started = start();
    // SAFETY: `before` is the mask that the call above has filled in.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &raw const before, std::ptr::null_mut()) };
    started
}

#[cfg(not(unix))]
fn with_signals_blocked<T>(start: impl FnOnce() -> T) -> T {
    start()
}

#[cfg(all(target_os = "linux", not(flakegen_loom)))]
#[test]
fn a_thread_has_started_when_spawn_returns() {
    use std::os::unix::thread::JoinHandleExt;
    for _ in 0..100 {
        let (stop, is_stopped) = std::sync::mpsc::channel::<()>();
        let thread = spawn("started", move || _ = is_stopped.recv()).unwrap();
        // A thread names itself as it starts.
        let mut name = [0_u8; 16];
        // SAFETY: the thread is not yet joined, and the length is the buffer's.
        unsafe {
            libc::pthread_getname_np(thread.as_pthread_t(), name.as_mut_ptr().cast(), name.len())
        };
        assert!(name.starts_with(b"started\0"));
        drop(stop);
        thread.join().unwrap();
    }
}

#[cfg(not(flakegen_loom))]
#[test]
fn spawn_leaves_an_unpark_for_its_caller() {
    for _ in 0..100 {
        let caller = thread::current();
        caller.unpark();
        spawn("started", || ()).unwrap().join().unwrap();
        // Without the token, only the other thread's late `unpark` ends the wait.
        let (done, is_done) = std::sync::mpsc::channel::<()>();
        let rescue = thread::spawn(move || {
            let is_late = is_done.recv_timeout(std::time::Duration::from_secs(20)).is_err();
            is_late.then(|| caller.unpark()).is_some()
        });
        thread::park();
        done.send(()).ok();
        assert!(!rescue.join().unwrap());
    }
}
