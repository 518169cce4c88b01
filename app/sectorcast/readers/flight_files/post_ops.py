"""Logic shared by the post-operational archives: assumed `known_at` times, and point profiles."""

from collections.abc import Iterable
from datetime import timedelta

import polars as pl

from sectorcast.domain.flights import ROUTE_POINT, normalize_flight_table
from sectorcast.engine.trajectory.track_cleaning import flag_inliers
from sectorcast.readers.common.row_validation import RowValidationReport
from sectorcast.readers.flight_files.tracks import POSITION_CHECKS

_SCHEDULE_LEAD_TIME = timedelta(hours=24)
# The filing deadline for a flight plan that may be subject to a regulation.
_PLAN_LEAD_TIME = timedelta(hours=3)
# The archives have no cancellation time, so a cancellation becomes known too late to leak into any forecast.
CANCELLATION_LAG = timedelta(hours=24)
SCHEDULE_FIELDS = ("id", "callsign", "airline", "aircraft_type", "adep", "ades", "eobt")


def estimate_plan_known_at(eobt: pl.Expr) -> pl.Expr:
    return eobt - _PLAN_LEAD_TIME


def estimate_flight_known_at(eobt: pl.Expr, flight_type: pl.Expr, plan_known_at: pl.Expr) -> pl.Expr:
    """Return when `SCHEDULE_FIELDS` are known: from the schedule for ICAO flight type S, else from the plan.

    A null `flight_type` counts as scheduled, because most flights are.
    """
    return pl.when(flight_type.fill_null("S") == "S").then(eobt - _SCHEDULE_LEAD_TIME).otherwise(plan_known_at)


def concatenate_updates(updates: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Concatenate frames with different subsets of the flight fields into one flight table."""
    return pl.concat(normalize_flight_table(frame) for frame in updates)


def compute_elapsed_min(start: pl.Expr, end: pl.Expr) -> pl.Expr:
    return (end - start).dt.total_milliseconds() / 60_000


def validate_profile_points(points: pl.DataFrame, report: RowValidationReport) -> pl.DataFrame:
    """Drop incomplete, out-of-range and outlier points, and sort by `flight` and `time`.

    `points` must be in profile order, which breaks ties between equal times.
    """
    is_incomplete = pl.any_horizontal(pl.col("time", "lat", "lon", "fl").is_null())
    checks = {"the point has no time, position or level": is_incomplete, **POSITION_CHECKS}
    points = report.drop_invalid_rows(points, checks).sort("flight", "time", maintain_order=True)
    is_outlier = ~flag_inliers(points, "flight")
    return report.drop_invalid_rows(points, {"the point cannot be reached from the rest of its flight": is_outlier})


def aggregate_route() -> pl.Expr:
    """Return the aggregation that builds `route` in a `group_by` over points in time order."""
    return pl.struct(field.name for field in ROUTE_POINT.fields).alias("route")
