"""Hotspots: intervals in which a sector or airport is likely to be overloaded, and the flights that contribute."""

from collections.abc import Sequence
from itertools import pairwise

import msgspec
import numpy as np

from sectorcast.engine.demand.probabilistic import compute_overlap_probability
from sectorcast.forecast.common.context import ForecastContext
from sectorcast.forecast.flow.airports import AirportForecast
from sectorcast.forecast.flow.monitoring import Overload
from sectorcast.forecast.flow.predict import FlowForecast
from sectorcast.schemas.flow import ALERT_PROBABILITY, Hotspot
from sectorcast.utils.arrays import Floats, Ints, compute_offsets, expand_ranges
from sectorcast.utils.units import BIN_DURATION_S, to_datetime

# Hysteresis: a reported hotspot lasts until its probability falls below this fraction of the alert probability.
RELEASE_FRACTION = 0.7
MAX_FLIGHTS = 30
MIN_FLIGHT_PROBABILITY = 0.05

# The series of an `AirportForecast` take the role of sectors.
type MonitoredForecast = FlowForecast | AirportForecast


class TrackedHotspot(msgspec.Struct, frozen=True, array_like=True):
    """A hotspot's hysteresis state for the next poll. `last_s` is the start of its last overloaded bin."""

    id: str
    sector: int
    start_s: float
    last_s: float
    end_s: float


def find_hotspots(
    forecast: MonitoredForecast,
    context: ForecastContext,
    alert_probability: float = ALERT_PROBABILITY,
    previous: Sequence[TrackedHotspot] = (),
) -> tuple[list[Hotspot], list[TrackedHotspot]]:
    """Return the hotspots in order of start time, and the state to pass as `previous` at the next poll."""
    bin_starts_s = forecast.window.starts_s
    threshold = np.full((len(forecast.ids), len(bin_starts_s)), alert_probability)
    for tracked in previous:
        was_alerted = (bin_starts_s >= tracked.start_s) & (bin_starts_s <= tracked.last_s)
        threshold[tracked.sector, was_alerted] = alert_probability * RELEASE_FRACTION
    current, probability = find_overload_intervals(forecast, threshold, previous)
    if not current:
        return [], []
    sector = np.array([tracked.sector for tracked in current])
    start_s, end_s = np.array([(tracked.start_s, tracked.end_s) for tracked in current]).T.copy()
    flights = _list_contributing_flights(forecast, context, sector, start_s, end_s)
    hotspots = [
        Hotspot(
            current[index].id,
            forecast.ids[sector[index]],
            to_datetime(start_s[index]),
            to_datetime(end_s[index]),
            round(float(probability[index]), 4),
            *flights[index],
        )
        for index in np.lexsort((-probability, start_s)).tolist()
    ]
    return hotspots, current


def find_overload_intervals(
    forecast: MonitoredForecast, threshold: Floats, previous: Sequence[TrackedHotspot] = ()
) -> tuple[list[TrackedHotspot], Floats]:
    """Return the hotspots in order of sector, and their highest probabilities. `threshold` has shape (sectors, bins).

    Overloads that overlap or touch form one hotspot.
    """
    p_overload = np.nan_to_num(forecast.p_overload)
    overload_sector, overload_bin = np.nonzero(p_overload >= threshold)
    if not len(overload_sector):
        return [], np.empty(0)
    overload_start_s = forecast.window.starts_s[overload_bin]
    duration_bins = _compute_duration_bins(forecast.overloads, threshold)[overload_sector, overload_bin]
    overload_end_s = overload_start_s + duration_bins * BIN_DURATION_S

    # The offset keeps the intervals of different sectors from merging.
    sector_offset_s = overload_sector * 1e7
    previous_end_s = np.append(-np.inf, np.maximum.accumulate(overload_end_s + sector_offset_s)[:-1])
    first = np.flatnonzero(overload_start_s + sector_offset_s > previous_end_s)
    probability = np.maximum.reduceat(p_overload[overload_sector, overload_bin], first)
    sector = overload_sector[first]
    start_s = overload_start_s[first]
    last_s = np.maximum.reduceat(overload_start_s, first)
    end_s = np.maximum.reduceat(overload_end_s, first)

    intervals = list(zip(sector.tolist(), start_s.tolist(), last_s.tolist(), end_s.tolist(), strict=True))
    return _assign_ids(intervals, previous, forecast.ids), probability


