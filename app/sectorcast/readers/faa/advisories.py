"""Reads FAA advisories: ground delay programs (GDP), ground stops (GS) and airspace flow programs (AFP)."""

import re
from collections import defaultdict
from dataclasses import dataclass

from sectorcast.domain.regulations import Location, Period, Regulation, StatedDelay
from sectorcast.readers.common.partial_times import compute_day_start_s, parse_hhmm_s, resolve_nearest_ddhhmm_s
from sectorcast.readers.faa.departure_scope import find_icao_code, read_departure_scope
from sectorcast.readers.faa.included_flights import read_included_flights
from sectorcast.utils.errors import InputError
from sectorcast.utils.units import DAY_S, HOUR_S, MINUTE_S, to_datetime

_KIND_BY_PROGRAM = {"GDP": "ground_delay_program", "GS": "ground_stop", "AFP": "airspace_flow_program"}
_TITLE_PATTERNS = {
    "GDP": r"\b(GROUND DELAY PROGRAM|GDP)\b",
    "GS": r"\b(GROUND STOP|GS)\b",
    "AFP": r"\b(AIRSPACE FLOW PROGRAM|AFP)\b",
}
# The label of the period that the rates apply to. It also identifies the program type if there is no title.
_PERIOD_LABELS = {"GS": "GROUND STOP PERIOD", "GDP": "ARRIVALS ESTIMATED FOR", "AFP": "ENTRY ESTIMATED FOR"}
_CUMULATIVE_PERIOD_LABEL = "CUMULATIVE PROGRAM PERIOD"
_ADDITIONAL_FACILITY_LABELS = ("ADDITIONAL DEP FACILITIES INCLUDED", "CANADIAN DEP ARPTS INCLUDED")
_GROUND_STOP_DELAYS_LABEL = "NEW TOTAL, MAXIMUM, AVERAGE DELAYS"
_LABELS = (
    *_PERIOD_LABELS.values(),
    *(f"{program} CNX PERIOD" for program in _KIND_BY_PROGRAM),
    *("MESSAGE", "EVENT TIME", "CTL ELEMENT", "DESTINATION AIRPORT", "ELEMENT TYPE", "ALTITUDES INCLUDED", "ADL TIME"),
    *("COMPRESSION PERIOD", _CUMULATIVE_PERIOD_LABEL, "PROGRAM RATE", "FLT INCL", "DEP SCOPE", "MAXIMUM DELAY"),
    *("DEP FACILITIES INCLUDED", *_ADDITIONAL_FACILITY_LABELS),
    *("EXEMPT DEP FACILITIES", "DELAY ASSIGNMENT TABLE APPLIES TO", "PREVIOUS TOTAL, MAXIMUM, AVERAGE DELAYS"),
    *(_GROUND_STOP_DELAYS_LABEL, "AVERAGE DELAY", "IMPACTING CONDITION", "COMMENTS", "EFFECTIVE TIME"),
)
_LABEL = re.compile(r"\b(" + "|".join(label.replace(" ", r"\s+") for label in _LABELS) + r")\s*:")
_SIGNATURE = re.compile(r"(?<![\d/])(\d\d)/(\d\d)/(\d\d)\s+(\d\d):(\d\d)\b")
_HEADER_DATE = re.compile(r"\b(\d\d)/(\d\d)/(\d{4})\b")
_PERIOD = re.compile(r"(\d\d?)/(\d{4})Z? ?[-\u2013] ?(?:(\d\d?)/)?(\d{4})Z?(?!\d)")
_MAX_PROGRAM_DURATION_S = 3 * DAY_S


@dataclass(frozen=True)
class Advisory:
    """One parsed advisory. It is stored as JSON, so its field names are part of the database format."""

    kind: str
    # None for a proposal. The periods cover only the hours that this advisory gives rates for.
    regulation: Regulation | None = None
    # The start and end of the cumulative program period, which includes the hours set by previous advisories.
    program_s: tuple[float, float] | None = None
    notes: tuple[str, ...] = ()


