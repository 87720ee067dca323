"""Scores one public forecasting task by its benchmark's rules. accuracy.py runs it, with pandas.

usage: tasks.py DEEPAR TASK_FOLDER [FLAG...], where the flags go to `train` and `predict`.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import harness
import numpy as np
import pandas as pd

LEVELS = [tenths / 10 for tenths in range(1, 10)]
KEYS = ["item_id", "timestamp"]
# A model is trained anew once its history has grown by this factor.
STALE_AT = 1.25


def read_meta(folder: Path) -> Any:
    """A panel names its covariates by their roles in deepar, and a task by when they are known."""
    meta = json.loads((folder / "meta.json").read_text())
    roles = meta.get("covariates", {})
    known = [*roles.get("dynamic_real", []), *filter(None, [roles.get("available")])]
    return {"known_covariates": known, **meta}


def roles(rows: pd.DataFrame, meta: Any) -> dict[str, object]:
    found: dict[str, list[str]] = {"item_id": ["item_id"]}
    for role, key in [("dynamic", "known"), ("past", "past"), ("static", "static")]:
        for name in meta.get(f"{key}_covariates", []):
            kind = "real" if pd.api.types.is_numeric_dtype(rows[name]) else "cat"
            found.setdefault(f"{role}_{kind}", []).append(name)
    return dict(found)


def forecasts(deepar: str, folder: Path, meta: Any, flags: list[str]) -> tuple[pd.DataFrame, float]:
    """Every window's quantiles beside the truth, and the seconds that deepar took."""
    rows = pd.read_parquet(folder / "data.parquet").astype({"item_id": str})
    horizon, known = meta["prediction_length"], meta.get("known_covariates", [])
    for name in known:
        blank = 0 if pd.api.types.is_numeric_dtype(rows[name]) else "none"
        rows[name] = rows.groupby("item_id")[name].ffill().fillna(blank)
    rows["to_end"] = rows.groupby("item_id").cumcount(ascending=False)
    parts, seconds, trained_rows = [], 0.0, 0
    with tempfile.TemporaryDirectory() as scratch:
        past, future, output = (
            Path(scratch, f"{name}.parquet") for name in ("past", "next", "out")
        )
        shared = ["--data", past, "--model", Path(scratch, "model"), *flags]
        for window in reversed(range(meta.get("windows", 1))):
            rows["step"] = window * meta.get("stride", horizon) + horizon - 1 - rows.to_end
            history = rows[rows.step < 0].copy()
            history = history[history.item_id.isin(history.dropna(subset="target").item_id)]
            truth = rows[rows.step.between(0, horizon - 1) & rows.item_id.isin(history.item_id)]
            if known:
                # With known covariates, a blank last target would count as the future.
                last = history.step == -1
                history.loc[last, "target"] = history.groupby("item_id").target.ffill()[last]
                truth[[*KEYS, *known]].to_parquet(future, index=False)
            history.drop(columns=["step", "to_end"]).to_parquet(past, index=False)
            if len(history) >= STALE_AT * trained_rows:
                given = harness.settings(
                    data=roles(rows, meta), model={"prediction_length": horizon}
                )
                seconds += harness.run(deepar, "train", *shared, *given).seconds
                trained_rows = len(history)
            asked: list[object] = ["--quantiles", ",".join(map(str, LEVELS)), "--output", output]
            asked += ["--future", future] if known else []
            seconds += harness.run(deepar, "predict", *shared, *asked).seconds
            made = pd.read_parquet(output).astype({"item_id": str})
            made["step"] = made.groupby("item_id").cumcount()
            actual = truth[["item_id", "step", "target"]]
            parts.append(actual.merge(made, how="left").assign(window=window))
    return pd.concat(parts), seconds


def scores(points: pd.DataFrame, meta: Any) -> dict[str, float]:
    levels, counted = np.array(LEVELS), points.assign(points=1)
    quantiles = counted[list(map(str, LEVELS))].to_numpy()
    if not np.isfinite(quantiles).all():
        sys.exit(f"{meta['name']}: a forecast is absent")
    errors = counted.target.to_numpy()[:, None] - quantiles
    counted["loss"] = 2 * (errors * (levels - (errors < 0))).mean(axis=1)
    counted = counted.assign(size=counted.target.abs()).dropna(subset="target")
    if meta.get("benchmark") == "fev-bench":
        # It averages over windows and target columns, where the others pool all points.
        column = counted.item_id.str.split("/").str[-1] if meta["target_columns"] else ""
        groups = counted.assign(column=column).groupby(["window", "column"])
        sums = groups[["loss", "size", "points"]].sum()
        wql = (sums["loss"] / sums[["size", "points"]].max(axis=1)).mean()
    else:
        wql = counted["loss"].sum() / counted["size"].sum()
    # Zeros lie on the interval's edge, so its coverage is a range. This is the point nearest 80%.
    least, most = (
        counted.target.between(counted["0.1"], counted["0.9"], inclusive=edges).mean()
        for edges in ("neither", "both")
    )
    return {"wql": float(wql), "coverage80": float(min(max(0.8, least), most))}


def main() -> None:
    deepar, folder, *flags = sys.argv[1:]
    meta = read_meta(Path(folder))
    points, seconds = forecasts(deepar, Path(folder), meta, flags)
    print(json.dumps({**scores(points, meta), "seconds": seconds}))


if __name__ == "__main__":
    main()
