"""Types that several requests and replies share."""

from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec

from sectorcast.domain.regulations import Name
from sectorcast.utils.errors import Rejected

# Times stay strings until a whole column is parsed at once.
TimeText = Annotated[str, msgspec.Meta(extra_json_schema={"format": "date-time"})]
# The ids of the flights to forecast.
Predict = list[str] | Literal["all"] | None
Minutes = Annotated[int, msgspec.Meta(ge=1, le=1440)]


class RoutePoint(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    lat: float
    lon: float
    name: str | None = None
    fl: float | None = None
    elapsed_min: float | None = None


class TrackPoint(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    time: TimeText
    lat: float
    lon: float
    fl: float | None = None


class Flight(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """Only `id` is required. Omit the fields that are unknown."""

    id: str
    callsign: str | None = None
    airline: str | None = None
    registration: str | None = None
    aircraft_type: str | None = None
    mtow_t: float | None = None
    adep: str | None = None
    ades: str | None = None
    eobt: TimeText | None = None
    sibt: TimeText | None = None
    taxi_min: float | None = None
    eet_min: float | None = None
    cruise_fl: float | None = None
    route: list[RoutePoint] | str | None = None
    ctot: TimeText | None = None
    aobt: TimeText | None = None
    atot: TimeText | None = None
    aldt: TimeText | None = None
    track: list[TrackPoint] | None = None
    atfm_delay_min: float | None = None
    atfm_exempt: bool | None = None
    cancelled: bool | None = None
    known_at: TimeText | None = None
    # The names of the fields to unset.
    clear: list[str] | None = None


def _describe_array(schema_name: str) -> msgspec.Meta:
    item_schema = {"$ref": f"#/components/schemas/{schema_name}"}
    return msgspec.Meta(extra_json_schema={"type": "array", "items": item_schema})


# JSON arrays that are kept encoded. A request's are decoded item by item, so that an invalid item is rejected alone.
RawFlights = Annotated[msgspec.Raw, _describe_array("Flight")]
RawRegulations = Annotated[msgspec.Raw, _describe_array("Regulation")]
RawWeather = Annotated[msgspec.Raw, _describe_array("WeatherReport")]
RawRadar = Annotated[msgspec.Raw, _describe_array("RadarItem")]
RawCandidates = Annotated[msgspec.Raw, _describe_array("Candidate")]
RawMeasures = Annotated[msgspec.Raw, _describe_array("Measure")]
RawRoute = Annotated[msgspec.Raw, _describe_array("RoutePoint")]
RawObject = Annotated[msgspec.Raw, msgspec.Meta(extra_json_schema={"type": "object"})]


def create_empty_array_field() -> Any:
    return msgspec.field(default_factory=lambda: msgspec.Raw(b"[]"))


class TrafficRequest(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    as_of: TimeText | None = None
    flights: RawFlights = create_empty_array_field()
    regulations: RawRegulations = create_empty_array_field()
    weather: RawWeather = create_empty_array_field()
    radar: RawRadar = create_empty_array_field()
    # Ground delays, level caps and reroutes to try, for this request only.
    measures: RawMeasures = create_empty_array_field()
    # Raw flight plans, slot messages, advisories and regulation lists. Their sectors are looked up in `airspace`.
    messages: list[str] = []
    airspace: Name | None = None
    # GeoJSON of the airspace named by `airspace`, for this request only.
    sectors: RawObject = msgspec.field(default_factory=msgspec.Raw)
    model: Name | None = None
    use_stored: bool = True
    demo: bool = False


class ModelUsed(msgspec.Struct):
    name: str
    version: str
    trained_on: str
    # The execution provider of the forecast's main network, and of each network by name.
    provider: str
    providers: dict[str, str]


class Reply(msgspec.Struct, kw_only=True, omit_defaults=True):
    as_of: datetime
    model: ModelUsed | None
    # Item counts by input and source.
    inputs: dict[str, dict[str, int]]
    warnings: list[str]
    rejected: list[Rejected]


class RegulationCost(msgspec.Struct):
    """A flight's delay is attributed to its most penalising regulation only."""

    id: str
    caught_flights: int
    delayed_flights: int
    total_delay_min: float
    worst_delay_min: float


class QueueCost(msgspec.Struct):
    delayed_flights: int
    total_delay_min: float
    worst_delay_min: float
    regulations: list[RegulationCost]


class Problem(msgspec.Struct, omit_defaults=True):
    """RFC 9457."""

    type: str
    title: str
    status: int
    detail: str
    field: str | None = None
    # The columns, sheets, layers or properties of a file, among which the parameter `field` can choose.
    choices: list[str] | None = None
