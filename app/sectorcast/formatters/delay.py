"""Formatting the delay forecast."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import polars as pl

from sectorcast.forecast.delay.features import get_delay_feature_groups
from sectorcast.formatters.common import build_reply_fields, to_datetimes, to_structs
from sectorcast.schemas.delay import DelayMinutes, DelayReply, Driver, EdgeDelay, FlightDelay, TimeQuantiles
from sectorcast.services.delay import DelayResult
from sectorcast.utils.arrays import Floats, to_float_array
from sectorcast.utils.distributions import interpolate_quantile
from sectorcast.utils.units import TIME, to_times

MAX_DRIVERS = 3
MIN_DRIVER_EFFECT_MIN = 0.5
_LEVELS = {"p10": 0.1, "p50": 0.5, "p90": 0.9}
_NESTED_FIELDS: dict[str, type[msgspec.Struct]] = {
    "takeoff_delay": DelayMinutes,
    "takeoff": TimeQuantiles,
    "landing": TimeQuantiles,
}
_DRIVERS_DTYPE = pl.List(pl.Struct({"name": pl.String, "effect_min": pl.Float64}))


def to_delay_reply(result: DelayResult) -> DelayReply:
    columns = _build_flight_columns(result)
    values = {name: _to_list(column) for name, column in columns.items()}
    for name, struct_type in _NESTED_FIELDS.items():
        parts = (values[f"{name}_{field}"] for field in struct_type.__struct_fields__)
        values[name] = list(map(struct_type, *parts, strict=True))
    if result.forecast.effects_min is not None:
        values["drivers"] = list(map(_select_drivers, result.forecast.effects_min))
    fields = (values[name] for name in FlightDelay.__struct_fields__ if name in values)
    return DelayReply(
        flights=list(map(FlightDelay, *fields, strict=True)),
        edges=to_structs(EdgeDelay, result.edges),
        queue=result.queue,
        **build_reply_fields(result.diagnostics),
    )


def to_delay_table(result: DelayResult) -> pl.DataFrame:
    """One row per flight, in the fields of `FlightDelay`. A nested field such as `takeoff.p10` is `takeoff_p10`."""
    table = pl.DataFrame(_build_flight_columns(result))
    if result.forecast.effects_min is not None:
        drivers = msgspec.to_builtins(list(map(_select_drivers, result.forecast.effects_min)))
        table.insert_column(table.get_column_index("issued_min"), pl.Series("drivers", drivers, _DRIVERS_DTYPE))
    return table


def _build_flight_columns(result: DelayResult) -> dict[str, pl.Series]:
    forecast = result.forecast
    delays, times = forecast.delays, forecast.times
    flights = result.context.flights["id", "callsign", "airline", "adep", "ades", "eobt"][result.rows]
    # Index -1, which means no regulation, selects the final None.
    regulation_ids = np.array([*(item.id for item in result.context.snapshot.active_regulations), None], object)
    p_improves = np.where(np.isnan(forecast.issued_min), np.nan, delays.p_improves * (forecast.issued_min >= 1))
    columns = [
        flights["id"],
        *_build_minute_columns("", delays.mean_min, delays.quantiles_min),
        _round_column("p_delayed", delays.p_delayed, 4),
        _round_column("p_over_15", delays.p_late, 4),
        _round_column("queue_min", forecast.queue_min, 2),
        pl.Series("regulation", regulation_ids[forecast.regulation].tolist(), pl.String),
        _round_column("issued_min", forecast.issued_min, 2),
        _round_column("p_improves", p_improves, 4),
        *_build_minute_columns("takeoff_delay_", times.delay_mean_min, times.delay_quantiles_min),
        _round_column("reactionary_min", times.reactionary_min, 2),
        *_build_time_columns("takeoff_", times.takeoff_quantiles_s),
        *_build_time_columns("landing_", times.landing_quantiles_s),
        *flights.drop("id"),
        pl.select(ctot=to_times(pl.lit(pl.Series(result.context.trajectories.ctot_s[result.rows])))).to_series(),
    ]
    return {column.name: column for column in columns}


def _build_minute_columns(prefix: str, mean_min: Floats, quantiles_min: Floats) -> Iterator[pl.Series]:
    yield _round_column(f"{prefix}mean_min", mean_min, 2)
    for name, level in _LEVELS.items():
        yield _round_column(f"{prefix}{name}_min", interpolate_quantile(quantiles_min, level), 2)


def _build_time_columns(prefix: str, quantiles_s: Floats) -> Iterator[pl.Series]:
    """Round to whole seconds."""
    for name, level in _LEVELS.items():
        times_ms = interpolate_quantile(quantiles_s, level).round().astype(np.int64) * 1000
        yield pl.Series(prefix + name, times_ms).cast(TIME)


def _to_list(column: pl.Series) -> list[Any]:
    """Polars is slow at creating datetimes with a time zone."""
    if column.dtype == TIME and not column.has_nulls():
        return to_datetimes(to_float_array(column))
    return column.to_list()


def _round_column(name: str, values: Floats, decimals: int) -> pl.Series:
    return pl.Series(name, values.astype(float).round(decimals), nan_to_null=True)


def _select_drivers(effects_min: Floats) -> list[Driver]:
    """The feature groups with the largest absolute effect. `effects_min` has one element per group."""
    names = list(get_delay_feature_groups())
    return [
        Driver(names[index], round(float(effects_min[index]), 1))
        for index in np.argsort(-np.abs(effects_min))[:MAX_DRIVERS]
        if abs(effects_min[index]) >= MIN_DRIVER_EFFECT_MIN
    ]
