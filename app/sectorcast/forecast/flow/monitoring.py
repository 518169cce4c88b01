"""Comparing forecast counts with the limits of a sector plan."""

from typing import NamedTuple

import numpy as np

from sectorcast.engine.sectors.limits import SectorLimits
from sectorcast.forecast.flow.count_forecast import CountForecast, SectorCounts
from sectorcast.utils.arrays import Floats, Ints

# Keeps the scale of an hour positive when none of its entries count.
_MIN_VARIANCE_SHARE = 0.05


class Overload(NamedTuple):
    """One kind of overload, per sector and first bin. `probability` is NaN without a limit."""

    probability: Floats
    duration_bins: Ints | int


class Monitoring(NamedTuple):
    """What a sector plan changes in the comparison of counts and limits. Arrays have shape (sectors, bins)."""

    limits: SectorLimits
    # The fraction of the entries in the hour from each bin that count against that bin's capacity.
    hour_share: Floats
    # For how many bins of that hour the sector stays open under this capacity or a lower one.
    hour_bins: Ints
    p_over_sustained: Floats

    @classmethod
    def from_counts(cls, limits: SectorLimits, counts: SectorCounts, bin_count: int) -> Monitoring:
        """`limits` and `counts` have `count_look_ahead_bins` more bins than the `bin_count` of the result."""
        p_above = _get_window_occupancy(limits, counts).compute_exceedance_probability(limits.sustained_occupancy)
        hour_bins = np.cumprod(limits.compute_hour_weights() == 1, axis=2).sum(axis=2).clip(1)
        return cls(
            SectorLimits._make(values[:, :bin_count] for values in limits),
            limits.compute_hour_share(counts.entries.mean)[:, :bin_count],
            hour_bins[:, :bin_count],
            limits.compute_sustained_probability(p_above)[:, :bin_count],
        )

    def get_monitored_counts(self, counts: SectorCounts) -> SectorCounts:
        """Replace `hour_entries` and `peak` by the counts that the capacity and the occupancy limits apply to."""
        mean, scale = counts.hour_entries
        hour_entries = CountForecast(mean * self.hour_share, scale * np.sqrt(self.hour_share.clip(_MIN_VARIANCE_SHARE)))
        return counts._replace(hour_entries=hour_entries, peak=_get_window_occupancy(self.limits, counts))

    def list_overloads(self, p_over_capacity: Floats, p_over_peak: Floats) -> list[Overload]:
        is_closed = ~self.limits.is_open
        overloads = (
            Overload(p_over_capacity, self.hour_bins),
            Overload(p_over_peak, 1),
            Overload(self.p_over_sustained, self.limits.sustained_bins),
        )
        return [
            Overload(np.where(is_closed & ~np.isnan(probability), 0, probability), bins)
            for probability, bins in overloads
        ]


def combine_probabilities(first: Floats, second: Floats) -> Floats:
    """Return the probability of either event, ignoring one that is NaN.

    Overloads are correlated, so this is midway between the values for nested and for independent events.
    """
    return np.fmax(first, second) + np.nan_to_num(np.minimum(first, second) * (1 - np.maximum(first, second)) / 2)


def _get_window_occupancy(limits: SectorLimits, counts: SectorCounts) -> CountForecast:
    entries, occupancy, peak, _ = counts
    mean = limits.compute_window_occupancy(entries.mean, occupancy.mean, peak.mean)
    squared_scale = limits.compute_window_occupancy(entries.scale**2, occupancy.scale**2, peak.scale**2)
    return CountForecast(mean, np.sqrt(squared_scale))
