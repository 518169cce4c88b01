"""Hierarchical fit of the route-choice logit: pooled, then per arrival time class, then per airline class within it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl
import torch
from sklearn.cluster import KMeans

from sectorcast.forecast.route_choice.features import COST_FEATURES, HISTORY_FEATURES, ROUTE_FEATURES
from sectorcast.forecast.route_choice.predict import NETWORK
from sectorcast.forecast.route_choice.segments import Segments
from sectorcast.inference.bundle import load_bundle
from sectorcast.utils.arrays import Bools, Floats, Ints
from sectorcast_train.config import RoutesConfig
from sectorcast_train.export import ExportedNetwork, to_onnx
from sectorcast_train.networks.route_logit import Gaussian, RouteLogit, fit_logit
from sectorcast_train.samples.choices import ChoiceData
from sectorcast_train.samples.routes import RouteRows
from sectorcast_train.training.run import Provenance

MIN_FLIGHTS_PER_AIRLINE = 50
VALIDATION_SHARE = 0.3
RECENCY_SOURCE = "half-lives of choice history selected on Houston to Boston, January to June 2013"
# A coefficient is reported as assumed, not learned, if its standard error exceeds this share of the prior's.
UNINFORMED_ERROR_RATIO = 0.9
COEFFICIENT_SIGNS = np.array([-1.0] * len(COST_FEATURES) + [1.0] * len(HISTORY_FEATURES))
# Prior means and standard deviations. They matter only for features that do not vary, such as storms without radar.
COEFFICIENT_PRIORS = {
    "length_100nm": (-1.0, 1.0),
    "inefficiency_10pct": (-0.3, 0.5),
    "flying_10min": (-0.7, 0.5),
    "charges_100eur": (-0.5, 1.0),
    "sectors": (0.0, 0.2),
    "p_regulated": (-0.5, 1.0),
    "regulations_met": (-0.5, 0.5),
    "zero_rates_met": (-3.0, 1.0),
    "storm_100nm": (-1.5, 1.0),
    "log_share": (1.0, 0.3),
    # Effectively fixed: the feature is already scaled per airport pair, and training traffic with stable route shares
    # would drive this coefficient to zero for all pairs.
    "log_recent_lift": (1.0, 0.001),
    "log_airline_lift": (1.0, 0.3),
    "log_callsign_lift": (1.0, 0.3),
}


@dataclass(frozen=True)
class RouteModel:
    pooled: Gaussian
    segments: Segments
    by_segment: list[Gaussian]
    flights_by_segment: Ints

    @property
    def coefficients(self) -> Floats:
        """Shape (segments, features)."""
        return np.array([posterior.mean for posterior in self.by_segment])


def train_routes(rows: RouteRows, trained_on: str, provenance: Provenance, config: RoutesConfig) -> ExportedNetwork:
    """Fit on all days and export. The record holds the metrics of a separate fit that holds out the last days."""
    prior_mean = read_pooled_coefficients(provenance.warm_start_directory)
    model = fit_routes(rows, config, provenance.seed, prior_mean)
    record = msgspec.structs.replace(
        provenance.build_record(f"{trained_on}; {RECENCY_SOURCE}", ROUTE_FEATURES),
        validation=validate_routes(rows, config, provenance.seed, prior_mean),
        details=_build_details(model),
    )
    return ExportedNetwork(export_routes(model.coefficients), record)


def read_pooled_coefficients(directory: Path | None) -> Floats | None:
    """Read the pooled coefficients of the bundle in `directory`, or return None if `directory` is None."""
    if directory is None:
        return None
    details = load_bundle(directory, "cpu").get_network(NETWORK, ROUTE_FEATURES).record.details
    return np.array([details["coefficients"][name]["estimate"] for name in ROUTE_FEATURES])


def fit_routes(rows: RouteRows, config: RoutesConfig, seed: int = 0, prior_mean: Floats | None = None) -> RouteModel:
    """Fit all segments. `prior_mean`, one value per route feature, replaces the means in `COEFFICIENT_PRIORS`."""
    choices = rows.choices
    airline = rows.flights["airline"]
    arrival_hour = rows.flights["arrival_hour"].to_numpy()
    default_mean, deviation = np.array([COEFFICIENT_PRIORS[name] for name in ROUTE_FEATURES]).T
    prior = Gaussian(default_mean if prior_mean is None else prior_mean, np.diag(deviation**-2.0))
    pooled = fit_logit(choices, prior, COEFFICIENT_SIGNS)
    # The precision of the prior plus the information of `shrinkage_flights` average flights.
    information_share = min(1, config.shrinkage_flights / len(choices))
    shrinkage_precision = prior.precision + (pooled.precision - prior.precision) * information_share
    segments = Segments(
        _cluster_airlines(choices, airline, Gaussian(pooled.mean, shrinkage_precision), config.airline_classes, seed),
        _cluster_arrival_hours(arrival_hour, config.arrival_classes, seed),
    )

    def fit_segment(parent: Gaussian, is_member: Bools) -> Gaussian:
        members = choices.take_flights(np.flatnonzero(is_member))
        return fit_logit(members, Gaussian(parent.mean, shrinkage_precision), COEFFICIENT_SIGNS)

    # The first `hour_count` segments pool all airlines, and are the parents of the remaining segments.
    segment = segments.get_indices(airline, arrival_hour)
    hour_count = len(segments.arrival_hours)
    posteriors = [fit_segment(pooled, segment % hour_count == index) for index in range(hour_count)]
    for index in range(hour_count, len(segments)):
        posteriors.append(fit_segment(posteriors[index % hour_count], segment == index))
    flight_counts = np.bincount(segment, minlength=len(segments))
    flight_counts[:hour_count] = np.bincount(segment % hour_count, minlength=hour_count)
    return RouteModel(pooled, segments, posteriors, flight_counts)


def export_routes(coefficients: Floats) -> bytes:
    """Export a logit with `coefficients` of shape (segments, features) to ONNX."""
    generator = torch.Generator().manual_seed(0)
    examples = [
        {
            "features": torch.randn(flight_count, route_count, coefficients.shape[1], generator=generator),
            "is_open": torch.rand(flight_count, route_count, generator=generator) < 0.8,
            "segment": torch.randint(len(coefficients), (flight_count,), generator=generator),
        }
        for flight_count, route_count in ((8, 5), (1, 1), (3, 257), (257, 3))
    ]
    option_axes = {0: "flights", 1: "routes"}
    dynamic_axes = {"features": option_axes, "is_open": option_axes, "segment": {0: "flights"}}
    return to_onnx(RouteLogit(coefficients), examples, dynamic_axes)


def _cluster_airlines(
    choices: ChoiceData, airline: pl.Series, prior: Gaussian, class_count: int, seed: int
) -> dict[str, int]:
    """Assign classes, from 1, by k-means on per-airline coefficients, scaled by their effect on the choices."""
    counts = airline.drop_nulls().value_counts().filter(pl.col("count") >= MIN_FLIGHTS_PER_AIRLINE).sort(airline.name)
    if min(class_count, len(counts)) < 2:
        return {}
    names = counts[airline.name].to_list()
    coefficients = [
        fit_logit(choices.take_flights((airline == name).arg_true().to_numpy()), prior, COEFFICIENT_SIGNS).mean
        for name in names
    ]
    scaled = np.array(coefficients) @ np.linalg.cholesky(prior.precision)
    labels = _fit_k_means(scaled, class_count, seed, counts["count"].to_numpy()).labels_
    return dict(zip(names, (labels + 1).tolist(), strict=True))


def _cluster_arrival_hours(arrival_hour: Floats, class_count: int, seed: int) -> tuple[float, ...]:
    """Return sorted cluster centres in hours, by k-means on the unit circle so that times wrap at midnight."""
    angle = arrival_hour.round(1) * np.pi / 12
    centres = _fit_k_means(np.column_stack([np.sin(angle), np.cos(angle)]), class_count, seed).cluster_centers_
    return tuple(sorted((np.arctan2(*centres.T) * 12 / np.pi % 24).round(2).tolist()))


def _fit_k_means(points: Floats, max_clusters: int, seed: int, weights: Ints | None = None) -> KMeans:
    cluster_count = min(max_clusters, len(np.unique(points.round(9), axis=0)))
    return KMeans(cluster_count, n_init=4, random_state=seed).fit(points, sample_weight=weights)


def validate_routes(rows: RouteRows, config: RoutesConfig, seed: int, prior_mean: Floats | None) -> dict[str, float]:
    """Fit on the earlier days and return log losses on the later ones, or nothing if no day can be held out."""
    day_s = rows.flights["day_s"].to_numpy()
    is_held_out = day_s > np.quantile(day_s, 1 - VALIDATION_SHARE)
    if not is_held_out.any():
        return {}
    training, held_out = (
        RouteRows(rows.choices.take_flights(np.flatnonzero(mask)), rows.flights.filter(mask))
        for mask in (~is_held_out, is_held_out)
    )
    model = fit_routes(training, config, seed, prior_mean)
    segment = model.segments.get_indices(held_out.flights["airline"], held_out.flights["arrival_hour"].to_numpy())
    coefficients_by_metric = {
        "log_loss": model.coefficients[segment],
        "pooled_log_loss": model.pooled.mean,
        "share_log_loss": (np.array(ROUTE_FEATURES) == "log_share").astype(float),
    }
    if prior_mean is not None:
        coefficients_by_metric["base_log_loss"] = prior_mean
    metrics: dict[str, float] = {"flights": len(held_out.choices)}
    for name, coefficients in coefficients_by_metric.items():
        log_probabilities = held_out.choices.compute_log_probabilities(coefficients)
        metrics[name] = round(float(-log_probabilities[held_out.choices.is_chosen].mean()), 4)
    return metrics


def _describe_coefficients(posterior: Gaussian) -> dict[str, dict[str, float]]:
    means = posterior.mean.round(4).tolist()
    errors = posterior.standard_errors.round(4).tolist()
    return {
        name: {"estimate": mean, "standard_error": error}
        for name, mean, error in zip(ROUTE_FEATURES, means, errors, strict=True)
    }


def _build_details(model: RouteModel) -> dict[str, Any]:
    hours = model.segments.arrival_hours
    return {
        "segments": msgspec.to_builtins(model.segments),
        "coefficients": _describe_coefficients(model.pooled),
        "assumed": [
            name
            for name, error in zip(ROUTE_FEATURES, model.pooled.standard_errors, strict=True)
            if error > UNINFORMED_ERROR_RATIO * COEFFICIENT_PRIORS[name][1]
        ],
        "by_segment": [
            {
                "airline_class": index // len(hours),
                "arrival_hour": hours[index % len(hours)],
                "flights": int(model.flights_by_segment[index]),
                "coefficients": _describe_coefficients(posterior),
            }
            for index, posterior in enumerate(model.by_segment)
        ],
    }
