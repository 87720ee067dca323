"""Writes the small files beside it, with types that only pandas, pyarrow and openpyxl make."""

from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pandas as pd
import pyarrow as pa
from pyarrow import feather, parquet

here = Path(__file__).parent
frame = pd.DataFrame(
    {
        "uuid": [b"\x00\xff"] * 2,
        "big": [Decimal(10**18 + 1)] * 2,
        "struct": [{"a": 1}] * 2,
        "months": pd.period_range("2024-01", periods=2, freq="M"),
        "weeks": pd.period_range("2024-01-01", periods=2, freq="W-FRI"),
        "india": pd.date_range("2024-01-01", periods=2, freq="h", tz="+05:30"),
        "y": [1.0, 2.0],
        "half": pd.Series([0.5, None], dtype="float16"),
    }
)
table = pa.Table.from_pandas(frame).replace_schema_metadata()
parquet.write_table(table, here / "types.parquet")
parquet.write_table(table.select(["india", "half"]), here / "bare.parquet", store_schema=False)
feather.write_feather(table, here / "types.arrow")

wide = pa.table(
    {
        "id": pa.array([UUID(int=10).bytes] * 2, pa.uuid()),
        "day": pd.date_range("2024-01-01", periods=2).date,
        "y": pa.array([Decimal("-12.5"), Decimal(3)], pa.decimal256(76, 38)),
    }
)
parquet.write_table(wide, here / "wide.parquet")
parquet.write_table(wide, here / "wide_bare.parquet", store_schema=False)
feather.write_feather(wide, here / "wide.arrow")
# Ids this short lie within their views, which leaves a buffer of no bytes.
views = wide.set_column(0, "id", pa.array(["north"] * 2).cast(pa.string_view()))
feather.write_feather(views, here / "views.arrow", compression="lz4")

record = {
    "start": pd.Timestamp("2024-01-01"),
    "target": [1.0, 2.0, 3.0],
    "feat_dynamic_real": [0.0, 1.0, 0.0, 5.0, 6.0, 7.0],
    "feat_dynamic_real._np_shape": [2, 3],
}
parquet.write_table(pa.Table.from_pylist([record]), here / "records.parquet")

formulas = pd.DataFrame({"date": ["2024-01-01", "2024-01-02", "2024-01-03"], "y": [1, "=B2*2", 3]})
formulas.to_excel(here / "formulas.xlsx", index=False, engine="openpyxl")
