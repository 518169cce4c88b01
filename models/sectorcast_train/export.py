"""Export of PyTorch modules to ONNX, with a parity check, and writing of model bundles."""

import hashlib
import logging
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import torch

from sectorcast.inference.bundle import FORMAT, MANIFEST_FILE, Manifest, NetworkRecord, load_bundle
from sectorcast.inference.onnx_session import Session
from sectorcast_train.weights import WEIGHTS_SUFFIX

OPSET = 18
TOLERANCE = 1e-4

Inputs = Mapping[str, torch.Tensor]


def to_onnx(
    module: torch.nn.Module, examples: Sequence[Inputs], dynamic_axes: Mapping[str, Mapping[int, str]]
) -> bytes:
    """Export `module` with the first of `examples`, then check parity on all. They should differ in size.

    Each example has the inputs of `forward`, by name and in order. `dynamic_axes` maps an input name to the indices
    and names of its variable-length axes.
    """
    module = module.cpu().eval()
    names = list(examples[0])
    shapes = tuple(dict.fromkeys(dynamic_axes.get(name, {}), torch.export.Dim.DYNAMIC) for name in names)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module,
            tuple(examples[0].values()),
            input_names=names,
            dynamic_shapes=shapes,
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # Remove the exporter's metadata, which contains file paths of the training machine.
    for item in (model.graph, *model.graph.node, *model.graph.value_info, *model.graph.input, *model.graph.output):
        del item.metadata_props[:]
    onnx = bytes(model.SerializeToString())
    check_parity(module, onnx, examples)
    return onnx


def check_parity(module: torch.nn.Module, onnx: bytes, examples: Sequence[Inputs]) -> None:
    """Raise AssertionError if the outputs of `onnx` and `module` differ by more than `TOLERANCE` on any example."""
    session = Session(onnx)
    for example in examples:
        with torch.no_grad():
            outputs = module(*example.values())
        torch_outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        onnx_outputs = session.run({name: tensor.numpy() for name, tensor in example.items()})
        for expected, actual in zip(torch_outputs, onnx_outputs, strict=True):
            np.testing.assert_allclose(
                actual, expected.numpy(), TOLERANCE, TOLERANCE, err_msg="ONNX differs from PyTorch"
            )


class ExportedNetwork(NamedTuple):
    onnx: bytes
    record: NetworkRecord
    # PyTorch weights for fine-tuning. The service never reads them.
    weights: bytes | None = None


def build_bundle_files(networks: Mapping[str, ExportedNetwork]) -> dict[str, bytes]:
    """Return the bundle's contents by file name, with the manifest last."""
    files: dict[str, bytes] = {}
    records = {}
    for name, (onnx, record, weights) in sorted(networks.items()):
        files[f"{name}.onnx"] = onnx
        if weights:
            files[name + WEIGHTS_SUFFIX] = weights
        records[name] = msgspec.structs.replace(record, sha256=hashlib.sha256(onnx).hexdigest())
    manifest = msgspec.json.format(msgspec.json.encode(Manifest(FORMAT, records)), indent=1)
    return files | {MANIFEST_FILE: manifest + b"\n"}


def write_networks(
    directory: Path, networks: Mapping[str, ExportedNetwork], base_directory: Path | None = None
) -> None:
    """Write `networks` to the bundle in `directory`. It keeps its others, and gets the rest from `base_directory`."""
    base_networks = read_networks(base_directory) if base_directory else {}
    existing_networks = read_networks(directory) if (directory / MANIFEST_FILE).exists() else {}
    directory.mkdir(parents=True, exist_ok=True)
    for name, content in build_bundle_files(base_networks | existing_networks | dict(networks)).items():
        (directory / name).write_bytes(content)


def read_networks(directory: Path) -> dict[str, ExportedNetwork]:
    """Read the networks that the bundle itself contains, without those that it takes from the default model."""
    bundle = load_bundle(directory, "cpu")
    networks = {}
    for name, network in bundle.networks.items():
        if name in bundle.fallback_names:
            continue
        onnx = (directory / f"{name}.onnx").read_bytes()
        weights_file = directory / (name + WEIGHTS_SUFFIX)
        weights = weights_file.read_bytes() if weights_file.exists() else None
        networks[name] = ExportedNetwork(onnx, network.record, weights)
    return networks
