"""The distillation paper's comparisons against a fair baseline, by repeated five-fold cross-validation.

python -m benchmarks.spatial_paper boston boston.csv
python -m benchmarks.spatial_paper counties us-counties-2020.csv
"""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from scipy import stats
from threadpoolctl import threadpool_limits

from sectorcast.utils.arrays import Floats
from sectorcast_train.spatial.dataset import FOLD_COUNT, SpatialDataset, Split, split_by_location
from sectorcast_train.spatial.diagnostics import compute_scores
from sectorcast_train.spatial.fitting import DistillationSettings, StudentConfig, fit_students
from sectorcast_train.spatial.neighbourhood import GRAPH, PLAIN
from sectorcast_train.spatial.soft_labels import DistillationSet
from sectorcast_train.spatial.study import Study, run_study
from sectorcast_train.spatial.table import DatasetOptions, read_spatial_dataset
from sectorcast_train.spatial.teachers import MODELS

# B encodes race. It is here only because the paper uses it.
BOSTON_FEATURES = "CRIM,ZN,INDUS,CHAS,NOX,RM,AGE,DIS,RAD,TAX,PTRATIO,B,LSTAT"
RUST_BELT = ["Illinois", "Indiana", "Michigan", "Ohio", "Pennsylvania", "West Virginia", "Wisconsin"]
PAPER_BETA = 0.3
# The splits of lower seeds were used during development of the method.
FIRST_SEED = 100


def read_boston(path: Path) -> SpatialDataset:
    return read_spatial_dataset(path.read_bytes(), DatasetOptions("CMEDV", BOSTON_FEATURES.split(",")), 0).dataset


def read_counties(path: Path) -> SpatialDataset:
    """As in the paper, the class is whether the Republican share is above its median."""
    table = pl.read_csv(path).filter(pl.col("state_name").is_in(RUST_BELT))
    table = table.with_columns(log_votes=pl.col("total_votes").log())
    options = DatasetOptions("per_gop", ["log_votes"], threshold=float(np.median(table["per_gop"])))
    return read_spatial_dataset(table.write_csv().encode(), options, 0).dataset


def predict_ablations(
    dataset: SpatialDataset, split: Split, study: Study, settings: DistillationSettings
) -> dict[str, Floats]:
    """Return held-out forecasts of each remedy with and without a teacher, and of the paper's method_scores models."""
    training = dataset.take(split.labelled)
    held_out = dataset.take(split.held_out).inputs
    selection = study.selection

    def fit_and_predict(config: StudentConfig, distillation_set: DistillationSet | None) -> Floats:
        return fit_students(training, [config], distillation_set, settings).predict(held_out)[0]

    forecasts = {}
    for configs, errors in zip(selection.student.grid, selection.student.validation_mse, strict=True):
        distilled = configs[1 + errors[1:].argmin()]
        forecasts[f"remedy {distilled.remedy}, no teacher"] = fit_and_predict(configs[0], None)
        forecasts[f"remedy {distilled.remedy}, distilled"] = (
            study.forecasts["student"]
            if distilled == selection.student.best
            else fit_and_predict(distilled, study.distillation_set)
        )
    ranked = [t for t in sorted(selection.teacher_mse, key=selection.teacher_mse.__getitem__) if t.model in MODELS]
    for model in MODELS:
        teacher = next(teacher for teacher in ranked if teacher.model == model)
        teacher_model = teacher.fit(training, settings.effort, settings.seed)
        forecasts[f"teacher {model}"] = teacher_model.predict(held_out)
        forecasts[f"paper's student of {model}"] = fit_and_predict(
            StudentConfig(PLAIN, PAPER_BETA), teacher_model.build_distillation_set()
        )
        if teacher == ranked[0]:
            forecasts["remedy graph, paper's best teacher"] = fit_and_predict(
                StudentConfig(GRAPH, PAPER_BETA), teacher_model.build_distillation_set()
            )
    with_coordinates = replace(
        dataset, inputs=replace(dataset.inputs, features=dataset.inputs.features_and_coordinates)
    )
    network = fit_students(with_coordinates.take(split.labelled), [selection.baseline.best], None, settings)
    return forecasts | {"baseline with coordinates": network.predict(with_coordinates.take(split.held_out).inputs)[0]}


def compute_paired_p_values(differences: Floats) -> tuple[float, float]:
    """Return the p-values of the paired t-test, without and with a correction for overlapping training sets."""
    count = len(differences)
    uncorrected = stats.ttest_1samp(differences, 0)
    corrected = uncorrected.statistic / np.sqrt(1 + count / (FOLD_COUNT - 1))
    return uncorrected.pvalue, 2 * stats.t.sf(abs(corrected), count - 1)


def compare_methods(dataset: SpatialDataset, repeats: int) -> None:
    scores = []
    out_of_fold_scores = []
    selection_counts: Counter[str] = Counter()
    for seed in range(FIRST_SEED, FIRST_SEED + repeats):
        out_of_fold: dict[str, Floats] = {}
        for fold in range(FOLD_COUNT):
            split = split_by_location(dataset.inputs, seed, fold)
            settings = DistillationSettings(seed=seed * FOLD_COUNT + fold)
            study = run_study(dataset, split, settings)
            best = study.selection.student.best
            selection_counts.update(
                [f"teacher {study.selection.teacher.model}", f"remedy {best.remedy}", f"beta {best.beta}"]
            )
            for method, forecast in (study.forecasts | predict_ablations(dataset, split, study, settings)).items():
                scores.append({"method": method, **compute_scores(dataset.take(split.held_out), forecast)})
                out_of_fold.setdefault(method, np.empty_like(dataset.target))[split.held_out] = forecast
        out_of_fold_scores += [
            {"method": m, "map_morans_i": compute_scores(dataset, f)["morans_i"]} for m, f in out_of_fold.items()
        ]

    table = pl.DataFrame(scores)
    metric = "auc" if dataset.classes else "mse"
    baseline = table.filter(method="baseline")[metric].to_numpy()
    tests = []
    for (method,), method_scores in table.group_by("method"):
        if (differences := method_scores[metric].to_numpy() - baseline).any():
            wins = int((differences > 0 if dataset.classes else differences < 0).sum())
            tests.append((method, differences.mean() / baseline.mean(), wins, *compute_paired_p_values(differences)))
    summary = table.group_by("method", maintain_order=True).agg(pl.all().mean(), sd=pl.col(metric).std())
    for columns in (
        pl.DataFrame(out_of_fold_scores).group_by("method").mean(),
        pl.DataFrame(tests, ["method", f"{metric}_change", "wins", "p", "corrected_p"], orient="row"),
    ):
        summary = summary.join(columns, "method", "left", maintain_order="left")
    print(f"{len(dataset)} locations, {repeats * FOLD_COUNT} splits. Chosen: {dict(sorted(selection_counts.items()))}")
    print(summary.write_csv(float_precision=4))


def main() -> None:
    readers = {"boston": read_boston, "counties": read_counties}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=readers)
    parser.add_argument("path", type=Path)
    parser.add_argument("--repeats", type=int, default=2)
    arguments = parser.parse_args()
    with threadpool_limits(1):
        compare_methods(readers[arguments.table](arguments.path), arguments.repeats)


if __name__ == "__main__":
    main()
