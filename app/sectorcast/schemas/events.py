"""`GET /events`. An event's name is its type's tag, and its data is the JSON of the type."""

from datetime import datetime
from typing import Annotated, Literal

import msgspec

from sectorcast.domain.regulations import Name, Regulation
from sectorcast.schemas.flow import ALERT_PROBABILITY, MAX_HORIZON_MIN, AirportHotspot, Hotspot

Change = Literal["appeared", "changed", "cleared"]


class EventOptions(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Hotspots have the ids of live flow forecasts with the same options."""

    # By default, every stored airspace.
    airspace: Name | None = None
    horizon_min: Annotated[int, msgspec.Meta(ge=1, le=MAX_HORIZON_MIN)] = 60
    alert_probability: Annotated[float, msgspec.Meta(ge=0.01, le=1)] = ALERT_PROBABILITY
    model: Name | None = None
    # End the stream after this time. By default it stays open.
    duration_s: Annotated[float, msgspec.Meta(ge=0, le=86_400)] | None = None


class HotspotEvent(msgspec.Struct, tag="hotspot"):
    change: Change
    as_of: datetime
    airspace: str
    # For a cleared hotspot or regulation, its last reported value.
    hotspot: Hotspot


class AirportHotspotEvent(msgspec.Struct, tag="airport_hotspot"):
    change: Change
    as_of: datetime
    # The airspace in whose flow forecast it appears.
    airspace: str
    hotspot: AirportHotspot


class RegulationEvent(msgspec.Struct, tag="regulation"):
    change: Change
    as_of: datetime
    regulation: Regulation


class ResetEvent(msgspec.Struct, tag="reset"):
    """The stream cannot resume from `Last-Event-ID`. Discard earlier events: the current items follow."""


Event = HotspotEvent | AirportHotspotEvent | RegulationEvent | ResetEvent
