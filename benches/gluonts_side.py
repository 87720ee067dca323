"""Times GluonTS's own `train` and `predict` calls on a panel. The other benchmarks run it."""

import contextlib
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from gluonts.torch import DeepAREstimator
from gluonts.torch.distributions import NormalOutput


def read(panel: Path, freq: str) -> list[dict[str, Any]]:
    rows = pd.read_parquet(panel / "data.parquet")
    return [
        {
            "start": pd.Period(series["timestamp"].iloc[0], freq),
            "target": series["target"].to_numpy(np.float32),
        }
        for _, series in rows.groupby("item_id", sort=False, observed=True)
    ]


def measure(panel: Path, options: dict[str, Any], scratch: str) -> dict[str, float]:
    meta = json.loads((panel / "meta.json").read_text())
    data = read(panel, freq := meta["freq"].removesuffix("S"))
    torch.set_num_threads(options["threads"])
    # With no shape given, GluonTS keeps all its defaults.
    shape = {**options["shape"], "distr_output": NormalOutput()} if "shape" in options else {}
    trainer = {
        "accelerator": "cpu",
        "default_root_dir": scratch,
        "enable_progress_bar": False,
        "logger": False,
        **options.get("trainer", {}),
    }
    estimator = DeepAREstimator(freq, meta["prediction_length"], trainer_kwargs=trainer, **shape)
    started = time.perf_counter()
    predictor = estimator.train(data, cache_data=True)
    seconds = {"train": time.perf_counter() - started}
    for name, (series, repeats) in options.get("predict", {}).items():
        times = []
        for _ in range(repeats):
            started = time.perf_counter()
            assert len(list(predictor.predict(data[:series]))) == len(data[:series])
            times.append(time.perf_counter() - started)
        seconds[name] = float(np.median(times))
    return seconds


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
        result = measure(Path(sys.argv[1]), json.loads(sys.argv[2]), folder)
    print(json.dumps(result))
