"""The intermediate results that all forecasts derive from a snapshot. The costly ones are computed on first use."""

import copy
import dataclasses
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl

from sectorcast.domain.airports import get_airports
from sectorcast.domain.airspace import Airspace
from sectorcast.domain.regulations import Period
from sectorcast.domain.snapshot import TrafficSnapshot
from sectorcast.engine.analogs.analog_set import NO_ANALOGS, AnalogSet
from sectorcast.engine.atfm.regulation_entries import RegulationEntries, find_regulation_entries
from sectorcast.engine.atfm.slot_allocation import SlotAllocation, allocate_slots
from sectorcast.engine.sectors.sector_profile import SectorProfile, compute_sector_profile
from sectorcast.engine.trajectory.priors import LATERAL_VARIANTS, LEVEL_KNOTS_FL
from sectorcast.engine.trajectory.trajectories import Trajectories, build_trajectories, drop_cancelled_flights
from sectorcast.engine.weather.outlook import StormOutlook, build_storm_outlook
from sectorcast.forecast.common.flight_status import FlightStatus
from sectorcast.forecast.trajectories.ensemble import Ensemble, has_lateral_spread
from sectorcast.forecast.trajectories.predict import TrajectoryModel, predict_ensemble
from sectorcast.utils.arrays import Floats, Ints, to_float_array
from sectorcast.utils.cache import Cache
from sectorcast.utils.memory_cache import MemoryCache
from sectorcast.utils.units import MINUTE_S

# A flight that takes off this long after a period is still weighted: it may be early, and hourly counts reach ahead.
ENSEMBLE_MARGIN_S = 100 * MINUTE_S


class RouteAlternatives(NamedTuple):
    """One row per flight and possible route.

    Row `i` is flight `i` on its primary route. The other routes of all flights follow the primary rows.
    """

    table: pl.DataFrame
    flight: Ints
    probability: Floats

    @classmethod
    def from_flights(cls, flights: pl.DataFrame) -> RouteAlternatives:
        """Give each flight its own route as the only alternative."""
        return cls(flights, np.arange(len(flights)), np.ones(len(flights)))


