"""The model, for frames."""

import json
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from . import _native, _nixtla
from ._calls import Listener, check_counts, given, request
from ._settings import PREDICTION_KEYS, Columns, OnError, Path, Reduce, Settings, without_tables
from .errors import ConfigError, ModelError
from .results import Backtest, Plot, Report, Scores, Tuning

if TYPE_CHECKING:
    import numpy as np

    from ._frames import Table


def table(data: Any) -> "Table":
    # Imported here, so that the `deepar` command starts without pyarrow.
    from ._frames import Table

    return Table(data)


def to_array(floats: bytearray, paths: int, steps: set[int]) -> "np.ndarray":
    import numpy as np

    if len(steps) > 1:
        raise ConfigError(
            "the series' periods differ in number, which no array holds; use predict()"
        )
    return np.frombuffer(floats).reshape(-1, paths, *steps)


def to_ids(items: Sequence[object] | str) -> list[str]:
    return [items] if isinstance(items, str) else [str(item) for item in items]


def devices(ctx: str = "auto") -> dict[str, Any]:
    """The CPU and the GPUs, which of them `ctx` would take (`selected`), and why (`reason`)."""
    return json.loads(_native.devices(request({"ctx": ctx})))


def score(
    issued: Any,
    data: Any,
    *,
    group_by: Columns = None,
    hierarchy: Columns = None,
    per: str | None = None,
    reduce: Reduce | None = None,
    cumulative: bool | None = None,
    prediction_length: int | None = None,
    **settings: Any,
) -> Scores:
    """Scores a forecast that `predict` or `backtest` gave earlier against what then happened.

    Each is a frame or a path. The other arguments say what the forecast holds, as they did when it
    was made; `per="horizon"` needs `prediction_length`. `settings` say how `data` is read.
    """
    asked, forecast = request(given(locals(), "issued", "data")), table(issued)
    forecast.arrow = forecast.arrow.rename_columns(_nixtla.our_names(forecast.arrow.column_names))
    with Listener() as listener:
        scores = _native.score(forecast.source(), table(data).with_future(), asked, listener)
    return Scores(**json.loads(scores))


