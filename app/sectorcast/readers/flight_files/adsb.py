"""The `adsb` format: state vectors from the OpenSky Network or the `traffic` package."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta

import polars as pl

from sectorcast.engine.trajectory.track_cleaning import flag_inliers
from sectorcast.readers.common.row_validation import RowChecks, RowValidationReport
from sectorcast.readers.common.tables import ROW_NUMBER, Table, list_aliases
from sectorcast.readers.flight_files.adsb_units import FEET_PER_FL, compute_step_speeds_kt, has_metric_altitudes
from sectorcast.readers.flight_files.interfaces import ReadContext, TableReader, collect_batches
from sectorcast.readers.flight_files.tracks import POSITION_CHECKS, aggregate_track, extract_airline
from sectorcast.utils.units import METRES_PER_FL

# OpenSky's own altitude column is in metres. The unit of `altitude` depends on the program that wrote the file.
_METRIC_ALTITUDE_COLUMN = "baro_altitude"
_COLUMNS = {
    "time": ("timestamp", "time", "time_position"),
    "icao24": ("icao24",),
    "lat": ("lat", "latitude"),
    "lon": ("lon", "longitude"),
    "altitude": (_METRIC_ALTITUDE_COLUMN, "altitude"),
    "ground_speed": ("groundspeed", "velocity"),
    "on_ground": ("on_ground",),
    "callsign": ("callsign",),
    "registration": ("registration",),
    "aircraft_type": ("typecode",),
}
_REQUIRED_COLUMNS = ("time", "icao24", "lat", "lon", "altitude")
_IDENTITY_COLUMNS = ("icao24", "callsign", "registration", "aircraft_type")
_MAX_REPORT_GAP = timedelta(minutes=30)
# A longer gap does not end a flight if the aircraft was high at both ends and covered it at a cruising speed.
_MIN_CRUISE_FL = 150
_MIN_CRUISE_SPEED_KT = 200
# A shorter time on the ground between airborne reports is a glitch or a touch-and-go.
_MIN_GROUND_TIME = timedelta(minutes=2)


def is_adsb(table: Table) -> bool:
    return table.has_columns("icao24") and not table.has_columns("id")


def read_adsb(batches: Iterable[Table], context: ReadContext) -> pl.DataFrame:
    report = context.report
    table = collect_batches(batches, report)
    time_options = replace(context.time_options, zone=context.time_options.zone or "UTC")
    states = table.select_columns(_COLUMNS, _REQUIRED_COLUMNS).frame
    states = states.with_columns(pl.col(_IDENTITY_COLUMNS).cast(pl.String).str.to_uppercase())
    states = report.parse_datetimes(states, time_options, "time")
    states = report.parse_numbers(states, "lat", "lon", "altitude")
    states = report.parse_booleans(states, "on_ground")
    is_metric = table.has_columns(_METRIC_ALTITUDE_COLUMN)
    if not is_metric and has_metric_altitudes(states):
        is_metric = True
        report.notes.append("altitude was read as metres, because its values or the ground speeds are metric")
    units_per_fl = METRES_PER_FL if is_metric else FEET_PER_FL
    states = states.with_columns(fl=(pl.col("altitude") / units_per_fl).round(2))
    points = _assign_flight_indices(_select_airborne_states(states, report))
    checks: RowChecks = {
        "the position or altitude jumps away from the rest of the flight": ~flag_inliers(points, "flight"),
        "the aircraft has another point at the same time": ~pl.struct("flight", "time").is_first_distinct(),
        "the only point of its flight": pl.len().over("flight") == 1,
    }
    flights = (
        report.drop_invalid_rows(points, checks)
        .group_by("flight", maintain_order=True)
        .agg(ROW_NUMBER, pl.col(_IDENTITY_COLUMNS).first(ignore_nulls=True), aggregate_track(), pl.col("time").first())
    )
    id_parts = ["callsign", "icao24", pl.col("time").dt.to_string("%Y%m%d-%H%M%S")]
    flight_id = pl.concat_str(id_parts, separator="-", ignore_nulls=True)
    return report.validate_flights(flights.with_columns(extract_airline(), id=flight_id))


def _select_airborne_states(states: pl.DataFrame, report: RowValidationReport) -> pl.DataFrame:
    """Return the valid airborne states by aircraft and time, with the cumulative `ground_report_count`."""
    missing_checks = {f"{name}: missing": pl.col(name).is_null() for name in ("time", "icao24")}
    states = report.drop_invalid_rows(states, missing_checks).sort("icao24", "time", maintain_order=True)
    states = states.with_columns(ground_report_count=pl.col("on_ground").fill_null(False).cum_sum())
    checks = {
        "on the ground": pl.col("on_ground"),
        "no position or no altitude": pl.any_horizontal(pl.col("lat", "lon", "fl").is_null()),
        **POSITION_CHECKS,
        # Feeds repeat the last position for minutes after they lose an aircraft, often with a wrong altitude.
        "the position repeats the one before": ~(_has_changed("icao24") | _has_changed("lat") | _has_changed("lon")),
    }
    return report.drop_invalid_rows(states, checks)


def _assign_flight_indices(points: pl.DataFrame) -> pl.DataFrame:
    """Add the column `flight`, which increments at a new aircraft, a landing, a long stop or a new callsign."""
    gap = pl.col("time").diff()
    has_landed = _has_changed("ground_report_count") & (gap >= _MIN_GROUND_TIME)
    is_high = pl.min_horizontal("fl", pl.col("fl").shift()) >= _MIN_CRUISE_FL
    is_cruising = is_high & pl.lit(compute_step_speeds_kt(points) >= _MIN_CRUISE_SPEED_KT)
    is_lost = (gap > _MAX_REPORT_GAP) & ~is_cruising
    points = points.with_columns(sortie=(_has_changed("icao24") | has_landed | is_lost).cum_sum())
    # A callsign is broadcast less often than a position.
    points = points.with_columns(pl.col("callsign").forward_fill().backward_fill().over("sortie"))
    return points.with_columns(flight=(_has_changed("sortie") | _has_changed("callsign")).cum_sum())


def _has_changed(name: str) -> pl.Expr:
    """Return whether the column `name` differs from the previous row."""
    return pl.col(name).ne_missing(pl.col(name).shift())


READER = TableReader(formats=("adsb",), column_names=list_aliases(_COLUMNS), matches=is_adsb, read=read_adsb)
