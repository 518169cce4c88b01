"""Training and export of the timing network."""

import numpy as np
import torch

from sectorcast.utils.arrays import concatenate_records
from sectorcast_train.config import TimingConfig, TimingSizes
from sectorcast_train.data.periods import Period
from sectorcast_train.export import to_onnx
from sectorcast_train.networks.timing import TimingNetwork
from sectorcast_train.samples.timing import TimingRows, sample_timing_rows
from sectorcast_train.training.run import TrainingRun
from sectorcast_train.weights import Weights, create_network, resolve_sizes

BATCH_ROWS = 1024
# Loading and indexing the history is much of the cost of a block, so blocks are as long as that history.
BLOCK_DAYS = 8


def build_timing_rows(
    run: TrainingRun, periods: list[Period], snapshot_count: float, rng: np.random.Generator
) -> TimingRows:
    blocks = []
    for period in periods:
        blocks += period.split_into_blocks(
            period.sample_issue_times_s(snapshot_count, rng), period.archive.analog_days, BLOCK_DAYS
        )
    tasks = list(zip(blocks, rng.spawn(len(blocks)), strict=True))
    return concatenate_records(run.map_blocks("Timing rows", sample_timing_rows, tasks))


def create_timing_network(
    rows: TimingRows, config: TimingConfig, initial_weights: Weights | None, seed: int
) -> TimingNetwork:
    """Create the network and fit its input scaling to `rows`."""
    sizes = resolve_sizes(TimingSizes, config.sizes, initial_weights)
    network = create_network(TimingNetwork, sizes, initial_weights, seed)
    network.standardise.fit(torch.from_numpy(rows.features[:: len(rows.features) // 200_000 + 1]))
    return network


def fit_timing(
    run: TrainingRun, network: TimingNetwork, rows: TimingRows, config: TimingConfig, step_count: int
) -> None:
    columns = [torch.as_tensor(column, device=run.device) for column in rows]

    def compute_batch_loss() -> torch.Tensor:
        indices = torch.randint(len(rows.weight), (BATCH_ROWS,)).to(run.device)
        return compute_timing_loss(network, *(column.index_select(0, indices) for column in columns))

    run.fit_module(network, compute_batch_loss, step_count, "Timing network", config)


def compute_timing_loss(network: TimingNetwork, *columns: torch.Tensor) -> torch.Tensor:
    """Return the weighted mean negative log likelihood. `columns` are the fields of `TimingRows`, in order."""
    *inputs_and_labels, weight = columns
    takeoff_loss, flight_time_loss = network.compute_losses(*inputs_and_labels)
    return ((takeoff_loss + flight_time_loss) * weight).mean()


def export_timing(network: TimingNetwork, rows: TimingRows) -> bytes:
    examples = [
        {
            "features": torch.from_numpy(rows.features[:row_count]),
            "earliest_min": torch.from_numpy(rows.earliest_min[:row_count]),
        }
        for row_count in (8, 1, 3, 257)
    ]
    return to_onnx(network, examples, {name: {0: "flights"} for name in examples[0]})
