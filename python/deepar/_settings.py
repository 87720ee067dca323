"""A model's settings, spelt out so that an editor completes them."""

import inspect
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeVar

from . import _native
from ._calls import ARGUMENTS, given, request

Columns = str | Sequence[str] | None
OnError = Literal["stop", "skip"]
Path = str | os.PathLike[str]
Reduce = Literal["sum", "mean", "max", "min"]
Self = TypeVar("Self", bound="Settings")

# The settings that still have a say once a model is trained.
PREDICTION_KEYS = {
    "ctx",
    "threads",
    "seed",
    "num_samples",
    "quantiles",
    "above",
    "on_error",
    "provenance",
    "group_by",
    "hierarchy",
    "per",
    "reduce",
    "cumulative",
    "gap",
}


def without_tables(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key.rpartition(".")[2]: value for key, value in settings.items()}


class Settings:
    """What a model is made with, in the way that scikit-learn expects."""

    def __init__(
        self,
        prediction_length: int | None = None,
        *,
        item_id: Columns = None,
        timestamp: Columns = None,
        target: Columns = None,
        freq: str | None = None,
        timezone: str | None = None,
        date_format: str | None = None,
        missing_values: Sequence[str | float] | None = None,
        gaps: Literal["missing", "zero"] | None = None,
        end: Literal["series", "panel", "observed"] | None = None,
        duplicates: Literal["error", "sum", "mean", "last", "count"] | None = None,
        bad_rows: Literal["error", "skip"] | None = None,
        static_cat: Columns = None,
        static_real: Columns = None,
        dynamic_cat: Columns = None,
        dynamic_real: Columns = None,
        past_cat: Columns = None,
        past_real: Columns = None,
        available: str | None = None,
        holidays: str | None = None,
        events: Path | None = None,
        fill: Mapping[str, str | float] | None = None,
        separator: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
        header_row: int | None = None,
        context_length: int | None = None,
        num_layers: int | None = None,
        hidden_size: int | None = None,
        dropout_rate: float | None = None,
        likelihood: Literal["gaussian", "student_t", "negative_binomial"] | None = None,
        lags: Sequence[int] | None = None,
        seasonality: int | None = None,
        scaling: Literal["standard", "mean", "none"] | None = None,
        non_negative: bool | None = None,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        outliers: Literal["limit", "keep"] | None = None,
        ensemble_size: int | None = None,
        start: Literal["pretrained", "random"] | None = None,
        combine: bool | None = None,
        ctx: str | None = None,
        epochs: int | None = None,
        num_batches_per_epoch: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        clip_gradient: float | None = None,
        weight_decay: float | None = None,
        validation_windows: int | None = None,
        patience: int | None = None,
        seed: int | None = None,
        threads: int | None = None,
        num_samples: int | None = None,
        quantiles: Sequence[float] | None = None,
        above: Sequence[float] | None = None,
        on_error: OnError | None = None,
        group_by: Columns = None,
        hierarchy: Columns = None,
        per: str | None = None,
        reduce: Reduce | None = None,
        cumulative: bool | None = None,
        gap: int | None = None,
        provenance: bool | None = None,
        escape_formulas: bool | None = None,
        **settings: Any,
    ) -> None:
        """Takes a config's keys without their tables. What is left out follows the data.

        Args:
            prediction_length: The steps to forecast.
            item_id, timestamp, target: The columns that name a series, its time and its value.
            freq, timezone, date_format: The steps, such as `"D"`, and how their times are read.
            missing_values, gaps, end: What marks a missing value, what a step with no row means,
                and where a series ends.
            duplicates, bad_rows: What to do with rows that share a step, or can't be read.
            static_cat, static_real: Covariates that never change within a series.
            dynamic_cat, dynamic_real: Covariates that are known over the horizon.
            past_cat, past_real: Covariates that are known only up to a forecast's origin.
            available, fill: A column that is 0 in closures, and what a blank covariate means.
            holidays, events: A country or region such as `"DE-BY"`, and a file of named dates.
            separator, decimal, encoding, sheet, header_row: How a file is written.
            context_length, lags, seasonality, scaling: How the network reads a history.
            num_layers, hidden_size, dropout_rate, likelihood: The network itself.
            non_negative, lower_bound, upper_bound, outliers: The values that can be real.
            ensemble_size, start, combine: The networks that are trained, their first weights, and
                whether other members forecast beside them.
            ctx, threads, seed: The device (`"auto"`, `"cpu"` or `"gpu"`), its threads, and what
                fixes everything random.
            epochs, num_batches_per_epoch, batch_size: The length of training. With 0 epochs, no
                network is trained.
            learning_rate, clip_gradient, weight_decay: Adam's settings.
            validation_windows, patience: The horizons to hold out, and when to stop early.
            num_samples, quantiles, above, on_error, group_by, hierarchy, per, reduce, cumulative,
                gap, provenance: The defaults of `predict` and `backtest`.
            escape_formulas: Has no bearing on frames.
        """
        self.settings = given(locals())
        request(self.settings)

    @classmethod
    def from_config(cls: type[Self], path: Path, **settings: Any) -> Self:
        """Takes a TOML config of the `deepar` command, which `settings` beat.

        Its `data.path` and its outputs aren't used, since data and results are passed in calls.
        """
        found = without_tables(json.loads(_native.read_config(path)))
        return cls(**{key: own for key, own in found.items() if key not in ARGUMENTS} | settings)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Every setting by its name, with `None` for one that takes its default."""
        names = inspect.signature(Settings.__init__).parameters
        return (
            dict.fromkeys(name for name in names if name not in {"self", "settings"})
            | self.settings
        )

    def set_params(self: Self, **settings: Any) -> Self:
        """Changes settings, and gives this model. `None` goes back to the default.

        Those of training count from the next `fit` on.
        """
        changed = given({"settings": self.settings | settings})
        request(changed)
        self.settings = changed
        return self

    def __repr__(self) -> str:
        listed = ", ".join(f"{key}={value!r}" for key, value in self.settings.items())
        return f"{type(self).__name__}({listed})"
