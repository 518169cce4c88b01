"""Converts simulated operations to the flight updates that a flow manager would have received."""

import numpy as np
import polars as pl

from sectorcast.domain.flights import FLIGHT_SCHEMA, TIME_FIELDS, TRACK_POINT, nest_points
from sectorcast.simulation.disruptions import Disruptions
from sectorcast.simulation.operations import Operations, RevisionBatch
from sectorcast.utils.arrays import Floats, Ints
from sectorcast.utils.units import MINUTE_S, to_times


def build_update_table(filed_flights: pl.DataFrame, disruptions: Disruptions, operations: Operations) -> pl.DataFrame:
    """Return the schedule rows, which have no `known_at`, followed by all other updates sorted by `known_at`."""

    def build_updates(flight_rows: Ints, **columns: Floats | pl.Series) -> pl.DataFrame:
        table = pl.DataFrame({"id": filed_flights["id"].gather(flight_rows), **columns})
        return table.with_columns(to_times(pl.col(name)) for name in columns if name in TIME_FIELDS)

    filed = np.flatnonzero(disruptions.filed_s < disruptions.cancelled_s)
    flown = np.flatnonzero(np.isinf(disruptions.cancelled_s))
    cancelled = np.flatnonzero(np.isfinite(disruptions.cancelled_s))
    delayed, eobt_known_s, eobt_s, _ = _concatenate_revisions(operations.eobt_revisions)
    regulated, ctot_known_s, ctot_s, delay_s = _concatenate_revisions(operations.slot_revisions)
    aobt_s, atot_s, aldt_s = operations.aobt_s[flown], operations.atot_s[flown], operations.aldt_s[flown]
    routes = filed_flights.select("route", "eet_min")[filed]
    tables = [
        filed_flights.drop("route", "eet_min"),
        build_updates(filed, known_at=disruptions.filed_s[filed]).hstack(routes),
        build_updates(cancelled, known_at=disruptions.cancelled_s[cancelled]).with_columns(cancelled=True),
        build_updates(delayed, known_at=eobt_known_s, eobt=eobt_s),
        build_updates(regulated, known_at=ctot_known_s, ctot=ctot_s, atfm_delay_min=delay_s / MINUTE_S),
        build_updates(flown, known_at=aobt_s, aobt=aobt_s, atfm_delay_min=operations.atfm_delay_s[flown] / MINUTE_S),
        # The take-off update contains the whole track. A replay truncates it by the time of each point.
        build_updates(flown, known_at=atot_s, atot=atot_s, track=_build_track_column(operations.track_points, flown)),
        build_updates(flown, known_at=aldt_s, aldt=aldt_s),
    ]
    updates = pl.concat(tables, how="diagonal").match_to_schema(
        FLIGHT_SCHEMA, missing_columns="insert", extra_columns="ignore"
    )
    return updates.sort("known_at", nulls_last=False, maintain_order=True)


def _concatenate_revisions(batches: list[RevisionBatch]) -> tuple[Ints, Floats, Floats, Floats]:
    """Return `rows`, `known_s`, `time_s` and `delay_s`, with one element per revision."""
    batch_known_s, rows, time_s, delay_s = zip(*batches, strict=True)
    known_s = np.repeat(batch_known_s, [len(batch_rows) for batch_rows in rows])
    return np.concatenate(rows), known_s, np.concatenate(time_s), np.concatenate(delay_s)


def _build_track_column(point_batches: list[Floats], flight_rows: Ints) -> pl.Series:
    points = np.concatenate(point_batches)
    flight, time_s, lat, lon, fl = points[np.argsort(points[:, 0], kind="stable")].T
    table = pl.DataFrame({"time": time_s, "lat": lat.round(4), "lon": lon.round(4), "fl": fl.round()})
    point_counts = np.bincount(flight.astype(np.int64))[flight_rows]
    return nest_points(table.with_columns(to_times(pl.col("time"))), point_counts, TRACK_POINT)
