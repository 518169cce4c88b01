import json

import numpy as np
import pytest

from sectorcast.inference.bundle import PRETRAINED, read_manifest
from sectorcast.state.update_log import UpdateLog
from sectorcast.utils.errors import InputError
from sectorcast_train.backtest.routes import load_route_models, run_routes_backtest
from sectorcast_train.config import RoutesConfig
from sectorcast_train.data.sources import Source
from sectorcast_train.export import read_networks, write_networks
from sectorcast_train.samples.routes import RouteSource, build_route_rows
from sectorcast_train.training.routes import train_routes
from sectorcast_train.training.run import Provenance
from sectorcast_train.workers import IN_PROCESS
from support.commands import run_command
from support.route_fixtures import NORTH, SOUTH, build_charging, build_flown_flights, get_day

FLIGHTS_PER_DAY = 150


def build_route_source(north_shares, days_per_share, charging=None, seed=0):
    """Each of `north_shares` is the probability of the northern route for `days_per_share` consecutive days."""
    shares = np.repeat(north_shares, days_per_share * FLIGHTS_PER_DAY)
    latitudes = np.where(np.random.default_rng(seed).random(len(shares)) < shares, NORTH, SOUTH)
    update_log = UpdateLog(build_flown_flights(latitudes, len(shares) / FLIGHTS_PER_DAY))
    return RouteSource(Source("test data", update_log, update_log.span_s), charging)


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    """A model trained on traffic in which a 30 euro rate increase cuts the northern share from 0.5 to 0.2."""
    directory = tmp_path_factory.mktemp("routes")
    rows = build_route_rows([build_route_source([0.5, 0.2], 5, build_charging(90, 5))])
    network = train_routes(rows, "test data", Provenance(PRETRAINED / "default"), RoutesConfig())
    write_networks(directory, {"routes": network})
    return directory


def test_learned_rate_response_halves_the_null_model_error(model_directory):
    source = build_route_source([0.5, 0.8], 4, build_charging(30, 4), seed=1)
    models = load_route_models([str(model_directory)])
    days_s = source.list_days_s(get_day(4).timestamp(), np.inf)
    scores = run_routes_backtest(source, days_s, models, frozen=True, workers=IN_PROCESS).report.scores
    assert scores["null"]["share_error"] == pytest.approx(0.3, abs=0.06)
    assert scores["model"]["share_error"] < scores["null"]["share_error"] / 2
    details = models[0].bundle.networks["routes"].record.details
    assert "storm_100nm" in details["assumed"]
    assert "charges_100eur" not in details["assumed"]


def test_writing_to_a_partial_bundle_keeps_its_own_networks(model_directory, tmp_path):
    write_networks(tmp_path, read_networks(model_directory))
    write_networks(tmp_path, {}, PRETRAINED / "default")
    records = read_manifest(tmp_path).networks
    assert records.keys() == read_manifest(PRETRAINED / "default").networks.keys()
    assert records["routes"] == read_manifest(model_directory).networks["routes"]


def test_single_day_of_flights_is_rejected():
    with pytest.raises(InputError, match="longer period"):
        build_route_rows([build_route_source([0.5], 1)])


def test_backtest_command_scores_a_file_over_an_airac_cycle(model_directory, tmp_path):
    build_flown_flights([NORTH, SOUTH] * 42, days=21).write_parquet(tmp_path / "flights.parquet")
    (tmp_path / "zones.are").write_text("4 0 0 0 0 0 0 0 0 0 0 0 0 0 N\n2964 300\n2964 840\n3180 840\n3180 300\n")
    (tmp_path / "rates.ur").write_text("N\t2026/03/01\t2026/03/31\t6000\n")
    inputs = f"{tmp_path}/flights.parquet --zones={tmp_path}/zones.are --rates={tmp_path}/rates.ur"
    options = f"--model={model_directory} --period=2603 --json --workers=1 --report={tmp_path}/report.html"
    persistence = json.loads(run_command(f"backtest routes {inputs} {options}"))["scores"]["same_as_last_time"]
    # Cycle 2603 starts on 19 March, which leaves three days of four flights. Half repeat the last observed route.
    assert (persistence["flights"], persistence["accuracy"]) == (12, 0.5)
