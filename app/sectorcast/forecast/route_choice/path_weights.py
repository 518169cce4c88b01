"""The share of each route variant for a flight: the summed weights of the analogs that the variant stands for.

The weights are a softmax over a learned linear function of `PATH_FEATURES`. None of these names a location.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from sectorcast.domain.airports import get_airports
from sectorcast.engine.routes.variants import RouteVariants
from sectorcast.engine.trajectory.geodesy import to_unit_vectors
from sectorcast.forecast.route_choice.persistence import compute_regression_terms, estimate_persistence
from sectorcast.forecast.trajectories.predict import TrajectoryModel
from sectorcast.inference.bundle import Bundle, Network
from sectorcast.utils.arrays import Floats, Ints, compute_offsets, expand_ranges, get_null_mask, to_float_array
from sectorcast.utils.cancellation import raise_if_cancelled
from sectorcast.utils.units import DAY_S, EARTH_RADIUS_NM

NETWORK = "paths"
# Winds and weather shift the tracks of similar airport pairs together. A drift is the weighted mean anomaly of recent
# flights. By name, the decay constants of the weights: in the pair separation, and in days.
_DRIFT_KERNELS = {
    "drift_wide_hours": (0.4, 0.15),
    "drift_near_hours": (0.12, 0.25),
    "drift_day": (0.25, 0.4),
    "drift_days": (0.25, 1.5),
}
PATH_FEATURES = (
    "log_age",
    "same_airline",
    "same_airline_by_count",
    "same_airline_by_share",
    "same_callsign",
    "same_time_of_day",
    "anomaly",
    *_DRIFT_KERNELS,
    "drift_wide_hours_by_lead",
)
# Pairs with a larger separation do not affect each other.
MAX_SEPARATION = 1.0
_MAX_DRIFT_FEATURE = 3.0
_DRIFT_DECAY_DAYS = 2.0
_MIN_AGE_DAYS = 0.25
_MIN_AIRLINE_SHARE = 0.01
_TYPICAL_ANALOG_COUNT = 50
_TIME_OF_DAY_CONCENTRATION = 4.0
_FLIGHTS_PER_BATCH = 1000


class PathModel(NamedTuple):
    network: Network
    # See `TrajectoryPriors`.
    lateral_spread_nm: tuple[float, ...]

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> PathModel:
        priors = TrajectoryModel.from_bundle(bundle).priors
        return cls(bundle.get_network(NETWORK, PATH_FEATURES), priors.lateral_spread_nm)


class AnalogRows(NamedTuple):
    """One row per flight and analog of its pair, contiguous by flight."""

    flight: Ints
    analog: Ints
    features: Floats


def compute_pair_separations(pairs: pl.DataFrame, other_pairs: pl.DataFrame) -> Floats:
    """Return [pairs, other pairs]: the distance between their `adep` plus that between their `ades`, as a fraction of
    the first pair's length. Distances are chords.
    """
    airports = get_airports()

    def locate_airports(codes: pl.Series) -> Floats:
        indices = airports.find_indices(codes)
        return to_unit_vectors(airports.lat[indices], airports.lon[indices])

    origins, destinations = locate_airports(pairs["adep"]), locate_airports(pairs["ades"])
    separations = np.zeros((len(pairs), len(other_pairs)))
    for ends, name in ((origins, "adep"), (destinations, "ades")):
        separations += np.sqrt(np.maximum(2 - 2 * ends @ locate_airports(other_pairs[name]).T, 0))
    lengths = np.linalg.norm(origins - destinations, axis=1, keepdims=True)
    return separations / np.maximum(lengths, 1 / EARTH_RADIUS_NM)


def iter_analog_rows(
    variants: RouteVariants, flights: pl.DataFrame, pair: Ints, departure_s: Floats, as_of_s: float
) -> Iterator[AnalogRows]:
    """Yield batches for the flights that have analogs. `pair` is each flight's index in the catalogue, or -1."""
    analog_counts = np.append(np.diff(variants.analog_offsets), 0)[pair]
    rows = np.flatnonzero(analog_counts)
    if not len(rows):
        return
    rows = rows[np.argsort(pair[rows], kind="stable")]
    analogs = variants.analogs
    analog_day = to_float_array(analogs["departure"]) / DAY_S
    anomaly_size = np.sqrt((variants.anomalies**2).mean(axis=1))
    drifts, persistence = _compute_regional_features(variants, np.unique(pair[rows]), as_of_s)
    lead_days = np.maximum(departure_s - as_of_s, 0) / DAY_S
    keys = {name: (_hash_names(flights[name]), analogs[name].hash().to_numpy()) for name in ("airline", "callsign")}
    for start in range(0, len(rows), _FLIGHTS_PER_BATCH):
        raise_if_cancelled()
        batch = rows[start : start + _FLIGHTS_PER_BATCH]
        index, analog = expand_ranges(variants.analog_offsets[pair[batch]], analog_counts[batch])
        flight = batch[index]
        age_days = np.maximum(departure_s[flight] / DAY_S - analog_day[analog], 0)
        drift_scale = np.exp(-lead_days / _DRIFT_DECAY_DAYS)[flight] * persistence[pair[flight]]
        columns = {f"same_{name}": own[flight] == other[analog] for name, (own, other) in keys.items()}
        columns |= {name: alignment[analog] * drift_scale for name, alignment in drifts.items()}
        airline_share = np.bincount(index, columns["same_airline"]) / analog_counts[batch]
        columns |= {
            "log_age": np.log(age_days + _MIN_AGE_DAYS) * persistence[pair[flight]],
            "same_airline_by_share": columns["same_airline"] * np.log(airline_share + _MIN_AIRLINE_SHARE)[index],
            "same_airline_by_count": columns["same_airline"] * np.log(analog_counts[flight] / _TYPICAL_ANALOG_COUNT),
            "same_time_of_day": np.exp(_TIME_OF_DAY_CONCENTRATION * (np.cos(2 * np.pi * age_days) - 1)),
            "anomaly": anomaly_size[analog],
            "drift_wide_hours_by_lead": columns["drift_wide_hours"] * np.minimum(lead_days, 1)[flight],
        }
        yield AnalogRows(flight, analog, np.stack([columns[name] for name in PATH_FEATURES], axis=1, dtype=np.float32))


