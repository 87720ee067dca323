"""Times reading 10 million rows of long CSV beside the plain read of Python's polars."""

import statistics
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path
from typing import Any

import harness

ROWS = 10_000_000
RUNS = 3


def long_table(series: int, hours_apart: int = 24) -> Any:
    import polars as pl

    row, steps = pl.int_range(ROWS), ROWS // series
    times = datetime(2019, 1, 1) + pl.duration(hours=hours_apart * (row % steps))
    return pl.select(
        item_id=pl.format("item_{}", row // steps),
        timestamp=times.dt.date() if hours_apart == 24 else times,
        target=row.hash(0) % 100_000 / 100,
    )


def files() -> Any:
    """Each one's description, its table, and how it is written."""
    import polars as pl

    plain, number = long_table(5000), pl.col("item_id").str.slice(5).cast(pl.Int64)
    yield "Series by series", plain, {}
    yield "Day by day", plain.sort("timestamp", maintain_order=True), {}
    yield "Shuffled", plain.sample(fraction=1, shuffle=True, seed=0), {}
    yield "100 long hourly series", long_table(100, 1), {"datetime_format": "%F %T"}
    yield "500,000 short series", long_table(500_000), {}
    workday = pl.int_range(ROWS) % (ROWS // 5000)
    workdays = pl.date(2019, 1, 7) + pl.duration(days=workday + workday // 5 * 2)
    yield "Business days", plain.with_columns(timestamp=workdays), {}
    yield "Quoted cells and CRLF", plain, {"quote_style": "always", "line_terminator": "\r\n"}
    ids = {"store": pl.format("S{}", number // 100), "sku": 1000 + number % 100}
    yield "Two id columns to detect", plain.select(**ids, date="timestamp", sales="target"), {}
    german = {"separator": ";", "decimal_comma": True, "date_format": "%d.%m.%Y"}
    yield "Day first, with decimal commas", plain, german


def compare() -> None:
    import polars as pl

    binary = harness.build()
    print("| File | deepar | polars | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "data.csv"
        for description, table, options in files():
            table.write_csv(path, **options)
            told = {key: options[key] for key in options.keys() & {"separator", "decimal_comma"}}
            seen = harness.run(binary, "inspect", "--data", path, "--json").json()
            values = sum(series["length"] for series in seen["series"]) - seen["missing"]
            assert values == ROWS, f"{description}: deepar read {values} values"
            ours, theirs = [], []
            # They take turns, so that a busy spell slows both.
            for _ in range(RUNS):
                ours.append(harness.run(binary, "inspect", "--data", path).seconds)
                started = time.perf_counter()
                assert pl.read_csv(path, **told).height == ROWS
                theirs.append(time.perf_counter() - started)
            own, peer = statistics.median(ours), statistics.median(theirs)
            print(f"| {description} | {own:.2f} s | {peer:.2f} s | {own / peer:.1f} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:] == ["--inside"]:
        compare()
    else:
        python = harness.gluonts_python()
        harness.run(python, "-m", "pip", "install", "polars")
        subprocess.run([python, __file__, "--inside"], check=True)
