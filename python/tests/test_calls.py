"""What the command line does, from Python, and the habits of scikit-learn, Nixtla and Jupyter."""

import inspect
import json
import re
from pathlib import Path

import deepar
import nbclient
import nbformat
import numpy as np
import pandas as pd
import polars as pl
import pytest
from conftest import BRIEFLY, sales
from sklearn.base import clone
from test_model import FLAGS, command
from utilsforecast.evaluation import evaluate
from utilsforecast.losses import coverage, mae, mqloss
from utilsforecast.plotting import plot_series


def longer():
    return sales(times=pd.date_range("2024-01-01", periods=80))


def test_every_key_of_a_config_is_a_named_argument_and_every_call_has_a_docstring():
    reference = (Path(__file__).parents[2] / "docs/config.md").read_text()
    keys = set(re.findall(r"^\| `[a-z]+\.(\w+)` \|", reference, re.MULTILINE))
    named = set(inspect.signature(deepar.DeepAR).parameters) - {"settings"}
    assert named == keys - {"path", "model", "forecast", "report"}
    assert all(name in deepar.DeepAR.__init__.__doc__ for name in named)
    assert all(own.__doc__ for name, own in inspect.getmembers(deepar.DeepAR) if name[0] != "_")
    with pytest.raises(deepar.ConfigError) as refusal:
        deepar.DeepAR(5, banana=1)
    assert "banana" in str(refusal.value) and "did you mean" not in str(refusal.value)


def test_it_clones_and_takes_a_config(model, tmp_path):
    twin = clone(model)
    assert twin.get_params() == model.get_params() and twin.get_params()["hidden_size"] is None
    assert twin.set_params(hidden_size=8).fit(sales()).describe()["model"]["hidden_size"] == 8
    with pytest.raises(deepar.ConfigError, match="hidden_size"):
        twin.set_params(hiden_size=9)
    config = tmp_path / "deepar.toml"
    config.write_text(
        "[data]\npath = 'x.csv'\n[model]\nprediction_length = 5\n[trainer]\nepochs = 9"
    )
    read = deepar.DeepAR.from_config(config, **BRIEFLY)
    assert read.fit(sales()).predict(sales()).equals(model.predict(sales()))


def test_a_loaded_model_clones_and_takes_new_settings(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = deepar.DeepAR.load(tmp_path / "model").set_params(**BRIEFLY)
    assert loaded.predict(sales()).equals(model.predict(sales()))
    assert (
        len(clone(loaded).fit(sales()).predict(sales()))
        == len(loaded.fit(sales()).predict(sales()))
        == 10
    )


def test_a_warm_start_takes_a_model_or_its_folder(model, tmp_path):
    model.save(tmp_path / "old")
    fresh, *warm = (
        deepar.DeepAR(5, **BRIEFLY).fit(longer(), start_from=parent).sample(longer())
        for parent in (None, model, tmp_path / "old")
    )
    assert np.array_equal(*warm) and not np.array_equal(fresh, warm[0])


def test_scores_anomalies_and_a_search_are_the_command_lines(model, tmp_path):
    data, folder = tmp_path / "x.parquet", tmp_path / "model"
    longer().to_parquet(data)
    model.save(folder)
    saved = ["--data", data, "--model", folder]
    result = model.evaluate(longer(), windows=4, gap=2)
    expected = json.loads(command("evaluate", *saved, "--windows=4", "--gap=2", "--json"))
    assert result.metrics == expected["metrics"]

    command("anomalies", *saved, "--last=9", "-o", tmp_path / "a.parquet")
    found, columns = model.anomalies(longer(), last=9), ["actual", "low", "tail", "anomaly"]
    assert found[columns].equals(pd.read_parquet(tmp_path / "a.parquet")[columns])
    assert len(found.merge(longer()).query("actual == y")) == 18

    search = ["--trials=3", "--windows=2", "--json", "-o", tmp_path / "t.toml", *FLAGS]
    tuning, expected = (
        model.tune(longer(), trials=3, windows=2),
        command("tune", "--data", data, *search),
    )
    assert [own["wql"] for own in tuning.trials] == [
        own["wql"] for own in json.loads(expected)["trials"]
    ]
    assert tuning.model.get_params() == model.get_params() | tuning.best["settings"]
    with pytest.raises(deepar.ModelError, match="fit"):
        tuning.model.predict(longer())


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas])
def test_a_hierarchy_of_periods_comes_back_whole_and_can_be_scored(kind):
    def frame(days):
        rows = sales([1, 2, 3], pd.date_range("2024-01-01", periods=days))
        return kind(rows.assign(region=np.where(rows.unique_id < 3, "east", "west")))

    model = deepar.DeepAR(12, item_id="unique_id", **BRIEFLY).fit(frame(60))
    asked = {"per": "W", "hierarchy": ["region"]}
    issued = model.predict(frame(60), above=400, **asked)
    rows = issued if kind is pd.DataFrame else issued.to_pandas()
    assert list(rows)[:4] == ["level", "region", "unique_id", "ds"] and "above_400" in rows
    assert rows.unique_id.isna().equals(rows.level != "series")
    assert np.allclose(*rows.groupby("level")["mean"].sum()[["total", "series"]])
    scores = deepar.score(issued, frame(80), item_id="unique_id", **asked)
    assert [own["points"] for own in scores.by_level] == [2, 4, 6]