def _compute_duration_bins(overloads: list[Overload], threshold: Floats) -> Ints:
    """Return per sector and bin the longest of the overloads that reach `threshold`, or else that of the likeliest."""
    probabilities = np.nan_to_num([overload.probability for overload in overloads])
    is_decisive = probabilities >= np.minimum(probabilities.max(axis=0), threshold)
    durations = [np.where(mask, item.duration_bins, 1) for mask, item in zip(is_decisive, overloads, strict=True)]
    return np.max(durations, axis=0)


def _assign_ids(
    intervals: list[tuple[int, float, float, float]], previous: Sequence[TrackedHotspot], sector_ids: list[str]
) -> list[TrackedHotspot]:
    """An interval inherits the id of the first previous hotspot that it overlaps, unless an earlier one has."""
    unmatched: dict[int, list[TrackedHotspot]] = {}
    for tracked in previous:
        unmatched.setdefault(tracked.sector, []).append(tracked)
    previous_ids = {tracked.id for tracked in previous}
    current = []
    for sector, start_s, last_s, end_s in intervals:
        overlapping = [old for old in unmatched.get(sector, ()) if old.start_s <= end_s and start_s <= old.end_s]
        if overlapping:
            unmatched[sector].remove(overlapping[0])
            hotspot_id = overlapping[0].id
        else:
            hotspot_id = f"{sector_ids[sector]}@{to_datetime(start_s):%Y%m%dT%H%MZ}"
            while hotspot_id in previous_ids:
                hotspot_id += "+"
        current.append(TrackedHotspot(hotspot_id, sector, start_s, last_s, end_s))
    return current


def _list_contributing_flights(
    forecast: MonitoredForecast, context: ForecastContext, sector: Ints, start_s: Floats, end_s: Floats
) -> list[tuple[list[str], list[float]]]:
    """Return each hotspot's flight ids and their probabilities of being inside. `sector` must be sorted."""
    hotspot_counts = np.bincount(sector, minlength=len(forecast.ids))
    profile = forecast.sector_profile.select_rows(np.flatnonzero((hotspot_counts > 0)[forecast.sector_profile.sector]))
    profile_row, hotspot = expand_ranges(
        compute_offsets(hotspot_counts)[profile.sector], hotspot_counts[profile.sector]
    )
    p_inside = compute_overlap_probability(
        profile.select_rows(profile_row), forecast.timing, start_s[hotspot], end_s[hotspot]
    )
    relevant = np.flatnonzero(p_inside > MIN_FLIGHT_PROBABILITY / 5)

    # Ties are broken by take-off time and then by id, so that the result does not depend on the request's order.
    by_id = np.argsort(context.flights["id"].hash().to_numpy())
    flight_order = by_id[np.argsort(context.trajectories.takeoff_s[by_id], kind="stable")]
    flight_count = len(flight_order)
    flight_rank = np.empty_like(flight_order)
    flight_rank[flight_order] = np.arange(flight_count)

    # Sum over the alternatives and sector entries of each (hotspot, flight) pair.
    flight = context.alternatives.flight[profile.flight[profile_row[relevant]]]
    pair_keys, pair = np.unique(hotspot[relevant] * flight_count + flight_rank[flight], return_inverse=True)
    hotspot, rank = np.divmod(pair_keys, max(flight_count, 1))
    probability = np.bincount(pair, p_inside[relevant]).clip(0, 1).round(3)

    order = np.argsort((hotspot * 2000 - np.rint(probability * 1000)) * flight_count + rank)
    index_in_hotspot = np.arange(len(order)) - compute_offsets(np.bincount(hotspot))[hotspot]
    order = order[(index_in_hotspot < MAX_FLIGHTS) & (probability[order] >= MIN_FLIGHT_PROBABILITY)]
    flight_ids = context.flights["id"].gather(flight_order[rank[order]]).to_list()
    probabilities = probability[order].tolist()
    offsets = np.searchsorted(hotspot[order], np.arange(len(sector) + 1)).tolist()
    return [(flight_ids[start:stop], probabilities[start:stop]) for start, stop in pairwise(offsets)]
