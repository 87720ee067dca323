"""The model, for frames."""

import json
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from . import _native
from ._calls import Listener, request
from .errors import ConfigError, ModelError
from .results import Backtest, Plot

if TYPE_CHECKING:
    import numpy as np

    from ._frames import Table

# The settings that still have a say once a model is trained.
PREDICTION_KEYS = {"ctx", "threads", "seed", "num_samples", "quantiles", "on_error", "provenance"}

Columns = str | Sequence[str] | None


def table(data: Any) -> "Table":
    # Imported here, so that the `deepar` command starts without pyarrow.
    from ._frames import Table

    return Table(data)


def to_array(floats: bytearray, paths: int, steps: int) -> "np.ndarray":
    import numpy as np

    return np.frombuffer(floats).reshape(-1, paths, steps)


def devices(ctx: str = "auto") -> dict[str, Any]:
    """The CPU and the GPUs, which of them `ctx` would take (`selected`), and why (`reason`)."""
    return json.loads(_native.devices(request({"ctx": ctx})))


class DeepAR:
    """A probabilistic forecaster for many time series.

    The settings are a config's keys without their tables, such as `item_id`, `target`,
    `dynamic_real`, `holidays`, `hidden_size`, `epochs`, `ctx` and `seed`. What is left out follows
    the data.

    Data is a pandas, polars or pyarrow frame, or a path. A frame that comes back is of the kind
    that went in, and its id and time columns have the input's types. For a path it is pandas,
    or else polars or pyarrow, whichever is installed.
    """

    def __init__(self, prediction_length: int | None = None, **settings: Any) -> None:
        self.settings = {"prediction_length": prediction_length, **settings}
        self._model: _native.Model | None = None
        # A loaded model stands in for the settings that it was made with.
        self._is_loaded = False
        request(self.settings)

    def __repr__(self) -> str:
        given = (f"{key}={value!r}" for key, value in self.settings.items() if value is not None)
        return f"DeepAR({', '.join(given)})"

    def fit(self, data: Any) -> "DeepAR":
        """Trains from scratch on `data`, and gives this model."""
        with Listener() as listener:
            given = table(data).with_future(), request(self.settings)
            self._model = _native.Model.train(*given, listener, self._template())
        return self

    def predict(
        self,
        data: Any,
        future: Any = None,
        *,
        quantiles: Sequence[float] | None = None,
        group_by: Columns = None,
        cumulative: bool = False,
        **settings: Any,
    ) -> Any:
        """Forecasts the steps after each series' end: a row for each, with `mean` and quantiles.

        `future` holds the covariates over the horizon, unless `data` does. With `group_by`, rows
        describe each group's total, and `"total"` is all series. With `cumulative`, they describe
        the running total. `settings` may be `num_samples`, `seed`, a shorter `prediction_length`,
        `on_error`, `provenance`, or those about parsing.
        """
        asked = self._request({"quantiles": quantiles, **settings}, group_by, cumulative)
        given = table(data)
        with Listener() as listener:
            return given.like(self._trained().predict(given.with_future(future), asked, listener))

    def sample(
        self,
        data: Any,
        future: Any = None,
        *,
        group_by: Columns = None,
        cumulative: bool = False,
        **settings: Any,
    ) -> "np.ndarray":
        """The paths behind `predict`, as `[series, paths, steps]`, in the order of its rows."""
        given = table(data).with_future(future), self._request(settings, group_by, cumulative)
        with Listener() as listener:
            return to_array(*self._trained().sample(*given, listener, keeps_places=False))

    def explain(
        self,
        data: Any,
        future: Any = None,
        *,
        group_by: Columns = None,
        cumulative: bool = False,
        **settings: Any,
    ) -> Any:
        """For each row of `predict`, the `effect` of each `input` against its usual value."""
        given, asked = table(data), self._request(settings, group_by, cumulative)
        with Listener() as listener:
            return given.like(self._trained().explain(given.with_future(future), asked, listener))

    def plot(
        self,
        data: Any,
        future: Any = None,
        *,
        items: Sequence[object] | str = (),
        group_by: Columns = None,
        **settings: Any,
    ) -> Plot:
        """Fan charts of the series whose ids are `items`, or else of the largest."""
        given = table(data).with_future(future), self._request(settings, group_by)
        ids = [items] if isinstance(items, str) else [str(item) for item in items]
        with Listener() as listener:
            return Plot(self._trained().plot(*given, listener, ids))

    def backtest(
        self,
        data: Any,
        windows: int = 1,
        *,
        stride: int | None = None,
        refit: int | None = None,
        group_by: Columns = None,
        cumulative: bool = False,
        **settings: Any,
    ) -> Backtest:
        """Trains a model like this one without the last `windows` horizons, and scores them.

        Their origins are `stride` steps apart, by default the horizon. With `refit`, it trains
        again after so many windows. This model stays as it is.
        """
        counts = {"windows": windows, "stride": stride, "refit": refit}
        for name, count in counts.items():
            if count is not None and count < 1:
                raise ConfigError(f"{name} is {count}; set it to 1 or more")
        given, asked = table(data), request(self.settings | settings, group_by, cumulative)
        with Listener() as listener:
            scores, forecasts, report = _native.backtest(
                given.with_future(), asked, listener, counts, self._template()
            )
        return Backtest(**json.loads(scores), forecasts=given.like(forecasts), report=report)

    def describe(self) -> dict[str, Any]:
        """The trained model's `device`, `data` and `model` settings, `members` and `trust`."""
        return json.loads(self._trained().describe())

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the folder that `load` and the `deepar` command open."""
        self._trained().save(folder)

    @classmethod
    def load(cls, folder: str | os.PathLike[str], **settings: Any) -> "DeepAR":
        """Opens a saved model. `settings` may be `ctx`, `threads`, or those of `predict`."""
        model = cls(**settings)
        model._model, model._is_loaded = _native.Model.load(folder, request(settings)), True
        return model

    def __getstate__(self) -> dict[str, Any]:
        files = self._model.to_bytes() if self._model else None
        return {"settings": self.settings, "is_loaded": self._is_loaded, "files": files}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.settings, self._is_loaded, self._model = state["settings"], state["is_loaded"], None
        if state["files"]:
            description, weights = state["files"]
            self._model = _native.Model.from_bytes(description, weights, request(self.settings))

    def _trained(self) -> _native.Model:
        if self._model is None:
            raise ModelError("the model is not trained; call fit(), or DeepAR.load()")
        return self._model

    def _template(self) -> _native.Model | None:
        return self._model if self._is_loaded else None

    def _request(
        self, settings: dict[str, Any], group_by: Columns, cumulative: bool = False
    ) -> _native.Request:
        if "ctx" in settings:
            raise ConfigError("a model stays on its device; give ctx to DeepAR() or to load()")
        own = {
            key: value
            for key, value in self.settings.items()
            if key in PREDICTION_KEYS or self._is_loaded
        }
        given = {key: value for key, value in settings.items() if value is not None}
        return request(own | given, group_by, cumulative)
