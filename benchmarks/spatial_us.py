"""Whether the state of nearby airports helps the delay model's trees, on the last week of a month of flights.

python -m benchmarks.spatial_us bts-2006-04.parquet
"""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import stats

from sectorcast.domain.airports import get_airports
from sectorcast.engine.trajectory.geodesy import compute_distance_nm
from sectorcast.forecast.common.aggregation import weight_by_recency
from sectorcast.forecast.common.context import ForecastContext
from sectorcast.forecast.delay.delay_priors import DelayPriors
from sectorcast.forecast.delay.distribution import LATE_MIN
from sectorcast.forecast.delay.features import build_delay_inputs, get_issued_delay_min
from sectorcast.forecast.delay.history_features import weight_known_delays
from sectorcast.services.inputs.file_loading import load_updates
from sectorcast.utils.arrays import Floats, Ints, concatenate_records
from sectorcast.utils.units import DAY_S, HOUR_S
from sectorcast_train.config import TreesConfig
from sectorcast_train.data.files import build_file_archive
from sectorcast_train.data.periods import get_training_periods
from sectorcast_train.data.sources import Source
from sectorcast_train.samples.delay import FinalDelays, select_labelled_rows
from sectorcast_train.samples.delay_priors import (
    FOLD_COUNT,
    HELD_OUT_FOLD,
    aggregate_delays,
    assign_folds,
    estimate_delay_priors,
)
from sectorcast_train.samples.input_masks import sample_input_mask
from sectorcast_train.training.trees import fit_trees

TRAINING_SNAPSHOTS = 800
VALIDATION_SNAPSHOTS = 350
ROWS_PER_SNAPSHOT = 300
AHEAD_MIN = 420
# The distance scales of a city's airports and of a weather system.
DISTANCE_SCALES_NM = (40, 150)
PRIOR_FLIGHTS = 3
SEEDS = (0, 1)


class Rows(NamedTuple):
    features: Floats
    spatial: Floats
    delay_min: Floats
    day: Ints


def compute_spatial_lags(context: ForecastContext) -> Floats:
    """Per flight: recent delay, take-off lateness and excess taxi time at airports near its origin and destination."""
    status = context.status
    trajectories = context.trajectories
    airport_indices = np.unique(np.concatenate([trajectories.adep, trajectories.ades]))
    lat, lon = get_airports().lat[airport_indices], get_airports().lon[airport_indices]
    distance_nm = np.nan_to_num(compute_distance_nm(lat[:, None], lon[:, None], lat, lon), nan=np.inf)
    np.fill_diagonal(distance_nm, np.inf)
    signals = (
        (weight_known_delays(status, get_issued_delay_min(status.flights, trajectories), 60), status.ades),
        (weight_by_recency(status.atot - status.filed_takeoff, status.atot, 60, (-20, 90)), status.adep),
        (weight_by_recency(status.atot - status.aobt - status.taxi, status.atot, 60, (-15, 60)), status.adep),
    )
    columns = []
    for scale_nm in DISTANCE_SCALES_NM:
        weights = np.exp(-distance_nm / scale_nm)
        for (rows, value, weight), airport in signals:
            total, flights = (
                weights @ np.bincount(airport[rows], w, len(airport_indices)) for w in (weight * value, weight)
            )
            columns += [(total / (flights + PRIOR_FLIGHTS))[end] for end in (status.adep, status.ades)]
    return np.column_stack(columns).astype(np.float32)


def sample_rows(
    source: Source, final_delays: FinalDelays, priors: DelayPriors, as_of_s: float, day: int, rng: np.random.Generator
) -> Rows:
    context = source.build_context(
        replace(sample_input_mask(rng, 0.6), has_regulations=True).apply(source, as_of_s, AHEAD_MIN * 60)
    )
    rows, delay_min = select_labelled_rows(context, final_delays, (-20, AHEAD_MIN - 60))
    selected = rng.permutation(len(rows))[:ROWS_PER_SNAPSHOT]
    features = build_delay_inputs(context, rows[selected], None, None, priors).features
    return Rows(
        features, compute_spatial_lags(context)[rows[selected]], delay_min[selected], np.full(len(selected), day)
    )


def build_rows(path: Path, directory: Path) -> tuple[Rows, Rows]:
    archive = build_file_archive(directory, [path.name], [load_updates([path], None, None, None)], None, ())
    (period,) = get_training_periods([archive])
    source = archive.load_source(*archive.span_s)
    day_start_hour = archive.partitions.min_traffic_hour
    final_delays = FinalDelays(source)
    rng = np.random.default_rng(0)
    delay_totals = aggregate_delays(source, np.arange(*archive.span_s, DAY_S).tolist(), day_start_hour, period.end_s)
    by_fold = [DelayPriors(estimate_delay_priors(delay_totals, [fold, HELD_OUT_FOLD])) for fold in range(FOLD_COUNT)]
    parts = []
    for part, snapshot_count, priors in (
        (period, TRAINING_SNAPSHOTS, by_fold),
        (
            period.held_out,
            VALIDATION_SNAPSHOTS,
            [DelayPriors(estimate_delay_priors(delay_totals, [HELD_OUT_FOLD]))] * FOLD_COUNT,
        ),
    ):
        times_s = np.array(part.sample_issue_times_s(snapshot_count, rng))
        issues = zip(
            times_s, assign_folds(times_s, day_start_hour), (times_s - day_start_hour * HOUR_S) // DAY_S, strict=True
        )
        parts.append(
            concatenate_records(
                [sample_rows(source, final_delays, priors[fold], t, int(day), rng) for t, fold, day in issues]
            )
        )
    return parts[0], parts[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flights", type=Path)
    with TemporaryDirectory() as directory:
        training, validation = build_rows(parser.parse_args().flights, Path(directory))
    print(f"{len(training.day):,} training rows, {len(validation.day):,} validation rows")
    base_features = [training.features, validation.features]
    inputs = {
        "without": base_features,
        "with": [np.hstack([part.features, part.spatial]) for part in (training, validation)],
    }
    for metric, objective in (("R2", "regression"), ("Brier skill", "binary")):
        labels, truth = (
            part.delay_min if objective == "regression" else (part.delay_min >= LATE_MIN).astype(float)
            for part in (training, validation)
        )
        errors = {}
        for name, (training_features, validation_features) in inputs.items():
            forecasts = [
                fit_trees(training_features, labels, objective, TreesConfig(), seed).predict(validation_features)
                for seed in SEEDS
            ]
            errors[name] = ((np.array(forecasts) - truth) ** 2).mean(axis=0) / truth.var()
        by_day = pl.DataFrame(errors).group_by(day=pl.Series(validation.day)).agg(pl.all().mean(), rows=pl.len())
        # The week begins and ends in the night, so it includes a few rows of an eighth day.
        by_day = by_day.filter(pl.col("rows") > pl.col("rows").max() / 4)
        print(
            f"{metric}: {1 - errors['without'].mean():.4f} without, {1 - errors['with'].mean():.4f} with; "
            f"better on {(by_day['with'] < by_day['without']).sum()} of {len(by_day)} days, "
            f"paired p {stats.ttest_rel(by_day['with'], by_day['without']).pvalue:.3f}"
        )


if __name__ == "__main__":
    main()
