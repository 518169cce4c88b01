"""The `sectorcast distill` command. Slow imports are deferred until the table has been validated."""

import json
import math
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sectorcast.utils.errors import InputError
from sectorcast_train.cli.shared import print_table

if TYPE_CHECKING:
    from sectorcast_train.spatial.table import LoadedDataset

Model = StrEnum("Model", ["sdem", "sdm", "lag", "error", "trees"])
Weights = StrEnum("Weights", ["nearest", "distance", "contiguity"])
Remedy = StrEnum("Remedy", ["none", "lagged", "graph"])
Column = Annotated[str | None, typer.Option(metavar="COLUMN", help="A coordinate column with a non-standard name.")]
_METHOD_LABELS = {
    "student": "Student",
    "baseline": "Undistilled network",
    "teacher": "Teacher",
    "lightgbm": "LightGBM",
    "ols": "Least squares",
    "mean": "The mean",
}
_SCORE_LABELS = {"mse": "MSE", "morans_i": "Moran's I", "auc": "AUC", "accuracy": "Accuracy"}


def distill(
    table: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="CSV or Parquet, with coordinates.")],
    target: Annotated[str, typer.Option(metavar="COLUMN", help="The column to predict.")],
    features: Annotated[
        str, typer.Option(metavar="A,B", help="By default, numeric columns except ids and coordinates.")
    ] = "",
    exclude: Annotated[str, typer.Option(metavar="A,B", help="Columns never to use as features.")] = "",
    lat: Column = None,
    lon: Column = None,
    x: Column = None,
    y: Column = None,
    classify: Annotated[bool, typer.Option("--classify", help="Treat a numeric target as classes.")] = False,
    threshold: Annotated[float | None, typer.Option(help="Classify by whether the target is above this.")] = None,
    temperature: Annotated[
        float, typer.Option(min=0.1, max=100, help="Softens the teacher's class probabilities.")
    ] = 2.0,
    teacher: Annotated[list[Model] | None, typer.Option(help="Try only this teacher. Repeatable.")] = None,
    weights: Annotated[list[Weights] | None, typer.Option(help="Try only these weights. Repeatable.")] = None,
    remedy: Annotated[list[Remedy] | None, typer.Option(help="Try only this remedy. Repeatable.")] = None,
    ablate: Annotated[bool, typer.Option("--ablate", help="Train again without the top and bottom features.")] = False,
    out: Annotated[Path | None, typer.Option(dir_okay=False, help="Write the student to this ONNX file.")] = None,
    effort: Annotated[float, typer.Option(min=0.001, max=100, help="Scales the number of training steps.")] = 1.0,
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1)] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole report as JSON.")] = False,
) -> None:
    """Distil a spatial model of any table into a small network, and score it on held-out locations."""
    from sectorcast.readers.common.compression import prefix_errors_with_path, read_content
    from sectorcast_train.spatial.table import DatasetOptions, read_spatial_dataset

    for option, value in {"--temperature": temperature, "--effort": effort, "--threshold": threshold or 0}.items():
        if not math.isfinite(value):
            raise InputError(f"must be a finite number; received {value}", option)
    if (lat or lon) and (x or y):
        raise InputError("give --lat and --lon, or --x and --y, not both")
    if out and not out.parent.is_dir():
        raise InputError(f"the directory {out.parent} does not exist", "--out")
    if out and out.exists() and out.samefile(table):
        raise InputError(f"writing {out} would overwrite the input table", "--out")
    options = DatasetOptions(
        target=target,
        features=_split_names(features),
        exclude=_split_names(exclude),
        lat_lon=_parse_column_pair(lat, lon, "--lat and --lon"),
        x_y=_parse_column_pair(x, y, "--x and --y"),
        classify=classify,
        threshold=threshold,
    )
    with prefix_errors_with_path(table):
        loaded = read_spatial_dataset(read_content(table), options, seed)
    _print_dataset_summary(loaded)

    from threadpoolctl import threadpool_limits

    from sectorcast_train.spatial.fitting import DistillationSettings
    from sectorcast_train.spatial.report import build_report, describe_inputs
    from sectorcast_train.spatial.search import TEACHERS
    from sectorcast_train.spatial.study import run_study

    settings = DistillationSettings(effort, seed, temperature)
    metadata = describe_inputs(loaded, target)
    allowed_models = set(teacher or Model)
    # The tree teacher has no weights, so --weights does not exclude it.
    allowed_weights = {None, *(weights or Weights)}
    teachers = [config for config in TEACHERS if config.model in allowed_models and config.weights in allowed_weights]
    # The matrices are too small to benefit from threads.
    with threadpool_limits(1):
        study = run_study(loaded.dataset, loaded.split, settings, teachers, remedy or list(Remedy))
        report = metadata | build_report(loaded, study, settings, ablate)
    if as_json:
        print(json.dumps(report))
    else:
        _print_report(report)
    if out:
        from sectorcast_train.spatial.exporting import export_student

        content = export_student(study.student, loaded.dataset.take(loaded.split.held_out).inputs, metadata)
        try:
            out.write_bytes(content)
        except OSError as error:
            raise InputError(f"cannot write {out}: {error.strerror}", "--out") from error
        print(f"Wrote {out}", file=sys.stderr)


def _split_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _parse_column_pair(first: str | None, second: str | None, option_names: str) -> tuple[str, str] | None:
    if bool(first) != bool(second):
        raise InputError(f"give both {option_names}; received only {first or second!r}")
    return (first, second) if first and second else None


def _print_dataset_summary(loaded: LoadedDataset) -> None:
    lines = [
        f"Coordinates: {', '.join(loaded.coordinate_names)}",
        f"Features: {', '.join(loaded.dataset.feature_names)}",
        *(f"Left out: {name} ({reason})" for name, reason in loaded.excluded_columns.items()),
        *(f"Warning: {warning}" for warning in loaded.warnings),
    ]
    print(*lines, sep="\n", file=sys.stderr)


def _print_report(report: dict[str, Any]) -> None:
    chosen = report["chosen"]
    weights = f" with {chosen['weights']} weights" if chosen["weights"] else ""
    print(
        f"Chosen on {report['rows']['validation']} validation rows: teacher {chosen['teacher']}{weights}, "
        f"remedy {chosen['remedy']}, alpha {chosen['alpha']:g}, beta {chosen['beta']:g}\n"
    )
    score_names = [name for name in _SCORE_LABELS if f"student_{name}" in report]
    score_rows = (
        [
            label,
            *(_format_number(report[f"{method}_{name}"]) for name in score_names),
            *(f"{report[key]:,}" if key in report else "" for key in (f"{method}_flops", f"{method}_bytes")),
        ]
        for method, label in _METHOD_LABELS.items()
    )
    header = ["Method", *(_SCORE_LABELS[name] for name in score_names), "FLOPs a row", "Bytes"]
    print_table(f"{report['rows']['held_out']} held-out rows", header, score_rows)
    importance_rows = ([name, _format_number(increase)] for name, increase in report["importance"].items())
    print_table("Permutation importance", ["Feature", "Rise in validation MSE"], importance_rows)
    if report["ablation"]:
        ablation_rows = ([", ".join(result["without"]), _format_number(result["mse"])] for result in report["ablation"])
        print_table("Ablation", ["Trained without", "Held-out MSE"], ablation_rows)


def _format_number(value: float | None) -> str:
    return "" if value is None else f"{value:.4g}"
