"""The hotspots that a proposal is to solve."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import numpy as np

from sectorcast.forecast.flow.hotspots import RELEASE_FRACTION, find_overload_intervals
from sectorcast.forecast.measures.overload import OverloadModel
from sectorcast.utils.errors import InputError, Rejected
from sectorcast.utils.units import HOUR_S

_ID_PATTERN = re.compile(r"(.+)@(\d{8}T\d{4}Z)\+*", re.DOTALL)


class TargetHotspot(NamedTuple):
    id: str
    # An index in `OverloadModel.ids`.
    location: int
    start_s: float
    end_s: float
    # Its overloaded bins, in the evaluated window.
    bins: slice


def list_hotspots(model: OverloadModel, bins: slice, alert_probability: float) -> list[TargetHotspot]:
    """Return the hotspots that a forecast of `bins` alone reports, in order of start time."""
    starts_s = model.forecast.window.starts_s
    hotspots = []
    first_location = 0
    for part in model.parts:
        threshold = np.full((len(part.ids), len(starts_s)), np.inf)
        threshold[:, bins] = alert_probability
        for item in find_overload_intervals(part, threshold)[0]:
            first_bin, last_bin = np.searchsorted(starts_s, [item.start_s, item.last_s]).tolist()
            location = first_location + item.sector
            hotspots.append(TargetHotspot(item.id, location, item.start_s, item.end_s, slice(first_bin, last_bin + 1)))
        first_location += len(part.ids)
    return sorted(hotspots, key=lambda hotspot: (hotspot.start_s, hotspot.location))


def select_hotspots(
    model: OverloadModel, bins: slice, alert_probability: float, ids: Sequence[str]
) -> tuple[list[TargetHotspot], list[Rejected]]:
    """Return the hotspots in `bins` that have these `ids`, and a rejection for each that has cleared.

    A polled forecast still reports a hotspot that is fading, under the id that it had when it appeared.
    """
    hotspots = list_hotspots(model, bins, alert_probability)
    hotspots += list_hotspots(model, bins, alert_probability * RELEASE_FRACTION)
    selected = {}
    rejected = []
    for index, hotspot_id in enumerate(ids):
        location, first_start_s = _parse_hotspot_id(hotspot_id, model.ids)
        latest_start_s = max(first_start_s, model.forecast.window.starts_s[bins.start]) + HOUR_S
        matches = [
            hotspot
            for hotspot in hotspots
            if hotspot.location == location and hotspot.start_s <= latest_start_s and hotspot.end_s > first_start_s
        ]
        if matches:
            selected[hotspot_id] = matches[0]._replace(id=hotspot_id)
        else:
            reason = "the forecast has no such hotspot from `start` through `horizon_min`"
            rejected.append(Rejected(index, hotspot_id, reason, "hotspots"))
    return list(selected.values()), rejected


def _parse_hotspot_id(hotspot_id: str, location_ids: list[str]) -> tuple[int, float]:
    """Return the index of the hotspot's location, and the start time that it had when it appeared."""
    if match := _ID_PATTERN.fullmatch(hotspot_id):
        with suppress(ValueError):
            return location_ids.index(match[1]), datetime.fromisoformat(match[2]).timestamp()
    raise InputError(f"{hotspot_id[:250]!r} is not the id of a hotspot in this airspace", "hotspots")
