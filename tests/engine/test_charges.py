from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from pyproj import Geod

from sectorcast.domain.airspace import parse_airspace
from sectorcast.domain.charging import RATE_SCHEMA, Charging
from sectorcast.engine.routes.charges import compute_chargeable_distances, compute_path_charges_eur
from sectorcast.engine.trajectory.polylines import Polylines
from sectorcast.utils.arrays import compute_offsets
from sectorcast.utils.errors import InputError

RADIUS_KM = 3440.065 * 1.852
DEGREE_KM = RADIUS_KM * np.pi / 180


def get_month_start(month):
    return datetime(2026, month, 1, tzinfo=UTC)


def build_zones(*boxes):
    def build_feature(name, west, east):
        ring = [[west, -5], [east, -5], [east, 5], [west, 5]]
        return {"properties": {"id": name, "floor_fl": 100}, "geometry": {"type": "Polygon", "coordinates": [ring]}}

    return parse_airspace({"features": [build_feature(*box) for box in boxes]})


def build_rates(*rows):
    return pl.DataFrame(
        [(zone, get_month_start(a), get_month_start(b), eur) for zone, a, b, eur in rows], RATE_SCHEMA, orient="row"
    )


def build_paths(*lines):
    lon, lat = np.array([point for line in lines for point in line], float).T.copy()
    return Polylines(compute_offsets(np.array([len(line) for line in lines])), lat, lon, lat * np.nan, lat * np.nan)


def test_500_km_with_one_takeoff_at_80_euros_costs_480():
    charging = Charging(build_zones(("A", -1, 500 / DEGREE_KM)), build_rates(("A", 1, 2, 80)))
    result = compute_path_charges_eur(
        charging, build_paths([(0, 0), (9, 0)]), np.array([get_month_start(1).timestamp()]), np.array([78.0])
    )
    assert result == pytest.approx([480.00], abs=0.005)


def test_dogleg_is_charged_for_the_great_circle_from_entry_to_exit():
    result = compute_chargeable_distances(
        build_zones(("A", 0, 2), ("A", 2, 6)), build_paths([(-1, 1), (0, 1), (3, 4), (6, -2), (7, -2)])
    )
    assert result.km == pytest.approx([Geod(a=RADIUS_KM, f=0).inv(0, 1, 6, -2)[2]], abs=0.01)


def test_terminal_allowances_reentries_and_paths_outside_all_zones():
    lines = [(0.5, 0), (2.5, 0)], [(20, 0), (21, 0)], [(0.5, 0), (0.6, 0)]
    result = compute_chargeable_distances(build_zones(("A", 0, 1), ("B", 1, 2), ("A", 2, 3)), build_paths(*lines))
    assert result.offsets.tolist() == [0, 2, 2, 3]
    assert result.km == pytest.approx([DEGREE_KM - 40, DEGREE_KM, 0], abs=0.01)


def test_rate_at_flight_time_applies_and_the_last_rate_stays_in_effect():
    charging = Charging(build_zones(("A", 0, 1), ("B", 1, 2)), build_rates(("A", 2, 6, 50), ("A", 3, 4, 70)))
    times_s = np.array([get_month_start(month).timestamp() for month in (1, 2, 3, 4, 9)])
    assert charging.get_rates_eur(np.zeros(5, int), times_s).tolist() == [50, 50, 70, 50, 50]
    assert charging.unpriced_zones == ["B"]


def test_negative_rate_is_rejected():
    with pytest.raises(InputError, match="zone 'A'"):
        Charging(build_zones(("A", 0, 1)), build_rates(("A", 1, 2, -1)))
