"""The regulations and storms that would affect a flight on each of its routes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec.structs import replace

from sectorcast.domain.airports import get_airports
from sectorcast.domain.airspace import Airspace
from sectorcast.domain.regulations import Regulation
from sectorcast.engine.atfm.flight_selection import FlightMatcher
from sectorcast.engine.atfm.locations import resolve_locations
from sectorcast.engine.atfm.regulation_entries import find_regulation_entries
from sectorcast.engine.weather.outlook import StormOutlook, compute_route_exposure
from sectorcast.forecast.route_choice.choice_set import ChoiceSet
from sectorcast.utils.arrays import Floats, Ints, compute_offsets, expand_ranges


class OptionTimes(NamedTuple):
    """Per option: the row of its flight, the row of its route in the choice set, and its timing."""

    flight: Ints
    route: Ints
    takeoff_s: Floats
    flying_s: Floats


def count_regulations(
    choice_set: ChoiceSet,
    options: OptionTimes,
    flights: pl.DataFrame,
    regulations: Sequence[Regulation],
    airspaces: Mapping[str, Airspace],
) -> tuple[Floats, Floats]:
    """Return, per option, the number of regulations that would apply, and how many of those have a zero rate."""
    regulation_count, zero_rate_count = np.zeros((2, len(options.route)))
    if not regulations or not len(options.route):
        return regulation_count, zero_rate_count
    # Entries are found per route, which has no flight id or airline. Flights are selected per option below.
    unselective = [replace(regulation, flows=None, only_flights=None) for regulation in regulations]
    entries = find_regulation_entries(choice_set.flights, choice_set.trajectories, unselective, airspaces)
    selections = resolve_locations(regulations, airspaces, None).selections
    matcher = FlightMatcher(flights, *(get_airports().find_indices(flights[name]) for name in ("adep", "ades")))
    entry_route = entries.flight
    route_fraction = entries.offset_s / choice_set.trajectories.remaining_s[entry_route]
    options_by_route = np.argsort(options.route, kind="stable")
    option_counts = np.bincount(options.route, minlength=len(choice_set.routes))
    offsets = compute_offsets(option_counts)
    is_atfm_exempt = flights["atfm_exempt"].fill_null(False).to_numpy()
    rows_by_regulation = np.argsort(entries.regulation, kind="stable")
    row_offsets = compute_offsets(np.bincount(entries.regulation, minlength=len(regulations)))
    for index, selection in selections.items():
        regulation = regulations[index]
        rows = rows_by_regulation[row_offsets[index] : row_offsets[index + 1]]
        rows = rows[~entries.is_exempt[rows]]
        if not len(rows):
            continue
        entry, sorted_index = expand_ranges(offsets[entry_route[rows]], option_counts[entry_route[rows]])
        option = options_by_route[sorted_index]
        entry_s = options.takeoff_s[option] + route_fraction[rows[entry]] * options.flying_s[option]
        flight = options.flight[option]
        is_exempt = is_atfm_exempt[flight] | ~matcher.match_covered(selection, flight)
        if regulation.exempt_flights:
            is_exempt |= matcher.match_exempt(selection, flight)
        is_regulated, has_zero_rate = np.zeros((2, len(option)), bool)
        for period in regulation.periods:
            is_in_period = (entry_s >= period.start.timestamp()) & (entry_s < period.end.timestamp()) & ~is_exempt
            is_regulated |= is_in_period
            if period.rate_per_hour == 0:
                has_zero_rate |= is_in_period
        # A repeated index is incremented once, so an option that enters twice counts once.
        regulation_count[option[is_regulated]] += 1
        zero_rate_count[option[has_zero_rate]] += 1
    return regulation_count, zero_rate_count


def compute_storm_distance_nm(choice_set: ChoiceSet, options: OptionTimes, outlook: StormOutlook | None) -> Floats:
    """Return the distance that each option would fly through storms."""
    if outlook is None:
        return np.zeros(len(options.route))
    untimed_paths = choice_set.paths.replace_time_coordinate(np.full(len(choice_set.paths.lat), np.nan))
    paths = untimed_paths.take(options.route)
    return compute_route_exposure(outlook, paths, options.takeoff_s, options.flying_s).storm_nm
