"""Backtests every panel that has published scores: python3 benches/accuracy.py PANELS_FOLDER

Each subfolder holds data.parquet and meta.json (prediction_length, seasonality, published). Flags
that this script doesn't know, such as --config, go to `deepar backtest`.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path
from typing import Any

import harness

COUNT_PANELS = ["car_parts"]
DROP_LAST = """
import sys, pandas as pd
rows = pd.read_parquet(sys.argv[1])
from_end = rows.groupby("item_id", observed=True).cumcount(ascending=False)
rows[from_end >= int(sys.argv[3])].to_parquet(sys.argv[2], index=False)
"""


def backtest(deepar: Path, data: Path, meta: Any, seeds: int, flags: list[str]) -> dict[str, float]:
    command = [deepar, "backtest", "--json", "--data", data]
    command += ["--prediction-length", meta["prediction_length"]]
    command += ["--seasonality", meta["seasonality"]]
    if meta["name"] in COUNT_PANELS:
        flags = [*flags, "--set=model.likelihood=negative_binomial"]
    runs = [harness.run(*command, "--seed", seed, *flags) for seed in range(seeds)]
    scores = {
        name: statistics.mean(run.json()["metrics"][name] for run in runs)
        for name in ("wql", "mase", "coverage80")
    }
    naive = {f"naive_{name}": score for name, score in runs[0].json()["seasonal_naive"].items()}
    return {**scores, **naive, "seconds": statistics.mean(run.seconds for run in runs)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("panels", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", help="panel names, with commas between them")
    parser.add_argument(
        "--earlier",
        action="store_true",
        help="score the horizon before the test window, beside seasonal naive: for choosing "
        "between recipes without seeing the test",
    )
    args, flags = parser.parse_known_args()
    deepar = harness.build()
    peer = "Seasonal naive" if args.earlier else "Published DeepAR"
    print(f"| Panel | wql | {peer} | Ratio | mase | {peer} | Ratio | coverage80 | Seconds |")
    print("|---" * 9 + "|")
    ratios: dict[str, list[float]] = {"wql": [], "mase": []}
    coverages, seconds = [], 0.0
    for path in sorted(args.panels.glob("*/meta.json")):
        meta, data = json.loads(path.read_text()), path.with_name("data.parquet")
        if "published" not in meta or args.only and meta["name"] not in args.only.split(","):
            continue
        with tempfile.TemporaryDirectory() as scratch:
            if args.earlier:
                whole, data = data, Path(scratch, data.name)
                python = harness.gluonts_python()
                harness.run(python, "-c", DROP_LAST, whole, data, meta["prediction_length"])
            ours = backtest(deepar, data, meta, args.seeds, flags)
        cells = [meta["name"]]
        for name, column in ratios.items():
            theirs = ours[f"naive_{name}"] if args.earlier else meta["published"]["deepar"][name]
            column.append(ours[name] / theirs)
            cells += [f"{ours[name]:.4f}", f"{theirs:.3f}", f"{column[-1]:.3f}"]
        cells += [f"{ours['coverage80']:.3f}", f"{ours['seconds']:.1f}"]
        print(f"| {' | '.join(cells)} |", flush=True)
        coverages += [] if meta["name"] in COUNT_PANELS else [ours["coverage80"]]
        seconds += ours["seconds"]
    wql, mase = (statistics.geometric_mean(column) for column in ratios.values())
    coverage = statistics.mean(coverages or [float("nan")])
    print(f"| Overall | | | {wql:.3f} | | | {mase:.3f} | {coverage:.3f} | {seconds:.1f} |")


if __name__ == "__main__":
    main()
