"""Measures time and memory on large made-up panels, each beside a tenth of it: benches/scale.py

With --mpi it instead times two single-threaded ranks beside one, with the mpi feature.
"""

import argparse
import tempfile
from pathlib import Path

import harness

GENERATE = """
import sys, numpy as np, pyarrow as pa, pyarrow.parquet as pq
path, (count, steps, seconds) = sys.argv[1], map(int, sys.argv[2:])
random, writer, step = np.random.default_rng(0), None, np.arange(steps)
times = np.datetime64("2010-01-01", "s") + step * seconds
for first in range(0, count, group := max(1, 1_000_000 // steps)):
    names = pa.array([f"item_{index:07}" for index in range(first, min(count, first + group))])
    level, phase = random.lognormal(4, 1, (2, len(names), 1))
    noise = random.normal(0, 0.1, (len(names), steps))
    table = pa.table({
        "item_id": names.take(np.repeat(np.arange(len(names)), steps)),
        "timestamp": np.tile(times, len(names)),
        "target": (level * (1 + 0.3 * np.sin(phase + step * 2 * np.pi / 7) + noise)).ravel(),
    })
    writer = writer or pq.ParquetWriter(path, table.schema)
    writer.write_table(table)
writer.close()
"""
DAY = 86_400
TRAINING = harness.settings(trainer={"epochs": 10, "ctx": "cpu"})


class Bench:
    def __init__(self, deepar: Path, scratch: Path, model: str = "model") -> None:
        self.deepar, self.scratch = deepar, scratch
        self.data, self.model = scratch / "data.parquet", scratch / model

    def generate(self, count: int, steps: int, seconds: int = DAY) -> None:
        harness.run(harness.gluonts_python(), "-c", GENERATE, self.data, count, steps, seconds)

    def train(
        self,
        horizon: int,
        *flags: object,
        launcher: tuple[str, ...] = (),
        training: list[str] = TRAINING,
    ) -> harness.Run:
        where = ["--data", self.data, "--model", self.model, "--prediction-length", horizon]
        return harness.run(*launcher, self.deepar, "train", "--json", *where, *training, *flags)

    def predict(self) -> harness.Run:
        where = ["--data", self.data, "--model", self.model, "--output", self.scratch / "out.csv"]
        return harness.run(self.deepar, "predict", "--ctx=cpu", *where)


def report(case: str, tenth: harness.Run, full: harness.Run) -> None:
    times = f"{tenth.seconds:.1f} s | {full.seconds:.1f} s | {full.seconds / tenth.seconds:.1f}"
    print(f"| {case} | {times} | {tenth.peak_mb:.0f} MB | {full.peak_mb:.0f} MB |", flush=True)


def one_machine(bench: Bench, baseline: Path | None) -> None:
    print("| | A tenth | Full size | Ratio | Peak at a tenth | Peak |\n" + "|---" * 6 + "|")
    wide = []
    for count in (300, 3_000, 30_000):
        bench.generate(count, 2_000)
        wide.append(bench.train(28))
    report("Load 30,000 series of 2,000 steps, and train 500 updates", *wide[1:])

    sides = [bench, *([Bench(baseline, bench.scratch, "baseline")] if baseline else [])]
    bench.generate(50_000, 60)
    for side in sides:
        side.train(12, training=[])
    tenth = bench.predict()
    bench.generate(500_000, 60)
    many, *others = (side.predict() for side in sides)
    report("Predict 500,000 series of 60 steps with a default model, horizon 12", tenth, many)

    long = []
    for steps in (500_000, 5_000_000):
        bench.generate(1, steps, seconds=60)
        long.append(bench.train(60))
    report("Load one series of 5 million steps, and train 500 updates", *long)

    bench.generate(300, 2_000)
    context = "--set=model.context_length=60"
    runs = [(bench.train(horizon, context), bench.predict()) for horizon in (60, 600)]
    report("Train 500 updates with a horizon of 600", runs[0][0], runs[1][0])
    report("Predict 300 series with a horizon of 600", runs[0][1], runs[1][1])
    few, _, most = (run.json()["seconds"]["updates"] for run in wide)
    print(f"\nAn update on 30,000 series takes {most / few:.2f} times as long as on 300.")
    for other in others:
        print(f"500,000 series take {many.seconds / other.seconds:.2f} of the baseline's time.")


def two_ranks(bench: Bench) -> None:
    bench.generate(300, 2_000)
    seconds = []
    for ranks in ("1", "2"):
        launcher = ("mpirun", "--allow-run-as-root", "--oversubscribe", "-n", ranks)
        flags = ["--threads=1", "--set=trainer.batch_size=256"]
        seconds.append(bench.train(28, *flags, launcher=launcher).seconds)
    one, two = seconds
    print(f"500 updates at batch 256: {one:.1f} s on one rank, {two:.1f} s on two: {one / two:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mpi", action="store_true")
    parser.add_argument("--baseline", type=Path, help="another deepar binary to time beside ours")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.mpi:
            two_ranks(Bench(harness.build("--features=mpi"), Path(scratch)))
        else:
            one_machine(Bench(harness.build(), Path(scratch)), args.baseline)


if __name__ == "__main__":
    main()
