//! A request's body: read within limits, or else drained, so that its client still gets the answer.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use http_body_util::BodyExt;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::refusal::{Refusal, Result};

pub(super) struct UploadLimits {
    pub(super) megabytes: usize,
    pub(super) time: Duration,
    free_bytes: Arc<Semaphore>,
}

impl UploadLimits {
    /// The bodies that are held at once may be as large as this many of the largest.
    pub(super) const LARGEST_BODIES: usize = 32;

    pub(super) fn new(megabytes: usize, time: Duration) -> Self {
        let all = Self::LARGEST_BODIES.saturating_mul(megabytes << 20).min(Semaphore::MAX_PERMITS);
        Self { megabytes, time, free_bytes: Arc::new(Semaphore::new(all)) }
    }

    fn check(&self, bytes: u64) -> Result<()> {
        if bytes > (self.megabytes as u64) << 20 {
            return Err(Refusal::too_large(format!(
                "the body is over the limit of {} MB; send fewer instances, or less history",
                self.megabytes
            )));
        }
        Ok(())
    }
}

/// What has not been read yet.
#[derive(Clone)]
pub(super) struct Upload(Arc<Mutex<Body>>);

impl Upload {
    pub(super) fn new(body: Body) -> Self {
        Self(Arc::new(Mutex::new(body)))
    }

    /// The bytes, and their share of the memory that bodies may take.
    pub(super) async fn read(
        &self,
        limits: &UploadLimits,
    ) -> Result<(Vec<u8>, Option<OwnedSemaphorePermit>)> {
        let (mut body, mut bytes, mut share) = (self.0.lock().await, Vec::new(), None);
        limits.check(body.size_hint().lower())?;
        let read_all = async {
            while let Some(frame) = body.frame().await {
                let frame = frame
                    .map_err(|cause| Refusal::bad(format!("the body can't be read: {cause}")))?;
                let Some(data) = frame.data_ref() else { continue };
                limits.check((bytes.len() + data.len()) as u64)?;
                let more = limits.free_bytes.clone().try_acquire_many_owned(data.len() as u32);
                let mut more = more.map_err(|_| Refusal::busy())?;
                share.take().into_iter().for_each(|held| more.merge(held));
                share = Some(more);
                bytes.extend_from_slice(data);
            }
            Ok(())
        };
        let in_time =
            timeout(limits.time, read_all).await.map_or(Ok(false), |read| read.map(|()| true))?;
        *body = Body::empty();
        let late = format!("the body took over {} s to arrive", limits.time.as_secs());
        if in_time {
            Ok((bytes, share))
        } else {
            Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, late))
        }
    }

    /// Discards the rest while the answer goes out, and says whether there is any. Closing on unread
    /// bytes would reset the connection, and a client that is still sending would see only that.
    pub(super) async fn drain(self, time: Duration) -> bool {
        let mut body = std::mem::take(&mut *self.0.lock().await);
        let has_rest = !body.is_end_stream();
        if has_rest {
            tokio::spawn(timeout(
                time,
                async move { while let Some(Ok(_)) = body.frame().await {} },
            ));
        }
        has_rest
    }
}
