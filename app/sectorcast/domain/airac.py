"""AIRAC cycles: 28 days each, named YYNN after the year in which they start and their number in that year."""

import re
from datetime import UTC, datetime

from sectorcast.utils.errors import InputError
from sectorcast.utils.units import DAY_S, to_datetime

CYCLE_DURATION_S = 28 * DAY_S
_REFERENCE_CYCLE_START_S = datetime(2016, 1, 7, tzinfo=UTC).timestamp()
_MIN_YEAR = 1970


def format_cycle_name(time_s: float) -> str:
    start = to_datetime(time_s - (time_s - _REFERENCE_CYCLE_START_S) % CYCLE_DURATION_S)
    return f"{start:%y}{(start.timetuple().tm_yday - 1) // 28 + 1:02}"


def parse_cycle_period_s(name: str) -> tuple[float, float]:
    """Return the start and end of a cycle such as `1601`, or of an inclusive range such as `1601-1603`."""
    match = re.fullmatch(r"([0-9]{4})(?:-([0-9]{4}))?", name.strip())
    if not match:
        raise InputError(f"{name[:40]!r} is not an AIRAC cycle such as 1601, or a range such as 1601-1603")
    first_s, last_s = _parse_cycle_start_s(match[1]), _parse_cycle_start_s(match[2] or match[1])
    if last_s < first_s:
        raise InputError(f"AIRAC cycle {match[2]} is before {match[1]}")
    return first_s, last_s + CYCLE_DURATION_S


def _parse_cycle_start_s(name: str) -> float:
    year = (int(name[:2]) - _MIN_YEAR) % 100 + _MIN_YEAR
    year_start_s = datetime(year, 1, 1, tzinfo=UTC).timestamp()
    first_cycle_s = year_start_s + (_REFERENCE_CYCLE_START_S - year_start_s) % CYCLE_DURATION_S
    start_s = first_cycle_s + (int(name[2:]) - 1) * CYCLE_DURATION_S
    if format_cycle_name(start_s) != name:
        raise InputError(f"{year} has no AIRAC cycle {name[2:]}")
    return start_s
