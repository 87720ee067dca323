//! Frames cross as Arrow C streams, so no version of pandas or polars is tied to ours.

use std::ffi::CStr;

use deepar::polars::prelude::*;
use polars_arrow::array::StructArray;
use polars_arrow::ffi::{ArrowArrayStream, ArrowArrayStreamReader, export_iterator};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

const STREAM: &CStr = c"arrow_array_stream";

/// Shares the memory of `table`, which has `__arrow_c_stream__`.
#[expect(unsafe_code, reason = "Arrow's C interface")]
pub(crate) fn import(table: &Bound<PyAny>) -> PyResult<DataFrame> {
    let capsule = table.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
    let pointer = capsule.pointer_checked(Some(STREAM))?.cast::<ArrowArrayStream>();
    // SAFETY: a capsule of this name holds a stream, which its consumer may move out.
    let stream = Box::new(unsafe { pointer.replace(ArrowArrayStream::empty()) });
    let read = || {
        // SAFETY: its producer keeps to the C stream interface, here and below.
        let (mut reader, mut frame) = (unsafe { ArrowArrayStreamReader::try_new(stream) }?, None);
        while let Some(batch) = unsafe { reader.next() } {
            let (batch, wrong) = (batch?, || polars_err!(ComputeError: "this is not a table"));
            let batch: &StructArray = batch.as_any().downcast_ref().ok_or_else(wrong)?;
            let named = batch.fields().iter().zip(batch.values());
            let columns = named.map(|(field, array)| {
                Series::from_arrow(field.name.clone(), array.clone()).map(Column::from)
            });
            let batch = DataFrame::new(batch.len(), columns.collect::<PolarsResult<_>>()?)?;
            frame =
                Some(frame.map_or(Ok(batch.clone()), |earlier: DataFrame| earlier.vstack(&batch))?);
        }
        PolarsResult::Ok(frame.unwrap_or_default())
    };
    read().map_err(|cause| PyValueError::new_err(format!("the frame can't be read: {cause}")))
}

/// A table for `pyarrow.table`.
#[pyclass(frozen)]
pub(crate) struct Frame(pub(crate) DataFrame);

#[pymethods]
impl Frame {
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The protocol lets a producer keep its own schema.
        drop(requested_schema);
        let (level, columns) = (CompatLevel::oldest(), self.0.columns());
        let kind =
            ArrowDataType::Struct(columns.iter().map(|own| own.field().to_arrow(level)).collect());
        let arrays = columns.iter().map(|own| own.clone().rechunk_to_arrow(level)).collect();
        let batch = StructArray::new(kind.clone(), self.0.height(), arrays, None).boxed();
        let stream = export_iterator(
            Box::new([Ok(batch)].into_iter()),
            ArrowField::new("".into(), kind, false),
        );
        PyCapsule::new_with_value(py, stream, STREAM)
    }
}
