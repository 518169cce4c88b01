"""Training, inference and export of one delay network."""

from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from sectorcast.forecast.delay.distribution import FROM_MIN, LATE_INDEX, TO_MIN, DelayDistribution, to_survival_curve
from sectorcast.forecast.delay.features import get_tabular_feature_names
from sectorcast.forecast.delay.predict import NETWORK
from sectorcast.forecast.delay.regulation_features import MONOTONIC_FEATURES
from sectorcast.inference.bundle import read_manifest
from sectorcast_train.config import DelayConfig, DelaySizes
from sectorcast_train.export import to_onnx
from sectorcast_train.networks.delay import DelayNetwork
from sectorcast_train.samples.delay import DelayRows
from sectorcast_train.training.run import TrainingRun
from sectorcast_train.weights import Weights, create_network, read_weights

BATCH_ROWS = 512


def read_delay_weights(directory: Path | None) -> Weights | None:
    """Read the weights to start from. A feature that the bundle in `directory` lacks starts with zero weight."""
    record = read_manifest(directory).networks.get(NETWORK) if directory else None
    trained_names = record.features if record else ()
    weights = read_weights(directory, NETWORK, trained_names)
    if weights is None:
        return None
    names = get_tabular_feature_names()
    # Index -1 selects the column that is appended below.
    columns = [trained_names.index(name) if name in trained_names else -1 for name in names]
    initial_values = {
        "own.0.weight": 0,
        "standardise.knee": 1,
        "standardise.centre": 0,
        "standardise.gain": 0,
        "rate_blind": 1,
    }
    arrays = dict(weights.arrays)
    for key, value in initial_values.items():
        arrays[key] = np.insert(arrays[key], arrays[key].shape[-1], value, axis=-1)[..., columns]
    arrays["pressures"] = np.array([names.index(name) for name in MONOTONIC_FEATURES])
    return weights._replace(arrays=arrays)


def fit_delay_network(
    run: TrainingRun,
    rows: DelayRows,
    sizes: DelaySizes,
    config: DelayConfig,
    initial_weights: Weights | None,
    seed: int,
) -> DelayNetwork:
    network = create_network(DelayNetwork, sizes, initial_weights, seed)
    network.standardise.fit(torch.tensor(rows.features[:: len(rows.features) // 100_000 + 1]))
    network.standardise_sequence.fit(torch.tensor(rows.sequence[:: len(rows.features) // 30_000 + 1]))
    features, sequence, delay_min = (torch.as_tensor(column, device=run.device) for column in rows)
    delay_variance = delay_min.var()
    width_min = torch.tensor(TO_MIN - FROM_MIN, device=run.device).float()
    interval_weights = torch.ones_like(width_min)
    interval_weights[LATE_INDEX] = 3

    def compute_batch_loss() -> torch.Tensor:
        cpu_indices = torch.randint(len(delay_min), (BATCH_ROWS,))
        target_curves = to_survival_curve(rows.delay_min[cpu_indices.numpy()])
        target_survival = torch.as_tensor(target_curves, device=run.device).float()
        indices = cpu_indices.to(run.device)
        batch_features = features.index_select(0, indices)
        final_min = delay_min[indices]
        survival, p_improves = network(batch_features, sequence.index_select(0, indices))
        survival_loss = functional.binary_cross_entropy(
            survival.clamp(1e-6, 1 - 1e-6), target_survival, interval_weights
        )
        issued_min = batch_features[:, network.issued_index]
        improvement_loss = functional.binary_cross_entropy(
            p_improves, (final_min <= issued_min - 1).float(), weight=(issued_min >= 1).float()
        )
        squared_error = (survival @ width_min - final_min).square().mean()
        return 10 * survival_loss + 0.3 * squared_error / delay_variance + improvement_loss

    run.fit_module(network, compute_batch_loss, config.steps, str(sizes.architecture), config)
    return network


def predict_delays(network: DelayNetwork, rows: DelayRows) -> DelayDistribution:
    with torch.no_grad():
        batches = map(network, *(torch.from_numpy(column).split(8192) for column in rows.inputs), strict=True)
        survival, p_improves = (torch.cat(outputs).numpy() for outputs in zip(*batches, strict=True))
    return DelayDistribution(survival, survival @ (TO_MIN - FROM_MIN), p_improves)


def export_delay_network(network: DelayNetwork, rows: DelayRows) -> bytes:
    examples = [
        {name: torch.from_numpy(values[:row_count]) for name, values in rows.inputs._asdict().items()}
        for row_count in (9, 1, 3, 257)
    ]
    return to_onnx(network, examples, {name: {0: "flights"} for name in examples[0]})
