//! The network in plain candle-nn with autograd: the definition that other engines are held to.

mod density;

use std::collections::HashMap;

use candle_core::{DType, Device, Tensor, Var};
use candle_nn::rnn::LSTMState;
use candle_nn::{LSTM, LSTMConfig, Linear, Module, RNN, VarBuilder};

use super::{AdamStep, BETA_1, BETA_2, EPSILON, Engine, LossSum, NORM_EPSILON, State, Tally};
use crate::engine::batch::{Batch, Window};
use crate::error::{Error, Result, error};

use crate::engine::spec::Spec;

type CandleResult<T> = candle_core::Result<T>;

/// Slow and obvious.
pub struct ReferenceEngine {
    spec: Spec,
    weights: Var,
    gradient: Tensor,
    first_moment: Tensor,
    second_moment: Tensor,
    steps_taken: i32,
    pending_loss: LossSum,
    tally: Tally,
}

struct Network<'a> {
    spec: &'a Spec,
    layers: Vec<LSTM>,
    head: Linear,
    /// `[lags, 1]`.
    linear: Option<Tensor>,
    embeddings: Vec<Tensor>,
    device: Device,
}

impl<'a> Network<'a> {
    fn new(spec: &'a Spec, weights: &Tensor) -> CandleResult<Self> {
        let mut named = HashMap::new();
        for parameter in spec.parameters() {
            let flat = weights.narrow(0, parameter.range.start, parameter.range.len())?;
            named.insert(parameter.name, flat.reshape(parameter.shape)?);
        }
        let layer = |layer: usize| {
            let part = |name: &str| &named[&format!("lstm.{layer}.{name}")];
            let tensors = HashMap::from([
                ("weight_ih_l0".to_owned(), part("input").t()?),
                ("weight_hh_l0".to_owned(), part("recurrent").t()?),
                ("bias_ih_l0".to_owned(), part("bias").clone()),
            ]);
            let config = LSTMConfig { b_hh_init: None, ..LSTMConfig::default() };
            let builder = VarBuilder::from_tensors(tensors, DType::F32, weights.device());
            LSTM::new(spec.layer_inputs(layer), spec.hidden, config, builder)
        };
        Ok(Self {
            spec,
            layers: (0..spec.layers).map(layer).collect::<CandleResult<_>>()?,
            head: Linear::new(named["head.weight"].t()?, Some(named["head.bias"].clone())),
            linear: named.get("head.lags").map(|weights| weights.unsqueeze(1)).transpose()?,
            embeddings: (0..spec.embeddings.len())
                .map(|index| named[&format!("embedding.{index}")].clone())
                .collect(),
            device: weights.device().clone(),
        })
    }

    fn zero_states(&self, rows: usize) -> CandleResult<Vec<LSTMState>> {
        self.layers.iter().map(|layer| layer.zero_state(rows)).collect()
    }

    /// Advances `states` by step `t`, and gives the outputs: `[rows, outputs]`.
    fn step(
        &self,
        batch: &Batch,
        t: usize,
        states: &mut [LSTMState],
        dropout: bool,
    ) -> CandleResult<Tensor> {
        let (shape, device) = (batch.shape, &self.device);
        let lagged = table(batch, device, |window| {
            self.spec.lags.iter().map(|lag| window.values[shape.reach + t - lag]).collect()
        })?;
        let reals = table(batch, device, |window| {
            window.reals.chunks(shape.steps()).map(|real| real[t]).collect()
        })?;

        let mut inputs = vec![lagged.clone(), reals];
        for (column, embedding) in self.embeddings.iter().enumerate() {
            let categories =
                batch.windows.iter().map(|window| window.categories[t * shape.categories + column]);
            inputs.push(embedding.index_select(&Tensor::from_iter(categories, device)?, 0)?);
        }

        let mut signal = Tensor::cat(&inputs, 1)?;
        for (index, (layer, state)) in self.layers.iter().zip(states).enumerate() {
            if dropout && index > 0 {
                signal =
                    (signal * table(batch, device, |window| self.dropout_mask(window, index, t))?)?;
            }
            *state = layer.step(&signal, state)?;
            signal = state.h().clone();
        }

        let outputs = self.head.forward(&signal)?;
        let Some(linear) = &self.linear else { return Ok(outputs) };
        outputs + lagged.matmul(linear)?.pad_with_zeros(1, 0, self.spec.likelihood.outputs() - 1)?
    }

