//! The three ways in which data comes: a path, a frame, or GluonTS's entries.

use std::path::PathBuf;

use deepar::polars::prelude::DataFrame;
use deepar::{DataConfig, Freq, Panel, Result, Series};
use pyo3::prelude::*;

use crate::arrow;
use crate::job::{Link, to_exception};

#[derive(Clone)]
pub(crate) enum Source {
    Path(PathBuf),
    Frame(DataFrame),
}

impl Source {
    pub(crate) fn of(given: &Bound<PyAny>) -> PyResult<Self> {
        given.extract().map(Self::Path).or_else(|_| arrow::import(given).map(Self::Frame))
    }
}

/// Arrays are 8-byte floats in this machine's byte order. Covariates get the names that they have
/// when a GluonTS file is read.
#[derive(FromPyObject)]
struct Entry {
    item_id: Option<String>,
    start: String,
    target: Vec<u8>,
    static_cat: Vec<String>,
    static_real: Vec<f64>,
    dynamic_real: Vec<Vec<u8>>,
}

fn floats(bytes: &[u8]) -> Vec<f64> {
    bytes.as_chunks().0.iter().copied().map(f64::from_ne_bytes).collect()
}

impl Entry {
    fn to_series(&self, freq: Freq) -> Result<Series> {
        let mut series = Series::new(freq, self.start.parse()?, floats(&self.target))?;
        if let Some(id) = &self.item_id {
            series = series.with_item_id(id);
        }
        for (place, label) in self.static_cat.iter().enumerate() {
            series = series.with_static_cat(&format!("cat_{place}"), label);
        }
        for (place, &value) in self.static_real.iter().enumerate() {
            series = series.with_static_real(&format!("static_real_{place}"), value)?;
        }
        for (place, values) in self.dynamic_real.iter().enumerate() {
            series = series.with_dynamic_real(&format!("dynamic_feat_{place}"), floats(values))?;
        }
        Ok(series)
    }
}

#[derive(Clone)]
enum Contents {
    /// With its future covariates.
    Table(Source, Option<Source>),
    Panel(Box<Panel>),
}

#[pyclass(frozen, from_py_object)]
#[derive(Clone)]
pub(crate) struct Data(Contents);

#[pymethods]
impl Data {
    /// Each is a path, or has `__arrow_c_stream__`.
    #[new]
    #[pyo3(signature = (table, future = None))]
    fn new(table: &Bound<PyAny>, future: Option<&Bound<PyAny>>) -> PyResult<Self> {
        Ok(Self(Contents::Table(Source::of(table)?, future.map(Source::of).transpose()?)))
    }

    #[staticmethod]
    fn of_entries(freq: &str, entries: &Bound<PyAny>) -> PyResult<Self> {
        let freq = freq.parse().map_err(to_exception)?;
        let series = entries
            .try_iter()?
            .map(|entry| entry?.extract::<Entry>()?.to_series(freq).map_err(to_exception));
        let panel =
            Panel::with_repeated_ids(series.collect::<PyResult<_>>()?).map_err(to_exception)?;
        Ok(Self(Contents::Panel(Box::new(panel))))
    }
}

impl Data {
    pub(crate) fn read(self, config: &DataConfig, threads: usize, link: &Link) -> Result<Panel> {
        let (table, future) = match self.0 {
            Contents::Table(table, future) => (table, future),
            Contents::Panel(panel) => return Ok(*panel),
        };
        let panel = match table {
            Source::Path(path) => Panel::read_with_threads(path, config, threads),
            Source::Frame(frame) => Panel::from_dataframe(&frame, config),
        }?;
        let panel = match future {
            Some(Source::Path(path)) => panel.with_future(path)?,
            Some(Source::Frame(frame)) => panel.with_future_dataframe(&frame)?,
            None => panel,
        };
        panel.reading().notes.iter().for_each(|note| link.note(note));
        link.warn(&panel.reading().warnings);
        Ok(panel)
    }
}
