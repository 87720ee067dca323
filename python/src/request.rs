//! A call's settings.

use deepar::{Config, PredictOptions, Settings};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use serde_json::{Map, Value};

use crate::job::to_exception;

#[pyclass(frozen, from_py_object)]
#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) config: Config,
    pub(crate) options: PredictOptions,
}

#[pymethods]
impl Request {
    /// `settings` is a JSON object of the config's keys, without their tables.
    #[new]
    #[pyo3(signature = (settings, group_by = Vec::new(), cumulative = false))]
    fn new(settings: &str, group_by: Vec<String>, cumulative: bool) -> PyResult<Self> {
        let given: Map<String, Value> = serde_json::from_str(settings)
            .map_err(|cause| PyValueError::new_err(cause.to_string()))?;
        let mut settings = Settings::default();
        given
            .into_iter()
            .try_for_each(|(key, value)| settings.set("DeepAR", &key, value))
            .map_err(to_exception)?;
        let mut config = Config::new(settings).map_err(to_exception)?;
        let mut options = config.predict_options();
        config.data.group_by.clone_from(&group_by);
        (options.group_by, options.cumulative) = (group_by, cumulative);
        Ok(Self { config, options })
    }
}
