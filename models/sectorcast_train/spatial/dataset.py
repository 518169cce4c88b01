"""Datasets whose rows have coordinates, and their split by location into training, validation and held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sectorcast.utils.arrays import Floats, Ints
from sectorcast_train.spatial.weights import to_cartesian_nm

FOLD_COUNT = 5


@dataclass(frozen=True)
class SpatialFeatures:
    """The inputs of a prediction. The target is kept in a separate class, so that it cannot leak."""

    # Shape (rows, features), with NaN for missing values.
    features: Floats
    # Shape (rows, 2): latitude and longitude in degrees if `is_geographic`, else x and y.
    coordinates: Floats
    is_geographic: bool

    def __len__(self) -> int:
        return len(self.features)

    @property
    def points(self) -> Floats:
        """Cartesian positions for Euclidean distances: three-dimensional if `is_geographic`, else two-dimensional."""
        return to_cartesian_nm(*self.coordinates.T) if self.is_geographic else self.coordinates

    @property
    def features_and_coordinates(self) -> Floats:
        return np.column_stack([self.features, self.coordinates])


@dataclass(frozen=True)
class SpatialDataset:
    inputs: SpatialFeatures
    feature_names: tuple[str, ...]
    # Shape (rows, 1) for regression, or one-hot with shape (rows, classes) for classification.
    target: Floats
    classes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.target)

    def take(self, rows: Ints) -> SpatialDataset:
        inputs = replace(self.inputs, features=self.inputs.features[rows], coordinates=self.inputs.coordinates[rows])
        return replace(self, inputs=inputs, target=self.target[rows])

    def drop_features(self, names: Sequence[str]) -> SpatialDataset:
        is_kept = [name not in names for name in self.feature_names]
        return replace(
            self,
            inputs=replace(self.inputs, features=self.inputs.features[:, is_kept]),
            feature_names=tuple(name for name in self.feature_names if name not in names),
        )


class Split(NamedTuple):
    """Row indices."""

    training: Ints
    validation: Ints
    held_out: Ints

    @property
    def labelled(self) -> Ints:
        """The rows whose targets a model may use."""
        return np.concatenate([self.training, self.validation])


def split_by_location(inputs: SpatialFeatures, seed: int, fold: int = 0) -> Split:
    """Hold out a fifth of the locations, and validate on a fifth of the rest. Rows at one location stay together."""
    locations, location_index = np.unique(inputs.coordinates, axis=0, return_inverse=True)
    folds = np.array_split(np.random.default_rng(seed).permutation(len(locations)), FOLD_COUNT)
    labelled = np.concatenate(folds[fold + 1 :] + folds[:fold])
    validation_count = len(labelled) // FOLD_COUNT
    parts = labelled[validation_count:], labelled[:validation_count], folds[fold]
    return Split(*(np.flatnonzero(np.isin(location_index, part)) for part in parts))


class Standardizer(NamedTuple):
    """The mean and standard deviation of each column. A constant column has a `std` of 1."""

    mean: Floats
    std: Floats

    @classmethod
    def from_values(cls, values: Floats) -> Standardizer:
        masked = np.ma.masked_invalid(values)
        mean = masked.mean(axis=0).filled(0)
        std = masked.std(axis=0).filled(0)
        return cls(mean, np.where(std > 1e-12 * np.abs(mean), std, 1))

    def transform(self, values: Floats) -> Floats:
        """Standardise `values`, imputing missing values with the mean."""
        return np.nan_to_num((values - self.mean) / self.std)


def compute_mse(target: Floats, prediction: Floats) -> float:
    """Return the mean squared error, which for class probabilities is the Brier score."""
    return float(np.mean((target - prediction) ** 2))
