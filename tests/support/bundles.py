"""Modified copies of the default model bundle, for the tests and the fault injection benchmark."""

import hashlib
import io
import json
import zipfile
from collections.abc import Callable

import numpy as np
import onnx

from sectorcast.inference.bundle import DEFAULT_MODEL, MANIFEST_FILE, PRETRAINED

Files = dict[str, bytes]


def read_bundled_files() -> Files:
    return {file.name: file.read_bytes() for file in (PRETRAINED / DEFAULT_MODEL).iterdir()}


def zip_files(files: Files, prefix: str = "") -> bytes:
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(prefix + name, data)
    return content.getvalue()


def modify_manifest(modify: Callable[[dict], object], files: Files | None = None) -> Files:
    """Apply `modify` to the manifest's `networks` in `files`, which default to the bundled ones."""
    files = files or read_bundled_files()
    manifest = json.loads(files[MANIFEST_FILE])
    modify(manifest["networks"])
    return files | {MANIFEST_FILE: json.dumps(manifest).encode()}


def replace_network_file(network: str, content: bytes) -> Files:
    """Replace one ONNX file and update its checksum in the manifest."""
    checksum = hashlib.sha256(content).hexdigest()
    files = modify_manifest(lambda networks: networks[network].update(sha256=checksum))
    return files | {f"{network}.onnx": content}


def modify_network_graph(network: str, modify: Callable[[onnx.GraphProto], object]) -> Files:
    model = onnx.load_from_string(read_bundled_files()[f"{network}.onnx"])
    modify(model.graph)
    return replace_network_file(network, model.SerializeToString())


def add_flow_bias(bias: float | list[list[list[list[float]]]]) -> Files:
    """Return a bundle whose flow network adds `bias` to every mean."""

    def append_bias(graph: onnx.GraphProto) -> None:
        graph.initializer.append(onnx.numpy_helper.from_array(np.array(bias, np.float32), "bias"))
        graph.node.append(onnx.helper.make_node("Add", [graph.output[0].name, "bias"], ["biased_mean"]))
        graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("biased_mean", onnx.TensorProto.FLOAT, None))

    return modify_network_graph("flow", append_bias)
