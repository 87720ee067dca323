"""Results that show themselves in a notebook."""

import base64
import html
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _native
from .errors import ConfigError

if TYPE_CHECKING:
    from .model import DeepAR


def save(path: str | os.PathLike[str], text: str, *endings: str) -> None:
    if Path(path).suffix.lower() not in endings:
        raise ConfigError(f"cannot write {os.fspath(path)}: end its name in {endings[0]}")
    _native.write_file(path, text)


@dataclass(frozen=True)
class Plot:
    """Fan charts. `svg` is the picture's text."""

    svg: str = field(repr=False)
    _charts: list[str] = field(repr=False, default_factory=list)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the picture to a `.svg` file."""
        save(path, self.svg, ".svg")

    def _repr_svg_(self) -> str:
        return self.svg

    def _repr_html_(self) -> str:
        # As separate pictures, the charts stand side by side only where there is room.
        images = "".join(
            '<img style="width:560px;max-width:100%" alt="A fan chart" '
            f'src="data:image/svg+xml;base64,{base64.b64encode(chart.encode()).decode()}">'
            for chart in self._charts
        )
        return f"<div>{images}</div>"


class Report(str):
    """A page of HTML that needs no other file. It is the page's text."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the page to a `.html` file."""
        save(path, self, ".html", ".htm")

    def __repr__(self) -> str:
        return f"<Report of {len(self)} characters>"

    def _repr_html_(self) -> str:
        # In a frame of its own, the page's style leaves the notebook's alone.
        page = html.escape(self)
        return f'<iframe sandbox srcdoc="{page}" style="width:100%;height:800px;border:0"></iframe>'


@dataclass(frozen=True)
class Backtest:
    """What a backtest came to. Scores have the names and meanings of `deepar backtest --json`."""

    metrics: dict[str, Any]
    """The model's scores, and `below`: for each quantile, the share of values at or below it."""
    seasonal_naive: dict[str, float | None]
    """The scores of repeating the last season."""
    seasonal_quantiles: dict[str, float | None]
    """The scores of the quantiles of the same step in recent seasons."""
    by_window: list[dict[str, Any]] = field(repr=False)
    """Each window's `first` and `last` time, and its `metrics`."""
    failed: list[dict[str, str]] = field(repr=False)
    """The series that `on_error="skip"` left out."""
    forecasts: Any = field(repr=False)
    """A frame with a row for each series, window and step, with `origin` and `actual`."""
    report: Report = field(repr=False)
    """A page about it."""
    by_level: list[dict[str, Any]] = field(repr=False, default_factory=list)
    """For a hierarchy, each `level` with its `metrics` and the baselines'."""

    def _repr_html_(self) -> str:
        return self.report._repr_html_()


@dataclass(frozen=True)
class Scores:
    """How a forecast that was issued earlier did, as in `deepar score --json`."""

    metrics: dict[str, Any]
    """The scores that its columns allow. `wql` needs all nine deciles."""
    points: int
    """The values that were scored."""
    num_series: int
    """The series that they are in."""
    left_out: dict[str, int]
    """`missing_points` counts the rows that have no value yet."""
    by_level: list[dict[str, Any]] = field(repr=False, default_factory=list)
    """For a hierarchy, each `level` with its `metrics`."""


@dataclass(frozen=True)
class Tuning:
    """What a search for settings came to, as in `deepar tune --json`."""

    best: dict[str, Any]
    """The trial to use: its `wql`, and the `settings` that it changed, if any."""
    default: dict[str, float]
    """The `wql` with no change."""
    noise: float
    """How far a seed alone moves `wql`. The best trial beat the default by more."""
    windows: int
    """The windows that each trial was scored on."""
    trials: list[dict[str, Any]] = field(repr=False)
    """Each one's `wql` and `settings`, and whether it was `dropped` early."""
    model: "DeepAR" = field(repr=False)
    """A model with the best settings, not yet fitted."""
