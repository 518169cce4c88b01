"""Training of the delay models, with model selection on held-out days."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import lightgbm
import msgspec
import numpy as np

from sectorcast.forecast.delay.distribution import LATE_MIN
from sectorcast.forecast.delay.features import get_delay_feature_names, get_tabular_feature_names
from sectorcast.forecast.delay.predict import (
    LATE_TREES,
    MEAN_TREES,
    NETWORK,
    QUEUE_SHARE_OUTSIDE_TREES,
    DelayDetails,
    DelayModel,
    from_tree_sums,
    get_feature_column,
)
from sectorcast.forecast.delay.regulation_features import MONOTONIC_FEATURES
from sectorcast.inference.bundle import load_bundle
from sectorcast.utils.arrays import Floats, concatenate_records
from sectorcast_train.backtest.delay import DelayScores, score_delays
from sectorcast_train.config import ARCHITECTURES, DelaySizes, TrainingConfig, TreesConfig, apply_overrides
from sectorcast_train.data.archive import Archive
from sectorcast_train.export import ExportedNetwork, write_networks
from sectorcast_train.samples.delay import DelayRows
from sectorcast_train.training.delay_network import (
    export_delay_network,
    fit_delay_network,
    predict_delays,
    read_delay_weights,
)
from sectorcast_train.training.delay_rows import DelayData, build_delay_rows, describe_archives
from sectorcast_train.training.run import Provenance, TrainingRun
from sectorcast_train.training.trees import export_trees, fit_trees
from sectorcast_train.weights import Weights, resolve_sizes, serialize_weights

# Candidate weights of the trees in the blend with the network.
TREES_WEIGHTS = (0.0, 0.25, 0.5, 0.75)
Boosters = dict[str, lightgbm.Booster]


@dataclass(frozen=True)
class _Candidate:
    sizes: DelaySizes
    trees_weight: float
    scores: DelayScores


def train_delay(
    archives: Sequence[Archive],
    output_directory: Path,
    provenance: Provenance,
    config: TrainingConfig,
    run: TrainingRun,
) -> dict[str, DelayScores]:
    """Select a model on the held-out days, refit it on all days and write it. Return held-out scores by model."""
    seed = provenance.seed
    warm_start_directory = provenance.warm_start_directory
    initial_weights = read_delay_weights(warm_start_directory)
    sizes = resolve_sizes(DelaySizes, config.delay.sizes, initial_weights)
    base_model = DelayModel(load_bundle(warm_start_directory, "cpu")) if warm_start_directory else None
    data = build_delay_rows(run, archives, config.delay.pictures, seed, base_model.details if base_model else None)
    best, scores = _select_model(run, data, sizes, initial_weights, config, seed)
    if base_model:
        scores["base"] = score_delays(data.held_out_for_base.delay_min, base_model(data.held_out_for_base.inputs))

    all_rows = concatenate_records([data.training, data.held_out])
    trees_record = provenance.build_record(describe_archives(archives), get_tabular_feature_names())
    boosters = run.run_checkpointed_step(lambda: fit_delay_trees(all_rows, config.trees, seed))
    networks = {
        name: ExportedNetwork(export_trees(booster, data.held_out.features[:2000]), trees_record)
        for name, booster in boosters.items()
    }

    # Scale the step count with the row count, so that the refit makes as many passes over the data as the selection.
    refit_steps = config.delay.steps * len(all_rows.delay_min) // len(data.training.delay_min)
    refit_config = apply_overrides(config.delay, {"steps": refit_steps})
    network = fit_delay_network(run, all_rows, best.sizes, refit_config, initial_weights, seed)
    validation = {
        f"{name} {metric}": round(getattr(model_scores, metric), 4)
        for name, model_scores in scores.items()
        for metric in ("r2", "auc", "brier_skill")
    }
    network_record = msgspec.structs.replace(
        trees_record,
        features=get_delay_feature_names(),
        validation=validation,
        details=msgspec.to_builtins(_build_details(best, all_rows, data, archives)),
    )
    networks[NETWORK] = ExportedNetwork(
        export_delay_network(network, data.held_out), network_record, serialize_weights(network, best.sizes)
    )
    write_networks(output_directory, networks, provenance.base_directory)
    return scores


def compute_selection_score(scores: DelayScores) -> float:
    """Return the model selection criterion. Higher is better."""
    return scores.r2 + scores.brier_skill


def _select_model(
    run: TrainingRun,
    data: DelayData,
    sizes: DelaySizes,
    initial_weights: Weights | None,
    config: TrainingConfig,
    seed: int,
) -> tuple[_Candidate, dict[str, DelayScores]]:
    """Return the best blend of a network and the trees, and the held-out scores of it and of each unblended model."""
    actual_min = data.held_out.delay_min
    boosters = run.run_checkpointed_step(lambda: fit_delay_trees(data.training, config.trees, seed))
    trees_prediction = predict_with_trees(boosters, data.held_out)
    candidates = []
    for architecture in [sizes.architecture] if sizes.architecture else ARCHITECTURES:
        variant = apply_overrides(sizes, {"architecture": architecture})
        network = fit_delay_network(run, data.training, variant, config.delay, initial_weights, seed)
        network_prediction = predict_delays(network, data.held_out)
        for weight in TREES_WEIGHTS:
            blended = network_prediction.blend(*trees_prediction, weight)
            candidates.append(_Candidate(variant, weight, score_delays(actual_min, blended)))
    best = max(candidates, key=lambda candidate: compute_selection_score(candidate.scores))
    network_scores = {
        str(candidate.sizes.architecture): candidate.scores for candidate in candidates if not candidate.trees_weight
    }
    return best, network_scores | {"LightGBM": score_delays(actual_min, *trees_prediction), "served": best.scores}


def _build_details(best: _Candidate, rows: DelayRows, data: DelayData, archives: Sequence[Archive]) -> DelayDetails:
    queue_min = get_feature_column(rows.inputs, "queue_delay")
    max_queue_min = round(float(np.quantile(queue_min[queue_min > 0], 0.998))) if queue_min.any() else 0
    feature_medians = np.median(rows.features[::7], axis=0).astype(float).round(3).tolist()
    has_real_slots = any(
        archive.partitions.has_slots and archive.base_source.update_log.regulations and not archive.simulated
        for archive in archives
    )
    return DelayDetails(
        str(best.sizes.architecture),
        best.trees_weight,
        max_queue_min,
        feature_medians,
        data.prior_periods,
        has_real_slots=has_real_slots,
    )


def fit_delay_trees(rows: DelayRows, config: TreesConfig, seed: int) -> Boosters:
    """Fit one booster for the mean delay and one for the probability of a delay of `LATE_MIN` or more."""
    offset_min = QUEUE_SHARE_OUTSIDE_TREES * get_feature_column(rows.inputs, "queue_delay")
    targets = {
        MEAN_TREES: (rows.delay_min - offset_min, "regression"),
        LATE_TREES: ((rows.delay_min >= LATE_MIN).astype(float), "binary"),
    }
    is_increasing = [name in MONOTONIC_FEATURES for name in get_tabular_feature_names()]
    return {
        name: fit_trees(rows.features, target, objective, config, seed, is_increasing)
        for name, (target, objective) in targets.items()
    }


def predict_with_trees(boosters: Boosters, rows: DelayRows) -> tuple[Floats, Floats]:
    """Return, per row, the mean delay in minutes and the probability of a delay of `LATE_MIN` or more."""
    raw_scores = (booster.predict(rows.features, raw_score=True) for booster in boosters.values())
    return from_tree_sums(rows.inputs, *raw_scores)
