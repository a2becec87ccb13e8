//! The port, and each connection from its start to its end.

use std::convert::Infallible;
use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use hyper::header::{CONNECTION, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use super::routes::App;

/// For a request's line and headers.
const MAX_HEAD: usize = 16 << 10;
/// How many connections may wait to be accepted. The system makes any further one wait a second.
const BACKLOG: u32 = 4096;

#[derive(Clone, Copy)]
pub struct Limits {
    pub max_connections: usize,
    pub max_idle: Duration,
}

pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows, this would let another program take the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// How many of the `wanted` connections leave the store enough file descriptors to renew the lease.
/// Raises the process's limit first, as far as that is needed and allowed.
#[cfg(unix)]
pub fn fit_file_limit(wanted: usize) -> usize {
    /// Enough for each thread of the store to have a connection and a runtime.
    const KEPT: usize = 192;
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: plain system calls on a local that outlives them.
    unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut limit);
        limit.rlim_cur = limit.rlim_cur.max(limit.rlim_max.min((wanted + KEPT) as libc::rlim_t));
        libc::setrlimit(libc::RLIMIT_NOFILE, &raw const limit);
        libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut limit);
    }
    let limit = usize::try_from(limit.rlim_cur).unwrap_or(usize::MAX);
    wanted.min(limit - KEPT.min(limit / 2))
}

#[cfg(not(unix))]
pub fn fit_file_limit(wanted: usize) -> usize {
    wanted
}

/// Takes connections until it is dropped, which closes the port.
pub async fn accept(
    listener: TcpListener,
    app: &Arc<App>,
    connections: &GracefulShutdown,
    limits: Limits,
) -> Infallible {
    let mut was_full = false;
    loop {
        let socket = match listener.accept().await {
            Ok((socket, _)) => socket,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => continue,
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(250)).await;
                continue;
            }
        };
        let open = connections.count();
        if open >= limits.max_connections {
            if !std::mem::replace(&mut was_full, true) {
                tracing::warn!("refusing connections, since {open} are open");
            }
            app.totals.refused_connections.fetch_add(1, Relaxed);
            refuse(socket).ok();
            continue;
        }
        // Not at the first free place, or a server that stays nearly full would fill its log.
        if open <= limits.max_connections / 2 && std::mem::take(&mut was_full) {
            tracing::info!("no longer short of connections");
        }
        tokio::spawn(serve_client(socket, Arc::clone(app), connections.watcher(), limits.max_idle));
    }
}

/// Answers the requests of one connection, until it closes or has been idle for too long.
async fn serve_client(socket: TcpStream, app: Arc<App>, watcher: Watcher, max_idle: Duration) {
    socket.set_nodelay(true).ok();
    // Relaxed: only this task uses them.
    let (has_begun, is_answering) = (AtomicBool::new(false), AtomicBool::new(false));
    let answer = service_fn(async |request| {
        has_begun.store(true, Relaxed);
        is_answering.store(true, Relaxed);
        let mut response = app.answer(request).await.into_response();
        is_answering.store(false, Relaxed);
        if app.is_stopping.load(Relaxed) {
            // The client's next request then goes through its balancer anew.
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Ok::<_, Infallible>(response)
    });
    let connection = http1::Builder::new()
        .max_buf_size(MAX_HEAD)
        .half_close(true)
        .serve_connection(TokioIo::new(socket), answer);
    // One timer serves for a client that is silent, one that never ends its headers, and one that
    // never reads, and costs a request nothing.
    let mut connection = pin!(watcher.watch(connection));
    while tokio::time::timeout(max_idle, &mut connection).await.is_err()
        && (has_begun.swap(false, Relaxed) || is_answering.load(Relaxed))
    {}
}

/// Answers without a task, so that a flood of connections takes no memory.
fn refuse(socket: TcpStream) -> io::Result<()> {
    let mut socket = socket.into_std()?;
    // Closing over an unread request would reset the connection.
    _ = socket.read(&mut [0; MAX_HEAD]);
    let body = r#"{"error":"too many connections; see --max-connections"}"#;
    let head = "HTTP/1.1 503 Service Unavailable\r\ncache-control: no-store\r\nretry-after: 1\r\n\
                connection: close\r\ncontent-type: application/json";
    socket.write_all(format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes())
}
