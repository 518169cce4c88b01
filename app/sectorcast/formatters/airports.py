"""Formatting the forecast of airport movements."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from sectorcast.forecast.flow.airports import AirportForecast
from sectorcast.formatters.common import to_datetimes
from sectorcast.schemas.flow import AirportFlow, Movement, MovementSeries
from sectorcast.utils.units import TIME

_TABLE_SCHEMA = pl.Schema(
    {
        "airport": pl.String(),
        "movement": pl.String(),
        "time": TIME,
        "mean": pl.Float64(),
        "hour_mean": pl.Float64(),
        "hour_p10": pl.Int64(),
        "hour_p90": pl.Int64(),
        "p_overload": pl.Float64(),
        "capacity_per_hour": pl.Float64(),
    }
)


def to_airport_flows(forecast: AirportForecast | None) -> list[AirportFlow]:
    flows: dict[str, AirportFlow] = {}
    for airport, movement, series in _iter_series(forecast) if forecast else ():
        setattr(flows.setdefault(airport, AirportFlow(airport)), movement, series)
    return list(flows.values())


def to_airport_table(forecast: AirportForecast | None) -> pl.DataFrame:
    """One row per airport, movement and bin."""
    if forecast is None:
        return _TABLE_SCHEMA.to_frame()
    times = to_datetimes(forecast.window.starts_s)
    rows = [
        (airport, movement, *values, series.capacity_per_hour)
        for airport, movement, series in _iter_series(forecast)
        for values in zip(
            times, series.mean, series.hour_mean, series.hour_p10, series.hour_p90, series.p_overload, strict=True
        )
    ]
    return pl.DataFrame(rows, _TABLE_SCHEMA, orient="row")


def _iter_series(forecast: AirportForecast) -> Iterator[tuple[str, Movement, MovementSeries]]:
    """Airports without expected traffic are omitted."""
    hours = forecast.hour_movements
    hour_mean = hours.mean.round(2)
    columns = (
        forecast.mean_movements.round(2),
        hour_mean,
        hours.compute_quantile(0.1).astype(int),
        hours.compute_quantile(0.9).astype(int),
        forecast.p_overload.round(4),
        forecast.capacity_per_hour,
    )
    used_airports = {forecast.series[index][0] for index in np.flatnonzero(hour_mean.any(axis=1))}
    for (airport, movement), *values in zip(forecast.series, *(column.tolist() for column in columns), strict=True):
        if airport in used_airports:
            yield airport, movement, MovementSeries(*values)
