"""Reads the ICAO Doc 4444 flight-plan messages FPL, CHG, DLA, CNL, DEP and ARR."""

import re
from typing import Any

from sectorcast.domain.flight_messages import ATFM_EXEMPT_STATUSES, DatePrecision, FlightMessage
from sectorcast.domain.navdata import Navdata
from sectorcast.domain.packed_routes import pack_route
from sectorcast.readers.common.partial_times import (
    SentTimeResolver,
    parse_duration_min,
    parse_hhmm_s,
    parse_yymmdd_s,
    resolve_next_hhmm_s,
)
from sectorcast.readers.field15 import expand_route
from sectorcast.utils.errors import InputError
from sectorcast.utils.units import DAY_S, HOUR_S

_HHMM = r"(?: ?((?:[01]\d|2[0-3])[0-5]\d|2400))"
# By field number: the pattern, and its description for error messages.
_FIELD_FORMATS = {
    7: (r"([A-Z0-9]{2,8})(?: ?/ ?[A-Z]\d{4})?", "a callsign"),
    8: (r"[IVYZ] ?[A-Z]?", "flight rules and a type of flight, such as IS"),
    9: (r"\d{0,2}([A-Z][A-Z0-9]{1,3}) ?/ ?[A-Z]", "an aircraft type and wake category, such as A320/M"),
    13: (rf"([A-Z0-9]{{4}}){_HHMM}?", "an airport and a time, such as EGLL0930"),
    16: (r"([A-Z0-9]{4})(?: ?(\d\d[0-5]\d))?(?: [A-Z][A-Z0-9]{3})*", "an airport and a flight time, such as LFPG0105"),
    17: (rf"([A-Z0-9]{{4}}){_HHMM}(?: .*)?", "an airport and a time, such as LFPG1035"),
}
_AMENDMENT = re.compile(r"(?:^|-) ?(\d{1,2}) ?/")
_DATE_OF_FLIGHT = re.compile(r"\bDOF ?/ ?([^ -]*)")
# A hyphen may be part of the registration, or the start of field 19.
_REGISTRATION = re.compile(r"\bREG ?/ ?([A-Z0-9]{1,10}(?:-[A-Z0-9]{1,10}\b(?!/))?)")
# The value of an indicator in field 18 extends to the next indicator.
_STATUS = re.compile(r"\bSTS ?/ ?((?:[A-Z]+\b(?! ?/)[ ,]*)+)")
# A time without a date resolves to its first occurrence after the sending time minus this lookback.
_LOOKBACK_S_BY_KIND = {"FPL": 2 * HOUR_S, "DEP": 23 * HOUR_S, "ARR": 23 * HOUR_S}
_DEFAULT_LOOKBACK_S = 4 * HOUR_S
_TIME_ATTRIBUTE_BY_KIND = {"DLA": "new_eobt_s", "DEP": "atot_s", "ARR": "aldt_s"}

# The text of each field, by field number.
Fields = dict[int, str]
# Keyword arguments for `FlightMessage`.
Attributes = dict[str, Any]


