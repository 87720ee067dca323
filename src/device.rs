//! Chooses where to compute, and says why.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use rayon::{ThreadPool, ThreadPoolBuilder};
use serde::{Deserialize, Serialize};

use crate::engine::{Engine, InstructionSet, SimdEngine, State};
use crate::error::{Error, Result, ensure, error, quoted};
use crate::spec::Spec;

const MAX_THREADS: usize = 1024;

/// The device that was asked for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub enum Ctx {
    /// `auto`: a working GPU, and otherwise the CPU.
    #[default]
    Auto,
    /// `cpu`.
    Cpu,
    /// `gpu`: any GPU, and never the CPU.
    Gpu,
    /// `gpu:1` or `gpu:0,1`: these GPUs, counted from 0.
    Gpus(Vec<usize>),
    /// `gpu:all`.
    AllGpus,
}

impl FromStr for Ctx {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let indices = |list: &str| {
            list.split(',').map(|index| index.trim().parse().ok()).collect::<Option<_>>()
        };
        let ctx = match &*text.trim().to_ascii_lowercase().replacen("cuda", "gpu", 1) {
            "auto" => Some(Self::Auto),
            "cpu" => Some(Self::Cpu),
            "gpu" => Some(Self::Gpu),
            "gpu:all" => Some(Self::AllGpus),
            other => other.strip_prefix("gpu:").and_then(indices).map(Self::Gpus),
        };
        ctx.ok_or_else(|| {
            error!(Config, "{} is not a device; use auto, cpu, gpu or gpu:N", quoted(text))
        })
    }
}

impl fmt::Display for Ctx {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Cpu => f.write_str("cpu"),
            Self::Gpu => f.write_str("gpu"),
            Self::AllGpus => f.write_str("gpu:all"),
            Self::Gpus(indices) => {
                write!(
                    f,
                    "gpu:{}",
                    indices.iter().map(usize::to_string).collect::<Vec<_>>().join(",")
                )
            }
        }
    }
}

impl TryFrom<String> for Ctx {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Ctx> for String {
    fn from(ctx: Ctx) -> Self {
        ctx.to_string()
    }
}

/// The device that was chosen. It displays as its name with its particulars.
#[derive(Clone, Debug)]
pub struct Device {
    reason: String,
    set: InstructionSet,
    /// Our own, so that the embedding program keeps rayon's global pool.
    pool: Arc<ThreadPool>,
}

impl Device {
    pub(crate) fn select(ctx: &Ctx, threads: usize) -> Result<Self> {
        let reason = match ctx {
            Ctx::Cpu => "ctx is \"cpu\"",
            Ctx::Auto => "this build has no GPU support",
            _ => {
                return Err(error!(
                    Device,
                    "ctx is \"{ctx}\", but this build has no GPU support; use \"cpu\" or \"auto\""
                ));
            }
        };
        Ok(Self { reason: reason.to_owned(), set: InstructionSet::best(), pool: pool(threads)? })
    }

    pub(crate) fn set_threads(&mut self, threads: usize) -> Result<()> {
        self.pool = pool(threads)?;
        Ok(())
    }

    /// The device as `ctx` would name it.
    pub fn name(&self) -> String {
        Ctx::Cpu.to_string()
    }

    /// Why this device was chosen.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// The CPU threads that work for it.
    pub fn threads(&self) -> usize {
        self.pool.current_num_threads()
    }

    /// The smallest batch that leaves no thread idle.
    pub(crate) fn saturating_rows(&self) -> usize {
        self.threads() * SimdEngine::ROWS_PER_THREAD
    }

    /// Runs `work`, and all that it does in parallel, on this device's threads.
    pub(crate) fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.pool.install(work)
    }

    pub(crate) fn engine(&self, spec: Spec, state: State) -> Result<Box<dyn Engine>> {
        Ok(Box::new(self.run(|| SimdEngine::new(self.set, spec, state))))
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
        write!(f, "{} ({} thread{plural}, {})", self.name(), self.threads(), self.set.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn contexts_read_and_print() {
        for (text, name) in
            [("AUTO", "auto"), ("cuda", "gpu"), ("cuda:0, 1", "gpu:0,1"), ("gpu:all", "gpu:all")]
        {
            assert_eq!(text.parse::<Ctx>().unwrap().to_string(), name);
        }
        assert!(["tpu", "gpu:", "gpu:-1"].iter().all(|text| text.parse::<Ctx>().is_err()));
    }
}
