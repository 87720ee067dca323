//! Picks among the GPUs, and finds the fastest engine that passes the self-test on each.

use std::cmp::Reverse;
use std::sync::{Arc, Mutex, PoisonError};

use super::self_test::SelfTest;
use super::{Choice, Ctx, GpuStatus, monitor};
pub(super) use crate::engine::cuda::search_packages;
use crate::engine::cuda::{self, CudaEngine, Gpu, Kernels, Limits, Visible};
use crate::engine::spec::Architecture;
use crate::engine::spec::Spec;
use crate::engine::{Ensemble, ReferenceEngine, SideBySide, State};
use crate::error::{Error, ErrorKind, Result, ensure, error};

/// A step of the ladder that is gone down until one passes.
#[derive(Clone, Copy, PartialEq)]
enum Rung {
    Fused(Kernels),
    Reference,
}

#[derive(Clone)]
pub(super) struct OpenGpu {
    visible: Visible,
    gpu: Arc<Gpu>,
    passed: SelfTest,
    rung: Rung,
    /// One for each rung that failed.
    warnings: Arc<Mutex<Vec<String>>>,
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

pub(super) fn choose(ctx: &Ctx, model: Architecture) -> Result<Choice<OpenGpu>> {
    let all = find()?;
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
        _ => return freest(all, model),
    };
    let gpus = wanted.into_iter().map(|gpu| OpenGpu::new(gpu, model)).collect::<Result<_>>()?;
    Ok(Choice { gpus, reason: format!("ctx is \"{ctx}\""), warnings: Vec::new() })
}

/// The working GPU with the most free memory.
fn freest(all: Vec<Visible>, model: Architecture) -> Result<Choice<OpenGpu>> {
    let reason = if all.len() == 1 {
        "it is the only GPU, and works"
    } else {
        "it has the most free memory of the GPUs that work"
    };
    let (is_choice, mut failures) = (all.len() > 1, Vec::new());
    let measure = |gpu: Visible| {
        let mut now = status(&gpu);
        now.refresh();
        // Where NVML can't say, a context must, and is kept so that it isn't opened twice.
        let opened = (is_choice && now.memory_free.is_none()).then(|| gpu.open());
        let asked = || Some(opened.as_ref()?.as_ref().ok()?.free_bytes().ok()? as u64);
        (now.memory_free.or_else(asked), gpu, opened)
    };
    let mut all: Vec<_> = all.into_iter().map(measure).collect();
    all.sort_by_key(|&(free, ..)| Reverse(free));
    for (_, gpu, opened) in all {
        let opened = opened.unwrap_or_else(|| gpu.open());
        match opened.and_then(|open| OpenGpu::climb_down(gpu, Arc::new(open), SelfTest::of(model)))
        {
            Ok(gpu) => {
                let warnings = failures.iter().map(Error::to_string).collect();
                return Ok(Choice { gpus: vec![gpu], reason: reason.to_owned(), warnings });
            }
            Err(failure) => failures.push(failure),
        }
    }
    Err(failures.swap_remove(0))
}

impl Rung {
    fn engine(
        self,
        gpu: &Arc<Gpu>,
        limits: Limits,
        spec: Spec,
        states: Vec<State>,
    ) -> Result<Box<dyn Ensemble>> {
        if let Self::Fused(kernels) = self {
            return Ok(Box::new(CudaEngine::new(gpu.clone(), (kernels, limits), spec, &states)?));
        }
        // Members run side by side, so each has a stream and a cuBLAS handle of its own.
        let member = |state| {
            let device = candle_core::Device::Cuda(cuda::candle_device(gpu, true)?);
            ReferenceEngine::on(&device, spec.clone(), state)
        };
        Ok(Box::new(SideBySide(states.into_iter().map(member).collect::<Result<_>>()?)))
    }

