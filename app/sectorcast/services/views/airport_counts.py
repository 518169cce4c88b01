"""The hourly arrivals and departures of an airport."""

from dataclasses import dataclass
from typing import NamedTuple

from sectorcast.domain.airports import UNKNOWN_AIRPORT, get_airports
from sectorcast.forecast.flow.airport_counts import count_hourly_movements
from sectorcast.inference.bundle import Bundle
from sectorcast.services.diagnostics import Diagnostics
from sectorcast.services.forecast_context import build_forecast_context
from sectorcast.services.inputs.inline import InlineInputs
from sectorcast.services.inputs.resolve import resolve_inputs
from sectorcast.services.inputs.sources import TrafficSource
from sectorcast.services.views.periods import SteppedPeriod
from sectorcast.utils.arrays import Floats, Ints
from sectorcast.utils.cache import Cache
from sectorcast.utils.errors import NotFoundError


class MovementCounts(NamedTuple):
    """Counts for the hour from each time, before and after slot allocation."""

    planned: Ints
    regulated: Ints
    capacity_per_hour: float | None


@dataclass(frozen=True)
class AirportCountsResult:
    icao_code: str
    times_s: Floats
    arrivals: MovementCounts
    departures: MovementCounts
    diagnostics: Diagnostics


def get_airport_counts(
    airport_code: str, period: SteppedPeriod, source: TrafficSource, bundle: Bundle, cache: Cache, inline: InlineInputs
) -> AirportCountsResult:
    airport_index = find_airport_index(airport_code, "airport")
    icao_code = get_airports().icao[airport_index]
    inputs = resolve_inputs(source, inline, period.get_time_filter())
    capacities = inputs.reference.airport_capacities
    capacity_rows = [] if capacities is None else capacities.filter(airport=icao_code).to_dicts()
    capacity = capacity_rows[0] if capacity_rows else {}
    context = build_forecast_context(inputs, source, bundle, cache)
    arrivals, departures = count_hourly_movements(context, airport_index, period.times_s)
    return AirportCountsResult(
        icao_code,
        period.times_s,
        MovementCounts(arrivals.planned, arrivals.regulated, capacity.get("arrivals_per_hour")),
        MovementCounts(departures.planned, departures.regulated, capacity.get("departures_per_hour")),
        inputs.diagnostics,
    )


def find_airport_index(code: str, field: str) -> int:
    if (index := get_airports().find_index(code)) == UNKNOWN_AIRPORT:
        raise NotFoundError(f"{code!r} is not a known ICAO or IATA airport", field)
    return index
