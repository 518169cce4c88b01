"""An on-disk traffic archive of any length, which training and backtests load a few days at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import polars as pl

from sectorcast.domain.charging import Charging
from sectorcast.domain.snapshot import REGULATION_HISTORY_S
from sectorcast.engine.analogs.analog_set import ANALOG_DAYS
from sectorcast.state.update_log import UpdateLog
from sectorcast.utils.units import DAY_S, HOUR_S, to_datetime
from sectorcast_train.data.daily_partitions import DailyPartitions
from sectorcast_train.data.label_leakage import remove_label_leakage
from sectorcast_train.data.planned_times import IMPUTATION_DAYS, impute_planned_times
from sectorcast_train.data.sources import RadarLookup, Source, sample_by_hash

BLOCK_DAYS = 4
# Traffic that lies this many days apart has its own planned times, delay priors and held-out days.
MIN_GAP_DAYS = 28
# Upper bound on how far a sample or forecast reaches past its issue time.
MAX_LOOKAHEAD_S = 30 * HOUR_S
# Weather that starts this far outside a loaded period is included, because a TAF may still be valid within it.
WEATHER_MARGIN_S = 3 * DAY_S


@dataclass(frozen=True, eq=False)
class Archive:
    # Everything except flight updates and radar frames, which are loaded on demand.
    base_source: Source
    partitions: DailyPartitions
    # `load_radar(start_s, end_s)` returns the radar for issue times in that range.
    load_radar: Callable[[float, float], RadarLookup] | None = None
    charging: Charging | None = None

    @property
    def name(self) -> str:
        return self.base_source.name

    @property
    def simulated(self) -> bool:
        return self.base_source.simulated

    @property
    def span_s(self) -> tuple[float, float]:
        return self.base_source.span_s

    def split_at_gaps(self) -> list[Archive]:
        """Return one archive per group of days that lie at least `MIN_GAP_DAYS` apart, in time order."""
        groups = self.partitions.split_at_gaps(MIN_GAP_DAYS)
        if len(groups) == 1:
            return [self]
        return [
            replace(self, base_source=replace(self.base_source, span_s=group.span_s), partitions=group)
            for group in groups
        ]

    @cached_property
    def analog_days(self) -> int:
        """The days of history that forecasts use as analogs: none if a day in the middle has no tracks."""
        middle_s = sum(self.span_s) / 2
        tracks = self.partitions.read_updates(middle_s - DAY_S, middle_s + DAY_S)["track"]
        return ANALOG_DAYS if tracks.is_not_null().any() else 0

    def split_into_blocks(
        self, times_s: Sequence[float], history_days: float = 0, block_days: float = BLOCK_DAYS
    ) -> list[Block]:
        """Sort the issue times `times_s` and group them into blocks that each span at most `block_days`."""
        groups = groupby(sorted(times_s), lambda time_s: (time_s - self.span_s[0]) // (block_days * DAY_S))
        return [Block(self, list(group), history_days) for _, group in groups]

    def load_source(self, start_s: float, end_s: float, history_days: float = 0) -> Source:
        """Load all flights from `history_days` before `start_s` until `end_s`, and radar from `start_s` on."""
        first_s = max(start_s - history_days * DAY_S, self.span_s[0])
        last_s = min(end_s, self.span_s[1])
        # Read one extra day, because a flight can depart long after its earliest reference time.
        updates = self.partitions.read_updates(first_s - DAY_S, end_s + HOUR_S)
        source = replace(self._build_source(updates, first_s, end_s), span_s=(first_s, last_s))
        return replace(source, radar=self.load_radar(start_s, end_s)) if self.load_radar else source

    def sample_city_pairs(self, max_flights: int, cities: dict[str, str]) -> Source:
        """Load all days of a sample of city pairs, with about `max_flights` flights in total.

        `cities` maps an airport code to the name of its city.
        """
        share = max_flights / self.partitions.flight_count

        def select_flights(flights: pl.DataFrame) -> pl.DataFrame:
            pairs = flights["adep"].replace(cities) + "-" + flights["ades"].replace(cities)
            return flights if share >= 1 else flights.filter(pairs.is_not_null(), sample_by_hash(pairs, share, 0))

        updates = self.partitions.read_selected_flights(["adep", "ades"], select_flights)
        source = self._build_source(updates, *self.span_s)
        return replace(source, radar=self.load_radar(*self.span_s)) if self.load_radar else source

    def _build_source(self, updates: pl.DataFrame, start_s: float, end_s: float) -> Source:
        """Combine `updates` with the regulations and weather that are relevant from `start_s` to `end_s`."""
        updates = impute_planned_times(remove_label_leakage(updates), self._first_week)
        versions = self.base_source.update_log.regulations
        relevant_ids = {
            version.id
            for version in versions
            if version.end_s > start_s - REGULATION_HISTORY_S
            and not (version.known_at and version.known_at.timestamp() > end_s)
        }
        weather_span = to_datetime(start_s - WEATHER_MARGIN_S), to_datetime(end_s + WEATHER_MARGIN_S)
        return replace(
            self.base_source,
            update_log=UpdateLog(updates, tuple(version for version in versions if version.id in relevant_ids)),
            weather=self.base_source.weather.filter(pl.col("start").is_between(*weather_span)),
        )

    @cached_property
    def _first_week(self) -> pl.DataFrame:
        updates = self.partitions.read_updates(self.span_s[0] - DAY_S, self.span_s[0] + IMPUTATION_DAYS * DAY_S)
        return updates.select("adep", "ades", "eobt", "aobt", "atot", "aldt", "taxi_min", "eet_min")


class Block(NamedTuple):
    """The issue times that one worker task processes."""

    archive: Archive
    times_s: list[float]
    history_days: float = 0
    # Upper limit on the end of the loaded period, which keeps later flights out of the block.
    until_s: float = math.inf

    def load_source(self) -> Source:
        end_s = min(self.times_s[-1] + MAX_LOOKAHEAD_S, self.until_s)
        return self.archive.load_source(self.times_s[0], end_s, self.history_days)
