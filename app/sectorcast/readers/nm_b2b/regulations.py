"""Reads the Network Manager's regulation list: the XML reply of its B2B service, with or without a SOAP envelope."""

import itertools
import re
from datetime import datetime
from typing import NamedTuple
from xml.etree.ElementTree import Element

from sectorcast.domain.airports import UNKNOWN_AIRPORT, get_airports
from sectorcast.domain.flows import Flows
from sectorcast.domain.regulations import Location, Period, Regulation, StatedDelay
from sectorcast.readers.nm_b2b.elements import (
    get_text,
    is_true,
    parse_duration_min,
    parse_flight_level,
    parse_interval,
    parse_optional_time,
    parse_reply,
    parse_whole_number,
)
from sectorcast.readers.nm_b2b.volume_description import (
    AmbiguousDescriptionError,
    check_aerodrome_description,
    read_airspace_flows,
)
from sectorcast.utils.errors import InputError

# Only departures from the Network Manager's ATFM area, and from the FIRs adjacent to it, are issued slots.
_ATFM_AREA_AIRPORTS = (
    *("BI*", "BK*", "E*", "GC*", "GE*", "GM*", "L*", "UB*", "UD*", "UG*", "UK*"),
    *("DA*", "DT*", "HE*", "OL*", "UM*"),
)
_MAX_NO_DELAY_WINDOW_MIN = 120
_MAX_STATED_DELAY_MIN = 10_000
_MAX_CONSTRAINTS = 200
_MAX_RATE_PER_HOUR = 3600


class _Constraint(NamedTuple):
    start: datetime
    end: datetime
    rate_per_hour: float
    # Whether all flights are moved to the end of the constraint's period.
    shifts_flights: bool


def parse_regulation_list(xml: str | bytes) -> tuple[list[Element], datetime | None]:
    """Return the `<item>` element of each regulation, with namespaces removed, and the reply's `sendTime`."""
    root = parse_reply(xml)
    regulations = next(root.iter("regulations"), None)
    if regulations is None:
        raise InputError(f"the XML is not a regulation list: <{root.tag[:40]}> contains no <regulations>")
    return regulations.findall("item"), parse_optional_time(root, ".//sendTime")


def get_regulation_id(item: Element) -> str | None:
    return get_text(item, "regulationId")[:200] or None


def read_regulation(item: Element, sent_at: datetime | None, airspace: str | None) -> tuple[Regulation, list[str]]:
    """Return the regulation in one `<item>`, and notes on the parts that could not be applied.

    `sent_at` is used as `known_at` if the item has no update time. `airspace` names the airspace of regulated sectors.
    """
    regulation_id = get_regulation_id(item)
    if regulation_id is None:
        raise InputError("missing", "regulationId")
    location, notes = _read_location(item, airspace)
    is_cancelled = get_text(item, "regulationState").upper() in ("CANCELLED", "CANCELLING")
    constraints = _read_constraints(item, "initialConstraints", "normalRate", "pendingRate")
    notes += _describe_exceptional_constraints(item)
    flows, unknown_flows = _read_flows(item, location)
    if unknown_flows:
        notes.append(f"its flows cannot be read from {unknown_flows[:60]!r}: it is kept without effect")
    is_cherry_picked = is_true(item, "measureCherryPicked")
    if is_cherry_picked:
        notes.append("it applies to selected flights, which the list does not name: only their issued slots apply")
    floor_fl, ceiling_fl = (
        parse_flight_level(item, "location/flightLevels/min"),
        parse_flight_level(item, "location/flightLevels/max"),
    )
    if floor_fl is not None and ceiling_fl is not None and ceiling_fl <= floor_fl:
        raise InputError(f"max (FL{ceiling_fl:g}) must be above min (FL{floor_fl:g})", "flightLevels")
    regulation = Regulation(
        id=regulation_id,
        location=location,
        periods=_build_periods(item, constraints),
        reason=get_text(item, "reason") or None,
        cancelled=is_cancelled,
        floor_fl=floor_fl,
        ceiling_fl=ceiling_fl,
        known_at=parse_optional_time(item, "lastUpdate/eventTime") or sent_at,
        only_departures=_ATFM_AREA_AIRPORTS,
        flows=flows,
        only_flights=() if is_cherry_picked else None,
        traffic_volume=(get_text(item, "location/id")[:200] or None) if location.sector else None,
        unknown_flows=unknown_flows,
        stated_delay=_read_stated_delay(item),
        no_delay_window_min=_read_no_delay_window_min(item),
    )
    return regulation, [] if is_cancelled else [f"{regulation_id}: {note}" for note in notes]


def _read_location(item: Element, airspace: str | None) -> tuple[Location, list[str]]:
    references = (element for element in item.iterfind("location/*") if element.tag.startswith("referenceLocation"))
    reference = next(references, Element("none"))
    location_type = get_text(reference, "type").upper()
    location_id = get_text(reference, "id")[:200]
    if not location_id:
        raise InputError("missing; include this field in the B2B request", "location")
    if location_type == "AIRSPACE":
        if not airspace:
            raise InputError(f"name the airspace that has {location_id} as a sector", "airspace")
        return Location(airspace=airspace, sector=location_id), []
    if location_type in ("PUBLISHED_POINT", "DBE_POINT"):
        return Location(fix=location_id), []
    if location_type not in ("AERODROME", "AERODROME_SET"):
        raise InputError(f"the type {location_type[:40]!r} is not an airspace, aerodrome or point", "location")
    notes = []
    airport = location_id.partition("/")[0].upper()
    if location_type == "AERODROME_SET":
        if len(airport) != 4 or get_airports().find_index(airport) == UNKNOWN_AIRPORT:
            raise InputError(f"the list does not identify the aerodromes in the set {location_id}", "location")
        notes.append(f"of the aerodrome set {location_id} only {airport} is regulated here")
    has_arrivals, has_departures = _detect_aerodrome_roles(item)
    if has_arrivals == has_departures:
        notes.append("it is not for arrivals or departures alone, and is applied to arrivals")
    return Location(departures=airport) if has_departures and not has_arrivals else Location(arrivals=airport), notes


