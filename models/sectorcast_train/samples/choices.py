"""Observed route choices and their likelihood under a multinomial logit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sectorcast.utils.arrays import Bools, Floats, Ints, compute_offsets, expand_ranges


@dataclass(frozen=True)
class ChoiceData:
    """Flight `i` has `counts[i]` consecutive rows, one per route, in `features` and `is_chosen`. One is chosen."""

    counts: Ints
    features: Floats
    is_chosen: Bools

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def start_rows(self) -> Ints:
        return compute_offsets(self.counts)[:-1]

    def take_flights(self, flight_indices: Ints) -> ChoiceData:
        rows = expand_ranges(self.start_rows[flight_indices], self.counts[flight_indices])[1]
        return ChoiceData(self.counts[flight_indices], self.features[rows], self.is_chosen[rows])

    def compute_log_probabilities(self, coefficients: Floats) -> Floats:
        """Return one value per row. `coefficients` has shape (features,) or (flights, features)."""
        row_coefficients = coefficients if coefficients.ndim == 1 else np.repeat(coefficients, self.counts, axis=0)
        utility = (self.features * row_coefficients).sum(axis=1)
        utility -= np.repeat(np.maximum.reduceat(utility, self.start_rows), self.counts)
        return utility - np.repeat(np.log(np.add.reduceat(np.exp(utility), self.start_rows)), self.counts)

    def compute_gradient_and_information(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """Return the gradient of the log likelihood and its negative Hessian."""
        probability = np.exp(self.compute_log_probabilities(coefficients))[:, None]
        expected_features = np.add.reduceat(probability * self.features, self.start_rows)
        centred = self.features - np.repeat(expected_features, self.counts, axis=0)
        return centred[self.is_chosen].sum(axis=0), (probability * centred).T @ centred
