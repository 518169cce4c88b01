"""Standardisation and neighbour search. They are a torch module, so that the ONNX export includes them.

A remedy is the way in which a student handles spatial dependence: not at all (`none`), with spatially lagged features
(`lagged`), or with a graph layer over the labelled neighbours (`graph`).
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from sectorcast_train.spatial.dataset import SpatialDataset, SpatialFeatures, Standardizer

PLAIN, LAGGED, GRAPH = REMEDIES = ("none", "lagged", "graph")
MAX_NEIGHBOURS = 16
_SEARCH_BATCH_SIZE = 512


class EncodedRows(NamedTuple):
    inputs: Tensor
    # Shape (rows, neighbours): the indices of the nearest labelled rows, and their weights, which sum to 1 per row.
    # For the remedy `PLAIN`, both have no columns.
    neighbours: Tensor
    neighbour_weights: Tensor

    def take(self, rows: Tensor) -> EncodedRows:
        return EncodedRows(*(column[rows] for column in self))


class NeighbourhoodEncoder(nn.Module):
    def __init__(self, labelled: SpatialDataset, remedy: str) -> None:
        super().__init__()
        inputs = labelled.inputs
        self.remedy = remedy
        self.is_geographic = inputs.is_geographic
        standardizer = Standardizer.from_values(inputs.features_and_coordinates)
        self.mean = nn.Buffer(torch.tensor(standardizer.mean))
        self.std = nn.Buffer(torch.tensor(standardizer.std))
        self.neighbour_count = 0
        if remedy == PLAIN:
            return
        max_rows_per_location = int(np.unique(inputs.coordinates, axis=0, return_counts=True)[1].max())
        self.neighbour_count = min(MAX_NEIGHBOURS, len(inputs) - max_rows_per_location)
        self.radians_per_degree = nn.Buffer(torch.tensor([np.pi / 180], dtype=torch.float64))
        self.points = nn.Buffer(self._to_points(torch.tensor(inputs.coordinates)))
        # Runtimes order equal distances differently, so a tiny offset per row makes every distance unique.
        self.tie_breaks = nn.Buffer(torch.arange(1, len(inputs) + 1).double() * 1e-13 * self.points.var(0).sum().sqrt())
        if remedy == LAGGED:
            self.features = nn.Buffer(torch.tensor(standardizer.transform(inputs.features_and_coordinates)).float())

    def forward(self, features: Tensor, coordinates: Tensor, is_labelled: bool = False) -> EncodedRows:
        # The last two columns are the coordinates, which only the graph remedy uses as inputs.
        inputs = ((torch.cat([features, coordinates], 1) - self.mean) / self.std).float()
        inputs = torch.where(inputs.isnan(), 0.0, inputs)
        if self.remedy == PLAIN:
            return EncodedRows(inputs[:, :-2], inputs[:, :0].long(), inputs[:, :0])
        distance = (self._to_points(coordinates)[:, None] - self.points).square().sum(2).sqrt()
        if is_labelled:
            distance = distance.masked_fill(distance < self.tie_breaks[-1], torch.inf)
        distance, neighbours = (distance + self.tie_breaks).topk(self.neighbour_count, largest=False)
        weights = (1 - (distance / distance[:, -1:]).float() / 1.1) ** 1.5
        weights = weights / weights.sum(1, keepdim=True)
        if self.remedy == LAGGED:
            lagged_features = (weights[..., None] * self.features[neighbours]).sum(1)
            inputs = torch.cat([inputs[:, :-2], lagged_features[:, :-2]], 1)
        return EncodedRows(inputs, neighbours, weights)

    def encode(self, inputs: SpatialFeatures, is_labelled: bool = False) -> EncodedRows:
        """Encode `inputs` in batches.

        If `is_labelled`, rows at the same location are excluded from the neighbours, as they are for a new location.
        """
        feature_batches = torch.tensor(inputs.features).split(_SEARCH_BATCH_SIZE)
        coordinate_batches = torch.tensor(inputs.coordinates).split(_SEARCH_BATCH_SIZE)
        batches = [self(*batch, is_labelled) for batch in zip(feature_batches, coordinate_batches, strict=True)]
        return EncodedRows(*map(torch.cat, zip(*batches, strict=True)))

    def _to_points(self, coordinates: Tensor) -> Tensor:
        if not self.is_geographic:
            return coordinates
        # Older ONNX runtimes implement the sine in double precision, but not the cosine.
        sin, cos = ((degrees * self.radians_per_degree).sin() for degrees in (coordinates, coordinates + 90))
        return torch.stack([cos[:, 0] * cos[:, 1], cos[:, 0] * sin[:, 1], sin[:, 0]], 1)
