"""`POST /route-choice`."""

from typing import Annotated, Any

import msgspec

from sectorcast.domain.regulations import Level, Name
from sectorcast.schemas.common import (
    Predict,
    RawCandidates,
    RawRoute,
    Reply,
    TrafficRequest,
    create_empty_array_field,
)

Latitude = Annotated[float, msgspec.Meta(ge=-90, le=90)]
Longitude = Annotated[float, msgspec.Meta(ge=-180, le=180)]
# What-if unit rates in euros, by charging zone.
TrialRates = dict[str, Annotated[float, msgspec.Meta(ge=0, le=1e5)]]


class Waypoint(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    lat: Latitude
    lon: Longitude
    name: Name | None = None
    fl: Level | None = None
    elapsed_min: Annotated[float, msgspec.Meta(ge=0, le=1500)] | None = None


class Candidate(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A route to add to the known routes. With the id of a known route it modifies that route, and needs no `route`."""

    id: Name
    adep: Name
    ades: Name
    route: Annotated[tuple[Waypoint, ...], msgspec.Meta(max_length=1000)] | None = None
    closed: bool = False
    length_nm: Annotated[float, msgspec.Meta(gt=0, le=20_000)] | None = None
    charges_eur: Annotated[float, msgspec.Meta(ge=0, le=1e6)] | None = None
    flying_min: Annotated[float, msgspec.Meta(gt=0, le=1500)] | None = None
    sectors: Annotated[int, msgspec.Meta(ge=0, le=1000)] | None = None
    p_regulated: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None


class Wind(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """At cruising level."""

    lat: Latitude
    lon: Longitude
    from_deg: Annotated[float, msgspec.Meta(ge=0, le=360)]
    speed_kt: Annotated[float, msgspec.Meta(ge=0, le=300)]


class RoutesRequest(TrafficRequest, kw_only=True):
    predict: Predict = None
    candidates: RawCandidates = create_empty_array_field()
    winds: Annotated[list[Wind], msgspec.Meta(max_length=20_000)] = []
    unit_rates: TrialRates = {}
    geojson: bool = False


class RouteOption(msgspec.Struct, gc=False):
    id: str
    route: RawRoute
    probability: float
    length_nm: float
    charges_eur: float | None
    p_regulated: float | None
    flying_min: float
    # With `airspace`: how many of its sectors the route crosses.
    sectors: float | None
    # The id of the route of which this is a variant, or its own. Null for a flown path that lies in no corridor.
    corridor: str | None


class FlightRoutes(msgspec.Struct, gc=False):
    id: str
    p_other: float
    # Sorted by descending probability.
    routes: list[RouteOption]


class RoutesReply(Reply, kw_only=True):
    flights: list[FlightRoutes]
    # With `geojson`: one feature per route, with its expected number of flights.
    geojson: dict[str, Any] | None = None
