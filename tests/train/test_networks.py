import numpy as np
import pytest
import torch

from sectorcast.inference.onnx_session import Session
from sectorcast_train.export import check_parity, to_onnx
from sectorcast_train.networks.layers import Standardise
from sectorcast_train.networks.spatiotemporal import Graph


def test_sparse_laplacian_equals_dense_product():
    neighbours = torch.randint(9, (9, 3))
    weights = torch.rand(9, 3)
    signal = torch.rand(9, 4, 2)
    adjacency = torch.zeros(9, 9).scatter_add(1, neighbours, weights)
    expected = -torch.einsum("ij,jtc->itc", adjacency, signal)
    assert torch.allclose(Graph(neighbours, weights).apply_laplacian(signal), expected, atol=1e-6)


def test_parity_check_detects_changed_weights():
    network = torch.nn.Linear(2, 1)
    examples = [{"input": torch.rand(row_count, 2)} for row_count in (4, 1, 257)]
    onnx = to_onnx(network, examples, {"input": {0: "rows"}})
    assert Session(onnx).run({"input": np.zeros((3, 2), np.float32)})[0].shape == (3, 1)
    network.bias.data += 1e-3
    with pytest.raises(AssertionError, match="ONNX differs"):
        check_parity(network, onnx, examples)


def test_refitting_standardise_changes_only_previously_constant_features():
    layer = Standardise(2)
    inputs = torch.tensor([[3.0, 3.0]])
    layer.fit(torch.tensor([[1.0, 0], [2, 0], [5, 0]]))
    before = layer(inputs)[0]
    layer.fit(torch.tensor([[100.0, 0], [200, 1], [900, 2]]))
    after = layer(inputs)[0]
    assert before[1] == 0
    assert after[1] > 1
    assert after[0] == before[0]
