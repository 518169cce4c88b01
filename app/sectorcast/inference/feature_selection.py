"""Selection of a network's input columns by name, so that a model keeps working after features are added.

A feature named `<input>.<column>` is a column on the last axis of the ONNX input `<input>`. A name without a dot is a
column of the input `features`.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from numpy.typing import NDArray

_DEFAULT_INPUT = "features"


class FeatureSelection:
    """Maps inputs with the columns `built_names` to inputs with the columns `required_names`, a subset of them."""

    def __init__(self, built_names: Sequence[str], required_names: Sequence[str]) -> None:
        built = group_by_input(built_names)
        required = group_by_input(required_names)
        self._unused_inputs = built.keys() - required.keys()
        self._column_indices = {
            input_name: [built[input_name].index(name) for name in names]
            for input_name, names in required.items()
            if names != built[input_name]
        }

    def select_columns(self, inputs: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """Inputs whose columns already match, or that have no named columns, are passed on without a copy."""
        selected = {name: array for name, array in inputs.items() if name not in self._unused_inputs}
        for name, indices in self._column_indices.items():
            selected[name] = inputs[name].take(indices, axis=-1)
        return selected


get_feature_selection = lru_cache(maxsize=64)(FeatureSelection)


def group_by_input(feature_names: Sequence[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name in feature_names:
        input_name = name.partition(".")[0] if "." in name else _DEFAULT_INPUT
        groups.setdefault(input_name, []).append(name)
    return groups
