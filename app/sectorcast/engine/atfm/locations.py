"""Looks up the sector, traffic volume and capacity of each regulation's location."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec.structs import replace

from sectorcast.domain.airports import get_airports
from sectorcast.domain.airspace import Airspace
from sectorcast.domain.regulations import Location, Regulation
from sectorcast.engine.atfm.flight_selection import Selection
from sectorcast.utils.arrays import Floats


class ResolvedLocations(NamedTuple):
    """The dictionaries are keyed by regulation index. Only `errors` has regulations that cannot be applied."""

    # With a defined traffic volume substituted for the location and the flows.
    regulations: dict[int, Regulation]
    selections: dict[int, Selection]
    # For regulations of a sector: its index in its airspace.
    sector_indices: dict[int, int]
    # One element per regulation; NaN where not declared.
    capacity_per_hour: Floats
    errors: dict[int, str]


def resolve_locations(
    regulations: Sequence[Regulation], airspaces: Mapping[str, Airspace], airport_capacities: pl.DataFrame | None
) -> ResolvedLocations:
    result = ResolvedLocations({}, {}, {}, np.full(len(regulations), np.nan), {})
    capacity_by_airport = _index_airport_capacities(airport_capacities)
    for index, original in enumerate(regulations):
        if original.cancelled:
            continue
        airspace = airspaces.get(original.location.airspace) if original.location.airspace else None
        regulation = _substitute_traffic_volume(original, airspace)
        if error := _find_error(regulation, airspace):
            result.errors[index] = error
            continue
        location = regulation.location
        sector_flows = None
        if airspace is not None and location.sector is not None:
            sector_index = airspace.index_by_id[location.sector]
            sector_flows = airspace.sectors[sector_index].flows
            result.sector_indices[index] = sector_index
            result.capacity_per_hour[index] = airspace.capacity_per_hour[sector_index]
        elif airport := location.arrivals or location.departures:
            key = get_airports().find_index(airport), location.arrivals is not None
            result.capacity_per_hour[index] = capacity_by_airport.get(key, np.nan)
        result.regulations[index] = regulation
        result.selections[index] = Selection.from_regulation(regulation, sector_flows)
    return result


def _index_airport_capacities(capacities: pl.DataFrame | None) -> dict[tuple[int, bool], float]:
    """Return the hourly capacities, keyed by airport index and by whether they are for arrivals."""
    if capacities is None:
        return {}
    airport_indices = get_airports().find_indices(capacities["airport"]).tolist()
    return {
        (airport_index, is_arrival): capacity
        for is_arrival, column in ((True, "arrivals_per_hour"), (False, "departures_per_hour"))
        for airport_index, capacity in zip(airport_indices, capacities[column], strict=True)
        if capacity is not None
    }


def _substitute_traffic_volume(regulation: Regulation, airspace: Airspace | None) -> Regulation:
    if airspace is None or regulation.traffic_volume not in airspace.index_by_id:
        return regulation
    volume = airspace.sectors[airspace.index_by_id[regulation.traffic_volume]]
    if volume.flows is None:
        return regulation
    location = Location(regulation.location.airspace, volume.id)
    return replace(regulation, location=location, flows=None, unknown_flows=None)


def _find_error(regulation: Regulation, airspace: Airspace | None) -> str | None:
    location = regulation.location
    if location.airspace is not None and airspace is None:
        return f"there is no airspace {location.airspace!r}"
    if airspace is not None and location.sector not in airspace.index_by_id:
        return f"airspace {location.airspace!r} has no sector {location.sector!r}"
    if regulation.unknown_flows:
        remedy = f"; add a sector {regulation.traffic_volume!r} with `flows`" if regulation.traffic_volume else ""
        return f"its flows cannot be read from {regulation.unknown_flows[:60]!r}{remedy}"
    if regulation.only_flights == ():
        return "it is for selected flights, and `only_flights` names none"
    return None
