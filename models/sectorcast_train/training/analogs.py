"""Training of the `analogs` network, end to end on the squared error of each flight's sector entries."""

import math
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
import torch
from torch import Tensor

from sectorcast.engine.analogs.analog_set import ANALOG_DAYS
from sectorcast.engine.demand.weighted_profile import BASE_SPREAD_S, WEIGHT_LEADS_S
from sectorcast.engine.trajectory.priors import TrajectoryPriors
from sectorcast.forecast.trajectories.features import FEATURE_NAMES
from sectorcast.forecast.trajectories.predict import NETWORK, TrajectoryModel
from sectorcast.inference.bundle import load_bundle
from sectorcast.utils.arrays import Ints, compute_offsets, concatenate_records, expand_ranges
from sectorcast.utils.errors import InputError
from sectorcast.utils.units import BIN_DURATION_S, BINS_PER_HOUR
from sectorcast_train.config import AnalogConfig, AnalogSizes
from sectorcast_train.data.archive import Archive
from sectorcast_train.data.periods import Period, get_training_periods, split_at_missing_days
from sectorcast_train.export import ExportedNetwork, to_onnx, write_networks
from sectorcast_train.networks.analog_weights import AnalogNetwork
from sectorcast_train.samples.analogs import AnalogRows, sample_analog_rows
from sectorcast_train.training.run import Provenance, TrainingRun
from sectorcast_train.training.trajectory_priors import MIN_TRACKS, fit_priors
from sectorcast_train.weights import create_network, read_weights, resolve_sizes, serialize_weights

BATCH_FLIGHTS = 96
SCORED_BINS = 9
# The logistic scale of the take-off time's error, which blurs the entries of a flight on the ground.
TAKEOFF_SPREAD_S = 300.0
VALIDATION_SHARE = 0.15
# Indexing 14 days of analogs is the main cost of a block, so the blocks are long.
BLOCK_DAYS = 16


def train_analogs(
    archives: Sequence[Archive], output_directory: Path, provenance: Provenance, config: AnalogConfig, run: TrainingRun
) -> dict[str, float]:
    """Fit the priors, train the network, and write both. Return the held-out loss beside that of other weights."""
    rng = np.random.default_rng(provenance.seed)
    periods = get_training_periods(split_at_missing_days(archives))
    initial_weights = read_weights(provenance.warm_start_directory, NETWORK, FEATURE_NAMES)
    sizes = resolve_sizes(AnalogSizes, config.sizes, initial_weights)
    priors = run.run_checkpointed_step(lambda: fit_priors(periods))
    if priors is None and provenance.from_scratch:
        raise InputError(f"no usable labels: fewer than {MIN_TRACKS} jet tracks run from take-off to landing")
    priors = priors or TrajectoryModel.from_bundle(load_bundle(provenance.base_directory, "cpu")).priors
    loss = EntryLoss(_build_rows(run, periods, config.pictures, priors, rng), run.device)
    held_out_periods = [period.held_out for period in periods]
    held_out_rows = _build_rows(run, held_out_periods, config.pictures * VALIDATION_SHARE, priors, rng)
    held_out_loss = EntryLoss(held_out_rows, torch.device("cpu"))

    network = create_network(AnalogNetwork, sizes, initial_weights, provenance.seed)
    metrics = {"base_loss" if initial_weights else "untrained_loss": held_out_loss.evaluate(network)}

    def compute_batch_loss() -> Tensor:
        return loss.compute(network, torch.randint(loss.flight_count, (BATCH_FLIGHTS,)).numpy())

    run.fit_module(network, compute_batch_loss, config.steps, "Analog weights", config)
    metrics["loss"] = held_out_loss.evaluate(network)
    trained_on = "; ".join(period.archive.base_source.describe(period.end_s) for period in periods)
    record = provenance.build_record(trained_on, FEATURE_NAMES)
    record = msgspec.structs.replace(record, validation=metrics, details={"priors": msgspec.to_builtins(priors)})
    examples = [{"features": torch.randn(row_count, len(FEATURE_NAMES))} for row_count in (8, 1, 3, 257)]
    onnx = to_onnx(network, examples, {"features": {0: "candidates"}})
    exported = ExportedNetwork(onnx, record, serialize_weights(network, sizes))
    write_networks(output_directory, {NETWORK: exported}, provenance.base_directory)
    return metrics


