"""Training of the ground hold network on real take-offs.

No public data has the hold itself. The network is fitted so that the later of its hold and the timing network's
take-off has the lowest continuous ranked probability score (CRPS).
"""

import math
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
import torch
from torch import Tensor

from sectorcast.forecast.ground_hold.features import (
    CEILING_RANGE_FT,
    GUST_RANGE_KT,
    VISIBILITY_RANGE_M,
    get_hold_feature_names,
)
from sectorcast.forecast.ground_hold.predict import NETWORK, SCALE_MULTIPLES
from sectorcast.inference.bundle import load_bundle
from sectorcast.utils.arrays import concatenate_records, take_rows, to_float_array
from sectorcast.utils.errors import InputError
from sectorcast.utils.units import BIN_DURATION_S, HOUR_S
from sectorcast_train.backtest.models import load_models
from sectorcast_train.data.archive import Archive
from sectorcast_train.data.periods import GAP_S
from sectorcast_train.export import ExportedNetwork, to_onnx, write_networks
from sectorcast_train.networks.ground_hold import PARAMETER_OFFSETS, GroundHoldNetwork
from sectorcast_train.samples.ground_hold import MAX_DELAY_MIN, HoldRows, sample_hold_rows
from sectorcast_train.training.delay_rows import describe_archives
from sectorcast_train.training.run import Provenance, TrainingRun

SNAPSHOT_COUNT = 440
MIN_ROW_COUNT = 200
# The weight of the squared distance from the prior coefficients, against the sum of the rows' CRPS in minutes.
L2_WEIGHT = 400.0
# The share of each gapless period's rows, at its end, that is held out.
HELD_OUT_SHARE = 0.25
SERVED, BASE, WITHOUT_HOLDS = "served", "base", "without holds"


def train_ground_hold(
    archives: Sequence[Archive],
    output_directory: Path,
    provenance: Provenance,
    effort: float,
    run: TrainingRun,
) -> dict[str, dict[str, float]]:
    """Score a fit on the held-out rows, refit on all rows and write the network. Return held-out scores by method.

    `effort` scales the number of snapshots.
    """
    parts = _build_rows(archives, provenance, effort, run)
    prior = _read_coefficients(provenance.warm_start_directory)
    splits_s = [np.quantile(part.as_of_s, 1 - HELD_OUT_SHARE, method="higher") for part in parts]
    training = [take_rows(part, part.as_of_s < split_s - GAP_S) for part, split_s in zip(parts, splits_s, strict=True)]
    held_out = concatenate_records(
        [take_rows(part, part.as_of_s >= split_s) for part, split_s in zip(parts, splits_s, strict=True)]
    )
    networks = {WITHOUT_HOLDS: None, SERVED: fit_ground_hold(concatenate_records(training), prior)}
    if provenance.warm_start_directory:
        networks[BASE] = GroundHoldNetwork(prior)
    scores = {name: score_ground_hold(network, held_out) for name, network in networks.items()}

    network = fit_ground_hold(concatenate_records(parts), prior)
    record = msgspec.structs.replace(
        provenance.build_record(describe_archives(archives), get_hold_feature_names()),
        validation={f"{name} {key}": round(value, 4) for name in scores for key, value in scores[name].items()},
        details={"coefficients": network.describe_coefficients()},
    )
    examples = [{"features": torch.from_numpy(np.resize(held_out.features, (n, len(prior))))} for n in (9, 1, 257)]
    onnx = to_onnx(network, examples, {"features": {0: "flights"}})
    write_networks(output_directory, {NETWORK: ExportedNetwork(onnx, record)}, provenance.base_directory)
    return scores


def fit_ground_hold(rows: HoldRows, prior: Tensor) -> GroundHoldNetwork:
    """A penalty keeps the coefficients near `prior`. Those of a feature that is always zero stay at it."""
    network = GroundHoldNetwork(prior)
    optimizer = torch.optim.LBFGS(network.parameters(), max_iter=60, line_search_fn="strong_wolfe")
    scorer = _Scorer(rows)

    def compute_loss() -> Tensor:
        optimizer.zero_grad()
        penalty = L2_WEIGHT * (network.coefficients - prior).square().sum()
        loss = (scorer.compute_crps_min(network).sum() + penalty) / max(len(rows.features), 1)
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    return network


def score_ground_hold(network: GroundHoldNetwork | None, rows: HoldRows) -> dict[str, float]:
    """Score the take-off delay in minutes. Without a `network`, no flight is held."""
    scorer = _Scorer(rows)
    with torch.no_grad():
        error_min = scorer.compute_mean_min(network).numpy() - rows.takeoff_delay_min.clip(0, MAX_DELAY_MIN)
        crps_min = scorer.compute_crps_min(network).mean()
    return {"crps": float(crps_min), "rmse": float(np.sqrt(np.mean(error_min**2))), "bias": float(error_min.mean())}


