"""The delay that a measure on one flight passes on to others, through the queues of the regulations in force."""

import numpy as np

from sectorcast.engine.atfm.flight_times import build_flight_times
from sectorcast.engine.atfm.regulation_table import build_regulation_table
from sectorcast.engine.atfm.slot_allocation import allocate_slots_from_arrays
from sectorcast.forecast.common.context import ForecastContext
from sectorcast.utils.arrays import Floats, Ints
from sectorcast.utils.cancellation import raise_if_cancelled
from sectorcast.utils.units import MINUTE_S

# The work budget, in entries passed to slot allocation. Measures beyond it are taken to pass on nothing.
MAX_ALLOCATED_ENTRIES = 1_000_000
MAX_ALLOCATIONS = 200


def compute_passed_on_delays_min(context: ForecastContext, flight: Ints, new_row: Ints, delay_min: Floats) -> Floats:
    """Return, per measure taken alone, the delay that it adds to other flights.

    A measure moves `flight` to the route alternative `new_row`, or else (`new_row` is `flight`) holds it `delay_min`.
    """
    passed_on_min = np.zeros(len(flight))
    if not context.snapshot.active_regulations:
        return passed_on_min
    entries = context.regulation_entries
    table = build_regulation_table(context.snapshot.active_regulations)
    flight_count = len(context.flights)
    is_probe = np.arange(len(context.alternatives.table)) >= flight_count
    times = build_flight_times(context.alternatives.table, context.alternative_trajectories, context.as_of_s, is_probe)
    allocation_count = min(MAX_ALLOCATIONS, MAX_ALLOCATED_ENTRIES // max(len(entries.flight), 1))
    for index in np.flatnonzero(np.isin(new_row, entries.flight))[:allocation_count]:
        raise_if_cancelled()
        row = flight[index]
        if new_row[index] == row:
            changed = times._replace(issued_delay_s=times.issued_delay_s.copy(), issued_s=times.issued_s.copy())
            changed.issued_delay_s[row] = context.queue_delay_s[row] + delay_min[index] * MINUTE_S
            changed.issued_s[row] = context.as_of_s
        else:
            changed = times._replace(is_probe=is_probe.copy())
            changed.is_probe[[row, new_row[index]]] = True, False
        added_s = (allocate_slots_from_arrays(entries, table, changed).delay_s - context.queue_delay_s)[:flight_count]
        passed_on_min[index] = max(added_s.sum() - added_s[row], 0) / MINUTE_S
    return passed_on_min
