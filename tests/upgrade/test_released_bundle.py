"""A model bundle written by the release works on today's code."""

import json
import zipfile

import polars as pl
import pytest

from sectorcast.inference.bundle import find_bundle, read_manifest
from support.commands import run_command
from upgrade import stored_items as items


@pytest.fixture
def bundle_directory(bundle_path, tmp_path):
    with zipfile.ZipFile(bundle_path) as archive:
        archive.extractall(tmp_path / "released")
    return tmp_path / "released"


def test_the_archive_installs_with_its_version_and_networks(make_client, bundle_path):
    response = make_client().post("/models/released/versions", content=bundle_path.read_bytes())
    model = response.raise_for_status().json()["model"]
    assert model["version"] == items.BUNDLE_VERSION
    released_networks = {"timing", "flow", "delay", "delay_late_trees", "delay_mean_trees", "routes"}
    # Later networks come from the bundled default model.
    assert set(model["networks"]) == released_networks | set(read_manifest(find_bundle("default")).networks)


@pytest.mark.parametrize(
    ("forecast", "result_field"), [("flow", "sectors"), ("delay", "flights"), ("routes", "flights")]
)
def test_the_directory_serves_the_command_line(bundle_directory, tmp_path, monkeypatch, forecast, result_field):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame(items.FLIGHT_PLANS[-3:]).write_csv("flights.csv")
    (tmp_path / "upper.geojson").write_text(json.dumps(items.AIRSPACES["upper"]))
    options = f"--airspace upper.geojson --as-of {items.AS_OF} --model {bundle_directory.name} --json"
    response = json.loads(run_command(f"forecast {forecast} flights.csv {options}"))
    assert response["model"]["version"] == items.BUNDLE_VERSION
    assert len(response[result_field]) == 3
