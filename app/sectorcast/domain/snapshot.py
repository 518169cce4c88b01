"""The traffic snapshot: all inputs known at one point in time."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from sectorcast.domain.airport_weather import create_empty_weather_table
from sectorcast.domain.flights import create_empty_flight_table
from sectorcast.domain.radar import RadarFrame
from sectorcast.domain.regulations import Regulation
from sectorcast.utils.units import DAY_S, HOUR_S

MAX_QUEUE_OVERRUN_S = 4 * HOUR_S
REGULATION_HISTORY_S = 7 * DAY_S


@dataclass(frozen=True, eq=False)
class TrafficSnapshot:
    """`flights` has one row per flight and no observation at or after `as_of_s`.

    `regulations` has the latest version of each uncancelled regulation, including those that ended within
    `REGULATION_HISTORY_S`.
    """

    as_of_s: float
    flights: pl.DataFrame = field(default_factory=create_empty_flight_table)
    regulations: Sequence[Regulation] = ()
    weather: pl.DataFrame = field(default_factory=create_empty_weather_table)
    radar: Sequence[RadarFrame] = ()
    # Problems found while merging the updates behind `flights`.
    warnings: Sequence[str] = ()

    @cached_property
    def active_regulations(self) -> list[Regulation]:
        """The regulations that can still delay a flight. A queue can persist for hours after its regulation ends."""
        return [regulation for regulation in self.regulations if regulation.end_s > self.as_of_s - MAX_QUEUE_OVERRUN_S]
