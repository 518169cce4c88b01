"""Selects the teacher, the student and the undistilled baseline network. It never receives held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sectorcast.utils.arrays import Floats
from sectorcast_train.spatial.dataset import SpatialDataset, compute_mse
from sectorcast_train.spatial.fitting import DistillationSettings, StudentConfig, fit_students
from sectorcast_train.spatial.neighbourhood import GRAPH, REMEDIES
from sectorcast_train.spatial.soft_labels import TREE_MODEL, DistillationSet, TeacherConfig
from sectorcast_train.spatial.students import StudentStack
from sectorcast_train.spatial.teachers import MODELS
from sectorcast_train.spatial.weights import WEIGHT_BUILDERS

# Adam is invariant to the scale of the loss, so only the ratio of alpha to beta matters.
BETAS = (0.0, 0.25, 0.5, 0.75, 1.0)
# Each inner list of a grid is trained as one stack.
STUDENT_GRID = [[StudentConfig(remedy, beta) for beta in BETAS] for remedy in REMEDIES]
# The same size as `STUDENT_GRID`, over the hyperparameters that matter without a teacher.
BASELINE_GRID = [
    [StudentConfig(learning_rate=learning_rate, dropout=dropout) for dropout in (0.0, 0.1, 0.2, 0.3, 0.4)]
    for learning_rate in (0.005, 0.02, 0.05)
]
# Each search selects its default unless another config is significantly better on the validation rows.
DEFAULT_CONFIGS = (StudentConfig(GRAPH, beta=0.5), StudentConfig())
# The index of both defaults within their stacks.
DEFAULT_STUDENT_INDEX = 2
SIGNIFICANT_STANDARD_ERRORS = 2
TEACHERS = [
    *(TeacherConfig(model, weights) for model in MODELS for weights in WEIGHT_BUILDERS),
    TeacherConfig(TREE_MODEL, None),
]


@dataclass(frozen=True)
class GridSearch:
    grid: Sequence[Sequence[StudentConfig]]
    stacks: Sequence[StudentStack]
    # Shape (stacks, students, validation rows).
    squared_errors: Floats

    @property
    def validation_mse(self) -> Floats:
        """Shape (stacks, students)."""
        return self.squared_errors.mean(axis=2)

    @property
    def best_index(self) -> tuple[int, int]:
        """The stack and the student. The stack is selected first, by its mean, which is less noisy than its minimum."""
        default_stack_index = next(
            (index for index, configs in enumerate(self.grid) if configs[DEFAULT_STUDENT_INDEX] in DEFAULT_CONFIGS), 0
        )
        stack_index = select_candidate(self.squared_errors.mean(axis=1), default_stack_index)
        return stack_index, select_candidate(self.squared_errors[stack_index], DEFAULT_STUDENT_INDEX)

    @property
    def best(self) -> StudentConfig:
        stack_index, student_index = self.best_index
        return self.grid[stack_index][student_index]


def select_candidate(errors: Floats, default_index: int) -> int:
    """Return the candidate with the lowest mean error if it is significantly better, or else `default_index`.

    `errors` has the shape (candidates, rows). With a few dozen rows, the lowest mean alone is mostly noise.
    """
    best_index = int(errors.mean(axis=1).argmin())
    improvement = errors[default_index] - errors[best_index]
    threshold = SIGNIFICANT_STANDARD_ERRORS * improvement.std() / np.sqrt(len(improvement))
    return best_index if improvement.mean() > threshold else default_index


def search_grid(
    grid: Sequence[Sequence[StudentConfig]],
    training: SpatialDataset,
    validation: SpatialDataset,
    distillation_set: DistillationSet | None,
    settings: DistillationSettings,
) -> GridSearch:
    stacks = [fit_students(training, configs, distillation_set, settings) for configs in grid]
    predictions = np.array([stack.predict(validation.inputs) for stack in stacks])
    return GridSearch(grid, stacks, np.square(predictions - validation.target).mean(axis=3))


@dataclass(frozen=True)
class ModelSelection:
    teacher: TeacherConfig
    # The validation MSE of every teacher that was tried.
    teacher_mse: dict[TeacherConfig, float]
    student: GridSearch
    baseline: GridSearch


def select_models(
    training: SpatialDataset,
    validation: SpatialDataset,
    settings: DistillationSettings,
    teachers: Sequence[TeacherConfig] = TEACHERS,
    remedies: Sequence[str] = REMEDIES,
) -> ModelSelection:
    fitted_teachers = {config: config.fit(training, settings.effort, settings.seed) for config in teachers}
    teacher_mse = {
        config: compute_mse(validation.target, teacher.predict(validation.inputs))
        for config, teacher in fitted_teachers.items()
    }
    best_teacher = min(teacher_mse, key=teacher_mse.__getitem__)
    distillation_set = fitted_teachers[best_teacher].build_distillation_set()
    student_grid = [configs for configs in STUDENT_GRID if configs[0].remedy in remedies]
    return ModelSelection(
        best_teacher,
        teacher_mse,
        search_grid(student_grid, training, validation, distillation_set, settings),
        search_grid(BASELINE_GRID, training, validation, None, settings),
    )
