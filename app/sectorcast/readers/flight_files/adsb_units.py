"""The unit of a state vector file's `altitude`: `pyopensky` writes metres and the `traffic` package feet."""

import numpy as np
import polars as pl

from sectorcast.engine.trajectory.geodesy import compute_distance_nm
from sectorcast.utils.arrays import Floats, to_float_array
from sectorcast.utils.units import HOUR_S, KM_PER_NM, METRES_PER_FL

FEET_PER_FL = 100
# Transponders report altitude in steps of a quarter of a flight level.
_STEPS_PER_FL = 4
_STEP_TOLERANCE = 0.005
_MIN_SHARE_ON_STEPS = 0.8
_MIN_AIRBORNE_SPEED_KT = 100
# The ratio of reported to measured speed is 1 for knots and 0.51 for metres per second.
_METRIC_SPEED_RATIO = KM_PER_NM * 1000 / HOUR_S
_SPEED_RATIO_TOLERANCE = 0.12


def has_metric_altitudes(states: pl.DataFrame) -> bool:
    """Decide by the altitude steps or, if the values were resampled, by the unit of `ground_speed`."""
    altitude = to_float_array(states["altitude"])
    altitude = altitude[altitude > 0]
    if not len(altitude) or _lies_on_steps(altitude / FEET_PER_FL):
        return False
    if _lies_on_steps(altitude / METRES_PER_FL):
        return True
    states = states.sort("icao24", "time")
    measured_kt = compute_step_speeds_kt(states)
    reported = to_float_array(states["ground_speed"].cast(pl.Float64, strict=False))
    is_usable = (measured_kt > _MIN_AIRBORNE_SPEED_KT) & (reported > 0)
    if not is_usable.any():
        return False
    ratio = np.median(reported[is_usable] / measured_kt[is_usable])
    return bool(abs(ratio - _METRIC_SPEED_RATIO) < _SPEED_RATIO_TOLERANCE)


def compute_step_speeds_kt(states: pl.DataFrame) -> Floats:
    """Return the mean speed since the previous row, or NaN if that is of another aircraft or the same time."""
    lat, lon, time_s = (to_float_array(states[name]) for name in ("lat", "lon", "time"))
    step_s = np.diff(time_s, prepend=np.nan)
    is_step = states["icao24"].eq_missing(states["icao24"].shift()).to_numpy() & (step_s > 0)
    return compute_distance_nm(np.roll(lat, 1), np.roll(lon, 1), lat, lon) / np.where(is_step, step_s, np.nan) * HOUR_S


def _lies_on_steps(level_fl: Floats) -> bool:
    steps = level_fl * _STEPS_PER_FL
    return bool(np.mean(abs(steps - steps.round()) < _STEP_TOLERANCE) >= _MIN_SHARE_ON_STEPS)
