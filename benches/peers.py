"""Forecasts a panel's last horizon with a peer's own defaults, and scores it. speed.py runs it.

usage: peers.py PEER PANEL_FOLDER THREADS LIMIT

The clock runs from reading the file to holding the quantiles, so imports and downloads are free.
NeuralForecast's training is stopped after LIMIT seconds, unless that is 0.
"""

import contextlib
import json
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tasks
import torch
from chronos import Chronos2Pipeline
from gluonts.torch import DeepAREstimator
from huggingface_hub import snapshot_download
from neuralforecast import NeuralForecast
from neuralforecast.models import DeepAR
from numpy.typing import NDArray

CHRONOS = "amazon/chronos-2"


@dataclass
class Task:
    """`future` has the horizon's rows. Both are in the order of their ids, then of time."""

    past: pd.DataFrame
    future: pd.DataFrame
    freq: str
    horizon: int
    known: list[str]
    trainer: dict[str, Any]
    limit: int
    note: str = ""


def gluonts(task: Task) -> NDArray[Any]:
    def entries(rows: pd.DataFrame) -> list[dict[str, Any]]:
        return [
            {
                "start": pd.Period(own.timestamp.iloc[0], freq),
                "target": own.target.to_numpy(np.float32)[: lengths[name]],
                "feat_dynamic_real": own[task.known].to_numpy(np.float32).T,
            }
            for name, own in rows.groupby("item_id")
        ]

    freq, lengths = task.freq.removesuffix("S"), task.past.item_id.value_counts()
    estimator = DeepAREstimator(
        freq, task.horizon, num_feat_dynamic_real=len(task.known), trainer_kwargs=task.trainer
    )
    predictor = estimator.train(entries(task.past), cache_data=True)
    forecasts = predictor.predict(entries(pd.concat([task.past, task.future])))
    return np.hstack([[one.quantile(level) for level in tasks.LEVELS] for one in forecasts]).T


def neuralforecast(task: Task) -> NDArray[Any]:
    names = {"item_id": "unique_id", "timestamp": "ds", "target": "y"}
    limit = {"max_time": {"seconds": task.limit}} if task.limit else {}
    # It reads three horizons, and refuses a shorter series unless it may pad.
    padded = bool(task.past.item_id.value_counts().min() <= 3 * task.horizon + 1)
    model = DeepAR(
        task.horizon,
        futr_exog_list=task.known,
        start_padding_enabled=padded,
        **task.trainer,
        **limit,
    )
    peer = NeuralForecast([model], freq=task.freq)
    peer.fit(task.past.rename(columns=names))
    if (done := len(peer.models[0].train_trajectories)) < model.max_steps:
        task.note = f"stopped after {done} of {model.max_steps} updates"
    made = peer.predict(futr_df=task.future.rename(columns=names), quantiles=tasks.LEVELS)
    quantiles = made.sort_values(["unique_id", "ds"]).filter(like="_ql")
    return np.asarray(quantiles)


def chronos_2(task: Task) -> NDArray[Any]:
    made = Chronos2Pipeline.from_pretrained(CHRONOS, device_map="cpu").predict_df(
        task.past,
        future_df=task.future if task.known else None,
        prediction_length=task.horizon,
        quantile_levels=tasks.LEVELS,
    )
    return np.asarray(made.sort_values(tasks.KEYS)[list(map(str, tasks.LEVELS))])


def measure(
    peer: Callable[[Task], NDArray[Any]], panel: Path, limit: int, scratch: str
) -> dict[str, object]:
    meta, started = tasks.read_meta(panel), time.perf_counter()
    known, horizon = meta.get("known_covariates", []), meta["prediction_length"]
    rows = pd.read_parquet(panel / "data.parquet", columns=[*tasks.KEYS, "target", *known])
    rows = rows.astype({"item_id": str, "timestamp": "datetime64[ns]"}).sort_values(tasks.KEYS)
    is_past = rows.groupby("item_id").cumcount(ascending=False) >= horizon
    trainer = {
        "accelerator": "cpu",
        "default_root_dir": scratch,
        "enable_progress_bar": False,
        "logger": False,
    }
    truth = rows[~is_past].copy()
    future = truth.drop(columns="target")
    task = Task(rows[is_past], future, meta["freq"], horizon, known, trainer, limit)
    truth[list(map(str, tasks.LEVELS))] = peer(task)
    seconds = time.perf_counter() - started
    return {**tasks.scores(truth, meta), "seconds": seconds, "note": task.note}


def main() -> None:
    name, panel, threads, limit = sys.argv[1:]
    peer = {each.__name__: each for each in (gluonts, neuralforecast, chronos_2)}[name]
    torch.set_num_threads(int(threads))
    torch.manual_seed(0)
    np.random.seed(0)
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(sys.stderr):
        if peer is chronos_2:
            snapshot_download(CHRONOS)
        result = measure(peer, Path(panel), int(limit), scratch)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
