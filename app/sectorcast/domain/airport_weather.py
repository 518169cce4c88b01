"""Airport weather: a table of observations and forecast periods, and lookups by airport and time."""

from functools import cache
from typing import Annotated, Literal, NamedTuple, get_args

import msgspec
import numpy as np
import polars as pl

from sectorcast.domain.airports import UNKNOWN_AIRPORT, get_airports
from sectorcast.domain.regulations import Name, Time
from sectorcast.utils.arrays import Floats, Ints, compute_offsets, jit_compile, to_float_array
from sectorcast.utils.units import HOUR_S, MINUTE_S, TIME

Phenomenon = Literal["none", "mist", "fog", "rain", "snow", "freezing", "thunderstorm"]
PHENOMENA: tuple[Phenomenon, ...] = get_args(Phenomenon)

# Represents a report of no ceiling, which differs from an unknown (null) ceiling.
NO_CEILING_FT = 40_000.0
# An observation takes precedence over a forecast for this long.
OBSERVATION_PRECEDENCE_S = 90 * MINUTE_S
OBSERVATION_VALIDITY_S = 3 * HOUR_S
MAX_TEXT_CHARS = 100_000

WEATHER_SCHEMA = pl.Schema(
    {
        "airport": pl.String(),
        "known_at": TIME,
        "start": TIME,
        # Null for an observation.
        "end": TIME,
        "forecast": pl.Boolean(),
        # Null for prevailing conditions. Otherwise the row is a temporary change and has only the changed values.
        "probability": pl.Float64(),
        "wind_kt": pl.Float64(),
        "gust_kt": pl.Float64(),
        "wind_from_deg": pl.Float64(),
        "visibility_m": pl.Float64(),
        "ceiling_ft": pl.Float64(),
        "temperature_c": pl.Float64(),
        "phenomenon": pl.Enum(PHENOMENA),
    }
)

Speed = Annotated[float, msgspec.Meta(ge=0, le=250)]


