"""Times deepar beside GluonTS 0.17 on an hourly panel: python3 benches/speed.py PANEL_FOLDER

The folder holds data.parquet (item_id, timestamp, target) and meta.json (freq, prediction_length).
Our whole process is timed against GluonTS's `train` and `predict` calls alone, and GluonTS gets
whichever thread count suits each call.
"""

import argparse
import os
import statistics
import tempfile
from pathlib import Path

import harness

SEASONS = [24, 48, 72, 96, 120, 144, 168, 336, 504, 672, 720]
LAGS = [*range(1, 8), *(season + step for season in SEASONS for step in (-1, 0, 1))]
NETWORK = {"context_length": 48, "num_layers": 2, "dropout_rate": 0.1}
BATCHES = 50
REPEATS = 3


def median_run(*command: object) -> harness.Run:
    runs = [harness.run(*command) for _ in range(REPEATS)]
    seconds = statistics.median(run.seconds for run in runs)
    return harness.Run(seconds, max(run.peak_mb for run in runs), runs[0].output)


def train_flags(panel: Path, hidden: int, batch: int, epochs: int) -> list[object]:
    sizes = harness.settings(
        model={
            **NETWORK,
            "hidden_size": hidden,
            "lags": LAGS,
            "likelihood": "gaussian",
            "ensemble_size": 1,
        },
        trainer={
            "batch_size": batch,
            "epochs": epochs,
            "num_batches_per_epoch": BATCHES,
            "validation_windows": 0,
        },
    )
    return ["--data", panel / "data.parquet", "--prediction-length", 48, "--ctx", "cpu", *sizes]


def peer_runs(
    panel: Path, hidden: int, batch: int, epochs: int, predict: dict[str, object]
) -> list[harness.Run]:
    shape = {
        **NETWORK,
        "hidden_size": hidden,
        "lags_seq": LAGS,
        "batch_size": batch,
        "num_batches_per_epoch": BATCHES,
    }
    trainer = {"max_epochs": epochs}
    return [
        harness.gluonts(panel, threads=threads, shape=shape, trainer=trainer, predict=predict)
        for threads in sorted({1, os.cpu_count() or 1})
    ]


def report(what: str, ours: harness.Run, theirs: list[harness.Run], call: str) -> None:
    best = min(theirs, key=lambda run: run.json()[call])
    seconds = best.json()[call]
    print(
        f"| {what} | {ours.seconds:.2f} s | {seconds:.2f} s | {seconds / ours.seconds:.1f} "
        f"| {ours.peak_mb:.0f} MB | {best.peak_mb:.0f} MB |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("panel", type=Path)
    panel = parser.parse_args().panel
    deepar = harness.build()
    print("| | deepar | GluonTS | Times as fast | deepar's peak | GluonTS's peak |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        model, forecast = Path(scratch, "model"), Path(scratch, "forecast.csv")
        train = [deepar, "train", "--model", model]
        small = train_flags(panel, hidden=40, batch=32, epochs=20)
        theirs = peer_runs(panel, 40, 32, 20, predict={"predict": [None, 1]})
        report("Train 1,000 updates", median_run(*train, *small), theirs, "train")
        predict = [deepar, "predict", "--model", model, "--data", panel / "data.parquet"]
        ours = median_run(*predict, "--ctx", "cpu", "--num-samples", 100, "--output", forecast)
        report("Predict every series, 100 paths", ours, theirs, "predict")

        theirs = peer_runs(panel, 128, 256, 1, predict={})
        ours = median_run(*train, *train_flags(panel, hidden=128, batch=256, epochs=1))
        report("Train 50 updates, 128 units, batch 256", ours, theirs, "train")

        one, two = (median_run(*train, *small, "--threads", threads) for threads in (1, 2))
        print(f"\nTwo threads train {one.seconds / two.seconds:.2f} times as fast as one.")


if __name__ == "__main__":
    main()
