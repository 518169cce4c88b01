"""The times by which flights are selected, as one record per flight."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sectorcast.state.update_index import get_track_span_s
from sectorcast.state.update_log import get_reference_times_s
from sectorcast.utils.arrays import to_float_array

# Seconds since 1970, and NaN where unknown.
FLIGHT_TIME_FIELDS = [
    *((name, "f8") for name in ("reference_s", "atot_s", "aldt_s", "first_point_s", "last_point_s")),
    ("is_cancelled", "?"),
]
# Records that have at least `FLIGHT_TIME_FIELDS`.
FlightTimes = NDArray[Any]


def extract_flight_times(flights: pl.DataFrame, dtype: np.dtype[Any] | None = None) -> FlightTimes:
    """`dtype` may add fields to `FLIGHT_TIME_FIELDS`. They are zero."""
    times = np.zeros(len(flights), dtype or FLIGHT_TIME_FIELDS)
    times["reference_s"] = get_reference_times_s(flights)
    times["atot_s"] = to_float_array(flights["atot"])
    times["aldt_s"] = to_float_array(flights["aldt"])
    times["first_point_s"], times["last_point_s"] = get_track_span_s(flights)
    times["is_cancelled"] = to_float_array(flights["cancelled"]) == 1
    return times
