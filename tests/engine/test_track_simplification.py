import numpy as np
import pytest

from sectorcast.engine.trajectory.geodesy import compute_distance_nm, interpolate_great_circle
from sectorcast.engine.trajectory.track_simplification import UNBOUNDED_RATES, simplify_tracks


def simplify(points):
    offsets = np.array([0, len(points)])
    state = np.array([-np.inf]), UNBOUNDED_RATES[None].copy()
    return points[simplify_tracks(offsets, points, np.array([np.inf]), *state)]


def build_track(time_s, fl, lat=50.0):
    return np.column_stack(np.broadcast_arrays(time_s, lat, time_s * 1e-4, fl)).astype(float)


@pytest.mark.parametrize("seed", range(5))
def test_every_dropped_point_is_within_tolerance_near_the_antimeridian_and_the_pole(seed):
    rng = np.random.default_rng(seed)
    time_s = np.cumsum(rng.integers(1, 20, 500)).astype(float)
    heading_rad = np.pi / 2 + np.cumsum(rng.normal(0, 0.3, 500) * (rng.random(500) < 0.03))
    step_deg = np.diff(time_s, prepend=0) * 0.002
    lat = 20 * seed - 10 + np.cumsum(step_deg * np.cos(heading_rad))
    lon = (178 + np.cumsum(step_deg * np.sin(heading_rad) / np.cos(np.radians(lat))) + 180) % 360 - 180
    kept = simplify(np.column_stack([time_s, lat, lon, np.full(500, 350.0)]))
    assert len(kept) < 100
    leg = np.searchsorted(kept[:, 0], time_s).clip(1)
    start, end = kept[leg - 1].T, kept[leg].T
    position = interpolate_great_circle(*start[1:3], *end[1:3], (time_s - start[0]) / (end[0] - start[0]))
    assert compute_distance_nm(*position, lat, lon).max() <= 0.15 * 2**0.5 + 1e-6


def test_a_level_flight_stays_on_its_side_of_a_sector_floor():
    time_s = np.arange(0, 1200, 4)
    fl = np.where(time_s < 20, 349.75, 350)
    kept = simplify(build_track(time_s, fl))
    assert len(kept) < 10
    assert ((np.interp(time_s, kept[:, 0], kept[:, 3]) >= 350) == (fl >= 350)).all()


def test_points_a_minute_apart_are_all_kept():
    assert len(simplify(build_track(np.arange(0, 1200, 60), 350))) == 20
    assert len(simplify(build_track(np.arange(0, 1200, 59), np.nan))) == 4
