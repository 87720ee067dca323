"""Writes src/time/holidays.tsv.gz: pip install holidays; python3 tools/make_holidays.py

The table has two parts, with an empty line between them. A line of the first is a holiday's name
and its days, each as the distance from the one before, beginning at 1970-01-01. A line of the
second is a country or region, and the numbers of its lines in the first part.
"""

import gzip
import warnings
from bisect import insort
from collections import Counter, defaultdict
from datetime import date
from itertools import pairwise
from pathlib import Path

import holidays

YEARS = range(1990, 2051)
TABLE = Path(__file__).resolve().parent.parent / "src" / "time" / "holidays.tsv.gz"

Days = dict[str, list[int]]


def days_by_name(country: str, region: str | None) -> Days:
    # Sweden shuts on three eves, though no law says so.
    categories = ("public", "de_facto") if country == "SE" else None
    found = holidays.country_holidays(
        country, subdiv=region, years=YEARS, language="en_US", categories=categories
    )
    days = defaultdict(list)
    for day in sorted(found):
        for name in found.get_list(day):
            # A lunar holiday is the same one, whether its date was seen or calculated.
            plain = name.replace(" (estimated)", "").replace(", estimated)", ")")
            # Sweden counts every Sunday, which the week's season has already.
            if plain != "Sunday":
                days[plain].append((day - date(1970, 1, 1)).days)
    return days


def with_most_regions(national: Days, regions: list[Days]) -> Days:
    """Adds the days that most of a country's regions keep, under their commonest name."""
    kept = {day for days in national.values() for day in days}
    names: dict[int, Counter[str]] = defaultdict(Counter)
    for region in regions:
        for day, name in {day: name for name, days in region.items() for day in days}.items():
            names[day][name] += 1
    joined = defaultdict(list, {name: list(days) for name, days in national.items()})
    for day, votes in names.items():
        if day not in kept and 2 * votes.total() > len(regions):
            insort(joined[votes.most_common(1)[0][0]], day)
    return joined


def main() -> None:
    warnings.simplefilter("ignore")
    numbers: dict[str, int] = {}
    places = []
    for country, regions in holidays.list_supported_countries(include_aliases=False).items():
        by_region: dict[str | None, Days] = {own: days_by_name(country, own) for own in regions}
        by_region[None] = with_most_regions(days_by_name(country, None), list(by_region.values()))
        for region in [None, *regions]:
            code = f"{country}-{region}".upper() if region else country
            own = []
            for name, days in sorted(by_region[region].items()):
                steps = " ".join(str(later - day) for day, later in pairwise([0, *days]))
                own.append(numbers.setdefault(f"{name}\t{steps}", len(numbers)))
            if own:
                places.append(f"{code}\t{' '.join(map(str, own))}")
    text = "\n".join([*numbers, "", *sorted(places)])
    TABLE.write_bytes(gzip.compress(text.encode(), mtime=0))
    print(f"holidays {holidays.__version__}: {len(places)} places, {TABLE.stat().st_size} bytes")


if __name__ == "__main__":
    main()