class DeepAR(Settings):
    """A probabilistic forecaster for many time series.

    The settings are a config's keys without their tables, such as `item_id`, `target`,
    `dynamic_real`, `holidays`, `hidden_size`, `epochs`, `ctx` and `seed`. What is left out follows
    the data.

    Data is a pandas, polars or pyarrow frame, or a path. A frame that comes back is of the kind
    that went in, and its id and time columns have the input's types. For a path it is pandas,
    or else polars or pyarrow, whichever is installed.
    """

    _model: _native.Model | None = None
    # The settings of `load`. A loaded model stands in for those that it was made with.
    _opened_with: dict[str, Any] | None = None

    def fit(self, data: Any, *, start_from: "DeepAR | Path | None" = None) -> "DeepAR":
        """Trains on `data`, and gives this model.

        With `start_from`, a trained model or its folder, training goes on from that model's
        weights, and what isn't set here is taken from it.
        """
        if isinstance(start_from, str | os.PathLike):
            start_from = DeepAR.load(start_from, ctx="cpu")
        parent = None if start_from is None else start_from._trained()
        with Listener() as listener:
            asked = table(data).with_future(), request(self.settings)
            self._model = _native.Model.train(*asked, listener, parent or self._template(), parent)
        return self

    def predict(
        self,
        data: Any,
        future: Any = None,
        *,
        quantiles: Sequence[float] | None = None,
        level: Sequence[float] | None = None,
        above: float | Sequence[float] | None = None,
        group_by: Columns = None,
        hierarchy: Columns = None,
        per: str | None = None,
        reduce: Reduce | None = None,
        cumulative: bool | None = None,
        num_samples: int | None = None,
        seed: int | None = None,
        prediction_length: int | None = None,
        on_error: OnError | None = None,
        provenance: bool | None = None,
        **settings: Any,
    ) -> Any:
        """Forecasts the steps after each series' end: a row for each, with `mean` and quantiles.

        Args:
            future: The covariates over the horizon, unless `data` holds them.
            quantiles: The levels that get a column, such as `[0.1, 0.5, 0.9]`.
            level: In their place, intervals such as `[80, 95]`, in Nixtla's columns: `DeepAR`,
                which is the mean, `DeepAR-lo-80`, `DeepAR-hi-80` and so on.
            above: Limits that each get a column such as `above_500`, with the chance of passing it.
            group_by: Rows describe each group's total. `"total"` is all series.
            hierarchy: Rows describe the total, each prefix of these columns, and each series. The
                column `level` says which.
            per: Rows describe calendar periods, such as `"D"`, `"W"` or `"MS"`, or the whole
                `"horizon"`. A period that has begun includes its observed values.
            reduce: What `per` takes of a period; its sum by default.
            cumulative: Rows describe the running total.
            num_samples, seed: The paths to draw, and what fixes them.
            prediction_length: A horizon shorter than the model's.
            on_error: `"skip"` warns of a series that can't be forecast, and goes on.
            provenance: Adds the columns `origin` and `model`.
            settings: Those about parsing, such as `target`.
        """
        own = given(locals(), "data", "future", "level")
        renamed, frame = _nixtla.ask_for(level, own), table(data)
        with Listener() as listener:
            rows = self._trained().predict(frame.with_future(future), self._request(own), listener)
        return frame.like(rows, renamed, self._has_levels(own))

    def sample(
        self,
        data: Any,
        future: Any = None,
        *,
        group_by: Columns = None,
        hierarchy: Columns = None,
        per: str | None = None,
        reduce: Reduce | None = None,
        cumulative: bool | None = None,
        num_samples: int | None = None,
        seed: int | None = None,
        prediction_length: int | None = None,
        on_error: OnError | None = None,
        **settings: Any,
    ) -> "np.ndarray":
        """The paths behind `predict`, as `[series, paths, steps]`, in the order of its rows."""
        asked = self._request(given(locals(), "data", "future"))
        with Listener() as listener:
            return to_array(
                *self._trained().sample(
                    table(data).with_future(future), asked, listener, keeps_places=False
                )
            )

    def explain(
        self,
        data: Any,
        future: Any = None,
        *,
        group_by: Columns = None,
        hierarchy: Columns = None,
        per: str | None = None,
        reduce: Reduce | None = None,
        cumulative: bool | None = None,
        num_samples: int | None = None,
        seed: int | None = None,
        prediction_length: int | None = None,
        on_error: OnError | None = None,
        **settings: Any,
    ) -> Any:
        """For each row of `predict`, the `effect` of each `input` against its usual value."""
        own, frame = given(locals(), "data", "future"), table(data)
        with Listener() as listener:
            rows = self._trained().explain(frame.with_future(future), self._request(own), listener)
        return frame.like(rows, has_levels=self._has_levels(own))

    def plot(
        self,
        data: Any,
        future: Any = None,
        *,
        items: Sequence[object] | str = (),
        group_by: Columns = None,
        hierarchy: Columns = None,
        num_samples: int | None = None,
        seed: int | None = None,
        prediction_length: int | None = None,
        on_error: OnError | None = None,
        **settings: Any,
    ) -> Plot:
        """Fan charts of the series whose ids are `items`, or else of the largest."""
        asked = self._request(given(locals(), "data", "future", "items"))
        with Listener() as listener:
            return Plot(
                *self._trained().plot(
                    table(data).with_future(future), asked, listener, to_ids(items)
                )
            )

    def report(
        self,
        data: Any,
        future: Any = None,
        *,
        items: Sequence[object] | str = (),
        group_by: Columns = None,
        hierarchy: Columns = None,
        per: str | None = None,
        reduce: Reduce | None = None,
        cumulative: bool | None = None,
        num_samples: int | None = None,
        seed: int | None = None,
        prediction_length: int | None = None,
        on_error: OnError | None = None,
        **settings: Any,
    ) -> Report:
        """A page on what `predict` gives, with charts of `items` or else of the largest."""
        asked = self._request(given(locals(), "data", "future", "items"))
        with Listener() as listener:
            return Report(
                self._trained().report(
                    table(data).with_future(future), asked, listener, to_ids(items)
                )
            )

    def anomalies(
        self,
        data: Any,
        last: int | None = None,
        *,
        rate: float = 0.002,
        num_samples: int | None = None,
        seed: int | None = None,
        on_error: OnError | None = None,
        **settings: Any,
    ) -> Any:
        """Holds each series' `last` steps, by default a horizon, against one-step forecasts.

        Each gets a row with `actual`, the median `0.5`, the limits `low` and `high`, `tail`, which
        is the chance of a value so far out, and `anomaly`. `rate` is the share of ordinary steps to
        flag.
        """
        asked, frame = self._request(given(locals(), "data", "last", "rate")), table(data)
        check_counts(last=last)
        with Listener() as listener:
            return frame.like(
                self._trained().anomalies(frame.with_future(), asked, listener, last, rate)
            )

    def backtest(
        self,
        data: Any,
        windows: int = 1,
        *,
        stride: int | None = None,
        refit: int | None = None,
        gap: int | None = None,
        quantiles: Sequence[float] | None = None,
        level: Sequence[float] | None = None,
        above: float | Sequence[float] | None = None,
        group_by: Columns = None,
        hierarchy: Columns = None,
        per: str | None = None,
        reduce: Reduce | None = None,
        cumulative: bool | None = None,
        num_samples: int | None = None,
        seed: int | None = None,
        prediction_length: int | None = None,
        on_error: OnError | None = None,
        **settings: Any,
    ) -> Backtest:
        """Trains a model like this one without the last `windows` horizons, and scores them.

        Their origins are `stride` steps apart, by default the horizon. With `refit`, it trains
        again after so many windows. `gap` leaves each window's first steps unscored, for a decision
        with a lead time. The rest is as in `predict`, and `settings` may be any. With `level`, the
        forecasts have `cutoff` and `y`, as Nixtla's cross-validation does. This model stays as it
        is.
        """
        own = given(locals(), "data", "windows", "stride", "refit", "level")
        counts = check_counts(windows=windows, stride=stride, refit=refit)
        renamed, frame = _nixtla.ask_for(level, own), table(data)
        with Listener() as listener:
            scored = _native.backtest(
                frame.with_future(),
                request(self.settings | own),
                listener,
                counts,
                self._template(),
            )
        return self._scored(scored, frame, renamed, own)

    def evaluate(
        self,
        data: Any,
        windows: int = 1,
        *,
        stride: int | None = None,
        gap: int | None = None,
        quantiles: Sequence[float] | None = None,
        level: Sequence[float] | None = None,
        above: float | Sequence[float] | None = None,
        group_by: Columns = None,
        hierarchy: Columns = None,
        per: str | None = None,
        reduce: Reduce | None = None,
        cumulative: bool | None = None,
        num_samples: int | None = None,
        seed: int | None = None,
        prediction_length: int | None = None,
        on_error: OnError | None = None,
        **settings: Any,
    ) -> Backtest:
        """Scores this trained model as `backtest` would, on points that it wasn't trained on."""
        own = given(locals(), "data", "windows", "stride", "level")
        counts = check_counts(windows=windows, stride=stride, refit=None)
        renamed, frame = _nixtla.ask_for(level, own), table(data)
        with Listener() as listener:
            scored = _native.evaluate(
                frame.with_future(), self._request(own), listener, counts, self._trained()
            )
        return self._scored(scored, frame, renamed, own)

    def tune(
        self,
        data: Any,
        trials: int = 20,
        *,
        windows: int | None = None,
        gap: int | None = None,
        group_by: Columns = None,
        hierarchy: Columns = None,
        per: str | None = None,
        reduce: Reduce | None = None,
        cumulative: bool | None = None,
        **settings: Any,
    ) -> Tuning:
        """Searches for better settings than this model's, in so many `trials`, by backtests.

        Each is scored on `windows` horizons, by default as many as the data can spare, as
        `backtest` would with the other arguments. This model stays as it is.
        """
        own = given(locals(), "data", "trials", "windows")
        check_counts(trials=trials, windows=windows)
        with Listener() as listener:
            asked = table(data).with_future(), request(self.settings | own)
            found = json.loads(_native.tune(*asked, listener, trials, windows, self._template()))
        for trial in [found["best"], *found["trials"]]:
            trial["settings"] = without_tables(trial["settings"])
        best = self.get_params() | settings | found["best"]["settings"]
        return Tuning(**found, model=DeepAR(**best))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Every setting by its name, with `None` for one that takes its default.

        A loaded model also has those that it was made with.
        """
        made = self.describe() if self._opened_with is not None else {"data": {}, "model": {}}
        # New data may hold the first negative value.
        stored = made["data"] | made["model"] | {"non_negative": None}
        return super().get_params(deep) | stored | self.settings

    def describe(self) -> dict[str, Any]:
        """The trained model's `device`, `data` and `model` settings, `members` and `trust`."""
        return json.loads(self._trained().describe())

    def save(self, folder: Path) -> None:
        """Writes the folder that `load` and the `deepar` command open."""
        self._trained().save(folder)

    @classmethod
    def load(cls, folder: Path, **settings: Any) -> "DeepAR":
        """Opens a saved model. `settings` may be `ctx`, `threads`, or those of `predict`."""
        model = cls(**settings)
        model._model, model._opened_with = _native.Model.load(folder, request(settings)), settings
        return model

    def __getstate__(self) -> dict[str, Any]:
        files = self._model.to_bytes() if self._model else None
        return {
            "settings": self.settings,
            "is_loaded": self._opened_with is not None,
            "files": files,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.settings, self._model = state["settings"], None
        self._opened_with = self.settings if state["is_loaded"] else None
        if state["files"]:
            description, weights = state["files"]
            self._model = _native.Model.from_bytes(description, weights, request(self.settings))

    def _trained(self) -> _native.Model:
        if self._model is None:
            raise ModelError("the model is not trained; call fit(), or DeepAR.load()")
        return self._model

    def _template(self) -> _native.Model | None:
        return None if self._opened_with is None else self._model

    def _has_levels(self, settings: dict[str, Any]) -> bool:
        return bool((self.settings | settings).get("hierarchy"))

    def _scored(
        self,
        scored: tuple[str, _native.Frame, str],
        frame: "Table",
        renamed: dict[str, str],
        settings: dict[str, Any],
    ) -> Backtest:
        scores, rows, page = scored
        forecasts = frame.like(
            rows, renamed and renamed | _nixtla.OF_SCORED, self._has_levels(settings)
        )
        return Backtest(**json.loads(scores), forecasts=forecasts, report=Report(page))

    def _request(self, settings: dict[str, Any]) -> _native.Request:
        if "ctx" in settings:
            raise ConfigError("a model stays on its device; give ctx to DeepAR() or to load()")
        own = {
            key: value
            for key, value in self.settings.items()
            if key in PREDICTION_KEYS or key in (self._opened_with or {})
        }
        return request(own | given({"settings": settings}))
