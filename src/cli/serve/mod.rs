//! `deepar serve`: accepts connections, and follows the signals.

mod invocation;
mod metrics;
mod request;
mod routes;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use routes::Service;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_io_timeout::TimeoutStream;

use super::args::Shared;
use super::config::Config;
use super::console::{self, Console};
use super::failure::{Failure, Result};
use super::input;

const MAX_CONNECTIONS: usize = 4096;
const USUAL_TOKEN_VARIABLE: &str = "DEEPAR_TOKEN";

#[derive(clap::Args)]
pub(super) struct ServeArgs {
    #[command(flatten)]
    shared: Shared,
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// The port; 0 takes a free one
    #[arg(long, default_value_t = 8080)]
    port: u16,
    /// Require the bearer token that this environment variable holds [default: DEEPAR_TOKEN, if set]
    #[arg(long, value_name = "NAME")]
    token_env: Option<String>,
    #[command(flatten)]
    limits: Limits,
}

#[derive(Clone, Copy, clap::Args)]
struct Limits {
    /// The largest request, in megabytes
    #[arg(long, value_name = "N", default_value_t = 6, value_parser = clap::value_parser!(u16).range(1..=1024))]
    max_body_mb: u16,
    /// The most instances x paths x steps that a request may ask for
    #[arg(long, value_name = "N", default_value_t = 5_000_000)]
    max_draws: usize,
    /// The most requests that may wait or run
    #[arg(long, value_name = "N", default_value_t = 128, value_parser = clap::value_parser!(u16).range(1..))]
    max_queue: u16,
    /// The seconds that a client gets for its headers, for its body, and to go on reading
    #[arg(long, value_name = "SECONDS", default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..))]
    timeout: u16,
}

impl Limits {
    fn timeout(self) -> Duration {
        Duration::from_secs(self.timeout.into())
    }
}

fn token(args: &ServeArgs) -> Result<Option<String>> {
    let name = args.token_env.as_deref().unwrap_or(USUAL_TOKEN_VARIABLE);
    match std::env::var(name) {
        Ok(token) if !token.trim().is_empty() => Ok(Some(token.trim().to_owned())),
        Err(std::env::VarError::NotPresent) if args.token_env.is_none() => Ok(None),
        _ => Err(Failure::input(format!(
            "the environment variable {name} holds no token; set it to a secret"
        ))),
    }
}

pub(super) fn serve(args: &ServeArgs) -> Result<()> {
    let (config, console) =
        (Arc::new(Config::of_shared(&args.shared)?), args.shared.sources.console);
    let (token, (predictor, _)) = (token(args)?, input::saved_model(&config, console)?);
    let service = Arc::new(Service::new(predictor, &config, token, args.limits)?);
    // One thread moves the bytes, and never computes, so /ping is answered under any load.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|cause| Failure::io("cannot start the server", &cause))?.block_on(async {
        let signals = Signals::new().map_err(|cause| Failure::io("cannot listen for signals", &cause))?;
        let (listener, address) = bind(args).await?;
        if !address.ip().is_loopback() && !service.needs_token() {
            console.warn(format!("anyone who can reach {address} can ask for forecasts; set {USUAL_TOKEN_VARIABLE} to require a token"));
        }
        let mut summary = console::Summary::default();
        summary.lines.push(format!("listening on http://{address}"));
        summary.add(serde_json::json!({"address": address}));
        console.result(&summary)?;
        accept_all(listener, signals, (service, config), console).await;
        Ok(())
    })
}

async fn bind(args: &ServeArgs) -> Result<(TcpListener, SocketAddr)> {
    let bound = TcpListener::bind((&*args.host, args.port)).await;
    bound.and_then(|listener| listener.local_addr().map(|address| (listener, address))).map_err(
        |cause| {
            Failure::input(format!(
                "cannot listen on {}:{}: {cause}; choose another --host or --port",
                args.host, args.port
            ))
        },
    )
}

async fn accept_all(
    listener: TcpListener,
    mut signals: Signals,
    (service, config): (Arc<Service>, Arc<Config>),
    console: Console,
) {
    let (router, timeout) = (routes::router(service.clone()), service.limits.timeout());
    let (connections, room) = (GracefulShutdown::new(), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            signal = signals.next() => {
                if signal == Signal::Stop {
                    break;
                }
                let (service, config) = (service.clone(), config.clone());
                tokio::task::spawn_blocking(move || service.reload(&config, console));
                continue;
            }
        };
        let Ok(((stream, _), Ok(place))) =
            accepted.map(|accepted| (accepted, room.clone().try_acquire_owned()))
        else {
            // Out of connections or file descriptors, which timeouts will free.
            tokio::time::sleep(Duration::from_millis(10)).await;
            continue;
        };
        stream.set_nodelay(true).ok();
        let mut stream = TimeoutStream::new(stream);
        stream.set_write_timeout(Some(timeout));
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(timeout)
            .serve_connection(
                TokioIo::new(Box::pin(stream)),
                TowerToHyperService::new(router.clone()),
            );
        let connection = connections.watch(connection);
        // A connection that fails concerns only its client.
        tokio::spawn(async move { drop((connection.await, place)) });
    }
    drop(listener);
    console.status("finishing the requests in flight");
    tokio::select! {
        () = connections.shutdown() => {}
        () = async { while signals.next().await != Signal::Stop {} } => {}
    }
}

#[derive(PartialEq)]
enum Signal {
    Stop,
    #[cfg_attr(not(unix), expect(dead_code, reason = "only Unix has SIGHUP"))]
    Reload,
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 3]);

#[cfg(unix)]
impl Signals {
    fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
            signal(SignalKind::hangup())?,
        ]))
    }

    async fn next(&mut self) -> Signal {
        let [interrupt, terminate, hangup] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => Signal::Stop,
            _ = terminate.recv() => Signal::Stop,
            _ = hangup.recv() => Signal::Reload,
        }
    }
}

#[cfg(not(unix))]
struct Signals;

#[cfg(not(unix))]
impl Signals {
    fn new() -> io::Result<Self> {
        Ok(Self)
    }

    async fn next(&mut self) -> Signal {
        tokio::signal::ctrl_c().await.ok();
        Signal::Stop
    }
}
