"""What slot allocation needs to know about each flight."""

from typing import NamedTuple

import numpy as np
import polars as pl

from sectorcast.engine.trajectory.trajectories import Trajectories
from sectorcast.utils.arrays import Bools, Floats, Ints, coalesce_nan, to_float_array
from sectorcast.utils.units import HOUR_S, MINUTE_S

# At airports that report no take-offs, a flight is presumed airborne once its take-off tolerance has expired.
PRESUMED_AIRBORNE_AFTER_S = 15 * MINUTE_S
# A flight that is still on the ground this long after its take-off time was probably cancelled without notice.
MAX_OVERDUE_S = 3 * HOUR_S


class FlightTimes(NamedTuple):
    """One element per flight."""

    # The position in the order of ids, which breaks ties.
    rank: Ints
    # Actual for an airborne flight, and otherwise as filed.
    takeoff_s: Floats
    is_airborne: Bools
    # A probe gets the delay that it would have, but reserves no slot.
    is_probe: Bools
    # From `takeoff_s` to the CTOT of a flight on the ground. Zero without one.
    issued_delay_s: Floats
    # The latest time at which the CTOT can have been issued: infinity if undated, and NaN without a CTOT.
    issued_s: Floats
    # From `takeoff_s` to now, for a flight that is late and still on the ground. Otherwise zero.
    overdue_s: Floats

    @classmethod
    def from_takeoff_times(
        cls, flight_ids: pl.Series, takeoff_s: Floats, is_airborne: Bools, is_probe: Bools | None = None
    ) -> FlightTimes:
        """Describe flights that have no CTOT and are not overdue."""
        flight_count = len(flight_ids)
        rank = np.empty(flight_count, np.int64)
        rank[flight_ids.arg_sort().to_numpy()] = np.arange(flight_count)
        return cls(
            rank=rank,
            takeoff_s=takeoff_s,
            is_airborne=is_airborne,
            is_probe=np.zeros(flight_count, bool) if is_probe is None else is_probe,
            issued_delay_s=np.zeros(flight_count),
            issued_s=np.full(flight_count, np.nan),
            overdue_s=np.zeros(flight_count),
        )


def build_flight_times(
    flights: pl.DataFrame, trajectories: Trajectories, as_of_s: float, is_probe: Bools | None = None
) -> FlightTimes:
    is_airborne = find_airborne_flights(flights, trajectories, as_of_s)
    filed_takeoff_s = coalesce_nan(trajectories.filed_takeoff_s, trajectories.takeoff_s)
    takeoff_s = np.where(is_airborne, trajectories.takeoff_s, filed_takeoff_s)
    has_ctot = ~np.isnan(trajectories.ctot_s) & ~is_airborne
    # The flight table dates whole rows, so `known_at` is an upper bound for the time of the CTOT.
    known_s = coalesce_nan(to_float_array(flights["known_at"]), np.inf)
    is_overdue = ~is_airborne & (takeoff_s < as_of_s) & (as_of_s - trajectories.takeoff_s < MAX_OVERDUE_S)
    return FlightTimes.from_takeoff_times(flights["id"], takeoff_s, is_airborne, is_probe)._replace(
        issued_delay_s=np.where(has_ctot, np.maximum(trajectories.ctot_s - takeoff_s, 0).round(3), 0),
        issued_s=np.where(has_ctot, known_s, np.nan),
        overdue_s=np.where(is_overdue, as_of_s - takeoff_s, 0),
    )


def find_airborne_flights(flights: pl.DataFrame, trajectories: Trajectories, as_of_s: float) -> Bools:
    """Mark the flights that took off before `as_of_s`, including those that have since landed."""
    is_takeoff_observed = flights["atot"].is_not_null().to_numpy() | trajectories.is_tracked
    is_adep_reporting = np.isin(trajectories.adep, trajectories.adep[is_takeoff_observed])
    is_presumed = ~is_adep_reporting & (trajectories.takeoff_s < as_of_s - PRESUMED_AIRBORNE_AFTER_S)
    is_observed = is_takeoff_observed | flights["aldt"].is_not_null().to_numpy()
    return is_presumed | (is_observed & (trajectories.takeoff_s < as_of_s))
