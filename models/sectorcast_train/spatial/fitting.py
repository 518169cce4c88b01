"""The distillation loss, and the training loop of the students."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from sectorcast_train.spatial.dataset import SpatialDataset
from sectorcast_train.spatial.neighbourhood import PLAIN, EncodedRows
from sectorcast_train.spatial.soft_labels import DistillationSet
from sectorcast_train.spatial.students import StudentStack

BATCH_SIZE = 128
# The step count for up to `BASE_ROW_COUNT` rows. Above that, it grows with the square root of the row count.
BASE_STEP_COUNT = 450
BASE_ROW_COUNT = 500
WEIGHT_DECAY = 0.1


class StudentConfig(NamedTuple):
    remedy: str = PLAIN
    # The weight of the distillation loss. The weight of the task loss is alpha = 1 - beta.
    beta: float = 0.0
    learning_rate: float = 0.02
    dropout: float = 0.2


class DistillationSettings(NamedTuple):
    # Scales the number of training steps and trees.
    effort: float = 1.0
    seed: int = 0
    temperature: float = 2.0


def compute_task_loss(scores: Tensor, target: Tensor, is_classifier: bool) -> Tensor:
    """Return the cross-entropy or squared error of each student. `scores` has the shape (students, rows, outputs)."""
    return (-target * scores.log_softmax(-1) if is_classifier else (scores - target).square()).sum(-1).mean(-1)


def compute_distillation_loss(scores: Tensor, soft_labels: Tensor, is_classifier: bool, temperature: float) -> Tensor:
    """Return each student's squared error, or `temperature`² times the KL divergence of the softened distributions."""
    if not is_classifier:
        return compute_task_loss(scores, soft_labels, is_classifier=False)
    teacher_log_p, student_log_p = ((logits / temperature).log_softmax(-1) for logits in (soft_labels.log(), scores))
    return temperature**2 * (teacher_log_p.exp() * (teacher_log_p - student_log_p)).sum(-1).mean(-1)


def fit_students(
    labelled: SpatialDataset,
    configs: Sequence[StudentConfig],
    distillation_set: DistillationSet | None,
    settings: DistillationSettings,
) -> StudentStack:
    """Train one student per config. All `configs` must have the same `remedy` and `learning_rate`."""
    torch.manual_seed(settings.seed)
    students = StudentStack(labelled, configs[0].remedy, [config.dropout for config in configs])
    rows = students.labelled_rows
    labels = students.standardize_target(labelled.target)
    beta = torch.tensor([config.beta for config in configs])
    uses_teacher = distillation_set is not None and bool(beta.any())
    if distillation_set is not None and uses_teacher:
        distillation_rows = students.encoder.encode(distillation_set.inputs, distillation_set.is_labelled)
        rows = EncodedRows(*map(torch.cat, zip(rows, distillation_rows, strict=True)))
        labels = torch.cat([labels, students.standardize_target(distillation_set.soft_labels)])

    def compute_batch_loss() -> Tensor:
        is_classifier = students.is_classifier
        batch = torch.randint(len(labelled), (BATCH_SIZE,))
        if not uses_teacher:
            return compute_task_loss(students.compute_scores(rows.take(batch)), labels[batch], is_classifier)
        # The second half of the batch is drawn from the distillation set.
        half = BATCH_SIZE // 2
        batch[half:] = torch.randint(len(labelled), len(labels), (half,))
        scores = students.compute_scores(rows.take(batch))
        task_loss = compute_task_loss(scores[:, :half], labels[batch[:half]], is_classifier)
        soft_labels = labels[batch[half:]]
        soft_loss = compute_distillation_loss(scores[:, half:], soft_labels, is_classifier, settings.temperature)
        return (1 - beta) * task_loss + beta * soft_loss

    step_count = max(round(BASE_STEP_COUNT * settings.effort * max(len(labelled) / BASE_ROW_COUNT, 1) ** 0.5), 5)
    # Adam updates each weight separately, so the students stay independent. Gradient norm clipping would couple them.
    optimizer = torch.optim.AdamW(
        students.parameters(), configs[0].learning_rate, (0.9, 0.98), weight_decay=WEIGHT_DECAY, fused=True
    )
    scheduler = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (0.03 * step_count + 1), 1 - step / step_count)
    )
    for _ in range(step_count):
        optimizer.zero_grad()
        compute_batch_loss().sum().backward()
        optimizer.step()
        scheduler.step()
    return students.eval()
