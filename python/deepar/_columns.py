"""Gives a forecast's id and time columns the types that the input's have, so that the two join."""

from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

# How times may be written as text or as whole numbers. Any other text comes back as ISO 8601.
FORMATS = [
    "%Y",
    "%Y%m",
    "%Y%m%d",
    "%Y%m%d%H",
    "%Y-%m",
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y-%m-%d %H:%M",
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%dT%H:%M",
    "%Y-%m-%dT%H:%M:%S",
    "%Y-%m-%dT%H:%M:%SZ",
]


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def ids_like(ours: pa.ChunkedArray, theirs: pa.ChunkedArray) -> pa.ChunkedArray:
    """The library holds every id as text, with no spaces around it."""
    if not is_text(theirs.type):
        return ours.cast(theirs.type)
    written, ours = pc.unique(theirs), ours.cast(theirs.type)
    return pc.coalesce(written.take(pc.index_in(ours, pc.utf8_trim_whitespace(written))), ours)


def format_of(example: str) -> str | None:
    for candidate in FORMATS:
        try:
            if datetime.strptime(example, candidate).strftime(candidate) == example:
                return candidate
        except ValueError:
            continue
    return None


def times_like(ours: pa.ChunkedArray, theirs: pa.ChunkedArray) -> pa.ChunkedArray:
    """`ours` has dates, timestamps or step numbers."""
    kind = theirs.type
    if not pa.types.is_temporal(ours.type):
        return ours.cast(kind)
    zone = getattr(ours.type, "tz", None)
    instants = ours.cast(pa.timestamp("s", zone))
    clocks = pc.local_timestamp(instants) if zone else instants
    if getattr(kind, "tz", None):
        # Where a day has no midnight, it begins when the clocks have moved.
        assumed = {"ambiguous": "earliest", "nonexistent": "latest"}
        return (instants if zone else pc.assume_timezone(clocks, kind.tz, **assumed)).cast(kind)
    if pa.types.is_temporal(kind):
        return clocks.cast(kind)
    example = theirs.drop_null()[:1].cast(pa.string())[0].as_py().strip()
    if written := format_of(example):
        return pc.strftime(clocks, written).cast(kind)
    if is_text(kind):
        return (instants if zone else ours).cast(kind)
    # Unix time, in the unit that gives a number of the input's size.
    per_second = 1000 ** max(0, (len(example.partition(".")[0]) - 9) // 3)
    return pc.multiply(instants.cast(pa.int64()), per_second).cast(kind)