def test_utilsforecast_scores_and_plots_the_levels(model):
    forecast = model.predict(sales(), level=[80, 95])
    bounds = ["DeepAR-lo-95", "DeepAR-lo-80", "DeepAR-hi-80", "DeepAR-hi-95"]
    assert list(forecast) == ["unique_id", "ds", "DeepAR", *bounds]
    assert forecast["DeepAR-lo-95"].equals(model.predict(sales(), quantiles=[0.025])["0.025"])
    assert len(plot_series(sales(), forecast, level=[80, 95]).axes[0].collections) == 2
    inside = deepar.score(forecast, longer()).metrics["coverage80"]
    joined = forecast.merge(longer())
    assert inside == joined.y.between(joined["DeepAR-lo-80"], joined["DeepAR-hi-80"]).mean()

    result = model.backtest(sales(), windows=3, level=[80])
    assert list(result.forecasts)[:5] == ["unique_id", "ds", "cutoff", "y", "DeepAR"]
    scores = (
        evaluate(result.forecasts, [mae, mqloss, coverage], level=[80])
        .groupby("metric")
        .DeepAR.mean()
    )
    assert scores["coverage_level80"] == pytest.approx(result.metrics["coverage80"])


def test_pages_and_plots_are_saved(model, tmp_path):
    model.report(sales()).save(tmp_path / "outlook.html")
    model.plot(sales()).save(tmp_path / "fans.svg")
    assert "<h1>Forecast of y</h1>" in (tmp_path / "outlook.html").read_text()
    assert (tmp_path / "fans.svg").read_text().startswith("<svg")
    assert model.plot(sales())._repr_html_().count("max-width:100%") == 2
    with pytest.raises(deepar.ConfigError, match=".svg"):
        model.plot(sales()).save(tmp_path / "fans.png")


def test_an_executed_notebook_keeps_one_line_of_progress(tmp_path):
    sales().to_parquet(tmp_path / "x.parquet")
    cell = nbformat.v4.new_code_cell("import deepar; deepar.DeepAR(5, epochs=8).fit('x.parquet');")
    notebook = nbformat.v4.new_notebook(cells=[cell])
    nbclient.execute(notebook, cwd=tmp_path, kernel_name="python3")
    (output,) = notebook.cells[0].outputs
    assert re.fullmatch(r"training on cpu: [\d.]+ s", output["data"]["text/plain"])
