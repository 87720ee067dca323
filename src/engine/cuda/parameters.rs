//! The members' weights on the device, with all that Adam keeps for them.

use std::sync::Arc;

use super::arguments::{Parts, Step, Totals};
use super::stream::{Buffer, Grid, Stream, THREADS};
use crate::engine::ensemble::Pending;
use crate::engine::{AdamStep, LossSum, State, Tally};
use crate::error::Result;

pub(super) struct Parameters {
    stream: Arc<Stream>,
    /// The weights of one member.
    count: usize,
    pub(super) weights: Buffer<f32>,
    pub(super) gradient: Buffer<f32>,
    moments: [Buffer<f32>; 2],
    /// Each block's share of the gradient's squared norm, as of the last `collect`.
    squares: Buffer<f64>,
    /// An update reads the first and writes the second, and they then change places.
    totals: [Buffer<Totals>; 2],
}

fn tally(totals: &Totals) -> Tally {
    let loss = LossSum { total: totals.tally_loss, count: totals.tally_count as u64 };
    Tally { loss, skipped: totals.skipped as u64 }
}

/// `[members, count]`.
fn joined<'a>(count: usize, members: impl Iterator<Item = &'a Vec<f32>>) -> Vec<f32> {
    members.inspect(|own| assert_eq!(own.len(), count)).flatten().copied().collect()
}

impl Parameters {
    pub(super) fn new(stream: Arc<Stream>, count: usize, states: &[State]) -> Result<Self> {
        let upload = |array: fn(&State) -> &Vec<f32>| {
            stream.upload(&joined(count, states.iter().map(array)))
        };
        let totals = |state: &State| Totals {
            tally_loss: state.tally.loss.total,
            tally_count: state.tally.loss.count as f64,
            skipped: state.tally.skipped as f64,
            steps_taken: state.steps_taken.into(),
            ..Totals::default()
        };
        let totals: Vec<Totals> = states.iter().map(totals).collect();
        Ok(Self {
            count,
            weights: upload(|state| &state.weights)?,
            gradient: stream.upload(&vec![0.0; states.len() * count])?,
            moments: [upload(|state| &state.first_moment)?, upload(|state| &state.second_moment)?],
            squares: stream.upload(&vec![0.0; states.len() * THREADS])?,
            totals: [stream.upload(&totals)?, stream.allocate(1)?],
            stream,
        })
    }

    /// No more blocks than one block can add up.
    fn grid(&self) -> Grid {
        Grid::over(self.count.min(THREADS * THREADS))
    }

    /// Adds `parts` to the pending gradient and loss. It must follow every change of the gradient.
    ///
    /// # Safety
    ///
    /// The parts' arrays must be as large as their counts say.
    pub(super) unsafe fn collect(&self, parts: Parts) -> Result<()> {
        let (count, gradient) = (self.count as i32, self.gradient.array());
        let (squares, totals) = (self.squares.array(), self.totals[0].array());
        // SAFETY: the caller's. The gradient has `count` values, and `squares` one for each block.
        unsafe {
            self.stream.launch(
                "collect_gradient",
                self.grid(),
                &[&count, &parts, &gradient, &squares, &totals],
            )
        }
    }

    pub(super) fn apply(&mut self, step: AdamStep) -> Result<()> {
        let (count, step) =
            (self.count as i32, Step([step.learning_rate, step.clip, step.weight_decay]));
        let [gradient, weights, first, second] =
            [&self.gradient, &self.weights, &self.moments[0], &self.moments[1]].map(Buffer::array);
        let (squares, [totals, next]) =
            (self.squares.array(), self.totals.each_ref().map(Buffer::array));
        // SAFETY: the four arrays have `count` values, and `squares` has one for each block.
        unsafe {
            self.stream.launch(
                "apply_update",
                self.grid(),
                &[&count, &step, &squares, &totals, &next, &gradient, &weights, &first, &second],
            )
        }?;
        self.totals.swap(0, 1);
        Ok(())
    }

    fn read_totals(&self) -> Result<Vec<Totals>> {
        Ok(self.stream.read(&self.totals[0])?.concat())
    }

    pub(super) fn states(&self) -> Result<Vec<State>> {
        let [weights, first, second] = [&self.weights, &self.moments[0], &self.moments[1]]
            .map(|array| self.stream.read(array));
        let arrays = weights?.into_iter().zip(first?).zip(second?);
        let state = |(((weights, first_moment), second_moment), totals): (_, Totals)| State {
            weights,
            first_moment,
            second_moment,
            steps_taken: totals.steps_taken as i32,
            tally: tally(&totals),
        };
        Ok(arrays.zip(self.read_totals()?).map(state).collect())
    }

    pub(super) fn set_weights(&mut self, weights: &[Vec<f32>]) -> Result<()> {
        self.stream.write(&joined(self.count, weights.iter()), &mut self.weights)
    }

    pub(super) fn pending(&self) -> Result<Vec<Pending>> {
        let loss =
            |own: Totals| LossSum { total: own.pending_loss, count: own.pending_count as u64 };
        let losses = self.read_totals()?.into_iter().map(loss);
        Ok(self.stream.read(&self.gradient)?.into_iter().zip(losses).collect())
    }

    pub(super) fn set_pending(&mut self, pending: &[Pending]) -> Result<()> {
        let mut totals = self.read_totals()?;
        for (own, (_, loss)) in totals.iter_mut().zip(pending) {
            (own.pending_loss, own.pending_count) = (loss.total, loss.count as f64);
        }
        self.stream.write(&totals, &mut self.totals[0])?;
        let gradients = joined(self.count, pending.iter().map(|(gradient, _)| gradient));
        self.stream.write(&gradients, &mut self.gradient)?;
        // SAFETY: there are no parts.
        unsafe { self.collect(Parts::default()) }
    }

    pub(super) fn take_tally(&mut self) -> Result<Tally> {
        let totals = self.read_totals()?;
        let cleared =
            |own: &Totals| Totals { tally_loss: 0.0, tally_count: 0.0, skipped: 0.0, ..*own };
        self.stream.write(&totals.iter().map(cleared).collect::<Vec<_>>(), &mut self.totals[0])?;
        Ok(totals.iter().map(tally).sum())
    }
}