    fn test(self, gpu: &Arc<Gpu>, test: SelfTest) -> Result<()> {
        let mut all_limits = vec![gpu.limits];
        if self == Self::Fused(Kernels::General) {
            // These make a tiny problem take the ways of a large one: a batch that covers the GPU,
            // and arrays that outgrow its shared memory.
            all_limits.push(Limits { multiprocessors: 1, ..gpu.limits });
            all_limits.push(Limits { shared_bytes: 0, ..gpu.limits });
        }
        test.run(all_limits, |limits, spec, states| self.engine(gpu, limits, spec, states))
    }

    /// The rung below, and the words for this one and for that.
    fn below(self) -> Option<(Self, &'static str, &'static str)> {
        match self {
            Self::Fused(Kernels::Fast) => {
                Some((Self::Fused(Kernels::General), "fast", "its slower general kernels run"))
            }
            Self::Fused(Kernels::General) => {
                Some((Self::Reference, "general", "the far slower reference engine runs"))
            }
            Self::Reference => None,
        }
    }
}

impl OpenGpu {
    fn new(visible: &Visible, model: Architecture) -> Result<Self> {
        Self::climb_down(visible.clone(), Arc::new(visible.open()?), SelfTest::of(model))
    }

    /// The same GPU, with the fastest engine that is right for `model`.
    pub(super) fn tested_for(&self, model: Architecture) -> Result<Self> {
        match SelfTest::of(model) {
            test if test == self.passed => Ok(self.clone()),
            test => Self::climb_down(self.visible.clone(), self.gpu.clone(), test),
        }
    }

    fn climb_down(visible: Visible, gpu: Arc<Gpu>, test: SelfTest) -> Result<Self> {
        let (mut rung, index) = (Rung::Fused(Kernels::best(test.0.hidden)), visible.index);
        let (mut warnings, mut first_fault) = (Vec::new(), None);
        while let Err(fault) = rung.test(&gpu, test) {
            // Memory that is full, or a library that is missing, is no fault of the kernels.
            if fault.kind() == ErrorKind::Device {
                return Err(match first_fault {
                    Some(first) => fault
                        .at(format!("deepar's kernels fail their test on GPU {index} ({first})")),
                    None => fault,
                });
            }
            let cause = fault.to_string().split(';').next().unwrap_or_default().to_owned();
            let first = first_fault.get_or_insert_with(|| cause.clone());
            let (below, failed, instead) = rung.below().ok_or_else(|| {
                error!(
                    Device,
                    "GPU {index} ({}) fails a test with every engine: {first}; see whether nvidia-smi shows it well, or update the driver",
                    visible.name
                )
            })?;
            warnings.push(format!(
                "deepar's {failed} kernels fail their test on GPU {index}, so {instead} there: {cause}"
            ));
            rung = below;
        }
        gpu.keep_open();
        Ok(Self { visible, gpu, passed: test, rung, warnings: Arc::new(Mutex::new(warnings)) })
    }

    pub(super) fn status(&self) -> GpuStatus {
        status(&self.visible)
    }

    pub(super) fn describe(&self) -> String {
        let engine = match self.rung {
            Rung::Fused(Kernels::Fast) => "",
            Rung::Fused(Kernels::General) => ", general kernels",
            Rung::Reference => ", reference engine",
        };
        format!("{}{engine}", self.visible.name)
    }

    pub(super) fn take_warnings(&self) -> Vec<String> {
        let mut warnings =
            std::mem::take(&mut *self.warnings.lock().unwrap_or_else(PoisonError::into_inner));
        warnings.extend(self.gpu.take_warnings());
        warnings
    }

    pub(super) fn check(&self) -> Result<()> {
        self.gpu.check_context()
    }

    /// `spec` must be of the model that this was tested for.
    pub(super) fn engine(&self, spec: Spec, states: Vec<State>) -> Result<Box<dyn Ensemble>> {
        self.rung.engine(&self.gpu, self.gpu.limits, spec, states)
    }
}
