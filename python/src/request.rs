//! A call's settings.

use std::path::PathBuf;

use deepar::{Config, Settings};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use serde_json::{Map, Value};

use crate::job::to_exception;

#[pyclass(frozen, from_py_object)]
#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) config: Config,
}

#[pymethods]
impl Request {
    /// `settings` is a JSON object of the config's keys, without their tables.
    #[new]
    fn new(settings: &str) -> PyResult<Self> {
        let given: Map<String, Value> = serde_json::from_str(settings)
            .map_err(|cause| PyValueError::new_err(cause.to_string()))?;
        let mut settings = Settings::default();
        given
            .into_iter()
            .try_for_each(|(key, value)| settings.set("DeepAR", &key, value))
            .map_err(to_exception)?;
        Ok(Self { config: Config::new(settings).map_err(to_exception)? })
    }
}

/// A config file's settings as a JSON object, by `table.key`.
#[pyfunction]
pub(crate) fn read_config(path: PathBuf) -> PyResult<String> {
    let mut settings = Settings::default();
    let config =
        settings.add_file(&path).and_then(|()| Config::new(settings)).map_err(to_exception)?;
    Ok(config
        .settings()
        .values()
        .map(|(key, value)| (key, value.clone()))
        .collect::<Value>()
        .to_string())
}
