"""Times deepar beside its peers: python3 benches/speed.py PANELS_FOLDER

First comes time to accuracy: each side's own defaults, from the file to the forecast. Then equal
networks are timed on m4_hourly. Our whole processes are timed against the peers' calls alone, and
GluonTS gets whichever thread count suits it. docs/benchmarks.md describes the folder.
"""

import argparse
import json
import os
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import harness

PANELS = ["m4_hourly", "hospital", "tourism_monthly", "pasta_promotions"]
PEERS = {"gluonts": "GluonTS", "neuralforecast": "NeuralForecast", "chronos_2": "Chronos-2"}
PEER_PACKAGES = ["neuralforecast==3.*", "chronos-forecasting==3.*"]
SEASONS = [24, 48, 72, 96, 120, 144, 168, 336, 504, 672, 720]
LAGS = [*range(1, 8), *(season + step for season in SEASONS for step in (-1, 0, 1))]
NETWORK = {"context_length": 48, "num_layers": 2, "dropout_rate": 0.1}
BATCHES = 50
HORIZON = 48
PATHS = 100
REPEATS = 5
Command = Callable[[int], list[object]]


def time_to_accuracy(panels: Path, binaries: list[Path], limit: int) -> None:
    python, cores = harness.gluonts_python(*PEER_PACKAGES), os.cpu_count() or 1
    print("| Panel | Side | Time | Times ours | wql |\n" + "|---" * 5 + "|")
    for panel in (panels / name for name in PANELS):
        scorer = [python, Path(__file__).with_name("tasks.py")]
        # One slow minute would decide a run of seconds, so ours is the median of three turns.
        turns = take_turns([[*scorer, binary, panel, "--ctx=cpu"] for binary in binaries], 3)
        sides = {
            name: sorted((run.json() for run in runs), key=lambda side: side["seconds"])[1]
            for name, runs in zip(["deepar", "The baseline"], turns, strict=False)
        }
        for peer, name in PEERS.items():
            threads = harness.gluonts_threads(panel) if peer == "gluonts" else cores
            script = Path(__file__).with_name("peers.py")
            sides[name] = harness.run(python, script, peer, panel, threads, limit).json()
        for name, side in sides.items():
            label, seconds = ", ".join(filter(None, [name, side.get("note")])), side["seconds"]
            times = f"{seconds:.1f} s | {seconds / sides['deepar']['seconds']:.1f}"
            print(f"| {panel.name} | {label} | {times} | {side['wql']:.4f} |", flush=True)


def take_turns(commands: list[list[object]], repeats: int) -> list[tuple[harness.Run, ...]]:
    """Each command's runs. They take turns, so that a slow minute falls on all of them."""
    turns = [[harness.run(*command) for command in commands] for _ in range(repeats)]
    return list(zip(*turns, strict=True))


def median_runs(command: Command, sides: int, repeats: int = REPEATS) -> list[harness.Run]:
    return [
        harness.Run(
            statistics.median(run.seconds for run in runs),
            max(run.peak_mb for run in runs),
            runs[0].output,
        )
        for runs in take_turns([command(side) for side in range(sides)], repeats)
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


def equal_networks(panel: Path, binaries: list[Path], scratch: Path) -> None:
    print(
        "\n| | Time | GFLOP/s, of the FMA peak | Times as fast as GluonTS | As the baseline "
        "| Peak memory | GluonTS's |\n" + "|---" * 7 + "|"
    )
    sides, models = len(binaries), [scratch / "ours", scratch / "baseline"]

    def train(flags: list[object]) -> Command:
        # A baseline may be too old to know any other start.
        own = [[*flags, '--set=model.start="random"'], flags]
        return lambda side: [binaries[side], "train", "--model", models[side], *own[side]]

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

    default = [binaries[0], "train", "--model", models[0], *small[:6]]
    for name, command in [("1,000 updates", train(small)(0)), ("a default run", default)]:
        one, two = median_runs(partial(with_threads, command), 2, repeats=3)
        print(f"\nTwo threads train {name} {one.seconds / two.seconds:.2f} times as fast as one,")
        print(f"in {two.seconds:.1f} s and {two.peak_mb:.0f} MB.")


def with_threads(command: list[object], side: int) -> list[object]:
    return [*command, "--threads", side + 1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("panels", type=Path)
    parser.add_argument("--baseline", type=Path, help="another deepar binary to time beside ours")
    parser.add_argument("--only", choices=["defaults", "equal"])
    parser.add_argument("--limit", type=int, default=0, help="NeuralForecast's seconds to train")
    args = parser.parse_args()
    binaries = [harness.build(), *([args.baseline.resolve()] if args.baseline else [])]
    if args.only != "equal":
        time_to_accuracy(args.panels, binaries, args.limit)
    if args.only != "defaults":
        with tempfile.TemporaryDirectory() as scratch:
            equal_networks(args.panels / "m4_hourly", binaries, Path(scratch))


if __name__ == "__main__":
    main()
