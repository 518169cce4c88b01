"""Teacher models fitted to a dataset: their predictions, and the soft labels that a student is trained on."""

from dataclasses import replace
from typing import NamedTuple, Protocol

import lightgbm
import numpy as np
from scipy.spatial import KDTree
from sklearn.ensemble import ExtraTreesRegressor

from sectorcast.utils.arrays import Floats
from sectorcast_train.spatial.dataset import SpatialDataset, SpatialFeatures, Standardizer
from sectorcast_train.spatial.teachers import fit_teacher
from sectorcast_train.spatial.weights import WEIGHT_BUILDERS

TREE_MODEL = "trees"
LIGHTGBM_PARAMETERS = {
    "learning_rate": 0.05,
    "min_data_in_leaf": 5,
    "feature_fraction": 0.5,
    "num_threads": 1,
    "verbosity": -1,
}
MIN_SYNTHETIC_ROWS = 6000
INTERPOLATION_NEIGHBOUR_COUNT = 20
INTERPOLATED_FEATURE_FRACTION = 0.4
# A linear probability model can predict values of zero or less, which have no logarithm.
MIN_PROBABILITY = 0.01


class DistillationSet(NamedTuple):
    inputs: SpatialFeatures
    # Shape (rows, outputs): values in the target's units, or class probabilities.
    soft_labels: Floats
    # Whether `inputs` are the labelled rows themselves, which must then be excluded from their own neighbours.
    is_labelled: bool


class TeacherModel(Protocol):
    def predict(self, inputs: SpatialFeatures) -> Floats: ...

    def build_distillation_set(self) -> DistillationSet: ...


class TeacherConfig(NamedTuple):
    model: str
    # A key of `WEIGHT_BUILDERS`, or None for `TREE_MODEL`.
    weights: str | None

    def fit(self, labelled: SpatialDataset, effort: float, seed: int) -> TeacherModel:
        if self.weights is None:
            return TreeEnsembleTeacher(labelled, effort, seed)
        return SpatialRegressionTeacher(labelled, self.model, self.weights)


class SpatialRegressionTeacher:
    """One of `teachers.MODELS`. For classification, a linear probability model is fitted per class."""

    def __init__(self, labelled: SpatialDataset, model: str, weights: str) -> None:
        self._labelled = labelled
        self._build_weights = WEIGHT_BUILDERS[weights]
        self._standardizer = Standardizer.from_values(labelled.inputs.features)
        self._features = self._standardizer.transform(labelled.inputs.features)
        self._weights = self._build_weights(labelled.inputs.points)
        self._regressions = [
            (fit_teacher(model, self._features, self._weights, target), target)
            for target in get_independent_targets(labelled)
        ]

    def predict(self, inputs: SpatialFeatures) -> Floats:
        features = np.vstack([self._features, self._standardizer.transform(inputs.features)])
        weights = self._build_weights(np.vstack([self._labelled.inputs.points, inputs.points]))
        columns = [regression.predict(features, weights, target) for regression, target in self._regressions]
        return assemble_prediction(self._labelled, columns)

    def build_distillation_set(self) -> DistillationSet:
        columns = [
            regression.predict_leave_one_out(self._features, self._weights, target)
            for regression, target in self._regressions
        ]
        return DistillationSet(self._labelled.inputs, assemble_prediction(self._labelled, columns), is_labelled=True)


class TreeEnsembleTeacher:
    """The mean of extra trees and LightGBM on features and coordinates, for nonlinear targets."""

    def __init__(self, labelled: SpatialDataset, effort: float, seed: int) -> None:
        self._labelled = labelled
        self._seed = seed
        self._standardizer = Standardizer.from_values(labelled.inputs.features_and_coordinates)
        values = self._standardizer.transform(labelled.inputs.features_and_coordinates)
        tree_count = max(round(100 * min(effort, 1)), 10)
        boosting_rounds = max(round(800 * min(effort, 1)), 80)
        min_leaf_rows = 3 if labelled.classes else 1
        parameters = LIGHTGBM_PARAMETERS | {"num_leaves": 8, "extra_trees": True, "seed": seed}
        self._models = []
        for target in get_independent_targets(labelled):
            forest = ExtraTreesRegressor(
                tree_count, max_features=0.5, min_samples_leaf=min_leaf_rows, random_state=seed
            )
            forest.fit(values, target)
            booster = lightgbm.train(parameters, lightgbm.Dataset(values, target), boosting_rounds)
            self._models.append((forest, booster))

    def predict(self, inputs: SpatialFeatures) -> Floats:
        values = self._standardizer.transform(inputs.features_and_coordinates)
        columns = [(forest.predict(values) + booster.predict(values)) / 2 for forest, booster in self._models]
        return assemble_prediction(self._labelled, columns)

    def build_distillation_set(self) -> DistillationSet:
        """Label synthetic rows interpolated between neighbours, because trees memorise their training rows."""
        inputs = self._labelled.inputs
        features, coordinates = inputs.features, inputs.coordinates
        rng = np.random.default_rng(self._seed)
        nearest = KDTree(inputs.points).query(inputs.points, min(INTERPOLATION_NEIGHBOUR_COUNT + 1, len(inputs)))[1]
        row_count = max(MIN_SYNTHETIC_ROWS, 2 * len(inputs))
        rows = rng.integers(len(inputs), size=row_count)
        neighbours = nearest[rows, rng.integers(1, nearest.shape[1], row_count)]
        shape = row_count, features.shape[1]
        feature_fraction = np.where(rng.random(shape) < INTERPOLATED_FEATURE_FRACTION, rng.random(shape), 0.0)
        coordinate_fraction = rng.uniform(0, 0.5, (row_count, 1))
        synthetic = replace(
            inputs,
            features=features[rows] + np.nan_to_num(feature_fraction * (features[neighbours] - features[rows])),
            coordinates=coordinates[rows] + coordinate_fraction * (coordinates[neighbours] - coordinates[rows]),
        )
        return DistillationSet(synthetic, self.predict(synthetic), is_labelled=False)


def get_independent_targets(dataset: SpatialDataset) -> Floats:
    """Return the target with shape (outputs, rows), without the first class, which the other classes determine."""
    return dataset.target.T[1:] if dataset.classes else dataset.target.T


def assemble_prediction(dataset: SpatialDataset, columns: list[Floats]) -> Floats:
    """Combine one prediction per independent target into an array with the columns of `dataset.target`."""
    if not dataset.classes:
        return np.column_stack(columns)
    probabilities = np.column_stack([1 - np.sum(columns, axis=0), *columns]).clip(MIN_PROBABILITY, None)
    return probabilities / probabilities.sum(axis=1, keepdims=True)
