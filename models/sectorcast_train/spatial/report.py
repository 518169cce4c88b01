"""Builds the report of `sectorcast distill`."""

from typing import Any

from sectorcast_train.spatial.diagnostics import (
    compute_permutation_importance,
    compute_scores,
    count_flops_per_row,
    count_memory_bytes,
    run_ablation,
)
from sectorcast_train.spatial.fitting import DistillationSettings
from sectorcast_train.spatial.study import Study
from sectorcast_train.spatial.table import LoadedDataset


def describe_inputs(loaded: LoadedDataset, target: str) -> dict[str, Any]:
    """Return the column and class names, for the report and the ONNX metadata."""
    return {
        "target": target,
        "classes": loaded.dataset.classes,
        "coordinates": loaded.coordinate_names,
        "features": loaded.dataset.feature_names,
    }


def build_report(
    loaded: LoadedDataset, study: Study, settings: DistillationSettings, include_ablation: bool
) -> dict[str, Any]:
    dataset, split = loaded.dataset, loaded.split
    selection = study.selection
    held_out = dataset.take(split.held_out)
    scores: dict[str, Any] = {
        f"{method}_{name}": value
        for method, prediction in study.forecasts.items()
        for name, value in compute_scores(held_out, prediction).items()
    }
    importance = compute_permutation_importance(selection.student, dataset.take(split.validation), settings.seed)
    ablation = run_ablation(dataset, split, selection, list(importance), settings) if include_ablation else {}
    student_config, baseline_config = selection.student.best, selection.baseline.best
    return scores | {
        "student_flops": count_flops_per_row(study.student),
        "student_bytes": count_memory_bytes(study.student),
        "baseline_flops": count_flops_per_row(study.baseline),
        "baseline_bytes": count_memory_bytes(study.baseline),
        "chosen": {
            "teacher": selection.teacher.model,
            "weights": selection.teacher.weights,
            "remedy": student_config.remedy,
            "alpha": 1 - student_config.beta,
            "beta": student_config.beta,
            "baseline_learning_rate": baseline_config.learning_rate,
            "baseline_dropout": baseline_config.dropout,
        },
        "teachers": [config._asdict() | {"validation_mse": mse} for config, mse in selection.teacher_mse.items()],
        "students": [
            {"remedy": config.remedy, "beta": config.beta, "validation_mse": float(mse)}
            for configs, errors in zip(selection.student.grid, selection.student.validation_mse, strict=True)
            for config, mse in zip(configs, errors, strict=True)
        ],
        "importance": importance,
        "ablation": [{"without": dropped_features, "mse": mse} for dropped_features, mse in ablation.items()],
        "rows": {part: len(rows) for part, rows in split._asdict().items()},
        "left_out": loaded.excluded_columns,
        "warnings": loaded.warnings,
    }