def read_icao_message(
    text: str, as_of_s: float, resolve_sent_s: SentTimeResolver, navdata: Navdata
) -> tuple[FlightMessage, tuple[str, ...]]:
    """Return the message and its route warnings. `text` is in upper case and includes the enclosing brackets."""
    kind, fields, plan_fields = _split_fields(" ".join(text.split()))
    (callsign,) = _parse_field(fields, 7)
    adep, departure_hhmm = _parse_field(fields, 13)
    ades = _parse_field(fields, 16 if 16 in fields else 17)[0]
    if not departure_hhmm and kind in ("FPL", "DLA", "DEP"):
        raise InputError(f"the time is missing in {fields[13]!r}", "field 13")
    flight_day_s = _parse_date_of_flight_s(fields)
    sent_s = resolve_sent_s(as_of_s if flight_day_s is None else flight_day_s + DAY_S)
    attributes = _resolve_times(kind, fields, flight_day_s, sent_s, as_of_s)
    if kind == "FPL":
        _parse_field(fields, 8)
        plan_fields = {number: fields[number] for number in (9, 15, 16, 18)}
    elif kind == "CHG":
        attributes |= _read_amended_identity(plan_fields) | _resolve_amended_times(plan_fields, attributes)
    elif kind == "ARR" and (arrival_airport := _parse_field(fields, 17)[0]) not in (ades, "ZZZZ"):
        attributes["new_ades"] = arrival_airport
    attributes |= _read_plan_attributes(plan_fields)
    warnings: tuple[str, ...] = ()
    if 15 in plan_fields:
        route_adep, route_ades = attributes.get("new_adep", adep), attributes.get("new_ades", ades)
        route = expand_route(plan_fields[15], route_adep, route_ades, navdata)
        attributes["route"] = pack_route(route.points)
        warnings = route.warnings
        if kind == "FPL":
            attributes["eet_min"] = attributes["eet_min"] or route.eet_min
    return FlightMessage(kind, callsign, adep, ades, known_s=sent_s, cancels=kind == "CNL", **attributes), warnings


def _split_fields(text: str) -> tuple[str, Fields, Fields]:
    """Return the message kind, its fields, and the amendments in field 22 of a CHG."""
    if not text.endswith(")"):
        raise InputError(f"the message ends in {text[-20:]!r} with no closing bracket; it may be truncated")
    body = text[1:-1].strip()
    kind = body[:3]
    amendments: Fields = {}
    if kind == "CHG":
        body, *tokens = _AMENDMENT.split(body)
        amendments = {int(number): value.strip() for number, value in zip(tokens[::2], tokens[1::2], strict=True)}
        if not amendments:
            raise InputError("expected at least one amendment, such as 15/N0450F350 DCT", "field 22")
    values = [value.strip() for value in body.split("-")[1:]]
    field_numbers: tuple[int, ...] = (7, 8, 9, 10, 13, 15, 16) if kind == "FPL" else (7, 13, 16)
    if kind == "ARR":
        # Field 16 is present only after a diversion.
        is_diverted = len(values) > 3 and re.fullmatch(_FIELD_FORMATS[17][0], values[3])
        field_numbers = (7, 13, 16, 17) if is_diverted else (7, 13, 17)
    if len(values) < len(field_numbers):
        raise InputError(f"{kind} needs the fields {', '.join(map(str, field_numbers))}; received {len(values)} fields")
    fields = dict(zip(field_numbers, values, strict=False))
    # The standard forbids hyphens in remarks, but they are common.
    fields[18] = "-".join(values[len(field_numbers) :])
    return kind, fields, amendments


def _parse_field(fields: Fields, number: int) -> tuple[str, ...]:
    """Validate a field and return the groups of its pattern, with "" for an absent optional group."""
    pattern, description = _FIELD_FORMATS[number]
    if not (match := re.fullmatch(pattern, fields[number], re.ASCII)):
        raise InputError(f"{fields[number][:30]!r} is not {description}", f"field {number}")
    return match.groups("")


def _parse_date_of_flight_s(fields: Fields) -> float | None:
    match = _DATE_OF_FLIGHT.search(fields.get(18, ""))
    return parse_yymmdd_s(match[1], "DOF") if match else None


