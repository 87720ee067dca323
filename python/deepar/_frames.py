"""Takes pandas, polars and pyarrow in as Arrow, and gives results back as what came in."""

import importlib.util
import os
from typing import Any

import narwhals as nw
import pyarrow as pa
import pyarrow.compute as pc
from narwhals.dependencies import get_pandas, is_pandas_dataframe, is_pandas_series

from . import _native
from ._columns import ids_like, times_like
from .errors import DataError

# In a result, the id and time columns come before the first of these.
FIRST_OF_OURS = {"mean", "origin", "input", "actual"}


def flat(frame: Any) -> Any:
    """A pandas frame with text for names, and with its index as columns if that says anything."""
    frame = frame.to_frame() if is_pandas_series(frame) else frame
    index = frame.index
    is_row_number = index.names == [None] and index.dtype.kind in "iu"
    if not is_row_number and not set(index.names) <= set(frame.columns):
        names = ["timestamp"] if index.names == [None] else None
        frame = frame.reset_index(names=names)
    return frame.rename(columns=str)


def simple(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Categories become their values, and what the library has no type for becomes blank."""
    if is_arrow_period(column.type):
        return pa.chunked_array([from_pandas(column.to_pandas())])
    if pa.types.is_dictionary(column.type):
        is_view = column.type.value_type == pa.string_view()
        return column.cast(pa.large_string() if is_view else column.type.value_type)
    if column.type == pa.string_view():
        return column.cast(pa.large_string())
    if pa.types.is_time(column.type) or pa.types.is_duration(column.type):
        return column.cast(pa.string())
    if is_uuid(column.type):
        return pa.chunked_array([[own and str(own) for own in column.to_pylist()]], pa.string())
    if pa.types.is_decimal256(column.type):
        return column.cast(pa.float64() if column.type.scale else pa.string())
    if pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType):
        return pa.chunked_array([pa.nulls(len(column), pa.string())])
    return column


def with_offsets(table: pa.Table) -> pa.Table:
    """Times whose zone is an offset such as +05:30 become text, since polars has no such zones."""
    for place, column in enumerate(table.columns):
        if (zone := getattr(column.type, "tz", None) or "").startswith(("+", "-")):
            clocks = pc.local_timestamp(column).cast(pa.timestamp("s"), safe=False)
            texts = pc.strftime(clocks, f"%Y-%m-%dT%H:%M:%S{zone}")
            table = table.set_column(place, table.column_names[place], texts)
    return table


def from_pandas(column: Any) -> pa.Array:
    if isinstance(column.dtype, get_pandas().PeriodDtype):
        column = column.dt.to_timestamp()
    try:
        return pa.array(column, from_pandas=True)
    except pa.ArrowException:
        # Numbers among text, as a spreadsheet gives them, are read as a file's cells are.
        return pa.array(column.map(str, na_action="ignore"), from_pandas=True)


class Table:
    """A frame or a path."""

    def __init__(self, given: Any) -> None:
        self.path = os.fspath(given) if isinstance(given, str | os.PathLike) else None
        self.arrow = pa.table({})
        if self.path is not None:
            installed = (name for name in ("pandas", "polars") if importlib.util.find_spec(name))
            self.kind, self.types = next(installed, "pyarrow"), {}
            return
        if is_pandas_dataframe(given) or is_pandas_series(given):
            frame = flat(given)
            if frame.columns.has_duplicates:
                raise DataError("the frame has two columns of one name; rename one")
            self.kind, self.types = "pandas", dict(frame.dtypes)
            table = pa.table({name: from_pandas(frame[name]) for name in frame.columns})
        else:
            wrapped = nw.from_native(given, pass_through=True)
            wrapped = wrapped.collect() if isinstance(wrapped, nw.LazyFrame) else wrapped
            if not isinstance(wrapped, nw.DataFrame):
                raise TypeError(
                    f"the data is a {type(given).__name__}; "
                    "give a pandas, polars or pyarrow frame, or a path"
                )
            table = wrapped.to_arrow()
            self.kind = "polars" if wrapped.implementation.is_polars() else "pyarrow"
            schema = dict(zip(table.schema.names, table.schema.types, strict=True))
            self.types = dict(wrapped.to_native().schema) if self.kind == "polars" else schema
        if not len(table):
            raise DataError("the frame has no rows")
        # They come back as text.
        for field in table.schema:
            if is_uuid(field.type):
                del self.types[field.name]
        self.arrow = pa.table([simple(own) for own in table.columns], table.column_names)

    def with_future(self, future: Any = None) -> _native.Data:
        tables = [self] if future is None else [self, Table(future)]
        return _native.Data(*(own.source() for own in tables))

    def source(self) -> Any:
        return with_offsets(self.arrow) if self.path is None else self.path

    def like(
        self, result: _native.Frame, renamed: dict[str, str] | None = None, has_levels: bool = False
    ) -> Any:
        """`result` as this kind of frame, with this one's types for its ids and times."""
        table = pa.table(result)
        names = table.column_names
        *ids, time = names[: next(at for at, name in enumerate(names) if name in FIRST_OF_OURS)]
        sources = {name: name for name in [*ids[has_levels:], time]} | {"origin": time}
        types = {}
        for name, source in sources.items():
            if name in names and source in self.types and len(table):
                convert = times_like if source == time else ids_like
                column = convert(table[name], self.arrow[source])
                table = table.set_column(names.index(name), name, column)
                # Times that are yet to come are not among a column's categories.
                if source != time or not is_category(self.types[source]):
                    types[name] = self.types[source]
        new = [(renamed or {}).get(name, name) for name in names]
        if len(set(new)) < len(new):
            raise DataError(
                f"the result would have two columns of one name, among {new}; rename yours"
            )
        types = {new[names.index(name)]: kind for name, kind in types.items()}
        return self.to_native(table.rename_columns(new), types)

    def to_native(self, table: pa.Table, types: dict[str, Any]) -> Any:
        if self.kind == "polars":
            return nw.from_arrow(table, backend="polars").to_native().cast(types)
        if self.kind == "pandas":
            frame = table.to_pandas(date_as_object=bool(self.types))
            for name, kind in types.items():
                if isinstance(kind, get_pandas().PeriodDtype):
                    frame[name] = frame[name].dt.to_period(kind.freq)
                elif table[name].null_count and kind.kind in "iub":
                    # A total's id is blank below its level, which numpy's integers can't be.
                    frame[name] = get_pandas().array(table[name].to_pylist())
                else:
                    frame[name] = frame[name].astype(kind)
            return frame
        for name, kind in types.items():
            column = pc.dictionary_encode(table[name]) if is_category(kind) else table[name]
            if is_arrow_period(kind):
                column = pa.array(column.to_pandas().dt.to_period(kind.freq))
            table = table.set_column(table.column_names.index(name), name, column.cast(kind))
        return table


def is_category(kind: object) -> bool:
    return type(kind).__name__ in {"CategoricalDtype", "Categorical", "Enum", "DictionaryType"}


def is_arrow_period(kind: pa.DataType) -> bool:
    return getattr(kind, "extension_name", None) == "pandas.period"


def is_uuid(kind: pa.DataType) -> bool:
    return getattr(kind, "extension_name", None) == "arrow.uuid"
