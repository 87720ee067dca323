//! Chooses where to compute, and says why.

mod choice;
mod ctx;
#[cfg_attr(feature = "cuda", path = "gpus.rs")]
#[cfg_attr(not(feature = "cuda"), path = "no_gpus.rs")]
mod gpus;
pub(crate) mod memory;
mod monitor;
#[cfg(feature = "cuda")]
mod self_test;
mod timing;

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use choice::Choice;
pub use ctx::Ctx;
use gpus::OpenGpu;
pub use monitor::GpuStatus;
use rayon::{ThreadPool, ThreadPoolBuilder};
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use timing::Timing;

use crate::engine::spec::Architecture;
use crate::engine::spec::Spec;
use crate::engine::{
    Distributed, Ensemble, InstructionSet, Peers, Replicated, SideBySide, SimdEngine, State,
    own_rows,
};
use crate::error::{Result, ensure, error};
use crate::warning::{Warning, WarningKind};

const MAX_THREADS: usize = 1024;
/// The draws and window values that a forecast holds at once, for each thread or GPU. A GPU's chunk
/// has a few blocks for each multiprocessor, and is no larger, so that drawing and sorting overlap.
const VALUES_PER_THREAD: usize = 400_000;
const VALUES_PER_GPU: usize = 2_000_000;
const VALUES_AMONG_PEERS: usize = 8_000_000;

impl Choice<OpenGpu> {
    fn cpu(reason: String) -> Self {
        Self { gpus: Vec::new(), reason, warnings: Vec::new() }
    }

    /// What `ctx` comes to when GPUs were `found`, or why not. Only `auto` makes do with the CPU.
    fn settle(ctx: &Ctx, found: Result<Self>) -> Result<Self> {
        let obstacle = match found {
            Ok(choice) => return Ok(choice),
            Err(obstacle) if *ctx == Ctx::Auto => obstacle,
            Err(obstacle) => return Err(obstacle.at(format!("ctx is \"{ctx}\""))),
        };
        // With a GPU in the machine, the CPU is likely not what was expected.
        let unused = monitor::installed().unwrap_or_else(gpus::visible);
        let warning =
            |gpu: &GpuStatus| format!("this machine's {} goes unused: {obstacle}", gpu.name);
        let cause = obstacle.to_string().split(';').next().unwrap_or_default().to_owned();
        Ok(Self { warnings: unused.first().map(warning).into_iter().collect(), ..Self::cpu(cause) })
    }
}

/// The device that was chosen. It displays as its name with its particulars.
///
/// ```
/// # use deepar::{Ctx, Device};
/// let device = Device::select(&Ctx::gpu_or_cpu(0), 0)?;
/// println!("{} GPUs; on {device}, because {}", Device::gpu_count(), device.reason());
/// assert_eq!(device.name() == "cpu", device.gpus().is_empty());
/// # Ok::<(), deepar::Error>(())
/// ```
#[derive(Clone)]
pub struct Device {
    ctx: Ctx,
    gpus: Vec<OpenGpu>,
    reason: String,
    warnings: Arc<Mutex<Vec<String>>>,
    pub(crate) peers: Option<Arc<dyn Peers>>,
    set: InstructionSet,
    /// Our own, so that the embedding program keeps rayon's global pool.
    pool: Arc<ThreadPool>,
}

impl Ctx {
    /// GPU `index` if it is there and works, and otherwise the CPU.
    pub fn gpu_or_cpu(index: usize) -> Self {
        Some(Self::Gpus(vec![index]))
            .filter(|gpu| Device::select(gpu, 1).is_ok())
            .unwrap_or(Self::Cpu)
    }
}

impl Device {
    /// Whether this build can use GPUs at all.
    pub const CUDA_BUILD: bool = cfg!(feature = "cuda");

    /// Opens what `ctx` asks for, and tests a GPU against the CPU, with the default network, before
    /// trusting it. Only [`Ctx::Auto`] falls back. `threads` bounds the CPU threads; 0 takes all.
    pub fn select(ctx: &Ctx, threads: usize) -> Result<Self> {
        Self::select_for(ctx, threads, Architecture::default())
    }

