import subprocess
import sys

import onnx
import pytest

from sectorcast.inference.onnx_validation import validate_onnx_model
from sectorcast.utils.errors import InputError
from support.bundles import read_bundled_files

EXTERNAL_TENSOR = onnx.TensorProto(name="weights", external_data=[{"key": "location", "value": "weights.bin"}])
CONSTANT_NODE = onnx.NodeProto(op_type="Constant", attribute=[{"name": "value", "t": EXTERNAL_TENSOR}])
VENDOR_NODE = onnx.NodeProto(op_type="EPContext", domain="com.microsoft")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"graph": {"initializer": [EXTERNAL_TENSOR]}}, "another file .tensor 'weights'"),
        ({"graph": {"sparse_initializer": [{"indices": EXTERNAL_TENSOR}]}}, "another file"),
        ({"graph": {"node": [{"attribute": [{"graphs": [{"node": [CONSTANT_NODE]}]}]}]}}, "another file"),
        ({"functions": [{"attribute_proto": [{"tensors": [EXTERNAL_TENSOR]}]}]}, "another file"),
        ({"training_info": [{"algorithm": {"node": [CONSTANT_NODE]}}]}, "another file"),
        ({"functions": [{"node": [VENDOR_NODE]}]}, "domain 'com.microsoft'"),
    ],
)
def test_file_references_are_rejected_at_any_depth(fields, message):
    with pytest.raises(InputError, match=message):
        validate_onnx_model(onnx.ModelProto(**fields).SerializeToString(), "test.onnx")


def test_a_second_concatenated_message_is_validated_too():
    """Protobuf merges concatenated messages."""
    appended = onnx.ModelProto(graph={"node": [VENDOR_NODE]}).SerializeToString()
    with pytest.raises(InputError, match="outside the ONNX standard"):
        validate_onnx_model(read_bundled_files()["routes.onnx"] + appended, "routes.onnx")


def test_loading_a_bundled_model_does_not_import_onnx():
    script = """
import sys
from sectorcast.inference.bundle import find_bundle, load_bundle
load_bundle(find_bundle("default"), "cpu")
print("onnx" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
