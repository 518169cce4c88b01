"""Fit of the weights that route choice gives to the earlier tracks of a city pair.

The loss is the energy score of the weighted tracks under `compute_path_distances_nm`, times the pair's length. It is
proportional to the expected Brier score of sector crossings under randomly placed boundaries, and needs no airspace.
"""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl
import torch
from scipy.optimize import minimize
from scipy.special import softmax

from sectorcast.engine.routes.variants import compute_path_distances_nm, get_route_variants
from sectorcast.forecast.route_choice.path_weights import NETWORK, PATH_FEATURES, iter_analog_rows
from sectorcast.inference.bundle import load_bundle
from sectorcast.utils.arrays import Floats, to_float_array
from sectorcast.utils.errors import InputError
from sectorcast.utils.units import DAY_S, HOUR_S, to_datetime
from sectorcast_train.export import ExportedNetwork, to_onnx
from sectorcast_train.samples.routes import RouteSource
from sectorcast_train.training.routes import VALIDATION_SHARE
from sectorcast_train.training.run import Provenance
from sectorcast_train.workers import Workers

# Each day has one issue time, which moves by this many hours from day to day. It covers the next 24 hours.
ISSUE_SHIFT_HOURS = 7
# The penalty on the squared distance from the initial coefficients, in units of one flight's mean loss.
RIDGE_PENALTY = 0.5
MAX_ITERATIONS = 60


class PathGroup(NamedTuple):
    """The flights of one pair that are forecast at one issue time. Distances are multiplied by the pair's length."""

    as_of_s: float
    # [flights, analogs, features].
    features: Floats
    # [flights, analogs] and [analogs, analogs].
    flown_distances: Floats
    analog_distances: Floats


class PathUtility(torch.nn.Module):
    coefficients: torch.Tensor

    def __init__(self, coefficients: Floats) -> None:
        super().__init__()
        self.register_buffer("coefficients", torch.tensor(coefficients, dtype=torch.float32))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """Map features of shape (rows, features) to one utility per row."""
        return (features * self.coefficients).sum(-1)


def build_path_groups(sources: Sequence[RouteSource], workers: Workers) -> list[PathGroup]:
    tasks = []
    for source in sources:
        shared_source = workers.broadcast(source)
        for day_s in source.list_days_s(-np.inf, np.inf):
            tasks.append((shared_source, day_s + day_s // DAY_S * ISSUE_SHIFT_HOURS % 24 * HOUR_S))
    groups = [group for day in workers.map(_build_groups, tasks, "Flown paths", len(tasks)) for group in day]
    if not groups:
        raise InputError(
            f"no flight follows two tracks on its city pair (days with routes: {len(tasks)}); "
            "provide several days of flights that have a track and no route",
            "flights",
        )
    return groups


def train_paths(groups: Sequence[PathGroup], trained_on: str, provenance: Provenance) -> ExportedNetwork:
    """Fit on all days and export. The record holds the metrics of a separate fit that holds out the last days."""
    initial = np.zeros(len(PATH_FEATURES))
    if directory := provenance.warm_start_directory:
        base = load_bundle(directory, "cpu").get_network(NETWORK, PATH_FEATURES).record.details["coefficients"]
        initial = np.array([base.get(name, 0.0) for name in PATH_FEATURES])
    split_s = np.quantile([group.as_of_s for group in groups], 1 - VALIDATION_SHARE)
    metrics = {}
    if held_out := [group for group in groups if group.as_of_s > split_s]:
        earlier = [group for group in groups if group.as_of_s <= split_s]
        equal_weight_loss = compute_loss(np.zeros_like(initial), held_out)[0] or 1.0
        candidates = {"relative_loss": fit_coefficients(earlier, initial)}
        if directory:
            candidates["base_relative_loss"] = initial
        for name, candidate in candidates.items():
            metrics[name] = round(compute_loss(candidate, held_out)[0] / equal_weight_loss, 4)
    coefficients = fit_coefficients(groups, initial).round(4)
    details = {"coefficients": dict(zip(PATH_FEATURES, coefficients.tolist(), strict=True))}
    record = provenance.build_record(trained_on, PATH_FEATURES)
    examples = [{"features": torch.randn(row_count, len(PATH_FEATURES))} for row_count in (8, 1, 257)]
    onnx = to_onnx(PathUtility(coefficients), examples, {"features": {0: "analogs"}})
    return ExportedNetwork(onnx, msgspec.structs.replace(record, validation=metrics, details=details))


def fit_coefficients(groups: Sequence[PathGroup], initial: Floats) -> Floats:
    flight_count = sum(len(group.features) for group in groups)
    initial_loss = compute_loss(initial, groups)[0] or 1.0

    def compute_objective(coefficients: Floats) -> tuple[float, Floats]:
        loss, gradient = compute_loss(coefficients, groups)
        change = coefficients - initial
        penalty = RIDGE_PENALTY / flight_count
        return loss / initial_loss + penalty * float(change @ change), gradient / initial_loss + 2 * penalty * change

    options = {"maxiter": MAX_ITERATIONS, "ftol": 1e-6}
    coefficients: Floats = minimize(compute_objective, initial, jac=True, method="L-BFGS-B", options=options).x
    return coefficients


def compute_loss(coefficients: Floats, groups: Sequence[PathGroup]) -> tuple[float, Floats]:
    """Return the summed energy score and its gradient."""
    loss = 0.0
    gradient = np.zeros(len(coefficients))
    for _, features, flown_distances, analog_distances in groups:
        weights = softmax(features @ coefficients.astype(np.float32), axis=1)
        spread = weights @ analog_distances
        loss += float((weights * (flown_distances - spread / 2)).sum())
        slope = flown_distances - spread
        utility_gradient = weights * (slope - (weights * slope).sum(axis=1, keepdims=True))
        gradient += utility_gradient.ravel() @ features.reshape(-1, len(coefficients))
    return loss, gradient


def _build_groups(source: RouteSource, as_of_s: float) -> list[PathGroup]:
    catalogue = source.catalogue.select_known_before(as_of_s)
    is_next_day = pl.col("departure").is_between(to_datetime(as_of_s), to_datetime(as_of_s + DAY_S), closed="left")
    flights = source.catalogue.choices.filter(is_next_day, "tracked")
    flights = flights.join(source.catalogue.unique_paths, "way", maintain_order="left")
    variants = get_route_variants(catalogue)
    pair = catalogue.find_pair_indices(flights["pair"])
    shapes_nm, direct_nm = catalogue.compute_shapes(flights)
    groups = []
    for rows in iter_analog_rows(variants, flights, pair, to_float_array(flights["departure"]), as_of_s):
        for pair_index in np.unique(pair[rows.flight]).tolist():
            is_in_pair = pair[rows.flight] == pair_index
            analog_shapes_nm = variants.shapes_nm[slice(*variants.analog_offsets[pair_index : pair_index + 2])]
            if len(analog_shapes_nm) > 1:
                flight = rows.flight[is_in_pair][:: len(analog_shapes_nm)]
                distances = (
                    (compute_path_distances_nm(shapes, analog_shapes_nm) * direct_nm[flight[0]]).astype(np.float32)
                    for shapes in (shapes_nm[flight], analog_shapes_nm)
                )
                features = rows.features[is_in_pair].reshape(len(flight), len(analog_shapes_nm), -1)
                groups.append(PathGroup(as_of_s, features, *distances))
    return groups
