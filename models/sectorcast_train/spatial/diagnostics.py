"""Accuracy scores, feature importance, and the compute and memory cost of a student."""

from dataclasses import replace

import numpy as np
from sklearn.metrics import roc_auc_score

from sectorcast.utils.arrays import Floats
from sectorcast_train.spatial.dataset import SpatialDataset, Split, compute_mse
from sectorcast_train.spatial.fitting import DistillationSettings, fit_students
from sectorcast_train.spatial.neighbourhood import GRAPH, LAGGED, PLAIN
from sectorcast_train.spatial.search import GridSearch, ModelSelection
from sectorcast_train.spatial.students import FIRST_LAYER_WIDTH, SECOND_LAYER_WIDTH, StudentStack
from sectorcast_train.spatial.weights import build_nearest_weights, compute_morans_i

PERMUTATION_COUNT = 5
ABLATED_FEATURE_COUNT = 3


def compute_scores(dataset: SpatialDataset, prediction: Floats) -> dict[str, float | None]:
    """Score a `prediction` with the shape of `dataset.target`.

    For classification, the Moran's I of the residuals and the AUC are means over the classes. The AUC is None if only
    one class occurs.
    """
    target = dataset.target
    weights = build_nearest_weights(dataset.inputs.points)
    scores: dict[str, float | None] = {
        "mse": compute_mse(target, prediction),
        "morans_i": float(np.mean([compute_morans_i(residuals, weights) for residuals in (target - prediction).T])),
    }
    if dataset.classes:
        is_mixed = target.std(axis=0) > 0
        scores["auc"] = float(roc_auc_score(target[:, is_mixed], prediction[:, is_mixed])) if is_mixed.any() else None
        scores["accuracy"] = float(np.mean(prediction.argmax(axis=1) == target.argmax(axis=1)))
    return scores


def compute_permutation_importance(search: GridSearch, validation: SpatialDataset, seed: int) -> dict[str, float]:
    """Return the increase in the selected student's validation MSE when each feature is shuffled, largest first."""
    stack_index, student_index = search.best_index
    rng = np.random.default_rng(seed)
    importance = {}
    for column, name in enumerate(validation.feature_names):
        errors = []
        for _ in range(PERMUTATION_COUNT):
            features = validation.inputs.features.copy()
            rng.shuffle(features[:, column])
            prediction = search.stacks[stack_index].predict(replace(validation.inputs, features=features))
            errors.append(compute_mse(validation.target, prediction[student_index]))
        importance[name] = float(np.mean(errors) - search.validation_mse[stack_index, student_index])
    return dict(sorted(importance.items(), key=lambda item: -item[1]))


def run_ablation(
    dataset: SpatialDataset,
    split: Split,
    selection: ModelSelection,
    ranked_features: list[str],
    settings: DistillationSettings,
) -> dict[tuple[str, ...], float]:
    """Refit the teacher and student without some features, and return the held-out MSE by dropped features.

    `ranked_features` is sorted by decreasing importance. The top features are dropped singly and together, and the
    bottom features together.
    """
    group_size = min(ABLATED_FEATURE_COUNT, len(ranked_features) - 1)
    if not group_size:
        return {}
    groups: list[tuple[str, ...]] = [(name,) for name in ranked_features[:ABLATED_FEATURE_COUNT]]
    groups += [tuple(ranked_features[:group_size]), tuple(ranked_features[-group_size:])]
    mse_by_group = {}
    for group in dict.fromkeys(groups):
        reduced = dataset.drop_features(group)
        labelled, held_out = reduced.take(split.labelled), reduced.take(split.held_out)
        teacher = selection.teacher.fit(labelled, settings.effort, settings.seed)
        student = fit_students(labelled, [selection.student.best], teacher.build_distillation_set(), settings)
        mse_by_group[group] = compute_mse(held_out.target, student.predict(held_out.inputs)[0])
    return mse_by_group


def count_flops_per_row(student: StudentStack) -> int:
    """Count multiplications and additions. The messages of the labelled rows can be precomputed, and are excluded."""
    labelled_count, input_count = student.labelled_rows.inputs.shape
    output_count = len(student.target_mean)
    layer_flops = 2 * (
        input_count * FIRST_LAYER_WIDTH + FIRST_LAYER_WIDTH * SECOND_LAYER_WIDTH + SECOND_LAYER_WIDTH * output_count
    )
    encoder = student.encoder
    if encoder.remedy == PLAIN:
        return layer_flops
    search_flops = 3 * labelled_count * encoder.points.shape[1]
    flops_per_neighbour = {LAGGED: input_count, GRAPH: 4 * input_count + 2 * output_count}[encoder.remedy]
    return layer_flops + search_flops + encoder.neighbour_count * flops_per_neighbour


def count_memory_bytes(student: StudentStack) -> int:
    """Return the size of the weights, and of the labelled rows that the remedy stores."""
    return sum(tensor.nbytes for tensor in student.state_dict().values())
