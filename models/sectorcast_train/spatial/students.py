"""The student network. Several students are stacked along a leading axis, so that they train in one pass."""

import numpy as np
import torch
from torch import Tensor, nn

from sectorcast.utils.arrays import Floats
from sectorcast_train.spatial.dataset import SpatialDataset, SpatialFeatures, Standardizer
from sectorcast_train.spatial.neighbourhood import GRAPH, EncodedRows, NeighbourhoodEncoder

FIRST_LAYER_WIDTH = 128
SECOND_LAYER_WIDTH = 32
# The attention logit of a null neighbour, which takes most of the weight when no real neighbour is similar.
_NULL_NEIGHBOUR_LOGIT = -4.0


class _StackedLinear(nn.Module):
    """One linear layer per student. All have the same initial weights, so students differ only by their configs."""

    def __init__(self, student_count: int, input_count: int, output_count: int) -> None:
        super().__init__()
        initial_weight = torch.empty(input_count, output_count).uniform_(-1, 1) / input_count**0.5
        self.weight = nn.Parameter(initial_weight.repeat(student_count, 1, 1))
        self.bias = nn.Parameter(torch.zeros(student_count, 1, output_count))

    def forward(self, values: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, values.expand(len(self.bias), -1, -1), self.weight)


class StudentStack(nn.Module):
    """One student per element of `dropouts`."""

    def __init__(self, labelled: SpatialDataset, remedy: str, dropouts: list[float]) -> None:
        super().__init__()
        student_count = len(dropouts)
        output_count = labelled.target.shape[1]
        self.is_classifier = bool(labelled.classes)
        self.encoder = NeighbourhoodEncoder(labelled, remedy)
        if self.is_classifier:
            standardizer = Standardizer(np.zeros(output_count), np.ones(output_count))
        else:
            standardizer = Standardizer.from_values(labelled.target)
        self.target_mean = nn.Buffer(torch.tensor(standardizer.mean))
        self.target_std = nn.Buffer(torch.tensor(standardizer.std))
        self.dropout = nn.Buffer(torch.tensor(dropouts).float()[:, None, None])
        self.labelled_rows = self.encoder.encode(labelled.inputs, is_labelled=True)
        input_count = self.labelled_rows.inputs.shape[1]
        self.hidden = nn.ModuleList(
            [
                _StackedLinear(student_count, input_count, FIRST_LAYER_WIDTH),
                _StackedLinear(student_count, FIRST_LAYER_WIDTH, SECOND_LAYER_WIDTH),
            ]
        )
        self.output = _StackedLinear(student_count, SECOND_LAYER_WIDTH, output_count)
        if remedy == GRAPH:
            self.labelled_inputs = nn.Buffer(self.labelled_rows.inputs)
            self.labelled_target = nn.Buffer(self.standardize_target(labelled.target))
            self.message = _StackedLinear(student_count, SECOND_LAYER_WIDTH, output_count)
            self.feature_scales = nn.Parameter(torch.full((student_count, input_count), 0.4))

    def forward(self, features: Tensor, coordinates: Tensor) -> Tensor:
        """Return values in the target's units, or class probabilities, with shape (students, rows, outputs)."""
        prediction = self._apply_output_activation(self.compute_scores(self.encoder(features, coordinates)))
        return prediction.double() * self.target_std + self.target_mean

    def predict(self, inputs: SpatialFeatures) -> Floats:
        with torch.no_grad():
            return self(torch.tensor(inputs.features), torch.tensor(inputs.coordinates)).numpy()

    def standardize_target(self, target: Floats) -> Tensor:
        return ((torch.tensor(target) - self.target_mean) / self.target_std).float()

    def compute_scores(self, rows: EncodedRows) -> Tensor:
        """Return the standardised prediction, or logits, with shape (students, rows, outputs)."""
        scores = self.output(self._apply_hidden_layers(rows.inputs, use_dropout=self.training))
        return scores + self._apply_graph_layer(rows) if self.encoder.remedy == GRAPH else scores

    def _apply_graph_layer(self, rows: EncodedRows) -> Tensor:
        """Average the network's residuals at the labelled neighbours, weighted by distance and feature similarity."""
        inputs: Tensor = self.labelled_inputs
        target: Tensor = self.labelled_target
        neighbours = rows.neighbours
        if self.training:
            # Only the labelled rows that are neighbours of this batch are evaluated.
            used_rows, neighbours = neighbours.unique(return_inverse=True)
            inputs, target = inputs[used_rows], target[used_rows]
        hidden = self._apply_hidden_layers(inputs, use_dropout=False)
        messages = target - self._apply_output_activation(self.output(hidden)) + self.message(hidden)
        dissimilarity = (rows.inputs[:, None] - inputs[neighbours]).square() @ self.feature_scales.square().T
        logits = rows.neighbour_weights.log() - dissimilarity.permute(2, 0, 1)
        logits = nn.functional.pad(logits, (0, 1), value=_NULL_NEIGHBOUR_LOGIT)
        received = messages.index_select(1, neighbours.flatten()).unflatten(1, (-1, self.encoder.neighbour_count))
        return (logits.softmax(2)[..., :-1, None] * received).sum(2)

    def _apply_hidden_layers(self, values: Tensor, use_dropout: bool) -> Tensor:
        for layer in self.hidden:
            values = layer(values).relu()
            if use_dropout:
                # All students share the random numbers, so a student trains the same alone as in a stack.
                dropout_mask = torch.rand(values.shape[1:]) >= self.dropout
                values = values * (dropout_mask / (1 - self.dropout))
        return values

    def _apply_output_activation(self, scores: Tensor) -> Tensor:
        return scores.softmax(-1) if self.is_classifier else scores
