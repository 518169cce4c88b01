"""Converts messages into flight-table updates, for consumers that keep only tables, such as training."""

import math

import numpy as np
import polars as pl

from sectorcast.domain.flights import get_null_column
from sectorcast.state.merge import sort_updates
from sectorcast.state.traffic_state import TrafficState
from sectorcast.state.update_log import get_reference_times_s
from sectorcast.state.updates import Updates
from sectorcast.utils.units import BIN_DURATION_S, DAY_S, TIME, to_datetime

_MESSAGE_CLEARED_FIELDS = ("ctot", "atfm_delay_min", "eet_min", "route", "atot", "aldt")


def flatten_updates(updates: Updates, day: int, end_s: float = math.inf) -> pl.DataFrame:
    """Return flight-table updates of the flights whose final reference time is on `day` (days since 1970).

    `updates` must cover the days before and after `day` too. The effect of a message becomes an update known 1 ms
    before the end of its bin, so at bin boundaries an `UpdateLog` of the result equals a `TrafficState` of `updates`.
    `end_s` is when the data was read.
    """
    state = TrafficState(end_s)
    state.apply(updates)
    final_ids = state.flights["id"].filter(get_reference_times_s(state.flights) // DAY_S == day)
    if final_ids.is_empty():
        return updates.flights.clear()
    sequence = updates.receipts.flight_sequence if updates.receipts else np.arange(len(updates.flights))
    tables = [sort_updates(updates.flights, sequence)[0]]
    if updates.messages:
        # Moving to minus infinity empties the state, so that the first step of the replay reports every flight.
        state.move_to(-math.inf)
        tables.append(_replay_by_bin(state, day, end_s))
    return pl.concat(tables).filter(pl.col("id").is_in(final_ids.implode()))


def _replay_by_bin(state: TrafficState, day: int, end_s: float) -> pl.DataFrame:
    if end_s == math.inf:
        end_s = max(state.get_last_change_s() + 1, (day + 2) * DAY_S)
    bin_ends_s = np.arange((day - 1) * DAY_S, min((day + 2) * DAY_S, end_s), BIN_DURATION_S)
    changes = []
    for time_s in (*bin_ends_s.tolist(), end_s):
        changed = state.move_to(time_s).flights
        if len(changed):
            changes.append(changed.with_columns(known_at=pl.lit(to_datetime(time_s - 0.001), TIME)))
    updates = pl.concat(changes)
    # An original update may state a field that a message clears within the same bin, so each row clears all it lacks.
    cleared = [pl.when(pl.col(name).is_null()).then(pl.lit(name)) for name in _MESSAGE_CLEARED_FIELDS]
    names = pl.concat_list(cleared).list.drop_nulls()
    # The original updates carry the track points.
    return updates.with_columns(get_null_column("track", len(updates)), clear=pl.when(names.list.len() > 0).then(names))
