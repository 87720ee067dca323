"""Writes src/time/holidays.tsv.gz: pip install holidays; python3 tools/make_holidays.py

The table has two parts, with an empty line between them. A line of the first is a holiday's name
and its days, each as the distance from the one before, beginning at 1970-01-01. A line of the
second is a country or region, and the numbers of its lines in the first part.
"""

import gzip
import warnings
from collections import defaultdict
from datetime import date
from itertools import pairwise
from pathlib import Path

import holidays

YEARS = range(1990, 2051)
TABLE = Path(__file__).resolve().parent.parent / "src" / "time" / "holidays.tsv.gz"


def days_by_name(country: str, region: str | None) -> dict[str, list[int]]:
    found = holidays.country_holidays(country, subdiv=region, years=YEARS, language="en_US")
    days = defaultdict(list)
    for day in sorted(found):
        for name in found.get_list(day):
            # A lunar holiday is the same one, whether its date was seen or calculated.
            plain = name.replace(" (estimated)", "").replace(", estimated)", ")")
            # Sweden counts every Sunday, which the week's season has already.
            if plain != "Sunday":
                days[plain].append((day - date(1970, 1, 1)).days)
    return days


def main() -> None:
    warnings.simplefilter("ignore")
    numbers: dict[str, int] = {}
    places = []
    for country, regions in holidays.list_supported_countries(include_aliases=False).items():
        for region in [None, *regions]:
            code = f"{country}-{region}".upper() if region else country
            own = []
            for name, days in sorted(days_by_name(country, region).items()):
                steps = " ".join(str(later - day) for day, later in pairwise([0, *days]))
                own.append(numbers.setdefault(f"{name}\t{steps}", len(numbers)))
            if own:
                places.append(f"{code}\t{' '.join(map(str, own))}")
    text = "\n".join([*numbers, "", *sorted(places)])
    TABLE.write_bytes(gzip.compress(text.encode(), mtime=0))
    print(f"holidays {holidays.__version__}: {len(places)} places, {TABLE.stat().st_size} bytes")


if __name__ == "__main__":
    main()
