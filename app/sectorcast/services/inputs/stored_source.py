"""The traffic source backed by the database."""

import polars as pl

from sectorcast.domain.airspace import Airspace
from sectorcast.domain.navdata import Navdata
from sectorcast.domain.snapshot import TrafficSnapshot
from sectorcast.engine.analogs.analog_set import AnalogSet
from sectorcast.engine.routes.observations import RouteObservations
from sectorcast.services.inputs.sources import TrafficSource
from sectorcast.state.merge import FieldTimes
from sectorcast.state.reference_data import ReferenceData
from sectorcast.state.update_log import FlightTimeFilter
from sectorcast.storage.reference import ReferenceRepository
from sectorcast.storage.traffic.repository import TrafficRepository, TrafficView
from sectorcast.utils.arrays import Floats


class StoredTrafficSource(TrafficSource):
    name = "stored"

    def __init__(self, as_of_s: float, traffic: TrafficRepository, reference: ReferenceRepository) -> None:
        self.as_of_s = as_of_s
        self._traffic = traffic
        self._reference = reference
        self._view: TrafficView | None = None

    def get_snapshot(self, time_filter: FlightTimeFilter) -> TrafficSnapshot:
        self._view = self._traffic.open_view(self.as_of_s, time_filter)
        return self._view.get_snapshot()

    def get_history(self, airspace: Airspace) -> Floats:
        return self._get_view().get_history(airspace)

    def get_analogs(self) -> AnalogSet:
        return self._get_view().get_analogs()

    def get_route_observations(self) -> RouteObservations:
        return self._traffic.routes.get_observations(self.as_of_s)

    def get_flights_by_id(self, ids: pl.Series) -> pl.DataFrame:
        return self._get_view().get_flights_by_id(ids)

    def get_field_times(self, ids: pl.Series) -> FieldTimes:
        return self._get_view().get_field_times(ids)

    def get_reference_data(self) -> ReferenceData:
        return self._reference.get_reference_data()

    def get_navdata(self) -> Navdata:
        return self._reference.get_navdata()

    def _get_view(self) -> TrafficView:
        """Reuse the snapshot's view, so that the history covers the same writes and needs no further query."""
        return self._view or self._traffic.open_view(self.as_of_s)
