"""Training and held-out rows for the delay models, built from archives."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from sectorcast.forecast.delay.delay_priors import PriorPeriod, PriorTable
from sectorcast.forecast.delay.distribution import LATE_MIN
from sectorcast.forecast.delay.predict import DelayDetails
from sectorcast.utils.arrays import concatenate_records
from sectorcast.utils.errors import InputError
from sectorcast.utils.units import DAY_S, to_datetime
from sectorcast_train.data.archive import Archive
from sectorcast_train.data.periods import Period, get_training_periods
from sectorcast_train.samples.delay import DelayRows, sample_delay_rows
from sectorcast_train.samples.delay_priors import FOLD_COUNT, HELD_OUT_FOLD, aggregate_delays, estimate_delay_priors
from sectorcast_train.training.run import TrainingRun

# The number of held-out snapshots, relative to the number of training snapshots.
HELD_OUT_SHARE = 1 / 3.5


class DelayData(NamedTuple):
    training: DelayRows
    held_out: DelayRows
    # The flights of `held_out`, with features computed from the base model's delay priors.
    held_out_for_base: DelayRows
    # Estimated from all days, for the exported model.
    prior_periods: list[PriorPeriod]


class _PriorTables(NamedTuple):
    # For each fold, estimated from the other folds of the training days.
    out_of_fold: list[PriorTable]
    training_days: PriorTable
    all_days: dict[str, dict[str, float]]


def build_delay_rows(
    run: TrainingRun, archives: Sequence[Archive], snapshot_count: int, seed: int, base: DelayDetails | None = None
) -> DelayData:
    """Sample rows from `snapshot_count` training snapshots, and from proportionally fewer held-out ones."""
    for archive in archives:
        if not archive.partitions.has_delays:
            raise InputError(f"{archive.name} has no usable labels: no flight has an atfm_delay_min or a ctot")
    rng = np.random.default_rng(seed)
    prior_periods = []
    training_tasks = []
    held_out_tasks = []
    base_tasks = []
    for period in split_into_periods(archives):
        tables = _estimate_prior_tables(run, period)
        if not period.archive.simulated:
            prior_periods.append(PriorPeriod(*period.archive.span_s, tables.all_days))
        base_priors = base.get_prior_period(period.end_s).table if base and not period.archive.simulated else {}
        day_start_hour = period.archive.partitions.min_traffic_hour
        for block in period.split_into_blocks(period.sample_issue_times_s(snapshot_count, rng)):
            training_tasks.append((block, tables.out_of_fold, day_start_hour, int(rng.integers(2**63))))
        held_out_times_s = period.held_out.sample_issue_times_s(snapshot_count * HELD_OUT_SHARE, rng)
        for block in period.held_out.split_into_blocks(held_out_times_s):
            block_seed = int(rng.integers(2**63))
            held_out_tasks.append((block, [tables.training_days] * FOLD_COUNT, day_start_hour, block_seed))
            base_tasks.append((block, [base_priors] * FOLD_COUNT, day_start_hour, block_seed))
    training = concatenate_records(run.map_blocks("Training rows", sample_delay_rows, training_tasks))
    held_out = concatenate_records(run.map_blocks("Held-out rows", sample_delay_rows, held_out_tasks))
    _check_both_classes(training, "training")
    _check_both_classes(held_out, "held-out")
    # A base model without priors ignores those features, so it can be scored on the same rows.
    if base is None or not (base.prior_periods or base.usual_delays):
        return DelayData(training, held_out, held_out, prior_periods)
    held_out_for_base = concatenate_records(run.map_blocks("Base model rows", sample_delay_rows, base_tasks))
    return DelayData(training, held_out, held_out_for_base, prior_periods)


def split_into_periods(archives: Sequence[Archive]) -> list[Period]:
    """Return one training period per gapless part of each archive. The real parts share their samples by duration."""
    periods = get_training_periods([part for archive in archives for part in archive.split_at_gaps()])
    real = [period for period in periods if not period.archive.simulated]
    durations_s = np.array([max(period.end_s - period.start_s, 1) for period in real])
    shares = sum(period.share for period in real) * durations_s / durations_s.sum()
    simulated = [period for period in periods if period.archive.simulated]
    return [replace(period, share=share) for period, share in zip(real, shares.tolist(), strict=True)] + simulated


def describe_archives(archives: Sequence[Archive]) -> str:
    """Name each archive for the manifest, a real one with the dates of its gapless parts."""
    descriptions = []
    for archive in archives:
        spans = (map(to_datetime, (part.span_s[0], part.span_s[1] - 1)) for part in archive.split_at_gaps())
        dates = " ".join(f"({start:%Y-%m-%d} to {end:%Y-%m-%d})" for start, end in spans)
        descriptions.append(archive.name if archive.simulated else f"{archive.name} {dates}")
    return "; ".join(descriptions)


def _check_both_classes(rows: DelayRows, split_name: str) -> None:
    row_count = len(rows.delay_min)
    late_count = int((rows.delay_min >= LATE_MIN).sum())
    if late_count in (0, row_count):
        raise InputError(
            f"no usable labels: of {row_count:,} flights sampled from the {split_name} days, {late_count:,} have a "
            "delay of 15 minutes or more, and both classes are required. Provide more days or a higher --effort"
        )


def _estimate_prior_tables(run: TrainingRun, period: Period) -> _PriorTables:
    archive = period.archive
    # Simulated delays say nothing about the real airports that have the same codes.
    if archive.simulated:
        return _PriorTables([{}] * FOLD_COUNT, {}, {})
    blocks = archive.split_into_blocks(np.arange(*archive.span_s, DAY_S).tolist())
    tasks = [(block, archive.partitions.min_traffic_hour, period.end_s) for block in blocks]
    aggregates = pl.concat(run.map_blocks("Delay priors", aggregate_delays, tasks))
    return _PriorTables(
        out_of_fold=[estimate_delay_priors(aggregates, [fold, HELD_OUT_FOLD]) for fold in range(FOLD_COUNT)],
        training_days=estimate_delay_priors(aggregates, [HELD_OUT_FOLD]),
        all_days=estimate_delay_priors(aggregates),
    )
