"""An airport's movements per hour, before and after slot allocation."""

from typing import NamedTuple

import numpy as np

from sectorcast.forecast.common.context import ForecastContext
from sectorcast.utils.arrays import Bools, Floats, Ints
from sectorcast.utils.units import HOUR_S


class Movements(NamedTuple):
    planned: Ints
    regulated: Ints


def count_hourly_movements(context: ForecastContext, airport: int, starts_s: Floats) -> tuple[Movements, Movements]:
    """Return the landings and the take-offs in the hour from each of `starts_s`. `airport` is an airport index."""
    trajectories = context.trajectories
    delay_s = np.fmax(context.queue_slot_s - trajectories.takeoff_s, 0)

    def count_movements(is_at_airport: Bools, time_s: Floats) -> Movements:
        planned = _count_per_hour(time_s[is_at_airport], starts_s)
        regulated = _count_per_hour((time_s + delay_s)[is_at_airport], starts_s)
        return Movements(planned, regulated)

    landings = count_movements(trajectories.ades == airport, trajectories.landing_s)
    takeoffs = count_movements(trajectories.adep == airport, trajectories.takeoff_s)
    return landings, takeoffs


def _count_per_hour(times_s: Floats, starts_s: Floats) -> Ints:
    sorted_s = np.sort(times_s.round(3))
    return np.searchsorted(sorted_s, starts_s + HOUR_S) - np.searchsorted(sorted_s, starts_s)