class WeatherReport(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """METAR or TAF `text`, or decoded values for `airport` at `time`. With `valid_until` these are a forecast."""

    text: Annotated[str, msgspec.Meta(max_length=MAX_TEXT_CHARS)] | None = None
    known_at: Time | None = None
    airport: Name | None = None
    time: Time | None = None
    valid_until: Time | None = None
    probability: Annotated[float, msgspec.Meta(gt=0, lt=1)] | None = None
    wind_kt: Speed | None = None
    gust_kt: Speed | None = None
    wind_from_deg: Annotated[float, msgspec.Meta(ge=0, le=360)] | None = None
    visibility_m: Annotated[float, msgspec.Meta(ge=0, le=200_000)] | None = None
    ceiling_ft: Annotated[float, msgspec.Meta(ge=0, le=100_000)] | None = None
    temperature_c: Annotated[float, msgspec.Meta(ge=-90, le=60)] | None = None
    phenomenon: Phenomenon | None = None

    def __post_init__(self) -> None:
        if self.text is not None:
            decoded_fields = ("airport", "time", "valid_until", "probability", *Conditions._fields)
            if provided := [name for name in decoded_fields if getattr(self, name) is not None]:
                raise ValueError(f"expected either text or decoded values, not both; got text and {provided[0]}")
        elif self.airport is None or self.time is None:
            missing = "airport" if self.airport is None else "time"
            raise ValueError(f"expected either text, or airport and time; {missing} is missing")
        elif all(getattr(self, name) is None for name in Conditions._fields):
            raise ValueError(f"expected at least one of {', '.join(Conditions._fields)}")
        elif self.valid_until is not None and self.valid_until <= self.time:
            raise ValueError(f"valid_until: {self.valid_until.isoformat()} is not after time ({self.time.isoformat()})")
        elif self.probability is not None and self.valid_until is None:
            raise ValueError(f"probability: only a forecast (with valid_until) can have one, got {self.probability:g}")


class Conditions(NamedTuple):
    """NaN where unknown. Without gusts, `gust_kt` equals `wind_kt`. `phenomenon` is an index into `PHENOMENA`."""

    wind_kt: Floats
    gust_kt: Floats
    wind_from_deg: Floats
    visibility_m: Floats
    ceiling_ft: Floats
    temperature_c: Floats
    phenomenon: Floats


class WeatherOutlook(NamedTuple):
    """`worst` includes the forecast temporary changes, and `change_probability` is their highest probability."""

    prevailing: Conditions
    worst: Conditions
    change_probability: Floats


_WIND, _GUST, _WIND_FROM, _VISIBILITY, _CEILING, _TEMPERATURE, _PHENOMENON = range(len(Conditions._fields))


@cache
def create_empty_weather_table() -> pl.DataFrame:
    return pl.DataFrame(schema=WEATHER_SCHEMA)


def look_up_weather(weather: pl.DataFrame, airport_indices: Ints, times_s: Floats, as_of_s: float) -> WeatherOutlook:
    """Return the weather per element of `airport_indices` and `times_s`, from reports known before `as_of_s`.

    The order of precedence is: a recent observation, the latest forecast that covers the time, an older observation.
    """
    prevailing, worst = np.full((2, len(Conditions._fields), len(times_s)), np.nan)
    change_probability = np.full(len(times_s), np.nan)
    if len(weather) and len(times_s):
        airport = get_airports().find_indices(weather["airport"])
        known_s, start_s, end_s, probability = (
            to_float_array(weather[n]) for n in ("known_at", "start", "end", "probability")
        )
        is_observation = np.isnan(end_s)
        issued_s = np.where(is_observation, start_s, known_s)
        end_s = np.where(is_observation, start_s + OBSERVATION_VALIDITY_S, end_s)
        is_usable = (
            (airport != UNKNOWN_AIRPORT) & (np.fmax(known_s, issued_s) < as_of_s) & (end_s > np.fmin.reduce(times_s))
        )
        rows = np.flatnonzero(is_usable)
        rows = rows[np.lexsort((known_s[rows], issued_s[rows], airport[rows]))]
        values = np.stack([to_float_array(weather[name].to_physical())[rows] for name in Conditions._fields], axis=1)
        values[:, _GUST] = np.fmax(values[:, _GUST], values[:, _WIND])
        offsets = compute_offsets(np.bincount(airport[rows], minlength=len(get_airports().lat)))
        row_ranges = offsets[:-1][airport_indices], offsets[1:][airport_indices]
        periods = is_observation[rows], issued_s[rows], start_s[rows], end_s[rows], probability[rows]
        _fill_conditions(row_ranges, np.array(times_s, float), periods, values, prevailing, worst, change_probability)
    return WeatherOutlook(Conditions(*prevailing), Conditions(*worst), change_probability)


@jit_compile
def _fill_conditions(
    row_ranges: tuple[Ints, Ints],
    times_s: Floats,
    periods: tuple[np.ndarray, Floats, Floats, Floats, Floats],
    values: Floats,
    prevailing: Floats,
    worst: Floats,
    change_probability: Floats,
) -> None:
    is_observation, issued_s, start_s, end_s, probability = periods
    for query, time_s in enumerate(times_s):
        observation = forecast = -1
        for row in range(row_ranges[0][query], row_ranges[1][query]):
            if start_s[row] <= time_s < end_s[row]:
                if is_observation[row]:
                    observation = row
                elif np.isnan(probability[row]):
                    forecast = row
        # A cancelled forecast is stored as a period whose values are all NaN.
        has_forecast = False
        if forecast >= 0:
            for column in range(values.shape[1]):
                has_forecast |= not np.isnan(values[forecast, column])
        is_recent = observation >= 0 and time_s - start_s[observation] <= OBSERVATION_PRECEDENCE_S
        source = forecast if has_forecast and not is_recent else observation
        if source >= 0:
            change_probability[query] = 0
            for column in range(values.shape[1]):
                prevailing[column, query] = worst[column, query] = values[source, column]
            if observation >= 0 and np.isnan(values[source, _TEMPERATURE]):
                prevailing[_TEMPERATURE, query] = worst[_TEMPERATURE, query] = values[observation, _TEMPERATURE]
        for row in range(row_ranges[0][query], row_ranges[1][query]):
            is_superseded = forecast >= 0 and issued_s[row] < issued_s[forecast]
            if probability[row] > 0 and start_s[row] <= time_s < end_s[row] and not is_superseded:
                change_probability[query] = np.fmax(change_probability[query], probability[row])
                if values[row, _WIND] > worst[_WIND, query]:
                    worst[_WIND_FROM, query] = values[row, _WIND_FROM]
                for column in (_WIND, _GUST, _PHENOMENON):
                    worst[column, query] = np.fmax(worst[column, query], values[row, column])
                for column in (_VISIBILITY, _CEILING, _TEMPERATURE):
                    worst[column, query] = np.fmin(worst[column, query], values[row, column])
