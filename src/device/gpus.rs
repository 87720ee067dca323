//! Picks among the GPUs, and tests each against the CPU before it is trusted.

use std::cmp::Reverse;
use std::sync::Arc;

use super::{Choice, Ctx, GpuStatus, monitor};
use crate::engine::cuda::{self, CudaEngine, Gpu, Visible};
use crate::engine::{
    AdamStep, Engine, InstructionSet, Problem, ReferenceEngine, SimdEngine, State,
};
use crate::error::{Error, ErrorKind, Result, ensure, error};
use crate::likelihood::Likelihood;
use crate::spec::Spec;

/// Of the largest magnitude among the numbers that are compared.
const TOLERANCE: f32 = 1e-3;

#[derive(Clone)]
pub(super) struct OpenGpu {
    visible: Visible,
    gpu: Arc<Gpu>,
    /// Whether our kernels work there. If not, the reference engine does.
    is_fused: bool,
}

fn status(gpu: &Visible) -> GpuStatus {
    GpuStatus {
        index: Some(gpu.index),
        name: gpu.name.clone(),
        uuid: gpu.uuid.clone(),
        ..GpuStatus::default()
    }
}

fn find() -> Result<Vec<Visible>> {
    cuda::visible(|| monitor::installed().map(|gpus| gpus.len()))
}

pub(super) fn visible() -> Vec<GpuStatus> {
    find().unwrap_or_default().iter().map(status).collect()
}

pub(super) fn choose(ctx: &Ctx) -> Result<Choice> {
    let (all, mut warnings) = (find()?, Vec::new());
    let count = all.len();
    let named = |&index: &usize| {
        let hint = std::env::var("CUDA_VISIBLE_DEVICES")
            .map_or("", |_| " among those in CUDA_VISIBLE_DEVICES");
        all.get(index).ok_or_else(|| {
            error!(Device, "there is no GPU {index}: {count} can be seen, and they count from 0{hint}; name one up to gpu:{}", count - 1)
        })
    };
    let wanted: Vec<&Visible> = match ctx {
        Ctx::Gpus(indices) => {
            let is_distinct =
                indices.iter().enumerate().all(|(place, index)| !indices[..place].contains(index));
            ensure!(is_distinct && !indices.is_empty(), Config, "list each GPU once");
            indices.iter().map(named).collect::<Result<_>>()?
        }
        Ctx::AllGpus => all.iter().collect(),
        _ => return freest(all),
    };
    let gpus =
        wanted.into_iter().map(|gpu| OpenGpu::new(gpu, &mut warnings)).collect::<Result<_>>()?;
    Ok(Choice { gpus, reason: format!("ctx is \"{ctx}\""), warnings })
}

/// The working GPU with the most free memory.
fn freest(mut all: Vec<Visible>) -> Result<Choice> {
    let reason = if all.len() == 1 {
        "it is the only GPU, and works"
    } else {
        "it has the most free memory of the GPUs that work"
    };
    if all.len() > 1 {
        all.sort_by_cached_key(|gpu| {
            let mut now = status(gpu);
            now.refresh();
            Reverse(now.memory_free.or_else(|| gpu.free_bytes()))
        });
    }
    let (mut warnings, mut failures) = (Vec::new(), Vec::new());
    for gpu in &all {
        match OpenGpu::new(gpu, &mut warnings) {
            Ok(gpu) => {
                warnings.extend(failures.iter().map(Error::to_string));
                return Ok(Choice { gpus: vec![gpu], reason: reason.to_owned(), warnings });
            }
            Err(failure) => failures.push(failure),
        }
    }
    Err(failures.swap_remove(0))
}

impl OpenGpu {
    fn new(visible: &Visible, warnings: &mut Vec<String>) -> Result<Self> {
        let mut own =
            Self { gpu: Arc::new(visible.open()?), visible: visible.clone(), is_fused: true };
        let Err(fault) = own.test() else { return Ok(own) };
        // Memory that is full is no fault of the kernels.
        if fault.kind() == ErrorKind::Device {
            return Err(fault);
        }
        own.is_fused = false;
        let (index, fault) = (visible.index, fault.to_string());
        let fault = fault.split(';').next().unwrap_or_default();
        ensure!(
            own.test().is_ok(),
            Device,
            "GPU {index} ({}) fails a test with both engines: {fault}; see whether nvidia-smi shows it well, or update the driver",
            visible.name
        );
        warnings.push(format!("deepar's kernels fail their test on GPU {index}, so the far slower reference engine runs there: {fault}"));
        Ok(own)
    }

    /// Compares a tiny update and roll-out with the CPU's.
    fn test(&self) -> Result<()> {
        let problem = Problem {
            lags: vec![1, 2, 4],
            reals: 2,
            embeddings: vec![(3, 2)],
            likelihood: Likelihood::Gaussian,
            layers: 2,
            hidden: 9,
            dropout: 0.25,
            context: 3,
            horizon: 3,
            rows: 3,
        };
        let (spec, state) = (problem.spec(), State::new(&problem.weights()));
        let run = |mut engine: Box<dyn Engine>| {
            let mut draws = vec![0.0; problem.rows * 2 * problem.horizon];
            engine.sample(&problem.sampling_batch(), 2, &mut draws)?;
            engine.gradient(&problem.training_batch(0))?;
            let gradient = engine.pending()?.0;
            engine.apply(AdamStep { learning_rate: 0.01, clip: 1.0, weight_decay: 0.0 })?;
            let loss = engine.loss(&problem.training_batch(0))?.total as f32;
            Result::<_>::Ok([
                ("paths", draws),
                ("gradient", gradient),
                ("loss after an update", vec![loss]),
            ])
        };
        let expected =
            run(Box::new(SimdEngine::new(InstructionSet::best(), spec.clone(), state.clone())))?;
        for ((what, ours), (_, expected)) in
            run(self.engine(spec, state)?)?.into_iter().zip(expected)
        {
            let allowed =
                TOLERANCE * expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
            let agrees = ours
                .iter()
                .zip(expected)
                .all(|(ours, expected)| (ours - expected).abs() <= allowed);
            ensure!(agrees, Compute, "it disagrees with the CPU on the {what}");
        }
        Ok(())
    }

    pub(super) fn status(&self) -> GpuStatus {
        status(&self.visible)
    }

    pub(super) fn describe(&self) -> String {
        format!("{}{}", self.visible.name, if self.is_fused { "" } else { ", reference engine" })
    }

    pub(super) fn take_warnings(&self) -> Vec<String> {
        self.gpu.take_warnings()
    }

    pub(super) fn engine(&self, spec: Spec, state: State) -> Result<Box<dyn Engine>> {
        Ok(match self.is_fused {
            true => Box::new(CudaEngine::new(self.gpu.clone(), spec, state)?),
            false => Box::new(ReferenceEngine::on(&self.gpu.candle(), spec, state)?),
        })
    }
}
