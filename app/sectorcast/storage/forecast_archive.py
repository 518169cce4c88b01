"""Issued results: the tracked hotspots of each series of requests, and the forecasts archived for scoring."""

import io
import zlib
from collections.abc import Callable, Iterator
from itertools import batched
from typing import NamedTuple

import msgspec
import numpy as np
import sqlalchemy as sa

from sectorcast.forecast.flow.hotspots import TrackedHotspot
from sectorcast.forecast.flow.verification import IssuedForecast
from sectorcast.storage.database import begin_locked_transaction, build_upsert
from sectorcast.storage.tables import hotspot_states, kept_forecasts
from sectorcast.utils.units import DAY_S

# No hotspot is forecast further ahead than this, so an older state is irrelevant.
_MAX_STATE_AGE_S = 4 * DAY_S
# A live request continues from the state of one that started up to this much later, but finished first.
_MAX_OVERTAKING_S = 60
_REPLAY_PREFIX = "replay:"
_FORECASTS_PER_QUERY = 100
_SELECT_LAST_STATE = (
    sa.select(hotspot_states.c.as_of_s, hotspot_states.c.content)
    .where(hotspot_states.c.series.in_([sa.bindparam("live_series"), sa.bindparam("request_series")]))
    .where(hotspot_states.c.as_of_s.between(sa.bindparam("start_s"), sa.bindparam("end_s")))
    .order_by(hotspot_states.c.as_of_s.desc(), hotspot_states.c.series)
    .limit(1)
)
_forecasts = kept_forecasts.c


class ArchivedForecastInfo(NamedTuple):
    as_of_s: float
    series: str
    airspace_version: str


class ForecastArchive:
    """A series identifies the requests with equal parameters.

    A replay (`live` false) reads both the live hotspot state and a replay state, and writes only the latter.
    """

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine

    def get_tracked_hotspots(self, series: str, as_of_s: float, live: bool) -> list[TrackedHotspot]:
        with self._engine.connect() as connection:
            return _read_state(connection, series, as_of_s, live)[1]

    def update_tracked_hotspots[Result](
        self,
        series: str,
        as_of_s: float,
        live: bool,
        advance: Callable[[list[TrackedHotspot]], tuple[Result, list[TrackedHotspot]]],
    ) -> tuple[Result, list[TrackedHotspot]]:
        """Return `advance(state)`, and store its second element as the new state, atomically.

        Most polls change nothing, so the lock is taken only for a change. If another request has changed the state
        meanwhile, `advance` is called again.
        """
        previous = self.get_tracked_hotspots(series, as_of_s, live)
        result, tracked = advance(previous)
        if tracked == previous:
            return result, tracked
        key = _get_state_key(series, live)
        with begin_locked_transaction(self._engine, zlib.crc32(key.encode())) as connection:
            state_s, current = _read_state(connection, series, as_of_s, live)
            if current != previous:
                result, tracked = advance(current)
            row = {"content": msgspec.msgpack.encode(tracked)}
            statement = build_upsert(connection, hotspot_states).values(
                series=key, as_of_s=max(as_of_s, state_s), **row
            )
            connection.execute(statement.on_conflict_do_update(index_elements=["series", "as_of_s"], set_=row))
        return result, tracked

    def save_forecast(
        self, airspace: str, airspace_version: str, model: str, series: str, forecast: IssuedForecast
    ) -> None:
        """Archive `forecast`, unless one with the same airspace, series and `as_of_s` is archived already."""
        content = io.BytesIO()
        np.savez_compressed(content, **forecast._asdict())
        row = {
            "airspace": airspace,
            "airspace_version": airspace_version,
            "model": model,
            "series": series,
            "as_of_s": forecast.as_of_s,
            "content": content.getvalue(),
        }
        with self._engine.begin() as connection:
            connection.execute(build_upsert(connection, kept_forecasts).values(row).on_conflict_do_nothing())

    def list_forecasts(self, airspace: str, model: str | None, end_s: float, limit: int) -> list[ArchivedForecastInfo]:
        """Return up to `limit` forecasts issued before `end_s`, newest first. A `model` of None matches every model."""
        query = sa.select(_forecasts.as_of_s, _forecasts.series, _forecasts.airspace_version)
        query = query.where(_forecasts.airspace == airspace, _forecasts.as_of_s < end_s)
        if model is not None:
            query = query.where(_forecasts.model == model)
        query = query.order_by(_forecasts.as_of_s.desc(), _forecasts.series).limit(limit)
        with self._engine.connect() as connection:
            return [ArchivedForecastInfo(*row) for row in connection.execute(query)]

    def iter_forecasts(self, airspace: str, entries: list[ArchivedForecastInfo]) -> Iterator[IssuedForecast]:
        """Read the forecasts of `entries`, which are sorted by time, a few at a time."""
        for chunk in batched(entries, _FORECASTS_PER_QUERY, strict=False):
            requested = {(entry.as_of_s, entry.series) for entry in chunk}
            query = (
                sa.select(_forecasts.as_of_s, _forecasts.series, _forecasts.content)
                .where(
                    _forecasts.airspace == airspace, _forecasts.as_of_s.between(min(requested)[0], max(requested)[0])
                )
                .order_by(_forecasts.as_of_s, _forecasts.series)
            )
            with self._engine.connect() as connection:
                rows = connection.execute(query).all()
            for as_of_s, series, content in rows:
                if (as_of_s, series) in requested:
                    arrays = np.load(io.BytesIO(content), allow_pickle=False)
                    yield IssuedForecast(*(arrays[name][()] for name in IssuedForecast._fields))


def _get_state_key(series: str, live: bool) -> str:
    return series if live else _REPLAY_PREFIX + series


def _read_state(
    connection: sa.Connection, series: str, as_of_s: float, live: bool
) -> tuple[float, list[TrackedHotspot]]:
    """Return the last state and its time."""
    parameters = {
        "live_series": series,
        "request_series": _get_state_key(series, live),
        "start_s": as_of_s - _MAX_STATE_AGE_S,
        "end_s": as_of_s + _MAX_OVERTAKING_S if live else as_of_s,
    }
    row = connection.execute(_SELECT_LAST_STATE, parameters).first()
    return (row.as_of_s, msgspec.msgpack.decode(row.content, type=list[TrackedHotspot])) if row else (as_of_s, [])
