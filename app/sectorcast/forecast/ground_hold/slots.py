"""Separates the delays that are taken to stand from those that only estimate a ground hold.

An issued slot, a ground stop and the queue of a rate stand. The queue of a program with a stated delay is an estimate:
it spreads the issuer's mean over flights whose own slots are unknown.
"""

import numpy as np

from sectorcast.forecast.common.context import ForecastContext
from sectorcast.utils.arrays import Floats, Ints


def get_penalising_regulations(context: ForecastContext) -> Ints:
    """Return, per route alternative, the index of its most penalising active regulation, or -1."""
    if not context.snapshot.active_regulations:
        return np.full(len(context.alternatives.table), -1)
    return context.slot_allocation.regulation


def find_binding_regulations(context: ForecastContext) -> Ints:
    """As `get_penalising_regulations`, but -1 also where the alternative is exempt from that regulation."""
    regulation = get_penalising_regulations(context).copy()
    if context.snapshot.active_regulations:
        entries = context.regulation_entries
        regulation[entries.flight[entries.is_exempt & (entries.regulation == regulation[entries.flight])]] = -1
    return regulation


def get_stated_delays_min(context: ForecastContext) -> Floats:
    """Return, per route alternative, the stated mean delay of its binding regulation, or NaN."""
    stated = [
        item.stated_delay.mean_min if item.stated_delay else np.nan for item in context.snapshot.active_regulations
    ]
    return np.array([*stated, np.nan])[find_binding_regulations(context)]


def compute_firm_queue_s(context: ForecastContext) -> Floats:
    """Return, per route alternative, the delay from slot allocation if it stands, else zero."""
    is_estimate = [
        item.stated_delay is not None and not item.by_takeoff for item in context.snapshot.active_regulations
    ]
    # The appended value is that of regulation -1.
    return np.where(np.array([*is_estimate, False])[get_penalising_regulations(context)], 0.0, context.queue_delay_s)


def compute_firm_slot_s(context: ForecastContext) -> Floats:
    """Return, per flight, the later of its CTOT and the take-off time from a queue that stands. NaN without either."""
    trajectories = context.trajectories
    queue_s = compute_firm_queue_s(context)[: len(context.flights)]
    return np.fmax(trajectories.ctot_s, np.where(queue_s > 0, trajectories.filed_takeoff_s + queue_s, np.nan))
