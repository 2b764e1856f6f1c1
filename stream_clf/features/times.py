"""Reads timestamps, as people log them, into microseconds since 1970 in UTC.

Texts that differ only in their digits have one layout. A pattern finds each layout once, and
compiled code picks the digits out of every text.
"""

import functools
import re

import numpy as np

from ..compiled import Bytes, IntMatrix, Ints, compiled, kernel
from .distinct import distinct
from .numbers import scan_number
from .texts import Texts

DATE_ORDERS = ("dmy", "mdy", "ymd")
UNREADABLE, AMBIGUOUS = 1, 2

# A layout holds where each part starts and ends, then the facts below.
_PARTS = ("year", "month", "day", "hour", "minute", "second", "fraction", "zone_h", "zone_m")
_KIND, _NAMED_MONTH, _HALF_DAY, _ZONE_SIGN, _NAMED_ZONE = range(18, 23)
_NOTHING, _EPOCH, _DATE, _EITHER_ORDER = range(4)

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_DAYS = np.array([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_DAYS_BEFORE = np.cumsum(_MONTH_DAYS) - _MONTH_DAYS
_POWERS = 10 ** np.arange(19)
# Names such as CST and IST stand for several zones, and are refused.
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9}
_ZONES |= {"est": -5, "edt": -4, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}

_YEAR, _MONTH, _DAY = r"(?P<year>0000|00)", r"(?P<month>00?)", r"(?P<day>00?)(?:st|nd|rd|th)?"
_NAME = rf"(?P<name>{'|'.join(_MONTHS)})[a-z]*\.?"
_CLOCK = (
    r"(?P<hour>00?)(?:[:.]?(?P<minute>00)(?:[:.]?(?P<second>00)(?:[.,:](?P<fraction>0{1,6})0*)?)?)?"
    r"(?:\s*(?P<half>[ap])\.?m\.?)?"
)
_ZONE = (
    rf"\s*(?P<zone>{'|'.join(_ZONES)})?\s*(?:(?P<sign>[+-])(?P<zone_h>00?):?(?P<zone_m>00)?"
    r"(?:\s*[\[(]?[a-z][a-z_/ ]*[\])]?)?)?"
)
_TIME = rf"(?:(?:[t_:-]|,?\s+(?:at\s)?){_CLOCK})?{_ZONE}"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?"
_SHORT_YEAR_FIRST = rf"(?P<year>00)[-/.]{_MONTH}[-/.]{_DAY}{_TIME}"
_COMPACT_DATE = r"(?P<year>0000)(?P<month>00)(?P<day>00)"
_DAY_FIRST = rf"{_DAY}[-/.]{_MONTH}[-/.]{_YEAR},?{_TIME}"
_MONTH_FIRST = rf"{_MONTH}[-/.]{_DAY}[-/.]{_YEAR},?{_TIME}"
_PATTERNS_BY_ORDER = {
    None: [(_DATE, rf"{_DAY}\.{_MONTH}\.(?P<year>0000),?{_TIME}"), (_EITHER_ORDER, _DAY_FIRST)],
    "dmy": [(_DATE, _DAY_FIRST)],
    "mdy": [(_DATE, _MONTH_FIRST)],
    "ymd": [(_DATE, _SHORT_YEAR_FIRST), (_DATE, rf"{_COMPACT_DATE}(?:{_CLOCK})?")],
}
_PATTERNS = [
    (_DATE, rf"(?P<year>0000)[-/.]{_MONTH}[-/.]{_DAY}{_TIME}"),
    (_EPOCH, r"(?P<sign>-)?(?P<second>0{1,19})(?:\.(?P<fraction>0{0,6})0*)?"),
    (_EPOCH, r"(?P<year>0(?:\.0+)?e[+-]?00?)"),
    (_DATE, rf"{_COMPACT_DATE}[t_ -]{_CLOCK}{_ZONE}"),
    (_DATE, rf"{_DAY}[-/. ]+{_NAME}[-/, ]+{_YEAR}{_TIME}"),
    (_DATE, rf"{_NAME}[-/ ]+{_DAY}[-/, ]+{_YEAR}{_TIME}"),
    (_DATE, rf"(?P<year>0000)[-/ ]{_NAME}[-/ ]{_DAY}{_TIME}"),
    (_DATE, rf"{_NAME}\s+{_DAY}\s+{_CLOCK}{_ZONE}\s(?P<year>0000)"),
]
_LONGEST = 80
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)


def read_times(texts: Texts, date_order: str | None = None) -> tuple[Ints, Ints]:
    """Each text's time, and its problem: 0, `UNREADABLE` or `AMBIGUOUS`.

    A time without a zone is UTC. A number is in seconds, milliseconds, microseconds or
    nanoseconds, whichever is the first to put it before the year 5138.
    """
    codes, examples = distinct(texts, digits_alike=True)
    shapes = (text[: _LONGEST + 1].translate(_DIGITS_TO_ZERO) for text in examples)
    layouts = np.array([_layout(shape, date_order) for shape in shapes], np.int64)
    times, problems = np.zeros((2, len(texts)), np.int64)
    _read_times(texts, codes, layouts.reshape(-1, _NAMED_ZONE + 1), times, problems)
    return times, problems


