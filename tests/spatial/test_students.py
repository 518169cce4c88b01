import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from sectorcast.inference.onnx_session import Session
from sectorcast_train.spatial.dataset import FOLD_COUNT, split_by_location
from sectorcast_train.spatial.diagnostics import (
    compute_permutation_importance,
    compute_scores,
    count_flops_per_row,
    count_memory_bytes,
    run_ablation,
)
from sectorcast_train.spatial.exporting import export_student
from sectorcast_train.spatial.fitting import (
    DistillationSettings,
    StudentConfig,
    compute_distillation_loss,
    compute_task_loss,
    fit_students,
)
from sectorcast_train.spatial.neighbourhood import NeighbourhoodEncoder
from sectorcast_train.spatial.search import BASELINE_GRID, STUDENT_GRID, TEACHERS, select_candidate
from sectorcast_train.spatial.soft_labels import DistillationSet, TeacherConfig
from sectorcast_train.spatial.study import run_study
from sectorcast_train.spatial.table import DatasetOptions, read_spatial_dataset

LOW_EFFORT = DistillationSettings(effort=0.12)
MIN_EFFORT = DistillationSettings(effort=0.01)


@pytest.fixture(scope="module")
def loaded(towns):
    return read_spatial_dataset(towns.write_csv().encode(), DatasetOptions("price"), 0)


@pytest.fixture(scope="module")
def study(loaded):
    return run_study(loaded.dataset, loaded.split, LOW_EFFORT, [TeacherConfig("error", "nearest")])


def test_student_learns_a_spatial_field_that_the_baseline_cannot(loaded, study):
    held_out = loaded.dataset.take(loaded.split.held_out)
    student, baseline = (compute_scores(held_out, study.forecasts[name]) for name in ("student", "baseline"))
    assert study.selection.student.best.remedy == "graph"
    assert student["mse"] < 0.25 * baseline["mse"]
    assert student["morans_i"] < baseline["morans_i"] - 0.15
    assert baseline["mse"] < 0.75 * compute_scores(held_out, study.forecasts["mean"])["mse"]


def test_importance_and_ablation_identify_the_informative_feature(loaded, study):
    importance = compute_permutation_importance(
        study.selection.student, loaded.dataset.take(loaded.split.validation), 0
    )
    assert importance["rooms"] > 10 * abs(importance["noise"])
    errors = run_ablation(loaded.dataset, loaded.split, study.selection, list(importance), LOW_EFFORT)
    assert errors["rooms",] > 4 * errors["noise",]


def test_held_out_labels_do_not_affect_selection_or_predictions(loaded):
    target = loaded.dataset.target.copy()
    target[loaded.split.held_out] = np.random.default_rng(0).normal(500, 100, (len(loaded.split.held_out), 1))
    first, second = (
        run_study(dataset, loaded.split, MIN_EFFORT)
        for dataset in (loaded.dataset, replace(loaded.dataset, target=target))
    )
    assert first.selection.teacher_mse == second.selection.teacher_mse
    assert list(first.selection.teacher_mse) == TEACHERS
    np.testing.assert_array_equal(first.selection.student.validation_mse, second.selection.student.validation_mse)
    np.testing.assert_equal(first.forecasts, second.forecasts)


def test_student_and_baseline_grids_have_the_same_size():
    assert sum(map(len, BASELINE_GRID)) == sum(map(len, STUDENT_GRID))


def test_beta_interpolates_between_true_and_soft_labels(loaded):
    labelled = loaded.dataset
    distillation_set = DistillationSet(labelled.inputs, labelled.target + 4, is_labelled=True)
    predictions = fit_students(
        labelled, [StudentConfig(beta=beta) for beta in (0, 0.25, 1)], distillation_set, LOW_EFFORT
    ).predict(labelled.inputs)
    assert (predictions - labelled.target).mean(axis=(1, 2)) == pytest.approx([0, 1, 4], abs=0.3)


