"""Retracting mistaken items from now on. A replay of an earlier time still has them."""

import polars as pl

from sectorcast.domain.airports import get_airports
from sectorcast.schemas.traffic import TimeSelection, WeatherSelection
from sectorcast.services.inputs.decoding import check_period
from sectorcast.storage.traffic.repository import TrafficRepository
from sectorcast.utils.errors import InputError, NotFoundError
from sectorcast.utils.units import parse_time_s

MAX_DAYS = 31
# The resolution of stored times.
_MILLISECOND_S = 0.001


def delete_flight(traffic: TrafficRepository, flight_id: str) -> None:
    if not traffic.delete_flight(flight_id):
        raise NotFoundError(f"no stored flight has the id {flight_id[:200]!r}", "id")


def delete_regulation(traffic: TrafficRepository, regulation_id: str) -> None:
    if not traffic.delete_regulation(regulation_id):
        raise NotFoundError(f"no stored regulation has the id {regulation_id[:200]!r}, or it is cancelled", "id")


def delete_radar(traffic: TrafficRepository, selection: TimeSelection) -> None:
    if not traffic.radar.delete(*_parse_period_s(selection)):
        raise NotFoundError(f"no stored radar frame is valid {_describe(selection)}")


def delete_weather(traffic: TrafficRepository, selection: WeatherSelection) -> None:
    airport = selection.airport and get_airports().to_icao(pl.Series([selection.airport.upper()]))[0]
    if not traffic.delete_weather(*_parse_period_s(selection), airport):
        subject = "weather" if airport is None else f"weather of {airport[:40]!r}"
        raise NotFoundError(f"no stored {subject} was observed or issued {_describe(selection)}")


def _parse_period_s(selection: TimeSelection) -> tuple[float, float]:
    """Return the start (inclusive) and the end (exclusive)."""
    if selection.time is not None and selection.start is None and selection.end is None:
        time_s = parse_time_s(selection.time, "time")
        return time_s, time_s + _MILLISECOND_S / 2
    if selection.time is not None or selection.start is None or selection.end is None:
        raise InputError("give either `time`, or both `start` and `end`", "time")
    start_s = parse_time_s(selection.start, "start")
    end_s = parse_time_s(selection.end, "end")
    check_period(start_s, end_s, MAX_DAYS)
    return start_s, end_s


def _describe(selection: TimeSelection) -> str:
    return f"at {selection.time}" if selection.time else f"from {selection.start} until {selection.end}"
