"""On a GPU host: checks deepar's kernels, and times them beside the CPU and PyTorch.

It runs from the folder that `bundle` makes, and changes none of the device's settings. Each stage
has a time-out, and a stage that fails doesn't stop the rest.
results.json and log.txt are brought up to date as it goes.
"""

import argparse
import csv
import hashlib
import json
import math
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from host import BUNDLE, Failure, Host, Ran

Findings = dict[str, Any]
# Of a forecast's largest value, between one model's forecasts on the two devices.
TOLERANCE = 1e-3
MEMBERS = 2
# One call ends within this, however its stages go. A rehearsal has the same limits.
MOST_SECONDS = 535
NCU_METRICS = [
    "gpu__time_duration.sum",
    "sm__throughput.avg.pct_of_peak_sustained_elapsed",
    "sm__warps_active.avg.pct_of_peak_sustained_active",
]


def updates(count: int) -> list[str]:
    """The default ensemble, for only this many updates."""
    settings = [f"model.ensemble_size={MEMBERS}", "trainer.epochs=1"]
    return [f"--set={each}" for each in [*settings, f"trainer.num_batches_per_epoch={count}"]]


def write_hourly(path: Path, count: int, hours: int = 1008) -> None:
    """Series with a daily season, by default of M4 Hourly's length."""
    noise = random.Random(0)
    times = [str(datetime(2024, 1, 1) + timedelta(hours=hour)) for hour in range(hours)]
    with path.open("w") as file:
        file.write("item_id,timestamp,target\n")
        for series in range(count):
            day = [100 + 20 * math.sin(hour / 3.82 + series) for hour in range(24)]
            values = (day[hour % 24] + 10 * noise.random() for hour in range(hours))
            rows = zip(times, values, strict=True)
            file.writelines(f"H{series},{when},{value:.2f}\n" for when, value in rows)


def largest_difference(ours: Path, expected: Path) -> float:
    """Between two forecasts, as a share of each series' largest value."""
    differences: dict[str, list[tuple[float, float]]] = {}
    with ours.open() as first, expected.open() as second:
        for row, other in zip(csv.DictReader(first), csv.DictReader(second), strict=True):
            pairs = [(float(row[key]), float(other[key])) for key in ("mean", "0.1", "0.5", "0.9")]
            differences.setdefault(next(iter(row.values())), []).extend(pairs)
    return max(
        max(abs(one - other) for one, other in pairs) / max(1e-9, *(abs(each) for _, each in pairs))
        for pairs in differences.values()
    )


