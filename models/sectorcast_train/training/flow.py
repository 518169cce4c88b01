"""The flow training pipeline: timing network, teacher, then student."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
import numpy as np

from sectorcast.forecast.flow.features import get_flow_feature_names
from sectorcast.forecast.flow.history_features import HISTORY_DAYS
from sectorcast.forecast.timing.features import get_timing_feature_names
from sectorcast.inference.bundle import NetworkRecord, load_bundle, load_bundle_from_files
from sectorcast.utils.arrays import concatenate_records
from sectorcast.utils.errors import InputError
from sectorcast.utils.units import BIN_DURATION_S, HOUR_S
from sectorcast_train.backtest.flow import score_flow
from sectorcast_train.config import StudentSizes, TimingConfig, TrainingConfig
from sectorcast_train.data.archive import Archive
from sectorcast_train.data.periods import Period, generate_issue_times_s, get_training_periods, split_at_missing_days
from sectorcast_train.export import ExportedNetwork, build_bundle_files, read_networks, write_networks
from sectorcast_train.samples.flow import MIN_FLIGHTS, FlowSample, generate_student_samples, sample_ground_truths
from sectorcast_train.training.run import Provenance, TrainingRun
from sectorcast_train.training.student import export_student, fit_student
from sectorcast_train.training.timing import (
    BLOCK_DAYS,
    build_timing_rows,
    create_timing_network,
    export_timing,
    fit_timing,
)
from sectorcast_train.weights import Weights, read_weights, resolve_sizes, serialize_weights

# The timing network is first trained on this share of the training days. The student is trained on its out-of-sample
# predictions for the remaining days.
TIMING_SHARE = 0.62
SHARE_WITH_FLIGHTS = 0.6
MAX_VALIDATION_TIMES = 100
MIN_ARCHIVE_HOURS = 12
TRAINED_MODEL_NAME = "student"


def train_flow(
    archives: Sequence[Archive],
    output_directory: Path,
    provenance: Provenance,
    config: TrainingConfig,
    run: TrainingRun,
) -> dict[str, float]:
    """Train and write the timing and flow networks. Return held-out metrics, with the baselines' and base model's."""
    check_flow_labels(archives)
    timing_weights = read_weights(provenance.warm_start_directory, "timing", get_timing_feature_names())
    student_weights = read_weights(provenance.warm_start_directory, "flow", get_flow_feature_names())
    # Reject incompatible student sizes before spending time on the timing network.
    resolve_sizes(StudentSizes, config.student.sizes, student_weights)
    rng = np.random.default_rng(provenance.seed)
    periods = get_training_periods(split_at_missing_days(archives))
    trained_on = "; ".join(period.archive.base_source.describe(period.end_s) for period in periods)

    timing_record = provenance.build_record(trained_on, get_timing_feature_names())
    first_stage, timing = _train_timing(run, periods, config.timing, timing_weights, timing_record, rng)
    base_networks = read_networks(provenance.base_directory)
    trajectory_networks = {"analogs": base_networks["analogs"]} if "analogs" in base_networks else {}
    first_stage_files = build_bundle_files(trajectory_networks | {"timing": first_stage})
    samples = build_student_samples(run, periods, first_stage_files, config.student.pictures, rng)
    student = fit_student(run, samples, config.student, student_weights, provenance.seed)
    flow_record = provenance.build_record(trained_on, get_flow_feature_names())
    flow = ExportedNetwork(export_student(student, samples), flow_record, serialize_weights(student, student.sizes))
    del samples

    files = build_bundle_files(trajectory_networks | {"timing": timing, "flow": flow})
    metrics = _validate_flow(periods[0], files, provenance, min(config.student.pictures, MAX_VALIDATION_TIMES))
    flow = flow._replace(record=msgspec.structs.replace(flow_record, validation=metrics))
    write_networks(output_directory, {"timing": timing, "flow": flow}, provenance.base_directory)
    return metrics


def check_flow_labels(archives: Sequence[Archive]) -> None:
    for archive in archives:
        if not archive.partitions.has_takeoffs:
            raise InputError(f"{archive.name} has no usable labels: no flight has a take-off time (atot)")
        duration_h = (archive.span_s[1] - archive.span_s[0]) / HOUR_S
        if duration_h < MIN_ARCHIVE_HOURS:
            raise InputError(
                f"{archive.name} has no usable labels: its flights span {duration_h:.1f} hours, "
                f"and at least {MIN_ARCHIVE_HOURS} are required"
            )


def _train_timing(
    run: TrainingRun,
    periods: Sequence[Period],
    config: TimingConfig,
    initial_weights: Weights | None,
    record: NetworkRecord,
    rng: np.random.Generator,
) -> tuple[ExportedNetwork, ExportedNetwork]:
    """Return the network after training on the first `TIMING_SHARE` of the days, and after training on all."""
    early_periods = [period.select_fraction(0, TIMING_SHARE) for period in periods]
    late_periods = [period.select_fraction(TIMING_SHARE, 1) for period in periods]
    rows = build_timing_rows(run, early_periods, config.pictures * TIMING_SHARE, rng)
    late_rows = build_timing_rows(run, late_periods, config.pictures * (1 - TIMING_SHARE), rng)
    network = create_timing_network(rows, config, initial_weights, int(rng.integers(2**31)))
    fit_timing(run, network, rows, config, config.steps // 2)
    first_stage = ExportedNetwork(export_timing(network, rows), record)
    rows = concatenate_records([rows, late_rows])
    del late_rows
    fit_timing(run, network, rows, config, config.steps)
    final = ExportedNetwork(export_timing(network, rows), record, serialize_weights(network, network.sizes))
    return first_stage, final


def build_student_samples(
    run: TrainingRun,
    periods: Sequence[Period],
    timing_files: Mapping[str, bytes],
    snapshot_count: float,
    rng: np.random.Generator,
    timing_share: float = TIMING_SHARE,
) -> list[FlowSample]:
    """Generate samples from `snapshot_count` snapshots.

    The timing network in the bundle `timing_files` was trained on the first `timing_share` of each period, so
    snapshots with flights are drawn only from the remainder.
    """
    tasks = []
    for period in periods:
        flights_period = period.select_fraction(timing_share, 1)
        with_flights_s = flights_period.sample_issue_times_s(snapshot_count * SHARE_WITH_FLIGHTS, rng)
        history_period = period.select_fraction(timing_share / 4, 1)
        history_only_s = history_period.sample_issue_times_s(snapshot_count * (1 - SHARE_WITH_FLIGHTS), rng)
        history_days = max(HISTORY_DAYS, period.archive.analog_days)
        for block in period.split_into_blocks(with_flights_s + history_only_s, history_days, BLOCK_DAYS):
            tasks.append((block, set(with_flights_s), timing_files, rng.spawn(1)[0]))
    samples = [sample for part in run.map_blocks("Student samples", generate_student_samples, tasks) for sample in part]
    if not samples:
        raise InputError(f"no usable labels: no block of days has {MIN_FLIGHTS} departed flights with a trajectory")
    return samples


def _validate_flow(
    period: Period, files: Mapping[str, bytes], provenance: Provenance, time_count: int
) -> dict[str, float]:
    """Score the bundle `files` on the days after `period`, over the archive's airspace or else a new random map."""
    end_s = period.archive.span_s[1]
    source = period.archive.load_source(period.end_s, end_s, max(HISTORY_DAYS, period.archive.analog_days))
    [truth] = sample_ground_truths(source, 1, np.random.default_rng([provenance.seed, 1]))
    bundles = {TRAINED_MODEL_NAME: load_bundle_from_files(TRAINED_MODEL_NAME, files, "cpu", 1)}
    if provenance.warm_start_directory:
        bundles["base"] = load_bundle(provenance.warm_start_directory, "cpu")
    times_s = generate_issue_times_s(period.end_s, end_s - 6 * BIN_DURATION_S, time_count)
    return {
        f"{method.replace(' ', '_')}_{metric}": round(scores[metric], 3)
        for method, scores in score_flow(truth, times_s, bundles).items()
        for metric in ("mae", "rmse")
    }
