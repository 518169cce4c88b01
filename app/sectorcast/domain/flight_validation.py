"""Validation of flight tables. Every input path applies these rules.

Messages name the field and the rule but not the value, because readers count dropped rows by message.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl

from sectorcast.domain.airports import UNKNOWN_AIRPORT, get_airports
from sectorcast.domain.flights import CLEARABLE_FIELDS, TIME_FIELDS, count_points, extract_point_columns
from sectorcast.utils.arrays import Bools, get_null_mask, to_float_array
from sectorcast.utils.units import DAY_S, HOUR_S, MAX_TIME_S, TIME, to_datetime

MAX_ID_LENGTH = 200
MAX_POINTS_PER_FLIGHT = 100_000
_MIN_UNRELATED_GAP_H = 6
_REUSE_FIELDS = ("id", "known_at", "adep", "ades", "eobt", "aldt", "clear")
FIELD_RANGES = {
    "mtow_t": (0.1, 700),
    "taxi_min": (0, 360),
    "eet_min": (0.1, 1500),
    "cruise_fl": (0, 1000),
    "atfm_delay_min": (0, 2880),
}
POINT_RANGES = {"lat": (-90, 90), "lon": (-180, 180), "fl": (-20, 1000), "elapsed_min": (0, 1500)}

# Error messages by row index.
ValidationErrors = dict[int, str]
# A mask of the rows that violate a rule, and the error message.
RuleResult = tuple[Bools, str]


def find_invalid_rows(flights: pl.DataFrame) -> ValidationErrors:
    """Report the first missing, out-of-range or inconsistent value of each row."""
    return _collect_first_errors(_check_values(flights))


def find_duplicate_ids(flights: pl.DataFrame) -> ValidationErrors:
    """Report the rows that repeat an earlier id. A row with `known_at` is an update, not a duplicate."""
    if flights["id"].n_unique() == len(flights):
        return {}
    is_duplicate = ~flights["id"].is_first_distinct() & flights["known_at"].is_null()
    return dict.fromkeys(is_duplicate.arg_true(), "id: an earlier flight has the same id")


def find_reused_ids(updates: pl.DataFrame, earlier_flights: pl.DataFrame | None = None) -> ValidationErrors:
    """Report each new plan under the id of a flight that has landed, and the updates of that id known after it.

    An update is a new plan if its EOBT is after the landing, and either it has an airport too or the landing was more
    than `_MIN_UNRELATED_GAP_H` earlier. Rows with equal `known_at` are in the order received.
    `earlier_flights` are merged flights that precede all `updates`, whatever their `known_at`.
    """
    earlier_count = 0
    if earlier_flights is not None and earlier_flights["aldt"].count() and updates["eobt"].count():
        landed = earlier_flights.select(_REUSE_FIELDS).drop_nulls("aldt").with_columns(known_at=pl.lit(None, TIME))
        updates = pl.concat([landed, updates.select(_REUSE_FIELDS)])
        earlier_count = len(landed)
    if not (updates["aldt"].count() and updates["eobt"].count()) or updates["id"].is_unique().all():
        return {}
    # Clearing is recorded as a landing that no EOBT can follow.
    is_cleared = pl.col("clear").list.contains("aldt")
    never = pl.lit(to_datetime(MAX_TIME_S), TIME)
    earlier_aldt = pl.coalesce("aldt", pl.when(is_cleared).then(never)).forward_fill().shift().over("id")
    ground_time = pl.col("eobt") - pl.when(is_cleared).then(never).otherwise(earlier_aldt)
    has_airport = pl.col("adep").is_not_null() | pl.col("ades").is_not_null()
    min_ground_time = pl.duration(hours=pl.when(has_airport).then(0).otherwise(_MIN_UNRELATED_GAP_H))
    # A landing before the flight's own EOBT does not make the next statement of that EOBT a new plan.
    is_changed = pl.col("eobt").ne_missing(pl.col("eobt").forward_fill().shift().over("id"))
    rows = (
        updates.lazy()
        .with_row_index()
        .sort("known_at", maintain_order=True)
        .with_columns(is_new_plan=((ground_time > min_ground_time) & is_changed).fill_null(False))
        .filter(pl.col("is_new_plan").cum_max().over("id"))
        .select("index")
    )
    reason = "id: a flight with this id has landed; give the new flight an id of its own, or clear aldt"
    return dict.fromkeys(rows.collect()["index"].sort() - earlier_count, reason)


def find_rows_without_trajectory(flights: pl.DataFrame) -> ValidationErrors:
    """Report the uncancelled flights that lack the positions or the times needed to build a trajectory."""
    return _collect_first_errors(_check_trajectory_inputs(flights))


def drop_rows(flights: pl.DataFrame, errors: ValidationErrors) -> pl.DataFrame:
    return flights.filter(~np.isin(np.arange(len(flights)), list(errors))) if errors else flights


def _collect_first_errors(results: Iterator[RuleResult]) -> ValidationErrors:
    errors: ValidationErrors = {}
    for is_violated, message in results:
        for row in is_violated.nonzero()[0].tolist():
            errors.setdefault(row, message)
    return errors


def _check_values(flights: pl.DataFrame) -> Iterator[RuleResult]:
    id_length = to_float_array(flights["id"].str.len_chars())
    yield ~(id_length > 0), "id: missing"
    yield id_length > MAX_ID_LENGTH, f"id: longer than {MAX_ID_LENGTH} characters"
    for name, (low, high) in FIELD_RANGES.items():
        values = to_float_array(flights[name])
        yield (values < low) | (values > high), f"{name}: not between {low} and {high}"
    time_s = {name: to_float_array(flights[name]) for name in TIME_FIELDS}
    for name, values in time_s.items():
        yield (values < 0) | (values > MAX_TIME_S), f"{name}: not between the years 1970 and 2096"
    yield time_s["atot"] < time_s["aobt"], "atot: before aobt"
    yield time_s["aldt"] < time_s["atot"], "aldt: before atot"
    yield time_s["aldt"] > time_s["atot"] + 25 * HOUR_S, "aldt: more than 25 hours after atot"
    if flights["clear"].count():
        is_clearable = flights["clear"].list.eval(pl.element().is_in(CLEARABLE_FIELDS).fill_null(False)).list.all()
        yield ~is_clearable.fill_null(True).to_numpy(), f"clear: a name is not one of {', '.join(CLEARABLE_FIELDS)}"
    yield from _check_points(flights["route"], "elapsed_min")
    yield from _check_points(flights["track"], "time")


def _check_points(points: pl.Series, time_field: str) -> Iterator[RuleResult]:
    counts = count_points(points)
    if not counts.any():
        return
    yield counts > MAX_POINTS_PER_FLIGHT, f"{points.name}: more than {MAX_POINTS_PER_FLIGHT} points"
    names = ("lat", "lon", "fl", time_field)
    offsets, columns = extract_point_columns(points, *names)
    flight_row = np.repeat(np.arange(len(points)), counts)

    def reduce_to_flights(is_violated: Bools) -> Bools:
        return np.bincount(flight_row[is_violated], minlength=len(points)) > 0

    for name, values in zip(names, columns, strict=True):
        if name in ("lat", "lon", "time"):
            yield reduce_to_flights(np.isnan(values)), f"{points.name}: a point has no {name}"
        low, high = POINT_RANGES.get(name, (0, MAX_TIME_S))
        bounds = "the years 1970 and 2096" if name == "time" else f"{low} and {high}"
        is_out_of_range = (values < low) | (values > high)
        yield reduce_to_flights(is_out_of_range), f"{points.name}: a point's {name} is not between {bounds}"
    times = columns[-1]
    if time_field == "time":
        elapsed_s = np.abs(times - times[offsets[:-1][flight_row]])
        yield reduce_to_flights(elapsed_s > 2 * DAY_S), "track: longer than 48 hours"
    else:
        timed = np.flatnonzero(~np.isnan(times))
        is_decreasing = np.zeros(len(times), bool)
        is_decreasing[timed[1:]] = (np.diff(times[timed]) < 0) & (np.diff(flight_row[timed]) == 0)
        yield reduce_to_flights(is_decreasing), "route: elapsed_min runs backwards"


def _check_trajectory_inputs(flights: pl.DataFrame) -> Iterator[RuleResult]:
    needs_plan = (count_points(flights["track"]) == 0) & (to_float_array(flights["cancelled"]) != 1)
    route_points = count_points(flights["route"])
    is_unknown = {name: get_airports().find_indices(flights[name]) == UNKNOWN_AIRPORT for name in ("adep", "ades")}
    lacks_path = needs_plan & (route_points + ~is_unknown["adep"] + ~is_unknown["ades"] < 2)
    for name in is_unknown:
        is_missing = get_null_mask(flights[name])
        yield lacks_path & is_missing, f"{name}: missing, and there is no route or track before as_of"
        yield lacks_path & is_unknown[name], f"{name}: not a known ICAO or IATA airport, and there is no route or track"
    lacks_time = needs_plan
    for name in ("eobt", "ctot", "aobt", "atot", "aldt"):
        if lacks_time.any():
            lacks_time = lacks_time & get_null_mask(flights[name])
    yield lacks_time, "eobt: missing, and there is no slot, actual time or track before as_of"
