//! `deepar serve`: accepts connections, and follows the signals.

mod configuration;
mod connections;
mod environment;
mod invocation;
mod metrics;
mod refusal;
mod request;
mod routes;
mod service;
mod upload;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use connections::Connections;
use service::Service;
use tokio::net::TcpListener;

use super::args::ServeArgs;
use super::console::Summary;
use super::failure::{Failure, Result};

pub(super) fn serve(args: &ServeArgs) -> Result<()> {
    let (place, console) = (environment::address(args)?, args.run.sources.console);
    environment::check_guard(args, &place)?;
    let service = Arc::new(Service::new(args)?);
    // One thread moves the bytes, and never computes, so /ping is answered under any load.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|cause| Failure::io("cannot start the server", &cause))?.block_on(async {
        let signals =
            Signals::new().map_err(|cause| Failure::io("cannot listen for signals", &cause))?;
        let (listener, address) = bind(place).await?;
        let mut summary = Summary::default();
        summary.lines.push(format!("listening on http://{address}"));
        summary.add(serde_json::json!({"address": address}));
        console.result(&summary)?;
        accept_all(listener, signals, service, args).await;
        Ok(())
    })
}

async fn bind((host, port): (String, u16)) -> Result<(TcpListener, SocketAddr)> {
    let bound = TcpListener::bind((&*host, port)).await;
    bound.and_then(|listener| listener.local_addr().map(|address| (listener, address))).map_err(
        |cause| {
            Failure::input(format!(
                "cannot listen on {host}:{port}: {cause}; choose another --host or --port"
            ))
        },
    )
}

async fn accept_all(
    listener: TcpListener,
    mut signals: Signals,
    service: Arc<Service>,
    args: &ServeArgs,
) {
    let (keep_alive, console) =
        (Duration::from_secs(args.keep_alive.into()), args.run.sources.console);
    let mut connections =
        Connections::new(routes::router(service.clone()), service.uploads.time, keep_alive);
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => connections.add(stream).await,
                Err(cause) if cause.kind() == io::ErrorKind::ConnectionAborted => {}
                // Out of file descriptors.
                Err(_) => connections.make_room().await,
            },
            signal = signals.next() => {
                if signal == Signal::Stop {
                    break;
                }
                let service = service.clone();
                tokio::task::spawn_blocking(move || service.reload(console));
            }
        }
    }
    drop(listener);
    console.status("finishing the requests in flight");
    tokio::select! {
        () = connections.finish() => {}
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
