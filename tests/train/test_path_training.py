import json
import math

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from sectorcast_train.training.paths import PathGroup, compute_loss
from support.commands import run_command
from support.route_fixtures import NORTH, SOUTH, build_flight_table, get_day


def build_tracked_row(day, airline, middle_lat):
    positions = [(49.0, 2.55), (middle_lat, 7.0), (middle_lat, 12.0), (48.11, 16.57)]
    track = [
        {"time": get_day(day + index / 48), "lat": lat, "lon": lon, "fl": 350.0}
        for index, (lat, lon) in enumerate(positions)
    ]
    return {"eobt": get_day(day), "airline": airline, "track": track}


def test_a_planted_airline_preference_is_learned(tmp_path):
    random = np.random.default_rng(0)
    rows = []
    for day in np.arange(0, 6, 0.1).tolist():
        airline, lat = (("AAA", NORTH), ("BBB", SOUTH))[random.integers(2)]
        rows.append(build_tracked_row(day, airline, lat + random.normal(0, 0.1)))
    build_flight_table(rows).write_parquet(tmp_path / "flights.parquet")
    run_command(f"train paths {tmp_path}/flights.parquet --from-scratch --workers 1 --out {tmp_path}/model")
    record = json.loads((tmp_path / "model/manifest.json").read_text())["networks"]["paths"]
    assert record["details"]["coefficients"]["same_airline"] > 1
    assert record["validation"]["relative_loss"] < 0.7


def test_the_gradient_matches_finite_differences():
    random = np.random.default_rng(1)
    flown, analogs = random.normal(size=(4, 1)), random.normal(size=9)
    groups = [PathGroup(math.nan, random.normal(size=(4, 9, 3)), abs(flown - analogs), abs(analogs[:, None] - analogs))]
    coefficients = np.array([0.5, -0.25, 1.0])
    numerical = approx_fprime(coefficients, lambda values: compute_loss(values, groups)[0], 2**-12)
    assert compute_loss(coefficients, groups)[1] == pytest.approx(numerical, abs=1e-3)
