"""Delay propagation along each aircraft's rotation. A late arrival is the most common cause of a late departure."""

from typing import NamedTuple

import numpy as np

from sectorcast.forecast.common.aggregation import build_group_time_keys
from sectorcast.forecast.common.flight_status import FlightStatus
from sectorcast.utils.arrays import Bools, Floats, Ints, coalesce_nan, jit_compile

# The time from touchdown to the next off-block, unless the schedule plans less.
QUICK_TURNAROUND_MIN = 38.0
# A leg that is overdue by more than this has probably been cancelled or reassigned to another aircraft.
MAX_OVERDUE_MIN = 150.0


class Rotations(NamedTuple):
    """One element per flight. Times are minutes from now."""

    # The row of the aircraft's previous leg, or -1.
    previous: Ints
    # True if a later leg of the same aircraft is already off-block.
    is_skipped: Bools
    # The take-off time that the flight's own plan, off-block time and slot allow.
    independent_takeoff: Floats
    # The take-off time that the inbound aircraft allows; NaN where unknown.
    inbound_takeoff: Floats
    # The latest of those two and the current time. The timing network predicts the offset from it.
    expected_takeoff: Floats
    landing: Floats


def propagate_rotations(status: FlightStatus, slot_min: Floats, hold_min: Floats | float = np.nan) -> Rotations:
    """`slot_min` is each flight's CTOT in minutes from now, or NaN.

    `hold_min` is the estimated end of a ground hold, likewise. It delays the flight's `landing` and the aircraft's
    later legs, but not the flight's own take-off times.
    """
    release_min = np.where(status.departed, np.nan, np.fmax(slot_min, hold_min))
    independent_takeoff = np.where(status.departed, status.takeoff, np.fmax(status.takeoff, slot_min))
    earliest_takeoff = np.where(status.waiting, np.where(status.at_gate, status.taxi, 0), -np.inf)
    planned_takeoff = coalesce_nan(status.filed_takeoff, status.takeoff)
    order = np.argsort(build_group_time_keys(status.aircraft, planned_takeoff), kind="stable")
    is_known_airborne = status.airborne & status.landing_coverage.is_reliable
    landing = np.where(is_known_airborne, np.maximum(status.landing, 2), status.landing)
    previous, is_skipped, inbound_takeoff, expected_takeoff = _link_legs(
        order[status.aircraft[order] >= 0],
        status.aircraft,
        status.adep,
        status.ades,
        status.off_block,
        status.departed,
        planned_takeoff,
        status.taxi,
        status.flying,
        np.maximum(independent_takeoff, earliest_takeoff),
        release_min,
        landing,
    )
    landing = np.where(status.departed, landing, np.fmax(expected_takeoff, release_min) + status.flying)
    return Rotations(previous, is_skipped, independent_takeoff, inbound_takeoff, expected_takeoff, landing)


@jit_compile
def _link_legs(
    order: Ints,
    aircraft: Ints,
    adep: Ints,
    ades: Ints,
    off_block: Bools,
    departed: Bools,
    planned: Floats,
    taxi: Floats,
    flying: Floats,
    expected: Floats,
    release: Floats,
    landing: Floats,
) -> tuple[Ints, Bools, Floats, Floats]:
    """`order` sorts legs by aircraft and `planned` take-off. The `expected` take-off is updated in place."""
    previous = np.full(len(aircraft), -1)
    is_skipped = np.zeros(len(aircraft), np.bool_)
    inbound = np.full(len(aircraft), np.nan)
    last_off_block_aircraft = -1
    for leg in order[::-1]:
        is_skipped[leg] = last_off_block_aircraft == aircraft[leg] and not off_block[leg]
        if off_block[leg]:
            last_off_block_aircraft = aircraft[leg]
    last = -1
    for leg in order:
        if last >= 0 and aircraft[last] == aircraft[leg]:
            previous[leg] = last
            if ades[last] == adep[leg]:
                planned_turnaround = planned[leg] - taxi[leg] - planned[last] - flying[last]
                arrival = landing[last] if departed[last] else np.fmax(expected[last], release[last]) + flying[last]
                inbound[leg] = arrival + min(max(planned_turnaround, 20.0), QUICK_TURNAROUND_MIN) + taxi[leg]
                if not off_block[leg] and planned_turnaround > 0:
                    expected[leg] = max(expected[leg], inbound[leg])
        overdue = expected[leg] - np.fmax(planned[leg], release[leg])
        is_abandoned = not off_block[leg] and overdue > MAX_OVERDUE_MIN and not inbound[leg] > 0
        if not is_skipped[leg] and not is_abandoned:
            last = leg
    return previous, is_skipped, inbound, expected
