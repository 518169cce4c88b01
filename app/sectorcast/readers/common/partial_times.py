"""Parsing of the partial UTC times in ATS messages (hhmm, ddhhmm, yymmdd). Absolute times are Unix seconds."""

import calendar
from collections.abc import Callable

from sectorcast.domain.flight_validation import FIELD_RANGES
from sectorcast.utils.errors import InputError
from sectorcast.utils.units import DAY_S, HOUR_S, MINUTE_S, to_datetime

# Takes a reference time that determines the month, and returns the time in a message's envelope, if it has one.
SentTimeResolver = Callable[[float], float | None]


def parse_hhmm_s(hhmm: str) -> int:
    """Return the seconds since midnight. 2400 is the end of the day."""
    if not (_is_digits(hhmm, 4) and hhmm[2:] < "60" and hhmm <= "2400"):
        raise InputError(f"{hhmm[:20]!r} is not a time as hhmm")
    return int(hhmm[:2]) * HOUR_S + int(hhmm[2:]) * MINUTE_S


def compute_day_start_s(year: int, month: int, day: int) -> float:
    """Return 00:00 UTC of the date. A two-digit `year` is 2000 to 2099."""
    if year < 100:
        year += 2000
    if not (1971 <= year <= 2095 and 1 <= month <= 12 and 1 <= day <= calendar.monthrange(year, month)[1]):
        raise InputError(f"{year}-{month:02}-{day:02} is not a date between 1971 and 2095")
    return float(calendar.timegm((year, month, day, 0, 0, 0)))


def parse_yymmdd_s(yymmdd: str, field: str) -> float:
    """Return 00:00 UTC of the date. `field` is the message field that errors name."""
    if not _is_digits(yymmdd, 6):
        raise InputError(f"{yymmdd[:20]!r} is not a date as yymmdd", field)
    try:
        return compute_day_start_s(int(yymmdd[:2]), int(yymmdd[2:4]), int(yymmdd[4:]))
    except InputError as error:
        raise InputError(str(error), field) from None


def parse_duration_min(hhmm: str | None, flight_field: str, field: str) -> float | None:
    """Parse four digits as a duration, at most the maximum of the flight table's column `flight_field`.

    `field` is the message field that errors name.
    """
    if not hhmm:
        return None
    duration_min = int(hhmm[:2]) * 60 + int(hhmm[2:])
    max_duration_min = FIELD_RANGES[flight_field][1]
    if duration_min > max_duration_min:
        raise InputError(f"more than {max_duration_min} minutes (received {hhmm[:20]!r})", field)
    return float(duration_min)


def resolve_next_hhmm_s(hhmm: str, earliest_s: float) -> float:
    """Return the first time at or after `earliest_s` whose time of day is `hhmm`."""
    return float(round(earliest_s + (parse_hhmm_s(hhmm) - earliest_s) % DAY_S))


def resolve_nearest_ddhhmm_s(ddhhmm: str, reference_s: float) -> float:
    return min(_list_candidate_times_s(ddhhmm, reference_s), key=lambda time_s: abs(time_s - reference_s))


def resolve_issue_time_s(ddhhmm: str, as_of_s: float) -> float:
    """Return the latest match up to a day after `as_of_s`, since a replay can contain slightly later messages."""
    return max(time_s for time_s in _list_candidate_times_s(ddhhmm, as_of_s) if time_s <= as_of_s + DAY_S)


def _list_candidate_times_s(ddhhmm: str, reference_s: float) -> list[float]:
    """Return `ddhhmm` in each month that has that day, from two months before `reference_s` to one after."""
    if not (_is_digits(ddhhmm, 6) and "01" <= ddhhmm[:2] <= "31"):
        raise InputError(f"{ddhhmm[:20]!r} is not a day and time as ddhhmm")
    day = int(ddhhmm[:2])
    time_of_day_s = parse_hhmm_s(ddhhmm[2:])
    reference = to_datetime(reference_s)
    months = (divmod(reference.year * 12 + reference.month - 1 + offset, 12) for offset in range(-2, 2))
    return [
        float(calendar.timegm((year, month_index + 1, day, 0, 0, 0)) + time_of_day_s)
        for year, month_index in months
        if day <= calendar.monthrange(year, month_index + 1)[1]
    ]


def _is_digits(text: str, length: int) -> bool:
    return len(text) == length and text.isascii() and text.isdigit()
