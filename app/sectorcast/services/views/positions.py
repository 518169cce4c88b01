"""The position of each flight at each time step."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from sectorcast.engine.trajectory.positions import compute_positions
from sectorcast.engine.trajectory.trajectories import build_trajectories, drop_cancelled_flights
from sectorcast.schemas.views import FlightLabel
from sectorcast.services.diagnostics import Diagnostics
from sectorcast.services.inputs.inline import InlineInputs
from sectorcast.services.inputs.resolve import resolve_inputs
from sectorcast.services.inputs.sources import TrafficSource
from sectorcast.services.views.periods import SteppedPeriod
from sectorcast.utils.arrays import Floats
from sectorcast.utils.errors import TooLargeError

MAX_POSITIONS = 3_000_000


@dataclass(frozen=True)
class PositionsResult:
    times_s: Floats
    # The fields of `FlightLabel`.
    flights: pl.DataFrame
    # `time_index` (sorted), `flight` (a row of `flights`), `lat`, `lon`, `fl` and `heading_deg`.
    positions: pl.DataFrame
    diagnostics: Diagnostics


def get_positions(period: SteppedPeriod, source: TrafficSource, inline: InlineInputs) -> PositionsResult:
    inputs = resolve_inputs(source, inline, period.get_time_filter())
    flights = drop_cancelled_flights(inputs.snapshot.flights)
    trajectories = build_trajectories(flights)
    first_steps = np.searchsorted(period.times_s, trajectories.takeoff_s)
    position_count = (np.searchsorted(period.times_s, trajectories.landing_s) - first_steps).sum()
    if position_count > MAX_POSITIONS:
        message = f"gives {position_count:,} positions, more than {MAX_POSITIONS:,}; request fewer steps"
        raise TooLargeError(message, "step_min")
    earliest_takeoff_s = np.fmin(trajectories.filed_takeoff_s, trajectories.takeoff_s)
    is_listed = (earliest_takeoff_s < period.end_s) & (trajectories.landing_s > period.start_s)
    positions = compute_positions(trajectories, period.times_s)
    columns = {
        "time_index": positions.time_index,
        "flight": (np.cumsum(is_listed) - 1)[positions.flight],
        "lat": positions.lat,
        "lon": positions.lon,
        "fl": positions.fl,
        "heading_deg": positions.heading_deg,
    }
    labels = flights.select(FlightLabel.__struct_fields__).filter(is_listed)
    return PositionsResult(period.times_s, labels, pl.DataFrame(columns), inputs.diagnostics)
