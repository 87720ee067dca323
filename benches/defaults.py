"""What the default settings do on covariates and small data: benches/defaults.py DATA_FOLDER

The folder holds files/airline_footer.csv, and panels/ with bike_hourly and pasta_promotions.
"""

import argparse
import statistics
from pathlib import Path

import harness

WEATHER = ["temp", "atemp", "hum", "windspeed"]
PAST_WEATHER: dict[str, object] = {"past_cat": ["weathersit"], "past_real": WEATHER}
KNOWN_WEATHER: dict[str, object] = {
    "dynamic_cat": ["weathersit"],
    "dynamic_real": ["holiday", "workingday", *WEATHER],
}
PROMOTIONS: dict[str, object] = {
    "dynamic_real": ["promo"],
    "static_cat": ["brand"],
    "available": "open",
}


def backtest(deepar: Path, name: str, data: Path, horizon: int, *flags: object) -> None:
    command = [deepar, "backtest", "--json", "--data", data, "--prediction-length", horizon, *flags]
    runs = [harness.run(*command, "--seed", seed).json() for seed in range(3)]
    cells = [
        statistics.mean(run[table][score] for run in runs)
        for score, table in [
            ("wql", "metrics"),
            ("wql", "seasonal_naive"),
            ("mase", "metrics"),
            ("mase", "seasonal_naive"),
            ("coverage80", "metrics"),
        ]
    ]
    print(f"| {name} | {' | '.join(f'{cell:.3f}' for cell in cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    folder, deepar = parser.parse_args().data, harness.build()
    print("| | wql | Seasonal naive | mase | Seasonal naive | coverage80 |\n" + "|---" * 6 + "|")
    backtest(deepar, "Airline, 4 windows", folder / "files/airline_footer.csv", 12, "--windows=4")
    daily = harness.ROOT / "datasets/bike_sharing_daily.csv"
    targets = harness.settings(data={"target": ["casual", "registered"]})
    backtest(deepar, "Daily bike rentals, 4 windows", daily, 14, "--windows=4", *targets)
    hourly = folder / "panels/bike_hourly/data.parquet"
    for name, roles in [
        ("Hourly bike rentals, 30 windows", {}),
        ("With the past weather", PAST_WEATHER),
        ("With working days and the coming weather", KNOWN_WEATHER),
    ]:
        backtest(deepar, name, hourly, 48, "--windows=30", *harness.settings(data=roles))
    pasta = folder / "panels/pasta_promotions/data.parquet"
    for name, roles in [
        ("Pasta sales, 12 windows", {}),
        ("With promotions, brands and closed days", PROMOTIONS),
    ]:
        backtest(deepar, name, pasta, 14, "--windows=12", *harness.settings(data=roles))


if __name__ == "__main__":
    main()