def test_student_trains_the_same_alone_as_in_a_stack(loaded):
    labelled = loaded.dataset
    configs = [StudentConfig("graph", 0.25, dropout=0.1), StudentConfig("graph", 0.75, dropout=0.3)]
    distillation_set = TeacherConfig("lag", "distance").fit(labelled, 1, 0).build_distillation_set()
    stacked, alone = (
        fit_students(labelled, stack, distillation_set, MIN_EFFORT).predict(labelled.inputs)
        for stack in (configs, configs[1:])
    )
    np.testing.assert_allclose(stacked[1], alone[0], atol=1e-2)
    assert np.abs(stacked[0] - alone[0]).max() > 0.1


def test_classification_losses_match_pytorch():
    scores, teacher = torch.randn(2, 7, 3, generator=torch.Generator().manual_seed(0))
    classes = torch.arange(7) % 3
    divergence = functional.kl_div((scores / 3).log_softmax(1), (teacher / 3).softmax(1), reduction="batchmean")
    torch.testing.assert_close(compute_distillation_loss(scores, teacher.softmax(1), True, 3), 9 * divergence)
    torch.testing.assert_close(
        compute_task_loss(scores, torch.eye(3)[classes], True), functional.cross_entropy(scores, classes)
    )


def test_rows_at_one_location_share_a_split_and_are_not_neighbours(loaded):
    duplicated = loaded.dataset.take(np.tile(np.arange(200), 2))
    splits = [split_by_location(duplicated.inputs, 0, fold) for fold in range(FOLD_COUNT)]
    assert sorted(np.concatenate([split.held_out for split in splits])) == list(range(400))
    assert all(sum(len(set(part % 200)) for part in split) == 200 for split in splits)
    neighbours = (
        NeighbourhoodEncoder(duplicated, "graph").encode(duplicated.inputs, is_labelled=True).neighbours.numpy()
    )
    assert (neighbours % 200 != np.arange(400)[:, None] % 200).all()


def test_flop_and_byte_counts_of_the_baseline_network(loaded, study):
    inputs = loaded.dataset.take(np.arange(1)).inputs
    with FlopCounterMode(display=False) as counter:
        study.baseline.predict(inputs)
    assert count_flops_per_row(study.baseline) == counter.get_total_flops() < count_flops_per_row(study.student)
    assert count_memory_bytes(study.baseline) == pytest.approx(4 * (3 * 128 + 129 * 32 + 33), abs=100)


def test_onnx_matches_pytorch_with_tied_distances_and_missing_values(loaded):
    grid = np.column_stack(np.divmod(np.arange(200), 20)) / 10 + [48, 2]
    features = np.where(np.arange(200)[:, None] % 9, loaded.dataset.inputs.features, np.nan)
    dataset = replace(loaded.dataset, inputs=replace(loaded.dataset.inputs, coordinates=grid, features=features))
    student = fit_students(dataset.take(loaded.split.labelled), [StudentConfig("graph")], None, MIN_EFFORT)
    content = export_student(student, dataset.take(loaded.split.held_out).inputs, {"features": ["rooms", "noise"]})
    (prediction,) = Session(content).run({"features": features, "coordinates": grid})
    np.testing.assert_allclose(prediction, student.predict(dataset.inputs)[0], atol=1e-3, equal_nan=False)
    assert json.loads(onnx.load_from_string(content).metadata_props[0].value) == ["rooms", "noise"]


def test_default_candidate_is_replaced_only_by_a_significantly_better_one():
    default_errors = np.random.default_rng(0).exponential(size=80)
    better_on_one_row = np.where(default_errors == default_errors.max(), 0, default_errors)
    better_on_all_rows = 0.9 * default_errors
    assert better_on_one_row.mean() < default_errors.mean()
    assert select_candidate(np.array([better_on_one_row, default_errors]), 1) == 1
    assert select_candidate(np.array([better_on_all_rows, default_errors]), 1) == 0
