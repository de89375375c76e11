"""The calendar parts of a moment, from its seconds since 1970.

They use only arithmetic and `floor`, so that a missing moment stays NaN and ONNX export can trace
the same functions.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

DAY = 86_400
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
CalendarPart = Literal["time_of_day", "weekday", "day_of_month", "day_of_year"]


def remainder(value: Any, divisor: int) -> Any:
    return value - divisor * np.floor(value / divisor)


def time_of_day(seconds: Any) -> Any:
    return remainder(seconds, DAY)


def weekday(seconds: Any) -> Any:
    """0 is Monday."""
    return remainder(np.floor(seconds / DAY) + 3, 7)


def days_since_march(seconds: Any) -> Any:
    """A year that starts on 1 March ends with its leap day, as do 4 years and 400 of them."""
    days = remainder(np.floor(seconds / DAY) - 11_017, 146_097)  # from 1 March 2000
    days = days + np.floor((days + 0.75) / 36_524.25)  # with the leap days that centuries skip
    return np.floor(days - 365.25 * np.floor((days + 0.75) / 365.25) + 0.75)


def day_of_month(seconds: Any) -> Any:
    """From March, every five months take 153 days."""
    days = days_since_march(seconds)
    month = np.floor((5 * days + 2) / 153)
    return days + 1 - np.floor((153 * month + 2) / 5)


def day_of_year(seconds: Any) -> Any:
    """Counted as in a leap year, so that a date has one number in every year."""
    return remainder(days_since_march(seconds) + 60, 366) + 1


class Cycle(NamedTuple):
    of: Callable[[Any], Any]
    least_span: int  # the seconds that a column must span for the part to be offered
    grid: np.ndarray  # the points of a curve along it
    spell: Callable[[int], str | int]
    highest: int

    def label(self, value: float) -> str | int:
        return self.spell(int(min(max(value, 0), self.highest)))


def clock_label(seconds: int) -> str:
    return str(np.datetime64(seconds, "s"))[11:].removesuffix(":00")


def date_label(day: int) -> str:
    return str(np.datetime64("1999-12-31") + day)[5:]


# A model file stores a part as its position here, from 1.
CYCLES: dict[CalendarPart, Cycle] = {
    "time_of_day": Cycle(time_of_day, 2 * DAY, np.arange(24.0) * 3600, clock_label, DAY - 1),
    "weekday": Cycle(weekday, 14 * DAY, np.arange(7.0), WEEKDAYS.__getitem__, 6),
    "day_of_month": Cycle(day_of_month, 90 * DAY, np.arange(1.0, 32), int, 31),
    "day_of_year": Cycle(day_of_year, 366 * DAY, np.arange(1.0, 367, 7), date_label, 366),
}
