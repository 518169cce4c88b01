"""Runs slot allocation at each simulation step, with the regulations known at that time."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from sectorcast.domain.regulations import Location, Regulation
from sectorcast.engine.atfm.regulation_entries import RegulationEntries
from sectorcast.engine.atfm.slot_allocation import SlotAllocation, allocate_slots_for_takeoff_times
from sectorcast.utils.arrays import Bools, Floats, expand_ranges
from sectorcast.utils.units import HOUR_S

# A regulation's queue may extend this far past its end.
MAX_QUEUE_OVERRUN_S = 4 * HOUR_S


class SlotAllocator:
    """`versions` are sorted by `known_at`. `entries.regulation` is an index into `locations`."""

    def __init__(self, versions: Sequence[Regulation], locations: list[Location], entries: RegulationEntries) -> None:
        self._pending_versions = list(reversed(versions))
        self._active_regulations: dict[str, Regulation] = {}
        self._location_indices = {location: index for index, location in enumerate(locations)}
        self._entries = entries
        # Entries are indexed by (location, flight), so that a range of flights at one location is a contiguous slice.
        self._key_stride = entries.flight.max() + 1
        keys = entries.regulation * self._key_stride + entries.flight
        self._entry_order = np.argsort(keys, kind="stable")
        self._sorted_keys = keys[self._entry_order]

    def allocate(self, now_s: float, first_row: int, takeoff_s: Floats, is_fixed: Bools) -> SlotAllocation:
        """Allocate slots to the consecutive flights from `first_row`. `now_s` must not decrease between calls.

        `takeoff_s` and `is_fixed` have one element per flight. A fixed flight uses capacity but is not delayed.
        """
        regulations = self._advance_regulations(now_s)
        locations = np.array([self._location_indices[regulation.location] for regulation in regulations], np.int64)
        first_keys = locations * self._key_stride + first_row
        starts, stops = np.searchsorted(self._sorted_keys, [first_keys, first_keys + len(takeoff_s)])
        regulation_index, sorted_index = expand_ranges(starts, stops - starts)
        rows = self._entry_order[sorted_index]
        entries = RegulationEntries(
            flight=self._entries.flight[rows] - first_row,
            regulation=regulation_index,
            offset_s=self._entries.offset_s[rows],
            ground_speed_kt=self._entries.ground_speed_kt[rows],
            is_exempt=self._entries.is_exempt[rows],
            location_errors={},
        )
        flight_ids = pl.Series(np.arange(len(takeoff_s)))
        return allocate_slots_for_takeoff_times(entries, regulations, flight_ids, takeoff_s, is_fixed)

    def _advance_regulations(self, now_s: float) -> list[Regulation]:
        """Apply the versions known before `now_s`, and return the regulations that can still delay a flight."""
        pending = self._pending_versions
        while pending and (known_at := pending[-1].known_at) and known_at.timestamp() < now_s:
            version = pending.pop()
            self._active_regulations[version.id] = version
        self._active_regulations = {
            regulation_id: regulation
            for regulation_id, regulation in self._active_regulations.items()
            if not regulation.cancelled and regulation.periods[-1].end.timestamp() + MAX_QUEUE_OVERRUN_S > now_s
        }
        return list(self._active_regulations.values())
