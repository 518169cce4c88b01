"""Converts the departure scope of an FAA advisory to the scope fields of a regulation.

Centre (ARTCC) boundaries are not bundled. Each centre is represented by its airports in `centres`.
"""

import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from sectorcast.domain.airports import UNKNOWN_AIRPORT, get_airports
from sectorcast.readers.faa.centres import CONTIGUOUS_US_CENTRES, OTHER_CENTRES
from sectorcast.utils.errors import InputError

_CENTRES = CONTIGUOUS_US_CENTRES | OTHER_CENTRES
_CONTIGUOUS_US_AIRPORTS = "K*"
_CANADIAN_AIRPORTS = "C*"


class DepartureScope(NamedTuple):
    """Except for `notes`, the fields of `Regulation` with the same names."""

    only_departures: tuple[str, ...]
    included_departures: tuple[str, ...]
    exempt_departures: tuple[str, ...]
    exempt_beyond_nm: float | None
    notes: list[str]


def find_icao_code(faa_code: str) -> str | None:
    """Look up `K` + `faa_code` first, because a few FAA identifiers are the IATA code of another airport."""
    airports = get_airports()
    for candidate in ("K" + faa_code, faa_code):
        if (index := airports.find_index(candidate)) != UNKNOWN_AIRPORT:
            return str(airports.icao[index])
    return None


def read_departure_scope(
    scope: str, additional_facilities: str, exempt_facilities: str, includes_canada: bool
) -> DepartureScope:
    """Return the departures that an advisory holds: at most the contiguous United States and the named facilities.

    Args:
        scope: A distance in nautical miles, or space-separated facilities (centres and airports). Empty means all.
        additional_facilities: Space-separated facilities that are included in addition to `scope`, at any distance.
        exempt_facilities: Space-separated facilities that are exempt.
        includes_canada: Whether a distance or `ALL` also covers Canadian airports.
    """
    words = re.sub(r"\([^()]*\)|,", " ", scope).split()
    distance = re.fullmatch(r"([1-9]\d{0,4})(?:NM)?", words[0], re.ASCII) if words else None
    if words and words[0].isdigit() and not distance:
        raise InputError(f"{words[0][:20]!r} is not a distance", "DEP SCOPE")
    facilities = [] if distance else words
    has_all_centres = bool(re.search(r"\bALL\b", " ".join(words) or scope)) or CONTIGUOUS_US_CENTRES.keys() <= set(
        words
    )
    is_nationwide = not scope or distance is not None or has_all_centres
    if is_nationwide:
        facilities = [facility for facility in facilities if facility not in CONTIGUOUS_US_CENTRES]
    in_scope, unknown_in_scope = _expand_facilities(facilities)
    additional, unknown_additional = _expand_facilities(additional_facilities.split())
    exempt, unknown_exempt = _expand_facilities(exempt_facilities.split())
    unknown = unknown_in_scope + unknown_additional + unknown_exempt
    notes = [f"the facilities {' '.join(unknown)} are not known"] if unknown else []
    if is_nationwide:
        in_scope |= {_CONTIGUOUS_US_AIRPORTS, _CANADIAN_AIRPORTS} if includes_canada else {_CONTIGUOUS_US_AIRPORTS}
    elif not in_scope:
        notes.append(f"the scope {scope[:40]!r} names no known facility, so it holds no departure")
    elif _CENTRES.keys() & words:
        notes.append("the scope names centres, whose boundaries are not known: their minor airfields are not held")
    return DepartureScope(
        only_departures=tuple(sorted(in_scope)),
        included_departures=tuple(sorted(additional)),
        exempt_departures=tuple(sorted(exempt)),
        exempt_beyond_nm=float(distance[1]) if distance else None,
        notes=notes,
    )


def _expand_facilities(facilities: Iterable[str]) -> tuple[set[str], list[str]]:
    """Return the ICAO codes that centres and airport codes represent, and up to 20 unrecognised facilities."""
    icao_codes: set[str] = set()
    unknown = []
    for facility in dict.fromkeys(facilities):
        if facility in _CENTRES:
            icao_codes |= _get_centre_airports(facility)
        elif facility not in ("ALL", "NONE"):
            if not facility.startswith(("Z", "CZ")) and (code := find_icao_code(facility)):
                icao_codes.add(code)
            else:
                unknown.append(facility[:20])
    return icao_codes, unknown[:20]


@cache
def _get_centre_airports(centre: str) -> frozenset[str]:
    return frozenset(filter(None, map(find_icao_code, _CENTRES[centre].split())))
