"""Traffic volumes: sectors that count only the flights of their flows."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl

from sectorcast.domain.airlines import ICAO_AIRLINE_BY_IATA
from sectorcast.domain.airports import UNKNOWN_AIRPORT, get_airports
from sectorcast.domain.airspace import Airspace
from sectorcast.domain.flows import Flow, Flows
from sectorcast.engine.trajectory.trajectories import Trajectories
from sectorcast.utils.arrays import Bools, Ints
from sectorcast.utils.memory_cache import memoize


class FlowMatcher:
    """Matches flights against flows. Every result has one element per element of `rows`."""

    def __init__(self, flights: pl.DataFrame, adep: Ints, ades: Ints) -> None:
        """`adep` and `ades` are the airport indices of `flights`."""
        self._flights = flights
        self._adep = adep
        self._ades = ades

    @classmethod
    def from_trajectories(cls, trajectories: Trajectories) -> FlowMatcher:
        return FlowMatcher(trajectories.operators, trajectories.adep, trajectories.ades)

    def match_flows(self, flows: Flows, rows: Ints) -> Bools:
        is_match = np.full(len(rows), not flows.include)
        for flow in flows.include:
            is_match |= self._match_flow(flow, rows)
        for flow in flows.exclude:
            is_match &= ~self._match_flow(flow, rows)
        return is_match

    def _match_flow(self, flow: Flow, rows: Ints) -> Bools:
        is_match = np.ones(len(rows), bool)
        if flow.adep:
            is_match &= get_airport_mask(flow.adep)[self._adep[rows]]
        if flow.ades:
            is_match &= get_airport_mask(flow.ades)[self._ades[rows]]
        if flow.airlines:
            patterns = [ICAO_AIRLINE_BY_IATA.get(code.upper(), code) for code in flow.airlines]
            by_airline, by_callsign = (_match_codes(codes.gather(rows), patterns) for codes in self._airline_codes)
            is_match &= by_airline | by_callsign
        return is_match

    @cached_property
    def _airline_codes(self) -> tuple[pl.Series, pl.Series]:
        """Per flight: its `airline`, as an ICAO designator where that is known, and the designator in its callsign."""
        airline = self._flights["airline"].replace(ICAO_AIRLINE_BY_IATA)
        return airline, self._flights["callsign"].str.extract(r"^([A-Z]{3})\d")


def find_counted_visits(airspace: Airspace, matcher: FlowMatcher, flight: Ints, sector: Ints) -> Bools | slice:
    """Select the visits, given by `flight` and `sector`, except those to a traffic volume of other flows."""
    volumes = [(index, item.flows) for index, item in enumerate(airspace.sectors) if item.flows]
    if not volumes:
        return slice(None)
    is_counted = np.ones(len(flight), bool)
    order = np.argsort(sector)
    offsets = np.searchsorted(sector[order], np.arange(len(airspace.sectors) + 1))
    for index, flows in volumes:
        rows = order[offsets[index] : offsets[index + 1]]
        is_counted[rows] = matcher.match_flows(flows, flight[rows])
    return is_counted


def _match_codes(codes: pl.Series, patterns: Sequence[str]) -> Bools:
    """Mark the `codes` that equal one of `patterns`, or that start with the prefix of one that ends in `*`."""
    upper_case = [pattern.strip().upper() for pattern in patterns]
    is_match = codes.is_in(upper_case)
    prefixes = [pattern[:-1] for pattern in upper_case if pattern.endswith("*")]
    for length in {len(prefix) for prefix in prefixes}:
        is_match |= codes.str.head(length).is_in(prefixes)
    return is_match.fill_null(False).to_numpy()


@memoize(max_entries=256)
def get_airport_mask(patterns: tuple[str, ...]) -> Bools:
    """Return, by airport index, whether the airport matches an ICAO or IATA code or an ICAO prefix in `patterns`."""
    airports = get_airports()
    is_match = _match_codes(airports.icao, patterns).copy()
    is_match[airports.find_indices(pl.Series(patterns, dtype=pl.String))] = True
    is_match[UNKNOWN_AIRPORT] = False
    return is_match
