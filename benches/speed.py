"""Times deepar beside GluonTS 0.17 on an hourly panel: python3 benches/speed.py PANEL_FOLDER

The folder holds data.parquet (item_id, timestamp, target) and meta.json (freq, prediction_length).
Our whole process is timed against GluonTS's `train` and `predict` calls alone, and GluonTS gets
whichever thread count suits each call. --baseline names another deepar binary to time beside ours.
"""

import argparse
import json
import os
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

import harness

SEASONS = [24, 48, 72, 96, 120, 144, 168, 336, 504, 672, 720]
LAGS = [*range(1, 8), *(season + step for season in SEASONS for step in (-1, 0, 1))]
NETWORK = {"context_length": 48, "num_layers": 2, "dropout_rate": 0.1}
BATCHES = 50
HORIZON = 48
PATHS = 100
REPEATS = 5
Command = Callable[[int], list[object]]


def median_runs(command: Command, sides: int) -> list[harness.Run]:
    """The sides take turns, so that a slow minute falls on all of them."""
    turns = [[harness.run(*command(side)) for side in range(sides)] for _ in range(REPEATS)]
    return [
        harness.Run(
            statistics.median(run.seconds for run in runs),
            max(run.peak_mb for run in runs),
            runs[0].output,
        )
        for runs in zip(*turns, strict=True)
    ]


def first_inputs(model: Path) -> int:
    weights = (model / "weights.safetensors").read_bytes()
    header = json.loads(weights[8 : 8 + int.from_bytes(weights[:8], "little")])
    return int(header["member.0.lstm.0.input"]["shape"][0])


def training_flop(model: Path, hidden: int, windows: int) -> float:
    """The products forward, for the weights' gradient, and back to the states."""
    depths = (hidden + 1 + first_inputs(model)) + (2 * hidden + 1)
    return 2 * 4 * hidden * (2 * depths + 3 * hidden) * (2 * HORIZON - 1) * windows


def predicting_flop(model: Path, hidden: int, series: int) -> float:
    """A path multiplies its own states and draws. What is known is multiplied once for all."""
    states, inputs = 3 * hidden + 2, first_inputs(model)
    draws = sum(lag <= ahead for lag in LAGS for ahead in range(HORIZON))
    shared = (HORIZON - 1) * (states + inputs) + HORIZON * inputs
    return 2 * 4 * hidden * (shared + PATHS * (HORIZON * states + draws)) * series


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
    return [
        "--data",
        panel / "data.parquet",
        "--prediction-length",
        HORIZON,
        "--ctx",
        "cpu",
        *sizes,
    ]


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


def report(
    what: str, runs: list[harness.Run], flop: float, theirs: list[harness.Run], call: str
) -> None:
    ours, peak = runs[0], harness.peak_gflops()
    best = min(theirs, key=lambda run: run.json()[call])
    baseline = f"{runs[1].seconds / ours.seconds:.2f}" if runs[1:] else "-"
    print(
        f"| {what} | {ours.seconds:.2f} s | {flop / ours.seconds / 1e9:.0f} of {peak:.0f} "
        f"| {best.json()[call] / ours.seconds:.1f} | {baseline} "
        f"| {ours.peak_mb:.0f} MB | {best.peak_mb:.0f} MB |",
        flush=True,
    )


def compare(panel: Path, binaries: list[Path], scratch: Path) -> None:
    sides, models = len(binaries), [scratch / "ours", scratch / "baseline"]

    def train(flags: list[object]) -> Command:
        return lambda side: [binaries[side], "train", "--model", models[side], *flags]

    def predict(side: int) -> list[object]:
        files = ["--data", panel / "data.parquet", "--output", scratch / "forecast.csv"]
        flags = ["--ctx", "cpu", "--num-samples", PATHS, "--json"]
        return [binaries[side], "predict", "--model", models[side], *files, *flags]

    small = train_flags(panel, hidden=40, batch=32, epochs=20)
    theirs = peer_runs(panel, 40, 32, 20, predict={"predict": [None, 1]})
    runs = median_runs(train(small), sides)
    report("Train 1,000 updates", runs, training_flop(models[0], 40, 32_000), theirs, "train")
    runs = median_runs(predict, sides)
    flop = predicting_flop(models[0], 40, runs[0].json()["num_series"])
    report(f"Predict every series, {PATHS} paths", runs, flop, theirs, "predict")

    theirs = peer_runs(panel, 128, 256, 1, predict={})
    runs = median_runs(train(train_flags(panel, hidden=128, batch=256, epochs=1)), sides)
    flop = training_flop(models[0], 128, 256 * BATCHES)
    report("Train 50 updates, 128 units, batch 256", runs, flop, theirs, "train")

    one, two = median_runs(lambda side: [*train(small)(0), "--threads", side + 1], 2)
    print(f"\nTwo threads train {one.seconds / two.seconds:.2f} times as fast as one.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("panel", type=Path)
    parser.add_argument("--baseline", type=Path)
    args = parser.parse_args()
    binaries = [harness.build(), *([args.baseline.resolve()] if args.baseline else [])]
    print(
        "| | Time | GFLOP/s, of the FMA peak | Times as fast as GluonTS | As the baseline "
        "| Peak memory | GluonTS's |"
    )
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        compare(args.panel, binaries, Path(scratch))


if __name__ == "__main__":
    main()
