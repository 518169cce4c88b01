"""Writing and reading the stored flights, regulations, weather and messages."""

from datetime import datetime
from typing import Any

import msgspec

from sectorcast.domain.regulations import Name, Regulation
from sectorcast.schemas.common import (
    RawFlights,
    RawRegulations,
    RawWeather,
    TimeText,
)
from sectorcast.utils.errors import Rejected


class FlightUpdates(msgspec.Struct, forbid_unknown_fields=True):
    flights: RawFlights


class RegulationUpdates(msgspec.Struct, forbid_unknown_fields=True):
    regulations: RawRegulations


class WeatherUpdates(msgspec.Struct, forbid_unknown_fields=True):
    weather: RawWeather
    # Supplies the month of reports that have none. Defaults to now.
    as_of: TimeText | None = None


class MessageOptions(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    # The airspace of regulated sectors.
    airspace: Name | None = None
    # Supplies the month of times that have none. Defaults to `known_at`, else now.
    as_of: TimeText | None = None
    known_at: TimeText | None = None


class MessageTexts(MessageOptions, kw_only=True):
    messages: list[str] | str = []
    text: str = ""


class Receipt(msgspec.Struct, omit_defaults=True):
    # The `known_at` of the items that have no time of their own.
    received_at: datetime
    stored: int
    warnings: list[str]
    rejected: list[Rejected]
    # For messages: the count of each kind.
    counts: dict[str, int] | None = None


class StoredFlights(msgspec.Struct):
    as_of: datetime
    flights: RawFlights


class StoredRegulations(msgspec.Struct):
    as_of: datetime
    regulations: list[Regulation]


class StoredWeather(msgspec.Struct):
    as_of: datetime
    # One row per observation, and per period of a forecast.
    weather: list[dict[str, Any]]


class TimeSelection(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """Either `time`, or the period from `start` until `end`."""

    time: TimeText | None = None
    start: TimeText | None = None
    end: TimeText | None = None


class WeatherSelection(TimeSelection, kw_only=True):
    # All airports by default.
    airport: Name | None = None