def _build_rows(
    run: TrainingRun,
    periods: Sequence[Period],
    snapshot_count: float,
    priors: TrajectoryPriors,
    rng: np.random.Generator,
) -> AnalogRows:
    tasks = [
        (block, priors, rng.spawn(1)[0])
        for period in periods
        for block in period.split_into_blocks(period.sample_issue_times_s(snapshot_count, rng), ANALOG_DAYS, BLOCK_DAYS)
    ]
    parts = [rows for block_rows in run.map_blocks("Analog rows", sample_analog_rows, tasks) for rows in block_rows]
    if not parts:
        raise InputError("no usable labels: no flight has a track")
    return concatenate_records(parts)


class EntryLoss:
    """A differentiable form of `merge_visits` and `sum_demand`, for the first entry into each sector."""

    def __init__(self, rows: AnalogRows, device: torch.device) -> None:
        self._rows = rows
        self._device = device
        self.flight_count = len(rows.is_tracked)
        self._candidate_offsets = compute_offsets(rows.candidate_counts)
        self._cell_offsets = compute_offsets(rows.cell_counts)
        self._visit_offsets = compute_offsets(rows.visit_counts)

    def evaluate(self, network: AnalogNetwork) -> float:
        batches = np.array_split(np.arange(self.flight_count), math.ceil(self.flight_count / 1000))
        with torch.no_grad():
            total = sum(self.compute(network, flights).item() * len(flights) for flights in batches)
        return round(total / self.flight_count, 4)

    def compute(self, network: AnalogNetwork, flights: Ints) -> Tensor:
        """Return the squared error per flight, summed over its sectors' 10-minute bins and its first hour."""
        rows = self._rows
        candidate_flight, candidates = expand_ranges(self._candidate_offsets[flights], rows.candidate_counts[flights])
        cell_flight, cells = expand_ranges(self._cell_offsets[flights], rows.cell_counts[flights])
        visit_flight, visits = expand_ranges(self._visit_offsets[flights], rows.visit_counts[flights])
        is_untracked = ~rows.is_tracked[flights]
        candidate = self._to_tensor(
            rows.visit_candidate[visits] + compute_offsets(rows.candidate_counts[flights])[visit_flight]
        )
        cell = self._to_tensor(rows.visit_cell[visits] + compute_offsets(rows.cell_counts[flights])[visit_flight])

        logits, factor, relative_spread = network(self._to_tensor(rows.features[candidates]).float())
        is_plan = self._to_tensor(rows.is_prior[candidates] & is_untracked[candidate_flight])
        odds = logits.clamp(-40, 40).exp()
        owner = self._to_tensor(candidate_flight)
        weights = odds / odds.new_zeros(len(flights), odds.shape[1]).index_add(0, owner, odds).index_select(0, owner)
        entry_s = rows.visit_entry_s[visits].astype(np.float32)
        knot_shares = np.column_stack(
            [np.interp(entry_s, WEIGHT_LEADS_S, unit) for unit in np.eye(len(WEIGHT_LEADS_S))]
        )
        shares = self._to_tensor(knot_shares * rows.visit_share[visits, None]).float()
        weight = (weights.index_select(0, candidate) * shares).sum(1) + 1e-9
        # Times are in bins, which keeps their squares within single precision.
        time = self._to_tensor(entry_s) / BIN_DURATION_S * factor.where(~is_plan, 1).index_select(0, candidate)
        moments = [torch.ones_like(time), time, time.square(), (relative_spread * ~is_plan).index_select(0, candidate)]
        sums = time.new_zeros(len(cells), len(moments)).index_add(0, cell, weight[:, None] * torch.stack(moments, 1))
        probability = sums[:, :1]
        mean, mean_square, spread = (sums[:, 1:] / probability).chunk(3, 1)
        takeoff_spread = self._to_tensor(is_untracked[cell_flight, None] * TAKEOFF_SPREAD_S / BIN_DURATION_S).float()
        variance = (mean_square - mean.square()).relu() * 3 / math.pi**2 + (
            BASE_SPREAD_S / BIN_DURATION_S + mean * spread
        ) ** 2

        edges = torch.arange(1, SCORED_BINS + 1, device=self._device)
        predicted_cdf = probability * torch.sigmoid((edges - mean) / (variance + takeoff_spread.square()).sqrt())
        true_time = self._to_tensor(rows.true_entry_s[cells, None]) / BIN_DURATION_S
        error = predicted_cdf - torch.sigmoid((edges - true_time) / (takeoff_spread + 1e-3))
        bin_error = error.diff(dim=1, prepend=torch.zeros_like(mean))
        return (bin_error.square().sum() + error[:, BINS_PER_HOUR - 1].square().sum()) / len(flights)

    def _to_tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, device=self._device)