    fn dropout_mask(&self, window: &Window, layer: usize, t: usize) -> Vec<f32> {
        let (threshold, gain) = self.spec.dropout_rule();
        let draws = (0..).flat_map(|group| window.key.dropout_draws(layer, t, group));
        draws.take(self.spec.hidden).map(|draw| if draw < threshold { 0.0 } else { gain }).collect()
    }

    /// The negative log likelihood, summed over the horizon's observed points.
    fn loss(&self, batch: &Batch, dropout: bool) -> CandleResult<(Tensor, LossSum)> {
        let (shape, device) = (batch.shape, &self.device);
        let mut states = self.zero_states(batch.windows.len())?;
        let mut total = Tensor::zeros((), DType::F32, device)?;
        for t in 0..shape.steps() {
            if t == shape.burn_in {
                for state in &mut states {
                    *state = LSTMState::new(state.h().detach(), state.c().detach());
                }
            }
            let outputs = self.step(batch, t, &mut states, dropout)?;
            let Some(ahead) = t.checked_sub(shape.warmup) else { continue };
            let windows = || batch.windows.iter();
            let targets: Vec<_> = windows().map(|window| window.target(shape, ahead)).collect();
            let observed = Tensor::from_iter(
                windows().map(|window| u8::from(window.observed[ahead])),
                device,
            )?;
            let loss = density::loss(self.spec, &outputs, &targets)?;
            total = (total + observed.where_cond(&loss, &loss.zeros_like()?)?.sum_all()?)?;
        }
        let count =
            batch.windows.iter().flat_map(|window| &window.observed).filter(|&&seen| seen).count();
        let sum = LossSum { total: total.to_scalar::<f32>()?.into(), count: count as u64 };
        Ok((total, sum))
    }

    /// Gives every path a row of its own, and writes each draw back for later lags to read.
    fn sample(&self, batch: &Batch, paths: usize, out: &mut [f32]) -> CandleResult<()> {
        let shape = batch.shape;
        let windows = batch.windows.iter().flat_map(|window| vec![window.clone(); paths]).collect();
        let mut batch = Batch { shape, windows };

        let mut states = self.zero_states(batch.windows.len())?;
        for t in 0..shape.steps() {
            let outputs = self.step(&batch, t, &mut states, false)?;
            let Some(ahead) = t.checked_sub(shape.warmup) else { continue };
            for (row, (window, outputs)) in
                batch.windows.iter_mut().zip(outputs.to_vec2::<f32>()?).enumerate()
            {
                let outputs =
                    std::array::from_fn(|index| outputs.get(index).copied().unwrap_or(0.0));
                let draw = self.spec.likelihood.draw(
                    outputs,
                    window.scale,
                    self.spec.guards,
                    window.key.noise(row % paths, ahead),
                );
                out[row * shape.horizon + ahead] = draw;
                window.values[shape.reach + t] =
                    window.as_input(ahead, draw, self.spec.guards.input_limit);
            }
        }
        Ok(())
    }
}

/// `[rows, n]` from the `n` values that `row` gives for each window.
fn table(
    batch: &Batch,
    device: &Device,
    row: impl Fn(&Window) -> Vec<f32>,
) -> CandleResult<Tensor> {
    Tensor::new(batch.windows.iter().map(row).collect::<Vec<_>>(), device)
}

fn failed(cause: candle_core::Error) -> Error {
    error!(
        Compute,
        "the reference engine failed: {}",
        cause.to_string().lines().next().unwrap_or_default()
    )
}

impl ReferenceEngine {
    pub fn new(spec: Spec, state: State) -> Result<Self> {
        Self::on(&Device::Cpu, spec, state)
    }

    pub(crate) fn on(device: &Device, spec: Spec, state: State) -> Result<Self> {
        let weights = Var::new(state.weights, device).map_err(failed)?;
        Ok(Self {
            spec,
            gradient: weights.zeros_like().map_err(failed)?,
            weights,
            first_moment: Tensor::new(state.first_moment, device).map_err(failed)?,
            second_moment: Tensor::new(state.second_moment, device).map_err(failed)?,
            steps_taken: state.steps_taken,
            pending_loss: LossSum::default(),
            tally: state.tally,
        })
    }

