"""GluonTS's entries, as the library takes them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .. import _native
from ..errors import DataError

FEATURES = ("feat_static_cat", "feat_static_real", "feat_dynamic_real")

MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]


def of_periods(freq: str) -> str:
    """pandas names periods by their end, and refuses timestamps' names such as `MS` and `QE`."""
    found = re.fullmatch(r"(\d*)([MQY])([SE])(?:-([A-Z]{3}))?", freq)
    if not found or found[4] not in (None, *MONTHS):
        return freq
    count, unit, side, month = found.groups()
    month = MONTHS[MONTHS.index(month) - 1] if month and side == "S" else month
    return f"{count}{unit}-{month}" if month else count + unit


@dataclass
class Entry:
    item_id: str | None
    start: str
    target: bytes
    static_cat: list[str]
    static_real: list[float]
    dynamic_real: list[bytes]


@dataclass
class Schema:
    freq: str
    counts: dict[str, int | None]
    """For each feature field that is used, how many it holds; `None` for any number."""

    def start(self, entry: Mapping[str, Any]) -> pd.Period:
        start = entry["start"]
        return start if isinstance(start, pd.Period) else pd.Period(start, self.freq)

    def to_data(self, entries: Iterable[Mapping[str, Any]], first: int = 0) -> _native.Data:
        """`first` is the first entry's place in its data set, for messages."""
        converted = (self.convert(entry, place) for place, entry in enumerate(entries, first))
        return _native.Data.of_entries(self.freq, converted)

    def convert(self, entry: Mapping[str, Any], place: int) -> Entry:
        for field in ("start", "target", *self.counts):
            if field not in entry:
                raise DataError(f"entry {place} has no {field}")
        target = np.asarray(entry["target"], float)
        if target.ndim != 1:
            raise DataError(f"entry {place} has a target of shape {target.shape}; it must be flat")
        start, step = self.start(entry), pd.Period("2000-01-03", self.freq)
        # `W` stands for weeks that end on any day, and `Q` and `Y` likewise.
        names = [own.freqstr for own in (start, step)]
        if len({name if "-" in self.freq else name.partition("-")[0] for name in names}) > 1:
            raise DataError(f"entry {place} has the frequency {start.freqstr}, not {step.freqstr}")
        # A Timestamp can't hold all years.
        clock = start.asfreq("s", "start")
        day = f"{clock.year:04}-{clock.month:02}-{clock.day:02}"
        time = f"T{clock.hour:02}:{clock.minute:02}:{clock.second:02}"
        categories, reals, dynamic = (self.features(entry, field, place) for field in FEATURES)
        return Entry(
            item_id=None if entry.get("item_id") is None else str(entry["item_id"]),
            start=day + time if step.end_time - step.start_time < pd.Timedelta(hours=23) else day,
            target=target.tobytes(),
            static_cat=[str(int(category)) for category in categories],
            static_real=[float(real) for real in reals],
            dynamic_real=[row.tobytes() for row in dynamic],
        )

    def features(self, entry: Mapping[str, Any], field: str, place: int) -> np.ndarray:
        if field not in self.counts:
            return np.empty(0)
        values = np.array(entry[field], float, ndmin=2 if field == "feat_dynamic_real" else 1)
        if self.counts[field] not in (None, len(values)):
            raise DataError(
                f"entry {place} has {len(values)} of {field}, "
                f"but num_{field} is {self.counts[field]}"
            )
        return values
