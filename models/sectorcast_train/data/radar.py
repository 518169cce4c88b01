"""Radar loaders for archives: each returns a lookup of the frames known before an issue time."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from sectorcast.domain.radar import RECENT_FRAME_COUNT, RadarFrame
from sectorcast.readers.radar.storm_reports import StormReports, render_report_frames
from sectorcast.utils.units import HOUR_S
from sectorcast_train.data.sources import RadarLookup


class RadarFrameFiles:
    """Serialized frames on disk. A frame is deserialized only when an issue time needs it."""

    def __init__(self, directory: Path, frames: Iterable[tuple[float, bytes]]) -> None:
        """`frames` yields `(known_s, content)`, where `content` is the result of `RadarFrame.to_bytes`."""
        directory.mkdir(parents=True, exist_ok=True)
        self._files: list[tuple[float, Path]] = []
        for index, (known_s, content) in enumerate(frames):
            file = directory / str(index)
            file.write_bytes(content)
            self._files.append((known_s, file))
        self._files.sort(key=lambda entry: -entry[0])

    def __call__(self, start_s: float, end_s: float) -> RadarLookup:
        frames = [(known_s, file.read_bytes()) for known_s, file in self._files if start_s - HOUR_S <= known_s <= end_s]
        return partial(_deserialize_last_hour, frames)


def _deserialize_last_hour(frames: Sequence[tuple[float, bytes]], as_of_s: float) -> list[RadarFrame]:
    return [RadarFrame.from_bytes(content) for known_s, content in frames if as_of_s - HOUR_S <= known_s < as_of_s]


def load_storm_report_radar(reports: StormReports, start_s: float, end_s: float) -> RadarLookup:
    """Return a lookup that renders frames from `reports`. All reports are in memory, so the range is not used."""
    return partial(_render_recent_frames, reports)


def _render_recent_frames(reports: StormReports, as_of_s: float) -> list[RadarFrame]:
    return render_report_frames(reports, as_of_s)[: -RECENT_FRAME_COUNT - 1 : -1]
