"""Completes FAA program revisions.

A revision lists rates for part of a program but replaces the whole regulation, so it must inherit the other periods
from the previous version.
"""

import math
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from sectorcast.domain.regulations import Period, Regulation
from sectorcast.readers.faa.advisories import Advisory
from sectorcast.utils.units import to_datetime

# Each revision can add a period. Beyond this limit, the oldest periods are dropped.
_MAX_PERIODS = 100

# A regulation version, and the advisory that it comes from unless it was read previously.
_Version = tuple[Regulation, Advisory | None]


def complete_revisions(
    advisories: Sequence[Advisory], earlier: Iterable[Regulation] = ()
) -> tuple[list[Regulation], list[str]]:
    """Return each advisory's regulation, extended to its cumulative program period, and notes on assumed rates.

    The regulations are sorted by `known_at`. `earlier` are previously read versions, which are not returned.
    """
    versions: list[_Version] = [(regulation, None) for regulation in earlier]
    versions += [(advisory.regulation, advisory) for advisory in advisories if advisory.regulation]
    periods_by_id: dict[str, tuple[Period, ...]] = {}
    regulations = []
    notes = []
    for regulation, advisory in sorted(versions, key=_get_sort_time_s):
        if advisory and advisory.program_s:
            previous_periods = periods_by_id.get(regulation.id, ())
            regulation, has_assumed_rate = _inherit_periods(regulation, advisory.program_s, previous_periods)
            if has_assumed_rate:
                notes.append(f"{regulation.id}: revises an advisory that was not given; its nearest rate fills in")
        periods_by_id[regulation.id] = () if regulation.cancelled else regulation.periods
        if advisory:
            regulations.append(regulation)
    return regulations, notes


def _get_sort_time_s(version: _Version) -> float:
    """Without `known_at`, a new advisory sorts last and a previously read regulation sorts first."""
    regulation, advisory = version
    if regulation.known_at:
        return regulation.known_at.timestamp()
    return math.inf if advisory else -math.inf


def _inherit_periods(
    revision: Regulation, program_s: tuple[float, float], previous_periods: Sequence[Period]
) -> tuple[Regulation, bool]:
    """Extend `revision` to the interval `program_s`. Also return whether a rate had to be assumed."""
    first, last = revision.periods[0], revision.periods[-1]
    start_s, end_s = program_s
    before = _clip_periods(previous_periods, start_s, first.start.timestamp())
    after = _clip_periods(previous_periods, last.end.timestamp(), end_s)
    assumed = []
    if not before and start_s < first.start.timestamp():
        assumed.append(Period(to_datetime(start_s), first.start, first.rate_per_hour))
    if not after and end_s > last.end.timestamp():
        assumed.append(Period(last.end, to_datetime(end_s), last.rate_per_hour))
    # The next program at an airport can be announced while the current one, with the same id, is still active.
    still_active = []
    new_start_s = min(start_s, first.start.timestamp())
    if revision.known_at and all(period.end.timestamp() <= new_start_s for period in previous_periods):
        still_active = [period for period in previous_periods if period.end > revision.known_at]
    periods = sorted([*still_active, *before, *assumed, *revision.periods, *after], key=lambda period: period.start)
    return replace(revision, periods=tuple(periods[-_MAX_PERIODS:])), bool(assumed)


def _clip_periods(periods: Sequence[Period], start_s: float, end_s: float) -> list[Period]:
    start, end = to_datetime(start_s), to_datetime(end_s)
    return [
        replace(period, start=max(period.start, start), end=min(period.end, end))
        for period in periods
        if max(period.start, start) < min(period.end, end)
    ]
