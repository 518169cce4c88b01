"""Formatting the flow forecast."""

from typing import Any

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from sectorcast.forecast.flow.count_forecast import CountForecast
from sectorcast.forecast.flow.predict import FlowForecast
from sectorcast.formatters.airports import to_airport_flows
from sectorcast.formatters.common import build_reply_fields, build_sector_time_index, to_datetimes
from sectorcast.schemas.flow import CountSeries, FlowReply, HourSeries, SectorFlow
from sectorcast.services.flow import FlowResult
from sectorcast.utils.arrays import Floats
from sectorcast.utils.units import TIME

# Arrays of shape (sector, bin), by field name, in the order of the reply struct's fields.
Series = dict[str, NDArray[Any]]

_OVERLOAD_COLUMNS: dict[str, pl.DataType] = {
    "start": TIME,
    "end": TIME,
    "probability": pl.Float64(),
    "flights": pl.List(pl.String),
    "flight_probabilities": pl.List(pl.Float64),
}
_HOTSPOT_SCHEMA = pl.Schema({**dict.fromkeys(("id", "sector"), pl.String()), **_OVERLOAD_COLUMNS})
_AIRPORT_HOTSPOT_SCHEMA = pl.Schema({**dict.fromkeys(("id", "airport", "movement"), pl.String()), **_OVERLOAD_COLUMNS})


def to_flow_reply(result: FlowResult, hourly: bool = False) -> FlowReply:
    forecast = result.forecast
    columns: list[list[Any]] = [_to_structs(CountSeries, series) for series in _build_count_series(forecast).values()]
    columns.append(_to_optional_rows(forecast.p_overload.round(4), 0.0))
    has_radar = result.context.storms is not None
    if has_radar or result.plan:
        columns.append(_round_weather_effect(forecast).tolist() if has_radar else [None] * len(forecast.ids))
        columns.append(_to_optional_rows(forecast.capacity_per_hour, None))
        columns.append(forecast.is_open.tolist())
    sectors = list(map(SectorFlow, forecast.airspace.ids, *columns, strict=True))
    if hourly:
        for sector, hour_entries in zip(sectors, _to_structs(HourSeries, _build_hour_series(forecast)), strict=True):
            sector.hour_entries = hour_entries
    return FlowReply(
        times=to_datetimes(forecast.window.starts_s),
        sectors=sectors,
        hotspots=result.hotspots,
        weather=result.weather,
        queue=result.queue,
        airports=to_airport_flows(result.airports),
        airport_hotspots=result.airport_hotspots,
        **build_reply_fields(result.diagnostics),
    )


def to_flow_table(result: FlowResult, hourly: bool = False) -> pl.DataFrame:
    """One row per sector and bin. The reply's nested fields become columns such as `entries_mean`."""
    forecast = result.forecast
    arrays: Series = {"p_overload": forecast.p_overload.round(4)}
    if result.context.storms is not None:
        arrays["entries_from_weather"] = _round_weather_effect(forecast)
    has_limits_by_bin = result.context.storms is not None or result.plan is not None
    if has_limits_by_bin:
        arrays["capacity_per_hour"] = forecast.capacity_per_hour
    arrays |= {
        f"{kind}_{name}": values
        for kind, series in _build_count_series(forecast).items()
        for name, values in series.items()
    }
    if hourly:
        arrays |= {f"hour_entries_{name}": values for name, values in _build_hour_series(forecast).items()}
    columns = [
        pl.Series(name, values.ravel().astype(float if values.dtype.kind == "f" else int), nan_to_null=True)
        for name, values in arrays.items()
    ]
    if has_limits_by_bin:
        columns.append(pl.Series("open", forecast.is_open.ravel()))
    return build_sector_time_index(forecast.airspace.ids, forecast.window.starts_s).with_columns(columns)


def to_hotspot_table(result: FlowResult) -> pl.DataFrame:
    return pl.DataFrame(list(map(msgspec.structs.astuple, result.hotspots)), _HOTSPOT_SCHEMA, orient="row")


def to_airport_hotspot_table(result: FlowResult) -> pl.DataFrame:
    return pl.DataFrame(
        list(map(msgspec.structs.astuple, result.airport_hotspots)), _AIRPORT_HOTSPOT_SCHEMA, orient="row"
    )


def _build_count_series(forecast: FlowForecast) -> dict[str, Series]:
    counts = {"entries": forecast.entries, "occupancy": forecast.occupancy, "peak": forecast.peak}
    series_by_kind = {}
    for index, (kind, count) in enumerate(counts.items()):
        series = _summarize_distribution(count, (10, 50, 90))
        series["planned"] = forecast.planned[index]
        if forecast.regulated is not None:
            series["regulated"] = forecast.regulated[index]
        series_by_kind[kind] = series
    return series_by_kind


def _build_hour_series(forecast: FlowForecast) -> Series:
    return _summarize_distribution(forecast.hour_entries, (10, 90))


def _summarize_distribution(count: CountForecast, percentiles: tuple[int, ...]) -> Series:
    quantiles = {f"p{percentile}": count.compute_quantile(percentile / 100).astype(int) for percentile in percentiles}
    return {"mean": count.mean.round(2), **quantiles}


def _round_weather_effect(forecast: FlowForecast) -> Floats:
    # Adding zero turns -0.0 into 0.0.
    return forecast.entries_from_weather.round(2) + 0.0


def _to_optional_rows(values: Floats, missing_value: float | None) -> list[list[float | None] | None]:
    """NaN marks a bin without a limit, which gets `missing_value`. A sector with no other bins gets None."""
    is_missing = np.isnan(values)
    rows = np.where(is_missing, np.array(missing_value), values).tolist()
    return [None if is_empty else row for row, is_empty in zip(rows, is_missing.all(axis=1), strict=True)]


def _to_structs[Item: msgspec.Struct](struct_type: type[Item], series: Series) -> list[Item]:
    return list(map(struct_type, *(values.tolist() for values in series.values()), strict=True))