class ForecastContext:
    """`flights` are the snapshot's flights that are not cancelled. `airspaces` are those that regulations may name.

    `alternatives` must start with those flights; by default each has only its own route. `storms` is the snapshot's
    storm outlook, for a caller that has built it already. Without `trajectory_model`, trajectories are deterministic.
    """

    def __init__(
        self,
        snapshot: TrafficSnapshot,
        airspaces: Mapping[str, Airspace],
        cache: Cache,
        alternatives: RouteAlternatives | None = None,
        storms: StormOutlook | None = None,
        analogs: AnalogSet = NO_ANALOGS,
        trajectory_model: TrajectoryModel | None = None,
        airport_capacities: pl.DataFrame | None = None,
    ) -> None:
        self.airport_capacities = airport_capacities
        self.analogs = analogs
        self._trajectory_model = trajectory_model
        self._ensembles: dict[float, Ensemble] = {}
        self.snapshot = snapshot
        self.airspaces = airspaces
        self.cache = cache
        self.as_of_s = snapshot.as_of_s
        self.storms = build_storm_outlook(snapshot.radar, snapshot.as_of_s, cache) if storms is None else storms
        if alternatives is None:
            alternatives = RouteAlternatives.from_flights(drop_cancelled_flights(snapshot.flights))
        flight_count = int(alternatives.flight.max(initial=-1)) + 1
        self.alternatives = alternatives
        self.flights = alternatives.table[:flight_count]
        self.alternative_trajectories = build_trajectories(alternatives.table)
        self.trajectories = self.alternative_trajectories.take_first(flight_count)

    def replace_periods(self, periods_by_id: Mapping[str, tuple[Period, ...]]) -> ForecastContext:
        """Return a context in which these regulations have other rates or demand, for periods with the same times."""
        regulations = [
            msgspec.structs.replace(regulation, periods=periods_by_id.get(regulation.id, regulation.periods))
            for regulation in self.snapshot.regulations
        ]
        result = copy.copy(self)
        result.snapshot = dataclasses.replace(self.snapshot, regulations=regulations)
        vars(result).pop("slot_allocation", None)
        return result

    @cached_property
    def status(self) -> FlightStatus:
        return FlightStatus(self.flights, self.trajectories, self.as_of_s)

    def get_ensemble(self, airspace: Airspace, end_s: float) -> Ensemble | None:
        """Return the weighted trajectories of the alternatives that can fly before `end_s`.

        Return None where they would equal the deterministic ones.
        """
        model = self._trajectory_model
        has_layers = _has_layers(airspace)
        if model is None or not (has_layers or has_lateral_spread(self.trajectories, self.analogs)):
            return None
        if end_s not in self._ensembles:
            flights = self.alternatives.table, self.alternative_trajectories
            until_s = end_s + ENSEMBLE_MARGIN_S
            self._ensembles[end_s] = predict_ensemble(*flights, self.as_of_s, until_s, self.analogs, model)
        ensemble = self._ensembles[end_s]
        return ensemble if has_layers else dataclasses.replace(ensemble, variants=LATERAL_VARIANTS)

    @cached_property
    def airport_coordinates(self) -> tuple[Floats, ...]:
        """Per flight: origin latitude and longitude, then destination latitude and longitude. NaN where unknown."""
        airports = get_airports()
        adep, ades = self.trajectories.adep, self.trajectories.ades
        return airports.lat[adep], airports.lon[adep], airports.lat[ades], airports.lon[ades]

    @cached_property
    def regulation_entries(self) -> RegulationEntries:
        """Per alternative and active regulation."""
        return find_regulation_entries(
            self.alternatives.table,
            self.alternative_trajectories,
            self.snapshot.active_regulations,
            self.airspaces,
            self.airport_capacities,
            self._compute_regulated_profile,
        )

    def _compute_regulated_profile(self, airspace: Airspace, trajectories: Trajectories) -> SectorProfile:
        planned = compute_sector_profile(airspace, trajectories)
        end_s = max(regulation.end_s for regulation in self.snapshot.active_regulations)
        ensemble = self.get_ensemble(airspace, end_s) if self.analogs else None
        return ensemble.sample_profile(airspace, planned) if ensemble else planned

    @cached_property
    def slot_allocation(self) -> SlotAllocation:
        """Per alternative. Only a flight's primary route reserves a slot; the others get a delay without one."""
        table = self.alternatives.table
        is_probe = np.arange(len(table)) >= len(self.flights)
        regulations = self.snapshot.active_regulations
        return allocate_slots(
            table, self.alternative_trajectories, regulations, self.regulation_entries, self.as_of_s, is_probe
        )

    @property
    def queue_delay_s(self) -> Floats:
        """The delay from slot allocation or from an issued CTOT, per alternative."""
        if self.snapshot.active_regulations or self._has_pending_ctot:
            return self.slot_allocation.delay_s
        return np.zeros(len(self.alternatives.table))

    @cached_property
    def _has_pending_ctot(self) -> bool:
        has_taken_off = to_float_array(self.flights["atot"]) < self.as_of_s
        return bool((~np.isnan(self.trajectories.ctot_s) & ~has_taken_off).any())

    @property
    def queue_slot_s(self) -> Floats:
        """The take-off time from slot allocation, per flight. NaN for a flight that it does not delay."""
        delay_s = self.queue_delay_s[: len(self.flights)]
        return np.where(delay_s > 0, self.trajectories.filed_takeoff_s + delay_s, np.nan)


def _has_layers(airspace: Airspace) -> bool:
    prisms = (prism for sector in airspace.sectors for prism in sector.prisms)
    return any(prism.floor_fl > 0 or prism.ceiling_fl <= LEVEL_KNOTS_FL[-1] for prism in prisms)


def create_empty_context() -> ForecastContext:
    """Return a context without flights. Features are built on it to obtain their names."""
    return ForecastContext(TrafficSnapshot(0.0), {}, MemoryCache())
