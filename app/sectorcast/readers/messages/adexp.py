"""Reads the Network Manager's flight-plan and ATFM slot messages in ADEXP format."""

import re
from typing import Any

from sectorcast.domain.flight_messages import ATFM_EXEMPT_STATUSES, SLOT_KINDS, FlightMessage
from sectorcast.domain.navdata import Navdata
from sectorcast.domain.packed_routes import pack_route
from sectorcast.readers.common.partial_times import (
    SentTimeResolver,
    parse_duration_min,
    parse_hhmm_s,
    parse_yymmdd_s,
    resolve_issue_time_s,
    resolve_next_hhmm_s,
)
from sectorcast.readers.field15 import expand_route
from sectorcast.readers.messages.adexp_parser import AdexpMessage, parse_adexp
from sectorcast.utils.errors import InputError
from sectorcast.utils.units import DAY_S, HOUR_S, to_datetime

_TITLES = ("IFPL", "ICHG", "IDLA", "ICNL", "IDEP", "IARR", *SLOT_KINDS)
# A flight can take off before its EOBT. A take-off time up to this much earlier is not moved to the next day.
_MAX_EARLY_TAKEOFF_S = 2 * HOUR_S
_HHMM_FORMAT = r"(?:[01]\d|2[0-3])[0-5]\d|2400", "a time as hhmm"
# By keyword: the pattern, and its description for error messages.
_FIELD_FORMATS = {
    "IFPLID": (r"[A-Z0-9]{1,20}", "a flight plan id"),
    "ARCID": (r"[A-Z0-9]{2,8}", "a callsign"),
    "ARCTYP": (r"[A-Z0-9]{2,4}", "an aircraft type"),
    "TIMESTAMP": (r"\d{10}[0-5]\d", "a time as yymmddhhmmss"),
    "FILTIM": (r"\d{6}", "a time as ddhhmm"),
    **dict.fromkeys(("ADEP", "ADES", "ADARR", "ADESOLD"), (r"[A-Z0-9]{4}", "an ICAO airport code")),
    **dict.fromkeys(("EOBD", "CTOD", "ADD", "ADA"), (r"\d{6}", "a date as yymmdd")),
    **dict.fromkeys(("EOBT", "CTOT", "NEWCTOT", "ATD", "ATA"), _HHMM_FORMAT),
    **dict.fromkeys(("TAXITIME", "TTLEET"), (r"\d\d[0-5]\d", "a duration as hhmm")),
}


def read_adexp_message(
    text: str, as_of_s: float, resolve_sent_s: SentTimeResolver, navdata: Navdata
) -> tuple[FlightMessage, tuple[str, ...]]:
    """Return the message and its route warnings. `resolve_sent_s` is used if it has no TIMESTAMP or FILTIM."""
    message = parse_adexp(text)
    if message.title not in _TITLES:
        raise InputError(f"{message.title[:20]!r} is not one of {', '.join(_TITLES)}", "TITLE")
    kind = message.title[-3:]
    eobd = _get_optional_field(message, "EOBD")
    reference_s = parse_yymmdd_s(eobd, "EOBD") + DAY_S if eobd else as_of_s
    known_s = _read_filing_time_s(message, reference_s) or resolve_sent_s(reference_s)
    eobt_s = _read_time_s(message, "EOBT", "EOBD", (known_s or as_of_s) - 12 * HOUR_S)
    callsign, adep, ades = (_get_required_field(message, keyword) for keyword in ("ARCID", "ADEP", "ADES"))
    attributes: dict[str, Any] = {"eobt_s": eobt_s, "cancels": kind == "CNL"}
    warnings: tuple[str, ...] = ()
    if kind in SLOT_KINDS:
        attributes |= _read_slot_attributes(message, eobt_s)
    elif kind == "DEP":
        attributes["atot_s"] = _read_event_time_s(message, "ATD", "ADD", eobt_s, _MAX_EARLY_TAKEOFF_S)
    elif kind == "ARR":
        attributes["aldt_s"] = _read_event_time_s(message, "ATA", "ADA", eobt_s, 0)
        if (arrival_airport := _get_optional_field(message, "ADARR")) not in (ades, "ZZZZ"):
            attributes["new_ades"] = arrival_airport
    elif kind != "CNL":
        plan_attributes, warnings = _read_plan_attributes(message, adep, ades, navdata)
        attributes |= plan_attributes
        if kind != "FPL":
            # ICHG and IDLA restate the updated plan, so they do not give the previous EOBT.
            attributes |= {"eobt_s": None if kind == "DLA" else eobt_s, "new_eobt_s": eobt_s, "new_ades": ades}
            ades = _get_optional_field(message, "ADESOLD") or ades
    plan_id = _get_optional_field(message, "IFPLID")
    return FlightMessage(kind, callsign, adep, ades, eobt_s, plan_id, known_s, **attributes), warnings