def compute_variant_shares(
    variants: RouteVariants, batches: Iterator[AnalogRows], network: Network, route_counts: Ints, pair: Ints
) -> Floats:
    """Return a share per flight and route, where flight `i` has `route_counts[i]` routes that start with its pair's."""
    option_offsets = compute_offsets(route_counts)
    shares = np.zeros(option_offsets[-1])
    for flight, analog, features in batches:
        utility = network.run(features=features)[0].astype(float)
        starts = np.flatnonzero(np.diff(flight, prepend=-1))
        counts = np.diff(starts, append=len(flight))
        weight = np.exp(utility - np.repeat(np.maximum.reduceat(utility, starts), counts))
        weight /= np.repeat(np.add.reduceat(weight, starts), counts)
        option = option_offsets[flight] + variants.analog_route[analog] - variants.route_offsets[pair[flight]]
        np.add.at(shares, option, weight)
    return shares


def _hash_names(names: pl.Series) -> Ints:
    """A missing name equals no other."""
    return np.where(get_null_mask(names), np.uint64(0), names.hash().to_numpy())


def _compute_regional_features(
    variants: RouteVariants, pairs: Ints, as_of_s: float
) -> tuple[dict[str, Floats], Floats]:
    """Return what is pooled over the pairs within `MAX_SEPARATION`. Only the elements for `pairs` are set.

    First, by kernel and per analog, the mean product of its anomaly and its pair's current drift. Second, the
    persistence per pair.
    """
    offsets = variants.analog_offsets
    starts = offsets[:-1][np.diff(offsets) > 0]
    age_days = np.maximum(as_of_s - to_float_array(variants.analogs["departure"]), 0) / DAY_S
    # The last column sums the weights.
    anomalies_and_one = np.column_stack([variants.anomalies, np.ones(len(age_days))])
    pair_sums = {
        name: np.add.reduceat(anomalies_and_one * np.exp(-age_days / decay_days)[:, None], starts)
        for name, (_, decay_days) in _DRIFT_KERNELS.items()
    }
    regression_sums = np.add.reduceat(compute_regression_terms(variants, as_of_s), starts)
    persistence = np.zeros(len(offsets) - 1)
    alignments: dict[str, Floats] = {name: np.zeros(len(age_days)) for name in _DRIFT_KERNELS}
    for start in range(0, len(pairs), _FLIGHTS_PER_BATCH):
        batch = pairs[start : start + _FLIGHTS_PER_BATCH]
        separations = compute_pair_separations(variants.analogs[offsets[batch]], variants.analogs[starts])
        is_near = separations <= MAX_SEPARATION
        persistence[batch] = estimate_persistence(is_near.astype(float) @ regression_sums)
        index, analog = expand_ranges(offsets[batch], np.diff(offsets)[batch])
        for name, (decay_separation, _) in _DRIFT_KERNELS.items():
            sums = np.where(is_near, np.exp(-separations / decay_separation), 0) @ pair_sums[name]
            # One flight without an anomaly shrinks the drift towards zero.
            drift = sums[:, :-1] / (sums[:, -1:] + 1)
            alignment = (variants.anomalies[analog] * drift[index]).mean(axis=1)
            alignments[name][analog] = alignment.clip(-_MAX_DRIFT_FEATURE, _MAX_DRIFT_FEATURE)
    return alignments, persistence
