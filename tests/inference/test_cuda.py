"""On a machine with a GPU, CUDA gives the same forecasts as the CPU."""

import pytest

from sectorcast.inference import onnx_session

pytestmark = pytest.mark.skipif(not onnx_session._is_cuda_available(), reason="no NVIDIA GPU")

DEMO = {"demo": True, "airspace": "demo", "as_of": "2026-08-19T15:00Z"}


def flatten_numbers(value, path=""):
    if isinstance(value, dict):
        return {
            key_path: number
            for key, child in value.items()
            for key_path, number in flatten_numbers(child, f"{path}/{key}").items()
        }
    if isinstance(value, list):
        has_ids = value and isinstance(value[0], dict) and "id" in value[0]
        return flatten_numbers({item["id"]: item for item in value} if has_ids else dict(enumerate(value)), path)
    return {path: value} if isinstance(value, int | float) else {}


@pytest.mark.parametrize("model", ["default", "us-nas"])
@pytest.mark.parametrize(
    ("path", "options", "section", "field", "resolution"),
    [
        ("/forecast/flow", {"horizon_min": 180}, "sectors", "/mean/", 0.01),
        ("/predict/atfm-delay", {"predict": "all"}, "flights", "/mean_min", 0.1),
        ("/route-choice", {"predict": "all"}, "flights", "/probability", 0.001),
    ],
)
def test_cuda_matches_the_cpu(make_client, model, path, options, section, field, resolution):
    body = DEMO | options | {"model": model}
    cpu, cuda = (make_client(device=device).post(path, json=body).json() for device in ("cpu", "cuda"))
    assert set(cpu["model"]["providers"].values()) == {onnx_session.CPU}
    for network, provider in cuda["model"]["providers"].items():
        assert provider == (onnx_session.CPU if network.endswith("_trees") else onnx_session.CUDA)
    expected, actual = (
        {key_path: number for key_path, number in flatten_numbers(response[section]).items() if field in key_path}
        for response in (cpu, cuda)
    )
    assert sum(map(bool, expected.values())) > 100
    assert actual == pytest.approx(expected, abs=1.5 * resolution)
