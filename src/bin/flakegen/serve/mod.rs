//! `flakegen serve`: IDs over HTTP. This file has its options and its connections.

mod counters;
mod metrics;
mod routes;

use std::convert::Infallible;
use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use clap::Args;
use counters::Counters;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use routes::App;
use tokio::net::{TcpListener, TcpStream};

use crate::failure::{Failure, Outcome, warn};
use crate::human::pasted;
use crate::source::{SourceArgs, parse_duration};
use crate::when::Zone;

/// For a request's line and headers.
const MAX_HEAD: usize = 16 << 10;
/// How long the requests in hand get after a signal.
const GRACE: Duration = Duration::from_secs(10);

#[derive(Args)]
pub struct Serve {
    /// The address and port; any but loopback needs --token-file or --without-token
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// A file with the token that each request must give, as `Authorization: Bearer TOKEN`
    #[arg(long, value_name = "PATH")]
    token_file: Option<PathBuf>,
    /// Serve anyone who can reach the address, as Leaf's clients need
    #[arg(long, conflicts_with = "token_file")]
    without_token: bool,
    /// Further connections are refused with 503
    #[arg(long, value_name = "COUNT", default_value_t = 1_000, value_parser = clap::value_parser!(u32).range(1..))]
    max_connections: u32,
    /// A connection is closed once it has begun no request for this long, or at most twice as long
    #[arg(long, value_name = "TIME", default_value = "75s", value_parser = parse_duration)]
    max_idle: Duration,
    /// Skip this many numbers of a counter that is found on another server after a fail-over
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(1..=i64::MAX as u64))]
    skip_after_failover: Option<u64>,
    #[command(flatten)]
    zone: Zone,
    #[command(flatten)]
    source: SourceArgs,
}

impl Serve {
    pub fn run(self) -> Outcome {
        let token = self.token()?;
        if self.max_idle < Duration::from_millis(100) {
            return Err(Failure::WrongCall("--max-idle is at least 100ms".to_owned()));
        }
        let (ids, store) = self.source.build()?;
        let counters = store.zip(self.source.settings().text("store").map(str::to_owned));
        let counters =
            counters.map(|(store, url)| Counters::new(store, url, self.skip_after_failover));
        let app = Arc::new(App { ids: ids.clone(), counters, token, zone: self.zone.get() });
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build();
        let served = runtime.and_then(|runtime| runtime.block_on(self.accept(app)));
        served.map_err(|error| {
            Failure::Failed(format!("cannot serve on {}: {error}", self.listen))
        })?;
        Ok(ids.close()?)
    }

    fn token(&self) -> Result<Option<String>, Failure> {
        let wrong = |why: String| Err(Failure::WrongCall(why));
        // The path is not shown, in case it is the token itself.
        match self.token_file.as_deref().map(crate::form::read_secret) {
            None if self.without_token || self.listen.ip().to_canonical().is_loopback() => Ok(None),
            None => wrong(format!(
                "other hosts can reach {}; give --token-file, or --without-token to serve them all",
                self.listen
            )),
            Some(Err(error)) => wrong(format!("cannot read the token file: {error}")),
            Some(Ok(text)) => match pasted::trim(&text) {
                token if (1..=256).contains(&token.len()) && token.bytes().all(|b| b.is_ascii_graphic()) => {
                    Ok(Some(token.to_owned()))
                }
                _ => wrong("a token is 1 to 256 ASCII characters with no space, as from `openssl rand -hex 32`".to_owned()),
            },
        }
    }

    /// Serves until a signal comes, and then finishes the requests in hand.
    async fn accept(&self, app: Arc<App>) -> io::Result<()> {
        let (mut stop, connections) = (pin!(signal()?), GracefulShutdown::new());
        let listener = TcpListener::bind(self.listen).await?;
        writeln!(io::stderr(), "listening on http://{}", listener.local_addr()?).ok();
        loop {
            let accepted = tokio::select! {
                () = &mut stop => break,
                accepted = listener.accept() => accepted,
            };
            match accepted {
                Ok((socket, _)) if connections.count() >= self.max_connections as usize => {
                    refuse(socket).ok();
                }
                Ok((socket, _)) => {
                    tokio::spawn(converse(
                        socket,
                        Arc::clone(&app),
                        connections.watcher(),
                        self.max_idle,
                    ));
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    warn(format!("cannot accept a connection: {error}"));
                    tokio::time::sleep(Duration::from_millis(250)).await;
                }
            }
        }
        drop(listener);
        tokio::time::timeout(GRACE, connections.shutdown()).await.ok();
        Ok(())
    }
}

async fn converse(socket: TcpStream, app: Arc<App>, watcher: Watcher, max_idle: Duration) {
    socket.set_nodelay(true).ok();
    // Relaxed: only this task uses them.
    let (has_begun, is_answering) = (AtomicBool::new(false), AtomicBool::new(false));
    let answer = service_fn(async |request: hyper::Request<_>| {
        has_begun.store(true, Relaxed);
        is_answering.store(true, Relaxed);
        let response = app.answer(&request).await;
        is_answering.store(false, Relaxed);
        Ok::<_, Infallible>(response)
    });
    let connection =
        http1::Builder::new().max_buf_size(MAX_HEAD).serve_connection(TokioIo::new(socket), answer);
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

/// Listens from this call on, and not only from the first poll.
fn signal() -> io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let (mut end, mut interrupt) = {
        use tokio::signal::unix::{SignalKind, signal};
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?)
    };
    #[cfg(windows)]
    let (mut end, mut interrupt) =
        (tokio::signal::windows::ctrl_shutdown()?, tokio::signal::windows::ctrl_c()?);
    Ok(async move {
        tokio::select! {
            _ = end.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
