"""Learned baselines for the flow backtest, trained on the scored airspace over the preceding days."""

import numpy as np
import torch
from torch import Tensor

from sectorcast.engine.sectors.adjacency import get_sector_graph
from sectorcast.engine.weather.outlook import build_storm_outlook, compute_sector_echo_vectors
from sectorcast.forecast.flow.features import PAST_BINS
from sectorcast.utils.arrays import Floats
from sectorcast.utils.errors import InputError
from sectorcast.utils.memory_cache import MemoryCache
from sectorcast.utils.units import BIN_DURATION_S, BINS_PER_DAY, BINS_PER_HOUR, DAY_S, floor_to_bin_s
from sectorcast_train.backtest.flow_day import Baseline
from sectorcast_train.config import StudentConfig, TreesConfig
from sectorcast_train.networks.flow_baselines import PAPER_CHANNELS, PaperNetwork, Stid
from sectorcast_train.networks.spatiotemporal import Graph, batch_graphs
from sectorcast_train.networks.st_kdn import Projection
from sectorcast_train.progress import track_progress
from sectorcast_train.samples.flow import TEACHER_BINS
from sectorcast_train.samples.ground_truth import GroundTruth
from sectorcast_train.training.loop import run_training_loop
from sectorcast_train.training.run import TrainingRun
from sectorcast_train.training.student import fit_teacher
from sectorcast_train.training.trees import fit_trees

TRAINING_STEPS = 1500
LEARNING_RATE = 2e-3
# In issue times, and in pairs of an issue time and a sector.
PAPER_BATCH_SIZE = 4
STID_BATCH_SIZE = 1024
MAX_RADAR_TIMES = 700
MAX_TREE_ROWS = 400_000


