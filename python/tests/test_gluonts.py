"""The drop-in, against GluonTS itself."""

import pickle
import subprocess
import sys
import warnings

import deepar
import numpy as np
import pandas as pd
import pytest
from deepar.gluonts import DeepAREstimator, Trainer
from gluonts.dataset.common import ListDataset
from gluonts.dataset.pandas import PandasDataset
from gluonts.dataset.split import split
from gluonts.ev.metrics import MeanWeightedSumQuantileLoss
from gluonts.evaluation import Evaluator, make_evaluation_predictions
from gluonts.model import SampleForecast, evaluate_model
from gluonts.model.predictor import Predictor

BRIEFLY = Trainer(ctx="cpu", epochs=1, num_batches_per_epoch=3)


def shops():
    """Promotions add 30, and a twentieth of the values are missing."""
    random = np.random.default_rng(0)
    entries = []
    for shop in range(4):
        promo = random.random(300) < 0.2
        target = 100 + 20 * shop + 30 * promo + random.normal(0, 2, 300)
        target[random.random(300) < 0.05] = np.nan
        features = {
            "feat_dynamic_real": [promo],
            "feat_static_cat": [shop % 2],
            "feat_static_real": [shop],
        }
        entries.append({"item_id": shop, "start": "2023-01-01", "target": target, **features})
    return ListDataset(entries, freq="D")


@pytest.fixture(scope="module")
def predictor():
    counts = {"num_feat_dynamic_real": 1, "num_feat_static_cat": 1, "num_feat_static_real": 1}
    estimator = DeepAREstimator("D", 7, cardinality=[2], trainer_kwargs={"max_epochs": 6}, **counts)
    return estimator.train(split(shops(), offset=-21)[0])


def test_gluonts_scores_it_and_it_has_used_the_covariate(predictor):
    forecasts, truths = map(list, make_evaluation_predictions(shops(), predictor, num_samples=50))
    assert [(type(own), own.item_id) for own in forecasts] == [
        (SampleForecast, str(at)) for at in range(4)
    ]
    assert forecasts[0].samples.shape == (50, 7)
    assert forecasts[0].start_date == truths[0].index[-7]
    # Without the promotions, it would be over 0.04.
    assert Evaluator(num_workers=0)(truths, forecasts)[0]["mean_wQuantileLoss"] < 0.02
    windows = split(shops(), offset=-21)[1].generate_instances(7, windows=3)
    scores = evaluate_model(
        predictor, test_data=windows, metrics=[MeanWeightedSumQuantileLoss([0.1, 0.5, 0.9])]
    )
    assert scores.iloc[0, 0] < 0.02


def test_it_survives_serialize_and_pickle(predictor, tmp_path):
    inputs = list(split(shops(), offset=-7)[1].generate_instances(7).input)
    predictor.serialize(tmp_path)
    expected = [own.samples for own in predictor.predict(inputs)]
    for copy in (Predictor.deserialize(tmp_path), pickle.loads(pickle.dumps(predictor))):
        assert np.array_equal([own.samples for own in copy.predict(inputs)], expected)
    with pytest.raises(deepar.DataError, match="dynamic_feat_0"):
        list(predictor.predict(shops()))


@pytest.mark.parametrize("freq", ["15min", "h", "B", "W", "W-WED", "M", "Q", "Q-MAR", "Y"])
def test_every_frequency_gives_a_forecast_for_each_entry(freq):
    index = pd.period_range("2001-03-05", periods=40, freq=freq)
    values = {"a": np.arange(40.0), "blank": np.full(40, np.nan), "b": np.arange(40.0) % 4}
    data = PandasDataset({name: pd.Series(own, index) for name, own in values.items()})
    with pytest.warns(deepar.DeepARWarning, match="blank"):
        forecasts = list(DeepAREstimator(freq, 3, trainer=BRIEFLY).train(data).predict(data))
    assert [np.isfinite(own.samples).all() for own in forecasts] == [True, False, True]
    assert {own.start_date for own in forecasts} == {index[-1] + 1}