    /// The network with no graph behind it.
    fn frozen(&self) -> Result<Network<'_>> {
        Network::new(&self.spec, &self.weights.as_detached_tensor()).map_err(failed)
    }

    fn backpropagate(&mut self, batch: &Batch) -> CandleResult<()> {
        let (loss, sum) = Network::new(&self.spec, &self.weights)?.loss(batch, true)?;
        if let Some(gradient) = loss.backward()?.get(&self.weights) {
            self.gradient = (&self.gradient + gradient.detach())?;
        }
        self.pending_loss += sum;
        Ok(())
    }

    fn adam(&mut self, step: AdamStep) -> CandleResult<()> {
        let loss = std::mem::take(&mut self.pending_loss);
        let gradient = (&self.gradient / loss.count.max(1) as f64)?;
        self.gradient = gradient.zeros_like()?;
        let norm = gradient.to_dtype(DType::F64)?.sqr()?.sum_all()?.to_scalar::<f64>()?.sqrt();
        if !(norm.is_finite() && loss.total.is_finite()) {
            self.tally.skipped += 1;
        } else if loss.count > 0 {
            self.tally.loss += loss;
            self.steps_taken += 1;
            let gradient = (gradient * (step.clip / (norm + NORM_EPSILON)).min(1.0))?;
            self.first_moment = ((&self.first_moment * BETA_1)? + (&gradient * (1.0 - BETA_1))?)?;
            self.second_moment =
                ((&self.second_moment * BETA_2)? + (gradient.sqr()? * (1.0 - BETA_2))?)?;
            let first = (&self.first_moment / (1.0 - BETA_1.powi(self.steps_taken)))?;
            let second = (&self.second_moment / (1.0 - BETA_2.powi(self.steps_taken)))?;
            let change = ((first / (second.sqrt()? + EPSILON)?)? * step.learning_rate)?;
            let decayed = (self.weights.as_detached_tensor()
                * (1.0 - step.learning_rate * step.weight_decay))?;
            self.weights.set(&(decayed - change)?)?;
        }
        Ok(())
    }
}

/// cudarc panics if it can't destroy a device's cuBLAS handle, as on a GPU that has failed. So such
/// a device is never dropped.
#[allow(clippy::forget_non_drop, reason = "a device has a destructor only in builds with CUDA")]
pub(super) fn keep_if_failed(device: &Device) {
    if device.synchronize().is_err() {
        std::mem::forget(device.clone());
    }
}

impl Drop for ReferenceEngine {
    fn drop(&mut self) {
        keep_if_failed(self.weights.device());
    }
}

impl Engine for ReferenceEngine {
    fn gradient(&mut self, batch: &Batch) -> Result<()> {
        self.backpropagate(batch).map_err(failed)
    }

    fn apply(&mut self, step: AdamStep) -> Result<()> {
        self.adam(step).map_err(failed)
    }

    fn loss(&mut self, batch: &Batch) -> Result<LossSum> {
        Ok(self.frozen()?.loss(batch, false).map_err(failed)?.1)
    }

    fn sample(&self, batch: &Batch, paths: usize, out: &mut [f32]) -> Result<()> {
        self.frozen()?.sample(batch, paths, out).map_err(failed)
    }

    fn state(&self) -> Result<State> {
        Ok(State {
            weights: self.weights.to_vec1().map_err(failed)?,
            first_moment: self.first_moment.to_vec1().map_err(failed)?,
            second_moment: self.second_moment.to_vec1().map_err(failed)?,
            steps_taken: self.steps_taken,
            tally: self.tally,
        })
    }

    fn set_weights(&mut self, weights: &[f32]) -> Result<()> {
        self.weights = Var::new(weights, self.weights.device()).map_err(failed)?;
        Ok(())
    }

    fn pending(&self) -> Result<(Vec<f32>, LossSum)> {
        Ok((self.gradient.to_vec1().map_err(failed)?, self.pending_loss))
    }

    fn set_pending(&mut self, gradient: &[f32], loss: LossSum) -> Result<()> {
        self.gradient = Tensor::new(gradient, self.weights.device()).map_err(failed)?;
        self.pending_loss = loss;
        Ok(())
    }

    fn take_tally(&mut self) -> Result<Tally> {
        Ok(std::mem::take(&mut self.tally))
    }
}
