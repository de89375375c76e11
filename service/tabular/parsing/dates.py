"""Which texts are dates or times, with the day first and with the month first."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from service.tabular.cells import dictionary_encoded, matches
from service.tabular.columns import TimeKind
from service.tabular.options import DateOrder

# Times are microseconds since 1970 in UTC, or since midnight. This one stands for none.
NO_TIME = np.iinfo(np.int64).min
SECOND = 1_000_000
DAY = 86_400 * SECOND
# The years 1 to 9999, which is what ISO 8601 and Python can write.
FIRST_TIME, LAST_TIME = -719_162 * DAY, 2_932_897 * DAY - 1
FIRST_SECOND, LAST_SECOND = FIRST_TIME // SECOND, LAST_TIME // SECOND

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
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?"
    r"(?P<zone>(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<hours>[0-9]{2}):?(?P<minutes>[0-9]*))?))$"
)
_TIME_SUFFIX = f"(?i-u:(?:^|{_BETWEEN}){_TIME}(?:{_ZONE})?)$"
_FRACTION = r":[0-9]{2}[.,][0-9]+"

_ISO_DATE = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_ISO_TIME = "(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]"
_ISO = rf"{_ISO_DATE}(?:[T ]{_ISO_TIME}(?:\.[0-9]{{1,6}})?Z?)?"
# Spellings that Polars reads many times faster than they can be taken apart.
_FIXED_FORMATS = {
    f"^(?:{_ISO_DATE})?$": "%Y-%m-%d",
    f"^(?:{_ISO_DATE} {_ISO_TIME})?$": "%Y-%m-%d %H:%M:%S",
    f"^(?:{_ISO_DATE}T{_ISO_TIME})?$": "%Y-%m-%dT%H:%M:%S",
}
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


def iso_time(seconds: float, time_kind: TimeKind | None) -> str:
    """Seconds outside the years 1 to 9999 give the nearer end of that range."""
    moment = _EPOCH.replace(tzinfo=None) + timedelta(
        seconds=min(max(seconds, FIRST_SECOND), LAST_SECOND)
    )
    if time_kind == "date":
        return moment.date().isoformat()
    return moment.time().isoformat() if time_kind == "time" else moment.isoformat()


def read_dates(texts: pl.Series) -> Dates:
    """The arrays may be read-only."""
    none, never = np.broadcast_to(NO_TIME, len(texts)), np.broadcast_to(False, len(texts))
    for pattern, format in _FIXED_FORMATS.items():
        if texts.tail(10).str.contains(pattern).all() and texts.str.contains(pattern).all():
            parsed = texts.str.to_datetime(format, time_unit="us", strict=False, cache=False)
            instants = _in_range(parsed.to_physical().fill_null(NO_TIME).to_numpy())
            return Dates(instants, instants, none, never, never)
    # Recent spreadsheets put a narrow space before AM and PM.
    if (texts.str.len_bytes() > texts.str.len_chars()).any():
        texts = texts.str.replace_all("\u202f", " ", literal=True)
    fits = matches(texts, DATE_OR_TIME)
    if fits.all():
        return _spelled(texts)
    dates = Dates(none, none, none, never, never)
    if fits.any():
        dates = Dates(*(field.copy() for field in dates))
        for field, values in zip(dates, _spelled(texts.filter(fits)), strict=True):
            field[fits] = values
    return dates


def _in_range(instants: np.ndarray) -> np.ndarray:
    return np.where((instants < FIRST_TIME) | (instants > LAST_TIME), NO_TIME, instants)


def _spelled(texts: pl.Series) -> Dates:
    time = texts.str.extract(_TIME_SUFFIX, 0).fill_null("")
    alone = (time == texts).to_numpy()
    has_time = (time != "").to_numpy() & ~alone
    # `10.03.04` is tried both as a date and as a time.
    date = texts.str.strip_suffix(time).zip_with(time != texts, texts)
    fractions: np.ndarray | int = 0
    if time.str.contains(_FRACTION).any():
        digits = time.str.extract(_FRACTION, 0).str.slice(4, 6).str.pad_end(6, "0")
        fractions = _integers(digits)
        time = time.str.replace(r"[.,][0-9]+", "").zip_with(digits.is_not_null(), time)
    clock, zoned = _each_distinct(_clocks, time)
    dmy, mdy, short_year = _each_distinct(_days, date)
    timed = clock != NO_TIME
    clock += fractions
    for instants in (dmy, mdy):
        valid = (instants != NO_TIME) & (timed | ~has_time)
        instants += clock * has_time
        instants[~valid] = NO_TIME
    time_of_day = np.where(alone & timed, clock % DAY, NO_TIME)
    return Dates(_in_range(dmy), _in_range(mdy), time_of_day, zoned & has_time, short_year)


def _each_distinct(
    read: Callable[[pl.Series], tuple[np.ndarray, ...]], texts: pl.Series
) -> list[np.ndarray]:
    """A million timestamps hold far fewer days and times of day."""
    distinct, codes = dictionary_encoded(texts)
    return [values[codes] for values in read(distinct.str.to_lowercase())]


def _days(texts: pl.Series) -> tuple[np.ndarray, ...]:
    valid = matches(texts, f"^{_WEEKDAY}(?:{_DATE})$")
    texts = texts.str.replace(f"^{_WEEKDAY}", "")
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
        results.append(np.where(valid, _midnights(year, month, day), NO_TIME))
    return *results, short_year


def _clocks(texts: pl.Series) -> tuple[np.ndarray, ...]:
    """Microseconds from midnight in UTC, so below 0 or past a day where a zone shifts them."""
    texts = texts.str.strip_chars_start("at:, ")
    parts = texts.str.extract_groups(_TIME_PARTS).struct.unnest().fill_null("")
    hour, minute, second, hours, minutes = (
        _integers(parts[name]) for name in ("hour", "minute", "second", "hours", "minutes")
    )
    twelve_hour, afternoon = matches(parts["half"], "."), matches(parts["half"], "p")
    valid = matches(texts, f"^{_TIME}(?:{_ZONE})?$") & (minute < 60) & (second < 60)
    valid &= (hour <= np.where(twelve_hour, 12, 23)) & (hours < 24) & (minutes < 60)
    hour = np.where(twelve_hour, hour % 12 + 12 * afternoon, hour)
    shift = (hours * 60 + minutes) * np.where(matches(parts["sign"], "-"), -1, 1)
    clock = ((hour * 60 + minute - shift) * 60 + second) * SECOND
    return np.where(valid, clock, NO_TIME), matches(parts["zone"], ".")


def _midnights(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    first, following = (m.astype("datetime64[D]").astype(np.int64) for m in (months, months + 1))
    valid = (year >= 1) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)
    return np.where(valid, (first + day - 1) * DAY, NO_TIME)


def _integers(texts: pl.Series) -> np.ndarray:
    return texts.cast(pl.Int64, strict=False).fill_null(0).to_numpy()
