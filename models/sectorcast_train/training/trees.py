"""Training of LightGBM models and their export to ONNX."""

import re
from collections.abc import Sequence

import lightgbm
import numpy as np
import onnxmltools
from onnxmltools.convert.common.data_types import FloatTensorType

from sectorcast.inference.onnx_session import Session
from sectorcast.utils.arrays import Floats
from sectorcast_train.config import TreesConfig
from sectorcast_train.export import TOLERANCE

# Larger data sets are subsampled further, so that the time per tree is bounded.
MAX_ROWS_PER_TREE = 300_000


def fit_trees(
    features: Floats, target: Floats, objective: str, config: TreesConfig, seed: int, is_increasing: Sequence[bool] = ()
) -> lightgbm.Booster:
    """Fit `features` of shape (rows, columns). The output is non-decreasing in each column set in `is_increasing`."""
    parameters = {
        "objective": objective,
        "learning_rate": min(config.reach / config.trees, 0.3),
        "num_leaves": config.leaves,
        "min_data_in_leaf": int(np.clip(len(target) // 1000, 20, 600)),
        "feature_fraction": config.feature_share,
        "bagging_fraction": min(0.5, MAX_ROWS_PER_TREE / len(target)),
        "bagging_freq": 1,
        "lambda_l2": config.l2,
        "max_bin": 63,
        "monotone_constraints": list(map(int, is_increasing)) or None,
        "seed": seed,
        "deterministic": True,
        "force_col_wise": True,
        "verbosity": -1,
    }
    return lightgbm.train(parameters, lightgbm.Dataset(features, target), config.trees)


def export_trees(booster: lightgbm.Booster, example_features: Floats) -> bytes:
    """Export a model that outputs the raw score (log odds for a binary objective), and check parity on the example."""
    text = re.sub(r"(objective(=|: ))binary( sigmoid:1)?", r"\1regression", booster.model_to_string())
    # The byte size of each tree becomes invalid when its thresholds are rewritten.
    text = re.sub(r"tree_sizes=.*\n", "", text)
    text = re.sub(r"(?m)(?<=^threshold=).+", _round_down_to_float32, text)
    inputs = [("features", FloatTensorType([None, example_features.shape[1]]))]
    onnx = bytes(onnxmltools.convert_lightgbm(lightgbm.Booster(model_str=text), "trees", inputs).SerializeToString())
    actual = Session(onnx).run({"features": example_features})[0][:, 0]
    expected = booster.predict(example_features, raw_score=True)
    np.testing.assert_allclose(actual, expected, TOLERANCE, TOLERANCE, err_msg="ONNX differs from LightGBM")
    return onnx


def _round_down_to_float32(thresholds: re.Match[str]) -> str:
    """ONNX stores thresholds as float32. Rounding down preserves every split for float32 inputs."""
    exact = np.array(thresholds[0].split(), float)
    nearest = exact.astype(np.float32)
    return " ".join(map(repr, np.where(nearest > exact, np.nextafter(nearest, -np.inf), nearest).tolist()))
