"""The model's methods, beside the command that the wheel holds."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import deepar
import numpy as np
import pandas as pd
import pytest
from conftest import BRIEFLY, sales

FLAGS = [
    "--prediction-length=5",
    *(f"--set=trainer.{key}={value}" for key, value in BRIEFLY.items()),
]


def command(*arguments):
    program = Path(sys.executable).with_name("deepar")
    return subprocess.run([program, *arguments], check=True, capture_output=True, text=True).stdout


def test_it_gives_the_command_lines_numbers_and_each_opens_the_others_model(model, tmp_path):
    data, output = tmp_path / "x.parquet", tmp_path / "f.parquet"
    sales().to_parquet(data)
    ours = model.predict(sales())[["mean", "0.9"]]
    command("forecast", "--data", data, "--model", tmp_path / "theirs", "-o", output, *FLAGS)
    assert ours.equals(pd.read_parquet(output)[["mean", "0.9"]])
    loaded = deepar.DeepAR.load(tmp_path / "theirs")
    assert ours.equals(loaded.predict(sales())[["mean", "0.9"]])
    model.save(tmp_path / "ours")
    command("predict", "--data", data, "--model", tmp_path / "ours", "-o", output)
    assert ours.equals(pd.read_parquet(output)[["mean", "0.9"]])

    expected = json.loads(command("backtest", "--data", data, "--windows=3", "--json", *FLAGS))
    result = model.backtest(sales(), windows=3)
    assert (result.metrics, result.by_window) == (expected["metrics"], expected["by_window"])
    assert len(result.forecasts.merge(sales()).query("actual == y")) == 30
    assert "Forecast accuracy" in result._repr_html_()
    assert len(loaded.backtest(sales(), **BRIEFLY).forecasts) == 10


def test_paths_totals_and_charts_describe_one_forecast(model):
    forecast, paths = model.predict(sales()), model.sample(sales())
    assert paths.shape == (2, 200, 5)
    assert np.allclose(paths.mean(axis=1).ravel(), forecast["mean"])
    total = model.predict(sales(), group_by="total", cumulative=True, quantiles=np.array([0.95]))
    assert list(total) == ["group", "ds", "mean", "0.95"]
    assert total["mean"].iloc[-1] == pytest.approx(forecast["mean"].sum())
    assert model.sample(sales(), num_samples=3, prediction_length=2).shape == (2, 3, 2)
    assert model.plot(sales(), items="b")._repr_svg_().startswith("<svg")


def test_a_plan_may_be_a_frame_of_its_own_and_a_hole_in_it_may_be_skipped():
    frame = sales().assign(price=np.arange(120) % 3 + 1.0)
    history, plan = (
        frame[frame.ds < "2024-02-25"],
        frame[frame.ds >= "2024-02-25"].drop(columns="y"),
    )
    model = deepar.DeepAR(5, dynamic_real=["price"], holidays="DE", **BRIEFLY).fit(history)
    assert model.predict(history, future=plan).equals(model.predict(pd.concat([history, plan])))
    assert "price" in set(model.explain(history, plan)["input"])
    with pytest.raises(deepar.DataError, match="price"):
        model.predict(history, future=plan[:-1])
    with pytest.warns(deepar.DeepARWarning, match='skipped.*"b"') as caught:
        assert set(model.predict(history, plan[:-1], on_error="skip").unique_id) == {"a"}
    assert caught[0].filename == __file__


def test_it_pickles(model):
    assert np.array_equal(pickle.loads(pickle.dumps(model)).sample(sales()), model.sample(sales()))
    assert repr(pickle.loads(pickle.dumps(deepar.DeepAR(3)))) == "DeepAR(prediction_length=3)"


@pytest.mark.parametrize(
    ("kind", "words", "call"),
    [
        (deepar.ConfigError, "hidden_size", lambda _: deepar.DeepAR(5, hiden_size=3)),
        (deepar.ConfigError, "epochs", lambda _: deepar.DeepAR(5, epochs="many")),
        (deepar.ConfigError, "lower_bound", lambda _: deepar.DeepAR(5, lower_bound=float("nan"))),
        (deepar.ConfigError, "prediction_length", lambda _: deepar.DeepAR().fit(sales())),
        (deepar.ConfigError, "hidden_size", lambda own: own.predict(sales(), hidden_size=3)),
        (deepar.ConfigError, "ctx", lambda own: own.predict(sales(), ctx="gpu")),
        (deepar.ConfigError, "1.5", lambda own: own.predict(sales(), quantiles=[1.5])),
        (deepar.DataError, "rows", lambda own: own.predict(sales()[:0])),
        (deepar.DataError, "duplicates", lambda own: own.predict(pd.concat([sales()] * 2))),
        (deepar.DeviceError, "gpu:63", lambda _: deepar.DeepAR(5, ctx="gpu:63").fit(sales())),
        (deepar.ModelError, "fit", lambda _: deepar.DeepAR(5).predict(sales())),
        (deepar.ModelError, "nowhere", lambda _: deepar.DeepAR.load("nowhere")),
        (TypeError, "list", lambda own: own.predict([1, 2, 3])),
    ],
)
def test_errors_have_a_kind_and_name_the_cause(model, kind, words, call):
    with pytest.raises(kind, match=words):
        call(model)
