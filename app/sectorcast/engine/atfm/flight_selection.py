"""Which flights a regulation covers, and which of those it exempts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sectorcast.domain.airports import get_airports
from sectorcast.domain.flows import Flows
from sectorcast.domain.regulations import Regulation
from sectorcast.engine.sectors.traffic_volumes import FlowMatcher, get_airport_mask
from sectorcast.engine.trajectory.geodesy import compute_distance_nm
from sectorcast.utils.arrays import Bools, Ints


class Selection(NamedTuple):
    """The fields of `Regulation` that select flights. Regulations with equal selections are matched together."""

    # A covered flight matches all of them: the regulation's own flows, and those of its sector.
    flows: tuple[Flows, ...] = ()
    only_flights: tuple[str, ...] | None = None
    only_departures: tuple[str, ...] | None = None
    included_departures: tuple[str, ...] = ()
    exempt_flights: tuple[str, ...] = ()
    exempt_departures: tuple[str, ...] = ()
    exempt_beyond_nm: float | None = None

    @classmethod
    def from_regulation(cls, regulation: Regulation, sector_flows: Flows | None) -> Selection:
        flows = tuple(item for item in (regulation.flows, sector_flows) if item is not None)
        return cls(flows, *(getattr(regulation, name) for name in cls._fields[1:]))


class FlightMatcher(FlowMatcher):
    """Matches flights against flows and exemptions. Every result has one element per element of `rows`."""

    def match_covered(self, selection: Selection, rows: Ints) -> Bools:
        is_covered = np.ones(len(rows), bool)
        for flows in selection.flows:
            is_covered &= self.match_flows(flows, rows)
        if selection.only_flights is not None:
            is_covered &= self._match_ids(selection.only_flights, rows)
        return is_covered

    def match_exempt(self, selection: Selection, rows: Ints) -> Bools:
        adep = self._adep[rows]
        is_exempt = np.zeros(len(rows), bool)
        if selection.only_departures is not None:
            is_exempt |= ~get_airport_mask(selection.only_departures)[adep]
        if selection.exempt_beyond_nm:
            airports = get_airports()
            ades = self._ades[rows]
            distance_nm = compute_distance_nm(
                airports.lat[adep], airports.lon[adep], airports.lat[ades], airports.lon[ades]
            )
            is_exempt |= distance_nm > selection.exempt_beyond_nm
        is_exempt &= ~get_airport_mask(selection.included_departures)[adep]
        is_exempt |= get_airport_mask(selection.exempt_departures)[adep]
        if selection.exempt_flights:
            is_exempt |= self._match_ids(selection.exempt_flights, rows)
        return is_exempt

    def _match_ids(self, flight_ids: Sequence[str], rows: Ints) -> Bools:
        # The candidate routes of route choice are flights without an id.
        return self._flights["id"].gather(rows).is_in(flight_ids).fill_null(False).to_numpy()
