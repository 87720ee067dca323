"""The names that Nixtla's libraries give a forecast's columns."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from .errors import ConfigError

MODEL = "DeepAR"
OF_SCORED = {"origin": "cutoff", "actual": "y"}


def quantile(level: str, side: str) -> Decimal:
    """Decimals keep 0.025 from coming out as 0.025000000000000022."""
    half = Decimal(level) / 200
    return (Decimal("0.5") + (half if side == "hi" else -half)).normalize()


def ask_for(level: float | Sequence[float] | None, settings: dict[str, Any]) -> dict[str, str]:
    """Sets the quantiles of the intervals at `level`, and gives each column's new name."""
    if level is None:
        return {}
    if "quantiles" in settings:
        raise ConfigError("level and quantiles each name the columns; give one of them")
    levels = sorted(set(level)) if hasattr(level, "__iter__") else [level]
    if not all(0 < own < 100 for own in levels):
        raise ConfigError(f"level is {level}; give percentages between 0 and 100, such as [80, 95]")
    names = {
        f"{quantile(str(own), side):f}": f"{MODEL}-{side}-{own}"
        for side, ordered in (("lo", levels[::-1]), ("hi", levels))
        for own in ordered
    }
    settings["quantiles"] = [float(name) for name in names]
    return {"mean": MODEL} | names


def our_names(names: Sequence[str]) -> list[str]:
    """The other way round, if these are the columns of a forecast that was made with `level`."""
    if MODEL not in names:
        return list(names)
    ours = {MODEL: "mean"} | {theirs: own for own, theirs in OF_SCORED.items()}
    for name in names:
        if found := re.fullmatch(rf"{MODEL}-(lo|hi)-([\d.]+)", name):
            ours[name] = f"{quantile(found[2], found[1]):f}"
    return [ours.get(name, name) for name in names]
