"""`POST /route-analysis`."""

from datetime import datetime

import msgspec

from sectorcast.domain.regulations import Name
from sectorcast.schemas.airspaces import SectorOutline
from sectorcast.schemas.common import (
    Reply,
    TrafficRequest,
)
from sectorcast.schemas.route_choice import TrialRates

Line = list[list[float]]


class RouteAnalysisRequest(TrafficRequest, kw_only=True):
    # Defaults to the busiest pair.
    adep: Name | None = None
    ades: Name | None = None
    unit_rates: TrialRates = {}


class CityPair(msgspec.Struct):
    adep: str
    ades: str
    flights: int


class FlownFlight(msgspec.Struct):
    id: str
    airline: str | None
    route_id: str | None
    regulated: bool
    arrival: datetime
    length_nm: float
    charges_eur: float | None
    duration_min: float
    path: Line


class RouteCluster(msgspec.Struct):
    """The cluster without an id aggregates all other routes. Each figure is a mean over the cluster's flights."""

    id: str | None
    path: Line | None
    flights: int
    length_nm: float | None
    charges_eur: float | None
    duration_min: float | None
    regulated_share: float | None
    # Shares of the held-out flights as flown and as forecast before the first departed, and of the earlier flights.
    actual_share: float | None
    predicted_share: float | None
    earlier_share: float | None
    # Shares of the same timetable in the next 24 hours, under the current rates and under `unit_rates`.
    next_share: float
    trial_share: float


class PricedZone(msgspec.Struct):
    outline: SectorOutline
    # The rate at `as_of`, regardless of `unit_rates`.
    unit_rate_eur: float
    # How many of the pair's routes cross it.
    routes: int


class RouteAnalysisReply(Reply, kw_only=True):
    pairs: list[CityPair]
    # None if no flight has a route or a track.
    pair: CityPair | None
    routes: list[RouteCluster]
    flights: list[FlownFlight]
    held_out: int
    zones: list[PricedZone]