def read_advisory(text: str, as_of_s: float, airspace: str | None) -> Advisory:
    """Parse one advisory.

    Args:
        as_of_s: Unix time that supplies the month if the advisory has no date.
        airspace: Name of the airspace that contains the flow constrained area of an AFP as a sector.
    """
    text = text.upper()
    title, fields = _split_fields(text)
    program = _detect_program_type(title, fields)
    element = _find_control_element(title, fields)
    if "PROPOSED" in title or re.search(r"\bANTICIPATED\s", text.partition("COMMENTS")[0]):
        return Advisory("proposal", notes=(f"{program} {element}: a proposal, which is not in force",))
    location = _resolve_location(program, element, airspace)
    regulation_id = f"{program}-{location.arrivals or element}"
    issued_s, reference_s = _read_issue_time_s(text, title, as_of_s)
    known_at = None if issued_s is None else to_datetime(issued_s)
    if f"{program} CNX PERIOD" in fields or re.search(r"\b(CNX|CANCEL)", title):
        cancellation = Regulation(regulation_id, location, cancelled=True, known_at=known_at)
        return Advisory(f"{_KIND_BY_PROGRAM[program]}_cancellation", cancellation)

    start_s, end_s = _parse_interval_s(fields, _select_period_label(program, fields), reference_s)
    rates = [0.0] if program == "GS" else _parse_hourly_rates(fields)
    scope = read_departure_scope(
        fields.get("DEP SCOPE") or fields.get("DEP FACILITIES INCLUDED", ""),
        " ".join(fields.get(label, "") for label in _ADDITIONAL_FACILITY_LABELS),
        fields.get("EXEMPT DEP FACILITIES", ""),
        includes_canada="CNDN" in fields.get("FLT INCL", ""),
    )
    flows, unknown_flows = read_included_flights(fields.get("FLT INCL", ""))
    notes = scope.notes
    if unknown_flows:
        notes.append(f"it holds only {unknown_flows[:60]!r}, which cannot be applied: it is kept without effect")
    floor_fl, ceiling_fl = _parse_level_band(fields)
    regulation = Regulation(
        id=regulation_id,
        location=location,
        periods=_build_hourly_periods(rates, start_s, end_s),
        reason=fields.get("IMPACTING CONDITION") or None,
        floor_fl=floor_fl,
        ceiling_fl=ceiling_fl,
        exempt_departures=scope.exempt_departures,
        exempt_beyond_nm=scope.exempt_beyond_nm,
        only_departures=scope.only_departures,
        included_departures=scope.included_departures,
        flows=flows,
        unknown_flows=unknown_flows,
        stated_delay=_parse_stated_delay(fields),
        by_takeoff=program == "GS",
        known_at=known_at,
    )
    has_cumulative_period = program != "GS" and _CUMULATIVE_PERIOD_LABEL in fields
    program_s = _parse_interval_s(fields, _CUMULATIVE_PERIOD_LABEL, reference_s) if has_cumulative_period else None
    prefixed_notes = tuple(f"{regulation_id}: {note}" for note in notes)
    return Advisory(_KIND_BY_PROGRAM[program], regulation, program_s, prefixed_notes)


def _split_fields(text: str) -> tuple[str, dict[str, str]]:
    """Return the text before the first label, and the value of each label that precedes COMMENTS."""
    title, *tokens = _LABEL.split(text)
    words_by_label: dict[str, list[str]] = defaultdict(list)
    for label, value in zip(tokens[::2], tokens[1::2], strict=True):
        label = " ".join(label.split())
        if label == "COMMENTS":
            break
        # A following line with a colon starts a field that is not in `_LABELS`.
        words_by_label[label] += re.split(r"\n[^\n]*:", value.lstrip(), maxsplit=1)[0].split()
    return " ".join(title.split()), {label: " ".join(words) for label, words in words_by_label.items()}


def _detect_program_type(title: str, fields: dict[str, str]) -> str:
    if "COMPRESSION PERIOD" in fields:
        raise InputError("a compression moves slots within a program and changes no rate")
    programs = [name for name, label in _PERIOD_LABELS.items() if label in fields or f"{name} CNX PERIOD" in fields]
    programs = programs or [name for name, pattern in _TITLE_PATTERNS.items() if re.search(pattern, title)]
    if not programs:
        raise InputError(
            f"the advisory is not a ground delay program, ground stop or airspace flow program (title: {title[:80]!r})"
        )
    return programs[0]


def _find_control_element(title: str, fields: dict[str, str]) -> str:
    match = re.match(r"\w{1,20}", fields.get("CTL ELEMENT") or fields.get("DESTINATION AIRPORT", ""))
    match = match or re.search(r"\b\w{3,4}(?=/C?Z)|\bFCA\w{1,17}", title)
    if match is None:
        raise InputError("missing", "CTL ELEMENT")
    return match[0]


def _resolve_location(program: str, element: str, airspace: str | None) -> Location:
    if program == "AFP":
        if not airspace:
            raise InputError(f"name the airspace that has the flow constrained area {element} as a sector", "airspace")
        return Location(airspace=airspace, sector=element)
    if (airport := find_icao_code(element)) is None:
        raise InputError(f"{element!r} is not a known airport", "CTL ELEMENT")
    return Location(arrivals=airport)


