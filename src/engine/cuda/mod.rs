//! The fused GPU engine: our kernels on candle's CUDA device. Each launch covers all members of the
//! ensemble, and nothing is read back between updates.
#![allow(unsafe_code, reason = "kernels are launched, and the driver is loaded, here")]

mod arguments;
mod driver;
mod fast;
mod general;
mod gpu;
mod kernel_set;
#[cfg_attr(not(lazy_cuda), path = "linked.rs")]
mod loader;
mod parameters;
mod passes;
mod staging;
mod stopwatch;
mod stream;
mod workspace;

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

pub(crate) use driver::{Visible, visible};
pub(crate) use gpu::{Gpu, Limits};
use kernel_set::Capacity;
pub(crate) use loader::search_packages;
use parameters::Parameters;
use passes::{Networks, Passes};
use stopwatch::Stopwatch;
pub(crate) use stream::candle_device;
use stream::{Buffer, Stream};
pub(crate) use workspace::Kernels;
use workspace::Workspace;

use super::ensemble::{Ensemble, Pending};
use super::{AdamStep, LossSum, State, Tally};
use crate::engine::batch::Batch;
use crate::engine::spec::Spec;
use crate::error::Result;

pub(crate) struct CudaEngine {
    spec: Spec,
    kernels: Kernels,
    parameters: Parameters,
    table: Buffer<u32>,
    room: Mutex<Room>,
    /// Of the first gradient since the time was last taken.
    stopwatch: Option<Stopwatch>,
    stream: Arc<Stream>,
}

#[derive(Default)]
struct Room {
    space: Option<Workspace>,
    /// Whether memory kept it from holding all the rows that were asked for.
    is_short: bool,
}

impl CudaEngine {
    /// The fast kernels must be the [best](Kernels::best) for `spec`.
    pub(crate) fn new(
        gpu: Arc<Gpu>,
        (kernels, limits): (Kernels, Limits),
        spec: Spec,
        states: &[State],
    ) -> Result<Self> {
        let device = candle_device(&gpu, kernels == Kernels::General)?;
        let stream = Arc::new(Stream::new(gpu, device, limits, states.len())?);
        let entries = passes::table(&spec);
        let mut table = stream.allocate_shared(entries.len())?;
        stream.write(&entries, &mut table)?;
        let parameters = Parameters::new(stream.clone(), spec.num_weights(), states)?;
        Ok(Self {
            spec,
            kernels,
            parameters,
            table,
            room: Mutex::default(),
            stopwatch: None,
            stream,
        })
    }

    /// The last workspace if it serves, and otherwise as much of `wanted` as memory allows.
    fn workspace<'a>(&self, room: &'a mut Room, wanted: Capacity) -> Result<&'a mut Workspace> {
        let serves = |space: &Workspace| {
            let Capacity { shape, rows, paths } = space.capacity;
            (shape, paths) == (wanted.shape, wanted.paths) && (rows >= wanted.rows || room.is_short)
        };
        if let Some(space) = room.space.take().filter(serves) {
            return Ok(room.space.insert(space));
        }
        let space = Workspace::largest(&self.stream, self.kernels, &self.spec, wanted)?;
        let (gpu, rows) = (&self.stream.gpu, space.capacity.rows);
        room.is_short = rows < wanted.rows;
        if room.is_short {
            let how = match wanted.is_training() {
                true => "windows at a time, and their gradients are added up",
                false => "series at a time",
            };
            gpu.warn(format!("GPU {} is short of memory, so it takes {rows} {how}; the result is the same, but comes more slowly", gpu.index));
        }
        Ok(room.space.insert(space))
    }

    /// Runs `work` on as many rows at a time as memory allows, and tells it which those are.
    /// `batches` has one for each member, or one that all share. `paths` is 0 in training.
    fn in_pieces(
        &self,
        batches: &[Batch],
        paths: usize,
        mut work: impl FnMut(&Passes, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let (shape, rows) = (batches[0].shape, batches[0].windows.len());
        assert!(batches.iter().all(|batch| (batch.shape, batch.windows.len()) == (shape, rows)));
        let mut room = self.room.lock().unwrap_or_else(PoisonError::into_inner);
        let space = self.workspace(&mut room, Capacity { shape, rows, paths })?;
        let networks = Networks {
            stream: &self.stream,
            spec: &self.spec,
            weights: self.parameters.weights.span(),
            table: self.table.array().address,
        };
        let at_once = space.capacity.rows;
        for first in (0..rows).step_by(at_once) {
            let piece = first..rows.min(first + at_once);
            let windows: Vec<_> = batches.iter().map(|own| &own.windows[piece.clone()]).collect();
            work(&Passes::new(networks, space, &windows)?, piece)?;
        }
        Ok(())
    }
}

impl Ensemble for CudaEngine {
    fn gradient(&mut self, batches: &[Batch]) -> Result<()> {
        let mut stopwatch = None;
        self.in_pieces(batches, 0, |passes, rows| {
            if rows.start == 0 && self.stopwatch.is_none() {
                stopwatch = Some(Stopwatch::start(&self.stream)?);
            }
            let parts = passes.gradient(self.parameters.gradient.span())?;
            // SAFETY: the parts lie in the workspace, which was sized for them.
            unsafe { self.parameters.collect(parts) }
        })?;
        if let Some(stopwatch) = stopwatch {
            self.stopwatch = Some(stopwatch.stop(&self.stream)?);
        }
        Ok(())
    }

    fn take_gradient_seconds(&mut self) -> Result<Option<f64>> {
        self.stopwatch.take().map(|stopwatch| stopwatch.seconds(&self.stream)).transpose()
    }

    fn apply(&mut self, step: AdamStep) -> Result<()> {
        self.parameters.apply(step)
    }

    fn loss(&mut self, batch: &Batch) -> Result<LossSum> {
        let mut sum = LossSum::default();
        self.in_pieces(std::slice::from_ref(batch), 0, |passes, _| {
            sum += passes.loss()?;
            Ok(())
        })?;
        Ok(sum)
    }

    fn sample(&self, batch: &Batch, paths: usize, out: &mut [f32]) -> Result<()> {
        let per_row = paths * batch.shape.horizon;
        self.in_pieces(std::slice::from_ref(batch), paths, |passes, rows| {
            passes.roll_out(&mut out[rows.start * per_row..rows.end * per_row])
        })
    }

    fn states(&self) -> Result<Vec<State>> {
        self.parameters.states()
    }

    fn set_weights(&mut self, weights: &[Vec<f32>]) -> Result<()> {
        self.parameters.set_weights(weights)
    }

    fn pending(&self) -> Result<Vec<Pending>> {
        self.parameters.pending()
    }

    fn set_pending(&mut self, pending: &[Pending]) -> Result<()> {
        self.parameters.set_pending(pending)
    }

    fn take_tally(&mut self) -> Result<Tally> {
        self.parameters.take_tally()
    }
}
