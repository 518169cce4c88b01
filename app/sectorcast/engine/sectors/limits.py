"""The opening state and the limits of each sector by time bin, from its own properties and a sector plan."""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sectorcast.domain.airspace import Airspace
from sectorcast.schemas.plans import DEFAULT_SUSTAINED_MIN, PlanPeriod, SectorLimit, SectorPlan
from sectorcast.utils.arrays import Bools, Floats, Ints
from sectorcast.utils.units import BIN_DURATION_S, BINS_PER_HOUR, MINUTE_S

_LIMIT_FIELDS = ("capacity_per_hour", "peak_occupancy", "sustained_occupancy", "occupancy_window_min")


class SectorLimits(NamedTuple):
    """Arrays of shape (sectors, bins). A limit is NaN where there is none."""

    is_open: Bools
    capacity_per_hour: Floats
    peak_occupancy: Floats
    sustained_occupancy: Floats
    occupancy_window_min: Floats
    # The number of consecutive bins above `sustained_occupancy` that make an overload.
    sustained_bins: Ints

    def compute_hour_weights(self) -> Floats:
        """Return, with shape (sectors, bins - 5, 6), how far each bin of an hour counts against its first's capacity.

        Entries do not count while the sector is closed or has no capacity. Under a higher capacity, they count in the
        ratio of the two capacities.
        """
        capacity = np.where(self.is_open & ~np.isnan(self.capacity_per_hour), self.capacity_per_hour, np.inf)
        hours = sliding_window_view(capacity, BINS_PER_HOUR, axis=1)
        first = hours[..., :1]
        weights = np.isfinite(hours).astype(float)
        return np.divide(first, hours, out=weights, where=hours > first)

    def compute_hour_share(self, entries: Floats) -> Floats:
        """Return, with shape (sectors, bins - 5), the fraction of each hour's `entries` that its capacity limits."""
        hours = sliding_window_view(entries + 1e-9, BINS_PER_HOUR, axis=1)
        share: Floats = (hours * self.compute_hour_weights()).sum(axis=2) / hours.sum(axis=2)
        return share

    def compute_window_occupancy(self, entries: Floats, occupancy: Floats, peak: Floats) -> Floats:
        """Interpolate the count that the occupancy limits apply to: `peak` for an instant, `occupancy` for a bin."""
        window_bins = self.occupancy_window_min * MINUTE_S / BIN_DURATION_S
        return peak + (occupancy - peak) * np.minimum(window_bins, 1) + entries * np.maximum(window_bins - 1, 0)

    def compute_sustained_probability(self, p_above: Floats) -> Floats:
        """Return the probability that a sustained overload starts in each bin; NaN without a sustained limit.

        `p_above` is each bin's probability of exceeding `sustained_occupancy`. Consecutive bins are correlated, so the
        result is midway between the values for nested and for independent events. Bins past the end count as below.
        """
        max_bins = int(self.sustained_bins.max(initial=1))
        padded = np.pad(np.nan_to_num(p_above) * self.is_open, ((0, 0), (0, max_bins - 1)))
        is_in_run = np.arange(max_bins) < self.sustained_bins[..., None]
        runs = np.where(is_in_run, sliding_window_view(padded, max_bins, axis=1), 1)
        return np.where(np.isnan(self.sustained_occupancy), np.nan, (runs.min(axis=2) + runs.prod(axis=2)) / 2)


def build_sector_limits(airspace: Airspace, plan: SectorPlan, start_s: float, bin_count: int) -> SectorLimits:
    """A row of `plan` applies to every bin that it overlaps. Sectors that `airspace` lacks are ignored."""
    shape = len(airspace.sectors), bin_count
    limits = SectorLimits(
        is_open=np.ones(shape, bool),
        capacity_per_hour=np.repeat(airspace.capacity_per_hour[:, None], bin_count, axis=1),
        peak_occupancy=np.repeat(airspace.peak_occupancy[:, None], bin_count, axis=1),
        sustained_occupancy=np.full(shape, np.nan),
        occupancy_window_min=np.zeros(shape),
        sustained_bins=np.ones(shape, np.int64),
    )
    sectors_by_configuration = get_configuration_sectors(airspace, plan)
    for sectors in sectors_by_configuration.values():
        limits.is_open[sectors] = False
    for row in plan.schedule:
        if bins := find_overlapped_bins(row, start_s, bin_count):
            limits.is_open[sectors_by_configuration[row.configuration], bins] = True
    for limit in plan.limits:
        sector = airspace.index_by_id.get(limit.sector)
        if sector is None or not (bins := find_overlapped_bins(limit, start_s, bin_count)):
            continue
        for name in _LIMIT_FIELDS:
            if (value := getattr(limit, name)) is not None:
                getattr(limits, name)[sector, bins] = value
        if limit.sustained_occupancy is not None:
            limits.sustained_bins[sector, bins] = _count_sustained_bins(limit)
    return limits


def get_configuration_sectors(airspace: Airspace, plan: SectorPlan) -> dict[str, list[int]]:
    """Return the sector indices of each configuration."""
    return {
        name: [airspace.index_by_id[sector_id] for sector_id in sector_ids if sector_id in airspace.index_by_id]
        for name, sector_ids in plan.configurations.items()
    }


def find_unknown_sectors(airspace: Airspace, plan: SectorPlan) -> list[str]:
    """Return the sorted ids that `plan` names and `airspace` lacks."""
    named_ids = {limit.sector for limit in plan.limits}.union(*plan.configurations.values())
    return sorted(named_ids - airspace.index_by_id.keys())


def find_overlapped_bins(period: PlanPeriod, start_s: float, bin_count: int) -> slice | None:
    first = max(math.floor((period.start.timestamp() - start_s) / BIN_DURATION_S), 0)
    stop = min(math.ceil((period.end.timestamp() - start_s) / BIN_DURATION_S), bin_count)
    return slice(first, stop) if first < stop else None


def count_look_ahead_bins(plan: SectorPlan) -> int:
    """Return how many bins after a window decide the overloads that start within it."""
    return max([BINS_PER_HOUR, *map(_count_sustained_bins, plan.limits)]) - 1


def _count_sustained_bins(limit: SectorLimit) -> int:
    return math.ceil((limit.sustained_min or DEFAULT_SUSTAINED_MIN) * MINUTE_S / BIN_DURATION_S)
