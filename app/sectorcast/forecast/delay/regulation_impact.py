"""The delay caused by the active regulations, and warnings where slot allocation is unreliable."""

import numpy as np

from sectorcast.engine.atfm.regulation_table import count_available_slots
from sectorcast.forecast.common.context import ForecastContext
from sectorcast.schemas.common import QueueCost, RegulationCost
from sectorcast.utils.units import MINUTE_S

# A regulation is issued because demand exceeds its rate. If fewer of its slots are used, some traffic is missing.
MIN_SLOT_UTILIZATION = 0.5
MAX_IDS_PER_WARNING = 20


def compute_queue_cost(context: ForecastContext) -> QueueCost | None:
    """Return None if no regulation is active."""
    regulations = context.snapshot.active_regulations
    if not regulations:
        return None
    allocation = context.slot_allocation
    primary = slice(len(context.flights))
    is_delayed = (allocation.delay_s[primary] > 0) & (allocation.regulation[primary] >= 0)
    delayed_counts = np.bincount(allocation.regulation[primary][is_delayed], minlength=len(regulations))
    total_min = (allocation.total_delay_s / MINUTE_S).round(1)
    max_min = (allocation.max_delay_s / MINUTE_S).round(1)
    columns = (column.tolist() for column in (allocation.regulated_flight_count, delayed_counts, total_min, max_min))
    costs = [RegulationCost(regulation.id, *values) for regulation, *values in zip(regulations, *columns, strict=True)]
    return QueueCost(int(delayed_counts.sum()), round(float(total_min.sum()), 1), float(max_min.max()), costs)


def build_regulation_warnings(context: ForecastContext) -> list[str]:
    regulations = context.snapshot.active_regulations
    if not regulations:
        return []
    allocation = context.slot_allocation
    warnings = [
        f"regulation {regulations[index].id!r} is not applied: {error}"
        for index, error in allocation.location_errors.items()
    ]
    without_rate = [
        index
        for index in _list_regulations_without_demand(context)
        if count_available_slots(regulations[index], context.as_of_s) == np.inf
    ]
    for warning, indices in (
        ("regulations without a rate delay no flight in the queue", without_rate),
        (
            "regulations whose other traffic seems unknown, so that their delays may be too low",
            find_underused_regulations(context),
        ),
    ):
        if indices:
            ids = ", ".join(regulations[index].id for index in indices[:MAX_IDS_PER_WARNING])
            warnings.append(f"{warning}: {ids}{', …' if len(indices) > MAX_IDS_PER_WARNING else ''}")
    return warnings


def find_underused_regulations(context: ForecastContext) -> list[int]:
    """Return the indices of the active regulations whose queue depends on traffic that seems to be missing."""
    regulations = context.snapshot.active_regulations
    return [
        index
        for index in _list_regulations_without_demand(context)
        if context.slot_allocation.regulated_flight_count[index]
        < MIN_SLOT_UTILIZATION * count_available_slots(regulations[index], context.as_of_s)
        < np.inf
    ]


def _list_regulations_without_demand(context: ForecastContext) -> list[int]:
    """Return the indices of the applied regulations that have neither a stated delay nor a `demand_per_hour`."""
    return [
        index
        for index, regulation in enumerate(context.snapshot.active_regulations)
        if index not in context.slot_allocation.location_errors
        and regulation.stated_delay is None
        and all(period.demand_per_hour is None for period in regulation.periods)
    ]
