"""The traffic and sectors that a request carries inline, decoded."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

import msgspec
import polars as pl

from sectorcast.domain.airport_weather import WeatherReport, create_empty_weather_table
from sectorcast.domain.airspace import Airspace
from sectorcast.domain.radar import RadarFrame
from sectorcast.domain.regulations import Regulation, validate_rates
from sectorcast.readers.messages.metar_taf import read_weather
from sectorcast.schemas.common import TrafficRequest
from sectorcast.schemas.measures import Measure
from sectorcast.schemas.radar import RadarItem
from sectorcast.services.inputs.decoding import DecodedItems, decode_items, decode_json
from sectorcast.services.inputs.flight_decoding import DecodedFlights, decode_flights
from sectorcast.services.inputs.inline_airspace import decode_airspace
from sectorcast.services.inputs.radar_decoding import to_radar_frame
from sectorcast.utils.errors import InputError, Rejected
from sectorcast.utils.units import MAX_TIME_S


@dataclass(frozen=True)
class InlineInputs:
    """Inputs that overlay a `TrafficSource` for one request."""

    flights: DecodedFlights = field(default_factory=DecodedFlights)
    regulations: DecodedItems[Regulation] = field(default_factory=DecodedItems)
    weather: DecodedItems[WeatherReport] = field(default_factory=DecodedItems)
    radar: DecodedItems[RadarFrame] = field(default_factory=DecodedItems)
    messages: Sequence[str] = ()
    # The airspace in which the sectors that `messages` and `measures` name are looked up.
    message_airspace: str | None = None
    airspaces: dict[str, Airspace] = field(default_factory=dict)
    measures: DecodedItems[Measure] = field(default_factory=DecodedItems)

    @classmethod
    def from_request(cls, request: TrafficRequest) -> InlineInputs:
        return cls(
            decode_flights(request.flights),
            decode_regulations(request.regulations),
            decode_weather_reports(request.weather),
            decode_radar_frames(request.radar),
            request.messages,
            request.airspace,
            _decode_inline_airspaces(request),
            decode_items(request.measures, "measures", lambda raw: decode_json(raw, Measure)),
        )


NO_INLINE_INPUTS = InlineInputs()


def decode_regulations(content: msgspec.Raw) -> DecodedItems[Regulation]:
    return decode_items(content, "regulations", _decode_regulation)


def decode_weather_reports(content: msgspec.Raw) -> DecodedItems[WeatherReport]:
    return decode_items(content, "weather", _decode_weather_report)


def decode_radar_frames(content: msgspec.Raw) -> DecodedItems[RadarFrame]:
    return decode_items(content, "radar", lambda raw: to_radar_frame(decode_json(raw, RadarItem)))


def build_weather_table(reports: DecodedItems[WeatherReport], as_of_s: float) -> tuple[pl.DataFrame, list[Rejected]]:
    """Parse the reports. `as_of_s` supplies the month that a METAR or TAF omits."""
    if not reports.items:
        return create_empty_weather_table(), reports.rejected
    table, rejected = read_weather(reports.items, as_of_s)
    return table, reports.merge_rejections(rejected)


def _decode_regulation(raw: msgspec.Raw) -> Regulation:
    regulation = decode_json(raw, Regulation)
    validate_rates(regulation)
    _check_time_range("known_at", regulation.known_at)
    for period in regulation.periods:
        _check_time_range("periods", period.start)
        _check_time_range("periods", period.end)
    return regulation


def _decode_weather_report(raw: msgspec.Raw) -> WeatherReport:
    report = decode_json(raw, WeatherReport)
    for name in ("known_at", "time", "valid_until"):
        _check_time_range(name, getattr(report, name))
    return report


def _check_time_range(field: str, time: datetime | None) -> None:
    if time is not None and not 0 <= time.timestamp() <= MAX_TIME_S:
        raise InputError(f"{time.isoformat()} is not between the years 1970 and 2096", field)


def _decode_inline_airspaces(request: TrafficRequest) -> dict[str, Airspace]:
    geojson = bytes(request.sectors)
    if geojson in (b"", b"null"):
        return {}
    if request.airspace is None:
        raise InputError("required with `sectors`, as their name", "airspace")
    try:
        return {request.airspace: decode_airspace(geojson)}
    except InputError as error:
        raise type(error)(str(error), "sectors") from None