def _read_flows(item: Element, location: Location) -> tuple[Flows | None, str | None]:
    """Return `flows` and `unknown_flows`. The list describes a traffic volume's flows only in free text."""
    description = get_text(item, "location/description")
    # A rerouting or level-capping scenario closes its location to one flow, whatever its description says.
    if any("SCEN" in (set_id.text or "") for set_id in item.iterfind("location/setIds/item")):
        return None, description[:200] or "a scenario without a description"
    try:
        if location.sector or location.fix:
            return read_airspace_flows(description), None
        check_aerodrome_description(description)
    except AmbiguousDescriptionError:
        return None, description[:200]
    return None, None


def _describe_exceptional_constraints(item: Element) -> list[str]:
    notes = []
    for constraint in item.iterfind("initialConstraints//exceptionalConstraint"):
        if get_text(constraint, "runwayVisualRange"):
            notes.append("its minimum runway visual range is not applied, because the flights' minima are not known")
        if is_true(constraint, "fcmMandatory"):
            notes.append("it suspends flights until they confirm: only those with an FLS message count as suspended")
    return notes


def _read_stated_delay(item: Element) -> StatedDelay | None:
    """Divide the total delay by the number of impacted flights, whose element was renamed in NM release 27."""
    count_tag = next((tag for tag in ("impactedFlightCount", "nrImpactedFlights") if get_text(item, tag)), None)
    if count_tag is None or not get_text(item, "delay"):
        return None
    flight_count = parse_whole_number(item, count_tag)
    if not flight_count:
        return None
    return StatedDelay(min(parse_duration_min(item, "delay") / flight_count, _MAX_STATED_DELAY_MIN))


def _read_no_delay_window_min(item: Element) -> float | None:
    if not get_text(item, "noDelayWindow"):
        return None
    window_min = parse_duration_min(item, "noDelayWindow")
    if window_min > _MAX_NO_DELAY_WINDOW_MIN:
        raise InputError(f"must be at most {_MAX_NO_DELAY_WINDOW_MIN} minutes; got {window_min:g}", "noDelayWindow")
    return window_min


def _detect_aerodrome_roles(item: Element) -> tuple[bool, bool]:
    """Return whether arrivals, and whether departures, are regulated.

    The list has no field for this. It is inferred from the description, or else from the traffic volume's id.
    """
    description = get_text(item, "location/description").upper()
    has_arrivals = bool(re.search(r"\b(ARR|DEST)", description))
    has_departures = bool(re.search(r"\bDEP", description))
    volume_suffix = get_text(item, "location/id").upper()[4:]
    if has_arrivals == has_departures and ("ARR" in volume_suffix) != ("DEP" in volume_suffix):
        return "ARR" in volume_suffix, "DEP" in volume_suffix
    return has_arrivals, has_departures


def _build_periods(item: Element, initial: list[_Constraint]) -> tuple[Period, ...]:
    """Add the supplementary rates to the `initial` constraints. Without any, return one period with no rate."""
    if not initial:
        return (Period(*parse_interval(item, "applicability")),)
    supplementary = _read_constraints(item, "supplementaryConstraints", "supplementaryRate")
    boundaries = {time for constraint in initial + supplementary for time in (constraint.start, constraint.end)}
    periods = []
    for start, end in itertools.pairwise(sorted(boundaries)):
        active = _find_constraints_at(initial, start)
        if len(active) > 1:
            raise InputError(f"two periods overlap at {start:%Y-%m-%d %H:%M}", "initialConstraints")
        if active:
            rates = [constraint.rate_per_hour for constraint in active + _find_constraints_at(supplementary, start)]
            rate_per_hour = min(sum(rates), _MAX_RATE_PER_HOUR)
            if active[0].shifts_flights:
                periods.append(Period(start, end, 0.0, release_per_hour=rate_per_hour or None))
            else:
                periods.append(Period(start, end, rate_per_hour))
    return tuple(periods)


def _find_constraints_at(constraints: list[_Constraint], time: datetime) -> list[_Constraint]:
    return [constraint for constraint in constraints if constraint.start <= time < constraint.end]


def _read_constraints(item: Element, tag: str, rate_tag: str, pending_rate_tag: str | None = None) -> list[_Constraint]:
    """Read constraints that are either repeated `tag` elements or `<item>` children of one `tag` element."""
    elements = [child for parent in item.iterfind(tag) if len(parent) for child in parent.findall("item") or [parent]]
    if len(elements) > _MAX_CONSTRAINTS:
        raise InputError(f"has {len(elements)} constraints; the limit is {_MAX_CONSTRAINTS}", tag)
    constraints = []
    for element in elements:
        pending_rate = 0.0
        if pending_rate_tag and get_text(element, pending_rate_tag):
            pending_rate = parse_whole_number(element, pending_rate_tag)
        start, end = parse_interval(element, "constraintPeriod")
        # With a runway visual range, the shift applies only to the flights that cannot land in it.
        is_conditional = get_text(element, "exceptionalConstraint/runwayVisualRange")
        shifts_flights = is_true(element, "exceptionalConstraint/shift") and not is_conditional
        rate_per_hour = parse_whole_number(element, rate_tag) + pending_rate
        constraints.append(_Constraint(start, end, rate_per_hour, shifts_flights))
    return constraints
