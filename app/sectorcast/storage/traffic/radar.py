"""Stored radar frames."""

import math
import time
from collections.abc import Iterable
from typing import NamedTuple

import sqlalchemy as sa

from sectorcast.domain.radar import Grid, RadarFrame, SectorCells
from sectorcast.engine.weather.outlook import MAX_FORECAST_LEAD_S
from sectorcast.engine.weather.radar_sequence import (
    FORECAST_VALIDITY_S,
    MOTION_INTERVAL_RANGE_S,
    OBSERVATION_VALIDITY_S,
    RADAR_HISTORY_S,
)
from sectorcast.storage.database import build_upsert
from sectorcast.storage.state_version import begin_versioned_write
from sectorcast.storage.tables import radar_frames
from sectorcast.storage.traffic.partitions import begin_write_transaction
from sectorcast.utils.memory_cache import CacheRegion
from sectorcast.utils.units import BIN_DURATION_S, floor_to_bin_s

_MAX_CACHED_HEADERS = 20_000
# The frames received last are almost always selected, so they are kept when they are read for their header.
_NEWEST_FRAME_COUNT = 6
_SELECT_KNOWN_KEYS = (
    sa.select(radar_frames.c.key)
    .where(radar_frames.c.time_s.between(sa.bindparam("start_s"), sa.bindparam("end_s")))
    .where(radar_frames.c.known_s < sa.bindparam("as_of_s"))
    .where(radar_frames.c.deleted_s.is_(None) | (radar_frames.c.deleted_s >= sa.bindparam("as_of_s")))
    .order_by(radar_frames.c.received_s, radar_frames.c.key)
)


class _FrameHeader(NamedTuple):
    grid: Grid | SectorCells
    time_s: float
    issued_s: float | None
    is_blank: bool


class RadarRepository:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._headers: CacheRegion[_FrameHeader] = CacheRegion(_MAX_CACHED_HEADERS)
        self._frames: CacheRegion[RadarFrame] = CacheRegion()
        # The keys that the last two requests selected. Only their frames stay cached, which is enough for a replay
        # between two polls not to evict the live frames.
        self._recent_keys: tuple[frozenset[str], frozenset[str]] = frozenset(), frozenset()

    def add(self, frames: Iterable[RadarFrame]) -> None:
        """Store `frames`. A frame that is already stored is ignored, and a deleted one is restored."""
        rows = [
            {
                "key": frame.key,
                "time_s": frame.time_s,
                "known_s": frame.known_s,
                "received_s": time.time(),
                "content": frame.to_bytes(),
            }
            for frame in frames
        ]
        with begin_versioned_write(self._engine) as connection:
            for row in rows:
                insert = build_upsert(connection, radar_frames).values(row)
                is_deleted = radar_frames.c.deleted_s.is_not(None)
                connection.execute(
                    insert.on_conflict_do_update(index_elements=["key"], set_={"deleted_s": None}, where=is_deleted)
                )

    def delete(self, start_s: float, end_s: float) -> bool:
        """Retract from now on the frames that are valid in [`start_s`, `end_s`), and return whether there were any."""
        columns = radar_frames.c
        update = sa.update(radar_frames).where(
            columns.time_s >= start_s, columns.time_s < end_s, columns.deleted_s.is_(None)
        )
        with begin_write_transaction(self._engine) as writer:
            return bool(writer.connection.execute(update.values(deleted_s=writer.received_ms / 1000)).rowcount)

    def get_frames_known_before(self, as_of_s: float) -> list[RadarFrame]:
        """Return the frames that a forecast at `as_of_s` uses, in the order received."""
        bin_start_s = floor_to_bin_s(as_of_s)
        parameters = {
            "start_s": bin_start_s - RADAR_HISTORY_S - OBSERVATION_VALIDITY_S,
            "end_s": bin_start_s + MAX_FORECAST_LEAD_S,
            "as_of_s": as_of_s,
        }
        with self._engine.connect() as connection:
            keys = connection.scalars(_SELECT_KNOWN_KEYS, parameters).all()
        newest_frames: dict[str, RadarFrame] = {}
        best_by_group: dict[object, tuple[float, int]] = {}
        for index, key in enumerate(keys):
            header = self._headers.get(key)
            if header is None and (frame := self._read_frame(key)):
                header = _FrameHeader(frame.grid, frame.time_s, frame.issued_s, frame.is_blank)
                self._headers.put(key, header)
                if index >= len(keys) - _NEWEST_FRAME_COUNT:
                    newest_frames[key] = frame
            if header and (ranking := _rank_frame(header, as_of_s)):
                group, priority = ranking
                best_by_group[group] = max(best_by_group.get(group, (-math.inf, 0)), (priority, index))

        frames = {}
        for index in sorted(index for _, index in best_by_group.values()):
            key = keys[index]
            frame = self._frames.get(key)
            if frame is None and (frame := newest_frames.get(key) or self._read_frame(key)):
                self._frames.put(key, frame)
            if frame:
                frames[key] = frame
        if frames:
            self._evict_unused_frames(frozenset(frames))
        return list(frames.values())

    def _evict_unused_frames(self, selected_keys: frozenset[str]) -> None:
        older_keys, previous_keys = self._recent_keys
        self._recent_keys = previous_keys, selected_keys
        for key in older_keys - previous_keys - selected_keys:
            self._frames.discard(key)

    def _read_frame(self, key: str) -> RadarFrame | None:
        """Return None if the frame was deleted after its key was read."""
        with self._engine.connect() as connection:
            content = connection.scalar(sa.select(radar_frames.c.content).where(radar_frames.c.key == key))
        return None if content is None else RadarFrame.from_bytes(content)


def _rank_frame(header: _FrameHeader, as_of_s: float) -> tuple[object, float] | None:
    """Return the frame's group and its priority in it, or None if unused. The outlook uses one frame per group."""
    if header.is_blank:
        return None
    bin_start_s = floor_to_bin_s(as_of_s)
    if header.issued_s is not None:
        has_expired = header.time_s < bin_start_s - FORECAST_VALIDITY_S
        return None if has_expired else (("forecast", header.grid, header.time_s), header.issued_s)
    # The nowcast may estimate motion from any two frames of the last hour.
    if header.time_s >= bin_start_s - MOTION_INTERVAL_RANGE_S[1]:
        return ("recent", header.grid, header.time_s), 0.0
    # An earlier bin uses only the frame nearest to its midpoint.
    offset_s = abs(header.time_s % BIN_DURATION_S - BIN_DURATION_S / 2)
    return ("older", header.grid, header.time_s // BIN_DURATION_S), -offset_s
