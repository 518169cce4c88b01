"""The analogs known at a time: one index per day, built from the flights that are complete and have a track."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from sectorcast.engine.analogs.analog_set import ANALOG_DAYS, NO_ANALOGS, AnalogSet
from sectorcast.engine.analogs.index import AnalogIndex, build_analog_index
from sectorcast.state.flight_times import FlightTimes, extract_flight_times
from sectorcast.state.update_log import UpdateLog, get_reference_times_s
from sectorcast.utils.arrays import Bools, Floats, Ints, coalesce_nan, to_float_array
from sectorcast.utils.memory_cache import CacheRegion, get_cache_limit_bytes
from sectorcast.utils.units import DAY_S, MINUTE_S

# A flight without a landing time is complete once its last track point is this old.
TRACK_TIMEOUT_S = 30 * MINUTE_S
# Older days are left out once the indexes take this share of the cache limit. Otherwise every request would evict
# and rebuild them.
MAX_CACHE_SHARE = 0.45
# An update that becomes known later than this after its flight's day does not enter a logged day's index.
_MAX_UPDATE_DELAY_S = 3 * DAY_S


class DailyAnalogs(NamedTuple):
    analogs: AnalogIndex
    # Per row, the time after which the flight is complete and known.
    usable_after_s: Floats


def get_completion_times_s(times: FlightTimes) -> Floats:
    """Return the time from which each flight's track is taken to be complete; infinite if it cannot be an analog."""
    completion_s = coalesce_nan(times["aldt_s"], times["last_point_s"] + TRACK_TIMEOUT_S)
    is_eligible = (times["first_point_s"] < times["last_point_s"]) & ~times["is_cancelled"]
    return np.where(is_eligible, completion_s, np.inf)


def assemble_analogs(as_of_s: float, load_day: Callable[[int], DailyAnalogs | None]) -> AnalogSet:
    """`load_day` receives days since 1970, newest first."""
    indexes: list[AnalogIndex] = []
    masks: list[Bools] = []
    remaining_bytes = MAX_CACHE_SHARE * get_cache_limit_bytes()
    today = int(as_of_s // DAY_S)
    for day in range(today, today - ANALOG_DAYS - 1, -1):
        if (daily := load_day(day)) is None:
            continue
        is_usable = np.maximum(daily.usable_after_s, daily.analogs.flights.end_s) < as_of_s
        if is_usable.any():
            indexes.append(daily.analogs)
            masks.append(is_usable)
        remaining_bytes -= daily.analogs.nbytes
        # The next day is assumed to be as large as this one.
        if remaining_bytes < daily.analogs.nbytes:
            break
    return AnalogSet(indexes, masks)


_logged_days: CacheRegion[DailyAnalogs | None] = CacheRegion()


def get_logged_analogs(update_log: UpdateLog, as_of_s: float) -> AnalogSet:
    """Each day of the log is indexed once, whatever `as_of_s` is."""
    if update_log.updates["track"].null_count() == len(update_log.updates):
        return NO_ANALOGS
    return assemble_analogs(
        as_of_s, lambda day: _logged_days.get_or_compute((update_log.version, day), lambda: _index_day(update_log, day))
    )


def build_analogs(flights: pl.DataFrame, as_of_s: float) -> AnalogSet:
    """Index the complete flights of a table that has one row per flight. Nothing is cached."""
    if flights["track"].null_count() == len(flights):
        return NO_ANALOGS
    flights = flights.filter(get_completion_times_s(extract_flight_times(flights)) < as_of_s)
    days = get_reference_times_s(flights) // DAY_S
    return assemble_analogs(as_of_s, lambda day: _index_flights(flights.filter(days == day)) if day in days else None)


def get_indexing_order(completion_s: Floats, id_hashes: Ints) -> Ints:
    """A search examines only the last rows with each key, so their order must not depend on the order of arrival."""
    return np.lexsort((id_hashes, completion_s))


def _index_day(update_log: UpdateLog, day: int) -> DailyAnalogs | None:
    start_s = day * DAY_S
    flights = update_log.flights_at(start_s + DAY_S + _MAX_UPDATE_DELAY_S, start_s, start_s + DAY_S - 1e-4)
    flights = flights.filter(np.isfinite(get_completion_times_s(extract_flight_times(flights))))
    return _index_flights(flights) if len(flights) else None


def _index_flights(flights: pl.DataFrame) -> DailyAnalogs:
    completion_s = get_completion_times_s(extract_flight_times(flights))
    usable_after_s = np.fmax(completion_s, to_float_array(flights["known_at"]))
    order = get_indexing_order(completion_s, flights["id"].hash().to_numpy())
    return DailyAnalogs(build_analog_index(flights[order]), usable_after_s[order])
