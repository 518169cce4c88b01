"""A backtest's scores equal those of the HTTP service's replies, for flights that have no route at the issue time."""

import json
from datetime import timedelta

import numpy as np
import pytest

from sectorcast.domain.airspace import parse_airspace
from sectorcast.state.update_log import UpdateLog
from sectorcast_train.backtest.delay_backtest import load_delay_models, run_delay_backtest
from sectorcast_train.backtest.delay_day import DelayOptions
from sectorcast_train.backtest.flow import load_flow_models, run_flow_backtest
from sectorcast_train.backtest.flow_day import FlowOptions
from sectorcast_train.backtest.routes import load_route_models, run_routes_backtest
from sectorcast_train.data.archive import Archive
from sectorcast_train.data.daily_partitions import write_partitions
from sectorcast_train.data.sources import Source
from sectorcast_train.samples.ground_truth import GroundTruth
from sectorcast_train.samples.routes import RouteSource
from sectorcast_train.workers import IN_PROCESS
from support.route_fixtures import NORTH, SOUTH, build_flight_table, build_route_via, get_day

AS_OF = get_day(3)
AS_OF_S = AS_OF.timestamp()
FLIGHTS_PER_DAY = 96
FIRST_SCORED_INDEX = 3 * FLIGHTS_PER_DAY
# The great circle from Paris to Vienna crosses neither sector, so only route choice can predict entries.
GEOJSON = {
    "type": "FeatureCollection",
    "features": [
        {
            "type": "Feature",
            "properties": {"id": name},
            "geometry": {
                "type": "Polygon",
                "coordinates": [[[8, lat - 0.4], [11, lat - 0.4], [11, lat + 0.4], [8, lat + 0.4], [8, lat - 0.4]]],
            },
        }
        for name, lat in (("N", NORTH), ("S", SOUTH))
    ],
}


def get_route_lat(index):
    return SOUTH if index % 5 < 2 else NORTH


def get_delay_min(index):
    return 5 * (index % 7)


def build_updates(indices):
    """Each flight has a plan without a route, and an update at take-off with its route and delay."""
    updates = []
    for index in indices:
        eobt = get_day(0) + timedelta(minutes=15 * index + 1)
        atot = eobt + timedelta(minutes=15 + get_delay_min(index))
        outcome = {"route": build_route_via(get_route_lat(index)), "atfm_delay_min": get_delay_min(index)}
        updates.append({"id": f"F{index}", "eobt": eobt, "known_at": eobt - timedelta(days=2)})
        updates.append({"id": f"F{index}", "atot": atot, "known_at": atot, **outcome})
    return updates


UPDATES = build_updates(range(4 * FLIGHTS_PER_DAY))


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    span_s = get_day(0).timestamp(), get_day(4).timestamp()
    source = Source("flights", UpdateLog(), span_s, airspaces={"test": parse_airspace(GEOJSON)})
    return Archive(source, write_partitions(tmp_path_factory.mktemp("parity") / "days", [build_flight_table(UPDATES)]))


@pytest.fixture
def post(make_client):
    """Posts a request at `AS_OF` to a service that stores the flights, and a catalogue of those before `AS_OF`."""
    client = make_client()

    def build_body(updates):
        flights = [{"adep": "LFPG", "ades": "LOWW", **update} for update in updates]
        return json.loads(json.dumps({"flights": flights}, default=lambda time: time.isoformat()))

    client.put("/airspaces/test", json=GEOJSON).raise_for_status()
    client.post("/flights", json=build_body(UPDATES)).raise_for_status()
    client.put("/routes", json=build_body(build_updates(range(FIRST_SCORED_INDEX)))).raise_for_status()
    common_fields = {"as_of": AS_OF.isoformat(), "airspace": "test"}
    return lambda path, **fields: client.post(path, json=common_fields | fields).raise_for_status().json()


def test_flow_backtest_scores_the_services_reply(archive, post):
    options = FlowOptions(bin_count=12)
    report = run_flow_backtest(archive, [AS_OF_S], load_flow_models(["default"]), options, IN_PROCESS).report

    truth = GroundTruth(archive.load_source(*archive.span_s), archive.base_source.airspaces["test"])
    history = dict(zip("NS", truth.get_history(AS_OF_S, options.history_bins).tolist(), strict=True))
    reply = post("/forecast/flow", horizon_min=120, history=history)
    assert all(sum(sector["entries"]["planned"]) > 0 for sector in reply["sectors"])
    errors = [sector["entries"]["mean"] for sector in reply["sectors"]] - truth.get_targets(AS_OF_S, 12)[..., 0]
    # Replies are rounded to two decimals.
    assert [sector.bias["default"] for sector in report.by_place] == pytest.approx(errors.mean(axis=1), abs=0.005)
    by_horizon = [row.scores["default"] for row in report.by_horizon.values()]
    assert [scores["bias"] for scores in by_horizon] == pytest.approx(errors.mean(axis=0), abs=0.005)
    assert [scores["mae"] for scores in by_horizon] == pytest.approx(np.abs(errors).mean(axis=0), abs=0.005)


def test_delay_backtest_scores_the_services_reply(archive, post):
    models = load_delay_models(["us-nas"])
    # One flight in each of the six lead bins, so that each bin's bias is the error of one forecast.
    report = run_delay_backtest(archive, [AS_OF_S], models, DelayOptions((0, 90)), IN_PROCESS).report

    indices = range(FIRST_SCORED_INDEX, FIRST_SCORED_INDEX + 6)
    reply = post("/predict/atfm-delay", model="us-nas", predict=[f"F{index}" for index in indices])
    mean_min = np.array([flight["mean_min"] for flight in reply["flights"]])
    assert mean_min.min() > 0.5
    expected = mean_min - [get_delay_min(index) for index in indices]
    assert [row.scores["served"]["bias"] for row in report.by_horizon.values()] == pytest.approx(expected, abs=0.005)


def test_route_backtest_scores_the_services_reply(archive, post):
    source = RouteSource(archive.load_source(*archive.span_s))
    report = run_routes_backtest(source, [AS_OF_S], load_route_models(["default"]), False, IN_PROCESS).report

    indices = range(FIRST_SCORED_INDEX, FIRST_SCORED_INDEX + FLIGHTS_PER_DAY)
    reply = post("/route-choice", predict=[f"F{index}" for index in indices])
    flown_probabilities = [
        option["probability"]
        for index, flight in zip(indices, reply["flights"], strict=True)
        for option in flight["routes"]
        if option["route"][1]["lat"] == pytest.approx(get_route_lat(index))
    ]
    assert report.cases == len(flown_probabilities) == FLIGHTS_PER_DAY
    assert report.scores["model"]["log_loss"] == pytest.approx(-np.log(flown_probabilities).mean(), abs=1e-4)
