"""Spatio-temporal graph convolution layers for ST-KDN. Signals have shape (sectors, bins, channels)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sectorcast.utils.arrays import Floats, Ints, compute_offsets

TEMPORAL_KERNEL_SIZE = 3
CHEBYSHEV_ORDER = 3
# The two temporal convolutions of an unpadded block together shorten a signal by this many bins.
BLOCK_CONSUMED_BINS = 2 * (TEMPORAL_KERNEL_SIZE - 1)


class Graph(NamedTuple):
    """A sparse adjacency matrix: sector indices and edge weights, both of shape (sectors, neighbours)."""

    neighbours: Tensor
    weights: Tensor

    def apply_laplacian(self, signal: Tensor) -> Tensor:
        """Multiply by the scaled Laplacian. With its largest eigenvalue taken as 2, that is the negated adjacency."""
        gathered = signal.flatten(1).index_select(0, self.neighbours.flatten())
        return -torch.bmm(self.weights[:, None], gathered.unflatten(0, self.neighbours.shape)).reshape(signal.shape)


class TemporalGate(nn.Module):
    """A causal convolution over bins, followed by a gated linear unit."""

    def __init__(
        self, in_channels: int, out_channels: int, padded: bool = False, kernel_size: int = TEMPORAL_KERNEL_SIZE
    ) -> None:
        super().__init__()
        self.padded = padded
        self.kernel_size = kernel_size
        self.mix = nn.Linear(kernel_size * in_channels, 2 * out_channels)

    def forward(self, signal: Tensor) -> Tensor:
        if self.padded:
            signal = functional.pad(signal, (0, 0, self.kernel_size - 1, 0))
        taps = [signal[:, tap : tap + 1 - self.kernel_size or None] for tap in range(self.kernel_size)]
        return functional.glu(self.mix(torch.cat(taps, 2)))


class ChebyshevConvolution(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mix = nn.Linear(CHEBYSHEV_ORDER * channels, channels)

    def forward(self, signal: Tensor, graph: Graph) -> Tensor:
        terms = [signal, graph.apply_laplacian(signal)]
        while len(terms) < CHEBYSHEV_ORDER:
            terms.append(2 * graph.apply_laplacian(terms[-1]) - terms[-2])
        return functional.relu(self.mix(torch.cat(terms, 2)) + signal)


class SpatioTemporalBlock(nn.Module):
    """A graph convolution between two temporal gates."""

    def __init__(self, in_channels: int, inner_channels: int, out_channels: int, padded: bool = False) -> None:
        super().__init__()
        self.before = TemporalGate(in_channels, inner_channels, padded)
        self.after = TemporalGate(inner_channels, out_channels, padded)
        self.spatial = ChebyshevConvolution(inner_channels)

    def forward(self, signal: Tensor, graph: Graph) -> Tensor:
        return self.after(self.spatial(self.before(signal), graph))


def batch_graphs(neighbours: Sequence[Ints], weights: Sequence[Floats]) -> Graph:
    """Return the disjoint union of several graphs, each provided as arrays of shape (sectors, neighbours)."""
    offsets = compute_offsets(np.array([len(indices) for indices in neighbours]))
    shifted = np.concatenate([indices + offset for indices, offset in zip(neighbours, offsets, strict=False)])
    return Graph(torch.from_numpy(shifted), torch.from_numpy(np.concatenate(weights)))