def _resolve_times(
    kind: str, fields: Fields, flight_day_s: float | None, sent_s: float | None, as_of_s: float
) -> Attributes:
    """Resolve the hhmm times of a message to Unix times. `flight_day_s` is the start of the date of flight (DOF)."""
    departure_hhmm = _parse_field(fields, 13)[1]
    hhmm = _parse_field(fields, 17)[1] if kind == "ARR" else departure_hhmm
    reference_s = sent_s or as_of_s
    if not hhmm:
        return {"departs_near_s": reference_s if flight_day_s is None else flight_day_s + DAY_S / 2}
    is_actual_time = kind in ("DEP", "ARR")
    lookback_s = _LOOKBACK_S_BY_KIND.get(kind, _DEFAULT_LOOKBACK_S) if sent_s or is_actual_time else 12 * HOUR_S
    time_s = resolve_next_hhmm_s(hhmm, reference_s - lookback_s)
    precision: DatePrecision = "exact" if sent_s or kind == "FPL" else "guessed"
    if flight_day_s is not None and not (is_actual_time and sent_s):
        time_on_flight_day_s = flight_day_s + parse_hhmm_s(hhmm)
        # The new EOBT of a DLA cannot be long before its sending time, so it may fall on the day after the DOF.
        is_delayed_past_midnight = kind == "DLA" and sent_s and time_s == time_on_flight_day_s + DAY_S
        if kind == "ARR" and departure_hhmm:
            time_s = resolve_next_hhmm_s(hhmm, flight_day_s + parse_hhmm_s(departure_hhmm))
            precision = "exact"
        elif not is_delayed_past_midnight:
            time_s = time_on_flight_day_s
            precision = "exact" if kind == "FPL" else "flight_day"
    times = {_TIME_ATTRIBUTE_BY_KIND.get(kind, "eobt_s"): time_s, "departs_near_s": time_s, "dating": precision}
    if kind == "ARR" and departure_hhmm:
        times["eobt_s"] = times["departs_near_s"] = resolve_next_hhmm_s(departure_hhmm, time_s - DAY_S)
    return times


def _read_amended_identity(amendments: Fields) -> Attributes:
    names = {7: "new_callsign", 13: "new_adep", 16: "new_ades"}
    return {name: _parse_field(amendments, number)[0] for number, name in names.items() if number in amendments}


def _resolve_amended_times(amendments: Fields, times: Attributes) -> Attributes:
    """Return the updates to `times`, a result of `_resolve_times`, for a CHG that amends the EOBT or the DOF."""
    new_hhmm = _parse_field(amendments, 13)[1] if 13 in amendments else ""
    new_day_s = _parse_date_of_flight_s(amendments)
    eobt_s = times.get("eobt_s")
    is_date_guessed = times.get("dating") == "guessed"
    if new_day_s is None:
        if not new_hhmm:
            return {}
        lookback_s = _DEFAULT_LOOKBACK_S if eobt_s else 12 * HOUR_S
        new_eobt_s = resolve_next_hhmm_s(new_hhmm, times["departs_near_s"] - lookback_s)
        return {} if is_date_guessed and new_eobt_s == eobt_s else {"new_eobt_s": new_eobt_s}
    if eobt_s is None:
        return {"new_eobt_s": new_day_s + parse_hhmm_s(new_hhmm)} if new_hhmm else {}
    new_eobt_s = new_day_s + (parse_hhmm_s(new_hhmm) if new_hhmm else eobt_s % DAY_S)
    if not is_date_guessed:
        return {"new_eobt_s": new_eobt_s} if new_hhmm or new_eobt_s != eobt_s else {}
    # The new DOF estimates the day of the old EOBT better than `as_of_s` does, unless they differ by several days.
    offset_days = (new_eobt_s + _DEFAULT_LOOKBACK_S - eobt_s) // DAY_S
    old_eobt_s = eobt_s + offset_days * DAY_S if abs(offset_days) == 1 else eobt_s
    return {"eobt_s": old_eobt_s, "new_eobt_s": new_eobt_s, "departs_near_s": new_eobt_s}


def _read_plan_attributes(fields: Fields) -> Attributes:
    attributes: Attributes = {}
    if 9 in fields and (aircraft_type := _parse_field(fields, 9)[0]) != "ZZZZ":
        attributes["aircraft_type"] = aircraft_type
    if 16 in fields:
        attributes["eet_min"] = parse_duration_min(_parse_field(fields, 16)[1], "eet_min", "field 16") or None
    if match := _REGISTRATION.search(fields.get(18, "")):
        attributes["registration"] = match[1]
    statuses = re.findall(r"[A-Z]+", " ".join(_STATUS.findall(fields.get(18, ""))))
    attributes["atfm_exempt"] = not ATFM_EXEMPT_STATUSES.isdisjoint(statuses)
    return attributes
