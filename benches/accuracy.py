"""Scores every task that has published scores: python3 benches/accuracy.py TASKS_FOLDER

Each subfolder holds data.parquet and meta.json, as docs/benchmarks.md describes. Flags that this
script doesn't know, such as --config and --seed, go to deepar.
"""

import argparse
import json
import statistics
from collections import defaultdict
from pathlib import Path

import harness

PEERS = {"seasonal_naive": "Seasonal naive", "deepar": "Published DeepAR", "chronos_2": "Chronos-2"}
HONEST_COVERAGE = (0.7, 0.9)


def overall(families: dict[str, list[float]]) -> str:
    """Each family of tasks counts once, however many it has."""
    means = [statistics.geometric_mean(ratios) for ratios in families.values()]
    return f"{statistics.geometric_mean(means):.3f}" if means else "-"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--only", help="task names, with commas between them")
    args, flags = parser.parse_known_args()
    scorer = [harness.gluonts_python(), Path(__file__).with_name("tasks.py"), harness.build()]
    print(f"| Task | wql | {' | '.join(PEERS.values())} | coverage80 | Seconds |")
    print("|---" * 7 + "|")
    ratios: dict[str, dict[str, list[float]]] = {peer: defaultdict(list) for peer in PEERS}
    honest, seconds = [], 0.0
    for path in sorted(args.tasks.glob("*/meta.json")):
        meta = json.loads(path.read_text())
        if "published" not in meta or args.only and meta["name"] not in args.only.split(","):
            continue
        ours = harness.run(*scorer, path.parent, *flags).json()
        cells = [meta["name"], f"{ours['wql']:.4f}"]
        for peer, families in ratios.items():
            if peer not in meta["published"]:
                cells.append("-")
                continue
            ratio = ours["wql"] / meta["published"][peer]["wql"]
            families[meta.get("family", meta["name"])].append(ratio)
            cells.append(f"{ratio:.2f}")
        cells += [f"{ours['coverage80']:.2f}", f"{ours['seconds']:.1f}"]
        print(f"| {' | '.join(cells)} |", flush=True)
        honest.append(HONEST_COVERAGE[0] <= ours["coverage80"] <= HONEST_COVERAGE[1])
        seconds += ours["seconds"]
    means = " | ".join(overall(families) for families in ratios.values())
    print(f"| Overall | | {means} | {sum(honest)} of {len(honest)} honest | {seconds:.1f} |")


if __name__ == "__main__":
    main()
