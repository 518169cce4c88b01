"""`POST /counts`."""

from datetime import datetime

import msgspec

from sectorcast.domain.regulations import Name
from sectorcast.schemas.common import Minutes, Reply, TimeText, TrafficRequest


class CountsRequest(TrafficRequest, kw_only=True):
    airspace: Name
    start: TimeText
    end: TimeText
    step_min: Minutes = 10
    window_min: Minutes | None = None
    include_flights: bool = False


class SectorCounts(msgspec.Struct, omit_defaults=True):
    id: str
    entries: list[int]
    occupancy: list[int]
    peak: list[int]
    # With `include_flights`: the ids of the flights in each count.
    entering_flights: list[list[str]] | None = None
    occupying_flights: list[list[str]] | None = None


class CountsReply(Reply, kw_only=True):
    times: list[datetime]
    sectors: list[SectorCounts]