def _read_plan_attributes(
    message: AdexpMessage, adep: str, ades: str, navdata: Navdata
) -> tuple[dict[str, Any], tuple[str, ...]]:
    aircraft_type = _get_optional_field(message, "ARCTYP")
    attributes: dict[str, Any] = {
        "aircraft_type": None if aircraft_type == "ZZZZ" else aircraft_type,
        "registration": (message.get_value("REG") or "").partition(" ")[0][:20] or None,
        "eet_min": parse_duration_min(_get_optional_field(message, "TTLEET"), "eet_min", "TTLEET") or None,
        "atfm_exempt": not ATFM_EXEMPT_STATUSES.isdisjoint(" ".join(message.get_values("STS")).split()),
    }
    if not (route_text := message.get_value("ROUTE")):
        return attributes, ()
    route = expand_route(route_text, adep, ades, navdata)
    attributes["route"] = pack_route(route.points)
    attributes["eet_min"] = attributes["eet_min"] or route.eet_min
    return attributes, route.warnings


def _read_slot_attributes(message: AdexpMessage, eobt_s: float) -> dict[str, Any]:
    remarks = " ".join(message.get_values("REASON") + message.get_values("COMMENT"))
    attributes: dict[str, Any] = {
        "taxi_min": parse_duration_min(_get_optional_field(message, "TAXITIME"), "taxi_min", "TAXITIME"),
        "regulations": tuple(filter(None, message.get_values("REGUL"))),
        "cause": next(iter(message.get_values("REGCAUSE")), remarks) or None,
        "cancels": message.title == "SLC" and bool(re.search(r"FLIGHT (PLAN )?CANCEL", remarks)),
    }
    if message.title in ("SAM", "SRM"):
        keyword = "NEWCTOT" if message.title == "SRM" or message.get_value("NEWCTOT") else "CTOT"
        attributes["ctot_s"] = _read_event_time_s(message, keyword, "CTOD", eobt_s, _MAX_EARLY_TAKEOFF_S)
    return attributes


def _get_optional_field(message: AdexpMessage, keyword: str) -> str | None:
    value = message.get_value(keyword)
    pattern, description = _FIELD_FORMATS[keyword]
    if value is not None and not re.fullmatch(pattern, value, re.ASCII):
        raise InputError(f"{value[:30]!r} is not {description}", keyword)
    return value


def _get_required_field(message: AdexpMessage, keyword: str) -> str:
    if (value := _get_optional_field(message, keyword)) is None:
        raise InputError("missing", keyword)
    return value


def _read_time_s(message: AdexpMessage, time_keyword: str, date_keyword: str, earliest_s: float) -> float:
    """Combine a time field with its date field. Without a date, return the first such time from `earliest_s`."""
    hhmm = _get_required_field(message, time_keyword)
    if date := _get_optional_field(message, date_keyword):
        return parse_yymmdd_s(date, date_keyword) + parse_hhmm_s(hhmm)
    return resolve_next_hhmm_s(hhmm, earliest_s)


def _read_event_time_s(
    message: AdexpMessage, time_keyword: str, date_keyword: str, eobt_s: float, max_early_s: float
) -> float:
    """Read a take-off or landing time, and check that it is close to `eobt_s`."""
    time_s = _read_time_s(message, time_keyword, date_keyword, eobt_s - max_early_s)
    if not eobt_s - DAY_S < time_s < eobt_s + 2 * DAY_S:
        raise InputError(
            f"{to_datetime(time_s):%Y-%m-%dT%H:%MZ} must be less than one day before and two days after "
            f"the EOBT ({to_datetime(eobt_s):%Y-%m-%dT%H:%MZ})",
            date_keyword,
        )
    return time_s


def _read_filing_time_s(message: AdexpMessage, reference_s: float) -> float | None:
    """Return TIMESTAMP, or else FILTIM, whose month comes from `reference_s`."""
    if timestamp := _get_optional_field(message, "TIMESTAMP"):
        return parse_yymmdd_s(timestamp[:6], "TIMESTAMP") + parse_hhmm_s(timestamp[6:10]) + int(timestamp[10:])
    filing_time = _get_optional_field(message, "FILTIM")
    return resolve_issue_time_s(filing_time, reference_s) if filing_time else None
