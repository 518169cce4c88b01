"""Range checks and aggregation of track points."""

import polars as pl

from sectorcast.domain.flights import TRACK_POINT
from sectorcast.readers.common.row_validation import COORDINATE_CHECKS

MIN_FL = -20
MAX_FL = 700
POSITION_CHECKS = {
    **COORDINATE_CHECKS,
    f"the altitude is not between FL{MIN_FL} and FL{MAX_FL}": ~pl.col("fl").is_between(MIN_FL, MAX_FL),
}


def aggregate_track() -> pl.Expr:
    """Return the aggregation that builds `track` in a `group_by` over points in time order."""
    return pl.struct(field.name for field in TRACK_POINT.fields).alias("track")


def extract_airline() -> pl.Expr:
    """Return the ICAO designator at the start of the column `callsign`, as `airline`."""
    return pl.col("callsign").str.to_uppercase().str.extract(r"^([A-Z]{3})\d").alias("airline")
