"""Actual traffic counts per sector and time bin over the whole span of a source."""

from functools import cached_property

import numpy as np
import polars as pl

from sectorcast.domain.airspace import Airspace
from sectorcast.domain.flight_validation import drop_rows, find_rows_without_trajectory
from sectorcast.engine.demand.counts import Windows, count_traffic, find_entry_windows
from sectorcast.engine.sectors.sector_profile import compute_sector_profile
from sectorcast.engine.trajectory.trajectories import build_trajectories
from sectorcast.utils.arrays import Floats
from sectorcast.utils.units import BIN_DURATION_S, HOUR_S, floor_to_bin_s
from sectorcast_train.data.sources import Source
from sectorcast_train.samples.input_masks import HIDDEN_WITH_PLANS_ONLY


class GroundTruth:
    """All methods return NaN for bins outside the source's span."""

    def __init__(self, source: Source, airspace: Airspace) -> None:
        self.source = source
        self.airspace = airspace
        start_s, end_s = map(floor_to_bin_s, source.span_s)
        bin_count = round((end_s - start_s) / BIN_DURATION_S) + 1
        self._bins = Windows(start_s, bin_count, BIN_DURATION_S, BIN_DURATION_S)
        profile = compute_sector_profile(airspace, source.trajectories)
        anchor_s = source.trajectories.anchor_s
        sector_count = len(airspace.sectors)
        hour_windows = Windows(start_s, bin_count, BIN_DURATION_S, HOUR_S)
        hourly_entries = find_entry_windows(profile, anchor_s, hour_windows).count_flights(sector_count, bin_count)
        counts = count_traffic(profile, anchor_s, sector_count, self._bins)
        self._targets = np.stack([*counts, hourly_entries], axis=2).astype(np.int16)
        self.total_entries = counts.entries.sum(axis=1)

    def get_targets(self, start_s: float, bin_count: int) -> Floats:
        """Return counts of shape (sectors, `bin_count`, targets): entries, occupancy, peak and hourly entries."""
        return self._slice_bins(self._targets, start_s, bin_count)

    def get_history(self, before_s: float, bin_count: int) -> Floats:
        """Return entries of shape (sectors, `bin_count`) for the last complete bins before `before_s`."""
        start_s = floor_to_bin_s(before_s) - bin_count * BIN_DURATION_S
        return self._slice_bins(self._targets[..., 0], start_s, bin_count)

    def get_filed_entries(self, start_s: float, bin_count: int) -> Floats:
        """Return entries of shape (sectors, `bin_count`) as if every flight had flown as filed."""
        return self._slice_bins(self._filed_entries, start_s, bin_count)

    @cached_property
    def _filed_entries(self) -> Floats:
        flights = self.source.update_log.final_flights
        plans = flights.with_columns(
            pl.lit(None, flights.schema[name]).alias(name) for name in (*HIDDEN_WITH_PLANS_ONLY, "ctot", "cancelled")
        )
        trajectories = build_trajectories(drop_rows(plans, find_rows_without_trajectory(plans)))
        profile = compute_sector_profile(self.airspace, trajectories)
        entry_windows = find_entry_windows(profile, trajectories.anchor_s, self._bins)
        return entry_windows.count_flights(len(self.airspace.sectors), self._bins.count).astype(np.float32)

    def _slice_bins(self, counts: np.ndarray, start_s: float, bin_count: int) -> Floats:
        indices = round((start_s - self._bins.start_s) / BIN_DURATION_S) + np.arange(bin_count)
        result = counts.take(indices, axis=1, mode="clip").astype(np.float32)
        result[:, (indices < 0) | (indices >= counts.shape[1])] = np.nan
        return result
