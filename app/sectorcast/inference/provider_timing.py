"""Timing of one network on the CPU and on CUDA, over input shapes that change as they do in service."""

import statistics
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Inputs = Mapping[str, NDArray[Any]]

# Flights or sectors per run. Each round adds its index, so that no shape is timed twice.
ROW_COUNTS = (30, 100, 300, 1000)
ROUND_COUNT = 3
# A smaller gain is within the measurement's noise, and does not justify the GPU's memory.
MAX_CUDA_TIME_RATIO = 0.9
OUTPUT_TOLERANCE = 1e-3


class ProviderTimings(NamedTuple):
    """The median over the rounds of the total time for `ROW_COUNTS`."""

    cpu_s: float
    cuda_s: float

    @property
    def is_cuda_faster(self) -> bool:
        return self.cuda_s < MAX_CUDA_TIME_RATIO * self.cpu_s


def take_sample_row(inputs: Inputs) -> Inputs | None:
    """Copy the first row of each input, or return None if there are no rows.

    Integer inputs are indices, which may refer to other rows, so they are set to zero.
    """
    if not all(len(array) for array in inputs.values()):
        return None
    return {
        name: np.zeros_like(array[:1]) if array.dtype.kind == "i" else array[:1].copy()
        for name, array in inputs.items()
    }


def time_providers(cpu_session: Any, cuda_session: Any, sample_row: Inputs) -> ProviderTimings:
    """Time two `onnxruntime.InferenceSession`s of one network. Raises `ValueError` if their outputs differ."""
    # Not timed: the first run loads kernels and grows the memory arena.
    largest = _repeat_row(sample_row, max(ROW_COUNTS) + ROUND_COUNT)
    for expected, actual in zip(cpu_session.run(None, largest), cuda_session.run(None, largest), strict=True):
        if not np.allclose(actual, expected, rtol=OUTPUT_TOLERANCE, atol=OUTPUT_TOLERANCE, equal_nan=True):
            raise ValueError(f"CUDA's outputs differ from the CPU's by up to {np.abs(actual - expected).max():.3g}")
    cpu_times_s = []
    cuda_times_s = []
    for round_index in range(ROUND_COUNT):
        batches = [_repeat_row(sample_row, row_count + round_index) for row_count in ROW_COUNTS]
        cpu_times_s.append(_time_batches_s(cpu_session, batches))
        cuda_times_s.append(_time_batches_s(cuda_session, batches))
    return ProviderTimings(statistics.median(cpu_times_s), statistics.median(cuda_times_s))


def _repeat_row(sample_row: Inputs, row_count: int) -> Inputs:
    return {name: np.repeat(array, row_count, axis=0) for name, array in sample_row.items()}


def _time_batches_s(session: Any, batches: list[Inputs]) -> float:
    start_s = time.perf_counter()
    for batch in batches:
        session.run(None, batch)
    return time.perf_counter() - start_s