    pub(crate) fn select_for(ctx: &Ctx, threads: usize, model: Architecture) -> Result<Self> {
        let pool = pool(threads)?;
        let Choice { gpus, reason, warnings } = match ctx {
            Ctx::Cpu => Choice::cpu("ctx is \"cpu\"".to_owned()),
            _ => Choice::settle(ctx, pool.install(|| gpus::choose(ctx, model)))?,
        };
        Ok(Self {
            ctx: ctx.clone(),
            gpus,
            reason,
            warnings: Arc::new(Mutex::new(warnings)),
            peers: None,
            set: InstructionSet::best(),
            pool,
        })
    }

    /// This device, once its GPUs have been tested with the kernels that `model` will use.
    pub(crate) fn tested_for(&self, model: Architecture) -> Result<Self> {
        let tested: Result<_> =
            self.run(|| self.gpus.iter().map(|gpu| gpu.tested_for(model)).collect());
        let found = tested.map(|gpus| Choice { gpus, ..Choice::cpu(self.reason.clone()) });
        let Choice { gpus, reason, warnings } = Choice::settle(&self.ctx, found)?;
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).extend(warnings);
        Ok(Self { gpus, reason, ..self.clone() })
    }

    /// Fails once an error has ruined a GPU for this process, which only a new process can use again.
    /// It waits for the work that the GPUs have been given.
    pub fn check(&self) -> Result<()> {
        self.gpus.iter().try_for_each(OpenGpu::check)
    }

    /// Names further folders of Python packages in which to look for NVIDIA's wheels of cuBLAS,
    /// which networks of over 64 units need.
    pub fn search_packages(folders: impl IntoIterator<Item = std::path::PathBuf>) {
        gpus::search_packages(folders.into_iter().collect());
    }

    /// The GPUs that `ctx` can name.
    pub fn gpu_count() -> usize {
        gpus::visible().len()
    }

    /// Every NVIDIA GPU that is known of, as it is now: those that `ctx` can name, and then the rest.
    pub fn all_gpus() -> Vec<GpuStatus> {
        let (mut all, installed) = (gpus::visible(), monitor::installed().unwrap_or_default());
        all.iter_mut().for_each(GpuStatus::refresh);
        let others: Vec<_> = installed
            .into_iter()
            .filter(|gpu| all.iter().all(|own| own.uuid != gpu.uuid))
            .collect();
        [all, others].concat()
    }

    /// The GPUs that this device computes on, as they are now.
    pub fn gpus(&self) -> Vec<GpuStatus> {
        let mut gpus: Vec<GpuStatus> = self.gpus.iter().map(OpenGpu::status).collect();
        gpus.iter_mut().for_each(GpuStatus::refresh);
        gpus
    }

    /// The device as `ctx` would name it.
    pub fn name(&self) -> String {
        let indices = self.gpus.iter().filter_map(|gpu| gpu.status().index).collect();
        if self.is_cpu() { Ctx::Cpu } else { Ctx::Gpus(indices) }.to_string()
    }

    /// Why this device was chosen.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// What a person should know since the last call, such as that a GPU goes unused or is short of
    /// memory. Training passes these on as events.
    pub fn take_warnings(&self) -> Vec<Warning> {
        let mut warnings =
            std::mem::take(&mut *self.warnings.lock().unwrap_or_else(PoisonError::into_inner));
        warnings.extend(self.gpus.iter().flat_map(OpenGpu::take_warnings));
        WarningKind::Device.all(warnings)
    }

    /// The CPU threads that work for it.
    pub fn threads(&self) -> usize {
        self.pool.current_num_threads()
    }

    /// The CPU's vector instructions that are used.
    pub fn instruction_set(&self) -> &str {
        self.set.name
    }

    pub(crate) fn is_cpu(&self) -> bool {
        self.gpus.is_empty()
    }

    pub(crate) fn set_threads(&mut self, threads: usize) -> Result<()> {
        self.pool = pool(threads)?;
        Ok(())
    }

    #[cfg(test)]
    pub(crate) fn with_instructions(&self, set: InstructionSet) -> Self {
        Self { set, ..self.clone() }
    }

    /// On the CPU, the smallest batch that leaves no thread idle.
    pub(crate) fn saturating_rows(&self) -> usize {
        if self.is_cpu() && self.peers.is_none() {
            self.threads() * SimdEngine::ROWS_PER_THREAD
        } else {
            1
        }
    }

    pub(crate) fn values_per_chunk(&self) -> usize {
        match self.peers {
            // Peers must take the same chunks, whatever they have to work with.
            Some(_) => VALUES_AMONG_PEERS,
            None if self.is_cpu() => VALUES_PER_THREAD * self.threads(),
            None => VALUES_PER_GPU * self.gpus.len(),
        }
    }

    /// The rows of a batch that this process must prepare.
    pub(crate) fn own_rows(&self, rows: usize) -> std::ops::Range<usize> {
        self.peers.as_ref().map_or(0..rows, |peers| own_rows(&**peers, rows))
    }

    /// Whether this process is alone, or the one among its peers that writes.
    pub(crate) fn is_first(&self) -> bool {
        self.peers.as_ref().is_none_or(|peers| peers.rank() == 0)
    }

    /// The first process's `value`.
    pub(crate) fn first_peers<T: Serialize + DeserializeOwned>(&self, value: T) -> Result<T> {
        let Some(peers) = &self.peers else { return Ok(value) };
        let failed = |cause| {
            error!(
                Config,
                "rank 0 sent what rank {} can't read ({cause}); run the same deepar command on every rank",
                peers.rank()
            )
        };
        let mut bytes = serde_json::to_vec(&self.is_first().then_some(value)).map_err(failed)?;
        peers.broadcast(&mut bytes);
        serde_json::from_slice(&bytes).map_err(failed)
    }

    /// Runs `work`, and all that it does in parallel, on this device's threads.
    pub(crate) fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.pool.install(work)
    }

    /// Shows `take` each of `items` on the calling thread, while the device's threads make the next `batch` of them.
    pub(crate) fn take_meanwhile<T: Send, E>(
        &self,
        (mut items, batch): (impl Iterator<Item = T> + Send, usize),
        mut take: impl FnMut(T) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut next = Vec::new();
        loop {
            let ready = std::mem::take(&mut next);
            self.pool.in_place_scope(|scope| {
                scope.spawn(|_| next.extend(items.by_ref().take(batch)));
                ready.into_iter().try_for_each(&mut take)
            })?;
            if next.is_empty() {
                return Ok(());
            }
        }
    }

    /// How many of an ensemble's members one engine should train. A GPU takes them in the same
    /// launches, and peers in the same exchange. Alone on the CPU, none need wait for another.
    pub(crate) fn members_per_engine(&self, members: usize) -> usize {
        if self.is_cpu() && self.peers.is_none() { 1 } else { members }
    }

    /// With a member for each of `states`. The device must have been tested for this model.
    pub(crate) fn engine(&self, spec: Spec, states: Vec<State>) -> Result<Box<dyn Ensemble>> {
        let engine = self.local_engine(spec, states)?;
        Ok(match self.peers.clone() {
            Some(peers) => Box::new(Distributed { engine, peers }),
            None => engine,
        })
    }

    fn local_engine(&self, spec: Spec, states: Vec<State>) -> Result<Box<dyn Ensemble>> {
        match &self.gpus[..] {
            [] => Ok(self.cpu_engine(&spec, states)),
            [only] => only.engine(spec, states),
            several => {
                let replicas = several.iter().map(|gpu| gpu.engine(spec.clone(), states.clone()));
                Ok(Box::new(Replicated(replicas.collect::<Result<_>>()?)))
            }
        }
    }

    fn cpu_engine(&self, spec: &Spec, states: Vec<State>) -> Box<dyn Ensemble> {
        let member = |state| SimdEngine::new(self.set, spec.clone(), state);
        Box::new(SideBySide(self.run(|| states.into_iter().map(member).collect())))
    }
}

fn pool(threads: usize) -> Result<Arc<ThreadPool>> {
    ensure!(
        threads <= MAX_THREADS,
        Config,
        "trainer.threads is {threads}; set it from 0 (all) to {MAX_THREADS}"
    );
    let threads = if threads == 0 {
        std::thread::available_parallelism().map_or(1, usize::from)
    } else {
        threads
    };
    let builder = ThreadPoolBuilder::new()
        .num_threads(threads)
        .thread_name(|index| format!("deepar-{index}"));
    builder
        .build()
        .map(Arc::new)
        .map_err(|cause| error!(Compute, "cannot start {threads} threads: {cause}"))
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.threads() == 1 { "" } else { "s" };
        let particulars = match &self.gpus[..] {
            [] => format!("{} thread{plural}, {}", self.threads(), self.set.name),
            gpus => gpus.iter().map(OpenGpu::describe).collect::<Vec<_>>().join("; "),
        };
        write!(f, "{} ({particulars})", self.name())
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self})")
    }
}