class BaselineTrainer:
    """Trains on the bins of `truth` that end before `until_s`. `effort` multiplies the number of training steps."""

    def __init__(self, truth: GroundTruth, until_s: float, bin_count: int, effort: float = 1.0) -> None:
        start_s = floor_to_bin_s(truth.source.span_s[0]) + PAST_BINS * BIN_DURATION_S
        self._times_s = np.arange(start_s, floor_to_bin_s(until_s) - bin_count * BIN_DURATION_S, BIN_DURATION_S)
        if len(self._times_s) < BINS_PER_DAY:
            available = f"only {len(self._times_s) / BINS_PER_HOUR:.1f} hours are usable"
            raise InputError(
                f"learned baselines need a day of traffic before the first issue time; {available}", "--start"
            )
        self._truth = truth
        self._bin_count = bin_count
        self._step_count = max(round(TRAINING_STEPS * effort), 5)
        self._cache = MemoryCache()
        # Shape (issue time, sector, past and future bin).
        self._entries = np.array([_get_entries(truth, as_of_s, PAST_BINS + bin_count) for as_of_s in self._times_s])
        self._mean = float(self._entries.mean())
        self._std = float(self._entries.std()) + 1e-6
        torch.manual_seed(0)

    def train_paper_network(self) -> Baseline:
        has_radar = bool(self._truth.source.radar(self._times_s[-1]))
        stride = len(self._times_s) // MAX_RADAR_TIMES + 1 if has_radar else 1
        rows = np.arange(0, len(self._times_s), stride)
        # Stored as bytes to save memory.
        echoes = [
            (255 * self._compute_echoes(self._truth, as_of_s)).clamp(0, 255).byte()
            for as_of_s in track_progress(self._times_s[rows], "Radar")
            if has_radar
        ]
        graph = get_sector_graph(self._truth.airspace, self._cache)
        single_graph = batch_graphs([graph.neighbours], [graph.weights])
        batch_graph = batch_graphs([graph.neighbours] * PAPER_BATCH_SIZE, [graph.weights] * PAPER_BATCH_SIZE)

        def sample_batch() -> tuple[list[int], Tensor]:
            indices = torch.randint(len(rows), (PAPER_BATCH_SIZE,)).tolist()
            starts_s = self._times_s[rows[indices]] - PAST_BINS * BIN_DURATION_S
            filed = [self._truth.get_filed_entries(start_s, PAST_BINS + TEACHER_BINS) for start_s in starts_s]
            return indices, torch.from_numpy(np.nan_to_num(np.concatenate(filed)))

        def sample_teacher_batch() -> tuple[Tensor, Graph]:
            return sample_batch()[1], batch_graph

        teacher = fit_teacher(TrainingRun(), sample_teacher_batch, self._step_count // 3)
        network = PaperNetwork(self._bin_count)
        projection = Projection(PAPER_CHANNELS)

        def compute_loss() -> Tensor:
            indices, filed = sample_batch()
            entries = self._standardize(np.concatenate(self._entries[rows[indices]]))
            batch_echoes = torch.cat([echoes[index] for index in indices]) / 255 if has_radar else None
            prediction, student_features = network(entries[:, :PAST_BINS], batch_echoes, batch_graph)
            with torch.no_grad():
                teacher_features = teacher.extract_features(filed[:, :PAST_BINS], batch_graph)
            prediction_loss = (prediction - entries[:, PAST_BINS:]).square().mean()
            distillation_loss = projection.compute_loss(teacher_features, student_features).mean()
            return prediction_loss + StudentConfig().distillation_weight * distillation_loss

        def predict(truth: GroundTruth, as_of_s: float) -> Floats:
            past_entries = self._standardize(_get_entries(truth, as_of_s))
            current_echoes = self._compute_echoes(truth, as_of_s) if has_radar else None
            return self._to_entries(network(past_entries, current_echoes, single_graph)[0])

        modules = torch.nn.ModuleList([network, projection])
        run_training_loop(modules, compute_loss, self._step_count, "The paper's network", LEARNING_RATE)
        return predict

    def train_stid(self) -> Baseline:
        time_count, sector_count = self._entries.shape[:2]
        network = Stid(sector_count, self._bin_count)
        entries = self._standardize(self._entries)
        epoch_bins = torch.from_numpy(self._times_s // BIN_DURATION_S).long()

        def compute_loss() -> Tensor:
            time_index = torch.randint(time_count, (STID_BATCH_SIZE,))
            sector_index = torch.randint(sector_count, (STID_BATCH_SIZE,))
            batch = entries[time_index, sector_index]
            prediction = network(batch[:, :PAST_BINS], sector_index, epoch_bins[time_index])
            return (prediction - batch[:, PAST_BINS:]).square().mean()

        def predict(truth: GroundTruth, as_of_s: float) -> Floats:
            past_entries = self._standardize(_get_entries(truth, as_of_s))
            epoch_bin = torch.full((sector_count,), int(as_of_s // BIN_DURATION_S))
            return self._to_entries(network(past_entries, torch.arange(sector_count), epoch_bin))

        run_training_loop(network, compute_loss, self._step_count, "STID", LEARNING_RATE)
        return predict

    def train_trees(self) -> Baseline:
        targets = self._entries[:, :, PAST_BINS:]
        rows = np.arange(0, len(self._times_s), targets.size // MAX_TREE_ROWS + 1)
        features = np.concatenate([self._build_tree_features(self._truth, as_of_s) for as_of_s in self._times_s[rows]])
        config = TreesConfig(trees=max(self._step_count // 5, 10))
        booster = fit_trees(features, targets[rows].ravel(), "regression", config, 0)

        def predict(truth: GroundTruth, as_of_s: float) -> Floats:
            entries = booster.predict(self._build_tree_features(truth, as_of_s))
            return np.maximum(entries, 0).reshape(-1, self._bin_count)

        return predict

    def _standardize(self, entries: Floats) -> Tensor:
        return torch.from_numpy((entries - self._mean) / self._std).float()

    def _to_entries(self, standardized: Tensor) -> Floats:
        return np.maximum(standardized.detach().numpy() * self._std + self._mean, 0)

    def _compute_echoes(self, truth: GroundTruth, as_of_s: float) -> Tensor:
        outlook = build_storm_outlook(truth.source.radar(as_of_s), as_of_s, self._cache)
        starts_s = as_of_s + BIN_DURATION_S * np.arange(-PAST_BINS, self._bin_count, dtype=float)
        return torch.from_numpy(compute_sector_echo_vectors(outlook, truth.airspace, starts_s, self._cache))

    def _build_tree_features(self, truth: GroundTruth, as_of_s: float) -> Floats:
        """Return one row per sector and future bin."""
        past = _get_entries(truth, as_of_s)
        last_hour = past[:, -BINS_PER_HOUR:]
        bin_index = np.arange(self._bin_count)
        # From an hour before the issue time until two bins after the horizon.
        filed = truth.get_filed_entries(as_of_s - BINS_PER_HOUR * BIN_DURATION_S, BINS_PER_HOUR + self._bin_count + 2)
        filed_last_hour = filed[:, :BINS_PER_HOUR]
        by_sector = [*last_hour.T, last_hour.mean(1), past.mean(1), filed_last_hour.mean(1), np.arange(len(past))]
        columns = [
            *(values[:, None] for values in by_sector),
            *(filed[:, BINS_PER_HOUR + shift + bin_index] for shift in range(-3, 3)),
            *(truth.get_targets(as_of_s - days_ago * DAY_S, self._bin_count)[..., 0] for days_ago in (1, 7)),
            bin_index,
            (as_of_s // BIN_DURATION_S + bin_index) % BINS_PER_DAY,
            as_of_s // DAY_S % 7,
        ]
        return np.stack(np.broadcast_arrays(*columns), axis=2).reshape(-1, len(columns)).astype(np.float32)


def _get_entries(truth: GroundTruth, as_of_s: float, bin_count: int = PAST_BINS) -> Floats:
    """Return `bin_count` bins of actual entries, starting `PAST_BINS` before `as_of_s`. Unknown counts are zero."""
    return np.nan_to_num(truth.get_targets(as_of_s - PAST_BINS * BIN_DURATION_S, bin_count)[..., 0])
