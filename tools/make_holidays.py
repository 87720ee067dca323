"""Writes src/time/holidays.tsv.gz: pip install holidays; python3 tools/make_holidays.py

The table has three parts, with empty lines between them. A line of the first is a holiday's name
and its days, each as the distance from the one before, beginning at 1970-01-01. A line of the
second is a country or region, and the numbers of its lines in the first part. The third is for
places whose weekend isn't always Saturday and Sunday. A line has the place, each day on which its
weekend changed with a bit for each of its weekdays from Monday, and the weekend days that were
worked.
"""

import gzip
import warnings
from bisect import insort
from collections import Counter, defaultdict
from datetime import date, timedelta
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


def weekends(country: str, region: str | None) -> str | None:
    found = holidays.country_holidays(country, subdiv=region, years=YEARS)
    epoch, changes, mask = date(1970, 1, 1), [], 0b1100000
    for number in range((date(YEARS[0], 1, 1) - epoch).days, (date(YEARS[-1], 1, 1) - epoch).days):
        day = epoch + timedelta(number)
        if found.is_weekend(day) != bool(mask >> day.weekday() & 1):
            week = [day + timedelta(later) for later in range(7)]
            mask = sum(found.is_weekend(own) << own.weekday() for own in week)
            changes += [number, mask]
    worked = sorted((day - epoch).days for day in found.weekend_workdays if found.is_weekend(day))
    lists = (" ".join(map(str, numbers)) for numbers in (changes, worked))
    return "\t".join(lists) if changes or worked else None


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
    places, unusual = [], []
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
            if weekend := weekends(country, region):
                unusual.append(f"{code}\t{weekend}")
    text = "\n".join([*numbers, "", *sorted(places), "", *sorted(unusual)])
    TABLE.write_bytes(gzip.compress(text.encode(), mtime=0))
    print(f"holidays {holidays.__version__}: {len(places)} places, {TABLE.stat().st_size} bytes")


if __name__ == "__main__":
    main()
