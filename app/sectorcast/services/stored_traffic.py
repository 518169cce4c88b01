"""Reading the stored traffic as it was known at a given time."""

import polars as pl

from sectorcast.domain.airports import get_airports
from sectorcast.domain.regulations import Regulation
from sectorcast.services.inputs.decoding import check_period
from sectorcast.state.update_log import FlightTimeFilter
from sectorcast.storage.traffic.repository import TrafficRepository
from sectorcast.utils.units import DAY_S

DEFAULT_DAYS = 3
MAX_DAYS = 4
# Less than the resolution of stored times. Subtracting it makes an inclusive bound exclusive.
_EPSILON_S = 1e-4


def get_stored_flights(
    traffic: TrafficRepository,
    as_of_s: float,
    start_s: float | None,
    end_s: float | None,
    flight_id: str | None,
    callsign: str | None,
) -> pl.DataFrame:
    """The flights whose reference time is in [`start_s`, `end_s`). `flight_id` also finds a flight outside it."""
    if start_s is None:
        end_s = as_of_s + 2 * DAY_S if end_s is None else end_s
        start_s = end_s - DEFAULT_DAYS * DAY_S
    elif end_s is None:
        end_s = start_s + DEFAULT_DAYS * DAY_S
    check_period(start_s, end_s, MAX_DAYS)
    view = traffic.open_view(as_of_s, FlightTimeFilter(start_s, end_s - _EPSILON_S))
    has_callsign = pl.lit(True) if callsign is None else pl.col("callsign") == callsign.upper()
    if flight_id is None:
        flights = view.get_flights(has_callsign)
    else:
        flights = view.get_flights(pl.col("id") == flight_id)
        flights = (flights if len(flights) else view.get_flights_by_id(pl.Series([flight_id]))).filter(has_callsign)
    return flights.sort("eobt", "id", nulls_last=True)


def get_stored_regulations(traffic: TrafficRepository, as_of_s: float) -> list[Regulation]:
    return traffic.open_view(as_of_s).get_regulations()


def get_stored_weather(traffic: TrafficRepository, as_of_s: float, airport_code: str | None) -> pl.DataFrame:
    weather = traffic.open_view(as_of_s).get_weather()
    if airport_code is None:
        return weather
    return weather.filter(airport=get_airports().to_icao(pl.Series([airport_code.upper()]))[0])
