"""The delay that slot allocation would give one flight on each of several routes."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from sectorcast.engine.atfm.regulation_entries import RegulationEntries, find_regulation_entries
from sectorcast.engine.atfm.slot_allocation import allocate_slots
from sectorcast.engine.trajectory.trajectories import build_trajectories
from sectorcast.forecast.common.context import ForecastContext
from sectorcast.utils.arrays import Floats

_ENTRY_COLUMNS = ("flight", "regulation", "offset_s", "ground_speed_kt", "is_exempt")


class RouteDelays(NamedTuple):
    """One element per route."""

    delay_s: Floats
    # The id of the regulation that causes the delay.
    most_penalising: list[str | None]
    # The ids of the regulations that the flight enters while they are active, on time or with its delay.
    regulations: list[list[str]]


def compute_route_delays(context: ForecastContext, flight: int, variants: pl.DataFrame) -> RouteDelays:
    """Each row of `variants` replaces row `flight` of `context.flights`, which gives up its slots."""
    regulations = context.snapshot.active_regulations
    trajectories = build_trajectories(variants)
    entries = find_regulation_entries(
        variants, trajectories, regulations, context.airspaces, context.airport_capacities
    )
    first_row = len(context.alternatives.table)
    table = pl.concat([context.alternatives.table, variants])
    is_probe = np.arange(len(table)) >= len(context.flights)
    is_probe[flight] = True
    all_entries = _concatenate_entries(context.regulation_entries, entries._replace(flight=entries.flight + first_row))
    allocation = allocate_slots(table, build_trajectories(table), regulations, all_entries, context.as_of_s, is_probe)
    delay_s = allocation.delay_s[first_row:]
    most_penalising = allocation.regulation[first_row:]

    planned_s = np.fmin(trajectories.filed_takeoff_s, trajectories.takeoff_s)[entries.flight] + entries.offset_s
    ids_by_route: list[set[str]] = [set() for _ in range(len(variants))]
    for route, index, time_s in zip(entries.flight, entries.regulation, planned_s, strict=True):
        times_s = time_s, time_s + delay_s[route]
        periods = regulations[index].periods
        is_active = any(item.start.timestamp() <= at_s < item.end.timestamp() for item in periods for at_s in times_s)
        if is_active or index == most_penalising[route]:
            ids_by_route[route].add(regulations[index].id)
    causes = [
        regulations[index].id if index >= 0 and route_delay_s > 0 else None
        for index, route_delay_s in zip(most_penalising, delay_s, strict=True)
    ]
    return RouteDelays(delay_s, causes, list(map(sorted, ids_by_route)))


def _concatenate_entries(first: RegulationEntries, second: RegulationEntries) -> RegulationEntries:
    columns: dict[str, Any] = {name: np.append(getattr(first, name), getattr(second, name)) for name in _ENTRY_COLUMNS}
    return first._replace(**columns)
