"""Which flights a measure may change."""

import numpy as np

from sectorcast.engine.atfm.flight_times import find_airborne_flights
from sectorcast.forecast.common.context import ForecastContext
from sectorcast.utils.arrays import Bools, Floats, to_float_array


def find_ineligible_flights(context: ForecastContext) -> dict[str, Bools]:
    """Return masks of the flights that no measure may change, by reason."""
    has_departed = context.status.departed | find_airborne_flights(
        context.flights, context.trajectories, context.as_of_s
    )
    return {
        "it is airborne or has landed": has_departed,
        "it is exempt from ATFM measures": to_float_array(context.flights["atfm_exempt"]) == 1,
    }


def find_proposable_flights(context: ForecastContext) -> Bools:
    """Mark the eligible flights that are not yet due off-block, and that no active regulation exempts."""
    is_proposable = ~np.logical_or.reduce([*find_ineligible_flights(context).values(), context.status.off_block])
    is_proposable &= get_current_takeoff_s(context) - context.trajectories.taxi_s >= context.as_of_s
    if context.snapshot.active_regulations:
        entries = context.regulation_entries
        is_proposable[context.alternatives.flight[entries.flight[entries.is_exempt]]] = False
    return is_proposable


def get_current_takeoff_s(context: ForecastContext) -> Floats:
    """Return, per flight, the time from which a ground delay counts: its slot, or else its planned take-off."""
    return np.fmax(context.trajectories.takeoff_s, context.queue_slot_s)
