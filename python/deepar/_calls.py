"""What each call into the library is given: its settings, and a listener for what it says."""

import json
import logging
import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from . import _native
from .errors import ConfigError, DeepARWarning

# The config's paths, and what stands for each here.
ARGUMENTS = {"path": "fit()", "model": "save()", "forecast": "predict()", "report": "backtest()"}


def plain(value: Any) -> Any:
    """Paths, numpy's values and other collections, as JSON can hold them."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else list(value)


def request(
    settings: Mapping[str, Any],
    group_by: str | Sequence[str] | None = None,
    cumulative: bool = False,
) -> _native.Request:
    """A setting that is `None` takes its default."""
    given = {key: value for key, value in settings.items() if value is not None}
    for key, value in given.items():
        if key in ARGUMENTS:
            raise ConfigError(f"{key} is not a setting in Python; use {ARGUMENTS[key]}")
        try:
            json.dumps(value, default=plain, allow_nan=False)
        except (TypeError, ValueError):
            raise ConfigError(f"{key} is {value!r}, which no setting can be") from None
    columns = [group_by] if isinstance(group_by, str) else list(group_by or [])
    return _native.Request(json.dumps(given, default=plain), columns, bool(cumulative))


def warn(text: str) -> None:
    """Blames the first line outside this package."""
    frame: Any = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "deepar":
        frame, level = frame.f_back, level + 1
    warnings.warn(text, DeepARWarning, stacklevel=level)


class Listener:
    """Shows progress if a person is watching, logs notes, and passes warnings on."""

    def __init__(self) -> None:
        self.bar: Any = None
        self.said: set[str] = set()
        self.is_watched = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())

    def __enter__(self) -> "Listener":
        return self

    def __exit__(self, *_: object) -> None:
        if self.bar is not None:
            self.bar.close()

    def progress(self, stage: str, done: int, total: int) -> None:
        if not self.is_watched:
            return
        if self.bar is None:
            from tqdm import tqdm

            self.bar = tqdm(desc=stage, total=total, leave=False, unit="")
        if done < self.bar.n:
            self.bar.reset()
        self.bar.total = total
        self.bar.update(done - self.bar.n)

    def note(self, text: str) -> None:
        logging.getLogger("deepar").info(text)

    def warn(self, text: str) -> None:
        if text not in self.said:
            self.said.add(text)
            warn(text)
