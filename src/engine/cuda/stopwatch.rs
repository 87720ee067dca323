//! Times a piece of a stream's work on the GPU's own clock. NVML's utilisation lags by up to a second,
//! which is longer than many a training, and it counts other programs too.

use candle_core::cuda::cudarc::driver::CudaEvent;
use candle_core::cuda::cudarc::driver::sys::CUevent_flags::CU_EVENT_DEFAULT;

use super::stream::Stream;
use crate::error::Result;

pub(super) struct Stopwatch {
    started: CudaEvent,
    stopped: CudaEvent,
}

impl Stopwatch {
    /// It starts when the GPU has done the work that is queued so far.
    pub(super) fn start(stream: &Stream) -> Result<Self> {
        let event = || stream.gpu.check(stream.gpu.context.new_event(Some(CU_EVENT_DEFAULT)));
        let (started, stopped) = (event()?, event()?);
        stream.gpu.check(started.record(&stream.queue))?;
        Ok(Self { started, stopped })
    }

    pub(super) fn stop(self, stream: &Stream) -> Result<Self> {
        stream.gpu.check(self.stopped.record(&stream.queue)).map(|()| self)
    }

    /// Waits until it has stopped.
    pub(super) fn seconds(self, stream: &Stream) -> Result<f64> {
        Ok(f64::from(stream.gpu.check(self.started.elapsed_ms(&self.stopped))?) / 1000.0)
    }
}
