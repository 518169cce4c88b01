"""Past traffic as a `TrafficSource`, so that a backtest calls the same use cases as the service."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from sectorcast.domain.airspace import Airspace
from sectorcast.domain.charging import Charging
from sectorcast.engine.routes.catalogue import Catalogue, build_catalogue
from sectorcast.services.inputs.sources import InMemoryTrafficSource
from sectorcast.state.reference_data import ReferenceData
from sectorcast.state.update_log import UpdateLog
from sectorcast.utils.arrays import Floats
from sectorcast.utils.units import DAY_S
from sectorcast_train.data.sources import Source, sample_by_hash

# The route catalogue is fitted at each UTC midnight, on this many preceding days.
CATALOGUE_DAYS = 7


class ReplayTrafficSource(InMemoryTrafficSource):
    """A source whose count history is precomputed: counting a week of flights at every issue time is too slow."""

    history: Floats | None = None

    def get_history(self, airspace: Airspace) -> Floats:
        return super().get_history(airspace) if self.history is None else self.history


class Replay:
    """The traffic of `source`, as a feed would have delivered it.

    The feed lacks the flight fields `hidden_fields`, and a pseudo-random `missing_share` of the flights.
    `airspaces` replaces the source's.
    """

    def __init__(
        self,
        source: Source,
        hidden_fields: Collection[str] = (),
        missing_share: float = 0.0,
        charging: Charging | None = None,
        airspaces: Mapping[str, Airspace] | None = None,
    ) -> None:
        self._source = source
        self._update_log = _mask_update_log(source.update_log, hidden_fields, missing_share)
        self._reference = ReferenceData(airspaces or source.airspaces, source.airport_capacities, charging)
        self._catalogue: _DailyCatalogue | None = None

    def open_source(
        self, as_of_s: float, history: Floats | None = None, include_radar: bool = True
    ) -> ReplayTrafficSource:
        """`history` is entry counts of shape (sector, bin). By default they are counted from the flights."""
        midnight_s = as_of_s // DAY_S * DAY_S
        if self._catalogue is None or self._catalogue.midnight_s != midnight_s:
            self._catalogue = _DailyCatalogue(self._update_log, midnight_s)
        reference = replace(self._reference, catalogue_source=self._catalogue)
        radar = self._source.radar(as_of_s) if include_radar else ()
        traffic_source = ReplayTrafficSource(as_of_s, self._update_log, reference, self._source.weather, radar)
        traffic_source.history = history
        return traffic_source


@dataclass(frozen=True, eq=False)
class _DailyCatalogue:
    """Fitted on first use, because only flights without a route need it."""

    update_log: UpdateLog
    midnight_s: float

    def get_catalogue(self) -> Catalogue:
        return self._catalogue

    @cached_property
    def _catalogue(self) -> Catalogue:
        start_s = self.midnight_s - CATALOGUE_DAYS * DAY_S
        return build_catalogue(self.update_log.flights_at(self.midnight_s, start_s, self.midnight_s))


def clear_fields(flights: pl.DataFrame, names: Collection[str]) -> pl.DataFrame:
    return flights.with_columns(pl.lit(None, flights.schema[name]).alias(name) for name in set(names))


def _mask_update_log(update_log: UpdateLog, hidden_fields: Collection[str], missing_share: float) -> UpdateLog:
    """Masking the updates, not each snapshot, hides the same data from the route catalogue."""
    if not hidden_fields and not missing_share:
        return update_log
    updates = update_log.updates
    updates = updates.filter(~sample_by_hash(updates["id"], missing_share, 0))
    # Without `known_at`, every update would be visible from the first issue time on.
    return replace(update_log, updates=clear_fields(updates, set(hidden_fields) - {"known_at"}))