class Stages:
    def __init__(self, host: Host, rehearse: bool) -> None:
        self.host, self.rehearse = host, rehearse
        # A stand-in driver gets through only a few updates and paths.
        self.training = updates(2) if rehearse else []
        self.sampling = ["--num-samples", 9] if rehearse else []
        write_hourly(host.scratch / "hourly.csv", 4 if rehearse else 414)
        self.panels: dict[str, tuple[Path, int]] = {
            "hourly": (host.scratch / "hourly.csv", 48),
            "us_employment": (BUNDLE / "us_employment.csv", 12),
        }
        if (BUNDLE / "panel").exists():
            meta = json.loads((BUNDLE / "panel/meta.json").read_text())
            self.panels[meta["name"]] = (BUNDLE / "panel/data.parquet", meta["prediction_length"])

    def train_command(self, panel: str, ctx: str, *flags: object) -> list[object]:
        data, horizon = self.panels[panel]
        place = ["--data", data, "--model", f"{panel}-{ctx}", "--ctx", ctx]
        return [BUNDLE / "deepar", "train", *place, "--prediction-length", horizon, *flags]

    def predict_command(self, panel: str, ctx: str) -> list[object]:
        """With the model that was last trained on the GPU."""
        place = ["--data", self.panels[panel][0], "--model", f"{panel}-gpu", "--ctx", ctx]
        return [BUNDLE / "deepar", "predict", *place, "--output", f"{ctx}.csv", *self.sampling]

    def median(self, *command: object) -> Ran:
        runs = [self.host.run(*command) for _ in range(1 if self.rehearse else 5)]
        return sorted(runs, key=lambda ran: ran.seconds)[len(runs) // 2]

    def start_up(self) -> Findings:
        """The first run on a host also fills the driver's caches."""
        first, *later = (self.host.deepar("devices", "--json", "--ctx", "gpu") for _ in range(4))
        return {
            "devices": first.json(),
            "first_seconds": first.seconds,
            "later_seconds": statistics.median(ran.seconds for ran in later),
            "seconds_without_the_gpu": self.host.deepar("devices", "--ctx", "cpu").seconds,
        }

    def tests(self, *command: object) -> Findings:
        summary = self.host.run(*command).output
        if "test result: ok" not in summary or "ok. 0 passed" in summary:
            raise Failure("no test ran")
        return {"passed": summary.count(" ... ok")}

    def conformance(self) -> Findings:
        return self.tests(BUNDLE / "unit-tests", "conformance")

    def binary(self) -> Findings:
        return self.tests(BUNDLE / "gpu-tests", "--ignored", "--skip", "faults")

    def repeat(self) -> Findings:
        hashes = []
        for _ in range(2):
            self.host.run(
                *self.train_command("hourly", "gpu", *updates(1 if self.rehearse else 300))
            )
            weights = self.host.scratch / "hourly-gpu/weights.safetensors"
            hashes.append(hashlib.sha256(weights.read_bytes()).hexdigest())
        if hashes[0] != hashes[1]:
            raise Failure(f"one seed gave other weights the second time: {hashes}")
        return {"sha256": hashes[0]}

    def defaults(self) -> Findings:
        """Whole commands with default settings, on the GPU and on this host's CPU."""
        findings: Findings = {}
        for panel in self.panels:
            own = findings[panel] = {}
            for ctx in ("gpu", "cpu"):
                trained = self.median(*self.train_command(panel, ctx, "--json", *self.training))
                predicted = self.median(*self.predict_command(panel, ctx), "--json")
                own[ctx] = {
                    "train_seconds": trained.seconds,
                    "predict_seconds": predicted.seconds,
                    "train": trained.json(),
                    "predict": predicted.json(),
                }
            forecasts = (self.host.scratch / f"{ctx}.csv" for ctx in ("gpu", "cpu"))
            difference = own["largest_difference"] = largest_difference(*forecasts)
            if not difference <= TOLERANCE:
                raise Failure(f"on {panel}, the devices' forecasts differ by {difference}")
        return findings

    def large(self) -> Findings:
        """10,000 series, 128 units and a batch of 1,024: a job that a GPU is bought for."""
        series, batch, count = (6, 8, 1) if self.rehearse else (10_000, 1024, 250)
        write_hourly(self.host.scratch / "large.csv", series, hours=336)
        settings = ["model.hidden_size=128", f"trainer.batch_size={batch}", "trainer.epochs=2"]
        flags = [f"--set={each}" for each in [*settings, f"trainer.num_batches_per_epoch={count}"]]
        place = ["--data", "large.csv", "--model", "large", "--ctx", "gpu", "--json"]
        trained = self.host.deepar("train", *place, "--prediction-length", 24, *flags)
        predicted = self.host.deepar("predict", *place, "--output", "large.parquet", *self.sampling)
        return {
            "train_seconds": trained.seconds,
            "predict_seconds": predicted.seconds,
            "train": trained.json(),
            "predict": predicted.json(),
        }

    def beside_pytorch(self, ours: float, *problem: object) -> Findings:
        device = "cpu" if self.rehearse else "cuda"
        peer = self.host.run(sys.executable, BUNDLE / "peer.py", *problem, device).json()
        times = {way: took for way, took in peer["seconds"].items() if isinstance(took, float)}
        ratios = {way: took / ours for way, took in times.items()}
        return {"seconds": ours, "peer": peer, "times_as_fast": ratios}

    def peer(self) -> Findings:
        """Our times include copying the windows to the GPU, and the paths back."""
        findings: Findings = {}
        sizes = "8x2" if self.rehearse else "40x32,40x256,128x256"
        rows = self.host.deepar("devices", "--json", "--benchmark", sizes).json()["benchmark"]
        for row in (row for row in rows if row["device"] == "gpu:0"):
            units, batch = row["hidden_size"], row["batch_size"]
            findings[f"{units}x{batch}"] = {
                "update": self.beside_pytorch(row["update_seconds"], "update", units, batch),
                "roll_out": self.beside_pytorch(
                    row["rollout_seconds"], "roll_out", units, row["series"]
                ),
            }
        return findings

    def sanitized(self, tool: str) -> Findings:
        sanitizer = ["compute-sanitizer", "--tool", tool, "--error-exitcode", 1]
        return self.tests(*sanitizer, BUNDLE / "unit-tests", "small_problem", "queued_updates")

    def memcheck(self) -> Findings:
        return self.sanitized("memcheck")

    def racecheck(self) -> Findings:
        return self.sanitized("racecheck")

    def profile(self) -> Findings:
        """Each kernel's last launch, which is the job's and not the self-test's."""
        report = self.host.scratch / "ncu.csv"
        # Unless it is told not to, ncu locks the clocks, which a shared host forbids.
        ncu = ["ncu", "--clock-control", "none", "--cache-control", "none", "--csv"]
        ncu += ["--log-file", str(report), "--metrics", ",".join(NCU_METRICS)]
        commands = {
            "train": self.train_command("hourly", "gpu", *updates(2)),
            "predict": self.predict_command("hourly", "gpu"),
        }
        findings: Findings = {}
        for name, command in commands.items():
            self.host.run(*ncu, *command)
            lines = [line for line in report.read_text().splitlines() if line.startswith('"')]
            print(*lines, sep="\n", file=self.host.log)
            for row in csv.DictReader(lines):
                kernel = findings.setdefault(name, {}).setdefault(row["Kernel Name"], {})
                kernel[row["Metric Name"]] = f"{row['Metric Value']} {row['Metric Unit']}"
        return findings


# The most useful first, with the seconds that each may take.
STAGES: dict[str, tuple[Callable[[Stages], Findings], int]] = {
    "start_up": (Stages.start_up, 20),
    "conformance": (Stages.conformance, 40),
    "defaults": (Stages.defaults, 100),
    "large": (Stages.large, 40),
    "peer": (Stages.peer, 130),
    "repeat": (Stages.repeat, 15),
    "binary": (Stages.binary, 30),
    "profile": (Stages.profile, 60),
    "memcheck": (Stages.memcheck, 30),
    "racecheck": (Stages.racecheck, 70),
}


def use_own_kernels(host: Host, architecture: str) -> None:
    fatbin = host.scratch / "kernels.fatbin"
    flags = ["--fatbin", "--no-compress", "-O3", "-std=c++17", f"-arch={architecture}"]
    host.deadline = time.perf_counter() + 120
    host.run("nvcc", *flags, BUNDLE / "kernels/all.cu", "-o", fatbin)
    host.environment["DEEPAR_KERNELS"] = str(fatbin)


def run_stage(stages: Stages, name: str, deadline: float) -> Findings:
    (stage, allowed), started = STAGES[name], time.perf_counter()
    stages.host.deadline = min(started + allowed, deadline)
    print(f"==== {name}", file=stages.host.log, flush=True)
    try:
        outcome = {"status": "passed", **stage(stages)}
    except Exception as error:  # Even a bug here mustn't waste the rest of the GPU's time.
        outcome = {"status": "failed", "reason": f"{type(error).__name__}: {error}"}
    print(f"{name}: {outcome['status']} {outcome.get('reason', '')}", flush=True)
    return {**outcome, "stage_seconds": time.perf_counter() - started}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for results.json and log.txt")
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=list(STAGES))
    parser.add_argument(
        "--compile",
        metavar="ARCH",
        help="use the bundle's kernels/ as they now are, compiled by nvcc for native or sm_90",
    )
    parser.add_argument(
        "--rehearse", action="store_true", help="for the stand-in: tiny jobs, PyTorch on the CPU"
    )
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    results: Findings = {}
    deadline = time.perf_counter() + MOST_SECONDS
    with (args.folder / "log.txt").open("w") as log, tempfile.TemporaryDirectory() as scratch:
        stages = Stages(Host(log, Path(scratch)), args.rehearse)
        if args.compile:
            use_own_kernels(stages.host, args.compile)
        for name in args.stages:
            results[name] = run_stage(stages, name, deadline)
            report = {"rehearsal": args.rehearse, "stages": results}
            (args.folder / "results.json").write_text(json.dumps(report, indent=1))
    sys.exit(any(stage["status"] != "passed" for stage in results.values()))


if __name__ == "__main__":
    main()
