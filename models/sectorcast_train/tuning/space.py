"""Conversion between hyperparameter values and points in the hypercube [-1, 1]^n."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from optuna.distributions import FloatDistribution, IntDistribution

from sectorcast.utils.arrays import Floats

Range = FloatDistribution | IntDistribution
# Both are keyed by a setting's dotted path in the training config, such as `delay.sizes.hidden`.
SearchSpace = Mapping[str, Range]
Parameters = Mapping[str, float]


def encode_parameters(parameters: Parameters, space: SearchSpace) -> Floats:
    """Return the point with one coordinate per parameter, in the order of `space`."""

    def encode_value(value: float, distribution: Range) -> float:
        low, high = _get_scaled_bounds(distribution)
        scaled = np.log(value) if distribution.log else value
        return float(2 * (scaled - low) / (high - low) - 1)

    return np.array([encode_value(parameters[name], distribution) for name, distribution in space.items()])


def decode_point(point: Floats, space: SearchSpace) -> dict[str, float]:
    """Invert `encode_parameters`. Coordinates outside [-1, 1] are clipped."""
    parameters = {}
    for coordinate, (name, distribution) in zip(point, space.items(), strict=True):
        scaled = np.interp(coordinate, (-1, 1), _get_scaled_bounds(distribution))
        value = float(np.clip(np.exp(scaled) if distribution.log else scaled, distribution.low, distribution.high))
        parameters[name] = round(value) if isinstance(distribution, IntDistribution) else value
    return parameters


def nest_parameters(parameters: Parameters) -> dict[str, Any]:
    """Convert dotted names to nested tables, as in a TOML config."""
    tables: dict[str, Any] = {}
    for name, value in parameters.items():
        *table_names, key = name.split(".")
        table = tables
        for table_name in table_names:
            table = table.setdefault(table_name, {})
        table[key] = value
    return tables


def _get_scaled_bounds(distribution: Range) -> Floats:
    # Integer ranges are widened by 0.5, so that the end values get rounding intervals as wide as the others.
    margin = 0.5 if isinstance(distribution, IntDistribution) else 0.0
    bounds = np.array([distribution.low - margin, distribution.high + margin])
    return np.log(bounds) if distribution.log else bounds
