"""Times `fit` and `predict` from pandas beside the command line. Needs deepar and pandas."""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import deepar
import harness
import pandas as pd

RUNS = 3
EPOCHS = 20


def main(panel: Path) -> None:
    binary, data = harness.build(), panel / "data.parquet"
    horizon = json.loads((panel / "meta.json").read_text())["prediction_length"]
    flags = harness.settings(model={"prediction_length": horizon}, trainer={"epochs": EPOCHS})
    frame, ours, theirs = pd.read_parquet(data), [], []
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch) / "forecast.parquet"
        for _ in range(RUNS):
            started = time.perf_counter()
            forecast = deepar.DeepAR(horizon, epochs=EPOCHS).fit(frame).predict(frame)
            ours.append(time.perf_counter() - started)
            run = harness.run(binary, "forecast", "--data", data, "--output", output, *flags)
            theirs.append(run.seconds)
        assert forecast["mean"].equals(pd.read_parquet(output)["mean"])
    own, peer = statistics.median(ours), statistics.median(theirs)
    print(f"Python {own:.2f} s, the command line {peer:.2f} s: {own / peer:.2f} times as long")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
