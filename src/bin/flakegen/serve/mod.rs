//! `flakegen serve`: IDs over HTTP. This file has its options, its start and its stop.
//!
//! `connections` takes each request from the network to `routes`, which reads it with `request`, and
//! gives an `answer`.

mod answer;
mod connections;
mod metrics;
mod request;
mod routes;
mod signals;

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use clap::Args;
use connections::Limits;
use hyper_util::server::graceful::GracefulShutdown;
use routes::{App, Sources};
use signals::Stop;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use crate::failure::{Failure, Outcome};
use crate::flags::{self, Given};
use crate::form::{read_secret, with_key_file};
use crate::human::pasted;

/// How long the requests in hand get once the port is closed. With the default linger, the whole stop
/// fits in the ten seconds that Docker allows.
const DRAIN: Duration = Duration::from_secs(6);
/// How often the generator's status is compared with the one that was last logged.
const STATUS_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Args)]
#[command(args = flags::of_generator())]
#[command(args = flags::of(&["skip_after_failover", "max_wait", "tz", "scope"]))]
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
    /// A file with the key for the forms public, opaque and code [default: the variable FLAKEGEN_KEY]
    #[arg(long, value_name = "PATH")]
    key_file: Option<PathBuf>,
    /// Further connections are refused with 503
    #[arg(long, value_name = "COUNT", default_value_t = 1_000, value_parser = clap::value_parser!(u32).range(1..=1 << 24))]
    max_connections: u32,
    /// A connection is closed once it has begun no request for this long, or at most twice as long
    #[arg(long, value_name = "TIME", default_value = "75s", value_parser = parse_duration)]
    max_idle: Duration,
    /// How long to serve on after SIGTERM, while /health tells the balancer to stop sending requests
    #[arg(long, value_name = "TIME", default_value = "3s", value_parser = parse_duration)]
    linger: Duration,
    #[command(flatten)]
    given: Given,
}

impl Serve {
    pub fn run(self) -> Outcome {
        if self.max_idle < Duration::from_millis(100) {
            return Err(Failure::WrongCall("--max-idle is at least 100ms".to_owned()));
        }
        let settings = with_key_file((*self.given).clone(), self.key_file.as_deref())?;
        let zone = crate::when::parse_zone(settings.text("tz").unwrap_or("UTC"));
        let app = Arc::new(App::new(settings, self.token()?, zone.map_err(Failure::WrongCall)?));
        // The library's events come this way too. A log that nobody reads must not stop the server.
        let log = tracing_subscriber::fmt().with_writer(io::stderr).log_internal_errors(false);
        log.with_target(false).init();

        let runtime = tokio::runtime::Runtime::new().map_err(|error| self.cannot_serve(error))?;
        let served = runtime.block_on(self.serve(&app));
        // A plain drop would wait for a start that still waits for its lease.
        runtime.shutdown_background();
        served?;
        if let Some(sources) = app.sources.get() {
            sources.ids.close()?;
        }
        info!("stopped");
        Ok(())
    }

    /// Serves until a signal comes or the start fails, and then finishes the requests in hand.
    async fn serve(&self, app: &Arc<App>) -> Outcome {
        // The signals and the port come before the lease, for which a start may have to wait minutes.
        let mut next_signal = signals::listen().map_err(|error| self.cannot_serve(error))?;
        let listener =
            connections::listen(self.listen).map_err(|error| self.cannot_serve(error))?;
        let address = listener.local_addr().map_err(|error| self.cannot_serve(error))?;
        let max_connections = connections::fit_file_limit(self.max_connections as usize);
        if max_connections < self.max_connections as usize {
            warn!("the limit on open files leaves room for only {max_connections} connections");
        }
        info!("starting on {address}");

        let stop = async {
            let stop = next_signal().await;
            app.is_stopping.store(true, Relaxed);
            // No balancer sends requests to a server that was never ready.
            let lingers = stop == Stop::Terminate && app.sources.get().is_some();
            let linger = if lingers { self.linger } else { Duration::ZERO };
            info!("not ready: stopping in {linger:?}");
            timeout(linger, next_signal()).await.ok();
        };
        let (open, limits) =
            (GracefulShutdown::new(), Limits { max_connections, max_idle: self.max_idle });
        tokio::select! {
            () = stop => {}
            Err(failure) = self.start_and_watch(app, address) => return Err(failure),
            never = connections::accept(listener, app, &open, limits) => match never {},
        }
        timeout(DRAIN, open.shutdown()).await.ok();
        Ok(())
    }

    /// Takes the worker id, and from then on logs each change in whether IDs can be had.
    async fn start_and_watch(
        &self,
        app: &Arc<App>,
        address: SocketAddr,
    ) -> Result<Infallible, Failure> {
        let (given, shared) = (self.given.clone(), Arc::clone(app));
        let start = tokio::task::spawn_blocking(move || -> Result<_, Failure> {
            let store = given.text("store").map(|_| given.store()).transpose()?;
            let ids = given.generator_builder(store.as_ref())?.build()?;
            let counters = store.as_ref().map(|store| given.counters(store));
            Ok(shared.sources.get_or_init(|| Sources { ids, store, counters }).ids.clone())
        });
        let ids = start.await.map_err(|error| Failure::Failed(error.to_string()))??;
        info!("listening on http://{address}");

        let mut logged = None;
        loop {
            let status = ids.status();
            let (cause, workers) = (status.last_store_error(), status.workers());
            let state = Some((status.is_ready(), cause.is_some(), workers.clone()));
            if std::mem::replace(&mut logged, state.clone()) != state {
                match (status.is_ready(), cause) {
                    (true, None) => info!("ready, with the worker ids {workers:?}"),
                    (true, Some(cause)) => warn!("ready until the lease runs out: {cause}"),
                    (false, Some(cause)) => warn!("not ready: {cause}"),
                    (false, None) => {
                        warn!("not ready: the lease is late, or the clock was set back")
                    }
                }
            }
            sleep(STATUS_INTERVAL).await;
        }
    }

    /// The token that requests must give. `None` if the server is open to all who can reach it.
    fn token(&self) -> Result<Option<String>, Failure> {
        let wrong = |why: String| Err(Failure::WrongCall(why));
        // The path is not shown, in case it is the token itself.
        match self.token_file.as_deref().map(read_secret) {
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

    fn cannot_serve(&self, error: io::Error) -> Failure {
        Failure::Failed(format!("cannot serve on {}: {error}", self.listen))
    }
}

#[test]
fn an_address_that_other_hosts_can_reach_needs_a_token() {
    #[derive(clap::Parser)]
    struct Call {
        #[command(flatten)]
        serve: Serve,
    }
    let is_allowed = |options: &str| {
        let call: Call = clap::Parser::parse_from(format!("serve --listen {options}").split(' '));
        call.serve.token().is_ok()
    };
    let calls = ["0.0.0.0:80", "[::]:80", "0.0.0.0:80 --without-token", "127.0.0.1:80", "[::1]:80"];
    assert_eq!(calls.map(is_allowed), [false, false, true, true, true]);
}

fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    crate::human::date::parse_duration(text)
        .ok_or("expected a length with its unit, as in 500ms or 10s")
}
