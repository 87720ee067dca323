//! The open connections, their time-outs, and which one goes when there are too many.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_io_timeout::TimeoutStream;

const MAX_CONNECTIONS: usize = 4096;

/// In the order in which connections are given up.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Activity {
    is_answering: bool,
    since: Instant,
}

impl Activity {
    fn now(is_answering: bool) -> Self {
        Self { is_answering, since: Instant::now() }
    }
}

pub(super) struct Connections {
    router: Router,
    timeout: Duration,
    keep_alive: Duration,
    /// With those that have ended since the last count.
    open: Vec<(watch::Receiver<Activity>, JoinHandle<()>)>,
    shutdown: GracefulShutdown,
}

impl Connections {
    pub(super) fn new(router: Router, timeout: Duration, keep_alive: Duration) -> Self {
        Self { router, timeout, keep_alive, open: Vec::new(), shutdown: GracefulShutdown::new() }
    }

    pub(super) async fn add(&mut self, stream: TcpStream) {
        if self.open.len() >= MAX_CONNECTIONS {
            self.make_room().await;
        }
        stream.set_nodelay(true).ok();
        let mut stream = TimeoutStream::new(stream);
        stream.set_write_timeout(Some(self.timeout));
        let (activity, watcher) = watch::channel(Activity::now(false));
        let (activity, router) =
            (Arc::new(activity), TowerToHyperService::new(self.router.clone()));
        let service = service_fn(move |request| {
            activity.send_replace(Activity::now(true));
            let (activity, response) = (activity.clone(), router.call(request));
            async move { (response.await, activity.send_replace(Activity::now(false))).0 }
        });
        // hyper counts the idle time before a request as waiting for its headers.
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(self.keep_alive.max(self.timeout))
            .serve_connection(TokioIo::new(Box::pin(stream)), service);
        let (connection, mut first, timeout) =
            (self.shutdown.watch(connection), watcher.clone(), self.timeout);
        let task = tokio::spawn(async move {
            tokio::select! {
                // A connection that fails concerns only its client.
                _ = connection => {}
                Err(_) = tokio::time::timeout(timeout, first.changed()) => {}
            }
        });
        self.open.push((watcher, task));
    }

    /// Unless some have ended, closes the connection that has been idle the longest, so that a
    /// newcomer such as a health check always gets in.
    pub(super) async fn make_room(&mut self) {
        let count = self.open.len();
        self.open.retain(|(_, task)| !task.is_finished());
        match (0..self.open.len()).min_by_key(|&place| *self.open[place].0.borrow()) {
            _ if self.open.len() < count => {}
            Some(place) => {
                let (_, task) = self.open.swap_remove(place);
                task.abort();
                task.await.ok();
            }
            None => tokio::time::sleep(Duration::from_millis(10)).await,
        }
    }

    /// Waits for the requests in flight.
    pub(super) async fn finish(self) {
        self.shutdown.shutdown().await;
    }
}