def test_both_estimators_arguments_become_settings():
    class NegativeBinomialOutput: ...

    lightning = {"max_epochs": 3, "accelerator": "gpu", "devices": [1], "logger": False}
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        torch = DeepAREstimator(
            "h",
            4,
            hidden_size=8,
            lr=0.1,
            lags_seq=[1, 24],
            distr_output=NegativeBinomialOutput(),
            trainer_kwargs=lightning,
        )
        trainer = Trainer("gpu(1)", 3, learning_rate=0.1, hybridize=False)
        mxnet = DeepAREstimator(
            "h",
            4,
            num_cells=8,
            lags_seq=[1, 24],
            distr_output=NegativeBinomialOutput(),
            cell_type="lstm",
            trainer=trainer,
        )
    model = {
        "prediction_length": 4,
        "hidden_size": 8,
        "lags": [1, 24],
        "likelihood": "negative_binomial",
    }
    assert (
        torch.settings
        == mxnet.settings
        == {**model, "learning_rate": 0.1, "epochs": 3, "ctx": "gpu:1"}
    )


def test_what_cannot_be_honoured_is_named():
    for name, value in [
        ("patience", 5),
        ("time_features", []),
        ("trainer_kwargs", {"precision": 16}),
    ]:
        with pytest.warns(deepar.DeepARWarning, match=name):
            DeepAREstimator("h", 4, **{name: value})
    for name, value in [("cell_type", "gru"), ("distr_output", object()), ("hiden_size", 3)]:
        with pytest.raises((deepar.ConfigError, TypeError), match=name):
            DeepAREstimator("h", 4, **{name: value})
    with pytest.warns(deepar.DeepARWarning) as caught:
        DeepAREstimator("D", 4, trainer=BRIEFLY).train(shops(), shops())
    said = " ".join(str(own.message) for own in caught)
    assert "validation_data" in said and "num_feat_dynamic_real" in said
    with pytest.raises(deepar.DataError, match="num_feat_dynamic_real is 2"):
        DeepAREstimator("D", 4, num_feat_dynamic_real=2, num_feat_static_real=1).train(shops())


def test_it_needs_neither_torch_nor_mxnet():
    code = """import sys
sys.modules.update(torch=None, mxnet=None)
from deepar.gluonts import DeepAREstimator, Trainer
data = [{"start": "2024-01-01", "target": list(range(30))}]
predictor = DeepAREstimator("D", 2, trainer=Trainer(epochs=1)).train(data)
print(next(predictor.predict(data)).start_date)"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "2024-01-31\n"


@pytest.mark.parametrize(
    ("freq", "of_data"),
    [
        ("MS", "M"),
        ("ME", "M"),
        ("QS", "Q"),
        ("QE", "Q"),
        ("QS-FEB", "Q-JAN"),
        ("YE", "Y"),
        ("W", "W-MON"),
    ],
)
def test_the_names_of_timestamps_and_weeks_with_any_end_are_taken(freq, of_data):
    start = pd.Period("1990-03-05", of_data)
    data = [{"start": start, "target": np.arange(30.0)}]
    (forecast,) = DeepAREstimator(freq, 3, BRIEFLY).train_model(data).predictor.predict(data)
    assert forecast.start_date == start + 30


def test_lightnings_settings_and_positional_arguments_mean_what_they_do_there():
    def settings(**lightning):
        return DeepAREstimator("h", 4, trainer_kwargs=lightning).settings

    devices = ["2", 2, "2,", [2], "0,3", "-1", "auto"]
    expected = ["gpu:0,1", "gpu:0,1", "gpu:2", "gpu:2", "gpu:0,3", "gpu:all", "gpu"]
    assert [settings(accelerator="gpu", devices=own)["ctx"] for own in devices] == expected
    assert settings(max_epochs=-1, limit_train_batches=1.0, gradient_clip_val=None) == settings()
    with pytest.warns(deepar.DeepARWarning, match="embedding_dimension"):
        estimator = DeepAREstimator("h", 4, 9, 1, 8, embedding_dimension=np.array([2, 3]))
    sizes = {"prediction_length": 4, "context_length": 9, "num_layers": 1, "hidden_size": 8}
    assert (estimator.settings, estimator.context_length) == (sizes, 9)


def test_a_predictor_moves_and_past_features_are_not_dropped_in_silence():
    data = [
        {"start": "2024-01-01", "target": np.arange(30.0), "past_feat_dynamic_real": [[1] * 30]}
    ]
    with pytest.warns(deepar.DeepARWarning, match="past_feat_dynamic_real"):
        predictor = DeepAREstimator("D", 2, BRIEFLY).train(data)
    before = next(predictor.predict(data)).samples
    assert np.array_equal(next(predictor.to("cpu").predict(data)).samples, before)
