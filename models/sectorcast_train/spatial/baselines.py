"""The baseline models that a student is compared with: least squares and LightGBM."""

import lightgbm
import numpy as np
from sklearn.linear_model import LinearRegression

from sectorcast.utils.arrays import Floats
from sectorcast_train.spatial.dataset import SpatialDataset, SpatialFeatures, Standardizer, compute_mse
from sectorcast_train.spatial.soft_labels import LIGHTGBM_PARAMETERS, assemble_prediction, get_independent_targets

# The grid has the same size as the grids of the networks.
LEAF_COUNTS = (4, 8, 31)
TREE_COUNTS = (50, 100, 200, 400, 800)


def predict_with_least_squares(labelled: SpatialDataset, inputs: SpatialFeatures) -> Floats:
    standardizer = Standardizer.from_values(labelled.inputs.features)
    model = LinearRegression()
    model.fit(standardizer.transform(labelled.inputs.features), get_independent_targets(labelled).T)
    return assemble_prediction(labelled, list(model.predict(standardizer.transform(inputs.features)).T))


def predict_with_lightgbm(
    training: SpatialDataset,
    validation: SpatialDataset,
    labelled: SpatialDataset,
    inputs: SpatialFeatures,
    effort: float,
) -> Floats:
    """Select the leaf and tree counts on `validation`, refit on `labelled`, and predict for `inputs`."""
    tree_counts = [max(round(tree_count * min(effort, 1)), 1) for tree_count in TREE_COUNTS]
    validation_mse = {}
    for leaf_count in LEAF_COUNTS:
        boosters = _fit_boosters(training, leaf_count, tree_counts[-1])
        for tree_count in tree_counts:
            prediction = _predict_with_boosters(training, boosters, validation.inputs, tree_count)
            validation_mse[leaf_count, tree_count] = compute_mse(validation.target, prediction)
    leaf_count, tree_count = min(validation_mse, key=validation_mse.__getitem__)
    return _predict_with_boosters(labelled, _fit_boosters(labelled, leaf_count, tree_count), inputs, tree_count)


def _fit_boosters(dataset: SpatialDataset, leaf_count: int, tree_count: int) -> list[lightgbm.Booster]:
    objective = "binary" if dataset.classes else "regression"
    parameters = LIGHTGBM_PARAMETERS | {"num_leaves": leaf_count, "objective": objective}
    values = dataset.inputs.features_and_coordinates
    return [
        lightgbm.train(parameters, lightgbm.Dataset(values, target), tree_count)
        for target in get_independent_targets(dataset)
    ]


def _predict_with_boosters(
    dataset: SpatialDataset, boosters: list[lightgbm.Booster], inputs: SpatialFeatures, tree_count: int
) -> Floats:
    values = inputs.features_and_coordinates
    columns = [np.asarray(booster.predict(values, num_iteration=tree_count)) for booster in boosters]
    return assemble_prediction(dataset, columns)
