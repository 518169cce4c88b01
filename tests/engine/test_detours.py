import numpy as np
import pytest
import shapely

from sectorcast.domain.polygons import parse_footprint
from sectorcast.engine.routes.detours import Obstacle
from sectorcast.engine.trajectory.geodesy import compute_distance_nm, interpolate_great_circle


def apply_detour(route, detour):
    stop, points, resume = detour
    return np.vstack([route[:stop], points, route[resume:]])


def is_crossing(footprint, route):
    fraction = np.linspace(0, 1, 1500)[:, None]
    lat, lon = interpolate_great_circle(*route[:-1].T, *route[1:].T, fraction)
    return shapely.intersects_xy(footprint, lon, lat).any()


def measure_nm(route):
    return compute_distance_nm(*route[:-1].T, *route[1:].T).sum()


@pytest.mark.parametrize("seed", range(12))
def test_detours_miss_a_random_concave_footprint(seed):
    rng = np.random.default_rng(seed)
    centre_lat = rng.uniform(-70, 70)
    centre_lon = 180 if seed % 3 == 0 else rng.uniform(-150, 150)
    angle = np.linspace(0, 2 * np.pi, 14, endpoint=False)
    radius = rng.uniform(0.5, 3, len(angle))
    ring = np.column_stack([centre_lon + radius * np.cos(angle), centre_lat + radius * np.sin(angle)])
    footprint = parse_footprint({"type": "Polygon", "coordinates": [ring.tolist()]})
    route = np.array([centre_lat, centre_lon]) + np.array([[-12, -3], [-9, 1], [0, 0], [8, 2]])
    detours = Obstacle(footprint).build_detours(*route.T)
    assert is_crossing(footprint, route)
    assert len(detours) >= 2
    for detour in detours:
        points = apply_detour(route, detour)
        assert not is_crossing(footprint, points)
        assert (points[[0, -1]] == route[[0, -1]]).all()


def test_the_first_detour_takes_the_short_side_of_a_box():
    route = np.array([[0.0, -4], [0, 4]])
    short, long = (
        apply_detour(route, detour) for detour in Obstacle(shapely.box(-1, -3, 1, 1)).build_detours(*route.T)
    )
    assert measure_nm(short) == pytest.approx(measure_nm(np.array([[0, -4], [1, -1], [1, 1], [0, 4]])), abs=12)
    assert long[:, 0].min() < -3


def test_a_detour_passes_between_two_areas():
    footprint = shapely.union(shapely.box(-1, -5, 1, 0.3), shapely.box(-1, 1, 1, 5))
    route = np.array([[0.0, -4], [0, 4]])
    shortest = apply_detour(route, Obstacle(footprint).build_detours(*route.T)[0])
    assert 0.3 < shortest[:, 0].max() < 1


@pytest.mark.parametrize("footprint", [shapely.box(-1, 1, 1, 2), shapely.box(3, -1, 5, 1), shapely.Polygon()])
def test_a_route_that_misses_the_footprint_or_ends_in_it_has_no_detour(footprint):
    assert Obstacle(footprint).build_detours(np.array([0.0, 0]), np.array([-4.0, 4])) == []
