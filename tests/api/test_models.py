import math

import onnx
import pytest
from typer.testing import CliRunner

from sectorcast.api.routers.airspaces import EXAMPLE_AIRSPACE
from sectorcast.cli.main import app
from sectorcast.inference import bundle_archive
from support.bundles import (
    add_flow_bias,
    modify_manifest,
    modify_network_graph,
    read_bundled_files,
    replace_network_file,
    zip_files,
)

REQUEST = {"as_of": "2026-08-19T09:00:00Z", "airspace": "north", "history": {"NORTH": [5] * 18}}


def get_version_and_entries(client, **fields):
    """The version that served a flow request, and the mean entries in the last bin."""
    reply = client.post("/forecast/flow", json=REQUEST | fields).json()
    return reply["model"]["version"], reply["sectors"][0]["entries"]["mean"][-1]


def install_model(client, flow_bias, name="default", **query):
    reply = client.post(f"/models/{name}/versions", content=zip_files(add_flow_bias(flow_bias), "set/"), params=query)
    assert reply.status_code == 200, reply.text
    return reply.json()["installed"]


def test_another_worker_follows_each_activation_and_rollback(make_client, database_url):
    admin, worker = make_client(database_url=database_url), make_client(database_url=database_url)
    admin.put("/airspaces/north", json=EXAMPLE_AIRSPACE)
    bundled, entries = get_version_and_entries(worker)
    first = install_model(admin, 10)
    assert get_version_and_entries(worker) == (bundled, entries)
    admin.post("/models/default/activate", json={"version": first})
    assert get_version_and_entries(worker) == (first, pytest.approx(entries + 10, abs=0.02))
    second = install_model(admin, 20, activate=True)
    assert get_version_and_entries(worker) == (second, pytest.approx(entries + 20, abs=0.02))
    listed = worker.get("/models").json()["models"][0]["versions"]
    assert [(v["version"], v["active"]) for v in listed] == [(bundled, False), (first, False), (second, True)]
    assert admin.delete(f"/models/default/versions/{second}").json()["field"] == "version"
    for expected in (first, bundled):
        assert (
            admin.post("/models/default/rollback").json()["version"] == get_version_and_entries(worker)[0] == expected
        )
    assert "no earlier version" in admin.post("/models/default/rollback").json()["detail"]
    assert admin.delete(f"/models/default/versions/{second}").status_code == 204
    assert admin.post("/models/default/activate", json={"version": second}).status_code == 404


def test_a_new_name_is_available_beside_the_default_until_it_is_removed(client):
    client.put("/airspaces/north", json=EXAMPLE_AIRSPACE)
    version = install_model(client, 10, "trial")
    assert get_version_and_entries(client, model="trial")[0] == version != get_version_and_entries(client)[0]
    assert client.delete(f"/models/trial/versions/{version}").status_code == 204
    assert client.post("/forecast/flow", json=REQUEST | {"model": "trial"}).status_code == 404


def add_external_weights(graph):
    tensor = onnx.TensorProto(name="outside", data_type=onnx.TensorProto.FLOAT, dims=[1], data_location=1)
    tensor.external_data.add(key="location", value="weights.bin")
    branch = onnx.GraphProto(node=[onnx.helper.make_node("Constant", [], ["outside"], value=tensor)])
    graph.node.append(onnx.helper.make_node("If", [], [], then_branch=branch))


def fix_sector_axis(graph):
    graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1


INVALID_BUNDLES = {
    "not a zip file": lambda: b"PK\x03\x04 and nothing more",
    "damaged": lambda: zip_files(read_bundled_files()).replace(b"MatMul", b"matmul"),
    "0 files named manifest.json": lambda: zip_files({"flow.onnx": b""}),
    "does not match its checksum": lambda: zip_files(read_bundled_files() | {"flow.onnx": b"other"}),
    "is not an ONNX file": lambda: zip_files(replace_network_file("flow", b"\xff" * 20)),
    "does not load": lambda: zip_files(replace_network_file("flow", b"")),
    "does not build": lambda: zip_files(modify_manifest(lambda networks: networks["flow"]["features"].append("x"))),
    "failed a trial forecast": lambda: zip_files(
        modify_manifest(lambda networks: networks["routes"]["details"].clear())
    ),
    "of any length": lambda: zip_files(modify_network_graph("flow", fix_sector_axis)),
    "shapes": lambda: zip_files(add_flow_bias([[[[0.0]]]])),
    "not finite": lambda: zip_files(add_flow_bias(math.nan)),
    "weights in another file": lambda: zip_files(modify_network_graph("flow", add_external_weights)),
    "outside the ONNX standard": lambda: zip_files(
        modify_network_graph("flow", lambda g: g.node.add(domain="com.microsoft"))
    ),
}


def test_an_invalid_bundle_is_refused_and_the_active_one_is_unchanged(client, monkeypatch):
    client.put("/airspaces/north", json=EXAMPLE_AIRSPACE)
    before = get_version_and_entries(client)
    for reason, content in INVALID_BUNDLES.items():
        reply = client.post("/models/default/versions?activate=true", content=content())
        assert (reply.status_code, reason in reply.json()["detail"]) == (422, True), (reason, reply.text)
    monkeypatch.setattr(bundle_archive, "MAX_BUNDLE_MB", 0.1)
    assert client.post("/models/default/versions", content=zip_files(read_bundled_files())).status_code == 413
    assert get_version_and_entries(client) == before
    assert len(client.get("/models").json()["models"][0]["versions"]) == 1


def test_the_command_line_switches_a_running_service(client, tmp_path):
    def run_models_command(*arguments):
        return CliRunner().invoke(app, ["models", *arguments], env={"SECTORCAST_DATA_DIR": str(tmp_path)}).stdout

    def parse_active_version(table):
        return next(line.split()[1] for line in table.splitlines() if line.endswith("active"))

    (tmp_path / "mine").mkdir()
    for name, content in add_flow_bias(10).items():
        (tmp_path / "mine" / name).write_bytes(content)
    client.put("/airspaces/north", json=EXAMPLE_AIRSPACE)
    bundled, entries = get_version_and_entries(client)
    assert parse_active_version(run_models_command("list")) == bundled
    installed_version = parse_active_version(
        run_models_command("install", "default", str(tmp_path / "mine"), "--activate")
    )
    assert get_version_and_entries(client) == (installed_version, pytest.approx(entries + 10, abs=0.02))
    assert (
        parse_active_version(run_models_command("rollback", "default")) == get_version_and_entries(client)[0] == bundled
    )
    assert (
        parse_active_version(run_models_command("activate", "default", installed_version))
        == get_version_and_entries(client)[0]
        == installed_version
    )
