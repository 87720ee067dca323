"""Results that show themselves in a notebook."""

import html
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Plot:
    """Fan charts. `svg` is the picture's text."""

    svg: str = field(repr=False)

    def _repr_svg_(self) -> str:
        return self.svg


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
    report: str = field(repr=False)
    """A page of HTML that needs no other file."""

    def _repr_html_(self) -> str:
        # In a frame of its own, the page's style leaves the notebook's alone.
        page = html.escape(self.report)
        return f'<iframe sandbox srcdoc="{page}" style="width:100%;height:800px;border:0"></iframe>'
