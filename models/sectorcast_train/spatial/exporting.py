"""Exports a student as one ONNX file whose inputs are the table's unscaled values."""

import json
from collections.abc import Mapping

import onnx
import torch
from torch import Tensor, nn

from sectorcast_train.export import check_parity, to_onnx
from sectorcast_train.spatial.dataset import SpatialFeatures
from sectorcast_train.spatial.students import StudentStack


class _FirstStudent(nn.Module):
    """Removes the leading axis of a stack's output."""

    def __init__(self, students: StudentStack) -> None:
        super().__init__()
        self.students = students

    def forward(self, features: Tensor, coordinates: Tensor) -> Tensor:
        return self.students(features, coordinates)[0]


def export_student(student: StudentStack, inputs: SpatialFeatures, metadata: Mapping[str, object]) -> bytes:
    """Return the ONNX file, verified against PyTorch on `inputs`. Each value of `metadata` is stored as JSON."""
    tensors = {"features": torch.tensor(inputs.features), "coordinates": torch.tensor(inputs.coordinates)}
    examples = [{name: values[:count] for name, values in tensors.items()} for count in (5, 1, len(inputs))]
    module = _FirstStudent(student)
    model = onnx.load_from_string(to_onnx(module, examples[:1], {name: {0: "rows"} for name in tensors}))
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    content = bytes(model.SerializeToString())
    check_parity(module, content, examples)
    return content
