"""A complete distillation: select on the validation rows, refit on all labelled rows, predict the held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sectorcast.utils.arrays import Floats
from sectorcast_train.spatial.baselines import predict_with_least_squares, predict_with_lightgbm
from sectorcast_train.spatial.dataset import SpatialDataset, Split
from sectorcast_train.spatial.fitting import DistillationSettings, fit_students
from sectorcast_train.spatial.neighbourhood import REMEDIES
from sectorcast_train.spatial.search import TEACHERS, ModelSelection, select_models
from sectorcast_train.spatial.soft_labels import DistillationSet, TeacherConfig
from sectorcast_train.spatial.students import StudentStack


@dataclass(frozen=True)
class Study:
    selection: ModelSelection
    distillation_set: DistillationSet
    student: StudentStack
    baseline: StudentStack
    # The predictions for the held-out rows, by method.
    forecasts: dict[str, Floats]


def run_study(
    dataset: SpatialDataset,
    split: Split,
    settings: DistillationSettings,
    teachers: Sequence[TeacherConfig] = TEACHERS,
    remedies: Sequence[str] = REMEDIES,
) -> Study:
    training, validation, labelled = map(dataset.take, (split.training, split.validation, split.labelled))
    held_out_inputs = dataset.take(split.held_out).inputs
    selection = select_models(training, validation, settings, teachers, remedies)
    teacher = selection.teacher.fit(labelled, settings.effort, settings.seed)
    distillation_set = teacher.build_distillation_set()
    student = fit_students(labelled, [selection.student.best], distillation_set, settings)
    baseline = fit_students(labelled, [selection.baseline.best], None, settings)
    forecasts = {
        "student": student.predict(held_out_inputs)[0],
        "baseline": baseline.predict(held_out_inputs)[0],
        "teacher": teacher.predict(held_out_inputs),
        "lightgbm": predict_with_lightgbm(training, validation, labelled, held_out_inputs, settings.effort),
        "ols": predict_with_least_squares(labelled, held_out_inputs),
        "mean": np.tile(labelled.target.mean(axis=0), (len(held_out_inputs), 1)),
    }
    return Study(selection, distillation_set, student, baseline, forecasts)
