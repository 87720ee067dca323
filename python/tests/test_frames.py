"""What goes in comes back, and joins."""

import decimal
import uuid

import deepar
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import BRIEFLY, sales

DAYS = pd.date_range("2024-01-01", periods=60)
TIMES = {
    "naive": DAYS,
    "seconds": DAYS.as_unit("s"),
    "dates": DAYS.date,
    "text": DAYS.strftime("%Y-%m-%d"),
    "zoned days": pd.date_range("2024-02-03", periods=60, tz="Europe/Berlin"),
    "zoned hours": pd.date_range("2024-10-24 17:00", periods=60, freq="h", tz="Europe/Berlin"),
    "month ends": pd.date_range("2019-01-31", periods=60, freq="ME"),
    "steps": np.arange(1, 61, dtype="int32"),
    "years": np.arange(1960, 2020),
    "unix": DAYS.as_unit("s").astype("int64"),
}
PERIODS = {
    freq: pd.period_range("1990", periods=60, freq=freq) for freq in ["h", "W", "M", "Q-MAR", "Y"]
}
IDS = {
    "integers": ([7, 1000], "int16"),
    "nullable": ([7, 2**60 + 1], "Int64"),
    "text": (["007", " b "], "object"),
    "categories": (["x", "y"], "category"),
    "numbered categories": ([3, 1], "category"),
}
KINDS = {"pandas": lambda own: own, "polars": pl.from_pandas, "pyarrow": pa.Table.from_pandas}


def assert_continues(frame, kind):
    """The forecast of all but the last five steps has exactly their ids and times."""
    held_out = frame.groupby("unique_id", observed=True).cumcount() >= 55
    history, rest = (
        KINDS[kind](frame[rows].reset_index(drop=True)) for rows in (~held_out, held_out)
    )
    forecast = deepar.DeepAR(5, **BRIEFLY).fit(history).predict(history)
    keys = ["unique_id", "ds"]
    assert type(forecast) is type(history)
    if kind == "pandas":
        pd.testing.assert_frame_equal(forecast[keys], rest[keys])
    elif kind == "polars":
        assert forecast.select(keys).schema == rest.select(keys).schema
        assert len(forecast.join(rest, on=keys)) == 10
    else:
        assert forecast.select(keys).schema.types == rest.select(keys).schema.types
        assert forecast.select(keys).to_pylist() == rest.select(keys).to_pylist()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", TIMES)
def test_times_keep_their_type(kind, name):
    assert_continues(sales(times=TIMES[name]), kind)


@pytest.mark.parametrize("kind", ["pandas", "pyarrow"])
@pytest.mark.parametrize("freq", PERIODS)
def test_periods_stay_periods(kind, freq):
    assert_continues(sales(times=PERIODS[freq]), kind)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", IDS)
def test_ids_keep_their_type(kind, name):
    ids, dtype = IDS[name]
    assert_continues(sales(ids).astype({"unique_id": dtype}), kind)


def test_every_shape_of_one_table_gives_one_forecast(model, tmp_path):
    frame = sales()
    frame.to_csv(tmp_path / "x.csv", index=False)
    chunks = pa.concat_tables(pa.Table.from_pandas(part) for part in (frame[:50], frame[50:]))
    for shape in [
        frame.set_index(["unique_id", "ds"]),
        frame.set_index("ds"),
        frame.assign(notes=[[1, 2]] * 120, mixed=[1, "x"] * 60, blank=None),
        pl.from_pandas(frame).cast({"unique_id": pl.Enum(["b", "a"])}).lazy(),
        chunks,
        tmp_path / "x.csv",
    ]:
        assert np.array_equal(model.sample(shape), model.sample(frame))
    assert list(model.predict(tmp_path / "x.csv")) == [
        "unique_id",
        "ds",
        "mean",
        "0.1",
        "0.5",
        "0.9",
    ]


def test_a_wide_frame_has_a_series_in_each_column():
    wide = sales().pivot(index="ds", columns="unique_id", values="y")
    forecast = deepar.DeepAR(5, **BRIEFLY).fit(wide).predict(wide)
    assert forecast["item_id"].tolist() == ["a"] * 5 + ["b"] * 5
    assert forecast["ds"].dtype == wide.index.dtype


def test_uuids_wide_decimals_and_a_zone_that_is_an_offset_are_read():
    times = pd.date_range("2024-01-01", periods=48, freq="h", tz="+05:30")
    item = uuid.UUID(int=7)
    frame = pa.table(
        {
            "item_id": pa.array([item.bytes] * 48, pa.uuid()),
            "timestamp": pa.array(times),
            "target": pa.array([decimal.Decimal("12.5")] * 48, pa.decimal256(76, 38)),
        }
    )
    forecast = deepar.DeepAR(1, epochs=1).fit(frame).predict(frame)
    (row,) = forecast.to_pylist()
    assert (row["item_id"], row["timestamp"]) == (str(item), times[-1] + pd.Timedelta(hours=1))
    assert forecast["timestamp"].type == frame["timestamp"].type
    assert row["0.5"] == pytest.approx(12.5, abs=0.3)
