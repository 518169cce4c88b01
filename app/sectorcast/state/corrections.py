"""Corrections of merged flights whose values are each valid but cannot all be true, and the warnings about them."""

from collections.abc import Mapping
from enum import Flag, auto

import numpy as np
import polars as pl

from sectorcast.domain.airports import get_airports
from sectorcast.engine.trajectory.geodesy import compute_distance_nm
from sectorcast.engine.trajectory.track_cleaning import MAX_SPEED_KT, clean_tracks
from sectorcast.readers.message_matching.message_flights import MAX_FLIGHT_TIME_S
from sectorcast.utils.arrays import Bools, Floats, to_float_array
from sectorcast.utils.units import HOUR_S, MINUTE_S


class Correction(Flag):
    LANDING = auto()
    FLYING_TIME = auto()
    TRACK = auto()


# By flight id. A flight without a correction has no entry.
Corrections = dict[str, Correction]

# What was ignored, and why.
_DESCRIPTIONS = {
    Correction.LANDING: ("aldt was", f"it is before atot or more than {MAX_FLIGHT_TIME_S / HOUR_S:.0f} hours after it"),
    Correction.FLYING_TIME: (
        "the planned flying time was",
        f"it implies more than {MAX_SPEED_KT} kt; the default for the aircraft type is used",
    ),
    Correction.TRACK: ("track points were", "their position, level or time cannot have been flown"),
}
# Planned times are rounded to minutes.
_FLYING_TIME_TOLERANCE_MIN = 1


def correct_tracks(flights: pl.DataFrame, corrections: Corrections) -> pl.DataFrame:
    """Remove false track points, and record the affected flights in `corrections`."""
    flights, has_outliers = clean_tracks(flights)
    _record(corrections, flights, has_outliers, Correction.TRACK)
    return flights


def correct_times(flights: pl.DataFrame, corrections: Corrections) -> pl.DataFrame:
    """Unset impossible landing and flying times, and record the affected flights in `corrections`."""
    flight_time_s = to_float_array(flights["aldt"]) - to_float_array(flights["atot"])
    is_impossible = (flight_time_s < 0) | (flight_time_s > MAX_FLIGHT_TIME_S)
    if is_impossible.any():
        _record(corrections, flights, is_impossible, Correction.LANDING)
        flights = flights.with_columns(pl.when(pl.Series(~is_impossible)).then("aldt"))
    if flights["eet_min"].count():
        is_too_fast = _exceeds_max_speed(flights, *_get_positions(flights["ades"]), to_float_array(flights["eet_min"]))
        if is_too_fast.any():
            _record(corrections, flights, is_too_fast, Correction.FLYING_TIME)
            flights = flights.with_columns(pl.when(pl.Series(~is_too_fast)).then("eet_min"))
    if flights["route"].count():
        last_point = flights["route"].list.last().struct
        is_too_fast = _exceeds_max_speed(
            flights, *(to_float_array(last_point.field(name)) for name in ("lat", "lon", "elapsed_min"))
        )
        if is_too_fast.any():
            _record(corrections, flights, is_too_fast, Correction.FLYING_TIME)
            untimed_point = pl.element().struct.with_fields(elapsed_min=pl.lit(None, pl.Float64))
            untimed_route = pl.col("route").list.eval(untimed_point)
            flights = flights.with_columns(pl.when(pl.Series(is_too_fast)).then(untimed_route).otherwise("route"))
    return flights


def describe_corrections(corrections: Mapping[str, Correction]) -> list[str]:
    """Return one warning per kind of correction."""
    warnings = []
    for kind, (subject, reason) in _DESCRIPTIONS.items():
        if flight_ids := [flight_id for flight_id, kinds in corrections.items() if kind in kinds]:
            warnings.append(
                f"{subject} ignored for {len(flight_ids):,} flight(s), such as {min(flight_ids)!r}, because {reason}"
            )
    return warnings


def select_corrections(corrections: Mapping[str, Correction], flight_ids: pl.Series) -> Corrections:
    if not corrections:
        return {}
    selected_ids = flight_ids.filter(flight_ids.is_in(list(corrections)))
    return {flight_id: corrections[flight_id] for flight_id in selected_ids}


def _record(corrections: Corrections, flights: pl.DataFrame, is_corrected: Bools, kind: Correction) -> None:
    if is_corrected.any():
        for flight_id in flights["id"].filter(is_corrected):
            corrections[flight_id] = corrections.get(flight_id, kind) | kind


def _get_positions(airport_codes: pl.Series) -> tuple[Floats, Floats]:
    airports = get_airports()
    indices = airports.find_indices(airport_codes)
    return airports.lat[indices], airports.lon[indices]


def _exceeds_max_speed(flights: pl.DataFrame, lat: Floats, lon: Floats, elapsed_min: Floats) -> Bools:
    """Return whether each flight cannot reach (`lat`, `lon`) from its `adep` in `elapsed_min`. NaN gives False."""
    if np.isnan(elapsed_min).all():
        return np.zeros(len(flights), bool)
    distance_nm = compute_distance_nm(*_get_positions(flights["adep"]), lat, lon)
    return distance_nm > MAX_SPEED_KT * (elapsed_min + _FLYING_TIME_TOLERANCE_MIN) * MINUTE_S / HOUR_S
