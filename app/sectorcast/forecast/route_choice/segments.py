"""The segments of flights, each of which has its own route choice coefficients."""

import msgspec
import numpy as np
import polars as pl

from sectorcast.utils.arrays import Floats, Ints


class Segments(msgspec.Struct, frozen=True):
    """The product of airline classes and classes of local arrival time. An unlisted airline is in class 0."""

    airline_classes: dict[str, int]
    # The centre of each arrival time class.
    arrival_hours: tuple[float, ...]

    def __len__(self) -> int:
        return (max(self.airline_classes.values(), default=0) + 1) * len(self.arrival_hours)

    def get_indices(self, airline: pl.Series, arrival_hour: Floats) -> Ints:
        """Return each flight's segment. `arrival_hour` is local solar time."""
        distance_h = np.abs((arrival_hour[:, None] - np.array(self.arrival_hours) + 12) % 24 - 12)
        time_class: Ints = distance_h.argmin(axis=1)
        if not self.airline_classes:
            return time_class
        airline_class = airline.replace_strict(self.airline_classes, default=0, return_dtype=pl.Int64).to_numpy()
        return airline_class * len(self.arrival_hours) + time_class
