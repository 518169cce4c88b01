"""Converts a TAF's change groups to periods, in the current (3112/3124) and the pre-2008 (311224) time format."""

import re
from typing import NamedTuple

from sectorcast.readers.common.partial_times import resolve_nearest_ddhhmm_s, resolve_next_hhmm_s
from sectorcast.readers.messages.metar_groups import WeatherValues, parse_complete_conditions, parse_groups
from sectorcast.utils.errors import InputError
from sectorcast.utils.units import HOUR_S, MINUTE_S

# For a change group without PROB: TEMPO covers less than half of its period, and BECMG occurs at an unknown time in it.
DEFAULT_CHANGE_PROBABILITY = 0.5
_MAX_VALIDITY_S = 48 * HOUR_S
_MAX_CHANGE_GROUPS = 100
_CHANGE_INDICATOR = re.compile(r"\b(FM ?\d+Z?|BECMG|PROB ?[1-9]0(?: TEMPO| INTER)?|TEMPO|INTER)\b")
_CHANGE_INTERVAL = re.compile(r" ?(\d{4})(?:/(\d{4}))?\b")
# Within the groups of one change indicator, this starts a further period.
_FURTHER_INTERVAL = re.compile(r"(?<=\S)(?= [0-3]\d[0-2]\d/[0-3]\d[0-2]\d\b)")
# US military TAFs end with remarks that have no RMK, and whose times look like visibilities.
_CLOSING_REMARK = re.compile(
    r"\b(?:LAST NO|NO AMDS?|AMD (?:NOT|LTD|\d{4,6})|COR \d{4,6}|LIMITED METWATCH|AUTOMATED SENSOR)\b"
)


class ForecastPeriod(NamedTuple):
    start_s: float
    end_s: float
    # None for prevailing conditions.
    probability: float | None
    values: WeatherValues


def parse_validity(group: str, reference_s: float) -> tuple[float, float]:
    """Return the start and end of a validity group as Unix times, in the month nearest to `reference_s`."""
    start_s = resolve_nearest_ddhhmm_s(group[:4] + "00", reference_s)
    if "/" in group:
        end_s = resolve_nearest_ddhhmm_s(group[5:] + "00", start_s)
    else:
        end_s = resolve_next_hhmm_s(group[4:] + "00", start_s + MINUTE_S)
    if not 0 < end_s - start_s <= _MAX_VALIDITY_S:
        raise InputError(f"the validity {group} does not end within 48 hours after its start")
    return start_s, end_s


def parse_forecast_periods(body: str, start_s: float, end_s: float) -> list[ForecastPeriod]:
    """Return the prevailing periods, which cover `start_s` to `end_s` without gaps, then the temporary periods."""
    if body.split()[:1] == ["CNL"]:
        return [ForecastPeriod(start_s, end_s, None, {})]
    initial_groups, *tokens = _CHANGE_INDICATOR.split(_CLOSING_REMARK.split(body)[0])
    changes = [
        (indicator, period_groups)
        for indicator, groups in zip(tokens[::2], tokens[1::2], strict=True)
        for period_groups in ([groups] if indicator.startswith("FM") else _FURTHER_INTERVAL.split(groups))
    ]
    if (change_count := len(changes)) > _MAX_CHANGE_GROUPS:
        raise InputError(f"the TAF has more than {_MAX_CHANGE_GROUPS} change groups ({change_count})")
    # The start time and the values of each prevailing state.
    states = [(start_s, parse_complete_conditions(initial_groups))]
    temporary_periods = []
    for indicator, groups in changes:
        if indicator.startswith("FM"):
            from_s = _resolve_change_time_s(indicator.strip("FMZ "), start_s)
            # An FM group supersedes a BECMG that has not completed by then.
            states = [state for state in states if state[0] < from_s]
            states.append((from_s, parse_complete_conditions(groups)))
            continue
        period = _parse_temporary_period(indicator, groups, start_s)
        temporary_periods.append(period)
        if indicator == "BECMG":
            previous_start_s, previous_values = states[-1]
            states.append((max(period.end_s, previous_start_s), previous_values | period.values))
    state_ends_s = [from_s for from_s, _ in states[1:]] + [end_s]
    prevailing_periods = [
        ForecastPeriod(from_s, until_s, None, values)
        for (from_s, values), until_s in zip(states, state_ends_s, strict=True)
    ]
    clipped_periods = (
        period._replace(start_s=max(period.start_s, start_s), end_s=min(period.end_s, end_s))
        for period in prevailing_periods + temporary_periods
    )
    return [period for period in clipped_periods if period.start_s < period.end_s]


def _parse_temporary_period(indicator: str, groups: str, validity_start_s: float) -> ForecastPeriod:
    """Parse the `groups` that follow a BECMG, TEMPO, INTER or PROB `indicator`."""
    interval = _CHANGE_INTERVAL.match(groups)
    if interval is None:
        raise InputError(f"{indicator} is not followed by a period; received {groups.strip()[:20]!r}")
    if interval[2]:
        start_digits, end_digits = interval[1] + "00", interval[2] + "00"
    else:
        start_digits, end_digits = interval[1][:2], interval[1][2:]
    start_s = _resolve_change_time_s(start_digits, validity_start_s)
    end_s = _resolve_change_time_s(end_digits, start_s + MINUTE_S)
    if end_s < start_s:
        raise InputError(f"{indicator} {interval[0].strip()} ends before it starts")
    percentage = re.search(r"\d\d", indicator)
    probability = int(percentage[0]) / 100 if percentage else DEFAULT_CHANGE_PROBABILITY
    return ForecastPeriod(start_s, end_s, probability, parse_groups(groups[interval.end() :]))


def _resolve_change_time_s(digits: str, earliest_s: float) -> float:
    """Resolve a time given as ddhhmm, hhmm or hh."""
    if len(digits) == 6:
        return resolve_nearest_ddhhmm_s(digits, earliest_s)
    return resolve_next_hhmm_s(digits.ljust(4, "0"), earliest_s)
