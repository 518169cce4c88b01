import json

import numpy as np
import polars as pl
import pytest

from support.builders import build_feature_collection, build_ring, build_sector
from support.route_fixtures import NORTH, SOUTH, build_flown_flights

# Eight days of ten flights, then four days.
OBSERVED = ([NORTH] * 8 + [SOUTH] * 2) * 8
SCORED = ([NORTH] * 3 + [SOUTH] * 7) * 4


def test_planted_change_of_route_shares_has_the_analytic_scores(run_backtest, tmp_path):
    flights = build_flown_flights(OBSERVED + SCORED, days=12)
    flights.with_columns(pl.col("eobt").dt.truncate("1d")).write_parquet(tmp_path / "flights.parquet")
    report = run_backtest("routes flights.parquet --frozen")

    north, south = ((count + (count + 0.1) / 80.3) / 81 for count in (64, 16))
    null = report["scores"]["null"]
    assert (null["flights"], null["accuracy"]) == (40, 0.3)
    assert null["log_loss"] == pytest.approx(-0.3 * np.log(north) - 0.7 * np.log(south))
    assert null["share_error"] == pytest.approx(0.7 - south)
    assert null["pearson"] == pytest.approx(np.corrcoef([north, south, 1 - north - south], [0.3, 0.7, 0])[0, 1])
    [pair] = report["by_place"]
    assert (pair["id"], pair["bias"]["null"]) == ("LFPG-LOWW", pytest.approx(north - 0.3))
    assert 2.5 < pair["lon"] < 16.6 and 48 < pair["lat"] < 49.5
    # The two routes differ only in their shares.
    assert report["importance"]["log_share"] > 0.8 and report["importance"]["charges_100eur"] == 0


def test_sector_brier_scores_add_up_over_layers(run_backtest, tmp_path):
    flights = build_flown_flights(OBSERVED + SCORED, days=12, cruise_fl=350.0)
    flights.with_columns(pl.col("eobt").dt.truncate("1d")).write_parquet(tmp_path / "flights.parquet")
    sectors = build_feature_collection(
        build_sector("NORTH", build_ring(8, 49.6, 11, 52), floor_fl=300),
        build_sector("SOUTH", build_ring(8, 46, 11, 48), floor_fl=300),
        build_sector("BELOW", build_ring(8, 49.6, 11, 52), ceiling_fl=300),
    )
    (tmp_path / "sectors.geojson").write_text(json.dumps(sectors))
    report = run_backtest("routes flights.parquet --frozen --airspace sectors.geojson")

    # A flight is wrong in both upper sectors, by the probability of the route that it did not fly.
    for method in ("null", "analog"):
        expected = 0.3 * 2 * 0.2**2 + 0.7 * 2 * 0.8**2
        assert report["scores"][method]["sector_brier"] == pytest.approx(expected, abs=0.005)
    by_layer = {name[-3:]: part["scores"]["model"]["sector_brier"] for name, part in report["parts"].items()}
    assert by_layer == {"000": 0, "300": pytest.approx(report["scores"]["model"]["sector_brier"])}