def evident_date_order(texts: Texts) -> str | None:
    """The one order that reads more of these dates than any other, if they need one."""
    examples = distinct(texts, digits_alike=True)[1]
    if examples and all(re.fullmatch(rb"(19|20)\d{6}(\d{4}|\d{6})?", text) for text in examples):
        return None if read_times(texts, "ymd")[1].any() else "ymd"
    day_first, month_first = (np.count_nonzero(read_times(texts, o)[1]) for o in DATE_ORDERS[:2])
    return None if day_first == month_first else "dmy" if day_first < month_first else "mdy"


@functools.lru_cache(maxsize=4096)
def _layout(shape: bytes, date_order: str | None) -> list[int]:
    # Each byte stays one character, and a no-break space becomes spaces.
    text = re.sub(rb"[\x80-\xff]", b" ", shape).decode().lower()
    for kind, pattern in (*_PATTERNS_BY_ORDER[date_order], *_PATTERNS) * (len(text) <= _LONGEST):
        if found := re.fullmatch(rf"[\s\[]*{_WEEKDAY}{pattern}[\s\]]*", text):
            parts = {name: value for name, value in found.groupdict().items() if value}
            return [
                *(at for name in _PARTS for at in (found.span(name) if name in parts else (0, 0))),
                kind,
                _MONTHS.index(parts["name"]) + 1 if "name" in parts else 0,
                " ap".index(parts.get("half", " ")),
                -1 if parts.get("sign") == "-" else 1,
                0 if "sign" in parts else _ZONES[parts.get("zone", "z")],
            ]
    return [_NOTHING] * (_NAMED_ZONE + 1)


@kernel
def _read_times(texts: Texts, codes: Ints, layouts: IntMatrix, times: Ints, problems: Ints) -> None:
    for i in range(len(codes)):
        text, layout = texts.data[texts.offsets[i] : texts.offsets[i + 1]], layouts[codes[i]]
        if layout[_KIND] == _NOTHING:
            problems[i] = UNREADABLE
        elif layout[_KIND] == _EPOCH:
            times[i], problems[i] = _epoch_time(text, layout)
        else:
            times[i], problems[i] = _calendar_time(text, layout)


@compiled
def _part(text: Bytes, layout: Ints, part: int) -> int:
    number = 0
    for at in range(layout[2 * part], layout[2 * part + 1]):
        number = number * 10 + int(np.int64(text[at])) - 48
    return number


@compiled
def _millionths(text: Bytes, layout: Ints) -> int:
    return int(_part(text, layout, 6) * _POWERS[6 - (layout[13] - layout[12])])


@compiled
def _epoch_time(text: Bytes, layout: Ints) -> tuple[int, int]:
    whole, millionths = _part(text, layout, 5), _millionths(text, layout)
    if layout[1]:  # written with an exponent
        value = scan_number(text, layout[0], layout[1])[0]
        whole = int(value) if value < 9e18 else -1
        millionths = int((value - whole) * 1e6 + 0.5)
    if whole < 10**11:
        time = whole * 10**6 + millionths
    elif whole < 10**14:
        time = whole * 1000 + millionths // 1000
    else:
        time = whole if whole < 10**17 else whole // 1000
    return time * layout[_ZONE_SIGN], UNREADABLE if whole < 0 else 0


@compiled
def _calendar_time(text: Bytes, layout: Ints) -> tuple[int, int]:
    year, day = _part(text, layout, 0), _part(text, layout, 2)
    month = _part(text, layout, 1) + layout[_NAMED_MONTH]
    if layout[1] - layout[0] == 2:
        year += 2000 if year < 69 else 1900
    if layout[_KIND] == _EITHER_ORDER:
        if day != month and 1 <= day <= 12 and 1 <= month <= 12:
            return 0, AMBIGUOUS
        day, month = max(day, month), min(day, month)
    hour, minute, second = _part(text, layout, 3), _part(text, layout, 4), _part(text, layout, 5)
    if layout[_HALF_DAY] and hour <= 12:
        hour = hour % 12 + 12 * (layout[_HALF_DAY] - 1)
    is_leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    if not (1 <= month <= 12 and 1 <= day <= _MONTH_DAYS[month] + (is_leap and month == 2)):
        return 0, UNREADABLE
    zone = _part(text, layout, 7) * 60 + _part(text, layout, 8)
    if year == 0 or hour * 60 + minute > 1440 or minute > 59 or second > 60 or zone >= 1440:
        return 0, UNREADABLE
    past = year - 1
    days = past * 365 + past // 4 - past // 100 + past // 400 - 719162
    days += _DAYS_BEFORE[month] + (is_leap and month > 2) + day - 1
    minutes = (days * 24 + hour - layout[_NAMED_ZONE]) * 60 + minute - zone * layout[_ZONE_SIGN]
    return (minutes * 60 + second) * 10**6 + _millionths(text, layout), 0
