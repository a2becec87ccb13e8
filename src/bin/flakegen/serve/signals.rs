//! The signals that stop the server. With handlers of its own, it gets them as PID 1 too.

use std::io;

/// What asked the server to stop.
#[derive(PartialEq, Eq)]
pub enum Stop {
    /// SIGTERM or SIGHUP, as in a rollout: a balancer may still send requests.
    Terminate,
    /// Ctrl-C: someone is waiting for the prompt.
    Interrupt,
}

/// Listens from this call on, and not only from the first poll.
#[cfg(unix)]
pub fn listen() -> io::Result<impl AsyncFnMut() -> Stop> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // SAFETY: a plain system call. The handler that it replaces is the default one, or none.
    let is_under_nohup = unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) } == libc::SIG_IGN;
    let mut hang_up = (!is_under_nohup).then(|| signal(SignalKind::hangup())).transpose()?;
    Ok(async move || {
        tokio::select! {
            _ = terminate.recv() => Stop::Terminate,
            Some(()) = async { hang_up.as_mut()?.recv().await } => Stop::Terminate,
            _ = interrupt.recv() => Stop::Interrupt,
        }
    })
}

#[cfg(windows)]
pub fn listen() -> io::Result<impl AsyncFnMut() -> Stop> {
    use tokio::signal::windows::{ctrl_c, ctrl_shutdown};
    let (mut terminate, mut interrupt) = (ctrl_shutdown()?, ctrl_c()?);
    Ok(async move || {
        tokio::select! {
            _ = terminate.recv() => Stop::Terminate,
            _ = interrupt.recv() => Stop::Interrupt,
        }
    })
}
