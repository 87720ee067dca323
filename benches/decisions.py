"""Whether peaks, totals, chances and alarms are calibrated: benches/decisions.py DATA_FOLDER

The folder holds panels/ with bike_hourly, pasta_promotions and nn5_daily, and tasks/ with
proenfo_gfc14, epf_np and uci_air_quality_1h. Needs pandas and pyarrow.
"""

import argparse
import json
import tempfile
from pathlib import Path

import harness
import numpy as np
import pandas as pd
from defaults import PROMOTIONS

HOURLY = ["panels/bike_hourly", "tasks/proenfo_gfc14", "tasks/epf_np", "tasks/uci_air_quality_1h"]
# Each with its covariates and its windows.
DAILY = {"panels/pasta_promotions": (PROMOTIONS, 30), "panels/nn5_daily": ({}, 12)}
WINDOWS = 30
RATE = 0.01
MOST_CHECKED = 2000
# One step in so many gets a spike, of so many times the series' one-step error.
SPIKES_APART, SPIKE_SIZE = 50, 8


def hourly(
    deepar: Path, folder: Path, horizon: int | None, seed: int, scratch: Path
) -> list[float]:
    meta, data = json.loads((folder / "meta.json").read_text()), folder / "data.parquet"
    horizon, model, out = (
        horizon or meta["prediction_length"],
        scratch / "m",
        scratch / "out.parquet",
    )
    roles = {
        "item_id": "item_id",
        "target": "target",
        "dynamic_real": meta.get("known_covariates", []),
    }
    scored = ["--data", data, "--model", model, "--windows", WINDOWS, "--json"]
    training = ["--prediction-length", horizon, "--seed", seed, *harness.settings(data=roles)]
    peaks = harness.run(deepar, "backtest", *scored, *training, "--per=D", "--reduce=max").json()

    frame = pd.read_parquet(data)
    limits = frame.groupby("item_id", observed=True).target.quantile(0.9)
    harness.run(deepar, "evaluate", *scored, "-o", out, f"--above={','.join(map(str, limits))}")
    rows = pd.read_parquet(out).dropna(subset="actual")
    chances = rows.filter(like="above_").to_numpy()[
        np.arange(len(rows)), limits.index.get_indexer(rows.item_id)
    ]
    passed = (rows.actual > rows.item_id.map(limits))[chances <= 0.05].mean()

    def anomalies(path: Path) -> pd.DataFrame:
        last = ["--last", min(WINDOWS * horizon, MOST_CHECKED), "--rate", RATE]
        harness.run(deepar, "anomalies", "--data", path, "--model", model, *last, "-o", out)
        return pd.read_parquet(out).dropna(subset="actual")

    plain = anomalies(data)
    errors = plain.actual - plain["0.5"]

    def spikes_flagged(sizes: pd.Series) -> float:
        some = plain.assign(spike=SPIKE_SIZE * sizes).sample(
            frac=1 / SPIKES_APART, random_state=seed
        )
        spikes = some[["item_id", "timestamp", "spike"]]
        spiked = frame.merge(spikes, how="left")
        spiked.assign(target=spiked.target + spiked.spike.fillna(0)).to_parquet(
            scratch / "spiked.parquet"
        )
        return anomalies(scratch / "spiked.parquet").merge(spikes).anomaly.mean()

    sizes = [
        (errors.abs() ** power).groupby(plain.item_id).transform("mean") ** (1 / power)
        for power in (2, 1)
    ]
    return [
        peaks["metrics"]["coverage80"],
        passed,
        plain.anomaly.mean(),
        *map(spikes_flagged, sizes),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--horizon", type=int, help="in hours; by default, each task's own")
    parser.add_argument("--seed", type=int, default=0)
    args, deepar = parser.parse_args(), harness.build()
    print(
        "| | Peak's coverage80 | Passed | Flagged | Spikes of 8 RMSE | Of 8 MAE |\n"
        + "|---" * 6
        + "|"
    )
    for name in HOURLY:
        with tempfile.TemporaryDirectory() as scratch:
            coverage, *shares = hourly(
                deepar, args.data / name, args.horizon, args.seed, Path(scratch)
            )
        print(
            f"| {name} | {coverage:.2f} | {' | '.join(f'{own:.1%}' for own in shares)} |",
            flush=True,
        )
    print("\n| | Month's coverage80 |\n|---|---|")
    for name, (roles, windows) in DAILY.items():
        flags = [
            "--data",
            args.data / name / "data.parquet",
            "--windows",
            windows,
            "--seed",
            args.seed,
        ]
        flags += ["--prediction-length=31", "--per=MS", *harness.settings(data=roles)]
        coverage = harness.run(deepar, "backtest", "--json", *flags).json()["metrics"]["coverage80"]
        print(f"| {name} | {coverage:.2f} |", flush=True)


if __name__ == "__main__":
    main()
