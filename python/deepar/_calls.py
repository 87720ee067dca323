"""What each call into the library is given: its settings, and a listener for what it says."""

import json
import logging
import os
import sys
import time
import warnings
from collections.abc import Mapping
from numbers import Real
from typing import Any

from . import _native
from .errors import ConfigError, DeepARWarning

# The config's paths, and what stands for each here.
ARGUMENTS = {"path": "fit()", "model": "save()", "forecast": "predict()", "report": "report()"}


def plain(value: Any) -> Any:
    """Paths, numpy's values and other collections, as JSON can hold them."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else list(value)


def request(settings: Mapping[str, Any]) -> _native.Request:
    """A setting that is `None` takes its default."""
    given = {key: value for key, value in settings.items() if value is not None}
    if isinstance(given.get("above"), Real):
        given["above"] = [given["above"]]
    for key, value in given.items():
        if key in ARGUMENTS:
            raise ConfigError(f"{key} is not a setting in Python; use {ARGUMENTS[key]}")
        try:
            json.dumps(value, default=plain, allow_nan=False)
        except (TypeError, ValueError):
            raise ConfigError(f"{key} is {value!r}, which no setting can be") from None
    return _native.Request(json.dumps(given, default=plain))


def given(arguments: Mapping[str, Any], *others: str) -> dict[str, Any]:
    """The settings among a call's `locals()`, with those of its `**settings`, but not `others`."""
    named = {key: own for key, own in arguments.items() if key not in {"self", "settings", *others}}
    return {key: own for key, own in (named | arguments["settings"]).items() if own is not None}


def check_counts(**counts: int | None) -> dict[str, int | None]:
    for name, count in counts.items():
        if count is not None and count < 1:
            raise ConfigError(f"{name} is {count}; set it to 1 or more")
    return counts


def warn(text: str) -> None:
    """Blames the first line outside this package."""
    frame: Any = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "deepar":
        frame, level = frame.f_back, level + 1
    warnings.warn(text, DeepARWarning, stacklevel=level)


def is_in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return bool(ipython and hasattr(ipython.get_ipython(), "kernel"))


class NotebookLine:
    """Progress as one output that is replaced, since a notebook keeps every printed line."""

    SECONDS_BETWEEN = 0.25

    def __init__(self, stage: str) -> None:
        from IPython.display import display

        self.stage, self.n, self.total = stage, 0, 1
        self.started = self.shown = time.monotonic()
        self.output = display({"text/plain": stage}, raw=True, display_id=True)

    def reset(self) -> None:
        self.n = 0

    def update(self, more: int) -> None:
        self.n += more
        if time.monotonic() - self.shown > self.SECONDS_BETWEEN:
            self.show(f"{self.n / self.total:.0%}")

    def close(self) -> None:
        self.show(f"{time.monotonic() - self.started:.1f} s")

    def show(self, text: str) -> None:
        self.shown = time.monotonic()
        self.output.update({"text/plain": f"{self.stage}: {text}"}, raw=True)


class Listener:
    """Shows progress if a person is watching, logs notes, and passes warnings on."""

    def __init__(self) -> None:
        self.bar: Any = None
        self.said: set[str] = set()

    def __enter__(self) -> "Listener":
        return self

    def __exit__(self, *_: object) -> None:
        if self.bar is not None:
            self.bar.close()

    def progress(self, stage: str, done: int, total: int) -> None:
        if self.bar is None and is_in_notebook():
            self.bar = NotebookLine(stage)
        elif self.bar is None and sys.stderr and sys.stderr.isatty():
            from tqdm import tqdm

            self.bar = tqdm(desc=stage, total=total, leave=False, unit="")
        elif self.bar is None:
            return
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