def _read_issue_time_s(text: str, title: str, as_of_s: float) -> tuple[float | None, float]:
    """Return the signature time or else the effective time, if any, and a reference time that supplies the month."""
    if signatures := _SIGNATURE.findall(text):
        year, month, day, hour, minute = signatures[-1]
        signed_s = compute_day_start_s(int(year), int(month), int(day)) + parse_hhmm_s(hour + minute)
        return signed_s, signed_s
    date = _HEADER_DATE.search(title)
    reference_s = compute_day_start_s(int(date[3]), int(date[1]), int(date[2])) if date else as_of_s
    effective_time = re.search(r"EFFECTIVE\s+TIME:\s*(\d{6})", text)
    effective_s = resolve_nearest_ddhhmm_s(effective_time[1], reference_s) if effective_time else None
    return effective_s, reference_s


def _select_period_label(program: str, fields: dict[str, str]) -> str:
    """Return the label of the field with the period that the rates apply to."""
    label = _PERIOD_LABELS[program]
    fallback_label = "EVENT TIME" if program == "GS" else _CUMULATIVE_PERIOD_LABEL
    return fallback_label if label not in fields and fallback_label in fields else label


def _parse_interval_s(fields: dict[str, str], label: str, reference_s: float) -> tuple[float, float]:
    text = fields.get(label, "")
    match = _PERIOD.match(text)
    if match is None:
        raise InputError(f"expected a period such as 01/1600Z - 01/2259Z; received {text[:40]!r}", label)
    start_day, start_hhmm, end_day, end_hhmm = match.groups()
    start_s = resolve_nearest_ddhhmm_s(start_day.zfill(2) + start_hhmm, reference_s)
    end_s = resolve_nearest_ddhhmm_s((end_day or start_day).zfill(2) + end_hhmm, start_s)
    if end_day is None and end_s < start_s:
        end_s += DAY_S
    # The end of a program is inclusive: 2259 means until 2300.
    if label not in ("GROUND STOP PERIOD", "EVENT TIME") and int(end_hhmm[2:]) % 15 == 14:
        end_s += MINUTE_S
    if not 0 < end_s - start_s <= _MAX_PROGRAM_DURATION_S:
        raise InputError(f"{match[0]!r} does not end within 3 days after its start", label)
    return start_s, end_s


def _parse_hourly_rates(fields: dict[str, str]) -> list[float]:
    text = fields.get("PROGRAM RATE", "")
    if not re.fullmatch(r"\d{1,3}(?: ?/ ?\d{1,3})*", text):
        raise InputError(f"expected hourly rates such as 30/32/36; received {text[:40]!r}", "PROGRAM RATE")
    return [float(rate) for rate in text.split("/")]


def _build_hourly_periods(rates: list[float], start_s: float, end_s: float) -> tuple[Period, ...]:
    """Each rate applies to one clock hour, so the first may last only minutes. The last applies until `end_s`."""
    rate_changes = [
        (max(start_s, (start_s // HOUR_S + hour) * HOUR_S), rate)
        for hour, rate in enumerate(rates)
        if hour == 0 or rate != rates[hour - 1]
    ]
    rate_changes = [(from_s, rate) for from_s, rate in rate_changes if from_s < end_s]
    period_ends_s = [from_s for from_s, _ in rate_changes[1:]] + [end_s]
    return tuple(
        Period(to_datetime(from_s), to_datetime(until_s), rate)
        for (from_s, rate), until_s in zip(rate_changes, period_ends_s, strict=True)
    )


def _parse_stated_delay(fields: dict[str, str]) -> StatedDelay | None:
    """Return None if the advisory has no readable average delay. A maximum below the average is dropped."""
    delays = re.match(r"\d+ ?/ ?(\d+) ?/ ?(\d+)", fields.get(_GROUND_STOP_DELAYS_LABEL, ""))
    texts = delays.groups() if delays else (fields.get("MAXIMUM DELAY", ""), fields.get("AVERAGE DELAY", ""))
    max_match, mean_match = (re.match(r"[0-9]{1,4}(?:\.[0-9]+)?\b", text) for text in texts)
    if mean_match is None:
        return None
    mean_min = float(mean_match[0])
    return StatedDelay(mean_min, float(max_match[0]) if max_match and float(max_match[0]) >= mean_min else None)


def _parse_level_band(fields: dict[str, str]) -> tuple[float | None, float | None]:
    """Return `floor_fl` and `ceiling_fl`."""
    text = fields.get("ALTITUDES INCLUDED")
    if text is None:
        return None, None
    band = re.match(r"(?:SFC|FL ?(\d{1,3})) TO FL ?(\d{1,3})\b", text)
    if band is None or int(band[2]) < int(band[1] or 0):
        raise InputError(f"expected a level band such as FL180 TO FL600; received {text[:40]!r}", "ALTITUDES INCLUDED")
    floor_fl = float(band[1]) if band[1] else None
    # The top level of an advisory is inclusive, and `ceiling_fl` is exclusive.
    return floor_fl, float(band[2]) + 1
