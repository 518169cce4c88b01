"""The status of every flight at one time, and which actual times the feed reports reliably."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from sectorcast.engine.trajectory.trajectories import Trajectories
from sectorcast.utils.arrays import Bools, Floats, Ints, compute_dense_ranks, compute_group_codes, to_float_array
from sectorcast.utils.units import MINUTE_S

# Events planned in this window, in minutes from now, show whether the feed reports that kind of event.
REPORTING_WINDOW_MIN = (-180, -30)


@dataclass(frozen=True)
class ReportingCoverage:
    """How completely one kind of actual time is reported: at each flight's airport, and in the whole feed."""

    # True where a missing time means that the event has not happened yet. Elsewhere it means unknown.
    is_reliable: Bools
    airport_share: Floats
    feed_share: float


class FlightStatus:
    """Arrays with one element per flight.

    Times are minutes from `as_of_s` and durations are minutes, NaN where unknown. Airports, airlines and aircraft
    are small integer group codes.
    """

    def __init__(self, flights: pl.DataFrame, trajectories: Trajectories, as_of_s: float) -> None:
        self.flights = flights
        self.trajectories = trajectories
        self.as_of_s = as_of_s
        self.eobt, self.sibt, self.aobt, self.atot, self.aldt = (
            self.to_relative_min(to_float_array(flights[name])) for name in ("eobt", "sibt", "aobt", "atot", "aldt")
        )
        self.taxi = trajectories.taxi_s / MINUTE_S
        self.flying = trajectories.planned_flight_time_s / MINUTE_S
        self.filed_takeoff = self.to_relative_min(trajectories.filed_takeoff_s)
        self.takeoff = self.to_relative_min(trajectories.takeoff_s)
        self.landing = self.to_relative_min(trajectories.landing_s)

        is_takeoff_reported = ~np.isnan(self.atot) | trajectories.is_tracked
        self.landed = ~np.isnan(self.aldt)
        self.departed = is_takeoff_reported | self.landed
        self.airborne = self.departed & ~self.landed
        self.off_block = self.departed | ~np.isnan(self.aobt)

        airport_codes = compute_dense_ranks(np.concatenate([trajectories.adep, trajectories.ades]))
        self.adep = airport_codes[: len(flights)]
        self.ades = airport_codes[len(flights) :]
        self.airport_count = int(airport_codes.max(initial=0)) + 1
        self.aircraft = compute_group_codes(flights["registration"])
        self.airline = compute_group_codes(flights["airline"]) + 1

        self.off_block_coverage = self._measure_coverage(self.adep, ~np.isnan(self.aobt), self.eobt)
        self.takeoff_coverage = self._measure_coverage(self.adep, is_takeoff_reported, self.filed_takeoff)
        self.landing_coverage = self._measure_coverage(self.ades, self.landed, self.landing)
        self.at_gate = ~self.off_block & self.off_block_coverage.is_reliable
        # Known not to have taken off.
        self.waiting = self.at_gate | (~self.departed & self.takeoff_coverage.is_reliable)

    def __len__(self) -> int:
        return len(self.flights)

    @property
    def tracked_share(self) -> float:
        """The share of the departed flights that have a track."""
        return int(self.trajectories.is_tracked.sum()) / max(int(self.departed.sum()), 1)

    def to_relative_min(self, times_s: Floats) -> Floats:
        return (times_s - self.as_of_s) / MINUTE_S

    @cached_property
    def station(self) -> Ints:
        """A code per (airline, airport), of shape (2, flights): at the origin, then at the destination."""
        keys = np.tile(self.airline, 2) * self.airport_count + np.concatenate([self.adep, self.ades])
        return compute_dense_ranks(keys).reshape(2, -1)

    @cached_property
    def city_pair(self) -> Ints:
        """A code per directed airport pair, of shape (2, flights): as flown, then reversed."""
        keys = [self.adep * self.airport_count + self.ades, self.ades * self.airport_count + self.adep]
        return compute_dense_ranks(np.concatenate(keys)).reshape(2, -1)

    def _measure_coverage(self, airport: Ints, is_reported: Bools, planned_min: Floats) -> ReportingCoverage:
        is_expected = is_reported | ((planned_min > REPORTING_WINDOW_MIN[0]) & (planned_min < REPORTING_WINDOW_MIN[1]))
        reported_count = np.bincount(airport, is_reported, self.airport_count)
        expected_count = np.bincount(airport, is_expected, self.airport_count)
        airport_share = (reported_count / np.maximum(expected_count, 1))[airport]
        feed_share = float(reported_count.sum() / max(expected_count.sum(), 1))
        # A majority is required: a feed may have actual times for one airline and only plans for the others.
        return ReportingCoverage(airport_share >= 0.5, airport_share, feed_share)
