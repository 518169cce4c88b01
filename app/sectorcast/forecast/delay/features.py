"""The inputs of the delay models: the delay paper's 21 indexes, slot allocation, and current airport performance."""

from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from sectorcast.domain.airspace import Airspace
from sectorcast.engine.trajectory.trajectories import Trajectories
from sectorcast.forecast.common.aggregation import Columns, to_feature_matrix
from sectorcast.forecast.common.airport_performance import build_arrival_columns, build_departure_columns
from sectorcast.forecast.common.context import ForecastContext, create_empty_context
from sectorcast.forecast.common.rotations import propagate_rotations
from sectorcast.forecast.common.storm_exposure import build_storm_columns
from sectorcast.forecast.delay.airport_load import AirportLoad, build_load_columns, build_weather_columns
from sectorcast.forecast.delay.delay_priors import EMPTY_DELAY_PRIORS, DelayPriors
from sectorcast.forecast.delay.history_features import (
    SEQUENCE_FEATURES,
    build_edge_sequences,
    build_recent_delay_columns,
    weight_known_delays,
)
from sectorcast.forecast.delay.regulation_features import build_regulation_columns, build_sector_load_columns
from sectorcast.forecast.delay.waypoints import build_waypoint_columns
from sectorcast.forecast.timing.features import compute_solar_angle
from sectorcast.utils.arrays import Floats, Ints, coalesce_nan, to_float_array
from sectorcast.utils.units import MINUTE_S


class DelayInputs(NamedTuple):
    """One row per requested route alternative. `sequence` has shape (rows, steps, `SEQUENCE_FEATURES`)."""

    features: Floats
    sequence: Floats


def build_delay_inputs(
    context: ForecastContext,
    alternatives: Ints,
    airspace: Airspace | None,
    capacities: pl.DataFrame | None,
    priors: DelayPriors,
) -> DelayInputs:
    """`alternatives` are rows of `context.alternatives`. `capacities` are the declared airport capacities."""
    groups, sequence = _build_groups(context, alternatives, airspace, capacities, priors)
    columns = {name: values for group in groups.values() for name, values in group.items()}
    return DelayInputs(to_feature_matrix(columns, len(alternatives), np.arange(len(alternatives))), sequence)


@cache
def get_delay_feature_groups() -> dict[str, tuple[str, ...]]:
    """Return the tabular features in order, grouped under the names that a response uses for drivers."""
    groups = _build_groups(create_empty_context(), np.empty(0, np.int64), None, None, EMPTY_DELAY_PRIORS)[0]
    return {name: tuple(group) for name, group in groups.items()}


def get_tabular_feature_names() -> tuple[str, ...]:
    return tuple(name for names in get_delay_feature_groups().values() for name in names)


def get_delay_feature_names() -> tuple[str, ...]:
    return (*get_tabular_feature_names(), *(f"sequence.{name}" for name in SEQUENCE_FEATURES))


def get_issued_delay_min(flights: pl.DataFrame, trajectories: Trajectories) -> Floats:
    """Return each flight's ATFM delay so far: from its CTOT, or else as reported. NaN if it has neither."""
    from_ctot_s = trajectories.ctot_s - trajectories.filed_takeoff_s
    return coalesce_nan(np.maximum(from_ctot_s, 0) / MINUTE_S, to_float_array(flights["atfm_delay_min"]))


def _build_groups(
    context: ForecastContext,
    alternatives: Ints,
    airspace: Airspace | None,
    capacities: pl.DataFrame | None,
    priors: DelayPriors,
) -> tuple[dict[str, Columns], Floats]:
    """Return the tabular columns by group, and the sequence input."""
    status = context.status
    rows = context.alternatives.flight[alternatives]
    # Simulated slots are omitted, so that a regulation's rate affects the output only through `MONOTONIC_FEATURES`.
    rotations = propagate_rotations(status, status.to_relative_min(context.trajectories.ctot_s))
    takeoff_min, landing_min = rotations.expected_takeoff, rotations.landing
    delay_min = get_issued_delay_min(status.flights, status.trajectories)
    planned_min = coalesce_nan(status.filed_takeoff, status.takeoff)
    lateness_min = takeoff_min - planned_min
    arrival_columns = build_arrival_columns(status, rotations)
    schedule_buffer_min = arrival_columns.pop("schedule_buffer")
    _, adep_lon, _, ades_lon = context.airport_coordinates
    off_block_angle = compute_solar_angle(context.as_of_s + coalesce_nan(status.eobt, planned_min) * MINUTE_S, adep_lon)
    in_block_angle = compute_solar_angle(context.as_of_s + coalesce_nan(status.sibt, landing_min) * MINUTE_S, ades_lon)
    known_delays = weight_known_delays(status, delay_min, 120)
    by_flight: dict[str, Columns] = {
        "slot issued": {"issued_delay": delay_min, "has_slot": ~np.isnan(delay_min)},
        "airport demand": build_load_columns(
            AirportLoad(context, capacities, takeoff_min, is_arrival=False),
            AirportLoad(context, capacities, landing_min, is_arrival=True),
        ),
        "waypoint demand": build_waypoint_columns(context, airspace, planned_min, known_delays),
        "storms": dict(build_storm_columns(context, takeoff_min, landing_min)),
        "recent delays": build_recent_delay_columns(status, delay_min, lateness_min, landing_min),
        "departure operations": build_departure_columns(status, rotations),
        "arrival operations": arrival_columns,
        "schedule": {
            "x19_schedule_buffer": schedule_buffer_min,
            "buffer_after_winds": status.sibt - landing_min - arrival_columns["fitted_overrun"],
            "x20_off_block_sin": np.sin(off_block_angle),
            "x20_off_block_cos": np.cos(off_block_angle),
            "x21_in_block_sin": np.sin(in_block_angle),
            "x21_in_block_cos": np.cos(in_block_angle),
            "lead": planned_min.clip(-120, 720),
            "taxi": status.taxi,
            "flying": status.flying,
            "off_block": status.off_block,
            "late_aircraft": lateness_min,
            "turn_slack": (planned_min - rotations.inbound_takeoff).clip(-120, 120),
            "sibt_given": ~np.isnan(status.sibt),
            "feed_takeoff_share": status.takeoff_coverage.feed_share,
            "feed_landing_share": status.landing_coverage.feed_share,
            "feed_gives_delays": not np.isnan(delay_min).all(),
        },
    }
    planned_takeoff_s = context.as_of_s + planned_min[rows] * MINUTE_S
    planned_landing_s = planned_takeoff_s + status.flying[rows] * MINUTE_S
    groups = {
        "regulation": _select_rows(build_regulation_columns(context), alternatives),
        "sector demand": _select_rows(build_sector_load_columns(context, airspace), alternatives),
        "airport weather": build_weather_columns(context, rows, takeoff_min, landing_min),
        "usual delay": priors.build_columns(context.flights[rows], planned_takeoff_s, planned_landing_s),
        **{name: _select_rows(columns, rows) for name, columns in by_flight.items()},
    }
    return groups, build_edge_sequences(status, rows, delay_min, lateness_min, landing_min)


def _select_rows(columns: Columns, rows: Ints) -> Columns:
    return {name: values[rows] if isinstance(values, np.ndarray) else values for name, values in columns.items()}
