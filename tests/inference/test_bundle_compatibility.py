"""A bundle trained with an earlier release keeps serving after features and networks are added."""

import json

import numpy as np
import pytest

from sectorcast.forecast.delay import features as delay_features
from sectorcast.forecast.flow import features as flow_features
from sectorcast.forecast.route_choice import features as route_features
from sectorcast.forecast.route_choice import predict as route_predict
from sectorcast.forecast.timing import features as timing_features
from sectorcast.inference.bundle import DEFAULT_MODEL, find_bundle, load_bundle, load_bundle_from_files
from sectorcast.inference.feature_selection import FeatureSelection
from sectorcast.utils.errors import InputError
from support.bundles import add_flow_bias, modify_manifest, zip_files
from support.route_fixtures import NORTH, SOUTH, build_route_via

AIRPORTS = {"adep": "LFPG", "ades": "LOWW"}
SECTOR_GEOMETRY = {"type": "Polygon", "coordinates": [[[3, 46], [9, 46], [9, 52], [3, 52], [3, 46]]]}
PERIOD = {"start": "2026-08-19T15:00:00Z", "end": "2026-08-19T19:00:00Z", "rate_per_hour": 2}
REQUEST = {
    "as_of": "2026-08-19T15:00Z",
    "airspace": "inline",
    "sectors": {"features": [{"properties": {"id": "A"}, "geometry": SECTOR_GEOMETRY}]},
    "flights": [AIRPORTS | {"id": f"F{index}", "eobt": f"2026-08-19T15:5{index}Z"} for index in range(4)],
    "regulations": [{"id": "R", "location": {"arrivals": "LOWW"}, "periods": [PERIOD]}],
}
CANDIDATES = [AIRPORTS | {"id": f"via {lat}", "route": build_route_via(lat)} for lat in (NORTH, SOUTH)]
CACHED_NAME_FUNCTIONS = (
    timing_features.get_timing_feature_names,
    flow_features.get_future_feature_names,
    delay_features.get_delay_feature_groups,
)


@pytest.fixture
def add_features(monkeypatch):
    """Return a function that inserts a column before all others of every network, as a later release might."""
    build_timing = timing_features._build_columns
    build_flow = flow_features._build_columns
    build_delay = delay_features._build_groups
    build_routes = route_features._build_features
    added = {"added": 1000.0}

    def build_more_timing(*args):
        rotations, columns = build_timing(*args)
        return rotations, added | columns

    def build_more_flow(*args):
        past, future = build_flow(*args)
        return past, added | future

    def build_more_delay(*args):
        groups, sequence = build_delay(*args)
        return groups | {"regulation": added | groups["regulation"]}, sequence

    def patch_builders():
        monkeypatch.setattr(timing_features, "_build_columns", build_more_timing)
        monkeypatch.setattr(flow_features, "_build_columns", build_more_flow)
        monkeypatch.setattr(delay_features, "_build_groups", build_more_delay)
        monkeypatch.setattr(route_features, "_build_features", lambda *args: np.insert(build_routes(*args), 0, 9, 1))
        monkeypatch.setattr(route_predict, "ROUTE_FEATURES", ("added", *route_features.ROUTE_FEATURES))
        for function in CACHED_NAME_FUNCTIONS:
            function.cache_clear()

    yield patch_builders
    for function in CACHED_NAME_FUNCTIONS:
        function.cache_clear()


def install_bundle(client, name, files):
    return client.post(f"/models/{name}/versions", content=zip_files(files))


def get_forecasts(post, model):
    request = REQUEST | {"model": model}
    return {
        "flow": post("/forecast/flow", **request)["sectors"],
        "delay": post("/predict/atfm-delay", **request, predict="all", drivers=True)["flights"],
        "routes": post("/route-choice", **request, predict=["F0"], candidates=CANDIDATES)["flights"],
    }


def test_forecasts_do_not_change_when_features_are_added(client, post, add_features):
    files = add_flow_bias(1)
    assert install_bundle(client, "before", files).status_code == 200
    expected = get_forecasts(post, "before")
    assert any(flight["drivers"] for flight in expected["delay"])
    add_features()
    assert timing_features.get_timing_feature_names()[0] == delay_features.get_delay_feature_names()[0] == "added"
    assert get_forecasts(post, "before") == expected
    assert install_bundle(client, "after", files).status_code == 200


def test_a_missing_network_comes_from_the_default_model(client, post):
    def keep_only_flow(networks):
        for name in networks.keys() - {"flow"}:
            del networks[name]

    complete = add_flow_bias(1)
    partial = modify_manifest(keep_only_flow, complete)
    partial = {name: partial[name] for name in ("manifest.json", "flow.onnx")}
    assert install_bundle(client, "complete", complete).status_code == 200
    assert install_bundle(client, "partial", partial).status_code == 200
    forecasts = get_forecasts(post, "partial")
    assert forecasts == get_forecasts(post, "complete")
    assert forecasts["flow"] != post("/forecast/flow", **REQUEST)["sectors"]


def test_the_version_does_not_depend_on_fallback_networks():
    """The version is stored in the database, so a release that adds a network must not change it."""
    files = modify_manifest(lambda networks: networks.pop("routes"))
    bundle = load_bundle_from_files("older", files, "cpu", 1)
    own_networks = {name: bundle.networks[name] for name in json.loads(files["manifest.json"])["networks"]}
    assert "routes" in bundle.networks
    assert bundle.version == type(bundle)("older", own_networks).version


def test_a_feature_that_this_release_does_not_build_is_named(client):
    files = modify_manifest(lambda networks: networks["flow"]["features"].append("future.from_a_later_release"))
    response = install_bundle(client, "newer", files)
    assert response.status_code == 422
    assert "does not build (['future.from_a_later_release'])" in response.json()["detail"]


def test_a_manifest_without_networks_is_rejected():
    files = modify_manifest(dict.clear)
    with pytest.raises(InputError, match="lists no networks"):
        load_bundle_from_files("empty", files, "cpu", 1)


def test_matching_features_need_no_selection():
    bundle = load_bundle(find_bundle(DEFAULT_MODEL), "cpu")
    network = bundle.networks["timing"]
    assert bundle.get_network("timing", tuple(network.record.features)) is network


def test_columns_are_selected_per_input_in_the_order_of_the_manifest():
    selection = FeatureSelection(("a", "b", "c", "past.a", "past.b", "new.a"), ("c", "a", "past.a", "past.b"))
    inputs = {"features": np.array([[[1, 2, 3]]]), "past": np.ones((1, 2)), "new": np.ones(1), "segment": np.ones(1)}
    selected = selection.select_columns(inputs)
    assert selected.keys() == {"features", "past", "segment"}
    assert selected["features"].tolist() == [[[3, 1]]]
    assert selected["past"] is inputs["past"]
