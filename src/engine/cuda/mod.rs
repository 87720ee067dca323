//! The fused GPU engine: our kernels and cuBLAS on candle's CUDA device. Nothing is read back
//! between updates.
#![allow(unsafe_code, reason = "kernels are launched, and the driver is loaded, here")]

mod arguments;
mod driver;
mod gpu;
#[cfg(lazy_cuda)]
mod loader;
mod passes;
mod workspace;

use std::sync::{Arc, Mutex, PoisonError};

use arguments::{Span, Step};
use candle_core::cuda::cudarc::driver::CudaSlice;
pub(crate) use driver::{Visible, visible};
pub(crate) use gpu::Gpu;
use gpu::{Grid, THREADS};
use passes::{Network, Passes};
use workspace::Workspace;

use super::{AdamStep, Engine, LossSum, State, Tally};
use crate::batch::Batch;
use crate::error::{ErrorKind, Result};
use crate::spec::Spec;

/// The places of the kernels' `Total`. Each loss has its count after it.
const PENDING: usize = 0;
const TALLY: usize = 2;
const SKIPPED: usize = 4;
const STEPS_TAKEN: usize = 5;
const PLAIN: usize = 6;
type Totals = [f64; 8];

fn loss_at(totals: &Totals, place: usize) -> LossSum {
    LossSum { total: totals[place], count: totals[place + 1] as u64 }
}

pub(crate) struct CudaEngine {
    spec: Spec,
    weights: CudaSlice<f32>,
    gradient: CudaSlice<f32>,
    moments: [CudaSlice<f32>; 2],
    table: CudaSlice<u32>,
    totals: CudaSlice<f64>,
    /// Each block's share of the gradient's squared norm.
    squares: CudaSlice<f64>,
    /// The kernels' `Factors`.
    factors: CudaSlice<f32>,
    room: Mutex<Room>,
    gpu: Arc<Gpu>,
}

struct Room {
    space: Option<Workspace>,
    /// The most rows that are tried at once, and the paths for which more didn't fit.
    limit: (usize, usize),
}

impl CudaEngine {
    pub(crate) fn new(gpu: Arc<Gpu>, spec: Spec, state: State) -> Result<Self> {
        let count = spec.num_weights();
        assert!(
            [&state.weights, &state.first_moment, &state.second_moment]
                .iter()
                .all(|array| array.len() == count)
        );
        let Tally { loss, skipped } = state.tally;
        let totals: Totals = [
            0.0,
            0.0,
            loss.total,
            loss.count as f64,
            skipped as f64,
            state.steps_taken.into(),
            0.0,
            0.0,
        ];
        Ok(Self {
            weights: gpu.upload(&state.weights)?,
            gradient: gpu.upload(&vec![0.0; count])?,
            moments: [gpu.upload(&state.first_moment)?, gpu.upload(&state.second_moment)?],
            table: gpu.upload(&passes::table(&spec))?,
            totals: gpu.upload(&totals)?,
            squares: gpu.allocate(THREADS)?,
            factors: gpu.allocate(5)?,
            room: Mutex::new(Room { space: None, limit: (usize::MAX, 0) }),
            spec,
            gpu,
        })
    }

    /// Runs `work` on as many rows at a time as memory allows, and tells it each piece's first row
    /// and length. `paths` is 0 in training.
    fn in_pieces(
        &self,
        batch: &Batch,
        paths: usize,
        mut work: impl FnMut(&Passes, usize, usize) -> Result<()>,
    ) -> Result<()> {
        let mut room = self.room.lock().unwrap_or_else(PoisonError::into_inner);
        let limit = if room.limit.1 == paths { room.limit.0 } else { usize::MAX };
        let mut rows = batch.windows.len().min(limit);
        let suits = |space: &Workspace| {
            space.shape == batch.shape && space.capacity.0 >= rows && space.capacity.1 == paths
        };
        let mut space = room.space.take().filter(suits);
        let space = loop {
            match space.take().map_or_else(
                || Workspace::new(&self.gpu, &self.spec, batch.shape, (rows, paths)),
                Ok,
            ) {
                Err(error) if error.kind() == ErrorKind::Device && rows > 1 => {
                    rows = rows.div_ceil(2)
                }
                outcome => break outcome?,
            }
        };
        if rows < batch.windows.len().min(limit) {
            room.limit = (rows, paths);
            let how = if paths == 0 {
                "windows at a time, and their gradients are added up"
            } else {
                "series at a time"
            };
            self.gpu.warn(format!("GPU {} is short of memory, so it takes {rows} {how}; the result is the same, but comes more slowly", self.gpu.index));
        }

        let network = Network {
            gpu: &self.gpu,
            spec: &self.spec,
            weights: Span::of(&self.weights),
            table: Span::of(&self.table),
        };
        let space = room.space.insert(space);
        for (piece, windows) in batch.windows.chunks(rows).enumerate() {
            work(&Passes::new(network, space, windows)?, piece * rows, windows.len())?;
        }
        Ok(())
    }

