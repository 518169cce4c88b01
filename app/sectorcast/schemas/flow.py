"""`POST /forecast/flow`."""

from datetime import datetime
from typing import Annotated, Literal

import msgspec

from sectorcast.domain.regulations import Name
from sectorcast.schemas.common import (
    QueueCost,
    RawCandidates,
    Reply,
    TimeText,
    TrafficRequest,
    create_empty_array_field,
)
from sectorcast.schemas.plans import SectorPlan
from sectorcast.schemas.route_choice import TrialRates

MAX_HORIZON_MIN = 360
# For planning, a flow forecast may cover a whole day.
MAX_PLANNING_HORIZON_MIN = 1440
# Eight days.
MAX_HISTORY_BINS = 1152
ALERT_PROBABILITY = 0.5

Movement = Literal["arrivals", "departures"]
Entries = Annotated[float, msgspec.Meta(ge=0, le=10_000)]
History = dict[str, Annotated[list[Entries | None], msgspec.Meta(max_length=MAX_HISTORY_BINS)]]


class FlowRequest(TrafficRequest, kw_only=True):
    airspace: Name
    horizon_min: Annotated[int, msgspec.Meta(ge=1, le=MAX_PLANNING_HORIZON_MIN)] = 60
    start: TimeText | None = None
    history: History | None = None
    # The minimum overload probability of a bin in a hotspot.
    alert_probability: Annotated[float, msgspec.Meta(ge=0.01, le=1)] = ALERT_PROBABILITY
    # Store the forecast, to be scored once its outcome is known.
    keep: bool = False
    # Add the entries in the hour from each bin, which is what a capacity limits.
    hourly: bool = False
    # Replaces the airspace's stored plan, for this request only.
    plan: SectorPlan | None = None
    # What-if routes and unit rates, as in `POST /route-choice`.
    candidates: RawCandidates = create_empty_array_field()
    unit_rates: TrialRates = {}


class CountSeries(msgspec.Struct, omit_defaults=True):
    mean: list[float]
    p10: list[int]
    p50: list[int]
    p90: list[int]
    planned: list[int]
    # With regulations: the planned count after slot allocation.
    regulated: list[int] | None = None


class HourSeries(msgspec.Struct):
    mean: list[float]
    p10: list[int]
    p90: list[int]


class SectorFlow(msgspec.Struct, omit_defaults=True):
    id: str
    entries: CountSeries
    occupancy: CountSeries
    peak: CountSeries
    p_overload: list[float] | None = None
    # With radar: the part of `entries.mean` that is due to weather.
    entries_from_weather: list[float] | None = None
    # With a plan or radar: the limit on the entries in the hour from each bin, lowered by storms. Null in a bin
    # without one.
    capacity_per_hour: list[float | None] | None = None
    # With a plan or radar: whether the sector is open in each bin.
    open: list[bool] | None = None
    hour_entries: HourSeries | None = None


class Hotspot(msgspec.Struct):
    id: str
    sector: str
    start: datetime
    end: datetime
    probability: float
    # Sorted by descending probability.
    flights: list[str]
    flight_probabilities: list[float]


class MovementSeries(msgspec.Struct):
    """The expected movements in each bin, and their distribution in the hour from each bin."""

    mean: list[float]
    hour_mean: list[float]
    hour_p10: list[int]
    hour_p90: list[int]
    p_overload: list[float]
    capacity_per_hour: float


class AirportFlow(msgspec.Struct, omit_defaults=True):
    """Each movement is present if it has a declared capacity."""

    airport: str
    arrivals: MovementSeries | None = None
    departures: MovementSeries | None = None


class AirportHotspot(msgspec.Struct):
    id: str
    airport: str
    movement: Movement
    start: datetime
    end: datetime
    probability: float
    # Sorted by descending probability.
    flights: list[str]
    flight_probabilities: list[float]


class WeatherUsed(msgspec.Struct):
    """Without usable radar the forecast ignores convective weather, and `radar_age_min` is null."""

    radar_age_min: float | None
    radar_coverage: float
    # The fraction of the entries, from 0 to 1, that storms move to another sector or bin.
    share_of_forecast: float


class FlowReply(Reply, kw_only=True):
    times: list[datetime]
    sectors: list[SectorFlow]
    hotspots: list[Hotspot]
    weather: WeatherUsed
    queue: QueueCost | None
    # The airports with a declared capacity and expected traffic.
    airports: list[AirportFlow]
    airport_hotspots: list[AirportHotspot]
