"""`POST /reroutes`."""

from typing import Annotated, Any

import msgspec

from sectorcast.domain.regulations import Name
from sectorcast.schemas.common import Reply, RoutePoint, TrafficRequest

MAX_AVOIDED_ITEMS = 50

# The id of a sector of `airspace` or of a regulation on a sector, or a GeoJSON polygon or feature.
Avoided = Name | dict[str, Any]


class ReroutesRequest(TrafficRequest, kw_only=True):
    # The id of a flight, or a flight as in `flights`.
    flight: Name | dict[str, Any]
    avoid: Annotated[list[Avoided], msgspec.Meta(max_length=MAX_AVOIDED_ITEMS)] | Avoided = []


class Reroute(msgspec.Struct):
    """Each `extra_` field is the difference from the flight's current route. Charges are null without unit rates."""

    # "current", the id of a known route, or "detour-" and a number.
    id: str
    # From airport to airport, ready for `POST /flights` or a measure.
    route: list[RoutePoint]
    delay_min: float
    length_nm: float
    extra_nm: float
    flying_min: float
    extra_min: float
    charges_eur: float | None
    extra_eur: float | None
    # The regulations that the flight would meet, and the one that would cause its delay.
    regulations: list[str]
    regulation: str | None


class ReroutesReply(Reply, kw_only=True):
    flight: str
    current: Reroute
    # The routes that stay out of `avoid`, in order of landing time.
    routes: list[Reroute]