class _Scorer:
    """Integrates over the take-off delay by the midpoint rule, up to `MAX_DELAY_MIN`."""

    def __init__(self, rows: HoldRows) -> None:
        knots_min = np.minimum(rows.scale_min[:, None] * SCALE_MULTIPLES, MAX_DELAY_MIN)
        width_min = np.diff(knots_min)
        actual_cdf = ((knots_min[:, 1:] - rows.takeoff_delay_min[:, None]) / np.maximum(width_min, 1e-9)).clip(0, 1)
        self._features = torch.from_numpy(rows.features)
        self._unheld_cdf = torch.from_numpy(rows.unheld_cdf).float()
        self._width_min = torch.from_numpy(width_min).float()
        self._actual_cdf = torch.from_numpy(actual_cdf).float()

    def compute_crps_min(self, network: GroundHoldNetwork | None) -> Tensor:
        return ((self._compute_cdf(network) - self._actual_cdf).square() * self._width_min).sum(1)

    def compute_mean_min(self, network: GroundHoldNetwork | None) -> Tensor:
        return ((1 - self._compute_cdf(network)) * self._width_min).sum(1)

    def _compute_cdf(self, network: GroundHoldNetwork | None) -> Tensor:
        at_knots = self._unheld_cdf * network(self._features) if network else self._unheld_cdf
        return (at_knots[:, :-1] + at_knots[:, 1:]) / 2


def _build_rows(archives: Sequence[Archive], provenance: Provenance, effort: float, run: TrainingRun) -> list[HoldRows]:
    """Return the rows of each gapless period that has any. The periods get equally many snapshots."""
    rng = np.random.default_rng(provenance.seed)
    [base] = load_models([str(provenance.base_directory)], {}, ())
    periods = [period for archive in archives for period in archive.split_at_gaps()]
    parts = []
    for period in periods:
        times_s = _sample_issue_times_s(period, math.ceil(SNAPSHOT_COUNT * effort / len(periods)), rng)
        tasks = [(block, base, int(rng.integers(2**63))) for block in period.split_into_blocks(times_s)]
        if blocks := [rows for block in run.map_blocks("Held flights", sample_hold_rows, tasks) for rows in block]:
            parts.append(concatenate_records(blocks))
    if (row_count := sum(len(part.features) for part in parts)) < MIN_ROW_COUNT:
        raise InputError(
            f"no usable labels: {row_count} sampled flights have an atot and were under a program or bound for adverse "
            f"weather, and {MIN_ROW_COUNT} are required. Provide --messages, more days or a higher --effort"
        )
    return parts


def _sample_issue_times_s(archive: Archive, count: int, rng: np.random.Generator) -> list[float]:
    """Draw up to `count` times: half during regulations and half after reports of adverse weather, if both occur."""
    source = archive.base_source
    regulated_s = [
        np.arange(
            max(item.start_s - 3 * HOUR_S, item.known_at.timestamp() if item.known_at else 0) + 1,
            item.end_s,
            BIN_DURATION_S,
        )
        for item in source.update_log.regulations
    ]
    reports = source.weather.filter(
        (pl.col("visibility_m") < VISIBILITY_RANGE_M[0])
        | (pl.col("ceiling_ft") < CEILING_RANGE_FT[0])
        | (pl.col("gust_kt") > GUST_RANGE_KT[0])
        | (pl.col("phenomenon") == "thunderstorm")
    )
    start_s, end_s = archive.span_s
    pools = []
    for times_s in (np.concatenate([[], *regulated_s]), to_float_array(reports["start"])):
        times_s = np.unique(times_s // BIN_DURATION_S + 1) * BIN_DURATION_S
        if len(in_span := times_s[(times_s > start_s) & (times_s < end_s - GAP_S)]):
            pools.append(in_span)
    return [time_s for pool in pools for time_s in rng.permutation(pool)[: math.ceil(count / len(pools))].tolist()]


def _read_coefficients(directory: Path | None) -> Tensor:
    """Return zeros where the bundle in `directory` has no coefficient, or if `directory` is None."""
    by_name = load_bundle(directory, "cpu").networks[NETWORK].record.details["coefficients"] if directory else {}
    return torch.tensor([by_name.get(name, [0.0] * len(PARAMETER_OFFSETS)) for name in get_hold_feature_names()])
