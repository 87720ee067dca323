//! The device that was asked for.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, error, quoted};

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
            error!(
                Config,
                "{} is not a device; use auto, cpu, gpu, gpu:1, gpu:0,1 or gpu:all",
                quoted(text)
            )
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