    fn total(&self, place: usize) -> Span {
        Span::of(&self.totals).skip(2 * place)
    }

    fn read_totals(&self) -> Result<Totals> {
        let mut totals = Totals::default();
        self.gpu.download(&self.totals, &mut totals).map(|()| totals)
    }

    fn write_totals(&mut self, first: usize, values: &[f64]) -> Result<()> {
        self.gpu.check(self.gpu.stream.memcpy_htod(values, &mut self.totals.slice_mut(first..)))
    }

    fn read(&self, array: &CudaSlice<f32>) -> Result<Vec<f32>> {
        let mut values = vec![0.0; array.len()];
        self.gpu.download(array, &mut values).map(|()| values)
    }
}

impl Engine for CudaEngine {
    fn gradient(&mut self, batch: &Batch) -> Result<()> {
        self.in_pieces(batch, 0, |passes, _, _| {
            passes.forward(true, self.total(PENDING))?;
            passes.backward(Span::of(&self.gradient))
        })
    }

    fn apply(&mut self, step: AdamStep) -> Result<()> {
        let (count, each) = (self.weights.len() as i32, Grid::over(self.weights.len()));
        let (blocks, step) =
            (each.blocks.min(THREADS), Step([step.learning_rate, step.clip, step.weight_decay]));
        let [weights, gradient, first, second, factors] =
            [&self.weights, &self.gradient, &self.moments[0], &self.moments[1], &self.factors]
                .map(Span::of);
        let squares = Span::of(&self.squares);
        // SAFETY: the four arrays have `count` values, and `squares` has one for each block.
        unsafe {
            self.gpu.launch(
                "sum_squares",
                Grid::of_blocks(blocks),
                &[&count, &gradient, &squares],
            )?;
            self.gpu.launch(
                "plan_update",
                Grid::of_blocks(1),
                &[&step, &(blocks as i32), &squares, &self.total(0), &factors],
            )?;
            self.gpu.launch(
                "apply_update",
                each,
                &[&count, &factors, &gradient, &weights, &first, &second],
            )
        }
    }

    fn loss(&mut self, batch: &Batch) -> Result<LossSum> {
        self.write_totals(PLAIN, &[0.0; 2])?;
        self.in_pieces(batch, 0, |passes, _, _| passes.forward(false, self.total(PLAIN)))?;
        Ok(loss_at(&self.read_totals()?, PLAIN))
    }

    fn sample(&self, batch: &Batch, paths: usize, out: &mut [f32]) -> Result<()> {
        let per_row = paths * batch.shape.horizon;
        self.in_pieces(batch, paths, |passes, first, rows| {
            passes.roll_out(paths, &mut out[first * per_row..][..rows * per_row])
        })
    }

    fn state(&self) -> Result<State> {
        let totals = self.read_totals()?;
        Ok(State {
            weights: self.read(&self.weights)?,
            first_moment: self.read(&self.moments[0])?,
            second_moment: self.read(&self.moments[1])?,
            steps_taken: totals[STEPS_TAKEN] as i32,
            tally: Tally { loss: loss_at(&totals, TALLY), skipped: totals[SKIPPED] as u64 },
        })
    }

    fn set_weights(&mut self, weights: &[f32]) -> Result<()> {
        self.gpu.check(self.gpu.stream.memcpy_htod(weights, &mut self.weights))
    }

    fn pending(&self) -> Result<(Vec<f32>, LossSum)> {
        Ok((self.read(&self.gradient)?, loss_at(&self.read_totals()?, PENDING)))
    }

    fn set_pending(&mut self, gradient: &[f32], loss: LossSum) -> Result<()> {
        self.gpu.check(self.gpu.stream.memcpy_htod(gradient, &mut self.gradient))?;
        self.write_totals(PENDING, &[loss.total, loss.count as f64])
    }

    fn take_tally(&mut self) -> Result<Tally> {
        let totals = self.read_totals()?;
        self.write_totals(TALLY, &[0.0; 3])?;
        Ok(Tally { loss: loss_at(&totals, TALLY), skipped: totals[SKIPPED] as u64 })
    }
}
