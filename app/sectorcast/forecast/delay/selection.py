"""The route alternatives of the requested flights, and their mixture per flight."""

import numpy as np

from sectorcast.forecast.common.context import ForecastContext
from sectorcast.utils.arrays import Floats, Ints
from sectorcast.utils.distributions import mix_quantiles


class AlternativeSelection:
    """`alternatives` are rows of `context.alternatives`, grouped by flight in the order of the distinct `rows`."""

    def __init__(self, context: ForecastContext, rows: Ints) -> None:
        output_row_by_flight = np.full(len(context.flights), -1)
        output_row_by_flight[rows] = np.arange(len(rows))
        output_row = output_row_by_flight[context.alternatives.flight]
        alternatives = np.flatnonzero(output_row >= 0)
        self.alternatives = alternatives[np.argsort(output_row[alternatives], kind="stable")]
        self._output_row = output_row[self.alternatives]
        self._probability = context.alternatives.probability[self.alternatives]
        self.flight_starts = np.flatnonzero(np.diff(self._output_row, prepend=-1))

    def average(self, by_alternative: Floats) -> Floats:
        return np.add.reduceat((by_alternative.T * self._probability).T, self.flight_starts)

    def mix_quantiles(self, samples: Floats) -> Floats:
        """`samples` has a row of equally likely values per alternative."""
        return mix_quantiles(samples, self._probability, self.flight_starts)

    def find_largest_contributions(self, by_alternative: Floats) -> Ints:
        """Return, per flight, the index into `alternatives` of the one that adds most to the average."""
        return np.lexsort((-self._probability * by_alternative, self._output_row))[self.flight_starts]
