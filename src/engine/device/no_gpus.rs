//! What takes the place of `gpus.rs` in a build without CUDA.

use super::{Choice, Ctx, GpuStatus};
use crate::engine::spec::Architecture;
use crate::engine::spec::Spec;
use crate::engine::{Ensemble, State};
use crate::error::{Result, error};

#[derive(Clone)]
pub(super) enum OpenGpu {}

impl OpenGpu {
    pub(super) fn tested_for(&self, _: Architecture) -> Result<Self> {
        match *self {}
    }

    pub(super) fn status(&self) -> GpuStatus {
        match *self {}
    }

    pub(super) fn describe(&self) -> String {
        match *self {}
    }

    pub(super) fn take_warnings(&self) -> Vec<String> {
        match *self {}
    }

    pub(super) fn check(&self) -> Result<()> {
        match *self {}
    }

    pub(super) fn engine(&self, _: Spec, _: Vec<State>) -> Result<Box<dyn Ensemble>> {
        match *self {}
    }
}

pub(super) fn visible() -> Vec<GpuStatus> {
    Vec::new()
}

pub(super) fn choose(_: &Ctx, _: Architecture) -> Result<Choice<OpenGpu>> {
    Err(error!(
        Device,
        "deepar was built without the cuda feature; build it with: cargo install --path . --locked --features cuda"
    ))
}

pub(super) fn search_packages(_: Vec<std::path::PathBuf>) {}
