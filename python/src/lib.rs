//! `deepar._native`: the library's public API, as the Python package needs it.

mod arrow;
mod backtest;
mod data;
mod job;
mod model;
mod request;

#[pyo3::pymodule(name = "_native")]
mod native {
    use std::ffi::OsString;

    use deepar::Device;
    use pyo3::prelude::*;
    use serde_json::json;

    #[pymodule_export]
    use crate::arrow::Frame;
    #[pymodule_export]
    use crate::backtest::{backtest, evaluate, score, tune};
    #[pymodule_export]
    use crate::data::Data;
    use crate::job::to_exception;
    #[pymodule_export]
    use crate::model::Model;
    #[pymodule_export]
    use crate::request::{Request, read_config};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// As JSON.
    #[pyfunction]
    fn devices(py: Python, request: Request) -> PyResult<String> {
        let trainer = request.config.trainer;
        let device =
            py.detach(|| Device::select(&trainer.ctx, trainer.threads)).map_err(to_exception)?;
        let survey = json!({
            "selected": device.name(),
            "reason": device.reason(),
            "cuda_build": Device::CUDA_BUILD,
            "gpus": Device::all_gpus(),
            "cpu": {"threads": device.threads(), "instruction_set": device.instruction_set()},
            "warnings": Vec::from_iter(device.take_warnings().iter().map(ToString::to_string)),
        });
        Ok(survey.to_string())
    }

    /// Says where this interpreter's packages are, since cuBLAS may be among them.
    #[pyfunction]
    fn search_packages(folders: Vec<std::path::PathBuf>) {
        Device::search_packages(folders);
    }

    /// Replaces a file whole, or not at all.
    #[pyfunction]
    fn write_file(path: std::path::PathBuf, text: &str) -> PyResult<()> {
        deepar::files::write(&path, text.as_bytes()).map_err(to_exception)
    }

    /// Runs the `deepar` command, and gives its exit status.
    #[pyfunction]
    fn main(py: Python, arguments: Vec<OsString>) -> u8 {
        py.detach(|| deepar::cli::main(arguments))
    }
}
