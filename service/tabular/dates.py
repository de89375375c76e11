"""Which texts are dates or times, with the day first and with the month first."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from service.tabular.cells import dictionary_encoded, matches
from service.tabular.options import DateOrder

# Times are microseconds since 1970 in UTC, or since midnight. This one stands for none.
NO_TIME = np.iinfo(np.int64).min
SECOND = 1_000_000
DAY = 86_400 * SECOND
# The years 1 to 9999, which is what ISO 8601 and Python can write.
FIRST_TIME, LAST_TIME = -719_162 * DAY, 2_932_897 * DAY - 1

_MONTH_NUMBERS = {
    name: str(number)
    for number, name in enumerate(
        ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"], 1
    )
}
_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_D, _YEAR, _ANY_YEAR = "[0-9]{1,2}", "[0-9]{4}", "(?:[0-9]{4}|[0-9]{2})"
_NTH = f"{_D}(?:st|nd|rd|th)?"
_DATE = "|".join(
    [
        rf"{_YEAR}(?:-{_D}-|/{_D}/|\.{_D}\.|[-/ ]{_MONTH}[-/ ]){_D}",
        rf"{_D}(?:-{_D}-|/{_D}/){_ANY_YEAR}|{_D}\. ?{_D}\. ?{_YEAR}",
        r"[0-9]{2}\.[0-9]{2}\.[0-9]{2}",  # Shorter parts would be a version number.
        rf"{_NTH}\.?[-/ ]?{_MONTH}\.?,?[-/ ]?{_ANY_YEAR}",
        rf"{_MONTH}\.?[-/ ]{_NTH}(?:, ?|[-/ ]){_ANY_YEAR}",
        rf"(?:19|20)[0-9]{{2}}[-/][01][0-9]|{_MONTH}\.?[-/ ]{_YEAR}|{_D}/(?:19|20)[0-9]{{2}}",
    ]
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_SECONDS = "[0-9]{2}(?:[.,][0-9]+)?"
_HALF = r" ?[ap]\.?m\.?"
_TIME = rf"{_D}(?:(?::[0-9]{{2}}(?::{_SECONDS})?|\.[0-9]{{2}}\.[0-9]{{2}})(?:{_HALF})?|{_HALF})"
_ZONE = " ?(?:z|utc|gmt|(?:utc|gmt)?[+-][0-9]{2}(?::?[0-9]{2})?)"
_BETWEEN = "(?:t|:|,? +(?:at )?)"
DATE_OR_TIME = (
    f"^(?i-u:{_WEEKDAY}(?:{_DATE})(?:{_BETWEEN}{_TIME}(?:{_ZONE})?)?|{_TIME}(?:{_ZONE})?)$"
)

# These take apart text that has already matched, so they can be loose.
_DATE_PARTS = (
    r"^(?-u:(?P<a>[0-9]+|[a-z]+)(?:st|nd|rd|th)?[-/., ]*(?P<b>[0-9]+|[a-z]+)(?:st|nd|rd|th)?"
    r"(?:[-/., ]*(?P<c>[0-9]+))?)$"
)
_TIME_PARTS = (
    r"^(?-u:(?P<hour>[0-9]+)(?:[:.](?P<minute>[0-9]+))?(?:[:.](?P<second>[0-9]+))?"
    r"(?:[.,](?P<fraction>[0-9]+))? ?(?:(?P<half>[ap])\.?m\.?)? ?"
    r"(?P<zone>(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<hours>[0-9]{2}):?(?P<minutes>[0-9]*))?))$"
)
_HALVES = f"^(?-u:{_WEEKDAY}(?P<date>{_DATE})(?:{_BETWEEN}(?P<time>[0-9][ -~]*))?)$"

_ISO = (
    r"^[0-9]{4}-[0-9]{2}-[0-9]{2}"
    r"(?:[T ](?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](?:\.[0-9]{1,6})?Z?)?$"
)
_ISO_TEXT = re.compile(_ISO)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class Dates(NamedTuple):
    """For each text: its instant in either order, or its time of day; else NO_TIME."""

    dmy: np.ndarray
    mdy: np.ndarray
    time_of_day: np.ndarray
    zoned: np.ndarray
    short_year: np.ndarray

    def under(self, order: DateOrder | None) -> np.ndarray:
        return self.mdy if order == "mdy" else self.dmy


def iso_instant(text: str) -> int | None:
    """The commonest spelling without Polars, for single rows. `read_dates` gives the same."""
    if not _ISO_TEXT.fullmatch(text):
        return None
    try:
        return (datetime.fromisoformat(text).replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND
    except ValueError:
        return None


def read_dates(texts: pl.Series) -> Dates:
    n = len(texts)
    dates = Dates(
        np.full(n, NO_TIME), np.full(n, NO_TIME), np.full(n, NO_TIME), *np.zeros((2, n), bool)
    )
    if not texts.str.contains(r"^[0-9]|[0-9]{2}").any():
        return dates
    iso = matches(texts, _ISO)
    if iso.any():
        subset = texts.filter(iso)
        dates.dmy[iso] = dates.mdy[iso] = _iso_instants(subset)
        dates.zoned[iso] = subset.str.ends_with("Z").to_numpy()
    if iso.all():
        return dates
    # Recent spreadsheets put a narrow space before AM and PM.
    texts = texts.str.replace_all("\u202f", " ", literal=True)
    others = np.flatnonzero(matches(texts, DATE_OR_TIME) & ~iso)
    if len(others):
        for field, values in zip(dates, _spelled(texts.gather(others)), strict=True):
            field[others] = values
    for instants in (dates.dmy, dates.mdy):
        instants[(instants < FIRST_TIME) | (instants > LAST_TIME)] = NO_TIME
    return dates


def _iso_instants(texts: pl.Series) -> np.ndarray:
    def number(start: int, length: int) -> np.ndarray:
        return _integers(texts.str.slice(start, length))

    instants = _midnights(number(0, 4), number(5, 2), number(8, 2))
    clock = (number(11, 2) * 3600 + number(14, 2) * 60 + number(17, 2)) * SECOND
    if texts.str.contains(".", literal=True).any():
        clock += _microseconds(texts.str.slice(20).str.strip_suffix("Z"))
    return np.where(instants == NO_TIME, NO_TIME, instants + clock)


def _spelled(texts: pl.Series) -> Dates:
    texts = texts.str.to_lowercase()
    date, time = texts.str.extract_groups(_HALVES).struct.unnest()
    has_date, has_time = date.is_not_null().to_numpy(), time.is_not_null().to_numpy()
    # Without a date the whole text is the time. `10.03.04` is tried as both.
    time = time.zip_with(time.is_not_null(), texts)
    alone = matches(texts, f"^{_TIME}(?:{_ZONE})?$")
    clock, zoned = _each_distinct(_clocks, time)
    dmy, mdy, short_year = _each_distinct(_days, date.fill_null(""))
    valid = has_date & ~(has_time & (clock == NO_TIME))
    offset = np.where(has_time & valid, clock, 0)
    return Dates(
        np.where(valid & (dmy != NO_TIME), dmy + offset, NO_TIME),
        np.where(valid & (mdy != NO_TIME), mdy + offset, NO_TIME),
        np.where(alone & (clock != NO_TIME), clock % DAY, NO_TIME),
        zoned & has_time,
        short_year & has_date,
    )


def _each_distinct(
    read: Callable[[pl.Series], tuple[np.ndarray, ...]], texts: pl.Series
) -> list[np.ndarray]:
    """A million timestamps hold far fewer days and times of day."""
    distinct, codes = dictionary_encoded(texts)
    return [values[codes] for values in read(distinct)]


def _days(texts: pl.Series) -> tuple[np.ndarray, ...]:
    parts = texts.str.extract_groups(_DATE_PARTS).struct.unnest().fill_null("")
    a, b, c = (
        _integers(part.str.replace(r"^([a-z]{3})[a-z]*", "$1").replace(_MONTH_NUMBERS))
        for part in parts
    )
    named_a, named_b = matches(parts["a"], "^[a-z]"), matches(parts["b"], "^[a-z]")
    year_first = matches(parts["a"], "^[0-9]{4}")
    year_length = parts["c"].str.len_bytes().to_numpy()
    no_day, short_year = year_length == 0, (year_length == 2) & ~year_first
    year = np.select([year_first, no_day, short_year], [a, b, 1969 + (c - 69) % 100], c)
    results = []
    for month_first in (named_a, ~named_b):
        month = np.where((month_first | no_day) & ~year_first, a, b)
        day = np.select([no_day, year_first, month_first], [np.ones_like(a), c, b], a)
        results.append(_midnights(year, month, day))
    return *results, short_year


def _clocks(texts: pl.Series) -> tuple[np.ndarray, ...]:
    """Microseconds from midnight in UTC, so below 0 or past a day where a zone shifts them."""
    parts = texts.str.extract_groups(_TIME_PARTS).struct.unnest().fill_null("")
    hour, minute, second, hours, minutes = (
        _integers(parts[name]) for name in ("hour", "minute", "second", "hours", "minutes")
    )
    twelve_hour, afternoon = matches(parts["half"], "."), matches(parts["half"], "p")
    valid = matches(texts, f"^{_TIME}(?:{_ZONE})?$") & (minute < 60) & (second < 60)
    valid &= (hour <= np.where(twelve_hour, 12, 23)) & (hours < 24) & (minutes < 60)
    hour = np.where(twelve_hour, hour % 12 + 12 * afternoon, hour)
    shift = (hours * 60 + minutes) * np.where(matches(parts["sign"], "-"), -1, 1)
    clock = ((hour * 60 + minute - shift) * 60 + second) * SECOND + _microseconds(parts["fraction"])
    return np.where(valid, clock, NO_TIME), matches(parts["zone"], ".")


def _midnights(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    first, following = (m.astype("datetime64[D]").astype(np.int64) for m in (months, months + 1))
    valid = (year >= 1) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)
    return np.where(valid, (first + day - 1) * DAY, NO_TIME)


def _integers(texts: pl.Series) -> np.ndarray:
    return texts.cast(pl.Int64, strict=False).fill_null(0).to_numpy()


def _microseconds(fractions: pl.Series) -> np.ndarray:
    return _integers(fractions.str.slice(0, 6).str.pad_end(6, "0"))
