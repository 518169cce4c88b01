"""The interface of an array cache, and its keys."""

import hashlib
from collections.abc import Callable
from typing import Any, Protocol

from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


class Cache(Protocol):
    def get_or_compute(self, key: str, compute: Callable[[], Arrays]) -> Arrays:
        """Return the cached arrays, or those from `compute`. They are shared with other callers, and read-only."""


def build_cache_key(name: str, version: int, *dependencies: object) -> str:
    """Hash the `repr` of everything that a value depends on. Increment `version` when its algorithm changes."""
    return f"{name}:{version}:{hashlib.sha256(repr(dependencies).encode()).hexdigest()[:32]}"
