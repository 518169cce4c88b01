"""The timing forecast: each flight's distributions of take-off time and flight time."""

from typing import NamedTuple

import numpy as np

from sectorcast.engine.demand.probabilistic import Timing
from sectorcast.forecast.common.context import ForecastContext
from sectorcast.forecast.common.storm_exposure import STORM_FEATURES
from sectorcast.forecast.ground_hold.predict import GroundHolds, apply_ground_holds, predict_ground_holds
from sectorcast.forecast.ground_hold.slots import compute_firm_queue_s, compute_firm_slot_s
from sectorcast.forecast.timing.features import TimingInputs, build_timing_inputs, get_timing_feature_names
from sectorcast.inference.bundle import Bundle, Network
from sectorcast.utils.arrays import Bools, Floats, Ints, take_rows
from sectorcast.utils.parallel import map_in_two_chunks
from sectorcast.utils.units import MINUTE_S

# A flight may take off this long before its CTOT.
SLOT_TOLERANCE_MIN = 5


class TimingForecast(NamedTuple):
    """Per route alternative. `without_storms` is valid only where `is_storm_affected`; elsewhere `timing` applies."""

    timing: Timing
    is_storm_affected: Bools
    without_storms: Timing | None
    # Both timings include them.
    ground_holds: GroundHolds | None = None


def predict_timing(context: ForecastContext, bundle: Bundle, rows: Ints | None = None) -> TimingForecast:
    """With `rows`, the result is valid only for the alternatives of these flights."""
    forecast = predict_timing_without_holds(context, bundle, rows)
    holds = predict_ground_holds(context, bundle)
    return forecast._replace(
        timing=apply_ground_holds(context, forecast.timing, holds),
        without_storms=forecast.without_storms and apply_ground_holds(context, forecast.without_storms, holds),
        ground_holds=holds,
    )


def predict_timing_without_holds(context: ForecastContext, bundle: Bundle, rows: Ints | None = None) -> TimingForecast:
    feature_names = get_timing_feature_names()
    network = bundle.get_network("timing", feature_names)
    inputs = _apply_slot_bounds(build_timing_inputs(context), context)
    if rows is not None:
        inputs = take_rows(inputs, np.isin(inputs.rows, rows))
    storm_columns = [feature_names.index(name) for name in STORM_FEATURES]
    is_exposed = inputs.features[:, storm_columns].sum(axis=1) > 0
    without_storms = None
    if is_exposed.any():
        storm_free_inputs = take_rows(inputs, is_exposed)
        storm_free_inputs.features[:, storm_columns] = 0
        without_storms = _run_network(context, network, storm_free_inputs)
    is_affected = np.bincount(inputs.rows[is_exposed], minlength=len(context.flights))[context.alternatives.flight] > 0
    return TimingForecast(_run_network(context, network, inputs), is_affected, without_storms)


def _apply_slot_bounds(inputs: TimingInputs, context: ForecastContext) -> TimingInputs:
    """Forbid take-off before a slot that stands, whatever the network has learned from simulated easing."""
    slot_s = np.where(context.status.off_block, np.nan, compute_firm_slot_s(context))[inputs.rows]
    earliest_min = np.fmax(inputs.earliest_min, (slot_s - inputs.expected_takeoff_s) / MINUTE_S - SLOT_TOLERANCE_MIN)
    return inputs._replace(earliest_min=earliest_min.astype(np.float32))


def _run_network(context: ForecastContext, network: Network, inputs: TimingInputs) -> Timing:
    def run_chunk(start: int, stop: int) -> list[Floats]:
        return network.run(features=inputs.features[start:stop], earliest_min=inputs.earliest_min[start:stop])

    rows = inputs.rows
    chunk_outputs = map_in_two_chunks(run_chunk, len(rows))
    takeoff_cdf, predicted_factor, predicted_scale = map(np.concatenate, zip(*chunk_outputs, strict=True))

    flight_count = len(context.flights)
    flight_time_factor = np.ones(flight_count)
    flight_time_factor[rows] = predicted_factor
    factor_scale = np.zeros(flight_count)
    factor_scale[rows] = predicted_scale
    earliest_min = np.zeros(flight_count)
    earliest_min[rows] = inputs.earliest_min
    not_departed = np.flatnonzero(~context.status.departed[rows])
    takeoff_row = np.full(flight_count, -1)
    takeoff_row[rows[not_departed]] = not_departed
    anchor_s = context.trajectories.anchor_s.copy()
    anchor_s[rows[not_departed]] = inputs.expected_takeoff_s[not_departed]

    # An alternative route has its own ATFM delay, but it cannot move the take-off into the past.
    flight = context.alternatives.flight
    queue_s = compute_firm_queue_s(context)
    shift_s = queue_s - queue_s[flight]
    shift_s = np.maximum(shift_s, np.minimum(context.as_of_s - anchor_s[flight], 0))
    return Timing(
        anchor_s[flight] + shift_s,
        takeoff_row[flight],
        takeoff_cdf,
        np.maximum(earliest_min[flight], earliest_min[flight] - shift_s / MINUTE_S),
        flight_time_factor[flight],
        factor_scale[flight],
        context.alternatives.probability,
    )
