"""Data that forecasts look up and that traffic does not change: airspaces, capacities, charges and known routes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

import polars as pl

from sectorcast.domain.airspace import Airspace
from sectorcast.domain.charging import Charging
from sectorcast.engine.analogs.analog_set import NO_ANALOGS, AnalogSet
from sectorcast.engine.routes.catalogue import Catalogue, build_catalogue
from sectorcast.schemas.plans import SectorPlan
from sectorcast.state.update_log import UpdateLog
from sectorcast.utils.errors import NotFoundError


class CatalogueSource(Protocol):
    """Provides the route catalogue on demand: it is costly to load or fit, and only flights without a route need it."""

    def get_catalogue(self) -> Catalogue | None: ...


class AnalogSource(Protocol):
    """Provides the analogs on demand: indexing them is costly, and counts do not need them."""

    def get_analogs(self) -> AnalogSet: ...


@dataclass(frozen=True, eq=False)
class FixedCatalogue:
    catalogue: Catalogue | None = None

    def get_catalogue(self) -> Catalogue | None:
        return self.catalogue


class FittedCatalogue:
    """Fits a catalogue on first use, from the flights of `update_log` with a reference time up to `as_of_s`."""

    def __init__(self, update_log: UpdateLog, as_of_s: float, cities: Mapping[str, str] | None = None) -> None:
        self._update_log = update_log
        self._as_of_s = as_of_s
        self._cities = cities
        self._catalogue: Catalogue | None = None

    def get_catalogue(self) -> Catalogue:
        if self._catalogue is None:
            flights = self._update_log.flights_at(self._as_of_s, latest_s=self._as_of_s)
            self._catalogue = build_catalogue(flights, self._cities)
        return self._catalogue


@dataclass(frozen=True, eq=False)
class ReferenceData:
    airspaces: Mapping[str, Airspace] = field(default_factory=dict)
    # Columns: `airport`, `arrivals_per_hour`, `departures_per_hour`.
    airport_capacities: pl.DataFrame | None = None
    charging: Charging | None = None
    catalogue_source: CatalogueSource = field(default_factory=FixedCatalogue)
    analog_source: AnalogSource | None = None
    # By airspace name.
    plans: Mapping[str, SectorPlan] = field(default_factory=dict)

    def get_analogs(self) -> AnalogSet:
        return self.analog_source.get_analogs() if self.analog_source else NO_ANALOGS

    def get_catalogue(self) -> Catalogue | None:
        """Return the route catalogue. The first call may read the database or fit the catalogue."""
        return self.catalogue_source.get_catalogue()

    def get_airspace(self, name: str) -> Airspace:
        airspace = self.airspaces.get(name)
        if airspace is None:
            hint = 'set "demo": true to use the demo' if name == "demo" else "store one with PUT /airspaces/{name}"
            raise NotFoundError(f"no airspace is named {name!r}; {hint}", "airspace")
        return airspace
